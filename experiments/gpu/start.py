"""Unpack the code and libraries beside this file, and run the benchmark with the same options."""

import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path


def main() -> int:
    pack, began = Path(__file__).resolve().parent, time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        for name in ("code", "libraries"):
            with tarfile.open(pack / f"{name}.tar.xz") as archive:
                archive.extractall(folder, filter="data")
        print(f"Unpacked the code in {time.monotonic() - began:.1f} s.", flush=True)
        script = Path(folder) / "experiments" / "gpu" / "run.py"
        command = [sys.executable, script, "--data", pack / "data.tar.xz", *sys.argv[1:]]
        return subprocess.call(command, env=os.environ | {"PYTHONPATH": folder})


if __name__ == "__main__":
    sys.exit(main())
