"""Tiny random models of many architectures, and what their own libraries say that they do."""

import re
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import timm
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch import nn
from transformers.models.auto import modeling_auto as auto

from text_models import CHAT, SPECIAL

WORDS = [f"w{n}" for n in range(58)]
SIDE = 64
_SMALL = {  # by the names that configs have for each size
    64: "vocab_size decoder_vocab_size max_position_embeddings n_positions max_seq_len",
    32: "hidden_size d_model n_embd dim emb_dim embedding_size word_embed_proj_dim"
    " pooler_hidden_size input_embedding_size output_embedding_size"
    " true_hidden_size intra_bottleneck_size",
    24: "intermediate_size d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim hidden_dim d_inner dff"
    " moe_intermediate_size shared_expert_intermediate_size intermediate_size_mlp",
    8: "head_dim d_kv d_head linear_key_head_dim linear_value_head_dim attention_chunk_size",
    4: "num_attention_heads n_head n_heads num_heads encoder_attention_heads"
    " decoder_attention_heads num_local_experts num_experts rotary_dim"
    " linear_num_key_heads linear_num_value_heads",
    2: "num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers"
    " num_decoder_layers num_key_value_heads num_experts_per_tok",
}
_TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 2}
_MAPPINGS = {
    "classify-text": auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING,
    "extract": auto.MODEL_FOR_QUESTION_ANSWERING_MAPPING,
    "generate": auto.MODEL_FOR_CAUSAL_LM_MAPPING,
    "seq2seq": auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING,
    "classify-image": auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING,
}


class Case(NamedTuple):
    task: str
    name: str  # a model type of transformers, or a model of timm
    settings: dict = {}  # noqa: RUF012
    attends: bool = True  # whether its attention is read; otherwise it gets attributions
    grid: tuple | None = None  # of a picture's segments
    layers: tuple | None = None  # those that have attention, if not all do
    in_timm: bool = False

    def __str__(self):
        return f"{self.task}: {'timm ' * self.in_timm}{self.name}"


def small(model_type, **settings):
    kind = transformers.CONFIG_MAPPING[model_type]
    usual = kind().to_dict()
    sizes = {name: size for size, names in _SMALL.items() for name in names.split()}
    own = {
        k: x for k, x in (sizes | _TOKENS).items() if k in usual and not isinstance(usual[k], list)
    }
    start = (
        {"decoder_start_token_id": 0} if "t5" in model_type and "gemma" not in model_type else {}
    )
    return kind(**{k: x for k, x in (own | start | settings).items() if x is not ...})


def _all(task, names, **fields):
    return [Case(task, name, **fields) for name in names.split()]


def _in_timm(names, grid, attends=True, **settings):
    return _all(
        "classify-image", names, settings=settings, attends=attends, grid=grid, in_timm=True
    )


