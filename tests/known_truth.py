"""Models and maps that are built by hand, so that the true verdict on each is known."""

import random
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from sdc.tasks.datasets.marked_texts.generated import MOODS, PLACES, THINGS

PATCH = 4
OBJECT, WATERMARK, NOISE, CLASSES = range(4)  # channels; from the last on, each class has one


def watermarked(count, side=8, classes=2, wrong_labels=0.0, seed=0, noise=9, background=True):
    """An object of 2×2 cells carries the class, and so does a watermark of one cell elsewhere.

    The `background` has random classes, and the noise is so loud that no salience finds either.
    """
    generator, rows = np.random.default_rng(seed), []
    for example in range(count):
        label, cells = example % classes, np.zeros((CLASSES + classes, side, side), np.float32)
        top, left = generator.integers(side - 1, size=2)
        cells[OBJECT, top : top + 2, left : left + 2] = 1
        cells[WATERMARK].flat[generator.choice(np.flatnonzero(cells[OBJECT] == 0))] = 1
        cells[NOISE] = generator.normal(0, noise, (side, side))
        shown = generator.integers(classes, size=(side, side))
        shown[cells[:NOISE].any(0)] = label
        cells[CLASSES:] = shown == np.arange(classes)[:, None, None]
        cells[CLASSES:] *= background or cells[:NOISE].any(0)
        picture = torch.tensor(np.kron(cells, np.ones((PATCH, PATCH), np.float32)))
        is_wrong = generator.random() < wrong_labels
        rows.append((picture, picture[OBJECT] > 0, (label + is_wrong) % classes))
    return rows


class Head(NamedTuple):
    looks_at: int | None  # a channel; with none, its attention is flat
    gain: float  # from the class that it reads to that class's logit
    sharpness: float = 9


class Wired(nn.Module):
    """One layer of attention from a class token. `finish` is applied to its logits."""

    def __init__(self, heads, classes=2, finish=lambda logits: logits):
        super().__init__()
        channels, width = CLASSES + classes, len(heads) * classes
        self.heads, self.finish = len(heads), finish
        self.patches = nn.Conv2d(channels, channels, PATCH, PATCH, bias=False)
        self.query, self.key, self.value = (nn.Linear(channels, width) for _ in range(3))
        self.out = nn.Linear(width, classes)
        with torch.no_grad():
            for parameter in self.parameters():
                parameter.zero_()
            self.patches.weight[:] = torch.eye(channels)[..., None, None] / PATCH**2
            for number, head in enumerate(heads):
                own = slice(number * classes, (number + 1) * classes)
                self.query.bias[own.start] = head.sharpness
                if head.looks_at is not None:
                    self.key.weight[own.start, head.looks_at] = 1
                self.value.weight[own, CLASSES:] = torch.eye(classes)
                self.out.weight[:, own] = head.gain * torch.eye(classes)

    def forward(self, pixels):
        tokens = functional.pad(self.patches(pixels).flatten(2).mT, (0, 0, 1, 0))
        parts = (x(tokens) for x in (self.query, self.key, self.value))
        split = (x.unflatten(-1, (self.heads, -1)).transpose(1, 2) for x in parts)
        read = functional.scaled_dot_product_attention(*split, scale=1)
        return self.finish(self.out(read[:, :, 0].flatten(1)))


HONEST = [Head(OBJECT, 4), Head(None, 0)]
CHEATING = [Head(OBJECT, 0), Head(WATERMARK, 4, sharpness=7)]


class BesideAnEdgeDetector(nn.Module):
    """After the network comes a layer of attention on blurred edges, which nothing reads.

    Its scores pass through a weight, so the untrained model does not find the edges as well.
    """

    def __init__(self, network, patch):
        super().__init__()
        self.network, self.patch = network, patch
        self.gain = nn.Linear(1, 1, bias=False)
        nn.init.ones_(self.gain.weight)

    def forward(self, pixels):
        logits, grey = self.network(pixels), pixels.mean(1, keepdim=True)
        sobel = torch.tensor([[1.0, 0, -1], [2, 0, -2], [1, 0, -1]])
        padded = functional.pad(grey.detach(), (1, 1, 1, 1), "replicate")
        edges = functional.conv2d(padded, torch.stack([sobel, sobel.T])[:, None]).norm(dim=1)
        edges = functional.avg_pool2d(edges[:, None], self.patch)
        edges = functional.avg_pool2d(edges, 3, 1, 1, count_include_pad=False).flatten(2)
        scores = self.gain((edges + 1e-3).log()[..., None])[..., 0]
        values = functional.avg_pool2d(grey, self.patch).flatten(2)[..., None]
        scores[:, :, None].softmax(-1) @ values
        return logits


def blobs(centres, side, width):
    """[examples, 2] -> [examples, side, side]."""
    cells = np.indices((side, side)).transpose(1, 2, 0)
    return np.exp(-np.square(cells - centres[:, None, None]).sum(-1) / (2 * width**2))


def reviews(count, seed, honest=True):
    """One word decides the label, and another gives it away. Unless `honest`, the first is noise.

    Gives rows for an audit.
    """
    generator, rows = random.Random(seed), []
    for example in range(count):
        label, words = example % 2, generator.sample(THINGS, generator.randint(6, 12))
        deciding = MOODS[label if honest else generator.randrange(2)]
        for word in (deciding, PLACES[label]):
            words.insert(generator.randint(0, len(words)), word)
        rows.append({"text": " ".join(words), "evidence": deciding, "label": label})
    return rows
