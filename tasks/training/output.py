"""runs/<experiment>: a folder for each run, and an index that marks the chosen ones."""

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.files import dump_json, read_bytes, read_json
from ..core.study import Study
from .records import RECORD, WEIGHTS, Record
from .runs import Hardware, group_by
from .store import RunStore

INDEX = "index.json"


def write_runs(
    folder: Path, runs: Iterable[tuple[Record, bytes | None]], machine: Hardware
) -> None:
    records = []
    for record, weights in runs:
        records.append(record)
        (folder / record.folder).mkdir()
        (folder / record.folder / RECORD).write_bytes(record.dump())
        if weights:
            (folder / record.folder / WEIGHTS).write_bytes(weights)
    chosen = {record.key for record in choose_on_validation(records)}
    index = [
        {"folder": record.folder, "status": record.status, "chosen": record.key in chosen}
        for record in records
    ]
    (folder / INDEX).write_bytes(dump_json({"runs": index, "machine": vars(machine)}))


def read_machine(path: Path) -> Hardware | None:
    """The kind that trained these runs, if they say."""
    with suppress(InputError, KeyError, TypeError):
        return Hardware(**read_json(path / INDEX)["machine"])
    return None


def read_chosen(path: Path, with_the_rest: bool = False) -> list[Record]:
    files = [path / x["folder"] / RECORD for x in _read_index(path) if x["chosen"] or with_the_rest]
    return [Record.load(read_bytes(file), file) for file in files]


def read_weights(path: Path, record: Record) -> bytes:
    file = path / record.folder / WEIGHTS
    weights = read_bytes(file)
    if hashlib.sha256(weights).hexdigest() != record.weights_sha256:
        raise InputError(f"{file}: corrupt: its checksum differs from the one in {RECORD}.")
    return weights


def keep_in_store(path: Path, store: RunStore) -> None:
    """Add the sound runs of this folder, which may have come from a remote, to the store."""
    for file in path.glob(f"*/{RECORD}"):
        with suppress(InputError):
            record = Record.load(read_bytes(file), file)
            if re.fullmatch("[0-9a-f]+", record.key) and not store.has_record(record.key):
                store.write_run(record, read_weights(path, record))


def count_failed(path: Path) -> int:
    """Runs that raised an error, chosen or not."""
    with suppress(InputError):  # DVC will replace an index that is missing or damaged
        return sum(entry["status"] == "failed" for entry in _read_index(path))
    return 0


def _read_index(path: Path) -> list[dict[str, Any]]:
    return read_json(path / INDEX)["runs"]


def choose_on_validation(records: Iterable[Record]) -> list[Record]:
    """For each variant and seed, the best on validation at the end. Ties go to the lower loss."""
    searches = group_by(records, lambda x: (x.shards_digest, x.variant, x.seed))
    return [min(candidates, key=_rank) for candidates in searches]


def _rank(record: Record) -> tuple[float, ...]:
    if record.status != "ok":
        return (1,)
    last, on_loss = record.curve[-1], Study(record.study).settings.Train.SELECTED_ON == "loss"
    return 0, 0 if on_loss else -last["validation_accuracy"], last["validation_loss"]
