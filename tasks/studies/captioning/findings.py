"""A captioning experiment in a few sentences."""

import math

from ...report.findings import listing
from ...report.tables import title_of
from ...score.results import Results
from .names import BASELINES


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
        f"{flat:.1%} and the centre prior {centre:.1%}. {_against(results, variant, 'flat')} "
        f"{_against(results, variant, 'centre')} Its captions have {quality}"
    )


def _against(results: Results, variant: str, baseline: str) -> str:
    leads, name = results.conclusions["leads"][baseline][variant], BASELINES[baseline]
    clauses = [
        f"{verb} {name} in {listing(metrics)}"
        for verdict, verb in (("higher", "beats"), ("lower", "falls short of"))
        if (metrics := [title_of(x) for x, lead in leads.items() if lead["verdict"] == verdict])
    ]
    return f"It {', and '.join(clauses)}." if clauses else f"No difference from {name} is settled."
