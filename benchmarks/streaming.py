"""Peak memory of one streamed epoch, over a table and over one ten times its size (Linux)."""

import tempfile
import time
from pathlib import Path

import numpy as np
from common import fresh_processes, memory_mb, publish
from needs import sized

from sdc.tasks.core.settings import DataInfo, TrainSettings
from sdc.tasks.datasets.shard_writer import ShardWriter
from sdc.tasks.datasets.shards import Shards
from sdc.tasks.training.feed import Feed
from sdc.tasks.training.worker_group import WorkerGroup

ROW_BYTES, CHUNK_ROWS = 1024, 10_000


def write(folder: Path, rows: int) -> None:
    chunk = {
        "values": np.random.default_rng(0).integers(256, size=(CHUNK_ROWS, ROW_BYTES), dtype="u1")
    }
    writer = ShardWriter(folder)
    writer.write_split("train", [chunk] * (rows // CHUNK_ROWS))
    writer.write_manifest(DataInfo(classes=[]))


def stream(folder: Path) -> dict[str, float]:
    feed = Feed(
        Shards(folder, folder), TrainSettings(variants=("any",), stream=True), WorkerGroup()
    )
    before, started = memory_mb("VmRSS"), time.monotonic()
    rows = sum(step.size for step in feed.batches([0], epoch=0))
    return {
        "table_mb": rows * ROW_BYTES / 1e6,
        "peak_mb_above_start": round(memory_mb("VmHWM") - before),
        "rows_per_second": round(rows / (time.monotonic() - started)),
    }


if __name__ == "__main__":
    tables = []
    for count in sized((400_000, 4_000_000), tiny=(CHUNK_ROWS,)):
        with tempfile.TemporaryDirectory() as name, fresh_processes(1) as fresh:
            write(Path(name), count)
            tables.append(fresh.submit(stream, Path(name)).result())
    publish("streaming", {"tables": tables})
