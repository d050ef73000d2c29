"""An engine that follows its folders, and answers concurrent questions in batches."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from drfact.engine import Engine
from drfact.progress import log
from drfact.store import stamp

MAX_BATCH = 64
POLL_SECONDS = 0.5


class LiveEngine:
    """`engine` is the newest version that opened. Work under way keeps the one it began with."""

    def __init__(
        self, index: Path, model: Path | None, layers: Path | None, reader: bool | None = None
    ) -> None:
        self._open = lambda: Engine(index, model, layers=layers, reader=reader)
        self._folders = [folder for folder in (index, model) if folder]
        self._stamps = list(map(stamp, self._folders))
        self.engine = self._open()
        self.engine.warm()
        self.stale = False

    def refresh(self) -> None:
        stamps = list(map(stamp, self._folders))
        if stamps == self._stamps:
            return
        self._stamps = stamps
        try:
            engine = self._open()
            engine.warm()
        except Exception as error:
            log.warning("Still answering from the earlier version: %s", error)
            self.stale = True
        else:
            self.engine, self.stale = engine, False
            log.info("Now answering from %s facts.", f"{len(engine.index.facts):,}")

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await asyncio.to_thread(self.refresh)


class _Job(NamedTuple):
    call: str  # The engine's method and its options, as JSON.
    question: str
    done: asyncio.Future[Any]


class Batcher:
    """Takes whatever is waiting as the next batch, so a lone question waits for nothing."""

    def __init__(self, live: LiveEngine, observe: Callable[[int], object]) -> None:
        self._live, self._observe = live, observe
        self._queue: asyncio.Queue[_Job] = asyncio.Queue()

    async def answer(self, method: str, questions: list[str], options: dict[str, Any]) -> list[Any]:
        """A long list joins the queue a batch at a time, so that others get their turn."""
        call, loop, results = json.dumps([method, options]), asyncio.get_running_loop(), []
        for first in range(0, len(questions), MAX_BATCH):
            jobs = [_Job(call, q, loop.create_future()) for q in questions[first:][:MAX_BATCH]]
            for job in jobs:
                self._queue.put_nowait(job)
            results += await asyncio.gather(*(job.done for job in jobs))
        return results

    async def work(self) -> None:
        while True:
            jobs = [await self._queue.get()]
            while len(jobs) < MAX_BATCH and not self._queue.empty():
                jobs.append(self._queue.get_nowait())
            groups = defaultdict(list)
            for job in jobs:
                groups[job.call].append(job)
            for call, group in groups.items():
                self._observe(len(group))
                await self._run(call, group)

    async def _run(self, call: str, jobs: list[_Job]) -> None:
        method, options = json.loads(call)
        work, questions = getattr(self._live.engine, method), [job.question for job in jobs]
        try:
            results = await asyncio.to_thread(work, questions, **options)
        except Exception as error:
            results = [error] * len(jobs)
        for job, result in zip(jobs, results, strict=True):
            if not job.done.done():
                (job.done.set_exception if isinstance(result, Exception) else job.done.set_result)(
                    result
                )
