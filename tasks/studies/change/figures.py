"""The change study's part of the report."""

import io
import math
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from ...core.results import Detail, Results
from ...datasets.text import TOKENISER
from ...report.findings import caption_quality, constant, listing
from ...report.look import ATTENTION, EVIDENCE, SMALL, WIDE
from ...report.numbers import title_of
from ...report.parts import Exhibit, Panel, Table
from ...report.pictures import source_of_features
from ...report.study import Figures
from ...report.tables import constant_row, estimates_by_variant, titled_table
from .settings import Info

_ORIGINS = {
    "drawn": "The pairs are drawn, and each has a small shift of camera and light.",
    "coco": "The pairs are made, not photographed: an object is painted out of one copy of a "
    "photograph, or for no change a patch of background is.",
}
POINTING = {
    "pg_change": "change",
    "pg_no_change": "no change",
    "pg_plus": "strict PG+",
    "pg_box": "paper's PG+",
    "threshold": "threshold",
}
ZEROED = {
    "found": "changes reported",
    "found_zeroed": "when zeroed",
    "zeroed_no_change": "zeroed: says no change",
    "zeroed_same": "zeroed: one caption",
}
OBJECTS = {
    "object": "right object",
    "object_oracle": "when corrected",
    "object_moved": "when moved",
    "decoy": "other object",
    "decoy_moved": "other, when moved",
    "found_moved": "any change, when moved",
}
NARROWED = {"first": "as it is", "first_narrowed": "when narrowed"}
QUALITY = ("bleu_4", "meteor", "rouge_l", "cider_d", "bertscore")
BY_GROUP = {
    "accuracy": "accuracy",
    "pg_change": "strict hits",
    "ft": "FT",
    "mass": "mass",
    "peak": "largest weight",
}
SIZES = {"under 1": 1, "1 to 1.5": 1.5, "1.5 to 3": 3, "3 or more": np.inf}
FULL_WEIGHT = 0.5


def headline(results: Results[Info]) -> str:
    chosen, others = results.chosen, [x for x in results.scored_variants if x != results.chosen]
    mean = {x: results.mean(chosen, x) for x in ("accuracy", "pg_plus", "found", "found_zeroed")}
    name = results.label(chosen)
    sentences = [
        f"{name} is right about the kind of change on {mean['accuracy']:.1%} of test pairs"
        f"{constant(results)}."
    ]
    if math.isnan(mean["accuracy"]):
        sentences = [caption_quality(results)]
    if not results.info.boxed_pairs["test"]:
        sentences.append("No test pair has a box, so localisation is not scored.")
    elif not math.isnan(mean["pg_plus"]):
        rivals = [f"{results.mean(x, 'pg_plus'):.1%} for {results.label(x)}" for x in others]
        against = f", against {listing(rivals)}" if rivals else ""
        sentences.append(
            f"By the peak alone, which is stricter than the paper's rule, its PG+ is "
            f"{mean['pg_plus']:.1%}{against}; an empty map has 50%."
        )
    if not math.isnan(mean["found"]):
        found, zeroed = mean["found"], mean["found_zeroed"]
        sentences.append(
            f"It reports {found:.1%} of the changes, and {zeroed:.1%} with its maps zeroed."
        )
    return " ".join(sentences)


def describe(results: Results[Info]) -> list[str]:
    about = results.about
    info, data, examples = results.info, about["data"], about["examples"]
    source = source_of_features(data)
    return [
        "Accuracy is the share of captions that name the right kinds of change, “none” included. "
        "FT, mass and cosine are over the two maps of each pair whose change has a box.",
        f"There are {examples['train']:,} training and {examples['test']:,} test pairs, seen as "
        f"{info.grid[0]}×{info.grid[1]} patches through {source}. "
        + " ".join(filter(None, [_ORIGINS.get(data["format"]), *info.notes])),
        " ".join(f"{name} is {x['about']}." for name, x in about["variants"].items())
        + " A variant marked supervised was shown the boxes in training.",
    ]


