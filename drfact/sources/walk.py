"""Find the files in a folder that are meant to be read."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from drfact.documents.formats import PARSERS, PLAIN
from drfact.store import is_stored
from drfact.text.lines import file_kind, read_text
from drfact.text.records import RECORD_KINDS

KINDS = frozenset((*PLAIN, *PARSERS, *RECORD_KINDS))
IGNORE_FILES = (".gitignore", ".drfactignore")  # The later one overrules the earlier.

_BEIR = ("corpus.jsonl", "corpus.jsonl.gz")
_CLUTTER = ("__MACOSX", "Thumbs.db", "desktop.ini", "__pycache__")
_DEPENDENCIES = ("node_modules", "bower_components", "site-packages", "dist-packages")
# Any folder that holds one of these was filled by a package manager or a compiler.
_SIGNS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_VENDOR_SIGNS = ("modules.txt", "autoload.php", "bundle")


class Rule(NamedTuple):
    """An ignore file's patterns. They see a path in `folder` as `way` and then the rest of it."""

    name: str
    patterns: GitIgnoreSpec
    folder: Path
    way: str = ""


Rules = list[Rule]


@dataclass
class Listing:
    """What a folder holds, in the order of the names.

    Attributes:
        left_out: files and folders, each with the reason. Hidden ones are not listed.
        unreadable: folders that could not be listed, each with the cause.
        mounts: the folders in it that are other disks.
    """

    files: list[Path] = field(default_factory=list)
    left_out: dict[Path, str] = field(default_factory=dict)
    unreadable: dict[Path, str] = field(default_factory=dict)
    mounts: list[Path] = field(default_factory=list)


def whole_path(path: Path) -> Path:
    """Absolute, with its links kept, so that it follows one that is pointed elsewhere."""
    if ".." in path.parts:  # Which is only right once the links before it are followed.
        last = len(path.parts) - path.parts[::-1].index("..")
        path = Path(*path.parts[:last]).resolve().joinpath(*path.parts[last:])
    return path.absolute()


def walk(root: Path) -> Listing:
    listing, links = Listing(), list[Path]()

    def visit(folder: Path, rules: Rules) -> None:
        beir = [folder / name for name in _BEIR if (folder / name).is_file()]
        if beir and ((folder / "qrels").is_dir() or any(folder.glob("queries.jsonl*"))):
            listing.files.append(beir[0])
            return
        try:
            paths, rules = sorted(folder.iterdir()), rules + _rules_in(folder)
        except (OSError, ValueError) as error:  # Nothing is read if its rules cannot be.
            listing.unreadable[folder] = str(error)
            return
        for path in paths:
            if path.name.startswith((".", "~$")) or path.name in _CLUTTER or is_stored(path):
                continue
            if path.is_symlink() or path.is_junction():
                links.append(path)
            elif reason := _reason_against(path, rules):
                listing.left_out[path] = reason
            elif path.is_dir():
                listing.mounts += [path] * path.is_mount()
                visit(path, rules)
            else:
                listing.files.append(path)

    visit(root, _rules_above(root.resolve(), root))
    real, read = root.resolve(), {*listing.files, *(path.parent for path in listing.files)}
    for link in links:
        if not (target := link.resolve()).is_relative_to(real):
            listing.left_out[link] = "a link that leads outside the folder"
        elif root / target.relative_to(real) not in read:
            listing.left_out[link] = "a link to what is not read"
    return listing


def _reason_against(path: Path, rules: Rules) -> str:
    is_folder = path.is_dir()
    for name, patterns, folder, way in reversed(rules):
        inside = way + "/".join(path.parts[len(folder.parts) :])
        if (ignored := patterns.check_file(inside + "/" * is_folder).include) is not None:
            if ignored:
                return f"ignored by {name}"
            break
    if is_folder:
        signs = _SIGNS + _VENDOR_SIGNS * (path.name == "vendor")
        installed = path.name in _DEPENDENCIES or path.suffix in (".egg-info", ".dist-info")
        return "dependencies" * (installed or any(os.path.lexists(path / sign) for sign in signs))
    is_device = path.is_fifo() or path.is_socket() or path.is_char_device()
    return "no known ending" * (is_device or file_kind(path) not in KINDS - {""})


def _rules_in(folder: Path) -> Rules:
    files = (folder / name for name in IGNORE_FILES)
    return [
        Rule(path.name, GitIgnoreSpec.from_lines(read_text(path).splitlines()), folder)
        for path in files
        if path.is_file()
    ]


def _rules_above(real: Path, root: Path) -> Rules:
    """Those of the repository that the root is part of, unless they ignore the root itself."""
    folders = (real, *real.parents)
    top = next((at for at, folder in enumerate(folders) if os.path.lexists(folder / ".git")), 0)
    rules: Rules = []
    for folder in reversed(folders[1 : top + 1]):
        way = f"{real.relative_to(folder).as_posix()}/"
        own = (rule for rule in _rules_in(folder) if not rule.patterns.match_file(way))
        rules += [rule._replace(folder=root, way=way) for rule in own]
    return rules
