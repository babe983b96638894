"""`sdc init`: a workspace outside the checkout."""

import subprocess
from pathlib import Path

from ..tasks.core.errors import InputError, SdcError
from ..tasks.core.files import add_lines, write_whole
from ..tasks.core.workspace import GIT_IGNORES, Workspace
from ..tasks.core.yaml import dump_yaml, parse_yaml
from ..tasks.params.edit import add_preset
from ..tasks.params.presets import load_presets
from ..tasks.stored.upgrade import PIPELINE

EMPTY_PARAMS = """\
# `sdc list` shows the presets, and `sdc run NAME` copies one here.
compute: {}  # where the work runs; changing it reruns nothing
sources: {}
experiments: {}
"""

# Lines that these files must have. What the user already has in them stays.
IGNORED = {
    ".gitignore": GIT_IGNORES,
    ".dvcignore": ("__pycache__", "*.partial", ".venv", ".DS_Store"),
    ".dvc/.gitignore": ("/config.local", "/tmp", "/cache"),
}
DVC_CONFIG = "[core]\n    analytics = false\n    check_update = false\n"


def create_workspace(folder: Path) -> Workspace:
    root = folder.expanduser().resolve()
    if root.is_file():
        raise InputError(f"{root} is a file. Name a folder.")
    # DVC deletes a stage's outputs before it runs, so none of them may exist yet.
    for name in ("dvc.yaml", "params.yaml", "shards", "runs", "results", "report"):
        if (root / name).exists():
            raise InputError(f"{root} already has {name}. Choose another folder.")
    root.mkdir(parents=True, exist_ok=True)
    git = subprocess.run(["git", "init", "--quiet"], cwd=root, capture_output=True, text=True)
    if git.returncode:
        raise SdcError(f"git init failed in {root}: {git.stderr.strip()}")
    for name, wanted in IGNORED.items():
        add_lines(root / name, wanted)
    if not (root / ".dvc/config").exists():
        write_whole(root / ".dvc/config", DVC_CONFIG.encode())
    workspace = Workspace(root)
    write_whole(workspace.pipeline, PIPELINE.read_bytes())
    write_whole(workspace.params, default_params().encode())
    workspace.make_folders()
    return workspace


def default_params() -> str:
    document = parse_yaml(EMPTY_PARAMS, "params.yaml")
    for name, preset in load_presets().items():
        if preset.default:
            add_preset(document, name)
    return dump_yaml(document)
