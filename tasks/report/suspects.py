"""What the model relies on outside the evidence, in words and in colour."""

import io
from collections.abc import Mapping
from math import ceil, floor
from typing import Any, NamedTuple

import pandas as pd
from PIL import Image, ImageDraw, ImageOps

from ..datasets.drawing import as_jpeg
from .parts import Exhibit, Table
from .verdicts import format_share

SIDE, LISTED = 160, 12  # the pixels of a close-up, and the examples in a table
_UNSEEN = "one kind of region"
_OUTCOMES = {"yes": "Confirmed.", "no": "Not confirmed.", "unclear": "Not confirmed."}


class Card(NamedTuple):
    name: str
    whole: bytes  # the picture, with the region outlined
    close_up: bytes


class Group(NamedTuple):
    finding: str
    outcome: str  # this and the test are empty if nothing was pasted
    test: str
    is_confirmed: bool
    cards: list[Card]


def describe_groups(
    summary: Mapping[str, Any], suspects: pd.DataFrame | None, most: int = 6
) -> list[Group]:
    groups = []
    for entry in summary.get("suspect_groups", ())[:most]:
        own = (
            []
            if suspects is None
            else suspects[suspects["group"] == entry["group"]].to_dict("records")
        )
        word = own[0].get("word") if own else None
        cards = [_card(x) for x in own if isinstance(x.get("picture"), bytes)]
        what = "the region below" if entry["confirmed"] == "yes" else "regions like these"
        what = f"the word “{word}”" if isinstance(word, str) else what if cards else _UNSEEN
        finding = (
            f"In {entry['members']} of {entry['of']} examples that it takes for {entry['class']}, "
            f"the model relies on {what}. Removing it costs "
            f"{format_share({'mean': entry['cost'], 'high': None})}% of the answer's margin."
        )
        outcome = _OUTCOMES.get(entry["confirmed"], "")
        groups.append(Group(finding, outcome, _test(entry), entry["confirmed"] == "yes", cards))
    return groups


def wrong_reasons(summary: Mapping[str, Any], scores: pd.DataFrame) -> Exhibit | None:
    """List the right answers that owe more to the rest of the input than to the evidence."""
    is_confirmed = any(x["confirmed"] == "yes" for x in summary.get("suspect_groups", ()))
    if not {"without_evidence", "right"} <= {*scores} or not (
        is_confirmed or summary["verdicts"]["shortcut"] == "yes"
    ):
        return None
    each = scores.drop_duplicates("id").dropna(subset="without_evidence")
    each = each.assign(lead=each["without_evidence"] - each["evidence_alone"])
    wrong = each.loc[(each["right"] != 0) & (each["lead"] > 0)].sort_values("lead", ascending=False)
    rows = [
        [
            x["name"],
            x["prediction"],
            *(f"{100 * x[k]:z.0f}" for k in ("without_evidence", "evidence_alone")),
        ]
        for x in wrong.head(LISTED).to_dict("records")
    ]
    note = (
        f"In {len(wrong)} of {len(each)} edited examples, the answer keeps more of its margin "
        "without the evidence than with the evidence alone. These are the worst, in % of the mean "
        "margin. Answers that are known to be wrong are left out, and scores.parquet has all."
    )
    table = Table(["example", "answer", "without the evidence", "with it alone"], rows)
    return Exhibit(title="Right for the wrong reason", note=note, table=table) if rows else None


def _test(entry: Mapping[str, Any]) -> str:
    if entry["confirmed"] is None:
        return ""
    return (
        f"Pasted into {entry['pasted']} examples that got other answers, it turns "
        f"{entry['flipped']} into {entry['class']}. A blank or an unrelated paste turns "
        f"{entry['flipped_control']}."
    )


def _card(row: Mapping[Any, Any]) -> Card:
    picture = Image.open(io.BytesIO(row["picture"]), formats=("JPEG",)).convert("RGB")
    left, top = row["x"] * picture.width, row["y"] * picture.height
    right, bottom = (
        left + max(1, row["width"] * picture.width),
        top + max(1, row["height"] * picture.height),
    )
    region = picture.crop((floor(left), floor(top), ceil(right), ceil(bottom)))
    close_up = ImageOps.pad(region, (SIDE, SIDE), color="grey")
    for colour, grown in (("black", 4), ("white", 2)):
        box = left - grown, top - grown, right + grown, bottom + grown
        ImageDraw.Draw(picture).rectangle(box, outline=colour, width=2)
    return Card(row["name"], as_jpeg(picture), as_jpeg(close_up))
