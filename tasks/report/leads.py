"""Whether a variant's attention beats flat attention and the centre prior."""

from collections.abc import Iterator

from ..core.results import Results
from ..metrics.rivals import BLIND_RIVALS, RIVALS
from .findings import listing
from .parts import Exhibit, Table
from .tables import format_difference, format_value, title_of


def against_rivals(results: Results, variant: str) -> str:
    sentences = []
    for rival in BLIND_RIVALS:
        leads, name = results.conclusions["leads"][rival][variant], RIVALS[rival]
        clauses = [
            f"{verb} {name} in {listing(metrics)}"
            for verdict, verb in (("higher", "beats"), ("lower", "falls short of"))
            if (metrics := [title_of(x) for x, lead in leads.items() if lead["verdict"] == verdict])
        ]
        unsettled = f"No difference from {name} is settled."
        sentences.append(f"It {', and '.join(clauses)}." if clauses else unsettled)
    return " ".join(sentences)


def lead_exhibits(results: Results) -> Iterator[Exhibit]:
    header = ["variant", "metric", "lead over seeds", "p", "images, low", "images, high", "it is"]
    note = (
        "In points, on the same queries. One 95% interval is over seeds, with Holm's p over the "
        "variants; the other is over resampled test images. A lead is called only if both agree."
    )
    for rival, variants in results.conclusions["leads"].items():
        rows = []
        for variant, leads in variants.items():
            for metric, lead in leads.items():
                *cells, verdict = format_difference(metric, lead)
                ends = [format_value(metric, lead[f"examples_{end}"]) for end in ("low", "high")]
                rows.append([results.label(variant), title_of(metric), *cells, *ends, verdict])
        title = f"Lead over {RIVALS[rival]}"
        yield Exhibit(title=title, note=note, table=Table(header, rows), folded=True)
