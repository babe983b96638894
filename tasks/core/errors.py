"""Failures that reach the user as a message, without a traceback."""

import difflib
import errno
import os
from collections.abc import Iterable
from pathlib import Path


class SdcError(Exception):
    """The work could not be done, through no fault of the input."""

    exit_status = 1


class InputError(SdcError):
    """Something that the user supplied is wrong. The message names the place and the cause."""

    exit_status = 2


def describe(error: BaseException) -> str:
    if is_of_a_locked_home(error):
        remedy = "Set XDG_CACHE_HOME, or else HOME, to a folder that you can write."
        return f"{getattr(error, 'filename', '')}: your home folder is read-only. {remedy}"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error) if isinstance(error, SdcError) else f"{type(error).__name__}: {error}"


def is_of_a_locked_home(error: BaseException) -> bool:
    """Whether it is a refusal to write one of the home folder's hidden caches or settings."""
    if not isinstance(error, OSError) or error.errno not in (errno.EROFS, errno.EACCES):
        return False
    hidden = str(error.filename).startswith(f"{Path.home()}{os.sep}.")
    return hidden and not os.access(Path.home(), os.W_OK)


def near_miss(name: object, choices: Iterable[str]) -> str:
    """A question that offers the nearest of `choices`, or "" if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    return f"Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""


def unknown(kind: str, name: object, choices: Iterable[str]) -> str:
    """Say that `name` is not among `choices`, and offer the nearest one, or else all of them."""
    choices = list(dict.fromkeys(choices))
    listing = f"Choose from: {', '.join(choices)}." if choices else ""
    return f"unknown {kind} {name!r}. {near_miss(name, choices) or listing}".strip()
