"""The audit of a model of pictures, from its first check to its verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import IO, Any

import numpy as np
import pandas as pd
import torch

from ..core.errors import InputError
from ..datasets.evidence import evidence_from_mask
from ..datasets.maps.examples import Examples
from ..datasets.maps.masks import Marked, spread_over
from ..datasets.marked_pictures import MarkedPictures
from ..metrics.judge import CANNOT_TELL
from ..metrics.map_sets import Judged, Map, Progress, choosing_part, judge_chosen
from . import costs
from .checks import choose_maps, examine
from .maps import OWN
from .model import Model
from .sweep import Spool, Subject, Sweep
from .views import VIEWS, Framing, Views, choose_others

CONFIRMED = 10  # heads, those with the largest effects either way
SEARCHED = 200  # examples, of which some must show evidence
_NO_HEAD = "The model has no head of classes, so it gives no answer."
_CENTRED = (
    "The evidence lies in much the same place in these pictures, so place can hardly be beaten. "
    "Use --view corner or --view mosaic, which can tell."
)


@dataclass(frozen=True, kw_only=True)
class Plan:
    view: str
    maps: Sequence[str]  # or none, for the usual ones
    curves: bool
    device: torch.device


def audit_pictures(
    model: Model, pictures: MarkedPictures, plan: Plan, scratch: IO[bytes], progress: Progress
) -> tuple[Examples, Judged]:
    """The maps stay in `scratch`, for as long as the report needs them."""
    count, framing = len(pictures.names), Framing(model.transform, pictures.read(0)[0])
    whole = Views("whole", pictures, framing)
    if not torch.equal(whole[0].pixels, whole[0].pixels):
        raise InputError("transform: gives another result each time. Leave out its random steps.")
    pair = torch.stack([whole[0].pixels, whole[1].pixels]).to(plan.device)
    model, layout, unreadable = examine(model, pair)
    names = choose_maps(model, unreadable, plan.maps)
    if plan.curves and not model.has_head:
        raise InputError(f"{model.name}: has no head of classes, which --curves needs.")
    labelled = _labelled_classes(model, pictures, pair)
    subject = Subject(model=model, layout=layout, views=whole, device=plan.device)
    subject, wanted = _with_view(subject, plan.view, labelled, progress)
    examples = _as_examples(subject)
    if not any(examples.evidence(x).on(layout.grid).any() for x in spread_over(count, SEARCHED)):
        raise InputError(f"{pictures.place}: no evidence lies in what the model is shown.")

    choosing = choosing_part(examples.groups)
    sweep = Sweep(subject, names, wanted, Spool(scratch, count, layout.grid))
    sweep.run(choosing, progress)
    sample = costs.choose_sample(sweep, choosing) if model.has_head else np.arange(0)
    curves = costs.measure_curves(sweep, sample, progress) if plan.curves else {}
    heads = sweep.heads().assign(map=model.name)
    leading = heads["effect"].dropna().abs().nlargest(CONFIRMED).index
    measured, heads.loc[leading, "effect_exact"] = costs.measure_costs(
        sweep, sample, [layout.heads[x] for x in leading], progress
    )
    judged = judge_chosen(examples, _as_maps(sweep, measured, curves), heads, progress)

    for entry in judged.summary["maps"].values():
        reasons = entry["reasons"]
        if plan.view == "whole":
            reasons |= {key: _CENTRED for key, x in reasons.items() if x == CANNOT_TELL["place"]}
        reasons |= {} if model.has_head else {"used": _NO_HEAD}
    summary = {
        "model": model.name,
        "revision": model.revision,
        "data": pictures.place,
        "view": plan.view,
        "accuracy": float((sweep.top == labelled).mean()) if labelled.min() >= 0 else None,
        "sample": len(sample),
        **judged.summary,
        "notes": [*pictures.notes, *_notes(sweep, labelled, unreadable, len(sample))],
    }
    if curves:
        summary["curves"] = _mean_curves(sweep, curves)
    return examples, judged._replace(summary=summary, scores=_with_classes(judged.scores, sweep))


def _labelled_classes(model: Model, pictures: MarkedPictures, pixels: torch.Tensor) -> np.ndarray:
    """Each label's class, or -1 if the model does not know it."""
    if pictures.labels is None or not model.has_head:
        return np.full(len(pictures.names), -1)
    known, count = model.find_classes(pictures.labels), model(pixels).size(1)
    for label in (x for x, index in known.items() if not 0 <= index < count):
        raise InputError(f"{pictures.place}: has the label {label}, and the model {count} classes.")
    return np.array([known.get(label, -1) for label in pictures.labels])


