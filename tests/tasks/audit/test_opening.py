"""Examples in the forms that people have them, and what a model's inputs are made of."""

import copy
import csv
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import transformers
from PIL import Image
from torchvision import datasets, transforms

from sdc.tasks.audit.labels import in_models_terms
from sdc.tasks.audit.loading import load_model
from sdc.tasks.audit.model import Model
from sdc.tasks.audit.opening import open_queries
from sdc.tasks.audit.settings import Options
from sdc.tasks.audit.task import Request
from sdc.tasks.core.errors import InputError
from sdc.tasks.datasets.marked_texts import files
from text_models import CHAT, CPU, llava, network, tiny
from vision_models import Reader

TEXTS = [
    ' A "dull" plot, but fine acting.',
    "#1 in Köln;\nnot in Bonn",
    "[See] the cat, 1",
    "It is awful ",
]
SPANS = [[[4, 8], [20, 24]], [[6, 10]], [[0, 5]], [[6, 11]]]
TABLE = pd.DataFrame({"Review": TEXTS, "why": SPANS, "label": [0, 1, 1, 0], "text": "other"})
COLUMNS = {"text": "review", "evidence": "why"}
QUOTED = TABLE.assign(why=[["dull", "fine"], "Köln", "[See]", "awful"])


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.csv", TABLE.to_csv),
        ("a.csv", lambda x: QUOTED.to_csv(x, sep=";", index=False, encoding="utf-8-sig")),
        ("a.tsv", lambda x: TABLE.to_csv(x, sep="\t", encoding="utf-16", quoting=csv.QUOTE_ALL)),
        ("a.parquet", TABLE.to_parquet),
        ("a.jsonl", lambda x: QUOTED.to_json(x, orient="records", lines=True)),
    ],
)
def test_texts_in_any_table(tmp_path, name, save):
    save(file := tmp_path / name)
    found = [files.open_texts(file, COLUMNS), files.in_memory(TABLE, COLUMNS)]
    if file.suffix == ".parquet":
        found.append(files.in_memory(pd.read_parquet(file), COLUMNS))
    for own in found:
        assert [(x.text, [*map(list, x.spans)], int(x.label)) for x in own.texts] == [
            *zip(TEXTS, SPANS, TABLE.label, strict=True)
        ]
    with pytest.raises(InputError, match=r"it has .*why.*--columns"):
        files.open_texts(file)
    with pytest.raises(InputError, match=r"unknown column 'whys'\. Did you mean 'why'"):
        files.open_texts(file, COLUMNS | {"evidence": "whys"})


def test_a_space_after_each_comma_is_no_part_of_a_text(tmp_path):
    (file := tmp_path / "a.csv").write_text("id, text, evidence\n" + '1, It is, "[3, 5]"\n' * 4)
    assert [(x.text, x.spans) for x in files.open_texts(file).texts] == [("It is", [(3, 5)])] * 4


def test_a_part_of_a_large_file_is_the_part_that_all_of_it_would_give(tmp_path, monkeypatch):
    rows = [{"text": f"a b{n}", "evidence": "a"} for n in range(200)]
    (file := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    whole = files.open_texts(file).cut(5)
    monkeypatch.setattr(files, "CHECKED", 10)
    assert files.open_texts(file, most=5).texts == whole.texts
    file.write_text(
        "\n".join(json.dumps(x | {"evidence": "az"[n % 9 > 0]}) for n, x in enumerate(rows))
    )
    assert [int(x.text[3:]) % 9 for x in files.open_texts(file, most=5).texts] == [0] * 5


def test_json_lines_larger_than_the_memory_are_streamed(tmp_path):
    line = json.dumps({"text": "😀 a word", "evidence": "a", "other": "x" * 50_000}) + "\n"
    with (file := tmp_path / "a.jsonl").open("w") as stream:
        stream.writelines([line] * 6000)  # 300 MB
    script = (
        "import pathlib, resource, psutil, sys\n"
        "from sdc.tasks.datasets.marked_texts.files import open_texts\n"
        "resource.setrlimit(resource.RLIMIT_AS, [psutil.Process().memory_info().vms + 10**8] * 2)\n"
        "print(len(open_texts(pathlib.Path(sys.argv[1]), most=8).texts))"
    )
    done = subprocess.run([sys.executable, "-c", script, file], capture_output=True, text=True)
    file.unlink()
    assert (done.stdout, done.stderr) == ("8\n", "")


def opened(model, data, groups=None, **options):
    return open_queries(model, data, Request(Options(**options), groups=groups))


def answers(queries):
    assert queries.answered.all()
    return [next(queries.batches([n])).target.classes.item() for n in range(len(queries.lengths))]


def test_labels_as_digits_or_in_any_case_are_the_models_classes():
    model = tiny("BERT")
    for labels in (["0", "1", 1, "0"], ["negative", "positive", "POSITIVE", "Negative "]):
        queries = opened(model, TABLE.assign(label=labels), columns="text=Review, evidence=why")
        assert answers(queries) == [0, 1, 1, 0]
        assert len({*queries.examples.columns["label"]}) == 2


@pytest.mark.parametrize(
    ("labels", "names", "count", "given", "expected"),
    [
        (["1", "2"], ["2", "1", "3"], 3, {}, ["1", "2"]),  # the model's own names come first
        (["0", "1"], [], 2, {"are_folders": True}, [0, 1]),
        (["0", "1"], [], 1000, {"are_folders": True}, ["0", "1"]),
        (["A", "a"], [], None, {}, ["A", "a"]),
        ([0, 1], ["dog", "cat"], 2, {"classes": ["cat", "dog"]}, ["cat", "dog"]),
        ([0, 1], [], 1000, {"classes": ["cat", "dog"]}, ["cat", "dog"]),
        ([0, 1], ["LABEL_0", "LABEL_1"], 2, {"classes": ["neg", "pos"]}, [0, 1]),
    ],
)
def test_a_number_is_the_models_class_only_where_it_can_be(labels, names, count, given, expected):
    model = Model(name="", module=torch.nn.Identity(), classes=names)
    assert in_models_terms(labels, model, count, **given)[0] == expected


def test_a_parquet_file_of_hugging_faces_names_its_classes(tmp_path):
    about = {"info": {"features": {"label": {"names": ["positive", "negative"]}}}}
    table = pa.Table.from_pandas(TABLE).replace_schema_metadata({"huggingface": json.dumps(about)})
    pq.write_table(table, file := tmp_path / "a.parquet")
    assert answers(opened(tiny("BERT"), file, columns="text=review,evidence=why")) == [1, 0, 0, 1]


def test_texts_take_their_groups_by_order_or_by_id():
    rows = [{"id": k, "text": f"{k} b c", "evidence": "b" * (k != "q")} for k in "pqrst"]
    for groups in ([1, 2, 3, 1, 3], {"p": "x", "r": "y", "s": "x", "t": "y"}):
        assert opened(tiny("BERT"), rows, groups).examples.groups.tolist() == [0, 1, 0, 1]


class Features:
    """It behaves as a data set of Hugging Face's does, where we use one."""

    def __init__(self, rows, **features):
        self.rows, self.features = rows, features

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index]

    def remove_columns(self, names):
        return [{k: x for k, x in row.items() if k not in names} for row in self.rows]


