"""Kills, full disks and rival writers. `make faults` runs many more of them."""

import os
import random
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import drfact
from drfact.index.index import Index
from tests.faults import Command, content, leftovers
from tests.helpers import DEMO, DEMO_QUESTIONS, MANY, jsonl

SMALL_DISK = os.environ.get("SMALL_DISK")  # A file system of some 10 MB, which gets filled.
# Each case has two kills, the second while the command recovers from the first.
KILLED = {"index": 30, "add": 25, "remove": 25, "train": 20 * MANY}
FILLED = {"index": 10, "add": 10, "remove": 10, "train": 10 * MANY}


def cases(counts):
    return [
        (name, seed)
        for name, many in counts.items()
        for seed in range(many if MANY else min(many, 1))
    ]


@dataclass
class Job:
    """A command whose last argument is the folder that it changes from `before` to `after`."""

    arguments: list
    before: Path
    after: Path
    unbroken: Command

    def start(self, folder, *, fresh=False):
        shutil.rmtree(folder, ignore_errors=True)
        if not fresh:
            shutil.copytree(self.before, folder)
        self.earlier = content(folder)

    def run(self, folder, **fault):
        return Command(*self.arguments, folder, **fault).wait()

    def check_whole(self, folder):
        assert content(folder) in (self.earlier, content(self.after))
        if content(folder):
            drfact.verify(folder)
            if self.arguments[0] != "train":
                Index(folder)

    def check_rerun(self, folder):
        done = self.run(folder)
        assert done.status == 0, done.error
        assert "damaged" not in done.error
        drfact.verify(folder)
        assert (content(folder), leftovers(folder)) == (content(self.after), [])


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("faults", numbered=False)


@pytest.fixture(scope="module")
def jobs(root, encoder, indices):
    lines, generator = DEMO.read_text(encoding="utf-8").splitlines(), np.random.default_rng(0)
    for name, size in (("old", 500), ("new", 40)):
        texts = (f"{a[:-1]} by {b}" for a, b in generator.choice(lines, (size, 2)))
        records = ({"id": f"{name}{n}", "text": text} for n, text in enumerate(texts))
        (root / f"{name}.jsonl").write_text(jsonl(records))
    index = ["index", "--encoder", encoder, root / "old.jsonl"]
    train = ["train", "--index", indices["default"].stored.folder, "--data", DEMO_QUESTIONS]
    train += ["--hops", 1, "--batch-size", 8, "--checkpoint-seconds", 0, "--epochs"]
    commands = {
        "index": [*index, root / "new.jsonl", "--out"],
        "add": ["add", root / "new.jsonl", "--index"],
        "remove": ["remove", "--id", "old3", "old77", "--index"],
        "train": [*train, 6, "--out"],
    }
    made = {}

    def job(name):
        if name not in made:
            first = [*train, 1, "--out"] if name == "train" else [*index, "--out"]
            before, work = root / first[0], root / "work"
            assert before.exists() or Command(*first, before).wait().status == 0
            made[name] = job = Job(commands[name], before, root / f"after-{name}", None)
            for _ in range(1 + (MANY or name != "train")):  # The first fills the caches.
                job.start(work)
                job.unbroken = job.run(work)
                assert job.unbroken.status == 0, job.unbroken.error
            work.rename(job.after)
            assert content(job.before) != content(job.after)
        return made[name]

    return job


@pytest.mark.parametrize(("name", "seed"), cases(KILLED))
def test_a_kill_loses_nothing_and_a_rerun_finishes(jobs, root, name, seed):
    job, folder, chance = jobs(name), root / "work", random.Random(f"{name}{seed}")
    job.start(folder, fresh=name in ("index", "train") and seed % 4 == 3)
    for kind in ("seconds", "change") if seed % 2 else ("change", "seconds"):
        seconds, changes = job.unbroken.seconds, job.unbroken.changes
        kept = shutil.copytree(folder, root / kind) if folder.exists() else None
        while True:
            moment = chance.uniform(0, seconds) if kind == "seconds" else chance.randint(1, changes)
            if (done := job.run(folder, **{kind: moment})).status is None:
                break
            assert done.status == 0, done.error
            seconds, changes = done.seconds, done.changes  # It had less to do. Try again.
            shutil.rmtree(folder)
            if kept:
                shutil.copytree(kept, folder)
        shutil.rmtree(root / kind, ignore_errors=True)
        job.check_whole(folder)
    job.check_rerun(folder)


def test_a_removal_killed_while_it_deletes_is_finished_by_a_rerun(jobs, root):
    job, folder = jobs("remove"), root / "work"
    job.start(folder)
    assert job.run(folder, change=job.unbroken.changes - 10).status is None
    assert content(folder) == content(job.after) and leftovers(folder)
    job.check_rerun(folder)


@pytest.mark.skipif(os.name != "posix", reason="It limits the size of files.")
@pytest.mark.parametrize(("name", "seed"), cases(FILLED))
def test_a_file_that_cannot_grow_loses_nothing(jobs, root, name, seed):
    job, folder = jobs(name), root / "work"
    job.start(folder)
    largest = max(p.stat().st_size for p in job.after.rglob("*.np[yz]" if name != "train" else "*"))
    done = job.run(folder, file_bytes=int(largest ** random.Random(seed).uniform(0.3, 1)))
    assert (done.status, "Make room" in done.error) == (2, True), done.error
    job.check_whole(folder)
    job.check_rerun(folder)


@pytest.mark.skipif(not SMALL_DISK, reason="Set SMALL_DISK to a folder on a small file system.")
@pytest.mark.parametrize(("name", "seed"), cases(FILLED))
def test_a_full_disk_loses_nothing(jobs, root, name, seed):
    job, real, ballast = jobs(name), Path(SMALL_DISK) / "work", Path(SMALL_DISK) / "ballast"
    assert shutil.disk_usage(SMALL_DISK).total < 1 << 30
    ballast.unlink(missing_ok=True)
    job.start(real)
    job.run(real)  # Its facts know their files by paths from the index, so it has its own `after`.
    shutil.rmtree(after := root / "after", ignore_errors=True)
    job = Job(job.arguments, job.before, shutil.copytree(real, after), job.unbroken)
    new = [p for p in after.rglob("*.*") if not (job.before / p.relative_to(after)).exists()]
    room = int(sum(path.stat().st_size for path in new) * random.Random(seed).random())
    job.start(real)
    ballast.write_bytes(bytes(shutil.disk_usage(SMALL_DISK).free - room))
    done = job.run(real)
    assert (done.status, "Make room" in done.error) == (2, True), done.error
    job.check_whole(real)
    ballast.unlink()
    job.check_rerun(real)


def test_rival_writers_are_refused_or_all_land(jobs, root, write):
    folder, files = root / "work", [write(f"{n}.txt", f"Rival {n} hums.") for n in range(4)]
    jobs("add").start(folder)
    rivals = [Command("add", file, "--index", folder) for file in files]
    statuses = [rival.wait().status for rival in rivals]
    assert all(r.status == 0 or "Another process is writing" in r.error for r in rivals)
    texts = set(Index(folder).facts.texts)
    assert [f"Rival {n} hums." in texts for n in range(4)] == [status == 0 for status in statuses]
    assert 0 in statuses and drfact.verify(folder)
