import io
import json

import numpy as np
import pandas as pd
import pytest

import sdc
from sdc.flows.score_file import score_files
from sdc.tasks.core.errors import InputError
from sdc.tasks.datasets import maps as files
from sdc.tasks.datasets.maps import spreadsheet
from sdc.tasks.datasets.maps.axes import parse_axes
from sdc.tasks.datasets.maps.examples import FileOptions
from support import command

HEADER = (
    "model,attention_0,attention_1,attention_2,evidence_0,evidence_1,evidence_2,label,prediction"
)
CSV = f"{HEADER}\né,0.5,0.25,0.25,1,0,0,1,1\nb,0.2,0.8,,0.5,0,,0,1\né,1,2,1,0,0,0,2,2\n"
ROWS = pd.DataFrame(
    {
        "model": ["é", "b", "é"],
        "attention": [[0.5, 0.25, 0.25], [0.2, 0.8], [1, 2, 1]],
        "evidence": [[1, 0, 0], [0.5, 0], [0, 0, 0]],
        "label": [1, 0, 2],
        "prediction": [1, 1, 2],
    }
)
JSONL = ROWS.to_json(orient="records", lines=True)


@pytest.fixture
def score(tmp_path, capsys):
    def score(name, content=None, by=("model",), **reading):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        score_files([tmp_path / name], None, FileOptions(**reading), None, by, in_json=True)
        return json.loads(capsys.readouterr().out)

    return score


def assert_right(found):
    expected = {
        "n": 3,
        "excluded": 1,
        "accuracy": 2 / 3,
        "ft": 0.5,
        "mass": 0.3,
        "ft_chance": 7 / 24,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    groups = [(x["by"], x["n"], x["ft"]) for x in found["groups"]]
    assert groups == [({"model": "é"}, 2, 1), ({"model": "b"}, 1, 0)]


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace(",", "\t"),
        CSV.replace(",", " , "),
        CSV.replace("é", "e\u0301", 1),
        CSV.replace(",", ";").replace(".", ","),
        "sep=;\n" + CSV.replace(",", ";"),
        CSV.replace("0.5", '"0,5"').replace("0.25", "25%").replace("0.2,0.8", '"0,2","0,8"'),
        "My maps, run 3\n,,,\n" + CSV.replace("\n", ",,\n,,,\n\n"),
        CSV.replace(HEADER, HEADER.upper().replace("_", " ")),
        CSV.replace("_2", "_3").replace("_1", "_2").replace("_0", "_1"),
        CSV.replace(",1,0,0,1,1", ",TRUE,FALSE,false,1.0,1"),
        CSV.replace("\nb,", f"\n{HEADER}\nb,"),
        "\n".join(",".join(line.split(",")[::-1]) for line in CSV.splitlines()),
    ],
)
def test_a_csv_as_people_save_it(score, text):
    assert_right(score("maps.CSV", text))


def test_the_other_formats(score, tmp_path):
    assert_right(
        score("maps.jsonl", "\ufeff" + JSONL.replace("\n", "\r\n\n").replace("model", "Model"))
    )
    ROWS.to_parquet(tmp_path / "lists.parquet", row_group_size=2)
    assert_right(score("lists.parquet"))
    (tmp_path / "maps.csv").write_text(CSV)
    wide = pd.read_csv(tmp_path / "maps.csv")
    wide.to_parquet(tmp_path / "wide.parquet")
    assert_right(score("wide.parquet"))
    arrays = {name: wide.filter(like=name).to_numpy() for name in ("attention", "evidence")}
    others = {name: ROWS[name].tolist() for name in ("model", "label", "prediction")}
    np.savez(tmp_path / "maps.npz", valid=np.isfinite(arrays["attention"]), **arrays, **others)
    assert_right(score("maps.npz"))


PLAIN = pd.DataFrame(
    {"attention": [[0.7, 0.2, 0.1], [0.4, 0.6]], "evidence": [[1.0, 0.0, 0.0], [0.0, 1.0]]}
)
WIDE = pd.concat([PLAIN[x].apply(pd.Series).add_prefix(f"{x}_") for x in PLAIN], axis=1)
R_NAMES = [f'"{array}.{n}"' for array in PLAIN for n in (1, 2, 3)]
R_ROWS = [
    ['"1"', *["0.7", "0.2", "0.1", "TRUE", "FALSE", "FALSE"]],
    ['"2"', "0.4", "0.6", "NA", "0", "1", "NA"],
]


def savetxt(delimiter):
    header = delimiter.join(WIDE.columns)
    np.savetxt(stream := io.StringIO(), WIDE, delimiter=delimiter, header=header, footer="run 3")
    return stream.getvalue()


