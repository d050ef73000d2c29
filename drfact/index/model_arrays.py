"""An index as the named arrays that the model reads. Large ones share the index's memory.

S is its values `links` and its row splits `links_splits`. Any other ragged table `x` is its values,
`x_starts` and `x_lengths`. The last two begin with an empty row for the id -1.

| array | shape | content |
|---|---|---|
| `fact_vectors`, `concept_vectors` | rows x width | D and the concepts' vectors, as int8 |
| `fact_vectors_scales`, and so on | rows | what makes each a unit vector |
| `links` | ragged | S |
| `mentions` | ragged | E |
| `mention_spans`, `mention_likeness`, `mention_kinds` | entries of E | what is known of each |
| `words` | ragged | each fact's words |
| `word_rarity`, `concept_rarity`, `concept_named` | words, concepts | their statistics |
| `postings`, `posting_weights` | ragged, by word | BM25 |
| `fact_mass`, `originals`, `allowed` | facts | summed rarity; first copy; the filters' verdict |
| `hubs` | scalar | concepts numbered below this are poor bridges |
| `mention_vectors`, `mention_facts` | entries of E | for DrKIT, if the index has them |
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from drfact.errors import DrFactError
from drfact.index.arrays import Ragged, splits_of
from drfact.index.codes import Vectors, codes_of
from drfact.index.mentions import rarity

if TYPE_CHECKING:
    from drfact.index.index import Index

Arrays = dict[str, np.ndarray]


def arrays_of(index: Index) -> Arrays:
    """Name the index's arrays, with S as it is stored and no filter."""
    e, bm25 = index.mentions, index.bm25
    arrays = {
        "fact_vectors": index.vectors.codes,
        "concept_vectors": index.concept_vectors.codes,
        **ragged("links", index.followers),
        **_with_extents("mentions", e.concepts),
        **_with_extents("words", e.tokens),
        **_with_extents("postings", bm25.postings),
        "posting_weights": bm25.weights,
        "mention_spans": e.spans,
        "mention_likeness": index.likeness,
        **index.summaries,
        "word_rarity": bm25.rarity,
        "concept_rarity": e.rarity,
        "concept_named": e.named.astype(np.float32),
        "originals": index.repeats.originals,
        "allowed": np.ones(len(index.facts), np.int8),
        "hubs": np.array(index.hubs, np.int32),
    }
    if index.mention_vectors is not None:
        arrays["mention_vectors"] = index.mention_vectors.codes
        arrays["mention_vectors_scales"] = index.mention_vectors.scales()
        arrays["mention_facts"] = e.concepts.row_ids
    return {name: _never_empty(array) for name, array in arrays.items()}


def ragged(name: str, table: Ragged) -> Arrays:
    """Name the values and the row splits of a ragged table."""
    return {name: _never_empty(table.values), f"{name}_splits": table.row_splits}


def _with_extents(name: str, table: Ragged) -> Arrays:
    """Name a ragged table's values, and its rows' starts and lengths after those of row -1."""
    if len(table.values) >= 2**31:
        raise DrFactError(f"Expected an index of under {2**31:,} {name}. Split the corpus.")
    splits = np.concatenate([[0], table.row_splits], dtype=np.int32, casting="unsafe")
    return {name: table.values, f"{name}_starts": splits[:-1], f"{name}_lengths": np.diff(splits)}


def longest_rows(arrays: Mapping[str, np.ndarray]) -> dict[str, int]:
    """Find the length to which XLA pads the rows of each table of facts."""
    lengths = {name: arrays.get(f"{name}_lengths", ()) for name in ("mentions", "words")}
    lengths["links"] = np.diff(arrays.get("links_splits", (0,)))
    return {name: int(np.max(own, initial=1)) for name, own in lengths.items()}


def arrays_from_plain(vectors: Any, links: Any, mentions: Any, concept_vectors: Any) -> Arrays:
    """Check the arguments of `FactIndex.from_arrays`, and make the model's arrays of them."""
    facts = Vectors(_codes(vectors, "vectors", None))
    (count, width), s = facts.shape, _rows(links, "links", len(facts), len(facts))
    given = None if concept_vectors is None else _codes(concept_vectors, "concept_vectors", width)
    e = _rows(mentions, "mentions", count, 2**31 if given is None else len(given))
    if given is None:
        sums = np.full((e.values.max(initial=0) + 1, width), 1e-9, np.float32)
        np.add.at(sums, e.values, facts[e.row_ids])
        given = codes_of(sums)
    nothing = np.zeros(0, np.int32)
    arrays = {
        "fact_vectors": facts.codes,
        "concept_vectors": given,
        "fact_vectors_scales": facts.scales(),
        "concept_vectors_scales": Vectors(given).scales(),
        **ragged("links", s),
        **_with_extents("mentions", e),
        **_with_extents("words", Ragged(nothing, np.zeros(count + 1, np.int64))),
        **_with_extents("postings", Ragged(nothing, np.zeros(2, np.int64))),
        "posting_weights": np.zeros(0, np.float32),
        "mention_spans": np.tile(np.array([0, 1, 0, 0], np.int16), (len(e.values), 1)),
        "mention_likeness": np.einsum("nd,nd->n", facts[e.row_ids], Vectors(given)[e.values]),
        "mention_kinds": np.zeros(len(e.values), np.int8),
        "word_rarity": np.zeros(0, np.float32),
        "concept_rarity": rarity(np.bincount(e.values, minlength=len(given)), count),
        "concept_named": np.zeros(len(given), np.float32),
        "fact_mass": np.zeros(count, np.float32),
        "originals": np.full(count, -1, np.int32),
        "allowed": np.ones(count, np.int8),
        "hubs": np.array(0, np.int32),
    }
    return {name: _never_empty(array) for name, array in arrays.items()}


def _codes(vectors: Any, name: str, width: int | None) -> np.ndarray:
    table = np.asarray(vectors, np.float32)
    if table.ndim != 2 or not table.size or width not in (None, table.shape[1]):
        raise DrFactError(
            f"Expected {name} to have the shape (rows, {width or 'width'}); found {table.shape}."
        )
    if len(bad := np.flatnonzero(~np.isfinite(table).all(axis=1) | ~table.any(axis=1))):
        raise DrFactError(f"Expected {name} to be finite and not all zero; see row {bad[0]}.")
    return codes_of(table)


def _rows(given: Any, name: str, count: int, bound: int) -> Ragged:
    """Make a table from lists of ids, or from anything with `values` and `row_splits`."""
    if hasattr(given, "row_splits"):
        values, splits = np.asarray(given.values), np.asarray(given.row_splits, np.int64)
    else:
        values, splits = np.array([x for row in given for x in row]), splits_of(map(len, given))
    if len(splits) != count + 1:
        raise DrFactError(
            f"Expected {name} to have a row for each of {count} facts; found {len(splits) - 1}."
        )
    if len(bad := np.flatnonzero((values < 0) | (values >= bound) | (values % 1 != 0))):
        raise DrFactError(
            f"Expected {name} to hold whole numbers from 0 to {bound - 1}; found {values[bad[0]]}."
        )
    return Ragged(values.astype(np.int32), splits)


def _never_empty(array: np.ndarray) -> np.ndarray:
    """Give an empty table one row, since the model reads row 0 in place of padding."""
    if array.ndim == 0 or len(array):
        return array
    return np.full((1, *array.shape[1:]), array.dtype == np.int8, array.dtype)
