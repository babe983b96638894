"""Record and compile a graph, and step Adam. Only this module uses torch's private names."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

Graph = Callable[..., Any]

aten = torch.ops.aten
_VIEWS = {  # of all of a tensor
    *(aten.view.default, aten._unsafe_view.default, aten.expand.default, aten.permute.default),
    *(aten.transpose.int, aten.unsqueeze.default, aten.detach.default, aten.alias.default),
}
_FRESH = {aten.bmm.default, aten.mul.Tensor, aten.add.Tensor}
_IN_PLACE = {
    aten.relu.default: aten.relu_.default,
    aten.threshold_backward.default: aten.threshold_backward.grad_input,
    aten.tanh_backward.default: aten.tanh_backward.grad_input,
}


def bare_adam(*tensors: list[Tensor], **options: Any) -> None:
    """Fused `adam` without its wrappers, which cost a small model a tenth of its time."""
    tensors[-1][0].add_(1)  # the count of steps
    torch._fused_adam_(*tensors, **options)  # pyright: ignore[reportPrivateImportUsage]


def tensors_in(tree: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def with_tensors(tree: Any, tensors: Sequence[Tensor]) -> Any:
    """The same tuples and records, around other tensors."""
    remaining = iter(tensors)
    return tree_map_only(Tensor, lambda _: next(remaining), tree)


def record_graph(function: Graph, inputs: Sequence[Tensor]) -> torch.fx.GraphModule:
    from torch.fx.experimental.proxy_tensor import make_fx

    graph = make_fx(function)(*inputs)
    graph.graph.eliminate_dead_code()
    graph.recompile()
    return graph


def streamline(graph: torch.fx.GraphModule) -> Graph:
    """For a graph that is not compiled, whose time goes in calls and in memory traffic.

    Views that change nothing go, and an activation overwrites what nothing else reads.
    """
    for node in [x for x in graph.graph.nodes if x.target in _VIEWS]:
        source = node.args[0]
        while source.target in _VIEWS and _layout(source) != _layout(node):
            source = source.args[0]
        if _layout(source) == _layout(node):
            node.replace_all_uses_with(source)
    graph.graph.eliminate_dead_code()
    for node in graph.graph.nodes:
        if node.target is aten.bmm.default and _is_outer_product(*node.args):
            node.target = aten.mul.Tensor
        elif node.target in _IN_PLACE and _is_spent(node.args[0]):
            if (target := _IN_PLACE[node.target])._overloadname == "grad_input":
                node.kwargs = {"grad_input": node.args[0]}
            node.target = target
    graph.recompile()
    return graph.forward


def _layout(node: Any) -> tuple[torch.Size, tuple[int, ...]]:
    return node.meta["val"].shape, node.meta["val"].stride()


def _is_outer_product(*factors: Any) -> bool:
    """And one that `mul` lays out as `bmm` does."""
    left, right = (torch.empty_strided(*_layout(x)) for x in factors)
    return left.shape[-1] == 1 and (left * right).is_contiguous()


def _is_spent(node: Any) -> bool:
    """Whether it is a fresh tensor with one reader."""
    if node.target in _VIEWS:
        return len(node.users) == 1 and node.meta["val"].is_contiguous() and _is_spent(node.args[0])
    return len(node.users) == 1 and node.target in _FRESH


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

    for copy in graph.graph.find_nodes(op="call_function", target=aten.clone.default):
        with graph.graph.inserting_after(copy):
            pinned = graph.graph.call_function(
                force_stride_order, (copy, copy.meta["val"].stride())
            )
        copy.replace_all_uses_with(pinned, lambda user, pinned=pinned: user is not pinned)
    graph.recompile()
    return graph
