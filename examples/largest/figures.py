from typing import Any

from sdc.tasks.report.parts import Exhibit, Panel
from sdc.tasks.report.plots import accuracy_against_ft
from sdc.tasks.score.results import Results

SPARSITY_METRICS = ("entropy", "spread")
TEST_SPLITS = {"test": "On the test set"}


def describe(results: Results) -> list[str]:
    return ["The label is the sign that comes with the largest number."]


def published(results: Results) -> None:
    return None


def exhibits(results: Results) -> list[Exhibit]:
    return []


def panels(results: Results) -> list[Panel]:
    return [accuracy_against_ft(results)]


def drawing_key(info: dict[str, Any]) -> str:
    return "A brighter tile is a larger number."
