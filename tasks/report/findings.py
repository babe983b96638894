"""What an experiment found, in a plain sentence."""

from collections.abc import Collection

from ..score.results import Results

NOTABLE_GAP = 0.05


def by_gap(results: Results) -> list[str]:
    """The variants, starting with the one whose accuracy most outruns its FT."""
    return sorted(
        results.scored_variants, key=lambda x: results.mean(x, "ft") - results.mean(x, "accuracy")
    )


def headline(results: Results) -> str:
    """Lead with the widest gap. The sentence describes, and names no winner."""
    variants = results.scored_variants
    if not variants:
        return "No run finished, so there is nothing to measure."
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
    return (
        f"{sentence} Across the {len(variants)} variants, accuracy runs "
        f"{span(accuracy.values())}, and FT {span(ft.values())}."
    )


def span(shares: Collection[float]) -> str:
    least, most = f"{min(shares):.1%}", f"{max(shares):.1%}"
    return f"level at {least}" if least == most else f"from {least} to {most}"
