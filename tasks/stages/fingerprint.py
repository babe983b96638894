"""The first stage, which always runs: it tells DVC of changes that DVC cannot see by itself.

DVC deletes a stage's outputs before it runs it, so this also saves what must not be lost.
"""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..core.display import Display
from ..core.errors import InputError
from ..core.files import dump_json, read_json, write_whole
from ..core.storage import LocalFolder
from ..core.workspace import Stage, Workspace
from ..datasets.shards import MANIFEST
from ..stored.origin import ORIGIN, Origin, Origins
from ..stored.outputs import protect
from ..stored.revisions import pin_that_of_results
from ..training.output import keep_in_store, read_chosen, read_machine
from ..training.runs import Hardware
from ..training.store import RunStore


def prepare(origins: Origins, to_come: Sequence[Stage], display: Display) -> None:
    workspace = origins.workspace
    write_fingerprints(origins)
    for stage in to_come:
        if stage.kind == "shard":
            _keep_format_1_manifests(workspace, workspace.output(stage))
        if stage.kind == "train":
            keep_in_store(workspace.output(stage), RunStore(LocalFolder(workspace.store)))
            _remember_machine(origins, stage)
        if stage.kind == "audit":
            pin_that_of_results(
                workspace, stage.name, origins.params.audit_or_citing(stage.name).model
            )
    protect(workspace, to_come, display)


def write_fingerprints(origins: Origins) -> None:
    workspace, stages = origins.workspace, origins.params.stages()
    wanted = {write_fingerprint(workspace, stage, origins.current(stage)) for stage in stages}
    for file in {*workspace.fingerprints.glob("*/*")} - wanted:
        file.unlink()
    origins.save_parsed()


def write_fingerprint(
    workspace: Workspace, stage: Stage, origin: Origin, failed: bool = False
) -> Path:
    digest = hashlib.sha256(json.dumps(origin).encode()).hexdigest()
    file, text = workspace.fingerprints / stage.kind / stage.name, f"{digest}{' failed' * failed}\n"
    if not file.exists() or file.read_text() != text:
        write_whole(file, text.encode())
    return file


def upgrade_warning(origins: Origins, names: Sequence[str]) -> str | None:
    """If a change in our own code is about to retrain the finished runs of these experiments."""
    releases, changed = set(), {}
    for name in names:
        with suppress(InputError):  # it has no runs
            finished = [
                x for x in read_chosen(origins.workspace.runs(name)) if x.status != "failed"
            ]
            if finished and (kinds := origins.upgraded(name)):
                changed[name] = kinds
                releases |= {record.environment["sdc-bench"] for record in finished}
    if not changed:
        return None
    verb = "will" if all("train" in kinds for kinds in changed.values()) else "may"
    return (
        f"SDC Bench's code has changed since release {' and '.join(sorted(releases))} trained "
        f"{', '.join(changed)}, so those runs {verb} be trained again. The old ones stay in the "
        "store. `sdc run --rescore` scores them with today's code instead, and trains nothing."
    )


def earlier_machine(origins: Origins, stage: Stage) -> Hardware | None:
    """Where the experiment's last runs trained. None if nothing changed: DVC was then forced."""
    with suppress(InputError):
        earlier = read_json(_memo(origins.workspace, stage))
        if earlier["origin"] != origins.of_new_output(stage):
            return Hardware(**earlier["machine"])
    return None


def _remember_machine(origins: Origins, stage: Stage) -> None:
    with suppress(InputError):  # DVC will replace what is damaged
        if machine := read_machine(origins.workspace.output(stage)):
            earlier = {"machine": vars(machine), "origin": origins.stored(stage)}
            write_whole(_memo(origins.workspace, stage), dump_json(earlier))


def _memo(workspace: Workspace, stage: Stage) -> Path:
    return workspace.private / "machines" / f"{stage.name}.json"


def _keep_format_1_manifests(workspace: Workspace, shards: Path) -> None:
    """So that its runs can still be rescored if the user stops the run that would replace them."""
    for file in () if (shards / ORIGIN).exists() else shards.rglob(MANIFEST):
        digest = hashlib.sha256(content := file.read_bytes()).hexdigest()
        write_whole(workspace.manifests / digest / MANIFEST, content)
