"""Score a model's captions and maps, as they are and after each edit of the maps."""

import numpy as np
import pandas as pd
import torch
from PIL import Image

from .....models.change.captioner import ChangeCaptioner
from .....models.shared.contract import Output
from ....core.results import Detail
from ....datasets.drawing import Drawing, as_png, grid_regions
from ....datasets.shards import Shards
from ....datasets.text import split_captions
from ....metrics.captions import CAPTION_METRICS, bertscore, meteor, score_captions
from ....metrics.interventions import INTERVENTIONS
from ....metrics.measures import LOCALISATION, SPARSITY, score_queries
from ....scoring.parts import Answer, Edit, RunScores, Tables, TrainedModel
from ....scoring.study import Scoring
from ....training.task import Batch, Task
from ..settings import Info
from .edits import Outcomes, run_split
from .pointing import box_hits, choose_threshold, peak_hits

TRAIN_PAIRS = 500  # the training split is scored on so many
UNLABELLED_SHOWN = 4

_BY_PAIR = (
    *("found", "found_zeroed", "zeroed_no_change"),
    *("object", "object_oracle", "object_moved", "decoy", "decoy_moved"),
    *("pg_change", "pg_no_change", "pg_box_change", "peak"),
)
DESCRIPTIONS = {
    "TAB": "one head of co-attention with a gate and no skip connection",
    "TAB-unsupervised": "the bottleneck without the attention loss",
    "MHSA": "the baseline, an ordinary block whose every token reaches the decoder",
    "TAB-self": "the bottleneck with each CLS looking at its own picture",
    "TAB-heads": "the bottleneck with several heads",
    "TAB-skip": "the bottleneck with a skip connection",
    "TAB-ungated": "the bottleneck without its gate",
}
OWN_METRICS = (
    *("pg_plus", "pg_box", "threshold", *_BY_PAIR, "zeroed_same"),
    *(*CAPTION_METRICS, "meteor", "bertscore"),
)
GAP = 0.04  # between the pictures, as a share of one


def measure(trained: TrainedModel[Info]) -> RunScores:
    limits = {split: TRAIN_PAIRS if split == "train" else None for split in trained.shards.splits}
    splits = {split: run_split(trained, split, limit) for split, limit in limits.items()}
    pairs, maps, evidence, _ = splits["validation"]
    threshold = choose_threshold(*(_rows(x[pairs["located"]]) for x in (maps, evidence)))
    scored = {split: _localise(x, threshold, trained.shards.info) for split, x in splits.items()}
    metrics = {split: _means(x, scored[split], threshold) for split, x in splits.items()}
    test, settings = splits["test"], trained.settings
    captions = test.pairs["caption"].tolist()
    if settings.meteor:
        metrics["test"]["meteor"] = meteor(captions, test.references)
    if settings.bertscore:
        metrics["test"]["bertscore"] = bertscore(captions, test.references, settings.bertscore)
    return RunScores(metrics, *_tables(trained, test, scored["test"]))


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
    by_pair = pd.DataFrame(scores).groupby(np.arange(len(maps)) // 2).mean()
    return pd.concat([outcomes.pairs, by_pair], axis=1)


def _means(outcomes: Outcomes, pairs: pd.DataFrame, threshold: float) -> dict[str, float]:
    names = ("accuracy", "loss", *INTERVENTIONS, *LOCALISATION, *SPARSITY, *_BY_PAIR)
    means = {name: float(pairs[name].mean()) for name in names}
    return means | {
        "n": 2 * len(pairs),
        "excluded": int((~outcomes.evidence.any(-1)).sum()),
        "threshold": threshold,
        "pg_plus": (means["pg_change"] + means["pg_no_change"]) / 2,
        "pg_box": (means["pg_box_change"] + means["pg_no_change"]) / 2,
        "zeroed_same": pairs["zeroed_caption"].value_counts(normalize=True).max(),
        **score_captions(pairs["caption"].tolist(), outcomes.references),
    }


def _tables(
    trained: TrainedModel[Info], test: Outcomes, pairs: pd.DataFrame
) -> tuple[pd.DataFrame, Tables]:
    texts = {name: pairs[name].map(" ".join) for name in ("caption", "zeroed_caption")}
    pairs = pairs.assign(**texts).reset_index(names="id")
    kept = pairs.head(trained.kept)
    maps = kept.loc[kept.index.repeat(2), ["id", "label", "prediction"]].reset_index(drop=True)
    maps["query"], maps["grid"] = maps.index % 2, pd.Series([trained.task.grid] * len(maps))
    for name, values in (("attention", test.maps), ("evidence", test.evidence)):
        maps[name] = pd.Series(list(_rows(values)[: len(maps)]), dtype=object)
    tables: Tables = {Detail.PAIRS: pairs}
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


def _rows(maps: np.ndarray) -> np.ndarray:
    return maps.reshape(-1, maps.shape[-1])


def draw(shards: Shards[Info], example: int) -> Drawing:
    before, after = shards.row("test", example)["pictures"][0]
    side = len(before)
    both = np.hstack([before, np.full((side, round(GAP * side), 3), 255, np.uint8), after])
    share = side / both.shape[1]
    left = grid_regions(*shards.info.grid) * [share, 1, share, 1]
    right = left + np.array([1 - share, 0, 0, 0])
    return Drawing(as_png(Image.fromarray(both)), np.vstack([left, right]))


def answer(model: ChangeCaptioner, task: Task, batch: Batch, edit: Edit | None) -> Answer:
    """An edited map sums to 1 over each picture that has any weight."""
    override = None
    if edit:
        override = torch.from_numpy(edit.attention).float().view(1, 2, -1)
        override = torch.nn.functional.normalize(override, p=1, dim=-1)
    said, maps, valid = model(batch.inputs, override)
    return Answer(
        said=split_captions(said.words[0].numpy())[0],
        expected=split_captions(batch.label[0].numpy()),
        correct=None,
        output=Output(None, maps.reshape(1, 1, -1), valid.reshape(1, 1, -1)),
        evidence=batch.evidence.maps.reshape(1, 1, -1),
        gated=True,
    )


SCORING = Scoring(
    draw=draw, measure=measure, metrics=OWN_METRICS, answer=answer, descriptions=DESCRIPTIONS
)
