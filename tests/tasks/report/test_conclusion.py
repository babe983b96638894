"""The opening sentences, on verdicts that the real judge gave to made-up scores."""

import itertools

import numpy as np
import pandas as pd
import pytest

import sdc
from sdc.tasks.core.counts import counted
from sdc.tasks.metrics.judge import decide_shortcut, judge
from sdc.tasks.metrics.verdicts import Findings, Verdict
from sdc.tasks.report.conclusion import conclude, leading_map
from sdc.tasks.report.model_card import as_markdown

RIVALS = {"place": 0.3, "salience": 0.4, "untrained": 0.25, "ceiling": 0.9, "floor": 0}
LEFT = {"yes": (0.7, 0.6, 0.8), "no": (0.05, 0, 0.1), "unclear": (0.18, 0.1, 0.3)}
MAPS = {
    "learned": {"mass": 0.8},
    "slight": {"mass": 0.45},
    "salient": {"mass": 0.38},
    "centred": {"mass": 0.7, "place": 0.8, "salience": 0.8},
    "missing": {"mass": 0.3, "untrained": 0.1},
    "under chance": {"mass": 0.2, "place": 0.8, "salience": 0.8, "untrained": 0.1},
    "untrained": {"mass": 0.25},
}


def entry(mass, removal=0.7, **rivals):
    scores = {"mass_chance": 0.25, "removal": removal}
    scores |= {"removal_random": 0.1, "removal_salience": 0.1}
    for measure in ("mass", "rank_mass"):
        scores[measure] = np.full(2000, mass)
        scores |= {f"{name}_{measure}": x for name, x in (RIVALS | rivals).items()}
    return judge(pd.DataFrame(scores)).as_json() | {"excluded": 0}


def audited(maps, shortcut="no", corrected=None, **more):
    """The first map is the best."""
    name, first = next(iter(maps.items()))
    best = {"map": name, "of": len(maps), "key": "learned", "size": first["sizes"]["learned"]}
    best["verdict"] = corrected or first["verdicts"]["learned"]
    verdict = Verdict(None, reason="It gives no answer.")
    if shortcut:
        verdict = decide_shortcut(dict(zip(("mean", "low", "high"), LEFT[shortcut], strict=True)))
    about = {"model": "m", "task": "classify-image", "takes": "pictures", "view": "whole"}
    about |= {"n": 200, "sample": 64, "classifies": True, "accuracy": 0.5, "options": {}}
    return about | Findings({"shortcut": verdict}).as_json() | {"maps": maps, "best": best} | more


@pytest.fixture(scope="module")
def maps():
    return {name: {"m": entry(**x)} for name, x in MAPS.items()}


@pytest.mark.parametrize(
    ("kind", "shortcut", "headline", "command"),
    [
        ("learned", "no", "The model looks at the evidence, and no shortcut was", "--require"),
        ("learned", "unclear", "but a shortcut is not ruled out", "--sample 200"),
        ("learned", "yes", "the sign of a shortcut", "sdc run guide"),
        ("learned", None, "The model looks at the evidence.", "sdc explain"),
        ("slight", "no", "if only slightly", "--require"),
        ("salient", None, "The map points at the evidence.", "sdc explain"),
        ("centred", "unclear", "This data can hardly tell", "--view corner"),
        ("centred", "no", "No shortcut was found, but this data can", "--view corner"),
        ("missing", None, "No map points at the evidence.", "sdc explain"),
        ("under chance", None, "No map points at the evidence.", "sdc explain"),
        ("untrained", "unclear", "that of an untrained model", "the trained weights"),
    ],
)
def test_each_case_has_its_headline_and_its_next_step(maps, kind, shortcut, headline, command):
    found = conclude(audited(maps[kind], shortcut))
    assert headline in found.headline
    assert command in found.sentences[-1]
    assert len(found.sentences) == 4


def test_the_sentences_never_say_more_than_the_verdicts(maps):
    for first, second, shortcut in itertools.product(maps, maps, (*LEFT, None)):
        summary = audited({"a": maps[first]["m"], "b": maps[second]["m"]}, shortcut)
        found, words = conclude(summary), [x["verdicts"] for x in summary["maps"].values()]
        text = " ".join([found.headline, *found.sentences])
        assert ("The model looks at" in text) == (words[0]["learned"] == "yes")
        assert ("can do without" in text) == (shortcut == "yes")
        assert ("o shortcut was found" in text) == (shortcut == "no")
        assert "o map points" not in text or {x["points"] for x in words} == {"no"}
        assert found.tone != "yes" or shortcut in ("no", None)


def test_a_shortcut_is_asserted_once_its_cue_is_confirmed(maps):
    groups = [{"class": "cat", "confirmed": "yes"}, {"class": "dog", "confirmed": "unclear"}]
    for shortcut, words in (("yes", "has a shortcut"), ("no", "relies on something outside")):
        found = conclude(audited(maps["learned"], shortcut, suspect_groups=groups))
        assert (words in found.headline, found.tone) == (True, "no")
        assert found.sentences[0].endswith("into `cat`.")


