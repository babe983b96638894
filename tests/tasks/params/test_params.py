import pytest

from sdc.flows.new_workspace import default_params
from sdc.tasks.core.errors import InputError
from sdc.tasks.core.workspace import Workspace
from sdc.tasks.datasets.sources import SOURCES
from sdc.tasks.params.load import load_params, prepare_params
from sdc.tasks.params.presets import load_presets
from support import TINY_PARAMS, write_files

TRAIN = "experiments.tiny.train"


@pytest.fixture
def tiny(tmp_path):
    (tmp_path / "workspace").mkdir()
    workspace = Workspace(tmp_path / "workspace")
    workspace.params.write_text(TINY_PARAMS)
    return workspace


def test_every_preset_is_sound_and_survives_being_saved(tiny, monkeypatch):
    # A preset is sound whether or not its parser is installed.
    monkeypatch.setattr("sdc.tasks.studies.vqa.settings.Data.check_installed", lambda _: None)
    names = list(load_presets())
    with pytest.raises(InputError, match="Give your data with --data FOLDER"):
        prepare_params(tiny, ["images"])
    for preset in load_presets().values():
        if not preset.source:
            (tiny.root / preset.experiment["data"]["path"]).mkdir(parents=True)
    params = prepare_params(tiny, names)
    assert set(names) >= {"gaussians", "gaussians-paper", "line", "digits", "mnist", "cifar"}
    assert set(params.sources) == set(SOURCES) - {"xquad", "reviews", "spoken-digits"}  # of audits
    assert load_params(tiny) == params


def test_the_default_experiments(tiny):
    tiny.params.write_text(default_params())
    assert list(load_params(tiny).experiments) == ["gaussians", "digits"]


def test_set_keeps_comments_and_other_lines(tiny):
    params = prepare_params(tiny, overrides=[f"{TRAIN}.seeds=[3,4]"])
    assert params.experiments["tiny"].train.seeds == (3, 4)
    assert tiny.params.read_text() == TINY_PARAMS.replace("[0, 1]", "[3, 4]")


@pytest.mark.parametrize(
    ("override", "name", "value"),
    [
        (f"{TRAIN}.lr=[1e-3, 2]", "lr", (0.001, 2.0)),
        (f"+{TRAIN}.focus_bias=false", "focus_bias", False),
        (f"params.yaml:{TRAIN}.variants=HA-1", "variants", ("HA-1",)),
        (f"~{TRAIN}.epochs", "epochs", 100),
        (f"{TRAIN}={{epochs: 2}}", "seeds", (0, 1)),
    ],
)
def test_the_forms_of_set(tiny, override, name, value):
    prepare_params(tiny, overrides=[override])
    assert getattr(load_params(tiny).experiments["tiny"].train, name) == value


