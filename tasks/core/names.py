"""Names of a user's files, as they may stand in a report that is sent to someone else."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

_ROOTED = re.compile(r"[/~]|\.\./|[A-Za-z]:/")


def as_text(name: str) -> str:
    """macOS stores an accent apart from its letter, and a name need not be UTF-8 at all."""
    text = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", text)


def last_name(path: str | os.PathLike[str]) -> str:
    return as_text(Path(os.path.abspath(Path(path).expanduser())).name)  # noqa: PTH100


def shown_name(name: str) -> str:
    """Give a file's or a folder's last name. A hub's name or a built-in one stays whole."""
    is_path = _ROOTED.match(name) or os.path.lexists(name)
    return last_name(name) if is_path else name


def shown_setting(value: object) -> object:
    """Cut a path down to its last name, unless it is as short as data/mnist or a hub's name."""
    is_path = isinstance(value, str) and (_ROOTED.match(value) or value.count("/") > 1)
    return f"…/{last_name(str(value))}" if is_path else value


def without_folders(text: str, paths: Iterable[object]) -> str:
    """Cut each path down to its last name wherever the text has it. What is no path is skipped."""
    typed = [os.fspath(x) for x in paths if isinstance(x, str | os.PathLike)]
    forms = {
        as_text(form): last_name(path)
        for path in typed
        for form in (path.rstrip("/"), str(Path(path)), str(Path(path).expanduser()))
        if "/" in form.replace("\\", "/").strip("/") or _ROOTED.match(form)
    }
    if not forms:
        return as_text(text)
    pattern = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
    return re.sub(rf"(?<![\w/])(?:{pattern})(?![\w-])", lambda x: forms[x[0]], as_text(text))


def within_their_folder(names: Sequence[str]) -> list[str]:
    """Name examples that were listed by their full paths from the folder that holds them all."""
    paths = [x.replace("\\", "/") for x in names]
    rooted = [posixpath.dirname(x) + "/" for x in paths if _ROOTED.match(x)]
    folder = os.path.commonprefix(rooted).rpartition("/")[0] + "/"  # noqa: RUF071
    return [
        as_text(path.removeprefix(folder) if _ROOTED.match(path) else name)
        for name, path in zip(names, paths, strict=True)
    ]
