"""An audit from its first slice to its verdicts, with notes on what was and was not scored."""

from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..metrics.intervals import Measurement
from ..metrics.judge import CANNOT_TELL
from ..metrics.map_sets import Judged, Map, Progress, judge_chosen
from .settings import OWN, Options
from .slices import RANDOM, SHARES, Runner
from .subject import Subject
from .sweep import Sweep

CURVES = ("deletion", "insertion")
_NO_HEAD = "The model has no head of classes, so it gives no answer."


def judge_subject(
    subject: Subject, runner: Runner, options: Options, scratch: IO[bytes], progress: Progress
) -> Judged:
    """The maps stay in `scratch`, for as long as the report needs them."""
    model, sweep = subject.model, Sweep(subject, runner, scratch, progress)
    curves = options.curves
    if curves and not model.has_head:
        raise InputError(f"{model.name}: has no head of classes, which --curves needs.")
    heads = sweep.read_maps().assign(map=model.name)
    if not sweep.made:
        raise InputError(f"{model.name}: every map is all zero or not finite, so none is scored.")
    sample = sweep.choose_sample(options.sample) if model.has_head else np.arange(0)
    heads = sweep.measure_costs(sample, heads, curves)
    judged = judge_chosen(
        subject.examples, {x: _as_map(sweep, x) for x in sweep.made}, heads, progress
    )

    remedies = {CANNOT_TELL[rival]: text for rival, text in subject.remedies.items()}
    for entry in judged.summary["maps"].values():
        entry["reasons"] = {key: remedies.get(x, x) for key, x in entry["reasons"].items()}
        entry["reasons"] |= {} if model.has_head else {"used": _NO_HEAD}
    answers = _answers(sweep)
    summary = {
        "model": model.name,
        "revision": model.revision,
        "kind": model.kind,
        **subject.about,
        "accuracy": float(answers["right"].mean()) if subject.answered.all() else None,
        "score": _mean_score(answers, subject.examples.groups) if model.has_head else None,
        "sample": len(sample),
        **judged.summary,
        "notes": [*judged.summary["notes"], *_notes(sweep, heads, len(sample))],
    }
    if curves:
        summary["curves"] = _mean_curves(sweep)
    return judged._replace(summary=summary, scores=judged.scores.join(answers, on="id"))


def _as_map(sweep: Sweep, name: str) -> Map:
    about: dict[str, Any] = {"edit": "block" if name in OWN else "removal"}
    if name == "best-head":
        about["layer"], about["head"] = sweep.head_of(name)
    measured = {}
    for (_, column), found in (x for x in sweep.costs.items() if x[0][0] == name):
        values = np.array([*found.values()], float)
        measured[column] = np.full(sweep.count, np.nan)
        measured[column][[*found]] = np.trapezoid(values, SHARES) if column in CURVES else values
    return Map(
        read=partial(sweep.spool.read, name),
        scored=sweep.spool.has(name),
        about=about,
        untrained=partial(sweep.spool.read, f"untrained {name}"),
        measured=dict(sorted(measured.items())),
    )


def _answers(sweep: Sweep) -> pd.DataFrame:
    """A row for each example."""
    subject, every = sweep.subject, range(sweep.count)
    table = pd.DataFrame(subject.examples.columns, every)
    if not subject.model.has_head:
        return table
    for column in ("explained", "prediction"):
        table[column] = [subject.spell(x, sweep.answers[column][x]) for x in every]
    if subject.model.kind in ("causal", "encoder-decoder"):  # it ends at its first wrong token
        table.loc[table["prediction"] != table["explained"], "prediction"] += "…"
    right, score = (pd.Series(sweep.answers[x], dtype=float) for x in ("right", "score"))
    return table.assign(right=right.sort_index().where(subject.answered), score=score)


def _mean_score(answers: pd.DataFrame, groups: np.ndarray) -> dict[str, Any]:
    return Measurement.of(answers.assign(seed=0, group=groups), "score").estimate()


def _mean_curves(sweep: Sweep) -> dict[str, Any]:
    means: dict[str, Any] = {}
    for name in (*sweep.made, RANDOM):
        for kind in CURVES:
            found = sweep.costs[name, kind].items()
            if own := [x for n, x in found if name == RANDOM or sweep.spool.has(name)[n]]:
                means.setdefault(name, {})[kind] = np.mean(own, 0).tolist()
    return means


def _notes(sweep: Sweep, heads: pd.DataFrame, sample: int) -> Iterator[str]:
    if (special := heads.query("layer == layer.max()")["special"].mean()) > 0.001:
        yield (
            f"The last layer has {special:.1%} of its weight on tokens that are no segments. Mass "
            "is a share of the rest."
        )
    if lacking := sweep.lacking_evidence:
        yield f"{lacking:,} example(s) have no evidence in view, and are not scored."
    for name, count in sweep.blank.items():
        yield f"{name}: {count:,} map(s) are all zero or not finite, and are not scored."
    if not sweep.subject.model.has_head:
        yield f"{_NO_HEAD} It has no gradient maps and no effects."
        return
    if unknown := int((~sweep.subject.answered).sum()):
        yield (
            f"{unknown:,} of {sweep.count:,} examples have no label or answer that the model "
            "knows. Its own top class was used for those, and there is no accuracy."
        )
    yield f"Edits of the attention or of the input ran on {sample} of the examples."