def _with_view(
    subject: Subject, kind: str, labelled: np.ndarray, progress: Progress
) -> tuple[Subject, np.ndarray]:
    """Also the class to explain. In a mosaic it is that of the picture alone."""
    views, wanted = replace(subject.views, kind=kind), labelled
    if kind == "mosaic":
        labels = views.pictures.labels
        kinds = [] if labels is None else [pd.factorize(np.array(labels, object))[0]]
        if subject.model.has_head:
            batches = subject.batches(np.arange(len(labelled)), "each picture alone", progress)
            kinds.append(np.concatenate([subject.model(x.pixels).argmax(1).cpu() for x in batches]))
            wanted = np.where(labelled < 0, kinds[-1], labelled)
        views = replace(views, others=choose_others(kinds, views.pictures.place))
    return replace(subject, views=views), wanted


def _as_examples(subject: Subject) -> Examples:
    """The judge sees what the model saw."""
    view, (height, width) = lru_cache(1)(subject.views.__getitem__), subject.layout.extent_hw

    def evidence(example: int) -> Marked:
        shares = view(example).evidence[:height, :width]
        return Marked(shares.shape, partial(evidence_from_mask, shares))

    def picture(example: int, _: Marked) -> np.ndarray:
        return view(example).pixels[:, :height, :width].permute(1, 2, 0).numpy()

    names = subject.views.pictures.names
    groups = np.arange(len(names))
    return Examples(names=names, maps={}, evidence=evidence, groups=groups, picture=picture)


def _as_maps(sweep: Sweep, measured: costs.Measured, curves: Any) -> dict[str, Map]:
    maps, spool = {}, sweep.spool
    for name in sweep.made:
        about: dict[str, Any] = {"edit": "block" if name in OWN else "removal"}
        if name == "best-head":
            about["layer"], about["head"] = sweep.subject.layout.heads[sweep.best[0] or 0]
        areas = {k: np.trapezoid(x, costs.SHARES) for k, x in curves.get(name, {}).items()}
        maps[name] = Map(
            read=partial(spool.read, name),
            scored=spool.has(name),
            about=about,
            untrained=partial(spool.read, f"untrained {name}"),
            measured=dict(measured.get(name, {})) | areas,
        )
    if not maps:
        name = sweep.subject.model.name
        raise InputError(f"{name}: every map is all zero or not finite, so none can be scored.")
    return maps


def _mean_curves(sweep: Sweep, curves: Any) -> dict[str, Any]:
    means = {}
    for name, own in curves.items():
        rows = ~np.isnan(own["deletion"][:, 0]) & (name == costs.RANDOM or sweep.spool.has(name))
        if rows.any():
            means[name] = {kind: x[rows].mean(0).tolist() for kind, x in own.items()}
    return means


def _with_classes(scores: pd.DataFrame, sweep: Sweep) -> pd.DataFrame:
    labels, model, ids = sweep.subject.views.pictures.labels, sweep.subject.model, scores["id"]
    columns: dict[str, Any] = {} if labels is None else {"label": [str(labels[x]) for x in ids]}
    if model.has_head:
        names = dict(enumerate(x.partition(",")[0] for x in model.classes))
        for column, classes in (("explained", sweep.classes), ("prediction", sweep.top)):
            columns[column] = [names.get(x, str(x)) for x in classes[ids]]
    return scores.assign(**columns)


def _notes(sweep: Sweep, labelled: np.ndarray, unreadable: str | None, sample: int) -> list[str]:
    subject, unknown = sweep.subject, int((labelled < 0).sum())
    notes = [
        VIEWS[subject.views.kind],
        "The segments are {}×{} cells.".format(*subject.layout.grid),
    ]
    if unreadable:
        notes.append(f"The model gets attribution maps alone, since {unreadable}.")
    elif (special := sweep.heads().query("layer == layer.max()")["special"].mean()) > 0.001:
        notes.append(
            f"The last layer has {special:.1%} of its weight on tokens that are no segments, such "
            "as CLS. Mass is a share of the rest."
        )
    if lacking := int((~sweep.has_evidence).sum()):
        notes.append(f"{lacking:,} example(s) have no evidence in view, and are not scored.")
    for name, count in ((k, x) for k, x in sweep.blank.items() if x):
        notes.append(f"{name}: {count:,} map(s) are all zero or not finite, and are not scored.")
    if not subject.model.has_head:
        return [*notes, f"{_NO_HEAD} It has no gradient maps and no effects."]
    if unknown:
        notes.append(
            f"{unknown:,} of {len(labelled):,} examples have no label that the model knows. Its "
            "own top class was used for those, and there is no accuracy."
        )
    return [*notes, f"Edits of the attention or of the picture ran on {sample} of the examples."]
