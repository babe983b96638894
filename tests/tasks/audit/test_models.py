"""Models as people have them, and those that could be taken for what they are not."""

import copy
import json

import numpy as np
import peft
import pytest
import timm
import torch
import transformers
from torch import nn

import architectures
import sdc
from architectures import Case, build, picture_rows, sharpened, small, text_rows, word_tokenizer
from sdc.tasks.audit.loading import load_model
from sdc.tasks.audit.opening import open_queries
from sdc.tasks.audit.settings import Options
from sdc.tasks.audit.task import Request
from sdc.tasks.core.errors import InputError
from sdc.tasks.metrics.answers import score_reply
from text_models import CHAT, CPU, llava
from vision_models import Reader, marked_patches

TEXTS, PROMPTS = text_rows("classify-text"), text_rows("generate")
ASKED = [x | {"question": "w1 w2"} for x in PROMPTS]
PATCHES = [*marked_patches(8)]
PHOTOS = [
    (picture, mask.numpy(), 1)
    for picture, (_, mask, _) in zip(
        np.random.default_rng(0).integers(256, size=(4, 64, 64, 3), dtype=np.uint8),
        picture_rows(),
        strict=True,
    )
]


def audit(model, rows=TEXTS, **options):
    return sdc.audit(model, rows, **{"tokenizer": word_tokenizer(), "maps": "last"} | options)


def save(folder, module):
    module.save_pretrained(folder)
    word_tokenizer().save_pretrained(folder)
    return folder


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))


def ids_of(row):
    return word_tokenizer()(row["text"], return_tensors="pt")["input_ids"]


@torch.no_grad()
def assert_scores_are_of(module, found):
    expected = [module.eval()(input_ids=ids_of(x)).logits[0, 1] for x in TEXTS]
    np.testing.assert_allclose(found["scores"]["score"], expected, atol=1e-5)


def test_an_adapter_in_memory_in_its_own_folder_or_beside_its_base(tmp_path):
    base = save(tmp_path / "base", build(Case("generate", "llama")))
    module = transformers.AutoModelForSequenceClassification.from_pretrained(base, num_labels=3)
    settings = peft.LoraConfig(task_type="SEQ_CLS", r=2, init_lora_weights=False)
    adapted = peft.get_peft_model(module, settings)
    adapted.save_pretrained(tmp_path / "adapter")
    assert_scores_are_of(adapted, audit(adapted))
    assert any("lora_A" in name for name, _ in adapted.named_parameters())  # it was not merged
    assert_scores_are_of(adapted, sdc.audit(tmp_path / "adapter", TEXTS, maps="last"))
    adapted.save_pretrained(base)
    assert_scores_are_of(adapted, sdc.audit(base, TEXTS, maps="last"))
    (tmp_path / "adapter/adapter_model.safetensors").rename(tmp_path / "adapter/adapter_model.bin")
    with pytest.raises(InputError, match="are pickles"):
        sdc.audit(tmp_path / "adapter", TEXTS)


def test_a_compiled_or_wrapped_module_is_the_module():
    module = Reader()
    expected, in_part = sdc.audit(module, PATCHES, maps="last")["maps"], copy.deepcopy(module)
    in_part.forward = torch.compile(in_part.forward)
    in_part.layers[1] = torch.compile(in_part.layers[1])
    for wrapped in (torch.compile(module), nn.DataParallel(module), in_part):
        assert sdc.audit(wrapped, PATCHES, maps="last")["maps"] == expected


@pytest.mark.filterwarnings("ignore")
def test_torchscript_gets_a_method_that_needs_no_layers():
    traced = torch.jit.trace(WithEinsum().eval(), torch.stack([x for x, *_ in PATCHES]))
    found = sdc.audit(traced, PATCHES)
    assert [*found["maps"]] == ["integrated-gradients"]
    assert "It has no Grad-CAM, since TorchScript hides its layers." in found["notes"]


