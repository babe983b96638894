"""Write tables as WebDataset shards. The same rows always give the same bytes.

A table is a set of named columns. A record holds a block of its rows, one .npy file for each
column, because blocks read about a thousand times faster than single small rows.
"""

from __future__ import annotations

import hashlib
import io
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.display import Display
from ..core.files import dump_json
from ..core.settings import DataInfo
from ..core.workspace import Workspace
from .shards import MANIFEST, Columns, count_rows, shard_name

BLOCK_BYTES = 2**20
SHARD_BYTES = 2**24
Placed = tuple[str, Callable[[np.ndarray], np.ndarray]]
if TYPE_CHECKING:
    import torch


class ShardWriter:
    def __init__(self, folder: Path, shard_bytes: int = SHARD_BYTES) -> None:
        self.folder = folder
        self.shard_bytes = shard_bytes
        self.tables: dict[str, list[dict[str, Any]]] = {}
        self.splits: list[str] = []

    def write_split(self, split: str, chunks: Iterable[Columns]) -> None:
        """Write a table with a row for each example."""
        self.splits.append(split)
        self.write_table(split, chunks)

    def write_table(self, table: str, chunks: Iterable[Columns]) -> None:
        """Write rows that arrive in chunks of any size, holding one shard in memory at a time."""
        self.tables[table] = []
        blocks: list[Columns] = []
        for block in _cut(chunks, min(BLOCK_BYTES, self.shard_bytes)):
            blocks.append(block)
            if sum(map(_count_bytes, blocks)) >= self.shard_bytes:
                self._write_shard(table, blocks)
                blocks = []
        if blocks:
            self._write_shard(table, blocks)

    def write_manifest(self, info: DataInfo) -> None:
        manifest = {"splits": self.splits, "info": vars(info), "tables": self.tables}
        (self.folder / MANIFEST).write_bytes(dump_json(manifest))

    def _write_shard(self, table: str, blocks: list[Columns]) -> None:
        shards = self.tables[table]
        first_row = row = sum(shard["rows"] for shard in shards)
        stream = io.BytesIO()
        with tarfile.open(fileobj=stream, mode="w") as tar:
            for block in blocks:
                for name in sorted(block, key=lambda x: f"{x}.npy"):
                    _add(tar, f"{row:010d}.{name}.npy", block[name])
                row += count_rows(block)
        content = stream.getvalue()
        name = shard_name(table, len(shards))
        (self.folder / name).write_bytes(content)
        checksum = hashlib.sha256(content).hexdigest()
        shards.append({"rows": row - first_row, "bytes": len(content), "sha256": checksum})


def _cut(chunks: Iterable[Columns], block_bytes: int) -> Iterator[Columns]:
    for chunk in chunks:
        rows = count_rows(chunk)
        step = max(1, block_bytes * rows // _count_bytes(chunk))
        for start in range(0, rows, step):
            yield {name: column[start : start + step] for name, column in chunk.items()}


def _count_bytes(columns: Columns) -> int:
    return sum(column.nbytes for column in columns.values())


def _add(tar: tarfile.TarFile, name: str, column: np.ndarray) -> None:
    """With the header that webdataset's own writer gives it."""
    np.save(stream := io.BytesIO(), np.ascontiguousarray(column), allow_pickle=False)
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.uname, member.gname = stream.tell(), 0o444, *["bigdata"] * 2
    stream.seek(0)
    tar.addfile(member, stream)


@dataclass(frozen=True, kw_only=True)
class ShardJob:
    """What the shard stage hands to a study."""

    path: Path  # of the data
    writer: ShardWriter
    workspace: Workspace
    display: Display
    may_use_gpu: bool
    # Puts a network on a cluster's GPU. Gives that kind of device and a call, or None without one.
    place_on_cluster: Callable[[torch.nn.Module], Placed | None] = lambda network: None

    @property
    def device(self) -> torch.device:
        from ..core.device import best_device  # it imports torch

        return best_device(self.may_use_gpu)


def pad(values: Sequence | np.ndarray, shape: tuple[int, ...], fill: int, kind: type) -> np.ndarray:
    """Give an example's list the shape of the others', so that they stack into a column."""
    padded = np.full(shape, fill, kind)
    if len(values):
        padded[: len(values)] = values
    return padded
