"""Weights for the heads whose attention follows late blocks, and the file that keeps them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..core.counts import counted
from ..core.errors import InputError, describe
from ..core.files import check_version, dump_json, read_limited, write_whole
from ..core.names import shown_name
from ..datasets.documents import check_tree, read_tree
from .citing import Cited, groups_of
from .model import Model, weights_digest
from .work import Head

KEPT = 8  # heads. On 45 prompts, regressions over all of them cited worse than these few
LEAST_PROMPTS, FOLDS, MAX_BYTES = 4, 5, 2**20


@dataclass(frozen=True, kw_only=True)
class FittedHeads:
    model: str
    revision: str | None
    digest: str  # of the model's weights
    prompts: int
    agreement: float | None  # how often held-out statements got late blocks' first citation
    heads: list[Head]

    @classmethod
    def read(cls, name: str | Path) -> Self:
        try:
            read_limited(file := Path(name).expanduser(), MAX_BYTES)
        except OSError as error:
            raise InputError(describe(error)) from error
        tree = read_tree(file)
        if not isinstance(tree, dict) or "digest" not in tree:
            raise InputError(f"{file}: is not a file of heads, as `sdc cite --fit` saves one.")
        check_version(tree.pop("version", None), file)
        found = check_tree(tree, cls, file)
        if not found.heads or not all(math.isfinite(x.weight) for x in found.heads):
            raise InputError(f"{file}: heads: there must be some, each with a finite weight.")
        return found

    def save(self, file: Path) -> None:
        check_may_save(file)
        document: dict[str, Any] = vars(self) | {"heads": [x._asdict() for x in self.heads]}
        write_whole(file, dump_json(document))

    def check_model(self, model: Model, place: object) -> None:
        revisions = {self.revision, model.revision} - {None}
        if len(revisions) > 1 or self.digest != weights_digest(model):
            theirs = _named(self.model, self.revision or self.digest)
            ours = _named(shown_name(model.name), model.revision or weights_digest(model))
            raise InputError(
                f"{place}: these heads were fitted for {theirs}, and this model is {ours}. Fit its "
                "own with `sdc cite --fit`."
            )


def check_may_save(file: Path) -> None:
    """Only an earlier file of heads is replaced."""
    try:
        if file.exists():
            FittedHeads.read(file)
    except InputError as error:
        cause = "is not a file of heads, so it stays. Move it, or choose another name"
        raise InputError(f"{file}: {cause}.") from error


def fit(model: Model, cited: Sequence[Cited], place: str) -> FittedHeads:
    """`cited` are by late blocks, with every head's attention."""
    if len(cited) < LEAST_PROMPTS:
        raise InputError(
            f"{place}: has {counted(len(cited), 'usable prompt[s]')} with several sources. Fitting "
            "needs "
            f"{LEAST_PROMPTS}, and is best with about 50."
        )
    if not (heads := _best_heads(cited)):
        raise InputError(f"{place}: no head follows the sources that these answers depend on.")
    folds, agreed = groups_of(cited) % FOLDS, []
    for fold in np.unique(folds) if folds.any() else ():
        own = _best_heads([x for x, y in zip(cited, folds, strict=True) if y != fold])
        for measured in (x.measured for x, y in zip(cited, folds, strict=True) if y == fold):
            scores = np.zeros_like(measured.scores)
            scores += sum(x.weight * measured.attention[x.layer, x.head] for x in own)
            agreed += [*(scores.argmax(1) == measured.scores.argmax(1))]
    return FittedHeads(
        model=shown_name(model.name),
        revision=model.revision,
        digest=weights_digest(model),
        prompts=len(cited),
        agreement=float(np.mean(agreed)) if agreed else None,
        heads=heads,
    )


def _best_heads(cited: Sequence[Cited]) -> list[Head]:
    """Weigh the best heads by how their attention correlates with the scores, over the sources."""
    products = squares = np.zeros(cited[0].measured.attention.shape[:2])
    for measured in (x.measured for x in cited):
        # Squares play down small scores, which are mostly noise. So does the floor of 1.
        wanted = np.square(measured.scores.clip(min=0), dtype=float)
        wanted /= wanted.sum(1, keepdims=True).clip(min=1)
        attention = measured.attention - measured.attention.mean(-1, keepdims=True)
        products = products + (attention * wanted).sum((2, 3))
        squares = squares + np.square(attention).sum((2, 3))
    fits = (products / np.sqrt(squares).clip(min=1e-12)).ravel()
    best = [x for x in np.argsort(-fits, kind="stable")[:KEPT].tolist() if fits[x] > 0]
    weights, width = (fits[best] / fits[best].sum()).tolist(), cited[0].measured.attention.shape[1]
    return [Head(x // width, x % width, round(y, 6)) for x, y in zip(best, weights, strict=True)]


def _named(name: str, revision: str) -> str:
    return f"{name} at revision {revision[:16]}"
