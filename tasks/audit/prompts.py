"""A tokenised text: which token is which word, the evidence, and the window that holds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from ..datasets.marked_texts import Text, Unusable
from ..datasets.marked_texts.words import find_words
from .target import OWN_TOP, UNUSED


@dataclass(frozen=True, kw_only=True)
class Prompt:
    tokens: dict[str, np.ndarray]  # the model's inputs that have a value for each token
    segments: np.ndarray  # [tokens], each one's segment, or -1
    evidence: np.ndarray  # [segments]
    edges: np.ndarray = field(default_factory=lambda: np.arange(0))  # [segments + 1] in the text
    offsets: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), int))  # as in `Encoded`
    asking: np.ndarray | None = None  # [tokens], those of the question
    started: tuple[int, ...] = ()  # a decoder's tokens before the answer, or an embedder's query
    wanted: tuple[int, ...] = (OWN_TOP,)
    foil: int = UNUSED
    others: Mapping[str, Tensor] = field(default_factory=dict)  # such as a picture's inputs
    is_cut: bool = False


class Encoded(NamedTuple):
    tokens: dict[str, np.ndarray]
    offsets: np.ndarray  # [tokens, 2], from the text's first character; outside it for others
    asking: np.ndarray | None = None


def tokenize(
    tokenizer: Any, first: str, second: str | None = None, own: int = 0, special: bool = True
) -> Encoded:
    """`own` is the one of the two texts whose words are the segments."""
    found = tokenizer(
        first, second, add_special_tokens=special, return_offsets_mapping=True, verbose=False
    )
    sequences = np.array([-1 if x is None else x for x in found.sequence_ids()])
    offsets = np.array(found["offset_mapping"], np.int32).reshape(-1, 2)
    names = ("input_ids", "token_type_ids")
    tokens = {name: np.array(found[name], np.int32) for name in names if name in found}
    asking = sequences == 1 - own if second else None
    return Encoded(tokens, np.where((sequences == own)[:, None], offsets, -1), asking)


def as_prompt(text: Text, encoded: Encoded, **fields: Any) -> Prompt:
    segments = into_segments(text, encoded.offsets)
    return Prompt(**encoded._asdict(), **segments, **fields)


def into_segments(text: Text, offsets: np.ndarray) -> dict[str, np.ndarray]:
    """A segment is a word, or the words that one token joins."""
    (starts, ends), (lefts, rights) = find_words(text.text).T, offsets.T
    first, last = np.searchsorted(ends, lefts, "right"), np.searchsorted(starts, rights) - 1
    inside = (first <= last) & (rights > lefts)
    joins = np.zeros(len(starts) + 1, int)
    np.add.at(joins, first[inside] + 1, 1)
    np.add.at(joins, last[inside] + 1, -1)
    groups = (joins.cumsum()[:-1] == 0).cumsum()  # of each word
    used, own = np.unique(groups[first[inside]], return_inverse=True)
    if np.isin(groups, used).sum() <= len(groups) / 2:
        raise Unusable("whose tokens' offsets miss most of the text")
    segments = np.full(len(lefts), -1, np.int32)
    segments[inside] = own
    opens = starts[np.searchsorted(groups, used)]
    closes = ends[np.searchsorted(groups, used, "right") - 1]
    printed, marked = ~np.char.isspace([*text.text]), np.zeros(len(text.text), bool)
    for span in text.spans:
        marked[slice(*span)] = True
    sums = (np.append(0, x.cumsum()) for x in (marked & printed, printed))
    evidence, sizes = (x[closes] - x[opens] for x in sums)
    edges = np.append(opens, len(text.text)).astype(np.int32)
    return {
        "segments": segments,
        "evidence": (evidence / sizes).astype(np.float32),
        "edges": edges,
    }


def cut_to_window(prompt: Prompt, room: int, to_the_end: bool, seed: int) -> Prompt:
    """Keep a window that holds the evidence. A prompt that is continued keeps its end."""
    kept, inside = np.ones(len(prompt.segments), bool), np.flatnonzero(prompt.segments >= 0)
    if (excess := len(kept) - room) <= 0 or not prompt.evidence.any():
        return prompt
    count, marked = len(prompt.evidence), np.flatnonzero(prompt.evidence)
    opens = np.append(
        inside[np.searchsorted(prompt.segments[inside], range(count))], inside[-1] + 1
    )
    ends = np.searchsorted(opens, opens[:-1] + opens[-1] - opens[0] - excess, "right") - 1
    firsts = np.arange(count)[: np.searchsorted(ends, count) + 1]
    firsts = firsts[
        (firsts <= marked[0]) & (ends[firsts] > (count - 1 if to_the_end else marked[-1]))
    ]
    if not len(firsts):
        raise Unusable("whose evidence the model's window cuts off")
    first = int(np.random.default_rng(seed).choice(firsts))
    end = ends[first]
    kept[opens[0] : opens[first]] = kept[opens[end] : opens[-1]] = False
    return replace(
        prompt,
        tokens={name: x[kept] for name, x in prompt.tokens.items()},
        segments=(prompt.segments[kept] - first).clip(min=-1),
        evidence=prompt.evidence[first:end],
        edges=prompt.edges[first : end + 1],
        offsets=prompt.offsets[kept],
        asking=None if prompt.asking is None else prompt.asking[kept],
        is_cut=True,
    )
