"""A frozen timm network that turns pictures into grids of features, each picture only once."""

import copy
import hashlib
import io
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from timm.models import get_pretrained_cfg, get_pretrained_cfg_value, is_model, list_models
from torch import nn

from ...models.shared.feature_grid import FeatureGrid
from ..core.device import in_full_precision
from ..core.errors import SdcError, describe, near_miss
from ..core.files import write_whole
from ..core.fingerprint import Code
from ..core.settings import SettingError

if TYPE_CHECKING:  # so that an edit to the shard format leaves the features as they are
    from .shard_writer import ShardJob

# timm by itself might fall back on a pickle. Its CLIP repositories have the second.
HUB_FILES = ("model.safetensors", "open_clip_model.safetensors")


class Backbone:
    """`weights` is "hub", "random" or a safetensors file. Faults are those of these settings."""

    def __init__(
        self,
        name: str,
        weights: str,
        size: int,
        stride: int | None,
        job: "ShardJob",
        blocks: int | None = None,
    ) -> None:
        name = name.removeprefix("timm/")
        network = _build(name, weights, _layout(name, size, blocks), job.workspace.root)
        levels = {x: level for level, x in enumerate(network.feature_info.reduction())}
        if stride is not None and stride not in levels:
            raise SettingError(("stride",), f"{name} has the strides {[*levels]}, not {stride}.")
        level = levels[stride or max(levels)]
        self.network = FeatureGrid(network, level).eval()
        # Enough to build the network again, for fine-tuning.
        self.recipe = {"name": name, "level": level, "options": _layout(name, size, blocks)}
        try:
            self.shape = run_network(self.network, np.zeros((1, size, size, 3), np.uint8)).shape[1:]
        except (RuntimeError, AssertionError) as error:
            raise SettingError(("image_size",), f"{name} cannot take it ({error}).") from error
        kind, self._run = job.place_on_cluster(self.network) or (
            job.device.type,
            partial(run_network, self.network.to(job.device)),
        )
        made_by = self.recipe, Code().fingerprint(__name__), kind
        digest = hashlib.sha256(str(made_by).encode())
        for values in self.network.state_dict().values():
            digest.update(values.cpu().numpy().tobytes())
        self.folder = job.workspace.store / "features" / digest.hexdigest()[:24]

    def __call__(self, pictures: np.ndarray) -> np.ndarray:
        """[pictures, size, size, 3] in uint8 -> [pictures, rows, columns, channels] in float16."""
        keys = [hashlib.sha256(picture.tobytes()).hexdigest()[:32] for picture in pictures]
        files = [self.folder / key[:2] / f"{key}.npy" for key in keys]
        features, missing = np.empty((len(pictures), *self.shape), np.float16), []
        for index, file in enumerate(files):
            try:
                features[index] = np.load(file, allow_pickle=False)
            except (OSError, ValueError, EOFError):
                missing.append(index)
        if missing:
            features[missing] = self._run(pictures[missing])
        if not np.isfinite(features).all():
            raise SettingError(("backbone",), "its features overflow 16 bits. Choose another.")
        for index in missing:
            np.save(stream := io.BytesIO(), features[index])
            write_whole(files[index], stream.getvalue())
        return features

    def dump_weights(self) -> bytes:
        return save({k: x.cpu().contiguous() for k, x in self.network.state_dict().items()})


@torch.no_grad()
def run_network(network: nn.Module, pictures: np.ndarray) -> np.ndarray:
    device = next(network.parameters()).device
    with in_full_precision():
        return network(torch.tensor(pictures, device=device)).half().cpu().numpy()


def _layout(name: str, size: int, blocks: int | None) -> dict[str, Any]:
    config = None
    with suppress(RuntimeError):  # an unknown tag after the dot
        config = get_pretrained_cfg(name) if is_model(name) else None
    if config is None:
        hint = near_miss(name, [*list_models(), *list_models(pretrained=True)])
        raise SettingError(("backbone",), f"timm has no model {name!r}. {hint}")
    options: dict[str, Any] = {"img_size": size} if config.fixed_input_size else {}
    return options | {"out_indices": (blocks - 1,)} if blocks else options


def _build(name: str, weights: str, options: dict[str, Any], root: Path) -> Any:
    if weights != "random":
        file = _fetch(name) if weights == "hub" else root / weights
        try:
            overlay = {"state_dict": load_file(file)}
        except (OSError, SafetensorError) as error:
            raise SettingError(("weights",), f"{file}: no safetensors file ({error}).") from error
        options |= {"pretrained": True, "pretrained_cfg_overlay": overlay}
    network = _create(name, weights, options, seed=0)
    if weights != "random":
        # timm passes over what a file lacks, and renames keys, so only a second seed shows a gap.
        other = _create(name, weights, options, seed=1).state_dict()
        if lacking := [k for k, x in network.state_dict().items() if not x.equal(other[k])]:
            cause = f"{len(lacking)} of its tensors are not in the file, such as {lacking[0]}"
            raise SettingError(("weights",), f"{name} with {weights} weights: {cause}.")
    return network


def _create(name: str, weights: str, options: dict[str, Any], seed: int) -> Any:
    torch.manual_seed(seed)
    try:
        return timm.create_model(name, features_only=True, **copy.deepcopy(options))
    except (RuntimeError, TypeError, LookupError, AssertionError) as error:
        cause = " ".join(str(error).split())[:200]
        raise SettingError(("backbone",), f"{name} with {weights} weights: {cause}") from error


def _fetch(name: str) -> str:
    repository = get_pretrained_cfg_value(name, "hf_hub_id")
    advice = "Save them in inputs/ as safetensors, and name that file in data.weights."
    if not repository:
        raise SettingError(("weights",), f"the hub has none for {name}. {advice}")
    for file in HUB_FILES:
        if isinstance(cached := try_to_load_from_cache(repository, file), str):
            return cached
    try:
        with suppress(RemoteEntryNotFoundError):
            return hf_hub_download(repository, HUB_FILES[0])
        return hf_hub_download(repository, HUB_FILES[1])
    except Exception as error:  # the client's own, or any of its HTTP library's
        cause = describe(error).partition("\n")[0]
        raise SdcError(f"{repository}: cannot fetch the weights ({cause}). {advice}") from error
