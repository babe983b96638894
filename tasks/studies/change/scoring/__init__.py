"""Score a model's captions and maps, as they are and after each edit of the maps."""

from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from PIL import Image

from .....models.change.captioner import ChangeCaptioner
from .....models.shared.contract import Output
from ....core.results import Detail
from ....datasets.drawing import Drawing, as_png, grid_regions
from ....datasets.shards import Columns, Shards
from ....datasets.text import Words, split_captions
from ....metrics.captions import CAPTION_METRICS, bertscore, meteor, score_captions
from ....metrics.constant_caption import score_constant_caption
from ....metrics.intervals import balanced
from ....metrics.judge import JUDGED
from ....metrics.measures import score_queries
from ....metrics.salience import over_cells
from ....scoring.gallery import gallery
from ....scoring.parts import Answer, Edit, RunScores, Tables, TrainedModel
from ....scoring.rivals import OF_PICTURES, Salience, of_cells
from ....scoring.splits import SHARED_METRICS, constant_answer, of_every_split
from ....scoring.study import Scoring
from ....training.feed import in_order
from ....training.task import Batch, Task
from ..settings import BOTTLENECKS, Info
from ..training import ChangeTask
from .edits import Outcomes, references_of, run_split
from .pointing import box_hits, choose_threshold, peak_hits

TRAIN_PAIRS = 500  # the training split is scored on so many
UNLABELLED_SHOWN = 4

_BY_PAIR = (
    *("found", "found_zeroed", "zeroed_no_change"),
    *("object", "object_oracle", "object_moved", "decoy", "decoy_moved"),
    *("found_moved", "first", "first_narrowed"),
    *("pg_change", "pg_no_change", "pg_box_change", "peak"),
)
DESCRIPTIONS = {
    "TAB": "one head of co-attention with a gate and no skip connection",
    "MHSA": "the baseline, an ordinary block whose every token reaches the decoder",
    "MHSA-supervised": "an ordinary block, trained with TAB's attention loss",
    "TAB-self": "the bottleneck with each CLS looking at its own picture",
    "TAB-heads": "the bottleneck with several heads",
    "TAB-skip": "the bottleneck with a skip connection",
    "TAB-ungated": "the bottleneck without its gate",
}
DESCRIPTIONS |= {f"{x}-unsupervised": f"{x} without the attention loss" for x in BOTTLENECKS}
OWN_METRICS = (
    *("pg_plus", "pg_box", "threshold", *_BY_PAIR, "zeroed_same"),
    *(*CAPTION_METRICS, "meteor", "bertscore"),
)
GAP = 0.04  # between the pictures, as a share of one


def measure(trained: TrainedModel[Info]) -> RunScores:
    limits = {split: TRAIN_PAIRS if split == "train" else None for split in trained.shards.splits}
    splits = {split: run_split(trained, split, limit) for split, limit in limits.items()}
    pairs, maps, evidence, *_ = splits["validation"]
    threshold = choose_threshold(*(_rows(x[pairs["located"]]) for x in (maps, evidence)))
    scored = {split: _localise(x, threshold, trained.shards.info) for split, x in splits.items()}
    whole = {split: _of_the_whole(x, splits[split].references) for split, x in scored.items()}
    test, settings = splits["test"], trained.settings
    captions = test.pairs["caption"].tolist()
    if settings.meteor:
        whole["test"]["meteor"] = meteor(captions, test.references)
    if settings.bertscore:
        whole["test"]["bertscore"] = bertscore(captions, test.references, settings.bertscore)
    kept = [*dict.fromkeys(("id", *SHARED_METRICS, *JUDGED, *OWN_METRICS))]
    queries = {split: x.assign(**whole[split]).filter(kept) for split, x in scored.items()}
    metrics = {split: _means(x, queries[split], threshold) for split, x in splits.items()}
    maps, tables = _tables(trained, test, scored["test"])
    return RunScores(metrics, maps, tables | {Detail.QUERIES: of_every_split(queries)})


