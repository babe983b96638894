"""Load a model of transformers, tell its kind, and find what prepares its inputs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import transformers
from PIL.Image import Image
from torch import Tensor
from transformers.models.auto import modeling_auto as auto

from ..core.errors import InputError
from ..core.hub import PROCESSOR, Repository
from .checks import blaming
from .model import UNNEEDED, Kind, Model
from .settings import DATE

_HEADS = ("ForImageClassification", "ForSequenceClassification", "ForQuestionAnswering")
_TODAY = re.compile(r"""strftime_now\s*\(\s*(['"])([^'"]*)\1\s*\)""")
_GENERATORS: dict[Kind, Any] = {
    "vision-language": auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
    "encoder-decoder": auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
    "causal": auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
}


def load(repository: Repository, config: dict[str, Any], processor: Any) -> Model:
    name = repository.name
    if config["model_type"] not in transformers.CONFIG_MAPPING:
        cause = "needs code from its repository, which is never run"
        unknown = f"is a {config['model_type']}, which this release of transformers does not know"
        advice = "If you trust it, load it yourself, and call `sdc.audit(model, ...)`."
        raise InputError(f"{name}: {cause if 'auto_map' in config else unknown}. {advice}")
    with _loading(name):
        parsed = transformers.AutoConfig.from_pretrained(repository.folder, trust_remote_code=False)
        saved = [x for x in parsed.architectures or () if _answers(x)]
        network = (
            getattr(transformers, saved[0], None) if saved else auto.MODEL_MAPPING[type(parsed)]
        )
        network: Any = network or auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING[type(parsed)]
    if processor is None:
        processor = load_processor(repository, _kind(network, parsed, name))
    revision = repository.fetch_weights(may_be_split=True)
    with _loading(name):
        module, found = network.from_pretrained(
            repository.folder,
            output_loading_info=True,
            use_safetensors=True,
            trust_remote_code=False,
            use_kernels=False,  # these are fetched from the hub
            attn_implementation=None,  # and a config may name one
        )
    if lacking := sorted(x for x in found["missing_keys"] if "pooler" not in x or saved):
        cause = f"{len(lacking)} of its tensors are not in its weights, such as {lacking[0]}"
        raise InputError(f"{name}: {cause}.")
    return with_processor(replace(describe(module), name=name, revision=revision), processor)


def describe(module: Any) -> Model:
    """A base checkpoint that was loaded with a head has a random one, which is none."""
    name, config = type(module).__name__, module.config
    has_head = _answers(name) and any(map(_answers, config.architectures or [name]))
    if (kind := _kind(type(module), config, name)) == "pictures":
        module = module.vision_model if hasattr(module, "text_model") else module
    elif not has_head:
        kind, module = "encoder", module.base_model
    elif kind == "encoder" and getattr(config, "pad_token_id", None) is None:
        config.pad_token_id = config.eos_token_id  # by which a decoder finds the last token
    labels = config.id2label if has_head and kind in ("pictures", "encoder") else {}
    classes = [labels[index] for index in sorted(labels)]
    return Model(
        name=name,
        module=module,
        kind=kind,
        has_head=has_head,
        classes=[f"not {classes[0]}", *classes] if len(classes) == 1 else classes,
        build=partial(type(module), module.config),
    )


def load_processor(repository: Repository, kind: Kind) -> Any:
    with_pictures = kind in ("pictures", "vision-language")
    if with_pictures and not (repository.has(PROCESSOR) or repository.has("processor_config.json")):
        raise InputError(f"{repository.name}: has no {PROCESSOR}, so it is no model of pictures.")
    loaders = {"pictures": "AutoImageProcessor", "vision-language": "AutoProcessor"}
    source = repository.name if repository.commit and kind != "pictures" else repository.folder
    with _loading(repository.name):
        loader = getattr(transformers, loaders.get(kind, "AutoTokenizer"))
        return loader.from_pretrained(source, revision=repository.commit, trust_remote_code=False)


def with_processor(model: Model, processor: Any) -> Model:
    """The processor must be our own copy, since it is changed."""
    if processor is UNNEEDED:
        return model
    if model.kind == "pictures":
        return replace(model, transform=processor and partial(_pixels, model.name, processor))
    if processor is None:
        raise InputError(f"{model.name}: its tokeniser is unknown. Give `tokenizer=`.")
    if model.kind in ("causal", "vision-language"):
        _fix_the_date(processor, model.name)
    if model.kind == "vision-language":
        processor.image_processor.do_image_splitting = False
        transform = partial(_pixels, model.name, processor.image_processor)
        return replace(model, processor=processor, transform=transform)
    if not getattr(processor, "is_fast", False) or len(processor) <= len(processor.all_special_ids):
        raise InputError(
            f"{model.name}: has no tokeniser that gives offsets, as tokenizer.json does."
        )
    return replace(model, processor=processor)


def _fix_the_date(processor: Any, name: str) -> None:
    """A chat template that puts today's date in the prompt would change the results each day."""
    template = getattr(processor, "chat_template", None)
    template = template.get("default") if isinstance(template, dict) else template
    if template and re.search(r"strftime_now\s*\(", template):
        fixed = _TODAY.sub(lambda x: f"{x[1]}{DATE.strftime(x[2])}{x[1]}", template)
        if re.search(r"strftime_now\s*\(", fixed):
            cause = "its chat template asks for today's date in a way that we cannot fix"
            raise InputError(f"{name}: {cause}. Write a date in place of strftime_now.")
        processor.chat_template, processor.fixed_date = fixed, str(DATE)


def _pixels(name: str, processor: Any, picture: Image) -> Tensor:
    pixels = processor(picture, return_tensors="pt")["pixel_values"]
    if pixels.ndim < 4 or pixels.shape[:-3].numel() != 1:
        raise InputError(f"{name}: its processor cuts a picture into parts, which we cannot place.")
    return pixels.reshape(pixels.shape[-3:])


def _answers(architecture: str) -> bool:
    generates = any(architecture in x.values() for x in _GENERATORS.values())
    return generates or any(x in architecture for x in _HEADS)


def _kind(network: Any, config: Any, name: str) -> Kind:
    sees = network.main_input_name == "pixel_values" or hasattr(config, "vision_config")
    generates: list[Kind] = [
        kind for kind, x in _GENERATORS.items() if network.__name__ in x.values()
    ]
    if sees:
        return "vision-language" if "vision-language" in generates else "pictures"
    if network.main_input_name != "input_ids":
        raise InputError(f"{name}: takes {network.main_input_name}, and neither pictures nor text.")
    if generates:
        return generates[-1] if not config.is_encoder_decoder else "encoder-decoder"
    if config.is_encoder_decoder:
        raise InputError(f"{name}: is an encoder-decoder, and only one that writes text is read.")
    return "span" if "ForQuestionAnswering" in network.__name__ else "encoder"


@contextmanager
def _loading(name: str) -> Iterator[None]:
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with blaming(name, "cannot be loaded"):
            yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
