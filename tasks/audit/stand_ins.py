"""Skip a part of the model whose output is known already, and hand on that output in its place."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import fields, is_dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

Outputs = Mapping[nn.Module, Any]


def map_tensors(value: Any, change: Callable[[Tensor], Tensor]) -> Any:
    """Change each tensor, however it is nested in dataclasses, dicts, lists and tuples."""
    if is_dataclass(value) and not isinstance(value, type):
        own = {x.name: getattr(value, x.name) for x in fields(value)}
        return replace(value, **map_tensors(own, change))
    if isinstance(value, dict):
        return {key: map_tensors(x, change) for key, x in value.items()}
    if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
        return type(value)(map_tensors(x, change) for x in value)
    return change(value) if isinstance(value, Tensor) else value


@torch.no_grad()
def record(modules: Iterable[nn.Module], run: Callable[[], object]) -> Outputs:
    """Give what each of those modules returns during the run."""
    outputs = {}

    def keep(module: nn.Module, _: object, output: object) -> None:
        outputs[module] = output

    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(keep, prepend=True))
        run()
    return outputs


@contextmanager
def standing_in(outputs: Outputs, give: Callable[[Any], Any] = copy.deepcopy) -> Iterator[None]:
    """Each module returns `give` of its output. A copy is safe from code that works in place."""
    with ExitStack() as restore:
        for module, output in outputs.items():
            if "forward" in vars(module):
                restore.callback(setattr, module, "forward", module.forward)
            else:
                restore.callback(delattr, module, "forward")
            module.forward = lambda *_, known=output, **__: give(known)
        yield
