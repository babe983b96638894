"""Record and compile a graph. Only this module uses torch's private names."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves, tree_map_only

Graph = Callable[..., Any]


def tensors_in(tree: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def with_tensors(tree: Any, tensors: Sequence[Tensor]) -> Any:
    """The same tuples and records, around other tensors."""
    remaining = iter(tensors)
    return tree_map_only(Tensor, lambda _: next(remaining), tree)


def record_graph(function: Graph, inputs: Sequence[Tensor]) -> torch.fx.GraphModule:
    graph = make_fx(function)(*inputs)
    graph.graph.eliminate_dead_code()
    graph.recompile()
    return graph


def compile_graph(graph: torch.fx.GraphModule, inputs: Sequence[Tensor]) -> Graph:
    """`torch.compile` would add its guards to every step."""
    from torch import _inductor
    from torch._dynamo.exc import BackendCompilerFailed

    options = {"compile_threads": 1, "cpp.use_decompose_tanh": True}
    try:
        return _inductor.compile(_pin_layouts(graph), list(inputs), options)  # pyright: ignore
    except BackendCompilerFailed as error:
        logging.getLogger(__name__).warning("training without compiling: %s", error)
        return graph


def _pin_layouts(graph: torch.fx.GraphModule) -> torch.fx.GraphModule:
    """Hold the compiler to each `contiguous()`. Its own layouts make a step a third slower."""
    from torch._inductor.inductor_prims import force_stride_order

    for copy in graph.graph.find_nodes(op="call_function", target=torch.ops.aten.clone.default):
        with graph.graph.inserting_after(copy):
            pinned = graph.graph.call_function(
                force_stride_order, (copy, copy.meta["val"].stride())
            )
        copy.replace_all_uses_with(pinned, lambda user, pinned=pinned: user is not pinned)
    graph.recompile()
    return graph