_HYBRID = {"num_hidden_layers": 4, "layer_types": ["linear_attention", "full_attention"] * 2}
_MAMBA = {"state_size": 4, "time_step_rank": 4, "intermediate_size": ...}
_GEMMA = small("t5_gemma_module", sliding_window=64).to_dict
_VIT = {"img_size": SIDE, "patch_size": 16, "embed_dim": 32, "depth": 2, "num_heads": 2}
_SEEING = {"image_size": SIDE, "patch_size": 16}
CASES = [
    *_all(
        "classify-text",
        "albert bert camembert data2vec-text deberta deberta-v2 distilbert electra ernie eurobert"
        " gpt2 ibert layoutlm llama megatron-bert mobilebert modernbert mpnet nomic_bert opt qwen2"
        " rembert roberta roberta-prelayernorm roformer squeezebert xlm-roberta xlm-roberta-xl"
        " bart mbart mvp plbart t5",
    ),
    Case("classify-text", "xlnet", {"d_head": ..., "max_position_embeddings": ...}),
    Case("classify-text", "big_bird", {"block_size": 1, "num_random_blocks": 1}, attends=False),
    Case("classify-text", "longformer", {"attention_window": 4}, attends=False),
    Case("classify-text", "fnet", attends=False),
    *_all("extract", "bert deberta-v2 distilbert electra roberta"),
    *_all(
        "generate",
        "apertus arcee biogpt bloom codegen cohere cohere2 ctrl ernie4_5 exaone4 falcon gemma"
        " gemma2 gemma3_text glm glm4 gpt2 gpt_bigcode gpt_neox gpt_oss gptj granite"
        " granitemoe helium llama llama4_text mistral mixtral mpt nemotron olmo olmo2 olmo3"
        " olmoe openai-gpt opt persimmon phi phi3 qwen2 qwen2_moe qwen3 qwen3_moe seed_oss smollm3"
        " stablelm starcoder2 xglm",
    ),
    Case("generate", "gpt_neo", {"attention_types": [[["global", "local"], 1]], "window_size": 6}),
    Case("generate", "qwen3_5_text", _HYBRID, layers=(1, 3)),
    Case("generate", "lfm2", {"num_hidden_layers": 4, "full_attn_idxs": [1, 3]}, layers=(1, 3)),
    Case(
        "generate",
        "jamba",
        {"num_hidden_layers": 4, "attn_layer_period": 2, "attn_layer_offset": 1},
        layers=(1, 3),
    ),
    Case("generate", "mamba", _MAMBA, attends=False),
    Case("generate", "rwkv", {"attention_hidden_size": 32}, attends=False),
    *_all("seq2seq", "bart blenderbot m2m_100 marian mbart mt5 mvp pegasus plbart t5 umt5"),
    Case("seq2seq", "t5gemma", {"encoder": _GEMMA(), "decoder": _GEMMA()}),
    *_all(
        "classify-image",
        "deit dinov2 dinov2_with_registers ijepa vit vit_msn",
        settings=_SEEING,
        grid=(4, 4),
    ),
    *_all("classify-image", "beit data2vec-vision", settings=_SEEING, grid=(4, 4)),
    Case("classify-image", "resnet", {"hidden_sizes": [8, 8], "depths": [1, 1]}, False, (8, 8)),
    Case("classify-image", "convnext", {"hidden_sizes": [8] * 4, "depths": [1] * 4}, False, (2, 2)),
    Case(
        "classify-image",
        "cvt",
        {"embed_dim": [8, 12, 12], "depth": [1, 2, 3], "num_heads": [1, 1, 2]},
        False,
        (4, 4),
    ),
    *_in_timm(
        "vit_tiny_patch16_224 deit_tiny_distilled_patch16_224 deit3_small_patch16_224"
        " beit_base_patch16_224 eva02_tiny_patch14_224 vit_relpos_small_patch16_224"
        " vit_small_patch14_reg4_dinov2",
        (4, 4),
        **_VIT,
    ),
    *_in_timm("cait_xxs24_224", (4, 4), False, **_VIT | {"depth": 6}),
    *_in_timm("xcit_nano_12_p16_224", (4, 4), False, **_VIT),
    *_in_timm(
        "convit_tiny",
        (4, 4),
        False,
        **_VIT | {"num_heads": 4, "embed_dim": 8, "depth": 5, "local_up_to_layer": 4},
    ),
    *_in_timm("mixer_s16_224", (4, 4), False, img_size=SIDE),
    *_in_timm("test_resnet test_efficientnet test_convnext mobilenetv3_small_050", (2, 2), False),
    # Where a layer's tokens are too mixed to show their places, the grid is our own.
    *_in_timm("levit_128s", (14, 14), False, img_size=112, depth=(1, 1, 1)),
    *_in_timm("crossvit_tiny_240", (14, 14), False, img_size=240, depth=[[1, 1, 0]] * 2),
    *_in_timm("hiera_tiny_224", (7, 7), False, img_size=224, embed_dim=8, stages=(1, 1, 1, 1)),
    *_in_timm("twins_svt_small", (7, 7), False, img_size=224, embed_dims=[16] * 4, depths=[2] * 4),
    *_in_timm(
        "mvitv2_tiny",
        (3, 3),
        False,
        img_size=96,
    ),
    *_in_timm("pvt_v2_b0 poolformer_s12", (2, 2), False),
]


@cache
def _words():
    vocabulary = {word: n for n, word in enumerate([*SPECIAL, *WORDS])}
    own = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    own.pre_tokenizer, ends = pre_tokenizers.Whitespace(), [("<s>", 1), ("</s>", 2)]
    own.post_processor = processors.TemplateProcessing("<s> $A </s>", "<s> $A </s> $B </s>", ends)
    return own.to_str()


def word_tokenizer(kind=transformers.PreTrainedTokenizerFast, **settings):
    """Each of `WORDS` is one token, so a map of tokens is a map of words."""
    names = ("pad_token", "bos_token", "eos_token", "unk_token", "mask_token")
    settings = dict(zip(names, SPECIAL, strict=False)) | settings
    return kind(tokenizer_object=Tokenizer.from_str(_words()), **settings)


def sharpened(build):
    """Its weights are large enough that its attention is far from flat."""
    torch.manual_seed(0)
    module = build().eval()
    for parameter in (x for x in module.parameters() if x.ndim > 1):
        nn.init.normal_(parameter, std=min(0.2, 1.2 * parameter[0].numel() ** -0.5))
    return module


