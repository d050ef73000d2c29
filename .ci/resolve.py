"""Check that the dependencies and the users' extras have wheels on each system."""

import os
import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path

ROOT = Path(__file__).parents[1]
PYTHON = (ROOT / ".python-version").read_text().strip()
SYSTEMS = ("x86_64-manylinux_2_34", "aarch64-apple-darwin", "x86_64-pc-windows-msvc")

setup = ConfigParser()
setup.read(ROOT / "setup.cfg", encoding="utf-8")
extras = setup["options.extras_require"]
wanted = "\n".join(
    [setup["options"]["install_requires"], extras["got"], extras["ray"], extras["gpu"]]
)
command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--quiet", "--only-binary", ":all:"]
command += ["--no-binary", "rouge-score"]  # Pure Python, but published as source.
failed = False
for system in SYSTEMS:
    done = subprocess.run(
        [*command, "--python-version", PYTHON, "--python-platform", system],
        input=wanted,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": "15.0"},
    )
    print(system, done.stderr if done.returncode else "resolves")
    failed |= bool(done.returncode)
sys.exit(failed)