def by_r(separator, corner=()):
    return "\n".join(map(separator.join, [[*corner, *R_NAMES], *R_ROWS]))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lists.csv", PLAIN.to_csv()),
        ("arrays.csv", PLAIN.map(np.array).to_csv(sep=";")),
        ("scalars.csv", PLAIN.map(lambda x: [*np.float32(x)]).to_csv()),
        ("tensors.csv", PLAIN.map(lambda x: f"tensor({x}, device='cuda:0')").to_csv()),
        ("vectors.csv", PLAIN.map(lambda x: f"c{tuple(x)}").to_csv()),
        ("wide.csv", WIDE.to_csv(na_rep="NaN")),
        ("wide.jsonl", WIDE.to_json(orient="records", lines=True)),
        ("wide.parquet", WIDE.fillna(9).assign(valid=[[1, 1, 1], [1, 1, 0]]).to_parquet()),
        ("valid.csv", WIDE.fillna(9).assign(Valid=[[True] * 3, [True, True, False]]).to_csv()),
        ("nulls.jsonl", PLAIN.map(lambda x: [*x, None]).to_json(orient="records", lines=True)),
        ("savetxt.csv", savetxt(",")),
        ("savetxt.txt", savetxt(" ")),
        ("write.csv", by_r(",", ['""'])),
        ("write.tsv", by_r("\t")),
        ("write.txt", by_r(" ")),
    ],
    ids=lambda x: x if isinstance(x, str) and len(x) < 20 else "",
)
def test_tables_as_pandas_numpy_and_r_write_them(score, name, content):
    found = score(name, content, by=())
    assert [found[x] for x in ("n", "ft", "mass", "ft_chance")] == pytest.approx(
        [2, 1, 0.65, 5 / 12]
    )


LONG = PLAIN.explode([*PLAIN]).astype(float).reset_index(names="id")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.parquet", LONG.to_parquet(), "a row for each token"),
        ("a.csv", LONG.to_csv(), "a row for each token"),
        ("a.jsonl", LONG.to_json(orient="records", lines=True), "a row for each token"),
        ("a.csv", WIDE.assign(label=[0, 1], prediction=[0.1, 0.9]).to_csv(), "0.1 is no class"),
        ("a.csv", WIDE.assign(label=[0, 1], prediction_0=[1, 0]).to_csv(), "one column `pred"),
        ("a.csv", WIDE.assign(label="tensor(1)", prediction="tensor([1])").to_csv(), "one class"),
        (
            "a.jsonl",
            PLAIN.assign(label=[[1, 0]] * 2, prediction=[[1.0, 0.0]] * 2).to_json(
                orient="records", lines=True
            ),
            r"line 1: the label is \[1, 0\]. Give one class",
        ),
        (
            "a.csv",
            pd.concat([WIDE] * 5).assign(label="cat", prediction="LABEL_0").to_csv(),
            "no prediction, such as 'LABEL_0', is ever a label",
        ),
        ("a.csv", WIDE.assign(valid=[True, False]).to_csv(), "attention has 3 .*valid has 1"),
        ("a.csv", WIDE.assign(attention=1).to_csv(), "both attention and numbered columns"),
        ("a.csv", PLAIN.map(lambda x: np.ones(2000)).to_csv(), "line 2: attention: was cut short"),
        ("a.csv", (-WIDE).to_csv(), "--sign positive"),
    ],
    ids=lambda x: x if isinstance(x, str) and len(x) < 30 else "",
)
def test_what_could_be_misread_is_refused(score, name, content, message):
    with pytest.raises(InputError, match=message):
        score(name, content, by=())


def test_a_square_array_needs_its_axes(score, tmp_path):
    cam, mask = np.array([[0.1, 0.2], [0.1, 0.6]]), np.array([[1, 0], [0, 1]])
    np.savez(tmp_path / "a.npz", attention=cam, evidence=mask)
    for call in (lambda: score("a.npz", by=()), lambda: sdc.score(cam, mask)):
        with pytest.raises(InputError, match='`axes="h w"` or `axes="n s"`'):
            call()
    for axes, ft in (("h w", 1), ("n s", 0.5)):
        assert score("a.npz", by=(), axes=parse_axes(axes))["ft"] == ft
        assert sdc.score(cam, mask, axes=axes)["ft"] == ft


def test_empty_labels_give_no_accuracy_and_a_model_may_be_called_mean(score):
    found = score("a.csv", HEADER + "\na,1,0,,1,0,,,1" * 2 + "\nmean,0.5,0.5,,1,0,,,1")
    assert (found["n"], "accuracy" in found) == (3, False)


