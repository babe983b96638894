"""What is made sure of, on each model, before the long work.

Each check takes a batch of two examples, and the second of them alone.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from ...models.shared.probe import Unreadable
from ..core.errors import InputError, SdcError, describe
from .batch import Batch
from .edits import Editor
from .methods import Need
from .model import Model
from .placement import OutOfMemory, is_out_of_memory, is_quantised
from .trace import trace_attention


@contextmanager
def naming_lack_of_memory(name: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        advice = "Try shorter or smaller inputs, fewer --maps, or --dtype bfloat16"
        raise OutOfMemory(
            f"{name}: there is too little memory, even for one example. {advice}."
        ) from error


@contextmanager
def blaming(name: str, fault: str) -> Iterator[None]:
    try:
        with naming_lack_of_memory(name):
            yield
    except SdcError:
        raise
    except Exception as error:  # the user's own code or config may raise anything
        cause = " ".join(describe(error).split())[:300]
        raise InputError(f"{name}: {fault} ({cause}).") from error


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Its warnings are about how we call it, which the user can do nothing about."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def require(*modules: str) -> None:
    if missing := [module for module in modules if not find_spec(module)]:
        install = "Install with: pip install 'sdc-bench[audit]'"
        raise InputError(f"this audit needs {', '.join(missing)}. {install}")


@torch.no_grad()
def check_passes(model: Model, pair: Batch, second: Batch, inputs: str) -> None:
    with blaming(model.name, f"fails on {inputs}"):
        run = pair.shortened().bind(model)
        first, again, alone = run(), run(), second.bind(model)()
    refusal = f"{model.name}: cannot be audited, since"
    if not agree(model, first, again):
        raise InputError(f"{refusal} two passes over the same input differ, or are not finite.")
    if not agree(model, first[1:], alone):
        raise InputError(f"{refusal} an example's output depends on the others in its batch.")


@torch.no_grad()
def check_probe(model: Model, pair: Batch, second: Batch) -> None:
    """Raise `Unreadable` unless the attention can be read and edited as the layers say."""
    pair, second = pair.shortened(), second.shortened()
    run = pair.bind(model)
    plain, both = run(), trace_attention(run, pair)
    if not agree(model, plain, both.output):
        raise Unreadable("its output changes while its attention is read")
    if not agree(model, both.heads[-1:], trace_attention(second.bind(model), second).heads):
        raise Unreadable("its attention is not batched example by example")
    nothing, last = torch.zeros_like(pair.evidence), pair.layers[-1].number
    if not agree(model, plain, Editor(model.module, run, pair).blocking(nothing, last, None)):
        raise Unreadable("its blocks do more than return their outputs")


@torch.enable_grad()
def has_gradients(model: Model, batch: Batch) -> bool:
    """Say whether the batch's inputs give its own output, with a gradient."""
    try:
        inputs = batch.inputs(model).detach().requires_grad_()
        with _refusing_cuts(model):
            output = batch.run_on(model, inputs)
            torch.autograd.grad(output.nan_to_num(neginf=0).sum(), inputs)
    except Exception as error:  # the model's own code may raise anything
        if is_out_of_memory(error):
            raise
        return False
    return agree(model, output.detach(), batch.bind(model)())


def without_gradients(model: Model, cause: str) -> dict[Need, str]:
    """Say what a model lacks whose inputs have no gradient."""
    if not model.is_quantised:
        return {Need.GRADIENTS: cause}
    cause = "its quantised layers give no gradient"
    return dict.fromkeys((Need.GRADIENTS, Need.BACKWARD, Need.GRID), cause)


@contextmanager
def _refusing_cuts(model: Model) -> Iterator[None]:
    """A quantised layer may cut the gradient, which then flows on by the skip connections alone."""

    def check(_: object, inputs: tuple[Any, ...], output: object) -> None:
        has_gradient = any(isinstance(x, Tensor) and x.requires_grad for x in inputs[:1])
        if has_gradient and isinstance(output, Tensor):
            kind = type(output.grad_fn).__name__
            if not output.requires_grad or "NotImplemented" in kind or "CppFunction" in kind:
                raise RuntimeError("no gradient")

    with ExitStack() as hooks:
        for part in model.module.modules() if model.is_quantised else ():
            if is_quantised(part):
                hooks.enter_context(part.register_forward_hook(check))
        yield


def agree(model: Model, first: Tensor, second: Tensor) -> bool:
    """The first may have padding at the end of each axis."""
    first = first[tuple(map(slice, second.shape))]
    first, second = (x.masked_fill(x.isneginf(), 0) for x in (first, second))
    return bool((first - second).abs().max() <= model.tolerance * first.abs().max())
