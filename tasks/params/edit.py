"""Edits to the parsed params.yaml that keep its comments: presets, --set and --data."""

from collections.abc import Mapping, Sequence
from typing import Any

from ruamel.yaml import CommentedMap

from ..core.errors import InputError, unknown
from ..core.yaml import parse_yaml
from .presets import ATLAS, GROUPS, load_audit_presets, load_presets
from .schema import source_at


def experiment_names(document: CommentedMap) -> list[str]:
    return [*map(str, _section(document, "experiments"))]


def audit_names(document: CommentedMap) -> list[str]:
    return [*map(str, _section(document, "audits"))] if "audits" in document else []


def add_preset(document: CommentedMap, name: str) -> None:
    """Copy in the preset of this name, unless there already is such an experiment or audit."""
    experiments = _section(document, "experiments")
    if name in (listed := [*experiment_names(document), *audit_names(document)]):
        return
    presets, audits = load_presets(mentioning=f"{name}:"), load_audit_presets()
    if name in audits:
        _section(document, "audits")[name] = audits[name]
        document["audits"].fa.set_block_style()
        return
    if name not in presets and name not in (presets := load_presets()):
        choices = [*listed, *presets, *audits, *GROUPS, ATLAS]
        raise InputError(unknown("experiment or preset", name, choices))
    experiments[name] = presets[name].experiment
    experiments.fa.set_block_style()
    sources = _section(document, "sources")
    if presets[name].source:
        sources.setdefault(presets[name].source, CommentedMap())
        sources.fa.set_block_style()


def apply_override(document: CommentedMap, override: str) -> tuple[str, ...]:
    """Apply KEY=VALUE or ~KEY, in the syntax of `dvc exp run -S`. Returns the keys it reached."""
    target, equals, text = override.removeprefix("params.yaml:").partition("=")
    keys = target.strip().lstrip("+~").split(".")
    removing = target.startswith("~")
    if not all(keys) or not (equals or removing):
        raise InputError(f"--set {override}: expected KEY=VALUE, such as compute.cpus=2.")
    place = f"--set {override}"
    if len(keys) > 2 and keys[0] == "experiments":
        names = experiment_names(document)
        if keys[1] not in names:
            hint = "To start from a preset, also name it: sdc run NAME --set ..."
            raise InputError(f"{place}: {unknown('experiment', keys[1], names)} {hint}")
    parent = _open_for_edit(document, keys[:-1], place)
    if not removing:
        _merge(parent, keys[-1], parse_yaml(text, place), place)
    elif keys[-1] in parent:
        del parent[keys[-1]]
    else:
        raise InputError(f"{place}: {unknown('key', keys[-1], map(str, parent))}")
    return tuple(keys)


def set_data_path(document: CommentedMap, name: str, path: str) -> tuple[str, ...]:
    """Returns the keys it reached."""
    is_audit = name in audit_names(document)
    keys = ("audits", name, "data") if is_audit else ("experiments", name, "data", "path")
    _open_for_edit(document, keys[:-1], "--data")[keys[-1]] = path
    return keys


def sources_in_use(document: CommentedMap) -> set[str | None]:
    """Tolerates malformed experiments, which the schema reports in its turn."""
    blocks = [x for x in _section(document, "experiments").values() if isinstance(x, Mapping)]
    sections = [block["data"] for block in blocks if isinstance(block.get("data"), Mapping)]
    return {source_at(data.get("path")) for data in sections}


def drop_source(document: CommentedMap, name: str | None) -> None:
    sources = _section(document, "sources")
    if name in sources:
        del sources[name]
    if not sources:
        sources.fa.set_flow_style()


def drop_entry(document: CommentedMap, name: str) -> None:
    section = _section(document, "audits" if name in audit_names(document) else "experiments")
    section.pop(name, None)
    if not section:
        section.fa.set_flow_style()


def _section(document: CommentedMap, key: str) -> CommentedMap:
    if document.get(key) is None:
        document[key] = CommentedMap()
    if not isinstance(document[key], CommentedMap):
        raise InputError(f"params.yaml: {key}: should be names with their settings.")
    return document[key]


def _open_for_edit(node: CommentedMap, keys: Sequence[str], place: str) -> CommentedMap:
    """Walk down, making what is missing."""
    for key in keys:
        child = node.get(key)
        if child is None:
            child = CommentedMap()
        elif not isinstance(child, CommentedMap):
            raise InputError(f"{place}: {key} has no keys of its own. Set it as a whole.")
        else:  # a YAML alias may share this block, and an edit must not reach its other uses
            child = _unshared(child)
        node[key] = node = child
    return node


def _unshared(block: CommentedMap) -> CommentedMap:
    copy = CommentedMap(block.items())
    for attribute in (block.ca, block.fa, block.lc):  # comments, style and line numbers
        setattr(copy, attribute.attrib, attribute)
    return copy


def _merge(parent: CommentedMap, key: str, value: Any, place: str) -> None:
    if value and isinstance(value, Mapping) and isinstance(parent.get(key), Mapping):
        block = _open_for_edit(parent, (key,), place)
        for inner_key, inner_value in value.items():
            _merge(block, inner_key, inner_value, place)
    else:
        parent[key] = value
