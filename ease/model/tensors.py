"""Records of tensors that move between devices, and join into a batch, as one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch
from torch import Tensor

from ease.model.ragged import concatenate


@dataclass(frozen=True)
class Tensors:
    def to(self, device: torch.device) -> Self:
        return self._map(lambda tensor: tensor.to(device, non_blocking=device.type == "cuda"))

    def pin_memory(self) -> Self:
        """Called by torch's loader, so that the copy to a GPU does not hold up the host."""
        return self._map(Tensor.pin_memory)

    @classmethod
    def concatenated(cls, records: Sequence[Self]) -> Self:
        """Each field's rows, record after record. Row numbers in them are left as they are."""
        return records[0]._map(lambda *parts: concatenate(parts), *records[1:])

    def _map(self, change: Callable[..., Tensor], *others: Self) -> Self:
        changed: dict[str, Any] = {}
        for field in fields(self):
            value, *rest = (getattr(record, field.name) for record in (self, *others))
            if isinstance(value, Tensors):
                changed[field.name] = value._map(change, *rest)
            elif isinstance(value, Tensor):
                changed[field.name] = change(value, *rest)
        return replace(self, **changed)
