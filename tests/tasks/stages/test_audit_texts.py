import json

import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache
from playwright.sync_api import expect

import sdc
from sdc.tasks.core.errors import InputError
from sdc.tasks.datasets.marked_texts import generated
from sdc.tasks.inspect.audits import AuditBench
from support import inspecting
from text_models import FAMILIES, PASSAGES, llava, network, saved
from vision_models import FAMILIES as SEEING

GPT2 = "openai-community/gpt2"
ROWS = [
    {
        "text": x.text,
        "evidence": [*x.spans],
        "question": "Who?",
        "answer": x.answer,
        "label": "Positive",
    }
    for x in generated.ioi(24).texts
]


def audit(family, data, **options):
    module, tokenizer = network(family)
    return sdc.audit(module, data, tokenizer=tokenizer, **options)


@pytest.mark.parametrize("family", FAMILIES)
def test_random_weights_of_every_kind_have_learned_nothing(family):
    found = audit(family, ROWS)
    assert len(found["maps"]) == {"T5": 2, "BERT base": 4}.get(family, 5)
    assert len(found["heads"]) == 8
    assert (found["accuracy"] is None) == (family == "BERT base")
    for name, entry in found["maps"].items():
        assert entry["verdicts"]["learned"] in ("no", "unclear")
        assert entry["verdicts"]["used"] is None or name in ("last", "best-head")
        assert (
            entry["verdicts"]["faithful"]
            or "margin" in entry["reasons"]["faithful"]
            or family == "BERT base"
        )


def test_ioi_has_a_foil_templates_as_groups_and_two_accuracies():
    found = audit("GPT-2", "ioi", maps="last", sample=8)
    last, scores = found["maps"]["last"], found["scores"]
    assert scores.groupby("group").size().max() == 2
    assert last["leads"]["foil"]["rival"] == pytest.approx(scores["foil_mass"].mean())
    assert found["top_accuracy"] < 0.1 < 0.3 < found["accuracy"]


def test_a_vision_language_model_is_scored_on_its_pictures_tokens(tmp_path):
    for part in llava():
        part.save_pretrained(tmp_path / "model")
    found = sdc.audit(tmp_path / "model", "shapes", view="mosaic", limit=8, out=tmp_path / "out")
    assert (found["kind"], [*found["maps"]]) == ("vision-language", ["last", "best-head"])
    assert found["maps"]["last"]["hit_chance"]["mean"] == pytest.approx(0.25)
    reply = AuditBench(tmp_path / "out").ask(0, 0, [1] + [0] * 63)
    assert len(reply["picture"]["regions"]) == 64
    assert reply["now"]["attention"][0] == pytest.approx(1)


def test_needle_is_given_by_depth_and_length(tmp_path, page):
    found = audit(
        "Llama", "needle", lengths=[128, 256], limit=20, maps="last,best-head", out=tmp_path
    )
    assert (
        found["scores"].query("map == 'last'").groupby(["length", "depth"]).size().tolist()
        == [2] * 10
    )
    page.goto((tmp_path / "index.html").as_uri())
    assert page.get_by_role("heading", name="By depth and length").is_visible()
    titles = {"Heads that retrieve", "Mass by length", "Mass by depth"}
    assert titles < {*page.locator("h3").all_text_contents()}


def test_a_reports_folder_may_have_its_sets_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ioi").mkdir()
    assert audit("GPT-2", "ioi", limit=4, maps="last")["n"] == 4


def test_words_stay_text_on_the_page(tmp_path, page):
    attack = "<img src=x onerror=alert(1)> {{ 7 * 7 }} </p>"
    rows = [
        {"id": attack, "text": f"{text} {attack}", "evidence": quotation, "question": attack}
        for text, quotation in PASSAGES.values()
    ]
    audit("GPT-2", rows, maps="last", out=tmp_path)
    page.goto((tmp_path / "index.html").as_uri())
    page.get_by_text("Best and worst of last").click()
    assert {*page.locator(".words").all_inner_texts()} == {x["text"] for x in rows}
    assert {"Köln", "المدرسة", "विद्यालय"} <= {*page.locator(".marked").all_inner_texts()}
    assert page.locator(".example img").count() == 0
    assert len({*page.locator(".words:dir(rtl)").all_inner_texts()}) == 1


