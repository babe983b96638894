"""Bring a workspace of an earlier format up to this one. Only dvc.yaml needs it."""

import hashlib
import json
from pathlib import Path

from ruamel.yaml import CommentedMap

from ..core.errors import InputError
from ..core.files import FORMAT_VERSION, add_lines, write_whole
from ..core.fingerprint import PACKAGE
from ..core.workspace import GIT_IGNORES, Workspace
from ..core.yaml import dump_yaml, read_document
from .outputs import keep

PIPELINE = PACKAGE / "dvc.yaml"
FORMAT_1_KINDS = ("download", "shard", "train", "score", "report")
FORMAT_1_STAGES = "bd0a52624fa5d0aa"  # their checksum, as `sdc init` wrote them
FORMAT_1_LINKS = ("code", "studies", "models")  # variables, and their links in .sdc


def upgrade_pipeline(workspace: Workspace) -> str | None:
    """Replace our stages, and keep all else that dvc.yaml has. Returns what to tell the user."""
    if workspace.format() == FORMAT_VERSION:
        return None
    document, new = (read_document(x, "vars and stages") for x in (workspace.pipeline, PIPELINE))
    stages = document.setdefault("stages", CommentedMap())
    if taken := [name for name in new["stages"] if name in stages and name not in FORMAT_1_KINDS]:
        raise InputError(
            f"dvc.yaml: this release needs the name of your stage {taken[0]}. Rename it."
        )
    old = {name: stages.get(name) for name in FORMAT_1_KINDS}
    own = {name: stage for name, stage in stages.items() if name not in FORMAT_1_KINDS}
    document["stages"] = CommentedMap([*new["stages"].items(), *own.items()])
    document["stages"].ca.items.update({k: x for k, x in stages.ca.items.items() if k in own})
    unused = [name for name in FORMAT_1_LINKS if f"${{{name}}}" not in _as_text(document)]
    for variables in document["vars"]:
        if isinstance(variables, dict) and "format" in variables:
            variables["format"] = FORMAT_VERSION
            for name in unused:
                variables.pop(name, None)
    document["vars"] += new["vars"][1:]

    message = f"Upgraded dvc.yaml to format {FORMAT_VERSION}"
    message += f", keeping your stage{'s' * (len(own) > 1)} {', '.join(own)}." if own else "."
    if hashlib.sha256(_as_text(old).encode()).hexdigest()[:16] != FORMAT_1_STAGES:
        message += " Your edits to our stages are not carried over."
    add_lines(workspace.root / ".gitignore", GIT_IGNORES)
    kept = keep(workspace, workspace.pipeline, copy=True)
    write_whole(workspace.pipeline, dump_yaml(document).encode())
    for folder in (workspace.private / name for name in unused):
        for link in filter(Path.is_symlink, [folder] if folder.is_symlink() else folder.glob("*")):
            link.unlink()
    return f"{message} The old file is {kept}."


def _as_text(tree: object) -> str:
    return json.dumps(tree, default=str)
