"""Find the concepts of a corpus that comes with no vocabulary."""

import importlib.util
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from drfact.compute.workers import HERE, Workers
from drfact.errors import DrFactError, choose, require_extra
from drfact.text.linker import concept_key
from drfact.text.passages import subjects
from drfact.text.words import TOKEN, Lexicon, Word, english_table

SPACY_MODEL = "en_core_web_sm"
MIN_MENTIONS = 3
MAX_NAME_WORDS = 12

_INSIDE_NAMES = frozenset("of the de la le du del da di van von der".split())
_BEFORE_NOUNS = frozenset(
    """a an the this these those some any each every no many much most its their his her our your
    's of in on at by for from with into onto without about as than through during
    between""".split()
)
_BE = frozenset("is are was were be".split())
_AFTER_NOUNS = _BE | {"has", "have", "can", "of"}
_BEFORE_VERBS = frozenset("to can cannot may will must should could would not they we you".split())


def has_spacy_model() -> bool:
    """Return whether both spaCy and its English model are installed."""
    return all(importlib.util.find_spec(name) for name in ("spacy", SPACY_MODEL))


def _require_spacy(purpose: str, extra: str, otherwise: str = "") -> None:
    require_extra(purpose, extra, "spacy")
    if not has_spacy_model():
        raise DrFactError(
            f"{purpose} needs spaCy's {SPACY_MODEL}. Run `python -m spacy download {SPACY_MODEL}`"
            f"{otherwise}."
        )


def load_spacy(purpose: str, extra: str, exclude: list[str]) -> Any:
    """Load spaCy's English pipeline.

    Args:
        purpose: What needs it, such as "The spacy miner". An error message starts with this.
        extra: The optional dependency group of drfact that installs spaCy.
        exclude: The components of the pipeline to leave out.

    Raises:
        DrFactError: If spaCy or its model is not installed.
    """
    _require_spacy(purpose, extra)
    import spacy

    return spacy.load(SPACY_MODEL, exclude=exclude)


def choose_miner(miner: str | None, preset: str) -> str:
    """Check the name of a concept miner, or choose one if `miner` is None.

    The default is "rules", but the "paper" preset uses "spacy", as the paper does, if it is
    installed.

    Raises:
        DrFactError: If the name is unknown, or is "spacy" and that is not installed.
    """
    miner = miner or ("spacy" if preset == "paper" and has_spacy_model() else "rules")
    if choose("miner", miner, ("rules", "spacy")) == "spacy":
        _require_spacy("The spacy miner", "spacy", ", or use --miner rules")
    return miner


def mine(
    texts: Sequence[str],
    titles: Iterable[str],
    lexicon: Lexicon,
    miner: str,
    workers: Workers = HERE,
) -> list[str]:
    """Return the concepts that a miner finds in the texts, followed by the names in the titles.

    Args:
        texts: The text of each fact.
        titles: The facts' titles, which may repeat.
        lexicon: Gives the forms of each word, for the rules miner.
        miner: Either "rules" or "spacy".
        workers: Where the work runs. By default that is this process.
    """
    if miner == "spacy":
        found = mine_with_spacy(texts, workers)
    else:
        found = mine_with_rules(texts, lexicon, workers)
    named = (name for title in dict.fromkeys(titles) for name in subjects(title))
    return found + [name for name in named if len(name.split()) <= 2 * MAX_NAME_WORDS]


def mine_with_spacy(texts: Sequence[str], workers: Workers = HERE) -> list[str]:
    """Find concepts as the paper does: lemmatised noun chunks with at least three mentions."""
    counts: Counter[str] = Counter()
    for chunks in workers.over_facts("mining", _noun_chunks, None, texts):
        counts.update(chunks)
    return [name for name, count in counts.most_common() if count >= MIN_MENTIONS]


@cache
def _chunker() -> Any:
    return load_spacy("The spacy miner", "spacy", ["ner"])


