"""Read many files at once. Parsers hold the interpreter's lock, so this takes other processes."""

import logging
import multiprocessing
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from logging.handlers import BufferingHandler
from typing import Any

from drfact.common.progress import log
from drfact.compute.cores import spare_cores

_IDLE_SECONDS = 10  # After which a process ends by itself, even if its parent was killed.
_MOST_PROCESSES = 7


def shared_out[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[tuple[Item, Result]]:
    """Each item with its result, in no order. Give the largest first.

    This process works too, and never waits for another to start. What they log is logged here.
    """
    count = min(spare_cores() - 1, len(items) - 1, _MOST_PROCESSES)
    if count < 1 or multiprocessing.current_process().daemon:  # Which may have no children.
        yield from ((item, work(item)) for item in items)
        return
    # Its processes, unlike those of `multiprocessing`, do not run the user's script again.
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(count, timeout=_IDLE_SECONDS)
    left, theirs = deque(items), dict[Item, Any]()
    lock = threading.Lock()

    def serve() -> None:
        """Keep one process busy."""
        with suppress(Exception):  # None is left, or the process failed, and this one goes on.
            pool.submit(id, work).result()
            while True:
                with lock:
                    future = pool.submit(_with_messages, work, left[0])
                    theirs[left.popleft()] = future
                future.result()

    try:
        for _ in range(count):
            threading.Thread(target=serve, daemon=True).start()
        while True:
            with lock:
                if not left:
                    break
                item = left.popleft()
            yield item, work(item)
        for item, future in theirs.items():
            result, messages = (work(item), []) if future.exception() else future.result()
            for level, message in messages:
                log.log(level, "%s", message)
            yield item, result
    finally:
        left.clear()
        pool.shutdown(kill_workers=True)


def _with_messages[Item, Result](
    work: Callable[[Item], Result], item: Item
) -> tuple[Result, list[tuple[int, str]]]:
    log.handlers = [handler := BufferingHandler(sys.maxsize)]
    log.setLevel(logging.INFO)
    return work(item), [(record.levelno, record.getMessage()) for record in handler.buffer]
