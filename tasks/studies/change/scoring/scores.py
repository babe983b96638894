"""One run's scores on every split."""

from typing import Any

import numpy as np
import pandas as pd

from ....score.captions import CAPTION_METRICS, score_captions
from ....score.interventions import INTERVENTIONS
from ....score.meaning import bertscore, meteor
from ....score.metrics import LOCALISATION, SPARSITY, score_queries
from ....score.parts import Measured, Subject, Tables
from ....shard.reader import Shards
from .edits import Outcomes, run_split
from .examples import draw
from .pointing import box_hits, choose_threshold, peak_hits

TRAIN_PAIRS = 500  # the training split is scored on so many
UNLABELLED_SHOWN = 4

_BY_PAIR = (
    *("found", "found_zeroed", "zeroed_no_change"),
    *("object", "object_oracle", "object_moved", "decoy", "decoy_moved"),
    *("pg_change", "pg_no_change", "pg_box_change", "peak"),
)
OWN_METRICS = (
    *("pg_plus", "pg_box", "threshold", *_BY_PAIR, "zeroed_same"),
    *(*CAPTION_METRICS, "meteor", "bertscore"),
)


def measure(subject: Subject) -> Measured:
    limits = {split: TRAIN_PAIRS if split == "train" else None for split in subject.shards.splits}
    splits = {split: run_split(subject, split, limit) for split, limit in limits.items()}
    pairs, maps, evidence, _ = splits["validation"]
    threshold = choose_threshold(*(_rows(x[pairs["located"]]) for x in (maps, evidence)))
    scored = {split: _localise(x, threshold, subject.shards.info) for split, x in splits.items()}
    metrics = {split: _means(x, scored[split], threshold) for split, x in splits.items()}
    test, settings = splits["test"], subject.settings
    captions = test.pairs["caption"].tolist()
    if settings.meteor:
        metrics["test"]["meteor"] = meteor(captions, test.references)
    if settings.bertscore:
        metrics["test"]["bertscore"] = bertscore(captions, test.references, settings.bertscore)
    return Measured(metrics, _tables(subject, test, scored["test"]))


def conclude(tables: Tables, shards: Shards) -> dict[str, Any]:
    return {}


def _localise(outcomes: Outcomes, threshold: float, info: dict[str, Any]) -> pd.DataFrame:
    """Each pair's scores, with the means over its two maps."""
    maps, evidence = _rows(outcomes.maps), _rows(outcomes.evidence)
    changed = evidence.any(-1)
    judged = outcomes.pairs["located"].to_numpy().repeat(2) & ~np.isnan(threshold)
    hits, loose = (
        peak_hits(maps, evidence, threshold),
        box_hits(maps, evidence, threshold, info["grid"]),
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


def _tables(subject: Subject, test: Outcomes, pairs: pd.DataFrame) -> Tables:
    texts = {name: pairs[name].map(" ".join) for name in ("caption", "zeroed_caption")}
    pairs = pairs.assign(**texts).reset_index(names="id")
    kept = pairs.head(subject.kept)
    maps = kept.loc[kept.index.repeat(2), ["id", "label", "prediction"]].reset_index(drop=True)
    maps["query"], maps["grid"] = maps.index % 2, pd.Series([subject.task.grid] * len(maps))
    for name, values in (("attention", test.maps), ("evidence", test.evidence)):
        maps[name] = pd.Series(list(_rows(values)[: len(maps)]), dtype=object)
    tables = {"attention": maps, "pairs": pairs}
    if subject.pictured:  # the first of each kind, never the best-looking
        group = (
            pairs["label"]
            .mask(pairs["changes"] > 1, -1)
            .fillna(-2 - pairs["id"] % UNLABELLED_SHOWN)
        )
        shown = pairs.loc[~group.duplicated(), ["id", "caption"]]
        tables["examples"] = pd.DataFrame(
            {
                "id": example,
                "caption": caption,
                "reference": " ".join(test.references[example][0]),
                "png": draw(subject.shards, example).png,
                "attention": test.maps[example].ravel(),
                "evidence": test.evidence[example].ravel(),
            }
            for example, caption in zip(shown["id"], shown["caption"], strict=True)
        )
    return tables


def _rows(maps: np.ndarray) -> np.ndarray:
    return maps.reshape(-1, maps.shape[-1])