def _noun_chunks(_: None, shard: list[Sequence[str]]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for document in _chunker().pipe(shard[0], batch_size=256):
        for chunk in document.noun_chunks:
            kept = [token.lemma_.lower() for token in chunk if token.pos_ not in ("DET", "PRON")]
            counts[" ".join(kept)] += bool(kept)
    return counts


def mine_with_rules(texts: Sequence[str], lexicon: Lexicon, workers: Workers = HERE) -> list[str]:
    """Find concepts without a parser, and return the best spelling of each.

    A dictionary says what each word can be, and the neighbouring words decide what it is. A noun, a
    name or a number needs only one mention. A noun phrase must be unambiguous, or else have
    `MIN_MENTIONS` mentions. The concepts with the most evidence come first.
    """
    evidence: Counter[str] = Counter()
    spellings: Counter[tuple[str, str]] = Counter()
    for weights, seen in workers.over_facts("mining", _phrases, (Dictionary(), lexicon), texts):
        evidence.update(weights)
        spellings.update(seen)
    best: dict[str, tuple[tuple[bool, int], str]] = {}
    for (key, spelling), count in spellings.items():
        merit = spelling.casefold().endswith(key.rpartition(" ")[2]), count
        if key not in best or merit > best[key][0]:
            best[key] = merit, spelling
    return [best[key][1] for key, weight in evidence.most_common() if weight >= MIN_MENTIONS]


def _phrases(
    shared: tuple[Dictionary, Lexicon], shard: list[Sequence[str]]
) -> tuple[Counter[str], Counter[tuple[str, str]]]:
    """For one shard, total the weight of each concept's key, and count its spellings."""
    (rules, lexicon), evidence, spellings = shared, Counter[str](), Counter[tuple[str, str]]()
    for text in shard[0]:
        found = list(TOKEN.finditer(text))
        tokens = [match[0] for match in found]
        words = [lexicon.word(token) for token in tokens]
        for start, end, weight in rules.phrases(tokens, words):
            key = concept_key(words[start:end])
            evidence[key] += weight
            spelling = " ".join(text[found[start].start() : found[end - 1].end()].split())
            if start == 0 and rules.known(words[0]) and spelling[1:] == spelling[1:].lower():
                spelling = spelling.lower()
            spellings[key, spelling] += 1
    return evidence, spellings


def is_english(text_of: Callable[[int], str], count: int, lexicon: Lexicon) -> bool:
    """Guess whether a corpus is in English, by how many words of a sample the dictionary knows.

    Args:
        text_of: Returns the text at a given position.
        count: How many texts there are. A few hundred are sampled, evenly spaced.
        lexicon: Splits the texts into words.
    """
    sample = map(text_of, range(0, count, max(1, count // 300)))
    words = [word for text in sample for word in lexicon.split(text) if word.plain.isalpha()]
    return sum(map(Dictionary().known, words)) >= 0.45 * len(words)


class Dictionary:
    """WordNet's parts of speech for English words, with rules that find noun phrases by them."""

    def __init__(self) -> None:
        index = english_table("index")
        self._nouns, self._verbs, self._adjectives = (
            frozenset(index[part]) for part in ("noun", "verb", "adj")
        )
        self._all = self._nouns | self._verbs | self._adjectives | frozenset(index["adv"])

    def known(self, word: Word) -> bool:
        """Return whether a word is in WordNet, or is a function word or punctuation."""
        return not word.content or word.noun in self._all or word.lemma in self._all

    def phrases(self, tokens: list[str], words: list[Word]) -> Iterator[tuple[int, int, int]]:
        """Find the spans of a text that may be concepts.

        Args:
            tokens: The text's tokens, as they are written.
            words: The `Word` of each token.

        Yields:
            Each span's start, end and weight. The weight is `MIN_MENTIONS` if one mention is enough
            to make it a concept, and otherwise 1.
        """
        for start, end in _names(tokens, words):
            yield start, end, MIN_MENTIONS
        for head, word in enumerate(words):
            if tokens[head] == "A" and head and words[head - 1].content:  # vitamin A
                yield head - 1, head + 1, MIN_MENTIONS
            if not word.content or (self.known(word) and word.noun not in self._nouns):
                continue
            if not self._is_noun(words, head):
                continue
            yield head, head + 1, MIN_MENTIONS
            for start in range(head - 1, max(head - 3, -1), -1):
                if not self._can_modify(words[start]):
                    break
                # A name is no part of a common noun's phrase, but the C of "vitamin C" is.
                named = [
                    at > 0 and tokens[at].istitle() and len(tokens[at]) > 1 for at in (start, head)
                ]
                if not any(named):
                    sure = words[start].plain not in self._verbs or self._is_noun(words, start)
                    yield start, head + 1, MIN_MENTIONS if sure else 1

    def _can_modify(self, word: Word) -> bool:
        """Return whether a word can describe a noun after it, as "sea" does in "sea otter"."""
        if not word.content or word.plain != word.noun:
            return False
        return word.plain in self._adjectives or word.plain in self._nouns or not self.known(word)

    def _is_noun(self, words: list[Word], at: int) -> bool:
        """Decide from its neighbours whether a word is a noun here, not a verb or an adjective."""
        word = words[at]
        before = words[at - 1] if at else None
        ends_clause = at + 1 == len(words) or not words[at + 1].plain[0].isalnum()
        describes = (not ends_clause and words[at + 1].content) or (before and before.plain in _BE)
        if word.plain in self._adjectives and describes:
            return False
        if word.lemma not in self._verbs or _opens_phrase(words, at):
            return True
        if before is None or before.plain in _BEFORE_VERBS:
            return False
        if word.plain.endswith(("ing", "ed")) or word.noun != word.lemma:
            return ends_clause and before.content
        if ends_clause or words[at + 1].plain in _AFTER_NOUNS or before.plain in self._adjectives:
            return True
        # After a singular noun, a verb would end in "s".
        compound = self._can_modify(before) and word.plain == word.noun
        return compound or self._is_verb(words, at - 1)

    def _is_verb(self, words: list[Word], at: int) -> bool:
        return at > 0 and words[at].lemma in self._verbs and not _opens_phrase(words, at)


def _opens_phrase(words: list[Word], at: int) -> bool:
    return at == 0 or words[at - 1].plain in _BEFORE_NOUNS


def _names(tokens: list[str], words: list[Word]) -> Iterator[tuple[int, int]]:
    """Yield the spans of capitalised words, which may hold "of" or the like and end in a number."""
    start = 0
    while start < len(tokens):
        end = start + 1
        if tokens[start][0].isupper() and words[start].content:
            for at in range(start + 1, min(len(tokens), start + MAX_NAME_WORDS)):
                initial = tokens[at][0]
                if (initial.isupper() and words[at].content) or (initial.isdigit() and at == end):
                    if at > end and end - start > 1:
                        yield start, end
                    end = at + 1
                elif initial.isupper() and len(tokens[at]) == 1 and at == end:
                    end = at + 1
                elif tokens[at] not in _INSIDE_NAMES:
                    break
            if start > 0 or end > 1:
                yield start, end
        start = end
