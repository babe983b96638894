"""The model that `data.model` names, fitted to the data's classes and image size."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch
from torch import Tensor

from .....models.guide.anatomy import NoGrid
from .....models.guide.classifier import Classifier
from ....core.errors import SdcError, describe, near_miss
from ....core.hub import CONFIG, PROCESSOR, Repository, open_repository
from ....core.settings import SettingError
from ....datasets.settings import check_input_file
from ..network import build_network, is_timm, quiet_transformers
from ..settings import Data

USUAL_SIZE = 224


class Pretrained(NamedTuple):
    config: dict[str, Any]
    size: int
    mean: Sequence[float]
    std: Sequence[float]
    weights: dict[str, Tensor]  # each run draws the tensors that are not here
    labels: Sequence[str] = ()  # of its head
    revision: str | None = None


def open_pretrained(settings: Data, classes: Sequence[str], root: Path) -> tuple[Pretrained, int]:
    """Also give the side of its grid. It keeps its head if that has all the classes, by name."""
    try:
        found = _open(settings, root)
        config = _with_classes(found.config, classes)
        found = found._replace(config=config, weights=_fit_head(found, classes))
        network = build_network(config)
        network.load_state_dict(found.weights, strict=False)
    except (SdcError, SettingError, MemoryError):
        raise
    except Exception as error:  # a user's config may make a library raise anything
        raise _fault("model", f"{settings.model} cannot be loaded", error) from error
    try:
        return found, Classifier(network, found.size, found.mean, found.std).anatomy.side
    except NoGrid as error:
        cause = f"{settings.model} has no map at {found.size} pixels, since {error}."
        raise SettingError(("model",), cause) from error
    except (RuntimeError, ValueError, AssertionError) as error:
        cause = f"{settings.model} cannot take {found.size} pixels in three colours"
        raise _fault("image_size", cause, error) from error


def _fault(setting: str, fault: str, error: Exception) -> SettingError:
    return SettingError((setting,), f"{fault} ({' '.join(describe(error).split())[:300]}).")


def _open(settings: Data, root: Path) -> Pretrained:
    name = settings.model
    if settings.weights == "random":
        if not timm.is_model(name):
            hint = near_miss(name, timm.list_models())
            raise SettingError(
                ("model",), f"with random weights, name one of timm's models. {hint}"
            )
        network = _create(name, settings.image_size, pretrained=False)
        return _of_timm(network, {}, settings.image_size)._replace(weights={})
    if (root / Path(name).expanduser()).exists():
        check_input_file("model", name)
        name = str(root / name)
    repository = open_repository(name)
    config = repository.read(CONFIG)
    if not (is_timm(config) or "model_type" in config):
        raise SettingError(("model",), f"its {CONFIG} is neither timm's nor that of transformers.")
    revision = repository.fetch_weights(may_be_split=not is_timm(config))
    if not is_timm(config):
        return _of_transformers(repository, settings.image_size)._replace(revision=revision)
    network = _create(f"local-dir:{repository.folder}", settings.image_size, pretrained=True)
    return _of_timm(network, config, settings.image_size)._replace(revision=revision)


def _create(name: str, size: int | None, pretrained: bool) -> Any:
    """A network of a fixed size is built again at ours, and timm then resamples its positions."""
    network: Any = timm.create_model(name, pretrained=pretrained)
    if size and network.pretrained_cfg.get("fixed_input_size"):
        return timm.create_model(name, pretrained=pretrained, img_size=size)
    return network


def _of_timm(network: Any, config: Mapping[str, Any], size: int | None) -> Pretrained:
    own, arguments = network.pretrained_cfg, {**config.get("model_args", {})}
    if size and own.get("fixed_input_size"):
        arguments["img_size"] = size
    side: int = size or own["input_size"][1]
    framing = {"input_size": [3, side, side], "crop_pct": 1.0, "crop_mode": "squash"}
    kept = ("mean", "std", "fixed_input_size", "first_conv", "classifier")
    config = {
        "architecture": own["architecture"],
        "model_args": arguments,
        "pretrained_cfg": {x: own.get(x) for x in kept} | framing | {"interpolation": "bicubic"},
    }
    labels = own.get("label_names") or ()
    return Pretrained(config, side, own["mean"], own["std"], network.state_dict(), [*labels])


def _of_transformers(repository: Repository, size: int | None) -> Pretrained:
    if not repository.has(PROCESSOR):
        raise SettingError(("model",), f"it has no {PROCESSOR}, so it is no model of pictures.")
    with quiet_transformers() as transformers:
        network, report = transformers.AutoModelForImageClassification.from_pretrained(
            repository.folder,
            output_loading_info=True,
            use_safetensors=True,
            trust_remote_code=False,
            use_kernels=False,  # these are fetched from the hub
            attn_implementation=None,  # and a config may name one
            dtype="float32",
        )
        processor = transformers.AutoImageProcessor.from_pretrained(
            repository.folder, trust_remote_code=False
        )
    absent = report["missing_keys"]
    if lacking := sorted(x for x in absent if x.startswith(f"{network.base_model_prefix}.")):
        cause = f"{len(lacking)} of its tensors are not in its weights, such as {lacking[0]}"
        raise SettingError(("model",), f"{cause}.")
    blank = torch.zeros(3, USUAL_SIZE, USUAL_SIZE, dtype=torch.uint8)
    side: int = size or processor(blank, return_tensors="pt")["pixel_values"].size(-1)
    normalises = getattr(processor, "do_normalize", False)
    mean, std = (processor.image_mean, processor.image_std) if normalises else ([0] * 3, [1] * 3)
    config = {k: x for k, x in network.config.to_dict().items() if not k.startswith("_")}
    weights = {k: x for k, x in network.state_dict().items() if k not in absent}
    labels = [x for _, x in sorted(network.config.id2label.items())]
    return Pretrained(config, side, mean, std, weights, labels)


def _with_classes(config: Mapping[str, Any], classes: Sequence[str]) -> dict[str, Any]:
    if is_timm(config):
        return {**config, "num_classes": len(classes), "label_names": [*classes]}
    return {
        **config,
        "id2label": {str(number): name for number, name in enumerate(classes)},
        "label2id": {name: number for number, name in enumerate(classes)},
    }


def _fit_head(found: Pretrained, classes: Sequence[str]) -> dict[str, Tensor]:
    """The head is the tensors whose shape depends on the number of classes."""
    two, three = (build_network(_with_classes(found.config, x)).state_dict() for x in ("ab", "abc"))
    head = {name for name, x in two.items() if x.shape != three[name].shape}
    weights = {name: x for name, x in found.weights.items() if name not in head}
    if {*classes} <= {*found.labels}:
        rows = [found.labels.index(name) for name in classes]
        weights |= {name: x[rows] for name, x in found.weights.items() if name in head}
    return weights
