"""The gradients of one step, by plain autograd or for a stack of runs in one computation.

Both give [runs, weights + 1]: the gradient of the batch's mean loss, and last the loss itself.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, _inductor, nn
from torch._dynamo.exc import BackendCompilerFailed
from torch._inductor.inductor_prims import force_stride_order
from torch.func import functional_call, vmap
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves, tree_map_only

from ..studies.interface import Batch
from .feed import Step
from .learner import Learner

Graph = Callable[..., Any]


def by_autograd(learners: Sequence[Learner], step: Step, phase: int = 0) -> Tensor:
    """For one run of any model."""
    [learner] = learners
    device, half = learner.weights.device, learner.run.settings.bfloat16
    if step.rows is None:
        return learner.weights.new_zeros(1, len(learner.weights) + 1)
    if half is None:
        half = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    batch = learner.task.collate("train", step.rows, step.random())
    with torch.autocast(device.type, torch.bfloat16) if half else nullcontext():
        loss = learner.task.loss(learner.model, batch, phase).sum() / step.size
    parts = torch.autograd.grad(loss, [*learner.parameters.values()], materialize_grads=True)
    return torch.cat([part.flatten() for part in (*parts, loss.detach())])[None]


class Stacked:
    """One model, mapped over the weights and batches of several runs.

    The forward and backward pass are recorded as a graph, so that a step pays for neither `vmap`
    nor autograd.
    """

    def __init__(self, template: Learner, compiled: bool) -> None:
        self.task, self.objective, self.compiled = template.task, _Objective(template), compiled
        self.shapes = {f"model.{name}": x.shape for name, x in template.parameters.items()}
        self.graphs: dict[tuple[int, ...], Graph] = {}  # by phase, runs and batch size

    def __call__(self, learners: Sequence[Learner], step: Step, phase: int = 0) -> Tensor:
        assert step.rows is not None  # only a team leaves a worker without rows
        batch = self.task.collate("train", step.rows)
        weights = torch.stack([x.weights for x in learners])
        tensors = [x for x in tree_leaves(batch) if isinstance(x, Tensor)]
        inputs = [weights, *(x.unflatten(0, (len(learners), -1)) for x in tensors)]
        if self.compiled and weights.is_cpu:
            # The compiler orders its sums by the size of the stack. Taking the runs one at a time
            # keeps a run's result the same in any company, and needs only one compilation.
            each = zip(*(x.split(1) for x in inputs), strict=True)
            return torch.cat([self._apply(batch, own, phase) for own in each])
        return self._apply(batch, inputs, phase)

    def _apply(self, batch: Batch, inputs: Sequence[Tensor], phase: int) -> Tensor:
        key = (phase, *inputs[1].shape[:2])
        if key not in self.graphs:
            graph = self._record(batch, inputs, phase)
            self.graphs[key] = _compile(graph, inputs) if self.compiled else graph
        return self.graphs[key](*inputs)[0]

    def _record(self, example: Batch, inputs: Sequence[Tensor], phase: int) -> torch.fx.GraphModule:
        def mean_loss(weights: Tensor, *tensors: Tensor) -> Tensor:
            parts = iter(weights.split([shape.numel() for shape in self.shapes.values()]))
            parameters = {name: next(parts).view(shape) for name, shape in self.shapes.items()}
            own = iter(tensors)
            batch = tree_map_only(Tensor, lambda _: next(own), example)
            return functional_call(self.objective, parameters, (batch, phase)).mean()

        def step(weights: Tensor, *tensors: Tensor) -> tuple[Tensor]:
            weights = weights.detach().requires_grad_()
            losses = vmap(mean_loss)(weights, *tensors)
            [gradients] = torch.autograd.grad(losses.sum(), weights)
            return (torch.cat([gradients, losses.detach()[:, None]], dim=1),)

        graph = make_fx(step)(*inputs)
        graph.graph.eliminate_dead_code()
        graph.recompile()
        return graph


class _Objective(nn.Module):
    """`functional_call` takes a module, and a task's loss is more than its model's `forward`."""

    def __init__(self, learner: Learner) -> None:
        super().__init__()
        self.model, self.loss = learner.model, learner.task.loss

    def forward(self, batch: Batch, phase: int) -> Tensor:
        return self.loss(self.model, batch, phase)


def _compile(graph: torch.fx.GraphModule, inputs: Sequence[Tensor]) -> Graph:
    """`torch.compile` would add its guards to every step."""
    options = {"compile_threads": 1, "cpp.use_decompose_tanh": True}
    try:
        return _inductor.compile(_pin_layouts(graph), list(inputs), options)  # pyright: ignore
    except BackendCompilerFailed as error:
        logging.getLogger(__name__).warning("training without compiling: %s", error)
        return graph


def _pin_layouts(graph: torch.fx.GraphModule) -> torch.fx.GraphModule:
    """Hold the compiler to each `contiguous()`. Its own layouts make a step a third slower."""
    for copy in graph.graph.find_nodes(op="call_function", target=torch.ops.aten.clone.default):
        with graph.graph.inserting_after(copy):
            pinned = graph.graph.call_function(
                force_stride_order, (copy, copy.meta["val"].stride())
            )
        copy.replace_all_uses_with(pinned, lambda user, pinned=pinned: user is not pinned)
    graph.recompile()
    return graph
