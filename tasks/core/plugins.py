"""Run a plug-in's code, and collect what it registers."""

import builtins
import inspect
import sys
import threading
import traceback
import uuid
from bdb import BdbQuit
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

from .errors import InputError, describe
from .settings import METHOD_NAME, PLUGINS, Value

Part = TypeVar("Part", bound=Callable[..., Any])

_GIVEN = {"mechanism": 2, "loss": 3, "model": 1}  # arguments from the study; a module gets none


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

    @property
    def declared(self) -> list[inspect.Parameter]:
        """The parameters that params.yaml may set."""
        return [x for kind in _GIVEN for x in self._keywords(kind)]

    def with_values(self, values: Mapping[str, Value]) -> "Parts":
        """Each part gets those that it declares. `mechanism` then makes one, as a class would."""
        bound = {
            kind: partial(part, **{x.name: values[x.name] for x in self._keywords(kind, values)})
            for kind, part in vars(self).items()
            if part
        }
        if self.mechanism and not isinstance(self.mechanism, type):
            bound["mechanism"] = partial(partial, bound["mechanism"])
        return Parts(**bound)

    def _keywords(self, kind: str, among: Mapping | None = None) -> list[inspect.Parameter]:
        if not (part := getattr(self, kind)):
            return []
        given = 0 if kind == "mechanism" and isinstance(part, type) else _GIVEN[kind]
        with suppress(ValueError):  # a built-in function has no signature
            return [
                x
                for place, x in enumerate(inspect.signature(part).parameters.values())
                if x.kind == x.KEYWORD_ONLY
                or (x.kind == x.POSITIONAL_OR_KEYWORD and place >= given)
                if among is None or x.name in among
            ]
        return []


class PluginModule(NamedTuple):
    name: str  # such as plugins.helper
    path: str
    source: bytes
    neighbours: tuple[tuple[str, str], ...]  # the bare names that it imports, with their full ones


@dataclass(frozen=True)
class Plugin:
    """It holds its code and its neighbours', and so reaches workers that cannot see them."""

    path: str  # from the workspace's root
    root: Path
    modules: tuple[PluginModule, ...]  # itself first
    digest: str  # of the user's code that it runs
    package_digest: str  # and of ours

    def load(self) -> dict[str, Parts]:
        with _loading:
            return _execute(self).registered

    def load_maps(self) -> dict[str, Any]:
        """Give the methods that it registers for audits."""
        with _loading:
            return _execute(self).maps

    def describe(self, name: str) -> str:
        """The method, to follow "Mine is"."""
        about = self.load()[name].about
        return f"from {self.path}" + (f" (“{about}”)" if about else "")

    @contextmanager
    def blame(self, subject: str = "") -> Iterator[None]:
        """Turn an error into a message that names the last line of the plug-in to run."""
        try:
            yield
        except BdbQuit:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            paths = {module.path for module in self.modules}
            lines = [(x.filename, x.lineno) for x in frames if x.filename in paths]
            cause = describe(error)
            if isinstance(error, SyntaxError) and error.filename in paths:
                lines, cause = [(error.filename, error.lineno)], f"SyntaxError: {error.msg}"
            place = "{}, line {}".format(*lines[-1]) if lines else self.path
            raise InputError(": ".join(filter(None, (place, subject, cause)))) from error


_loading = threading.Lock()
_registered: ContextVar[dict[str, Parts]] = ContextVar("registered")
registered_maps: ContextVar[dict[str, Any]] = ContextVar("maps")  # set while a plug-in loads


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
    if not isinstance(name, str) or not METHOD_NAME.fullmatch(name):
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


def refuse_breakpoint(*_: object, **__: object) -> None:
    """Where no terminal is attached, a debugger would wait unseen."""
    raise RuntimeError("breakpoint() stops only under `sdc run --debug`")


@cache
def _execute(plugin: Plugin) -> "_Importer":
    importer = _Importer(plugin)
    sys.meta_path.insert(0, importer)
    with plugin.blame():
        import_module(importer.full_name(plugin.modules[0].name))
    return importer


class _Importer(MetaPathFinder, Loader):
    """Imports a plug-in's modules from the sources that it holds.

    They go in a package of their own, so that one process can hold two versions of `helper`.
    """

    def __init__(self, plugin: Plugin) -> None:
        self.plugin, self.package = plugin, f"sdc_{uuid.uuid4().hex[:12]}_{PLUGINS}"
        self.modules = {self.full_name(module.name): module for module in plugin.modules}
        self.registered: dict[str, Parts] = {}
        self.maps: dict[str, Any] = {}

    def full_name(self, name: str) -> str:
        return self.package + name.removeprefix(PLUGINS)

    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        own = self.modules.get(fullname)
        holds_others = any(name.startswith(f"{fullname}.") for name in self.modules)
        is_package = holds_others or bool(own and own.path.endswith("/__init__.py"))
        return ModuleSpec(fullname, self, is_package=is_package) if own or is_package else None

    def exec_module(self, module: ModuleType) -> None:
        if not (own := self.modules.get(module.__name__)):  # a folder without __init__.py
            return
        vars(module)["__file__"] = str(self.plugin.root / own.path)
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": partial(self._import, own)}
        # What a neighbour registers is its own: it may be a plug-in too.
        is_main = own.path == self.plugin.path
        token = _registered.set(self.registered if is_main else {})
        maps_token = registered_maps.set(self.maps if is_main else {})
        try:
            exec(compile(own.source, own.path, "exec"), vars(module))
        finally:
            _registered.reset(token)
            registered_maps.reset(maps_token)

    def _import(
        self,
        importer: PluginModule,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Any = (),
        level: int = 0,
    ) -> ModuleType:
        top, dot, rest = name.partition(".")
        if level or not (start := dict(importer.neighbours, plugins=PLUGINS).get(top)):
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(self.full_name(start + dot + rest), fromlist=fromlist)
        return module if fromlist else sys.modules[self.full_name(start)]
