"""Train the control that sees no facts."""

import numpy as np

from drfact.backends.keras import Tensor
from drfact.baselines.controls import ConceptScorer, leading
from drfact.evaluation.metrics import DEPTH
from drfact.layers.tensors import masked_cross_entropy
from drfact.training.run import Figures, Run


def train_no_facts(run: Run) -> Figures:
    """Fit the control to the run's questions, and publish it."""
    scorer = ConceptScorer(run.index, run.encode, run.run_heads)
    questions = run.prepared(run.examples)

    def losses(rows: np.ndarray, epoch: int) -> dict[str, Tensor]:
        scores = scorer([questions[row] for row in rows])
        right = np.zeros(scores.shape, np.float32)
        for place, row in enumerate(rows):
            right[place, list(run.examples[row].concepts)] = 1
        return {"answer": masked_cross_entropy(scores, np.ones_like(right), right)}

    validate = run.validator(lambda batch: [leading(row, DEPTH) for row in scorer(batch).numpy()])
    return run.fit([len(question.tokens) for question in questions], losses, validate)
