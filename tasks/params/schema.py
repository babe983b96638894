"""Turn the parsed params.yaml into typed settings, or say exactly what is wrong with it."""

import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePath
from typing import Any, TypeVar, get_args, get_type_hints

from pydantic import TypeAdapter, ValidationError
from ruamel.yaml.scalarbool import ScalarBoolean

from ..audit.settings import AuditSettings
from ..cite.settings import TASK, CiteSettings
from ..core.compute import ComputeSettings
from ..core.errors import InputError, unknown
from ..core.settings import Case, DataSettings, Experiment, SettingError
from ..core.study import BrokenStudy, Study
from ..core.workspace import Stage
from ..datasets.sources import SOURCES, SourceSettings
from ..studies import study_names

Keys = tuple[str | int, ...]
Section = TypeVar("Section")

MAX_CASES = 20  # of a sweep

_adapter: Any = cache(TypeAdapter)

# A name goes into paths, shell commands and DVC's dotted keys.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


@dataclass(frozen=True, kw_only=True)
class Params:
    sources: dict[str, SourceSettings]
    experiments: dict[str, Experiment]
    compute: ComputeSettings
    audits: dict[str, AuditSettings | CiteSettings] = field(default_factory=dict)
    broken: dict[str, BrokenStudy] = field(
        default_factory=dict
    )  # experiments, by their study's fault

    @property
    def names(self) -> list[str]:
        return [*self.experiments, *self.broken]

    def experiment(self, name: str) -> Experiment:
        if name in self.broken:
            raise self.broken[name]
        if name not in self.experiments:
            raise InputError(f"params.yaml: {unknown('experiment', name, self.names)}")
        return self.experiments[name]

    def audit(self, name: str) -> AuditSettings:
        if isinstance(settings := self.audit_or_citing(name), CiteSettings):
            raise InputError(f"params.yaml: audits.{name} cites sources, and has no maps to judge.")
        return settings

    def audit_or_citing(self, name: str) -> AuditSettings | CiteSettings:
        if name not in self.audits:
            raise InputError(f"params.yaml: {unknown('audit', name, self.audits)}")
        return self.audits[name]

    def split(self, names: Sequence[str]) -> tuple[list[str], list[str]]:
        """The experiments and the audits among them. No name stands for all."""
        names = names or [*self.experiments, *self.audits]
        return [x for x in names if x not in self.audits], [x for x in names if x in self.audits]

    def stages(self, names: Sequence[str] | None = None) -> list[Stage]:
        """What these need, or all. Data comes first, to find a bad file early."""
        sources, is_all, (names, audits) = [*self.sources], names is None, self.split(names or ())
        if not is_all:
            wanted = {source_at(self.experiment(name).data.path) for name in names}
            sources = [source for source in sources if source in wanted]
        return [
            *(Stage("download", source) for source in sources),
            *(Stage("shard", name) for name in names),
            *(Stage(kind, name) for name in names for kind in ("train", "score")),
            *(Stage("audit", name) for name in audits),
            Stage("report"),
        ]


def source_at(path: object) -> str | None:
    """The source whose folder, data/<source>, holds this data.path."""
    parts = PurePath(str(path)).parts
    return parts[1] if len(parts) > 1 and parts[0] == "data" else None


def parse_params(document: Mapping[str, Any]) -> Params:
    """Raises SettingError, with keys counted from the root."""
    _check_keys(document, (), required=("sources", "experiments"), optional=("compute", "audits"))
    _check_keys(document["sources"], ("sources",), optional=SOURCES, kind="source")
    _check_mapping(document["experiments"], ("experiments",))
    experiments, broken = {}, {}
    for name, block in document["experiments"].items():
        try:
            experiments[name] = parse_experiment(name, block)
        except BrokenStudy as error:
            broken[name] = error
    _check_mapping(audits := document.get("audits", {}), ("audits",))
    for name in audits:
        _check_name(name, ("audits", name))
        if name.lower() in map(str.lower, document["experiments"]):
            raise SettingError(("audits", name), "an experiment has that name. Choose another.")
    return Params(
        audits={name: _parse_audit(name, block) for name, block in audits.items()},
        sources={
            name: parse_section(SourceSettings, block, ("sources", name))
            for name, block in document["sources"].items()
        },
        experiments=experiments,
        broken=broken,
        compute=parse_section(ComputeSettings, document.get("compute") or {}, ("compute",)),
    )


def _parse_audit(name: str, block: Any) -> AuditSettings | CiteSettings:
    if isinstance(block, Mapping) and block.get("task") == TASK:
        return parse_section(CiteSettings, block, ("audits", name))
    return parse_section(AuditSettings, block, ("audits", name))


