"""Match an experiment's variants to the plug-ins that it names."""

import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError, near_miss, unknown
from ..core.fingerprint import Code
from ..core.plugins import Plugin, PluginModule
from ..core.settings import PLUGINS, Experiment, SettingError, TrainSettings, method_of
from ..core.workspace import Workspace
from ..datasets.walk import walk

if TYPE_CHECKING:
    from ..audit.methods import Methods


def find_plugins(workspace: Workspace, experiment: Experiment) -> dict[str, Plugin]:
    """The plug-in behind each variant that is not built in."""
    try:
        return match_plugins(workspace, experiment)
    except SettingError as error:
        raise error.as_input_error("params.yaml") from error


def match_plugins(workspace: Workspace, experiment: Experiment) -> dict[str, Plugin]:
    """Raises SettingError, for a caller that can say which line or option is at fault."""
    settings, keys = experiment.train, ("experiments", experiment.name, "train")
    owners: dict[str, Plugin] = {}
    code = Code(workspace.root)
    for index, path in enumerate(settings.plugins or ()):
        plugin = _read(workspace, code, path, (*keys, "plugins", index))
        if not plugin.load():
            raise InputError(f'{path}: registers nothing. Use @sdc.register_mechanism("Name").')
        for name in plugin.load():
            if name in settings.METHODS or name in owners:
                owner = owners[name].path if name in owners else "a built-in method"
                raise InputError(f"{path}: the name {name} is taken by {owner}.")
            owners[name] = plugin
    known = [*owners, *settings.METHODS]
    for index, method in enumerate(map(method_of, settings.variants)):
        if method not in known:
            raise SettingError((*keys, "variants", index), unknown("method", method, known))
    _check_parameters(settings, owners, keys)
    return {x: owners[method_of(x)] for x in settings.variants if method_of(x) in owners}


def map_plugin_paths(root: Path, names: Collection[str]) -> list[str]:
    """Find the plug-ins that may register one of those maps, without running any of them."""
    files = (x for x in walk(root / PLUGINS) if x.suffix == ".py") if names else ()
    sources = {x.relative_to(root).as_posix(): x.read_bytes().lower() for x in files}
    quoted = [f"{quote}{name.lower()}{quote}".encode() for name in names for quote in "'\""]
    return [k for k, x in sources.items() if b"register_map" in x and any(y in x for y in quoted)]


def find_maps(root: Path, asked: Sequence[str] | Mapping[str, Any]) -> "Methods":
    """Find each map among the built-in methods, and those of the plug-ins under `root`."""
    from ..audit.methods import find_methods

    def plugins() -> list[Plugin]:
        given = asked.values() if isinstance(asked, Mapping) else asked
        paths = map_plugin_paths(root, [x.strip() for x in given if isinstance(x, str)])
        return [_read(Workspace(root), Code(root), path, ("maps",)) for path in paths]

    return find_methods(asked, plugins)


def _check_parameters(
    settings: TrainSettings, owners: Mapping[str, Plugin], keys: tuple[str, ...]
) -> None:
    given, used = settings.parameters or {}, {*map(method_of, settings.variants)}
    declared = [(name, x) for name, plugin in owners.items() for x in plugin.load()[name].declared]
    for name, values in given.items():
        place = (*keys, "parameters", name)
        if name not in (known := [x.name for _, x in declared]):
            rule = (
                "A plug-in declares one as a keyword of its function, or of its class's __init__."
            )
            raise SettingError(place, f"{unknown('parameter', name, known)} {rule}")
        if not all(map(_kind, values)):
            raise SettingError(place, "should be finite numbers, text, true or false.")
        for wanted in (_kind(x.default) for _, x in declared if x.name == name):
            if wrong := [x for x in values if wanted not in (None, _kind(x))]:
                raise SettingError(
                    place, f"should be {wanted}, like its default, not {wrong[0]!r}."
                )
    for method, x in declared:
        if method in used and x.default is x.empty and x.name not in given:
            cause = f"{method} declares {x.name} without a default, so it needs a value here."
            raise SettingError((*keys, "parameters"), cause)
    if swept := settings.sweep:
        if swept not in given:
            cause = f"must be in train.parameters: {unknown('parameter', swept, given)}"
            raise SettingError((*keys, "sweep"), cause)
        if not any(method in used and x.name == swept for method, x in declared):
            raise SettingError((*keys, "sweep"), f"none of train.variants has a {swept}.")
        if {*map(_kind, given[swept])} != {"a number"}:
            raise SettingError((*keys, "sweep"), f"takes numbers, and {swept} has other values.")


def _kind(value: object) -> str | None:
    if isinstance(value, bool):
        return "true or false"
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return "a number"
    return "text" if isinstance(value, str) else None


def _read(workspace: Workspace, code: Code, path: str, keys: tuple[str | int, ...]) -> Plugin:
    parts = PurePosixPath(path).parts
    if parts[:1] != (PLUGINS,) or ".." in parts:
        wanted = f"{PLUGINS}/{PurePosixPath(path).name}"
        raise SettingError(
            keys, f"plug-ins are read only from {PLUGINS}/. Save and name it as {wanted}."
        )
    file = workspace.root / path
    if not file.is_file():
        hint = near_miss(file.name, (neighbour.name for neighbour in file.parent.glob("*")))
        raise SettingError(keys, f"no such file: {path}. {hint}")
    main = code.plugin(path)
    others = [x for x in code.closure(main) - {main} if x.is_in(code.plugins)]
    modules = tuple(
        PluginModule(
            name=module.name,
            path=Path(str(module.file)).relative_to(workspace.root).as_posix(),
            source=code.source(module),
            neighbours=tuple(sorted(code.neighbours(module).items())),
        )
        for module in (main, *sorted(others, key=lambda module: module.name))
    )
    ours, own = code.fingerprint(main)
    return Plugin(modules[0].path, workspace.root, modules, digest=own, package_digest=ours)
