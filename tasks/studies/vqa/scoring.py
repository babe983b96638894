"""What VQA adds to a classifier's scores: kinds of question, hops, and the note's three claims."""

import math
import textwrap
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageDraw, ImageFont

from ....models.shared.words import PAD
from ....models.vqa.answerer import Answerer
from ...core.results import Detail
from ...datasets.drawing import Drawing, as_png
from ...datasets.shards import Columns, Shards
from ...metrics.comparisons import by_variant, significance
from ...metrics.intervals import Measurement
from ...metrics.outcomes import OUTCOMES
from ...scoring.classifier import measure_classifier
from ...scoring.parts import RunScores, Tables, TrainedModel
from ...scoring.rivals import Salience
from ...scoring.study import Scoring
from ...training.feed import in_order
from .settings import CONTROLS, ENCODERS, GAP_BETWEEN_ENCODERS, MODELS, Info, head_of
from .training import evidence_of, gather

DESCRIPTIONS = {
    "fusion": "an MLP on the two graphs' means",
    "aligned": "the question attending to the scene at the end",
    "bidirectional": "each graph also attending to the other after every layer",
    "question-only": "a GCN that never sees the scene",
    "scene-only": "a GCN that never sees the question",
}
OWN_METRICS = tuple(OUTCOMES)
TRAIN_QUESTIONS = 2000  # the training split is scored on so many
WORD_QUESTIONS = 1000  # of the test split, whose attention is read word by word
LEAST_QUESTIONS = 30  # a count of hops with fewer is too thin to end the contrast over hops
CARD = np.array([132, 92])  # pixels
GAP = 44
INK, FAINT, PAPER = "#1f2430", "#cfd3db", "#f1f5fb"


def measure(trained: TrainedModel[Info]) -> RunScores:
    shards = trained.shards
    (metrics, maps, tables), queries = measure_classifier(trained, draw, TRAIN_QUESTIONS)
    test = shards.columns("test")
    queries = queries.assign(
        hops=test["hops"], kind=[shards.info.kinds[int(x)] for x in test["kind"]]
    )
    for key, own in ((Detail.KIND, queries), (Detail.HOPS, queries.query("hops > 0"))):
        tables[key] = own[["id", "kind", "hops", "accuracy", "ft", "mass", "mass_chance"]]
    if isinstance(trained.model, Answerer) and trained.model.alignment and "steps" in test:
        tables[Detail.WORDS] = _by_word(trained)
    return RunScores(metrics, maps, tables)


@torch.no_grad()
def _by_word(trained: TrainedModel[Info]) -> pd.DataFrame:
    """Each word's weight on each needed object, in the first questions that follow a relation."""
    model, task, shards, *_ = trained
    rows = next(in_order(shards, "test", WORD_QUESTIONS))
    by_token = model.encode(task.collate("test", rows).inputs).by_token.cpu().numpy()
    said, reached = rows["tokens"] != PAD, (rows["steps"] >= 0) & (rows["hops"][:, None] > 1)
    example, token, need = np.nonzero(said[:, :, None] & reached[:, None])
    columns = {
        "id": example,
        "word": np.array(shards.info.words, object)[rows["tokens"][example, token]],
        "steps": rows["steps"][example, need],
        "mass": by_token[example, token, rows["needed"][example, need]],
        "mass_chance": 1 / rows["objects"][example, 1],
    }
    return pd.DataFrame(columns)


def salience(rows: Columns, shards: Shards[Info]) -> list[np.ndarray]:
    tokens, _, objects, boxes, _ = gather(rows, shards)
    said = (objects[..., None] == tokens[:, None, None]).any(-1) & (objects != PAD)
    return [said.sum(-1), boxes[..., 2:].prod(-1)]