@pytest.mark.parametrize("copy", ["twin: *base", "twin: {<<: *base}"])
@pytest.mark.parametrize("edited", ["tiny", "twin"])
def test_set_does_not_reach_through_an_alias(tiny, copy, edited):
    text = TINY_PARAMS.replace("tiny:", "tiny: &base").replace("compute", f"  {copy}\ncompute")
    tiny.params.write_text(text)
    prepare_params(tiny, overrides=[f"experiments.{edited}.train.epochs=9"])
    epochs = {name: x.train.epochs for name, x in load_params(tiny).experiments.items()}
    assert epochs == {"tiny": 6, "twin": 6, edited: 9}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        (f"{TRAIN}.epocs=3", r"--set .*train\.epocs: unknown key 'epocs'\. Did you mean 'epochs'"),
        (f"{TRAIN}.epochs=many", r"train\.epochs: should be a valid integer, not 'many'"),
        (f"{TRAIN}.epochs=true", "should be a valid integer, not True"),
        (f"{TRAIN}.epochs=0", "greater than or equal to 1"),
        (f"{TRAIN}.lr=[0.1,-1]", r"train\.lr\.1: should be greater than 0"),
        (f"{TRAIN}.lr=.nan", r"train\.lr: should be a finite number"),
        (f"{TRAIN}.seeds=[]", "the list is empty"),
        (f"{TRAIN}.seeds=[1,1]", "1 is listed twice"),
        (f"{TRAIN}.seeds=[0", "not valid YAML"),
        (f"{TRAIN}.variants=[spmax-2]", "unknown variant 'spmax-2'. Did you mean 'SpMax-2'"),
        (f"{TRAIN}.variants=[SM-3]", "a layer from 0 to 2"),
        (f"{TRAIN}.schedule=cosin", "Did you mean 'cosine'"),
        (f"{TRAIN}.epochs.x=1", "epochs has no keys"),
        (f"{TRAIN}.epochs", "expected KEY=VALUE"),
        (f"~{TRAIN}.variants", "the key 'variants' is missing"),
        ("experiments.tini.train.epochs=1", "unknown experiment 'tini'. Did you mean 'tiny'"),
        ("experiments.tiny.study=mosiac", "Did you mean 'mosaic'"),
        ("experiments.tiny.data.segments=100000", "less than or equal to 256"),
        ("experiments.tiny.data={segments: 200, train: 9000000}", "over the limit"),
        ("experiments.tiny.data.foreground=[1, '1']", "two or more classes, each once"),
        ("experiments.tiny.data.path=data/mnist", "add `mnist: {}` under sources"),
        ("experiments.tiny.data.path=params.yml", "no such file.*Did you mean 'params.yaml'"),
        ("experiments.tiny.data.path=.", "overlaps the pipeline's outputs"),
        ("experiments.tiny.data.segments=[3,1]", "segments: should be greater than or equal to 2"),
        ("experiments.tiny.data.noise=[1,1.0]", "1.0 is listed twice"),
        ("experiments.tiny.data.noise=[]", "a sweep is a list of 1 to 20 numbers"),
        ("experiments.tiny.data.noise=[null,1]", "a sweep is a list of 1 to 20 numbers"),
        ("experiments.tiny.data={noise: [1], seed: [1]}", "sweeps one setting, and noise is a"),
        ("experiments.tiny.data.image_size=8", "only where data.format is folder"),
        ("experiments.tiny.score.baseline=SM-2", "must be in train.variants.*Did you mean 'SM-0'"),
        ("sources.cifar={}", "unknown source 'cifar'. Did you mean 'cifar10'"),
        ("sources.gaussians.mirror=ftp://x", "mirror: .*should match"),
        ("compute.cpu=2", "Did you mean 'cpus'"),
        ("train.epochs=2", "unknown key 'train'"),
    ],
)
def test_a_bad_setting_is_named_and_nothing_is_saved(tiny, override, message):
    with pytest.raises(InputError, match=message):
        prepare_params(tiny, ["tiny", "digits"], ["compute.cpus=1", override])
    assert tiny.params.read_text() == TINY_PARAMS


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs", "Epochs", r"params\.yaml, line 7: experiments\.tiny\.train\.Epochs: .*'epochs'"),
        ("    study", "\tstudy", "line 5: not valid YAML"),
        ("compute: {}", "sources: {}", "line 9: not valid YAML.*duplicate key"),
        ("    score: {examples: 50}\n", "", "line 4: experiments.tiny: the key 'score' is missing"),
        ("{examples: 50}", "", "line 8: .*found nothing"),
        ("tiny:", "a b;c:", "a name is text"),
        ("1e-2", "'0,01'", "should be a valid number, not '0,01'"),
        (TINY_PARAMS, "", "expected the keys"),
        ("compute", "#" * 300_000, "larger than the limit"),
        (
            "mosaic",
            f"[&0 a, {', '.join(f'&{n + 1} [*{n}, *{n}]' for n in range(40))}]",
            "aliases pass",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named_with_its_line(tiny, old, new, message):
    tiny.params.write_text(TINY_PARAMS.replace(old, new))
    with pytest.raises(InputError, match=message):
        prepare_params(tiny)


def test_a_file_saved_on_windows(tiny):
    clean = load_params(tiny)
    tiny.params.write_bytes(TINY_PARAMS.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_params(tiny) == clean
    assert prepare_params(tiny, overrides=["compute.cpus=1"]) == load_params(tiny)
    tiny.params.write_bytes(TINY_PARAMS.encode("utf-16"))
    with pytest.raises(InputError, match="save it as UTF-8"):
        load_params(tiny)


def test_an_unknown_preset(tiny):
    with pytest.raises(InputError, match=r"preset 'cifra'\. Did you mean 'cifar'"):
        prepare_params(tiny, ["cifra"])


def test_data_drops_a_source_once_nothing_uses_it(tiny, tmp_path):
    own = write_files(tmp_path / "my data: é", {"file": b""})
    prepare_params(tiny, ["cifar", "cifar-paper"])
    assert "cifar10" in prepare_params(tiny, ["cifar"], data=own).sources
    assert "cifar10" not in prepare_params(tiny, ["cifar-paper"], data=own).sources
    prepare_params(tiny, ["tiny"], data=own)
    assert load_params(tiny).sources == {}
    assert load_params(tiny).experiments["cifar"].data.path == str(own)


def test_a_download_never_replaces_the_users_own_files(tiny):
    own = write_files(tiny.source("cifar10"), {"mine.tar.gz": b""})
    with pytest.raises(InputError, match=r"holds your own files.*--data data/cifar10"):
        prepare_params(tiny, ["cifar"])
    params = prepare_params(tiny, ["cifar"], data=own)
    assert (params.experiments["cifar"].data.path, list(params.sources)) == (
        "data/cifar10",
        ["gaussians"],
    )


@pytest.mark.parametrize(
    ("names", "message"), [([], "exactly one experiment"), (["cifar"], "--data .*no such file")]
)
def test_bad_uses_of_data(tiny, tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        prepare_params(tiny, names, data=tmp_path / "absent")
    assert tiny.params.read_text() == TINY_PARAMS
