"""Update a large index by splicing the changes into it, without building it again.

Some statistics stay as the last full build left them: the hubs, the rarities that rank links, and
FAISS's centroids. New concepts are added, but the old ones are not mined again. Given those
statistics and concepts, every part comes out as a full build would make it.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from pathlib import Path

import numpy as np

from drfact.encoding.encoder import Encoder
from drfact.index.arrays import Ragged, load, places_of, spliced
from drfact.index.bm25 import write_bm25
from drfact.index.build import GIVEN
from drfact.index.codes import Vectors
from drfact.index.facts import Facts
from drfact.index.index import Index
from drfact.index.links import Linking
from drfact.index.mentions import Linked, Mentions, Vocabulary, keys_of, link_texts, write_mentions
from drfact.index.relinking import updated_links
from drfact.index.search import update_search
from drfact.index.summaries import write_summaries
from drfact.index.vectors import Known, write_likeness, write_vectors
from drfact.storage.drafts import Draft
from drfact.text import mining
from drfact.text.words import Lexicon


def splice_index(draft: Draft, old: Index, facts: Facts, rows: np.ndarray) -> dict[str, int]:
    """Write the parts of an updated index, reusing all that still holds from the old one.

    Args:
        draft: the new version of the index, which the caller publishes.
        old: the index before the change.
        facts: all facts of the new version.
        rows: (facts,), each fact's row in `old`, or -1 if it is new. The old rows must rise.

    Returns:
        The numbers of "facts", "concepts" and "hubs", for the manifest.
    """
    key, encoder = (
        [old.stored.parts, facts.digest],
        Encoder(old.checkpoint, old.encoder_fingerprint),
    )
    fresh, moved = np.flatnonzero(rows < 0), _inverse(rows, len(old.facts))

    def dense() -> Path:
        """Write the fact vectors, their search index and the facts. Return the vectors' folder."""
        known = Known(old.vectors, rows.copy())
        known.rows[fresh] = Known.by_hash(old.vectors, old.facts.hashes, facts.hashes[fresh]).rows
        write = partial(
            write_vectors, text=facts.indexed, known=known, encoder=encoder, name="facts"
        )
        part = draft.part("fact_vectors", key, write)
        search, vectors = old.stored.path("search"), Vectors.load(part)
        draft.part("search", key, lambda f: update_search(f, search, moved, vectors, fresh))
        draft.part("facts", facts.digest, facts.save)
        return part

    with ThreadPoolExecutor(1) as pool:
        vectors = pool.submit(dense)
        vocabulary, touched = _extend_vocabulary(old, facts, fresh)
        before = np.where(np.isin(rows, touched), -1, rows)
        linked, likeness = _link_changed_facts(old, facts, before, vocabulary)
        write = partial(write_mentions, linked=linked, vocabulary=vocabulary, keep_order=True)
        mentions = Mentions(draft.part("mentions", key, write))
        bm25 = draft.part("bm25", key, lambda f: write_bm25(f, mentions))

        kept = np.flatnonzero(np.bincount(linked.concepts.values))  # Each concept's old number.
        kept[kept >= len(old.mentions.names)] = -1
        rarity, hubs = (
            mentions.rarity.copy(),
            int(np.count_nonzero((kept >= 0) & (kept < old.hubs))),
        )
        rarity[kept >= 0] = load(old.stored.path("links"), "rarity")[kept[kept >= 0]]
        linking = Linking(mentions, old.rules, rarity, hubs)
        followers = updated_links(linking, old.followers, before, _inverse(before, len(old.facts)))
        draft.part("links", key, lambda f: linking.write(f, [followers]))

        concept_name, known_concepts = mentions.names.__getitem__, Known(old.concept_vectors, kept)
        concepts = draft.part(
            "concept_vectors",
            key,
            lambda f: write_vectors(f, concept_name, known_concepts, encoder, "concepts"),
        )
        tables = vectors.result(), concepts
    draft.part("likeness", key, lambda f: write_likeness(f, mentions, *tables, likeness))
    draft.part("summaries", key, lambda f: write_summaries(f, mentions, bm25, *tables))
    for unchanged in ("encoder", "vocabulary"):
        draft.keep(old.stored, unchanged)
    return {"facts": len(facts), "concepts": len(kept), "hubs": hubs}


