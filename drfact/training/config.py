"""Define the settings of a training run, and their defaults for each preset and method."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from drfact.common.settings import check, setting
from drfact.storage.files import digest


@dataclass(frozen=True)
class TrainConfig:
    """The settings of a training run.

    Each field is declared with its default, its least and greatest value, and its description.

    Raises:
        DrFactError: a value has the wrong type, or is out of range.
    """

    epochs: int = setting(2, 1, 1000, "passes over the questions")
    cloze_questions: int = setting(
        30_000, 1, 1e8, "questions made from the corpus if there is no data"
    )
    composed: float = setting(0.25, 0, 100, "chained questions to compose, for each question given")
    batch_size: int = setting(32, 1, 4096, "questions in a step")
    learning_rate: float = setting(5e-3, 0, 1, "peak rate of the layers after the encoder")
    encoder_learning_rate: float = setting(1e-4, 0, 1, "peak rate of the encoder; 0 freezes it")
    evidence_weight: float = setting(0.1, 0, 100, "weight of the hop-wise evidence loss")
    search_weight: float = setting(0.3, 0, 100, "weight of the loss that draws in missed evidence")
    negatives: int = setting(7, 1, 99, "wrong answers that a re-ranker sees beside a right one")
    add_links: bool = setting(False, 0, 1, "add the links of the evidence chains that S lacks")
    validation: float = setting(0.1, 0, 0.9, "share of the questions that is set aside")
    seed: int = setting(0, 0, 2**31 - 1, "seeds the weights and the order of questions")
    mixed_precision: bool = setting(True, 0, 1, "use bfloat16 in the encoder where that is faster")
    checkpoint_seconds: float = setting(120.0, 0, 1e6, "time between checkpoints")

    def __post_init__(self) -> None:
        check(self)

    def identity(self, *inputs: object) -> dict[str, Any]:
        """Describe all that decides a run's result, so that only the same run resumes a checkpoint.

        Args:
            *inputs: whatever else the result depends on, such as the questions.

        Returns:
            The settings other than `checkpoint_seconds`, and a digest of the inputs as "inputs".
        """
        settings = {k: v for k, v in asdict(self).items() if k != "checkpoint_seconds"}
        return settings | {"inputs": digest(*inputs)}


TRAIN_PRESETS = {
    "default": TrainConfig(),
    "paper": TrainConfig(
        composed=0.0,
        batch_size=24,
        learning_rate=1.5e-3,
        evidence_weight=0.3,
        search_weight=0.0,
        add_links=True,
    ),
}
# The defaults for each `--method` that does not take those of a preset.
METHOD_TRAINING = {
    "drkit": replace(
        TRAIN_PRESETS["paper"],
        learning_rate=3e-4,
        evidence_weight=0.0,
        search_weight=1.0,
        add_links=False,
    ),
    "frequency": TrainConfig(validation=0.0),
    "no-facts": TrainConfig(encoder_learning_rate=2e-4),
    "reader": TrainConfig(epochs=1, batch_size=8, learning_rate=6e-4, validation=0.2),
    "reranker": TrainConfig(epochs=1, batch_size=16, learning_rate=3e-4),
}
PRETRAIN = TrainConfig(epochs=1)
# The settings that apply to any run, and those that pre-training and the reader each accept.
_ANY_RUN = ("epochs", "batch_size", "validation", "seed", "mixed_precision", "checkpoint_seconds")
PRETRAIN_SETTINGS = (*_ANY_RUN, "encoder_learning_rate")
READER_SETTINGS = (*_ANY_RUN, "learning_rate")
