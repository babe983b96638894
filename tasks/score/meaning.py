"""Caption scores that know synonyms. Each needs more than the study's own extra."""

from collections.abc import Sequence
from importlib import import_module
from threading import Lock

from pycocoevalcap.meteor.meteor import Meteor

from ..datasets.text import Words
from ..errors import InputError, SdcError, describe, unknown

_ONE_AT_A_TIME = Lock()  # each holds gigabytes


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
