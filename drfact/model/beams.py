"""The compiled loop that makes the default preset's next beam."""

import numpy as np

from drfact.compute.compiled import compiled


@compiled
def advanced(
    old: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    places: np.ndarray,
    links: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    staying: np.ndarray,
    kept: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The `chains`, `covered`, `bridges` and `favour` of the candidates that are `kept`.

    Args:
        old: those four of the last beam, in which the sources are at `places`.
        links: each follower's id, terms, bridge and prior, (batch, sources, followers, ...).
        staying: (batch, sources), the candidates after the followers: sources that stay, or -1.
    """
    (old_chains, old_covered, old_bridges, old_favour), (ids, matches, links_by, prior) = old, links
    (_, sources, room), hops, terms = ids.shape, old_chains.shape[2], matches.shape[3]
    chains = np.full((*kept.shape, hops), -1, np.int32)
    covered = np.zeros((*kept.shape, terms), np.uint8)
    bridges, favour = np.full(kept.shape, -1, np.int32), np.zeros(kept.shape, np.float32)
    for row in range(len(kept)):
        for at, candidate in enumerate(kept[row]):
            source, own = divmod(candidate, room)
            follows = source < sources
            source = source if follows else candidate - sources * room
            if (ids[row, source, own] if follows else staying[row, source]) < 0:
                continue
            parent, shift = places[row, source], 1 if follows else 0
            for hop in range(hops - shift):
                chains[row, at, hop + shift] = old_chains[row, parent, hop]
            for term in range(terms):
                added = matches[row, source, own, term] if follows else 0
                covered[row, at, term] = old_covered[row, parent, term] | added
            bridges[row, at], favour[row, at] = old_bridges[row, parent], old_favour[row, parent]
            if follows:
                chains[row, at, 0], bridges[row, at] = (
                    ids[row, source, own],
                    links_by[row, source, own],
                )
                favour[row, at] += prior[row, source, own]
    return chains, covered, bridges, favour
