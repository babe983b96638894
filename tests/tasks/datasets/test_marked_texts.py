import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdc.tasks.core.errors import InputError
from sdc.tasks.datasets.marked_texts import generated
from sdc.tasks.datasets.marked_texts.files import in_memory, open_texts
from sdc.tasks.datasets.marked_texts.words import find_words
from text_models import PASSAGES

QUOTED = [{"text": text, "evidence": quotation} for text, quotation in PASSAGES.values()]
EXPECTED = [[x["evidence"]] for x in QUOTED]


def evidence(found):
    return [[x.text[start:end] for start, end in x.spans] for x in found.texts]


def counted(count):
    """With offsets, in the units that `count` gives."""
    ends = ((x["text"], x["text"].index(x["evidence"]), len(x["evidence"])) for x in QUOTED)
    return [{"text": x, "evidence": [count(x[:n]), count(x[: n + size])]} for x, n, size in ends]


def test_words_in_any_script():
    text = "Anna's 3.5 km, well-known 黑豹 सुबह 👩‍🔬!"
    words = ["Anna's", "3.5", "km", ",", "well", "-", "known", "黑", "豹", "सुबह", "👩‍🔬", "!"]
    assert [text[start:end] for start, end in find_words(text)] == words


@given(
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n", None]),
    st.sampled_from([str, str.title]),
    st.sampled_from(["quoted", "pair", "pairs", "named"]),
    st.booleans(),
)
def test_a_file_as_people_save_it(tmp_path_factory, encoding, between, case, form, escaped):
    rows = []
    for row, quoted in zip(counted(len), QUOTED, strict=True):
        start, end = pair = row["evidence"]
        forms = {"quoted": quoted["evidence"], "pair": pair, "pairs": [pair]}
        own = forms.get(form, [{"start": start, "end": end}])
        rows.append({case("text"): row["text"] + "\u2028", case("evidence"): own, "note": None})
    lines = [json.dumps(x, ensure_ascii=escaped) for x in rows]
    file = tmp_path_factory.mktemp("texts") / "own.jsonl"
    file.write_bytes(
        (between.join(lines) if between else json.dumps(rows, indent=1)).encode(encoding)
    )
    assert evidence(open_texts(file)) == EXPECTED


def test_a_quotation_that_occurs_twice_or_never_is_counted():
    text = "The party saw Art and art, in the  Café and the hall."
    quotations = [
        "art",
        unicodedata.normalize("NFD", "the café"),
        "par",
        "and",
        "kitchen",
        "the",
        [],
    ]
    found = in_memory([*QUOTED, *({"text": text, "evidence": x} for x in quotations)])
    assert [x.spans for x in found.texts[5:]] == [[(22, 25)], [(30, 39)], [(4, 7)]]
    assert found.notes == [
        "Left out 2 examples whose quoted evidence occurs more than once; give its offsets. "
        "The first is record 9.",
        "Left out 1 example whose quoted evidence is not in the text. The first is record 10.",
        "Left out 1 example with no evidence. The first is record 12.",
    ]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (counted(lambda x: len(x.encode())), "count bytes"),
        (counted(lambda x: len(x.encode("utf-16-le")) // 2), "UTF-16"),
        (
            [x | {"evidence": [x["evidence"][0], x["evidence"][1] - 1]} for x in counted(len)],
            "include the end",
        ),
        (
            [x | {"evidence": [x["evidence"][0] + 1, x["evidence"][1]]} for x in counted(len)],
            "from 1",
        ),
        (
            [x | {"text": unicodedata.normalize("NFD", x["text"])} for x in counted(len)],
            "an accent",
        ),
        ([{"text": "One\r\nthe cat sat", "evidence": [8, 11]}] * 4, "line break"),
        ([{"text": "Where is the cat today", "evidence": [3, 4]}] * 4, "count words"),
        ([{"text": "a b", "evidence": [2, 9]}] * 4, r"record 1: the evidence \[2, 9\] is no span"),
        ([{"text": "a b", "evidence": 1}] * 4, "a quotation or"),
        ([{"sentence": "a b", "evidence": "a"}] * 4, "it has sentence, evidence"),
        ([x | {"labels": 1} for x in QUOTED], "'labels'"),
        ([x | {"label": [0, 1]} for x in QUOTED], "a name or a class's number"),
        ([x | {"answers": ["a"]} for x in QUOTED], "'answers'"),
        ([{"text": "a \ud83d", "evidence": "a"}] * 4, "surrogate"),
        ([{"text": "a" * 1_000_001, "evidence": "a"}] * 4, "over the limit"),
        (QUOTED[:3], "3 usable example"),
    ],
)
def test_what_would_be_misread_is_refused(rows, cause):
    with pytest.raises(InputError, match=cause):
        in_memory(rows)


