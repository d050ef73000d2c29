"""Answer a yes-or-no question: find the fact that settles it, and decide which way.

The transformer marks that fact well, but can hardly choose between the words "yes" and "no". So a
linear scorer, the judge, reads the transformer's states over that fact, and shifts the scores of
the two words.
"""

from typing import NamedTuple

import numpy as np

from drfact.reader.context import Context
from drfact.reader.scorer import FeatureScorer

_WIDTH = 768  # The width of the transformer's states.
VERDICT_FEATURES = (*(f"state_{number}" for number in range(_WIDTH)), "bias")


class Scores(NamedTuple):
    """The transformer's output for one question and its context.

    Attributes:
        logits: (tokens, 2), each token's score as the start of the answer and as its end. Tokens
            that were dropped before the last blocks have -inf.
        kept: (kept,), the positions of the tokens that went through all blocks.
        states: (kept, width), the last states of those tokens.
    """

    logits: np.ndarray
    kept: np.ndarray
    states: np.ndarray


def token_facts(context: Context, pieces: np.ndarray) -> np.ndarray:
    """Find the row of the fact in whose text each token stands, given the `token_pieces`.

    Any other token, including one of a title, gets -1.
    """
    facts = [piece.fact if piece.kind == "text" else -1 for piece in context.pieces]
    return np.array([*facts, -1])[pieces]


def settling_fact(context: Context, pieces: np.ndarray, logits: np.ndarray) -> int:
    """Find the fact that settles a yes-or-no question, which is the one whose tokens score most.

    Args:
        context: the text that was read.
        pieces: (tokens,), from `token_pieces`.
        logits: (tokens, 2), each token's score as a start and as an end.

    Returns:
        The fact's row in the index.
    """
    facts, scores = token_facts(context, pieces), logits.mean(axis=1)
    return max(context.chains, key=lambda fact: np.logaddexp.reduce(scores[facts == fact]))


def verdict_features(context: Context, pieces: np.ndarray, scores: Scores) -> np.ndarray:
    """Compute the judge's input: the mean state of the settling fact's tokens, and a bias of 1."""
    fact = settling_fact(context, pieces, scores.logits)
    fact_states = scores.states[token_facts(context, pieces)[scores.kept] == fact]
    return np.append(fact_states.sum(axis=0) / max(len(fact_states), 1), 1)


def judged(
    context: Context, pieces: np.ndarray, scores: Scores, judge: FeatureScorer
) -> np.ndarray:
    """Shift the logits of the words "yes" and "no" towards the one that the judge favours.

    The chance of each word is multiplied by twice the chance that the judge gives it, so an
    undecided judge changes nothing.

    Args:
        context: the text that was read, which must open with "yes no".
        pieces: (tokens,), from `token_pieces`.
        scores: the transformer's output for that text.
        judge: gives the log-odds of yes against no.

    Returns:
        A shifted copy of `scores.logits`, of shape (tokens, 2).
    """
    (log_odds,) = judge(verdict_features(context, pieces, scores)[None], VERDICT_FEATURES)
    logits = scores.logits.copy()
    for piece, sign in enumerate((1, -1)):  # The context opens with "yes no".
        logits[pieces == piece] += (np.log(2) - np.logaddexp(0, -sign * log_odds)) / 2
    return logits
