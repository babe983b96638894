"""The answer of an audit, in a few sentences that say no more than its verdicts do.

The page, the terminal, a notebook and summary.md all show these. Commands and a user's names stand
between backticks.
"""

from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

import pandas as pd

from ..core.counts import counted
from ..metrics.intervals import Estimate, Measurement
from ..metrics.judge import SHORTCUT, can_hardly_tell
from ..metrics.verdicts import Findings, Verdict
from .findings import listing
from .verdicts import strength_of

Summary = Mapping[str, Any]

_BASELINES = {
    "chance": "its own weights in a random order",
    "place": "a map of where the evidence usually lies",
    "salience": "a map of whatever stands out",
    "untrained": "the same map of an untrained model",
    "foil": "the wrong answer's evidence",
}
_OWN_VERDICTS = {
    "points": "pointing at the evidence",
    "learned": "having learned to",
    "faithful": "being faithful",
}
_NAMED = 3  # classes or maps in one sentence
_AGAIN = "repeat your command as `sdc audit … {}`"
# By whether the model can answer without the evidence, and whether a suspect is confirmed.
_CHEATS = {
    (True, True): "The model has a shortcut: it can answer without the evidence.",
    (True, False): "The model can answer without the evidence, which is the sign of a shortcut.",
    (False, True): "The model relies on something outside the evidence.",
}
_NOTHING_LEARNED = "Nor is it shown to have learned to look at the evidence."
_NOTHING_TO_EXPLAIN = (
    "Until it beats guessing, the test for a shortcut means little, and so do the maps."
)
_CHECK_WEIGHTS = (
    "Next, check that these are the trained weights, and that the labels are the model's classes. "
    f"If their order differs, {_AGAIN.format('--classes NAME,NAME')}."
)
_NO_MODEL = (
    "These maps came without their model, so nothing here says whether its answers depend on the "
    "evidence. To test that, run `sdc audit MODEL --data DATA`."
)


class Conclusion(NamedTuple):
    headline: str
    tone: str  # the verdict whose colour it takes
    sentences: list[str]


class Pointing(Enum):
    """What the verdicts `points` and `learned` of all the maps come to."""

    LEARNED = auto()
    POINTS = auto()
    LIKE_UNTRAINED = auto()
    CANNOT_TELL = auto()
    MISSES = auto()
    NOT_SHOWN = auto()
    UNTESTED = auto()


_CLAUSES = {
    Pointing.LEARNED: "{it} {looks} at the evidence",
    Pointing.POINTS: "{some} at the evidence",
    Pointing.LIKE_UNTRAINED: "no map is shown to beat that of an untrained model",
    Pointing.CANNOT_TELL: "this data can hardly tell whether {it} {looks} at the evidence",
    Pointing.MISSES: "no map points at the evidence",
    Pointing.NOT_SHOWN: "no map is shown to point at the evidence",
    Pointing.UNTESTED: "the maps could not be tested against the evidence",
}
_TONES = {Pointing.LEARNED: "yes", Pointing.MISSES: "no", Pointing.LIKE_UNTRAINED: "no"}


def conclude(summary: Summary, scores: pd.DataFrame | None = None) -> Conclusion:
    """`scores` has each example's answer, which shows whether a classifier only guesses."""
    maps = {name: Findings.from_json(x) for name, x in summary["maps"].items()}
    pointing = _pointing(summary, maps)
    clause, looks = _clause(summary, maps, pointing), _looks(summary, maps, pointing)
    opening, tone = f"{clause[0].upper()}{clause[1:]}", _TONES.get(pointing, "unclear")
    if "model" not in summary:
        return Conclusion(f"{opening}.", tone, [looks, _NO_MODEL])

    shortcut, relies_on = Findings.from_json(summary).verdicts["shortcut"], _confirmed(summary)
    if (
        pointing is not Pointing.LEARNED
        and not relies_on
        and (guessing := _guessing(summary, scores))
    ):
        # Random weights can answer "without the evidence" too, so the other verdicts are left out.
        sentences = [guessing, _NOTHING_LEARNED, _NOTHING_TO_EXPLAIN, _CHECK_WEIGHTS]
        return Conclusion("Nothing shows that the model has learned this task.", "no", sentences)

    headline, step = f"{opening}.", _next_step(summary, maps, pointing, shortcut)
    of_shortcut = _shortcut(summary, shortcut, relies_on)
    findings = [looks, of_shortcut]
    if relies_on or shortcut.word == "yes":
        headline, tone = _CHEATS[shortcut.word == "yes", bool(relies_on)], "no"
        findings, step = [of_shortcut, f"{opening}. {looks}"], _cure(summary, bool(relies_on))
    elif shortcut.word == "no" and pointing in (Pointing.LEARNED, Pointing.POINTS):
        headline = f"{opening}, and no shortcut was found."
    elif shortcut.word == "no":
        headline, tone = f"No shortcut was found, but {clause}.", "unclear"
    elif shortcut.word and pointing is Pointing.LEARNED:
        headline, tone = f"{opening}, but a shortcut is not ruled out.", "unclear"
    if timestamps := summary.get("timestamps"):
        step += f" {_which_heads(timestamps['errors'])}"
    of_maps = [*_own_maps(summary, maps), _which_map(summary, maps)]
    sentences = [*findings, " ".join(filter(None, of_maps)), step]
    return Conclusion(headline, tone, [*filter(None, sentences)])


