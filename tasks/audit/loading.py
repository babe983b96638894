"""Load a name, a folder or a module as a `Model`. No pickle is loaded, and no remote code."""

import copy
import hashlib
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..core.device import best_device
from ..core.errors import InputError
from ..core.files import hash_file
from ..datasets.walk import walk
from .checks import blaming, require
from .model import CPU, UNNEEDED, Model, Transform
from .placement import (
    check_room,
    choose_dtype,
    first_device,
    frozen,
    is_quantised,
    is_spread,
    main_dtype,
    name_of,
    placed,
    sharing_weights,
    tokens_at_once,
)
from .task import CLASSES, Architecture, Choose, Input, Loading, Task
from .tasks import choose_task
from .timm_models import describe_timm, load_timm

_SETTINGS = (  # how the names of a model's files start
    *("config.", "preprocessor_config.", "processor_config.", "chat_template.", "tokenizer"),
    *("vocab.", "merges.", "added_tokens.", "special_tokens_map.", "spiece.", "sentencepiece."),
    *("adapter_config.", "generation_config."),
)
_PARALLEL = (nn.DataParallel, nn.parallel.DistributedDataParallel)


def load_model(
    source: Any,
    device: torch.device | None,
    transform: Transform | None = None,
    processor: Any = None,
    revision: str | None = None,
    task: str | None = None,
    takes: Input | None = None,
    dtype: str | None = None,
) -> Model:
    """`task`, `dtype` and `device` are the user's choices, and `takes` is the kind of the data.

    With no device, a module that is on a GPU stays there, and any other model goes to the best.
    """
    processor = UNNEEDED if transform or processor is UNNEEDED else copy.deepcopy(processor)

    def choose(architecture: Architecture) -> type[Task]:
        return choose_task(architecture, task, takes)

    if isinstance(source, nn.Module):
        model = _place(_from_module(source, processor, choose), device, dtype)
    elif isinstance(source, str | os.PathLike):
        loading = Loading(processor, choose, device or best_device(), dtype)
        model = _place(_from_repository(os.fspath(source), revision, loading), device, dtype)
        model = replace(model, reload=partial(_load_again, model))
    else:
        raise InputError(f"model: must be a name, a folder or an nn.Module, not {type(source)}.")
    if transform:
        model = replace(model, transform=transform, preprocessing=_describe_transform(transform))
    return model


def _place(model: Model, device: torch.device | None, dtype: str | None) -> Model:
    module, lies = model.module, first_device(model.module)
    sizes = [(x.dtype, x.numel()) for x in module.parameters()]
    count, own = sum(x for _, x in sizes), main_dtype(sizes)
    quantised = is_quantised(module)
    if stays := quantised or is_spread(module):
        if (device and device.type != lies.type) or dtype not in (None, name_of(own)):
            cause = f"is quantised or spread over devices, so it stays on {lies} in {name_of(own)}"
            raise InputError(f"{model.name}: {cause}. Leave out --device and --dtype.")
        device, chosen = lies, own
    else:
        device, chosen = (
            device or (best_device() if lies == CPU else lies),
            choose_dtype(sizes, dtype),
        )
        if device.type != lies.type or chosen != own:
            check_room(model.name, count, chosen, device)
        module = placed(module, device, chosen)
    return replace(
        model,
        module=frozen(module, chosen),
        device=first_device(module) if count else device,
        dtype=chosen,
        parameters=count,
        is_quantised=quantised,
        stays=stays,
        tokens_at_once=tokens_at_once(module, chosen, device),
    )


def _load_again(model: Model) -> nn.Module:
    dtype = name_of(model.dtype)
    again = load_model(
        model.name, model.device, None, UNNEEDED, model.revision, model.task, None, dtype
    )
    if again.revision != model.revision:
        raise InputError(f"{model.name}: its files changed during the audit. Run it again.")
    return again.module


def settings_digest(model: Model) -> str:
    """Hash the config and the processor's files in a model's folder. A hub's commit has its own."""
    folder, digest = Path(model.name).expanduser(), hashlib.sha256()
    for file in walk(folder, depth=0) if model.revision and folder.is_dir() else ():
        if file.name.startswith(_SETTINGS):
            digest.update(os.fsencode(file.name) + hash_file(file))
    return digest.hexdigest()[:16]


def _from_module(given: nn.Module, processor: Any, choose: Choose) -> Model:
    given = _unwrapped(given)
    with blaming(type(given).__name__, "cannot be copied"), torch.no_grad():
        module = _uncompiled(sharing_weights(given))
    if hasattr(module, "save_pretrained") and hasattr(
        getattr(module, "config", None), "model_type"
    ):
        from .transformers_models import from_module

        return from_module(given, module, processor, choose)
    if hasattr(module, "pretrained_cfg"):
        return describe_timm(module, choose)
    name = getattr(module, "original_name", type(module).__name__)  # TorchScript keeps it there
    task = choose(Architecture(name=name, inputs=frozenset({"pictures"}), head=CLASSES))
    return Model(name=name, module=module, task=task.name)


def _from_repository(name: str, revision: str | None, loading: Loading) -> Model:
    require("huggingface_hub")
    from ..core.hub import ADAPTER, CONFIG, open_repository

    repository = open_repository(name, revision)
    config = repository.read(CONFIG) if repository.has(CONFIG) else {}
    if "architecture" in config and "model_type" not in config:
        return load_timm(repository, loading.choose)
    if "model_type" in config or repository.has(ADAPTER):
        require("transformers")
        from .transformers_models import from_repository

        return from_repository(repository, loading)
    raise InputError(f"{name}: its {CONFIG} is neither timm's nor that of transformers.")


def _unwrapped(module: nn.Module) -> nn.Module:
    """Give the module inside one that `torch.compile` or data parallelism made."""
    inner = module.module if isinstance(module, _PARALLEL) else getattr(module, "_orig_mod", None)
    return module if inner is None else _unwrapped(inner)


def _uncompiled(module: nn.Module) -> nn.Module:
    """Compiled code hides the attention, and a copy of it would still call the original module."""
    if isinstance(module, torch.jit.ScriptModule):
        return module
    if hasattr(vars(module).get("forward"), "_torchdynamo_orig_callable"):
        del module.forward
    for name, child in module.named_children():
        setattr(module, name, _uncompiled(_unwrapped(child)))
    return module


def _describe_transform(transform: Transform) -> str:
    """Only torchvision's steps are spelt out, since another's `repr` may hold anything."""
    steps = getattr(transform, "transforms", [transform])
    names = (
        " ".join(repr(x).split())
        if type(x).__module__.startswith("torchvision.")
        else getattr(x, "__name__", type(x).__name__)
        for x in steps
    )
    return f"the given transform: {', '.join(names)}"