def test_the_tenth_column_follows_the_ninth(score):
    order = sorted(range(11), key=str)
    header = [f"attention_{x}" for x in order] + [f"evidence_{x}" for x in range(11)]
    row = [int(x == 10) for x in (*order, *range(11))]
    assert score("a.csv", f"{','.join(header)}\n{str(row)[1:-1]}", by=())["ft"] == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "t\n" + CSV.replace("0.8", "-0.8"), r"a\.csv, line 4: attention_1 is -0\.8"),
        ("a.csv", CSV.replace("0.8", "NaN"), "line 3: attention_1 is nan"),
        ("a.csv", CSV.replace(",0.5,0,,", ",1.5,0,,"), "line 3: evidence_0 is 1.5"),
        ("a.csv", CSV.replace("0.8", "#DIV/0!"), "line 3: attention_1: '#DIV/0!' is not a number"),
        ("a.csv", CSV.replace("0.2,0.8,", "0.2,,0.8"), "line 3: attention_1: is empty"),
        (
            "a.csv",
            CSV.replace("0.8,", "0.8,1"),
            "line 3: attention has 3 values, and evidence has 2",
        ),
        ("a.csv", CSV.replace("0.8", "0,8"), "line 3: has more cells than the header"),
        ("a.csv", CSV.replace("0.8", '"0,8"'), "0,8 has a ',', and earlier numbers have a '.'"),
        ("a.csv", f'{HEADER}\na,"1,250",3,4,1,0,0,1,1', "1,250 may have decimals or thousands"),
        ("a.csv", CSV.replace("evidence_1", "other"), "the column evidence_1 is missing"),
        ("a.csv", CSV.replace("evidence_1", "Evidence 0"), "has the column evidence_0 twice"),
        ("a.csv", CSV.replace("model", "models"), "unknown column 'model'. Did you mean 'models'"),
        ("a.csv", CSV.replace(",2,2\n", ",2,\n"), "line 4: the prediction is missing"),
        ("a.csv", CSV.replace(",2,2\n", ",cat,Cat\n"), "differ only in letter case"),
        ("a.csv", f"{HEADER}\na,1,3,4,1,0,0,cat,1", "not of one kind"),
        ("a.csv", CSV.replace(",0,1\n", ",Cat.,cat\n"), "line 3: 'Cat.' and 'cat' differ only"),
        ("a.csv", CSV.replace("0.8", '"1,250.5"'), "has a thousands separator"),
        ("a.csv", CSV + "Average,0.57,1,1,0.5,0,0,1,1", "line 5: is a total of the rows above"),
        ("a.csv", HEADER, "has a header, but no rows"),
        ("a.csv", "", "is a header with attention_0"),
        ("a.csv", f"Zoë\n{CSV}".encode("latin-1"), "Save it as UTF-8"),
        ("a.jsonl", "\n" + JSONL.replace("0.8", "null"), r"line 3: attention\[1\] is nan"),
        ("a.jsonl", JSONL.replace("0.8", '"x"'), r'line 2: attention\[1\] is "x"'),
        (
            "a.jsonl",
            JSONL.replace("[0.2,0.8]", "[[0.2],[0.8]]"),
            "line 2: attention is a list of lists",
        ),
        ("a.jsonl", JSONL[:-9], "line 3: not JSON"),
        ("a.jsonl", JSONL.replace("evidence", "mask"), "line 1: unknown column 'evidence'"),
        ("a.jsonl", "", "has no rows"),
        ("a.parquet", CSV, r"a\.parquet: damaged"),
        ("a.npz", CSV, r"a\.npz: damaged"),
        ("a.xlsx", CSV, r"must end in one of \.parquet"),
        ("a.csv", None, "no such file"),
    ],
)
def test_bad_input_names_its_place(score, name, content, message):
    with pytest.raises(InputError, match=message):
        score(name, content)


def test_a_pickle_is_never_loaded(score, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    np.savez(tmp_path / "a.npz", attention=np.array([Trap()]), evidence=[1])
    with pytest.raises(InputError, match="pickled objects"):
        score("a.npz", by=())
    assert not (tmp_path / "sprung").exists()


def test_the_limits(score, tmp_path, monkeypatch):
    ROWS.to_parquet(tmp_path / "a.parquet")
    for module in (files, spreadsheet):
        monkeypatch.setattr(module, "MAX_VALUES", 7)
    for name, content in {"a.csv": CSV, "a.jsonl": JSONL, "a.parquet": None}.items():
        with pytest.raises(InputError, match="more than the limit"):
            score(name, content)
    np.savez_compressed(tmp_path / "a.npz", attention=np.zeros(9999), evidence=np.zeros(9999))
    monkeypatch.setattr(files, "MAX_BYTES", 9999)
    with pytest.raises(InputError, match="larger than the limit"):
        score("a.npz")


def test_the_command_outside_a_workspace(tmp_path):
    (tmp_path / "a.csv").write_text(CSV.replace("\nb,", "\n[red]\x1b,"))
    lines = [
        x.split() for x in command(tmp_path, "sdc", "score", "a.csv", "--by", "model").splitlines()
    ]
    assert ["all", "3", "1", "66.7", "50.0", "29.2", "30.0"] in [line[:7] for line in lines]
    assert [r"'[red]\x1b'", "1"] in [line[:2] for line in lines]
    assert "unknown column" in command(tmp_path, "sdc", "score", "a.csv", "--by", "x", status=2)
