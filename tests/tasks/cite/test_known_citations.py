"""A model whose true citations are known, and models that cannot have any."""

import json

import numpy as np
import pytest

import sdc
from cited_prompts import KINDS, TEMPLATE, facts, reader, saved_reader, untrained_reader, without
from sdc.tasks.cite.check import estimate_ratio, fall_of_first
from sdc.tasks.core.errors import InputError
from text_models import network

ROWS = facts(40)
EVIDENCE = [x["evidence"][0] for x in ROWS]


def cite(model, rows=ROWS, **options):
    return sdc.cite(model[0], tokenizer=model[1], data=rows, template=TEMPLATE, **options)


def fit(model, rows, **options):
    return sdc.fit_heads(model[0], rows, tokenizer=model[1], template=TEMPLATE, **options)


def test_a_reader_cites_the_fact_that_it_answers_from():
    found = cite(reader(), without(ROWS, "answer"))
    assert found["answers"]["answer"].tolist() == [x["answer"] for x in ROWS]
    assert found.to_frame()["source"].tolist() == EVIDENCE
    check, verdicts = found["check"], found["maps"]["blocks"]["verdicts"]
    assert (check["holds"], verdicts["points"], verdicts["learned"]) == ("yes", "yes", "yes")
    checked = found["citations"].dropna()
    assert check["prompts"] == checked["id"].nunique() == 32
    assert check["first"]["fall"]["mean"] == pytest.approx(
        checked.query("rank == 0")["fall"].mean()
    )
    assert check["random"]["fall"]["mean"] == pytest.approx(checked["fall"].mean())
    assert check["shared_words"]["share"]["mean"] == pytest.approx(1)  # the answer is copied


def test_an_invented_answer_has_no_support():
    def other(answer):
        own = next(x for x in KINDS.values() if answer in x)
        return own[own.index(answer) - 1]

    invented = [x | {"answer": other(x["answer"])} for x in ROWS[:8]]
    true, false = (
        cite(reader(), x, check=0)["statements"]["support"] for x in (ROWS[:8], invented)
    )
    assert false.max() == 0
    assert true.min() > 0.9


@pytest.mark.parametrize("is_generated", [False, True])
@pytest.mark.parametrize("family", [None, "Llama", "T5"])
def test_random_weights_have_learned_nothing_and_their_citations_do_not_hold(family, is_generated):
    model, rows = network(family) if family else untrained_reader(), ROWS[:16]
    found = cite(model, without(rows, *["answer"] * is_generated), max_new_tokens=3)
    assert found["check"]["holds"] == "no"
    assert found["maps"]["blocks"]["verdicts"]["learned"] in ("no", "unclear")


def test_fitted_heads_need_no_labels_and_the_wrong_ones_fail_the_check(tmp_path):
    file = tmp_path / "heads.json"
    fitted = fit(reader(), without(facts(60, 2), "answer", "evidence"), out=file)
    assert (fitted.prompts, fitted.agreement, fitted.heads[0][:2]) == (50, 1, (0, 1))
    found = cite(reader(), heads=file, rows=without(ROWS, "evidence"))
    assert (found.to_frame()["source"].tolist(), found["check"]["holds"]) == (EVIDENCE, "yes")
    stored = json.loads(file.read_text())
    stored["heads"] = [x | {"weight": -x["weight"]} for x in stored["heads"]]
    file.write_text(json.dumps(stored))
    assert cite(reader(), heads=file, rows=without(ROWS, "evidence"))["check"]["holds"] == "no"


def test_heads_belong_to_one_model_and_replace_no_other_file(tmp_path):
    folder, file = saved_reader(tmp_path / "reader"), tmp_path / "heads.json"
    fitted = fit((folder, None), ROWS[:6], out=file)
    assert (fitted.model, len(fitted.revision)) == ("reader", 16)
    assert cite(reader(), ROWS[:1], heads=file)["method"] == "heads"  # the same weights, in memory
    with pytest.raises(InputError, match=f"fitted for reader at revision {fitted.revision}, and"):
        cite(untrained_reader(), heads=file)
    stored = file.read_text()
    for old, new, message in [
        (fitted.revision, "another", "were fitted for"),
        ('"layer": 0', '"layer": 7', "has no head 7"),
        ('"head": ', '"head": 9', "has no head 0.9"),
        ('"weight": ', '"weight": "x", "y": ', r"heads\[0\]"),
        ("{", "[", "damaged JSON"),
    ]:
        file.write_text(stored.replace(old, new))
        with pytest.raises(InputError, match=message):
            cite((folder, None), ROWS[:1], heads=file)
    with pytest.raises(InputError, match="is not a file of heads, so it stays"):
        fit(reader(), ROWS, out=folder / "config.json")
    with pytest.raises(InputError, match="Fitting needs 4"):
        fit(reader(), ROWS[:3])


def test_sources_that_tie_share_the_first_place():
    scores, falls = np.array([[1, 3, 3], [0, 0, 0]]), np.array([[9, 2, 4], [3, 0, 6]])
    assert fall_of_first([scores], [falls]).tolist() == [3, 3]


def test_the_interval_of_a_share_covers_the_truth():
    random, covered = np.random.default_rng(0), 0
    for _ in range(200):
        exact = random.gamma(2, 4, 32)
        found = estimate_ratio(exact * (random.random(32) < 0.8), exact, np.arange(32))
        covered += found["low"] <= 0.8 <= found["high"]
    assert covered >= 186


def test_an_answer_that_rambles_on_still_has_citations_that_hold():
    rows = [x | {"answer": x["answer"] + "\n\nit is" * 9} for x in without(ROWS[:12], "evidence")]
    check = cite(reader(), rows)["check"]
    assert (check["holds"], check["statements"]) == ("yes", 120)