def test_a_yes_that_the_correction_takes_away_is_not_claimed(maps):
    both = {"a": maps["slight"]["m"], "b": maps["missing"]["m"]}
    found = conclude(audited(both, corrected="unclear"))
    assert found.headline.startswith("1 of the 2 maps points at the evidence")
    assert "not shown to have learned" in found.sentences[0]


def test_a_fixed_sample_is_raised_before_more_data_is_asked_for(maps):
    both = {"a": maps["learned"]["m"], "b": maps["learned"]["m"]}
    for sample, step in ((64, "--sample 200"), (None, "--data MORE")):
        found = conclude(audited(both, corrected="unclear", options={"sample": sample}))
        assert found.headline.startswith("Both maps point")
        assert step in found.sentences[-1]


def test_a_larger_sample_is_not_advised_if_the_rest_have_no_evidence_in_view(maps):
    cropped = {"m": maps["learned"]["m"] | {"excluded": 2}}
    found = conclude(audited(cropped, "unclear", n=64, sample=62, options={"examples": 64}))
    assert "--examples N" in found.sentences[-1]


@pytest.mark.parametrize(("high", "words"), [(-0.01, "put the heads"), (0.01, "not shown to beat")])
def test_our_alignment_heads_are_advised_only_if_they_beat_the_models_own(maps, high, words):
    timestamps = {"errors": {"own": {}, "difference": {"high": high}}}
    assert words in conclude(audited(maps["learned"], timestamps=timestamps)).sentences[-1]


def test_the_figures_and_the_map_to_trust():
    summary = audited({"a": entry(0.8, removal=0.1), "b": entry(0.3), "c": entry(0.3, 0.3)})
    looks, shortcut, trust, _ = conclude(summary).sentences
    assert "`a`, puts 80% of its weight on the evidence, against 40% for a map of whatever" in looks
    assert "5% of the answer's margin is left" in shortcut
    assert all(x in trust for x in ("trust `b`", "an extra 60%", "strong"))
    assert leading_map(summary) == "b"
    assert "Trust no map" in conclude(audited({"a": entry(0.8, removal=0.1)})).sentences[2]


def test_a_users_own_map_is_named_with_its_verdicts_and_shown_first():
    summary = audited({"rollout": entry(0.8), "ours": entry(0.38, removal=0.1)}, own_maps=["ours"])
    _, _, of_maps, _ = conclude(summary).sentences
    assert of_maps.startswith(
        "Your map `ours` gets “yes” for pointing at the evidence, “no” for having learned to and "
        "“no” for being faithful. To explain an answer, trust `rollout`"
    )
    assert leading_map(summary) == "ours"


def test_a_head_that_was_chosen_by_the_evidence_is_trusted_last():
    chosen = {"best-head": entry(0.8, removal=0.9) | {"layer": 9, "head": 1}}
    assert leading_map(audited(chosen | {"rollout": entry(0.3, removal=0.5)}, "yes")) == "rollout"
    assert leading_map(audited({"rollout": entry(0.3, removal=0.1)} | chosen)) == "best-head"


@pytest.mark.parametrize(
    ("count", "right", "guesses"), [(200, 0.5, True), (200, 0.7, False), (4, 0.5, False)]
)
def test_a_classifier_is_said_to_guess_only_if_it_is_surely_poor(maps, count, right, guesses):
    labels, is_right = np.arange(count) % 2, np.arange(count) < right * count
    scores = pd.DataFrame({"id": range(count), "group": range(count), "right": 1.0 * is_right})
    scores = scores.assign(explained=labels, prediction=np.where(is_right, labels, 1 - labels))
    found = conclude(audited(maps["untrained"], "yes"), scores)
    assert ("learned this task" in found.headline) == guesses


def test_a_users_name_stays_text_in_markdown(maps):
    name = "<b>|`x`\n# *"
    summary = audited({name: maps["learned"]["m"]})
    page = {"subject": name, "setting": "", "notices": [], "meanings": {name: name}}
    lines = as_markdown(page | {"conclusion": conclude(summary)}, summary).splitlines()
    assert sum("`<b>|'x' # *`" in x for x in lines) == 2
    assert sum(r"\<b\>\|\`x\` # \*" in x for x in lines) == 3


def test_a_notebook_opens_on_the_answer():
    evidence = np.eye(8)[np.arange(40) % 8]
    found = sdc.score(evidence + 0.01, evidence, verdicts=True)
    assert "<strong>The map points at the evidence.</strong>" in found._repr_html_()


def test_words_agree_with_their_count():
    phrase = "box[es] [is|are] outside [0, 1]"
    assert [counted(x, phrase) for x in (1, 0, 1200)] == [
        "1 box is outside [0, 1]",
        "0 boxes are outside [0, 1]",
        "1,200 boxes are outside [0, 1]",
    ]