def test_one_damaged_line_does_not_refuse_the_set(tmp_path):
    (file := tmp_path / "own.jsonl").write_text("\n".join(map(json.dumps, QUOTED))[:-5])
    found = open_texts(file)
    assert evidence(found) == EXPECTED[:4]
    assert "line 5: damaged JSON" in found.notes[0]


def test_squad_and_its_rows(tmp_path):
    asked = [
        {"id": n, "question": "?", "answers": [{"text": "b", "answer_start": start}] * bool(start)}
        for n, start in enumerate([2, 6, 0])
    ]
    paragraphs = [{"context": x, "qas": asked} for x in ("a b c b", "c b a b")]
    (file := tmp_path / "squad.json").write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))
    found = open_texts(file)
    assert [x.spans for x in found.texts] == [[(2, 3)], [(6, 7)]] * 2
    assert found.groups.tolist() == [0, 0, 1, 1]
    assert "2 examples with no evidence" in found.notes[0]
    rows = [{"context": "a b c b", "answers": {"text": ["b"], "answer_start": [6]}}] * 4
    assert in_memory(rows).texts[0].spans == [(6, 7)]


def test_hotpot(tmp_path):
    context = [["A", ["One.", " Two."]], ["B", ["Two."]]]
    row = {"question": "?", "answer": "yes", "context": context}
    facts = [[["A", 1], ["B", 0]]] * 4 + [[["A", 1], ["B", 7]]]
    (file := tmp_path / "hotpot.json").write_text(
        json.dumps([row | {"supporting_facts": x} for x in facts])
    )
    found = open_texts(file)
    assert found.texts[0].text == "A: One. Two.\n\nB: Two."
    assert [x.spans for x in found.texts] == [[(7, 12), (17, 21)]] * 4


def test_reviews(tmp_path):
    pairs = ["A bad film.<br />Dull.", "A good film.<br />Not dull.", "See it", "Never see it"]
    pairs += ["It is fine", "It is awful"]
    rows = [f"{('Negative', 'Positive')[n % 2]};{x};{n // 2}" for n, x in enumerate(pairs)]
    (file := tmp_path / "pairs.csv").write_text(
        "\n".join(["Pairs", "sentiment;text;Batch_ID", *rows])
    )
    found = open_texts(file)
    assert evidence(found) == [["bad"], ["good", "Not"], ["Never"], ["fine"], ["awful"]]
    assert found.groups.tolist() == [0, 0, 1, 2, 2]
    assert (found.texts[0].label, found.texts[0].foil) == ("negative", "positive")


def test_real_sets(real_data):
    hotpot = open_texts(real_data / "hotpotqa/hotpotqa_100.json")
    assert len(hotpot.texts) == 100
    assert "superhero roles" in "".join(evidence(hotpot)[0])
    assert evidence(open_texts(real_data / "cad-imdb/dev_paired.tsv"))[0][:2] == [
        "bad",
        "Implausible",
    ]


def test_generated_evidence_is_what_the_answer_needs():
    for found in (generated.ioi(200), generated.induction(200)):
        assert evidence(found) == [[x.answer] for x in found.texts]
    assert all(x.text.count(x.foil) >= 2 for x in generated.ioi(200).texts)
    for x in generated.induction(200).texts:
        assert x.text[: x.spans[0][0]].split()[-1] == x.text.split()[-1]
    needles = generated.needle(None, [200, 400], lambda x: len(x.split()))
    assert evidence(needles) == [[f"{x.lead} {x.answer}."] for x in needles.texts]
    assert len({(*x.columns.values(),) for x in needles.texts}) == 10
    for x in needles.texts:
        assert 0 <= x.columns["length"] - generated.AROUND - len(x.text.split()) < 7
        assert -6 < 100 * x.spans[0][0] / len(x.text) - int(x.columns["depth"].split()[0]) < 23
