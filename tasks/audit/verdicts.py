"""An audit from its first slice to its verdicts, with notes on what was and was not scored."""

from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..metrics.intervals import Measurement
from ..metrics.map_sets import Judged, Map, Progress, judge_scores, score_maps
from ..metrics.verdicts import Findings
from .accuracy import describe_accuracy
from .costs import NO_HEAD, Costs
from .settings import Options
from .shortcut import measure_shortcut
from .slices import Runner
from .subject import Subject
from .sweep import UNTRAINED_SEEDS, Sweep


def judge_subject(
    subject: Subject, runner: Runner, options: Options, scratch: IO[bytes], progress: Progress
) -> Judged:
    """The maps stay in `scratch`, for as long as the report needs them."""
    model, sweep = subject.model, Sweep(subject, runner, scratch, progress)
    if options.curves and not model.has_head:
        raise InputError(f"{model.name}: has no head of classes, which --curves needs.")
    heads = sweep.read_maps().assign(map=model.name)
    if not sweep.made:
        raise InputError(f"{model.name}: none of its maps is finite, so none is scored.")
    samples = sweep.choose_samples(options.sample)
    sweep.read_untrained_maps(samples[0])
    maps = {name: _as_map(sweep, name) for name in sweep.made}
    tables, rivals, notes = score_maps(subject.examples, maps, progress)
    costs = Costs(sweep, samples)
    if model.has_head:
        costs.measure(heads, rivals[max(maps, key=lambda x: len(tables[x]))], options.curves)
    for name, own in costs.tables.items():
        tables[name] = tables[name].set_index("id").join(own, how="outer").reset_index(names="id")
    trials = {name: costs.trial(name) for name in maps}
    judged = judge_scores(subject.examples, maps, tables, notes, trials)
    shortcut, answers = measure_shortcut(sweep, samples), _answers(sweep)
    summary = {
        "model": model.name,
        "revision": model.revision,
        "kind": model.kind,
        **subject.about,
        **describe_accuracy(subject, answers),
        "score": _mean_score(answers, subject.examples.groups) if model.has_head else None,
        "sample": max(costs.edited, shortcut.examples),
        **Findings({"shortcut": shortcut.verdict}).as_json(),
        "evidence_alone": shortcut.evidence_alone,
        **judged.summary,
        "notes": [*judged.summary["notes"], *_notes(sweep, heads, len(samples[0]), costs.edited)],
    }
    if options.curves:
        summary["curves"] = costs.curves
    scores = judged.scores.join(answers.drop(columns="on_top", errors="ignore"), on="id")
    return Judged(maps, scores, heads.join(costs.effects), summary)


def _as_map(sweep: Sweep, name: str) -> Map:
    about = {}
    if name == "best-head":
        about["layer"], about["head"] = sweep.head_of(name)
    read, untrained = partial(sweep.spool.read, name), partial(sweep.untrained, name)
    return Map(read, sweep.spool.has(name), about, untrained)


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
    table = table.assign(
        **{x: pd.Series(sweep.answers[x], dtype=float) for x in ("right", "on_top", "score")}
    )
    return table.assign(right=table["right"].where(subject.answered))


def _mean_score(answers: pd.DataFrame, groups: np.ndarray) -> dict[str, Any]:
    return Measurement.of(answers.assign(seed=0, group=groups), "score").estimate()


def _notes(sweep: Sweep, heads: pd.DataFrame, sample: int, edited: int) -> Iterator[str]:
    if (special := heads.query("layer == layer.max()")["special"].mean()) > 0.001:
        yield (
            f"The last layer has {special:.1%} of its weight on tokens that are no segments. Mass "
            "is a share of the rest."
        )
    if lacking := sweep.lacking_evidence:
        yield f"{lacking:,} example(s) have no evidence in view, and are not scored."
    for name, count in sweep.not_finite.items():
        yield f"{name}: {count:,} map(s) are not finite, and are left out."
    yield f"{UNTRAINED_SEEDS} untrained models ran on {sample} of the examples."
    if not sweep.subject.model.has_head:
        yield f"{NO_HEAD} It has no gradient maps and no effects."
        return
    if unknown := int((~sweep.subject.answered).sum()):
        yield (
            f"{unknown:,} of {sweep.count:,} examples have no label or answer that the model "
            "knows. Its own top class was used for those, and there is no accuracy."
        )
    more = f", and on up to {edited} where a verdict was unclear" * (edited > sample)
    yield f"Edits of the attention or of the input ran on {sample} of the examples{more}."
