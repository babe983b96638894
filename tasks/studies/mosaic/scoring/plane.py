"""What a model does across the plane, for points of one or two dimensions."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from .....models.shared.contract import AttentionModel
from ....shard.reader import Shards
from ...interface import Task
from .distribution import Distribution

SIDE = 128  # probes along each axis


@torch.no_grad()
def probe(model: AttentionModel[Any, Any], task: Task, shards: Shards) -> dict[str, pd.DataFrame]:
    """Put each probe in a mosaic of background means, and ask through the contract alone.

    In two dimensions a probe is the first segment, and the answer is that with all the attention
    on it. In one, a probe is the first two segments, and the answer is the model's own.
    """
    info = shards.info
    if info["segment_shape"] not in ([1], [2]) or task.role:  # a control has no focus to map
        return {}
    [dimensions], distribution = info["segment_shape"], Distribution.of(info)
    low, high = (np.resize(corner, 2) for corner in distribution.frame())
    centres = low + (high - low) * (np.arange(SIDE)[:, None] + 0.5) / SIDE
    probes = np.stack(np.meshgrid(*centres.T), -1).reshape(-1, 2 // dimensions, dimensions)
    filling = np.resize(distribution.background.means, (info["segments"], dimensions))
    focus, answers = [], []
    for start in range(0, len(probes), task.evaluation_batch_size):
        part = probes[start : start + task.evaluation_batch_size]
        segments = np.tile(filling.astype(np.float32), (len(part), 1, 1))
        segments[:, : part.shape[1]] = part
        unused = np.zeros(len(part), dtype=np.int64)
        batch = task.collate("test", {"segments": segments, "label": unused, "place": unused})
        encoded = model.encode(batch.inputs)
        output = model.decode(encoded)
        focus.append(output.attention[:, 0, 0])
        if dimensions == 2:
            output = model.decode(encoded, task.judge(batch, output).evidence)  # place 0
        answers.append(output.prediction.argmax(-1))
    row = {"focus": torch.cat(focus).cpu().numpy(), "answer": torch.cat(answers).cpu().numpy()}
    return {"plane": pd.DataFrame([row])}
