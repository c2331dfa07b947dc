"""Files fetched once from their makers, or from the mirror named by `$MADE_MIRROR`."""

import hashlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import requests
from filelock import FileLock

from made.errors import MadeError
from made.progress import notice, progress
from made.storage import atomic_write, cache_folder, file_hash

RETRY_WAITS_SECONDS: tuple[float, ...] = (1, 4, 15)
PROBE_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS = 5, 60
MEGABYTE = 2**20

T = TypeVar("T")


class Transient(Exception):
    """A failure that another try may not meet."""


def with_retries(attempt: Callable[[], T], what: str, remedy: str) -> T:
    for wait in (*RETRY_WAITS_SECONDS, None):
        try:
            return attempt()
        except Transient as error:
            if wait is None:
                raise MadeError(f"{what} failed {len(RETRY_WAITS_SECONDS) + 1} times: {error}. {remedy}") from None
            notice(f"{what} failed ({error}). Trying again in {wait:g} s.")
            time.sleep(wait)
    raise AssertionError("unreachable")


def is_reachable(url: str) -> bool:
    """Any answer will do: this only tells a missing network from a present one."""
    try:
        requests.head(url, timeout=PROBE_TIMEOUT_SECONDS)
    except requests.RequestException:
        return False
    return True


@dataclass(frozen=True)
class Download:
    what: str
    file_name: str
    origin: str
    md5: str | None = None  # where the makers publish one

    @property
    def url(self) -> str:
        mirror = os.environ.get("MADE_MIRROR")
        return f"{mirror.rstrip('/')}/{self.file_name}" if mirror else self.origin

    @property
    def path(self) -> Path:
        return cache_folder("downloads") / self.file_name

    def obstacles(self) -> list[str]:
        if self.path.exists() or is_reachable(self.url):
            return []
        return [f"{self.what} must be downloaded, and {urlsplit(self.url).hostname} cannot be reached. {self._by_hand}"]

    def fetch(self) -> Path:
        """The file's path in the cache. It gets that name only once it is whole."""
        with FileLock(f"{self.path}.lock"):
            if not self.path.exists():
                with_retries(self._download, f"Downloading {self.file_name}", self._by_hand)
            elif self.md5 and file_hash(self.path, "md5") != self.md5:
                raise MadeError(f"{self.path} does not have the published checksum. Delete it to download it again.")
        return self.path

    @property
    def _by_hand(self) -> str:
        return f"Check the network, or fetch {self.origin} elsewhere and save it as {self.path}."

    def _download(self) -> None:
        try:
            with requests.get(self.url, stream=True, timeout=READ_TIMEOUT_SECONDS) as response:
                if 400 <= response.status_code < 500 and response.status_code != requests.codes.too_many_requests:
                    raise MadeError(
                        f"The server refused {self.file_name} (HTTP {response.status_code}). {self._by_hand}"
                    )
                if response.status_code != requests.codes.ok:
                    raise Transient(f"HTTP {response.status_code}")
                if response.headers.get("Content-Type", "").startswith("text/html"):
                    raise Transient("the server sent a web page instead")
                self._save(response)
        except requests.RequestException as error:
            raise Transient(f"the connection failed or was cut: {type(error).__name__}") from None

    def _save(self, response: requests.Response) -> None:
        checksum, megabytes = (
            hashlib.md5(usedforsecurity=False),
            int(response.headers.get("Content-Length", 0)) // MEGABYTE,
        )
        with (
            atomic_write(self.path) as file,
            progress(f"Downloading {self.file_name} (MB)", megabytes or None) as update,
        ):
            for chunk in response.iter_content(MEGABYTE):
                file.write(chunk)
                checksum.update(chunk)
                update(file.tell() // MEGABYTE)
            if not file.tell():
                raise Transient("the reply was empty")
            if self.md5 and checksum.hexdigest() != self.md5:
                raise Transient("the file does not have the published checksum")
