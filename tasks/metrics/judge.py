"""The rules that turn each query's scores into verdicts. docs/verdicts.md explains them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from .intervals import ALPHA, Estimate, Measurement, Range, negated, within
from .interventions import COSTS, REMOVALS
from .rivals import MEASURES, candidates_of
from .verdicts import RIVALS, Edit, Findings, Verdict, Word

LEAST_LEAD = 0.05  # of the way from chance to the ceiling, or of the margin
SHORTCUT = 0.2  # of the margin, left without the evidence
NEAR_CEILING = 0.6  # of the way from chance; a rival that comes so far leaves little to win
FLAT = 1e-6  # a map with less room between chance and its ceiling has no order but for rounding
WHOLE_MARGIN: Range = (-1, 1)

Columns = dict[str, np.ndarray]

# A lead is the first column less the second.
LEADS = {
    measure: {"chance": (measure, "mass_chance")}
    | {
        x: (measure, f"{x}_{measure}")
        for x in ("place", "salience", "untrained", "foil", "ceiling")
    }
    for measure in MEASURES
}
JUDGED = (
    *dict.fromkeys(x for leads in LEADS.values() for pair in leads.values() for x in pair),
    *("floor_mass", "floor_rank_mass", *COSTS, *REMOVALS),
)

_UNTESTED = {
    "chance": "No test query has any evidence.",
    "place": "There are no other examples to say where evidence usually lies.",
    "salience": "There is no map of what stands out to compare with.",
    "untrained": "This test needs the model, so that it can be compared with an untrained one.",
    "used": "This test needs a model whose answer has a margin to lose, and queries that have "
    "segments both with and without evidence.",
    "faithful": "This test needs a model whose answer has a margin to lose.",
}
_CANNOT_TELL = {
    "place": "There is little room to beat a map of where the evidence usually lies, so this data "
    "can hardly tell. Test on examples whose evidence varies more in position.",
    "salience": "There is little room to beat a map of whatever stands out, so this data can "
    "hardly tell. Test among distractors that stand out as much as the evidence.",
}
_FLAT = "The weights are flat, so they have no order to judge."


@dataclass(frozen=True, kw_only=True)
class Trial:
    """What the judge is told of how a map was tested."""

    edits: Mapping[str, Edit] = field(default_factory=dict)
    untested: Mapping[str, str] = field(default_factory=dict)  # why a verdict cannot be had
    remedies: Mapping[str, str] = field(default_factory=dict)  # if a rival can hardly be beaten
    looks: int = 1  # the most times that the edits' sample is judged, as it grows
    alpha: float = ALPHA


def judge(scores: pd.DataFrame, trial: Trial | None = None) -> Findings:
    """`scores` has a row for each query, with any of the columns of `JUDGED`.

    It may also have each query's `seed`, and the `group` of examples that it was sampled with.
    """
    trial, table = trial or Trial(), _with_design(scores)
    by_weight, by_order = (_pointing_leads(table, x, trial.alpha) for x in MEASURES)
    verdicts = {x: _pointing(x, by_weight, by_order, trial) for x in ("points", "learned")}
    verdicts["used"], of_use = _used(table, trial.alpha / trial.looks)
    verdicts["faithful"], of_removal = _faithful(table, trial.alpha / trial.looks)
    verdicts |= {key: Verdict(None, reason=x) for key, x in trial.untested.items()}
    edits: dict[str, Edit] = {key: x for key, x in trial.edits.items() if verdicts[key].word}
    return Findings(verdicts, by_weight | of_use | of_removal, by_order, edits)


def can_hardly_tell(verdict: Verdict) -> bool:
    """Say whether a blind rival comes so near the ceiling that the map had little to win."""
    return verdict.word in ("no", "unclear") and verdict.reason not in (None, _FLAT)


def judge_shortcut(left: np.ndarray, groups: np.ndarray, looks: int = 1) -> Verdict:
    """`left` is each example's share of the margin without the evidence."""
    return decide_shortcut(estimate_share(left, groups, looks))


