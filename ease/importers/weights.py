"""Moving a published network's tensors into ours, strictly: none missing, none left over."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from torch import Tensor

from ease.core.errors import EaseError
from ease.importers.torch_file import TorchFile
from ease.model.file import Model

Renaming = tuple[str, str | Callable[[re.Match[str]], str]]  # a pattern and its replacement


class Weights:
    def __init__(self, file: TorchFile, entries: Mapping[str, Any], unused: str) -> None:
        """Entries whose names start with the pattern `unused` are never read."""
        self.path = file.path
        self.tensors = file.tensors(
            {str(name): entry for name, entry in entries.items() if not re.match(unused, str(name))}
        )

    def size(self, name: str, axis: int) -> int:
        if name not in self.tensors or not self.tensors[name].dim():
            raise self.mismatch(f"it lacks {name}")
        return self.tensors[name].shape[axis]

    def copy_to(
        self,
        model: Model,
        renamings: Iterable[Renaming],
        rearrange: Callable[[str, Tensor], dict[str, Tensor]],
    ) -> None:
        """Every renaming is applied in turn; `rearrange` then gives our tensors for a new name."""
        wanted = model.weights()
        for theirs, tensor in self.tensors.items():
            name = theirs
            for pattern, replacement in renamings:
                name = re.sub(pattern, replacement, name)
            for ours, value in rearrange(name, tensor).items():
                if ours not in wanted:
                    raise self.mismatch(f"it has an unknown {theirs}")
                if value.shape != wanted[ours].shape:
                    raise self.mismatch(f"its {theirs} has the shape {list(tensor.shape)}")
                if not wanted.pop(ours).copy_(value).isfinite().all():
                    raise EaseError(f"{theirs} in {self.path} is not finite; use another file.")
        if wanted:
            raise self.mismatch(f"it has nothing for our {next(iter(wanted))}")

    def mismatch(self, cause: str) -> EaseError:
        return EaseError(
            f"{self.path} is not one of the published networks: {cause}. "
            "docs/importing.md lists the checkpoints that can be imported."
        )
