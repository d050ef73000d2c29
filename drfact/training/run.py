"""What every run that fits an encoder and heads has in common."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, astuple, dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from drfact.backends.keras import Tensor, keras
from drfact.backends.primitives import as_tensor
from drfact.encoding.encoder import Encoder
from drfact.encoding.transformer import Transformer
from drfact.evaluation.metrics import METRICS, score
from drfact.index.index import Index
from drfact.layers.questions import Prepared, prepare
from drfact.model.network import DrFactModel
from drfact.model.saved import SavedModel, publish_model
from drfact.reader.saved import ReaderWeights
from drfact.storage.drafts import Draft
from drfact.training.batching import batches
from drfact.training.config import TrainConfig
from drfact.training.data import Example
from drfact.training.loop import Task, fit

Figures = dict[str, float]


@dataclass
class Run:
    """Learn `examples` from the weights of `init`, or else of `start`, and publish in `draft`."""

    index: Index
    examples: list[Example]
    held_out: list[Example]
    draft: Draft
    start: SavedModel
    config: TrainConfig
    init: SavedModel | None = None

    @cached_property
    def encoder(self) -> Encoder:
        """The first weights' tokeniser and vectors."""
        return self.start.encoder()

    @cached_property
    def network(self) -> DrFactModel:
        """The model that learns, with the weights of `init` as far as they fit."""
        keras.utils.set_random_seed(self.config.seed)
        network = self.start.network()
        network.encoder.use_mixed_precision(self.config.mixed_precision)
        if self.init:
            network.adopt(self.init.weights)
        if self.init and self.init.heads:
            network.encoder.set_weights(Transformer(self.init.checkpoint).get_weights())
        return network

    @cached_property
    def encode(self) -> Callable[..., Any]:
        """`Encoder.run` with gradients, for a baseline."""
        from drfact.encoding.trainable import TrainableEncoder

        return TrainableEncoder(self.network.encoder, mixed=self.config.mixed_precision)

    def run_heads(self, inputs: dict[str, Any]) -> dict[str, Tensor]:
        """Call a baseline's heads on tensors and arrays."""
        tensors = {k: as_tensor(v) if isinstance(v, np.ndarray) else v for k, v in inputs.items()}
        return self.network.heads.call(tensors)

    def prepared(self, examples: Sequence[Example]) -> list[Prepared]:
        """Turn the examples' questions into numbers."""
        return [prepare(e.text, self.index, self.encoder, e.hidden) for e in examples]

    def validator(
        self, rank: Callable[[list[Prepared]], Sequence[np.ndarray]]
    ) -> Callable[[], Figures]:
        """Score the held-out questions. `rank` gives each question's concepts, best first."""
        questions = self.prepared(self.held_out)
        lengths = [len(question.tokens) for question in questions]

        def validate() -> Figures:
            ranks = {}
            for rows in batches(lengths, self.config.batch_size, np.random.default_rng(0)):
                for row, ranked in zip(rows, rank([questions[r] for r in rows]), strict=True):
                    rank_of = {concept: at for at, concept in enumerate(ranked.tolist(), 1)}
                    ranks[row] = [rank_of.get(concept) for concept in self.held_out[row].concepts]
            return summary(list(ranks.values()))

        return validate if questions else dict

    def fit(
        self,
        lengths: Sequence[int],
        losses: Callable[..., dict[str, Tensor]],
        validate: Callable[[], Figures],
        *,
        inputs: object = None,
        finish: Callable[[Figures], object] = len,
        network: Any = None,
        parts: Callable[[np.ndarray, int], list[Any]] | None = None,
        xla: bool = False,
    ) -> Figures:
        """Fit and publish.

        Args:
            lengths: of the items to learn. `losses` takes a batch's rows in them, and the epoch.
            inputs: whatever else decides the result.
            finish: called with the best epoch's figures, before its weights are saved.
            network, parts, xla: as in `Task`. With `parts`, `losses` takes one of those instead.
        """
        config, model, start = self.config, self.network, self.start
        generator = np.random.default_rng(config.seed)
        task = Task(
            groups=[
                (model.encoder.trainable_variables, config.encoder_learning_rate),
                (model.heads.trainable_variables, config.learning_rate),
            ],
            epochs=[
                [(rows, epoch) for rows in batches(lengths, config.batch_size, generator)]
                for epoch in range(config.epochs)
            ],
            losses=losses if parts else partial(_spread, losses),
            validate=validate,
            network=network,
            parts=partial(_spread, parts) if parts else None,
            xla=xla,
        )
        run: dict[str, Any] = config.identity(
            *(self.index.stored.parts, asdict(start.config), start.encoder_key, start.layers_key),
            [astuple(example) for example in self.examples + self.held_out],
            *(self.init and self.init.key, inputs),
        )
        with fit(task, config.checkpoint_seconds, self.draft.folder, run) as figures:
            finish(figures)
            reader = (
                ReaderWeights.load(self.init.reader) if self.init and self.init.reader else None
            )
            run |= {"validated": figures}
            publish_model(self.draft, model, start, self.index, run, reader)
        return figures


def _spread(function: Callable[..., Any], batch: tuple[np.ndarray, int]) -> Any:
    return function(*batch)


def summary(ranks: Sequence[Sequence[int | None]]) -> Figures:
    """From the ranks of each question's right concepts."""
    means = dict(zip(METRICS, 100 * np.mean(list(map(score, ranks)), axis=0), strict=True))
    return {name: float(means[name]) for name in ("hit@1", "hit@10", "hit@50", "mrr")}
