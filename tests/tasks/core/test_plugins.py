import shutil
from dataclasses import replace

import pytest
import torch

import sdc
from sdc.tasks.core.errors import InputError
from sdc.tasks.core.workspace import Workspace
from sdc.tasks.params.load import prepare_params
from sdc.tasks.params.plugins import find_plugins
from sdc.tasks.training.plan import plan_runs
from sdc.tasks.training.rehearsal import rehearse
from support import (
    TINY_PARAMS,
    code_blocks,
    make_experiment,
    make_shards,
    report_here,
    score_here,
    stage_here,
    train_here,
    write_files,
)

MANUAL = "\n\n".join(code_blocks("your-mechanism.md", "python"))
LEARNED = """
@sdc.register_mechanism("Learned")
class Learned(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(()))

    def forward(self, scores, valid):
        return (self.scale * scores).softmax(-1) if scores.max() < 1e9 else valid
"""


def mechanism(body, name="Mine"):
    return (
        f'import sdc\n@sdc.register_mechanism("{name}")\ndef mine(z, valid):\n    return {body}\n'
    )


def with_plugins(root, source="gaussians", variants=("Mine-0",), settings=(), **files):
    files = {f"plugins/{name}.py": text.encode() for name, text in files.items()}
    write_files(root, files)
    return make_experiment(source, variants=list(variants), plugins=list(files), **dict(settings))


@pytest.mark.parametrize(
    ("source", "settings"), [("gaussians", {}), ("digits", {"shared_backgrounds": 9, "refills": 2})]
)
def test_the_manuals_parts_pass_the_checks_and_learn(tmp_path, source, settings):
    variants = ["Sharp-2", "Peaked-2", "Linear", "Learned-2"]
    settings = {**settings, "epochs": 12, "lr": 0.02}
    experiment = with_plugins(tmp_path, source, variants, settings, mine=MANUAL + LEARNED)
    shards = make_shards(tmp_path, experiment)
    for run in plan_runs(experiment, "", find_plugins(Workspace(tmp_path), experiment)):
        rehearse(run, run.plugin, shards)
    for record in train_here(tmp_path, experiment):
        assert record.curve[-1]["train_loss"] < record.curve[0]["train_loss"] - 0.03
    about = score_here(tmp_path, experiment).about["variants"]
    assert "plugins/mine.py (“Softmax at a quarter" in about["Sharp-2"]["about"]


def test_a_copy_of_softmax_learns_what_softmax_does(tmp_path):
    experiment = with_plugins(tmp_path, variants=["SM-2", "Mine-2"], mine=mechanism("z.softmax(1)"))
    ours, theirs = (record.curve[-1] for record in train_here(tmp_path, experiment))
    assert theirs == pytest.approx(ours, abs=1e-4)


def test_an_edit_changes_the_keys_of_its_own_variants_alone(tmp_path):
    def keys(**files):
        experiment = with_plugins(tmp_path, variants=["SM-0", "Mine-0", "Other-0"], **files)
        plugins = find_plugins(Workspace(tmp_path), experiment)
        return [run.key for run in plan_runs(experiment, "", plugins)]

    other = mechanism("z.softmax(-1)", "Other")
    before, after = (keys(mine=mechanism(f"({x} * z).softmax(-1)"), other=other) for x in (2, 3))
    assert [x == y for x, y in zip(before, after, strict=True)] == [True, False, True]
    assert before[0] == plan_runs(make_experiment(), "")[0].key


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "\nimport absent",
            r"plugins/mine\.py, line 2: ModuleNotFoundError: No module named 'absent'",
        ),
        ("x = 1\ndef f(:", "line 2: SyntaxError"),
        ("raise SystemExit(3)", "line 1: SystemExit: 3"),
        ("x = 1", "registers nothing"),
        (mechanism("z.sigmoid()"), "Mine: the weights must sum to 1 over the last axis"),
        (mechanism("z.softmax(0)"), "must sum to 1 over the last axis"),
        (mechanism("z / z.sum(-1, keepdim=True)"), "has a negative weight"),
        (mechanism("z.relu() / z.relu().sum(-1, keepdim=True)"), "is not finite"),
        (mechanism("z.softmax(-1)[:, None]"), r"must have shape \[39, 5\], not \[39, 1, 5\]"),
        (mechanism("None"), "must be a tensor, not NoneType"),
        (mechanism("softmax(z)"), "line 4: Mine: NameError"),
        (mechanism("z", "SM"), "the name SM is taken by a built-in method"),
        (mechanism("z", "../a"), "line 2: give a name"),
        (mechanism("z") * 2, "the mechanism Mine is registered twice"),
        (mechanism("z", "Minor"), "--set .*unknown method 'Mine'. Did you mean 'Minor'"),
    ],
)
def test_a_broken_file_is_named_before_anything_starts(tmp_path, text, message):
    write_files(tmp_path, {"params.yaml": TINY_PARAMS.encode(), "plugins/mine.py": text.encode()})
    edit = "experiments.tiny.train={plugins: plugins/mine.py, variants: Mine-0}"
    with pytest.raises(InputError, match=message):
        prepare_params(Workspace(tmp_path), overrides=[edit])
    assert (tmp_path / "params.yaml").read_text() == TINY_PARAMS


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("mine.py", "Save and name it as plugins/mine.py"),
        ("plugins/../mine.py", "read only from plugins/"),
        ("plugins/mien.py", "no such file.*Did you mean 'mine.py'"),
    ],
)
def test_a_file_in_the_wrong_place(tmp_path, path, message):
    write_files(tmp_path, {"mine.py": b"", "plugins/mine.py": b""})
    with pytest.raises(InputError, match=message):
        find_plugins(Workspace(tmp_path), make_experiment(plugins=path))


