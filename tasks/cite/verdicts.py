"""Where prompts have evidence, their citations go to the judge as maps over the sources."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..core.settings import LEAST_EXAMPLES
from ..datasets.evidence import evidence_from_mask
from ..datasets.maps.examples import Examples
from ..datasets.maps.masks import EvidenceMask
from ..metrics.judge import Trial
from ..metrics.map_sets import Judged, Map, Progress, judge_scores, score_maps
from .check import shared_words
from .citing import Answered, Cited, Citer, draw_sample, groups_of

SHARED_WORDS, UNTRAINED_SEEDS = "shared-words", 3
_BY_DELETION = "For citations, the check by deletion answers the last two questions."


def can_be_judged(one: Answered) -> bool:
    return 0 < _evidence(one).sum() < one.tokens.source_count


def judge_citations(citer: Citer, cited: Sequence[Cited], progress: Progress) -> Judged | None:
    """A prompt's map is the sum of its statements' scores, without those that are negative."""
    if len(cited := [x for x in cited if can_be_judged(x.answered)]) < LEAST_EXAMPLES:
        return None
    answered = [x.answered for x in cited]
    sample = draw_sample(answered, citer.options.check)
    by_seed = [citer.cite_untrained(sample, x) for x in range(UNTRAINED_SEEDS)]
    untrained = {
        x: [_as_map(y.scores)[0] for y in own] for x, *own in zip(sample, *by_seed, strict=True)
    }

    def read_untrained(example: int) -> np.ndarray:
        lacking = np.full((UNTRAINED_SEEDS, answered[example].tokens.source_count), np.nan)
        return np.array(untrained.get(answered[example], lacking))

    def evidence(example: int) -> EvidenceMask:
        shares = _evidence(answered[example])[None]
        return EvidenceMask(shares.shape, partial(evidence_from_mask, shares))

    examples = Examples(
        names=[x.prompt.id for x in answered],
        maps={},
        evidence=evidence,
        groups=groups_of(cited),
        salience=lambda example: _cues(answered[example]),
    )
    every, method = np.ones(len(cited), bool), citer.options.chosen_method
    maps = {
        method: Map(
            lambda x: _as_map(cited[x].measured.scores),
            every,
            {},
            read_untrained if sample else None,
        ),
        SHARED_WORDS: Map(lambda x: _as_map(shared_words(answered[x])), every, {}),
    }
    tables, _, notes = score_maps(examples, maps, progress)
    untested = {"used": _BY_DELETION, "faithful": _BY_DELETION}
    trials = {
        method: Trial(untested=untested),
        SHARED_WORDS: Trial(
            untested=untested | {"learned": "It has no model, so nothing to learn."}
        ),
    }
    return judge_scores(examples, maps, tables, notes, trials)


def _as_map(scores: np.ndarray) -> np.ndarray:
    return scores.clip(min=0).sum(0, keepdims=True, dtype=float)


def _evidence(one: Answered) -> np.ndarray:
    marked = one.prompt.copies[[*one.prompt.evidence]]
    return np.isin(np.arange(one.tokens.source_count), marked).astype(float)


def _cues(one: Answered) -> list[np.ndarray]:
    """What stands out in a source: its length, capitals and digits, and nearness to either end."""
    sources = [*dict.fromkeys(filter(None, one.prompt.sources))]
    traits = [(len(x), sum(map(str.isupper, x)), sum(map(str.isdigit, x))) for x in sources]
    places = np.arange(len(sources))
    return [*np.log1p(traits).T, places, -places]