def _link_changed_facts(
    old: Index, facts: Facts, before: np.ndarray, vocabulary: Vocabulary
) -> tuple[Linked, np.ndarray]:
    """Find the concepts of the facts that have -1 in `before`, and copy those of the others.

    Returns:
        The terms and concepts of all facts, and the likeness of each entry of E, which is NaN for
        the facts that were linked here.
    """
    old_mentions, redone, order = old.mentions, np.flatnonzero(before < 0).tolist(), before.copy()
    order[redone] = len(old.facts) + np.arange(len(redone))
    new = link_texts([*map(facts.indexed, redone)], [facts.titles[r] for r in redone], vocabulary)

    def by_entry(ours: np.ndarray, added: np.ndarray) -> Ragged:
        return spliced(
            old_mentions.concepts._replace(values=ours), new.concepts._replace(values=added), order
        )

    linked = Linked(
        spliced(old_mentions.tokens, new.tokens, order),
        spliced(old_mentions.concepts, new.concepts, order),
        by_entry(old_mentions.spans, new.spans).values,
    )
    return linked, by_entry(old.likeness, np.full(len(new.spans), np.nan, np.float32)).values


def _inverse(rows: np.ndarray, count: int) -> np.ndarray:
    """Map each of `count` old rows to its position in `rows`, or to -1 if it is not there."""
    return places_of(rows, count + 1)[:count]  # Row -1 lands in the extra place, which is cut off.


def _extend_vocabulary(
    old: Index, facts: Facts, fresh: np.ndarray
) -> tuple[Vocabulary, np.ndarray]:
    """Extend the vocabulary with the concepts that the new facts, `fresh`, may bring.

    Returns:
        The extended vocabulary, and the rows of the old facts that may mention an added concept.
    """
    vocabulary, lexicon = old.mentions.vocabulary(), old.mentions.lexicon
    names: list[str] = []
    keys: list[str] = []
    if len(fresh) and vocabulary.given:
        given = json.loads((old.stored.path("vocabulary") / GIVEN).read_bytes())
        names, keys = given["names"], given["keys"]
    elif len(fresh):
        texts, titles = [facts.indexed(r) for r in fresh], [facts.titles[r] for r in fresh]
        names = mining.mine(texts, titles, lexicon, old.stored.settings["miner"])
        keys = keys_of(names, lexicon)
    known_keys = set(vocabulary.keys)
    new = [(name, key) for name, key in zip(names, keys, strict=True) if key not in known_keys]
    vocabulary.names += [name for name, _ in new]
    vocabulary.keys += [key for _, key in new]
    touched = [] if vocabulary.given else [_facts_with_words(old, name, lexicon) for name, _ in new]
    return vocabulary, np.unique(np.concatenate([np.zeros(0, np.int32), *touched]))


def _facts_with_words(index: Index, name: str, lexicon: Lexicon) -> np.ndarray:
    """Find the facts that have all of a name's content words, the last as singular or plural."""
    words, found = lexicon.split(name), []
    for at, word in enumerate(words, 1):
        lemmas = lexicon.lemmas_of(word.noun) if at == len(words) else {word.lemma}
        if word.content:
            terms = (index.mentions.terms.get(lemma) for lemma in {word.lemma, *lemmas})
            rows = [index.bm25.postings.row(term) for term in terms if term is not None]
            found.append(np.concatenate([np.zeros(0, np.int32), *rows]))
    return reduce(np.intersect1d, sorted(found, key=len)) if found else np.zeros(0, np.int32)