class WithEinsum(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches, self.qkv, self.head = nn.Conv2d(3, 8, 8, 8), nn.Linear(8, 24), nn.Linear(8, 2)
        self.attend = nn.Softmax(dim=2)

    def forward(self, pixels):
        tokens = self.patches(pixels).flatten(2).mT
        query, key, value = self.qkv(tokens).unflatten(-1, (3, 2, 4)).unbind(2)
        weights = self.attend(torch.einsum("bihd,bjhd->bijh", query, key))
        read = torch.einsum("bjhd,bijh->bihd", value, weights).flatten(2)
        return self.head((tokens + read).mean(1))


def test_attention_by_einsum_is_read_whatever_the_order_of_its_axes():
    found, seen = sdc.audit(module := WithEinsum(), PATCHES, maps="last"), []
    module.attend.register_forward_hook(lambda *x: seen.append(x[2].detach()))
    module(torch.stack([x for x, *_ in PATCHES]))
    np.testing.assert_allclose([*found["weights"]["weights"]], seen[0].mean((1, 3)), atol=1e-6)


def test_the_layer_of_grad_cam_is_named_and_can_be_chosen():
    module = timm.create_model("test_resnet", num_classes=2)
    found = sdc.audit(module, picture_rows(), layer="layer2")
    assert (found["grad_cam_layer"], [*found["weights"]["grid"][0]]) == ("layer2", [8, 8])
    for layer, cause in (("layer9", "Did you mean"), ("fc", r"shape \[2\], which is no grid")):
        with pytest.raises(InputError, match=cause):
            sdc.audit(module, picture_rows(), layer=layer)


@pytest.mark.parametrize(("base", "is_fused"), [("bert", True), ("gpt2", True), ("gpt2", False)])
def test_a_new_head_counts_once_it_has_been_trained(tmp_path, base, is_fused):
    save(tmp_path, transformers.AutoModelForPreTraining.from_config(small(base)))
    module = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path)
    found = audit(module)
    assert (found["task"], found["accuracy"]) == ("encode-text", None)
    assert any("no sign of training" in x for x in found["notes"])
    assert audit(module, task="classify-text")["task"] == "classify-text"
    module.base_model.requires_grad_(is_fused)
    module(ids_of(TEXTS[0]), labels=torch.tensor([1])).loss.backward()
    torch.optim.AdamW(module.parameters(), fused=is_fused).step()
    assert_scores_are_of(module, audit(module))


def test_a_class_of_the_users_own_has_the_task_of_its_base_or_is_asked_about():
    class Mine(transformers.LlamaForCausalLM):
        pass

    class Scorer(transformers.BertPreTrainedModel):
        def __init__(self, config):
            super().__init__(config)
            self.bert, self.head = transformers.BertModel(config), nn.Linear(32, 2)

        def forward(self, input_ids, attention_mask=None):
            logits = self.head(self.bert(input_ids, attention_mask).pooler_output)
            return transformers.modeling_outputs.SequenceClassifierOutput(logits=logits)

    assert audit(Mine(small("llama")), PROMPTS)["task"] == "generate"
    with pytest.raises(InputError, match=r"its task is unclear.*classify-text"):
        audit(scorer := Scorer(small("bert")))
    assert_scores_are_of(scorer, audit(scorer, task="classify-text"))


def test_a_head_whose_task_we_lack_is_refused_unless_the_user_drops_it(tmp_path):
    save(tmp_path, transformers.BertForMultipleChoice(small("bert")))
    with pytest.raises(InputError, match=r"head for MultipleChoice.*We have: .*as: encode-text"):
        audit(tmp_path)
    assert audit(tmp_path, task="encode-text")["accuracy"] is None
    with pytest.raises(InputError, match="is no model for the task generate"):
        audit(tmp_path, task="generate")
    with pytest.raises(InputError, match="its tokens see those that follow"):
        audit(sharpened(lambda: transformers.BertLMHeadModel(small("bert"))), PROMPTS)


def test_timms_clip_towers_give_features_and_its_labels_may_be_a_dict():
    with torch.device("meta"):
        tower, tuned = (
            timm.create_model(f"convnext_base.clip_laion2b{x}", depths=(1,) * 4, dims=(8,) * 4)
            for x in ("", "_augreg_ft_in1k")
        )
    tasks = [load_model(x, torch.device("meta")).task for x in (tower, tuned)]
    assert tasks == ["encode-image", "classify-image"]
    module = timm.create_model("test_vit", num_classes=3)
    module.pretrained_cfg["label_names"] = {"2": "owl", "0": "cat", "1": "dog"}
    assert load_model(module, CPU).classes == ["cat", "dog", "owl"]


def test_clips_text_tower_is_read_at_its_end_token():
    config = small("clip_text_model", eos_token_id=2)
    module = sharpened(lambda: transformers.CLIPTextModel(config))
    module.config.eos_token_id = module.eos_token_id = 4  # 2 would mean the largest token
    tokenizer = word_tokenizer()
    tokenizer.backend_tokenizer.post_processor = architectures.processors.TemplateProcessing(
        "<s> $A <mask>", None, [("<s>", 1), ("<mask>", 4)]
    )
    found = audit(module, tokenizer=tokenizer)
    inputs = tokenizer(TEXTS[0]["text"], return_tensors="pt")
    last = architectures.in_eager(module)(**inputs, output_attentions=True).attentions[-1]
    expected = last[0, :, -1, 1:-1].mean(0).detach()
    np.testing.assert_allclose(found["weights"]["weights"][0], expected, atol=1e-5)


