"""Every built-in method, and one that is given as a function, on a ViT and on a text classifier.

`python benchmarks/methods.py path/to/pets path/to/test_paired.tsv`, the second being Kaushik et
al.'s edited reviews. It fetches ViT-tiny and DistilBERT. Occlusion takes a pass for each segment,
so the pictures are small and the reviews are short.
"""

from pathlib import Path
from typing import Any

import timm
import torch
from common import publish
from needs import need_models, need_sample, sized

import sdc
from sdc.tasks.audit.methods import BUILT_IN
from sdc.tasks.datasets.marked_texts.files import open_texts

VIT = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SIDE, PETS, REVIEWS = sized((112, None, 40), tiny=(48, 4, 4))
EDITED_PETS, EDITED_REVIEWS = sized((32, 20), tiny=(4, 4))


def input_times_gradient(call: Any) -> torch.Tensor:
    inputs = call.inputs.requires_grad_()
    (gradient,) = torch.autograd.grad(call.score(inputs).sum(), inputs)
    return (inputs * gradient).abs()


def figures_of(found: Any) -> dict[str, Any]:
    columns = ["mass", "mass_chance", "average_precision", "removal"]
    table = found.to_frame().set_index("map")
    verdicts = table[["points", "learned", "faithful"]]
    rows = verdicts.join(table[columns].astype(float).round(3)).to_dict("index")
    return {"examples": found["n"], "accuracy": found["accuracy"], "maps": rows}


def on_pictures(folder: Path, maps: dict[str, Any]) -> Any:
    overlay = {"input_size": (3, SIDE, SIDE)}
    model = timm.create_model(VIT, pretrained=True, img_size=SIDE, pretrained_cfg_overlay=overlay)
    options = {"view": "corner", "limit": PETS, "sample": EDITED_PETS}
    return sdc.audit(model, folder, maps=maps, out="build/methods/vit", **options)


def on_text(file: Path, maps: dict[str, Any]) -> Any:
    shortest = sorted(open_texts(file).texts, key=lambda x: len(x.text))[:REVIEWS]
    rows = [
        {"text": x.text, "evidence": [*x.spans], "label": x.label, "group": x.group}
        for x in shortest
    ]
    maps = {name: x for name, x in maps.items() if name != "grad-cam"}
    return sdc.audit(
        DISTILBERT, rows, maps=maps, sample=EDITED_REVIEWS, out="build/methods/distilbert"
    )


if __name__ == "__main__":
    pets, reviews = need_sample("pets"), need_sample("cad-imdb/test_paired.tsv", argument=2)
    need_models(f"timm/{VIT}", DISTILBERT)
    every = {name: name for name in sized([*BUILT_IN], tiny=["last"])} | {
        "ours": input_times_gradient
    }
    pictures, text = on_pictures(pets, every), on_text(reviews, every)
    publish("methods", {"ViT-tiny": figures_of(pictures), "DistilBERT": figures_of(text)})
