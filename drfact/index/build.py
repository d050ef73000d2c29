"""Build an index from a corpus, stage by stage.

Each stage writes one part of the index. A part is named after its inputs, so a stage whose inputs
have not changed is not run again.
"""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from drfact.common.progress import log
from drfact.compute.workers import HERE, Workers
from drfact.encoding.checkpoint import DEFAULT_ENCODER, Checkpoint
from drfact.encoding.encoder import Encoder
from drfact.errors import DrFactError, choose
from drfact.index.bm25 import write_bm25
from drfact.index.codes import Vectors
from drfact.index.facts import Facts, column_digest, hashes_of
from drfact.index.given import GivenVectors
from drfact.index.index import Index
from drfact.index.links import LINK_RULES, Linking, LinkRules
from drfact.index.mentions import Mentions, Vocabulary, keys_of, link_texts, write_mentions
from drfact.index.search import recipe, write_search
from drfact.index.summaries import write_summaries
from drfact.index.vectors import Known, write_likeness, write_mention_vectors, write_vectors
from drfact.sources.corpus import Corpus, Reading, read_corpus, read_vocabulary
from drfact.sources.ledger import Ledger
from drfact.sources.privacy import forbidden_permissions
from drfact.storage.drafts import Draft, check_writable, drafting
from drfact.storage.files import source_digest, write_json
from drfact.storage.stored import stamp
from drfact.text import mining
from drfact.text.words import Lexicon

MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
GIVEN = "given.json"


@dataclass(frozen=True)
class Change:
    """A report of what a build or an update did to an index.

    Attributes:
        added: the number of facts that were added.
        removed: the number of facts that were removed.
        skipped: for each file that could not be read, the cause.
        left_out: for each file or folder that was deliberately not read, the reason.
        files: in an update, what became of each file that changed: "new", "changed", "gone", "moved
            from <old name>", or "missing" if it is out of reach and keeps its facts.
    """

    added: int
    removed: int
    skipped: dict[str, str]
    left_out: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Recipe:
    """The choices that decide how facts are indexed.

    Attributes:
        checkpoint: the encoder that makes the vectors.
        names: the concepts that the user supplied, or None to mine them from the facts.
        mention_vectors: whether to encode each mention too.
        settings: the other settings, which are stored in the index's manifest.
    """

    checkpoint: Checkpoint
    names: list[str] | None
    mention_vectors: bool
    settings: dict[str, Any]

    @classmethod
    def of(cls, index: Index) -> Recipe:
        """Recover the recipe with which an index was built."""
        stored, names = index.stored, index.mentions.names if index.mentions.given else None
        if "vocabulary" in stored.parts:
            names = json.loads((stored.path("vocabulary") / GIVEN).read_bytes())["names"]
        settings = stored.settings | {"fields": known_fields(index)}
        return cls(index.checkpoint, names, index.mention_vectors is not None, settings)


