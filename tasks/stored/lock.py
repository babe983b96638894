"""What dvc.lock says of each stage's last run. DVC itself cannot be asked from inside a stage."""

import hashlib
import io
import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from ..core.files import write_whole
from ..core.remote import dvc_config
from ..core.workspace import Stage, Workspace


class Lock:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    def stages(self) -> list[Stage]:
        """Those of a source, an experiment or an audit. A pulled lock may name anything."""
        found = (re.fullmatch(r"(\w+)@(\w[\w-]*)", str(name)) for name in self._stages)
        return [Stage(*match.groups()) for match in found if match]

    def drop(self, stages: Collection[Stage]) -> None:
        if not self._stages.keys().isdisjoint(map(str, stages)):
            document = (yaml := YAML()).load(self.workspace.lock.read_bytes())
            for stage in stages:
                document["stages"].pop(str(stage), None)
            yaml.dump(document, stream := io.BytesIO())
            write_whole(self.workspace.lock, stream.getvalue())

    def settings(self, stage: Stage, section: str) -> Any:
        """The experiment's block in params.yaml when the stage ran, or None."""
        params = self._stages.get(str(stage), {}).get("params", {}).get("params.yaml", {})
        return params.get(f"experiments.{stage.name}.{section}")

    def checksums(self, stage: Stage, present: Mapping[Path, str]) -> dict[Path, str]:
        """The MD5 of each file of the stage's outputs. `present` has those there now."""
        found = {}
        for output in self._stages.get(str(stage), {}).get("outs", ()):
            path, checksum = self.workspace.root / output["path"], output.get("md5", "")
            if checksum.endswith(".dir"):
                listing = self._listing(checksum, path, present)
                found |= {path / entry["relpath"]: entry["md5"] for entry in listing}
            else:
                found[path] = checksum
        return found

    @cached_property
    def _stages(self) -> dict[str, Any]:
        with suppress(OSError, YAMLError, LookupError, TypeError):  # DVC will say what is wrong
            return YAML(typ="safe").load(self.workspace.lock.read_bytes())["stages"]
        return {}

    def _listing(self, checksum: str, folder: Path, present: Mapping[Path, str]) -> list[Any]:
        """A folder's checksum is that of its listing, which is in the cache if there is one."""
        names = {x.relative_to(folder).as_posix(): x for x in present if x.is_relative_to(folder)}
        listing = [{"md5": present[names[name]], "relpath": name} for name in sorted(names)]
        if f"{hashlib.md5(json.dumps(listing).encode()).hexdigest()}.dir" == checksum:
            return listing
        cache = dvc_config(self.workspace)["cache"].get("dir") or ".dvc/cache"
        file = self.workspace.root / cache / "files/md5" / checksum[:2] / checksum[2:]
        with suppress(OSError, ValueError):
            return json.loads(file.read_bytes())
        return []