class Tagger(Reader):
    """The marked patch raises both labels, and the one that it does not show by more."""

    def forward(self, pixels):
        shown = pixels[:, 0].amax((1, 2))[:, None]
        is_second = (pixels[:, 0] * pixels[:, 1]).sum((1, 2)) > 0
        own = torch.stack([~is_second, is_second], 1)
        return 0 * super().forward(pixels) + shown * (18 * own + 8) - 10


def test_a_multi_label_head_is_not_put_through_a_softmax():
    rows, marked = [(x, mask, 1 - y) for x, mask, y in PATCHES], {"ours": lambda x: x.inputs[:, 0]}
    found = sdc.audit(Tagger(), PATCHES, maps=marked, multi_label=True, curves=True)
    # The answer's logit is 16, against -2 where it is not the answer. Without the patch it is -10.
    assert found["maps"]["ours"]["removal"]["mean"] == pytest.approx(26 / 9, abs=0.01)
    assert found["curves"]["ours"]["deletion"][1] == pytest.approx(0, abs=0.001)
    assert (
        found["accuracy"],
        sdc.audit(Tagger(), rows, maps=marked, multi_label=True)["accuracy"],
    ) == (1, 0)
    module = build(Case("classify-text", "bert", {"problem_type": "multi_label_classification"}))
    nn.init.constant_(module.classifier.bias, 9).data[0] = 20
    assert audit(module)["accuracy"] == 1


def test_a_plain_module_takes_names_for_its_classes():
    rows = [(x, mask, ("Cat", "dog")[y]) for x, mask, y in PATCHES]
    found = sdc.audit(Reader(), rows, maps="last", classes=["cat", "dog"])
    assert (found["accuracy"], [*found["scores"]["prediction"][:2]]) == (1, ["cat", "dog"])
    with pytest.raises(InputError, match="classes: names 3, and Reader has 2"):
        sdc.audit(Reader(), rows, classes="a,b,c")


def test_a_model_of_one_channel_is_shown_grey_pictures(tmp_path):
    module = timm.create_model("test_vit", in_chans=1, num_classes=2)
    found = sdc.audit(module, PHOTOS, maps="last", out=tmp_path)
    assert "in grey, to 160×160 pixels" in found["preprocessing"]
    assert found["preprocessing"].replace("'", "&#39;") in (tmp_path / "index.html").read_text()
    module = build(Case("classify-image", "vit", {"image_size": 64, "num_channels": 1}))
    processor = transformers.ViTImageProcessor(size=64, image_mean=[0.5], image_std=[0.5])
    found = sdc.audit(module, PHOTOS, maps="last", tokenizer=processor)
    grey = torch.tensor(PHOTOS[0][0] @ np.array([0.299, 0.587, 0.114])).round().float()
    expected = module(grey[None, None] / 127.5 - 1).logits[0, 1].item()
    assert found["scores"]["score"][0] == pytest.approx(expected, abs=0.01)


def test_a_model_of_pictures_and_text_is_audited_on_whichever_it_is_given():
    module, processor = llava()
    rows = [
        {"text": f"Tom has {n} balls.", "evidence": "Tom", "question": "Who?"} for n in range(4)
    ]
    assert audit(module, rows, tokenizer=processor)["task"] == "generate"
    assert audit(module, PHOTOS, tokenizer=processor)["task"] == "vision-language"


def prompt_of(module, rows, tokenizer, **options):
    model = load_model(module, CPU, processor=tokenizer)
    [batch] = open_queries(model, rows, Request(Options(**options))).batches([0])
    return batch


def test_reasoning_that_a_template_opens_is_closed_before_the_answer():
    tokenizer = word_tokenizer(chat_template=CHAT + "<think>\n")
    tokenizer.add_tokens(["<think>", "</think>"])
    module = build(Case("generate", "llama", {"vocab_size": 66}))
    tokens = tokenizer.convert_ids_to_tokens(
        prompt_of(module, ASKED, tokenizer).tokens["input_ids"][0]
    )
    assert tokens[-3:] == ["<think>", "</think>", ASKED[0]["answer"].split()[0]]


