"""From the transformer's scores for tokens to distinct answers."""

from dataclasses import dataclass

import numpy as np
from tokenizers import Encoding

from drfact.reader.context import Context, Piece
from drfact.reader.values import whole_value
from drfact.reader.verdicts import settling_fact
from drfact.text.overlap import RIGHT_FROM, answer_words

MOST_TOKENS = 80
MOST_ANSWERS = 8

_SPANS = 32  # The likeliest spans, among which the answers are chosen.
_RIVAL = 0.2  # Of the likeliest span's chance. Below, it may be just what several spans share.
_EDGES = " \t\n,;:"
_BRACKETS = (("(", ")"), ("[", "]"), ("{", "}"), ("“", "”"))


@dataclass(frozen=True)
class Place:
    """Characters `start` to `end` of a piece of the context."""

    piece: Piece
    start: int
    end: int


@dataclass(frozen=True)
class Span:
    """An answer in the context.

    Attributes:
        place: where it was read.
        chains: those of the facts in which it was read, starting with that of `place`, each with
            its part of `chance`.
        chance: what the transformer gives to all the spans that would make this one right.
        logit: the sum of its own start's and end's scores.
    """

    text: str
    place: Place
    chains: dict[tuple[int, ...], float]
    chance: float
    logit: float


@dataclass(frozen=True)
class Reading:
    """The `spans`, best first. The chance of `nothing`, and its `logit`, are for no answer."""

    spans: list[Span]
    nothing: float
    logit: float


def token_pieces(context: Context, encoding: Encoding) -> np.ndarray:
    """For each token, the place in `context.pieces` of the piece that holds it, or -1."""
    starts, ends = np.array(encoding.offsets).T
    bounds = np.array([piece[:2] for piece in context.pieces])
    inside = (starts[:, None] >= bounds[:, 0]) & (ends[:, None] <= bounds[:, 1])
    read = (np.array(encoding.sequence_ids) == 1) & (ends > starts) & inside.any(axis=1)
    return np.where(read, inside.argmax(axis=1), -1)


def allowed_tokens(context: Context, pieces: np.ndarray, only_verdict: bool) -> np.ndarray:
    """A mask of the tokens at which an answer may start or end. Token 0 stands for no answer."""
    kinds = np.array([piece.kind == "verdict" or not only_verdict for piece in context.pieces])
    allowed = (pieces >= 0) & kinds[pieces]
    allowed[0] = True
    return allowed


def fixed_tokens(context: Context, pieces: np.ndarray) -> np.ndarray:
    """A mask of the question's tokens, and of "yes no" after them."""
    in_facts = np.array([piece.kind != "verdict" for piece in context.pieces])[pieces] & (
        pieces >= 0
    )
    return np.arange(len(pieces)) < np.argmax(in_facts)


def read_spans(
    context: Context, encoding: Encoding, logits: np.ndarray, only_verdict: bool
) -> Reading:
    """Choose the spans with the highest expected F1, each unlike those before it.

    Args:
        logits: (tokens, 2), for a start and for an end. A token with -inf is neither.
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
    for at in (np.argsort(-scores[1:], kind="stable")[:_SPANS] + 1).tolist():
        piece = context.pieces[pieces[firsts[at]]]
        if piece.kind == "verdict":
            piece = piece._replace(fact=settling_fact(context, pieces, logits))
        text = context.text[piece.start : piece.end]
        start, end = offsets[firsts[at]][0] - piece.start, offsets[lasts[at]][1] - piece.start
        start, end = _tidied(text, start, end)
        if any(map(str.isalnum, text[start:end])) and text[start:end] not in ("a", "an", "the"):
            places.append(Place(piece, start, end))
            texts.append(text[start:end])
            kept.append(at)

    agreement, left, spans = agreements(texts, texts), chances[kept], list[Span]()
    open_ = np.ones(len(kept), bool)
    while open_.any() and len(spans) < MOST_ANSWERS:
        likely = open_ & (left >= _RIVAL * left[open_].max())
        best = int(np.argmax(np.where(likely, agreement @ (left * open_), -1)))
        right = open_ & (agreement[best] >= RIGHT_FROM)
        chains = {context.chains[places[best].piece.fact]: 0.0}
        for at in np.flatnonzero(right).tolist():
            chain = context.chains[places[at].piece.fact]
            chains[chain] = chains.get(chain, 0.0) + float(left[at])
        spans.append(
            Span(texts[best], places[best], chains, sum(chains.values()), scores[kept[best]])
        )
        open_ &= ~right & [not _overlap(places[best], place) for place in places]
    return Reading(spans, float(chances[0]), float(scores[0]))


def agreements(first: list[str], second: list[str]) -> np.ndarray:
    """(first, second): the F1 of each pair of texts, over their distinct words."""
    numbers: dict[str, int] = {}
    rows = [
        [numbers.setdefault(word, len(numbers)) for word in answer_words(text) or [text]]
        for text in (*first, *second)
    ]
    bags = np.zeros((len(rows), len(numbers)))
    for bag, words in zip(bags, rows, strict=True):
        bag[words] = 1
    ours, theirs = bags[: len(first)], bags[len(first) :]
    return 2 * (ours @ theirs.T) / (ours.sum(axis=1)[:, None] + theirs.sum(axis=1))


def _overlap(first: Place, second: Place) -> bool:
    return first.piece == second.piece and first.start < second.end and second.start < first.end


def _tidied(text: str, start: int, end: int) -> tuple[int, int]:
    """Whole values and whole brackets, with no punctuation of the sentence around them."""
    while start < end and text[start] in _EDGES:
        start += 1
    while start < end and (text[end - 1] in _EDGES or (text[end - 1] == "." and end == len(text))):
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
