"""Score a model's reply against the right answer, by the rules of SQuAD (Rajpurkar et al. 2016)."""

import math
import unicodedata
from collections import Counter

_ARTICLES = ("a", "an", "the")


def score_reply(reply: str, answer: str | None) -> dict[str, float]:
    """Give `right`, which is the exact match, and the `f1` of their words."""
    if answer is None:
        return {"right": math.nan, "f1": math.nan}
    said, wanted = _words(reply), _words(answer)
    if not wanted:  # the answer is an article or a sign, such as the choice A
        said, wanted = reply.casefold().strip(" .").split(), answer.casefold().strip(" .").split()
    shared = (Counter(said) & Counter(wanted)).total()
    return {"right": float(said == wanted), "f1": 2 * shared / max(1, len(said) + len(wanted))}


def _words(text: str) -> list[str]:
    """Drop case, punctuation and articles. Each Chinese character is a word."""
    kept = (x for x in text.casefold() if not unicodedata.category(x).startswith("P"))
    spaced = "".join(f" {x} " if unicodedata.east_asian_width(x) == "W" else x for x in kept)
    return [x for x in spaced.split() if x not in _ARTICLES]
