"""The optimisers and their schedules."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ease.settings import Training

_LEAST_SIDE = 24  # narrower matrices are heads, which AdamW trains better
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 4
_MOMENTUM = 0.9
_ADAMW_STEP = 0.2  # the typical root mean square of AdamW's update


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised and scaled to the size of an AdamW step.

    torch's own Muon always works in bfloat16, which is very slow on a CPU that lacks it.
    """

    def __init__(self, matrices: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            matrices, rate = group["params"], group["lr"]
            for matrix in matrices:
                if not self.state[matrix]:
                    self.state[matrix]["momentum"] = torch.zeros_like(matrix)
            momenta = [self.state[matrix]["momentum"] for matrix in matrices]
            directions = [matrix.grad for matrix in matrices]
            torch._foreach_lerp_(momenta, directions, 1 - _MOMENTUM)
            torch._foreach_lerp_(directions, momenta, _MOMENTUM)  # Nesterov's
            kept = 1 - rate * group["weight_decay"]
            for matrix, factors in zip(matrices, orthogonal_factors(directions), strict=True):
                size = _ADAMW_STEP * math.sqrt(max(matrix.shape))
                matrix.addmm_(*factors, beta=kept, alpha=-rate * size)


def orthogonal_factors(matrices: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
    """For each matrix, two whose product is that matrix with every singular value moved near 1.

    The iteration runs on the small Gram matrices, and on all those of one size together.
    """
    by_side: dict[int, list[int]] = defaultdict(list)
    for index, matrix in enumerate(matrices):
        by_side[min(matrix.shape)].append(index)
    factors = {}
    for side, indices in by_side.items():
        alike = [matrices[index] for index in indices]
        grams = [each.T @ each if each.shape[1] == side else each @ each.T for each in alike]
        roots = _inverse_roots(torch.stack(grams))
        for index, matrix, root in zip(indices, alike, roots, strict=True):
            factors[index] = (matrix, root) if matrix.shape[1] == side else (root, matrix)
    return [factors[index] for index in range(len(matrices))]


def _inverse_roots(grams: Tensor) -> Tensor:
    """Roughly the inverse square root of each of [matrices, side, side], by Newton-Schulz."""
    # In float32 the norm of a fading gradient's squares would underflow, and the iteration diverge.
    scale = torch.linalg.matrix_norm(grams.double(), keepdim=True).float() + 1e-30
    grams /= scale
    total = identity = torch.eye(grams.shape[1], device=grams.device)
    a, b, c = _NEWTON_SCHULZ
    for remaining in reversed(range(_ITERATIONS)):
        factor = grams.baddbmm(grams, grams, beta=b, alpha=c).add_(identity, alpha=a)
        total = factor if total is identity else total.bmm(factor)
        if remaining:
            grams = factor.bmm(grams).bmm(factor)
    return total * scale.rsqrt()


class Optimiser:
    """AdamW, with the hidden matrices handed to Muon if the recipe says so."""

    def __init__(self, network: nn.Module, settings: Training) -> None:
        self.settings = settings
        self.parameters = dict(network.named_parameters())
        rate, decay = settings.learning_rate, settings.weight_decay
        hidden: list[nn.Parameter] = []
        rest: list[nn.Parameter] = []
        for parameter in self.parameters.values():
            wide = parameter.dim() == 2 and min(parameter.shape) >= _LEAST_SIDE
            (hidden if wide and settings.optimiser == "muon" else rest).append(parameter)
        self.adamw = torch.optim.AdamW(rest, rate, weight_decay=decay, fused=True)
        self.parts: list[torch.optim.Optimizer] = [self.adamw]
        if hidden:
            self.parts.append(Muon(hidden, rate, decay))

    def step(self, fraction: float, steps_done: int) -> float:
        """Update at this `fraction` of the run, and return the learning rate used."""
        factor, beta = schedule(self.settings.schedule, fraction, steps_done)
        rate = self.settings.learning_rate * factor
        self.adamw.param_groups[0]["betas"] = (beta, 0.999)
        for part in self.parts:
            part.param_groups[0]["lr"] = rate
            part.step()
        return rate

    def state(self) -> dict[str, Tensor]:
        return {
            f"{name}/{key}": value
            for name, parameter in self.parameters.items()
            for part in self.parts
            for key, value in part.state.get(parameter, {}).items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        owners = {each: part for part in self.parts for each in part.param_groups[0]["params"]}
        for path, value in state.items():
            name, key = path.split("/")
            parameter = self.parameters[name]
            owners[parameter].state[parameter][key] = value.to(parameter.device, copy=True)


def schedule(name: str, fraction: float, steps_done: int) -> tuple[float, float]:
    """The share of the peak learning rate, and AdamW's first beta."""
    if name == "polynomial":
        return (1 - fraction) ** 0.9, 0.9
    if name == "trapezoid":
        warm_up = max((steps_done + 1) / 50, fraction / 0.05)
        return min(warm_up, 1, (1 - fraction) / 0.6), 0.9
    rising = fraction < 0.3
    height = (1 - math.cos(math.pi * (fraction / 0.3 if rising else (1 - fraction) / 0.7))) / 2
    lowest = 1 / 25 if rising else 1 / 25e4
    return lowest + (1 - lowest) * height, 0.95 - 0.1 * height
