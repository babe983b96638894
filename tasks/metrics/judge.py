"""The three verdicts on a map: does it point at the evidence, did it learn to, and is it used?"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .intervals import Estimate, Measurement

LEAST_LEAD = 0.01
NEAR_CEILING = 0.6  # of the way from chance; a rival that comes so far leaves little to win

# What each verdict must beat. A lead is the first column less the second.
RIVALS = {
    "points": ("chance", "place"),
    "learned": ("chance", "place", "salience", "untrained"),
    "used": ("random",),
}
LEADS = {
    "chance": ("mass", "mass_chance"),
    "place": ("mass", "place_mass"),
    "salience": ("mass", "salience_mass"),
    "untrained": ("mass", "untrained_mass"),
    "random": ("cost", "cost_random"),
    "ceiling": ("mass", "ceiling_mass"),  # no rival
}
_UNTESTED = {
    "chance": "No test query has any evidence.",
    "place": "There are no other examples to say where evidence usually lies.",
    "salience": "No salience is given to compare with.",
    "untrained": "It takes the model, to compare with its untrained self.",
    "random": "It takes a model, and queries that have segments both with and without evidence.",
}
CANNOT_TELL = {
    "place": "Place alone comes near the ceiling, so this data can hardly tell. Test on examples "
    "whose evidence varies more in position.",
    "salience": "Salience alone comes near the ceiling, so this data can hardly tell. Test among "
    "distractors that stand out as much as the evidence.",
}
_FLAT = "The weights are so flat that no order of them would lead by a point."


def judge(scores: pd.DataFrame | Mapping[str, ArrayLike]) -> dict[str, Any]:
    """`verdicts`, the `leads` behind them, and `reasons` where a verdict needs one.

    `scores` has a value for each query in the columns of `LEADS`, of which any may be missing, and
    perhaps its `seed` and its `group` of examples.
    """
    table = pd.DataFrame(scores)
    defaults = {"seed": 0, "group": np.arange(len(table))}
    table = table.assign(**{name: x for name, x in defaults.items() if name not in table})
    leads = {}
    for name, columns in LEADS.items():
        if {*columns} <= {*table} and table[columns[1]].notna().any():
            own, rival = (Measurement.of(table, column) for column in columns)
            leads[name] = (own - rival).estimate() | {"rival": float(rival.means.mean())}
    verdicts, reasons = {}, {}
    for question, rivals in RIVALS.items():
        lacking = [x for x in ("chance", *rivals) if x not in leads]
        verdicts[question] = None if lacking else decide([leads[x] for x in rivals])
        if lacking:
            cause = "untrained" if "untrained" in lacking and "chance" in leads else lacking[0]
            reasons[question] = _UNTESTED[cause] if len(table) else "No query was scored."
        elif verdicts[question] != "yes" and (reason := _little_to_win(leads, rivals)):
            reasons[question] = reason
    return {"verdicts": verdicts, "leads": leads, "reasons": reasons}


def decide(leads: list[Estimate]) -> str:
    if any(x["high"] is not None and x["high"] < LEAST_LEAD for x in leads):
        return "no"
    beaten = (x["low"] is not None and x["low"] > 0 and x["mean"] >= LEAST_LEAD for x in leads)
    return "yes" if all(beaten) else "unclear"


def strongest_rival(question: str, leads: Mapping[str, Estimate]) -> str:
    return min(RIVALS[question], key=lambda rival: leads[rival]["mean"])


def _little_to_win(leads: Mapping[str, Estimate], rivals: tuple[str, ...]) -> str | None:
    if "chance" not in rivals or "ceiling" not in leads:
        return None
    chance = leads["chance"]["rival"]
    room = leads["ceiling"]["rival"] - chance
    if room < LEAST_LEAD:
        return _FLAT
    for rival, remedy in CANNOT_TELL.items():  # a map that fails by place is not lost to salience
        if rival in rivals and decide([leads[rival]]) != "yes":
            return remedy if leads[rival]["rival"] - chance >= NEAR_CEILING * room else None
    return None
