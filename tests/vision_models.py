"""Tiny vision models: random ones of each family, and one whose working is known."""

import timm
import torch
import transformers
from torch import nn

from sdc.tasks.audit.edit_slices import GradientSlice
from sdc.tasks.audit.edits import Editor
from sdc.tasks.audit.layers import list_heads
from sdc.tasks.audit.loading import load_model
from sdc.tasks.audit.trace import trace_attention
from sdc.tasks.audit.worker import Worker

CPU = torch.device("cpu")
SIZE = (32, 48)
_VIT = {"img_size": SIZE, "patch_size": 8, "embed_dim": 24, "depth": 3, "num_heads": 3}
_SWIN = {"patch_size": 2, "embed_dim": 8, "depths": [2, 2], "num_heads": [2, 4], "window_size": 4}
CONFIG = {
    "image_size": 32,
    "patch_size": 8,
    "hidden_size": 24,
    "intermediate_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 3,
    "num_labels": 5,
}


def in_timm(name, **options):
    return lambda: timm.create_model(name, **{"num_classes": 5} | options)


def in_transformers(kind, config, **options):
    return lambda: getattr(transformers, kind)(getattr(transformers, config)(**options))


class OwnTransformer(nn.Module):
    """Its patches go column by column, its class token is last, and the sequence comes first."""

    def __init__(self):
        super().__init__()
        self.patches, self.token = nn.Conv2d(3, 24, 8, 8), nn.Parameter(torch.randn(1, 1, 24))
        self.layers = nn.ModuleList(nn.MultiheadAttention(24, 3) for _ in range(2))
        self.head = nn.Linear(24, 5)

    def forward(self, pixels):
        x = self.patches(pixels).permute(3, 2, 0, 1).flatten(0, 1)
        x, self.weights = torch.cat([x, self.token.expand(1, len(pixels), -1)]), []
        for layer in self.layers:
            x, weights = layer(x, x, x, average_attn_weights=False)
            self.weights.append(weights.detach())
        return self.head(x[-1])


FAMILIES = {
    "timm ViT": in_timm("vit_tiny_patch16_224", **_VIT),
    "timm mean": in_timm("vit_tiny_patch16_224", **_VIT, global_pool="avg"),
    "timm DeiT": in_timm("deit_tiny_distilled_patch16_224", **_VIT),
    "timm DINOv2": in_timm("vit_small_patch14_dinov2", **_VIT, num_classes=0),
    "timm registers": in_timm("vit_small_patch14_reg4_dinov2", **_VIT, num_classes=0),
    "timm CLIP": in_timm("vit_base_patch16_clip_224", **_VIT, num_classes=512),
    "timm Swin": in_timm("swin_tiny_patch4_window7_224", img_size=SIZE, **_SWIN),
    "ViT": in_transformers("ViTForImageClassification", "ViTConfig", **CONFIG),
    "DeiT": in_transformers("DeiTForImageClassificationWithTeacher", "DeiTConfig", **CONFIG),
    "DINOv2": in_transformers("Dinov2Model", "Dinov2Config", **CONFIG),
    "registers": in_transformers("Dinov2WithRegistersModel", "Dinov2WithRegistersConfig", **CONFIG),
    "CLIP": in_transformers("CLIPVisionModelWithProjection", "CLIPVisionConfig", **CONFIG),
    "Swin": in_transformers(
        "SwinForImageClassification", "SwinConfig", image_size=32, num_labels=5, **_SWIN
    ),
    "own": OwnTransformer,
}


def tiny(family, seed=0):
    """With weights large enough that its attention is far from flat, and two pictures for it."""
    torch.manual_seed(seed)
    module = FAMILIES.get(family, family)()
    for parameter in module.parameters():
        if parameter.ndim > 1:
            nn.init.normal_(parameter, std=0.2)
    size = (32, 32) if hasattr(module, "config") else SIZE
    return load_model(module, CPU), torch.randn(2, 3, *size)


def first_order_and_exact(model, batch, step):
    """Every head's effect of moving the evidence's values that share of the way to a mean."""
    batch, run = batch.shortened(), batch.shortened().bind(model)
    means = [x[1, :, :-1] / x[1, :, -1:] for x in trace_attention(run, batch).value_sums]
    piece = GradientSlice(batches=[batch], means=dict(enumerate(x.numpy() for x in means)))
    first = step * torch.tensor(Worker(model).do(piece)[0].effects)
    editor, moved = Editor(model.module, run, batch), step * (batch.evidence > 0).double()
    score = batch.target.followed(editor.output).centred_score
    edited = (editor.replacing(moved, means[x[0]], *x) for x in list_heads(batch.layers))
    return first, torch.stack([(score(editor.output) - score(x)).sum() for x in edited]).double()


class Reader(nn.Module):
    """Of two layers of three heads, only head 2 of layer 1 looks at the marked patch.

    Channel 0 marks it, and channel 1 has the class there, and noise elsewhere.
    """

    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 12, 8, 8, bias=False)
        self.token = nn.Parameter(torch.zeros(1, 1, 12))
        self.layers = nn.ModuleList(nn.MultiheadAttention(12, 3, batch_first=True) for _ in "ab")
        self.head = nn.Linear(12, 2, bias=False)
        with torch.no_grad():
            for parameter in self.parameters():
                parameter.normal_(std=0.002)
            self.patches.weight[:2] = torch.eye(2, 3)[..., None, None] / 64
            last = self.layers[1]
            last.in_proj_bias[8], last.in_proj_weight[12 + 8, 0] = 4, 4  # the query and the key
            last.in_proj_weight[24 + 8, 1] = last.out_proj.weight[2, 8] = 1
            self.head.weight[:, 2] = torch.tensor([-3, 3])

    def forward(self, pixels):
        x = self.patches(pixels).flatten(2).mT
        x = torch.cat([self.token.expand(len(x), -1, -1), x], 1)
        for layer in self.layers:
            x = x + layer(x, x, x, need_weights=False)[0]
        return self.head(x[:, 0])


def marked_patches(count):
    """For `Reader`. Channel 2 is so loud that no salience finds the patch."""
    random = torch.Generator().manual_seed(0)
    for example in range(count):
        cells = torch.randn(3, 4, 6, generator=random) * torch.tensor([0, 1, 9])[:, None, None]
        row, column = divmod(int(torch.randint(24, (), generator=random)), 6)
        cells[:2, row, column] = torch.tensor([1, 2 * (example % 2) - 1])
        picture = torch.kron(cells, torch.ones(8, 8))
        yield picture, picture[0] > 0, example % 2
