"""A run's metrics, as JSON lines and as TensorBoard events."""

import json
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from ease.core.files import write_bytes
from ease.core.runs import METRICS_FILE


class MetricsLog:
    def __init__(self, run: Path, steps_done: int) -> None:
        """Records of steps after `steps_done` are dropped, since those steps will run again."""
        self.path = run / METRICS_FILE
        lines = self.path.read_bytes().split(b"\n")[:-1] if self.path.exists() else []
        kept = [line + b"\n" for line in lines if json.loads(line)["step"] <= steps_done]
        write_bytes(self.path, b"".join(kept))
        self.board = SummaryWriter(str(run / "tensorboard"), purge_step=steps_done + 1)

    def record(self, step: int, values: dict[str, float]) -> None:
        with self.path.open("a") as file:
            file.write(json.dumps({"step": step} | values) + "\n")
        for name, value in values.items():
            self.board.add_scalar(name, value, step)

    def close(self) -> None:
        self.board.close()
