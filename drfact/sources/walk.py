"""Find the files in a folder that are meant to be read."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from drfact.documents.formats import PARSERS, PLAIN
from drfact.sources.ignoring import Rule, ignored_by, rules_above, rules_in
from drfact.storage.stored import is_stored
from drfact.text.lines import file_kind
from drfact.text.records import RECORD_KINDS

KINDS = frozenset((*PLAIN, *PARSERS, *RECORD_KINDS))

_BEIR = ("corpus.jsonl", "corpus.jsonl.gz")
_CLUTTER = ("__MACOSX", "Thumbs.db", "desktop.ini", "__pycache__")
_DEPENDENCIES = ("node_modules", "bower_components", "site-packages", "dist-packages")
# A folder that holds one of these was filled by a package manager or a compiler.
_SIGNS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_VENDOR_SIGNS = ("modules.txt", "autoload.php", "bundle")


@dataclass
class Listing:
    """The files found in a folder and its subfolders, in order of name.

    Attributes:
        files: The files to read.
        left_out: The files and folders not to read, each with the reason. Hidden ones are not
            listed.
        unreadable: The folders that could not be listed, each with the cause.
        mounts: The subfolders on which other disks are mounted.
    """

    files: list[Path] = field(default_factory=list)
    left_out: dict[Path, str] = field(default_factory=dict)
    unreadable: dict[Path, str] = field(default_factory=dict)
    mounts: list[Path] = field(default_factory=list)


def whole_path(path: Path) -> Path:
    """Make a path absolute, keeping its links, so that it follows one that is later repointed."""
    # A ".." can be resolved correctly only after following the links before it.
    if ".." in path.parts:
        last = len(path.parts) - path.parts[::-1].index("..")
        path = Path(*path.parts[:last]).resolve().joinpath(*path.parts[last:])
    return path.absolute()


def walk(root: Path) -> Listing:
    """List the files to read in a folder and its subfolders.

    Ignored paths, installed dependencies and files of unknown kinds are left out, each with its
    reason. Hidden files and drfact's own folders are passed over silently. Links are not followed.
    Of a BEIR data set's folder, only the corpus file is listed.
    """
    listing, links = Listing(), list[Path]()

    def visit(folder: Path, rules: list[Rule]) -> None:
        try:
            paths, rules = sorted(folder.iterdir()), rules + rules_in(folder)
        # If a folder's ignore files cannot be read, nothing else in it is read either.
        except (OSError, ValueError) as error:
            listing.unreadable[folder] = str(error)
            return
        if any(path.name == "qrels" or path.name.startswith("queries.jsonl") for path in paths):
            paths = [path for path in paths if path.name in _BEIR][:1] or paths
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

    visit(root, rules_above(root))
    real, read = root.resolve(), {*listing.files, *(path.parent for path in listing.files)}
    for link in links:
        if not (target := link.resolve()).is_relative_to(real):
            listing.left_out[link] = "a link that leads outside the folder"
        elif root / target.relative_to(real) not in read:
            listing.left_out[link] = "a link to what is not read"
    return listing


def _reason_against(path: Path, rules: list[Rule]) -> str:
    """Return why a file or a folder should be left out, or "" if it should be read."""
    is_folder = path.is_dir()
    if name := ignored_by(path, is_folder, rules):
        return f"ignored by {name}"
    if is_folder:
        signs = _SIGNS + _VENDOR_SIGNS * (path.name == "vendor")
        installed = path.name in _DEPENDENCIES or path.suffix in (".egg-info", ".dist-info")
        return "dependencies" * (installed or any(os.path.lexists(path / sign) for sign in signs))
    is_device = path.is_fifo() or path.is_socket() or path.is_char_device()
    return "no known ending" * (is_device or file_kind(path) not in KINDS - {""})