def leading_map(summary: Summary) -> str:
    """Name the map to show first: the user's own, the one to trust, or the one that points best."""
    if own := summary.get("own_maps"):
        return own[0]
    maps = {name: Findings.from_json(x) for name, x in summary["maps"].items()}
    return _most_faithful(summary, maps) or (summary["best"] or {}).get("map") or next(iter(maps))


def code(name: object) -> str:
    """A user's name must not end its own backticks, or start a new line."""
    return "`" + " ".join(str(name).replace("`", "'").split()) + "`"


def _with(maps: Mapping[str, Findings], key: str, word: str) -> list[str]:
    return [name for name, x in maps.items() if x.verdicts[key].word == word]


def _pointing(summary: Summary, maps: Mapping[str, Findings]) -> Pointing:
    if not (best := summary["best"]):
        return Pointing.UNTESTED
    if best["verdict"] == "yes" and (best["key"] == "learned" or "model" not in summary):
        return Pointing.LEARNED
    if _with(maps, "points", "yes"):
        return Pointing.POINTS
    judged = [x for x in maps.values() if x.verdicts["points"].word]
    over_untrained = {
        leads["untrained"]["beaten"] if "untrained" in leads else "untested"
        for x in judged
        for leads in (x.leads, x.leads_by_order)
    }
    if "no" in over_untrained and over_untrained <= {"no", "unclear"}:
        return Pointing.LIKE_UNTRAINED
    # The data is not to blame for a map that does not even beat chance.
    hindered = [
        x
        for x in judged
        if can_hardly_tell(x.verdicts["points"]) and x.leads["chance"]["beaten"] != "no"
    ]
    if 2 * len(hindered) >= len(judged):
        return Pointing.CANNOT_TELL
    is_sure = not hindered and len(_with(maps, "points", "no")) == len(maps)
    return Pointing.MISSES if is_sure else Pointing.NOT_SHOWN


def _clause(summary: Summary, maps: Mapping[str, Findings], pointing: Pointing) -> str:
    it, looks = "the model", "looks"
    if "model" not in summary:
        it, looks = "the best map" if len(maps) > 1 else "the map", "points"
    count = len(_with(maps, "points", "yes"))
    some = counted(count, f"of the {len(maps)} maps [points|point]")
    if count == len(maps):
        some = {1: "the map points", 2: "both maps point"}.get(count, f"all {count} maps point")
    is_slight = pointing is Pointing.LEARNED and strength_of(summary["best"]["size"]) == "slight"
    return (
        _CLAUSES[pointing].format(it=it, looks=looks, some=some) + ", if only slightly" * is_slight
    )


def _against(found: Findings, rival: str) -> str:
    lead = found.leads[rival]
    return (
        f"puts {lead['rival'] + lead['mean']:z.0%} of its weight on the evidence, against "
        f"{lead['rival']:z.0%} for {_BASELINES[rival]}"
    )


