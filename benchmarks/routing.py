"""Our routing against the direct broadcast formula, and self-attention, at MNIST's sizes."""

import torch
from common import DEVICE, both_ways, publish, race, seconds, spread
from needs import sized
from torch import Tensor

from sdc.models.capsules.agreement import PRIMARY, Routing, SelfAttention, squash

BATCH, SIDE, TYPES, CLASSES = sized(128, tiny=2), 6, 32, 10


def direct(routing: Routing, primary: Tensor) -> Tensor:
    matrices = routing.weights.permute(3, 0, 1, 2)  # [capsules, classes, 16, 8]
    votes = (matrices @ primary.flatten(1, 2)[:, :, None, :, None])[..., 0]
    logits = votes.new_zeros(votes.shape[:3])
    for remaining in reversed(range(routing.passes)):
        capsules = squash((logits.softmax(2)[..., None] * votes).sum(1))
        if remaining:
            logits = logits + (votes * capsules[:, None]).sum(-1)
    return capsules


if __name__ == "__main__":
    torch.manual_seed(0)
    routed = Routing(SIDE**2, TYPES, CLASSES).to(DEVICE)
    attending = SelfAttention((SIDE, SIDE), TYPES, CLASSES).to(DEVICE)
    inputs = squash(torch.randn(BATCH, SIDE**2, TYPES, PRIMARY, device=DEVICE)).requires_grad_()
    ways = lambda: routed.capsules(inputs), lambda: direct(routed, inputs)
    figures = race(*ways, [inputs, routed.weights])
    leaves = [inputs, *attending.parameters()]
    times = [
        seconds(lambda: both_ways(lambda: attending.capsules(inputs), leaves)) for _ in range(6)
    ]
    publish("routing", figures | {"self_attention_ms": spread([1e3 * x for x in times[1:]])})