def parse_section(settings: type[Section], block: Any, keys: Keys) -> Section:
    fields = dataclasses.fields(settings)  # type: ignore[arg-type]
    required = [x.name for x in fields if x.default is dataclasses.MISSING]
    _check_keys(block, keys, required=required, optional=[x.name for x in fields])
    try:
        return _adapter(settings).validate_python({k: _setting(v) for k, v in block.items()})
    except SettingError as error:
        raise SettingError((*keys, *error.keys), error.cause) from error
    except ValidationError as invalid:
        error = invalid.errors()[0]
        name, *inner = error["loc"]
        if error["type"] == "value_error":
            cause = f"{error['msg'].removeprefix('Value error, ')}."
        elif error["type"] == "literal_error":
            choices = _literals(get_type_hints(settings)[str(name)])
            cause = unknown(str(name), error["input"], choices)
        else:
            wanted = error["msg"].removeprefix("Input ").replace("tuple", "list")
            cause = f"{wanted}, not {error['input']!r:.80}."
        index = inner[:1] if isinstance(block[name], list | Mapping) else []
        raise SettingError((*keys, name, *index), cause) from invalid


def parse_experiment(name: Any, block: Any) -> Experiment:
    keys = ("experiments", name)
    _check_name(name, keys)
    _check_keys(block, keys, required=("study", "data", "train", "score"))
    study = block["study"]
    if not isinstance(study, str) or study not in study_names():
        raise SettingError((*keys, "study"), unknown("study", study, study_names()))
    settings = Study(study).settings
    cases = _parse_cases(settings.Data, block["data"], (*keys, "data"))
    train = parse_section(settings.Train, block["train"], (*keys, "train"))
    score = parse_section(settings.Score, block["score"], (*keys, "score"))
    if score.baseline and score.baseline not in train.variants:
        cause = f"must be in train.variants: {unknown('variant', score.baseline, train.variants)}"
        raise SettingError((*keys, "score", "baseline"), cause)
    _check_names(score.names or {}, train.variants, (*keys, "score", "names"))
    return Experiment(
        name=str(name),
        study=str(study),
        data=cases[0].data,
        train=train,
        score=score,
        sweep=cases if cases[0].swept else (),
    )


def _check_names(names: Mapping[str, str], variants: Sequence[str], keys: Keys) -> None:
    shown = [names.get(variant, variant) for variant in variants]
    for variant, name in names.items():
        if variant not in variants:
            raise SettingError((*keys, variant), unknown("variant", variant, variants))
        if shown.count(name) > 1:
            raise SettingError((*keys, variant), f"another variant is called {name!r}.")
        if not name.isprintable() or name.startswith("_"):  # a plot's legend would drop it
            raise SettingError((*keys, variant), "should be one line, and not start with _.")


def _parse_cases(settings: type[DataSettings], block: Any, keys: Keys) -> tuple[Case, ...]:
    _check_mapping(block, keys)
    lists = [name for name in settings.SWEPT if isinstance(block.get(name), list)]
    if not lists:
        return (Case(parse_section(settings, block, keys)),)
    swept, values = lists[0], block[lists[0]]
    if len(lists) > 1:
        cause = f"an experiment sweeps one setting, and {swept} is a list already."
        raise SettingError((*keys, lists[1]), cause)
    if not 1 <= len(values) <= MAX_CASES or any(x is None or isinstance(x, list) for x in values):
        raise SettingError((*keys, swept), f"a sweep is a list of 1 to {MAX_CASES} numbers.")
    cases = [Case(parse_section(settings, {**block, swept: x}, keys), swept) for x in values]
    for index, case in enumerate(cases):
        if case in cases[:index]:
            raise SettingError((*keys, swept), f"{case.value} is listed twice.")
    return tuple(sorted(cases, key=lambda case: case.value or 0))


def _check_name(name: Any, keys: Keys) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise SettingError(keys, "a name is text of up to 64 ASCII letters, digits, - and _.")


def _check_mapping(block: Any, keys: Keys) -> None:
    if not isinstance(block, Mapping):
        found = "nothing" if block is None else f"{_plain(block)!r:.80}"
        raise SettingError(keys, f"should be keys with values, or {{}} for none; found {found}.")


def _check_keys(
    block: Any,
    keys: Keys,
    required: Collection[str] = (),
    optional: Collection[str] = (),
    kind: str = "key",
) -> None:
    _check_mapping(block, keys)
    for key in block:
        if key not in required and key not in optional:
            raise SettingError((*keys, key), unknown(kind, key, [*required, *optional]))
    for key in required:
        if key not in block:
            raise SettingError(keys, f"the key {key!r} is missing.")


def _setting(value: Any) -> Any:
    is_keyed = isinstance(value, Mapping)
    return {_plain(k): _plain(x) for k, x in value.items()} if is_keyed else _plain(value)


def _plain(value: Any, depth: int = 1) -> Any:
    """Shed ruamel.yaml's subclasses. No setting nests lists, so aliases cannot multiply here."""
    if isinstance(value, list):
        return [_plain(item, depth - 1) for item in value] if depth else [...]
    if isinstance(value, Mapping):
        return dict.fromkeys(value, ...)
    if isinstance(value, bool | ScalarBoolean):
        return bool(value)
    return next((kind(value) for kind in (int, float, str) if isinstance(value, kind)), value)


def _literals(annotation: Any) -> list[str]:
    if isinstance(annotation, str):
        return [annotation]
    return [text for part in get_args(annotation) for text in _literals(part)]
