"""Download the collections of collections.toml, each to a folder of its Markdown files."""

import argparse
import io
import subprocess
import tarfile
import tempfile
import tomllib
from pathlib import Path

COLLECTIONS = tomllib.loads(Path(__file__).with_name("collections.toml").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(COLLECTIONS))
    parser.add_argument("--out", required=True, type=Path)
    options = parser.parse_args()
    for name in options.names:
        download(COLLECTIONS[name], options.out / name)


def download(about: dict, folder: Path) -> None:
    url, revision = f"https://github.com/{about['repository']}", about["revision"]
    with tempfile.TemporaryDirectory() as scratch:
        git = ["git", "-C", scratch]
        subprocess.run([*git, "init", "--quiet"], check=True)
        subprocess.run([*git, "fetch", "--quiet", "--depth", "1", url, revision], check=True)
        packed = subprocess.check_output([*git, "archive", revision, *about["paths"]])
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        markdown = [member for member in archive if member.isfile() and member.name.endswith(".md")]
        archive.extractall(folder, markdown, filter="data")


if __name__ == "__main__":
    main()
