"""`sdc export`: write a trained model to a folder that its own library loads."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import InputError
from ..core.files import dump_json, hash_file, read_json, write_whole
from ..core.study import Study
from ..core.workspace import Workspace
from ..params.load import load_params
from ..training.records import Record
from .load import choose_run, open_runs

RECEIPT = "sdc-export.json"  # it says which run the model is, and has the hashes of our files


class Exported(NamedTuple):
    record: Record
    notice: str  # why the run is out of date, if it is


def export(
    workspace: Workspace,
    name: str,
    variant: str,
    folder: Path,
    seed: int | None = None,
    at: float | None = None,
) -> Exported:
    """Export the run that the search chose, by default of the first seed."""
    study = load_params(workspace).experiment(name).study
    if not (write_model := Study(study).take("export", "write_model", False)):
        raise InputError(
            f"{name}: the models of the {study} study belong to no other library, so they cannot "
            f"be exported. `sdc.load({name!r})` opens one."
        )
    with open_runs(workspace, name, at) as (runs, notice), tempfile.TemporaryDirectory() as staged:
        record = choose_run(runs.records, variant, seed)
        write_model(runs.open_model(record, runs.open_task(record)), runs.shards.info, Path(staged))
        about = {"experiment": name, "variant": record.variant, "seed": record.seed, "at": at}
        about |= {"run": record.folder, "out_of_date": notice or None}
        _put_in_place(Path(staged), folder.expanduser(), about)
    return Exported(record, notice)


def _put_in_place(staged: Path, folder: Path, about: dict[str, Any]) -> None:
    """Replace only the files of an earlier export that nobody has changed."""
    if not (nearest := next(x for x in (folder, *folder.parents) if os.path.lexists(x))).is_dir():
        raise InputError(f"{nearest}: is a file, and the model needs a folder there.")
    new, earlier = {x.name: [hash_file(x).hex()] for x in staged.iterdir()}, _read_receipt(folder)
    present = [x for x in sorted({*new, *earlier}) if os.path.lexists(folder / x)]
    for name in present:
        if not (folder / name).is_file() or hash_file(folder / name).hex() not in earlier.get(
            name, []
        ):
            raise _not_ours(folder / name)
    # With both sets of hashes, an export that is cut short can be replaced.
    both = {x: [*earlier.get(x, []), *new.get(x, [])] for x in (*present, *new)}
    write_whole(folder / RECEIPT, dump_json({"files": both}))
    for name in new:
        write_whole(folder / name, (staged / name).read_bytes())
    for name in {*present} - {*new}:
        (folder / name).unlink()
    write_whole(folder / RECEIPT, dump_json(about | {"files": new}))


def _read_receipt(folder: Path) -> dict[str, list[str]]:
    if not os.path.lexists(folder / RECEIPT):
        return {}
    with suppress(InputError, KeyError, AttributeError, TypeError):
        files = read_json(folder / RECEIPT)["files"]
        return {name: [*hashes] for name, hashes in files.items() if Path(name).name == name}
    raise _not_ours(folder / RECEIPT)


def _not_ours(file: Path) -> InputError:
    cause = "is not as an export of ours left it, so it stays"
    return InputError(f"{file}: {cause}. Move it, or choose another folder.")
