"""A name, a folder or a module -> a `Model`. Only safetensors are loaded, and no remote code."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from ..core.errors import InputError, SdcError, describe
from .model import Model, Transform, ready

if TYPE_CHECKING:
    from .hub import Repository


def load_model(source: Any, transform: Transform | None, device: torch.device) -> Model:
    if isinstance(source, nn.Module):
        model = _from_module(copy.deepcopy(source), wants_transform=transform is None)
    elif isinstance(source, str | os.PathLike):
        model = _from_repository(os.fspath(source))
    else:
        raise InputError(f"model: must be a name, a folder or an nn.Module, not {type(source)}.")
    return replace(
        model, module=ready(model.module, device), transform=transform or model.transform
    )


def require(*modules: str) -> None:
    if missing := [module for module in modules if not find_spec(module)]:
        install = "Install with: pip install 'sdc-bench[audit]'"
        raise InputError(f"this audit needs {', '.join(missing)}. {install}")


def _from_module(module: Any, wants_transform: bool) -> Model:
    if hasattr(module, "pretrained_cfg"):
        return _describe_timm(module)
    if not hasattr(module, "save_pretrained") or not hasattr(module, "config"):
        return Model(name=type(module).__name__, module=module)
    model = _describe_transformers(module)
    if wants_transform and (name := module.config.name_or_path):
        from .hub import open_repository

        return replace(model, name=name, transform=_processor(open_repository(name)))
    return model


def _from_repository(name: str) -> Model:
    require("huggingface_hub")
    from .hub import CONFIG, open_repository

    repository = open_repository(name)
    config = repository.read(CONFIG)
    if "architecture" in config:
        return replace(_load_timm(repository), name=name)
    if "model_type" in config:
        return replace(_load_transformers(repository, config), name=name)
    raise InputError(f"{name}: its {CONFIG} is neither timm's nor that of transformers.")


def _load_timm(repository: "Repository") -> Model:
    require("timm")
    import timm

    revision = repository.fetch_weights(may_be_split=False)
    build = partial(timm.create_model, f"local-dir:{repository.folder}")
    with _blaming(repository):
        return replace(_describe_timm(build(pretrained=True)), revision=revision, build=build)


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


def _load_transformers(repository: "Repository", config: dict[str, Any]) -> Model:
    require("transformers")
    import transformers

    if config["model_type"] not in transformers.CONFIG_MAPPING:
        cause = "needs code from its repository, which is never run"
        unknown = f"is a {config['model_type']}, which this release of transformers does not know"
        advice = "If you trust it, load it yourself, and call `sdc.audit(model, ...)`."
        raise InputError(
            f"{repository.name}: {cause if 'auto_map' in config else unknown}. {advice}"
        )
    transform, revision = _processor(repository), repository.fetch_weights(may_be_split=True)
    saved = [x for x in config.get("architectures") or () if _classifies(x)]
    kind = getattr(transformers, saved[0], None) if saved else transformers.AutoModel
    with _blaming(repository), _quiet(transformers.logging):
        module, found = (kind or transformers.AutoModelForImageClassification).from_pretrained(
            repository.folder,
            output_loading_info=True,
            use_safetensors=True,
            trust_remote_code=False,
            use_kernels=False,  # these are fetched from the hub
            attn_implementation=None,  # and a config may name one
        )
    if lacking := sorted(x for x in found["missing_keys"] if "pooler" not in x):
        cause = f"{len(lacking)} of its tensors are not in its weights, such as {lacking[0]}"
        raise InputError(f"{repository.name}: {cause}.")
    return replace(_describe_transformers(module), revision=revision, transform=transform)


def _describe_transformers(module: Any) -> Model:
    """A base checkpoint that was loaded as a classifier has a random head, which is none."""
    name, saved = type(module).__name__, module.config.architectures
    has_head = _classifies(name) and (not saved or any(map(_classifies, saved)))
    if hasattr(module, "text_model"):
        module = module.vision_model
    labels = module.config.id2label if has_head else {}
    return Model(
        name=name,
        module=module,
        has_head=has_head,
        classes=[labels[index] for index in sorted(labels)],
        build=partial(type(module), module.config),
    )


def _classifies(architecture: object) -> bool:
    return "ForImageClassification" in str(architecture)


def _processor(repository: "Repository") -> Transform:
    import transformers

    from .hub import PROCESSOR

    if not (repository.has(PROCESSOR) or repository.has("processor_config.json")):
        raise InputError(f"{repository.name}: has no {PROCESSOR}, so it is no model of pictures.")
    with _blaming(repository), _quiet(transformers.logging):
        processor: Any = transformers.AutoImageProcessor.from_pretrained(
            repository.folder, trust_remote_code=False
        )
    return lambda picture: processor(picture, return_tensors="pt")["pixel_values"][0]


@contextmanager
def _blaming(repository: "Repository") -> Iterator[None]:
    try:
        yield
    except SdcError:
        raise
    except Exception as error:  # a wrong config can fail anywhere in the library
        cause = " ".join(describe(error).split())[:300]
        raise InputError(f"{repository.name}: cannot be loaded ({cause}).") from error


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
