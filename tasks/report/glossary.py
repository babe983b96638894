"""What the pages' terms mean, and how a text offers that where it uses one."""

import re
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
        "The model's own weights in another order, so that sharpness earns nothing: shuffled "
        "(chance), by what is usual at each position (place), by a fit to that and to what stands "
        "out in the input (salience), or as an untrained model orders them (untrained). The foil "
        "is the evidence for a wrong answer, and the ceiling is the evidence's own order.",
    ),
    Term("points at it", "points at it", "It beats chance and place, by weight and by order."),
    Term(
        "learned to",
        "^learned to$",
        "It points, and beats salience, the untrained model and any foil too.",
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
        "(?<=answer's )margin",
        "The logit of the model's own answer, less that logit's mean over all the "
        "examples. For generated text it is the log-odds, less that with no "
        "context, or the lead over a wrong answer where the data names one.",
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


def explained(text: str, tab_stops: bool = True) -> Markup:
    """Escaped, with backticks as code, and each term's first use as a button that defines it."""
    seen = set()

    def mark(found: re.Match[str]) -> str:
        key = str(found.lastgroup)
        if key == "code":
            return f"<code>{found[key]}</code>"
        if key in seen:
            return found[0]
        seen.add(key)
        stop = "" if tab_stops else ' tabindex="-1"'
        term, punctuation = found[key], found[0].removeprefix(found[key])
        button = f'<button type="button" class="term" popovertarget="{key}"{stop}>{term}</button>'
        return f'<span class="unbroken">{button}{punctuation}</span>' if punctuation else button

    return Markup(_MARKED.sub(mark, str(escape(text))))
