"""A hub name or a folder -> a local folder with a config and safetensors, and its revision."""

import json
import re
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import GatedRepoError, HFValidationError

from .errors import InputError, SdcError, describe, is_of_a_locked_home
from .files import hash_file, read_limited

CONFIG, PROCESSOR, WEIGHTS = "config.json", "preprocessor_config.json", "model.safetensors"
INDEX, OPEN_CLIP = f"{WEIGHTS}.index.json", "open_clip_model.safetensors"
MAX_BYTES = 2**26  # of a JSON file
_NO_SAFETENSORS = (
    f"has no {WEIGHTS}. Other weights are pickles, which could run any code, so they are never "
    "loaded. If you trust them, load the model yourself, and call `sdc.audit(model, ...)`."
)
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_WEIGHTS_HASH = re.compile(r"[0-9a-f]{16}(\+[0-9a-f]{16})*")  # the revision of a folder
_REFUSED = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)


class Repository(NamedTuple):
    name: str
    folder: Path
    commit: str | None  # None for the user's own folder

    def has(self, file: str) -> bool:
        """It fetches the file, if it must."""
        return (self.folder / file).is_file() or bool(
            self.commit and _fetch(self.name, file, self.commit)
        )

    def read(self, file: str) -> dict[str, Any]:
        try:
            document = json.loads(read_limited(self.folder / file, MAX_BYTES))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self.folder / file}: damaged JSON ({error}).") from error
        if not isinstance(document, dict):
            raise InputError(f"{self.folder / file}: must be a JSON object.")
        return document

    def fetch_weights(self, may_be_split: bool, whole: str = WEIGHTS) -> str:
        """Gives the revision: the hub's commit, or else a hash of the weights."""
        files = [whole]
        if not self.has(whole):
            if not (may_be_split and self.has(INDEX)):
                raise InputError(f"{self.name}: {_NO_SAFETENSORS}")
            files = sorted({*map(str, dict(self.read(INDEX).get("weight_map", {})).values())})
        for file in files:
            if Path(file).name != file or not file.endswith(".safetensors") or not self.has(file):
                raise InputError(f"{self.name}: its {INDEX} names {file}, no safetensors of its.")
        return self.commit or "+".join(hash_file(self.folder / x).hex()[:16] for x in files)


def open_repository(name: str, revision: str | None = None) -> Repository:
    if (folder := Path(name).expanduser()).exists():
        if not (folder / CONFIG).is_file():
            saved = "as timm or transformers saves one, with safetensors"
            raise InputError(f"{folder}: should be a model's folder with a {CONFIG}, {saved}.")
        return Repository(name, folder, None)
    if not _HUB_NAME.fullmatch(name) or _WEIGHTS_HASH.fullmatch(revision or ""):
        raise InputError(f"{name}: is no folder, and no name on the hub. Has it been moved?")
    try:
        config = _fetch(name, CONFIG, revision)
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


def _fetch(name: str, file: str, commit: str | None) -> Path | None:
    """None if the hub says that it has no such thing."""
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
        responses = (getattr(x, "response", None) for x in (error, error.__cause__))
        if any(getattr(x, "status_code", None) in _REFUSED for x in responses):
            return None
        cause = describe(error.__cause__ or error).partition("\n")[0]
        raise SdcError(
            f"{name}: cannot reach the hub for {file} ({cause}). Check the network, or give the "
            "model's folder."
        ) from error
