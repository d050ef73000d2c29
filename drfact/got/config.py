"""The reasoner's settings."""

from dataclasses import dataclass

from drfact.common.settings import check, setting

DEFAULT_T5 = "google/flan-t5-small"
DEFAULT_VISION = "facebook/dinov2-small"
STAGES = ("rationale", "answer")
FACT_SOURCES = ("chains", "bm25")


@dataclass(frozen=True)
class ReasonerConfig:
    """The settings that shape a reasoner and its inputs. They are stored with its weights."""

    graph: bool = setting(True, 0, 1, "read the thought graph")
    input_tokens: int = setting(512, 16, 4096, "the longest input; the context is cut first")
    rationale_tokens: int = setting(96, 1, 1024, "the longest rationale")
    node_tokens: int = setting(128, 3, 4096, "tokens of all nodes together; later nodes are cut")
    heads: int = setting(4, 1, 64, "heads of the graph attention")

    def __post_init__(self) -> None:
        check(self)


@dataclass(frozen=True)
class ReasonerTraining:
    """The settings for training a reasoner's two stages."""

    epochs: int = setting(1, 1, 1000, "passes over the problems, for each stage")
    rationale_steps: int = setting(0, 0, 1e9, "steps of the first stage, in place of epochs")
    answer_steps: int = setting(0, 0, 1e9, "steps of the second stage, in place of epochs")
    batch_size: int = setting(8, 1, 4096, "problems in a step")
    learning_rate: float = setting(3e-4, 0, 1, "peak rate of T5; 0 freezes it")
    fusion_learning_rate: float = setting(1e-3, 0, 1, "peak rate of the graph encoder and fusion")
    dropout: float = setting(0.0, 0, 0.9, "on each of T5's sublayers; worth it for many epochs")
    gold_rationales: bool = setting(False, 0, 1, "the second stage learns from the given ones")
    seed: int = setting(0, 0, 2**31 - 1, "seeds the weights and the order of problems")
    mixed_precision: bool = setting(True, 0, 1, "use bfloat16 where that is faster")
    checkpoint_seconds: float = setting(120.0, 0, 1e6, "time between checkpoints")

    def __post_init__(self) -> None:
        check(self)
