"""GPT-2's audit beside the last release, and its exact effects beside TransformerLens's patching.

Run it on an idle machine (Linux), after `pip install transformer-lens`. It fetches GPT-2.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from audit import QUICK, against_release, keep_to_two_cores
from common import DEVICE, publish, seconds
from needs import earlier_release, need_libraries, need_models, sized

from sdc.tasks.audit.edit_slices import EditSlice
from sdc.tasks.audit.loading import load_model
from sdc.tasks.audit.opening import open_queries
from sdc.tasks.audit.tokens import TokenBatch
from sdc.tasks.audit.trace import trace_attention
from sdc.tasks.audit.worker import Worker
from sdc.tasks.core.process import prepare_process

GPT2 = "openai-community/gpt2"
PROMPTS, HEADS = sized(8, tiny=1), [*np.ndindex(12, 12)][:: sized(1, tiny=50)]


def with_lens(lens: Any, batch: TokenBatch) -> np.ndarray:
    """Give each head's effect, from one pass for each with its output patched."""
    ids, answer = batch.tokens["input_ids"], batch.target
    evidence = batch.layers[0].to_tokens(batch.evidence)
    logits, cache = lens.run_with_cache(ids, names_filter=lambda x: x.endswith(("pattern", "_v")))

    def replace(output: torch.Tensor, hook: Any, layer: int, head: int) -> torch.Tensor:
        values = cache[f"blocks.{layer}.attn.hook_v"][:, :, head]
        weights = cache[f"blocks.{layer}.attn.hook_pattern"][:, head, -1] * evidence
        output[:, -1, head] += (weights[..., None] * (values[evidence > 0].mean(0) - values)).sum(1)
        return output

    hooks = ([(f"blocks.{x}.attn.hook_z", partial(replace, layer=x, head=y))] for x, y in HEADS)
    edited = (lens.run_with_hooks(ids, fwd_hooks=x)[:, -1:] for x in hooks)
    answer = answer.followed(logits[:, -1:])
    return np.array(
        [(answer.score(logits[:, -1:]) - answer.score(x)).mean().item() for x in edited]
    )


def with_ours(worker: Worker, batch: TokenBatch) -> np.ndarray:
    sums = trace_attention(batch.bind(worker.model), batch).value_sums
    means = {layer: (x[..., :-1] / x[..., -1:]).cpu().numpy() for layer, x in enumerate(sums)}
    edits = dict.fromkeys((*x, True) for x in HEADS)
    [found] = worker.do(EditSlice(batches=[batch], means=means, parts=edits))
    return np.array([np.mean([*found.by_part[x].values()]) for x in edits])


@torch.no_grad()
def against_lens() -> dict[str, float]:
    """The prompts have one length, so that neither side pads. Times are of one thread."""
    from transformer_lens.model_bridge import TransformerBridge

    torch.set_num_threads(1)
    queries = open_queries(load_model(GPT2, DEVICE), "ioi")
    alike = np.flatnonzero(queries.lengths == np.bincount(queries.lengths).argmax())[:PROMPTS]
    [batch] = (x.to(DEVICE) for x in queries.batches(alike.tolist()))
    own, found = load_model(GPT2, DEVICE), {}
    own.module.set_attn_implementation("eager")
    lens = TransformerBridge.boot_transformers("gpt2", hf_model=own.module, tokenizer=own.processor)
    theirs = seconds(lambda: found.update(theirs=with_lens(lens, batch)))
    ours = seconds(lambda: found.update(ours=with_ours(Worker(queries.model), batch)))
    gap = float(abs(found["ours"] - found["theirs"]).max())
    return {"prompts": len(alike), "times faster": round(theirs / ours, 1), "largest gap": gap}


if __name__ == "__main__":
    need_libraries(transformer_lens="transformer-lens")
    need_models(GPT2)
    keep_to_two_cores()
    prepare_process()
    with earlier_release() as last:
        command = "audit", GPT2, "--data", "ioi", "--examples", sized(128, tiny=4), *QUICK
        figures = {"the command, on two cores": against_release(last, command)}
    publish("language", figures | {"against TransformerLens": against_lens()})
