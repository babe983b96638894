"""The Bayes rule, which knows the distribution. No model beats it beyond sampling error."""

import numpy as np

from ....shard.reader import Shards
from ....train.feed import in_order
from .distribution import Distribution

VALUES_PER_BLOCK = 2**20

log_sum = np.logaddexp.reduce


def ceiling(shards: Shards) -> dict[str, float] | None:
    if "pools" in shards.info:
        return None
    foreground, background = Distribution.of(shards.info)
    values = shards.info["segments"] * (foreground.means.size + background.means.size)
    right = focused = 0
    for rows in in_order(shards, "test", max(1, VALUES_PER_BLOCK // values)):
        mixture = log_sum(background.log_density(rows["segments"]), -1, keepdims=True)
        # log p_c(x_j) / p_0(x_j), [mosaics, segments, classes]: the odds of class c at place j.
        odds = foreground.log_density(rows["segments"]) - mixture
        right += np.sum(log_sum(odds, 1).argmax(-1) == rows["label"])
        focused += np.sum(log_sum(odds, 2).argmax(-1) == rows["place"])
    return {"accuracy": right / shards.size("test"), "ft": focused / shards.size("test")}
