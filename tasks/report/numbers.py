"""A measure's title, and its values as text."""

import math
import re
from collections.abc import Mapping
from typing import Any

from ..metrics.intervals import Range, range_of, within

ABSENT, MARGIN = "–", " ± "
TITLES = {
    "accuracy_constant": "constant",
    "ft": "FT",
    "ft_chance": "chance",
    "ft_ceiling": "FT ceiling",
    "cosine_chance": "cosine chance",
    "hit_chance": "hit chance",
    "average_precision": "AP",
    "average_precision_chance": "AP chance",
    "auroc": "AUROC",
    "auroc_chance": "AUROC chance",
    "iou": "IoU",
    "iou_chance": "IoU chance",
    "nnz": "NNZ",
    "accuracy_oracle": "oracle",
    "accuracy_uniform": "uniform",
    "accuracy_masked": "masked",
    **{f"bleu_{n}": f"BLEU-{n}" for n in (1, 2, 3, 4)},
    "rouge_l": "ROUGE-L",
    "cider_d": "CIDEr-D",
    "meteor": "METEOR",
    "bertscore": "BERTScore",
    "worst_group": "worst group",
    "shortcut": "margin left",
    "unmatched_rate": "unmatched",
}
OTHER_MEASURES = (
    *("ft_ceiling", "hit", "hit_chance", "average_precision", "average_precision_chance"),
    *("auroc", "iou", "iou_chance"),
)
NOT_PERCENTAGES = ("nnz", "dist", "entropy", "loss", "threshold", "peak")
YARDSTICKS = ("_chance", "_constant", "_ceiling")  # shown without an interval
# One margin stands for both sides of an interval if the shorter is this share of the longer, or
# lacks only half a point.
EVEN, TRIFLE = 0.7, 0.005

NUMBER = re.compile(r"[+-]?\d+(?:\.\d+)?")
# What `format_estimate` makes: a mean, and then its margin or else the two ends.
ESTIMATE = re.compile(
    rf"({NUMBER.pattern})(?:{MARGIN}({NUMBER.pattern})|"
    rf" \[({NUMBER.pattern}), ({NUMBER.pattern})\])"
)
DIFFERENCE_COLUMNS = ("difference", "p", "finding")  # the cells of `format_difference`


def title_of(metric: str) -> str:
    """A metric of the reference captions is titled by its table."""
    metric = metric.removeprefix("reference_")
    return TITLES.get(metric, metric)


def format_value(metric: str, value: float | None) -> str:
    if value is None or math.isnan(value):
        return ABSENT
    return f"{value:z.2f}" if metric in NOT_PERCENTAGES else f"{100 * value:z.1f}"


def format_p(p: float | None) -> str:
    return ABSENT if p is None else f"{p:.3f}" if p >= 0.001 else "<0.001"


def format_estimate(metric: str, estimate: Mapping[str, Any], bounds: Range | None = None) -> str:
    """Such as "58.9 ± 4.2", or "98.9 [94.7, 100.0]" where a margin would mislead."""
    if estimate["high"] is None or metric.endswith(YARDSTICKS):
        return format_value(metric, estimate["mean"])
    bounds = bounds or range_of(metric, estimate["mean"])
    mean, low, high = (within(estimate, bounds)[x] for x in ("mean", "low", "high"))
    centre, margin = (format_value(metric, x) for x in (mean, max(high - mean, mean - low)))
    least, most = (float(format_value(metric, x)) for x in bounds)
    fits = round(min(float(centre) - least, most - float(centre)) - float(margin), 6) >= 0
    shorter, longer = sorted((high - mean, mean - low))
    if fits and shorter >= min(EVEN * longer, longer - TRIFLE):
        return f"{centre}{MARGIN}{margin}"
    return f"{centre} [{format_value(metric, low)}, {format_value(metric, high)}]"


def format_lead(lead: Mapping[str, Any]) -> str:
    """A difference of two shares, in points."""
    reach = 1 if abs(lead["mean"] or 0) <= 1 else 2  # a difference of differences may pass 1
    return format_estimate("lead", lead, (-reach, reach))


def format_difference(found: Mapping[str, Any]) -> list[str]:
    otherwise = "untested" if found["p"] is None else "not significant"
    return [format_lead(found), format_p(found["p"]), found["verdict"] or otherwise]
