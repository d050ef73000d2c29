"""Read a corpus, which is any mix of files, folders, passages and facts, into facts."""

import os
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from drfact.common.progress import log
from drfact.errors import DrFactError
from drfact.sources.ids import Meanings, clashes, qualified, texts_by_id
from drfact.sources.ledger import Entry, Ledger
from drfact.sources.marks import mark_anywhere, mark_in_file
from drfact.sources.moves import Texts
from drfact.sources.reading import checked, file_facts, own_facts, read_files
from drfact.sources.survey import Survey
from drfact.storage.files import as_utf8, digest, source_digest
from drfact.text.lines import read_lines
from drfact.text.passages import Fact, Passage, paragraph_of, without_title

_NAMES_SHOWN = 3

Corpus = str | Path | Iterable[str | Path | Fact | Passage]


@dataclass
class Reading:
    """The result of reading a corpus.

    Attributes:
        facts: The facts of each file that was read, by the file's name in the index. Those that
            were given from Python or through a pipe are under "".
        survey: Where the files are. Its ledger records them as they were when they were read.
        skipped: For each file that gave no facts, by name, a message that says why.
    """

    facts: dict[str, list[Fact]]
    survey: Survey
    skipped: dict[str, str] = field(default_factory=dict)

    @property
    def left_out(self) -> dict[str, str]:
        """The reason why each file or folder was left out, by its path as the user is shown it."""
        return {shown(path): reason for path, reason in self.survey.left_out.items()}

    def require_facts(self) -> None:
        """Raise a `DrFactError` if no fact at all was found."""
        if not any(self.facts.values()):
            where = ", ".join(map(shown, self.survey.named)) or "the corpus"
            raise DrFactError(f"Found no fact in {where}. Expected files with text, or facts.")

    def settle_ids(self, taken: Meanings) -> None:
        """Make sure that no id names two different texts.

        If a file uses an id that means something else in `taken` or in an earlier file, its ids are
        prefixed with its name, as in "suppliers.csv/7".

        Args:
            taken: The ids that are already in use, with their texts. This is updated in place.

        Raises:
            DrFactError: If a clashing fact is from Python or a pipe, and so has no file name to
                add.
        """
        files, read = self.survey.ledger.files, [name for name in self.facts if name]
        is_alone = not taken and len(self.facts) == 1
        for name in read:
            ours = {} if is_alone else texts_by_id(self.facts[name])
            if not files[name].qualified and clashes(ours, taken):
                log.warning("Another file has ids of %s, so its own start with %s/.", name, name)
                files[name] = replace(files[name], qualified=True)
            if files[name].qualified:
                self.facts[name] = qualified(self.facts[name], name)
                ours = texts_by_id(self.facts[name])
            taken |= ours
        for key in clashes(texts_by_id(self.facts.get("", ())), taken) if taken else ():
            raise DrFactError(
                f"The id {key!r} already names {taken[key][0][:60]!r}. Give each its own id."
            )


def shown(path: Path | str) -> str:
    """Prepare a path, or a message with paths, for display by leaving out the working folder."""
    here = str(Path.cwd())
    return as_utf8(str(path) if here.endswith(os.sep) else str(path).replace(here + os.sep, ""))


