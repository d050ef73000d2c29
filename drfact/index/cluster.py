"""Run the shards of an index build on a Ray cluster, whose nodes need not share a disk."""

import logging
import os
import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from drfact.common.progress import log
from drfact.compute.cores import keep_to_one_core
from drfact.compute.workers import Workers
from drfact.errors import DrFactError, require_extra
from drfact.storage.files import source_digest

require_extra("--ray", "ray", "ray")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
import ray  # noqa: E402

_RETRIES = 10
# How many shards are under way for each core. Results that come early wait in Ray's memory.
_SHARDS_PER_CORE = 4


def _code() -> list[str]:
    """Compute digests of the code that a shard runs, which must be the same on every node."""
    return [
        source_digest(Path(__file__).parents[1] / name)
        for name in ("text", "backends", "encoding", "index")
    ]


@lru_cache(maxsize=1)
def _fetch_shared(handle: Any) -> Any:
    """Fetch what a stage's shards share from Ray, only once for each process and stage."""
    return ray.get(handle)


def _run(code: list[str], work: Callable[..., Any], handles: list[Any], shard: object) -> Any:
    """Run one shard on a worker, after checking that the worker has the same code."""
    if code != _code():
        raise DrFactError(f"{socket.gethostname()} has another version of drfact.")
    keep_to_one_core()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # The task was given no GPU.
    return work(_fetch_shared(*handles), shard)


class Cluster(Workers):
    """Workers that run each shard as a Ray task on one core.

    Ray runs a task again if its worker or its node dies.
    """

    def __init__(self) -> None:
        self._task: Any = ray.remote(num_cpus=1, max_retries=_RETRIES)(_run)

    def map[Shared, Shard, Result](
        self,
        work: Callable[[Shared, Shard], Result],
        shared: Shared,
        shards: Iterable[Shard],
        *,
        threads: bool = False,
    ) -> Iterator[Result]:
        """Yield `work(shared, shard)` for each shard, in order. `threads` has no effect here."""
        # Ray passes on a handle that is inside a list without fetching its object.
        handles, waiting = [ray.put(shared)], deque[Any]()
        for shard in shards:
            waiting.append(self._task.remote(_code(), work, handles, shard))
            if len(waiting) > _SHARDS_PER_CORE * max(_cores(), 1):
                yield ray.get(waiting.popleft())
        while waiting:
            yield ray.get(waiting.popleft())


def _cores() -> int:
    return int(ray.cluster_resources().get("CPU", 0))


@contextmanager
def connected(address: str) -> Iterator[Workers]:
    """Join a running Ray cluster for the length of a `with` block, and yield its workers.

    A program that has already joined a cluster uses that one, and stays connected afterwards.

    Args:
        address: the "HOST:PORT" of the cluster's head, or "auto".

    Raises:
        DrFactError: the cluster cannot be joined, or it fails inside the block.
    """
    if joined_here := not ray.is_initialized():
        _join(address)
    try:
        log.log(logging.INFO if _cores() else logging.WARNING, "Ray has %d core(s).", _cores())
        yield Cluster()
    except ray.exceptions.RayError as error:
        cause = str(getattr(error, "cause", error)).strip().splitlines()[-1]
        raise DrFactError(
            f"The Ray cluster at {address} failed: {cause} Check that each node has the same "
            "drfact and enough memory. The same command goes on from where it stopped."
        ) from error
    finally:
        if joined_here:
            ray.shutdown()


def _join(address: str) -> None:
    host, _, port = address.rpartition(":")
    if address != "auto" and not (host and "/" not in host and port.isdecimal()):
        raise DrFactError(f"Expected --ray to be auto or the head's HOST:PORT; found {address!r}.")
    try:
        if address != "auto":  # Check the address first, since Ray would retry for minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, OverflowError, RuntimeError) as error:
        raise DrFactError(
            f"Cannot join a Ray cluster at {address} ({error}). Start one with `ray start --head`, "
            "and run this on one of its nodes."
        ) from None
