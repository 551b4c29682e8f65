"""Where the work runs: the device, and this process's place among torchrun's."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, distributed

from ease.core.errors import EaseError

T = TypeVar("T")

# The CUDA driver, cuBLAS and torch's CPU allocator raise a plain RuntimeError with these words.
_OUT_OF_MEMORY = ("out of memory", "CUBLAS_STATUS_ALLOC_FAILED", "can't allocate memory")
_CPU = torch.device("cpu")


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


def is_out_of_memory(error: Exception) -> bool:
    is_typed = isinstance(error, torch.OutOfMemoryError | MemoryError)
    return is_typed or any(words in str(error) for words in _OUT_OF_MEMORY)


def is_first_process() -> bool:
    return int(os.environ.get("RANK", 0)) == 0


def copy_from_flat(tensors: Sequence[Tensor], flat: Tensor) -> None:
    """Undo `torch.cat` of one-dimensional tensors, in place."""
    torch.split_with_sizes_copy(flat, [len(tensor) for tensor in tensors], out=list(tensors))


@contextmanager
def _exchanging() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        raise EaseError(f"Another process has stopped or does not answer: {error}") from None


@dataclass(frozen=True)
class Ranks:
    """The processes that share a job. With one process every method is a no-op."""

    rank: int = 0
    size: int = 1
    device: torch.device = _CPU  # of the tensors that they can exchange
    group: Any = None  # torch's process group, if not the default one

    def with_timeout(self, minutes: float) -> Self:
        """The same ranks, which wait no longer than this for each other."""
        if self.size == 1:
            return self
        with _exchanging():
            distributed.barrier()  # their first meeting is not held to the new limit
            return replace(self, group=distributed.new_group(timeout=timedelta(minutes=minutes)))

    def barrier(self) -> None:
        self.gather(None)

    def gather(self, value: T) -> list[T]:
        """Every rank's value, in rank order, on every rank."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            with _exchanging():
                distributed.all_gather_object(values, value, self.group)
        return values

    def most(self, values: Sequence[float]) -> list[float]:
        """The largest of each value over the ranks, with nothing pickled."""
        if self.size == 1:
            return list(values)
        numbers = torch.tensor(values, dtype=torch.float64, device=self.device)
        with _exchanging():
            distributed.all_reduce(numbers, distributed.ReduceOp.MAX, self.group)
        return numbers.tolist()

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replace one-dimensional tensors by their mean over the ranks, in one exchange."""
        if self.size > 1:
            flat = torch.cat(list(tensors))
            self.start_average(flat)()
            copy_from_flat(tensors, flat)

    def start_average(self, tensor: Tensor) -> Callable[[], object]:
        """Begin to replace a tensor by its mean over several ranks. The result waits for that."""
        with _exchanging():
            work = distributed.all_reduce(tensor.div_(self.size), group=self.group, async_op=True)
        return _exchanging()(work.wait)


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
            place = choose_device(device) if distributed.get_backend() == "nccl" else _CPU
            yield Ranks(distributed.get_rank(), distributed.get_world_size(), place)
        else:
            yield ALONE
    finally:
        if joins:
            distributed.destroy_process_group()
