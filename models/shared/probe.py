"""Read and edit the attention of any model, with no code for that model.

A mode of torch sees every call of the fused kernel, and every softmax that then weighs values.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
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
# These operations may stand between a softmax and its values. What they give is still the weights.
_ON_THE_WAY = {
    *("to", "type", "type_as", "float", "half", "bfloat16", "contiguous", "clone", "dropout"),
    *("view", "reshape", "flatten", "__getitem__", "masked_fill", "mul", "__mul__"),
}
# A mode is handed this function whole. A copy that never hands itself over shows what it calls.
_MULTI_HEAD = functional.multi_head_attention_forward
_open_multi_head = FunctionType(
    _MULTI_HEAD.__code__,
    _MULTI_HEAD.__globals__ | {"has_torch_function": lambda _: False},
    argdefs=_MULTI_HEAD.__defaults__,
)


class Unreadable(Exception):
    """Its message says why a model's attention cannot be placed on the input."""


@dataclass(frozen=True)
class Call:
    """One layer's attention. Its batch is the examples, times the windows of each."""

    values: Tensor  # [batch, heads, keys, channels]
    output: Tensor  # [batch, heads, queries, channels]
    weights: Callable[[Rows], Tensor]  # [batch, heads, rows, keys], worked out on request

    def with_heads(self, heads: int) -> "Call":
        """Give the heads an axis of their own, where the model folded them into the batch."""
        if self.output.size(1) == heads:
            return self

        def unfold(tensor: Tensor) -> Tensor:
            return tensor.reshape(-1, heads, *tensor.shape[-2:])

        return Call(unfold(self.values), unfold(self.output), lambda x: unfold(self.weights(x)))

    def in_float32(self, device: torch.device) -> "Call":
        """Raise a half type. float64 stays."""

        def move(tensor: Tensor) -> Tensor:
            return _at_least_float32(tensor.to(device))

        return Call(move(self.values), move(self.output), lambda x: move(self.weights(x)))


class Probe(TorchFunctionMode):
    """`visit` gets each call of attention with its number, and may return another output."""

    def __init__(self, visit: Callable[[int, Call], Tensor | None]) -> None:
        super().__init__()
        self._visit, self.calls = visit, 0
        self._weights: list[Tensor] = []  # the last softmax, and what has been made of it since
        self._key_axis = -1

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
            axis = kwargs.get("dim", args[1] if len(args) > 1 else None)
            self._weights = [output] if output.ndim > 2 and axis is not None else []
            self._key_axis = (axis or 0) % max(1, output.ndim) - output.ndim
        elif self._weights and func is torch.einsum:
            return self._show_einsum(output, *args)
        elif args and self._is_weights(args[0]) and isinstance(output, Tensor):
            if func in _PRODUCTS and self._key_axis == -1 and args[1].ndim > 2:
                return self._show_product(args[0], args[1], output)
            if func.__name__ in _ON_THE_WAY and output.ndim > 2:
                self._weights.append(output)
        return output

    def _is_weights(self, value: object) -> bool:
        return any(value is x for x in self._weights)

    def _show_product(self, weights: Tensor, values: Tensor, output: Tensor) -> Tensor:
        softmax, self._weights = self._weights[0], []
        values = values.expand(*output.shape[:-2], -1, -1)  # heads may share their values
        call = Call(
            values,
            output,
            lambda x: weights[..., x if isinstance(x, slice) else x.to(weights.device), :],
        )
        was_folded = softmax.ndim == 4 and softmax.shape[:2].numel() == len(output)
        return self._show(call, softmax.size(1) if was_folded else 1)

    def _show_einsum(self, output: Tensor, equation: Any, *operands: Any) -> Tensor:
        """Put the axes in the order of a plain product, and the output back in its own."""
        operands = tuple(operands[0]) if len(operands) == 1 else operands
        if len(operands) != 2 or "->" not in str(equation):
            return output
        *inputs, result = re.split(",|->", equation.replace(" ", ""))
        if self._is_weights(operands[1]):
            inputs, operands = inputs[::-1], operands[::-1]
        weights, values = operands
        if not self._is_weights(weights):
            return output
        hidden = "0123456789"[: weights.ndim - len(inputs[0].replace("...", ""))]
        of_weights, of_values, result = (x.replace("...", hidden) for x in (*inputs, result))
        key, batch = of_weights[self._key_axis], [x for x in of_weights if x in of_values]
        queries, channels = {*of_weights} - {*of_values}, {*of_values} - {*of_weights}
        if key not in batch or len(queries) != 1 or len(channels) != 1:
            return output
        batch.remove(key)
        order = [*batch, *queries, *channels]
        if sorted(order) != sorted(result):
            return output
        shown = self._show_product(
            weights.permute([of_weights.index(x) for x in (*batch, *queries, key)]),
            values.permute([of_values.index(x) for x in (*batch, key, *channels)]),
            output.permute([result.index(x) for x in order]),
        )
        return shown.permute([order.index(x) for x in result])

    def _show(self, call: Call, heads: int = 1) -> Tensor:
        """`heads` is how many of them a call with three axes has folded into its batch."""
        shape = call.output.shape
        if len(shape) == 3:
            weights = call.weights
            call = Call(call.values[:, None], call.output[:, None], lambda x: weights(x)[:, None])
            call = call.with_heads(heads)
        if call.output.ndim != 4 or call.values.shape[:2] != call.output.shape[:2]:
            raise Unreadable(f"layer {self.calls} attends in the shape {[*shape]}")
        self.calls += 1
        edited = self._visit(self.calls - 1, call)
        output = call.output if edited is None else edited
        return output if output.shape == shape else output.reshape(shape)


def _at_least_float32(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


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
    """Describe a call of the fused kernel, from its output and its own arguments."""
    if enable_gqa:
        key, value = (x.repeat_interleave(query.size(-3) // x.size(-3), -3) for x in (key, value))
    value = value.expand(*output.shape[:-2], -1, -1)
    shape = query.size(-2), key.size(-2)

    def weights(rows: Rows) -> Tensor:
        rows = rows.to(key.device) if isinstance(rows, Tensor) else rows
        asking, asked = map(_at_least_float32, (query[..., rows, :], key))
        scores = asking * (query.size(-1) ** -0.5 if scale is None else scale) @ asked.mT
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
