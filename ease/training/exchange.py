"""Averaging gradients over the ranks while the backward pass is still running.

torch's DDP does the same, but cannot go on after one rank has run out of memory in mid-pass.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from torch.autograd.graph import register_multi_grad_hook

from ease.core.devices import Ranks

_BUCKET_NUMBERS = 1 << 22  # 16 MB


class GradientExchange:
    """With several ranks, gradients are views of a few flat buckets, which are sent in order."""

    def __init__(self, parameters: Sequence[nn.Parameter], ranks: Ranks) -> None:
        self.parameters, self.ranks = parameters, ranks
        self.groups = list(_groups(parameters[::-1])) if ranks.size > 1 else []
        self.buckets = [_shared_gradient(group) for group in self.groups]

    def clear(self) -> None:
        for bucket in self.buckets:
            bucket.zero_()
        for parameter in () if self.buckets else self.parameters:
            parameter.grad = None

    @contextmanager
    def overlapping(self) -> Iterator[None]:
        """Around a step's last pass. After it, every parameter has the mean gradient."""
        complete: set[int] = set()
        sent: list[Callable[[], object]] = []

        def send_complete() -> None:
            while len(sent) in complete:
                sent.append(self.ranks.start_average(self.buckets[len(sent)]))

        def on_gradients(index: int, _: Sequence[Tensor | None]) -> None:
            send_complete()  # not yet this bucket, whose last gradient is still to be added
            complete.add(index)

        with ExitStack() as hooks:
            for index, group in enumerate(self.groups):
                hooks.enter_context(register_multi_grad_hook(group, partial(on_gradients, index)))
            yield
        complete.update(range(len(self.buckets)))
        send_complete()
        for wait in sent:
            wait()
        for parameter in self.parameters:  # a batch without instances leaves some heads unused
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)


def _groups(parameters: Sequence[nn.Parameter]) -> Iterator[Sequence[nn.Parameter]]:
    start = numbers = 0
    for end, parameter in enumerate(parameters, 1):
        numbers += parameter.numel()
        if numbers >= _BUCKET_NUMBERS or end == len(parameters):
            yield parameters[start:end]
            start, numbers = end, 0


def _shared_gradient(group: Sequence[nn.Parameter]) -> Tensor:
    sizes = [parameter.numel() for parameter in group]
    bucket = group[0].new_zeros(sum(sizes))
    for parameter, part in zip(group, bucket.split(sizes), strict=True):
        parameter.grad = part.view_as(parameter)
    return bucket
