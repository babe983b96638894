"""What is made sure of, on each model, before the long work."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ..core.errors import InputError, SdcError, describe, unknown
from .attributions import find_features
from .edits import Editor
from .layout import Layout, find_layout
from .loading import require
from .maps import ATTENTION, ATTRIBUTIONS, NEED_HEAD, read_attention
from .model import Model
from .probe import Unreadable

TOLERANCE = 1e-3  # of the largest value


def check_names(names: Sequence[str]) -> None:
    for name in (x for x in names if x not in (*ATTENTION, *ATTRIBUTIONS)):
        raise InputError(f"--maps: {unknown('map', name, (*ATTENTION, *ATTRIBUTIONS))}")


def examine(model: Model, pixels: Tensor) -> tuple[Model, Layout, str | None]:
    """From two inputs: the model as it proves to be, its layout, and why it has no layers."""
    try:
        with torch.no_grad():
            first, again, alone = model(pixels), model(pixels), model(pixels[1:])
    except SdcError:
        raise
    except Exception as error:  # the user's own code may raise anything
        cause = " ".join(describe(error).split())[:300]
        raise InputError(f"{model.name}: fails on {[*pixels.shape]} ({cause}).") from error
    _agree(model, first, again, "two passes over the same pictures differ, or are not finite")
    _agree(model, first[1:], alone, "a picture's output depends on the others in its batch")
    model = replace(model, has_head=model.has_head and first.ndim == 2)
    try:
        layout = find_layout(model, pixels[:1])
    except Unreadable as cause:
        if not model.has_head:
            fault = f"has no map to judge: {cause}, and it has no head of classes"
            raise InputError(f"{model.name}: {fault}.") from cause
        return model, find_features(model, pixels[:1]), str(cause)
    both, single = (read_attention(model, layout, x, ()) for x in (pixels, pixels[1:]))
    _agree(model, first, both.output, "its output changes while its attention is read")
    _agree(model, both.heads[1:], single.heads, "its attention is not batched example by example")
    nothing, last = pixels.new_zeros(len(pixels), *layout.grid), len(layout.layers) - 1
    unedited = Editor(model, layout, pixels).blocking(nothing, last, None)
    _agree(model, first, unedited, "its blocks do more than return their outputs")
    return model, layout, None


def choose_maps(model: Model, unreadable: str | None, asked: Sequence[str]) -> list[str]:
    usual = ["grad-cam"] if unreadable else [*ATTENTION]
    names = [*dict.fromkeys(asked)] or [x for x in usual if model.has_head or x not in NEED_HEAD]
    for name in names:
        if unreadable and name in ATTENTION:
            others = f"Choose from: {', '.join(ATTRIBUTIONS)}."
            raise InputError(f"{model.name}: has no map {name}, since {unreadable}. {others}")
        if not model.has_head and name in NEED_HEAD:
            raise InputError(f"{model.name}: has no map {name}, which needs a head of classes.")
        if name in ATTRIBUTIONS:
            require("captum")
    return names


def _agree(model: Model, first: Tensor, second: Tensor, fault: str) -> None:
    if not (first - second).abs().max() <= TOLERANCE * first.abs().max():
        raise InputError(f"{model.name}: cannot be audited, since {fault}.")
