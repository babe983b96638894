"""What a task is: how one kind of model is loaded and asked, and what its answer is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import torch

from ..core.display import Display, Silent
from ..datasets.maps.groups import Groups
from .methods import Methods
from .model import Model
from .queries import QuerySet
from .settings import Options
from .worker import Runner, Worker

if TYPE_CHECKING:
    from ..core.hub import Repository

Input = Literal["pictures", "text", "audio"]

GENERATION, CLASSES, UNKNOWN = "generation", "classes", "unknown"  # kinds of head, with others
_FOR_PRETRAINING = ("PreTraining", "MaskedLM", "MaskedImageModeling")


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """This is what can be known of a model before it runs, from which its task is chosen."""

    name: str
    inputs: frozenset[Input]
    head: str | None  # in transformers, what follows "For" in its class's name; or one of the above
    is_trained: bool = True  # whether that head is
    config: Any = None
    repository: "Repository | None" = None  # if it came from a folder or the hub

    @property
    def is_encoder(self) -> bool:
        """Say whether it has no head that was trained for a task of the user's."""
        return self.head is None or self.head in _FOR_PRETRAINING or not self.is_trained

    @property
    def has_decoder(self) -> bool:
        return bool(getattr(self.config, "is_encoder_decoder", False))


@dataclass(frozen=True)
class Request:
    """This is all that was asked of one audit, but for its model and its data."""

    options: Options = field(default_factory=Options)
    display: Display = field(default_factory=Silent)
    methods: Methods = field(default_factory=dict)  # none stands for those that suit the model
    groups: Groups | None = None  # if they are in memory
    runner: Runner | None = None  # by default the work is done in this process
    has_evidence: bool = True  # without it there are maps, and no verdicts

    def runner_of(self, model: Model) -> Runner:
        return self.runner or partial(map, Worker(model).do)


class Task(ABC):
    """A subclass, in one file of `tasks/`, is all that a new kind of model takes."""

    name: ClassVar[str]  # for --task
    kind: ClassVar[str]  # of the model, for the summary
    takes: ClassVar[Input]
    heads: ClassVar[tuple[str, ...]] = ()  # how their names start; with none, any head is dropped
    options: ClassVar[tuple[str, ...]] = ()  # those of `ONLY_FOR` that it takes
    sets: ClassVar[tuple[str, ...]] = ()  # the built-in data sets that it takes

    def __init__(self, model: Model, request: Request) -> None:
        self.model, self.request = model, request

    @classmethod
    def allows(cls, architecture: Architecture) -> bool:
        """Say whether a user may choose this task for such a model."""
        head = architecture.head or ""
        has_head = not cls.heads or head == UNKNOWN or head.startswith(cls.heads)
        return cls.takes in architecture.inputs and has_head

    @classmethod
    def fits(cls, architecture: Architecture) -> bool:
        """Say whether it is the default for such a model."""
        is_known = architecture.head != UNKNOWN and architecture.is_encoder != bool(cls.heads)
        return is_known and cls.allows(architecture)

    @classmethod
    @abstractmethod
    def processor_class(cls, architecture: Architecture) -> str:
        """Name the class of transformers that loads what prepares the model's inputs."""

    @classmethod
    def adapt(cls, model: Model) -> Model:
        """Choose the part of a model of transformers that runs. Every worker does this too."""
        return model

    @classmethod
    @abstractmethod
    def with_processor(cls, model: Model, processor: Any) -> Model:
        """Set up the processor, which is our own copy, or None if none was found."""

    @abstractmethod
    def open(self, data: Any) -> QuerySet:
        """Read the data, check the model on it, and give the queries."""


Choose = Callable[[Architecture], type[Task]]


class Loading(NamedTuple):
    """This is how a model is to be loaded from its files."""

    processor: Any
    choose: Choose
    device: torch.device
    dtype: str | None


def with_part(model: Model, choose: Callable[[Any], Any]) -> Model:
    """Keep one part of the model, and the same part of its untrained self."""
    whole = model.build
    return replace(model, module=choose(model.module), build=whole and (lambda: choose(whole())))


def with_labels(model: Model) -> Model:
    """Take a classifier's names from its config. A lone logit is for the second of two classes."""
    labels = model.config.id2label
    names = [labels[index] for index in sorted(labels)]
    is_multi_label = model.config.problem_type == "multi_label_classification" and len(names) > 1
    names = [f"not {names[0]}", *names] if len(names) == 1 else names
    return replace(model, classes=names, is_multi_label=is_multi_label)