def _looks(summary: Summary, maps: Mapping[str, Findings], pointing: Pointing) -> str:
    if pointing is Pointing.UNTESTED:
        return next(iter(maps.values())).verdicts["points"].reason or ""
    if pointing is Pointing.POINTS:
        return _points_only(maps)
    best = summary["best"]
    name, found = code(best["map"]), maps[best["map"]]
    name = f"The best of {best['of']} maps, {name}," if best["of"] > 1 else f"The map {name}"
    if pointing is Pointing.LEARNED:
        figures = _against(found, found.strongest_rival(best["key"]))
        return f"{name} {figures}. That is a {strength_of(best['size'])} lead."
    rival = "untrained" if pointing is Pointing.LIKE_UNTRAINED else found.strongest_rival("points")
    text = f"{name} {_against(found, rival)}."
    if pointing is Pointing.CANNOT_TELL:
        text += " That is hard to beat here, since the evidence seldom moves."
    if mixed := _with(maps, "points", "mixed"):
        text += f" The verdict on {listing([*map(code, mixed)])} is mixed."
    return text


def _points_only(maps: Mapping[str, Findings]) -> str:
    name = max(_with(maps, "points", "yes"), key=lambda x: _size(maps[x].verdicts["points"]))
    found = maps[name]
    text = f"The map {code(name)} {_against(found, found.strongest_rival('points'))}."
    if not (learned := found.verdicts["learned"]).word:
        return f"{text} Whether it learned to look there was not tested."
    if learned.word == "yes":
        correction = f"After a correction for picking the best of {len(maps)} maps"
        return f"{text} {correction}, it is not shown to have learned to look there."
    doubt = "It is not shown to have learned to look there"
    if can_hardly_tell(learned):
        doubt = "This data can hardly tell whether it learned to look there"
    if (rival := found.strongest_rival("learned")) != found.strongest_rival("points"):
        doubt += f", since {_BASELINES[rival]} has {found.leads[rival]['rival']:z.0%}"
    return f"{text} {doubt}."


def _size(verdict: Verdict) -> float:
    return verdict.size["mean"] if verdict.size else 0


def _confirmed(summary: Summary) -> list[str]:
    """List the answers that a region outside the evidence is shown to bring about."""
    groups = summary.get("suspect_groups", ())
    return [*dict.fromkeys(x["class"] for x in groups if x["confirmed"] == "yes")]


def _shortcut(summary: Summary, verdict: Verdict, relies_on: list[str]) -> str:
    if verdict.word and verdict.size:
        left = f"{verdict.size['mean']:.0%}" if verdict.size["mean"] >= 0.005 else "none"
        text = {
            "yes": "The model can do without the evidence: {figure}, and over {limit} is a "
            "shortcut.",
            "no": "The model needs the evidence: {figure}, and a shortcut would leave over "
            "{limit}.",
            "unclear": "It is unclear whether the model has a shortcut: {figure}, and the "
            "interval includes the limit of {limit}.",
        }[verdict.word].format(
            figure=f"with the evidence removed, {left} of the answer's margin is left",
            limit=f"{SHORTCUT:.0%}",
        )
    else:
        text = f"The model was not tested for a shortcut. {verdict.reason or ''}".strip()
    if relies_on:
        what = "word" if summary["takes"] == "text" else "region"
        classes = " or ".join(map(code, relies_on[:_NAMED]))
        text += f" Pasting one {what} from outside the evidence turns other answers into {classes}."
    return text


def _most_faithful(summary: Summary, maps: Mapping[str, Findings]) -> str | None:
    """A head that was chosen for resting on the evidence can hide a shortcut, so it comes last."""
    return max(
        _with(maps, "faithful", "yes"),
        key=lambda x: ("head" not in summary["maps"][x], _size(maps[x].verdicts["faithful"])),
        default=None,
    )


def _own_maps(summary: Summary, maps: Mapping[str, Findings]) -> Iterator[str]:
    """Give the verdicts on the user's own methods, which are what such an audit is run for."""
    for name in summary.get("own_maps", [])[:_NAMED]:
        words = {title: maps[name].verdicts[key].word for key, title in _OWN_VERDICTS.items()}
        if tested := [f"“{word}” for {title}" for title, word in words.items() if word]:
            yield f"Your map {code(name)} gets {listing(tested)}."


