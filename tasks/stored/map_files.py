"""The files of judged maps. An audit's hold all that its page is drawn from."""

import io
import re
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from ..core.files import FORMAT_VERSION, dump_json, load_json
from ..core.results import SUMMARY, VERSION_KEY, parse_table, write_table
from ..datasets.drawing import as_jpeg, as_png
from ..datasets.evidence import evidence_from_mask
from ..datasets.maps.examples import Examples, Words
from ..datasets.maps.masks import EvidenceMask
from ..metrics.map_sets import Judged, Map
from ..metrics.shown_examples import at_random, extremes

Files = Mapping[str, bytes]

SCORES, HEADS, MAPS, EXAMPLES = (f"{x}.parquet" for x in ("scores", "heads", "maps", "examples"))
SUSPECTS, ALIGNMENT = "suspects.parquet", "alignment_heads.json"
AT_EACH_END, AT_RANDOM = 8, 16  # the examples that are kept for the page: of each map, and others
SIDE, ROWS_AT_ONCE = 336, 1024
_FIRST_EXAMPLE = re.compile(r" The first( is|:) .*", re.DOTALL)
_MAPS_SCHEMA = pa.schema(
    {
        "id": pa.int64(),  # as in scores.parquet
        "example": pa.int64(),
        "query": pa.int64(),
        "name": pa.string(),
        "map": pa.string(),
        "grid": pa.list_(pa.int64()),
        "weights": pa.list_(pa.float32()),
        "evidence": pa.list_(pa.float32()),
    },
    {VERSION_KEY: str(FORMAT_VERSION)},
)


def shareable(summary: dict[str, Any], examples: Examples) -> dict[str, Any]:
    """Take the examples' names out of the notes, if they may not be shown."""
    if examples.may_be_shown:
        return summary
    return summary | {"notes": [_FIRST_EXAMPLE.sub("", x) for x in summary["notes"]]}


def dump_scores(examples: Examples, judged: Judged) -> dict[str, bytes]:
    tables = {SCORES: judged.scores, HEADS: judged.heads}
    files = {name: as_parquet(x) for name, x in tables.items() if len(x)}
    if judged.suspects is not None:
        files[SUSPECTS] = as_parquet(judged.suspects)
    return files | {SUMMARY: dump_json(shareable(judged.summary, examples))}


def dump_audit(examples: Examples, judged: Judged, sources: np.ndarray | None) -> dict[str, bytes]:
    """`sources` has each row's picture, text or recording, where some rows share theirs."""
    rows = _map_rows(
        examples, judged, np.arange(len(examples.names)) if sources is None else sources
    )
    with pq.ParquetWriter(stream := io.BytesIO(), _MAPS_SCHEMA) as writer:
        while part := [*islice(rows, ROWS_AT_ONCE)]:
            writer.write_table(pa.Table.from_pylist(part, _MAPS_SCHEMA))
    files = dump_scores(examples, judged) | {MAPS: stream.getvalue()}
    if timestamps := judged.summary.get("timestamps"):
        files[ALIGNMENT] = f"{timestamps['alignment_heads']}\n".encode()
    if examples.may_be_shown:
        shown = [_example_row(examples, x) for x in _choose_shown(judged.scores)]
        files[EXAMPLES] = as_parquet(pd.DataFrame(shown))
    return files


def load_audit(files: Files) -> tuple[Examples, Judged]:
    """Give back what a page needs. Only the examples in `Examples.at_hand` can be drawn."""
    summary, scores = load_json(files[SUMMARY], Path(SUMMARY)), parse_table(files[SCORES], SCORES)
    heads = parse_table(files[HEADS], HEADS) if HEADS in files else pd.DataFrame()
    shown = (
        parse_table(files[EXAMPLES], EXAMPLES) if EXAMPLES in files else pd.DataFrame({"id": []})
    )
    rows = {x["id"]: x for x in shown.to_dict("records")}
    stored = pq.read_table(pa.BufferReader(files[MAPS]), filters=[("id", "in", [-1, *rows])])
    weights = {(x["map"], x["id"]): np.reshape(x["weights"], x["grid"]) for x in stored.to_pylist()}
    each = scores.drop_duplicates("id").set_index("id").reindex(range(summary["n"]))

    def evidence(example: int) -> EvidenceMask:
        shares = _pixels(rows[example]["evidence"]) / 255
        return EvidenceMask(shares.shape, partial(evidence_from_mask, shares))

    def colours(example: int) -> np.ndarray:
        return _pixels(rows[example]["picture"])

    def words(example: int) -> Words:
        question = rows[example]["question"]
        return Words([*rows[example]["words"]], question if isinstance(question, str) else None)

    examples = Examples(
        names=each["name"].tolist(),
        maps={},
        evidence=evidence,
        groups=each["group"].to_numpy(),
        picture=(lambda x, _: colours(x)) if summary["takes"] == "pictures" else None,
        colours=None if summary["takes"] == "text" else colours,
        words=words if summary["takes"] == "text" else None,
        is_sound=summary["takes"] == "audio",
        may_be_shown=bool(rows),
        at_hand={*rows},
    )
    maps = {
        name: Map(
            lambda example, name=name: weights[name, example],
            each.index.isin(scores.loc[scores["map"] == name, "id"]),
            {},
        )
        for name in summary["maps"]
    }
    suspects = parse_table(files[SUSPECTS], SUSPECTS) if SUSPECTS in files else None
    return examples, Judged(maps, scores, heads, summary, suspects)


def _map_rows(examples: Examples, judged: Judged, sources: np.ndarray) -> Iterator[dict[str, Any]]:
    queries = pd.Series(sources).groupby(sources).cumcount().to_numpy()
    for row, example in enumerate(pd.factorize(sources)[0]):
        which = {"id": row, "example": example, "query": queries[row]}
        which["name"] = examples.names[row] if examples.may_be_shown else None
        shares = None
        for name, own in ((k, x) for k, x in judged.maps.items() if x.scored[row]):
            grid = (weights := own.read(row)).shape
            shares = (
                examples.evidence(row).on(grid).astype(np.float32) if shares is None else shares
            )
            yield which | {
                "map": name,
                "grid": grid,
                "weights": weights.ravel(),
                "evidence": shares,
            }


def _choose_shown(scores: pd.DataFrame) -> list[int]:
    """Choose each map's best and worst, and some at random among those that have most maps."""
    ends = (end for _, own in scores.groupby("map") for end in extremes(own, AT_EACH_END))
    return sorted({*chain.from_iterable(ends), *at_random(scores, AT_RANDOM)})


def _example_row(examples: Examples, example: int) -> dict[str, Any]:
    marked = examples.evidence(example)
    if examples.words:
        pieces, question = examples.words(example)
        row, grid = {"words": [*pieces], "question": question}, (1, len(pieces))
    elif examples.is_sound:
        assert examples.colours
        row = {"picture": as_jpeg(Image.fromarray(examples.colours(example)))}
        grid = (1, int((marked.size_hw or (1, 1))[1]))
    else:
        assert examples.colours
        (picture := Image.fromarray(examples.colours(example))).thumbnail((SIDE, SIDE))
        row, grid = {"picture": as_jpeg(picture)}, (picture.height, picture.width)
    levels = np.ceil(255 * marked.on(grid).round(6)).astype(np.uint8).reshape(grid)
    return {"id": example, **row, "evidence": as_png(Image.fromarray(levels))}


def _pixels(content: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(content), formats=("PNG", "JPEG")))


def as_parquet(table: pd.DataFrame) -> bytes:
    write_table(stream := io.BytesIO(), table)
    return stream.getvalue()
