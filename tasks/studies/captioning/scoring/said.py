"""What a model says of a batch, with the evidence of each word."""

from typing import NamedTuple

import torch
from torch import Tensor

from .....models.captioning.captioner import Captioner
from .....models.shared.contract import Output
from ....datasets.text import Phrases, Words
from ....score.captions import spell
from ....score.run_scorer import NotFinite
from ...interface import Batch


class Said(NamedTuple):
    words: Tensor  # [batch, max_words + 1]
    captions: list[Words]
    links: Tensor  # like `words`: the concept of the phrase that starts there, or -1
    output: Output
    evidence: Tensor


@torch.no_grad()
def say(
    model: Captioner,
    batch: Batch,
    info: dict,
    beam: int,
    max_words: int,
    attention: Tensor | None = None,
) -> Said:
    words, output = model.generate(model.encode(batch.inputs), beam, max_words, attention)
    if not (output.attention.isfinite().all() and output.prediction.isfinite().all()):
        raise NotFinite
    captions = [spell(row, info)[0] for row in words.cpu().numpy()]
    links, phrases = torch.full_like(words, -1), Phrases(info["phrases"])
    for row, caption in zip(links, captions, strict=True):
        row[: len(caption)] = row.new_tensor(phrases.link(caption))
    return Said(words, captions, links, output, batch.evidence.evidence(links))
