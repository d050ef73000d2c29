"""Reload the served engine when its folders change, and answer concurrent questions in batches."""

import asyncio
import gc
import json
import os
import shutil
import tempfile
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from drfact.common.progress import log
from drfact.engine import Engine
from drfact.errors import DrFactError
from drfact.index.arrays import in_memory
from drfact.index.index import Index
from drfact.model.saved import means_untrained
from drfact.storage.files import cache_folder, digest, file_digest, replacing, write_json
from drfact.storage.integrity import SETTLED_SECONDS, damaged
from drfact.storage.stored import MANIFEST, Stored, retry_if_republished

MAX_BATCH = 64
POLL_SECONDS = 0.5

_UNUSED_SECONDS = 24 * 3600

_Files = Mapping[Path, Mapping[str, Any]]  # Each file's size and checksum.


class _FileStatus(NamedTuple):
    """A file's status, which changes when it is written or replaced, even if its date is reset."""

    inode: int
    size: int
    modified: float
    changed: float


def _file_statuses(folders: Iterable[Path]) -> dict[Path, _FileStatus]:
    """Return the status of each folder's manifest and the files it lists, skipping missing ones."""
    marks = {}
    for folder in folders:
        paths = [folder / MANIFEST]
        with suppress(DrFactError, OSError):
            paths += Stored.read(folder, None).files
        for path in paths:
            with suppress(OSError, ValueError):
                found = path.stat()
                marks[path] = _FileStatus(
                    found.st_ino, found.st_size, found.st_mtime, found.st_ctime
                )
    return marks


class Copies:
    """Keeps copies of weights, so that a served engine does not depend on the user's folders.

    An engine reads weights by their paths whenever it exports a stage, and by then the originals
    may have been replaced. The copies are named after their content, so versions and servers share
    them. Those that have not been used for a day are deleted.
    """

    def of(self, folder: Path, files: _Files) -> Path:
        """Return a folder that holds checked copies of some files.

        The copies go in the cache, or in a temporary folder if the cache cannot be written.

        Args:
            folder: the folder that holds the originals. Paths within it are preserved.
            files: the expected `bytes` and `sha256` of each file to copy, by its path.

        Raises:
            DrFactError: if a file is outside `folder`, or does not match its checksum.
        """
        try:
            return self._copy(folder, files, cache_folder("served"))
        except OSError:  # The cache may be read-only.
            return self._copy(folder, files, Path(self._spare.name))

    def close(self) -> None:
        """Delete the temporary copies. Those in the cache are kept."""
        if spare := vars(self).pop("_spare", None):
            spare.cleanup()

    @cached_property
    def _spare(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="drfact-", ignore_cleanup_errors=True)

    def _copy(self, folder: Path, files: _Files, root: Path) -> Path:
        names = {path.relative_to(folder).as_posix(): record for path, record in files.items()}
        if outside := [name for name in names if ".." in name.split("/")]:
            raise DrFactError(
                f"{folder}: expected its own files, found {outside[0]}. Make it anew."
            )
        copy = root / digest(names)
        copy.mkdir(parents=True, exist_ok=True)
        os.utime(copy)
        wanted = {copy / name: record for name, record in names.items()}
        for target in damaged(wanted, copy):
            source = folder / target.relative_to(copy)
            with replacing(target) as scratch:
                shutil.copyfile(source, scratch)
                if file_digest(scratch) != wanted[target]["sha256"]:
                    raise DrFactError(f"{source} changed as it was read. Wait for the copy to end.")
        for other in root.iterdir():
            with suppress(OSError):
                if other.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                    shutil.rmtree(other)
        return copy


class _Version(NamedTuple):
    """An open engine, with the manifests it was opened from and the copied weights it reads."""

    engine: Engine
    manifests: list[dict[str, Any]]
    copies: list[Path]


