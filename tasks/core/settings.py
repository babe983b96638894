"""The settings that every study has, as frozen dataclasses.

Pydantic checks them (see `params`), but is not imported here: training runs without it.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_origin

from .errors import InputError, unknown

T = TypeVar("T")

PLUGINS, INPUTS = "plugins", "inputs"  # the folders of the code and other files that settings name
METHOD_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,31}")  # it goes into paths and DVC's dotted keys
LEAST_EXAMPLES = 4  # of an audit: two to choose a head, and two to test it


class Limits:
    """An annotation: the value has exactly its type, and keeps these pydantic constraints."""

    def __init__(self, **constraints: object) -> None:
        self.constraints = constraints

    def __get_pydantic_core_schema__(self, source: type, handler: Callable[..., Any]) -> Any:
        return {**handler(source), "strict": True, **self.constraints}


class OneOrMore:
    """An annotation: a list without repeats, where a lone value stands for a list of one."""

    def __get_pydantic_core_schema__(self, source: type, handler: Callable[..., Any]) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_before_validator_function(self._as_list, handler(source))

    @staticmethod
    def _as_list(value: object) -> list[object]:
        values = list(value) if isinstance(value, list | tuple) else [value]
        if not values:
            raise ValueError("the list is empty")
        for index, item in enumerate(values):
            if item in values[:index]:
                raise ValueError(f"{item!r} is listed twice")
        return values


Several = Annotated[tuple[T, ...], OneOrMore()]
Text = Annotated[str, Limits(min_length=1)]
Label = Annotated[str, Limits(min_length=1, max_length=60)]
Switch = Annotated[bool, Limits()]
Count = Annotated[int, Limits(ge=1)]
Width = Annotated[int, Limits(ge=1, le=4096)]
Natural = Annotated[int, Limits(ge=0)]
Seed = Annotated[int, Limits(ge=0, lt=2**32)]
Positive = Annotated[float, Limits(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Limits(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Limits(gt=0, lt=1)]
Value = bool | int | float | str  # of a plug-in's parameter


class SettingError(Exception):
    """A bad value at `keys`, counted from the section that raises it."""

    def __init__(self, keys: tuple[str | int, ...], cause: str) -> None:
        super().__init__(keys, cause)
        self.keys = keys
        self.cause = cause

    def as_input_error(self, place: str, section: tuple[str, ...] = ()) -> InputError:
        dotted = ".".join(map(str, (*section, *self.keys)))
        return InputError(": ".join(filter(None, (place, dotted, self.cause.strip()))))

    def as_option_error(self) -> InputError:
        """Name the setting as the command line does."""
        return InputError(f"--{str(self.keys[0]).replace('_', '-')}: {self.cause}")


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    SWEPT: ClassVar[tuple[str, ...]] = ("seed",)  # settings whose list of values is a sweep

    path: Text
    seed: Seed = 0

    def check_installed(self) -> None:
        """Raise InputError, before any work starts, if these settings need what is missing."""


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    SEARCHED: ClassVar[tuple[str, ...]] = ("lr",)  # settings whose list of values is a search
    METHODS: ClassVar[tuple[str, ...]] = ()  # those built in
    BASE: ClassVar[str] = ""  # the variant on which a plug-in builds, unless its own names another
    SELECTED_ON: ClassVar[Literal["accuracy", "loss"]] = "accuracy"  # on the validation split

    variants: Several[Text]
    plugins: Several[Text] | None = None  # files that register more methods
    parameters: dict[str, Several[Any]] | None = None  # of their parts; a list is a search
    sweep: Text | None = None  # the parameter whose values each get a row instead
    seeds: Several[Seed] = (0,)
    epochs: Annotated[int, Limits(ge=1, le=1_000_000)] = 100
    batch_size: Count = 250
    lr: Several[Positive] = (0.001,)
    optimiser: Literal["adam", "sgd"] = "adam"  # SGD has a momentum of 0.9
    schedule: Literal["constant", "cosine"] = "constant"
    warmup: Annotated[float, Limits(ge=0, lt=1)] = 0.0  # the share in which a phase's rate rises
    clip: Positive | None = None  # the largest norm of a gradient
    stop_loss: Positive | None = None  # stop once an epoch's mean training loss is this low
    stream: Switch | None = None  # read shard by shard; by default, if the table is over 4 GiB
    compile: Switch | None = None  # a stack's step; by default, if the run is long enough to gain
    bfloat16: Switch | None = None  # autocast in training; by default, on a GPU. Not for a stack

    def searched_by(self, variant: str) -> tuple[str, ...]:
        """The searched settings that make a difference to this variant."""
        return self.SEARCHED

    def variant_on(self, variant: str, data: DataSettings, info: Any) -> str:
        """What it comes to on this data, which may lack what it needs."""
        return variant

    def own_methods(self) -> list[str]:
        """Those that plug-ins must register. Whether they do is settled when they are loaded."""
        named = filter(METHOD_NAME.fullmatch, map(method_of, self.variants if self.plugins else ()))
        return [method for method in named if method not in self.METHODS]

    def base_of(self, variant: str) -> str:
        """'Mine-TAB' -> 'TAB'. A built-in variant is its own."""
        method, _, rest = variant.partition("-")
        return variant if method in self.METHODS else rest or self.BASE

    def with_own(self, bases: Collection[str]) -> list[str]:
        """The names of the plug-ins' methods, alone and on each of these variants."""
        return [x + end for x in self.own_methods() for end in ("", *(f"-{y}" for y in bases))]

    def check_variants(self, known: Collection[str]) -> None:
        for index, variant in enumerate(self.variants):
            if variant not in known:
                raise SettingError(("variants", index), unknown("variant", variant, known))


