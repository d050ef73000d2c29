"""Train the control that sees no facts."""

import numpy as np

from drfact.baselines.controls import ConceptScorer, leading
from drfact.encoding.transformer import Tensor
from drfact.evaluation.metrics import DEPTH
from drfact.training.losses import cross_entropy
from drfact.training.run import Figures, Run


def train_no_facts(run: Run) -> Figures:
    scorer, questions = ConceptScorer(run.index, run.backend), run.prepared(run.examples)

    def losses(rows: np.ndarray, epoch: int) -> dict[str, Tensor]:
        scores = scorer([questions[row] for row in rows])
        right = np.zeros(scores.shape, np.float32)
        for place, row in enumerate(rows):
            right[place, list(run.examples[row].concepts)] = 1
        return {"answer": cross_entropy(scores, np.ones_like(right), right)}

    validate = run.validator(lambda batch: [leading(row, DEPTH) for row in scorer(batch).numpy()])
    return run.fit([len(question.tokens) for question in questions], losses, validate)
