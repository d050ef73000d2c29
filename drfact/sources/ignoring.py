"""Decide which paths a .gitignore or a .drfactignore leaves out."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wcmatch import glob

from drfact.text.lines import read_text

GIT, OURS = ".gitignore", ".drfactignore"

_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX | glob.CASE
_LAST_SPACES = re.compile(r"(?<!\\) +$")


class Pattern(NamedTuple):
    """One line of an ignore file.

    Attributes:
        glob: Matches paths that are relative to the ignore file's folder.
        ignores: False if the line starts with "!", which brings a path back in.
        folders_only: Whether the line ends in "/", and so matches only folders.
    """

    glob: glob.WcMatcher[str]
    ignores: bool
    folders_only: bool


class Rule(NamedTuple):
    """The patterns of one ignore file, and the folder that they apply to.

    Attributes:
        name: The kind of ignore file, which is `GIT` or `OURS`.
        patterns: Its patterns, in the file's order.
        folder: The folder whose paths are checked.
        way: If the ignore file lies above `folder`, the path down to `folder`, ending in "/". The
            patterns are matched against this followed by the path inside `folder`.
    """

    name: str
    patterns: list[Pattern]
    folder: Path
    way: str = ""


def rules_in(folder: Path) -> list[Rule]:
    """Read a folder's own ignore files: .git/info/exclude, .gitignore and .drfactignore."""
    files = {".git/info/exclude": GIT, GIT: GIT, OURS: OURS}
    return [
        Rule(name, list(_patterns(read_text(folder / file))), folder)
        for file, name in files.items()
        if (folder / file).is_file()
    ]


def rules_above(root: Path) -> list[Rule]:
    """Read the ignore files in the folders above `root`, outermost first.

    A .drfactignore counts however far up it is. Git's files count only inside the repository that
    holds `root`.
    """
    folders = (real := root.resolve(), *real.parents)
    git_top = next((at for at, folder in enumerate(folders) if os.path.lexists(folder / ".git")), 0)
    return [
        rule._replace(folder=root, way=f"{real.relative_to(folder).as_posix()}/")
        for at, folder in reversed(list(enumerate(folders))[1:])
        for rule in (rules_in(folder) if at <= git_top or (folder / OURS).is_file() else ())
        if at <= git_top or rule.name == OURS
    ]


def ignored_by(path: Path, is_folder: bool, rules: list[Rule]) -> str:
    """Return the name of the ignore file that leaves a path out, or "" if none does.

    The last pattern that matches decides, and a .drfactignore overrules git's files. The path's
    parents are not checked, so the caller must not look inside an ignored folder.
    """
    for rule in reversed(sorted(rules, key=lambda rule: rule.name == OURS)):  # noqa: C413
        inside = rule.way + "/".join(path.parts[len(rule.folder.parts) :])
        for pattern in reversed(rule.patterns):
            if (is_folder or not pattern.folders_only) and pattern.glob.match(inside):
                return rule.name * pattern.ignores
    return ""


def _patterns(text: str) -> Iterator[Pattern]:
    """Translate each line of an ignore file from git's syntax into a glob."""
    for line in text.splitlines():
        plain = _LAST_SPACES.sub("", line).removeprefix("!")
        if (name := plain.removesuffix("/")) and not line.startswith("#"):
            whole = name.removeprefix("/") if "/" in name else f"**/{name}"
            whole += "/*" * whole.endswith("/**")  # All that is inside, and not the folder itself.
            yield Pattern(glob.compile(whole, flags=_FLAGS), line[0] != "!", name != plain)
