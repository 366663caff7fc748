"""An HTTP client that follows Wikimedia's rules for downloads, and that retries and resumes on a bad connection.

The rules are a limit on simultaneous connections, and a User-Agent with a contact address, which the user gives in the
variable MBOE_CONTACT. The client fetches dumps from a mirror (`mirror.py`), and also the files of `mboe pull`.
"""

import os
import platform
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import httpx2

from mboe_core.errors import MboeError
from mboe_core.runtime.progress import inform, warn_once
from mboe_pipeline.dumps.files import Advance

# dumps.wikimedia.org allows this many connections from one address.
MAX_CONNECTIONS = 3
TIMEOUT_SECONDS = 30.0
# The pause in seconds after each failure in a row. One more failure is final. Any progress starts the count again.
PAUSES = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 60.0)
MAX_PAUSE_SECONDS = 300
MIN_REPORTED_PAUSE_SECONDS = 4
# If no server has answered yet, the address or the network is likely to be wrong, so the client gives up sooner.
MAX_RETRIES_BEFORE_FIRST_ANSWER = 2
MAX_PAGE_BYTES = 32 << 20
RETRIED_STATUSES = (408, 429, 500, 502, 503, 504)

Result = TypeVar("Result")


class NotFoundError(MboeError):
    """The server has no such file: it answered 404 or 410."""


def user_agent(gives_contact: bool = True) -> str:
    """Return the User-Agent header. With `gives_contact`, it includes the address in MBOE_CONTACT, if that is set."""
    # A header's value must be one line of ASCII.
    one_line = " ".join(os.environ.get("MBOE_CONTACT", "").split())
    contact = one_line.encode("ascii", "replace").decode()
    tool = f"mboe/{version('mboe')}"
    return f"{tool} ({contact}) CPython/{platform.python_version()}" if contact and gives_contact else tool


def warn_of_missing_contact(url: str) -> None:
    """Warn, once, if the URL is on wikimedia.org or one of its subdomains and MBOE_CONTACT is not set."""
    # With a dot in front, wikimedia.org itself matches too.
    is_wikimedia = f".{urlsplit(url).hostname}".endswith(".wikimedia.org")
    if is_wikimedia and not os.environ.get("MBOE_CONTACT", "").strip():
        warn_once(
            "Wikimedia asks whoever downloads for a contact address, and may refuse those who give none. "
            "Set one, as in: export MBOE_CONTACT=you@example.org"
        )


class _ConnectionLimit:
    """A limit on the connections that are open at once, which falls when the server allows fewer."""

    def __init__(self) -> None:
        self._limit = MAX_CONNECTIONS
        self._open = 0
        self._changed = threading.Condition()  # guards both numbers, and is notified when a connection closes

    @contextmanager
    def connection(self) -> Iterator[None]:
        """Wait until the limit allows one more connection, and count it for the length of the block."""
        with self._changed:
            self._changed.wait_for(lambda: self._open < self._limit)
            self._open += 1
        try:
            yield
        finally:
            with self._changed:
                self._open -= 1
                self._changed.notify_all()

    def lower_to_open(self) -> bool:
        """Lower the limit to the number of open connections, unless that is 0. Return whether the limit has fallen."""
        with self._changed:
            is_lower = 0 < self._open < self._limit
            if is_lower:
                self._limit = self._open
            return is_lower


