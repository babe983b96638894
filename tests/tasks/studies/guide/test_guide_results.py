"""The guide study from shards to an exported model."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

import sdc
from sdc.flows.new_workspace import create_workspace
from sdc.tasks.core.errors import InputError
from sdc.tasks.params.load import load_params
from sdc.tasks.params.plugins import find_plugins
from sdc.tasks.report.verdicts import of_chosen
from sdc.tasks.stored.export import export
from sdc.tasks.training.learner import starting_model
from sdc.tasks.training.plan import plan_runs
from sdc.tasks.training.rehearsal import rehearse
from support import (
    CPU,
    command,
    contents,
    edit,
    finish_here,
    from_preset,
    make_shards,
    open_shards,
    train_here,
    write_files,
)

PARAMS = """\
sources: {{masked-shapes: {{}}}}
experiments:
  x:
    study: guide
    data: {{path: data/masked-shapes, masks: 16, {}}}
    train: {{{}}}
    score: {{}}
"""
FEW = "train: 16, validation: 8, test: 8"
SMALL = {"train": 24, "validation": 8, "test": 8, "image_size": 32}
TINY_VIT = {"img_size": 64, "depth": 2}


def set_up(root, data, train="variants: [Swap], epochs: 1"):
    workspace = create_workspace(root)
    workspace.params.write_text(PARAMS.format(data, train))
    return workspace, load_params(workspace).experiments["x"]


def save_timm(folder, labels):
    folder.mkdir(parents=True)
    torch.manual_seed(0)
    network = timm.create_model("test_vit", num_classes=len(labels), **TINY_VIT)
    config = {"architecture": "test_vit", "num_classes": len(labels), "label_names": labels}
    config |= {"model_args": TINY_VIT, "pretrained_cfg": network.pretrained_cfg}
    (folder / "config.json").write_text(json.dumps(config))
    save_file(network.state_dict(), folder / "model.safetensors")
    return network


def save_transformers(folder, kind):
    configs = {
        "vit": transformers.ViTConfig(
            image_size=32, patch_size=8, hidden_size=16, num_hidden_layers=2, num_attention_heads=2
        ),
        "resnet": transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 8], depths=[1, 1]),
    }
    network = transformers.AutoModelForImageClassification.from_config(configs[kind])
    network.save_pretrained(folder)
    processor = transformers.ViTImageProcessorPil(
        size={"height": 32, "width": 32}, image_std=[0.3] * 3
    )
    processor.save_pretrained(folder)
    return network


@pytest.fixture(scope="module")
def cured(tmp_path_factory):
    """A small ViT learns the colour of shapes whose background gives it away."""
    root = tmp_path_factory.mktemp("cured")
    data = "model: inputs/vit, plant: background, validation: 8, test: 48"
    train = (
        "variants: [Plain, Swap, Twin], seeds: [0, 1, 2], epochs: 6, lr: 0.001, schedule: cosine"
    )
    workspace, experiment = set_up(root, data, train)
    save_timm(root / "inputs/vit", ["other"])
    return workspace, *finish_here(root, experiment)


def test_plain_fine_tuning_takes_the_shortcut_and_a_swap_cures_it(cured):
    _, results, page = cured
    assert results.mean("Plain", "worst_group") < 0.3
    assert min(results.mean(x, "worst_group") for x in ("Swap", "Twin")) > 0.9
    words = {k: x["verdicts"]["shortcut"] for k, x in results.conclusions["models"].items()}
    assert (words["Plain"], words["Swap"]) == ("yes", "no")
    assert results.chosen == "Swap"
    gain = results.mean("Swap", "worst_group") - results.mean("Plain", "worst_group")
    assert results.conclusions["worst_group_less"]["Plain"]["Swap"]["mean"] == pytest.approx(gain)
    assert of_chosen(results)[0][:2] == ("Can the model answer without the evidence?", "no")
    for text in (
        "A shortcut is shown for Plain.",
        "worst group",
        "Swap less Twin",
        "blue, other background",
        "Twin (control)",
    ):
        assert text in re.sub(r"<[^>]*>", "", page)


@torch.no_grad()
def test_the_worst_group_is_the_least_accuracy_by_class_and_cue(cured):
    workspace, results, _ = cured
    runs = results.runs.query("split == 'test' and seed == 1").set_index("variant")
    for variant in ("Plain", "Swap"):
        model, test = sdc.load("x", variant, 1, workspace=workspace.root)
        right = pd.Series(model.logits(test.inputs).argmax(1) == test.label)
        groups = right.groupby([test.label.numpy(), np.arange(len(right)) % 2]).mean()
        assert runs.worst_group[variant] == pytest.approx(groups.min())
        assert runs.accuracy[variant] == pytest.approx(right.mean())


@pytest.mark.parametrize(("variant", "word"), [("Plain", "yes"), ("Swap", "no")])
def test_an_audit_of_the_export_agrees_with_the_study(cured, tmp_path, variant, word):
    workspace, results, _ = cured
    export(workspace, "x", variant, tmp_path / "model")
    [shards] = open_shards(workspace.root, load_params(workspace).experiments["x"])
    rows = shards.columns("test")
    for kind in ("pictures", "masks"):
        (tmp_path / "data" / kind).mkdir(parents=True)
    for number, picture in enumerate(rows["picture"]):
        cells = (rows["evidence"][number] > 0).reshape(4, 4)
        Image.fromarray(picture).save(tmp_path / f"data/pictures/{number}.png")
        Image.fromarray(cells.repeat(16, 0).repeat(16, 1)).save(
            tmp_path / f"data/masks/{number}.png"
        )
    sdc.audit(
        tmp_path / "model", tmp_path / "data", maps=["last"], sample=128, out=tmp_path / "out"
    )
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    [own] = results.runs.query("split == 'test' and seed == 0 and variant == @variant").shortcut
    assert summary["verdicts"]["shortcut"] == word
    assert summary["sizes"]["shortcut"]["mean"] == pytest.approx(own, abs=0.01)


def test_the_command_replaces_its_own_files_and_no_others(cured, tmp_path):
    workspace, folder = cured[0], tmp_path / "my model"
    write_files(folder, {"notes.txt": b"mine"})
    export(workspace, "x", "Plain", folder)
    plain = contents(folder, ".")
    said = command(workspace.root, "sdc", "export", "x", "Swap", str(folder), "--seed", "1")
    assert f"Wrote Swap (seed 1) to {folder}." in said
    changed = {str(k) for k, x in contents(folder, ".").items() if x != plain[k]}
    assert changed == {"model.safetensors", "sdc-export.json"}
    edit(folder / "config.json", "blue", "navy")
    before = contents(folder, ".")
    with pytest.raises(InputError, match=r"config\.json: is not as an export of ours left it"):
        export(workspace, "x", "Plain", folder)
    assert contents(folder, ".") == before
    with pytest.raises(InputError, match="is not as an export of ours left it"):
        export(workspace, "x", "Plain", workspace.root / "inputs/vit")
    with pytest.raises(InputError, match=r"notes\.txt: is a file"):
        export(workspace, "x", "Plain", folder / "notes.txt")
    with pytest.raises(InputError, match="Did you mean 'Swap'"):
        export(workspace, "x", "swap", tmp_path / "other")


def test_another_studys_models_cannot_be_exported(workspace, tmp_path):
    with pytest.raises(InputError, match="digits: the models of the mosaic study belong to no"):
        export(workspace, "digits", "SM-0", tmp_path / "model")


@pytest.mark.parametrize("kind", ["timm", "vit", "resnet"])
def test_its_library_loads_the_export_and_answers_alike(tmp_path, kind):
    size = ", image_size: 48" * (kind == "timm")
    train = "variants: [Attention, Gradient], epochs: 1"
    workspace, experiment = set_up(tmp_path, f"model: inputs/start, {FEW}{size}", train)
    start, out = tmp_path / "inputs/start", tmp_path / "out"
    save_timm(start, ["a", "b", "c"]) if kind == "timm" else save_transformers(start, kind)
    assert {x.status for x in train_here(tmp_path, experiment)} == {"ok"}
    export(workspace, "x", "Gradient", out)
    model, test = sdc.load("x", "Gradient", workspace=tmp_path)
    files = sorted((tmp_path / "data/masked-shapes/images").glob("*/*.png"))
    picture = Image.open(files[open_shards(tmp_path, experiment)[0].columns("test")["turn"][0]])
    if kind == "timm":
        network = timm.create_model(f"local-dir:{out}", pretrained=True).eval()
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
        logits, labels = network(transform(picture)[None]), network.pretrained_cfg["label_names"]
    else:
        network = transformers.AutoModelForImageClassification.from_pretrained(out)
        inputs = transformers.AutoImageProcessor.from_pretrained(out)(picture, return_tensors="pt")
        logits, labels = network(**inputs).logits, [*network.config.id2label.values()]
    assert labels == ["blue", "yellow"]
    assert_close(logits, model(test.inputs[:1]).prediction, atol=1e-3, rtol=1e-3)
    before, after = (load_file(x / "model.safetensors") for x in (start, out))
    kept = [x for x in before if before[x].shape == after[x].shape and "classifier" not in x]
    assert 0 < max((before[x] - after[x]).abs().max() for x in kept) < 1e-3


@pytest.mark.parametrize("labels", [["yellow", "green", "blue"], ["a", "b"]])
def test_a_head_is_kept_only_if_it_names_the_classes(tmp_path, labels):
    _, experiment = set_up(tmp_path, f"model: inputs/start, {FEW}")
    given = save_timm(tmp_path / "inputs/start", labels)
    shards = make_shards(tmp_path, experiment)
    task = plan_runs(experiment, shards.digest)[0].open_task(shards, CPU)
    first, second = (starting_model(task, seed, CPU).network for seed in (1, 2))
    assert first.pos_embed.equal(given.pos_embed)
    assert first.head.weight.equal(second.head.weight) == ("blue" in labels)
    if "blue" in labels:
        assert first.head.weight.equal(given.head.weight[[2, 0]])


def test_a_pickle_is_never_loaded(tmp_path):
    _, experiment = set_up(tmp_path, "model: inputs/start")
    network = save_timm(start := tmp_path / "inputs/start", ["a", "b"])
    torch.save(network.state_dict(), start / "pytorch_model.bin")
    (start / "model.safetensors").write_bytes(b"damaged")
    with pytest.raises(InputError, match=r"data\.model: inputs/start cannot be loaded"):
        make_shards(tmp_path, experiment)
    (start / "model.safetensors").unlink()
    with pytest.raises(InputError, match="Other weights are pickles"):
        make_shards(tmp_path, experiment)


@pytest.mark.parametrize("variant", ["Attention", "Gradient", "Swap"])
def test_an_examples_loss_is_the_same_on_any_worker(tmp_path, variant):
    experiment = from_preset("tour-guide", SMALL, variants=variant, seeds=0)
    shards = make_shards(tmp_path, experiment)
    task = plan_runs(experiment, shards.digest)[0].open_task(shards, CPU)
    model = starting_model(task, 0, CPU)

    def loss(part, random=True):
        rows = {name: x[part] for name, x in shards.columns("train").items()}
        return task.loss(model, task.collate("train", rows, random and np.random.default_rng(0)))

    assert_close(
        loss(slice(16)), torch.cat([loss(slice(5)), loss(slice(5, 16))]), atol=1e-4, rtol=1e-4
    )
    assert loss(slice(16)).mean() > loss(slice(16), None).mean() + 0.3


def test_a_sweep_of_masks_on_data_with_nothing_planted(tmp_path):
    data = SMALL | {"masks": [4, 12], "plant": "none"}
    experiment = from_preset("tour-guide", data, variants=["Swap", "Twin"], seeds=0, epochs=1)
    results, page = finish_here(tmp_path, experiment)
    assert {*results.runs.variant} == {"Swap", "Plain"}
    assert results.runs.worst_group.isna().all()
    assert "With no mask in validation, selection cannot see a shortcut." in page
    assert "With masks at 12, " in page


def test_a_plug_in_may_bring_a_loss_and_nothing_else(workspace):
    text = b"""import sdc
@sdc.register_loss("Mine")
def mine(model, inputs, label):
    return model(inputs).attention.square().sum((1, 2))
@sdc.register_mechanism("Other")
def other(scores, valid):
    return scores.softmax(-1)
"""
    write_files(workspace.root, {"plugins/mine.py": text})
    own = {"variants": ["Mine-Swap", "Other"], "plugins": "plugins/mine.py", "seeds": 0}
    shards = make_shards(workspace.root, experiment := from_preset("tour-guide", SMALL, **own))
    loss, mechanism = plan_runs(experiment, "", find_plugins(workspace, experiment))
    rehearse(loss, loss.plugin, shards)
    with pytest.raises(InputError, match="a plug-in can only bring a loss"):
        rehearse(mechanism, mechanism.plugin, shards)
