"""Fetch one file over HTTP, with retries, resuming and a checksum."""

from http import HTTPStatus
from pathlib import Path

import requests
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from ...core.display import Display
from ...core.errors import InputError, SdcError
from ...core.files import check_room, hash_file
from . import RemoteFile

ATTEMPTS = 4
FIRST_WAIT_SECONDS = 1.0
TIMEOUT_SECONDS = 60


class _WrongBytes(Exception):
    pass


def fetch(
    folder_url: str, file: RemoteFile, cache: Path, display: Display, query: str = ""
) -> Path:
    """Return the verified file in `cache`, where a partial one also waits for the next try."""
    url = f"{folder_url.rstrip('/')}/{file.name}{query}"
    whole = file.place_in(cache)
    if whole.exists() and _checksum(whole, file) == file.checksum:
        return whole
    whole.parent.mkdir(parents=True, exist_ok=True)
    partial = whole.with_name(f"{whole.name}.partial")
    check_room(cache, file.lacking_in(cache), file.name, "Make room, or give a copy with --data.")
    retrying = Retrying(
        retry=retry_if_exception(_may_pass),
        stop=stop_after_attempt(ATTEMPTS),
        wait=wait_exponential(FIRST_WAIT_SECONDS),
        before_sleep=lambda _: display.note(f"{file.name}: the download broke off; trying again"),
        reraise=True,
    )
    advice = "Name a mirror in the source's settings, or give your own copy with --data."
    try:
        retrying(_complete, url, file, partial, display)
    except _WrongBytes as error:
        raise InputError(f"{url}: not the official file: {error}. {advice}") from error
    except requests.RequestException as error:
        raise SdcError(f"{url}: the download failed ({error}). {advice}") from error
    return partial.replace(whole)


def _complete(url: str, file: RemoteFile, partial: Path, display: Display) -> None:
    partial.touch()
    if partial.stat().st_size < file.size:
        _receive(url, file, partial, display)
    size, checksum = partial.stat().st_size, _checksum(partial, file)
    if checksum != file.checksum:
        partial.unlink()
        raise _WrongBytes(
            f"got {size:,} bytes with checksum {checksum}; "
            f"expected {file.size:,} with {file.checksum}"
        )


def _receive(url: str, file: RemoteFile, partial: Path, display: Display) -> None:
    headers = {"Accept-Encoding": "identity"}
    if received := partial.stat().st_size:
        headers["Range"] = f"bytes={received}-"
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # the server's file is too short, as the checksum will show
        response.raise_for_status()
        resumed = response.status_code == HTTPStatus.PARTIAL_CONTENT
        with partial.open("ab" if resumed else "wb") as output:
            for chunk in response.iter_content(2**16):
                output.write(chunk)
                display.progress(file.name, output.tell(), file.size)
                if output.tell() > file.size:
                    return


def _checksum(path: Path, file: RemoteFile) -> str:
    algorithm = file.checksum.partition(":")[0]
    return f"{algorithm}:{hash_file(path, algorithm).hex()}"


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return error.response.status_code in (408, 429) or error.response.status_code >= 500
    return isinstance(error, requests.RequestException | _WrongBytes)