def test_a_removal_does_not_depend_on_the_batch():
    model = load_model(build(Case("generate", "opt")), CPU, processor=word_tokenizer())
    queries = open_queries(model, PROMPTS)
    [alone], [padded] = queries.batches([0]), queries.batches([0, 3])
    first, second = (x.without(x.evidence > 0).bind(model)()[0] for x in (alone, padded))
    torch.testing.assert_close(first, second)


@pytest.mark.parametrize(
    ("family", "tokenizer", "start"),
    [("m2m_100", "NllbTokenizer", ["</s>", "fra_Latn"]), ("mbart", "MBartTokenizer", ["fr_XX"])],
)
def test_a_translator_starts_in_the_language_of_the_answers(family, tokenizer, start):
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *"w0123456789the"]
    vocabulary = (
        {x: n for n, x in enumerate(pieces)} if "Nllb" in tokenizer else [(x, -1.0) for x in pieces]
    )
    tokenizer = getattr(transformers, tokenizer)(vocab=vocabulary)
    sizes = {"vocab_size": len(tokenizer), "max_position_embeddings": 128, "pad_token_id": 1}
    module = build(Case("seq2seq", family, sizes))
    with pytest.raises(InputError, match="Name that of the answers with --language"):
        prompt_of(module, PROMPTS, tokenizer)
    fed = prompt_of(module, PROMPTS, tokenizer, language=start[-1]).others["decoder_input_ids"]
    assert tokenizer.convert_ids_to_tokens(fed[0])[: len(start) + 1] == [*start, "▁"]


def test_roberta_is_given_as_many_tokens_as_it_has_positions_for():
    rows = [x | {"text": f"{x['text']}{' w57' * 80}"} for x in TEXTS]
    batch = prompt_of(
        build(Case("classify-text", "roberta", {"pad_token_id": 1})), rows, word_tokenizer()
    )
    assert batch.tokens["input_ids"].size(1) == 62


def test_weights_are_neither_rounded_nor_taken_for_plain_ones(tmp_path):
    save(tmp_path, module := build(Case("classify-text", "bert")))
    edit_config(tmp_path, dtype="bfloat16")
    assert_scores_are_of(module, audit(tmp_path))
    edit_config(tmp_path, quantization_config={"quant_method": "mine"})
    with pytest.raises(InputError, match="quantised by mine"):
        audit(tmp_path)


@pytest.mark.parametrize("case", [Case("generate", "llama"), Case("seq2seq", "t5")], ids=str)
def test_a_reply_is_the_models_own_and_is_read_at_its_tokens(case):
    module, tokenizer = build(case), word_tokenizer(chat_template=CHAT)
    unanswered = [{k: x for k, x in row.items() if k != "answer"} for row in ASKED]
    free = audit(module, unanswered, tokenizer=tokenizer)
    replies, text = free["scores"]["prediction"].tolist(), f"{ASKED[0]['text']}\n\nw1 w2"
    if case.task == "generate":
        text = tokenizer.apply_chat_template([{"role": "user", "content": text}], tokenize=False)
    inputs = tokenizer(text, add_special_tokens=case.task != "generate", return_tensors="pt")
    if case.task == "seq2seq":
        inputs["decoder_input_ids"] = torch.tensor([[0, 1]])
    written = module.generate(**inputs, max_new_tokens=32, do_sample=False)[0, -32:]
    assert free["accuracy"] is None
    assert replies[0] == tokenizer.decode(written, skip_special_tokens=True)
    answers = [replies[0] + " w57", *(x["answer"] for x in ASKED[1:])]
    rows = [x | {"answer": y} for x, y in zip(ASKED, answers, strict=True)]
    forced, own = (audit(module, rows, tokenizer=tokenizer, generate=x) for x in (False, True))
    assert 0.9 < forced["scores"]["f1"][0] <= 1
    maps = [x["weights"]["weights"][1] for x in (free, own, forced)]
    np.testing.assert_allclose(maps[0], maps[1], atol=1e-6)
    assert abs(maps[0] - maps[2]).max() > 1e-3


@pytest.mark.parametrize(
    ("reply", "answer", "right", "f1"),
    [
        ("The Denver Broncos.", "denver broncos", 1, 1),
        ("It was the Broncos", "Denver Broncos", 0, 0.4),
        ("联赛中", "联赛", 0, 0.8),
        ("", "A", 0, 0),
        ("a.", "A", 1, 1),
    ],
)
def test_exact_match_and_f1(reply, answer, right, f1):
    assert score_reply(reply, answer) == {"right": right, "f1": pytest.approx(f1)}
