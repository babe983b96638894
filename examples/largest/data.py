import numpy as np

from sdc.study import DataInfo, ShardJob

from .settings import Data


def write_shards(settings: Data, job: ShardJob) -> DataInfo:
    random = np.random.default_rng(settings.seed)
    for split in ("train", "validation", "test"):
        sizes = random.random((500, settings.segments))
        signs = random.choice([-1, 1], sizes.shape)
        largest = sizes == sizes.max(1, keepdims=True)
        segments = np.stack([sizes, signs], -1).astype(np.float32)
        label = (signs[largest] > 0).astype(int)
        job.writer.write_split(split, [{"segments": segments, "label": label, "evidence": largest}])
    return DataInfo(classes=["minus", "plus"])
