"""Words in any script, and evidence that is given as offsets or as a quotation."""

import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import islice, pairwise

import numpy as np
import regex

from ...core.errors import InputError
from . import Span, Unusable

CHECKED = 2000  # spans of a set
_BOUNDARY = regex.compile(r"\b", regex.WORD)  # Unicode's, in UAX #29
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}\u3000-\u303f\uff00-\uff65]"
)


@lru_cache(16)
def find_words(text: str) -> np.ndarray:
    """[words, 2]. A mark of punctuation is one, and so is each character of an unspaced script."""
    edges = sorted({0, len(text), *(x.start() for x in _BOUNDARY.finditer(text))})
    spans = [(start, end) for start, end in pairwise(edges) if text[start:end].strip()]
    return np.array(spans, int).reshape(-1, 2)


def joined(before: str, after: str) -> str:
    """With a space between them, if their script has spaces and neither brings one."""
    seam = before[-1:] + after[:1]
    is_joined = len(seam) < 2 or any(map(str.isspace, seam)) or _UNSPACED.search(seam)
    return before + after if is_joined else f"{before} {after}"


def fits_words(text: str, span: Span) -> bool:
    edges = zip(find_words(text).T, span, strict=True)
    return span[0] < span[1] and all(bisect_left(x, y) < bisect_right(x, y) for x, y in edges)


def find_quotation(text: str, quotation: str) -> Span:
    """Exactly or else in any case, spacing and normal form; whole words before parts of words."""
    forms = {unicodedata.normalize(form, quotation) for form in ("NFC", "NFD")}
    loose = "|".join(r"\s+".join(map(regex.escape, x.split())) for x in sorted(forms))
    matches = [
        [x.span() for x in regex.finditer(pattern, text, flags, overlapped=True)]
        for pattern, flags in ((regex.escape(quotation.strip()), 0), (loose, regex.IGNORECASE))
    ]
    for found in (
        *([*islice((x for x in own if fits_words(text, x)), 2)] for own in matches),
        *matches,
    ):
        if len(found) > 1:
            raise Unusable("whose quoted evidence occurs more than once; give its offsets")
        if found:
            return found[0]
    raise Unusable("whose quoted evidence is not in the text")


def check_offsets(marked: Sequence[tuple[str, Span]], place: str) -> None:
    """Refuse a set whose bare offsets fit its words only if they are counted in another way."""
    marked = marked[:: 1 + len(marked) // CHECKED]
    misfits = [not fits_words(*x) for x in marked]
    for name, convert in _CONVENTIONS.items() if any(misfits) else ():
        converted = [convert(*x) for x in marked]
        unlike = sum(new != old for new, (_, old) in zip(converted, marked, strict=True))
        fits = np.array([fits_words(x, y) for (x, _), y in zip(marked, converted, strict=True)])
        if fits.mean() >= 0.95 and (fits & misfits).sum() >= max(1, unlike / 10):
            raise InputError(
                f"{place}: its offsets seem to {name}. Give characters as Python counts them, so "
                "that text[start:end] is the evidence, or quote it."
            )


def _in_units(encoding: str, size: int) -> Callable[[str, Span], Span]:
    def convert(text: str, span: Span) -> Span:
        content = text.encode(encoding)
        start, end = (len(content[: size * x].decode(encoding, "replace")) for x in span)
        return (start, end) if size * span[1] <= len(content) else (0, 0)

    return convert


def _after(change: Callable[[str], str]) -> Callable[[str, Span], Span]:
    """Of offsets that were counted in the changed text."""

    def convert(text: str, span: Span) -> Span:
        if change(text) == text:
            return span
        places = range(len(text) + 1)
        start, end = (
            bisect_right(places, x, key=lambda n: len(change(text[:n]))) - 1 for x in span
        )
        return start, end

    return convert


def _in_words(text: str, span: Span) -> Span:
    words = [x.span() for x in regex.finditer(r"\S+", text)][slice(*span)]
    return (words[0][0], words[-1][1]) if len(words) == span[1] - span[0] > 0 else (0, 0)


_CONVENTIONS: dict[str, Callable[[str, Span], Span]] = {
    "count units of UTF-16, as JavaScript does": _in_units("utf-16-le", 2),
    "count bytes": _in_units("utf-8", 1),
    "count an accent with its letter": _after(partial(unicodedata.normalize, "NFC")),
    "count an accent apart from its letter": _after(partial(unicodedata.normalize, "NFD")),
    "count a Windows line break as one": _after(lambda x: x.replace("\r\n", "\n")),
    "include the end": lambda _, span: (span[0], span[1] + 1),
    "count from 1": lambda _, span: (span[0] - 1, span[1]),
    "be a start and a length": lambda _, span: (span[0], span[0] + span[1]),
    "count words": _in_words,
}
