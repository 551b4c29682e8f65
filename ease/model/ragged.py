"""The two layouts of a batch: flat, [rows, ...], and padded, [scenes, longest, ...]."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor


class Ragged:
    """How flat rows divide among scenes. The sizes are on the host, so nothing waits for a GPU.

    Padding repeats a scene's own rows, so it is finite and changes no minimum or maximum.
    Scenes of one size need none, and so a single scene pays nothing.
    """

    def __init__(self, sizes: Sequence[int], device: torch.device) -> None:
        self.sizes, self.device = list(sizes), device
        self.longest, self.total = max(sizes), sum(sizes)
        self.slices = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
        self.has_padding = min(sizes) < self.longest

    @classmethod
    def of(cls, parts: Sequence[Tensor]) -> "Ragged":
        return cls([part.shape[0] for part in parts], parts[0].device)

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def counts(self) -> Tensor:
        """int64 [scenes]: the sizes, on the device."""
        return send(np.array(self.sizes, np.int64), self.device)

    @cached_property
    def starts(self) -> Tensor:
        """int64 [scenes]: each one's first row."""
        return self.counts.cumsum(0) - self.counts

    @cached_property
    def scene(self) -> Tensor:
        """int64 [rows]."""
        return torch.repeat_interleave(self.counts, output_size=self.total)

    @cached_property
    def real(self) -> Tensor:
        """bool [scenes, longest]: false for padding."""
        return torch.arange(self.longest, device=self.device) < self.counts[:, None]

    def pad(self, flat: Tensor) -> Tensor:
        """[rows, ...] as [scenes, longest, ...]."""
        rows = flat.index_select(0, self._padded_rows) if self.has_padding else flat
        return rows.unflatten(0, (len(self), self.longest))

    def mask(self, padded: Tensor, value: float) -> Tensor:
        """[scenes, ..., longest] with `value` in place of the padding."""
        if not self.has_padding:
            return padded
        real = self.real.view(len(self), *[1] * (padded.dim() - 2), self.longest)
        return padded.masked_fill(~real, value)

    def join(self, own_rows: Sequence[Tensor]) -> Tensor:
        """Row numbers within each scene, as one list of flat row numbers."""
        if len(self) == 1:
            return own_rows[0]
        return torch.cat(list(own_rows)) + self.starts[Ragged.of(own_rows).scene]

    @cached_property
    def _padded_rows(self) -> Tensor:
        places = torch.arange(self.longest, device=self.device) % self.counts[:, None].clamp(min=1)
        # An empty scene has to borrow a row.
        return (self.starts[:, None] + places).flatten().clamp(max=self.total - 1)


def concatenate(parts: Sequence[Tensor]) -> Tensor:
    """torch.cat, without its copy of a single part."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts))


def pick(padded: Tensor, scene: Tensor, row: Tensor) -> Tensor:
    """`padded[scene, row]`, with a far cheaper gradient."""
    rows = scene * padded.shape[1] + row
    return padded.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)


def send(values: np.ndarray, device: torch.device) -> Tensor:
    """A blocking copy would wait for all that is queued on a GPU."""
    return torch.from_numpy(values).to(device, non_blocking=device.type == "cuda")
