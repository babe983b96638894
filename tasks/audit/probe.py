"""Read and edit the attention of any model, with no code for that model.

A mode of torch sees every call of the fused kernel, and every softmax that then weighs values.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

Rows = Tensor | slice
EVERY_ROW = slice(None)

_SOFTMAXES = (functional.softmax, torch.softmax, Tensor.softmax)
_PRODUCTS = (torch.matmul, torch.bmm, Tensor.matmul, Tensor.bmm, Tensor.__matmul__)
# A mode is handed this function whole. A copy that never hands itself over shows what it calls.
_MULTI_HEAD = functional.multi_head_attention_forward
_open_multi_head = FunctionType(
    _MULTI_HEAD.__code__,
    _MULTI_HEAD.__globals__ | {"has_torch_function": lambda _: False},
    argdefs=_MULTI_HEAD.__defaults__,
)


class Unreadable(Exception):
    """Why a model's attention cannot be drawn on the picture."""


@dataclass(frozen=True)
class Call:
    """One layer's attention. Its batch is the examples, times the windows of each."""

    values: Tensor  # [batch, heads, keys, channels]
    output: Tensor  # [batch, heads, queries, channels]
    weights: Callable[[Rows], Tensor]  # [batch, heads, rows, keys], worked out on request


class Probe(TorchFunctionMode):
    """`visit` gets each layer's number and call, and may return another output."""

    def __init__(self, visit: Callable[[int, Call], Tensor | None]) -> None:
        super().__init__()
        self._visit, self.layers, self._softmax = visit, 0, None

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is _MULTI_HEAD:
            with self:
                output, _ = _open_multi_head(*args, **kwargs | {"need_weights": False})
            return output, func(*args, **kwargs)[1] if kwargs.get("need_weights", True) else None
        output = func(*args, **kwargs)
        if func is functional.scaled_dot_product_attention:
            return self._show(_fused(output, *args, **kwargs))
        if func in _SOFTMAXES:
            self._softmax = output
        elif func in _PRODUCTS and args[0] is self._softmax and output.ndim > 2:
            return self._show(Call(args[1], output, lambda rows: args[0][..., rows, :]))
        return output

    def _show(self, call: Call) -> Tensor:
        if call.output.ndim == 3:  # one head, with no axis for it
            lifted = replace(call, values=call.values[:, None], output=call.output[:, None])
            return self._show(replace(lifted, weights=lambda x: call.weights(x)[:, None]))[:, 0]
        if call.output.ndim != 4 or call.values.shape[:2] != call.output.shape[:2]:
            raise Unreadable(f"layer {self.layers} attends in the shape {[*call.output.shape]}")
        self.layers += 1
        edited = self._visit(self.layers - 1, call)
        return call.output if edited is None else edited


def _fused(
    output: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Call:
    """It takes the kernel's own arguments."""
    if enable_gqa:
        key, value = (x.repeat_interleave(query.size(-3) // x.size(-3), -3) for x in (key, value))
    shape = query.size(-2), key.size(-2)

    def weights(rows: Rows) -> Tensor:
        scores = query[..., rows, :] * (query.size(-1) ** -0.5 if scale is None else scale) @ key.mT
        if attn_mask is None and not is_causal:
            return scores.softmax(-1)
        if attn_mask is None:
            queries, keys = (torch.arange(x, device=key.device) for x in shape)
            mask = keys <= queries[rows, None]
        else:
            mask = attn_mask.expand(*attn_mask.shape[:-2], *shape)[..., rows, :]
        scores = (
            scores.masked_fill(~mask, -torch.inf) if mask.dtype == torch.bool else scores + mask
        )
        return scores.softmax(-1).masked_fill(scores.isneginf(), 0)  # as a row that is all masked

    return Call(value, output, weights)
