"""The run store keeps finished runs and checkpoints by key, outside what DVC deletes.

runs/<key>/weights.safetensors
runs/<key>/run.json              written last: a run with a record is finished
checkpoints/<key>.safetensors
"""

import dataclasses
import hashlib
from contextlib import suppress
from pathlib import Path

from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from ..errors import InputError
from ..files import write_whole
from .records import RECORD, WEIGHTS, Record


class RunStore:
    def __init__(self, location: Path | str) -> None:
        self.location = str(location)
        self._filesystem, self._root = url_to_fs(self.location)

    def read_run(self, key: str) -> tuple[Record, bytes] | None:
        """A finished run with its weights. A damaged one counts as missing, and trains again."""
        content = self._read(f"runs/{key}/{RECORD}")
        weights = content and self._read(f"runs/{key}/{WEIGHTS}")
        if content and weights:
            with suppress(InputError):
                record = Record.load(content, key)
                if record.weights_sha256 == hashlib.sha256(weights).hexdigest():
                    return record, weights
        return None

    def write_run(self, record: Record, weights: bytes) -> None:
        record = dataclasses.replace(record, weights_sha256=hashlib.sha256(weights).hexdigest())
        self._write(f"runs/{record.key}/{WEIGHTS}", weights)
        self._write(f"runs/{record.key}/{RECORD}", record.dump())
        with suppress(FileNotFoundError):
            self._filesystem.rm_file(f"{self._root}/{_checkpoint_name(record.key)}")

    def read_checkpoint(self, key: str) -> bytes | None:
        return self._read(_checkpoint_name(key))

    def write_checkpoint(self, key: str, content: bytes) -> None:
        self._write(_checkpoint_name(key), content)

    def _read(self, name: str) -> bytes | None:
        try:
            return self._filesystem.cat_file(f"{self._root}/{name}")
        except FileNotFoundError:
            return None

    def _write(self, name: str, content: bytes) -> None:
        if isinstance(self._filesystem, LocalFileSystem):
            write_whole(Path(self._root, name), content)
        else:  # an object appears whole or not at all
            self._filesystem.pipe_file(f"{self._root}/{name}", content)


def _checkpoint_name(key: str) -> str:
    return f"checkpoints/{key}.safetensors"