def conclude(runs: pd.DataFrame, tables: Tables, shards: Shards[Info]) -> dict[str, Any]:
    """Each claim is one family of tests. A contrast needs all its variants."""
    accuracy = by_variant(runs.query("split == 'test'"), "accuracy", tables.get(Detail.QUERIES))
    gains = _gains(accuracy)
    encoders = {f"{encoder}: aligned less fusion": gain for encoder, gain in gains.items()}
    if len(gains) == len(ENCODERS):
        encoders[GAP_BETWEEN_ENCODERS] = gains["GCN"] - gains["GAT"]
    two_way = {
        f"{encoder}: bidirectional less {head}": accuracy[own] - accuracy[f"{encoder}-{head}"]
        for encoder in ENCODERS
        for head in ("fusion", "aligned")
        if (own := f"{encoder}-bidirectional") in accuracy and f"{encoder}-{head}" in accuracy
    }
    by_hops, growth = {}, {}
    if Detail.HOPS in tables:
        for hops, own in tables[Detail.HOPS].groupby("hops"):
            if own["id"].nunique() >= LEAST_QUESTIONS:
                by_hops[hops] = _gains(by_variant(own, "accuracy"))
    if len(by_hops) > 1:
        (fewest, first), *_, (most, last) = by_hops.items()
        growth = {f"{x}: gain at {most} hops less at {fewest}": last[x] - first[x] for x in first}
    claims = {"encoders": encoders, "hops": growth, "two_way": two_way}
    return {
        "claims": {name: significance(family) for name, family in claims.items()},
        "gains_by_hops": {str(hops): significance(own) for hops, own in by_hops.items()},
    }


def _gains(accuracy: dict[str, Measurement]) -> dict[str, Measurement]:
    return {
        encoder: accuracy[f"{encoder}-aligned"] - accuracy[f"{encoder}-fusion"]
        for encoder in ENCODERS
        if f"{encoder}-aligned" in accuracy and f"{encoder}-fusion" in accuracy
    }


def draw(shards: Shards[Info], example: int) -> Drawing:
    """The scene graph, with a card for each object."""
    row, words = shards.row("test", example), shards.info.words
    tokens, _, objects, boxes, relations = (x[0] for x in gather(row, shards))
    [needed], columns = evidence_of(row), max(3, math.ceil(math.sqrt(len(objects))))
    width = columns * (CARD[0] + GAP)
    links = [x for x in relations if needed[x[0]] and needed[x[2]]]
    corners = _arrange(boxes, columns) * (CARD + GAP) + [GAP // 2, 12]
    picture = Image.new("RGB", (width, int(corners[:, 1].max() + CARD[1] + 12)), "white")
    pen, centres = ImageDraw.Draw(picture), corners + CARD / 2
    for subject, _, other in relations:
        pen.line([*centres[subject], *centres[other]], FAINT, 2)
    for subject, _, other in links:
        pen.line([*centres[subject], *centres[other]], INK, 4)
    font = ImageFont.load_default(19)
    for corner, own in zip(corners, objects, strict=True):
        pen.rectangle([*corner, *(corner + CARD)], PAPER, FAINT)
        text = textwrap.fill(
            " ".join(words[int(x)] for x in own if x != PAD), 13, max_lines=3, placeholder="…"
        )
        pen.multiline_text((corner + CARD - 7).tolist(), text, INK, font, "rd", 1, "right")
    regions = np.hstack([corners, np.tile(CARD, (len(corners), 1))]) / np.tile(picture.size, 2)
    return Drawing(as_png(picture), regions, " ".join(words[int(x)] for x in tokens))


def _arrange(boxes_xywh: np.ndarray, columns: int) -> np.ndarray:
    """Each object's column and row: from the top of the picture, and then from its left."""
    x, y = (boxes_xywh[:, :2] + boxes_xywh[:, 2:] / 2).T
    rows = y.argsort(kind="stable").argsort() // columns
    return np.column_stack([np.lexsort((x, rows)).argsort() % columns, rows])


SCORING = Scoring(
    draw=draw,
    salience=Salience(
        "an object's size and the number of its words that the question has", salience
    ),
    groups=lambda rows: rows["objects"][:, 0],  # the scene's first row
    measure=measure,
    metrics=OWN_METRICS,
    conclude=conclude,
    descriptions={x: DESCRIPTIONS[head_of(x)] for x in (*MODELS, *CONTROLS)},
)
