"""The record of a training run, as a log to read and as TensorBoard curves."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from artifacts.history import LOG, TENSORBOARD

Row = dict[str, Any]


@dataclass
class Progress:
    """All that a checkpoint holds besides tensors."""

    step: int = 0
    pairs_seen: int = 0
    losses: list[Row] = field(default_factory=list)
    validations: list[Row] = field(default_factory=list)
    best_step: int = 0
    validation_captions: list[str] = field(default_factory=list)


def row_text(row: Row) -> str:
    return "  ".join(
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}" for name, value in row.items()
    )


class Journal:
    def __init__(self, folder: Path, progress: Progress) -> None:
        """Starts from `progress`, so a resumed run's record has no gap and no repeat."""
        (folder / TENSORBOARD).mkdir()
        self.log, self.events = folder / LOG, folder / TENSORBOARD / "events.out.tfevents.r3net"
        self._event(Event(wall_time=time.time(), file_version="brain.Event:2"))
        for row in sorted(progress.losses + progress.validations, key=lambda row: row["step"]):
            self.add(row)

    def _event(self, event: Event) -> None:
        with self.events.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())

    def add(self, row: Row) -> None:
        with self.log.open("a") as file:
            print(row_text(row), file=file)
        values = [Summary.Value(tag=name, simple_value=value) for name, value in row.items() if name != "step"]
        self._event(Event(wall_time=time.time(), step=row["step"], summary=Summary(value=values)))
