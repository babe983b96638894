"""Do the citations hold? Each first citation is really deleted, as is every other source."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..datasets.marked_texts.words import find_words
from ..metrics.intervals import Estimate, Measurement, within
from ..metrics.judge import decide
from ..metrics.verdicts import Word
from .citing import Answered, Cited, groups_of

LEAST_LEAD = 0.1  # over a random source, as a share of the statement's loss
LEAST_SHARE = 0.75  # of exact deletion's fall
LEAST_GROUPS = 4  # fewer prompts that agree could do so by chance


@dataclass(frozen=True, kw_only=True)
class Choice:
    """What deleting the source that one rule ranks first does to a statement's log-probability."""

    fall: Estimate  # in nats
    share: Estimate  # of exact deletion's fall


@dataclass(frozen=True, kw_only=True)
class Check:
    holds: Word
    reason: str
    prompts: int
    statements: int
    first: Choice
    exact: Choice
    shared_words: Choice
    random: Choice
    lead_over_random: Estimate  # in each answer's best supported statement, as a share of its loss
    lead_over_shared_words: Estimate  # in nats


def check_citations(cited: Sequence[Cited]) -> Check | None:
    """Use the prompts that had each of several sources deleted, if there are any."""
    if not (cited := [x for x in cited if x.measured.falls.shape[1:] > (1,)]):
        return None
    groups = np.repeat(groups_of(cited), [len(x.measured.falls) for x in cited])
    falls = [x.measured.falls for x in cited]
    first = fall_of_first([x.measured.scores for x in cited], falls)
    shared = fall_of_first([shared_words(x.answered) for x in cited], falls)
    exact, random = fall_of_first(falls, falls), np.concatenate([x.mean(1) for x in falls])
    loss = first - np.concatenate([x.measured.log_probability for x in cited])
    # An answer that goes on to ramble has statements that no source could matter to.
    supports = [x.measured.support for x in cited]
    main = np.concatenate([np.arange(len(x)) == x.argmax() for x in supports])
    lead = estimate_mean(((first - random) / loss.clip(min=1))[main], groups[main])
    ours, *others = (
        Choice(fall=estimate_mean(x, groups), share=estimate_ratio(x, exact, groups))
        for x in (first, exact, shared, random)
    )
    holds, reason = _decide(lead, ours.share, groups.max() + 1)
    return Check(
        holds=holds,
        reason=reason,
        prompts=len(cited),
        statements=len(groups),
        first=ours,
        exact=others[0],
        shared_words=others[1],
        random=others[2],
        lead_over_random=lead,
        lead_over_shared_words=estimate_mean(first - shared, groups),
    )


def shared_words(one: Answered) -> np.ndarray:
    """Score each source by the words that it shares with the question and a statement.

    A word counts for more, the fewer sources have it. The result is [statements, sources].
    """
    sources = [_words(x) for x in dict.fromkeys(filter(None, one.prompt.sources))]
    counts, question = Counter(x for own in sources for x in own), one.prompt.question
    if question is None:
        question = one.prompt.messages[-1].content
        for source in one.prompt.sources:
            question = question.replace(source, " ") if source else question
    asked = [_words(f"{question} {one.reply.answer[slice(*x)]}") for x in one.statements]
    rarity = {word: math.log(1 + len(sources) / count) for word, count in counts.items()}
    return np.array([[math.fsum(rarity[x] for x in own & y) for own in sources] for y in asked])


def fall_of_first(scores: Sequence[np.ndarray], falls: Sequence[np.ndarray]) -> np.ndarray:
    """Give each statement's fall for its first source, or the mean over those that tie."""
    tops = (x == x.max(1, keepdims=True) for x in scores)
    return np.concatenate([np.average(x, 1, top) for x, top in zip(falls, tops, strict=True)])


def estimate_mean(values: np.ndarray, groups: np.ndarray) -> Estimate:
    table = pd.DataFrame({"seed": 0, "group": groups, "lead": values})
    return Measurement.of(table, "lead").estimate()


def estimate_ratio(falls: np.ndarray, exact: np.ndarray, groups: np.ndarray) -> Estimate:
    """The interval is that of the ratio's first-order expansion."""
    if exact.mean() <= 0:
        return {"mean": None, "low": None, "high": None}
    ratio = falls.mean() / exact.mean()
    found = estimate_mean(ratio + (falls - ratio * exact) / exact.mean(), groups)
    return within(found, (-math.inf, 1))


def _words(text: str) -> set[str]:
    words = (text[start:end].casefold() for start, end in find_words(text))
    return {x for x in words if x[0].isalnum()}


def _decide(lead: Estimate, share: Estimate, groups: int) -> tuple[Word, str]:
    if groups < LEAST_GROUPS:
        return "unclear", f"The check needs {LEAST_GROUPS} prompts with different sources."
    matters = decide(lead, LEAST_LEAD)
    if matters == "no" or share["mean"] is None:
        return "no", "Deleting the first citation does little more than deleting a random source."
    if share["high"] < LEAST_SHARE:
        return "no", "Other sources often matter more than the first citation. Try another method."
    if matters == "yes" and share["low"] >= LEAST_SHARE:
        return (
            "yes",
            "Deleting a first citation costs nearly as much as deleting any source can.",
        )
    return "unclear", "The intervals are too wide to tell. Raise --check, or give more prompts."
