"""The gain from attention, the source's two tables, and the attention by part."""

from collections.abc import Iterator

from ....report.parts import Exhibit
from ....report.pictures import rival_exhibits
from ....report.tables import (
    ABSENT,
    Table,
    contrasts_table,
    estimates_by_variant,
    format_estimate,
    titled_table,
)
from ....score.results import Results
from ..settings import VARIANTS

SETS = ("birds", "cars", "aircraft", "indoor")
# Nakka and Salzmann (2018): accuracy in %, for each pooling in order, on each of the sets.
PUBLISHED = {
    "box": (
        (79.9, 88.4, 86.9),
        (77.2, 90.3, 85.0),
        (74.4, 89.1, 85.6),
        (80.5, 91.2, 89.3),
        (82.4, 89.8, 88.0),
        (85.5, 93.5, 89.2),
    ),
    "none": (
        (76.0, 82.8, 82.3, 76.6),
        (77.0, 87.4, 81.4, 77.2),
        (68.9, 85.2, 79.9, 76.1),
        (76.9, 90.6, 88.3, 76.6),
        (80.6, 89.4, 86.4, 79.2),
        (84.3, 92.8, 88.8, 81.2),
    ),
}
TITLES = {
    "none": "Beside the source, on whole pictures",
    "box": "Beside the source, cut to the box",
}


def exhibits(results: Results) -> list[Exhibit]:
    found = [*rival_exhibits(results), *_beside_the_source(results)]
    if gains := results.conclusions["gains"]:
        note = (
            "Test accuracy, paired by seed, with 95% intervals. Each p has Holm's correction, and "
            "a difference is called only below 0.05."
        )
        table = contrasts_table("difference", gains)
        found.insert(0, Exhibit(title="What attention adds", note=note, table=table))
    titles = {"accuracy": "over pictures", "class_accuracy": "mean over classes"}
    table = titled_table(results, titles)
    found.append(Exhibit(title="Accuracy by class", note="In %.", table=table, folded=True))
    return [*found, _by_part(results)] if results.has("parts") else found


def _beside_the_source(results: Results) -> Iterator[Exhibit]:
    for crop, title in TITLES.items():
        ran, rows = crop == results.about["data"]["crop"], []
        for variant, values in zip(VARIANTS, PUBLISHED[crop], strict=True):
            ours = results.summary.get(variant) if ran else None
            cell = format_estimate("accuracy", ours["test"]["accuracy"]) if ours else ABSENT
            rows.append([variant, cell, *map(str, values)])
        header = ["pooling", "ours", *(f"published: {x}" for x in SETS[: len(rows[0]) - 2])]
        note = (
            "Accuracy in %. Nakka and Salzmann (2018) fine-tune VGG-16 on the full sets, so "
            "results on a sample, other data or another backbone are not comparable."
        )
        if not ran:
            note += f" An experiment with data.crop: {crop} fills our column."
        yield Exhibit(title=title, note=note, table=Table(header, rows), folded=not ran)


def _by_part(results: Results) -> Exhibit:
    parts = results.detail("parts")
    parts = parts.loc[parts["variant"].isin(results.contenders)]
    rows = [
        [str(name), *row]
        for name, runs in parts.groupby("part")
        for row in estimates_by_variant(
            results, runs, "n", ("mass", "mass_chance", "centre_chance")
        )
    ]
    table = Table(["part", "variant", "pictures", "mass", "chance", "centre prior"], rows)
    note = "The weight on the cell of each visible part, in %."
    return Exhibit(title="By part", note=note, table=table, folded=True)
