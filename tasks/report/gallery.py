"""Test examples with their attention, as data that gallery.js filters, draws and exports."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from ..core.results import Detail, Results
from ..datasets.drawing import grid_regions
from ..metrics.outcomes import OUTCOMES, WITHOUT_FOCUS, find_peaks, focus_of, is_gated, judged_map
from .pages import data_url

FULL = 0.2  # a gated map's weights are not shown as if they were larger
PHOTO_BYTES = 12_000  # a larger PNG goes into the page as a JPEG
MEANINGS = OUTCOMES | WITHOUT_FOCUS
KEY = (
    "Blue outlines the evidence, dashed where it covers under half of a segment. A segment fades "
    "with less attention, or on a grey picture is more orange with more. An orange frame marks "
    "the largest weight, and a flat map has none."
)
LOOKED = "Here “looked” means that this segment touches the evidence."
OF_SEVERAL = "Where several pictures have evidence, the frame with the largest weight is judged."
OF_WORDS = "A word in bold is scored, and its figure is the share of the attention on its evidence."


def as_picture(png: bytes, regions_xywh: np.ndarray) -> dict[str, Any]:
    """As maps.js takes it."""
    image, url = Image.open(io.BytesIO(png)), data_url(png, "image/png")
    if len(png) > PHOTO_BYTES and image.getcolors(4096) is None:
        image.convert("RGB").save(stream := io.BytesIO(), "JPEG", quality=85)
        url = data_url(stream.getvalue(), "image/jpeg")
    regions = regions_xywh.reshape(-1, 4).round(4).tolist()
    return {"url": url, "size": image.size, "grey": image.mode == "L", "regions": regions}


def as_view(attention: np.ndarray, evidence: np.ndarray, maps: int = 1) -> dict[str, Any]:
    """Likewise, the weights on a picture: of one map, or of several end to end."""
    return {
        "attention": attention.astype(float).round(4).tolist(),
        "evidence": evidence.astype(float).round(3).tolist(),
        "peaks": np.flatnonzero(find_peaks(attention, maps)).tolist(),
        "scale": max(float(attention.max()), FULL * is_gated(attention)) or 1,
    }


def galleries(results: Results, drawing_key: str) -> Iterator[dict[str, Any]]:
    if results.has(Detail.GALLERY):
        rows = results.detail(Detail.GALLERY)
        cards = [_card(results, row) for row in rows.to_dict("records")]
        note = f"The first test examples of each outcome, never the best-looking. {KEY} {LOOKED}"
        if "maps" in rows and rows["maps"].max() > 1:
            note = f"{note} {OF_SEVERAL}"
        yield _gallery(results, "Where it looks", f"{note} {drawing_key}", rows, cards)
    if results.has(Detail.STRIPS):
        rows = results.detail(Detail.STRIPS)
        rows["regions"] = pd.Series([grid_regions(*grid) for grid in rows["grid"]], dtype=object)
        cards = [{"views": _words(row), "lines": []} for row in rows.to_dict("records")]
        note = f"The first test images, with the captions that were scored. {OF_WORDS}"
        yield _gallery(results, "Where it looks for each word", note, rows, cards)


def _gallery(
    results: Results, title: str, note: str, rows: pd.DataFrame, cards: list[dict[str, Any]]
) -> dict[str, Any]:
    """Runs share their first examples, so each picture is kept once."""
    pictures = rows.drop_duplicates("id").set_index("id")
    for card, (variant, seed, example) in zip(
        cards, rows[["variant", "seed", "id"]].to_numpy().tolist(), strict=True
    ):
        card |= {"variant": variant, "seed": str(seed), "id": example}
        card["lines"].append(f"{results.label(variant)}, seed {seed}, example {example}.")
    # Each outcome and seed has its turn, so that the first screenful shows them all.
    kinds = pd.DataFrame(cards).filter(["variant", "seed", "outcome"])
    turns = kinds.groupby([*kinds]).cumcount().to_numpy()
    outcomes = {k: x for k, x in MEANINGS.items() if k in {*kinds.get("outcome", ())}}
    return {
        "title": title,
        "note": f"{note.strip()} These examples are part of the page, and go wherever it is sent.",
        "first": results.chosen,
        "choices": {
            "variant": {x: results.label(x) for x in rows["variant"].unique()},
            "seed": {str(x): str(x) for x in sorted(rows["seed"].unique())},
            **({"outcome": outcomes} if outcomes else {}),
        },
        "data": {
            "name": results.name,
            "notice": results.notice,
            "pictures": {k: as_picture(x["png"], x["regions"]) for k, x in pictures.iterrows()},
            "cards": [cards[x] for x in np.argsort(turns, kind="stable")],
        },
    }


def _card(results: Results, row: dict[Any, Any]) -> dict[str, Any]:
    shown, classes = (row["attention"], row["evidence"], row.get("maps", 1)), results.info.classes
    answer = row["outcome"][-2:]  # the focus is read from the map that the card draws
    outcome = answer if answer == "p?" else focus_of(*shown) + answer
    said = row.get("said") or (
        f"Label {classes[row['label']]}, predicted {classes[row['prediction']]}."
    )
    lines = [MEANINGS[outcome], *filter(None, [row.get("text"), said])]
    if outcome in OUTCOMES and row.get("maps", 1) > 1:
        judged = (judged_map(*shown) or 0) + 1
        lines.append(f"This judges the frame on picture {judged}.")
    return {"outcome": outcome, "views": [as_view(*shown)], "lines": lines}


def _words(row: dict[Any, Any]) -> list[dict[str, Any]]:
    views = []
    for word, linked, attention, evidence in zip(
        *(row[x] for x in ("words", "linked", "attention", "evidence")), strict=True
    ):
        mass = f"{attention @ evidence:.0%}" if evidence.any() else "absent"
        views.append(as_view(attention, evidence) | {"word": word, "score": mass if linked else ""})
    return views
