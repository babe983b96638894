"""A name, a folder or a module -> a `Model`. Only safetensors are loaded, and no remote code."""

import copy
import hashlib
import os
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from ..core.errors import InputError
from ..core.files import hash_file
from ..datasets.walk import walk
from .checks import blaming
from .model import UNNEEDED, Model, Transform, ready

if TYPE_CHECKING:
    from ..core.hub import Repository

_SETTINGS = (  # how the names of a model's files start
    *("config.", "preprocessor_config.", "processor_config.", "chat_template.", "tokenizer"),
    *("vocab.", "merges.", "added_tokens.", "special_tokens_map.", "spiece.", "sentencepiece."),
)


def load_model(
    source: Any,
    device: torch.device,
    transform: Transform | None = None,
    processor: Any = None,
    revision: str | None = None,
) -> Model:
    processor = processor if processor is UNNEEDED else copy.deepcopy(processor)
    if isinstance(source, nn.Module):
        model = _from_module(copy.deepcopy(source), transform, processor)
    elif isinstance(source, str | os.PathLike):
        model = _from_repository(os.fspath(source), revision, processor)
    else:
        raise InputError(f"model: must be a name, a folder or an nn.Module, not {type(source)}.")
    return replace(
        model, module=ready(model.module, device), transform=transform or model.transform
    )


def settings_digest(model: Model) -> str:
    """Hash the config and the processor's files in a model's folder. A hub's commit has its own."""
    folder, digest = Path(model.name).expanduser(), hashlib.sha256()
    for file in walk(folder, depth=0) if model.revision and folder.is_dir() else ():
        if file.name.startswith(_SETTINGS):
            digest.update(os.fsencode(file.name) + hash_file(file))
    return digest.hexdigest()[:16]


def require(*modules: str) -> None:
    if missing := [module for module in modules if not find_spec(module)]:
        install = "Install with: pip install 'sdc-bench[audit]'"
        raise InputError(f"this audit needs {', '.join(missing)}. {install}")


def _from_module(module: Any, transform: Transform | None, processor: Any) -> Model:
    if hasattr(module, "pretrained_cfg"):
        return _describe_timm(module)
    if not hasattr(module, "save_pretrained") or not hasattr(module, "config"):
        return Model(name=type(module).__name__, module=module)
    from ..core.hub import open_repository
    from . import transformers_models

    model = transformers_models.describe(module)
    if not (transform or processor) and (name := module.config.name_or_path):
        processor = transformers_models.load_processor(open_repository(name), model.kind)
        model = replace(model, name=name)
    return transformers_models.with_processor(model, processor)


def _from_repository(name: str, revision: str | None, processor: Any) -> Model:
    require("huggingface_hub")
    from ..core.hub import CONFIG, open_repository

    repository = open_repository(name, revision)
    config = repository.read(CONFIG)
    if "architecture" in config:
        return replace(_load_timm(repository), name=name)
    if "model_type" in config:
        require("transformers")
        from .transformers_models import load

        return load(repository, config, processor)
    raise InputError(f"{name}: its {CONFIG} is neither timm's nor that of transformers.")


def _load_timm(repository: "Repository") -> Model:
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
        return replace(_describe_timm(module), revision=revision, build=build)


def _describe_timm(module: Any) -> Model:
    from timm.data.config import resolve_model_data_config
    from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset
    from timm.data.transforms_factory import create_transform

    config, classes = module.pretrained_cfg, []
    if names := config.get("label_names"):
        descriptions = config.get("label_descriptions") or {}
        classes = [f"{descriptions[x]}, {x}" if x in descriptions else str(x) for x in names]
    elif subset := infer_imagenet_subset(module):
        known = ImageNetInfo(subset)
        classes = [f"{known.label_name_to_description(x)}, {x}" for x in known.label_names()]
    name, count = config.get("architecture", type(module).__name__), module.num_classes
    # Where a classifier has its head, CLIP's tower has its projection.
    projects = "clip" in name and not classes and count >= 512
    transform: Any = create_transform(**resolve_model_data_config(module))
    return Model(
        name=name,
        module=module,
        transform=transform,
        has_head=count > 0 and not projects,
        classes=classes if len(classes) == count else (),
    )
