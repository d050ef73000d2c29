"""Find the words of the question that stand near a mention in its fact.

All the facts' words are laid end to end. Running totals over them then count the question's words
in any stretch with two lookups.
"""

from collections.abc import Iterable

import numpy as np

from drfact.backends.keras import Tensor, Tensors, ops
from drfact.backends.primitives import compressed, rows, size
from drfact.layers.describe import Asked
from drfact.layers.fact_index import FactIndex
from drfact.layers.features import OFFSETS
from drfact.layers.ragged import Entries, group_of, running_totals, shifted
from drfact.layers.tensors import flat, floats, ints

NEIGHBOURS = 6  # The most words that count for one mention.
REACH = 24  # Words from a mention within which one counts.

_FIXED_POINT = 2**20  # Totals are integers, so that their differences are exact.


def words_around(
    asked: Asked,
    facts: Tensor,
    chains: int,
    path: Tensor,
    span: tuple[Tensor, Tensor],
    index: FactIndex,
) -> Tensors:
    """Compare the surroundings of mentions with the question.

    A mention's neighbours are up to two of the question's words inside it, any within two words
    of it, and then the nearest content words, until there are `NEIGHBOURS`.

    Args:
        asked: the questions.
        facts: int32 (batch * chains,), the last fact of each chain.
        chains: how many chains a question has.
        path: int32 (mentions,), the place in `facts` of each mention's fact.
        span: int32 (mentions,), the words of that fact at which each mention starts and ends.
        index: the corpus.

    Returns:
        For each mention, as float32: the `length` of its fact, how many of the question's words
        are `inside` it, and the summed rarity of those `before` and `after` it. And `neighbours`,
        int32 (12, mentions), as `describe_pairs` explains them.
    """
    words = index.entries("words", facts)
    word = index.read("words", words.place)
    term = asked.terms.find(word, words.group(chains))
    is_asked = words.real(term < asked.terms.count)
    rarity = index.read("word_rarity", word) * floats(is_asked)

    begin, length = rows(words.offsets, path), rows(words.lengths, path)
    end = begin + length

    left, right = (ops.minimum(begin + word, end) for word in span)
    far_left, near_left = (ops.maximum(left - reach, begin) for reach in (REACH, 2))
    far_right, near_right = (ops.minimum(right + reach, end) for reach in (REACH, 2))
    mass = running_totals(rarity * _FIXED_POINT + 0.5)
    asked_before = running_totals(is_asked)
    first_inside = rows(asked_before, left)
    inside = rows(asked_before, right) - first_inside

    # Below, a word is named by its place plus 1, and 0 stands for no word.
    steps = _column(range(2))
    inner = _take(_listed(words, is_asked), (first_inside + (steps + 1)) * ints(steps < inside))
    near = ops.concatenate([left + (steps - 2), right + steps])
    near = (near + 1) * ints((near >= begin) & (near < end))
    near = near * _take(ops.pad(ints(is_asked), ((1, 0),)), near)
    room = NEIGHBOURS - ops.minimum(inside, 2) - _count(ops.minimum(near, 1))
    far, is_after = _nearest(
        words, rarity > 0, (far_left, near_left, near_right, far_right), left, right, room
    )

    # A word's row in its question's table, counted back from the row for no word.
    cell = shifted(term - asked.width, words.group(chains), -asked.width) * len(OFFSETS)
    cell = ops.pad(cell, ((1, 0),))
    names = ("inside", "inside", "2_before", "1_before", "1_after", "2_after")
    neighbours = [
        _take(cell, ops.concatenate([inner, near])) + _column(map(OFFSETS.index, names)),
        _take(cell, far) + is_after * OFFSETS.index("far_after"),
    ]
    no_word = shifted(asked.width, group_of(path, chains, size(facts)), asked.width + 1) * len(
        OFFSETS
    )
    return {
        "length": floats(length),
        "inside": floats(inside),
        "before": floats(rows(mass, left) - rows(mass, far_left)) / _FIXED_POINT,
        "after": floats(rows(mass, far_right) - rows(mass, right)) / _FIXED_POINT,
        "neighbours": ops.concatenate(neighbours) + no_word,
    }


def _nearest(
    words: Entries,
    marked: Tensor,
    limits: tuple[Tensor, ...],
    left: Tensor,
    right: Tensor,
    room: Tensor,
) -> tuple[Tensor, Tensor]:
    """Merge the marked words on both sides of each mention, and keep the `room` nearest.

    `limits` has the start and end of the stretch before the mention, and of that after it.
    Returns the words, (NEIGHBOURS, mentions), and 1 for each that stands after the mention.
    """
    places, totals = _listed(words, marked), running_totals(marked)
    first_before, end_before, first_after, end_after = (rows(totals, at) for at in limits)
    count_before, count_after = end_before - first_before, end_after - first_after
    rank = _column(range(NEIGHBOURS))
    exists = ints(rank < ops.minimum(count_before, room))
    before = (end_before - rank) * exists
    # A word before the mention is kept unless so many after it are nearer that they fill the room.
    rival = room - rank
    has_rival = exists * ints(rival <= count_after)
    back = (left + 1) - _take(places, before)
    ahead = _take(places, (first_after + rival) * has_rival) - right
    kept_before = _count(exists - has_rival * ints(back > ahead))
    is_after = ints(rank >= kept_before)
    after = rank + (first_after + 1 - kept_before)
    chosen = before + is_after * (after - before)
    chosen = chosen * ints(rank < ops.minimum(room, count_before + count_after))
    return _take(places, chosen), is_after


def _listed(words: Entries, mask: Tensor) -> Tensor:
    """List 0, and then each marked place plus 1."""
    return ops.pad(compressed(words.number, mask) + 1, ((1, 0),))


def _count(marks: Tensor) -> Tensor:
    """Sum the rows of an int32 matrix. ONNX Runtime sums floats more quickly."""
    return ints(ops.sum(floats(marks), axis=0))


def _column(numbers: Iterable[int]) -> Tensor:
    return ops.convert_to_tensor(np.fromiter(numbers, np.int32)[:, None])


def _take(vector: Tensor, places: Tensor) -> Tensor:
    """As `lookup`, in the form that ONNX Runtime does five times as quickly for many places."""
    return ops.reshape(rows(vector, flat(places)), (places.shape[0], -1))
