"""Decides whether a request is taken at all: by its key, by its size, and by how much is waiting already."""

import asyncio
import contextlib
import dataclasses
import hmac
import ipaddress
from collections.abc import AsyncIterator

from fastapi import HTTPException, Request

from wwm_tf.serving.server import KEY_VARIABLE

MAX_BODY_BYTES = 4 << 20
MAX_REQUESTS, MAX_WAITING_BYTES = 1024, 32 << 20  # Of all the requests that are not answered yet.
_SECONDS_FOR_BODY = 30


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclasses.dataclass
class Admission:
    """Only the event loop's thread uses it, so it needs no lock."""

    key: str
    requests: int = 0
    size: int = 0

    def check_access(self, request: Request) -> None:
        if self.key:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(
                given.strip().encode("latin-1"), self.key.encode()
            ):
                raise HTTPException(
                    401, "Send the API key as Authorization: Bearer KEY.", {"WWW-Authenticate": "Bearer"}
                )
        # A web page can point its own name at 127.0.0.1, and so make the user's browser call this server.
        elif not is_loopback(request.url.hostname or ""):
            raise HTTPException(
                403, f"Call this server as 127.0.0.1 or localhost, or start it with {KEY_VARIABLE} set."
            )

    @contextlib.asynccontextmanager
    async def body_of(self, request: Request) -> AsyncIterator[bytearray]:
        """Yields the body. The request counts against the limits until the block ends."""
        self.check_access(request)
        body = bytearray()
        self.requests += 1
        try:
            self._check_room(0, int(request.headers.get("content-length", 0)))
            await self._read(request, body)
            yield body
        finally:
            self.requests, self.size = self.requests - 1, self.size - len(body)

    async def _read(self, request: Request, body: bytearray) -> None:
        try:
            async with asyncio.timeout(_SECONDS_FOR_BODY):
                async for chunk in request.stream():  # A chunked body does not announce its size.
                    self._check_room(len(body), len(chunk))
                    body += chunk
                    self.size += len(chunk)
        except TimeoutError:
            raise HTTPException(408, f"The body did not arrive within {_SECONDS_FOR_BODY} seconds.") from None

    def _check_room(self, received: int, coming: int) -> None:
        if received + coming > MAX_BODY_BYTES:
            raise HTTPException(413, f"The body is over the limit of {MAX_BODY_BYTES >> 20} MB. Send fewer inputs.")
        if self.requests > MAX_REQUESTS or self.size + coming > MAX_WAITING_BYTES:
            raise HTTPException(429, "Too many requests are waiting. Try again soon.", {"Retry-After": "1"})
