"""What every request passes first: the checks of its origin and its key, and then the queue."""

import asyncio
import contextlib
import ipaddress
import re
import time

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from zoo.serving.errors import Refusal, as_refusal, error_response
from zoo.serving.jobs import Cancelled
from zoo.serving.limits import IDLE_SECONDS, TEXT_BYTES
from zoo.serving.service import Service

# These routes need no key: they run no model, and a download's link is itself a secret.
_OPEN = re.compile(r"/|/page/.*|/health|/languages|/frontend/settings|/download_file/.*")
# The clients of these routes may send the key in the body, so each route checks it itself.
_KEY_IN_BODY = ("/translate", "/translate_file", "/detect", "/v1/audio/live")
_CLIENT_LEFT = 499  # nginx's status for this
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": (
        "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
}


class Guard:
    """ASGI middleware. It also turns errors into replies, and counts the requests."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.perf_counter(), None

        async def reply(message: Message) -> None:
            nonlocal status
            if message["type"].endswith("http.response.start"):
                status = message["status"]
                MutableHeaders(scope=message).update(_HEADERS)
            elif message["type"] == "websocket.accept":
                status = 101
            try:
                async with asyncio.timeout(IDLE_SECONDS):
                    await send(message)
            except TimeoutError:  # A client that has stopped reading must not keep its place.
                raise Cancelled from None

        try:
            connection = HTTPConnection(scope)
            self._check(connection)
            async with self._job(connection):
                await self._app(scope, receive, reply)
        except (Cancelled, ClientDisconnect):
            status = _CLIENT_LEFT
        except Exception as error:
            refusal = as_refusal(error)
            if status is None:
                await error_response(refusal, scope["path"])(scope, receive, reply)
        route = getattr(scope.get("route"), "path", "none")
        self._service.metrics.requests.labels(route, status or _CLIENT_LEFT).inc()
        self._service.metrics.seconds.labels(route).observe(time.perf_counter() - started)

    def _check(self, connection: HTTPConnection) -> None:
        headers, path = connection.headers, connection.scope["path"]
        host = headers.get("host", "").lower()
        # DNS rebinding: a page can point its own name at 127.0.0.1. It would not know the key.
        if not (self._service.has_key or _is_loopback(host)):
            raise Refusal(403, "this server has no API key, so it answers only as localhost")
        is_foreign = headers.get("origin") not in (None, f"http://{host}", f"https://{host}")
        # A browser sends no Origin with a plain GET. A link to our page is harmless.
        if path != "/" and headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            is_foreign = True
        if is_foreign:
            raise Refusal(403, "a web page from another origin may not use this server")
        is_exempt = _OPEN.fullmatch(path) or path in _KEY_IN_BODY
        if not (is_exempt or self._service.is_authorized(connection)):
            message = "the API key is missing or wrong; send `Authorization: Bearer KEY`"
            raise Refusal(401, message, code="invalid_api_key")

    def _job(self, connection: HTTPConnection) -> contextlib.AbstractAsyncContextManager:
        if connection.scope.get("method") in ("GET", "HEAD"):
            return contextlib.nullcontext()
        headers = connection.headers
        size = headers.get("content-length", "")
        is_small = size.isdecimal() and int(size) <= TEXT_BYTES
        is_upload = not is_small or headers.get("content-type", "").lower().startswith("multipart/")
        return self._service.queue.admit(headers.get("x-request-id"), is_upload)


def _is_loopback(host: str) -> bool:
    """Whether a `Host` header names this machine by a name that no DNS server can change."""
    name = re.sub(r":\d+$", "", host)
    try:
        return name == "localhost" or ipaddress.ip_address(name.strip("[]")).is_loopback
    except ValueError:
        return False
