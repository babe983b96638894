"""What each output was made from, and so whether it is out of date.

An origin has an entry for each stage on the way to the output: its settings, and fingerprints of
its code and of the user's files. It is stored with the output, and so travels with it.
"""

import dataclasses
import hashlib
import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..audit.settings import PATHS
from ..cite.settings import CiteSettings
from ..core.errors import InputError
from ..core.files import dump_json, hash_file, read_json, stamp, write_whole
from ..core.fingerprint import Code
from ..core.names import shown_setting
from ..core.old_formats import origin_of_format_1
from ..core.results import DETAILS, Results
from ..core.settings import INPUTS, Experiment, SettingError
from ..core.study import Study
from ..core.syntax import load_parsed, save_parsed
from ..core.version import __version__
from ..core.workspace import Stage, Workspace
from ..datasets.walk import walk
from ..params.plugins import map_plugin_paths
from ..params.schema import Params, parse_experiment, source_at
from ..training.plan import training_fingerprint
from .lock import Lock

Origin = dict[str, dict[str, Any]]  # by kind of stage

ORIGIN = "origin.json"
SECTIONS = {"shard": "data", "train": "train", "score": "score"}  # of an experiment's settings
STAGES = "sdc.tasks.stages"
UNSTEADY = "changed while it was read"  # in place of a hash, so that it equals none
CHANGES = {
    ("shard", "code"): "the code that makes its data has changed",
    ("shard", "files"): "its data has changed",
    ("train", "code"): "its training code has changed",
    ("train", "stage"): "the code that starts and chooses its runs has changed",
    ("train", "plugins"): "a plug-in, or code that it imports, has changed",
    ("score", "code"): "its scoring code has changed",
    ("score", "descriptions"): "a plug-in's description has changed",
    ("audit", "code"): "the code of audits has changed",
    ("audit", "plugins"): "a plug-in, or code that it imports, has changed",
    ("audit", "data"): "its data has changed",
    ("audit", "masks"): "its masks have changed",
    ("audit", "forbid"): "its forbidden regions have changed",
    ("audit", "groups"): "its groups have changed",
    ("audit", "heads"): "its fitted heads have changed",
    ("audit", "model"): "its model's files have changed",
}


class OutOfDateWarning(UserWarning):
    pass


warnings.simplefilter("always", OutOfDateWarning, append=True)  # not only a line's first time


