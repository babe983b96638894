"""The model under audit: its task, how its inputs are made, and the names of its classes."""

import copy
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import torch
from PIL.Image import Image
from torch import Tensor, nn

from ..core.errors import InputError

if TYPE_CHECKING:
    from ..core.hub import Repository

Transform = Callable[[Image], Tensor]

UNNEEDED = object()  # in place of a processor, where the inputs come ready


@dataclass(frozen=True, kw_only=True)
class Model:
    """Its module is our own copy, in float32 and in evaluation mode."""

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

    @property
    def config(self) -> Any:
        """Give the config of a model of transformers. Any other model has none."""
        return getattr(self.module, "config", None) if self.build else None

    @property
    def device(self) -> torch.device:
        return next(self.module.parameters(), torch.empty(0)).device

    def untrained(self, seed: int = 0) -> Self:
        with seeded(seed):
            module = self.build() if self.build else _reset(copy.deepcopy(self.module).cpu())
        return replace(self, module=frozen(module, self.device))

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


def frozen(module: nn.Module, device: torch.device) -> nn.Module:
    for parameter in module.to(device, torch.float32).eval().parameters():
        parameter.requires_grad_(False)
    for norm in (x for x in module.modules() if isinstance(x, nn.BatchNorm2d)):
        norm.register_forward_pre_hook(_straighten_input)
        norm.register_forward_hook(_straighten_gradient)
    return module


def _straighten_input(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """On a CPU, PyTorch 2.14's batch norm gives a lone picture a wrong gradient, if that and the
    input lie differently in memory. They do in CvT.
    """
    return (inputs[0].contiguous(),) if len(inputs[0]) == 1 else inputs


def _straighten_gradient(_: nn.Module, __: object, output: Tensor) -> None:
    if output.requires_grad and len(output) == 1:
        output.register_hook(lambda x: x if x is None else x.contiguous())


def noise_like(tensor: Tensor) -> Tensor:
    return torch.randn(tensor.shape, generator=torch.Generator().manual_seed(0)).to(tensor)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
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