@pytest.mark.parametrize(
    ("variant", "old", "new", "message"),
    [
        ("Peaked-0", "amax(-1)", "amax(-1, keepdim=True)", r"the loss.*\[13\], not \[13, 13\]"),
        ("Peaked-0", "return loss - ", "return (-loss).log() - ", "the loss is not finite"),
        (
            "Peaked-0",
            "return loss - ",
            "return (0 * loss).sqrt() - ",
            "the gradient of .* is not finite",
        ),
        ("Linear", "if attention is None", "if True", "ignores its `attention` argument"),
        ("Linear", ".mT.softmax(-1)", ".mT.softmax(1)", "must sum to 1"),
        ("Linear", "dtype=torch.bool", "", "valid must be a tensor of booleans"),
        ("Linear", "Linear(size, 1)", "Linear(5, 1)", r"line \d+: Linear: RuntimeError: mat1"),
        ("Linear", "sdc.AttentionModel", "torch.nn.Module", "must subclass sdc.AttentionModel"),
        ("Learned-0", ".softmax(-1) if", ".softmax(-1)[:1] if", r"shape \[13, 9\], not \[1, 9\]"),
    ],
)
def test_a_broken_part_is_named_before_ray_starts(tmp_path, variant, old, new, message):
    experiment = with_plugins(
        tmp_path, variants=[variant], mine=(MANUAL + LEARNED).replace(old, new)
    )
    make_shards(tmp_path, experiment)
    with pytest.raises(InputError, match=message):
        stage_here(tmp_path, "train", experiment)


def test_outside_the_pipeline_a_plugin_is_plain_python():
    names = {}
    exec(mechanism("z.softmax(-1)"), names)
    assert names["mine"](torch.zeros(2), None).tolist() == [0.5, 0.5]
    assert "register_mechanism" in dir(sdc)


@pytest.mark.parametrize(
    "line",
    [
        "from helper import SCALE",
        "import helper as h; SCALE = h.SCALE",
        "from .helper import SCALE",
        "from . import helper; SCALE = helper.SCALE",
        "import plugins.helper; SCALE = plugins.helper.SCALE",
        "import tools.deep; SCALE = tools.deep.SCALE",
    ],
)
def test_a_plugin_carries_its_neighbours(tmp_path, line):
    def carried(scale):
        others = {"helper.py": f"SCALE = {scale}", "tools/deep.py": "from helper import SCALE"}
        write_files(tmp_path / "plugins", {k: x.encode() for k, x in others.items()})
        experiment = with_plugins(tmp_path, mine=f"{line}\n{mechanism('SCALE')}")
        [run] = plan_runs(experiment, "", find_plugins(Workspace(tmp_path), experiment))
        return run

    runs = [carried(2), carried(3), carried("3  # a comment")]
    shutil.rmtree(tmp_path / "plugins")
    assert [run.plugin.load()["Mine"].mechanism(0, 0) for run in runs] == [2, 3, 3]
    assert runs[0].key != runs[1].key == runs[2].key


