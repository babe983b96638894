"""Two pictures -> a caption of what changed. There are two queries: the map over each picture."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..shared.contract import AttentionModel, Output
from ..shared.convolutions import Convolutions
from ..shared.feature_grid import Tunable
from .blocks import Block, sinusoids
from .bottleneck import Bottleneck, Passed
from .language import CaptionVector, Decoder

JOINT_BLOCKS = 2
PATCH_START = 2  # times the usual scale, or its place would drown what a patch shows


@dataclass(frozen=True, kw_only=True)
class Architecture:
    grid: tuple[int, int]
    channels: int
    stem_stride: int | None  # if the inputs are pixels
    vocabulary: int
    max_words: int
    width: int
    heads: int
    single_blocks: int  # that each picture goes through alone
    decoder_layers: int


class Pairs(NamedTuple):
    pictures: Tensor  # [batch, 2, height, width, channels], of pixels or features
    words: Tensor  # [batch, words], a reference caption
    pixels: Tensor | None = None  # [batch, 2, height, width, 3], if a backbone is to be fine-tuned


class Encoded(NamedTuple):
    tokens: Tensor  # [batch, 2, 1 + cells, width]
    words: Tensor


class Description(NamedTuple):
    """The prediction."""

    words: Tensor  # [batch, max_words + 1], its own caption
    logits: Tensor  # [batch, words, vocabulary], for the reference under teacher forcing


class ChangeCaptioner(AttentionModel[Pairs, Encoded]):
    """Says what changed between two pictures. Its two queries are the maps over them."""

    may_sum_under_one = True

    def __init__(self, architecture: Architecture, last: nn.Module | None = None) -> None:
        """`last` is a module of `bottleneck`, by default TAB."""
        super().__init__()
        last = last or Bottleneck(architecture.width)
        width, heads, stride = architecture.width, architecture.heads, architecture.stem_stride
        self.backbone: Tunable | None = None
        self.embed = nn.Sequential(
            Convolutions(stride, width) if stride else nn.Identity(),
            nn.Linear(width if stride else architecture.channels, width),
        )
        if stride:
            self.embed[1].get_parameter("weight").data.mul_(PATCH_START)
        self.places: Tensor
        self.register_buffer("places", sinusoids(architecture.grid, width), persistent=False)
        self.cls = nn.Parameter(0.5 * torch.randn(width))
        self.sides = nn.Parameter(0.1 * torch.randn(2, 1, width))
        self.alone = nn.Sequential(
            *(Block(width, heads) for _ in range(architecture.single_blocks))
        )
        self.together = nn.Sequential(*(Block(width, heads, True) for _ in range(JOINT_BLOCKS)))
        self.last = last
        self.memory_sides = nn.Parameter(0.5 * torch.randn(2, 1, width))
        vocabulary, layers = architecture.vocabulary, architecture.decoder_layers
        self.decoder = Decoder(vocabulary, architecture.max_words, width, heads, layers)
        self.pair_vector = nn.Linear(2 * width, width)
        self.caption_vector = CaptionVector(vocabulary, width)

    def encode(self, inputs: Pairs) -> Encoded:
        pictures = inputs.pictures
        if self.backbone is not None:
            pictures = self.backbone.retake(pictures, inputs.pixels)
        patches = self.embed(pictures.flatten(0, 1)).flatten(1, 2) + self.places
        tokens = self.alone(torch.cat([self.cls.expand(len(patches), 1, -1), patches], 1))
        joined = (tokens.unflatten(0, (-1, 2)) + self.sides).flatten(1, 2)
        return Encoded(self.together(joined).unflatten(1, (2, -1)), inputs.words)

    def attend(self, encoded: Encoded, attention: Tensor | None = None) -> Passed:
        memory, maps = self.last(encoded.tokens, attention)
        return Passed((memory.unflatten(1, (2, -1)) + self.memory_sides).flatten(1, 2), maps)

    def decode(self, encoded: Encoded, attention: Tensor | None = None) -> Output:
        memory, maps = self.attend(encoded, attention)
        said = Description(self.decoder.generate(memory), self.decoder(memory, encoded.words))
        return Output(said, maps, torch.ones_like(maps, dtype=torch.bool))
