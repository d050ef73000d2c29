"""Read a corpus: files, folders, passages and facts."""

import os
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from drfact.common.progress import log
from drfact.errors import DrFactError
from drfact.sources.ids import Meanings, clashes, meanings_of, qualified
from drfact.sources.ledger import Entry, Ledger
from drfact.sources.marks import mark_anywhere, mark_in_file
from drfact.sources.moves import Texts
from drfact.sources.reading import checked, file_facts, own_facts, read_files
from drfact.sources.survey import Survey
from drfact.storage.files import as_utf8, digest, source_digest
from drfact.text.lines import read_lines
from drfact.text.passages import Fact, Passage, paragraph_of, without_title

_EXAMPLES = 3

Corpus = str | Path | Iterable[str | Path | Fact | Passage]


@dataclass
class Reading:
    """What a corpus holds.

    Attributes:
        facts: of each file that was read, by its name, which is "" for those from Python.
        survey: where the files are. Its ledger has them as they were read.
        skipped: for each file that gave nothing, by name, a message with the cause.
    """

    facts: dict[str, list[Fact]]
    survey: Survey
    skipped: dict[str, str] = field(default_factory=dict)

    @property
    def left_out(self) -> dict[str, str]:
        return {shown(path): reason for path, reason in self.survey.left_out.items()}

    def require_facts(self) -> None:
        if not any(self.facts.values()):
            where = ", ".join(map(shown, self.survey.named)) or "the corpus"
            raise DrFactError(f"Found no fact in {where}. Expected files with text, or facts.")

    def settle_ids(self, taken: Meanings) -> None:
        """Give ids of its own to each file whose ids mean something else in `taken`, or in a file
        before it."""
        files, read = self.survey.ledger.files, [name for name in self.facts if name]
        is_alone = not taken and len(self.facts) == 1
        for name in read:
            ours = {} if is_alone else meanings_of(self.facts[name])
            if not files[name].qualified and clashes(ours, taken):
                log.warning("Another file has ids of %s, so its own start with %s/.", name, name)
                files[name] = replace(files[name], qualified=True)
            if files[name].qualified:
                self.facts[name] = qualified(self.facts[name], name)
                ours = meanings_of(self.facts[name])
            taken |= ours
        for key in clashes(meanings_of(self.facts.get("", ())), taken) if taken else ():
            raise DrFactError(
                f"The id {key!r} already names {taken[key][0][:60]!r}. Give each its own id."
            )


def shown(path: Path | str) -> str:
    """A path, or a message with paths, as seen from the working folder."""
    here = str(Path.cwd())
    return as_utf8(str(path) if here.endswith(os.sep) else str(path).replace(here + os.sep, ""))


def read_corpus(corpus: Corpus, *, split: bool = True, strict: bool = False) -> Reading:
    """Read everything. A file that cannot be read is reported, unless it is all there is.

    Args:
        split: cut lines and records into sentences. Otherwise each is one fact.
        strict: make any file that cannot be read an error.
    """
    reading = read_changes(corpus, Ledger(), lambda _: set(), split=split, strict=strict)
    reading.settle_ids({})
    return reading


def read_changes(
    corpus: Corpus,
    known: Ledger,
    indexed: Callable[[str], set[str]],
    *,
    split: bool,
    strict: bool = False,
    prune: bool = False,
) -> Reading:
    """Read what is not as `known` has it. `indexed` gives the texts of a known file's facts."""

    def on_disk(path: Path) -> set[str]:
        with suppress(DrFactError, OSError):
            return {" ".join(fact.text.split()) for _, fact in file_facts(path, "", split)}
        return set()

    items = [corpus] if isinstance(corpus, str | Path) else list(corpus)
    given = [Path(item) for item in items if not isinstance(item, Fact | Passage)]
    # A pipe can be read only once, so it is no source to follow.
    pipes = [path for path in given if path.is_fifo() or path.is_char_device()]
    given = [path for path in given if path not in pipes]
    reading = Reading({}, survey := Survey(known, given, Texts(indexed, on_disk), prune))
    _report_left_out(reading.left_out)
    for folder, cause in survey.unreadable.items():
        _skip(reading, shown(folder), f"{folder} could not be listed ({cause}).")
    only = next(iter(survey.named), None) if len(items) == 1 else None
    _read_files(reading, known, split, only)
    if strict and reading.skipped:
        raise DrFactError(
            f"{len(reading.skipped)} file(s) could not be read, so nothing was changed. "
            f"The first: {next(iter(reading.skipped.values()))}"
        )
    own = [file_facts(path, path.name, split) for path in pipes]
    own += (own_facts(item) for item in items if isinstance(item, Fact | Passage))
    if facts := checked((fact for group in own for fact in group), ""):
        reading.facts[""] = facts
    return reading


