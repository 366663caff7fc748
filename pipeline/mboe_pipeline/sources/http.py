"""Requests that keep to Wikimedia's rules, and downloads that outlast a bad connection."""

import os
import platform
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPException, HTTPResponse, IncompleteRead
from importlib.metadata import version
from pathlib import Path
from ssl import SSLError
from typing import TypeVar
from urllib.parse import urlsplit

from mboe_core.errors import MboeError
from mboe_core.progress import say, warn_once
from mboe_pipeline.dumps.files import Advance

# dumps.wikimedia.org allows this many connections from one address.
MAX_CONNECTIONS = 3
TIMEOUT_SECONDS = 30.0
# The pauses after failures in a row. Any progress starts the count again.
PAUSES = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 60.0)
MAX_PAUSE_SECONDS = 300
MAX_PAGE_BYTES = 32 << 20

Result = TypeVar("Result")


class NotFoundError(MboeError):
    pass


def user_agent(gives_contact: bool = True) -> str:
    contact = " ".join(os.environ.get("MBOE_CONTACT", "").split()).encode("ascii", "replace").decode()
    tool = f"mboe/{version('mboe')}"
    return f"{tool} ({contact}) CPython/{platform.python_version()}" if contact and gives_contact else tool


def warn_of_missing_contact(url: str) -> None:
    if f".{urlsplit(url).hostname}".endswith(".wikimedia.org") and not os.environ.get("MBOE_CONTACT", "").strip():
        warn_once(
            "Wikimedia asks whoever downloads for a contact address, and may refuse those who give none. "
            "Set one, as in: export MBOE_CONTACT=you@example.org"
        )


class Client:
    """Set `stopped` to end every transfer and pause."""

    def __init__(self, gives_contact: bool = True) -> None:
        self.stopped, self._gives_contact = threading.Event(), gives_contact
        self._connections = threading.Semaphore(MAX_CONNECTIONS)
        self._has_connected = False

    def read(self, url: str) -> bytes:
        def attempt() -> bytes:
            with self._open(url) as response:
                body = response.read(MAX_PAGE_BYTES)
                if len(body) == MAX_PAGE_BYTES:
                    raise MboeError(f"{url} is over {MAX_PAGE_BYTES >> 20} MiB, so it is no listing. Check --mirror.")
                if response.length:
                    raise IncompleteRead(body, response.length)
                return body

        return self._retrying(url, attempt, lambda: 0)

    def size(self, url: str) -> int:
        def attempt() -> int:
            with self._open(url, method="HEAD") as response:
                return int(response.headers.get("Content-Length", 0))

        return self._retrying(url, attempt, lambda: 0)

    def download(self, url: str, partial: Path, size: int, advance: Advance) -> None:
        """Append to `partial` until it has the whole file. `size` is 0 where the mirror does not say."""
        partial.touch()

        def attempt() -> None:
            held = partial.stat().st_size
            if size and held >= size:
                return
            with self._open(url, offset=held) as response, partial.open("ab") as file:
                # A server that ignores Range sends the bytes that are already here again.
                repeated = 0 if response.status == 206 else held
                while (chunk := response.read1(1 << 20)) and not self.stopped.is_set():
                    advance(file.write(chunk[repeated:]))
                    repeated = max(repeated - len(chunk), 0)
                    if size and file.tell() > size:
                        return
                if response.length or self.stopped.is_set():
                    raise IncompleteRead(b"", response.length)
                # With no length announced, a dropped connection looks like the end.
                if response.length is None and held < file.tell() < size:
                    raise IncompleteRead(b"", size - file.tell())

        try:
            self._retrying(url, attempt, lambda: partial.stat().st_size)
        except _BeyondEndError:
            return

    def _open(self, url: str, method: str = "GET", offset: int = 0) -> HTTPResponse:
        warn_of_missing_contact(url)
        headers = {"User-Agent": user_agent(self._gives_contact)} | ({"Range": f"bytes={offset}-"} if offset else {})
        request = urllib.request.Request(url, headers=headers, method=method)
        response: HTTPResponse = urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS)
        self._has_connected = True
        return response

    def _retrying(self, url: str, attempt: Callable[[], Result], reached: Callable[[], int]) -> Result:
        failures = 0
        while not self.stopped.is_set():
            before, asked = reached(), ""
            try:
                with self._connections:
                    return attempt()
            except urllib.error.HTTPError as error:
                self._has_connected = True
                with error:
                    _refuse_if_final(url, error)
                cause, asked = f"HTTP {error.code} {error.reason}", error.headers.get("Retry-After", "")
            except (urllib.error.URLError, HTTPException, ConnectionError, TimeoutError, SSLError) as error:
                cause = str(getattr(error, "reason", None) or error)
                if not self._has_connected and failures >= 2:
                    raise MboeError(f"Cannot reach {url}: {cause}. Check the network, or use --mirror.") from error
            failures = 0 if reached() > before else failures
            if failures == len(PAUSES):
                raise MboeError(f"{url} keeps failing: {cause}. Run the same command later, and it will carry on.")
            pause = _pause(asked, PAUSES[failures])
            if pause >= 4:
                say(f"{url}: {cause}. Trying again in {pause:.0f} s.")
            self.stopped.wait(pause)
            failures += 1
        raise InterruptedError


def _pause(retry_after: str, default: float) -> float:
    """Retry-After is a number of seconds or a date. A date that has passed may mean only that the clocks differ."""
    if retry_after.strip().isdecimal():
        return min(float(retry_after), MAX_PAUSE_SECONDS)
    date = parsedate_tz(retry_after)
    try:
        return min(max(mktime_tz(date) - time.time(), default), MAX_PAUSE_SECONDS) if date else default
    except (ValueError, OverflowError):
        return default


class _BeyondEndError(Exception):
    """The server has nothing after the bytes that are already here."""


def _refuse_if_final(url: str, error: urllib.error.HTTPError) -> None:
    if error.code == 416:
        raise _BeyondEndError
    if error.code in (404, 410):
        raise NotFoundError(f"The mirror has no {url}. Try another --date or --mirror.") from error
    if error.code not in (408, 429, 500, 502, 503, 504):
        raise MboeError(
            f"{url} answered HTTP {error.code} {error.reason}. Wikimedia requires https and a contact address: "
            "check --mirror, and set MBOE_CONTACT to your email address."
        ) from error
