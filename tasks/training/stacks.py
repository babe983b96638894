"""The gradients of one step for a stack of runs, in one computation."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap
from torch.fx.node import map_aggregate

from ..core.device import fast_cpu_products
from .feed import Step
from .learner import Learner
from .task import Batch
from .torch_internals import Graph, quickest_adam, speed_up

RECORD_STEPS, COMPILE_STEPS = 200, 20_000  # a shorter run would not win back the time


class Stacked:
    """One model, mapped over the weights and batches of several runs.

    The forward and backward pass are recorded as a graph, so that a step pays for neither `vmap`
    nor autograd, unless there are too few `steps` to win back the recording.
    """

    def __init__(self, learners: Sequence[Learner], steps: int) -> None:
        for learner in learners:
            learner.adam = quickest_adam()
        asked = (template := learners[0]).run.settings.compile
        compiled = steps >= COMPILE_STEPS if asked is None else asked
        self.recorded = compiled or steps >= RECORD_STEPS
        self.task, self.objective, self.compiled = template.task, _Objective(template), compiled
        self.unpack = template.unpack
        self.graphs: dict[tuple[int, ...], Graph] = {}  # by phase, runs and batch size

    def __call__(self, learners: Sequence[Learner], step: Step, phase: int = 0) -> Tensor:
        """[runs, weights + 1]: the gradient of each run's mean loss, and last that loss."""
        assert step.rows is not None  # only a group leaves a worker without rows
        batch = self.task.collate("train", step.rows)
        weights = torch.stack([x.weights for x in learners])
        tensors = _tensors_in(batch)
        inputs = [weights, *(x.unflatten(0, (len(learners), -1)) for x in tensors)]
        if self.compiled and weights.is_cpu:
            # The compiler orders its sums by the size of the stack. Taking the runs one at a time
            # keeps a run's result the same in any company, and needs only one compilation.
            each = zip(*(x.split(1) for x in inputs), strict=True)
            with fast_cpu_products():  # the small ones have been fused away
                return torch.cat([self._apply(batch, own, phase) for own in each])
        return self._apply(batch, inputs, phase)

    def _apply(self, batch: Batch, inputs: Sequence[Tensor], phase: int) -> Tensor:
        key = (phase, *inputs[1].shape[:2])
        if key not in self.graphs:
            step = self._step(batch, phase)
            self.graphs[key] = speed_up(step, inputs, self.compiled) if self.recorded else step
        return self.graphs[key](*inputs)[0]

    def _step(self, example: Batch, phase: int) -> Graph:
        def mean_loss(weights: Tensor, *tensors: Tensor) -> Tensor:
            parameters = {f"model.{name}": x for name, x in self.unpack(weights).items()}
            batch = _with_tensors(example, tensors)
            return functional_call(self.objective, parameters, (batch, phase)).mean()

        def step(weights: Tensor, *tensors: Tensor) -> tuple[Tensor]:
            weights = weights.detach().requires_grad_()
            losses = vmap(mean_loss)(weights, *tensors)
            [gradients] = torch.autograd.grad(losses.sum(), weights)
            return (torch.cat([gradients, losses.detach()[:, None]], dim=1),)

        return step


def _tensors_in(batch: Any) -> list[Tensor]:
    leaves = []
    map_aggregate(batch, leaves.append)
    return [x for x in leaves if isinstance(x, Tensor)]


def _with_tensors(batch: Any, tensors: Sequence[Tensor]) -> Any:
    """The same tuples and records, around other tensors."""
    remaining = iter(tensors)
    return map_aggregate(batch, lambda x: next(remaining) if isinstance(x, Tensor) else x)


class _Objective(nn.Module):
    """`functional_call` takes a module, and a task's loss is more than its model's `forward`."""

    def __init__(self, learner: Learner) -> None:
        super().__init__()
        self.model, self.loss = learner.model, learner.task.loss

    def forward(self, batch: Batch, phase: int) -> Tensor:
        return self.loss(self.model, batch, phase)
