"""The model under audit: its task, how its inputs are made, and the names of its classes."""

import copy
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import torch
from PIL.Image import Image
from torch import Tensor, nn

from ..core.errors import InputError
from .placement import LARGE, TOKENS_AT_ONCE, frozen, lack_of_room, placed

if TYPE_CHECKING:
    from ..core.hub import Repository

Transform = Callable[[Image], Tensor]

CPU = torch.device("cpu")
UNNEEDED = object()  # in place of a processor, where the inputs come ready


@dataclass(frozen=True, kw_only=True)
class Model:
    """Its module is our own, in evaluation mode. It may share its weights with the user's."""

    name: str
    module: nn.Module
    task: str = ""
    revision: str | None = None
    processor: Any = None  # its tokeniser, or with pictures too, its processor
    transform: Transform | None = None  # its own resize, crop and normalisation
    preprocessing: str = ""  # what those do, in words
    classes: Sequence[str] = ()  # each one's names, with commas between them
    is_multi_label: bool = False
    build: Callable[[], nn.Module] | None = None  # the same from its config, with random weights
    repository: "Repository | None" = None  # for any files beside its weights
    notes: Sequence[str] = ()  # on how it was loaded
    device: torch.device = CPU  # on which it takes its inputs
    dtype: torch.dtype = torch.float32  # of its weights
    parameters: int = 0
    is_quantised: bool = False
    stays: bool = False  # whether it must be audited as it lies, being quantised or spread out
    reload: Callable[[], nn.Module] | None = None  # the same from its files, if it has any
    tokens_at_once: int = TOKENS_AT_ONCE["cpu"]
    batch_size: int | None = None  # the user's own choice, in examples

    @property
    def config(self) -> Any:
        """Give the config of a model of transformers. Any other model has none."""
        return getattr(self.module, "config", None) if self.build else None

    @property
    def tolerance(self) -> float:
        """Give the most by which two ways to one output may differ, as a share of its largest."""
        return 1e-3 if self.dtype == torch.float32 and not self.is_quantised else 0.1

    def examples_at_once(self, tokens: float) -> int:
        return self.batch_size or max(1, int(self.tokens_at_once // tokens))

    @property
    def makes_way(self) -> bool:
        """Say whether its weights are freed while its untrained self is at work."""
        return self.reload is not None and self.parameters >= LARGE and not self.stays

    @property
    def is_released(self) -> bool:
        return self.makes_way and not any(x.numel() for x in self.module.parameters())

    def load_again(self) -> None:
        assert self.reload
        for own, loaded in zip(self.module.parameters(), self.reload().parameters(), strict=True):
            own.data = loaded.data

    def lack_of_untrained(self) -> str | None:
        """Say why it has no untrained self to be compared with, or give None if it has."""
        if self.stays and not self.build:
            return (
                "It is quantised or spread out, and has no config to build an untrained one from."
            )
        count = self.parameters
        if self.is_quantised and self.build:  # several of its weights may be packed in one
            with torch.device("meta"):
                count = sum(x.numel() for x in self.build().parameters())
        cause = None if self.makes_way else lack_of_room(count, self.dtype, self.device)
        return cause and f"An untrained model does not fit beside it: that {cause}."

    def untrained(self, seed: int = 0) -> Self:
        """A small one is drawn on the CPU, so that its weights are the same for any device."""
        place, usual = self.device if self.parameters >= LARGE else CPU, torch.get_default_dtype()
        with seeded(seed, place), ExitStack() as building:
            if place != CPU:
                building.enter_context(place)
            building.callback(torch.set_default_dtype, usual)
            torch.set_default_dtype(self.dtype)
            module = self.build() if self.build else _reset(copy.deepcopy(self.module).to(place))
        module = frozen(placed(module, self.device, self.dtype), self.dtype)
        return replace(self, module=module, reload=None)

    def find_classes(
        self, labels: Iterable[str | int], count: int, place: str
    ) -> dict[str | int, int]:
        """Find the class of each label that is its number, or a name that only one class has."""
        by_name = defaultdict(set)
        for index, names in enumerate(self.classes):
            for name in (names, *names.split(",")):
                by_name[_plain(name)].add(index)
        found = {x: {x} if isinstance(x, int) else by_name[_plain(x)] for x in {*labels}}
        if wrong := [x for x in found if isinstance(x, int) and not 0 <= x < count]:
            raise InputError(f"{place}: has the label {wrong[0]}, and the model {count} classes.")
        return {label: min(own) for label, own in found.items() if len(own) == 1}

    def with_classes(self, names: Sequence[str] | None, count: int) -> Self:
        """Take the user's names for its classes, if there are any."""
        if names and len(names) != count:
            raise InputError(f"classes: names {len(names)}, and {self.name} has {count}.")
        return replace(self, classes=names or self.classes)


def as_classes(output: Tensor) -> Tensor:
    """A lone logit is for the second of two classes."""
    if output.numel() == len(output):
        return output.reshape(-1, 1) * output.new_tensor([-0.5, 0.5])
    return output


def noise_like(tensor: Tensor) -> Tensor:
    return torch.randn(tensor.shape, generator=torch.Generator().manual_seed(0)).to(tensor)


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    cards = [device.index or 0] if device and device.type == "cuda" else []
    with torch.random.fork_rng(devices=cards):
        torch.default_generator.manual_seed(seed)
        for card in cards:
            torch.cuda.default_generators[card].manual_seed(seed)
        yield


def _plain(name: str) -> str:
    """CUB numbers its classes, as in 014.Indigo_Bunting."""
    return re.sub(r"^\d+\.(?=\D)|[\W_]+", "", name).casefold()


def _reset(network: nn.Module) -> nn.Module:
    """A parameter that no module resets, such as a class token, starts as a ViT's does."""
    for parameter in network.parameters():
        nn.init.trunc_normal_(parameter, std=0.02)
    for module in [*network.modules()][::-1]:
        if reset := getattr(module, "reset_parameters", getattr(module, "_reset_parameters", None)):
            reset()
    return network