def read_corpus(corpus: Corpus, *, split: bool = True, strict: bool = False) -> Reading:
    """Read a whole corpus into facts.

    A file that cannot be read is reported and skipped, unless it is all that was given.

    Args:
        corpus: The path of a file or a folder, or any number of paths, `Fact`s and `Passage`s.
        split: Whether to cut lines and records into sentences. Otherwise each is one fact.
        strict: Whether any file that cannot be read is an error.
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
    """Read the files that are new or have changed since an index last read them.

    Unlike `read_corpus`, this leaves it to the caller to call `Reading.settle_ids`.

    Args:
        corpus: The paths, `Fact`s and `Passage`s to add. The roots of `known` are looked at too.
        known: What the index remembers of its files.
        indexed: Given a known file's name, returns the texts of its facts in the index. They serve
            to recognise a file that has been both moved and edited.
        split: Whether to cut lines and records into sentences. Otherwise each is one fact.
        strict: Whether any file that cannot be read is an error.
        prune: Whether to count files as deleted even when their whole root is absent or empty.
    """

    def on_disk(path: Path) -> set[str]:
        with suppress(DrFactError, OSError):
            return {" ".join(fact.text.split()) for _, fact in file_facts(path, "", split)}
        return set()

    items = [corpus] if isinstance(corpus, str | Path) else list(corpus)
    given = [Path(item) for item in items if not isinstance(item, Fact | Passage)]
    # A pipe can be read only once, so it is not remembered as a source.
    pipes = [path for path in given if path.is_fifo() or path.is_char_device()]
    given = [path for path in given if path not in pipes]
    reading = Reading({}, survey := Survey(known, given, Texts(indexed, on_disk), prune))
    _report_left_out(reading.left_out)
    for folder, cause in survey.unreadable.items():
        _skip(reading, shown(folder), f"{folder} could not be listed ({cause}).")
    sole_path = next(iter(survey.named), None) if len(items) == 1 else None
    _read_files(reading, known, split, sole_path)
    if strict and reading.skipped:
        raise DrFactError(
            f"{len(reading.skipped)} file(s) could not be read, so nothing was changed. "
            f"The first: {next(iter(reading.skipped.values()))}"
        )
    loose_facts = [file_facts(path, path.name, split) for path in pipes]
    loose_facts += (own_facts(item) for item in items if isinstance(item, Fact | Passage))
    if facts := checked((fact for group in loose_facts for fact in group), ""):
        reading.facts[""] = facts
    return reading


def _read_files(reading: Reading, known: Ledger, split: bool, only: Path | None) -> None:
    """Read each file whose bytes or parsing code have changed, and record it in `reading`.

    `only` is the corpus's one path, if it has just one. An error in that file is raised, where any
    other file would be skipped.
    """
    survey, ledger = reading.survey, reading.survey.ledger
    packages = (Path(__file__).parents[1] / name for name in ("documents", "text"))
    code, named = digest([*map(source_digest, packages)]), {p.resolve() for p in survey.named}

    def is_wanted_whole(entry: Entry) -> bool:
        """Return whether the user named this file, which brings back its removed facts."""
        return bool(entry.dropped or ledger.dropped) and entry.path.resolve() in named

    def needs_reading(entry: Entry) -> bool:
        # An older index did not record the facts removed from a file. Reading would restore them.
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
        reading.facts[name] = _without_facts(
            facts, _removed_ids(facts, name, entry.dropped, ledger.dropped)
        )
        ledger.files[name] = replace(
            entry, digest=survey.digests.get(path, "") * bool(facts), read_by=code
        )
        if not facts:
            cause = "it has no text, or only menus, footers and what is hidden"
            _skip(reading, name, f"Found no fact in {path}: {cause}.")


def _skip(reading: Reading, name: str, cause: str) -> None:
    reading.skipped[name] = shown(cause)
    log.warning("Skipped: %s", reading.skipped[name])


def _removed_ids(facts: list[Fact], name: str, own: Iterable[str], anywhere: set[str]) -> set[str]:
    """Return the ids of the facts that were removed before, from this file or from anywhere."""
    marks = set(own)
    return {
        fact.id
        for fact in (facts if marks or anywhere else ())
        if mark_in_file(fact, name) in marks or mark_anywhere(fact.text) in anywhere
    }


def _without_facts(facts: list[Fact], ids: Container[str]) -> list[Fact]:
    """Leave out the facts with these ids, and clear the titles that others borrowed from them."""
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
    """List the first three names for a message, and count the rest.

    Example:
        >>> some_of(["a", "b", "c", "d", "e"])
        'a, b, c and 2 more'
    """
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + f" and {more:,} more" * (more > 0)


def read_vocabulary(path: Path) -> list[str]:
    """Read a file with one concept on each line, ignoring what follows a tab, such as a count."""
    names = [" ".join(line.partition("\t")[0].split()) for _, line in read_lines(path)]
    if not any(names):
        raise DrFactError(f"Found no concept in {path}. Expected one on each line.")
    return [name for name in names if name]
