"""How good captions are, by pycocoevalcap on our own tokens, and by BERTScore."""

from collections.abc import Sequence
from importlib import import_module
from threading import Lock

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge

from ..core.errors import InputError, SdcError, describe, unknown
from ..datasets.text import Words

CAPTION_METRICS = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "rouge_l", "cider_d")
_ONE_AT_A_TIME = Lock()  # METEOR and BERTScore each hold gigabytes


def score_captions(
    said: Sequence[Words], references: Sequence[Sequence[Words]]
) -> dict[str, float]:
    """Give a whole split: CIDEr weighs each phrase by how few images' references have it."""
    truth = {image: [" ".join(words) for words in own] for image, own in enumerate(references)}
    guess = {image: [" ".join(words)] for image, words in enumerate(said)}
    bleu, _ = Bleu(4).compute_score(truth, guess, verbose=0)
    others = [metric().compute_score(truth, guess)[0] for metric in (Rouge, Cider)]
    return dict(zip(CAPTION_METRICS, map(float, (*bleu, *others)), strict=True))


def meteor(said: Sequence[Words], references: Sequence[Sequence[Words]]) -> float:
    truth = {image: [" ".join(words) for words in own] for image, own in enumerate(references)}
    guess = {image: [" ".join(words)] for image, words in enumerate(said)}
    with _ONE_AT_A_TIME:
        return Meteor().compute_score(truth, guess)[0]


def bertscore(said: Sequence[Words], references: Sequence[Sequence[Words]], model: str) -> float:
    """The mean F1 with the nearest reference, without idf weights or rescaling."""
    if model not in (known := import_module("bert_score.utils").model2layers):
        raise InputError(f"score.bertscore: {unknown('model', model, known)}")
    truth = [[" ".join(words) for words in own] for own in references]
    with _ONE_AT_A_TIME:
        try:
            *_, f1 = import_module("bert_score").score([*map(" ".join, said)], truth, model)
        except OSError as error:
            raise SdcError(f"score.bertscore: cannot load {model} ({describe(error)}).") from error
    return f1.mean().item()
