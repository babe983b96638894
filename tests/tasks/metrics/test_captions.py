import json
import math
import shutil
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu

from sdc.tasks.datasets.text import tokenise
from sdc.tasks.metrics.captions import meteor, score_captions
from sdc.tasks.metrics.constant_caption import ConstantCider, best_constant_caption

captions = st.lists(st.sampled_from("abcde"), min_size=1, max_size=8).map(tuple)
corpora = st.lists(st.lists(captions, min_size=1, max_size=3), min_size=2, max_size=5)


@pytest.fixture
def spot_the_diff(real_data):
    said, truth = (
        json.loads((real_data / f"spot-the-diff/{name}.json").read_text())
        for name in ("predictions", "references")
    )
    references = defaultdict(list)
    for entry in truth["annotations"]:
        references[entry["image_id"]].append(tokenise(entry["caption"]))
    return [tokenise(x["caption"]) for x in said], [references[x["image_id"]] for x in said]


@pytest.mark.skipif(not shutil.which("java"), reason="METEOR needs Java")
def test_the_reference_meteor(spot_the_diff):
    assert meteor(*spot_the_diff).mean() == pytest.approx(0.109072, abs=5e-7)


def test_the_reference_values(spot_the_diff):
    scores = score_captions(*spot_the_diff)
    expected = [0.296100, 0.186825, 0.117494, 0.075654, 0.279675, 0.350619]
    assert [x.mean() for x in scores.values()] == pytest.approx(expected, abs=5e-7)


def test_scores_worked_by_hand():
    scores = score_captions([tuple("abcd"), tuple("wxyq")], [[tuple("abcd")], [tuple("wxyz")]])
    assert {name: x.mean() for name, x in scores.items()} == pytest.approx(
        {
            "bleu_1": 7 / 8,
            "bleu_2": math.sqrt(7 / 8 * 5 / 6),
            "bleu_3": (7 / 8 * 5 / 6 * 3 / 4) ** (1 / 3),
            "bleu_4": (7 / 8 * 5 / 6 * 3 / 4 * 1 / 2) ** (1 / 4),
            "rouge_l": (1 + 3 / 4) / 2,
            "cider_d": 10 * (1 + (3 / 4 + 2 / 3 + 1 / 2 + 0) / 4) / 2,
        }
    )


def test_the_spread_of_bleu_is_the_bootstraps():
    random, words = np.random.default_rng(0), [*"abc"]
    said, truth = (
        [tuple(random.choice(words, random.integers(5, 10))) for _ in range(60)] for _ in range(2)
    )
    resampled = []
    for picks in random.integers(60, size=(200, 60)):
        texts = ({n: [" ".join(x[i])] for n, i in enumerate(picks)} for x in (truth, said))
        resampled.append(Bleu(4).compute_score(*texts, verbose=0)[0][1])
    error = score_captions(said, [[x] for x in truth])["bleu_2"].std() / math.sqrt(60)
    assert error == pytest.approx(np.std(resampled), rel=0.25)


def test_one_image_has_no_cider():
    assert np.isnan(score_captions([tuple("ab")], [[tuple("ab")]])["cider_d"]).all()


@given(corpora.filter(lambda x: len(x) > 1), captions)
def test_the_quick_cider_of_a_constant_is_pycocoevalcaps(references, caption):
    expected = score_captions([caption] * len(references), references)["cider_d"].mean()
    assert ConstantCider(references)(caption) == pytest.approx(expected)


@given(corpora)
def test_no_reference_is_a_better_constant(references):
    cider = ConstantCider(references)
    best = cider(best_constant_caption(references))
    assert all(cider(caption) <= best for own in references for caption in own)
