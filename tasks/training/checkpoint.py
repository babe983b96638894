"""Weights and checkpoints as safetensors, so that nothing stored is a pickle."""

import dataclasses
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from ..core.files import FORMAT_VERSION, dump_json, load_json


@dataclass
class Position:
    """How far a run has come."""

    epoch: int = 0  # epochs finished
    step: int = 0  # steps finished in the next one
    loss_sum: float = 0.0  # over those steps
    curve: list[dict[str, Any]] = field(default_factory=list)


def dump_weights(model: nn.Module) -> bytes:
    return _dump(model.state_dict())


def dump_checkpoint(model: nn.Module, optimiser: dict[str, Tensor], position: Position) -> bytes:
    tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
    tensors |= {f"optimiser/{name}": value for name, value in optimiser.items()}
    tensors["random/cpu"] = torch.get_rng_state()
    if next(model.parameters()).is_cuda:
        tensors["random/cuda"] = torch.cuda.get_rng_state()
    fields = dataclasses.asdict(position)
    tensors["position/loss_sum"] = torch.tensor(fields.pop("loss_sum"))  # JSON has no NaN
    tensors["position/json"] = torch.frombuffer(bytearray(dump_json(fields)), dtype=torch.uint8)
    return _dump(tensors)


def load_checkpoint(content: bytes, model: nn.Module, optimiser: dict[str, Tensor]) -> Position:
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for path, value in load(content).items():
        group, _, name = path.rpartition("/")
        groups[group][name] = value.clone()
    fields = load_json(groups["position"]["json"].numpy().tobytes(), "a checkpoint")
    model.load_state_dict(groups["model"])
    for name, value in optimiser.items():
        value.copy_(groups["optimiser"][name])
    torch.set_rng_state(groups["random"]["cpu"])
    if next(model.parameters()).is_cuda and "cuda" in groups["random"]:
        torch.cuda.set_rng_state(groups["random"]["cuda"])
    return Position(loss_sum=groups["position"]["loss_sum"].item(), **fields)


def _dump(tensors: dict[str, Tensor]) -> bytes:
    on_cpu = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    return save(on_cpu, metadata={"version": str(FORMAT_VERSION)})
