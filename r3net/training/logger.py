"""The record of a training run, as a log to read and as TensorBoard curves."""

import sys
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from r3net.artifacts.history import LOG, TENSORBOARD

Row = dict[str, Any]


def row_text(row: Row) -> str:
    return "  ".join(
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}" for name, value in row.items()
    )


class Logger:
    def __init__(self, folder: Path, earlier: list[Row]) -> None:
        """Starts from the `earlier` rows, so a resumed run's record has no gap and no repeat."""
        self.log, self.curves = folder / LOG, SummaryWriter(folder / TENSORBOARD, flush_secs=5)
        for row in sorted(earlier, key=lambda row: row["step"]):
            self.add(row)

    def add(self, row: Row) -> None:
        with self.log.open("a") as file:
            print(row_text(row), file=file)
        for name in row.keys() - {"step"}:
            self.curves.add_scalar(name, row[name], row["step"])

    def show(self, stage: str, row: Row) -> None:
        tqdm.write(f"{stage}: {row_text(row)}", file=sys.stderr)

    def close(self) -> None:
        self.curves.close()
