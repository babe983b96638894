"""The model under audit: what kind it is, how its inputs are made, and the names of its classes."""

import copy
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import torch
from PIL.Image import Image
from torch import Tensor, nn

from ..core.errors import InputError

Transform = Callable[[Image], Tensor]
Kind = Literal["pictures", "encoder", "span", "causal", "encoder-decoder", "vision-language"]

UNNEEDED = object()  # in place of a processor, where the inputs come ready
_OUTPUTS = ("logits", "image_embeds", "pooler_output", "last_hidden_state")  # the first is taken


@dataclass(frozen=True, kw_only=True)
class Model:
    """Its module is our own copy, in float32 and in evaluation mode."""

    name: str
    module: nn.Module
    kind: Kind = "pictures"
    revision: str | None = None
    processor: Any = None  # its tokeniser, or with pictures too, its processor
    transform: Transform | None = None  # its own resize, crop and normalisation
    has_head: bool = True  # whether its output is of classes, and was trained
    classes: Sequence[str] = ()  # each one's names, with commas between them
    build: Callable[[], nn.Module] | None = None  # the same from its config, with random weights

    def __call__(self, pixels: Tensor) -> Tensor:
        """Of a model of pictures."""
        output: Any = self.module(pixels)
        if isinstance(output, Mapping):
            output = next((output[x] for x in _OUTPUTS if output.get(x) is not None), None)
        output = output[0] if isinstance(output, tuple | list) else output
        if not isinstance(output, Tensor) or output.ndim == 0 or len(output) != len(pixels):
            raise InputError(f"{self.name}: must return logits or features for each picture.")
        return as_classes(output)

    @property
    def config(self) -> Any:
        return self.module.config

    @property
    def device(self) -> torch.device:
        return next(self.module.parameters(), torch.empty(0)).device

    def untrained(self, seed: int = 0) -> Self:
        with _seeded(seed):
            module = self.build() if self.build else _reset(copy.deepcopy(self.module).cpu())
        return replace(self, module=ready(module, self.device))

    def find_classes(
        self, labels: Iterable[str | int], count: int, place: str
    ) -> dict[str | int, int]:
        """The class of each label that is its number, or a name that only one class has."""
        by_name = defaultdict(set)
        for index, names in enumerate(self.classes):
            for name in (names, *names.split(",")):
                by_name[_plain(name)].add(index)
        found = {x: {x} if isinstance(x, int) else by_name[_plain(x)] for x in {*labels}}
        for label in (x for x in found if isinstance(x, int) and not 0 <= x < count):
            raise InputError(f"{place}: has the label {label}, and the model {count} classes.")
        return {label: min(own) for label, own in found.items() if len(own) == 1}


def as_classes(output: Tensor) -> Tensor:
    """A lone logit is for the second of two classes."""
    if output.numel() == len(output):
        return output.reshape(-1, 1) * output.new_tensor([-0.5, 0.5])
    return output


def ready(module: nn.Module, device: torch.device) -> nn.Module:
    return module.to(device, torch.float32).eval().requires_grad_(False)


def _plain(name: str) -> str:
    """CUB numbers its classes, as in 014.Indigo_Bunting."""
    return re.sub(r"^\d+\.(?=\D)|[\W_]+", "", name).casefold()


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def _reset(network: nn.Module) -> nn.Module:
    """A parameter that no module resets, such as a class token, starts as a ViT's does."""
    for parameter in network.parameters():
        nn.init.trunc_normal_(parameter, std=0.02)
    for module in [*network.modules()][::-1]:
        if reset := getattr(module, "reset_parameters", getattr(module, "_reset_parameters", None)):
            reset()
    return network
