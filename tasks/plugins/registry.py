"""Run a plug-in's code, and collect what it registers."""

import hashlib
import inspect
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any, TypeVar

from ..errors import InputError, describe

Part = TypeVar("Part", bound=Callable[..., Any])

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,31}")  # it goes into folder names and DVC's dotted keys


@dataclass
class Parts:
    """What a plug-in registered under one name. A study supplies the rest."""

    mechanism: Callable[..., Any] | None = None
    loss: Callable[..., Any] | None = None
    model: Callable[..., Any] | None = None

    @property
    def about(self) -> str | None:
        """The first line of a docstring."""
        parts = (self.model, self.mechanism, self.loss)
        texts = [x.__doc__ for x in parts if inspect.isfunction(x) or inspect.isclass(x)]
        return next((text.strip().partition("\n")[0] for text in texts if text), None)

    def new_mechanism(self) -> Any:
        """A class is built anew for each model, whose parameters its own then join."""
        return self.mechanism() if isinstance(self.mechanism, type) else self.mechanism


@dataclass(frozen=True)
class Plugin:
    """It holds its own code, and so reaches workers that cannot see the workspace."""

    path: str  # from the workspace's root
    source: bytes

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.source).hexdigest()

    def load(self) -> dict[str, Parts]:
        with _loading:
            return _execute(self)

    def describe(self, name: str) -> str:
        """The method, to follow "Mine is"."""
        about = self.load()[name].about
        return f"from {self.path}" + (f" (“{about}”)" if about else "")

    @contextmanager
    def blame(self, subject: str = "") -> Iterator[None]:
        """Turn an error into a message that names the last line of the plug-in to run."""
        try:
            yield
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == self.path]
            cause = describe(error)
            if isinstance(error, SyntaxError) and error.filename == self.path:
                lines, cause = [error.lineno], f"SyntaxError: {error.msg}"
            place = f"{self.path}, line {lines[-1]}" if lines else self.path
            raise InputError(": ".join(filter(None, (place, subject, cause)))) from error


_loading = threading.Lock()
_registered: ContextVar[dict[str, Parts]] = ContextVar("registered")


def register_mechanism(name: str) -> Callable[[Part], Part]:
    """Register `(scores, valid) -> attention`, or a module class with that `forward`."""
    return _registrar("mechanism", name)


def register_loss(name: str) -> Callable[[Part], Part]:
    """Register `(model, inputs, label) -> loss`, with a loss for each example."""
    return _registrar("loss", name)


def register_model(name: str) -> Callable[[Part], Part]:
    """Register a subclass of `AttentionModel`, built from the study's architecture."""
    return _registrar("model", name)


def _registrar(kind: str, name: str) -> Callable[[Part], Part]:
    if not isinstance(name, str) or not NAME.fullmatch(name):
        raise InputError(
            f'give a name, as in @sdc.register_{kind}("Mine"): a letter, then up to 31 letters, '
            "digits and _."
        )

    def register(part: Part) -> Part:
        # A plain import of the file, as in a notebook, registers nothing.
        parts = _registered.get({}).setdefault(name, Parts())
        if getattr(parts, kind):
            raise InputError(f"the {kind} {name} is registered twice.")
        setattr(parts, kind, part)
        if parts.model and parts.mechanism:
            raise InputError(f"{name} has a model, which makes its own attention, and a mechanism.")
        return part

    return register


@cache
def _execute(plugin: Plugin) -> dict[str, Parts]:
    module = ModuleType(f"sdc_plugin_{plugin.digest[:16]}")
    sys.modules[module.__name__] = module  # dataclasses look their module up
    token = _registered.set({})
    try:
        with plugin.blame():
            exec(compile(plugin.source, plugin.path, "exec"), vars(module))
        return _registered.get()
    finally:
        _registered.reset(token)
