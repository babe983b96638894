"""Load a model of timm, with its own preprocessing and the names of its classes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from PIL.Image import Image
from torch import Tensor, nn

from .checks import blaming, require
from .model import Model
from .task import CLASSES, Architecture, Choose, Input

if TYPE_CHECKING:
    from ..core.hub import Repository

_TOWERS = ("clip", "_pe_core_")  # in the names of those that were trained against a text tower
LEAST_EMBEDDING = 256  # channels


def load_timm(repository: "Repository", choose: Choose) -> Model:
    require("timm")
    import timm
    from safetensors.torch import load_file

    from ..core.hub import OPEN_CLIP, WEIGHTS

    file = next(filter(repository.has, (WEIGHTS, OPEN_CLIP)), WEIGHTS)
    revision = repository.fetch_weights(may_be_split=False, whole=file)
    build = partial(timm.create_model, f"local-dir:{repository.folder}")
    with blaming(repository.name, "cannot be loaded"):
        overlay = None
        if file == OPEN_CLIP:  # timm would prefer a pickle to it
            overlay = {"source": "", "state_dict": load_file(repository.folder / file)}
        module = build(pretrained=True, pretrained_cfg_overlay=overlay)
        model = describe_timm(module, choose, repository.name)
    return replace(model, revision=revision, build=build)


def describe_timm(module: Any, choose: Choose, name: str | None = None) -> Model:
    from timm.data.config import resolve_model_data_config
    from timm.data.transforms_factory import create_transform

    config, count, classes = module.pretrained_cfg, module.num_classes, _classes(module)
    name = name or str(config.get("architecture", type(module).__name__))
    # Where a classifier has its head, CLIP's tower has its projection.
    origin = " ".join(str(config.get(x)) for x in ("architecture", "tag"))
    projects = any(x in origin for x in _TOWERS) and not classes and count >= LEAST_EMBEDDING
    head, inputs = CLASSES if count else None, frozenset[Input]({"pictures"})
    task = choose(Architecture(name=name, inputs=inputs, head=head, is_trained=not projects))
    data = resolve_model_data_config(module)
    stem = next((x for x in module.modules() if isinstance(x, nn.Conv2d)), None)
    if is_grey := stem is not None and stem.in_channels == 1:
        data |= {x: (sum(data[x]) / len(data[x]),) for x in ("mean", "std")}
    transform: Any = create_transform(**data)
    size = "×".join(map(str, data["input_size"][1:]))
    mean, std = ([round(x, 3) for x in data[key]] for key in ("mean", "std"))
    return Model(
        name=name,
        module=module,
        task=task.name,
        transform=partial(_in_grey, transform) if is_grey else transform,
        preprocessing=f"timm's, {'in grey, ' * is_grey}to {size} pixels by {data['interpolation']} "
        f"resizing and a {data['crop_mode']} crop of {data['crop_pct']:.1%}, with the mean {mean} "
        f"and the deviation {std}",
        classes=classes,
    )


def _classes(module: Any) -> list[str]:
    from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset

    config, count = module.pretrained_cfg, module.num_classes
    if names := config.get("label_names"):
        if isinstance(names, Mapping):  # by index, which JSON has made text; some may be missing
            by_index = {int(index): x for index, x in names.items()}
            names = [by_index.get(x, x) for x in range(max(count, max(by_index) + 1))]
        descriptions = config.get("label_descriptions") or {}
        classes = [f"{descriptions[x]}, {x}" if x in descriptions else str(x) for x in names]
    elif subset := infer_imagenet_subset(module):
        known = ImageNetInfo(subset)
        classes = [f"{known.label_name_to_description(x)}, {x}" for x in known.label_names()]
    else:
        return []
    return classes if len(classes) == count else []


def _in_grey(transform: Any, picture: Image) -> Tensor:
    return transform(picture.convert("L"))
