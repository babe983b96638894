"""The run store keeps finished runs and checkpoints by key, outside what DVC deletes.

runs/<key>/weights.safetensors
runs/<key>/run.json              written last: a run with a record is finished
checkpoints/<key>.safetensors
shards/<digest>/                 for workers on other machines
"""

import dataclasses
import hashlib
from contextlib import suppress

from ..core.errors import InputError
from ..core.storage import Folder
from ..datasets.shards import MANIFEST, Shards
from .records import RECORD, WEIGHTS, Record


@dataclasses.dataclass(frozen=True)
class RunStore:
    folder: Folder

    def read_run(self, key: str) -> tuple[Record, bytes] | None:
        """A finished run with its weights. A damaged one counts as missing, and trains again."""
        content = self.folder.read(f"runs/{key}/{RECORD}")
        weights = content and self.folder.read(f"runs/{key}/{WEIGHTS}")
        if content and weights:
            with suppress(InputError):
                record = Record.load(content, key)
                if record.weights_sha256 == hashlib.sha256(weights).hexdigest():
                    return record, weights
        return None

    def has_record(self, key: str) -> bool:
        return self.folder.read(f"runs/{key}/{RECORD}") is not None

    def write_run(self, record: Record, weights: bytes) -> None:
        record = dataclasses.replace(record, weights_sha256=hashlib.sha256(weights).hexdigest())
        self.folder.write(f"runs/{record.key}/{WEIGHTS}", weights)
        self.folder.write(f"runs/{record.key}/{RECORD}", record.dump())
        self.folder.remove(_checkpoint_name(record.key))

    def read_checkpoint(self, key: str) -> bytes | None:
        return self.folder.read(_checkpoint_name(key))

    def write_checkpoint(self, key: str, content: bytes) -> None:
        self.folder.write(_checkpoint_name(key), content)

    def share_shards(self, shards: Shards) -> Folder:
        """Copy the shards here unless they already are, the manifest last, and say where."""
        copy = self.folder / f"shards/{shards.manifest_digest[:24]}"
        if copy.read(MANIFEST) is None:
            for name in (*shards.file_names(), MANIFEST):
                copy.write(name, shards.read_file(name))
        return copy


def _checkpoint_name(key: str) -> str:
    return f"checkpoints/{key}.safetensors"
