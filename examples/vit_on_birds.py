"""Does a pretrained ViT look at the bird? Score its attention against CUB-200-2011's boxes.

pip install timm
python examples/vit_on_birds.py path/to/CUB_200_2011
"""

import argparse
from pathlib import Path

import pandas as pd
import timm
import torch
from PIL import Image
from timm.data import resolve_model_data_config
from torch import Tensor, nn
from torchvision.transforms.functional import normalize, to_tensor

import sdc


def read_test_boxes(root: Path) -> pd.DataFrame:
    def table(name: str, *columns: str) -> pd.DataFrame:
        return pd.read_csv(root / name, sep=" ", names=columns, index_col=False).set_index("id")

    images = table("images.txt", "id", "file").join(table("train_test_split.txt", "id", "train"))
    return images.query("train == 0").join(table("bounding_boxes.txt", "id", *"xywh"))


def record_attention(vit: nn.Module) -> list[Tensor]:
    """A forward pass appends each layer's [batch, tokens, tokens], averaged over the heads."""
    layers = []
    for block in vit.blocks:
        block.attn.fused_attn = False  # the fused kernel never forms the weights
        block.attn.attn_drop.register_forward_hook(lambda _, __, x: layers.append(x.mean(1)))
    return layers


def rollout(layers: list[Tensor]) -> Tensor:
    """Chain the layers, each half attention and half skip connection (Abnar and Zuidema, 2020)."""
    identity = torch.eye(layers[0].shape[-1])
    flow = identity
    for attention in layers:
        flow = (attention + identity) / 2 @ flow
    return flow


def centre_prior(grid_hw: tuple[int, int]) -> Tensor:
    """Photographers centre their birds, so this blind map is the one to beat."""
    y, x = ((torch.arange(side) - (side - 1) / 2) / side for side in grid_hw)
    return torch.exp(-(y[:, None] ** 2 + x**2) / (2 * 0.25**2)).flatten()


@torch.no_grad()
def score_vit(vit: nn.Module, root: Path, limit: int | None = None) -> pd.DataFrame:
    layers, config = record_attention(vit.eval()), resolve_model_data_config(vit)
    grid_hw, size_hw = vit.patch_embed.grid_size, vit.patch_embed.img_size
    maps, evidence = {"last layer": [], "rollout": [], "centre prior": []}, []
    for bird in read_test_boxes(root)[:limit].itertuples():
        image = Image.open(root / "images" / bird.file).convert("RGB")
        # Resized whole, with no crop, so that the grid lies over the picture that the box is in.
        pixels = to_tensor(image.resize(size_hw[::-1], Image.Resampling.BICUBIC))
        layers.clear()
        vit(normalize(pixels, config["mean"], config["std"])[None])
        patches = slice(vit.num_prefix_tokens, None)  # row 0 is the class token's
        maps["last layer"].append(layers[-1][0, 0, patches])
        maps["rollout"].append(rollout(layers)[0, 0, patches])
        maps["centre prior"].append(centre_prior(grid_hw))
        box_xywh = bird.x, bird.y, bird.w, bird.h
        evidence.append(sdc.evidence_from_boxes(box_xywh, (image.height, image.width), grid_hw))
    return pd.DataFrame({name: sdc.score(rows, evidence) for name, rows in maps.items()}).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("root", type=Path, help="the folder CUB_200_2011")
    parser.add_argument("--model", default="vit_base_patch16_224.orig_in21k_ft_in1k")
    parser.add_argument("--weights", help="a file of its weights, in place of the hub's")
    parser.add_argument("--limit", type=int, help="score only the first so many test images")
    options = parser.parse_args()
    overlay = {"file": options.weights} if options.weights else None
    model = timm.create_model(options.model, pretrained=True, pretrained_cfg_overlay=overlay)
    scores = score_vit(model, options.root, options.limit)
    print(scores[["n", "ft", "mass", "ft_chance", "cosine", "cosine_chance"]].round(3))
