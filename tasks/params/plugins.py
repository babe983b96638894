"""Match an experiment's variants to the plug-ins that it names."""

from pathlib import Path, PurePosixPath

from ..core.errors import InputError, near_miss, unknown
from ..core.fingerprint import Code
from ..core.plugins import Plugin, PluginModule
from ..core.settings import PLUGINS, Experiment, SettingError, method_of
from ..core.workspace import Workspace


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
    return {x: owners[method_of(x)] for x in settings.variants if method_of(x) in owners}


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
