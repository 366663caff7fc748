"""What stands between the network and the routes.

Keeping room for a new client, however many others sit idle.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from uvicorn.protocols.http.h11_impl import H11Protocol

from mboe.explorer.schemas import MAX_REQUEST_BYTES
from mboe_core.errors import MboeError

MAX_CONNECTIONS = 256


class Connection(H11Protocol):
    """At the limit, the one that has waited longest for its client gives way. uvicorn alone would wait for ever."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.last_heard = time.monotonic()
        if (excess := len(self.connections) - MAX_CONNECTIONS) > 0:
            idle = [other for other in self.connections - {self} if isinstance(other, Connection) and other.is_idle]
            for other in sorted(idle, key=lambda other: other.last_heard)[:excess]:
                self.connections.discard(other)
                other.transport.abort()
        # A limit of 0 has uvicorn answer 503. Its own count would include the requests that were just cut off.
        self.limit_concurrency = 0 if len(self.connections) > MAX_CONNECTIONS else None

    def data_received(self, data: bytes) -> None:
        self.last_heard = time.monotonic()
        super().data_received(data)

    @property
    def is_idle(self) -> bool:
        """Whether it waits for the client: to send a request or the rest of one, or to read the answer."""
        return self.cycle is None or self.cycle.more_body or self.cycle.response_complete or self.flow.write_paused


_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
# Starlette's own refusals are plain text, and name no fix.
_REFUSALS = {
    400: "This server does not answer to that Host header. Use localhost, or start it with --allow-host NAME.",
    413: f"The request is over the limit of {MAX_REQUEST_BYTES:,} bytes. Send fewer or shorter texts at a time.",
}


def _refusal(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status)


def _invalid(_: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        return _refusal(
            422, f"The body is not JSON, from character {first['loc'][-1]} on. Close every quote and bracket."
        )
    place = ".".join(map(str, first["loc"][1:]))[:200] or "The body"
    fix = "/docs describes each field" if first["loc"][1:] else "Send application/json, as /docs describes"
    return _refusal(422, f"{place}: {first['msg']}. {fix}.")


async def _finish(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    response = await call_next(request)
    is_plain = response.headers.get("content-type", "").startswith("text/plain")
    if response.status_code == 413 or (response.status_code == 400 and is_plain):
        response = _refusal(response.status_code, _REFUSALS[response.status_code])
    response.headers.update(_HEADERS)
    return response


def guard(app: FastAPI, hosts: Sequence[str]) -> None:
    """The last middleware to be added is the first that a request meets."""
    app.add_exception_handler(MboeError, lambda _, error: _refusal(400, str(error)))
    app.exception_handler(RequestValidationError)(_invalid)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_REQUEST_BYTES)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    app.middleware("http")(_finish)