def decide_shortcut(size: Estimate) -> Verdict:
    """`size` is the estimate of the share of the margin that is left without the evidence."""
    if size["low"] is None or size["low"] <= SHORTCUT <= size["high"]:
        return Verdict("unclear", size)
    return Verdict("yes" if size["low"] > SHORTCUT else "no", size)


def judge_flips(
    flips: np.ndarray, control: np.ndarray, groups: np.ndarray, alpha: float
) -> Verdict:
    """Say whether pasting a region changes more answers than pasting another in its place does."""
    lead = _measure(_of_groups(groups), flips.astype(float) - control, (-1, 1)).estimate(alpha)
    return Verdict(decide(lead, SHORTCUT), within(lead, (-1, 1)))


def estimate_share(left: np.ndarray, groups: np.ndarray, looks: int = 1) -> Estimate:
    return _measure(_of_groups(groups), left, (0, 1)).estimate(ALPHA / looks)


def decide(lead: Estimate, least: float) -> Word:
    if lead["high"] is None:
        return "unclear"
    if lead["high"] < least:
        return "no"
    return "yes" if lead["low"] > 0 and lead["mean"] >= least else "unclear"


def _all_of(words: Iterable[Word]) -> Word:
    found = {*words}
    return "no" if "no" in found else "yes" if found == {"yes"} else "unclear"


def _with_design(scores: pd.DataFrame) -> Columns:
    """Give the columns that are judged, with a `seed` and a `group` for each query."""
    judged = (x for x in scores if str(x).partition(".")[0] in JUDGED)
    design = {"seed": np.zeros(len(scores), int), "group": np.arange(len(scores))}
    design |= {x: scores[x].to_numpy() for x in design if x in scores}
    return design | {str(x): scores[x].to_numpy(float) for x in judged}


def _of_groups(groups: np.ndarray) -> Columns:
    return {"seed": np.zeros(len(groups), int), "group": groups}


def _rows_with(table: Columns, *names: str) -> Columns | None:
    """Give the rows that have all of these scores, or None if no row has."""
    if not {*names} <= {*table}:
        return None
    known = ~np.isnan([table[x] for x in names]).any(0)
    return {name: x[known] for name, x in table.items()} if known.any() else None


def _measure(table: Columns, leads: np.ndarray, ends: Range) -> Measurement:
    return replace(Measurement.of(table | {"lead": leads}, "lead"), ends=ends)


def _mean(table: Columns, name: str) -> float:
    """Every seed weighs the same, and a query without a score is left out."""
    return float(Measurement.of({x: table[x] for x in ("seed", name)}, name).means.mean())


def _pointing_leads(table: Columns, measure: str, alpha: float) -> dict[str, Estimate]:
    """All is relative to what these weights could score, so adding a constant changes nothing."""
    leads = {}
    for rival, (own, other) in LEADS[measure].items():
        if not (rows := _rows_with(table, own, other)):
            continue
        floor, chance, ceiling, score = (
            _mean(rows, x) for x in (f"floor_{measure}", "mass_chance", f"ceiling_{measure}", other)
        )
        lead = _measure(rows, rows[own] - rows[other], (floor - score, ceiling - score))
        if len(seeds := [np.nanmean(rows[x]) for x in candidates_of(rows, other)]) > 1:
            # Were the model one more untrained seed, it would lie within this of their mean.
            spread = float(np.std(seeds, ddof=1)) * math.sqrt(1 + 1 / len(seeds))
            lead = replace(lead, other_errors=((len(seeds), spread),))
        found, room = lead.estimate(alpha), ceiling - chance
        beaten = decide(found, LEAST_LEAD * room) if room > FLAT else "no"
        leads[rival] = found | {"rival": score, "least": LEAST_LEAD * room, "beaten": beaten}
    return leads


