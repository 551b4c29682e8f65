"""Where the work runs: the device, and this process's place among torchrun's."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from ease.core.errors import EaseError

T = TypeVar("T")


def choose_device(name: str | torch.device = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError):
        raise EaseError(f"Device {name!r} is not available here; use --device cpu.") from None
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device


def is_first_process() -> bool:
    return int(os.environ.get("RANK", 0)) == 0


@dataclass(frozen=True)
class Ranks:
    """The processes that share a job. With one process every method is a no-op."""

    rank: int = 0
    size: int = 1

    def barrier(self) -> None:
        self.gather(None)

    def gather(self, value: T) -> list[T]:
        """Every rank's value, in rank order, on every rank."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def average(self, tensors: Iterable[Tensor]) -> None:
        """Replace float tensors by their mean over the ranks, in one exchange."""
        if self.size > 1:
            tensors = list(tensors)
            flat = torch.cat([tensor.flatten() for tensor in tensors]) / self.size
            distributed.all_reduce(flat)
            means = flat.split([tensor.numel() for tensor in tensors])
            for tensor, mean in zip(tensors, means, strict=True):
                tensor.copy_(mean.view(tensor.shape))


ALONE = Ranks()


@contextmanager
def process_group(device: str | torch.device) -> Iterator[Ranks]:
    """Join torchrun's processes, if this is one of several."""
    joins = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized()
    if joins:
        backend = "nccl" if choose_device(device).type == "cuda" else "gloo"
        # The others may wait long while the first reads or writes a huge file.
        distributed.init_process_group(backend, timeout=timedelta(hours=12))
    try:
        if distributed.is_available() and distributed.is_initialized():
            yield Ranks(distributed.get_rank(), distributed.get_world_size())
        else:
            yield ALONE
    finally:
        if joins:
            distributed.destroy_process_group()
