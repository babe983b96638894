"""What the pages' terms mean, and how a text offers that where it uses one."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from markupsafe import Markup, escape


class Term(NamedTuple):
    title: str
    spelling: str  # a pattern for the ways in which a text has it
    meaning: str


_TERMS = (
    Term(
        "evidence",
        "(?<=the )evidence",
        "The part of the input that decides the answer, as the data marks it. A segment is a unit "
        "that attention weighs: a tile, a cell, an object or a word.",
    ),
    Term(
        "shortcut",
        "shortcut",
        "A cue outside the evidence that gives the answer away, such as a watermark or a "
        "background. The test removes the evidence, and measures how much of the margin is left.",
    ),
    Term("mass", "[Mm]ass", "The share of the attention that lies on the evidence."),
    Term(
        "FT",
        "FT",
        "Focus true: the share of the segment with the largest weight that is evidence. Where "
        "evidence covers only parts of segments, its ceiling is under 100%. A tie counts in "
        "proportion, so flat attention scores chance.",
    ),
    Term(
        "chance",
        "chance",
        "The expected value when the same weights are shuffled over the segments.",
    ),
    Term(
        "rival",
        "rivals?|salience|untrained|ceiling|foil",
        "A baseline that a map must beat. Each one has the map's own weights in another order, so "
        "a sharper map gains nothing. Chance shuffles them, place puts them where the evidence "
        "usually lies, salience puts them on what stands out, and untrained follows a model with "
        "random weights. The foil is the evidence for a wrong answer. The ceiling puts them on the "
        "evidence, which is the best that they could score.",
    ),
    Term(
        "points at it",
        "points at it",
        "The map has more weight on the evidence than it would by chance, and more than a map of "
        "where the evidence usually lies.",
    ),
    Term(
        "learned to",
        "^learned to$",
        "The map points at the evidence, and does so better than a map of whatever stands out, and "
        "than an untrained model. If the data names a wrong answer, the map also prefers the right "
        "answer's evidence.",
    ),
    Term(
        "used",
        "^used$",
        "Editing what this attention reads from the evidence moves the answer, and further than "
        "the same edit of other segments does. A negative size means that it is used against the "
        "answer.",
    ),
    Term(
        "faithful",
        "^faithful$",
        "Taking out the map's top fifth of the segments costs the answer more than taking out a "
        "random fifth, and more than the most salient fifth.",
    ),
    Term(
        "edit",
        "^edit$",
        "How used and faithful were tested. Values: the segments' values are replaced by their "
        "mean, and no weight moves. Removal: the segments are taken out of the input. Block: their "
        "weight moves to the other segments.",
    ),
    Term(
        "margin",
        "margin",
        "How much the input raises the model's score for its own answer. For a class, it is the "
        "logit less its mean over all the examples. For generated text, it is the log-odds less "
        "those with no context, or the lead over a wrong answer if the data names one.",
    ),
    Term(
        "hit",
        "^hit$",
        "The pointing game: how often the segment with the largest weight touches the evidence.",
    ),
    Term(
        "PG+",
        r"PG\+",
        "The pointing game for pairs of pictures: the mean of how often the map's peak is on the "
        "change, and how often the map is empty when nothing changed.",
    ),
    Term(
        "AP, AUROC, IoU",
        "AP|AUROC|IoU",
        "Average precision and the area under the ROC curve, of the weights as a ranking; and the "
        "overlap of the evidence with the segments at or above the mean weight.",
    ),
    Term("cosine", "cosine", "The cosine between the attention and the evidence."),
    Term(
        "CIDEr-D, BLEU, ROUGE-L",
        r"CIDEr-D|BLEU-\d|ROUGE-L",
        "How many phrases a caption shares with the references, times 100. CIDEr-D weighs rare "
        "phrases more, and may pass 100.",
    ),
    Term(
        "Bayes rule",
        "Bayes rule",
        "The best possible answer and focus, worked out from the known distribution on the same "
        "test examples. No model beats it beyond sampling error, unless it is shown the evidence.",
    ),
    Term(
        "NNZ, dist",
        "NNZ|^dist$",
        "The number of weights above 0.01, and the distance to the nearest one-hot vector.",
    ),
    Term(
        "entropy, spread",
        "^entropy$|^spread$",
        "The entropy in bits, and the share of the segments that it amounts to.",
    ),
    Term(
        "±, [ , ]",
        "95% intervals?",
        "The 95% interval: Student's half-widths over seeds and over test examples, added in "
        "quadrature, with a pseudo-example at each end of the range. Where it is lopsided or "
        "would leave the measure's range, its ends are given. Runs "
        "that diverged or failed are left out of the means and counted beside them.",
    ),
)
TERMS = {f"term{number}": term for number, term in enumerate(_TERMS)}  # by the id of its pop-up
_SPELLINGS = "|".join(f"(?P<{key}>{term.spelling})" for key, term in TERMS.items())
_MARKED = re.compile(rf"`(?P<code>[^`]+)`|(?<![\w-])(?:{_SPELLINGS})(?![\w-])[,.:;)]*")
_BUTTON = '<button type="button" class="term" popovertarget="{}">{}</button>'


class Glossary:
    """It holds the terms of all pages, and one page's own names, such as those of its maps."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._own = {f"name{n}": Term(k, "", x) for n, (k, x) in enumerate(names.items()) if x}
        self._keys = {str(escape(term.title)): key for key, term in self._own.items()}

    def explained(self, text: str) -> Markup:
        """Escape a text, show backticks as code, and make each term's first use a button."""
        seen = set()

        def mark(found: re.Match[str]) -> str:
            key = str(found.lastgroup)
            if key == "code":
                name, code = self._keys.get(found[key]), f"<code>{found[key]}</code>"
                return _BUTTON.format(name, code) if name else code
            if key in seen:
                return found[0]
            seen.add(key)
            button, punctuation = _BUTTON.format(key, found[key]), found[0].removeprefix(found[key])
            return f'<span class="unbroken">{button}{punctuation}</span>' if punctuation else button

        return Markup(_MARKED.sub(mark, str(escape(text))))

    def terms_of(self, html: str) -> dict[str, Term]:
        """Give the page's own names, and those other terms that it has a button for."""
        used = {*re.findall(r'popovertarget="(\w+)"', html)}
        return self._own | {key: term for key, term in TERMS.items() if key in used}