class Origins:
    """Of one workspace, with its code and files as they are when each is first asked for."""

    def __init__(self, workspace: Workspace, params: Params) -> None:
        self.workspace, self.params = workspace, params
        self.code, self.lock = Code(workspace.root), Lock(workspace)
        self._current: dict[str, Origin] = {}
        load_parsed(workspace.private / "syntax.json")

    def save_parsed(self) -> None:
        save_parsed(self.workspace.private / "syntax.json")

    def current(self, stage: Stage) -> Origin:
        """What the stage's output would be made from now."""
        if stage.kind == "download":
            return {"download": {"code": str(self.code.fingerprint(f"{STAGES}.download"))}}
        if stage.kind == "report":
            return {"report": self._of_report()}
        if stage.kind == "audit":
            return {"audit": self._of_audit(stage.name)}
        if stage.name not in self._current:
            found = self._of_experiment(self.params.experiment(stage.name))
            self._current[stage.name] = _as_json(found)
        return {kind: self._current[stage.name][kind] for kind in _up_to(stage.kind)}

    def stored(self, stage: Stage) -> Origin:
        """Say what its output was made from. Without a record, dvc.lock may know the settings."""
        file = origin_file(self.workspace.output(stage), stage)
        if file.exists():
            return read_json(file)
        if stage.kind == "audit":
            raise InputError(
                f"{stage.name} has no results here. `sdc run {stage.name}` makes them."
            )
        experiment = self.params.experiment(stage.name)
        blocks = {
            section: self.lock.settings(Stage(kind, stage.name), section) or block
            for (kind, section), block in zip(SECTIONS.items(), _blocks(experiment), strict=True)
        }
        with suppress(SettingError):
            experiment = parse_experiment(stage.name, {"study": experiment.study, **blocks})
        found = dict(zip(SECTIONS, _blocks(experiment), strict=True))
        return origin_of_format_1({kind: found[kind] for kind in _up_to(stage.kind)})

    def of_new_output(self, stage: Stage) -> Origin:
        """Its own entry as things are now, after those of the outputs that it reads."""
        now = self.current(stage)
        before = {x: self.stored(Stage(x, stage.name))[x] for x in _up_to(stage.kind)[:-1]}
        if stage.kind == "score" and any(_code(x) != _code(now[k]) for k, x in before.items()):
            # A rescore accepts the code that made the shards and runs, and nothing else.
            before = {k: _inputs(entry) | _code(now[k]) for k, entry in before.items()}
            return before | {"score": now["score"] | {"rescored": True}}
        return now | before

    def changes(self, stage: Stage, with_code: bool = True) -> list[str]:
        """Why the stage's output is out of date."""
        return [*_compare(self.stored(stage), self.current(stage), with_code)]

    def model_changes(self, name: str) -> list[str]:
        """Why the trained models are. A rescore has accepted their code."""
        changes = self.changes(Stage("train", name))
        if changes and self.results(name).rescored:
            return [
                *_compare(self.stored(Stage("score", name)), self.current(Stage("train", name)))
            ]
        return changes

    def results(self, name: str) -> Results[Any]:
        stage, found = Stage("score", name), Results(self.workspace.results(name))
        if not found.exists():
            return found
        rescored = self.stored(stage)["score"].get("rescored", False)
        return Results(found.folder, tuple(self.changes(stage)), rescored)

    def upgraded(self, name: str) -> list[str]:
        """The kinds of stage whose share of our code has changed since they made these runs."""
        stage = Stage("train", name)
        stored, now = self.stored(stage), self.current(stage)
        return [k for k, x in stored.items() if _ours(x.get("code", "")) != _ours(now[k]["code"])]

    def _of_experiment(self, experiment: Experiment) -> Origin:
        code, package = self.code, Study(experiment.study).package
        data, train, score = _blocks(experiment)
        plugins = [code.plugin(path) for path in experiment.train.plugins or ()]
        downloaded = source_at(experiment.data.path) in self.params.sources
        sharding = [f"{STAGES}.shard", *[f"{STAGES}.download"] * downloaded]
        return {
            "shard": {
                "settings": data,
                "code": str(code.fingerprint(*sharding, f"{package}.settings", f"{package}.data")),
                "files": [self._hash_files(path) for path in self._paths(experiment)],
            },
            "train": {
                "settings": train,
                "code": str(training_fingerprint(experiment.study, code)),
                "stage": str(code.fingerprint(f"{STAGES}.train")),
                "plugins": [str(code.fingerprint(plugin)) for plugin in plugins],
            },
            "score": {
                "settings": score,
                "code": str(code.fingerprint(f"{STAGES}.score", f"{package}.scoring")),
                "descriptions": [x for y in plugins for x in code.syntax(y).summaries if x],
            },
        }

    def of_slices(self, name: str) -> dict[str, Any]:
        """An audit's work with its model, which its report does not change."""
        slices = ("opening", "map_slices", "edit_slices", "suspects")
        code = self.code.fingerprint(*(f"sdc.tasks.audit.{x}" for x in slices))
        own = self._of_audit(name)
        # A slice holds its method, with a plug-in's text, so one more map leaves the others valid.
        return own | {
            "code": str(code),
            "plugins": [],
            "settings": own["settings"] | {"maps": None},
        }

    def _of_audit(self, name: str) -> dict[str, Any]:
        settings = _as_json(dataclasses.asdict(own := self.params.audit_or_citing(name)))
        hashes = {key: x and self._hash_files(x) for key, x in _paths_in(settings).items()}
        stage = "cite_stage" if isinstance(own, CiteSettings) else "audit_stage"
        code = self.code.fingerprint(f"{STAGES}.{stage}")
        paths = map_plugin_paths(self.workspace.root, settings.get("maps") or ())
        plugins = [str(self.code.fingerprint(self.code.plugin(path))) for path in paths]
        return {"settings": settings, "code": str(code), "plugins": plugins, **hashes}

    def _of_report(self) -> dict[str, Any]:
        """It says which results are out of date, and so depends on all that they do."""
        experiments = self.params.experiments
        figures = sorted({f"{Study(x.study).package}.figures" for x in experiments.values()})
        return {
            "release": __version__,
            "code": str(self.code.fingerprint(f"{STAGES}.report", *figures)),
            "experiments": {name: self.current(Stage("score", name)) for name in experiments},
            "audits": {name: self._of_audit(name) for name in self.params.audits},
            "broken": {name: str(error) for name, error in self.params.broken.items()},
        }

    def stamps(self, stage: Stage) -> dict[str, list[object]]:
        """Stamp the user's files that the stage reads, by their key in its origin.

        A file that is changed and put back has its old hash, but never its old stamp.
        """
        if stage.kind == "audit":
            paths = _paths_in(vars(self.params.audit_or_citing(stage.name)))
            return {key: [x and self._stamp_tree(x)] for key, x in paths.items()}
        if stage.kind == "shard":
            paths = self._paths(self.params.experiment(stage.name))
            return {"files": [*map(self._stamp_tree, paths)]}
        return {}

    def _stamp_tree(self, name: str) -> tuple[str, list[int]]:
        """Its folders count too, since one may be swapped whole."""
        (files, stamps), path = (
            self._stamp_files(name),
            self.workspace.root / Path(name).expanduser(),
        )
        folders = {path / y for x in files for y in x.relative_to(path).parents}
        return stamps, [x.lstat().st_ctime_ns for x in sorted({*folders, *files})]

    def _paths(self, experiment: Experiment) -> list[str]:
        values = _blocks(experiment)[0].values()
        named = [x for x in values if isinstance(x, str) and x.startswith(f"{INPUTS}/")]
        downloaded = source_at(experiment.data.path) in self.params.sources
        return sorted({*named, *[experiment.data.path] * (not downloaded)})

    def _stamp_files(self, name: str) -> tuple[list[Path], str]:
        path = self.workspace.root / Path(name).expanduser()
        files = [x for x in walk(path) if x.is_file() and x.parent.name != "__pycache__"]
        return files, _sha256("".join(f"{file}{stamp(file)}" for file in files))

    def _hash_files(self, name: str) -> str | None:
        """None if they are not on this machine. They are read only when one has been touched."""
        if not (path := self.workspace.root / Path(name).expanduser()).exists():
            return None
        files, stamps = self._stamp_files(name)
        memo = self.workspace.private / "hashed" / _sha256(name)
        with suppress(OSError):
            if (known := memo.read_text()).startswith(stamps):
                return known.removeprefix(stamps)
        digest = hashlib.sha256()
        for file in files:
            digest.update(bytes(file.relative_to(path)) + hash_file(file))
        with suppress(OSError):  # a workspace may be read-only
            write_whole(memo, (stamps + digest.hexdigest()).encode())
        return digest.hexdigest()


