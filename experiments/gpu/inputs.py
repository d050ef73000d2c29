"""The benchmark's data, as `pack.py` lays it out, and the encoder's form in eight bits."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from drfact.encoding.checkpoint import WEIGHTS

BENCH = Path(__file__).parents[1] / "bench"
sys.path.append(str(BENCH))  # The CPU's benchmark has the recipe for corpora of each size.

HOPS = 3
TOP = 10
SMALL_WEIGHTS = "int8.safetensors"

_SCALES = ".scales"


@dataclass(frozen=True)
class Inputs:
    """A folder with `encoder/`, `questions/`, and one JSON file for each name that `read` takes."""

    folder: Path

    def read(self, name: str) -> list | dict:
        """Read the corpus's "texts", its "concepts", the "encoder"'s identity, or "recorded"."""
        return json.loads((self.folder / f"{name}.json").read_bytes())

    def write(self, name: str, content: object) -> None:
        """Write what `read` reads."""
        (self.folder / f"{name}.json").write_text(json.dumps(content))

    def facts(self, size: int) -> list[str]:
        """Make a corpus of `size` facts from the real ones."""
        from corpora import resized

        return resized(self.read("texts"), size)

    def files(self, split: str) -> list[Path]:
        """List the files of questions for "train" or "dev"."""
        return sorted(self.folder.glob(f"questions/{split}/*.jsonl"))

    def questions(self, count: int) -> list[str]:
        """Draw distinct questions. A smaller count gives the start of a larger one's list."""
        from drfact.evaluation.questions import read_questions

        paths = self.files("dev") + self.files("train")
        texts = sorted({q.text for path in paths for q in read_questions(path, labelled=False)})
        return [texts[row] for row in np.random.default_rng(0).permutation(len(texts))[:count]]

    @property
    def encoder(self) -> Path:
        """The encoder's folder."""
        return self.folder / "encoder"

    def shrink_encoder(self, original: Path) -> None:
        """Store the matrices of the checkpoint in `original` as int8, with a scale for each row."""
        weights = safetensors.numpy.load_file(original / WEIGHTS)
        for name, array in list(weights.items()):
            if array.ndim == 2 and array.dtype.kind == "f" and len(array) > 2:
                scales = np.maximum(np.abs(array).max(axis=1, keepdims=True), 1e-12) / 127
                weights |= {name: np.rint(array / scales).astype(np.int8), name + _SCALES: scales}
        safetensors.numpy.save_file(weights, self.encoder / SMALL_WEIGHTS)

    def restore_encoder(self) -> None:
        """Turn those back into a checkpoint in float32."""
        weights = safetensors.numpy.load_file(self.encoder / SMALL_WEIGHTS)
        for name in [name for name in weights if name + _SCALES in weights]:
            weights[name] = weights[name] * weights.pop(name + _SCALES)
        safetensors.numpy.save_file(weights, self.encoder / WEIGHTS, metadata={"format": "pt"})