def build(case):
    if case.in_timm:
        return sharpened(partial(timm.create_model, case.name, num_classes=3, **case.settings))
    config = small(case.name, **case.settings)
    network = _MAPPINGS[case.task][type(config)]
    return sharpened(partial(network[0] if isinstance(network, tuple) else network, config))


def text_rows(task):
    """They are of four lengths, all past a chunk or a window of 8 tokens."""
    random, rows = np.random.default_rng(0), []
    for count in (11, 14, 12, 17):
        words = random.choice(WORDS, count + 2, replace=False).tolist()
        row = {"text": " ".join(words[:count]), "evidence": words[3], "label": 1}
        if task == "extract":
            row |= {"question": " ".join(words[count:]), "answer": words[3]}
        elif task != "classify-text":
            row |= {"answer": " ".join(words[count : count + 1 + count % 2])}
        rows.append(row)
    return rows


def picture_rows(side=SIDE):
    pictures = torch.randn(4, 3, side, side, generator=torch.Generator().manual_seed(0))
    masks = torch.eye(4).view(4, 2, 2).kron(torch.ones(side // 2, side // 2)) > 0
    return [(picture, mask, 1) for picture, mask in zip(pictures, masks, strict=True)]


def in_eager(module):
    """Give the same model with the library's plain attention, which returns its weights."""
    config = type(module.config).from_dict(module.config.to_dict(), attn_implementation="eager")
    eager = type(module)(config).eval()
    eager.load_state_dict(module.state_dict())
    return eager


@torch.no_grad()
def expected_of_text(case, eager, row):
    """Give the score, and the last layer's weight on each word, from one plain pass."""
    own = word_tokenizer()
    words, answer, question = (
        own.encode(row.get(x, ""), add_special_tokens=False) for x in ("text", "answer", "question")
    )
    ids, first, inputs = [1, *words, 2], 1, {}
    if case.task == "generate":
        ids, rows = [1, *words, *answer[:-1]], slice(len(words), None)
    elif case.task == "seq2seq":
        inputs, rows = {"labels": torch.tensor([[1, *answer, 2]])}, slice(1, -1)
    elif case.task == "extract":
        ids, first, rows = [1, *question, 2, *words, 2], 4, slice(1, 3)
    else:
        reads_last = eager.can_generate() or re.match(
            "gpt2|llama|opt|qwen|xlnet|.*bart|mvp|t5", case.name
        )
        rows = slice(-1, None) if reads_last else slice(None if case.name == "eurobert" else 1)
    output = eager(input_ids=torch.tensor([ids]), output_attentions=case.attends, **inputs)
    if case.task == "extract":
        score = output.start_logits[0, first + 3] + output.end_logits[0, first + 3]
    elif case.task == "classify-text":
        score = output.logits[0, 1]
    else:
        score = output.logits[0, rows].log_softmax(-1)[range(len(answer)), answer].sum()
    if not case.attends:
        return score.item(), None
    layers = output.get("cross_attentions") or output.attentions
    last = [x for x in layers if x is not None][-1][0]
    last = last.softmax(-1) if case.name == "squeezebert" else last  # it returns its scores
    return score.item(), last[:, rows, first : first + len(words)].mean((0, 1)).numpy()


@torch.no_grad()
def expected_of_pictures(case, module, pixels):
    """Give each picture's score, and the last layer's weight on each patch."""
    weights = []
    if case.in_timm:
        for attention in (x for x in module.modules() if hasattr(x, "attn_drop")):
            attention.fused_attn = False
            attention.attn_drop.register_forward_hook(lambda *x: weights.append(x[2]))
        logits = module(pixels)
        reads_mean = getattr(module, "global_pool", None) == "avg"
    else:
        output = in_eager(module)(pixels, **{"output_attentions": True} if case.attends else {})
        logits, weights = output.logits, output.get("attentions")
        reads_mean = case.name in ("ijepa", "beit", "data2vec-vision")
    if not case.attends:
        return logits[:, 1].numpy(), None
    by_row, count = weights[-1].mean(1), np.prod(case.grid)
    patches, leading = (
        by_row[:, -count:].mean(1),
        by_row[:, : 1 + ("distilled" in case.name)].mean(1),
    )
    read = patches if reads_mean else leading
    if case.name.startswith("dinov2"):  # its classifier reads both
        read = (patches + leading) / 2
    return logits[:, 1].numpy(), read[:, -count:].numpy()


def _text_config(model_type="llama", **settings):
    return small(model_type, max_position_embeddings=256, **settings).to_dict()


def _vision_config(model_type):
    return small(model_type, image_size=32, patch_size=8).to_dict()


def _llava_next():
    shapes = [[32, 64], [64, 32], [64, 64]]
    config = transformers.LlavaNextConfig(
        vision_config=_vision_config("clip_vision_model"),
        text_config=_text_config(),
        image_token_index=5,
        image_grid_pinpoints=shapes,
    )
    processor = transformers.LlavaNextProcessor(
        transformers.LlavaNextImageProcessor(size=32, crop_size=32, image_grid_pinpoints=shapes),
        word_tokenizer(extra_special_tokens={"image_token": "<image>"}),
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=CHAT,
    )
    return partial(transformers.LlavaNextForConditionalGeneration, config), processor


def _paligemma():
    config = transformers.PaliGemmaConfig(
        vision_config=_vision_config("siglip_vision_model") | {"vision_use_head": False},
        text_config=_text_config("gemma", vocab_size=1300),
        image_token_index=5,
        projection_dim=32,
    )
    pictures = transformers.SiglipImageProcessor(size={"height": 32, "width": 32})
    pictures.image_seq_length = 16
    tokenizer = word_tokenizer(extra_special_tokens={"image_token": "<image>"})
    processor = transformers.PaliGemmaProcessor(pictures, tokenizer)
    return partial(transformers.PaliGemmaForConditionalGeneration, config), processor


def _qwen():
    rope = {"rope_type": "default", "mrope_section": [2, 1, 1], "rope_theta": 100.0}
    vision = {"depth": 2, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
    config = transformers.Qwen2_5_VLConfig(
        vision_config=vision
        | {"out_hidden_size": 32, "fullatt_block_indexes": [1], "window_size": 56},
        text_config=_text_config("qwen2_5_vl_text", rope_parameters=rope),
        image_token_id=5,
        video_token_id=4,
        vision_start_token_id=6,
    )
    tokens = {"image_token": "<image>", "video_token": "<mask>"}
    processor = transformers.Qwen2_5_VLProcessor(
        transformers.Qwen2VLImageProcessor(min_pixels=28**2, max_pixels=112**2),
        word_tokenizer(extra_special_tokens=tokens),
        transformers.Qwen2VLVideoProcessor(),
        chat_template=CHAT.replace("<image>", "w0<image>"),
    )
    return partial(transformers.Qwen2_5_VLForConditionalGeneration, config), processor


def _blip():
    config = transformers.BlipConfig(
        vision_config=_vision_config("blip_vision_model"),
        text_config=_text_config("blip_text_model"),
    )
    pictures = transformers.BlipImageProcessor(size={"height": 32, "width": 32})
    processor = transformers.BlipProcessor(pictures, word_tokenizer())
    return partial(transformers.BlipForConditionalGeneration, config), processor


SEEING = {"LLaVA-NeXT": _llava_next, "PaliGemma": _paligemma, "Qwen2.5-VL": _qwen, "BLIP": _blip}


@torch.no_grad()
def expected_of_seeing(name, eager, processor, picture):
    """Give the top token's log-probability, and the last layer's weight on each of 4×4 cells."""
    picture, question = Image.fromarray(picture), "w7 w8"
    if name == "BLIP":
        pixels = processor(images=picture, return_tensors="pt")["pixel_values"]
        seen, ids = eager.vision_model(pixels)[0], torch.tensor([[1, 13, 14]])
        output = eager.text_decoder(
            input_ids=ids, encoder_hidden_states=seen, output_attentions=True
        )
        weights = output.cross_attentions[-1][0, :, -1, 1:].mean(0)
        return output.logits[0, -1].log_softmax(0).max().item(), weights.numpy()
    if name == "LLaVA-NeXT":  # the audit gives it one tile
        eager.config.image_grid_pinpoints = processor.image_processor.image_grid_pinpoints = [
            [32, 32]
        ]
    turn = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}]
    if name == "PaliGemma":
        inputs = processor(text=f"<image>{question}", images=[picture], return_tensors="pt")
    else:
        text = processor.apply_chat_template(turn, add_generation_prompt=True)
        inputs = processor(
            text=text, images=[picture], add_special_tokens=False, return_tensors="pt"
        )
    output = eager(**inputs, output_attentions=True)
    weights = output.attentions[-1][0, :, -1].mean(0)[inputs["input_ids"][0] == 5]
    if name == "LLaVA-NeXT":  # the whole picture, and then the tile with a newline after each row
        weights = weights[:16] + weights[16:].view(4, 5)[:, :4].flatten()
    return output.logits[0, -1].log_softmax(0).max().item(), weights.numpy()
