from typing import Any

import numpy as np

from sdc.tasks.shard.job import ShardJob

from ..settings import Data


def write_shards(settings: Data, job: ShardJob) -> dict[str, Any]:
    random = np.random.default_rng(settings.seed)
    for split in ("train", "validation", "test"):
        sizes = random.random((500, settings.segments))
        signs = random.choice([-1, 1], sizes.shape)
        largest = sizes == sizes.max(1, keepdims=True)
        segments = np.stack([sizes, signs], -1).astype(np.float32)
        rows = {
            "segments": segments,
            "label": (signs[largest] > 0).astype(int),
            "evidence": largest,
        }
        job.writer.write_split(split, [rows])
    return {"classes": ["minus", "plus"]}
