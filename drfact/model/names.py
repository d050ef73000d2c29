"""What titles and proper names add to the default preset's log-weights.

A title says what a fact is about far more surely than its wording does, and a name is a surer
bridge than a common noun that is as rare. The weights are fixed, and each is scaled by the
concept's rarity. A corpus with no titles and a given vocabulary gets nothing from them.
"""

import numba
import numpy as np

from drfact.index.links import names_a_title
from drfact.index.mentions import NESTED, SUBJECT, TITLE
from drfact.model.questions import Asked
from drfact.model.tables import Tables, entry_of

TITLE_WEIGHT, NAME_WEIGHT = 6.0, 4.0
FADE = 0.25  # Of a bridge's worth, for each link before it. Else chains of names would never end.
FAVOUR_KEPT = 0.5  # Of that worth, in the read-out: a fact may be worth finding, and not answer.


@numba.njit(cache=True, nogil=True, inline="always")
def _worth(tables: Tables, entry: int) -> float:
    concept, spans = tables.concepts[entry], tables.spans
    if spans[entry, SUBJECT] == TITLE:
        return TITLE_WEIGHT * tables.rarity[concept]
    if tables.named[concept] and not spans[entry, NESTED]:
        return NAME_WEIGHT * tables.rarity[concept]
    return 0.0


@numba.njit(cache=True, nogil=True)
def start_prior(tables: Tables, asked: Asked, ids: np.ndarray) -> np.ndarray:
    """float32 (batch, facts), for a title or a name that is a phrase of the question."""
    found = np.zeros(ids.shape, np.float32)
    for row, place in np.ndindex(ids.shape):
        fact, best = ids[row, place], 0.0
        for entry in range(tables.concept_splits[fact], tables.concept_splits[fact + 1]):
            concept = tables.concepts[entry]
            if _worth(tables, entry) > best and concept in asked.phrases[row]:
                best = _worth(tables, entry)
        found[row, place] = best
    return found


@numba.njit(cache=True, nogil=True)
def follow_prior(tables: Tables, asked: Asked, sources: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """float32 (batch, sources, followers), for a title or a name that the source brings up."""
    found = np.zeros(ids.shape, np.float32)
    for row, source, place in np.ndindex(ids.shape):
        fact, best = ids[row, source, place], 0.0
        for entry in range(tables.concept_splits[fact], tables.concept_splits[fact + 1]):
            concept = tables.concepts[entry]
            if _worth(tables, entry) > best and concept not in asked.concepts[row]:
                origin = entry_of(tables, int(sources[row, source]), concept)
                if origin >= 0 and names_a_title(tables.spans, origin):
                    best = _worth(tables, entry)
        found[row, source, place] = best
    return found
