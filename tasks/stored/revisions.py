"""The hub's commit at which each audit stays, whatever else in its settings changes."""

from contextlib import suppress

from ..core.errors import InputError
from ..core.files import dump_json, read_json, write_whole
from ..core.results import SUMMARY
from ..core.workspace import Workspace
from .origin import ORIGIN


def pinned_revision(workspace: Workspace, name: str, model: str) -> str | None:
    with suppress(InputError):
        if (pinned := read_json(workspace.revision(name))).get("model") == model:
            return pinned.get("revision")
    return None


def pin_revision(workspace: Workspace, name: str, model: str, revision: str | None) -> None:
    write_whole(workspace.revision(name), dump_json({"model": model, "revision": revision}))


def pin_that_of_results(workspace: Workspace, name: str, model: str) -> None:
    """They may have been pulled from a colleague, and DVC deletes them before the audit reruns."""
    with suppress(InputError, KeyError):
        folder = workspace.results(name)
        if read_json(folder / ORIGIN)["audit"]["settings"]["model"] == model:
            pin_revision(workspace, name, model, read_json(folder / SUMMARY)["revision"])
