"""What stands between the network and the routes."""

from collections.abc import Awaitable, Callable, Sequence

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from mboe.explorer.schemas import MAX_REQUEST_BYTES
from mboe_core.errors import MboeError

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
