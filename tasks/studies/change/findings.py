"""A change experiment in a few sentences."""

import math

from ...report.findings import listing
from ...score.results import Results


def headline(results: Results) -> str:
    """Of the first variant, whether or not it does best."""
    first, *others = results.scored_variants
    mean = {
        x: results.mean(first, x)
        for x in ("accuracy", "pg_plus", "found", "found_zeroed", "cider_d")
    }
    name = results.label(first)
    sentences = [f"{name} names the kind of change in {mean['accuracy']:.1%} of test pairs."]
    if math.isnan(mean["accuracy"]):
        sentences = [f"{name} has a CIDEr-D of {100 * mean['cider_d']:.1f}."]
    if not results.about["info"]["boxed_pairs"]["test"]:
        sentences.append("No test pair has a box, so localisation is not scored.")
    elif not math.isnan(mean["pg_plus"]):
        rivals = [f"{results.mean(x, 'pg_plus'):.1%} for {results.label(x)}" for x in others]
        against = f", against {listing(rivals)}" if rivals else ""
        sentences.append(f"Its mean PG+ is {mean['pg_plus']:.1%}{against}.")
    if not math.isnan(mean["found"]):
        found, zeroed = mean["found"], mean["found_zeroed"]
        sentences.append(
            f"It reports {found:.1%} of the changes, and {zeroed:.1%} with its maps zeroed."
        )
    return " ".join(sentences)