def _localise(outcomes: Outcomes, threshold: float, info: Info) -> pd.DataFrame:
    """Each pair's scores, with the means over its two maps."""
    maps, evidence = _rows(outcomes.maps), _rows(outcomes.evidence)
    changed = evidence.any(-1)
    judged = outcomes.pairs["located"].to_numpy().repeat(2) & ~np.isnan(threshold)
    hits, loose = (
        peak_hits(maps, evidence, threshold),
        box_hits(maps, evidence, threshold, info.grid),
    )
    scores = score_queries(maps, evidence) | {
        "pg_change": np.where(judged & changed, hits, np.nan),
        "pg_no_change": np.where(judged & ~changed, hits, np.nan),
        "pg_box_change": np.where(judged & changed, loose, np.nan),
        "peak": np.where(changed, maps.max(-1), np.nan),
    }
    by_pair = pd.DataFrame(scores).join(outcomes.faced).groupby(np.arange(len(maps)) // 2).mean()
    return pd.concat([outcomes.pairs, by_pair], axis=1).reset_index(names="id")


def _of_the_whole(pairs: pd.DataFrame, references: list[list[Words]]) -> dict[str, np.ndarray]:
    """Scores that no one pair has, as values whose mean and spread are right."""
    scores = score_captions(pairs["caption"].tolist(), references)
    for name, changes in (("pg_plus", pairs["pg_change"]), ("pg_box", pairs["pg_box_change"])):
        if changes.notna().any() and pairs["pg_no_change"].notna().any():
            hits = changes.fillna(pairs["pg_no_change"])
            scores[name] = balanced(hits.to_numpy(), changes.isna().to_numpy())
    return scores | {"zeroed_same": constant_answer(pairs["zeroed_caption"].map(str)).to_numpy()}


def _means(outcomes: Outcomes, pairs: pd.DataFrame, threshold: float) -> dict[str, float]:
    return {name: float(pairs[name].mean()) for name in pairs.columns.drop("id")} | {
        "n": 2 * len(pairs),
        "excluded": int((~outcomes.evidence.any(-1)).sum()),
        "threshold": threshold,
    }


def _tables(
    trained: TrainedModel[Info], test: Outcomes, pairs: pd.DataFrame
) -> tuple[pd.DataFrame, Tables]:
    texts = {name: pairs[name].map(" ".join) for name in ("caption", "zeroed_caption")}
    pairs = pairs.assign(**texts)
    kept = pairs.head(trained.kept)
    maps = kept.loc[kept.index.repeat(2), ["id", "label", "prediction"]].reset_index(drop=True)
    maps["query"], maps["grid"] = maps.index % 2, pd.Series([trained.task.grid] * len(maps))
    for name, values in (("attention", test.maps), ("evidence", test.evidence)):
        maps[name] = pd.Series(list(_rows(values)[: len(maps)]), dtype=object)
    tables: Tables = {Detail.PAIRS: pairs, Detail.GALLERY: _gallery(trained, test, kept)}
    if trained.pictured:  # the first of each kind, never the best-looking
        group = (
            pairs["label"]
            .mask(pairs["changes"] > 1, -1)
            .fillna(-2 - pairs["id"] % UNLABELLED_SHOWN)
        )
        shown = pairs.loc[~group.duplicated(), ["id", "caption"]]
        tables[Detail.EXAMPLES] = pd.DataFrame(
            {
                "id": example,
                "caption": caption,
                "reference": " ".join(test.references[example][0]),
                "png": draw(trained.shards, example).png,
                "attention": test.maps[example].ravel(),
                "evidence": test.evidence[example].ravel(),
            }
            for example, caption in zip(shown["id"], shown["caption"], strict=True)
        )
    return maps, tables


def _gallery(trained: TrainedModel[Info], test: Outcomes, kept: pd.DataFrame) -> pd.DataFrame:
    """Here an answer is right if it has the right kinds of change."""
    said = zip(kept["caption"], test.references, strict=False)
    columns = {
        "id": kept["id"],
        "attention": [x.ravel() for x in test.maps[: len(kept)]],
        "evidence": [x.ravel() for x in test.evidence[: len(kept)]],
        "said": [f"It says “{own}”, for “{' '.join(right[0])}”." for own, right in said],
    }
    return gallery(pd.DataFrame(columns), kept["accuracy"], partial(draw, trained.shards))


def _rows(maps: np.ndarray) -> np.ndarray:
    return maps.reshape(-1, maps.shape[-1])


def salience(rows: Columns, shards: Shards[Info]) -> list[np.ndarray]:
    features, info = rows["features"], shards.info
    change = np.square(np.diff(features.astype(np.float32), axis=1))
    return [over_cells(change, info.grid).sum(-1), *of_cells(rows["pictures"], features, info)]


def conclude(runs: pd.DataFrame, tables: Tables, shards: Shards[Info]) -> dict[str, Any]:
    batches = in_order(shards, "test", shards.size("test"))
    references = [own for rows in batches for own in references_of(rows, shards.info)]
    return {"constant": score_constant_caption(references)}


def draw(shards: Shards[Info], example: int) -> Drawing:
    before, after = shards.row("test", example)["pictures"][0]
    side = len(before)
    both = np.hstack([before, np.full((side, round(GAP * side), 3), 255, np.uint8), after])
    share = side / both.shape[1]
    left = grid_regions(*shards.info.grid) * [share, 1, share, 1]
    right = left + np.array([1 - share, 0, 0, 0])
    return Drawing(as_png(Image.fromarray(both)), np.vstack([left, right]), maps=2)


def answer(model: ChangeCaptioner, task: Task, batch: Batch, edit: Edit | None) -> Answer:
    """An edited map sums to 1 over each picture that has any weight, or else as its own did."""
    encoded, override = model.encode(batch.inputs), None
    if edit:
        override = torch.from_numpy(edit.attention).float().view(1, 2, -1)
        override = torch.nn.functional.normalize(override, p=1, dim=-1)
        if edit.keeps_sum:
            override *= model.attend(encoded).maps.sum(-1, keepdim=True)
    said, maps, valid = model.decode(encoded, override)
    reading = cast(ChangeTask, task).reading
    [correct] = reading.has_kinds(reading.decode_words(said.words.numpy()), batch.evidence.kinds)
    return Answer(
        said=split_captions(said.words[0].numpy())[0],
        expected=split_captions(batch.label[0].numpy()),
        correct=None if np.isnan(correct) else bool(correct),
        output=Output(None, maps.reshape(1, 1, -1), valid.reshape(1, 1, -1)),
        evidence=batch.evidence.maps.reshape(1, 1, -1),
        decoding="This is the greedy caption, which is also the one that was scored.",
    )


SCORING = Scoring(
    draw=draw,
    salience=Salience(
        f"the difference between the pictures at a cell, {OF_PICTURES.about}",
        salience,
    ),
    groups=lambda rows: rows.get("scene"),
    measure=measure,
    metrics=OWN_METRICS,
    conclude=conclude,
    answer=answer,
    descriptions=DESCRIPTIONS,
)
