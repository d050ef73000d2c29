"""Check the host, token and size of every request, and add security headers to every response."""

import ipaddress
import secrets
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY = 2_000_000  # Bytes.

_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'"
# Swagger UI needs the inline script and styles in its page.
_DOCS_POLICY = f"{_POLICY}; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'"


def is_loopback(host: str) -> bool:
    """Return whether a host, given without a port, is "localhost" or a loopback address."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """ASGI middleware that controls access to the server.

    It also refuses bodies of more than `MAX_BODY` bytes, and adds security headers to responses.

    Args:
        app: the application to protect.
        token: the bearer token that the private paths require. If it is None, the Host header of
            every request must be a loopback name instead. That stops a web page from reaching the
            server under a name of its own (DNS rebinding).
        private: the paths that require the token.
    """

    def __init__(self, app: ASGIApp, token: str | None, private: Collection[str]) -> None:
        self._app, self._token, self._private = app, token, private

    def _refusal(self, path: str, headers: Headers) -> JSONResponse | None:
        """Return the response that refuses a request, or None if the request may pass."""
        host = headers.get("host", "")
        if not self._token and not (is_loopback(host) or is_loopback(host.rpartition(":")[0])):
            detail = "Use localhost in the address, or set DRFACT_TOKEN to serve other names."
            return JSONResponse({"detail": detail}, 403)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self._token and path.rstrip("/") in self._private:
            right = secrets.compare_digest(given.strip().encode(), self._token.encode())
            if not right or scheme.lower() != "bearer":
                detail = "Expected the server's token. Send `Authorization: Bearer TOKEN`."
                return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        size = 0

        async def limited() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > MAX_BODY:
                raise HTTPException(413, f"Expected at most {MAX_BODY:,} bytes. Send fewer.")
            return message

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                policy = _DOCS_POLICY if scope["path"] == "/docs" else _POLICY
                headers["Content-Security-Policy"] = policy
                headers["X-Content-Type-Options"] = "nosniff"
            await send(message)

        app = self._refusal(scope["path"], Headers(scope=scope)) or self._app
        await app(scope, limited, marked)
