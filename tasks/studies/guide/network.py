"""Build the study's network from the config that the shards hold."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from safetensors.torch import save
from torch import Tensor, nn

from ...core.errors import InputError


def is_timm(config: Mapping[str, Any]) -> bool:
    return "architecture" in config


def build_network(config: Mapping[str, Any]) -> nn.Module:
    """Its weights are random. Nothing is fetched, and no code is run but the library's own."""
    if is_timm(config):
        import timm.models

        build = timm.models.model_entrypoint(config["architecture"])
        arguments = {**config.get("model_args", {}), "num_classes": config["num_classes"]}
        return build(pretrained=False, **arguments)
    with quiet_transformers() as transformers:
        parsed = transformers.CONFIG_MAPPING[config["model_type"]].from_dict({**config})
        return transformers.AutoModelForImageClassification.from_config(
            parsed, trust_remote_code=False, attn_implementation=None, dtype="float32"
        )


def dump_tensors(tensors: Mapping[str, Tensor]) -> bytes:
    return save({name: x.contiguous().clone() for name, x in tensors.items()})


@contextmanager
def quiet_transformers() -> Iterator[Any]:
    """Give the library, with its progress bars and its warnings off."""
    if not find_spec("transformers"):
        raise InputError("this model needs transformers. Install: pip install 'sdc-bench[guide]'")
    import transformers

    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
