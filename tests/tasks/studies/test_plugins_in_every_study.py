"""One file's mechanism and losses, and a whole model, in each study's smallest preset."""

import pytest

from sdc.tasks.core.errors import InputError
from sdc.tasks.core.workspace import Workspace
from sdc.tasks.params.plugins import find_plugins
from sdc.tasks.training.plan import plan_runs
from sdc.tasks.training.rehearsal import rehearse
from support import (
    code_blocks,
    from_preset,
    make_shards,
    report_here,
    score_here,
    train_here,
    write_files,
)

MECHANISM = code_blocks("workbench.md", "python")[0].replace("breakpoint()", "")
LOSS = """
@sdc.register_loss("Peaked")
def peaked(model, inputs, label, weight):
    return weight * model(inputs).attention.square().flatten(1).sum(1) + 7
"""
OVER_SEGMENTS = """
@sdc.register_model("Whole")
class Whole(sdc.AttentionModel):
    def __init__(self, a, hidden=3):
        super().__init__()
        self.body = torch.nn.Linear({size}, hidden)
        self.focus, self.classify = torch.nn.Linear(hidden, 1), torch.nn.Linear(hidden, {classes})

    def encode(self, x):
        return self.body({segments}), {valid}

    def decode(self, encoded, attention=None):
        features, valid = encoded
        scores = self.focus(features).mT
        valid = torch.ones_like(scores, dtype=torch.bool) if valid is None else valid[:, None]
        if attention is None:
            attention = scores.masked_fill(~valid, -torch.inf).softmax(-1)
        return sdc.Output(self.classify(attention @ features)[:, 0], attention, valid)
"""
SUBCLASS = """
@sdc.register_model("Whole")
class Whole(sdc.{}):
    def __init__(self, architecture, hidden=3):
        super().__init__(architecture)
        self.body = torch.nn.Linear(1, hidden)
"""


def over_segments(size, segments, classes="a.classes", valid=None):
    return OVER_SEGMENTS.format(size=size, segments=segments, classes=classes, valid=valid)


# The variant that a mechanism builds on, a plug-in's name on it, and a whole model.
STUDIES = {
    "mosaic": ("SM-0", "Tempered", over_segments(2, "x.each()")),
    "captioning": ("SM", "Tempered", SUBCLASS.format("Captioner")),
    "change": ("TAB-unsupervised", "Tempered-TAB-unsupervised", SUBCLASS.format("ChangeCaptioner")),
    "vqa": (
        "GCN-aligned",
        "Tempered",
        over_segments(
            1, "x.objects.sum(-1, keepdim=True) / 50", "a.answers", "x.objects[..., 0] != 0"
        ),
    ),
    "capsules": (
        "AA-Caps",
        "Tempered",
        over_segments(
            17 * 17, "x[..., 0].unfold(1, 17, 2).unfold(2, 17, 2).flatten(3).flatten(1, 2)"
        ),
    ),
    "pooling": (None, None, over_segments("a.channels", "x.flatten(2).mT")),
}


def experiment_with(root, study, variants, text, **train):
    write_files(root, {"plugins/mine.py": text.encode()})
    data = {"train": 40, "validation": 20, "test": 20}
    train = {"variants": variants, "plugins": "plugins/mine.py", "seeds": 0, "epochs": 2, **train}
    return from_preset(f"tour-{study}", data, **train, batch_size=20)


def rehearse_all(root, experiment):
    shards = make_shards(root, experiment)
    for run in plan_runs(experiment, "", find_plugins(Workspace(root), experiment)):
        if run.plugin:
            rehearse(run, run.plugin, shards)


@pytest.mark.parametrize("study", STUDIES)
def test_each_kind_of_part_trains_and_is_judged(tmp_path, study):
    base, tempered, model = STUDIES[study]
    variants = [*filter(None, (base, tempered)), "Peaked", "Whole"]
    parameters = {"temperature": [1, 0.1], "weight": 0.0, "hidden": 5}
    settings = {"parameters": parameters, "sweep": "temperature" if base else None}
    settings |= {"attention_weight": 0} if study == "change" else {}
    experiment = experiment_with(tmp_path, study, variants, MECHANISM + LOSS + model, **settings)
    rehearse_all(tmp_path, experiment)
    records = train_here(tmp_path, experiment)
    assert {record.status for record in records} == {"ok"}
    *others, peaked, whole = records
    assert peaked.curve[-1]["train_loss"] == pytest.approx(7)
    [file] = tmp_path.glob(f"runs/x/{whole.folder}/*.safetensors")
    assert b'body.bias":{"dtype":"F32","shape":[5]' in file.read_bytes()
    if base:
        own, same, cold = (x.curve[-1]["validation_loss"] for x in others)
        assert same == pytest.approx(own, rel=1e-3)
        assert cold != same
    results = score_here(tmp_path, experiment)
    assert all(results.mean(x.variant, "loss") > 0 for x in records)
    assert "plugins/mine.py" in str(results.about["variants"]["Whole"])
    assert "Whole" in report_here(tmp_path, experiment)


@pytest.mark.parametrize(
    ("study", "variant", "message"),
    [
        ("pooling", "Tempered", "Att-NetVLAD has no softmax over segments"),
        ("capsules", "Tempered-CapsNet", "CapsNet has no softmax over segments"),
        ("change", "Tempered-MHSA", "MHSA has no softmax over segments"),
        ("captioning", "Whole", "must subclass sdc.Captioner"),
    ],
)
def test_a_part_that_a_model_cannot_hold_is_refused(tmp_path, study, variant, message):
    text = MECHANISM + over_segments(2, "x", classes=2)
    with pytest.raises(InputError, match=message):
        rehearse_all(tmp_path, experiment_with(tmp_path, study, [variant], text))
