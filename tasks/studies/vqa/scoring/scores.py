"""One run's scores by kind and by hops, and the contrasts between the models."""

from functools import partial
from typing import Any

import pandas as pd

from ....score.breakdown import OUTCOMES
from ....score.classifier import measure_classifier
from ....score.differences import settle
from ....score.parts import Measured, Subject, Tables
from ....shard.reader import Shards
from ..settings import ENCODERS
from .draw import draw

OWN_METRICS = tuple(OUTCOMES)
TRAIN_QUESTIONS = 2000  # the training split is scored on so many
LEAST_QUESTIONS = 30  # a count of hops with fewer is too thin to end the contrast over hops


def measure(subject: Subject) -> Measured:
    shards = subject.shards
    (metrics, tables), queries = measure_classifier(subject, partial(draw, shards), TRAIN_QUESTIONS)
    test = shards.columns("test")
    queries = queries.assign(
        hops=test["hops"], kind=[shards.info["kinds"][x] for x in test["kind"]]
    )
    for key, own in (("kind", queries), ("hops", queries.query("hops > 0"))):
        groups = own.groupby(key)
        means = groups[["accuracy", "ft", "mass", "mass_chance"]].mean()
        tables[key] = means.assign(n=groups.size()).reset_index()
    return Measured(metrics, tables)


def conclude(tables: Tables, shards: Shards) -> dict[str, Any]:
    """Each claim is one family of tests. A contrast needs all its variants."""
    test = tables["runs"].query("split == 'test'")
    accuracy = test.pivot(index="seed", columns="variant", values="accuracy")
    gains = _gains(accuracy)
    encoders = {f"{encoder}: aligned less fusion": gain for encoder, gain in gains.items()}
    if len(gains) == len(ENCODERS):
        encoders["GCN's gain less GAT's"] = gains["GCN"] - gains["GAT"]
    two_way = {
        f"{encoder}: bidirectional less {head}": accuracy[own] - accuracy[f"{encoder}-{head}"]
        for encoder in ENCODERS
        for head in ("fusion", "aligned")
        if (own := f"{encoder}-bidirectional") in accuracy and f"{encoder}-{head}" in accuracy
    }
    by_hops, growth = {}, {}
    if "hops" in tables:
        for hops, own in tables["hops"].query(f"n >= {LEAST_QUESTIONS}").groupby("hops"):
            by_hops[hops] = _gains(own.pivot(index="seed", columns="variant", values="accuracy"))
    if len(by_hops) > 1:
        (fewest, first), *_, (most, last) = by_hops.items()
        growth = {f"{x}: gain at {most} hops less at {fewest}": last[x] - first[x] for x in first}
    claims = {"encoders": encoders, "hops": growth, "two_way": two_way}
    return {
        "claims": {name: settle(family) for name, family in claims.items()},
        "gains_by_hops": {str(hops): settle(own) for hops, own in by_hops.items()},
    }


def _gains(accuracy: pd.DataFrame) -> dict[str, pd.Series]:
    return {
        encoder: accuracy[f"{encoder}-aligned"] - accuracy[f"{encoder}-fusion"]
        for encoder in ENCODERS
        if f"{encoder}-aligned" in accuracy and f"{encoder}-fusion" in accuracy
    }
