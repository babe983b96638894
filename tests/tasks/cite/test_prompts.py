"""The forms that a prompt may take, and each kind of bad one."""

import numpy as np
import pandas as pd
import pytest

import sdc
from cited_prompts import ASKED, PASSAGES, write_lines
from sdc.tasks.cite.citing import open_prompts
from sdc.tasks.cite.prompter import Piece, Rendered
from sdc.tasks.cite.settings import Options
from sdc.tasks.cite.thinking import Reply, split_reply
from sdc.tasks.core.errors import InputError
from sdc.tasks.datasets.marked_texts.sourced import BadPrompt, find_sentences
from text_models import network

A, B, C = PASSAGES


def cite(family="Llama", **changes):
    module, tokenizer = network(family)
    return sdc.cite(module, tokenizer=tokenizer, **ASKED | changes)


def scores(found):
    return found["citations"].pivot(index="source", columns="statement")["score"].to_numpy()


@pytest.fixture(scope="module")
def plain():
    return cite()


def test_statements_have_offsets_in_the_answer_as_it_was_given(plain):
    found = cite(answer=(answer := f"\n {ASKED['answer']} "))
    assert found["answer"] == answer
    rows = found["statements"][["statement", "text", "start", "end"]].to_numpy().tolist()
    assert rows == [[0, "Mary did.", 2, 11], [1, "Tom went home.", 12, 26]]
    np.testing.assert_allclose(scores(found), scores(plain), atol=1e-5)
    assert found.to_frame()["source"].tolist() == scores(plain).argmax(0).tolist()


@pytest.mark.parametrize(
    "form",
    [
        {"sources": "\n\n".join(PASSAGES)},
        {"sources": np.array(PASSAGES)},
        {"sources": [{"text": x, "score": 1} for x in PASSAGES]},
        {"template": "{sources}\n\n{question}"},
        {"template": "<s>user: {sources}\n\n{question}</s>assistant:"},
        {"messages": [{"role": "user", "content": "{sources}\n\n{question}"}]},
        {"messages": [{"role": "user", "content": f"{A}\n\n{B}\n\n{C}\n\nWho got a book?"}]},
    ],
)
def test_every_form_of_one_prompt_gives_the_same_scores(form, plain):
    np.testing.assert_allclose(scores(cite(**form)), scores(plain), atol=1e-5)


def test_a_template_may_have_braces_and_the_question_first():
    template = 'Reply as {"a": 1}. {question} {sources}'
    found = cite(template=template, question="Who has {sources}?", method="deletion")
    literal = [{"role": "user", "content": 'Reply as {"a": 1}. {question} {sources}'}]
    same = cite(messages=literal, question="Who has {sources}?", method="deletion")
    np.testing.assert_allclose(scores(found), scores(same), atol=1e-5)
    assert np.isfinite(scores(cite("GPT-2", template="{question} {sources}"))).all()


def test_deleting_a_source_takes_its_separator_and_leaves_the_template():
    text = "[a b\n\nc] and (d)"
    rendered = Rendered(text, [Piece(x, x + 1, n) for n, x in enumerate((1, 3, 6, 14))], True)
    assert rendered.without({0}) == "[b\n\nc] and (d)"
    assert rendered.without({1}) == "[a c] and (d)"
    assert rendered.without({2, 3}) == "[a b] and ()"
    assert rendered.without({0, 1, 2, 3}) == "[] and ()"


def test_an_empty_source_keeps_its_number_and_changes_nothing(plain):
    found = cite(sources=["", A, " ", B, C, None])
    np.testing.assert_allclose(scores(found)[[1, 3, 4]], scores(plain), atol=1e-5)
    assert not scores(found)[[0, 2, 5]].any()
    assert found["citations"].query("source in (0, 2, 5)")["rank"].min() == 3


def test_copies_of_a_source_are_deleted_together():
    found = cite(sources=[B, A, B], method="deletion")
    alone = cite(sources=[A], method="deletion")
    fall = found["statements"]["log_probability"] - alone["statements"]["log_probability"]
    np.testing.assert_allclose(scores(found)[[0, 2]], [fall, fall], atol=1e-4)
    assert "repeats a source" in found["notes"][0]
    assert "one source" in alone["notes"][0]
    assert alone["citations"]["source"].tolist() == [0, 0]


def test_thinking_is_kept_apart_and_is_not_in_the_prompt_that_is_scored():
    found, other = (cite(answer=f"<think>{x}</think>\nMary did.") for x in (B, "Hm."))
    assert (found["answer"], found["thinking"]) == ("Mary did.", B)
    assert found["statements"]["text"].tolist() == ["Mary did."]
    np.testing.assert_array_equal(scores(found), scores(other))


