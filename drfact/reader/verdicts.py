"""Yes or no: which fact settles it, and which way.

The transformer marks that fact well, but can hardly choose between the words "yes" and "no". So a
linear judge reads its states over that fact, and shifts the scores of the two words.
"""

from typing import NamedTuple

import numpy as np

from drfact.reader.context import Context
from drfact.reader.scorer import FeatureScorer

_WIDTH = 768
VERDICT_FEATURES = (*(f"state_{number}" for number in range(_WIDTH)), "bias")


class Scores(NamedTuple):
    """What the transformer made of a context.

    Attributes:
        logits: (tokens, 2), each token's score as the start of the answer and as its end. Those
            that were not read to the end have -inf.
        kept: the places of the tokens that were, and `states` (kept, width), their last states.
    """

    logits: np.ndarray
    kept: np.ndarray
    states: np.ndarray


def token_facts(context: Context, pieces: np.ndarray) -> np.ndarray:
    """For each token, the fact in whose text it stands, or -1. `pieces` is from `token_pieces`."""
    facts = [piece.fact if piece.kind == "text" else -1 for piece in context.pieces]
    return np.array([*facts, -1])[pieces]


def settling_fact(context: Context, pieces: np.ndarray, logits: np.ndarray) -> int:
    """The fact whose tokens score most, which for a yes or a no is the one that settles it."""
    facts, scores = token_facts(context, pieces), logits.mean(axis=1)
    return max(context.chains, key=lambda fact: np.logaddexp.reduce(scores[facts == fact]))


def verdict_features(context: Context, pieces: np.ndarray, scores: Scores) -> np.ndarray:
    """The `VERDICT_FEATURES`: the mean state of the settling fact's tokens."""
    fact = settling_fact(context, pieces, scores.logits)
    own = scores.states[token_facts(context, pieces)[scores.kept] == fact]
    return np.append(own.sum(axis=0) / max(len(own), 1), 1)


def judged(
    context: Context, pieces: np.ndarray, scores: Scores, judge: FeatureScorer
) -> np.ndarray:
    """The logits, with the chance of "yes" and of "no" scaled by twice what `judge` gives each."""
    (odds,) = judge(verdict_features(context, pieces, scores)[None], VERDICT_FEATURES)
    logits = scores.logits.copy()
    for piece, sign in enumerate((1, -1)):  # The context opens with "yes no".
        logits[pieces == piece] += (np.log(2) - np.logaddexp(0, -sign * odds)) / 2
    return logits
