"""Start the HTTP server."""

import os
import secrets
import socket
from pathlib import Path

import uvicorn

from drfact.errors import DrFactError
from drfact.got import Problem, Reasoner
from drfact.method import checked_threshold
from drfact.server.app import create_app
from drfact.server.guard import is_loopback
from drfact.server.live import LiveEngine


def choose_token(host: str) -> str | None:
    """Return the token that a server on this host should require, or None if it needs none.

    The token is `DRFACT_TOKEN` if that is set. Otherwise a random one is made, unless the host is a
    loopback address, which other machines cannot reach.

    Raises:
        DrFactError: if `DRFACT_TOKEN` has anything but ASCII letters, digits, "-" and "_".
    """
    token = os.environ.get("DRFACT_TOKEN", "").strip()
    if token and not (token.isascii() and token.replace("-", "").replace("_", "").isalnum()):
        raise DrFactError("Expected DRFACT_TOKEN to hold only letters, digits, - and _.")
    return token or (None if is_loopback(host) else secrets.token_urlsafe(24))


def serve(
    index: Path,
    model: Path | None,
    layers: Path | None,
    host: str,
    port: int,
    reasoner: Reasoner | None = None,
    reader: bool | None = None,
    min_score: float | None = None,
) -> None:
    """Serve the API and the web page until interrupted.

    The page's address is printed once questions can be answered. If a random token was made, the
    address includes it.

    Args:
        index, model, layers: as for `Engine`. New versions of the index and the model are picked up
            while serving.
        host: the address to listen on. See `choose_token` for when it needs a token.
        port: the port to listen on, or 0 for any free one.
        reasoner: if given, it adds the /explain route.
        reader, min_score: the defaults for requests that do not state their own.

    Raises:
        DrFactError: if a folder does not open, or the address cannot be listened on.
    """
    token, ipv6 = choose_token(host), ":" in host
    checked_threshold(min_score, 0)
    live = LiveEngine(index, model, layers, reader)
    if reasoner:
        # Load the reasoner now, and export it if necessary, so that no request waits for that.
        reasoner.ask(Problem("What is first?", ("this", "that")))
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ipv6 else socket.AF_INET, backlog=1024
        )
    except (OSError, OverflowError) as error:
        raise DrFactError(
            f"Cannot listen on {host}, port {port} ({error}). Choose another --port or --host."
        ) from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        token_is_new = token and not os.environ.get("DRFACT_TOKEN", "").strip()
        address = f"http://{f'[{host}]' if ipv6 else host}:{listener.getsockname()[1]}/"
        print(f"{address}#token={token}" if token_is_new else address, flush=True)
        config = uvicorn.Config(
            create_app(live, token, reasoner, min_score), log_level="warning", access_log=False
        )
        uvicorn.Server(config).run([listener])
