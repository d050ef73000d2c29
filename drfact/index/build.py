"""Build an index, stage by stage."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from drfact.encoding.checkpoint import DEFAULT_ENCODER, Checkpoint
from drfact.encoding.encoder import Encoder
from drfact.errors import DrFactError, choose
from drfact.files import source_digest
from drfact.index.arrays import load
from drfact.index.bm25 import write_bm25
from drfact.index.facts import column_digest, columns_of, write_facts
from drfact.index.given import GivenVectors
from drfact.index.links import LINK_RULES, write_links
from drfact.index.mentions import Mentions, write_mentions
from drfact.index.search import recipe, write_search
from drfact.index.vectors import write_likeness, write_mention_vectors, write_vectors
from drfact.progress import log
from drfact.store import Stored, check_writable, drafting
from drfact.text import mining
from drfact.text.corpus import Corpus, read_corpus, read_vocabulary
from drfact.text.words import Lexicon

MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def build_index(
    corpus: Corpus,
    out: str | Path,
    *,
    vocab: str | Path | None = None,
    preset: str = "default",
    encoder: str | Path = DEFAULT_ENCODER,
    miner: str | None = None,
    reuse: str | Path | None = None,
    vectors: str | Path | None = None,
    mention_vectors: bool = False,
) -> None:
    """Index facts. An index already at `out` stays whole until the new one replaces it.

    Args:
        corpus: a file, or a list of files and `Fact`s.
        vocab: a file of concepts, one a line. Without it they are mined.
        preset: "default" or "paper", which chooses the link rules and the untrained model.
        encoder: a Hub id or a folder.
        miner: "rules" or "spacy". The paper preset takes spaCy if its model is installed.
        reuse: another index, from which stages with the same inputs are taken.
        vectors: an .npy file to take as D, with a row for each fact.
        mention_vectors: also encode each mention, which the DrKIT baseline needs.
    """
    out, rules = Path(out), LINK_RULES[choose("preset", preset, LINK_RULES)]
    check_writable(out, "index")
    if vocab and miner:
        raise DrFactError("A given vocabulary is not mined. Pass either --vocab or --miner.")
    miner = mining.choose_miner(miner, preset)
    donors = [Stored.open(reuse, "index").folder] if reuse else []
    names = read_vocabulary(Path(vocab)) if vocab else None
    columns = columns_of(read_corpus(corpus))
    checkpoint = Checkpoint.find(encoder)
    texts, lexicon, model = columns["texts"], Lexicon.english(), Encoder(checkpoint)
    digests = {name: column_digest(strings) for name, strings in columns.items()}
    log.info("Read %s facts.", f"{len(texts):,}")
    _check_language(texts, lexicon, checkpoint)
    given = GivenVectors(Path(vectors), texts, model) if vectors else None

    def link(folder: Path) -> None:
        if names:
            found = names
        elif miner == "spacy":
            found = mining.mine_with_spacy(texts)
        else:
            found = mining.mine_with_rules(texts, lexicon)
        write_mentions(folder, texts, lexicon, found, given=bool(names))

    def encoded(name: str, strings: Sequence[str]) -> Path:
        inputs = [column_digest(strings), checkpoint.fingerprint]
        return draft.part(
            f"{name}_vectors", inputs, lambda f: write_vectors(f, strings, model, f"{name}s")
        )

    def searched(name: str, part: Path) -> None:
        table = load(part, "vectors")
        draft.part(name, [part.name, recipe(*table.shape)], lambda f: write_search(f, table))

    # Another version's linker may find other concepts, so its parts are not taken over.
    code = [source_digest(Path(file).parent) for file in (mining.__file__, __file__)]
    with drafting(out, "index", donors) as draft:
        draft.part("facts", digests, lambda f: write_facts(f, columns))
        linked = draft.part("mentions", [digests["texts"], names or miner, code], link)
        mentions = Mentions(linked)
        draft.part("bm25", linked.name, lambda f: write_bm25(f, mentions))
        draft.part("links", [linked.name, asdict(rules)], lambda f: write_links(f, mentions, rules))
        draft.part("encoder", checkpoint.fingerprint, checkpoint.copy_to)
        concepts = encoded("concept", mentions.names)
        if given:
            facts = draft.part("fact_vectors", given.digest, given.write)
        else:
            facts = encoded("fact", texts)
        draft.part(
            "likeness",
            [linked.name, facts.name],
            lambda f: write_likeness(f, mentions, facts, concepts),
        )
        searched("search", facts)
        if mention_vectors:
            inputs = [linked.name, checkpoint.fingerprint]
            write = partial(write_mention_vectors, texts=texts, mentions=mentions, encoder=model)
            searched("mention_search", draft.part("mention_vectors", inputs, write))
        settings = {
            "preset": preset,
            "link_rules": asdict(rules),
            "encoder": Path(encoder).name if Path(encoder).is_dir() else str(encoder),
            "encoder_fingerprint": checkpoint.fingerprint,
            "facts": len(texts),
            "concepts": len(mentions.names),
        }
        if given and given.foreign:
            settings["given_vectors"] = given.digest
        draft.publish(settings)


def _check_language(texts: Sequence[str], lexicon: Lexicon, checkpoint: Checkpoint) -> None:
    """Warn of a corpus in which few words are English, since it will be served less well."""
    sample = texts[:: max(1, len(texts) // 2000)]
    words = [word for text in sample for word in lexicon.split(text) if word.plain.isalpha()]
    if sum(map(mining.Dictionary().known, words)) >= 0.45 * len(words):
        return
    advice = f" For its vectors, use a multilingual encoder: --encoder {MULTILINGUAL_ENCODER}."
    log.warning(
        "This corpus does not look like English, so its words are matched only as spelled.%s",
        advice if checkpoint.config["vocab_size"] < 100_000 else "",
    )
