"""Each run's curves while it trains: events for TensorBoard, and a table for `dvc plots`."""

import csv
import io
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event  # pyright: ignore[reportAttributeAccessIssue]
from tensorboardX.summary import scalar

from ..stored.private_files import delete_files, our_files
from ..training.records import run_folder
from ..training.runs import Run

MEASURES = (
    *("train_loss", "train_accuracy", "validation_loss"),
    *("validation_accuracy", "validation_ft", "validation_mass"),
)


class LiveCurves:
    def __init__(self, folder: Path, runs: Sequence[Run]) -> None:
        delete_files(our_files(folder, "curves"), folder)
        self._paths = {x.key: folder / run_folder(x.name, x.seed, x.key) for x in runs}
        self._writers: dict[str, EventsWriter] = {}
        self._epochs: dict[str, int] = {}  # the last that each run has shown

    def update(self, key: str, curve: Sequence[Mapping[str, Any]], ended: bool) -> None:
        """`curve` is all of it so far."""
        if points := [x for x in curve if x["epoch"] > self._epochs.get(key, 0)]:
            self._epochs[key] = points[-1]["epoch"]
            self._add_events(key, points)
            self._write_table(key, curve)
        if ended and key in self._writers:
            self._writers.pop(key).close()

    def _add_events(self, key: str, points: Sequence[Mapping[str, Any]]) -> None:
        if key not in self._writers:
            self._paths[key].mkdir(parents=True, exist_ok=True)
            self._writers[key] = EventsWriter(str(self._paths[key] / "events"))
        for point in points:
            event = Event(step=point["epoch"], wall_time=time.time())
            for name in (x for x in MEASURES if point.get(x) is not None):
                event.summary.MergeFrom(scalar(name.replace("_", "/"), point[name]))
            self._writers[key].write_event(event)
        self._writers[key].flush()

    def _write_table(self, key: str, curve: Sequence[Mapping[str, Any]]) -> None:
        names = ["epoch", *(x for x in MEASURES if curve[0].get(x) is not None)]
        csv.writer(text := io.StringIO()).writerows([names, *(map(x.get, names) for x in curve)])
        Path(f"{self._paths[key]}.csv").write_text(text.getvalue())
