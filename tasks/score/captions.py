"""How good captions are. The scores are those of pycocoevalcap, on our own tokens."""

from collections.abc import Sequence

import numpy as np
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from ...models.shared.words import END
from ..datasets.text import Words

CAPTION_METRICS = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "rouge_l", "cider_d")


def score_captions(
    said: Sequence[Words], references: Sequence[Sequence[Words]]
) -> dict[str, float]:
    """Give a whole split: CIDEr weighs each phrase by how few images' references have it."""
    truth = {image: [" ".join(words) for words in own] for image, own in enumerate(references)}
    guess = {image: [" ".join(words)] for image, words in enumerate(said)}
    bleu, _ = Bleu(4).compute_score(truth, guess, verbose=0)
    others = [metric().compute_score(truth, guess)[0] for metric in (Rouge, Cider)]
    return dict(zip(CAPTION_METRICS, map(float, (*bleu, *others)), strict=True))


def split_captions(row: np.ndarray) -> list[list[int]]:
    """A row of captions, each closed by END -> the words of each."""
    return [x[:-1].tolist() for x in np.split(row, np.flatnonzero(row == END) + 1)[:-1]]


def spell(row: np.ndarray, info: dict) -> list[Words]:
    return [tuple(info["classes"][word] for word in words) for words in split_captions(row)]
