"""bfloat16 where the hardware makes it faster."""

import torch

from ease.sparse.register_block import HAS_BFLOAT16


def mixed_precision(device: torch.device, wanted: bool) -> torch.autocast:
    if device.type == "cuda":
        available = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        available = device.type == "cpu" and HAS_BFLOAT16
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and available)
