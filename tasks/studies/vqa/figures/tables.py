"""The source's three questions, and the results by hops and by kind of question."""

from collections.abc import Iterator

from ....report.parts import Exhibit
from ....report.tables import Table, contrasts_table, estimates_by_variant, parameter_count
from ....score.results import Results
from ..findings import QUESTIONS, answer

BY_GROUP = {"accuracy": "accuracy", "ft": "FT", "mass": "mass", "mass_chance": "chance"}


def exhibits(results: Results) -> list[Exhibit]:
    return [*_claims(results), _side_by_side(results), *_by_group(results)]


def _claims(results: Results) -> Iterator[Exhibit]:
    method = "Test accuracy, paired by seed, with 95% intervals and Holm's p over this table."
    for claim, question in QUESTIONS.items():
        if family := results.conclusions["claims"][claim]:
            note = f"{answer(results, claim)} {method}".strip()
            yield Exhibit(title=question, note=note, table=contrasts_table("difference", family))


def _side_by_side(results: Results) -> Exhibit:
    header = ["variant", "parameters"]
    rows = [[results.label(x), parameter_count(results, x)] for x in results.scored_variants]
    for hops, runs in results.detail("hops").groupby("hops") if results.has("hops") else ():
        header.append(f"{hops} hop{'s' * (hops != 1)}")
        for row, [*_, cell] in zip(
            rows, estimates_by_variant(results, runs, "n", ["accuracy"]), strict=True
        ):
            row.append(cell)
    note = "Test accuracy in %. Hops are the program's relate steps, plus one."
    return Exhibit(title="Size, and accuracy by hops", note=note, table=Table(header, rows))


def _by_group(results: Results) -> Iterator[Exhibit]:
    for key in filter(results.has, ("kind", "hops")):
        rows = [
            [str(name), *row]
            for name, runs in results.detail(key).groupby(key)
            for row in estimates_by_variant(results, runs, "n", [*BY_GROUP])
        ]
        table = Table([key, "variant", "questions", *BY_GROUP.values()], rows)
        yield Exhibit(title=f"By {key}", note="On the test set, in %.", table=table, folded=True)