def _read_files(reading: Reading, known: Ledger, split: bool, only: Path | None) -> None:
    survey, ledger = reading.survey, reading.survey.ledger
    packages = (Path(__file__).parents[1] / name for name in ("documents", "text"))
    code, named = digest([*map(source_digest, packages)]), {p.resolve() for p in survey.named}

    def is_wanted_whole(entry: Entry) -> bool:
        return bool(entry.dropped or ledger.dropped) and entry.path.resolve() in named

    def needs_reading(entry: Entry) -> bool:
        # What was removed from a file of an older index is not known, and would come back.
        if entry.path in ledger.roots and ledger.roots[entry.path].kind == "found":
            return False
        now = survey.digests.get(entry.path), code
        return (entry.digest, entry.read_by) != now or is_wanted_whole(entry)

    paths = {
        name: path for name, path in survey.present.items() if needs_reading(ledger.files[name])
    }
    for name, facts in read_files(paths, split).items():
        entry, path = ledger.files[name], paths[name]
        if isinstance(facts, Exception):
            if path == only:
                raise facts
            if name not in survey.moved and (name not in known.files or name in survey.gone):
                del ledger.files[name]
                ledger.roots.pop(path, None)
            _skip(reading, name, str(facts))
            continue
        if is_wanted_whole(entry):
            entry = replace(entry, dropped=())
            ledger.dropped -= {mark_anywhere(fact.text) for fact in facts}
        reading.facts[name] = _without(facts, _dropped(facts, name, entry.dropped, ledger.dropped))
        ledger.files[name] = replace(
            entry, digest=survey.digests.get(path, "") * bool(facts), read_by=code
        )
        if not facts:
            cause = "it has no text, or only menus, footers and what is hidden"
            _skip(reading, name, f"Found no fact in {path}: {cause}.")


def _skip(reading: Reading, name: str, cause: str) -> None:
    reading.skipped[name] = shown(cause)
    log.warning("Skipped: %s", reading.skipped[name])


def _dropped(facts: list[Fact], name: str, own: Iterable[str], anywhere: set[str]) -> set[str]:
    marks = set(own)
    return {
        fact.id
        for fact in (facts if marks or anywhere else ())
        if mark_in_file(fact, name) in marks or mark_anywhere(fact.text) in anywhere
    }


def _without(facts: list[Fact], ids: Container[str]) -> list[Fact]:
    """All but these facts, and without the titles that others took from them."""
    return [
        without_title(fact) if fact.borrows and f"{paragraph_of(fact.id)}#1" in ids else fact
        for fact in facts
        if fact.id not in ids
    ]


def _report_left_out(left_out: dict[str, str]) -> None:
    by_reason = defaultdict(list)
    for path, reason in left_out.items():
        by_reason[reason].append(path)
    for reason, paths in by_reason.items():
        log.warning("Left out (%s): %s. To index one, name it.", reason, some_of(paths))


def some_of(names: list[str]) -> str:
    more = len(names) - _EXAMPLES
    return ", ".join(names[:_EXAMPLES]) + f" and {more:,} more" * (more > 0)


def read_vocabulary(path: Path) -> list[str]:
    """One concept a line. What follows a tab, such as a count, is ignored."""
    names = [" ".join(line.partition("\t")[0].split()) for _, line in read_lines(path)]
    if not any(names):
        raise DrFactError(f"Found no concept in {path}. Expected one on each line.")
    return [name for name in names if name]
