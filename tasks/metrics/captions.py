"""How good captions are, by pycocoevalcap on our own tokens, and by BERTScore.

Each score comes as a value for each image. Their mean is the score of the whole set, and their
spread gives its sampling error.
"""

from collections.abc import Sequence
from importlib import import_module
from threading import Lock

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import BleuScorer
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge

from ..core.errors import InputError, SdcError, describe, unknown
from ..datasets.text import Words

Texts = dict[int, list[str]]  # by image

CAPTION_METRICS = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "rouge_l", "cider_d")
_ONE_AT_A_TIME = Lock()  # METEOR and BERTScore each hold gigabytes


def score_captions(
    said: Sequence[Words], references: Sequence[Sequence[Words]]
) -> dict[str, np.ndarray]:
    """Give a whole split: CIDEr weighs each phrase by how few images' references have it."""
    truth, guess = _as_text(said, references)
    rouge, cider = (metric().compute_score(truth, guess)[1] for metric in (Rouge, Cider))
    cider = cider if len(truth) > 1 else cider * np.nan  # every phrase would weigh nothing
    return dict(zip(CAPTION_METRICS, (*_bleu(truth, guess), rouge, cider), strict=True))


def _bleu(truth: Texts, guess: Texts) -> np.ndarray:
    """BLEU pools its counts over the images, so these are the jackknife's values, [4, images]."""
    scorer = BleuScorer(n=4)
    for image, [caption] in guess.items():
        scorer += (caption, truth[image])
    whole, _ = scorer.compute_score(option="closest")
    counts = []
    for own in scorer.ctest:
        length = own["testlen"]
        nearest = min(own["reflen"], key=lambda x: (abs(x - length), x))
        counts.append([length, nearest, *own["correct"], *own["guess"]])
    lengths, nearest, right, guessed = np.split((np.sum(counts, 0) - counts).T, [1, 2, 6])
    brevity = np.exp(np.minimum(0, 1 - nearest / lengths.clip(min=1)))
    orders = np.arange(1, 5)[:, None]
    without = brevity * (right / guessed.clip(min=1)).cumprod(0) ** (1 / orders)
    return np.array(whole)[:, None] + (len(counts) - 1) * (without.mean(1, keepdims=True) - without)


def meteor(said: Sequence[Words], references: Sequence[Sequence[Words]]) -> np.ndarray:
    """It too pools its counts, which it does not give. The spread is that of the images' own."""
    with _ONE_AT_A_TIME:
        whole, each = Meteor().compute_score(*_as_text(said, references))
    return whole + np.array(each) - np.mean(each)


def bertscore(
    said: Sequence[Words], references: Sequence[Sequence[Words]], model: str
) -> np.ndarray:
    """F1 with the nearest reference, without idf weights or rescaling."""
    if model not in (known := import_module("bert_score.utils").model2layers):
        raise InputError(f"score.bertscore: {unknown('model', model, known)}")
    truth = [[" ".join(words) for words in own] for own in references]
    with _ONE_AT_A_TIME:
        try:
            *_, f1 = import_module("bert_score").score([*map(" ".join, said)], truth, model)
        except OSError as error:
            raise SdcError(f"score.bertscore: cannot load {model} ({describe(error)}).") from error
    return f1.double().numpy()


def _as_text(said: Sequence[Words], references: Sequence[Sequence[Words]]) -> tuple[Texts, Texts]:
    truth = {image: [" ".join(words) for words in own] for image, own in enumerate(references)}
    return truth, {image: [" ".join(words)] for image, words in enumerate(said)}
