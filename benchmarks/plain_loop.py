"""What a researcher would write instead: the paper's Gaussian models, one run after another."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy


def sparsemax(scores: Tensor) -> Tensor:
    ranked = scores.sort(-1, descending=True).values
    rank = torch.arange(1, scores.shape[-1] + 1, device=scores.device)
    threshold = ((ranked.cumsum(-1) - 1) / rank).amax(-1, keepdim=True)
    return (scores - threshold).clamp(min=0)


def spherical(scores: Tensor) -> Tensor:
    squares = scores.square()
    return squares / squares.sum(-1, keepdim=True)


class Model(nn.Module):
    def __init__(self, method: str, layer: int, entropy_weight: float = 0.0) -> None:
        super().__init__()
        self.method, self.layer, self.entropy_weight = method, layer, entropy_weight
        self.mechanism = {"SpMax": sparsemax, "SSM": spherical}.get(method, nn.Softmax(-1))
        self.body = nn.Sequential(_linear(2, 50), nn.ReLU(), _linear(50, 50))
        self.head = nn.Sequential(nn.ReLU(), _linear(50, 1))
        self.classifier = nn.Sequential(_linear(50 if layer else 2, 50), nn.ReLU(), _linear(50, 3))

    def forward(self, segments: Tensor, label: Tensor) -> Tensor:
        """The mean loss of segments [batch, segments, 2]."""
        hidden = self.body(segments)
        attention = self.mechanism(self.head(hidden).squeeze(-1))
        features = hidden.tanh() if self.layer else segments
        if self.method == "HA":
            logits = self.classifier(features).transpose(1, 2)
            each = cross_entropy(logits, label[:, None].expand_as(attention), reduction="none")
            return (attention * each).sum(-1).mean()
        loss = cross_entropy(self.classifier((attention[..., None] * features).sum(1)), label)
        if self.method == "ER":
            entropy = -(attention * attention.clamp(min=1e-30).log()).sum(-1)
            return loss + self.entropy_weight * entropy.mean()
        return loss


def train_epoch(
    model: Model, optimiser: torch.optim.Optimizer, segments: Tensor, label: Tensor, batch_size: int
) -> float:
    total = torch.zeros((), device=label.device)
    for rows in torch.randperm(len(label), device=label.device).split(batch_size):
        loss = model(segments[rows], label[rows])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        total += loss.detach() * len(rows)
    return total.item() / len(label)


def _linear(inputs: int, outputs: int) -> nn.Linear:
    linear = nn.Linear(inputs, outputs, bias=False)
    nn.init.xavier_normal_(linear.weight)
    return linear
