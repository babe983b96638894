"""An audit from its first slice to its verdicts, with notes on what was and was not scored."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import numpy as np
import pandas as pd

from ..core.counts import counted
from ..core.errors import InputError
from ..core.names import last_name
from ..metrics.intervals import Measurement
from ..metrics.map_sets import Judged, Map, judge_scores, score_maps
from ..metrics.verdicts import Findings
from .accuracy import describe_accuracy
from .collector import UNTRAINED_SEEDS, Collector
from .costs import NO_HEAD, Costs
from .methods import BUILT_IN, Need, choose_methods
from .queries import QuerySet
from .settings import PATHS, Options
from .shortcut import measure_shortcut
from .suspects import SEARCHED, find_suspects
from .task import Request


def judge_queries(queries: QuerySet, request: Request, scratch: IO[bytes]) -> Judged:
    """The maps stay in `scratch`, for as long as the caller needs them."""
    model, options, progress = queries.model, request.options, request.display.progress
    methods = choose_methods(model.name, request.methods, queries.lacking)
    if options.curves and not queries.gives_answers:
        raise InputError(f"{model.name}: has no head of classes, which --curves needs.")
    if no_untrained := model.lack_of_untrained():
        request.display.note(f"No map gets the verdict `learned`. {no_untrained}")
    collector = Collector(queries, methods, runner := request.runner_of(model), scratch, progress)
    heads = collector.read_maps().assign(map=model.name)
    if not collector.made:
        raise InputError(f"{model.name}: none of its maps is finite, so none is scored.")
    samples = collector.choose_samples(options.sample)
    if options.dtype is None:
        collector.try_rough_passes(samples[0], not no_untrained)
    maps = {name: _as_map(collector, name) for name in collector.made}
    if no_untrained:
        maps = {name: x._replace(untrained=None) for name, x in maps.items()}
    else:
        collector.read_untrained_maps(samples[0])
    tables, rivals, notes = score_maps(queries.examples, maps, progress)
    costs = Costs(collector, samples)
    if queries.gives_answers:
        costs.measure(heads, rivals[max(maps, key=lambda x: len(tables[x]))], options.curves)
    for name, own in costs.tables.items():
        tables[name] = tables[name].set_index("id").join(own, how="outer").reset_index(names="id")
    trials = {name: costs.trial(name, no_untrained) for name in maps}
    judged = judge_scores(queries.examples, maps, tables, notes, trials)
    shortcut, answers = measure_shortcut(collector, samples), _answers(collector)
    answers = answers if shortcut.by_example is None else answers.join(shortcut.by_example)
    suspects = None
    if queries.regions:
        searched = samples[0][: SEARCHED // 2 if shortcut.verdict.word == "no" else SEARCHED]
        suspects = find_suspects(
            queries, searched.tolist(), runner, progress, is_rough=collector.is_rough
        )
    notes = _notes(collector, heads, len(samples[0]), costs.edited, no_untrained)
    summary = {
        "model": model.name,
        "revision": model.revision,
        **queries.about,
        "classifies": queries.classifies,
        **describe_accuracy(queries, answers),
        **(queries.conclude(heads) if queries.conclude else {}),
        "score": _mean_score(answers, queries.examples.groups) if queries.gives_answers else None,
        "sample": max(costs.edited, 0 if shortcut.by_example is None else len(shortcut.by_example)),
        **Findings({"shortcut": shortcut.verdict}).as_json(),
        "evidence_alone": shortcut.evidence_alone,
        "own_maps": [x for x in maps if collector.methods[x] not in BUILT_IN.values()],
        "suspect_groups": suspects.groups if suspects else [],
        **judged.summary,
        "notes": [*judged.summary["notes"], *notes],
        "options": _shown_options(options),
    }
    if options.curves:
        summary["curves"] = costs.curves
    scores = judged.scores.join(answers.drop(columns="on_top", errors="ignore"), on="id")
    return Judged(maps, scores, heads.join(costs.effects), summary, suspects and suspects.table)


def _shown_options(options: Options) -> dict[str, Any]:
    given = {x.name: getattr(options, x.name) for x in dataclasses.fields(Options)}
    return given | {x: last_name(given[x]) for x in PATHS if given.get(x)}


def _as_map(collector: Collector, name: str) -> Map:
    about: dict[str, Any] = {"method": collector.methods[name].about}
    if applied_by := collector.head_of(name):
        layer, head = applied_by
        about |= {"layer": layer} | ({} if head is None else {"head": head})
    read, untrained = partial(collector.spool.read, name), partial(collector.untrained, name)
    return Map(read, collector.spool.has(name), about, untrained)


def _answers(collector: Collector) -> pd.DataFrame:
    """Give a row for each example."""
    queries, every = collector.queries, range(collector.count)
    table = pd.DataFrame(queries.examples.columns, every)
    if not queries.gives_answers:
        return table
    predictions = [collector.predictions[x] for x in every]
    if queries.is_lone:
        return table.assign(score=[x.score for x in predictions])
    table = table.assign(
        explained=[queries.decode(n, x.explained) for n, x in enumerate(predictions)],
        prediction=[queries.decode(n, x.predicted) for n, x in enumerate(predictions)],
        right=[float(x.is_right) for x in predictions],
        on_top=[float(x.is_on_top) for x in predictions],
        score=[x.score for x in predictions],
    )
    table.loc[[len(x.predicted) < len(x.explained) for x in predictions], "prediction"] += "…"
    if queries.replies is not None:
        table = table.reindex(columns=[*dict.fromkeys([*table, *queries.replies])])
        table.loc[queries.replies.index, queries.replies.columns] = queries.replies
    return table.assign(right=table["right"].where(queries.answered))


def _mean_score(answers: pd.DataFrame, groups: np.ndarray) -> dict[str, Any]:
    return Measurement.of(answers.assign(seed=0, group=groups), "score").estimate()


def _notes(
    collector: Collector, heads: pd.DataFrame, sample: int, edited: int, no_untrained: str | None
) -> Iterator[str]:
    if (special := heads.query("layer == layer.max()")["special"].mean()) > 0.001:
        yield (
            f"The last layer has {special:.1%} of its weight on special tokens, such as a class "
            "token, or on the prompt around the example. That weight is left out of the mass."
        )
    if lacking := collector.lacking_evidence:
        yield counted(
            lacking, "example[s] [has|have] no evidence in view, and [is|are] not scored."
        )
    for name, count in collector.not_finite.items():
        yield f"{name}: {counted(count, 'map[s] [is|are] not finite, and [is|are]')} left out."
    if signed := [*+collector.signed]:
        yield f"{', '.join(signed)}: a segment whose weights sum to less than zero counts as zero."
    yield no_untrained or f"{UNTRAINED_SEEDS} untrained models ran on {sample} of the examples."
    if collector.is_rough:
        yield (
            "To save time, edited inputs ran in bfloat16, as did the untrained models if a check "
            "allowed it. --dtype float32 turns that off."
        )
    if not collector.queries.gives_answers:
        yield f"{NO_HEAD} It has no gradient maps and no effects."
        return
    needs = {name: collector.methods[name].needs for name in collector.made}
    blind = [k for k, x in needs.items() if Need.ATTENTION in x and Need.ANSWER not in x]
    if blind and collector.queries.classifies:
        yield (
            "Some maps are made without the classifier's output layer, so they cannot show a "
            f"shortcut that lies only in that layer: {', '.join(blind)}."
        )
    if not collector.queries.is_lone and (unknown := int((~collector.queries.answered).sum())):
        yield (
            f"{unknown:,} of {collector.count:,} examples have no label or answer that the model "
            "knows. Its own top class was used for those, and there is no accuracy."
        )
    more = f", and on up to {edited} where a verdict was unclear" * (edited > sample)
    yield f"Edits of the attention or of the input ran on {sample} of the examples{more}."
