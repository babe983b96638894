"""Load a model of transformers, with any adapter, and describe it so that a task can be chosen."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import transformers
from safetensors import safe_open
from transformers.models.auto import modeling_auto as auto

from ..core.errors import InputError, SdcError
from ..core.hub import ADAPTER, CONFIG, PROCESSOR, WEIGHTS, Repository, open_repository
from . import adapters
from .checks import blaming, quiet_transformers
from .model import UNNEEDED, Model
from .placement import check_room, choose_dtype, main_dtype
from .task import GENERATION, UNKNOWN, Architecture, Choose, Input, Loading, Task

_INPUTS: dict[str, Input] = {
    "pixel_values": "pictures",
    "input_ids": "text",
    "input_features": "audio",
    "input_values": "audio",
}
_HALVES = {"BF16": torch.bfloat16, "F16": torch.float16}
_WRITING = ("CausalLM", "ConditionalGeneration")
_UNTRAINED = (
    "Its head shows no sign of training since it was added to the checkpoint, so the model is "
    "audited without it. If you did train it, name its task with task=."
)


def from_repository(repository: Repository, loading: Loading) -> Model:
    processor, choose = loading.processor, loading.choose
    adapter = adapters.Adapter(repository) if repository.has_extra(ADAPTER) else None
    base, name = adapter.base if adapter else repository, repository.name
    settings = base.read(CONFIG)
    if settings.get("model_type") not in transformers.CONFIG_MAPPING:
        cause = "needs code from its repository, which is never run"
        unknown = f"is a {settings.get('model_type')}, which this release of transformers lacks"
        advice = "If you trust it, load it yourself, and call `sdc.audit(model, ...)`."
        raise InputError(f"{name}: {cause if 'auto_map' in settings else unknown}. {advice}")
    with _loading(name):
        config = transformers.AutoConfig.from_pretrained(base.folder, trust_remote_code=False)
        network = (adapter and adapter.network(config)) or _saved_network(config)
    task = choose(architecture := replace(_describe(network, config, name), repository=repository))
    if architecture.head and not task.heads and type(config) in auto.MODEL_MAPPING:
        network = _bare_network(config)
    if processor is None:
        has_own = adapter and any(map(repository.has, (PROCESSOR, "tokenizer.json")))
        processor = load_processor(
            repository if has_own else base, task.processor_class(architecture)
        )
    revision = base.fetch_weights(may_be_split=True)
    module, missing = _load_weights(network, config, base, loading)
    if adapter:
        with _loading(name):
            module, revision = adapter.apply(module), adapter.revision(revision)
        missing = [x for x in missing if not adapter.holds(x)]
    if lacking := [x for x in missing if "pooler" not in x or task.heads]:
        cause = f"{len(lacking)} of its tensors are not in its weights, such as {lacking[0]}"
        raise InputError(f"{name}: {cause}.")
    return replace(
        _as_model(module, name, task, processor), revision=revision, repository=repository
    )


def from_module(given: Any, module: Any, processor: Any, choose: Choose) -> Model:
    """`module` is our own, which shares the weights of the user's. That one is `given`."""
    if is_adapted := hasattr(module, "get_base_model"):
        given, module = given.get_base_model(), adapters.unwrap(module)
    name = type(module).__name__
    architecture = _describe(type(module), module.config, name)
    if architecture.head is None and module.base_model is not module and _has_own_head(module):
        architecture = replace(architecture, head=UNKNOWN)
    if architecture.head not in (None, GENERATION) and not is_adapted:
        architecture = replace(architecture, is_trained=_is_head_trained(given, architecture))
    repository = None
    if processor is None and (source := module.config.name_or_path):
        name, repository = source, open_repository(source)
    task = choose(architecture := replace(architecture, repository=repository))
    if repository:
        processor = load_processor(repository, task.processor_class(architecture))
    notes = [_UNTRAINED] * (not architecture.is_trained and not task.heads)
    return replace(_as_model(module, name, task, processor), notes=notes, repository=repository)


def load_processor(repository: Repository, class_name: str) -> Any:
    is_for_text = class_name == "AutoTokenizer"
    if not (is_for_text or repository.has(PROCESSOR) or repository.has("processor_config.json")):
        raise InputError(f"{repository.name}: has no {PROCESSOR}, so its preprocessing is unknown.")
    is_at_hand = not repository.commit or class_name == "AutoImageProcessor"
    source = repository.folder if is_at_hand else repository.name
    with _loading(repository.name):
        loader = getattr(transformers, class_name)
        return loader.from_pretrained(source, revision=repository.commit, trust_remote_code=False)


