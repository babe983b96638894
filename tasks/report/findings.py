"""What an experiment found, in a plain sentence."""

import math
from collections.abc import Collection

from ..core.results import Results

NOTABLE_GAP = 0.05


def widest_gap(results: Results) -> str:
    """A classifier's headline: the chosen variant, and any whose accuracy far outruns its FT."""
    variants, chosen = results.contenders, results.chosen
    accuracy, ft = ({v: results.mean(v, metric) for v in variants} for metric in ("accuracy", "ft"))
    widest = max(variants, key=lambda x: accuracy[x] - ft[x])
    joint = "but" if accuracy[chosen] - ft[chosen] >= NOTABLE_GAP else "and"
    chance = results.mean(chosen, "ft_chance")
    sentences = [
        f"{results.label(chosen)} is right on {accuracy[chosen]:.1%} of test examples"
        f"{constant(results)}, {joint} its FT is {ft[chosen]:.1%} (chance is {chance:.1%})."
    ]
    if widest != chosen and accuracy[widest] - ft[widest] >= NOTABLE_GAP:
        figures = f"{accuracy[widest]:.1%} and {ft[widest]:.1%}"
        sentences.append(f"The gap is widest for {results.label(widest)}, with {figures}.")
    return " ".join(sentences)


def constant(results: Results) -> str:
    """To follow an accuracy."""
    share = results.mean(results.chosen, "accuracy_constant")
    return "" if math.isnan(share) else f" (the best constant answer on {share:.1%})"


def caption_quality(results: Results) -> str:
    own = results.mean(results.chosen, "cider_d")
    if math.isnan(own):
        return (
            "CIDEr-D is absent: it weighs phrases by how few test images have them, so needs two."
        )
    floor = results.conclusions.get("constant", {}).get("cider_d")
    beside = "" if floor is None else f", and the best constant caption {100 * floor:.1f}"
    return f"{results.label(results.chosen)} has a CIDEr-D of {100 * own:.1f}{beside}."


def differences(results: Results) -> str:
    """Which contenders differ significantly from the baseline in FT."""
    found = {
        x: results.differences[x]["ft"] for x in results.contenders if x in results.differences
    }
    if not any(entry["p"] is not None for entry in found.values()):
        return ""
    clauses = [
        f"{direction} for {listing([*map(results.label, names)])}"
        for direction in ("higher", "lower")
        if (names := [x for x, entry in found.items() if entry["verdict"] == direction])
    ]
    against = f"Against {results.label(results.about['baseline'])}"
    if not clauses:
        return f"{against}, no difference in FT is significant."
    rest = (
        "" if all(x["verdict"] for x in found.values()) else " No other difference is significant."
    )
    return f"{against}, FT is significantly {', and '.join(clauses)}.{rest}"


def subject(results: Results) -> str:
    """Whose the verdicts are."""
    label = results.label(results.chosen)
    return f"{label}, the best on validation" if len(results.contenders) > 1 else label


def span(shares: Collection[float]) -> str:
    least, most = f"{min(shares):.1%}", f"{max(shares):.1%}"
    return f"level at {least}" if least == most else f"from {least} to {most}"


def listing(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
