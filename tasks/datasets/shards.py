"""Read shards, checking each against the manifest: a truncated tar can otherwise end silently."""

import hashlib
import io
import json
import re
import tarfile
from collections import defaultdict
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from filelock import FileLock

from ..core.errors import InputError
from ..core.files import load_json, whole_folder
from ..core.settings import Case, DataInfo, Experiment
from ..core.storage import Folder, LocalFolder
from ..core.study import Study

Columns = dict[str, np.ndarray]  # equally long arrays, by name

Info = TypeVar("Info", bound=DataInfo, covariant=True)

CACHED_SHARDS = 10
TRAINING_SPLITS = ("train", "validation")
IMAGE_ID = "turn"  # the column of an image's place in its source, which decides its augmentation
MANIFEST = "manifest.json"
REMEDY = "`sdc run` or `dvc repro` rebuilds the shards."
_NAME = re.compile(r"[\w-]+")


def shard_name(table: str, index: int) -> str:
    return f"{table}-{index:06d}.tar"


def count_rows(columns: Columns) -> int:
    return len(next(iter(columns.values())))


class Shards(Generic[Info]):
    """The shards of one experiment, in a folder or a bucket. Tables are unpacked in `scratch`."""

    def __init__(self, folder: Path | Folder, scratch: Path, info: type[Info] = DataInfo) -> None:
        self.folder = LocalFolder(folder) if isinstance(folder, Path) else folder
        self.scratch = scratch
        self._unpacked: dict[str, Columns] = {}
        self.read_shard = lru_cache(CACHED_SHARDS)(self._read_shard)
        content = self.read_file(MANIFEST)
        self.manifest_digest = hashlib.sha256(content).hexdigest()
        manifest = load_json(content, f"{folder}/{MANIFEST}")
        try:
            self.splits: list[str] = manifest["splits"]
            self.info = info.from_json(manifest["info"], f"{folder}/{MANIFEST}")
            self.tables: dict[str, list[dict[str, Any]]] = manifest["tables"]
        except KeyError as error:
            raise InputError(f"{folder}/{MANIFEST}: {error} is missing. {REMEDY}") from error
        for table in self.tables:
            self._check_name(table)

    @cached_property
    def digest(self) -> str:
        """Of what training reads. Notes and held-out splits decide nothing about a run."""
        held_out = [split for split in self.splits if split not in TRAINING_SPLITS]
        unread = {table for split in held_out for table in (split, *self.info.tables_of(split))}
        read = {
            "info": {k: x for k, x in vars(self.info).items() if k not in self.info.DESCRIPTIVE},
            "tables": {k: x for k, x in self.tables.items() if k not in unread},
        }
        return hashlib.sha256(json.dumps(read, sort_keys=True).encode()).hexdigest()

    def size(self, table: str) -> int:
        return sum(shard["rows"] for shard in self.tables[table])

    def file_names(self) -> list[str]:
        return [shard_name(x, index) for x in self.tables for index in range(len(self.tables[x]))]

    def verify(self) -> None:
        for table, shards in self.tables.items():
            for index in range(len(shards)):
                self._read_verified(table, index)

    def columns(self, table: str) -> Columns:
        """A whole table, unpacked once on this machine and mapped into memory."""
        if table not in self._unpacked:
            folder = self.scratch / self.manifest_digest[:16] / table
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{folder}.lock"):
                if not folder.exists():
                    self._unpack(table, folder)
            self._unpacked[table] = {
                file.stem: np.asarray(np.load(file, mmap_mode="r", allow_pickle=False))
                for file in sorted(folder.iterdir())
            }
        return self._unpacked[table]

    def row(self, table: str, index: int) -> Columns:
        """One row, as columns of length 1. Only its own shard is read."""
        starts = np.cumsum([0, *(shard["rows"] for shard in self.tables[table])])
        shard = int(np.searchsorted(starts, index, side="right")) - 1
        return {k: x[[index - starts[shard]]] for k, x in self.read_shard(table, shard).items()}

    def read_file(self, name: str) -> bytes:
        if (content := self.folder.read(name)) is None:
            raise InputError(f"{self.folder}/{name}: missing. {REMEDY}")
        return content

    def _read_shard(self, table: str, index: int) -> Columns:
        blocks = defaultdict(list)
        with tarfile.open(fileobj=io.BytesIO(self._read_verified(table, index))) as tar:
            for member in tar:
                column = self._check_name(member.name.partition(".")[2].removesuffix(".npy"))
                if file := tar.extractfile(member):
                    blocks[column].append(np.load(io.BytesIO(file.read()), allow_pickle=False))
        return {column: np.concatenate(parts) for column, parts in blocks.items()}

    def _unpack(self, table: str, folder: Path) -> None:
        # Plain writes, not a writable map, which would answer a full disk with SIGBUS.
        with whole_folder(folder) as partial:
            for index in range(len(self.tables[table])):
                for name, column in self._read_shard(table, index).items():
                    with (partial / f"{name}.npy").open("ab") as file:
                        if index == 0:
                            header = np.lib.format.header_data_from_array_1_0(column)
                            header["shape"] = (self.size(table), *column.shape[1:])
                            np.lib.format.write_array_header_1_0(file, header)
                        file.write(column.tobytes())

    def _read_verified(self, table: str, index: int) -> bytes:
        name, listed = shard_name(table, index), self.tables[table][index]
        content = self.read_file(name)
        if len(content) < listed["bytes"]:
            cause = f"truncated to {len(content):,} of {listed['bytes']:,} bytes"
        elif hashlib.sha256(content).hexdigest() != listed["sha256"]:
            cause = "corrupt: its checksum differs from the manifest's"
        else:
            return content
        raise InputError(f"{self.folder}/{name}: {cause}. {REMEDY}")

    def _check_name(self, name: str) -> str:
        if not _NAME.fullmatch(name):  # it becomes a file name
            raise InputError(f"{self.folder}: {name!r} cannot name a table or column. {REMEDY}")
        return name


def open_cases(folder: Path, experiment: Experiment, scratch: Path) -> dict[Case, Shards]:
    info = Study(experiment.study).settings.Info
    return {case: Shards(folder / case.name, scratch, info) for case in experiment.cases}
