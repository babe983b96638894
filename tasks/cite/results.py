"""Cite a set of prompts from start to end, and give the tables and the summary."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.counts import counted
from ..core.names import last_name, shown_name
from ..core.settings import LEAST_EXAMPLES
from ..datasets.marked_texts.sourced import Prompts
from ..metrics.map_sets import Progress
from .check import check_citations
from .citing import Cited, Citer, draw_sample
from .heads import FittedHeads
from .model import Model, Runner
from .settings import TASK, Options
from .verdicts import UNTRAINED_SEEDS, can_be_judged, judge_citations

LITTLE_SUPPORT = 0.2
LISTED_FAULTS = 1000


def cite_and_check(
    model: Model,
    given: Prompts,
    options: Options,
    fitted: FittedHeads | None,
    runner: Runner,
    progress: Progress,
) -> dict[str, Any]:
    """Give the summary, which also holds the tables under the stems of their files."""
    if fitted:
        fitted.check_model(model, options.heads)
    citer = Citer(model, given, options, fitted.heads if fitted else (), runner, progress)
    answered = citer.answer()
    cited = citer.cite(answered, checked=draw_sample(answered, options.check))
    check, judged = check_citations(cited), judge_citations(citer, cited, progress)
    tables = {
        "citations": pd.concat(map(_citations, cited), ignore_index=True),
        "statements": pd.DataFrame([row for x in cited for row in _statements(x)]),
        "sources": pd.DataFrame([row for x in cited for row in _sources(x)]),
        "answers": pd.DataFrame(map(_answer, cited)),
    }
    shown = {x.name: getattr(options, x.name) for x in dataclasses.fields(Options)}
    shown["heads"] = options.heads and last_name(options.heads)
    summary = {
        "task": TASK,
        "model": shown_name(model.name),
        "revision": model.revision,
        "data": shown_name(citer.given.place),
        "method": options.chosen_method,
        "options": shown,
        "n": len(cited),
        "left_out": len(citer.faults),
        "faults": [x._asdict() for x in citer.faults[:LISTED_FAULTS]],
        "little_support": LITTLE_SUPPORT,
        "check": check and dataclasses.asdict(check),
        "maps": {},
        "notes": [*citer.given.notes, *_notes(citer, cited)],
    }
    if judged:
        summary |= {key: judged.summary[key] for key in ("maps", "differences")}
        summary["notes"] += judged.summary["notes"]
        tables["scores"] = judged.scores.drop(columns="id").rename(columns={"name": "id"})
    return summary | tables


def _citations(cited: Cited) -> pd.DataFrame:
    """The copies of a source share its score. An empty source scores 0, and is ranked last."""
    prompt, measured = cited.answered.prompt, cited.measured
    copies = prompt.copies
    scores = np.where(copies < 0, 0, measured.scores[:, copies]).astype(float)
    falls = np.where(copies < 0, 0, measured.falls[:, copies]) if len(measured.falls) else np.nan
    statements, sources = np.indices(scores.shape)
    order = np.where(copies < 0, np.inf, -scores).argsort(1, kind="stable")
    columns = {"statement": statements, "source": sources, "score": scores}
    columns |= {"rank": order.argsort(1), "fall": np.full(scores.shape, falls, float)}
    return pd.DataFrame({"id": prompt.id} | {name: x.ravel() for name, x in columns.items()})


def _statements(cited: Cited) -> Iterator[dict[str, Any]]:
    one, measured = cited
    for number, (start, end) in enumerate(one.statements):
        yield {
            "id": one.prompt.id,
            "statement": number,
            "text": one.reply.answer[start:end],
            "start": start,
            "end": end,
            "support": float(measured.support[number]),
            "log_probability": float(measured.log_probability[number]),
        }


def _sources(cited: Cited) -> Iterator[dict[str, Any]]:
    prompt = cited.answered.prompt
    for number, text in enumerate(prompt.sources):
        yield {
            "id": prompt.id,
            "source": number,
            "text": text,
            "evidence": number in prompt.evidence,
        }


def _answer(cited: Cited) -> dict[str, Any]:
    prompt, reply = cited.answered.prompt, cited.answered.reply
    return {
        "id": prompt.id,
        "question": prompt.question or prompt.messages[-1].content,
        "answer": reply.answer,
        "thinking": reply.thinking,
        "generated": prompt.answer is None,
        "cut": cited.answered.is_cut,
    }


def _notes(citer: Citer, cited: Sequence[Cited]) -> Iterator[str]:
    answered = [x.answered for x in cited]
    remarks = {
        "[has|have] a generated answer that reached --max-new-tokens or the model's window": (
            x for x in answered if x.is_cut
        ),
        "[repeats|repeat] a source. Copies are hidden or deleted together, and share one score": (
            x for x in answered if (x.prompt.copies >= 0).sum() > x.tokens.source_count
        ),
        "[has|have] an empty source, which keeps its number and scores 0": (
            x for x in answered if x.prompt.copies.min() < 0
        ),
        "[has|have] one source, which is ranked first in any case. Go by the support": (
            x for x in answered if x.tokens.source_count == 1
        ),
        "[has|have] thinking, which is taken out before the answer is scored": (
            x for x in answered if x.reply.thinking
        ),
        "[has|have] sources and an answer of which the model does not know over 5% of the tokens": (
            x for x in answered if citer.prompter.unknown_share(x.tokens) > 0.05
        ),
    }
    for remark, these in remarks.items():
        if ids := [x.prompt.id for x in these]:
            yield (
                f"{counted(len(ids), f'prompt[s] {remark}')}."
                + f" The first has the id {ids[0]}." * (len(cited) > 1)
            )
    if (count := sum(map(can_be_judged, answered))) >= LEAST_EXAMPLES:
        sample = min(count, citer.options.check)
        untrained = f" {UNTRAINED_SEEDS} untrained models ran on {sample} of them." * bool(sample)
        yield f"{count:,} prompts have evidence among other sources, and are judged.{untrained}"
    elif len(cited) > 1 and any(x.prompt.evidence for x in answered):
        yield f"Verdicts need {LEAST_EXAMPLES} prompts that have evidence among other sources."
