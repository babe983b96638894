"""Register a method under a name, and choose those that an audit runs."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, TypeVar

from ...core.errors import InputError, unknown
from ...core.plugins import Plugin, registered_maps
from ...datasets.maps.examples import MAX_MAPS
from ..layers import Head

Function = TypeVar("Function", bound=Callable[..., Any])

NAME = re.compile(r"[^\W_][\w.+×-]{0,39}( [\w.+×-]{1,39}){0,3}")


class Need(StrEnum):
    """What a method needs of a model. A task says which of these its model lacks, and why."""

    ATTENTION = "attention"  # that the probe can read
    CHAIN = "chain"  # every layer's whole matrix, with nothing else that mixes tokens
    BEST_HEAD = "best head"  # which is chosen on half of the examples
    ANSWER = "answer"  # a score to explain
    GRID = "grid"  # a layer of features that lies on a picture
    GRADIENTS = "gradients"  # by the inputs
    BACKWARD = "backward"  # a gradient through its later layers


@dataclass(frozen=True)
class Method:
    function: Callable[..., Any]
    about: str = ""
    needs: tuple[Need, ...] = ()
    is_default: Callable[[Collection[Need]], bool] | None = None  # given what the model lacks
    # If the model itself applies these weights: all its heads and the best -> those that do.
    applied_by: Callable[[Sequence[Head], int], Head] | None = None

    def for_workers(self) -> "Method":
        """Drop what only the driver uses, so that the rest can be pickled and hashed."""
        return Method(self.function, needs=self.needs)


Methods = Mapping[str, Method]

BUILT_IN: dict[str, Method] = {}
_IN_THIS_PROCESS: dict[str, Method] = {}


@dataclass(frozen=True)
class _InPlugin:
    """A plug-in's function, in a form that reaches workers which cannot see the file."""

    plugin: Plugin
    name: str

    def __call__(self, call: Any) -> Any:
        with self.plugin.blame(f"the map {self.name}"):
            return self.plugin.load_maps()[self.name].function(call)


def register_map(
    name: str,
    *,
    needs: Iterable[Need] = (),
    is_default: Callable[[Collection[Need]], bool] | None = None,
    applied_by: Callable[[Sequence[Head], int], Head] | None = None,
) -> Callable[[Function], Function]:
    """Register `call -> weights` as a map, for `maps=`, `--maps` and `audits:`.

    The weights are of `call.inputs`, of the tokens or of the segments.
    """
    _check_name(name)

    def register(function: Function) -> Function:
        is_ours = str(getattr(function, "__module__", "")).startswith(f"{__package__}.")
        if not is_ours and name.lower() in BUILT_IN:
            raise InputError(f"the name {name} is taken by a built-in map.")
        method = Method(function, _about(function), tuple(needs), is_default, applied_by)
        (BUILT_IN if is_ours else registered_maps.get(_IN_THIS_PROCESS))[name] = method
        return function

    return register


def find_methods(
    asked: Sequence[str] | Mapping[str, Any], plugins: Callable[[], Iterable[Plugin]] = tuple
) -> dict[str, Method]:
    """Turn names, or a dict of names and functions, into methods.

    The plug-ins are loaded only if some name is not known without them.
    """
    entries = [*asked.items()] if isinstance(asked, Mapping) else [(None, x) for x in asked]
    if len(entries) > MAX_MAPS:
        raise InputError(f"has {len(entries)} maps, and the limit is {MAX_MAPS}.")
    known, found = BUILT_IN | _IN_THIS_PROCESS, {}
    if {x.strip().lower() for _, x in entries if isinstance(x, str)} - {*map(str.lower, known)}:
        known |= _of_plugins(plugins())
    spelled = {name.lower(): name for name in known}
    for name, given in entries:
        if isinstance(given, str):
            if not (own := spelled.get(given.strip().lower())):
                raise InputError(unknown("map", given.strip(), known))
            name, method = own if name is None else name, known[own]
        elif callable(given):
            name = getattr(given, "__name__", None) if name is None else name
            registered = (x for x in known.values() if x.function is given)
            method = next(registered, Method(given, _about(given)))
        else:
            raise InputError(
                f"a map is a name or a function, and {name or 'one'} is {type(given)}."
            )
        found[_check_name(name)] = method
    return found


def choose_methods(model: str, asked: Methods, lacking: Mapping[Need, str]) -> dict[str, Method]:
    """Check the methods that were asked for against what the model lacks, or give its defaults."""
    possible = {name: x for name, x in BUILT_IN.items() if lacking.keys().isdisjoint(x.needs)}
    for name, method in asked.items():
        if causes := [lacking[x] for x in Need if x in method.needs and x in lacking]:
            others = f" Choose from: {', '.join(possible)}." if possible else ""
            raise InputError(f"{model}: has no map {name}, since {causes[0]}.{others}")
    usual = {name: x for name, x in possible.items() if x.is_default and x.is_default(lacking)}
    if not (asked or usual):
        causes = f"{lacking[Need.ATTENTION]}, and {lacking[Need.ANSWER]}"
        raise InputError(f"{model}: has no map to judge: {causes}.")
    return {**asked} or usual


def _of_plugins(plugins: Iterable[Plugin]) -> dict[str, Method]:
    found, paths = {}, {}
    for plugin in plugins:
        for name, method in plugin.load_maps().items():
            if (other := paths.setdefault(name.lower(), plugin.path)) != plugin.path:
                raise InputError(f"{plugin.path}: the name {name} is taken by {other}.")
            found[name] = replace(method, function=_InPlugin(plugin, name))
    return found


def _check_name(name: object) -> str:
    if not isinstance(name, str) or not NAME.fullmatch(name):
        raise InputError(
            f'{name!r} is no name for a map. Give a short one, as in "ours" or "smooth-grad".'
        )
    return name


def _about(function: object) -> str:
    """Give the first line of its docstring."""
    text = function.__doc__ if hasattr(function, "__code__") else None
    return (text or "").strip().partition("\n")[0]