@pytest.mark.parametrize(
    ("family", "data", "options", "cause"),
    [
        ("GPT-2", "pets", {}, "takes text, which pets is not"),
        ("GPT-2", "neddle", {}, "Did you mean 'needle'"),
        ("GPT-2", "ioi", {"view": "mosaic"}, "only for a model of pictures"),
        ("GPT-2", "ioi", {"lengths": [256]}, "only for needle"),
        ("GPT-2", "needle", {"lengths": [512]}, "past the model's window of 300"),
        ("GPT-2", "ioi", {"maps": "grad-cam"}, "is for pictures"),
        ("T5", "ioi", {"maps": "rollout"}, "cross-attention"),
        ("BERT span", "ioi", {}, "128 example.* with no question"),
        ("BERT", [x | {"label": 2} for x in ROWS], {}, "the label 2, and the model 2 classes"),
        ("BERT", ROWS[:1] * 4, {}, "share one text"),
    ],
)
def test_what_cannot_be_audited_is_refused(family, data, options, cause):
    with pytest.raises(InputError, match=cause):
        audit(family, data, **options)


def test_a_model_needs_its_own_kind_of_data_and_a_tokeniser(tmp_path):
    with pytest.raises(InputError, match="takes pictures, which ioi is not"):
        sdc.audit(SEEING["timm ViT"](), "ioi")
    with pytest.raises(InputError, match="Give `tokenizer=`"):
        sdc.audit(module := network("GPT-2")[0], "ioi")
    module.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="no tokeniser"):
        sdc.audit(tmp_path, "ioi")


def test_inspect_moves_and_blocks_a_heads_attention(tmp_path, page):
    sdc.audit(
        saved("GPT-2", tmp_path / "model"), "ioi", limit=4, maps="best-head", out=tmp_path / "out"
    )
    bench, first = AuditBench(tmp_path / "out"), generated.ioi(4).texts[0]
    own = bench.ask(1, 0)
    same = bench.ask(1, 0, own["own"]["attention"])
    assert same["now"]["probability"] == pytest.approx(own["own"]["probability"], rel=1e-4)
    asked = np.random.default_rng(0).dirichlet(np.ones(len(own["words"])))
    assert bench.ask(0, 0, asked.tolist())["now"]["attention"] == pytest.approx(asked, abs=1e-5)
    assert bench.ask(1, 0, "oracle")["now"]["probability"] != own["own"]["probability"]
    with inspecting(tmp_path, "out") as (_, url):
        page.goto(url)
        expect(page.locator(".text")).to_have_text(first.text)
        (word := page.locator(".text .marked")).click()
        expect(page.locator(".answer")).to_contain_text("100.0% of the weight is on the evidence")
        page.locator("#click").select_option("off")
        expect(page.locator(".answer")).to_contain_text("With its own attention")
        word.click()
        expect(page.locator(".answer")).to_contain_text(" 0.0% of the weight is on the evidence")
    summary = json.loads((file := tmp_path / "out/summary.json").read_text())
    file.write_text(json.dumps(summary | {"revision": "0" * 16}))
    with pytest.raises(InputError, match="weights have changed"):
        AuditBench(tmp_path / "out")


def test_gpt2_has_the_published_heads():
    if not try_to_load_from_cache(GPT2, "model.safetensors"):
        pytest.skip(f"type `sdc audit {GPT2} --data ioi` once")
    heads = sdc.audit(GPT2, "ioi", limit=12, maps="best-head")["heads"].set_index(["layer", "head"])
    assert {(9, 6), (9, 9), (10, 7)} <= {*heads["mass"].nlargest(8).index}
    for column in ("effect", "effect_exact"):
        assert heads[column][9, 9] > 0 > max(heads[column][10, 7], heads[column][11, 10])
    heads = sdc.audit(GPT2, "induction", limit=8, maps="last")["heads"].set_index(["layer", "head"])
    assert (5, 5) in heads["mass"].nlargest(8).index
