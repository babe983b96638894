"""What a reader must know about a mosaic experiment to read its table."""

from typing import Any

from ....score.results import Results
from ....settings import method_of

FULL_SIZES = {"CIFAR-10": 60_000, "CIFAR-100": 60_000, "MNIST": 70_000}


def describe(results: Results) -> list[str]:
    return [_data(results.about), _models(results.about)]


def drawing_key(info: dict[str, Any]) -> str:
    if "pools" in info:
        return ""
    return "Each segment is a black dot, on a map of the classes: foreground blue, background grey."


def _data(about: dict[str, Any]) -> str:
    info, examples = about["info"], about["examples"]
    text = (
        f"Each mosaic has {info['segments']} segments from {info['source']}. One, the foreground, "
        f"is of class {', '.join(info['classes'][:-1])} or {info['classes'][-1]} and sets the "
        f"label. Training sees only that label. There are {examples['train']:,} training and "
        f"{examples['test']:,} test mosaics."
    )
    if "images" in info:
        text += f" The test mosaics use {info['images']['test']:,} images that training never saw."
        full_size = FULL_SIZES.get(info["source"], info["source_images"])
        if info["source_images"] != full_size:
            text += (
                f" This copy has {info['source_images']:,} images and the official set "
                f"{full_size:,}, so these results are not comparable with published ones."
            )
    return " ".join([text, *info.get("notes", ())])


def _models(about: dict[str, Any]) -> str:
    train = about["train"]
    methods = {method_of(name): x["about"] for name, x in about.get("variants", {}).items()}
    text = "".join(f"{method} is {meaning}. " for method, meaning in methods.items())
    text += "The number is the layer of the focus network whose output is averaged; 0 is the input."
    if not train["focus_channels"] and not train["focus_widths"]:
        text += " The focus network is linear here, which makes the evidence harder to single out."
    if bias_free := [name for name in ("focus", "classifier") if not train[f"{name}_bias"]]:
        text += f" There are no biases in the {' and '.join(bias_free)} layers."
        if about["info"]["source"] == "Gaussians":
            text += (
                " That causes most of the gap between accuracy and FT on this data: with biases "
                "and standardised inputs it nearly closes."
            )
    if train["shared_backgrounds"]:
        count = train["shared_backgrounds"]
        text += f" In training, the mosaics of a batch share {count} background images."
        if train["refills"] > 1:
            text += f" Each foreground is shown among {train['refills']} draws of them."
    return text
