"""Tiny random language models of each family, with tokenisers that are trained here."""

from functools import cache

import pandas as pd
import torch
import transformers
from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)
from torch import nn

from sdc.tasks.audit.loading import load_model
from sdc.tasks.datasets.marked_texts import generated

CPU = torch.device("cpu")
PASSAGES = {
    "de": ("Die Straße führt über Köln nach Düsseldorf, sagt Jürgen.", "Köln"),
    "es": ("¿Dónde está el niño? El niño está en la montaña, según él.", "la montaña"),
    "zh": ("黑豹队的防守只丢了 308分，在联赛中排名第六。", "联赛"),
    "ar": ("ذهب الولد إلى المدرسة في الصباح.", "المدرسة"),
    "hi": ("😀 लड़का सुबह विद्यालय गया।", "विद्यालय"),
}
CHAT = (
    "{% for x in messages %}<s>{{ x.role }}: {% if x.content is string %}{{ x.content | trim }}"
    "{% else %}<image>{{ x.content[1].text }}{% endif %}</s>{% endfor %}assistant:"
)
AUDITS = """\
sources: {}
experiments: {}
audits:
  first: {model: inputs/first, data: ioi, examples: 40}
"""
SPECIAL = ["<pad>", "<s>", "</s>", "<unk>", "<mask>", "<image>"]
_SIZES = {
    "vocab_size": 900,
    "hidden_size": 24,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 300,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
_GPT2 = {k: x for k, x in _SIZES.items() if k not in ("intermediate_size", "pad_token_id")}
_GROUPED = _SIZES | {"num_key_value_heads": 2, "head_dim": 6}
_T5 = {"vocab_size": 900, "d_model": 24, "d_kv": 6, "d_ff": 32, "num_layers": 2, "num_heads": 4}
_LABELS = {"id2label": {0: "NEGATIVE", 1: "POSITIVE"}}
_SEEING = {"image_size": 32, "patch_size": 4, "hidden_size": 12, "intermediate_size": 12}
_SEEING |= {"num_hidden_layers": 2, "num_attention_heads": 2}
FAMILIES = {  # its class, its config's settings, and its tokeniser
    "BERT": ("BertForSequenceClassification", _SIZES | _LABELS, "pieces"),
    "BERT span": ("BertForQuestionAnswering", _SIZES, "pieces"),
    "BERT base": ("BertModel", _SIZES, "pieces"),
    "GPT-2": ("GPT2LMHeadModel", _GPT2, "bytes"),
    "GPT-2 classes": ("GPT2ForSequenceClassification", _GPT2 | _LABELS, "bytes"),
    "Llama": ("LlamaForCausalLM", _GROUPED, "chat"),
    "Mistral": ("MistralForCausalLM", _GROUPED | {"sliding_window": 36}, "bytes"),
    "T5": ("T5ForConditionalGeneration", _T5 | {"decoder_start_token_id": 0}, "sentences"),
}


def tokenizer(kind):
    names = ("pad_token", "bos_token", "eos_token", "unk_token", "mask_token")
    inputs = ["input_ids", *["token_type_ids"] * (kind == "pieces"), "attention_mask"]
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_trained(kind)),
        chat_template=CHAT if kind == "chat" else None,
        model_input_names=inputs,
        **dict(zip(names, SPECIAL, strict=False)),
    )


@cache
def _trained(kind):
    corpus = [x.text for x in (*generated.ioi(60).texts, *generated.induction(20).texts)]
    corpus += [x for x, _ in PASSAGES.values()] + ["abcdefghijklmnopqrstuvwxyz 0123456789 W?:"]
    own, alphabet = Tokenizer(models.BPE(unk_token="<unk>")), []
    if kind == "pieces":
        own.normalizer = normalizers.BertNormalizer()
        own.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        ends = [("<s>", 1), ("</s>", 2)]
        own.post_processor = processors.TemplateProcessing(
            "<s> $A </s>", "<s> $A </s> $B:1 </s>:1", ends
        )
    elif kind == "sentences":
        own.normalizer = normalizers.Replace("\n", " ")
        own.pre_tokenizer, own.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
        own.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 2)])
    else:
        own.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        own.decoder, alphabet = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
        own.post_processor = processors.ByteLevel(trim_offsets=kind == "chat")
    trainer = trainers.BpeTrainer(
        vocab_size=900, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    own.train_from_iterator(corpus, trainer)
    return own.to_str()


def network(family, seed=0, **changes):
    """With weights large enough that its attention is far from flat, and its tokeniser."""
    name, settings, kind = FAMILIES[family]
    own = getattr(transformers, name)
    return _sharpened(lambda: own(own.config_class(**settings | changes)), seed), tokenizer(kind)


def tiny(family, **changes):
    module, own = network(family, **changes)
    return load_model(module, CPU, processor=own)


def saved(family, folder, seed=0):
    for part in network(family, seed):
        part.save_pretrained(folder)
    return folder


def assert_same_numbers(folder, found):
    """But for rounding, which depends on the number of threads."""
    for name in ("scores", "heads"):
        stored = pd.read_parquet(folder / f"{name}.parquet")
        pd.testing.assert_frame_equal(stored, found[name], atol=1e-5, check_dtype=False)


def llava():
    """Its 8×8 tokens come row by row, from the middle of a picture."""
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(**_SEEING),
        text_config=transformers.LlamaConfig(**_GROUPED),
        image_token_index=5,
    )
    processor = transformers.LlavaProcessor(
        transformers.CLIPImageProcessor(size=32, crop_size=32),
        tokenizer("bytes"),
        patch_size=4,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=CHAT,
    )
    return _sharpened(lambda: transformers.LlavaForConditionalGeneration(config), 0), processor


def _sharpened(build, seed):
    torch.manual_seed(seed)
    module = build()
    for parameter in (x for x in module.parameters() if x.ndim > 1):
        nn.init.normal_(parameter, std=0.2)
    return module
