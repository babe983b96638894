"""The model whose answers are cited. This is all that citing takes from the audit's package."""

import hashlib
from typing import Any

import torch

from ..audit.loading import load_model
from ..audit.model import Model as Model
from ..audit.records import Record as Record
from ..audit.replies import GREEDY as GREEDY
from ..audit.replies import WritingTask
from ..audit.tasks import TASKS
from ..audit.worker import Runner as Runner
from ..audit.worker import Worker as Worker
from ..core.errors import InputError

_SAMPLED = 256  # weights of each tensor


def load_generator(
    source: Any, device: torch.device | None, tokenizer: Any = None, revision: str | None = None
) -> Model:
    model = load_model(source, device, processor=tokenizer, revision=revision, takes="text")
    if not issubclass(TASKS[model.task], WritingTask):
        cause = "only a causal or an encoder-decoder language model has answers to cite"
        raise InputError(f"{model.name}: {cause}.")
    return model


def weights_digest(model: Model) -> str:
    """Hash a sample of every tensor. It tells apart modules in memory, which have no revision."""
    digest = hashlib.sha256()
    for tensor in model.module.parameters():
        sample = tensor.detach().flatten()[:: max(1, tensor.numel() // _SAMPLED)]
        digest.update(sample.bfloat16().float().numpy(force=True).tobytes())
    return digest.hexdigest()[:16]
