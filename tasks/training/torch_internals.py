"""Record and compile a graph, and step Adam. Only this module uses torch's private names.

Each of them only saves time. If one fails, as it may in a later PyTorch, training goes on without.
"""

import logging
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from ..core.errors import describe
from .learner import ADAM
from .products import is_large, outer_as_elementwise, run_by_run, thin_as_elementwise

Graph = Callable[..., Any]

aten = torch.ops.aten


@cache
def quickest_adam() -> Callable[..., None]:
    """Fused `adam` without its wrappers, which cost a small model a tenth of its time."""

    def bare(*tensors: list[Tensor], **options: Any) -> None:
        tensors[-1][0].add_(1)  # the count of steps
        torch._fused_adam_(*tensors, **options)  # pyright: ignore[reportPrivateImportUsage]

    def first_step(update: Callable[..., None]) -> Tensor:
        weights, gradient, mean, square = torch.arange(8.0).view(4, 2)
        update([weights], [gradient], [mean], [square], [], [torch.zeros(())], lr=0.1, **ADAM)
        return weights

    public = partial(adam, fused=True)
    try:
        return bare if torch.equal(first_step(bare), first_step(public)) else public
    except (AttributeError, TypeError, RuntimeError):
        return public


def speed_up(step: Graph, inputs: Sequence[Tensor], compiled: bool) -> Graph:
    """Compile the step, or else record it as a graph, or else leave it as it is.

    The compiler's errors share no public class. A fault in the step itself is raised when it runs.
    """
    ways = [("compiling", _compile)] * compiled + [("recording", _record)]
    for name, way in ways:
        try:
            return way(step, inputs)
        except Exception as error:
            logging.getLogger(__name__).warning("training without %s: %s", name, describe(error))
    return step


def _record(step: Graph, inputs: Sequence[Tensor]) -> Graph:
    graph = _trace(step, inputs, outer_as_elementwise)
    for node in graph.graph.find_nodes(op="call_function", target=aten.bmm.default):
        if inputs[0].is_cpu and is_large(*(x.meta["val"] for x in node.args)):
            node.target = run_by_run
    graph.recompile()
    return graph.forward


def _compile(step: Graph, inputs: Sequence[Tensor]) -> Graph:
    """`torch.compile` would add its guards to every step."""
    from torch import _inductor

    graph = _pin_layouts(_trace(step, inputs, thin_as_elementwise))
    options = {"compile_threads": 1, "cpp.use_decompose_tanh": True, "size_asserts": False}
    return _inductor.compile(graph, list(inputs), options)  # pyright: ignore


def _trace(step: Graph, inputs: Sequence[Tensor], bmm_on_cpu: Graph) -> torch.fx.GraphModule:
    from torch.fx.experimental.proxy_tensor import make_fx

    graph = make_fx(step, {aten.bmm.default: bmm_on_cpu} if inputs[0].is_cpu else {})(*inputs)
    graph.graph.eliminate_dead_code()
    return graph


def _pin_layouts(graph: torch.fx.GraphModule) -> torch.fx.GraphModule:
    """Hold the compiler to each `contiguous()`. Its own layouts make a step a third slower."""
    from torch._inductor.inductor_prims import force_stride_order

    for copy in graph.graph.find_nodes(op="call_function", target=aten.clone.default):
        with graph.graph.inserting_after(copy):
            pinned = graph.graph.call_function(
                force_stride_order, (copy, copy.meta["val"].stride())
            )
        copy.replace_all_uses_with(pinned, lambda user, pinned=pinned: user is not pinned)
    graph.recompile()
    return graph
