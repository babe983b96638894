"""Most of an audit's passes only need to be right on average. A CPU may run those in bfloat16.

They are the passes of the untrained models, and those on edited inputs. The model's own maps, its
answers and the effects of its heads are never among them.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from .model import Model

LEAST_PARAMETERS = 2**21  # a smaller model gains nothing
PLAIN_UP_TO = 2**24  # weights of attention in one call


def may_gain(model: Model) -> bool:
    has_instructions = any(torch.cpu.get_capabilities().get(x) for x in ("avx512_bf16", "amx_bf16"))
    is_plain = not (model.stays or isinstance(model.module, torch.jit.ScriptModule))
    is_on_a_cpu = model.device.type == "cpu" and model.dtype == torch.float32
    return has_instructions and is_plain and is_on_a_cpu and model.parameters >= LEAST_PARAMETERS


@contextmanager
def in_bfloat16(model: Model) -> Iterator[None]:
    """Only the model's own layers round. Whatever we work out from them is in float32."""
    rounding = _Rounding(model.module)

    def count(step: int, *_: object) -> None:
        rounding.depth += step

    with ExitStack() as hooks, rounding:
        for part in (model.module, *model.module.children()):  # a task may run one tower alone
            hooks.enter_context(part.register_forward_pre_hook(partial(count, 1)))
            hooks.enter_context(part.register_forward_hook(partial(count, -1), always_call=True))
        yield


class _Rounding(TorchFunctionMode):
    """It keeps a rounded copy of each weight while it lasts, and hands on float32."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.depth, self._rounded = 0, dict[int, Tensor]()
        # GPT-2's logits lie near -100, where bfloat16 counts in halves.
        self._last = [x.weight for x in module.modules() if isinstance(x, nn.Linear)][-1:]

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if not self.depth:
            return func(*args, **kwargs)
        if func is functional.scaled_dot_product_attention:
            return _attend(*args, **kwargs)
        is_product = func in (functional.linear, torch.addmm, torch.conv1d, torch.conv2d)
        if not is_product or kwargs or any(x is y for x in self._last for y in args):
            return func(*args, **kwargs)
        return func(*map(self._round, args)).float()

    def _round(self, value: Any) -> Any:
        if not isinstance(value, nn.Parameter):
            return value.bfloat16() if isinstance(value, Tensor) else value
        if id(value) not in self._rounded:
            self._rounded[id(value)] = value.bfloat16()
        return self._rounded[id(value)]


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    *more: Any,
    **options: Any,
) -> Tensor:
    """Two plain products take half the time of the fused kernel, which keeps the rarer cases."""
    is_rare = any((*more, *(x for name, x in options.items() if name != "scale")))
    is_rare |= attn_mask is not None and attn_mask.dtype != torch.bool
    if is_rare or query[..., 0].numel() * key.size(-2) > PLAIN_UP_TO:
        return functional.scaled_dot_product_attention(
            query, key, value, attn_mask, *more, **options
        )
    scaled = query * (options.get("scale") or query.size(-1) ** -0.5)
    scores = scaled.bfloat16() @ key.bfloat16().mT
    if attn_mask is not None:
        scores = scores + torch.where(attn_mask, 0, -1e30).to(scores)
    return (scores.softmax(-1) @ value.bfloat16()).float()
