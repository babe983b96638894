"""All that belongs to one run while it trains: weights, the optimiser's moments and its place."""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor
from torch.nn.functional import pad
from torch.optim.adam import adam

from ...models.shared.contract import AttentionModel
from .checkpoint import Position, dump_checkpoint, load_checkpoint
from .feed import Step
from .runs import Run
from .task import Task

ALIGNMENT = {"cuda": 4}  # of each parameter, in floats: cuDNN wants 16 bytes
ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0}
ADAM |= {"amsgrad": False, "maximize": False}  # all are PyTorch's defaults
MOMENTUM = 0.9  # of SGD


def starting_model(task: Task, seed: int, device: torch.device) -> AttentionModel[Any, Any]:
    torch.manual_seed(seed)
    model = task.build_model().to(device)
    task.initialise(model)
    return model


class Learner:
    def __init__(self, run: Run, task: Task, device: torch.device) -> None:
        self.run, self.task, self.position = run, task, Position()
        self.model = starting_model(task, run.seed, device)
        self.parameters = {name: x for name, x in self.model.named_parameters() if x.requires_grad}
        # The parameters become views of one vector, which is cheap to stack, send and update.
        step = ALIGNMENT.get(device.type, 1)
        self.room = [math.ceil(x.numel() / step) * step for x in self.parameters.values()]
        self.weights = self.pack([*self.parameters.values()]).detach()
        for name, view in self.unpack(self.weights).items():
            self.parameters[name].data = view
        self.optimiser = {
            "mean": torch.zeros_like(self.weights),
            "square": torch.zeros_like(self.weights),
            "steps": self.weights.new_zeros(()),
        }
        self.adam: Callable[..., None] = partial(adam, fused=True)

    def pack(self, parts: Sequence[Tensor], *last: Tensor) -> Tensor:
        """One for each parameter, laid out as `weights`."""
        sized = zip((x.flatten() for x in parts), self.room, strict=True)
        return torch.cat(
            [*(x if len(x) == n else pad(x, (0, n - len(x))) for x, n in sized), *last]
        )

    def unpack(self, vector: Tensor) -> dict[str, Tensor]:
        parts = zip(self.parameters.items(), vector.split(self.room), strict=True)
        return {
            name: (x if len(x) == like.numel() else x[: like.numel()]).view(like.shape)
            for (name, like), x in parts
        }

    def update(self, gradient: Tensor, share_done: float) -> None:
        if limit := self.run.settings.clip:
            gradient = gradient * (limit / gradient.norm()).clamp(max=1)
        rate = self._rate(share_done)
        if self.run.settings.optimiser == "sgd":
            self.weights.sub_(self.optimiser["mean"].mul_(MOMENTUM).add_(gradient), alpha=rate)
        else:
            mean, square, steps = ([x] for x in self.optimiser.values())
            self.adam([self.weights], [gradient], mean, square, [], steps, lr=rate, **ADAM)

    def checkpoint(self) -> bytes:
        return dump_checkpoint(self.model, self.optimiser, self.position)

    def resume(self, checkpoint: bytes) -> None:
        with suppress(SafetensorError):  # a damaged one costs its progress, not the run
            self.position = load_checkpoint(checkpoint, self.model, self.optimiser)

    def _rate(self, share_done: float) -> float:
        settings, phase = self.run.settings, bisect(self.task.phase_starts, share_done)
        rate = self.run.hyper["lr"] * self.task.rate_factor(phase)
        if settings.warmup:
            rate *= min(1, (share_done - (0, *self.task.phase_starts)[phase]) / settings.warmup)
        if settings.schedule == "constant":
            return rate
        return rate * (1 + math.cos(math.pi * share_done)) / 2


def by_autograd(learners: Sequence[Learner], step: Step, phase: int = 0) -> Tensor:
    """For one run of any model, [1, weights + 1]: the mean loss's gradient, and last that loss."""
    [learner] = learners
    device, half = learner.weights.device, learner.run.hardware.precision == "bfloat16"
    if step.rows is None:
        return learner.weights.new_zeros(1, len(learner.weights) + 1)
    batch = learner.task.collate("train", step.rows, step.random())
    with torch.autocast(device.type, torch.bfloat16) if half else nullcontext():
        loss = learner.task.loss(learner.model, batch, phase).sum() / step.size
    parts = torch.autograd.grad(loss, [*learner.parameters.values()], materialize_grads=True)
    return learner.pack(parts, loss.detach()[None])[None]
