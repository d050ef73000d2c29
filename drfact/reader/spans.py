"""Turn the transformer's scores for tokens into a short list of distinct answers."""

from dataclasses import dataclass

import numpy as np
from tokenizers import Encoding

from drfact.reader.context import Context, Piece
from drfact.reader.values import whole_value
from drfact.reader.verdicts import settling_fact
from drfact.text.overlap import RIGHT_FROM, answer_words

MOST_TOKENS = 80  # The length of the longest answer.
MOST_ANSWERS = 8

_CANDIDATE_SPANS = 32  # How many of the likeliest spans the answers are chosen from.
# A span needs this share of the likeliest span's chance to be chosen. One with less may have a high
# expected F1 only because it is the part that several spans share.
_LEAST_RELATIVE_CHANCE = 0.2
_EDGE_CHARACTERS = " \t\n,;:"
_BRACKETS = (("(", ")"), ("[", "]"), ("{", "}"), ("“", "”"))


@dataclass(frozen=True)
class Place:
    """Where an answer lies: from character `start` to `end`, counted from the start of `piece`."""

    piece: Piece
    start: int
    end: int


@dataclass(frozen=True)
class Span:
    """An answer that the transformer read in the context.

    Attributes:
        text: the answer's words.
        place: where it was read.
        chains: the chain of each fact in which it was read, with that chain's part of `chance`. The
            chain for `place` comes first.
        chance: the transformer's total probability for the spans that are so like this one that it
            would count as right.
        logit: the sum of the scores of its own start and end.
    """

    text: str
    place: Place
    chains: dict[tuple[int, ...], float]
    chance: float
    logit: float


@dataclass(frozen=True)
class Reading:
    """The answers that were read in one context.

    Attributes:
        spans: the answers, best first.
        nothing: the transformer's probability that the context holds no answer.
        logit: its score for there being no answer.
    """

    spans: list[Span]
    nothing: float
    logit: float


def token_pieces(context: Context, encoding: Encoding) -> np.ndarray:
    """Find the piece of the context that each token lies in.

    Args:
        context: the text that is read.
        encoding: the tokens of the question and the context together.

    Returns:
        (tokens,), a position in `context.pieces`, or -1 for a token outside all pieces, such as one
        of the question.
    """
    starts, ends = np.array(encoding.offsets).T
    bounds = np.array([piece[:2] for piece in context.pieces])
    inside = (starts[:, None] >= bounds[:, 0]) & (ends[:, None] <= bounds[:, 1])
    read = (np.array(encoding.sequence_ids) == 1) & (ends > starts) & inside.any(axis=1)
    return np.where(read, inside.argmax(axis=1), -1)


def allowed_tokens(context: Context, pieces: np.ndarray, only_verdict: bool) -> np.ndarray:
    """Mark the tokens at which an answer may start or end.

    Args:
        context: the text that is read.
        pieces: (tokens,), from `token_pieces`.
        only_verdict: whether only the words "yes" and "no" may be the answer.

    Returns:
        A bool mask of shape (tokens,). Token 0 is always allowed, and stands for no answer.
    """
    kinds = np.array([piece.kind == "verdict" or not only_verdict for piece in context.pieces])
    allowed = (pieces >= 0) & kinds[pieces]
    allowed[0] = True
    return allowed


def fixed_tokens(context: Context, pieces: np.ndarray) -> np.ndarray:
    """Mark the tokens that every block of the transformer reads, given the `token_pieces`.

    They are all those before the facts: the question, and the "yes no" that may follow it.
    """
    in_facts = np.array([piece.kind != "verdict" for piece in context.pieces])[pieces] & (
        pieces >= 0
    )
    return np.arange(len(pieces)) < np.argmax(in_facts)


