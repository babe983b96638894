"""An LSTM that attends to a grid of features before each word.

An image's captions lie end to end in one row, each closed by END, and each word is a query. In an
override, a row of NaN leaves that word to the model's own attention.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..shared.contract import AttentionModel, Output
from ..shared.mechanisms import Mechanism, softmax
from ..shared.search import State, beam_search, words_before
from ..shared.transfer import on_host, to_device
from ..shared.words import END, PAD
from .stem import Stem


@dataclass(frozen=True, kw_only=True)
class Architecture:
    channels: int  # of a feature
    vocabulary: int
    embedding_width: int
    state_width: int
    attention_width: int
    dropout: float = 0.0
    closed: bool = False  # start from a learned state, not from the mean feature
    normalise_context: bool = False
    stem_stride: int | None = None  # if the inputs are pixels
    grid: tuple[int, int] = (1, 1)


class Captioned(NamedTuple):
    features: Tensor  # [batch, rows, columns, channels], or pixels if the model has a stem
    words: Tensor  # [batch, queries]


class Seen(NamedTuple):
    features: Tensor  # [batch, cells, channels]
    keys: Tensor  # [batch, cells, attention width]
    start: Tensor  # [batch, 2 × state width]
    words: Tensor


class Captioner(AttentionModel[Captioned, Seen]):
    """Show, Attend and Tell. Each word of a caption is a query over the picture's cells."""

    def __init__(self, architecture: Architecture, mechanism: Mechanism = softmax) -> None:
        super().__init__()
        channels, state = architecture.channels, architecture.state_width
        self.mechanism, self.closed = mechanism, architecture.closed
        stride = architecture.stem_stride
        self.stem = Stem(stride, channels, architecture.grid) if stride else nn.Identity()
        self.embed = nn.Embedding(architecture.vocabulary, architecture.embedding_width)
        self.begin = nn.Linear(channels, 2 * state)
        self.key = nn.Linear(channels, architecture.attention_width)  # A
        self.query = nn.Linear(state, architecture.attention_width, bias=False)  # B
        self.score = nn.Linear(architecture.attention_width, 1, bias=False)  # w
        # Not in the paper: attention starts flat, and a mean over many cells is a faint signal.
        normalise = nn.LayerNorm if architecture.normalise_context else nn.Identity
        self.normalise = normalise(channels, elementwise_affine=False)
        self.gate = nn.Linear(state, 1)
        self.cell = nn.LSTMCell(architecture.embedding_width + channels, state)
        self.mix = nn.Linear(state + channels, architecture.embedding_width)
        self.dropout = nn.Dropout(architecture.dropout)
        self.output = nn.Linear(architecture.embedding_width, architecture.vocabulary)

    def encode(self, inputs: Captioned) -> Seen:
        features = self.stem(inputs.features).flatten(1, 2)
        mean = features.mean(1)
        start = self.begin(torch.zeros_like(mean) if self.closed else mean).tanh()
        return Seen(features, self.key(features), start, inputs.words)

    def decode(self, encoded: Seen, attention: Tensor | None = None) -> Output:
        """Teacher forcing. The prediction is logits, [batch, queries, vocabulary]."""
        words, planned = encoded.words, _places_by_step(on_host(encoded.words))
        places, sizes = to_device(torch.cat(planned), words.device), [len(x) for x in planned]
        steps = places.split(sizes)
        previous = self.embed(words_before(words).flatten()[places])
        image = steps[0] // words.shape[1]
        features, keys = encoded.features[image], encoded.keys[image]
        state, taken = encoded.start[image].chunk(2, -1), []
        for step, embedded in zip(steps, previous.split(sizes), strict=True):
            if (live := len(step)) < len(keys):
                features, keys, state = features[:live], keys[:live], tuple(x[:live] for x in state)
            override = None if attention is None else attention.flatten(0, 1)[step]
            state, context, alpha = self._step(features, keys, state, embedded, override)
            taken.append((state[0], context, alpha))
        hidden, context, alpha = map(torch.cat, zip(*taken, strict=True))
        logits, alpha = (
            x.new_zeros(words.numel(), x.shape[-1]).index_copy_(0, places, x).view(*words.shape, -1)
            for x in (self._logits(previous, hidden, context), alpha)
        )
        return Output(logits, alpha, (words != PAD)[..., None].expand_as(alpha))

    @torch.no_grad()
    def generate(
        self, encoded: Seen, beam: int = 1, max_words: int = 20, attention: Tensor | None = None
    ) -> tuple[Tensor, Output]:
        """A caption for each image, [batch, max_words + 1], and the output behind its words."""
        features, keys, start = (x.repeat_interleave(beam, 0) for x in encoded[:3])

        def step(state: State, last: Tensor, place: int) -> tuple[State, Tensor]:
            override = None if attention is None else attention[:, place].repeat_interleave(beam, 0)
            word = self.embed(last)
            state, context, _ = self._step(features, keys, state, word, override)
            return state, self._logits(word, state[0], context)

        words = beam_search(step, start.chunk(2, -1), beam, max_words)
        return words, self.decode(encoded._replace(words=words), attention)

    def _step(
        self, features: Tensor, keys: Tensor, state: State, word: Tensor, override: Tensor | None
    ) -> tuple[State, Tensor, Tensor]:
        # z_j = w · relu(A x_j + B h)
        scores = self.score((keys + self.query(state[0])[:, None]).relu_()).squeeze(-1)
        alpha = self.mechanism(scores, None)
        if override is not None:
            alpha = torch.where(override.isnan(), alpha, override)
        context = self.normalise((alpha[:, None] @ features)[:, 0]) * self.gate(state[0]).sigmoid()
        return self.cell(torch.cat([word, context], -1), state), context, alpha

    def _logits(self, word: Tensor, hidden: Tensor, context: Tensor) -> Tensor:
        """The paper's deep output, its equation 7."""
        mixed = word + self.mix(self.dropout(torch.cat([hidden, context], -1)))
        return self.output(self.dropout(mixed))


def caption_starts(words: Tensor) -> Tensor:
    return (words_before(words) == END) & (words != PAD)


def _places_by_step(words: Tensor) -> list[Tensor]:
    """For each step, the flat places of the words of the captions that go on, longest first."""
    starts = caption_starts(words).flatten().nonzero()[:, 0]
    lengths = (words == END).flatten().nonzero()[:, 0] - starts + 1
    lengths, order = lengths.sort(descending=True, stable=True)
    going_on = (lengths > torch.arange(int(lengths[0]))[:, None]).sum(1)
    return [starts[order[:count]] + step for step, count in enumerate(going_on.tolist())]
