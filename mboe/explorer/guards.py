"""What stands between the network and the routes of the explorer, the web server of `mboe serve`.

`Connection` limits the number of open connections. `add_guards` checks each request's Host header and size, sets the
security headers, and turns refusals into JSON of the form `{"detail": "the cause and the fix"}`.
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
    """uvicorn's HTTP connection, changed so that idle clients cannot keep a new one out.

    Beyond MAX_CONNECTIONS, the idle connection that has been silent for longest is closed. uvicorn alone would keep it
    open for ever. `self.connections` is uvicorn's set of all the server's open connections.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Accept a connection, and close idle ones to make room. If too few are idle, answer this one with 503."""
        super().connection_made(transport)
        self.last_received = time.monotonic()
        excess = len(self.connections) - MAX_CONNECTIONS
        if excess > 0:
            idle = [other for other in self.connections - {self} if isinstance(other, Connection) and other.is_idle]
            idle.sort(key=lambda connection: connection.last_received)
            for connection in idle[:excess]:
                self.connections.discard(connection)
                connection.transport.abort()
        # A limit of 0 makes uvicorn answer this connection with 503. Giving uvicorn MAX_CONNECTIONS as the limit would
        # not work, because it would still count the requests of the connections that were just closed.
        self.limit_concurrency = 0 if len(self.connections) > MAX_CONNECTIONS else None

    def data_received(self, data: bytes) -> None:
        """Record when the client last sent anything, and let uvicorn handle the data."""
        self.last_received = time.monotonic()
        super().data_received(data)

    @property
    def is_idle(self) -> bool:
        """Whether the connection is waiting for its client, rather than for the server to work out an answer."""
        # uvicorn's `cycle` is the current request and its response.
        return (
            self.cycle is None  # no request has arrived
            or self.cycle.more_body  # the request is unfinished
            or self.cycle.response_complete  # the last request has been answered
            or self.flow.write_paused  # the client is not reading the answer
        )


_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
# Messages by status, to replace those of Starlette's middleware, which are plain text and name no fix.
_REFUSALS = {
    400: "This server does not answer to that Host header. Use localhost, or start it with --allow-host NAME.",
    413: f"The request is over the limit of {MAX_REQUEST_BYTES:,} bytes. Send fewer or shorter texts at a time.",
}


def _refusal(status: int, detail: str) -> Response:
    """Return an error response in JSON."""
    # The message may quote the request, and a lone surrogate there could not be sent as UTF-8.
    encodable = detail.encode(errors="replace").decode()
    return JSONResponse({"detail": encodable}, status)


def _refuse_invalid_request(_: Request, error: RequestValidationError) -> Response:
    """Return a 422 response that describes the first fault in a request's body."""
    fault = error.errors()[0]
    # "loc" is ("body", field, subfield, ...), or ("body", character offset) if the body is not JSON.
    if fault["type"] == "json_invalid":
        offset = fault["loc"][-1]
        return _refusal(422, f"The body is not JSON, from character {offset} on. Close every quote and bracket.")
    field_path = fault["loc"][1:]
    subject = ".".join(map(str, field_path))[:200] or "The body"
    fix = "/docs describes each field" if field_path else "Send application/json, as /docs describes"
    return _refusal(422, f"{subject}: {fault['msg']}. {fix}.")


async def _finish_response(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    """Middleware: replace Starlette's own refusals with those of `_REFUSALS`, and add `_HEADERS` to every response."""
    response = await call_next(request)
    is_plain_text = response.headers.get("content-type", "").startswith("text/plain")
    is_too_large = response.status_code == 413
    # A 400 from the routes is already JSON. One in plain text comes from the check of the Host header.
    is_wrong_host = response.status_code == 400 and is_plain_text
    if is_too_large or is_wrong_host:
        response = _refusal(response.status_code, _REFUSALS[response.status_code])
    response.headers.update(_HEADERS)
    return response


def add_guards(app: FastAPI, hosts: Sequence[str]) -> None:
    """Add the error handlers and the middleware. `hosts` are the allowed Host headers, which stops DNS rebinding."""
    app.add_exception_handler(MboeError, lambda _, error: _refusal(400, str(error)))
    app.exception_handler(RequestValidationError)(_refuse_invalid_request)
    # The last middleware to be added is the outermost, so `_finish_response` sees the refusals of the other two.
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_REQUEST_BYTES)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    app.middleware("http")(_finish_response)
