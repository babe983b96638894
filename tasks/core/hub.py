"""A hub name or a folder -> a local folder with a config and safetensors, and its revision."""

import json
import re
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import (
    get_hf_file_metadata,
    get_token,
    hf_hub_download,
    hf_hub_url,
    is_offline_mode,
    try_to_load_from_cache,
)
from huggingface_hub.errors import GatedRepoError, HFValidationError

from .errors import InputError, SdcError, describe, is_of_a_locked_home
from .files import hash_file, read_limited

CONFIG, PROCESSOR, WEIGHTS = "config.json", "preprocessor_config.json", "model.safetensors"
INDEX, OPEN_CLIP = f"{WEIGHTS}.index.json", "open_clip_model.safetensors"
ADAPTER, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
MAX_BYTES = 2**26  # of a JSON file
_NO_PICKLES = (
    "Other weights are pickles, which could run any code, so they are never loaded. If you trust "
    "them, load the model yourself, and call `sdc.audit(model, ...)`."
)
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_WEIGHTS_HASH = re.compile(r"[0-9a-f]{16}(\+[0-9a-f]{16})*")  # the revision of a folder
_REFUSED = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)


class Repository(NamedTuple):
    name: str
    folder: Path
    commit: str | None  # None for the user's own folder

    def has(self, file: str) -> bool:
        """Say whether it has a file, which is fetched if need be. Offline, the cache decides."""
        if (self.folder / file).is_file():
            return True
        return bool(self.commit and not is_offline_mode() and _fetch(self.name, file, self.commit))

    def has_extra(self, file: str) -> bool:
        """Ask for a file that most models lack. A cached model still loads with no network."""
        if (
            self.commit
            and try_to_load_from_cache(self.name, file, revision=self.commit) is not None
        ):
            return (self.folder / file).is_file()  # the cache also remembers what the hub lacks
        try:
            return self.has(file)
        except SdcError:
            return False

    def has_weights(self) -> bool:
        return self.has(INDEX) or self.has(WEIGHTS)

    def read(self, file: str, kind: type = dict) -> Any:
        try:
            document = json.loads(read_limited(self.folder / file, MAX_BYTES))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self.folder / file}: damaged JSON ({error}).") from error
        if not isinstance(document, kind):
            wanted = "object" if kind is dict else "list"
            raise InputError(f"{self.folder / file}: must be a JSON {wanted}.")
        return document

    def fetch_weights(self, may_be_split: bool, whole: str = WEIGHTS) -> str:
        """Fetch the weights, and give the revision: the hub's commit, or else their hash."""
        files = [whole]
        if not self.has(whole):
            if not (may_be_split and self.has(INDEX)):
                raise self._lacking(f"has no {whole}. {_NO_PICKLES}")
            files = sorted({*map(str, dict(self.read(INDEX).get("weight_map", {})).values())})
        for file in files:
            if Path(file).name != file or not file.endswith(".safetensors") or not self.has(file):
                raise self._lacking(f"its {INDEX} names {file}, no safetensors of its.")
        return self.commit or "+".join(hash_file(self.folder / x).hex()[:16] for x in files)

    def _lacking(self, cause: str) -> InputError:
        if self.commit and is_offline_mode():
            cause = "its weights are not all in the cache, and HF_HUB_OFFLINE is set."
        return InputError(f"{self.name}: {cause}")


def open_repository(name: str, revision: str | None = None) -> Repository:
    if (folder := Path(name).expanduser()).exists():
        if not any((folder / x).is_file() for x in (CONFIG, ADAPTER)):
            saved = "as timm or transformers saves one, with safetensors"
            raise InputError(f"{folder}: should be a model's folder with a {CONFIG}, {saved}.")
        return Repository(name, folder, None)
    if not _HUB_NAME.fullmatch(name) or _WEIGHTS_HASH.fullmatch(revision or ""):
        raise InputError(f"{name}: is no folder, and no name on the hub. Has it been moved?")
    try:
        cached = is_offline_mode() and try_to_load_from_cache(name, ADAPTER, revision=revision)
        first = ADAPTER if isinstance(cached, str) else CONFIG
        config = _fetch(name, first, revision) or _fetch(name, ADAPTER, revision)
    except SdcError as error:
        if folder.parent.name and folder.parent.is_dir():
            cause = (
                f"no such folder in {folder.parent}. Has it been moved? As a hub's name, {error}"
            )
            raise InputError(f"{name}: {cause}") from error
        raise
    if not config:
        if revision:
            raise InputError(f"{name}: the hub has no revision {revision} of it that you may read.")
        raise InputError(
            f"{name}: is no folder, and the hub has no such model that you may read. A name looks "
            "like timm/resnet18.a1_in1k. For a private one, type `hf auth login`."
        )
    return Repository(name, config.parent, config.parent.name)


def token_for(name: str, commit: str | None) -> str | None:
    """Give the user's token, but only if the hub refuses that model to those who have none."""
    if not (token := get_token()) or is_offline_mode():
        return None
    try:
        get_hf_file_metadata(hf_hub_url(name, CONFIG, revision=commit), token=False)
    except Exception as error:  # the client's own, or any of its HTTP library's
        return token if _is_refusal(error) else None
    return None


def _is_refusal(error: Exception) -> bool:
    responses = (getattr(x, "response", None) for x in (error, error.__cause__))
    return any(getattr(x, "status_code", None) in _REFUSED for x in responses)


def _fetch(name: str, file: str, commit: str | None) -> Path | None:
    """Give None if the hub says that it has no such thing."""
    try:
        return Path(hf_hub_download(name, file, revision=commit))
    except HFValidationError:
        return None
    except GatedRepoError as error:
        advice = f"Accept its terms at huggingface.co/{name}, then type `hf auth login`."
        raise InputError(f"{name}: is gated. {advice}") from error
    except Exception as error:  # the client's own, or any of its HTTP library's
        if is_of_a_locked_home(error):
            raise SdcError(describe(error)) from error
        if _is_refusal(error):
            return None
        cause = describe(error.__cause__ or error).partition("\n")[0]
        raise SdcError(
            f"{name}: cannot reach the hub for {file} ({cause}). Check the network, or give the "
            "model's folder."
        ) from error
