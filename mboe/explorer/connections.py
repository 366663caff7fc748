"""Keeping room for a new client, however many others sit idle."""

import asyncio
import time

from uvicorn.protocols.http.h11_impl import H11Protocol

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
