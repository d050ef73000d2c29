"""Run the README's examples in an empty folder, with the drfact that this Python has installed."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DRFACT = shutil.which("drfact", path=Path(sys.executable).parent)


def serve(arguments: list[str]) -> None:
    with subprocess.Popen([*arguments, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for path in ("", "page.js", "docs", "health"):
                assert direct.open(address + path).read()
        finally:
            server.terminate()


def command(line: str) -> None:
    print("$", line, flush=True)
    arguments = [DRFACT, *shlex.split(line, comments=True)[1:]]
    if arguments[1] == "serve":
        return serve(arguments)
    done = subprocess.run(arguments, capture_output=True, encoding="utf-8")
    if "--explain" in arguments and not find_spec("spacy"):
        assert done.returncode == 2 and "the got extra" in done.stderr, done.stderr
    else:
        assert done.returncode == 0 and done.stdout, done.stderr


readme = (ROOT / "README.md").read_text(encoding="utf-8")
blocks = re.findall(r"```(\w+)\n(.*?)```", readme, re.S)
assert ROOT / "drfact" not in Path(find_spec("drfact").origin).parents, "That is the checkout's."
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    Path("docs/zoo").mkdir(parents=True)
    shutil.copy(ROOT / "indices" / "demo.txt", "docs/zoo")
    for at, (kind, code) in enumerate(blocks):
        if kind == "python":
            printed = subprocess.check_output([sys.executable, "-c", code], encoding="utf-8")
            assert printed == blocks[at + 1][1], printed
        for line in re.findall("(?m)^drfact .*", code) if kind == "sh" else ():
            command(line)
    os.chdir(ROOT)
