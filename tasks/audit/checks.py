"""What is made sure of, on each model, before the long work.

Each check takes a batch of two examples, and the second of them alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from ..core.errors import InputError, SdcError, describe
from .batch import Batch
from .edits import Editor
from .maps import read_attention
from .model import Model
from .settings import ATTENTION, ATTRIBUTIONS, NEED_HEAD

TOLERANCE = 1e-3  # of the largest value


@contextmanager
def blaming(name: str, fault: str) -> Iterator[None]:
    try:
        yield
    except SdcError:
        raise
    except Exception as error:  # the user's own code or config may raise anything
        cause = " ".join(describe(error).split())[:300]
        raise InputError(f"{name}: {fault} ({cause}).") from error


@torch.no_grad()
def check_passes(model: Model, pair: Batch, second: Batch, inputs: str) -> None:
    with blaming(model.name, f"fails on {inputs}"):
        run = pair.shortened().ready(model)
        first, again, alone = run(), run(), second.ready(model)()
    _agree(model, first, again, "two passes over the same input differ, or are not finite")
    _agree(model, first[1:], alone, "an example's output depends on the others in its batch")


@torch.no_grad()
def check_probe(model: Model, pair: Batch, second: Batch) -> None:
    pair, second = pair.shortened(), second.shortened()
    run = pair.ready(model)
    plain = run()
    both = read_attention(run, pair)
    alone = read_attention(second.ready(model), second)
    _agree(model, plain, both.output, "its output changes while its attention is read")
    _agree(model, both.heads[1:], alone.heads, "its attention is not batched example by example")
    nothing, last = torch.zeros_like(pair.evidence), len(pair.layers) - 1
    unedited = Editor(model.module, run, pair).blocking(nothing, last, None)
    _agree(model, plain, unedited, "its blocks do more than return their outputs")


def choose_maps(
    model: Model, asked: Sequence[str] | None, usual: Sequence[str], lacking: Mapping[str, str]
) -> list[str]:
    """`lacking` are the maps that this model cannot have, each with the cause."""
    if not model.has_head:
        lacking = dict.fromkeys(NEED_HEAD, "that needs a head of classes") | {**lacking}
    for name in (x for x in asked or () if x in lacking):
        others = ", ".join(x for x in (*ATTENTION, *ATTRIBUTIONS) if x not in lacking)
        cause = f"has no map {name}, since {lacking[name]}. Choose from: {others}"
        raise InputError(f"{model.name}: {cause}.")
    return [*dict.fromkeys(asked or (x for x in usual if x not in lacking))]


def _agree(model: Model, first: Tensor, second: Tensor, fault: str) -> None:
    """The first may have padding at the end of each axis."""
    first = first[tuple(map(slice, second.shape))]
    first, second = (x.masked_fill(x.isneginf(), 0) for x in (first, second))
    if not (first - second).abs().max() <= TOLERANCE * first.abs().max():
        raise InputError(f"{model.name}: cannot be audited, since {fault}.")