def test_a_template_may_open_the_thinking():
    assert split_reply("A:<think>\n", "Hm.</think>\n\nNo.", True) == Reply(
        "No.", "Hm.", "</think>\n\n"
    )
    assert split_reply("A:<think>\n", "No.", False) == Reply("No.", "", "</think>\n\n")
    with pytest.raises(BadPrompt, match="Raise --max-new-tokens"):
        split_reply("A:<think>\n", "Hm, so", True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sources": [A, "So </s> ends."]}, "source 1 holds the special token </s>"),
        ({"question": "<s>?"}, "question holds the special token <s>"),
        ({"answer": "No.</s>"}, "answer holds the special token"),
        ({"answer": " "}, "its answer is empty"),
        ({"answer": "<think>Hm.</think>"}, "its answer is empty"),
        ({"answer": "<think>Hm."}, "ends before the thinking does"),
        ({"sources": []}, "no source that is not empty"),
        ({"sources": ["", " "]}, "no source that is not empty"),
        ({"sources": [A, [B]]}, "source 1 must be text"),
        ({"sources": None}, "needs `sources`"),
        ({"question": None}, "needs a `question` or `messages`"),
        ({"sources": [A] * 2001}, "over the limit of 2,000"),
        (
            {"sources": [A * 60, B]},
            r"tokens, and the model's window is 300\. No source is ever cut",
        ),
        ({"sources": [A * 60, B], "answer": None}, "window is 300"),
        ({"template": "{question}"}, "--template: must have {sources} once"),
        ({"messages": [{"role": "user", "content": A}]}, "stands 0 times in its messages"),
        ({"messages": [{"role": "assistant", "content": A}]}, "Give that one as the `answer`"),
        ({"family": "GPT-2", "messages": [{"role": "user", "content": A}]}, "no chat template"),
        ({"family": "BERT"}, "only a causal or an encoder-decoder"),
        ({"method": "block"}, "Did you mean 'blocks'"),
        ({"method": "heads"}, "needs the file that `sdc cite --fit` saves"),
        ({"check": -1}, "--check: must be a whole number from 0"),
        ({"data": [ASKED]}, "give either"),
    ],
)
def test_a_bad_prompt_gets_a_clear_message(changes, message):
    with pytest.raises(InputError, match=message):
        cite(**changes)


def test_sentences_are_found_in_lists_and_in_other_scripts():
    text = " Dr. Li left in 1990. 😀 Why?\n\n- one\n- two\n\n---\n\n他走了。她来了。"
    expected = ["Dr. Li left in 1990.", "😀 Why?", "- one", "- two\n\n---", "他走了。", "她来了。"]
    assert [text[start:end] for start, end in find_sentences(text)] == expected


def test_every_format_of_table_gives_the_same_prompts(tmp_path):
    rows = [ASKED | {"id": "a", "evidence": [1]}, ASKED | {"id": "b", "evidence": [0, 2]}]
    table = pd.DataFrame(rows).rename(columns={"sources": "Chunks"})
    table.to_csv(tmp_path / "p.csv", sep=";")
    table.to_parquet(tmp_path / "p.parquet")
    table.to_json(tmp_path / "p.json", orient="records", indent=1)
    for data in (table, *tmp_path.iterdir()):
        found = open_prompts(data, Options(columns="sources=chunks")).prompts
        expected = [("a", PASSAGES, [1]), ("b", PASSAGES, [0, 2])]
        assert [(x.id, x.sources, x.evidence) for x in found] == expected


def test_evidence_is_numbers_in_a_list_and_offsets_in_a_text():
    text = " ".join(PASSAGES)
    forms = [(PASSAGES, [0, 2]), (text, [0, 3]), (text, "a book"), (PASSAGES, ["a book", 2])]
    found = open_prompts([ASKED | {"sources": x, "evidence": y} for x, y in forms], Options())
    assert [x.evidence for x in found.prompts] == [[0, 2], [0], [1], [1, 2]]
    [fault] = open_prompts([ASKED, ASKED | {"evidence": ["1"]}], Options()).faults
    assert "may be a source's number or a quotation" in fault.cause


def test_squad_and_hotpot_are_read_as_they_are(real_data):
    for name in ("xquad/xquad.en.json", "xquad/xquad.zh.json", "hotpotqa/hotpotqa_100.json"):
        found = open_prompts(real_data / name, Options(examples=30))
        assert (len(found.prompts), found.faults) == (30, [])
        held = [x.answer in " ".join(x.sources[n] for n in x.evidence) for x in found.prompts]
        assert np.mean(held) > 0.8


def test_bad_records_are_counted_and_the_rest_go_on(tmp_path, plain):
    rows = [ASKED | {"id": "a"}, ASKED | {"id": "a"}, ASKED | {"evidence": [3]}, [1]]
    file = write_lines(tmp_path / "p.jsonl", [*rows, ASKED | {"sources": [A * 60]}, ASKED])
    file.write_text('{"question": "cut\n' + file.read_text())
    module, tokenizer = network("Llama")
    found = sdc.cite(module, tokenizer=tokenizer, data=file, check=0)
    assert (found["n"], found["left_out"]) == (2, 5)
    assert [x["place"] for x in found["faults"]] == [f"line {x}" for x in (1, 3, 4, 5, 6)]
    assert found["answers"]["id"].tolist() == ["a", "6"]
    np.testing.assert_allclose(found["citations"]["score"], [*plain["citations"]["score"]] * 2)
    with pytest.raises(InputError, match=r"p\.jsonl, line 1: it needs `sources`.*Did you mean"):
        sdc.cite(module, tokenizer=tokenizer, data=write_lines(file, [{"source": A}] * 2))
