"""The caption decoder, and the text side of the contrastive stage."""

import torch
from torch import Tensor, nn

from ..shared.search import State, beam_search, words_before
from ..shared.words import PAD

WORD_START = 0.2  # of the usual scale


class Decoder(nn.Module):
    def __init__(
        self, vocabulary: int, max_words: int, width: int, heads: int, layers: int
    ) -> None:
        super().__init__()
        self.max_words = max_words
        self.embed, self.places = (
            nn.Embedding(vocabulary, width),
            nn.Embedding(max_words + 1, width),
        )
        options = {"dropout": 0.0, "batch_first": True, "norm_first": True}
        self.layers = nn.ModuleList(
            nn.TransformerDecoderLayer(width, heads, 2 * width, **options) for _ in range(layers)
        )
        self.output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, vocabulary))
        # The memory is faint beside the words, so it starts undistorted and they start small.
        for reader in (x.get_submodule("multihead_attn") for x in self.layers):
            nn.init.eye_(reader.get_parameter("in_proj_weight")[2 * width :])
            nn.init.eye_(reader.get_parameter("out_proj.weight"))
        for table in (self.embed, self.places):
            table.weight.data.mul_(WORD_START)

    def forward(self, memory: Tensor, words: Tensor) -> Tensor:
        """Each word's logits from the words before it, [batch, words, vocabulary]."""
        return self._continue(memory, words_before(words))

    @torch.no_grad()
    def generate(self, memory: Tensor) -> Tensor:
        """Greedy captions, [batch, max_words + 1]."""

        def step(state: State, last: Tensor, _: int) -> tuple[State, Tensor]:
            before = torch.cat([state[0], last[:, None]], 1)
            return (before,), self._continue(memory, before)[:, -1]

        nothing = memory.new_zeros(len(memory), 0, dtype=torch.long)
        return beam_search(step, (nothing,), 1, self.max_words)

    def _continue(self, memory: Tensor, before: Tensor) -> Tensor:
        count = before.shape[1]
        tokens = self.embed(before) + self.places.weight[:count]
        later = torch.ones(count, count, dtype=torch.bool, device=before.device).triu(1)
        for layer in self.layers:
            tokens = layer(tokens, memory, tgt_mask=later, tgt_is_causal=True)
        return self.output(tokens)


class CaptionVector(nn.Module):
    """[batch, words] -> [batch, width]."""

    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__()
        self.embed = nn.EmbeddingBag(vocabulary, width, padding_idx=PAD)
        self.mlp = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))

    def forward(self, words: Tensor) -> Tensor:
        return self.mlp(self.embed(words))