def _as_model(module: Any, name: str, task: type[Task], processor: Any) -> Model:
    build = partial(type(module), module.config)
    with blaming(name, f"does not suit the task {task.name}"):
        model = task.adapt(Model(name=name, module=module, task=task.name, build=build))
        return model if processor is UNNEEDED else task.with_processor(model, processor)


def _describe(network: Any, config: Any, name: str) -> Architecture:
    inputs: set[Input] = {x for key, x in _INPUTS.items() if key in network.main_input_name}
    if hasattr(config, "vision_config"):
        inputs |= {"pictures", "text"}
    head = next(filter(None, (_head_of(x.__name__) for x in network.__mro__)), None)
    if head in _WRITING or (head is None and network.can_generate()):
        head = GENERATION
    return Architecture(name=name, inputs=frozenset(inputs), head=head, config=config)


def _head_of(class_name: str) -> str | None:
    found = re.search(r"For([A-Z]\w+)", class_name)
    return found and found[1]


def _has_own_head(module: Any) -> bool:
    """Say whether a class that transformers does not have adds weights to its base model."""
    inner = {*module.base_model.parameters()}
    is_foreign = not type(module).__module__.startswith("transformers.")
    return is_foreign and any(x not in inner for x in module.parameters())


def _is_head_trained(module: Any, architecture: Architecture) -> bool:
    """A head that a checkpoint lacks starts at random, with a bias of zero."""
    saved = module.config.architectures
    if not saved or architecture.head in map(_head_of, saved) or type(module).__name__ in saved:
        return True
    body = {*module.base_model.parameters()}
    head = {name: x for name, x in module.named_parameters() if x not in body}
    if biases := [x for name, x in head.items() if name.endswith("bias")]:
        return any(x.any() for x in biases)
    # An optimiser that is not fused counts its steps in each tensor's version.
    has_stepped = any(getattr(x, "_version", 0) > 1 for x in head.values())
    return has_stepped or _has_left_its_checkpoint(module)


def _has_left_its_checkpoint(module: Any) -> bool:
    """Compare the last tensor of the model's body with that of the checkpoint that it came from."""
    *_, (name, tensor) = module.base_model.named_parameters()
    with suppress(SdcError):
        folder = open_repository(module.config.name_or_path).folder
        for file in folder.glob(WEIGHTS.replace(".", "*.")):
            with safe_open(file, "pt") as weights:
                for key in {name, f"{module.base_model_prefix}.{name}"} & {*weights.keys()}:
                    return not weights.get_tensor(key).to(tensor).equal(tensor)
    return False


def _saved_network(config: Any) -> Any:
    saved = (getattr(transformers, x, None) for x in config.architectures or ())
    return next(filter(None, saved), None) or _bare_network(config)


def _bare_network(config: Any) -> Any:
    network = auto.MODEL_MAPPING[type(config)]
    return network[0] if isinstance(network, tuple) else network


def _load_weights(
    network: Any, config: Any, repository: Repository, loading: Loading
) -> tuple[Any, list[str]]:
    """Also give the tensors that the files lack."""
    quantised = getattr(config, "quantization_config", None)
    with _loading(repository.name):
        sizes = [*_saved_sizes(repository)]  # the config may name a coarser type than they have
        dtype = main_dtype(sizes) if quantised else choose_dtype(sizes, loading.dtype)
        if not quantised:
            check_room(repository.name, sum(x for _, x in sizes), dtype, loading.device)
        module, found = network.from_pretrained(
            repository.folder,
            config=config,
            ignore_mismatched_sizes=True,  # these count as lacking, unless an adapter has them
            dtype=dtype,
            output_loading_info=True,
            use_safetensors=True,
            trust_remote_code=False,
            use_kernels=False,  # these are fetched from the hub
            attn_implementation=None,  # and a config may name one
            adapter_kwargs={"subfolder": ADAPTER},  # it finds none there, and leaves that to us
        )
    if quantised and not getattr(module, "hf_quantizer", None):
        method = quantised.get("quant_method")
        cause = f"is quantised by {method}, which this release of transformers cannot load"
        raise InputError(f"{repository.name}: {cause}.")
    return module, sorted({*found["missing_keys"], *(x for x, *_ in found["mismatched_keys"])})


def _saved_sizes(repository: Repository) -> Iterator[tuple[torch.dtype, int]]:
    for file in repository.folder.glob(WEIGHTS.replace(".", "*.")):
        with safe_open(file, "pt") as weights:
            for tensor in map(weights.get_slice, weights.keys()):
                yield _HALVES.get(tensor.get_dtype(), torch.float32), math.prod(tensor.get_shape())


@contextmanager
def _loading(name: str) -> Iterator[None]:
    with quiet_transformers(), blaming(name, "cannot be loaded"):
        yield