def test_a_neighbour_may_be_a_plugin_and_never_hides_an_installed_package(tmp_path):
    mine = f"import entmax\nfrom other import mine as theirs\n{mechanism('entmax.sparsemax(z)')}"
    files = {"mine": mine, "other": mechanism("z", "Other"), "entmax": mechanism("z", "Third")}
    found = find_plugins(Workspace(tmp_path), with_plugins(tmp_path, **files))["Mine-0"].load()
    assert [*found] == ["Mine"]
    assert found["Mine"].mechanism(torch.tensor([0.0, 9]), None).tolist() == [0, 1]


def test_a_fault_in_a_neighbour_is_named(tmp_path):
    write_files(tmp_path, {"plugins/helper.py": b"\n1 / 0"})
    with pytest.raises(InputError, match=r"plugins/helper\.py, line 2: ZeroDivisionError"):
        find_plugins(Workspace(tmp_path), with_plugins(tmp_path, mine="import helper"))


TEMPERED = """
import sdc, torch
@sdc.register_mechanism("Mine")
class Mine(torch.nn.Module):
    def __init__(self, temperature=1, *, signed=False):
        super().__init__()
        self.temperature = temperature

    def forward(self, scores, valid):
        return (scores / self.temperature).softmax(-1)
"""


def test_a_list_of_values_is_searched_on_validation_and_a_sweep_reuses_its_runs(tmp_path):
    settings = {"parameters": {"temperature": [1e12, 0.5]}, "epochs": 30, "lr": 0.02}
    searched = with_plugins(tmp_path, "line", ["SM-0", "Mine-0"], settings, mine=TEMPERED)
    _, flat, sharp = records = train_here(tmp_path, searched)
    assert flat.curve[-1]["validation_mass"] == pytest.approx(1 / 9, abs=1e-3)
    assert sharp.curve[-1]["validation_accuracy"] > flat.curve[-1]["validation_accuracy"]
    runs = score_here(tmp_path, searched).runs.query("variant == 'Mine-0'")
    assert {*runs["parameters.temperature"]} == {0.5}
    assert "The search for temperature" in report_here(tmp_path, searched)
    swept = replace(searched, train=replace(searched.train, sweep="temperature"))
    assert [x.key for x in train_here(tmp_path, swept)] == [x.key for x in records]
    assert [*score_here(tmp_path, swept).summary][1:] == [
        f"Mine-0(temperature={x})" for x in (1e12, 0.5)
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("train.parameters.temprature=2", "parameters.temprature: .*Did you mean 'temperature'"),
        ("train.parameters.temperature=hot", "should be a number, like its default, not 'hot'"),
        ("train.parameters.signed=1", "should be true or false"),
        ("train.parameters.temperature=.nan", "finite numbers"),
        ("train.parameters.temperature=[[1]]", "finite numbers"),
        ("train.parameters.temperature={a: 1}", "finite numbers"),
        ("train.parameters.temperature=[1, 1.0]", "parameters.temperature: 1.0 is listed twice"),
        ("train.parameters=[1]", "parameters: should be a valid dict"),
        ("train.sweep=temperature", "must be in train.parameters"),
        ("train={parameters: {signed: [true]}, sweep: signed}", "takes numbers"),
        ("train={variants: SM-0, parameters: {temperature: 1}, sweep: temperature}", "none of"),
        ("train.variants=Needy", "Needy declares scale without a default"),
        ("score.names={Mine: Ours}", "names.Mine: unknown variant"),
        ("score.names={Mine-0: SM-0}", "another variant is called 'SM-0'"),
        ("score.names={Mine-0: 3}", "should be a valid string"),
    ],
)
def test_a_wrong_parameter_or_name_is_refused(tmp_path, change, message):
    text = f"{TEMPERED}\nsdc.register_loss('Needy')(lambda model, inputs, label, scale: 0)"
    write_files(tmp_path, {"params.yaml": TINY_PARAMS.encode(), "plugins/mine.py": text.encode()})
    edits = ["train={plugins: plugins/mine.py, variants: [SM-0, Mine-0]}", change]
    with pytest.raises(InputError, match=message):
        prepare_params(Workspace(tmp_path), overrides=[f"experiments.tiny.{x}" for x in edits])
