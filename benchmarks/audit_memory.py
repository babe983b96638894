"""The peak memory of audits of random Llamas: one with large weights, and one on long prompts.

It takes GPT-2's tokeniser from the hub, and 3 GB of the temporary folder (Linux).
"""

import resource
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from common import fresh_processes, memory_mb, publish, seconds
from needs import need_models, sized

import sdc

GPT2 = "openai-community/gpt2"
CAP = 4.5e9  # bytes of data, for the long prompts
LENGTHS = sized((8192, 32768), tiny=(256,))
TINY = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
}
LARGE = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 20}


def save(folder: Path, sizes: dict[str, int], dtype: torch.dtype) -> int:
    tokenizer = transformers.AutoTokenizer.from_pretrained(GPT2, model_max_length=32768)
    config = transformers.LlamaConfig(**sizes, vocab_size=50257, max_position_embeddings=32768)
    module = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    module.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return module.num_parameters()


def audit(folder: Path, data: str, cap: float | None = None, **options: Any) -> dict[str, Any]:
    torch.set_num_threads(1)
    if cap:
        resource.setrlimit(resource.RLIMIT_DATA, (int(cap), int(cap)))
    out = folder.with_name("audit")
    taken = seconds(lambda: sdc.audit(folder, data, limit=4, out=out, device="cpu", **options))
    return {"peak_mb": round(memory_mb("VmHWM")), "seconds": round(taken)}


def apart(work: Any, *arguments: Any, **options: Any) -> Any:
    with fresh_processes(1) as pool:
        return pool.submit(work, *arguments, **options).result()


if __name__ == "__main__":
    need_models(GPT2)
    with tempfile.TemporaryDirectory() as scratch:
        tiny, large = Path(scratch, "tiny"), Path(scratch, "large")
        save(tiny, TINY, torch.float32)
        figures = {f"{x} tokens": apart(audit, tiny, "needle", CAP, lengths=[x]) for x in LENGTHS}
        count = apart(save, large, sized(LARGE, tiny=TINY), torch.bfloat16)
        on_disk = sum(x.stat().st_size for x in large.glob("*.safetensors")) / 1e6
        found = apart(audit, large, "ioi")
        found |= {"parameters": count, "over its size": round(found["peak_mb"] / on_disk, 2)}
    publish("audit_memory", figures | {"in bfloat16": found})
