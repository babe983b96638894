"""A workspace is a folder with dvc.yaml and params.yaml. This is where everything lies in it."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .errors import InputError
from .files import FORMAT_VERSION, check_version, write_whole
from .settings import INPUTS, PLUGINS

OWN_STUDIES = "studies"
OUTPUTS = {  # of each kind of stage
    "download": "data",
    "shard": "shards",
    "train": "runs",
    "score": "results",
    "audit": "results",
    "report": "report",
}
_IGNORED_FOLDERS = dict.fromkeys((".sdc", *OUTPUTS.values(), "kept", "dvc_plots"))
_OUR_STAGE = re.compile(rb"^[^#\n]*\bsdc stage (shard|train|score|report)\b", re.MULTILINE)
GIT_IGNORES = (*(f"/{folder}/" for folder in _IGNORED_FOLDERS), "/.env", "*.partial")


class Stage(NamedTuple):
    """Of dvc.yaml."""

    kind: str
    name: str = ""  # a source, an experiment or an audit

    def __str__(self) -> str:
        return f"{self.kind}@{self.name}" if self.name else self.kind


FINGERPRINT = Stage("fingerprint")


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def find(cls, start: str | Path = ".") -> "Workspace":
        """The workspace that holds this folder. Another DVC project has the same two files."""
        here = Path(start).expanduser().resolve()
        for folder in (here, *here.parents):
            has_both = (folder / "dvc.yaml").is_file() and (folder / "params.yaml").is_file()
            if has_both and _OUR_STAGE.search((folder / "dvc.yaml").read_bytes()):
                return cls(folder)
        raise InputError(
            f"{here} is not in a workspace: no folder from here up has params.yaml and a "
            "dvc.yaml with our stages. `sdc init DIR` makes one."
        )

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    @property
    def pipeline(self) -> Path:
        return self.root / "dvc.yaml"

    @property
    def lock(self) -> Path:
        return self.root / "dvc.lock"

    @property
    def report(self) -> Path:
        return self.root / "report" / "index.html"

    @property
    def studies(self) -> Path:
        return self.root / OWN_STUDIES

    @property
    def private(self) -> Path:
        """What neither git nor DVC keeps: the run store, logs, locks and scratch space."""
        return self.root / ".sdc"

    @property
    def store(self) -> Path:
        return self.private / "store"

    @property
    def downloads(self) -> Path:
        return self.store / "downloads"

    @property
    def manifests(self) -> Path:
        """Of shards in format 1, by checksum."""
        return self.store / "manifests"

    @property
    def fingerprints(self) -> Path:
        return self.private / "fingerprints"

    @property
    def log(self) -> Path:
        return self.private / "run.log"

    @property
    def curves(self) -> Path:
        return self.private / "curves"

    @property
    def drawings(self) -> Path:
        """What the report drew for each experiment."""
        return self.private / "report"

    def needed(self, experiment: str) -> Path:
        """The keys of the runs that it last asked for, which `sdc clean` spares."""
        return self.private / "needed" / experiment

    @property
    def asked(self) -> Path:
        """The keys that it has ever asked for. A store that lies elsewhere may have others' too."""
        return self.private / "asked"

    def ask_for(self, name: str, keys: Sequence[str]) -> None:
        write_whole(self.needed(name), "\n".join(keys).encode())
        with self.asked.open("a") as file:
            file.write("".join(f"{key}\n" for key in keys))

    def revision(self, audit: str) -> Path:
        return self.private / "revisions" / f"{audit}.json"

    def output(self, stage: Stage) -> Path:
        return self.root / OUTPUTS[stage.kind] / stage.name

    def source(self, name: str) -> Path:
        return self.output(Stage("download", name))

    def shards(self, experiment: str) -> Path:
        return self.output(Stage("shard", experiment))

    def runs(self, experiment: str) -> Path:
        return self.output(Stage("train", experiment))

    def results(self, experiment: str) -> Path:
        return self.output(Stage("score", experiment))

    def format(self) -> int:
        """Of dvc.yaml. One that is too new is refused."""
        text = self.pipeline.read_bytes() if self.pipeline.exists() else b""
        found = re.search(rb"^[ -]*format: (\d+)", text, re.MULTILINE)
        check_version(version := int(found[1]) if found else FORMAT_VERSION, self.pipeline)
        return version

    def make_folders(self) -> None:
        """Those for the user's files. Git keeps no empty folder, and dvc.yaml needs one of them."""
        for folder in (PLUGINS, INPUTS, OWN_STUDIES):
            (self.root / folder).mkdir(exist_ok=True)

    @contextmanager
    def scratch(self, name: str) -> Iterator[Path]:
        """An empty folder, removed afterwards. A fixed name clears what a killed stage left."""
        folder = self.private / "scratch" / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
