"""Load a workspace's params, with any edits, and save them only if the result is sound."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ruamel.yaml import CommentedMap

from ..audit.settings import SETS
from ..cite.settings import CiteSettings
from ..core.errors import InputError, near_miss, unknown
from ..core.files import write_whole
from ..core.settings import Experiment, SettingError
from ..core.workspace import Workspace
from ..core.yaml import dump_yaml, line_of, read_document
from ..datasets.sources import SOURCES, holds_own_copy
from ..studies import check_extra, use_own_studies
from ..training.plan import search
from . import edit
from .plugins import find_maps, match_plugins
from .presets import ATLAS, GROUPS, load_audit_presets, members
from .schema import Keys, Params, parse_params, source_at

_WRITTEN_BY_STAGES = ("shards", "runs", "results", "report")


def load_params(workspace: Workspace) -> Params:
    document = _open(workspace)
    try:
        return parse_params(document)
    except SettingError as error:
        raise _locate(error, document, {}) from error


def prepare_params(
    workspace: Workspace,
    names: Sequence[str] = (),
    overrides: Sequence[str] = (),
    data: Path | None = None,
    save: bool = True,
    try_mechanisms: bool = True,
) -> Params:
    """Make the edits of `sdc run`, and check that the named experiments, or all, can start."""
    if data is not None and len(set(names)) != 1:
        raise InputError("--data needs exactly one experiment: sdc run NAME --data PATH.")
    document = _open(workspace)
    before = dump_yaml(document)
    for name in names:
        edit.add_preset(document, name)
    were_in_use = edit.sources_in_use(document)
    origins: dict[Keys, str] = {edit.apply_override(document, x): f"--set {x}" for x in overrides}
    if data is not None:
        origins[_use_own_copy(workspace, document, names[0], data)] = f"--data {data}"
    for source in were_in_use - edit.sources_in_use(document):
        edit.drop_source(document, source)
    try:
        params = parse_params(document)
        if not (params.names or params.audits):
            raise SettingError(("experiments",), "there are none. `sdc list` shows the presets.")
        experiments, audits = params.split(names)
        for name in audits:
            _check_audit(workspace, params, name)
        for name in experiments:
            check_extra(params.experiment(name).study)
            params.experiments[name].data.check_installed()
            params.experiments[name].score.check_installed()
            _check_data_path(workspace, params, name)
            _check_plugins(workspace, params.experiments[name], try_mechanisms)
    except SettingError as error:
        raise _locate(error, read_document(workspace.params), origins) from error
    if save and (after := dump_yaml(document)) != before:
        write_whole(workspace.params, after.encode())
    return params


def remove_from_params(workspace: Workspace, names: Sequence[str]) -> None:
    """Their sources stay, as does what was downloaded."""
    document = _open(workspace)
    for name in names:
        edit.drop_entry(document, name)
    write_whole(workspace.params, dump_yaml(document).encode())


def expand_groups(workspace: Workspace, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The names with each group spelled out, and apart, its presets that lack their data."""
    document, ready, lacking = _open(workspace), [], []
    listed = [*edit.experiment_names(document), *edit.audit_names(document)]
    for name in names:
        if name in listed or name not in GROUPS:
            ready += load_audit_presets() if name == ATLAS and name not in listed else [name]
            continue
        for member, preset in members(name).items():
            own_copy = workspace.root / preset.experiment["data"]["path"]
            (ready if member in listed or preset.source or own_copy.exists() else lacking).append(
                member
            )
    return [*dict.fromkeys(ready)], [x for x in lacking if x not in ready]


def _open(workspace: Workspace) -> CommentedMap:
    workspace.format()
    use_own_studies(workspace.studies)
    return read_document(workspace.params)


def _use_own_copy(workspace: Workspace, document: CommentedMap, name: str, data: Path) -> Keys:
    path = data.expanduser().resolve()
    if path.is_relative_to(workspace.root):
        path = path.relative_to(workspace.root)
    keys = edit.set_data_path(document, name, path.as_posix())
    source = source_at(path)
    if source and holds_own_copy(workspace.source(source)):
        edit.drop_source(document, source)
    return keys


def _check_audit(workspace: Workspace, params: Params, name: str) -> None:
    if isinstance(settings := params.audits[name], CiteSettings):
        _check_citing(workspace, settings, name)
        return
    keys, text = ("audits", name, "data"), settings.data
    if (path := (workspace.root / Path(text).expanduser()).resolve()).exists():
        _check_apart(workspace, path, keys)
    elif text.lower() not in SETS:
        raise SettingError(keys, f"no such file or folder, and {unknown('set', text, SETS)}")
    if maps := settings.maps:
        try:
            find_maps(workspace.root, maps)
        except InputError as error:
            raise SettingError(("audits", name, "maps"), str(error)) from error


def _check_citing(workspace: Workspace, settings: CiteSettings, name: str) -> None:
    for key, text in (("data", settings.data), ("heads", settings.heads)):
        if text is None:
            continue
        if not (path := (workspace.root / Path(text).expanduser()).resolve()).is_file():
            raise SettingError(("audits", name, key), f"no such file: {path}.")
        _check_apart(workspace, path, ("audits", name, key))


def _check_apart(workspace: Workspace, path: Path, keys: Keys) -> None:
    for folder in (workspace.root / written for written in _WRITTEN_BY_STAGES):
        if path.is_relative_to(folder) or folder.is_relative_to(path):
            cause = f"{path} overlaps the pipeline's outputs. Give the data's folder."
            raise SettingError(keys, cause)


def _check_data_path(workspace: Workspace, params: Params, name: str) -> None:
    keys = ("experiments", name, "data", "path")
    text = params.experiments[name].data.path
    path, source = (workspace.root / text).resolve(), source_at(text)
    if source in params.sources:
        if holds_own_copy(workspace.source(source)):
            raise SettingError(
                ("sources", source),
                f"data/{source} holds your own files, which a download would delete. "
                f"Use them with `sdc run {name} --data data/{source}`, or move them.",
            )
    elif not path.exists():
        raise SettingError(keys, f"no such file or folder: {path}. {_path_hint(path, source)}")
    else:
        _check_apart(workspace, path, keys)
    if "${" in text:
        raise SettingError(keys, "DVC would read ${ as a variable. Rename the folder.")


def _check_plugins(workspace: Workspace, experiment: Experiment, try_mechanisms: bool) -> None:
    plugins = match_plugins(workspace, experiment)
    for variant, _, _, parameters in search(experiment.train, plugins):
        if try_mechanisms and variant in plugins:
            from ..training.rehearsal import check_mechanism  # it imports torch

            check_mechanism(plugins[variant], variant, parameters)


def _path_hint(path: Path, source: str | None) -> str:
    if source in SOURCES:
        return f"To download it, add `{source}: {{}}` under sources."
    neighbours = (neighbour.name for neighbour in path.parent.glob("*"))
    return near_miss(path.name, neighbours) or "Give your data with --data FOLDER."


def _locate(error: SettingError, document: CommentedMap, origins: Mapping[Keys, str]) -> InputError:
    """Blame the last option that touched the setting, or else its line in the file."""
    keys = error.keys
    options = [
        text for reached, text in origins.items() if reached[: len(keys)] == keys[: len(reached)]
    ]
    line = line_of(document, keys)
    place = options[-1] if options else f"params.yaml, line {line}" if line else "params.yaml"
    return error.as_input_error(place)
