"""Pointing, the edits of the maps, the captions' quality, and the paper's limits."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from ....datasets.text import TOKENISER
from ....report.parts import Exhibit
from ....report.tables import Table, estimates_by_variant, title_of, titled_table
from ....score.results import Results

POINTING = {
    "pg_change": "change",
    "pg_no_change": "no change",
    "pg_plus": "mean PG+",
    "pg_box": "by the paper's rule",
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
}
QUALITY = ("bleu_4", "meteor", "rouge_l", "cider_d", "bertscore")
BY_GROUP = {
    "accuracy": "accuracy",
    "pg_change": "PG+",
    "ft": "FT",
    "mass": "mass",
    "peak": "largest weight",
}
SIZES = {"under 1": 1, "1 to 1.5": 1.5, "1.5 to 3": 3, "3 or more": np.inf}


def exhibits(results: Results) -> list[Exhibit]:
    pointing = (
        "In %. Weights under a threshold, chosen for each run on validation pairs, are zeroed. A "
        "change is hit if the largest weight left touches its box, and a pair with no change if "
        "nothing is left. The paper's rule asks only that a box around what is left meets the true "
        "box. Its first limit, that TAB needs supervision, is the gap to TAB-unsupervised."
    )
    zeroed = (
        "In % of the pairs with a change, and in the last two columns of all. In TAB nothing "
        "passes a zeroed map, by construction, so every pair gets one caption."
    )
    objects = (
        "In % of the pairs with a change. The maps are corrected onto the change, or moved onto "
        "another object. If a map causes the caption, the caption should follow it there."
    )
    quality = f"Times 100. Tokens are {TOKENISER}; papers mostly use the PTB tokeniser."
    parts = {
        "Pointing": (pointing, POINTING),
        "Zeroing the maps": (zeroed, ZEROED),
        "Correcting and moving the maps": (objects, OBJECTS),
        "Caption quality": (quality, {x: title_of(x) for x in QUALITY}),
    }
    found, first = [], results.scored_variants[0]
    for title, (note, titles) in parts.items():
        if known := {k: x for k, x in titles.items() if not math.isnan(results.mean(first, k))}:
            found.append(Exhibit(title=title, note=note, table=titled_table(results, known)))
    return [*found, *_by_group(results)]


def _by_group(results: Results) -> Iterator[Exhibit]:
    pairs, kinds = results.detail("pairs"), results.about["info"]["kinds"]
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
        rows = []
        for name, own in pairs.groupby(groups, observed=True):
            seeds = own.groupby(["variant", "seed"])
            runs = seeds[[*BY_GROUP]].mean().assign(pairs=seeds.size()).reset_index()
            rows += [
                [str(name), *x] for x in estimates_by_variant(results, runs, "pairs", [*BY_GROUP])
            ]
        if rows:
            table = Table([key, "variant", "pairs", *BY_GROUP.values()], rows)
            note = f"{note} In %, but for the largest weight."
            yield Exhibit(title=f"By {key}", note=note, table=table, folded=key == "kind")
