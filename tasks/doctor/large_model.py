"""Audit a Llama of 7 billion random weights in bfloat16, which no CPU could check in time."""

import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from ..audit.loading import load_model
from ..audit.opening import open_queries
from ..audit.placement import lack_of_room
from ..audit.settings import Options
from ..audit.task import Request
from ..audit.verdicts import judge_queries
from ..datasets.marked_texts import generated
from .agreement import DRIFT, EDITED, Figure, gap
from .tiny_models import ENCODER, EXAMPLES, TOKENS, library, word_tokenizer

LLAMA_7B = {"hidden_size": 4096, "intermediate_size": 11008, "vocab_size": 32_000}
LLAMA_7B |= {"num_hidden_layers": 32, "num_attention_heads": 32}
TINY_LLAMA = ENCODER | {"initializer_range": 0.2}
MOST_MEMORY = 1.5  # times its weights, and once more if an untrained model is built beside it

Sizes = Mapping[str, Any]


def why_not(sizes: Sizes, device: torch.device) -> str | None:
    """Say why the device cannot take that model, or give None if it can."""
    if device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
        return "this GPU has no bfloat16"
    parameters = _build(sizes, torch.device("meta")).num_parameters()
    cause = lack_of_room(round(MOST_MEMORY * parameters), torch.bfloat16, device)
    return cause and f"it {cause}"


def check_large_model(sizes: Sizes, device: torch.device) -> Iterator[Figure]:
    """The audit's last layer is held against the weights that the model itself gives out."""
    texts, is_gpu = generated.ioi(EXAMPLES), device.type == "cuda"
    if is_gpu:
        torch.cuda.reset_peak_memory_stats(device)
    module, tokenizer = _build(sizes, device), word_tokenizer(texts)
    model = load_model(module, device, processor=tokenizer, dtype="bfloat16")
    request = Request(Options(sample=EDITED))
    with tempfile.TemporaryFile() as scratch:
        judged = judge_queries(open_queries(model, texts, request), request, scratch)
        found = torch.tensor(judged.maps["last"].read(0)).flatten()
    if is_gpu:
        has_twin = judged.summary["maps"]["last"]["verdicts"]["learned"] is not None
        peak = torch.cuda.max_memory_allocated(device) / module.get_memory_footprint()
        yield Figure("memory over its weights", peak, MOST_MEMORY + has_twin)
    words = tokenizer(texts.texts[0].text, return_tensors="pt")["input_ids"][:, :-1].to(device)
    expected = _last_row(module, words)[1:]  # the first token is no word
    yield Figure("attention", gap(expected / expected.sum(), found / found.sum()), DRIFT)
    yield Figure("maps not finite", int(judged.scores["mass"].isna().to_numpy().sum()), 0)


def _build(sizes: Sizes, device: torch.device) -> Any:
    torch.manual_seed(0)
    with device:
        config = library.LlamaConfig(**{**TOKENS, **sizes})
        return library.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


@torch.no_grad()
def _last_row(module: Any, tokens: Tensor) -> Tensor:
    module.set_attn_implementation("eager")
    return module(tokens, output_attentions=True).attentions[-1][0, :, -1].float().mean(0).cpu()
