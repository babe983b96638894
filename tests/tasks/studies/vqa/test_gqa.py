import json
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import sdc
from sdc.models.shared.words import UNKNOWN
from sdc.tasks.core.errors import InputError
from sdc.tasks.params.load import prepare_params
from sdc.tasks.studies.vqa.data.language import read_vectors
from sdc.tasks.studies.vqa.figures import answer
from sdc.tasks.studies.vqa.scoring import conclude
from sdc.tasks.studies.vqa.training import VqaTask, evidence_of, gather
from sdc.tasks.training.learner import Learner
from sdc.tasks.training.plan import plan_runs
from support import CPU, finish_here, from_preset, make_shards, run_here, train_here, write_files

TINY = {"width": 8, "epochs": 1, "seeds": 0, "variants": "GAT-aligned"}
needs_parser = pytest.mark.skipif(
    not find_spec("en_core_web_sm"), reason="python -m spacy download en_core_web_sm"
)


def graph(colour="red", relation="on"):
    cup = {
        "name": "cup",
        "attributes": [colour],
        "x": 10,
        "w": 30,
        "relations": [{"name": relation, "object": "2"}],
    }
    return {"width": 100, "height": 50, "objects": {"1": cup, "2": {"name": "Coffee table"}}}


def question(image, answer="red", text="What color is the cup?"):
    steps = [
        {"operation": "select", "argument": "table (2,7)"},
        {"operation": "filter", "argument": "not(brown)"},
    ]
    return {"imageId": image, "question": text, "answer": answer, "semantic": steps}


def official(**changes):
    return {
        "train_sceneGraphs": {f"t{n}": graph() for n in range(3)},
        "train_balanced_questions": {f"q{n}": question(f"t{n % 3}") for n in range(6)},
        "val_sceneGraphs": {f"v{n}": graph("teal", "under") for n in range(2)},
        "val_balanced_questions": {
            f"r{n}": question(f"v{n}", "teal", "What hue?") for n in range(2)
        },
    } | changes


def experiment(root, documents, data=(), **train):
    write_files(
        root / "own",
        {
            f"{k}.json": x if isinstance(x, bytes) else json.dumps(x).encode()
            for k, x in documents.items()
        },
    )
    return from_preset("gqa-paper", {"path": "own", "parser": None, **dict(data)}, **TINY | train)


def open_learner(root, experiment):
    shards = make_shards(root, experiment)
    [run] = plan_runs(experiment, shards.digest)
    return Learner(run, VqaTask(run, shards, CPU), CPU)


def test_what_training_lacks_is_unknown_no_edge_or_wrong(tmp_path):
    own = open_learner(tmp_path, experiment(tmp_path, official()))
    shards = own.task.shards
    assert [*map(shards.size, shards.splits)] == [6, 1, 1]
    trained, batch = (own.task.collate(x, shards.row(x, 0)) for x in ("train", "test"))
    spelled = [[shards.info.words[x] for x in item] for item in trained.inputs.objects[0]]
    assert spelled == [["red", "cup"], ["coffee", "table"]]
    assert trained.inputs.boxes[0, 0].tolist() == pytest.approx([0.1, 0, 0.3, 0])
    assert trained.inputs.relations.tolist() == [[[0, 0, 1]]]
    assert batch.inputs.relations.tolist() == [[[-1, -1, -1]]]
    assert batch.inputs.tokens[0, 1] == batch.inputs.objects[0, 0, 0] == UNKNOWN
    judged = own.task.judge(batch, own.model(batch.inputs))
    assert (judged.correct.item(), judged.loss.item(), judged.evidence.tolist()) == (
        0,
        0,
        [[[0, 1]]],
    )
    assert (
        "1 test question has an answer that training lacks, and counts as wrong."
        in shards.info.notes
    )


def test_what_is_missing_is_counted(tmp_path):
    graphs = {"t0": graph(), "t1": {"objects": {}}}
    del graphs["t0"]["objects"]["2"]
    own = experiment(tmp_path, official(train_sceneGraphs=graphs))
    assert {
        "1 relation leads to a missing object, and was dropped.",
        "2 questions have an empty scene graph, and were left out.",
        "2 questions have no scene graph, and were left out.",
        "4 questions need an object that the scene graph lacks.",
    } < {*make_shards(tmp_path, own).info.notes}
    assert [x.status for x in train_here(tmp_path, own)] == ["ok"]


@pytest.mark.parametrize(
    ("questions", "message"),
    [
        ({"q": question("gone")}, "none of its 1 questions has an imageId with objects"),
        ({"q": {"imageId": "t0", "question": "Why?"}}, r"questions\.json: q\.answer: is missing"),
        ({"q": question("t0", text=" ")}, r"q\.question"),
        ({"q": question("t0", text="a " * 101)}, "question q is over the limit of 100 tokens"),
        ([question("t0")], "should be one JSON object"),
        (b'{"q": {"imageId": ', "damaged JSON after 0 records"),
    ],
)
def test_a_fault_is_named(tmp_path, questions, message):
    with pytest.raises(InputError, match=message):
        make_shards(tmp_path, experiment(tmp_path, official(train_balanced_questions=questions)))


def test_a_missing_parser_gives_its_command_before_any_work(workspace):
    before = workspace.params.read_text()
    with pytest.raises(InputError, match="python -m spacy download xx_absent_sm"):
        prepare_params(
            workspace, ["vqa-shapes"], ["experiments.vqa-shapes.data.parser=xx_absent_sm"]
        )
    assert workspace.params.read_text() == before


