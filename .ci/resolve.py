"""Check that the dependencies and the users' extras have wheels for each Python and system."""

import os
import subprocess
import sys
from configparser import ConfigParser
from itertools import product
from pathlib import Path

PYTHONS = ("3.14",)
SYSTEMS = ("x86_64-manylinux_2_28", "aarch64-apple-darwin", "x86_64-pc-windows-msvc")

setup = ConfigParser()
setup.read(Path(__file__).parents[1] / "setup.cfg", encoding="utf-8")
extras = setup["options.extras_require"]
wanted = "\n".join(
    [setup["options"]["install_requires"], extras["got"], extras["ray"], extras["gpu"]]
)
command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--quiet", "--only-binary", ":all:"]
command += ["--no-binary", "rouge-score"]  # Pure Python, but published as source.
failed = False
for python, system in product(PYTHONS, SYSTEMS):
    done = subprocess.run(
        [*command, "--python-version", python, "--python-platform", system],
        input=wanted,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"},
    )
    print(python, system, done.stderr if done.returncode else "resolves")
    failed |= bool(done.returncode)
sys.exit(failed)