def exhibits(results: Results[Info]) -> list[Exhibit]:
    pointing = (
        "In %. Weights under a threshold, chosen for each run on validation pairs, are zeroed. A "
        "change is hit if the largest weight left touches its box, and a pair with no change if "
        "nothing is left. Strict PG+ is the mean of those two. The paper's asks only that a box "
        "around what is left meets the true box. The floor of both is 50, which an empty map "
        "scores. The paper's first limit, that TAB needs supervision, is the gap to "
        "TAB-unsupervised."
    )
    zeroed = (
        "In % of the pairs with a change, and in the last two columns of all. In TAB nothing "
        "passes a zeroed map, by construction, so every pair gets one caption."
    )
    objects = (
        "In % of the pairs with a change. The maps are corrected onto the change, or moved onto "
        "another object. If a map causes the caption, the caption should follow it there, "
        "unless that object's patches say only that nothing changed."
    )
    narrowed = (
        "In % of the pairs with two changes, the captions that name the first object and no other. "
        "The maps are then narrowed to that change."
    )
    quality = f"Times 100. Tokens are {TOKENISER}; papers mostly use the PTB tokeniser."
    parts = {
        "Pointing": (pointing, POINTING),
        "Zeroing the maps": (zeroed, ZEROED),
        "Correcting and moving the maps": (objects, OBJECTS),
        "Narrowing the maps": (narrowed, NARROWED),
        "Caption quality": (quality, {x: title_of(x) for x in QUALITY}),
    }
    found, first = [], results.scored_variants[0]
    for title, (note, titles) in parts.items():
        if known := {k: x for k, x in titles.items() if not math.isnan(results.mean(first, k))}:
            table = titled_table(results, known)
            if "cider_d" in known and "constant" in results.conclusions:
                table.rows.append(constant_row(results, [*known]))
            found.append(Exhibit(title=title, note=note, table=table))
    return [*found, *_by_group(results)]


def _by_group(results: Results[Info]) -> Iterator[Exhibit]:
    pairs, kinds = results.detail(Detail.PAIRS), results.info.kinds
    single = pairs["changes"].fillna(1) == 1
    sizes = pd.cut(pairs["size"].where(single), [0, *SIZES.values()], labels=[*SIZES], right=False)
    groupings = (
        ("changes", pairs["changes"].where(pairs["changes"] > 0).astype("Int64"),
         "The paper's second limit: several changes share one map."),
        ("size", sizes,
         "The paper's third limit. A size is the side of a lone change's box, in patches."),
        ("kind", pairs["label"].where(pairs["changes"] < 2).map(dict(enumerate(kinds))),
         "Of the pairs with at most one change."),
    )  # fmt: skip
    for key, groups, note in groupings:
        rows = [
            [str(name), *row]
            for name, own in pairs.groupby(groups, observed=True)
            for row in estimates_by_variant(results, own, [*BY_GROUP])
        ]
        if rows:
            table = Table([key, "variant", "pairs", *BY_GROUP.values()], rows)
            note = f"{note} In %, but for the largest weight."
            yield Exhibit(title=f"By {key}", note=note, table=table, folded=key == "kind")


def panels(results: Results[Info]) -> list[Panel]:
    examples, grid = results.detail(Detail.EXAMPLES), results.info.grid
    variants, ids = results.scored_variants, examples["id"].unique().tolist()
    columns = max(4, 1 + len(variants))
    figure = Figure((WIDE, len(ids) * (WIDE / columns / 2 + 0.35) + 0.2))
    cells = figure.subplots(len(ids), 1 + len(variants), squeeze=False)
    for example in examples.to_dict("records"):
        row, column = cells[ids.index(example["id"])], 1 + variants.index(example["variant"])
        if column == 1:
            _draw(row[0], example, grid, "evidence", example["reference"], 120 // columns)
        _draw(row[column], example, grid, "attention", example["caption"], 120 // columns)
    for axes, title in zip(cells[0], ["the truth", *map(results.label, variants)], strict=True):
        axes.set_title(title)
    caption = (
        "The first test pair of each kind, never the best-looking, with each variant's first seed. "
        "Blue frames mark the patches of the change. An orange frame's thickness is the weight on "
        "its patch, on one scale for all, so a map may be empty."
    )
    return [Panel(title="Each kind of change", caption=caption, figure=figure, layout="wide")]


def _draw(
    axes: Axes, example: dict[Any, Any], grid: tuple[int, int], shown: str, text: str, wrap: int
) -> None:
    picture = Image.open(io.BytesIO(example["png"]))
    axes.imshow(picture, extent=(0, picture.width, picture.height, 0), interpolation="none")
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.set_xlabel(textwrap.fill(text, wrap, max_lines=2, placeholder="…"), size=SMALL)
    height, width = picture.height / np.array(grid)
    for (side, row, column), weight in np.ndenumerate(example[shown].reshape(2, *grid)):
        corner = column * width + side * (picture.width - picture.height), row * height
        look = {"color": ATTENTION, "linewidth": 3 * min(1, weight / FULL_WEIGHT)}
        if shown == "evidence":
            look = {"color": EVIDENCE, "linewidth": 1.2 * (weight > 0)}
        if look["linewidth"] > 0.1:
            axes.add_artist(Rectangle(corner, width, height, fill=False, **look))


# The paper's later blocks are CLIP's too, so none of our results follows its protocol.
FIGURES = Figures(
    headline=headline,
    describe=describe,
    exhibits=exhibits,
    panels=panels,
    drawing_key=lambda info: (
        "The picture before is on the left. Each has a map of its own, which may be empty. An "
        "answer is right if it names the right kinds of change."
    ),
)
