"""Which paths a .gitignore or a .drfactignore leaves out."""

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
    glob: glob.WcMatcher[str]
    ignores: bool
    folders_only: bool


class Rule(NamedTuple):
    """An ignore file. Its patterns see a path in `folder` as `way` and then the rest of it."""

    name: str
    patterns: list[Pattern]
    folder: Path
    way: str = ""


def rules_in(folder: Path) -> list[Rule]:
    files = {".git/info/exclude": GIT, GIT: GIT, OURS: OURS}
    return [
        Rule(name, list(_patterns(read_text(folder / file))), folder)
        for file, name in files.items()
        if (folder / file).is_file()
    ]


def rules_above(root: Path) -> list[Rule]:
    """Ours from every folder that holds the root, and git's from those in its repository."""
    folders = (real := root.resolve(), *real.parents)
    top = next((at for at, folder in enumerate(folders) if os.path.lexists(folder / ".git")), 0)
    return [
        rule._replace(folder=root, way=f"{real.relative_to(folder).as_posix()}/")
        for at, folder in reversed(list(enumerate(folders))[1:])
        for rule in (rules_in(folder) if at <= top or (folder / OURS).is_file() else ())
        if at <= top or rule.name == OURS
    ]


def ignored_by(path: Path, is_folder: bool, rules: list[Rule]) -> str:
    """The name of the file that ignores this, if one does. The last pattern that matches decides,
    and ours come after git's. Nothing in an ignored folder is asked about."""
    for rule in reversed(sorted(rules, key=lambda rule: rule.name == OURS)):  # noqa: C413
        inside = rule.way + "/".join(path.parts[len(rule.folder.parts) :])
        for pattern in reversed(rule.patterns):
            if (is_folder or not pattern.folders_only) and pattern.glob.match(inside):
                return rule.name * pattern.ignores
    return ""


def _patterns(text: str) -> Iterator[Pattern]:
    for line in text.splitlines():
        plain = _LAST_SPACES.sub("", line).removeprefix("!")
        if (name := plain.removesuffix("/")) and not line.startswith("#"):
            whole = name.removeprefix("/") if "/" in name else f"**/{name}"
            whole += "/*" * whole.endswith("/**")  # All that is inside, and not the folder itself.
            yield Pattern(glob.compile(whole, flags=_FLAGS), line[0] != "!", name != plain)