def build_index(
    corpus: Corpus,
    out: str | Path,
    *,
    vocab: str | Path | None = None,
    preset: str = "default",
    encoder: str | Path = DEFAULT_ENCODER,
    miner: str | None = None,
    reuse: str | Path | None = None,
    split: bool = True,
    vectors: str | Path | None = None,
    mention_vectors: bool = False,
    ray: str | None = None,
    strict: bool = False,
    pooling: str | None = None,
    query_prefix: str | None = None,
    passage_prefix: str | None = None,
) -> Change:
    """Build an index of a corpus, and write it to a folder.

    An index that is already at `out` stays whole until the new one replaces it.

    Args:
        corpus: a file or a folder, or a list that may mix files, folders, `Passage`s and `Fact`s.
        out: the folder to write the index to.
        vocab: a file of concepts, one on each line. Without it, they are mined from the corpus.
        preset: "default" or "paper", which chooses the link rules and the untrained model.
        encoder: the encoder's id on the Hugging Face Hub, or its folder.
        miner: how to mine concepts, "rules" or "spacy". By default the paper preset takes spaCy if
            its model is installed.
        reuse: another index, from which to take vectors and any stage with the same inputs.
        split: whether to cut lines and records into sentences. Otherwise each is one fact.
        vectors: an .npy file with a row for each fact, to use instead of encoding the facts.
        mention_vectors: whether to encode each mention too, which the DrKIT baseline needs.
        ray: the address of a Ray cluster to spread the work over, or "auto".
        strict: whether a file that cannot be read is an error. Otherwise it is skipped.
        pooling: "mean" or "cls", to replace the encoder's own pooling.
        query_prefix: the text to put before a question, if the encoder's files do not state it.
        passage_prefix: the text to put before a fact, if the encoder's files do not state it.

    Returns:
        The number of facts that were indexed, and the files that were skipped or left out.

    Raises:
        DrFactError: the corpus has no fact, an option is invalid, or `out` cannot take an index.
    """
    out, rules = Path(out), LINK_RULES[choose("preset", preset, LINK_RULES)]
    check_writable(out, "index")
    if vocab and miner:
        raise DrFactError("A given vocabulary is not mined. Pass either --vocab or --miner.")
    miner = mining.choose_miner(miner, preset)
    earlier = Index(reuse, thorough=True) if reuse else None
    names = read_vocabulary(Path(vocab)) if vocab else None
    reading = read_corpus(corpus, split=split, strict=strict)
    reading.require_facts()
    prefixes = {"query_prefix": query_prefix, "passage_prefix": passage_prefix}
    facts, checkpoint = (
        Facts.of(reading.facts),
        Checkpoint.find(encoder, pooling=pooling, **prefixes),
    )
    log.info("Read %s facts.", f"{len(facts):,}")
    settings = {
        "preset": preset,
        "link_rules": asdict(rules),
        "miner": miner,
        "split": split,
        "encoder": Path(encoder).name if Path(encoder).is_dir() else str(encoder),
        "encoder_fingerprint": checkpoint.fingerprint,
    }
    given = GivenVectors(Path(vectors), facts, Encoder(checkpoint)) if vectors else None
    if given and given.foreign:
        settings["given_vectors"] = given.digest
    with _workers(ray) as workers, drafting(out, "index", [Path(reuse)] if reuse else []) as draft:
        if not earlier and stamp(out):
            with suppress(DrFactError, OSError):  # A rebuild is how a damaged index is mended.
                earlier = Index(out, thorough=True)
        settings["fields"] = known_fields(earlier if stamp(out) else None, reading)
        index_recipe = Recipe(checkpoint, names, mention_vectors, settings)
        write_ledger(draft, reading.survey.ledger)
        write_index(draft, facts, index_recipe, earlier, given, workers)
    return Change(len(facts), 0, reading.skipped, reading.left_out)


def _workers(address: str | None) -> AbstractContextManager[Workers]:
    if address is None:
        return nullcontext(HERE)
    from drfact.index.cluster import connected

    return connected(address)


def known_fields(earlier: Index | None, reading: Reading | None = None) -> list[str]:
    """List the metadata fields that a filter may use, which are all that the index has ever had.

    Args:
        earlier: the previous version of the index, if there is one.
        reading: the facts that are being added, if there are any.

    Returns:
        The names of the fields, case-folded and sorted.
    """
    groups = reading.facts.values() if reading else ()
    names = {name for facts in groups for fact in facts for name in fact.metadata}
    if earlier:
        settings = earlier.stored.settings
        names.update(settings["fields"] if "fields" in settings else earlier.fields.names)
    return sorted({str(name).casefold() for name in names})


def write_ledger(draft: Draft, ledger: Ledger) -> None:
    """Write the `sources` part, which records the files that the index was made from.

    Call this before writing any other part, since it also closes the index's folder to users who
    may not read those files.
    """
    draft.remove_permissions(
        forbidden_permissions((entry.path for entry in ledger.files.values()), draft.folder)
    )
    draft.part("sources", ledger.as_json(draft.folder), partial(ledger.save, index=draft.folder))