def read_spans(
    context: Context, encoding: Encoding, logits: np.ndarray, only_verdict: bool
) -> Reading:
    """Choose the answers with the highest expected F1, each unlike those chosen before it.

    Args:
        context: the text that was read.
        encoding: the tokens of the question and the context together.
        logits: (tokens, 2), each token's score as a start and as an end. A token with -inf can be
            neither.
        only_verdict: whether only the words "yes" and "no" may be the answer.

    Returns:
        Up to `MOST_ANSWERS` spans, and the chance that there is no answer.
    """
    pieces = token_pieces(context, encoding)
    tokens = np.flatnonzero(
        allowed_tokens(context, pieces, only_verdict) & np.isfinite(logits[:, 0])
    )
    lengths = tokens - tokens[:, None]
    valid = (pieces[tokens] == pieces[tokens, None]) & (lengths >= 0) & (lengths < MOST_TOKENS)
    firsts, lasts = (tokens[side] for side in np.nonzero(valid))
    scores = (logits[firsts, 0] + logits[lasts, 1]).astype(np.float64)
    chances = np.exp(scores - scores.max())
    chances /= chances.sum()  # The first is that of no answer.

    offsets, places, texts, kept = encoding.offsets, [], [], []
    for at in (np.argsort(-scores[1:], kind="stable")[:_CANDIDATE_SPANS] + 1).tolist():
        piece = context.pieces[pieces[firsts[at]]]
        if piece.kind == "verdict":
            piece = piece._replace(fact=settling_fact(context, pieces, logits))
        text = context.text[piece.start : piece.end]
        start, end = offsets[firsts[at]][0] - piece.start, offsets[lasts[at]][1] - piece.start
        start, end = _tidy_bounds(text, start, end)
        if any(map(str.isalnum, text[start:end])) and text[start:end] not in ("a", "an", "the"):
            places.append(Place(piece, start, end))
            texts.append(text[start:end])
            kept.append(at)

    agreement, kept_chances, spans = agreements(texts, texts), chances[kept], list[Span]()
    available = np.ones(len(kept), bool)
    while available.any() and len(spans) < MOST_ANSWERS:
        likely = available & (
            kept_chances >= _LEAST_RELATIVE_CHANCE * kept_chances[available].max()
        )
        best = int(np.argmax(np.where(likely, agreement @ (kept_chances * available), -1)))
        agreeing = available & (agreement[best] >= RIGHT_FROM)
        chains = {context.chains[places[best].piece.fact]: 0.0}
        for at in np.flatnonzero(agreeing).tolist():
            chain = context.chains[places[at].piece.fact]
            chains[chain] = chains.get(chain, 0.0) + float(kept_chances[at])
        spans.append(
            Span(texts[best], places[best], chains, sum(chains.values()), scores[kept[best]])
        )
        available &= ~agreeing & [not _overlap(places[best], place) for place in places]
    return Reading(spans, float(chances[0]), float(scores[0]))


def agreements(first: list[str], second: list[str]) -> np.ndarray:
    """Compute the F1 between every text of `first` and every text of `second`, by distinct words.

    Returns:
        An array of shape (first, second).

    Example:
        >>> agreements(["sea otters"], ["sea otters", "river otters", "kelp"]).tolist()
        [[1.0, 0.5, 0.0]]
    """
    numbers: dict[str, int] = {}
    rows = [
        [numbers.setdefault(word, len(numbers)) for word in answer_words(text) or [text]]
        for text in (*first, *second)
    ]
    bags = np.zeros((len(rows), len(numbers)))
    for bag, words in zip(bags, rows, strict=True):
        bag[words] = 1
    first_bags, second_bags = bags[: len(first)], bags[len(first) :]
    return (
        2
        * (first_bags @ second_bags.T)
        / (first_bags.sum(axis=1)[:, None] + second_bags.sum(axis=1))
    )


def _overlap(first: Place, second: Place) -> bool:
    return first.piece == second.piece and first.start < second.end and second.start < first.end


def _tidy_bounds(text: str, start: int, end: int) -> tuple[int, int]:
    """Adjust a span to hold whole values and paired brackets, and no punctuation at its edges."""
    while start < end and text[start] in _EDGE_CHARACTERS:
        start += 1
    while start < end and (
        text[end - 1] in _EDGE_CHARACTERS or (text[end - 1] == "." and end == len(text))
    ):
        end -= 1
    if start == end:
        return start, end
    start, end = whole_value(text, start, end)
    for left, right in _BRACKETS:
        unclosed = text.count(left, start, end) - text.count(right, start, end)
        if unclosed > 0 and text[end : end + 1] == right:
            end += 1
        elif unclosed > 0 and text[start] == left:
            start += 1
        elif unclosed < 0 and text[end - 1] == right:
            end -= 1
    return start, end