def origin_file(folder: Path, stage: Stage) -> Path:
    return folder / DETAILS / ORIGIN if stage.kind == "score" else folder / ORIGIN


def write_origin(folder: Path, stage: Stage, origin: Origin) -> None:
    origin_file(folder, stage).write_bytes(dump_json(origin))


def _compare(stored: Origin, now: Origin, with_code: bool = True) -> Iterator[str]:
    for kind, entry in now.items():
        was = stored[kind]
        for name, value in entry["settings"].items():
            if (before := was["settings"].get(name, value)) != value:
                values = (json.dumps(shown_setting(x), ensure_ascii=False) for x in (before, value))
                yield "{}.{} was {} and is now {}".format(SECTIONS.get(kind, kind), name, *values)
        for name in (x for x in entry if (kind, x) in CHANGES and x in was):
            if entry[name] is None or (name == "files" and None in entry[name]):
                continue  # there is nothing to compare
            if was[name] != entry[name] and (with_code or name == "files"):
                yield CHANGES[kind, name]
    if with_code:
        yield from {stored[kind]["outdated"] for kind in now if "outdated" in stored[kind]}


def _blocks(experiment: Experiment) -> Sequence[dict[str, Any]]:
    """Its settings as in params.yaml, with the defaults filled in."""
    data, train, score = (dataclasses.asdict(getattr(experiment, x)) for x in SECTIONS.values())
    if experiment.sweep:
        data[str(experiment.sweep[0].swept)] = [case.value for case in experiment.sweep]
    return _as_json([data, train, score])


def _paths_in(audit: dict[str, Any]) -> dict[str, Any]:
    return {key: audit[key] for key in (*PATHS, "heads") if key in audit}


def _up_to(kind: str) -> list[str]:
    return [*SECTIONS][: [*SECTIONS].index(kind) + 1] if kind in SECTIONS else [kind]


def _code(entry: dict[str, Any]) -> dict[str, Any]:
    return {name: x for name, x in entry.items() if name not in ("settings", "files")}


def _inputs(entry: dict[str, Any]) -> dict[str, Any]:
    return {name: x for name, x in entry.items() if name in ("settings", "files")}


def _ours(fingerprint: str) -> str:
    return fingerprint.partition(".")[0]


def _as_json(tree: Any) -> Any:
    return json.loads(json.dumps(tree, default=str))


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
