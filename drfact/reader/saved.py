"""Save and load a reader's learned weights, in a model's `reader` part or in the package."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import numpy as np
import safetensors.numpy

from drfact.model.shipped import WEIGHTS_FOLDER
from drfact.reader.confidence import CONFIDENCE_FEATURES
from drfact.reader.facts import SELECTION_FEATURES
from drfact.reader.scorer import FeatureScorer
from drfact.reader.verdicts import VERDICT_FEATURES
from drfact.storage.files import digest, write_json

SHIPPED_READER = WEIGHTS_FOLDER / "reader"

_ADAPTER, _SCORERS = "adapter.safetensors", "scorers.json"


@dataclass(frozen=True)
class ReaderWeights:
    """The four parts of a reader that are learned.

    Attributes:
        selector: scores the facts that might hold the answer.
        adapter: the float16 arrays that adapt the published transformer, by name. It is empty
            before training.
        judge: gives the log-odds of yes against no.
        confidence: gives the log-odds that an answer is right.
    """

    selector: FeatureScorer
    adapter: Mapping[str, np.ndarray]
    judge: FeatureScorer
    confidence: FeatureScorer

    @classmethod
    def untrained(cls) -> ReaderWeights:
        """Make the weights to train from scratch, with no adapter and scorers that give 0.

        The confidence is linear, since a hidden layer does worse on unseen documents.
        """
        return cls(
            FeatureScorer.untrained(SELECTION_FEATURES, hidden=40),
            {},
            FeatureScorer.untrained(VERDICT_FEATURES, hidden=0),
            FeatureScorer.untrained(CONFIDENCE_FEATURES, hidden=0),
        )

    @classmethod
    def load(cls, folder: Path) -> ReaderWeights:
        """Load the weights that `save` wrote to `folder`."""
        scorers = json.loads((folder / _SCORERS).read_bytes())
        return cls(
            FeatureScorer.from_json(scorers["selector"]),
            safetensors.numpy.load((folder / _ADAPTER).read_bytes()),
            FeatureScorer.from_json(scorers["judge"]),
            FeatureScorer.from_json(scorers["confidence"]),
        )

    def save(self, folder: Path) -> None:
        """Write the scorers as JSON and the adapter as safetensors to `folder`."""
        write_json(folder / _SCORERS, self._scorers)
        (folder / _ADAPTER).write_bytes(safetensors.numpy.save(dict(self.adapter)))

    @property
    def _scorers(self) -> dict[str, object]:
        return {name: getattr(self, name).to_json() for name in ("selector", "judge", "confidence")}

    @property
    def key(self) -> str:
        """A digest of all four parts."""
        return digest(self._scorers, self.adapter_key)

    @cached_property
    def adapter_key(self) -> str:
        """A digest of the adapter alone, which is the only part that changes the transformer."""
        return sha256(
            b"".join(self.adapter[name].data for name in sorted(self.adapter))
        ).hexdigest()
