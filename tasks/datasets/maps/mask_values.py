"""Decide which of a mask's values are the object, or refuse if two readings fit.

A mask has either labels, which are exact, or one object whose edges resizing or compression has
softened. The same numbers can be either, so the two are told apart by where the values lie.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..evidence import name_values

VOID = 255  # among labels, as in Pascal VOC
OVERSHOOT = 0.3  # of the object's value, by which cubic resizing may pass it or 0
STRAY = 0.02  # of the marked pixels; a value that has no more does not decide the reading
AREA = 0.05  # of the marked pixels, which a flat region must have to be a level of a soft mask
BLENDED = 0.2  # of an outline; if more of it is darker than its inside, the edges are soft
SPREAD = 32  # labels that all lie above this are greys that were spread out to be seen
NOISE = 4  # the most that compression adds to a flat background
SAY_WHICH = "Say which is the object with --object VALUE (in Python, `objects=`)."


class Unclear(Exception):
    """Why a mask, or a set of them, has no single reading. The caller adds its name."""


class Rule(NamedTuple):
    about: str
    shares: Callable[[np.ndarray], np.ndarray]  # it raises `Unclear` for a mask that does not fit


class Form(NamedTuple):
    values: np.ndarray
    main: set[float]  # without strays
    flat: dict[float, float]  # each value above 0 that fills a region, with its share of the marks
    is_soft: bool


def form_of(mask: np.ndarray) -> Form:
    low, top, marked = float(mask.min()), float(mask.max()), max(1, np.count_nonzero(mask))
    if not low >= -OVERSHOOT * max(top, 1) or np.isinf(top):
        raise Unclear(f"has the values {name_values(np.unique(mask))}. {SAY_WHICH}")
    if top <= 1 + OVERSHOOT:
        return Form(np.unique([low, top]), {low, top}, {}, False)
    levels = np.rint(mask).clip(0) if mask.dtype.kind == "f" else mask
    values, counts = np.unique(levels, return_counts=True)
    main, inner = {*values[counts > STRAY * marked].tolist()}, levels[1:-1, 1:-1]
    is_flat = inner > 0
    for other in (levels[:-2, 1:-1], levels[2:, 1:-1], levels[1:-1, :-2], levels[1:-1, 2:]):
        is_flat &= inner == other
    filling, areas = np.unique(inner[is_flat], return_counts=True)
    flat = dict(zip(filling.tolist(), (areas / marked).tolist(), strict=True))
    is_whole = mask.dtype.kind != "f" or bool((abs(mask - levels) < 0.01).all())
    return Form(values, main, flat, not is_whole or _is_soft(levels, values, flat))


def _is_soft(mask: np.ndarray, values: np.ndarray, flat: dict[float, float]) -> bool:
    if len(values) < 3 or values[-1] < 4:
        return False
    thin = values[(values > 0) & ~np.isin(values, [k for k, x in flat.items() if x > AREA / 10])]
    if len(thin) >= max(8, len(values) / 2) and len(flat) < 0.9 * len(thin):
        return True
    top = values[-1]
    if top >= 4 * SPREAD and any(0.94 * top < x < top and x not in flat for x in thin.tolist()):
        return True  # the ringing of a filter, or of compression
    if not ((thin >= 0.2 * top) & (thin < top)).any():
        return False
    outline = (mask > 0) & (ndimage.minimum_filter(mask, 3) == 0)
    darker = (mask < ndimage.maximum_filter(mask, 3)) & np.isin(mask, thin)
    return _is_smooth(mask) or darker[outline].sum() > BLENDED * outline.sum()


def _is_smooth(mask: np.ndarray) -> bool:
    steps = (abs(np.diff(mask.astype(np.float32), axis=x)).max(initial=0) for x in (0, 1))
    return max(steps) <= mask.max() / 8 and mask.max() >= SPREAD


def given_rule(objects: Sequence[int]) -> Rule:
    def shares(mask: np.ndarray) -> np.ndarray:
        if not np.isfinite(mask).all():
            raise Unclear("has values that are not finite.")
        if len(objects) == 1 and mask.min() >= 0 and (form := form_of(mask)).is_soft:
            level = max((k for k, x in form.flat.items() if x > AREA), default=0)
            if level and objects[0] in (0, level) and len(_levels(mask, form)) == 1:
                own = (mask / level).clip(0, 1)
                return own if objects[0] else 1 - own
        return np.isin(mask, objects)

    return Rule(f"the evidence is {' and '.join(map(str, objects))}", shares)


def usual_rule(forms: Sequence[Form]) -> Rule:
    """The reading that most of a set's masks call for."""
    values = np.unique(np.concatenate([x.values for x in forms]))
    unclear = Unclear(f"has the values {name_values(values)}. {SAY_WHICH}")
    trimaps = [x.main for x in forms if 2 in x.main and x.main <= {1, 2, 3}]
    if 2 * len(trimaps) > len(forms) and {1, 2, 3} <= {*values.tolist()}:  # Oxford-IIIT Pet's
        about = "the evidence is 1; 2 is the background and 3 the border"
        return Rule(about, partial(_one_value, 1, {1, 2, 3}))
    if values[-1] > 1 + OVERSHOOT and 2 * sum(x.values[0] <= NOISE for x in forms) < len(forms):
        raise unclear
    with_white = [x for x in forms if VOID in x.values]
    voided = [x for x in with_white if not x.is_soft and _has_labels(x)]
    if 2 * len(voided) > len(with_white):
        labels = {label for x in voided for label in (*x.main, *x.flat)} - {0, VOID}
        if labels <= {127, 128}:
            about = "the evidence is 255, and grey is unknown"
            return Rule(about, partial(_one_value, VOID, {0, VOID, *labels}))
        if min(labels) >= SPREAD:  # 255 may be the last of them, or void
            raise unclear
        return Rule(f"the evidence is every label but 0 and {VOID}", _without_void)
    white, soft = 255 if values[-1] < 255 * (1 + OVERSHOOT) else 65535, [x.is_soft for x in forms]
    is_grey = ((values > 0.7 * white) & (values < white)).any() or any(
        x.flat.get(white, 0) > AREA for x in forms
    )
    about = "the evidence is every label but 0"
    if any(soft):
        about = "the background is 0, and a grey is a share of the object's value"
    elif values[-1] <= 1 + OVERSHOOT:
        about = "a value is a share, so the evidence is 1"
    elif len(values) == 2:
        about = f"the evidence is {values[-1]:g}"
    return Rule(about, partial(on_black, white=white if is_grey and any(soft) else None))


