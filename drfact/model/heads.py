"""The presets, assembled from the layers: everything that follows the encoder."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from drfact.backends.keras import Tensor, Tensors, keras, ops
from drfact.layers.beams import joined, stopped
from drfact.layers.config import ModelConfig
from drfact.layers.fact_follow import FactFollow
from drfact.layers.fact_index import FactIndex
from drfact.layers.first_facts import FirstFacts
from drfact.layers.hits import choose_hits
from drfact.layers.query import Query
from drfact.layers.read_out import ReadOut
from drfact.layers.tensors import ints
from drfact.model.drkit import MentionFollow
from drfact.model.own_layers import load_layers

# Unless hops are forced, a question stops before a hop that the model gives less than this share of
# the first hop's weight. An untrained model weighs all hops alike.
STOP_BELOW = 0.03


class Heads(keras.layers.Layer):
    """Goes from encoded questions to chains, ranked concepts and hits.

    Its `call` is the one function that training, XLA, JAX and ONNX Runtime all run.

    Args:
        config: the preset and its sizes.
        width: the length of the encoder's vectors.
        layers: a Python file whose `Follow` or `ReadOut` replaces the preset's scorer.
    """

    def __init__(self, config: ModelConfig, width: int, layers: Path | None = None) -> None:
        super().__init__()
        own, settings = load_layers(layers) if layers else {}, asdict(config)

        def scorer(name: str) -> Any:
            return own[name](config, width) if name in own else None

        drkit = config.preset == "drkit"
        first, follow = (MentionFollow, MentionFollow) if drkit else (FirstFacts, FactFollow)
        self.query, self.first = Query(width, **settings), first(width, **settings)
        self.follows = [follow(width, scorer("Follow"), **settings) for _ in range(1, config.hops)]
        self.read_out = ReadOut(width, scorer("ReadOut"), **settings)
        self._may_stop, self.built = config.preset == "default", True

    def roles(self) -> dict[str, Any]:
        """Name the layers that hold the weights, as a stored model does."""
        follows = {f"follow_{hop}": layer for hop, layer in enumerate(self.follows, 1)}
        steps = {"query": self.query, "first": self.first, **follows, "read_out": self.read_out}
        return {role: step.scorer for role, step in steps.items()}

    def call(
        self, questions: Tensors, *, index: FactIndex, top: Tensor = None, training: bool = False
    ) -> dict[str, Any]:
        """Answer a batch.

        Args:
            questions: as `encode_questions` makes them. They may have `hops`, int32 (batch,): how
                many to take, or 0 for as many as are of use. Without it, all are taken.
            index: the corpus.
            top: how many hits to choose, if any.
            training: whether gradients are wanted.

        Returns:
            The outputs of `ReadOut`, of `choose_hits` and of `joined`. Also `question`, from
            `Query`; `beams`, a list; `shares` (batch, chains), each chain's part of its beam's
            weight; and `hops` (batch,), how many were taken.
        """
        question = self.query(questions)
        beams = [self.first(question, index=index)]
        goes_on = ops.ones_like(question["vector"][:, 0], "bool")
        hops = ints(goes_on)
        for hop, follow in enumerate(self.follows, 1):
            goes_on &= self._wants_hop(question, hop)
            hops += ints(goes_on)
            beams.append(
                follow(question, stopped(beams[-1], ~goes_on), index=index, training=training)
            )
        chains = joined(beams)
        shares = ops.concatenate([ops.softmax(beam["log_weights"]) for beam in beams], axis=1)
        found = {"question": question, "beams": beams, "shares": shares, "hops": hops} | chains
        found |= self.read_out(question, beams, index=index)
        return found if top is None else found | choose_hits(question, chains, top, index)

    def _wants_hop(self, question: Tensors, hop: int) -> Tensor:
        if "hops" not in question:
            return True
        log_weights, free = question["hop_weights"], ops.equal(question["hops"], 0)
        if self._may_stop:
            free &= ops.exp(log_weights[:, hop] - log_weights[:, 0]) >= STOP_BELOW
        return free | (question["hops"] > hop)
