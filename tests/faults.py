"""Run commands in processes that can be killed, or given too little room to write."""

import contextlib
import io
import json
import multiprocessing
import os
import signal
import sys
import time
from itertools import count

# Processes that start with their imports done spend their lives on the work that is under test.
FORKS = "forkserver" in multiprocessing.get_all_start_methods()
PROCESSES = multiprocessing.get_context("forkserver" if FORKS else "spawn")
PROCESSES.set_forkserver_preload(
    [
        *("drfact.cli.commands", "drfact.index.update", "drfact.training.api", "scipy.sparse"),
        *("drfact.training.answering", "filelock", __name__),
    ]
)
CHANGES = ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.link")


def _main(arguments, pipe, fatal_change, file_bytes):
    from drfact.cli import main
    from drfact.index import search, vectors

    # So that a small index has an inverted file, is spliced, and is encoded in several shards.
    search.EXACT_UP_TO, vectors.SHARD = 100, 128
    changes = count(1)

    def watch(event, details):
        changing = event in CHANGES or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR))
        if changing and next(changes) == fatal_change:
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

    if file_bytes is not None:
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    sys.stdout, sys.stderr = (io.TextIOWrapper(io.BytesIO()) for _ in range(2))
    sys.addaudithook(watch)
    start = time.monotonic()
    try:
        status = main(arguments)
    except BaseException as error:
        status = repr(error)
    sys.stderr.seek(0)
    pipe.send((status, sys.stderr.read(), time.monotonic() - start, next(changes) - 1))


class Command:
    """It is killed after `seconds`, or just before its `change`-th change to the disk.

    `status` is None if it was killed. Else `seconds` and `changes` say how long and busy it was.
    """

    def __init__(self, *arguments, seconds=None, change=None, file_bytes=None):
        self._pipe, theirs = PROCESSES.Pipe(duplex=False)
        given = [*map(str, arguments)], theirs, change, file_bytes
        self._process, self._patience = PROCESSES.Process(target=_main, args=given), seconds
        self._process.start()
        theirs.close()

    def wait(self):
        self.status = self.error = None
        if self._pipe.poll(self._patience):
            with contextlib.suppress(EOFError):
                self.status, self.error, self.seconds, self.changes = self._pipe.recv()
        self._process.kill()
        self._process.join()
        return self


def content(folder):
    """All that is published, but for the names of the parts' folders."""
    if not (folder / "manifest.json").exists():
        return None
    manifest = json.loads((folder / "manifest.json").read_bytes())
    return manifest["settings"], {name: part["files"] for name, part in manifest["parts"].items()}


def leftovers(folder):
    """Files that the manifest does not account for."""
    from drfact.storage.stored import Stored

    known = {*Stored.read(folder, None).files}
    return [
        path
        for path in folder.rglob("*")
        if path.is_file() and path not in known and "logs" not in path.relative_to(folder).parts
        if path.name not in ("manifest.json", "part.json", "lock", "request")
    ]