def _pointing(
    question: str, by_weight: Mapping[str, Estimate], by_order: Mapping[str, Estimate], trial: Trial
) -> Verdict:
    rivals = [x for x in RIVALS[question] if x != "foil" or x in by_weight]
    if lacking := [x for x in rivals if x not in by_weight]:
        cause = "untrained" if "untrained" in lacking and "chance" in by_weight else lacking[0]
        return Verdict(None, reason=_UNTESTED[cause])
    strongest = min((by_weight[x] for x in rivals), key=lambda x: x["mean"])
    size = _scaled(strongest, 1 / max(1 - strongest["rival"], FLAT))
    words: list[Word] = [
        _all_of(leads[x]["beaten"] for x in rivals) for leads in (by_weight, by_order)
    ]
    if {*words} == {"yes", "no"}:
        return Verdict("mixed", size, _why_mixed(rivals, by_weight, by_order))
    word = words[0] if words[0] == words[1] else "unclear"
    if {*words} == {"no", "unclear"}:  # it cannot be yes, and is no unless it may well be mixed
        in_doubt = (by_weight, by_order)[words.index("unclear")]
        word = "no" if any(in_doubt[x]["mean"] < in_doubt[x]["least"] for x in rivals) else word
    return Verdict(word, size, None if word == "yes" else _little_to_win(rivals, by_weight, trial))


def _scaled(estimate: Estimate, factor: float) -> Estimate:
    """As a share, which is at most 1."""
    return {x: estimate[x] and min(1, factor * estimate[x]) for x in ("mean", "low", "high")}


def _why_mixed(
    rivals: list[str], by_weight: Mapping[str, Estimate], by_order: Mapping[str, Estimate]
) -> str:
    if failed := [x for x in rivals if by_weight[x]["beaten"] == "no"]:
        return (
            "Its order follows the evidence, but its largest weights lie elsewhere too often to "
            f"beat {failed[0]} by weight."
        )
    failed = [x for x in rivals if by_order[x]["beaten"] == "no"]
    return (
        "Its largest weights lie on the evidence, but it orders the other segments too poorly to "
        f"beat {failed[0]} by order."
    )


def _little_to_win(rivals: list[str], leads: Mapping[str, Estimate], trial: Trial) -> str | None:
    chance = leads["chance"]["rival"]
    if (room := leads["ceiling"]["rival"] - chance) <= FLAT:
        return _FLAT
    # A map that fails by place is not lost to salience.
    for rival, remedy in {**_CANNOT_TELL, **trial.remedies}.items():
        if rival in rivals and leads[rival]["beaten"] != "yes":
            return remedy if leads[rival]["rival"] - chance >= NEAR_CEILING * room else None
    return None


def _cost_lead(table: Columns, own: str, other: str, alpha: float) -> Estimate:
    leads = table[own] - table[other]
    found = _measure(table, leads, WHOLE_MARGIN).estimate(alpha)
    beaten, rival = decide(found, LEAST_LEAD), float(table[other][~np.isnan(leads)].mean())
    return found | {"rival": rival, "least": LEAST_LEAD, "beaten": beaten}


def _used(table: Columns, alpha: float) -> tuple[Verdict, dict[str, Estimate]]:
    """Editing the evidence must move the answer, and further that way than editing other segments.

    The lead alone would not do: it is negative wherever those others hold a shortcut.
    """
    if not _rows_with(table, *COSTS):
        return Verdict(None, reason=_UNTESTED["used"]), {}
    cost = _measure(table, table["cost"], WHOLE_MARGIN).estimate(alpha)
    lead = _cost_lead(table, *COSTS, alpha)
    each_way = [
        _all_of(decide(x, LEAST_LEAD) for x in pair)
        for pair in ((cost, lead), (negated(cost), negated(lead)))
    ]
    word = "yes" if "yes" in each_way else "no" if {*each_way} == {"no"} else "unclear"
    return Verdict(word, cost), {"random": lead | {"beaten": word}}


def _faithful(table: Columns, alpha: float) -> tuple[Verdict, dict[str, Estimate]]:
    own, *others = REMOVALS
    if not _rows_with(table, *REMOVALS):
        return Verdict(None, reason=_UNTESTED["faithful"]), {}
    leads = {x: _cost_lead(table, own, x, alpha) for x in others}
    least = min(leads.values(), key=lambda x: x["mean"])
    size = {x: least[x] for x in ("mean", "low", "high")}
    return Verdict(_all_of(x["beaten"] for x in leads.values()), size), leads
