"""What a study can put on the page."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Panel:
    title: str  # it also names the figure's files
    caption: str
    figure: Figure
    layout: Literal["half", "wide"] = "half"


@dataclass(frozen=True, kw_only=True)
class Exhibit:
    title: str  # it also names the table's files
    note: str
    table: Table
    folded: bool = False


@dataclass(frozen=True, kw_only=True)
class Published:
    note: str  # the source, and how far it compares
    split: str  # ours that it stands beside
    values: dict[str, dict[str, float]]  # variant -> metric -> value, in the units of our files


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
