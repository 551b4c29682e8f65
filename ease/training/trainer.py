"""One training step: passes that fit in memory, the mean gradient, and the update."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor

from ease.core.devices import Ranks, copy_from_flat, is_out_of_memory
from ease.core.errors import EaseError
from ease.core.progress import SILENT, Progress
from ease.model.sample import Sample
from ease.training.checkpoint import Checkpoint
from ease.training.exchange import GradientExchange
from ease.training.losses import loss_terms
from ease.training.optimiser import Optimiser

_MOST_SKIPPED_IN_A_ROW = 100
_MARGIN = 0.8  # of the voxels that did not fit, later passes hold at most this share
# Leaving out the largest scenes may be rare, but must not become a bias.
_FEW_LEFT_OUT, _MOST_LEFT_OUT_SHARE = 5, 0.02


@dataclass(frozen=True, eq=False)
class _Pass:
    """Scenes that go through the network together."""

    samples: list[Sample]
    share: float  # of their batch

    @property
    def voxels(self) -> int:
        return sum(len(sample.coords) for sample in self.samples)


class _NormStatistics:
    """What a forward pass changes in the batch norms, and an abandoned one must not."""

    def __init__(self, network: torch.nn.Module) -> None:
        buffers = list(network.named_buffers())
        self.moments = [buffer for name, buffer in buffers if ".running_" in name]
        self.counts = [buffer.view(1) for name, buffer in buffers if name.endswith("_tracked")]

    def remember(self) -> None:
        self.before = torch.cat(self.moments), torch.cat(self.counts)

    def restore(self) -> None:
        for buffers, flat in zip((self.moments, self.counts), self.before, strict=True):
            copy_from_flat(buffers, flat)


class Trainer:
    def __init__(
        self, start: Checkpoint, device: torch.device, ranks: Ranks, progress: Progress = SILENT
    ) -> None:
        self.model, self.state, self.ranks = start.model, start.state, ranks
        self.progress = progress
        self.network = self.model.network.to(device)
        self.settings = self.model.settings.train
        self.optimiser = Optimiser(self.network, self.settings)
        self.optimiser.restore(start.optimiser_state)
        self.parameters = list(self.network.parameters())
        self.exchange = GradientExchange(self.parameters, ranks)
        self.statistics = _NormStatistics(self.network)
        self.max_voxels = self.settings.max_voxels or math.inf
        self.is_whole = True  # false while the weights are those of no finished step
        self.skipped_in_a_row = self.drawn = self.left_out = 0

    def step(self, batches: Iterator[list[Sample]]) -> dict[str, float]:
        """One update. Returns its losses, or nothing if they were not finite and it was skipped."""
        state, settings = self.state, self.settings
        drawn = list(islice(batches, settings.accumulate))
        self.drawn += sum(map(len, drawn)) * self.ranks.size  # `left_out` counts for all ranks too
        self.network.train()
        # A few unlike scenes normalise very differently from the average that prediction uses.
        if settings.fixed_norms_from <= state.fraction() < 1:
            for module in self.network.modules():
                if isinstance(module, torch.nn.BatchNorm1d):
                    module.eval()
        self.statistics.remember()
        try:
            totals = self._gradients(drawn)
            self.ranks.average(self.statistics.moments)
            limit = settings.clip or torch.inf
            norm = torch.nn.utils.clip_grad_norm_(self.parameters, limit, foreach=True)
            # Read before the update is queued, so that the host need not wait for that as well.
            values = torch.stack([*totals.values(), norm]).tolist()
        except BaseException:  # the last finished step can then still be saved
            self.statistics.restore()
            raise

        self.is_whole = False
        record = {}
        if math.isfinite(values[-1]):  # the same on every rank, since the gradients are
            record = dict(zip([*totals, "gradient_norm"], values, strict=True))
            record["learning_rate"] = self.optimiser.step(state.fraction(), state.steps)
            self.skipped_in_a_row = 0
        else:
            self.statistics.restore()
            self._count_skipped()
        state.steps += 1
        state.batches += settings.accumulate * self.ranks.size
        self.is_whole = True
        return record

    def _gradients(self, batches: list[list[Sample]]) -> dict[str, Tensor]:
        """Returns the losses. If any rank runs out of memory, all start again with less at once."""
        while True:
            # The run's seed above the batch's number, so that a repeated step draws the same keys.
            torch.manual_seed((self.settings.seed << 32) + self.state.batches + self.ranks.rank)
            passes = [each for batch in batches for each in _passes(batch, self.max_voxels)]
            totals: dict[str, Tensor] = {}
            self.exchange.clear()
            failed = next((each for each in passes[:-1] if not self._fits(each, totals)), None)
            with self.exchange.overlapping():
                if passes and not failed and not self._fits(passes[-1], totals):
                    failed = passes[-1]

            voxels, lone = 0, None
            if failed:
                voxels, lone = failed.voxels, None if failed.samples[1:] else failed.samples[0]
            in_several, in_one = map(int, self.ranks.most((0, voxels) if lone else (voxels, 0)))
            if not in_several and not in_one:
                return totals
            self.statistics.restore()
            if in_several:
                self.max_voxels = min(self.max_voxels, int(_MARGIN * in_several))
                self.progress.note(
                    f"Out of memory with {in_several:,} voxels; "
                    f"batches now go through in parts of at most {self.max_voxels:,}."
                )
            if in_one:
                self._count_left_out(in_one)
                batches = [[sample for sample in batch if sample is not lone] for batch in batches]

    def _fits(self, part: _Pass, totals: dict[str, Tensor]) -> bool:
        """Add the pass's gradients and losses, so that a batch's parts add up to the whole."""
        settings = self.model.settings
        summed = ("bce", "dice") if settings.loss.sum_masks_over_scenes else ()
        try:
            outputs = self.network(part.samples, settings.train.mixed_precision)
            terms = loss_terms(outputs, part.samples, settings)
            for name, value in terms.items():
                share = 1 if name in summed else part.share
                terms[name] = value * (share / settings.train.accumulate)
            terms["loss"] = torch.stack(list(terms.values())).sum()
            terms["loss"].backward()
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            return False
        for name, value in terms.items():
            totals[name] = totals.get(name, 0) + value.detach()
        return True

    def _count_left_out(self, voxels: int) -> None:
        self.left_out += 1
        advice = f"--resume --set augment.max_voxels={int(_MARGIN * voxels)}"
        if self.left_out > _FEW_LEFT_OUT + _MOST_LEFT_OUT_SHARE * self.drawn:
            raise EaseError(f"Many scenes do not fit in memory even alone; crop them: {advice}.")
        self.progress.note(
            f"Left out a scene of {voxels:,} voxels, which does not fit in memory even alone; "
            f"{advice} would crop it."
        )

    def _count_skipped(self) -> None:
        self.state.skipped += 1
        self.skipped_in_a_row += 1
        if self.skipped_in_a_row == _MOST_SKIPPED_IN_A_ROW:
            raise EaseError(
                f"The loss was not finite for {_MOST_SKIPPED_IN_A_ROW} steps in a row; "
                "start again with a lower train.learning_rate."
            )


def _passes(batch: Sequence[Sample], max_voxels: float) -> Iterator[_Pass]:
    """The batch in order, in parts of at most `max_voxels`. A larger scene goes alone."""
    part: list[Sample] = []
    for sample in batch:
        if part and sum(len(each.coords) for each in (*part, sample)) > max_voxels:
            yield _Pass(part, len(part) / len(batch))
            part = []
        part.append(sample)
    if part:
        yield _Pass(part, len(part) / len(batch))
