"""A language audit's speed and memory, and TransformerLens as a second opinion (Linux).

`pip install transformer-lens`. It fetches GPT-2 and SmolLM2. Times are of the CPU, on one thread.
"""

from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from audit import first_order, patched, prepare
from common import DEVICE, fresh_processes, memory_mb, publish, seconds, spread
from scipy.stats import spearmanr

from sdc.tasks.audit.loading import load_model
from sdc.tasks.audit.task import Request
from sdc.tasks.audit.tasks.generate import Generate
from sdc.tasks.audit.tokens import TokenBatch
from sdc.tasks.audit.trace import trace_attention
from sdc.tasks.datasets.marked_texts import generated
from sdc.tasks.metrics.heads import HeadScores

GPT2, SMOL = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
LENGTHS = (512, 2048, 8192)


@torch.no_grad()
def rows(name: str, data: str, count: int, **options: Any) -> dict[str, float]:

    queries, batches = prepare(name, data, count, **options)
    runs = [(x.bind(queries.model), x) for x in batches] * (12 // len(batches))
    return spread([seconds(partial(trace_attention, *x)) / seconds(x[0]) for x in runs])


def memory(length: int, probed: bool) -> dict[str, float]:
    """What a plain pass adds at its peak, or every head's row and effect. In its own process."""
    torch.set_num_threads(1)
    task = Generate(model := load_model(SMOL, DEVICE), Request())
    short, long = generated.needle(4, [128, length], task.count_tokens).texts[:2]
    task.examine([task.prompt(short, 0)])
    batch = task.collator.collate([task.prompt(long, 0)], [0]).to(DEVICE)
    batch = batch.shortened() if probed else batch
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak of loading
    before = memory_mb("VmRSS")
    if probed:
        taken = seconds(lambda: first_order(SimpleNamespace(model=model), [batch]))
    else:
        taken = seconds(batch.bind(model))
    return {"mb": round(memory_mb("VmHWM") - before), "seconds": round(taken, 1)}


def with_lens(lens: Any, batch: TokenBatch) -> tuple[np.ndarray, np.ndarray]:
    """Each head's mass from the cache, and its effect from a pass with its output patched."""
    ids, answer = batch.tokens["input_ids"], batch.target
    evidence = batch.layers[0].to_tokens(batch.evidence)
    logits, cache = lens.run_with_cache(
        ids, names_filter=lambda x: x.endswith(("pattern", "hook_v"))
    )
    names = [f"blocks.{layer}.attn.hook_pattern" for layer in range(len(batch.layers))]
    last = torch.cat([cache[name][:, :, -1, 1:] for name in names], 1)
    mass = (last * evidence[:, None, 1:]).sum(2) / last.sum(2)

    def replace(output: torch.Tensor, hook: Any, layer: int, head: int) -> torch.Tensor:
        values = cache[f"blocks.{layer}.attn.hook_v"][:, :, head]
        weights = cache[names[layer]][:, head, -1] * evidence
        output[:, -1, head] += (weights[..., None] * (values[evidence > 0].mean(0) - values)).sum(1)
        return output

    hooks = (
        [(f"blocks.{layer}.attn.hook_z", partial(replace, layer=layer, head=head))]
        for layer, head in np.ndindex(len(names), 12)
    )
    edited = (lens.run_with_hooks(ids, fwd_hooks=x)[:, -1:] for x in hooks)
    answer = answer.followed(logits[:, -1:])
    effects = [(answer.score(logits[:, -1:]) - answer.score(x)).mean().item() for x in edited]
    return mass.mean(0).cpu().numpy(), np.array(effects)


@torch.no_grad()
def against_lens() -> dict[str, Any]:
    """On four prompts of one length, so that neither side pads."""
    from transformer_lens.model_bridge import TransformerBridge

    queries, _ = prepare(GPT2, "ioi", 64)
    alike = np.flatnonzero(queries.lengths == np.bincount(queries.lengths).argmax())[:4]
    [batch] = (x.to(DEVICE) for x in queries.batches(alike.tolist()))
    own = load_model(GPT2, DEVICE)
    own.module.set_attn_implementation("eager")
    lens = TransformerBridge.boot_transformers("gpt2", hf_model=own.module, tokenizer=own.processor)
    found = {}

    def ours() -> None:
        reading = trace_attention(batch.bind(queries.model), batch)
        scores = HeadScores(queries.heads)
        for heads, evidence in zip(reading.heads.cpu(), batch.evidence.cpu(), strict=True):
            scores.add(heads.numpy(), evidence.numpy(), choosing=False)
        found["ours"] = scores.table()["mass"].to_numpy(), first_order(queries, [batch])

    slow = seconds(lambda: found.update(theirs=with_lens(lens, batch)))
    times = spread([slow / seconds(ours) for _ in range(5)])
    (mass, first), (their_mass, their_effects) = found["ours"], found["theirs"]
    exact = patched(queries, [batch.shortened()])
    return {
        "times faster": times,
        "largest gap in mass": float(abs(mass - their_mass).max()),
        "largest gap in exact effect": float(abs(exact - their_effects).max()),
        "spearman of first-order effects": round(float(spearmanr(first, their_effects)[0]), 3),
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    figures: dict[str, Any] = {"against TransformerLens": against_lens(), "memory": {}}
    figures["rows over a plain pass"] = {
        GPT2: rows(GPT2, "ioi", 32),
        SMOL: rows(SMOL, "needle", 4, lengths=(512,)),
    }
    for tokens in LENGTHS:
        for side in ("plain", "probed"):
            with fresh_processes(1) as pool:
                found = pool.submit(memory, tokens, side == "probed").result()
                figures["memory"][f"{tokens} tokens, {side}"] = found
    publish("language", figures)
