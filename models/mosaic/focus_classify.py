"""Focus, then classify: the prediction is g(Σ α_j φ(x_j)), where α = mechanism(f(x))."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..shared.contract import AttentionModel, Output
from ..shared.mechanisms import Mechanism, log_weights
from .networks import Layers, Network, Shape

VALUES_PER_CHUNK = 2**19  # in evaluation f sees this much input at a time, to bound memory


class Mosaics(NamedTuple):
    """A batch of mosaics. With a layout, a segment that several of them share is given once."""

    segments: Tensor  # [batch, segments, *shape], or with a layout [distinct, *shape]
    layout: Tensor | None = None  # [batch, segments], rows of `segments`
    valid: Tensor | None = None  # [batch, segments], False on padding
    evidence: Tensor | None = None  # [batch, segments], given to a supervised variant alone

    def each(self) -> Tensor:
        """[batch, segments, *shape], however the batch is stored."""
        return self.arrange(self.distinct())

    def distinct(self) -> Tensor:
        """[distinct, *shape]. The batch varies fastest, so sums over segments vectorise."""
        return self.segments.transpose(0, 1).flatten(0, 1) if self.layout is None else self.segments

    def arrange(self, values: Tensor) -> Tensor:
        """Put each distinct segment's value in place: [distinct, ...] -> [batch, segments, ...]."""
        if self.layout is None:
            return values.unflatten(0, (-1, len(self.segments))).transpose(0, 1)
        return values.index_select(0, self.layout.flatten()).unflatten(0, self.layout.shape)

    def average(self, features: Tensor, weights: Tensor) -> Tensor:
        """Σ α φ, of features [distinct, n] and weights [batch, segments]: [batch, n]."""
        arranged = self.arrange(features)
        if self.layout is None:  # along the batch, which varies fastest in memory
            return (arranged.permute(2, 1, 0) * weights.T.contiguous()).sum(1).T
        return (weights.unsqueeze(1) @ arranged).squeeze(1)


class Focused(NamedTuple):
    mosaics: Mosaics
    attention: Tensor  # [batch, segments]
    features: Tensor  # [distinct, *feature_shape], φ


@dataclass(frozen=True, kw_only=True)
class Architecture:
    segment_shape: Shape
    classes: int
    focus: Layers
    classifier: Layers
    layer: int  # where f is tapped for φ; 0 averages the segments themselves


class FocusClassify(AttentionModel[Mosaics, Focused]):
    def __init__(self, architecture: Architecture, mechanism: Mechanism) -> None:
        super().__init__()
        self.mechanism = mechanism
        self.layer = architecture.layer
        self.focus = Network(architecture.segment_shape, architecture.focus, outputs=1)
        feature_shape = self.focus.shapes[self.layer]
        self.classifier = Network(feature_shape, architecture.classifier, architecture.classes)

    def encode(self, inputs: Mosaics) -> Focused:
        return self.score(inputs)[1]

    def score(self, inputs: Mosaics) -> tuple[Tensor, Focused]:
        """f's scores z, [batch, segments], and what comes of them."""
        scores, features = self._run_focus(inputs.distinct())
        scores = inputs.arrange(scores.squeeze(1))
        return scores, Focused(inputs, self.mechanism(scores, inputs.valid), features)

    def decode(self, encoded: Focused, attention: Tensor | None = None) -> Output:
        mosaics, own, _ = encoded
        attention = own.unsqueeze(1) if attention is None else attention  # [batch, 1, segments]
        valid = torch.ones_like(own, dtype=torch.bool) if mosaics.valid is None else mosaics.valid
        valid = valid.unsqueeze(1)
        attention = attention.masked_fill(~valid, 0)
        return Output(self.classify(encoded, attention), attention, valid)

    def classify(self, encoded: Focused, attention: Tensor) -> Tensor:
        """The logits [batch, classes] under this attention [batch, 1, segments]."""
        mosaics, _, features = encoded
        average = mosaics.average(features.flatten(1), self.averaging_weights(attention).squeeze(1))
        return self.classifier(average.reshape(-1, *features.shape[1:]))

    def averaging_weights(self, attention: Tensor) -> Tensor:
        return attention

    def classify_each(self, encoded: Focused) -> Tensor:
        """Apply g to every segment alone: [batch, segments, classes]."""
        return encoded.mosaics.arrange(self.classifier(encoded.features))

    def _run_focus(self, segments: Tensor) -> tuple[Tensor, Tensor]:
        if self.training:  # batch normalisation needs the whole batch at once
            return self.focus.tap(segments, self.layer)
        chunks = segments.split(max(1, VALUES_PER_CHUNK // segments[0].numel()))
        scores, features = zip(*(self.focus.tap(x, self.layer) for x in chunks), strict=True)
        return torch.cat(scores), torch.cat(features)


class HardFocusClassify(FocusClassify):
    """Predicts from the top segment alone, and reports the soft weights that chose it."""

    def __init__(self, architecture: Architecture, mechanism: Mechanism, seed: int) -> None:
        super().__init__(architecture, mechanism)
        self.seed = seed

    def averaging_weights(self, attention: Tensor) -> Tensor:
        if self.training:  # a choice has no gradient
            return attention
        # Ties are broken at random. A fresh generator gives a batch the same answer every time.
        draws = torch.rand(attention.shape, generator=torch.Generator().manual_seed(self.seed))
        tied = attention == attention.amax(-1, keepdim=True)
        top = draws.to(attention.device).masked_fill(~tied, -1).argmax(-1, keepdim=True)
        return torch.zeros_like(attention).scatter(-1, top, 1.0)


class MixtureFocusClassify(FocusClassify):
    """Averages the answers, not the features: p(y) = Σ α_j p(y | x_j)."""

    def classify(self, encoded: Focused, attention: Tensor) -> Tensor:
        return (log_weights(attention).mT + self.classify_each(encoded).log_softmax(-1)).logsumexp(
            1
        )


class OracleFocusClassify(FocusClassify):
    """A supervised control, whose attention is the evidence."""

    def encode(self, inputs: Mosaics) -> Focused:
        if inputs.evidence is None:
            raise ValueError("the oracle needs Mosaics.evidence")
        return super().encode(inputs)._replace(attention=inputs.evidence)
