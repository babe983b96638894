"""Half types, large and quantised models, little memory, and the ways in which passes are saved."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from torch import nn
from torch.overrides import TorchFunctionMode

import sdc
from architectures import WORDS, Case, build, picture_rows, text_rows, word_tokenizer
from sdc.tasks.audit import model, placement, rough, slices
from sdc.tasks.audit.loading import load_model
from sdc.tasks.audit.model import CPU, Model
from sdc.tasks.audit.placement import OutOfMemory
from sdc.tasks.audit.tasks import generate
from sdc.tasks.core.errors import InputError

SEEING = {"image_size": 64, "patch_size": 4}  # more tokens than bfloat16 can count
LLAMA, BERT = Case("generate", "llama"), Case("classify-text", "bert")
VIT = Case("classify-image", "vit", SEEING)
RESNET = Case("classify-image", "resnet", {"hidden_sizes": [8, 8], "depths": [1, 1]})
ROWS = text_rows("generate")


def audit(module, case=LLAMA, **options):
    if case.task == "classify-image":
        return sdc.audit(module, picture_rows(), **options)
    return sdc.audit(module, text_rows(case.task), tokenizer=word_tokenizer(), **options)


def assert_same(first, second, tolerance=1e-5):
    for table in ("scores", "heads"):
        numbers = (x[table].select_dtypes("number") for x in (first, second))
        pd.testing.assert_frame_equal(*numbers, atol=tolerance, rtol=tolerance)


def saved(module, folder):
    module.save_pretrained(folder)
    word_tokenizer().save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("case", "dtype"),
    [*((x, "bfloat16") for x in (LLAMA, BERT, VIT, RESNET)), (VIT, "float16")],
    ids=str,
)
def test_a_half_type_gives_the_same_grid_and_nearly_the_same_maps(case, dtype):
    module = build(case)
    exact, half = (audit(module, case, dtype=x) for x in (None, dtype))
    assert (exact["dtype"], half["dtype"], module.dtype) == ("float32", dtype, torch.float32)
    assert [*half["maps"]] == [*exact["maps"]]
    first = [x["weights"].query("map == map.iloc[0]")["weights"] for x in (exact, half)]
    assert np.corrcoef(*(np.concatenate([*x]) for x in first))[0, 1] > 0.995
    assert half["score"]["mean"] == pytest.approx(exact["score"]["mean"], abs=0.05)


def test_a_large_model_keeps_its_type_and_makes_way_for_its_untrained_self(tmp_path, monkeypatch):
    folder = saved(build(LLAMA).bfloat16(), tmp_path)
    assert load_model(folder, CPU).dtype == torch.float32
    beside, held, untrained = audit(folder, dtype="bfloat16"), [], Model.untrained

    def counting(self, seed):
        held.append(sum(x.numel() for x in self.module.parameters()))
        return untrained(self, seed)

    monkeypatch.setattr(Model, "untrained", counting)
    for module in (placement, model):
        monkeypatch.setattr(module, "LARGE", 1000)
    found = audit(folder)
    assert (found["dtype"], held) == ("bfloat16", [0] * 5)
    assert_same(found, beside)


def test_the_callers_weights_are_neither_copied_nor_changed():
    module = build(LLAMA).train()
    before, loaded = (
        copy.deepcopy(module.state_dict()),
        load_model(module, None, None, word_tokenizer()),
    )
    assert [x.data_ptr() for x in loaded.module.parameters()] == [
        x.data_ptr() for x in module.parameters()
    ]
    audit(module)
    torch.testing.assert_close(module.state_dict(), before, atol=0, rtol=0)
    assert module.training
    assert all(x.requires_grad and x.grad is None for x in module.parameters())
    assert not any(x._forward_hooks or "forward" in vars(x) for x in module.modules())


def test_a_model_that_is_partly_on_disk_is_audited_where_it_lies(tmp_path):
    folder = saved(build(LLAMA), tmp_path / "model")
    places = dict.fromkeys(("model.embed_tokens", "model.layers.0", "lm_head"), "disk")
    places |= dict.fromkeys(("model.layers.1", "model.norm", "model.rotary_emb"), "cpu")
    spread = transformers.AutoModelForCausalLM.from_pretrained(
        folder, device_map=places, offload_folder=tmp_path / "offloaded"
    )
    assert_same(audit(spread), audit(folder))
    assert spread.lm_head.weight.is_meta
    with pytest.raises(InputError, match="Leave out --device and --dtype"):
        audit(spread, dtype="bfloat16")


class InBytes(nn.Module):
    def __init__(self, layer, gives_gradients):
        super().__init__()
        self.step, self.gives_gradients = layer.weight.abs().max().item() / 127, gives_gradients
        self.weight = nn.Parameter((layer.weight / self.step).round().char(), requires_grad=False)

    def forward(self, inputs):
        output = inputs @ (self.weight * self.step).T
        return output if self.gives_gradients else output.detach()


@pytest.mark.parametrize("gives_gradients", [True, False])
def test_a_quantised_model_says_which_maps_are_lost(gives_gradients):
    module = build(LLAMA)
    exact = audit(module)
    for block in module.model.layers:  # the skip connection would still carry some gradient
        block.mlp.down_proj = InBytes(block.mlp.down_proj, gives_gradients)
    found = audit(module)
    assert found["maps"]["last"]["mass"]["mean"] == pytest.approx(
        exact["maps"]["last"]["mass"]["mean"], abs=0.005
    )
    assert found["heads"]["effect_exact"].notna().all()
    assert found["maps"]["last"]["verdicts"]["learned"] is not None
    assert (
        ("grad-rollout" in found["maps"])
        == found["heads"]["effect"].notna().all()
        == gives_gradients
    )
    assert any("grad-rollout" in x and "are lost" in x for x in found["notes"]) != gives_gradients


def test_what_does_not_fit_is_said_before_the_work(tmp_path, monkeypatch):
    folder = saved(module := build(LLAMA), tmp_path)
    monkeypatch.setattr(placement, "free_memory", lambda _: 3 * module.num_parameters())
    with pytest.raises(OutOfMemory, match=r"needs .* GB in float32.*Try --dtype bfloat16"):
        audit(folder)
    entry = audit(module, maps="last")["maps"]["last"]
    assert (entry["verdicts"]["learned"], bool(entry["verdicts"]["points"])) == (None, True)
    assert "does not fit beside it" in str(entry)


def test_a_batch_that_does_not_fit_is_halved(monkeypatch):
    module, most, measure = build(BERT), [1], slices.trace_attention
    plain = audit(module, BERT, batch_size=1)

    def failing(run, batch, *more):
        if len(batch.sizes) > most[0]:
            torch.empty(2**60, dtype=torch.uint8)
        return measure(run, batch, *more)

    monkeypatch.setattr("sdc.tasks.audit.methods.call.trace_attention", failing)
    assert_same(audit(module, BERT), plain)
    most[0] = 0
    with pytest.raises(OutOfMemory, match="too little memory, even for one example"):
        audit(module, BERT)


def test_batches_shrink_with_the_free_memory(monkeypatch):
    module, sizes = build(LLAMA), []
    for free in (2**40, 2**22, 2**21):
        monkeypatch.setattr(placement, "free_memory", lambda _, x=free: x)
        sizes.append(load_model(module, CPU, None, word_tokenizer()).tokens_at_once)
    assert sizes[0] == 1024 > sizes[1] == 2 * sizes[2]


@pytest.mark.parametrize(
    "case",
    [LLAMA, Case("generate", "lfm2", {"num_hidden_layers": 4, "full_attn_idxs": [1, 3]})],
    ids=str,
)
def test_heads_that_are_edited_in_one_batch_have_the_effects_that_they_have_alone(case):
    module = build(case)
    assert_same(audit(module, maps="last"), audit(module, maps="last", batch_size=1), 1e-4)


class Largest(TorchFunctionMode):
    size = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        output = func(*args, **kwargs or {})
        self.size = max(self.size, output.numel() if isinstance(output, torch.Tensor) else 0)
        return output


def test_no_tensor_of_a_long_prompt_grows_with_its_square(monkeypatch):
    module = build(Case("generate", "llama", {"max_position_embeddings": 2048}))
    words = np.random.default_rng(0).choice(WORDS[1:], (4, 1000))
    rows = [
        {"text": " ".join([*x[: 100 * n], "w0", *x[101 * n :]]), "evidence": "w0", "answer": "w1"}
        for n, x in enumerate(words)
    ]
    options = {"tokenizer": word_tokenizer(), "maps": "last"}
    whole = sdc.audit(module, rows, **options)
    monkeypatch.setattr(generate, "CHUNK", 128)
    with Largest() as largest:
        chunked = sdc.audit(module, rows, **options)
    assert largest.size < 1000**2 / 3
    assert_same(chunked, whole, 1e-3)


def test_rough_passes_leave_the_maps_exact_and_are_refused_where_they_round_too_much(monkeypatch):
    module = build(VIT)
    module.classifier.bias.data = torch.tensor([3.0, 0])  # the check is against the score's size
    exact = audit(module, VIT, maps="last")
    monkeypatch.setattr(slices, "may_gain", lambda _: True)
    found = audit(module, VIT, maps="last")
    assert any("bfloat16" in x for x in found["notes"])
    assert found["heads"].equals(exact["heads"])
    scores = [x["scores"] for x in (found, exact)]
    assert scores[0][["mass", "cost", "score"]].equals(scores[1][["mass", "cost", "score"]])
    assert 0 < (scores[0]["removal"] - scores[1]["removal"]).abs().max() < 0.02
    assert_same(audit(module, VIT, maps="last", dtype="float32"), exact, 0)
    monkeypatch.setattr(
        rough._Rounding, "_round", lambda _, x: x.round(decimals=1) if torch.is_tensor(x) else x
    )
    assert_same(audit(module, VIT, maps="last"), exact, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, "must be cpu, cuda or such as cuda:1"),
        ({"device": "cuda:99"}, "--device cuda:99"),
        ({"dtype": "bf16"}, "Did you mean 'bfloat16'"),
        ({"batch_size": 0}, "--batch-size: must be from 1"),
    ],
)
def test_a_wrong_choice_is_named(options, message):
    with pytest.raises(InputError, match=message):
        audit(None, **options)
