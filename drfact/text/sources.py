"""Find the files of a corpus, and name them."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from drfact.errors import DrFactError
from drfact.files import as_utf8
from drfact.store import is_stored

_BEIR = ("corpus.jsonl", "corpus.jsonl.gz")


def whole_path(path: Path) -> Path:
    """Absolute. A link to a file keeps its own name."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def find_files(paths: Sequence[Path]) -> dict[Path, str]:
    """Each file with its name: its path from the folder that all of `paths` share."""
    for path in paths:
        if not path.exists():
            raise DrFactError(f"{path} does not exist. Give the path of a file or a folder.")
    whole = [whole_path(path) for path in paths]
    folders = [path if path.is_dir() else path.parent for path in whole]
    if len({folder.anchor for folder in folders}) > 1:
        raise DrFactError("Expected files on one drive. Index those of one, and `add` the others.")
    root = Path(os.path.commonpath(folders)) if whole else Path()
    return {
        file: as_utf8(file.relative_to(root).as_posix())
        for path in whole
        for file in (_walk(path) if path.is_dir() else [path])
    }


def _walk(folder: Path) -> Iterator[Path]:
    """Leaves out what is hidden, Word's lock files, drfact's own folders and links to folders."""
    beir = [folder / name for name in _BEIR if (folder / name).is_file()]
    if beir and ((folder / "qrels").is_dir() or any(folder.glob("queries.jsonl*"))):
        yield beir[0]
    elif not is_stored(folder):
        try:
            paths = sorted(folder.iterdir())
        except OSError:
            yield folder  # Reading it reports the cause.
            return
        for path in paths:
            if path.name.startswith((".", "~$")) or path.name in ("__MACOSX", "Thumbs.db"):
                continue
            if path.is_dir() and not path.is_symlink():
                yield from _walk(path)
            elif not path.is_fifo():  # Reading a pipe would wait for ever.
                yield path
