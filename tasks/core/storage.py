"""A folder on this machine or in an S3 bucket, behind the same few methods."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .errors import SdcError
from .files import write_whole


class StorageError(SdcError):
    pass


@dataclass(frozen=True)
class LocalFolder:
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> "LocalFolder":
        return LocalFolder(self.path / name)

    def read(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return (self.path / name).read_bytes()
        return None

    def write(self, name: str, content: bytes) -> None:
        write_whole(self.path / name, content)

    def remove(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)


@dataclass(frozen=True)
class S3Folder:
    """It travels to workers, so it holds no credentials: each machine finds its own."""

    url: str
    client_options: dict[str, str] = field(default_factory=dict)  # endpoint_url, region_name

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "S3Folder":
        return replace(self, url=f"{self.url.rstrip('/')}/{name}")

    def check(self) -> None:
        """Raise unless the bucket answers, and lets us list this folder."""
        with self._connect() as s3:
            bucket, prefix, _ = s3.split_path(self.url)
            s3.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, MaxKeys=1)

    def read(self, name: str) -> bytes | None:
        with self._connect() as s3, suppress(FileNotFoundError):
            return s3.cat_file(str(self / name))
        return None

    def write(self, name: str, content: bytes) -> None:
        with self._connect() as s3:  # an object appears whole or not at all
            s3.pipe_file(str(self / name), content)

    def remove(self, name: str) -> None:
        with self._connect() as s3, suppress(FileNotFoundError):
            s3.rm_file(str(self / name))

    @contextmanager
    def _connect(self) -> Iterator[Any]:
        from aiohttp import ClientError as HttpError
        from botocore.exceptions import BotoCoreError, ClientError
        from s3fs import S3FileSystem

        try:
            # s3fs repeats each call five times, so botocore need not multiply that.
            retries = {"retries": {"total_max_attempts": 2, "mode": "standard"}}
            yield S3FileSystem(
                client_kwargs=self.client_options, config_kwargs=retries, use_listings_cache=False
            )
        except (OSError, BotoCoreError, ClientError, HttpError) as error:
            raise StorageError(f"cannot use {self.url}: {str(error).rstrip('.')}.") from error


Folder = LocalFolder | S3Folder