def method_of(variant: str) -> str:
    """A variant is a method's name, and after a dash whatever else its study needs."""
    return unswept(variant).partition("-")[0]


def swept_name(variant: str, parameter: str, value: Value) -> str:
    """What the results call a variant at one value of `train.sweep`."""
    return f"{variant}({parameter}={value})"


def unswept(name: str) -> str:
    return name.partition("(")[0]


@dataclass(frozen=True, kw_only=True)
class ScoreSettings:
    LEADING: ClassVar[tuple[str, ...]] = ()  # the study's own metrics that the main tables show

    examples: Natural | None = 1000  # test examples per run in attention.parquet; null keeps all
    baseline: Text | None = None  # what the other variants are compared with; by default the first
    names: dict[str, Label] | None = None  # what the report calls each variant

    def check_installed(self) -> None:
        """As for `DataSettings`."""


@dataclass(frozen=True, kw_only=True)
class DataInfo:
    """What a study's data tells its other parts. It is stored with the shards, as JSON."""

    DESCRIPTIVE: ClassVar[tuple[str, ...]] = ("notes",)  # fields that decide nothing about a run

    classes: Sequence[str]  # the names of the labels
    notes: Sequence[str] = ()  # for the user, on how the data was read

    @classmethod
    def from_json(cls, document: Mapping[str, Any], place: object) -> Self:
        tuples = {x.name for x in fields(cls) if get_origin(x.type) is tuple}
        known = {x.name: document[x.name] for x in fields(cls) if x.name in document}
        try:
            return cls(**known | {name: tuple(known[name]) for name in tuples & known.keys()})
        except TypeError as error:
            raise InputError(f"{place}: does not fit the study's Info ({error}).") from error

    def tables_of(self, split: str) -> tuple[str, ...]:
        """The tables, besides its own, that only this held-out split reads."""
        return ()


@dataclass(frozen=True)
class Case:
    """An experiment's data at one value of its sweep. Without a sweep there is one case."""

    data: DataSettings
    swept: str | None = None

    @property
    def value(self) -> float | None:
        return getattr(self.data, self.swept) if self.swept else None

    @property
    def name(self) -> str:
        """Such as "noise=0.5", or "". It is also the case's folder in shards/<experiment>."""
        return f"{self.swept}={self.value}" if self.swept else ""


@dataclass(frozen=True, kw_only=True)
class Experiment:
    name: str
    study: str
    data: DataSettings
    train: TrainSettings
    score: ScoreSettings
    sweep: tuple[Case, ...] = ()  # `data` is then that of the first

    @property
    def cases(self) -> tuple[Case, ...]:
        return self.sweep or (Case(self.data),)

    def on(self, info: DataInfo) -> Self:
        """With each variant under the name that is true of it on this data."""
        true = {x: self.train.variant_on(x, self.data, info) for x in self.train.variants}
        names = self.score.names and {true.get(k, k): x for k, x in self.score.names.items()}
        return replace(
            self,
            train=replace(self.train, variants=tuple(dict.fromkeys(true.values()))),
            score=replace(self.score, baseline=true.get(self.score.baseline or ""), names=names),
        )