def _has_labels(form: Form) -> bool:
    """Whether it has labels beside 255, and not only strays or a grey edge."""
    return any(
        x in form.flat or x < SPREAD or VOID not in form.flat for x in form.main - {0, VOID}
    ) or any(x < SPREAD for x in form.flat)


def _one_value(chosen: int, allowed: set[float], mask: np.ndarray) -> np.ndarray:
    if np.isin(mask, [*allowed]).mean() < 1 - STRAY / 10:
        raise _unlike(mask)
    return mask == chosen


def _without_void(mask: np.ndarray) -> np.ndarray:
    if form_of(mask).is_soft:
        raise _unlike(mask)
    return mask.clip(0, 1) * (mask != VOID)


def on_black(mask: np.ndarray, white: float | None, has_void: bool = True) -> np.ndarray:
    """Read a mask whose background is 0. A soft one with no flat region is a share of `white`."""
    top = mask.max().item()
    is_top = mask == top
    if top in (1, 255) and np.count_nonzero(is_top) == np.count_nonzero(mask):
        return is_top  # as most are, and the rest takes far longer
    form = form_of(mask)
    if top <= 1 + OVERSHOOT:
        return mask.clip(0, 1)
    if form.is_soft or (white and not form.flat):
        levels = _levels(mask, form)
        if len(levels) > 1 or not (levels or white):
            raise Unclear(
                "has soft edges, and no one value for its object. Resize labels with the nearest "
                f"neighbour, and save them as PNG. {SAY_WHICH}"
            )
        return (mask / (levels[0] if levels else white)).clip(0, 1)
    if not has_void:
        return mask > 0
    if form.main == {1, 2, 3} or (VOID in form.main and _has_labels(form)):
        raise _unlike(mask)
    return mask / VOID if VOID in form.main and top == VOID else mask > 0


def _levels(mask: np.ndarray, form: Form) -> list[float]:
    """The values of a soft mask's flat regions, from the top. Close ones count as one."""
    top = form.values[-1]
    levels = sorted((k for k, x in form.flat.items() if x > AREA), reverse=True)
    if not levels or _is_smooth(mask):
        return []
    if top >= SPREAD and levels[-1] <= NOISE:  # unless it is a label, inside a ring of void
        outside = ~np.asarray(ndimage.binary_fill_holes(mask > top / 2))
        levels = [x for x in levels if x > NOISE or outside[mask == x].mean() < 0.5]
    if levels and top > levels[0] * (1 + OVERSHOOT) and (mask > levels[0] * 1.5).mean() > 1e-3:
        levels.insert(0, top)
    return [x for n, x in enumerate(levels) if not n or x < 0.9 * levels[0]]


def _unlike(mask: np.ndarray) -> Unclear:
    values = name_values(np.unique(mask))
    return Unclear(f"has the values {values}, unlike the other masks. {SAY_WHICH}")
