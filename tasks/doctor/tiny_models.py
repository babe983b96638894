"""A tiny model with random weights for each task that the doctor audits, and data to suit it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch import nn

from ..datasets import marked_pictures
from ..datasets.evidence import evidence_from_mask
from ..datasets.maps.masks import EvidenceMask, MarkedObject
from ..datasets.marked_pictures import MarkedPictures
from ..datasets.marked_texts import MarkedTexts, generated
from ..datasets.speech import Recording, Recordings, Sound, Word

EXAMPLES, VOCABULARY, SIDE, RATE = 6, 256, 32, 16_000
SPECIAL = {f"{x}_token": f"<{x}>" for x in ("pad", "bos", "eos", "unk", "mask")}
WHISPERS = ["<|en|>", "<|transcribe|>", "<|notimestamps|>", "<|0.00|>"]
TOKENS = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
ENCODER = {"hidden_size": 24, "intermediate_size": 24}
ENCODER |= {"num_hidden_layers": 2, "num_attention_heads": 2}
BOTH_HALVES = {"d_model": 24} | {
    f"{half}_{name}": size
    for half in ("encoder", "decoder")
    for name, size in {"layers": 2, "attention_heads": 2, "ffn_dim": 24}.items()
}

library: Any = transformers  # its classes are loaded when they are first named


class Tiny(NamedTuple):
    module: nn.Module
    processor: Any
    data: Any


def word_tokenizer(texts: MarkedTexts) -> Any:
    """Each word of these texts is one token."""
    split = pre_tokenizers.Whitespace()
    said = " ".join(f"{x.text} {x.question or ''}" for x in texts.texts)
    words = dict.fromkeys([*SPECIAL.values(), *(x for x, _ in split.pre_tokenize_str(said))])
    own = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
    own.pre_tokenizer = split
    own.post_processor = processors.TemplateProcessing(
        "<bos> $A <eos>", "<bos> $A <eos> $B <eos>", [("<bos>", 1), ("<eos>", 2)]
    )
    return library.PreTrainedTokenizerFast(tokenizer_object=own, **SPECIAL)


def _sharp(build: Callable[[], nn.Module]) -> nn.Module:
    """At its usual starting weights the attention is flat, and any two devices would agree."""
    torch.manual_seed(0)
    module = build().eval()
    for parameter in (x for x in module.parameters() if x.ndim > 1):
        nn.init.normal_(parameter, std=parameter[0].numel() ** -0.5)
    return module


def _of_text(head: str, kind: str, texts: MarkedTexts, **settings: Any) -> Tiny:
    config = library.AutoConfig.for_model(kind, **TOKENS, **settings)
    module = _sharp(partial(getattr(library, f"AutoModel{head}").from_config, config))
    return Tiny(module, word_tokenizer(texts), texts)


def _ioi() -> MarkedTexts:
    return generated.ioi(EXAMPLES)


def _passages() -> MarkedTexts:
    texts = (replace(x, question=f"{x.answer} ?", answer=None, foil=None) for x in _ioi().texts)
    return MarkedTexts(place="passages", texts=[replace(x, foil_spans=()) for x in texts])


def _shapes() -> MarkedPictures:
    return marked_pictures.cut(marked_pictures.drawn_shapes(), EXAMPLES)


def _classifier() -> Tiny:
    sizes = {"depth": 2, "embed_dim": 24, "num_classes": 5}
    return Tiny(
        _sharp(partial(timm.create_model, "vit_tiny_patch16_224", **sizes)), None, _shapes()
    )


def _clip() -> Tiny:
    shapes, texts = _shapes(), _ioi()
    named = [replace(x, text=str(y)) for x, y in zip(texts.texts, shapes.labels or (), strict=True)]
    seeing = ENCODER | {"image_size": SIDE, "patch_size": 8}
    config = library.CLIPConfig(text_config=ENCODER | TOKENS, vision_config=seeing)
    pictures = library.CLIPImageProcessor(size=SIDE, crop_size=SIDE)
    processor = library.CLIPProcessor(pictures, word_tokenizer(replace(texts, texts=named)))
    return Tiny(_sharp(partial(library.CLIPModel, config)), processor, shapes)


def _detector() -> Tiny:
    shapes = _shapes()

    def objects(example: int) -> list[MarkedObject]:
        mask = shapes.read(example)[1]
        cells = np.argwhere(mask > 0)[:, ::-1] / len(mask)
        box: Any = (*cells.min(0).tolist(), *np.ptp(cells, axis=0).tolist())
        evidence = partial(EvidenceMask, mask.shape, partial(evidence_from_mask, mask))
        return [MarkedObject("shape", box, evidence)]

    stages = {"hidden_sizes": [8] * 3, "depths": [1] * 3, "embedding_size": 8}
    backbone = library.ResNetConfig(**stages, out_features=["stage3"])
    classes = {"id2label": {0: "shape", 1: "other"}, "num_queries": 3}
    config = library.DetrConfig(backbone_config=backbone, **classes, **BOTH_HALVES)
    processor = library.DetrImageProcessor(size={"shortest_edge": 64, "longest_edge": 64})
    module = _sharp(partial(library.DetrForObjectDetection, config))
    return Tiny(module, processor, replace(shapes, objects=objects))


def _whisper() -> Tiny:
    """It hears two seconds. Each recording is noise, in which two words are said to be."""
    random, texts, recordings = np.random.default_rng(0), _ioi(), []
    for text in texts.texts:
        samples = random.uniform(-0.3, 0.3, (2 * RATE, 1))
        sound = Sound(RATE, 2, lambda start, stop, samples=samples: samples[start:stop])
        starts = np.array([0, 1]) + random.uniform(0, 0.5, 2)
        words = [Word(x, y, y + 0.4) for x, y in zip(text.text.split(), starts, strict=False)]
        recordings.append(Recording(name=text.name, sound=sound, words=words, group=text.name))
    (tokenizer := word_tokenizer(texts)).add_tokens(WHISPERS, special_tokens=True)
    sizes = {"max_source_positions": 100, "max_target_positions": 24, "num_mel_bins": 20}
    sizes |= {"decoder_start_token_id": 1, "begin_suppress_tokens": None}
    config = library.WhisperConfig(**TOKENS, **BOTH_HALVES, **sizes)
    extractor = library.WhisperFeatureExtractor(20, chunk_length=2)
    return Tiny(
        _sharp(partial(library.WhisperForConditionalGeneration, config)),
        library.WhisperProcessor(extractor, tokenizer),
        Recordings(place="noise", recordings=recordings, language="en"),
    )


def _llama() -> Tiny:
    return _of_text("ForCausalLM", "llama", _ioi(), **ENCODER, num_key_value_heads=1)


def _t5() -> Tiny:
    sizes = {"d_model": 24, "d_ff": 24, "d_kv": 8, "num_layers": 2, "num_heads": 2}
    return _of_text("ForSeq2SeqLM", "t5", _ioi(), **sizes, decoder_start_token_id=0)


def _tagger() -> Tiny:
    texts = generated.names(EXAMPLES)
    tags = dict(enumerate(sorted({"O", *(str(x.label) for x in texts.texts)})))
    return _of_text("ForTokenClassification", "bert", texts, **ENCODER, id2label=tags)


TINY_AUDITS: dict[str, Callable[[], Tiny]] = {
    "classify-image": _classifier,
    "zero-shot": _clip,
    "detect": _detector,
    "generate": _llama,
    "rerank": lambda: _of_text(
        "ForSequenceClassification", "bert", _passages(), **ENCODER, num_labels=1
    ),
    "embed": lambda: _of_text("", "bert", _passages(), **ENCODER),
    "fill-mask": lambda: _of_text("ForMaskedLM", "bert", _ioi(), **ENCODER),
    "tag": _tagger,
    "transcribe": _whisper,
}
TINY_WRITERS: dict[str, Callable[[], Tiny]] = {"causal": _llama, "encoder-decoder": _t5}
