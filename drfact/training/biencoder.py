"""Pre-train the encoder as DPR does, to put a question near the facts that hold its answer.

The negatives are the batch's other facts, and hard ones that BM25 finds.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from drfact.backends.keras import Tensor
from drfact.backends.tensorflow import tf
from drfact.common.progress import progress
from drfact.encoding.encoder import Encoder
from drfact.encoding.trainable import TrainableEncoder
from drfact.encoding.transformer import Transformer
from drfact.errors import DrFactError
from drfact.index.arrays import gather_rows
from drfact.index.index import Index
from drfact.layers.tensors import masked_cross_entropy
from drfact.storage.drafts import drafting
from drfact.training.batching import batches
from drfact.training.config import TrainConfig
from drfact.training.data import Example
from drfact.training.loop import Task, fit

TEMPERATURE = 0.05
HITS = 100  # How many of BM25's best facts are searched for a positive and for a negative.


@dataclass(frozen=True)
class Triple:
    """A question, with the row of a fact that mentions its answer and of one that does not."""

    example: Example
    positive: int
    negative: int


def _mentions_any(index: Index, facts: np.ndarray, concepts: Sequence[int]) -> np.ndarray:
    """Return a mask of the `facts` that mention any of the `concepts`."""
    rows = gather_rows(index.mentions.concepts, facts)
    return np.bincount(rows.row_ids, np.isin(rows.values, concepts), len(facts)) > 0


def find_triples(index: Index, examples: Sequence[Example]) -> list[Triple]:
    """Find a positive fact and a hard negative for each question, with BM25.

    The positive is the best fact with the answer, in a search for the question plus its answer. The
    negative is the best fact without the answer, in a search for the question alone. A question
    that lacks either is left out.
    """

    def search(text: str) -> np.ndarray:
        (facts,), _ = index.bm25.search(index.mentions.content_terms(text)[None], HITS)
        return facts[facts >= 0]

    triples = []
    for example in progress(examples, "hard negatives", "questions"):
        good, bad = search(f"{example.text} {example.answer}"), search(example.text)
        good = good[_mentions_any(index, good, example.concepts)]
        bad = bad[~_mentions_any(index, bad, example.concepts)]
        if len(good) and len(bad):
            triples.append(Triple(example, int(good[0]), int(bad[0])))
    return triples


def train_biencoder(
    index: Index, labelled: list[Example], held_out: list[Example], out: Path, config: TrainConfig
) -> dict[str, float]:
    """Train the index's encoder on questions, and save it as a new encoder.

    One tower encodes both questions and facts, so the result is an ordinary encoder.

    Args:
        index: supplies the facts and the encoder to start from. It is not changed.
        labelled: the questions to learn.
        held_out: the questions to validate on.
        out: the folder to write the encoder to.
        config: the settings of the run.

    Returns:
        The "epoch" whose weights were kept and, if there was validation, its "mrr": the mean
        reciprocal rank of a right fact among a batch's facts, as a percentage.

    Raises:
        DrFactError: no question has both a positive and a negative.
    """
    train_triples, validation_triples = find_triples(index, labelled), find_triples(index, held_out)
    if not train_triples:
        raise DrFactError(
            "For no question does BM25 find both a fact with its answer and one without. "
            "Use questions about this index's facts."
        )
    tokeniser, network = (
        Encoder(index.checkpoint, index.encoder_fingerprint),
        Transformer(index.checkpoint),
    )
    encode = TrainableEncoder(network, mixed=config.mixed_precision)

    def vectors(texts: list[str], role: str) -> Tensor:
        tokens = [encoding.ids for encoding in tokeniser.tokenise(texts, role)]
        return encode(tokens, np.zeros((len(texts), 1), np.int32))["vector"]

    def scores(batch: list[Triple]) -> tuple[Tensor, np.ndarray]:
        """Score each question against every fact of the batch, and mark those with its answer."""
        facts = np.array([t.positive for t in batch] + [t.negative for t in batch], np.int32)
        questions = vectors([triple.example.text for triple in batch], "query")
        documents = vectors([index.facts.indexed(fact) for fact in facts], "document")
        right = np.array(
            [_mentions_any(index, facts, t.example.concepts) for t in batch], np.float32
        )
        return tf.matmul(questions, documents, transpose_b=True) / TEMPERATURE, right

    def losses(batch: list[Triple]) -> dict[str, Tensor]:
        logits, right = scores(batch)
        return {"contrast": masked_cross_entropy(logits, np.ones_like(right), right)}

    generator = np.random.default_rng(config.seed)

    def epoch(triples: list[Triple]) -> list[list[Triple]]:
        lengths = [len(triple.example.text) // 32 for triple in triples]
        return [
            [triples[r] for r in rows] for rows in batches(lengths, config.batch_size, generator)
        ]

    validation = epoch(validation_triples) if validation_triples else []

    def validate() -> dict[str, float]:
        ranks = [
            1 + np.take_along_axis(right, np.argsort(-logits.numpy()), axis=1).argmax(axis=1)
            for logits, right in map(scores, validation)
        ]
        return {"mrr": float(100 * np.mean(1 / np.concatenate(ranks)))} if ranks else {}

    groups = [(network.trainable_variables, config.encoder_learning_rate)]
    task = Task(groups, [epoch(train_triples) for _ in range(config.epochs)], losses, validate)
    run = config.identity(index.stored.parts, [astuple(e) for e in labelled + held_out])
    with (
        drafting(out, "encoder") as draft,
        fit(task, config.checkpoint_seconds, out, run) as figures,
    ):
        draft.part("weights", run, network.save_to)
        draft.publish({"base": index.checkpoint.name, "training": run | {"validated": figures}})
    return figures