class Client:
    """An HTTP client that retries, resumes downloads and limits its connections. Threads can share one.

    Setting the event `stopped` ends every download and pause with InterruptedError. `gives_contact` says whether
    requests carry the user's contact address.
    """

    def __init__(self, gives_contact: bool = True) -> None:
        self.stopped = threading.Event()
        self._gives_contact = gives_contact
        self._limit = _ConnectionLimit()
        self._has_connected = False  # whether any request has had an answer yet

    def read(self, url: str) -> bytes:
        """Return the body of a small page, such as a listing or a manifest."""

        def attempt() -> bytes:
            body = bytearray()
            with self._open(url) as response:
                for chunk in response.iter_raw():
                    body += chunk
                    if len(body) > MAX_PAGE_BYTES:
                        raise MboeError(
                            f"{url} is over {MAX_PAGE_BYTES >> 20} MiB, so it is no listing. Check --mirror."
                        )
            return bytes(body)

        return self._retrying(url, attempt, bytes_saved=lambda: 0)

    def size(self, url: str) -> int:
        """Return the size of a file, or 0 if the server does not state it."""

        def attempt() -> int:
            with self._open(url, method="HEAD") as response:
                return int(response.headers.get("Content-Length", 0))

        return self._retrying(url, attempt, bytes_saved=lambda: 0)

    def download(self, url: str, partial: Path, size: int, advance: Advance) -> None:
        """Download a file to `partial`, resuming after any bytes that are already there.

        `size` is the file's size, or 0 if it is not known. `advance` is called with the number of bytes of each write.
        The caller must verify the result.
        """
        partial.touch()

        def attempt() -> None:
            """Request the bytes that `partial` lacks, and append them."""
            saved_bytes = partial.stat().st_size
            if size and saved_bytes >= size:
                return
            with self._open(url, offset=saved_bytes) as response, partial.open("ab") as file:
                if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                    return  # The server has nothing after the bytes that are already here.
                # A server that ignores Range sends those bytes again.
                bytes_to_skip = 0 if response.status_code == HTTPStatus.PARTIAL_CONTENT else saved_bytes
                for chunk in response.iter_raw():
                    if self.stopped.is_set():
                        raise InterruptedError
                    advance(file.write(chunk[bytes_to_skip:]))
                    bytes_to_skip = max(bytes_to_skip - len(chunk), 0)
                    if size and file.tell() > size:
                        return  # The file is longer than it should be, so it will fail its checksum.
                # With no length announced, a dropped connection looks like the end. So if some bytes came, but not all,
                # raise an error that is retried.
                if "Content-Length" not in response.headers and saved_bytes < file.tell() < size:
                    raise httpx2.ReadError("the connection closed before the end of the file")

        self._retrying(url, attempt, bytes_saved=lambda: partial.stat().st_size)

    @contextmanager
    def _open(self, url: str, method: str = "GET", offset: int = 0) -> Iterator[httpx2.Response]:
        """Send a request, and yield the response before its body is read. An error status raises.

        A non-zero `offset` asks only for the bytes from there on. If there are none, the status is 416, which is
        yielded. Each request has its own connection, because an idle one would count against the server's limit.
        """
        warn_of_missing_contact(url)
        # Checksums and ranges refer to a file's own bytes, so the server must not compress them.
        headers = {"User-Agent": user_agent(self._gives_contact), "Accept-Encoding": "identity"}
        if offset:
            headers["Range"] = f"bytes={offset}-"
        with self._limit.connection(), _session() as session, session.stream(method, url, headers=headers) as response:
            self._has_connected = True
            is_past_end = offset > 0 and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
            if not is_past_end:
                response.raise_for_status()
            yield response

    def _retrying(self, url: str, attempt: Callable[[], Result], bytes_saved: Callable[[], int]) -> Result:
        """Call `attempt` until it succeeds, with exponential backoff, and return its result.

        Raise MboeError for a failure that is permanent, or after too many in a row. `bytes_saved` returns how much has
        been downloaded so far. An attempt that adds to it has made progress, and starts the count of failures again.
        """
        failures = 0
        while not self.stopped.is_set():
            bytes_before = bytes_saved()
            retry_after = ""
            try:
                return attempt()
            except httpx2.HTTPStatusError as error:
                response = error.response
                cause = f"HTTP {response.status_code} {response.reason_phrase}"
                _refuse_if_final(url, response.status_code, cause)
                retry_after = response.headers.get("Retry-After", "")
                if response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
                    cause += ", as when other downloads from your address hold all the connections that it allows"
                    # The next attempt then waits for one of this client's other transfers to end.
                    if self._limit.lower_to_open():
                        inform(f"{url}: the server allows no more connections. Going on with fewer.")
            except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, httpx2.TooManyRedirects) as error:
                raise MboeError(f"Cannot fetch {url}: {_cause(error)}. Check the address.") from error
            except httpx2.TransportError as error:
                cause = _cause(error)
                if not self._has_connected and failures >= MAX_RETRIES_BEFORE_FIRST_ANSWER:
                    raise MboeError(f"Cannot reach {url}: {cause}. Check the network, or use --mirror.") from error
            if bytes_saved() > bytes_before:
                failures = 0
            if failures == len(PAUSES):
                raise MboeError(f"{url} keeps failing: {cause}. Run the same command later, and it will carry on.")
            pause = _pause_seconds(retry_after, PAUSES[failures])
            if pause >= MIN_REPORTED_PAUSE_SECONDS:
                inform(f"{url}: {cause}. Trying again in {pause:.0f} s.")
            self.stopped.wait(pause)  # a sleep that ends early if the client is stopped
            failures += 1
        raise InterruptedError


def _session() -> httpx2.Client:
    """Return a session that uses the system's root certificates, and the proxies that the environment names."""
    try:
        return httpx2.Client(timeout=TIMEOUT_SECONDS, follow_redirects=True)
    except (ImportError, OSError, ValueError, httpx2.InvalidURL) as error:
        raise MboeError(
            f"The network settings cannot be used: {_cause(error)}. "
            "Check the variables SSL_CERT_FILE, HTTPS_PROXY, HTTP_PROXY and ALL_PROXY."
        ) from error


def _cause(error: Exception) -> str:
    """Return an error's message without its full stop, or the name of its class if it has no message."""
    return str(error).rstrip(".") or type(error).__name__


def _pause_seconds(retry_after: str, default: float) -> float:
    """Return how long to wait, given a Retry-After header. One that is empty or unreadable gives `default`.

    The header is a number of seconds or a date. A date that has passed may mean only that the clocks differ, so the
    wait for a date is at least `default`. A header never gives more than MAX_PAUSE_SECONDS.
    """
    if retry_after.strip().isdecimal():
        return min(float(retry_after), MAX_PAUSE_SECONDS)
    date = parsedate_tz(retry_after)
    if not date:
        return default
    try:
        seconds_until_date = mktime_tz(date) - time.time()
    except (ValueError, OverflowError):
        return default
    return min(max(seconds_until_date, default), MAX_PAUSE_SECONDS)


def _refuse_if_final(url: str, status: int, cause: str) -> None:
    """Raise an error for a status that another attempt would not change."""
    if status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        raise NotFoundError(f"The mirror has no {url}. Try another --date or --mirror.")
    if status not in RETRIED_STATUSES:
        raise MboeError(
            f"{url} answered {cause}. Wikimedia requires https and a contact address: "
            "check --mirror, and set MBOE_CONTACT to your email address."
        )