def test_glove_vectors_start_the_words(tmp_path):
    write_files(
        tmp_path, {"inputs/v.txt": b"3 2\r\ncup 1.0 -1.0\r\n\r\n. . . 0.5 0.5\r\nred 1.0 1.0 \r\n"}
    )
    own = open_learner(tmp_path, experiment(tmp_path, official(), {"vectors": "inputs/v.txt"}))
    assert own.model.words.weight[own.task.info.words.index("cup")].tolist() == [1, -1]
    for line in (b"red 1.0", b"red 1.0 2.0 3.0", b"red nan 1.0", b"red 1,0 2,0"):
        (tmp_path / "v.txt").write_bytes(b"cup 1.0 2.0\n" + line)
        with pytest.raises(InputError, match="line 2: expected a word and 2 finite numbers"):
            read_vectors(tmp_path / "v.txt", ["", "", "", "red"])


@needs_parser
def test_gqa_paper_cut_down_on_the_real_files(tmp_path, real_data):
    own = from_preset("gqa-paper", {"path": str(real_data / "gqa")}, **TINY)
    finish_here(tmp_path, own)
    shards = make_shards(tmp_path, own)
    assert "5 questions have no scene graph, and were left out." in shards.info.notes
    rows = (shards.row(x, n) for x in shards.splits for n in range(shards.size(x)))
    [row] = [x for x in rows if x["id"] == b"123159"]
    ids = [*json.loads((real_data / "gqa/sceneGraphs.json").read_text())["2410046"]["objects"]]
    assert {ids[x] for x in np.flatnonzero(evidence_of(row))} == {"227345", "227344"}
    assert row["hops"] == 2
    [words], [arcs] = (
        np.array(shards.info.words)[gather(row, shards).tokens],
        gather(row, shards).arcs,
    )
    assert ("woman", "this") in [(words[head], words[token]) for head, _, token in arcs]


def test_a_question_about_the_whole_scene_has_no_evidence(real_data):
    from sdc.tasks.datasets.documents import check_tree
    from sdc.tasks.studies.vqa.data.records import Record, condense

    file = real_data / "gqa/questions.json"
    assert (
        condense("", check_tree(json.loads(file.read_text())["08223573"], Record, file)).needed
        == ()
    )


def test_the_curriculum_holds_back_longer_questions(tmp_path):
    data = {"train": 72, "validation": 8, "test": 8}
    own = open_learner(tmp_path, from_preset("vqa-shapes", data, **TINY))
    batch = own.task.collate("train", own.task.shards.columns("train"))
    whole = own.task.loss(own.model, batch)
    for phase in (0, 1):
        torch.testing.assert_close(
            own.task.loss(own.model, batch, phase), whole * (batch.evidence.hops <= phase + 1)
        )


def test_the_contrasts_are_paired_by_seed():
    def runs(gcn, gat, **columns):
        own = {"GCN-fusion": [0.4, 0.5, 0.6], "GAT-fusion": [0.6, 0.5, 0.4]}
        own |= {
            "GCN-aligned": np.add(own["GCN-fusion"], gcn),
            "GAT-aligned": np.add(own["GAT-fusion"], gat),
        }
        table = pd.DataFrame(own).reset_index(names="seed")
        return table.melt("seed", var_name="variant", value_name="accuracy").assign(**columns)

    hops = pd.concat(
        runs(*gains, hops=hops, id=n)
        for hops, gains, count in ((1, (0.3, 0.1), 99), (3, (0.1, 0.1), 99), (5, (0, 0), 2))
        for n in range(count)
    )
    claims = conclude(runs([0.29, 0.3, 0.31], 0.1, split="test"), {"hops": hops}, None)["claims"]
    found = claims["encoders"]["GCN's gain less GAT's"]
    assert (found["mean"], found["high"]) == pytest.approx((0.2, 0.2 + 4.30265 * 0.01 / 3**0.5))
    assert [(round(x["mean"], 6), x["verdict"]) for x in claims["hops"].values()] == [
        (-0.2, "lower"),
        (0, None),
    ]
    alone = conclude(runs(0.3, 0.1, split="test").query("seed == 0"), {}, None)
    assert answer(SimpleNamespace(conclusions=alone), "encoders").startswith("Untested")


def test_any_mechanism_aligns_a_users_own_included(workspace):
    (workspace.root / "plugins/mine.py").write_text(
        "import sdc\n@sdc.register_mechanism('Cold')\ndef cold(scores, valid):\n"
        "    return (9 * scores).masked_fill(~valid, -1e9).softmax(-1)\n"
    )
    workspace.params.write_text("""\
sources: {shape-questions: {}}
experiments:
  x:
    study: vqa
    data: {path: data/shape-questions, format: drawn, parser: null, train: 64, validation: 8, test: 300}
    train: {variants: [GCN-aligned, Uniform-GCN-aligned, Cold-GCN-aligned], plugins: plugins/mine.py, epochs: 1, width: 8}
    score: {}
""")  # noqa: E501
    run_here(workspace)
    runs = pd.read_parquet(workspace.results("x") / "runs.parquet").query("split == 'test'")
    soft, flat, cold = runs.spread
    assert cold < soft < flat == pytest.approx(1)
    assert sdc.load("x", workspace=workspace.root).test.evidence.shape == (300, 1, 6)
