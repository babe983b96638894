"""Where an audit's model and data lie. Its summary is meant to be shared, and so does not say."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from ..audit.settings import PATHS, TEXT_SETS, AuditSettings, Options
from ..core.errors import InputError
from ..core.files import dump_json, read_json
from ..core.old_formats import settings_in_summary
from ..core.results import SUMMARY
from ..core.settings import SettingError
from ..datasets.walk import SOURCES
from ..params.schema import parse_section
from .origin import ORIGIN


def dump_sources(model: object, data: object, options: Options, in_memory: list[str]) -> bytes:
    """`in_memory` names what else was given as a Python object, and cannot be loaded again."""
    given = {"model": model, "data": data}
    in_memory = [*(k for k, x in given.items() if not isinstance(x, str | os.PathLike)), *in_memory]
    if in_memory:
        return dump_json({"in_memory": in_memory})
    settings: dict[str, Any] = dataclasses.asdict(options) | given
    for key in (x for x in PATHS if settings[x] is not None):
        path, typed = Path(settings[key]).expanduser(), os.fspath(settings[key])
        # A set of texts is never a folder, so a report's folder may have its name.
        is_path = path.is_file() if key == "data" and typed.lower() in TEXT_SETS else path.exists()
        settings[key] = str(path.absolute()) if is_path else typed
    return dump_json({"settings": settings})


def read_sources(folder: Path) -> AuditSettings:
    """A workspace's audit has them in its origin."""
    summary = read_json(file := folder / SUMMARY)
    try:
        if (folder / SOURCES).exists():
            stored = read_json(file := folder / SOURCES)
            if given := " and ".join(stored.get("in_memory", ())):
                cause = f"cannot load what was audited, since the {given} came from Python"
                raise InputError(f"{folder}: {cause}. Audit a saved model on files.")
            settings = stored["settings"]
        elif (folder / ORIGIN).exists():
            settings = read_json(file := folder / ORIGIN)["audit"]["settings"]
        else:
            settings = settings_in_summary(summary)
        return parse_section(AuditSettings, settings | {"revision": summary["revision"]}, ())
    except (KeyError, TypeError, SettingError) as error:
        raise InputError(f"{file}: is not that of an audit.") from error
