"""A workspace is a folder with dvc.yaml and params.yaml. This is where everything lies in it."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .errors import InputError
from .files import check_version
from .studies import BUILT_IN, STUDIES, use_own_studies

PACKAGE = Path(__file__).resolve().parent.parent
CODE_LINK = ".sdc/code"  # ${code} in the dvc.yaml of a workspace that is not the checkout
PLUGINS = "plugins"  # the folder of users' code, on which dvc.yaml makes training depend
OWN_STUDIES = "studies"
STUDY_LINKS, MODEL_LINKS = ".sdc/studies", ".sdc/models"  # ${studies} and ${models}, likewise
INPUTS = "inputs"  # the folder of other files that `data` settings name, on which shards depend


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def find(cls, start: str | Path = ".") -> "Workspace":
        """The workspace that holds this folder."""
        here = Path(start).expanduser().resolve()
        for folder in (here, *here.parents):
            if (folder / "dvc.yaml").is_file() and (folder / "params.yaml").is_file():
                return cls(folder)
        raise InputError(
            f"{here} is not in a workspace: no folder from here up has dvc.yaml and params.yaml. "
            "`sdc init DIR` makes one."
        )

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    @property
    def report(self) -> Path:
        return self.root / "report" / "index.html"

    @property
    def private(self) -> Path:
        """What neither git nor DVC tracks: the run store, logs, locks and scratch space."""
        return self.root / ".sdc"

    @property
    def store(self) -> Path:
        return self.private / "store"

    @property
    def log(self) -> Path:
        return self.private / "run.log"

    def source(self, name: str) -> Path:
        return self.root / "data" / name

    def shards(self, experiment: str) -> Path:
        return self.root / "shards" / experiment

    def runs(self, experiment: str) -> Path:
        return self.root / "runs" / experiment

    def results(self, experiment: str) -> Path:
        return self.root / "results" / experiment

    def repair(self) -> None:
        """Restore what dvc.yaml needs and git does not keep."""
        for folder in (PLUGINS, INPUTS, OWN_STUDIES):
            (self.root / folder).mkdir(exist_ok=True)
        if CODE_LINK.encode() not in (self.root / "dvc.yaml").read_bytes():
            return
        # The links point at the code that is running, so that DVC sees edits to it.
        self._link(CODE_LINK, PACKAGE)
        self.register_studies()
        for name, study in STUDIES.items():
            models = PACKAGE / "models" / name if name in BUILT_IN else study.folder / "training"
            self._link(f"{STUDY_LINKS}/{name}", study.folder)
            self._link(f"{MODEL_LINKS}/{name}", models)

    def check_format(self) -> None:
        pipeline = self.root / "dvc.yaml"
        if pipeline.exists() and (found := re.search(rb"format: (\d+)", pipeline.read_bytes())):
            check_version(int(found[1]), pipeline)

    def register_studies(self) -> None:
        use_own_studies(self.root / OWN_STUDIES)

    def _link(self, name: str, target: Path) -> None:
        if (link := self.root / name).resolve() != target.resolve():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(target, target_is_directory=True)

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
