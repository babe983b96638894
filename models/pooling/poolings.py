"""The six poolings, each a classifier of any backbone's feature map."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from ..shared.contract import AttentionModel, NoSuchEdit, Output
from .aggregators import Mean, NetBoW, NetVLAD, find_words

POOLINGS = ("Average", "Attention", "NetBoW", "Att-NetBoW", "NetVLAD", "Att-NetVLAD")
ONLY_BLOCKS = (
    "its map only sums up its class scores, and is no weight that it applies. Places can be "
    "blocked, but not reweighed"
)


class ClassMaps(nn.Module):
    """H [batch, regions, classes]: a map for each class, times one saliency map."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.top_down, self.bottom_up = nn.Linear(channels, classes), nn.Linear(channels, 1)
        nn.init.zeros_(self.bottom_up.weight)
        nn.init.ones_(self.bottom_up.bias)

    def forward(self, features: Tensor) -> Tensor:
        return self.top_down(features) * self.bottom_up(features)


def region_weights(maps: Tensor) -> Tensor:
    """The largest of relu(H) over classes, scaled to sum to 1, or flat if all are zero."""
    peaks = maps.float().amax(-1).relu()
    peaks = peaks + (peaks.sum(-1, keepdim=True) == 0)
    return peaks / peaks.sum(-1, keepdim=True)


def _mean_of_open(maps: Tensor, own: Tensor, edit: Tensor) -> Tensor:
    """H's mean over the places that the edit leaves open. Elsewhere it must keep its own map."""
    left = own * (edit > 0)
    has_left = left.any(-1, keepdim=True)
    is_open = ((edit > 0) | (own == 0) & has_left).to(maps)
    applied = normalize(torch.where(has_left, left, is_open), p=1, dim=-1, eps=1e-30)
    if not torch.allclose(applied, edit, atol=1e-5):
        raise NoSuchEdit(f"Attention cannot take this map: {ONLY_BLOCKS}.")
    return (normalize(is_open, p=1, dim=-1)[:, None] @ maps)[:, 0]


class Pooling(AttentionModel[Tensor, Tensor]):
    """Takes [batch, channels, rows, columns]. If it has words, call `start` before training."""

    def __init__(self, kind: str, channels: int, classes: int, words: int = 64) -> None:
        super().__init__()
        if kind not in POOLINGS:
            raise ValueError(f"unknown pooling {kind!r}. Choose from: {', '.join(POOLINGS)}.")
        self.maps = ClassMaps(channels, classes) if kind.startswith("Att") else None
        self.aggregator, self.only_blocks = None, ONLY_BLOCKS if kind == "Attention" else ""
        if kind != "Attention":
            worded = {"NetBoW": NetBoW, "NetVLAD": NetVLAD}.get(kind.removeprefix("Att-"))
            self.aggregator = worded(channels, words) if worded else Mean(channels)
            self.classifier = nn.Linear(self.aggregator.size, classes)
            nn.init.zeros_(self.classifier.weight)
            nn.init.zeros_(self.classifier.bias)

    def start(self, samples: Tensor, seed: int = 0) -> None:
        """Find the words among local features [samples, channels] of training pictures."""
        if isinstance(self.aggregator, NetBoW):
            self.aggregator.start(*find_words(samples, self.aggregator.scores.out_features, seed))

    def encode(self, inputs: Tensor) -> Tensor:
        return inputs.flatten(2).mT

    def decode(self, encoded: Tensor, attention: Tensor | None = None) -> Output:
        return self._pool(encoded, self.maps and self.maps(encoded), attention)

    def loss(self, features: Tensor, label: Tensor, attention_weight: float = 0.4) -> Tensor:
        """For each example: the classifier's cross-entropy, and that of H's spatial means."""
        regions = self.encode(features)
        maps = self.maps and self.maps(regions)
        loss = cross_entropy(self._pool(regions, maps).prediction, label, reduction="none")
        if maps is None or self.aggregator is None:
            return loss
        return loss + attention_weight * cross_entropy(maps.mean(1), label, reduction="none")

    def _pool(self, regions: Tensor, maps: Tensor | None, edit: Tensor | None = None) -> Output:
        flat = regions.new_full(regions.shape[:2], 1 / regions.shape[1])
        own = flat if maps is None else region_weights(maps)
        weights = own if edit is None else edit[:, 0]
        if self.aggregator is not None:
            logits = self.classifier(self._scaled(self.aggregator(regions, weights)))
        else:
            assert maps is not None
            logits = maps.mean(1) if edit is None else _mean_of_open(maps, own, weights)
        return Output(logits, weights[:, None], torch.ones_like(own, dtype=torch.bool)[:, None])

    def _scaled(self, descriptor: Tensor) -> Tensor:
        """To the length of a typical feature, so that one learning rate suits every pooling."""
        if not isinstance(self.aggregator, NetBoW):
            return descriptor
        return normalize(descriptor, dim=-1) * math.sqrt(self.aggregator.scores.in_features)