def _which_map(summary: Summary, maps: Mapping[str, Findings]) -> str | None:
    if name := _most_faithful(summary, maps):
        size = maps[name].verdicts["faithful"].size
        assert size
        return (
            f"To explain an answer, trust {code(name)} most. Removing what it ranks first costs "
            f"an extra {size['mean']:.0%} of the margin, compared with removing other parts. That "
            f"is a {strength_of(size)} effect."
        )
    if len(_with(maps, "faithful", "no")) == len(maps):
        return (
            "Trust no map here to explain an answer. Removing what it ranks first costs hardly "
            "more than removing other parts does."
        )
    if any(x.verdicts["faithful"].word for x in maps.values()):
        return (
            "No map is proven to explain single answers here. Removing what it ranks first may "
            "cost no more than removing other parts does."
        )
    return None


def _guessing(summary: Summary, scores: pd.DataFrame | None) -> str | None:
    """Say so if a classifier is surely poor, and is not shown to beat guessing."""
    is_fair = summary["classifies"] and summary["view"] != "mosaic"  # other tiles may outvote one
    if scores is None or summary["accuracy"] is None or not is_fair:
        return None
    each = scores.drop_duplicates("id").dropna(subset="right")
    labels, answers = (each[x].value_counts(normalize=True) for x in ("explained", "prediction"))
    chance, found = (
        (labels * answers).sum(),
        Measurement.of(each.assign(seed=0), "right").estimate(),
    )
    if len(labels) < 2 or found["low"] is None:
        return None
    if found["low"] > chance or found["high"] >= (1 + chance) / 2:
        return None
    return (
        f"It is right on {found['mean']:.0%} of the examples, which is not shown to beat the "
        f"{chance:.0%} of guessing."
    )


def _which_heads(errors: Mapping[str, Estimate]) -> str:
    """`errors` are those of a speech model's timestamps, with our heads and with any of its own."""
    high = errors["difference"]["high"] if "own" in errors else None
    if "own" in errors and (high is None or high >= 0):
        return (
            "For word timestamps, the heads in `alignment_heads.json` are not shown to beat the "
            "model's own."
        )
    return "For word timestamps, put the heads in `alignment_heads.json` in its generation config."


def _cure(summary: Summary, is_located: bool) -> str:
    first = "Next," if is_located else "Next, check that all the evidence is marked. If it is,"
    if summary["task"] == "classify-image":
        return (
            f"{first} take the cue out of the training data, or fine-tune with masks on a few "
            "training pictures: `sdc run guide --data FOLDER`."
        )
    return (
        f"{first} train on data that lacks the cue, audit again, and check the cure with "
        "`sdc compare BEFORE AFTER`."
    )


def _next_step(
    summary: Summary, maps: Mapping[str, Findings], pointing: Pointing, shortcut: Verdict
) -> str:
    """For a model that is shown neither to guess nor to have a shortcut."""
    is_hindered = any(can_hardly_tell(x.verdicts["learned"]) for x in maps.values())
    if pointing is Pointing.LIKE_UNTRAINED and shortcut.word != "no":
        return (
            "Next, check that these are the trained weights. If so, try maps of other kinds: "
            f"{_AGAIN.format('--maps occlusion' if shortcut.word else '--maps all-heads')}."
        )
    if pointing is Pointing.CANNOT_TELL and summary["view"] == "whole":
        return f"Next, move the evidence off centre: {_AGAIN.format('--view corner')}."
    is_unclear = "unclear" in (shortcut.word, summary["best"] and summary["best"]["verdict"])
    # A sample that was not fixed has already grown as far as it could help.
    could_grow = summary["options"].get("sample") or shortcut.word == "unclear"
    if pointing is not Pointing.CANNOT_TELL and is_unclear and could_grow:
        scored = summary["n"] - max(x["excluded"] for x in summary["maps"].values())
        larger = min(scored, 4 * summary["sample"])
        if larger > summary["sample"]:
            return f"Next, edit more of the examples: {_AGAIN.format(f'--sample {larger}')}."
    if pointing is Pointing.CANNOT_TELL or (pointing is Pointing.POINTS and is_hindered):
        return (
            "Next, test on examples whose evidence varies in position and does not stand out: "
            f"{_AGAIN.format('--data OTHER')}."
        )
    if is_unclear:
        more = "--examples N" if summary["options"].get("examples") else "--data MORE"
        return f"Next, use more than these {summary['n']:,} examples: {_AGAIN.format(more)}."
    if shortcut.word == "no":
        return "Next, keep shortcuts out of later versions: `sdc audit … --require shortcut=no`."
    return "Next, look at the maps of your own inputs: `sdc explain MODEL INPUTS`."
