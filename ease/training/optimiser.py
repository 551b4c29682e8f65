"""The optimisers and their schedules."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ease.settings import Training

_LEAST_SIDE = 24  # narrower matrices are heads, which AdamW trains better
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised and scaled to the size of an AdamW step.

    torch's own Muon always works in bfloat16, which is very slow on a CPU that lacks it.
    """

    def __init__(self, matrices: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for matrix in group["params"]:
                state = self.state[matrix]
                if not state:
                    state["momentum"] = torch.zeros_like(matrix)
                direction = matrix.grad.lerp_(state["momentum"].lerp_(matrix.grad, 0.1), 0.9)
                size = 0.2 * math.sqrt(max(matrix.shape))
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.add_(orthogonalise(direction), alpha=-group["lr"] * size)


def orthogonalise(matrix: Tensor) -> Tensor:
    """The matrix with every singular value moved near 1.

    The iteration runs on the small Gram matrix, so a tall one is multiplied only twice.
    """
    if matrix.shape[0] < matrix.shape[1]:
        return orthogonalise(matrix.T).T
    gram = matrix.T @ matrix
    # In float32 the norm of a fading gradient's squares would underflow, and the iteration diverge.
    scale = gram.double().norm().float() + 1e-30
    gram /= scale
    total = identity = torch.eye(len(gram), device=gram.device)
    a, b, c = _NEWTON_SCHULZ
    for remaining in reversed(range(4)):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
        total = factor if total is identity else total @ factor
        if remaining:
            gram = factor @ gram @ factor
    return matrix @ (total * scale.rsqrt())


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
