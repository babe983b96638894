"""How good captions are. The scores are those of pycocoevalcap, on our own tokens."""

from collections.abc import Sequence

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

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
