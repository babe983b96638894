"""Prompts to cite, and a tiny model with hand-set weights that answers them from their sources."""

import json

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

PASSAGES = ["Tom went to the store.", "Ana gave a book to Mary.", "Then John had a long day."]
ASKED = {"question": "Who got a book?", "sources": PASSAGES, "answer": "Mary did. Tom went home."}
KINDS = {
    "colour": ["red", "blue", "green", "grey", "pink", "brown", "black", "white"],
    "city": ["Lima", "Oslo", "Rome", "Kyiv", "Bern", "Doha", "Riga", "Baku"],
    "pet": ["cat", "dog", "fish", "hen", "goat", "frog", "mouse", "horse"],
    "food": ["rice", "soup", "bread", "beans", "cake", "figs", "corn", "eggs"],
}
VALUES = [x for own in KINDS.values() for x in own]
TEMPLATE = "{sources} {question}"


def facts(count, seed=0):
    """Each source is a fact of one kind, and the question names a kind."""
    random, rows = np.random.default_rng(seed), []
    for number in range(count):
        kinds = random.permutation([*KINDS]).tolist()
        values, asked = [str(random.choice(KINDS[x])) for x in kinds], int(random.integers(4))
        rows.append(
            {"id": f"q{number}", "sources": [f"it is {x} ." for x in values]}
            | {"question": f"which {kinds[asked]}", "answer": values[asked], "evidence": [asked]}
        )
    return rows


def write_lines(file, rows):
    file.write_text("".join(json.dumps(x) + "\n" for x in rows))
    return file


def without(rows, *keys):
    return [{key: x for key, x in row.items() if key not in keys} for row in rows]


def untrained_reader():
    words = [*VALUES, *KINDS, "<s>", "</s>", "<unk>", "it", "is", ".", "which"]
    own = Tokenizer(models.WordLevel({x: n for n, x in enumerate(words)}, "<unk>"))
    own.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=own, bos_token="<s>", eos_token="</s>", unk_token="<unk>"
    )
    sizes = {"hidden_size": 96, "intermediate_size": 8, "num_attention_heads": 3}
    sizes |= {"vocab_size": len(words), "num_hidden_layers": 1, "rope_theta": 1e12}
    torch.manual_seed(0)
    config = transformers.LlamaConfig(bos_token_id=36, eos_token_id=37, **sizes)
    return transformers.LlamaForCausalLM(config), tokenizer


@torch.no_grad()
def reader():
    """Head 1 goes from the kind that is asked for to the fact of that kind, and copies its value.

    The other two heads attend at random, and write nothing.
    """
    module, tokenizer = untrained_reader()
    [layer], values, kinds = module.model.layers, torch.arange(32), torch.arange(4)
    query, key, value, output = (getattr(layer.self_attn, f"{x}_proj").weight for x in "qkvo")
    for weights in (query[32:64], key[32:64], value, output, layer.mlp.down_proj.weight):
        weights.zero_()
    module.model.embed_tokens.weight.copy_(torch.eye(43, 96))
    query[44 + kinds, 32 + kinds] = key[44 + values // 8, values] = 1  # channels that barely rotate
    key[44 + kinds, 36] = 0.5  # without the fact, it rests on the first token
    value[32 + values, values], output[64 + values, 32 + values] = 0.1, 1
    module.lm_head.weight.zero_()[values, 64 + values] = 1
    module.lm_head.weight[37, values] = 3  # after a value, it stops
    return module, tokenizer


def saved_reader(folder):
    for part in reader():
        part.save_pretrained(folder)
    return folder
