"""A captioning experiment in a few sentences."""

import math

from ...report.leads import against_rivals
from ...score.results import Results


def headline(results: Results) -> str:
    """Of the first variant, whether or not it does best."""
    scored = [x for x in results.contenders if not math.isnan(results.mean(x, "mass"))]
    variant = (scored or results.contenders)[0]
    own, constant = results.mean(variant, "cider_d"), results.conclusions["constant"]["cider_d"]
    quality = f"a CIDEr-D of {100 * own:.1f}, and the best constant caption {100 * constant:.1f}."
    if not scored:
        return (
            "No word could be scored: no generated caption names a category that its picture "
            f"holds. {variant} has {quality}"
        )
    mass, flat, centre = (results.mean(variant, f"{x}mass") for x in ("", "flat_", "centre_"))
    return (
        f"When {variant} names an object, {mass:.1%} of its attention is on it; flat attention has "
        f"{flat:.1%} and the centre prior {centre:.1%}. {against_rivals(results, variant)} "
        f"Its captions have {quality}"
    )
