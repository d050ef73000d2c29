"""Time answering and training on a GPU, and check the answers against the CPU's.

Each stage is a process, so one that fails does not stop the others. The figures so far are always
in the file that --out names.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from agreement import compared
from inputs import Inputs

from drfact.compute.cores import spare_cores

PAPER_SIZE = 1_025_413
# Each stage is a function of that name in a module. All but the first two wait for the index.
STAGES = {
    "index": "indexing",
    "recorded": "agreement",
    "answering": "answering",
    "training": "training",
    "peer": "peer",
    "reference": "agreement",
}
_ON_CPU = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
_SUMMARY = {
    "device": ("answering", "device"),
    "facts": ("index", "facts"),
    "index, seconds": ("index", "seconds", "all"),
    "from tokens, a second": ("answering", "from_tokens_a_second"),
    "from text, a second": ("answering", "from_text_a_second"),
    "one batch, ms": ("answering", "one_batch_ms"),
    "torch, one hop, a second": ("peer", "from_tokens_a_second"),
    "epoch, steps": ("training", "steps"),
    "epoch, seconds": ("training", "epoch_2", "seconds_without_compiling"),
    "against the CPU device": ("reference", "agreement"),
    "against ONNX Runtime": ("recorded", "agreement"),
    "whole run, seconds": ("seconds",),
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", required=True, help="the data.tar.xz that pack.py wrote")
    add("--out", required=True, help="the JSON file to write")
    add("--stages", nargs="+", choices=STAGES, default=list(STAGES), help="run only these")
    add("--facts", type=int, default=PAPER_SIZE)
    add("--questions", type=int, default=12_288, help="how many to time")
    add("--checked", type=int, default=64, help="how many to compare with the CPU")
    add("--train-questions", type=int, help="how many to learn, if not all")
    add("--train-batch", type=int, help="questions in a step, if not drfact's default")
    add("--seconds", type=float, default=465, help="stop whatever is still running after this")
    add("--least-seconds", type=float, default=2, help="repeat each measurement for this long")
    add("--serial", action="store_true", help="run and compile one thing at a time")
    add("--rehearse", action="store_true", help="use the CPU if there is no GPU")
    options = parser.parse_args()
    if options.checked > options.questions:
        parser.error("--checked must not exceed --questions")
    return options


def gathered(work: Path, ended: dict[str, str]) -> dict:
    """Collect what the stages have saved, and why any of them was cut short."""
    paths = {name: work / f"{name}.figures.json" for name in STAGES}
    figures = {name: json.loads(path.read_bytes()) for name, path in paths.items() if path.exists()}
    for name, reason in ended.items():
        figures.setdefault(name, {}).setdefault("failed", {})["all"] = reason
    answers = [work / f"{name}.answers.json" for name in ("device", "reference")]
    if "reference" in figures and all(path.exists() for path in answers):
        figures["reference"]["agreement"] = compared(*(json.loads(p.read_bytes()) for p in answers))
    return figures


def run_stages(work: Path, options: argparse.Namespace) -> dict:
    """Start each stage once it can start, and keep the file of figures up to date."""
    chosen = {*options.stages, *["index"] * (options.stages != ["recorded"])}
    waiting, running, ended = [name for name in STAGES if name in chosen], {}, {}
    machine = {"cores": spare_cores(), "python": platform.python_version()}
    while True:
        late = time.time() > options.began + options.seconds
        for name, process in list(running.items()):
            if late and process.poll() is None:
                process.kill()
                ended[name] = "It ran out of time."
                del running[name]
            elif (status := process.poll()) is not None:
                ended |= {name: f"Its process ended with status {status}."} if status else {}
                del running[name]
        for name in list(waiting):
            needs_index = name not in ("index", "recorded")
            if running and (options.serial or (needs_index and "index" in running)):
                continue
            waiting.remove(name)
            if late or (needs_index and not (work / "index" / "manifest.json").exists()):
                ended[name] = "It ran out of time." if late else "There is no index."
                continue
            command = sys.executable, Path(__file__).with_name("stage.py"), work, name, STAGES[name]
            environment = os.environ | (_ON_CPU if name == "reference" else {})
            running[name] = subprocess.Popen(command, env=environment)
        figures = {"machine": machine, "options": vars(options)} | gathered(work, ended)
        figures["seconds"] = round(time.time() - options.began)
        (unfinished := Path(f"{options.out}.partial")).write_text(json.dumps(figures, indent=1))
        unfinished.replace(options.out)
        if not (running or waiting):
            return figures
        time.sleep(0.5)


def summarise(figures: dict) -> bool:
    """Print the main figures and every failure. Return whether there was none."""
    print()
    for label, path in _SUMMARY.items():
        value = figures
        for key in path:
            value = value.get(key, {})
        print(f"{label:26}{'not measured' if value == {} else value}")
    failed = False
    for name in [name for name in STAGES if name in figures]:
        if figures[name].get("measured_alone") is False:
            print(f"{name} was measured while another stage was working.")
        for step, reason in figures[name].get("failed", {}).items():
            print(f"FAILED {name}, {step}: {reason[:200]}")
            failed = True
    return not failed


def main() -> int:
    options = parse()
    options.began = time.time()
    Path(options.out).parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        work = Path(folder)
        with tarfile.open(options.data) as archive:
            archive.extractall(work / "data", filter="data")
        Inputs(work / "data").restore_encoder()
        (work / "options.json").write_text(json.dumps(vars(options)))
        print(f"Unpacked the data in {time.time() - options.began:.1f} s.", flush=True)
        return 0 if summarise(run_stages(work, options)) else 1


if __name__ == "__main__":
    sys.exit(main())
