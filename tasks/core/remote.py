"""The workspace's DVC remote, and where its run store lies."""

import re
from dataclasses import dataclass
from typing import Any

from .compute import ComputeSettings
from .errors import InputError
from .storage import Folder, LocalFolder, S3Folder
from .workspace import Workspace

REMOTE_NAME = "storage"

# Neither has room for user:password@.
_S3_URL = re.compile(r"s3://[\w.-]+(/[\w./-]*)?")
_ENDPOINT = re.compile(r"https?://[\w.:\[\]-]+(/[\w./-]*)?")


@dataclass(frozen=True)
class Remote:
    url: str
    client_options: dict[str, str]

    @property
    def folder(self) -> S3Folder | None:
        """None for a remote of another kind, which only DVC can use."""
        return S3Folder(self.url, self.client_options) if self.url.startswith("s3://") else None


def find_remote(workspace: Workspace) -> Remote | None:
    config = dvc_config(workspace)
    section = config["remote"].get(config["core"].get("remote"))
    if not section:
        return None
    names = {"endpointurl": "endpoint_url", "region": "region_name"}
    return Remote(
        section["url"], {new: section[old] for old, new in names.items() if old in section}
    )


def set_remote(workspace: Workspace, url: str, endpoint: str | None, region: str | None) -> None:
    """Make this the default remote in .dvc/config, which is meant to be committed."""
    advice = "Credentials go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or in ~/.aws."
    if not _S3_URL.fullmatch(url):
        raise InputError(f"the remote should look like s3://bucket/folder. {advice}")
    if endpoint and not _ENDPOINT.fullmatch(endpoint):
        raise InputError(f"--endpoint should look like https://host:port. {advice}")
    section = {"url": url.rstrip("/"), "endpointurl": endpoint, "region": region}
    with dvc_config(workspace).edit("repo") as config:
        config["core"]["remote"] = REMOTE_NAME
        config["remote"][REMOTE_NAME] = {key: value for key, value in section.items() if value}


def store_folder(workspace: Workspace, compute: ComputeSettings) -> Folder:
    """`compute.store`. By default it is in the workspace or, for a cluster, on the remote."""
    if compute.store is None and compute.address is None:
        return LocalFolder(workspace.store)
    if compute.store and not compute.store.startswith("s3://"):
        return LocalFolder(workspace.root / compute.store)
    remote = find_remote(workspace)
    if compute.store:
        return S3Folder(compute.store, remote.client_options if remote else {})
    if remote and remote.folder:
        return remote.folder / "store"
    raise InputError(
        "params.yaml: compute.address: a cluster's workers need a run store that they can reach. "
        "Set an S3 remote with `sdc remote s3://bucket/folder`, or set compute.store."
    )


def dvc_config(workspace: Workspace) -> Any:
    from dvc.config import Config, ConfigError

    try:
        return Config(str(workspace.root / ".dvc"))
    except ConfigError as error:
        raise InputError(f".dvc/config: {error}") from error
