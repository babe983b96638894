"""An answer's margin, of which every cost is a share. Unlike a probability, it does not saturate.

`logits` is [examples, classes], and `answers` has the class that is followed in each example.
"""

import numpy as np

NEARLY_ALL = 0.9


def has_one_answer(answers: np.ndarray) -> bool:
    """Whether nearly all are the same, so that too few are left to compare with."""
    return np.unique(answers, return_counts=True)[1].max() > NEARLY_ALL * len(answers)


def class_margins(logits: np.ndarray, answers: np.ndarray, multi_label: bool = False) -> np.ndarray:
    """The answer's logit, less that logit's mean over all the examples.

    An edit that leaves nothing of the class therefore costs the whole margin, however many classes
    there are. A softmax's logits are centred first, since moving them all alike changes no answer.
    An example also serves in the means. That part is added to its value and sums to zero, so the
    values' mean is the mean margin, and their spread gives its error.
    """
    centred = logits - logits.mean(1, float, keepdims=True) * (not multi_label)
    classes, own, counts = np.unique(answers, return_inverse=True, return_counts=True)
    centred, rows = centred[:, classes], np.arange(len(answers))
    if has_one_answer(answers):
        return centred[rows, own]
    beyond = centred - centred.mean(0)
    return beyond[rows, own] - beyond @ (counts / len(answers))


def share_left(edited: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """Values whose mean is the ratio of the two means, and whose spread gives its error."""
    ratio = edited.mean() / margins.mean()
    return ratio + (edited - ratio * margins) / margins.mean()
