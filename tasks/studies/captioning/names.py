"""The names that the scores and the report share."""

from ...score.baselines import RIVALS

BASELINES = {**RIVALS, "top20": "top-20", "random20": "random-20"}