def write_index(
    draft: Draft,
    facts: Facts,
    how: Recipe,
    earlier: Index | None,
    given: GivenVectors | None = None,
    workers: Workers = HERE,
) -> None:
    """Build the parts of an index from its facts, and publish it.

    Args:
        draft: the new version of the index, to which `write_ledger` has already written.
        facts: the facts to index.
        how: the encoder, vocabulary and settings to use.
        earlier: an index to take vectors from, so that its texts are not encoded again.
        given: the user's own fact vectors, to use instead of encoding the facts.
        workers: where the work runs, on the local machine or on a cluster.
    """
    texts, titles = list(map(facts.indexed, range(len(facts)))), list(facts.titles)
    lexicon, settings, rules = (
        Lexicon.english(fold=not how.names),
        how.settings,
        LinkRules(**how.settings["link_rules"]),
    )
    fingerprint, digest = settings["encoder_fingerprint"], column_digest(texts)
    encoder, space = (
        Encoder(how.checkpoint, fingerprint),
        settings.get("given_vectors", fingerprint),
    )
    _check_language(texts, lexicon, how.checkpoint)

    def link(folder: Path) -> None:
        names = how.names or mining.mine(texts, titles, lexicon, settings["miner"], workers)
        vocabulary = Vocabulary(names, keys_of(names, lexicon), lexicon, bool(how.names))
        write_mentions(folder, link_texts(texts, titles, vocabulary, workers), vocabulary)

    def encoded(name: str, strings: Sequence[str], hashes: np.ndarray, made_by: str) -> Path:
        def write(folder: Path) -> None:
            known = _known(earlier, name, made_by, hashes, how.checkpoint.width)
            write_vectors(folder, strings.__getitem__, known, encoder, f"{name}s", workers)

        return draft.part(f"{name}_vectors", [column_digest(strings), made_by], write)

    def searched(name: str, part: Path) -> None:
        table = Vectors.load(part)
        draft.part(name, [part.name, recipe(*table.shape)], lambda f: write_search(f, table))

    # The code counts as an input, since another version's linker may find other concepts.
    code_digests = [source_digest(Path(file).parent) for file in (mining.__file__, __file__)]
    draft.part("facts", facts.digest, facts.save)
    if names := how.names:
        draft.part("vocabulary", names, partial(_write_given, names=names, lexicon=lexicon))
    inputs = [digest, column_digest(titles), names or settings["miner"], code_digests]
    linked = draft.part("mentions", inputs, link)
    mentions = Mentions(linked)
    bm25 = draft.part("bm25", linked.name, lambda f: write_bm25(f, mentions))
    linking = Linking(mentions, rules, mentions.rarity, hubs := rules.hub_count(mentions))
    blocks = linking.blocks(workers=workers)  # Nothing is computed until they are read.
    draft.part("links", [linked.name, asdict(rules)], lambda f: linking.write(f, blocks))
    draft.part("encoder", fingerprint, how.checkpoint.copy_to)
    concepts = encoded("concept", mentions.names, hashes_of(mentions.names), fingerprint)
    if given:
        vectors = draft.part("fact_vectors", given.digest, given.write)
    else:
        vectors = encoded("fact", texts, facts.hashes, space)
    inputs = [linked.name, vectors.name, concepts.name]
    draft.part("likeness", inputs, lambda f: write_likeness(f, mentions, vectors, concepts))
    draft.part("summaries", inputs, lambda f: write_summaries(f, mentions, bm25, vectors, concepts))
    searched("search", vectors)
    if how.mention_vectors:
        write = partial(
            write_mention_vectors, texts=texts, mentions=mentions, encoder=encoder, workers=workers
        )
        searched("mention_search", draft.part("mention_vectors", [linked.name, fingerprint], write))
    counts = {"facts": len(facts), "concepts": len(mentions.names), "hubs": hubs, "changed": 0}
    draft.publish(settings | counts)


def _known(earlier: Index | None, name: str, made_by: str, hashes: np.ndarray, width: int) -> Known:
    """Look up the fact or concept vectors that can be reused from the earlier index.

    They are reused only if they came from the same source, `made_by`.
    """
    if earlier:
        if name == "fact" and earlier.space == made_by:
            return Known.by_hash(earlier.vectors, earlier.facts.hashes, hashes)
        if name == "concept" and earlier.encoder_fingerprint == made_by:
            return Known.by_hash(earlier.concept_vectors, hashes_of(earlier.mentions.names), hashes)
    return Known.by_hash(Vectors(np.zeros((0, width), np.int8)), hashes[:0], hashes)


def _write_given(folder: Path, names: list[str], lexicon: Lexicon) -> None:
    """Store the user's whole vocabulary, which facts that are added later will need."""
    write_json(folder / GIVEN, {"names": names, "keys": keys_of(names, lexicon)})


def _check_language(texts: Sequence[str], lexicon: Lexicon, checkpoint: Checkpoint) -> None:
    """Warn of a corpus in which few words are English, since it will be served less well."""
    if mining.is_english(texts.__getitem__, len(texts), lexicon):
        return
    advice = f" For its vectors, use a multilingual encoder: --encoder {MULTILINGUAL_ENCODER}."
    log.warning(
        "This corpus does not look like English, so its words are matched only as spelled, and "
        "its answers are concepts.%s",
        advice if checkpoint.config["vocab_size"] < 100_000 else "",
    )
