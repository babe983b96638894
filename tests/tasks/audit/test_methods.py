"""A user's method in an audit: what it is given, what it may return, and how it is found."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from captum.attr import GradientShap, IntegratedGradients

import sdc
from sdc.tasks.audit.methods import BUILT_IN
from sdc.tasks.core.errors import InputError
from sdc.tasks.core.fingerprint import PACKAGE, Code
from sdc.tasks.datasets.marked_texts import generated
from sdc.tasks.stages.maps_report import audit_page
from text_models import network
from vision_models import Reader, marked_patches

PICTURES = [*marked_patches(24)]
TEXTS = [{"text": x.text, "evidence": [*x.spans], "label": 1} for x in generated.ioi(12).texts]
PLUGIN = '''import sdc

@sdc.register_map("Marked")
def marked(call):
    """The first channel."""
    return call.inputs[:, 0]
'''


def input_times_gradient(call):
    inputs = call.inputs.requires_grad_()
    (gradient,) = torch.autograd.grad(call.score(inputs).sum(), inputs)
    return (inputs * gradient).abs()


def audit(family, maps, **options):
    if family == "pictures":
        torch.manual_seed(0)
        return sdc.audit(Reader(), PICTURES, maps=maps, **options)
    module, tokenizer = network(family)
    return sdc.audit(module, TEXTS, maps=maps, tokenizer=tokenizer, **options)


def weights(found, name):
    return np.concatenate([*found["weights"].loc[found["weights"]["map"] == name, "weights"]])


@pytest.mark.parametrize("family", ["pictures", "BERT", "Llama", "T5"])
def test_a_users_copy_of_a_built_in_method_gets_its_figures(family):
    def with_captum(call):
        return IntegratedGradients(call.score).attribute(call.inputs, call.baseline, n_steps=32)

    ours = {"ours": input_times_gradient, "captum": with_captum}
    ours["wrapped"] = lambda call: BUILT_IN["all-heads"].function(call)
    built_in = ("input-x-gradient", "integrated-gradients", "all-heads")
    found = audit(family, ours | {x: x for x in built_in}, sample=4)
    for own, other in zip(ours, built_in, strict=True):
        expected = weights(found, other)
        np.testing.assert_allclose(weights(found, own), expected, atol=1e-4 * expected.max())
    assert found["own_maps"] == [*ours]
    first, second = (found["maps"][x] for x in ("ours", built_in[0]))
    assert first | {"method": ""} == second | {"method": ""}


def test_input_times_gradient_is_that_of_the_models_own_embeddings():
    (module, tokenizer), found = network("BERT"), audit("BERT", "input-x-gradient", sample=4)
    inputs = tokenizer(TEXTS[0]["text"], return_tensors="pt")
    embedded = module.eval().get_input_embeddings()(inputs.pop("input_ids"))
    [slopes] = torch.autograd.grad(module(inputs_embeds=embedded, **inputs).logits[0, 1], embedded)
    by_token, words = (embedded * slopes).abs().sum(2)[0, 1:-1], inputs.word_ids()[1:-1]
    expected = np.bincount(words, by_token.detach())
    np.testing.assert_allclose(found["weights"]["weights"][0], expected, rtol=1e-3)


def test_the_score_stays_right_however_a_library_stacks_its_copies():
    def shap(call):  # it repeats each example in turn, where integrated gradients tiles the batch
        return GradientShap(call.score).attribute(call.inputs, call.baseline).abs()

    assert audit("pictures", {"shap": shap})["maps"]["shap"]["verdicts"]["faithful"] == "yes"


def test_weights_of_pixels_tokens_or_cells_are_one_map_and_noise_gets_no_yes():
    def cells(call):
        return call.inputs[:, 0, ::8, ::8]

    forms = {
        "pixels": lambda call: call.inputs[:, 0],
        "grid": cells,
        "flat": lambda call: cells(call).flatten(1).numpy(),
        "tokens": lambda call: torch.nn.functional.pad(cells(call).flatten(1), (1, 0), value=9),
    }
    found = audit("pictures", forms | {"noise": lambda call: torch.randn_like(call.inputs)})
    assert [found["maps"][x]["mass"]["mean"] for x in forms] == [1] * 4
    assert found["maps"]["grid"]["verdicts"]["learned"] == "no"  # the untrained model's is the same
    assert "yes" not in found["maps"]["noise"]["verdicts"].values()
    assert any(x.startswith("noise: a segment whose weights sum to less") for x in found["notes"])


@pytest.mark.parametrize(
    ("maps", "cause"),
    [
        ({"ours": lambda _: torch.ones(1, 25, 25)}, r"ours: returned the shape \[1, 25, 25\]"),
        ({"ours": lambda _: torch.ones(24)}, r"ours: returned .* one of: \[1, 3, 32, 48\]"),
        ({"ours": lambda _: None}, "ours: must return a tensor or an array, not NoneType"),
        ({"ours": lambda _: 1 / 0}, r"the map ours: failed \(ZeroDivisionError"),
        ({"ours": 3}, "a map is a name or a function, and ours is"),
        ({"<b>": input_times_gradient}, "is no name for a map"),
        ({"ours": "rolout"}, "Did you mean 'rollout'"),
    ],
)
def test_a_faulty_method_is_named(maps, cause):
    with pytest.raises(InputError, match=cause):
        audit("pictures", maps)


def test_a_model_with_no_head_takes_a_method_that_asks_for_no_score():
    assert [*audit("BERT base", {"sizes": lambda call: call.inputs.abs()})["maps"]] == ["sizes"]
    with pytest.raises(InputError, match=r"the map ours: .* no head of classes"):
        audit("BERT base", {"ours": input_times_gradient})


def test_a_plug_in_is_found_by_its_name_and_no_other_file_runs(tmp_path, monkeypatch):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/mine.py").write_text(PLUGIN)
    (tmp_path / "plugins/other.py").write_text("raise SystemExit('register_map')")
    monkeypatch.chdir(tmp_path)
    entry = audit("pictures", "marked, last")["maps"]["Marked"]
    assert (entry["mass"]["mean"], entry["method"]) == (1, "The first channel.")
    (tmp_path / "plugins/mine.py").write_text(PLUGIN.replace(":, 0", ":, 7"))
    with pytest.raises(InputError, match=r"plugins/mine.py, line 6: the map Marked: IndexError"):
        audit("pictures", "marked")
    with pytest.raises(InputError, match="taken by a built-in map"):
        sdc.register_map("Rollout")(input_times_gradient)


def test_the_page_is_drawn_from_the_stored_files_and_has_the_paired_table(tmp_path):
    found = audit("pictures", {"ours": input_times_gradient, "rollout": "rollout"}, out=tmp_path)
    stored = pd.read_parquet(tmp_path / "maps.parquet")
    pd.testing.assert_frame_equal(stored, found["weights"])
    masses = [x @ y / x.sum() for x, y in zip(stored["weights"], stored["evidence"], strict=True)]
    scores = stored.merge(found["scores"], on=["id", "map"])
    np.testing.assert_allclose(masses, scores["mass"], atol=1e-6)
    table = pd.read_csv(tmp_path / "exports/methods-side-by-side.csv", index_col=0)
    by_map = scores.groupby("map")["mass"].mean()
    difference = 100 * (by_map["rollout"] - by_map["ours"])
    assert table.loc["rollout", "mass minus ours"] == pytest.approx(difference, abs=0.06)
    files = {
        x.name: x.read_bytes() for x in tmp_path.iterdir() if x.suffix in (".json", ".parquet")
    }
    assert audit_page(files)["index.html"] == (tmp_path / "index.html").read_bytes()


def test_no_figure_is_among_the_code_of_an_audit():
    modules = {x.name for x in Code().closure("sdc.tasks.stages.audit_stage")}
    assert "sdc.tasks.audit.verdicts" in modules
    assert not [x for x in modules if x.startswith("sdc.tasks.report")]


def test_only_their_own_files_know_the_tasks_and_the_methods():
    source = [x for top in ("tasks", "flows") for x in (PACKAGE / top).rglob("*.py")]
    names = "|".join({*BUILT_IN} - {"last", "best-head"})  # `sdc score` has maps of those names too
    listing = {x.parent.name for x in source if re.search(f'"({names})"', x.read_text())}
    assert listing == {"methods"}
    assert not [x for x in source if re.search(r"model\.(kind|task) (==|!=|in|not)", x.read_text())]