def test_pictures_as_an_image_folder_or_a_data_set_with_named_classes(tmp_path):
    rows = []
    for n in range(4):
        picture = np.random.default_rng(n).integers(256, size=(32, 48, 3), dtype=np.uint8)
        mask = np.kron(np.eye(24)[n].reshape(4, 6), np.full((8, 8), 255)).astype(np.uint8)
        rows.append({"img": Image.fromarray(picture), "seg": Image.fromarray(mask), "y": n // 2})
        for key, name in (("img", f"photos/{('cat', 'dog')[n // 2]}"), ("seg", "masks")):
            (tmp_path / name).mkdir(parents=True, exist_ok=True)
            rows[-1][key].save(tmp_path / name / f"{n}.png")
    model = load_model(Reader(), CPU, transforms.ToTensor())
    kinds = {"img": type("Image", (), {})(), "y": type("ClassLabel", (), {"names": ["a", "b"]})}
    folder = datasets.ImageFolder(tmp_path / "photos")
    for queries in (
        opened(model, folder, masks=os.fspath(tmp_path / "masks")),
        opened(model, Features(rows, **kinds), columns="image=img,mask=seg,label=y"),
    ):
        assert answers(queries) == [0, 0, 1, 1]
        assert [queries.examples.evidence(n).on((4, 6)).argmax() for n in range(4)] == [0, 1, 2, 3]
    with pytest.raises(InputError, match="has no evidence"):
        opened(model, folder)
    with pytest.raises(InputError, match=r"has no image, but img, seg, y.*--columns image=NAME"):
        opened(model, rows)
    with pytest.raises(InputError, match=r"has the keys train\. Give one split"):
        opened(model, {"train": rows})


def test_a_chat_template_is_given_a_fixed_date_which_is_recorded():
    dated, rows = '{{ strftime_now("%Y %m") }}' + CHAT, TABLE.assign(question="What?")
    (module, tokenizer), (seeing, processor) = network("Llama"), llava()
    tokenizer.chat_template = processor.chat_template = dated
    for model, data, options in (
        (
            load_model(module, CPU, processor=tokenizer),
            rows,
            {"columns": "text=review,evidence=why"},
        ),
        (load_model(seeing, CPU, processor=processor, takes="pictures"), "shapes", {"examples": 4}),
    ):
        queries = opened(model, data, **options)
        assert "2025 01<s>" in tokenizer.decode(next(queries.batches([0])).tokens["input_ids"][0])
        assert queries.about["date"] == "2025-01-01"


def test_the_callers_processor_is_left_as_it_was():
    module, processor = llava()
    processor.image_processor = transformers.Idefics3ImageProcessor(do_image_splitting=True)
    before = copy.deepcopy(processor.to_dict())
    assert not load_model(
        module, CPU, processor=processor, takes="pictures"
    ).processor.image_processor.do_image_splitting
    assert processor.image_processor.do_image_splitting
    assert processor.to_dict() == before


@pytest.mark.parametrize(("name", "revision"), [("./gone", None), ("lab/gone", "0" * 16)])
def test_a_moved_folder_is_not_looked_for_on_the_hub(monkeypatch, name, revision):
    monkeypatch.setattr("sdc.tasks.core.hub.hf_hub_download", lambda *_, **__: pytest.fail("hub"))
    with pytest.raises(InputError, match="Has it been moved"):
        load_model(name, CPU, revision=revision)
