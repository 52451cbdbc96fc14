"""Listens on a port, and on SIGTERM or Ctrl-C finishes what it has accepted."""

import asyncio
import ipaddress
import logging
import os
import signal
import socket
import sys

import uvicorn

from zoo._core.errors import ZooError
from zoo.serving.app import make_app
from zoo.serving.jobs import divert_to_job
from zoo.serving.limits import TEXT_BYTES
from zoo.serving.service import Service

logger = logging.getLogger(__name__)

# A search gives up the GIL many times for each token. Beside a thread that is parsing a document,
# it would wait 5 ms, Python's default, to get it back each time.
_SWITCH_SECONDS = 0.0002
_FLUSH_SECONDS = 30  # for which slow clients may go on reading once all work is done


def bind(host: str, port: int, has_key: bool) -> socket.socket:
    """Takes the port. Raises `ZooError` if other machines could then use it without a key."""
    if not 0 <= port <= 65_535:
        raise ZooError(f"--port must be between 0 and 65535, not {port}")
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(
            host, port, type=socket.SOCK_STREAM
        )[0]
        if not (has_key or ipaddress.ip_address(address[0]).is_loopback):
            raise ZooError(
                f"--host {host} lets other machines in, so it needs an API key; "
                "set ZOO_API_KEY, or give --api_key_file"
            )
        # asyncio turns Nagle's algorithm off only on a socket that names its protocol.
        listener = socket.socket(family, kind, protocol)
        if os.name == "posix":  # On Windows this option would let two servers share a port.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "not a host's name"
        raise ZooError(f"cannot listen on {host}, port {port}: {cause}") from None
    return listener


class Server(uvicorn.Server):
    def __init__(self, service: Service) -> None:
        config = uvicorn.Config(
            make_app(service),
            lifespan="off",
            log_config=None,
            access_log=False,  # A URL may hold a user's text or key.
            server_header=False,
            ws="websockets-sansio",
            ws_max_size=TEXT_BYTES,
            ws_per_message_deflate=False,
            ws_ping_interval=None,  # A pong would queue behind audio. Silent clients time out.
            timeout_graceful_shutdown=_FLUSH_SECONDS,
        )
        super().__init__(config)
        self._service = service

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets or ():
            host, port = listener.getsockname()[:2]
            logger.info(f"Listening on http://{f'[{host}]' if ':' in host else host}:{port}")

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Refuses new work, but keeps listening until the accepted work is done and fetched."""
        queue, downloads = self._service.queue, self._service.downloads
        queue.closing.set()
        if queue.jobs:
            logger.info(
                f"Finishing the accepted requests ({len(queue.jobs)}); Ctrl-C stops at once"
            )
        while (queue.jobs or downloads.is_awaited) and not self.force_exit:
            await asyncio.sleep(0.05)
        await super().shutdown(sockets)


def serve(service: Service, listener: socket.socket) -> None:
    """Serves until a signal comes. It sets up the whole process, so it is only for the command."""
    for handler in logging.getLogger("zoo").handlers:
        handler.addFilter(divert_to_job)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # It quotes a damaged form.
    sys.setswitchinterval(_SWITCH_SECONDS)
    # Once it has shut down, uvicorn raises the signal again. A clean stop should exit with 0.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    Server(service).run([listener])
