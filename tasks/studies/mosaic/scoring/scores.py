"""What mosaics add to a classifier's scores: the threshold curve, the plane and the ceiling."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ....score.breakdown import OUTCOMES
from ....score.classifier import measure_classifier
from ....score.parts import Measured, Subject, Tables
from ....shard.reader import Shards
from .bayes import ceiling
from .draw import draw
from .plane import probe

OWN_METRICS = tuple(OUTCOMES)
THRESHOLDS = np.linspace(0, 1, 51)


def measure(subject: Subject) -> Measured:
    (metrics, tables), queries = measure_classifier(subject, partial(draw, subject.shards))
    mass = queries["mass"].to_numpy()  # with one-hot evidence, α on the foreground
    shares = [(mass > threshold).mean() for threshold in THRESHOLDS]
    tables["thresholds"] = pd.DataFrame({"threshold": THRESHOLDS, "share": shares})
    if subject.pictured:
        tables |= probe(subject.model, subject.task, subject.shards)
    return Measured(metrics, tables)


def conclude(tables: Tables, shards: Shards) -> dict[str, Any]:
    return {"ceiling": best} if (best := ceiling(shards)) else {}
