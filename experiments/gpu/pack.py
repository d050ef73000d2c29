"""Pack the GPU benchmark into a small folder that needs no network, FAISS or TensorFlow.

The code is packed afresh each time. The data and the libraries are kept if they are there.
"""

import argparse
import gzip
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from importlib import metadata, resources
from pathlib import Path

from agreement import answers_of
from inputs import BENCH, Inputs
from portable import PYTHON, portable

import drfact
from drfact.encoding.checkpoint import DEFAULT_ENCODER, Checkpoint
from drfact.sources.corpus import read_vocabulary

LIMIT = 40_000_000  # Bytes.
# What drfact imports that a machine set up for JAX and torch is likely to lack.
WHEELS = "bracex chardet keras namex optree platformdirs sentencex wcmatch".split()
PLATFORMS = [f"manylinux{tag}_x86_64" for tag in ("_2_28", "_2_27", "_2_17", "2014")]

HERE = Path(__file__).parent


def lay_out_data(folder: Path, options: argparse.Namespace) -> None:
    """Write what `Inputs` reads."""
    from corpora import real_texts

    inputs, checkpoint = Inputs(folder), Checkpoint.find(DEFAULT_ENCODER)
    inputs.write("texts", real_texts(options.corpus))
    inputs.write("concepts", read_vocabulary(options.vocab))
    inputs.write("encoder", {"name": DEFAULT_ENCODER, "fingerprint": checkpoint.fingerprint})
    checkpoint.copy_to(inputs.encoder, weights=False)
    inputs.shrink_encoder(checkpoint.folder)
    for split, paths in (("train", options.train), ("dev", options.dev)):
        (target := folder / "questions" / split).mkdir(parents=True)
        for number, path in enumerate(paths):
            content = path.read_bytes()
            plain = gzip.decompress(content) if path.suffix == ".gz" else content
            (target / f"{number}.jsonl").write_bytes(plain)

    texts, questions = inputs.facts(options.recorded_facts), inputs.questions(options.recorded)
    with tempfile.TemporaryDirectory() as index:
        facts = [drfact.Fact(str(number), text) for number, text in enumerate(texts)]
        drfact.build_index(facts, index, vocab=options.vocab, split=False)
        engine = drfact.Engine(index, reader=False)
        # One at a time, so that the CPU answers even where there is a GPU.
        answers = [answers_of(engine, [question])[0] for question in questions]
    inputs.write("recorded", {"facts": texts, "questions": questions, "answers": answers})


def lay_out_libraries(folder: Path, wheels: list[str]) -> None:
    """Unpack wheels for the other machine, and add the English tables of spacy-lookups-data."""
    wanted = [name if "==" in name else f"{name}=={metadata.version(name)}" for name in wheels]
    with tempfile.TemporaryDirectory() as downloads:
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        command += ["--only-binary=:all:", "--python-version", ".".join(map(str, PYTHON))]
        command += [f"--platform={platform}" for platform in PLATFORMS]
        subprocess.run([*command, "--dest", downloads, *wanted], check=True)
        for wheel in Path(downloads).iterdir():
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(folder)
    (tables := folder / "spacy_lookups_data" / "data").mkdir(parents=True)
    (tables.parent / "__init__.py").touch()
    for table in (resources.files("spacy_lookups_data") / "data").iterdir():
        if table.name.startswith("en_lemma_"):
            (tables / table.name).write_bytes(table.read_bytes())


def lay_out_code(folder: Path) -> None:
    """Copy drfact with its shipped heads but not its reader's weights, and this benchmark."""
    package = Path(drfact.__file__).parent
    homes = {"drfact": package, "experiments/gpu": HERE, "experiments/bench": BENCH}
    for name, home in homes.items():
        for path in home.rglob("*.py"):
            (target := folder / name / path.relative_to(home)).parent.mkdir(
                parents=True, exist_ok=True
            )
            target.write_text(portable(path.read_text(encoding="utf-8")), encoding="utf-8")
    shutil.copytree(package / "weights" / "default", folder / "drfact" / "weights" / "default")


def write_archive(path: Path, lay_out: Callable[[Path], None]) -> None:
    """Compress what `lay_out` writes into an empty folder."""
    unfinished = path.with_suffix(".partial")
    with tempfile.TemporaryDirectory() as folder:
        lay_out(Path(folder))
        with tarfile.open(unfinished, "w:xz") as archive:
            archive.add(folder, ".")
    unfinished.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("corpus", "train", "dev"):
        parser.add_argument(f"--{name}", nargs="+", type=Path)
    parser.add_argument("--vocab", type=Path)
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--recorded", type=int, default=64, help="questions for the CPU to answer")
    parser.add_argument("--recorded-facts", type=int, default=2000, help="facts to answer from")
    parser.add_argument("--wheels", nargs="+", default=WHEELS, help="NAME or NAME==VERSION")
    parser.add_argument("--data-only", action="store_true", help="enough to run on this machine")
    options = parser.parse_args()
    (out := options.out).mkdir(parents=True, exist_ok=True)
    if not (data := out / "data.tar.xz").exists():
        if not (options.corpus and options.vocab and options.train and options.dev):
            parser.error("packing the data needs --corpus, --vocab, --train and --dev")
        write_archive(data, partial(lay_out_data, options=options))
    if options.data_only:
        return
    if not (libraries := out / "libraries.tar.xz").exists():
        write_archive(libraries, partial(lay_out_libraries, wheels=options.wheels))
    write_archive(out / "code.tar.xz", lay_out_code)
    (out / "start.py").write_text(portable((HERE / "start.py").read_text()))
    size = sum(path.stat().st_size for path in out.iterdir())
    if size >= LIMIT:
        sys.exit(f"{out} has {size:,} bytes, but must have under {LIMIT:,}. Pack a smaller corpus.")
    print(f"{out} has {size:,} bytes. Run it with: python3 {out}/start.py --out results.json")


if __name__ == "__main__":
    main()
