"""What an experiment found, in a plain sentence."""

from collections.abc import Collection

from ..core.results import Results

NOTABLE_GAP = 0.05


def by_gap(results: Results) -> list[str]:
    """The contenders, starting with the one whose accuracy most outruns its FT."""
    return sorted(
        results.contenders, key=lambda x: results.mean(x, "ft") - results.mean(x, "accuracy")
    )


def widest_gap(results: Results) -> str:
    """A classifier's headline. It describes, and names no winner."""
    variants = results.contenders
    accuracy, ft = ({v: results.mean(v, metric) for v in variants} for metric in ("accuracy", "ft"))
    widest = by_gap(results)[0]
    chance = results.mean(widest, "ft_chance")
    joint = "but" if accuracy[widest] - ft[widest] >= NOTABLE_GAP else "and"
    sentence = (
        f"{widest} is right on {accuracy[widest]:.1%} of test examples, {joint} its attention "
        f"peaks on the evidence in {ft[widest]:.1%} (chance is {chance:.1%})."
    )
    if len(variants) == 1:
        return sentence
    aside = ", controls aside" if variants != results.scored_variants else ""
    return (
        f"{sentence} Across the {len(variants)} variants{aside}, accuracy runs "
        f"{span(accuracy.values())}, and FT {span(ft.values())}."
    )


def verdict(results: Results) -> str:
    """Which contenders differ from the baseline in FT, as far as the seeds can tell."""
    found = {
        x: results.differences[x]["ft"] for x in results.contenders if x in results.differences
    }
    if not any(entry["p"] is not None for entry in found.values()):
        return ""
    clauses = [
        f"{direction} for {listing(names)}"
        for direction in ("higher", "lower")
        if (names := [x for x, entry in found.items() if entry["verdict"] == direction])
    ]
    against = f"Against {results.about['baseline']}"
    if not clauses:
        return f"{against}, these seeds settle no difference in FT."
    rest = (
        "" if all(x["verdict"] for x in found.values()) else " The other differences are unsettled."
    )
    return f"{against}, FT is {', and '.join(clauses)}.{rest}"


def span(shares: Collection[float]) -> str:
    least, most = f"{min(shares):.1%}", f"{max(shares):.1%}"
    return f"level at {least}" if least == most else f"from {least} to {most}"


def listing(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
