"""A question graph and a scene graph, each through its own layers, and one of three heads."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from ..shared.contract import AttentionModel, Output
from ..shared.mechanisms import Mechanism, softmax
from ..shared.transfer import on_host, to_device
from ..shared.words import MAX_TOKENS, PAD, UNKNOWN
from .attention import NodeAttention
from .graphs import GCN, Edges, list_edges

MESSAGE_SCALE = 0.5  # so that the graph layers learn more slowly than the rest
PLACE_SCALE = 0.3  # of positions and boxes beside words, at the start

Head = Literal["fusion", "aligned", "bidirectional", "question-only", "scene-only"]


class Graphs(NamedTuple):
    tokens: Tensor  # [batch, tokens], then PAD
    arcs: Tensor  # [batch, arcs, 3]: a token's head, 0 and the token; then -1
    objects: Tensor  # [batch, objects, words], each one's name and attributes; then PAD
    boxes: Tensor  # [batch, objects, 4], in shares of the picture
    relations: Tensor  # [batch, relations, 3]: subject, relation and object; then -1

    def take(self, examples: Tensor) -> "Graphs":
        """These examples, with no more tokens than they need."""
        taken = Graphs(*(on_host(x)[on_host(examples)] for x in self))
        length = int((taken.tokens != PAD).sum(1).max())
        taken = taken._replace(tokens=taken.tokens[:, :length])
        return Graphs(*(to_device(x, self.tokens.device) for x in taken))


class Encoded(NamedTuple):
    question: Tensor  # [batch, width]
    objects: Tensor  # [batch, objects, width]
    attention: Tensor  # [batch, objects], the mean over the question's tokens
    valid: Tensor
    by_token: Tensor | None = None  # [batch, tokens, objects], where the head aligns


@dataclass(frozen=True, kw_only=True)
class Architecture:
    vocabulary: int
    relations: int
    answers: int
    width: int = 48
    vector_width: int | None = None  # of pretrained word vectors
    layers: int = 3
    bases: int = 9


class Answerer(AttentionModel[Graphs, Encoded]):
    def __init__(
        self,
        architecture: Architecture,
        layer: type[GCN],
        head: Head,
        mechanism: Mechanism = softmax,
    ) -> None:
        super().__init__()
        width, depth, self.head = architecture.width, range(architecture.layers), head
        vector_width = architecture.vector_width
        self.words = nn.Embedding(architecture.vocabulary, vector_width or width, PAD)
        self.words.weight.data[UNKNOWN] = 0
        self.projection = (
            nn.Linear(vector_width, width, bias=False) if vector_width else nn.Identity()
        )
        self.places = nn.Embedding(2 * MAX_TOKENS, width)  # from the start, and from the end
        self.box = nn.Linear(4, width, bias=False)
        for module in (self.places, self.box):
            module.weight.data.mul_(PLACE_SCALE)
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.question_layers, self.scene_layers = (
            nn.ModuleList(layer(width, relations, architecture.bases) for _ in depth)
            for relations in (1, architecture.relations)
        )
        exchanges, aligns = (
            depth if head == "bidirectional" else (),
            head in ("aligned", "bidirectional"),
        )
        self.to_scene, self.to_question = (
            nn.ModuleList(NodeAttention(width) for _ in exchanges) for _ in range(2)
        )
        self.to_itself = NodeAttention(width) if aligns else None
        self.alignment = NodeAttention(width, mechanism) if aligns else None
        # The MLP takes up what a head does not spend on attention, so that all are of one size.
        spared = 2 * width**2 * 2 * (len(depth) - len(exchanges) + (not aligns))
        hidden = 2 * width + round(spared / (4 * width + 2 + architecture.answers))
        self.classifier = nn.Sequential(
            nn.Linear(2 * width, 2 * hidden), _Gate(), nn.Linear(hidden, architecture.answers)
        )

    def encode(self, inputs: Graphs) -> Encoded:
        said, present = inputs.tokens != PAD, inputs.objects[..., 0] != PAD
        tokens, objects = self._embed(inputs, said)
        arcs = list_edges(inputs.arcs, said.shape[1])
        relations = list_edges(inputs.relations, present.shape[1])
        for depth in range(len(self.scene_layers)):
            if self.head != "scene-only":
                tokens = self._pass_messages(self.question_layers[depth], tokens, arcs)
            if self.head != "question-only":
                objects = self._pass_messages(self.scene_layers[depth], objects, relations)
            if self.to_scene:
                asking, seen = self.norm(tokens), self.norm(objects)
                tokens = tokens + self.to_scene[depth](asking, seen, present)
                objects = objects + self.to_question[depth](seen, asking, said)
        tokens, objects = self.norm(tokens), self.norm(objects)
        mean = _flat(said)[:, None]
        attention, by_token = _flat(present), None
        if self.to_itself and self.alignment:
            tokens = self.norm(tokens + self.to_itself(tokens, tokens, said))
            by_token = self.alignment.weigh(tokens, objects, present)
            attention = (mean @ by_token)[:, 0]
        question = (mean @ tokens)[:, 0] * (self.head != "scene-only")
        seen = objects * (self.head != "question-only")
        return Encoded(question, seen, attention, present, by_token)

    def decode(self, encoded: Encoded, attention: Tensor | None = None) -> Output:
        """The mean of what the tokens read is what their mean attention reads."""
        attention = encoded.attention[:, None] if attention is None else attention
        scene = (attention @ encoded.objects)[:, 0]
        scene = self.alignment.value(scene) if self.alignment else scene
        logits = self.classifier(torch.cat([encoded.question, scene], -1))
        return Output(logits, attention, encoded.valid[:, None])

    def _pass_messages(self, layer: nn.Module, nodes: Tensor, edges: Edges) -> Tensor:
        return nodes.add(layer(self.norm(nodes), edges).relu(), alpha=MESSAGE_SCALE)

    def _embed(self, inputs: Graphs, said: Tensor) -> tuple[Tensor, Tensor]:
        forward = torch.arange(said.shape[1], device=said.device)
        backward = MAX_TOKENS + (said.sum(1, keepdim=True) - 1 - forward).clamp(min=0)
        tokens = self.projection(self.words(inputs.tokens))
        objects = self.projection(self.words(inputs.objects).sum(2))
        return tokens + self.places(forward) + self.places(backward), objects + self.box(
            inputs.boxes
        )


class _Gate(nn.Module):
    """SwiGLU. Its products make "is this the colour named?" quick to learn."""

    def forward(self, input: Tensor) -> Tensor:
        gate, value = input.chunk(2, -1)
        return nn.functional.silu(gate) * (1 + value)


def _flat(valid: Tensor) -> Tensor:
    return valid / valid.sum(-1, keepdim=True).clamp(min=1)