class LiveEngine:
    """Holds an engine, and replaces it when a new version of its index or model appears.

    Work under way keeps the engine that it began with. Once a version is open, it needs none of the
    files in the index's or the model's folder. The arguments are those of `Engine`.
    """

    def __init__(
        self, index: Path, model: Path | None, layers: Path | None, reader: bool | None = None
    ) -> None:
        self._index, self._model, self._layers, self._reader = index, model, layers, reader
        self._folders = {"index": index}
        if model and not means_untrained(model):
            self._folders["model"] = model
        self._seen: dict[Path, _FileStatus] | None = None
        self._last_error: str | None = None
        self._released = threading.Event()
        self.copies = Copies()
        self._version = self._open()

    @property
    def engine(self) -> Engine:
        """The engine of the newest version that opened successfully."""
        return self._version.engine

    @property
    def stale(self) -> bool:
        """Whether the last refresh failed, so that the folders do not hold the version served."""
        return self._last_error is not None

    def refresh(self) -> None:
        """Switch to the version in the folders, if it is new and complete.

        If it does not open, the current version stays in service and `stale` becomes true.
        """
        if self._released.is_set():  # An old engine leaves reference cycles to collect.
            self._released.clear()
            gc.collect()
        marks, has_copies = _file_statuses(self._folders.values()), self._keep_copies()
        if marks == self._seen and (has_copies or self.stale):
            return
        # A file written just now could be written again without its status changing, so the
        # statuses are remembered only once they are old enough.
        settled = all(abs(time.time() - mark.changed) > SETTLED_SECONDS for mark in marks.values())
        self._seen = marks if settled else None
        try:
            found = [Stored.read(folder, kind).manifest for kind, folder in self._folders.items()]
            if found != self._version.manifests or not has_copies:
                version = self._open()
                weakref.finalize(self.engine, self._released.set)
                self._version = version
                log.info("Now answering from %s facts.", f"{len(self.engine.index.facts):,}")
        except Exception as error:
            if str(error) != self._last_error:
                log.warning("Still answering from the earlier version: %s", error)
            self._last_error = str(error)
        else:
            self._last_error = None

    def _keep_copies(self) -> bool:
        """Mark the copied weights as in use. Return False if they are gone from the cache."""
        try:
            for copy in self._version.copies:
                os.utime(copy)
        except OSError:
            return False
        return True

    def _open(self) -> _Version:
        index = retry_if_republished(self._index, self._read_index)
        manifests, copies, model = [index.stored.manifest], [index.checkpoint.folder], self._model
        if folder := self._folders.get("model"):
            stored, model = retry_if_republished(folder, lambda: self._copy_model(folder))
            manifests.append(stored.manifest)
            copies.append(model)
        try:
            with in_memory():
                engine = Engine(index, model, layers=self._layers, reader=self._reader)
            engine.warm()
        except DrFactError as error:
            if folder:  # The message must name the user's folder.
                error.args = (str(error).replace(str(model), str(folder)),)
            raise
        return _Version(engine, manifests, copies)

    def _read_index(self) -> Index:
        """Read the index into memory, and point its encoder at a copy of the weights.

        If a file changes meanwhile, the index is read again, since what was read may not be what
        was checked.
        """
        while True:
            before = _file_statuses([self._index])
            with in_memory():
                index = Index(self._index)
            if _file_statuses([self._index]) == before:
                break
            del index
        folder = index.checkpoint.folder
        files = {path: file for path, file in index.stored.files.items() if folder in path.parents}
        index.checkpoint = replace(index.checkpoint, folder=self.copies.of(folder, files))
        return index

    def _copy_model(self, folder: Path) -> tuple[Stored, Path]:
        stored = Stored.open(folder, "model")
        copy = self.copies.of(folder, stored.files)
        write_json(copy / MANIFEST, stored.manifest)
        return stored, copy

    async def follow(self) -> None:
        """Call `refresh` every `POLL_SECONDS`, until cancelled."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await asyncio.to_thread(self.refresh)


class _Job(NamedTuple):
    call: str  # The engine's method and its options, as JSON.
    question: str
    done: asyncio.Future[Any]


class Batcher:
    """Gathers concurrent questions into batches for the engine.

    Each batch is whatever is waiting, up to `MAX_BATCH` questions, so a lone question is not
    delayed. Questions are answered only while `work` is running.

    Args:
        live: supplies the engine for each batch.
        observe: called with the size of each batch, for the metrics.
    """

    def __init__(self, live: LiveEngine, observe: Callable[[int], object]) -> None:
        self._live, self._observe = live, observe
        self._queue: asyncio.Queue[_Job] = asyncio.Queue()

    async def answer(self, method: str, questions: list[str], options: dict[str, Any]) -> list[Any]:
        """Queue some questions, and return their results in order.

        A long list joins the queue one batch at a time, so that other requests get their turn.

        Args:
            method: the engine's method to call, "ask" or "search".
            questions: the texts of the questions.
            options: the method's keyword arguments, as JSON-like values. Only questions with the
                same method and options share a batch.
        """
        call, loop, results = json.dumps([method, options]), asyncio.get_running_loop(), []
        for first in range(0, len(questions), MAX_BATCH):
            jobs = [_Job(call, q, loop.create_future()) for q in questions[first:][:MAX_BATCH]]
            for job in jobs:
                self._queue.put_nowait(job)
            results += await asyncio.gather(*(job.done for job in jobs))
        return results

    async def work(self) -> None:
        """Answer the queued questions, batch by batch, until cancelled."""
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
        """Answer one batch in a thread, and give each job its result or the batch's exception."""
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
