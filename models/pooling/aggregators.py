"""Local features [batch, regions, channels] and weights [batch, regions] -> one descriptor."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

NEAREST_OVER_NEXT = 100  # the typical ratio of a feature's two largest assignments, at the start


class Mean(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.size = channels

    def forward(self, features: Tensor, weights: Tensor) -> Tensor:
        return (weights[:, None] @ features)[:, 0]


class NetBoW(nn.Module):
    """Σ_i w_i a_ik, with the soft assignment a_ik = softmax_k(s_k·x_i + h_k)."""

    def __init__(self, channels: int, words: int) -> None:
        super().__init__()
        self.scores, self.size = nn.Linear(channels, words), words

    @torch.no_grad()
    def start(self, centres: Tensor, sharpness: float) -> None:
        """So that a_ik = softmax_k(−γ ‖x_i − b_k‖²)."""
        self.scores.weight.copy_(2 * sharpness * centres)
        self.scores.bias.copy_(-sharpness * centres.square().sum(-1))

    def assign(self, features: Tensor, weights: Tensor) -> Tensor:
        """w_i a_ik, [batch, regions, words]."""
        return weights[..., None] * self.scores(features).softmax(-1)

    def forward(self, features: Tensor, weights: Tensor) -> Tensor:
        return self.assign(features, weights).sum(1)


class NetVLAD(NetBoW):
    """Σ_i w_i a_ik (x_i − b_k), normalised for each word and then as a whole."""

    def __init__(self, channels: int, words: int) -> None:
        super().__init__(channels, words)
        self.centres, self.size = nn.Parameter(torch.zeros(words, channels)), words * channels

    @torch.no_grad()
    def start(self, centres: Tensor, sharpness: float) -> None:
        super().start(centres, sharpness)
        self.centres.copy_(centres)

    def residuals(self, features: Tensor, weights: Tensor) -> Tensor:
        """[batch, words, channels], as (w a)ᵀ X − diag(Σ_i w_i a_ik) B."""
        shares = self.assign(features, weights)
        return shares.mT @ features - shares.sum(1)[..., None] * self.centres

    def forward(self, features: Tensor, weights: Tensor) -> Tensor:
        return normalize(normalize(self.residuals(features, weights), dim=-1).flatten(1), dim=-1)


def find_words(features: Tensor, words: int, seed: int) -> tuple[Tensor, float]:
    """The k-means centres of [samples, channels], and the sharpness γ that suits them."""
    from sklearn.cluster import MiniBatchKMeans

    clusters = MiniBatchKMeans(words, batch_size=max(1024, 4 * words), random_state=seed)
    centres = torch.from_numpy(clusters.fit(features.cpu().numpy()).cluster_centers_).to(features)
    nearest = (torch.cdist(x, centres).topk(2, largest=False).values for x in features.split(4096))
    gap = torch.cat([*nearest]).square().diff().mean().item()
    return centres, math.log(NEAREST_OVER_NEXT) / gap if gap > 0 else 1.0
