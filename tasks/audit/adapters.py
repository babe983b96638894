"""Load an adapter of PEFT's, such as a LoRA, and merge it into its base model."""

import hashlib
from functools import cached_property
from typing import Any

from safetensors import safe_open
from transformers.models.auto import modeling_auto as auto

from ..core.errors import InputError
from ..core.hub import ADAPTER, ADAPTER_WEIGHTS, CONFIG, Repository, open_repository
from .checks import require
from .placement import is_quantised

_NETWORKS = {
    "CAUSAL_LM": auto.MODEL_FOR_CAUSAL_LM_MAPPING,
    "SEQ_2_SEQ_LM": auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING,
    "SEQ_CLS": auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING,
    "TOKEN_CLS": auto.MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING,
    "QUESTION_ANS": auto.MODEL_FOR_QUESTION_ANSWERING_MAPPING,
}
_LAST_LAYERS = ("score.weight", "classifier.weight", "classifier.out_proj.weight")


class Adapter:
    def __init__(self, repository: Repository) -> None:
        require("peft")
        self._repository, self._settings = repository, repository.read(ADAPTER)
        self._revision = repository.fetch_weights(may_be_split=False, whole=ADAPTER_WEIGHTS)

    @cached_property
    def base(self) -> Repository:
        """Find the base model, which lies beside the adapter or else where its config says."""
        own = self._repository
        if own.has(CONFIG) and own.has_weights():
            return own
        if not isinstance(name := self._settings.get("base_model_name_or_path"), str) or not name:
            raise InputError(f"{own.name}: its {ADAPTER} does not name its base model.")
        try:
            return open_repository(name, self._settings.get("revision"))
        except InputError as error:
            raise InputError(f"{own.name}: is an adapter of {error}") from error

    def network(self, config: Any) -> Any:
        """Give the class that the adapter was trained in, and set the config's count of classes."""
        import transformers

        rows = (shape[0] for name, shape in self._shapes.items() if name.endswith(_LAST_LAYERS))
        if (count := next(rows, config.num_labels)) != config.num_labels:
            config.num_labels = count
        if mapping := _NETWORKS.get(self._settings.get("task_type", "")):
            return mapping[type(config)]
        saved = (self._settings.get("auto_mapping") or {}).get("base_model_class", "")
        return getattr(transformers, saved, None)

    def holds(self, tensor: str) -> bool:
        return f"base_model.model.{tensor}" in self._shapes

    def apply(self, module: Any) -> Any:
        from peft import PeftModel

        adapted = PeftModel.from_pretrained(module, self._repository.folder)
        module = unwrap(adapted)
        return module if is_quantised(module) else adapted.merge_and_unload()

    def revision(self, of_base: str) -> str:
        """A hub's commit can be asked for again. A folder's hash covers the base model too."""
        both = hashlib.sha256(f"{of_base} {self._revision}".encode()).hexdigest()[:16]
        return self._repository.commit or both

    @cached_property
    def _shapes(self) -> dict[str, list[int]]:
        with safe_open(self._repository.folder / ADAPTER_WEIGHTS, "pt") as weights:
            return {name: weights.get_slice(name).get_shape() for name in weights.keys()}  # noqa: SIM118


def unwrap(adapted: Any) -> Any:
    """Give the base model with the adapter's layers in it. Merging would change its weights."""
    if adapted.active_peft_config.is_prompt_learning:
        cause = "its adapter adds tokens to the prompt, which we cannot follow"
        raise InputError(f"{type(adapted).__name__}: {cause}.")
    return adapted.get_base_model()
