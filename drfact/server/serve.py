"""Run the server."""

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
    """DRFACT_TOKEN, or a new one for a server that other machines can reach."""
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
    """Print the page's address once questions can be answered, and serve until interrupted."""
    token, six = choose_token(host), ":" in host
    checked_threshold(min_score, 0)
    live = LiveEngine(index, model, layers, reader)
    if reasoner:
        reasoner.ask(Problem("What is first?", ("this", "that")))  # Loads, and exports if need be.
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if six else socket.AF_INET, backlog=1024
        )
    except (OSError, OverflowError) as error:
        raise DrFactError(
            f"Cannot listen on {host}, port {port} ({error}). Choose another --port or --host."
        ) from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        made = token and not os.environ.get("DRFACT_TOKEN", "").strip()
        address = f"http://{f'[{host}]' if six else host}:{listener.getsockname()[1]}/"
        print(f"{address}#token={token}" if made else address, flush=True)
        config = uvicorn.Config(
            create_app(live, token, reasoner, min_score), log_level="warning", access_log=False
        )
        uvicorn.Server(config).run([listener])
