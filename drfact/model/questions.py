"""A question as the model reads it: tokens for the encoder, terms, and concepts."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from drfact.common.progress import log
from drfact.encoding.encoder import Encoder
from drfact.errors import DrFactError
from drfact.text.lines import require_text
from drfact.text.linker import with_nesting
from drfact.text.words import BLANK, QUESTION_WORDS, TOKEN

if TYPE_CHECKING:  # The layers take names from here, and must load without FAISS.
    from drfact.index.index import Index

MAX_QUESTION = 10_000
TERMS = 32
CONCEPTS = 64
TERM_FEATURES = (
    *("rarity", "content", "asks", "position", "capital", "in_hint", "repeated"),
    *("before_blank", "two_before_blank", "after_blank", "before_ask", "after_ask", "last"),
)


@dataclass(frozen=True)
class Prepared:
    """One question.

    Attributes:
        terms: int32 (TERMS,), its `count` distinct words in order, -1 where the corpus lacks one.
        picks: int32 (TERMS,), the token at which each of them begins.
        concepts: int32 (CONCEPTS,), the rarest that it mentions.
        phrases: the same, with -1 for those that it mentions only inside a longer one.
        hidden: facts that must not be retrieved.
    """

    tokens: list[int]
    count: int
    terms: np.ndarray
    picks: np.ndarray
    features: np.ndarray
    concepts: np.ndarray
    phrases: np.ndarray
    hidden: tuple[int, ...] = ()


class Asked(NamedTuple):
    """A batch's terms and concepts, for the compiled loops."""

    terms: np.ndarray
    concepts: np.ndarray
    phrases: np.ndarray
    hidden: np.ndarray
    features: np.ndarray

    @classmethod
    def of(cls, questions: Sequence[Prepared], *, trimmed: bool = False) -> Asked:
        """`trimmed` keeps one term's padding, which is enough to leave every score as it is."""
        room = max(len(q.hidden) for q in questions)
        terms = max(q.count for q in questions) + 1 if trimmed else TERMS
        rows = [
            (q.terms[:terms], q.concepts, q.phrases, (*q.hidden, *[-1] * room)[:room])
            for q in questions
        ]
        ids, concepts, phrases, hidden = (np.array(c, np.int32) for c in zip(*rows, strict=True))
        return cls(
            ids, concepts, phrases, hidden, np.array([q.features[:terms] for q in questions])
        )


def check_question(text: object, where: str = "the question") -> str:
    if not isinstance(text, str) or not text.strip():
        raise DrFactError(f"{where}: expected some text, found {text!r}.")
    if len(text) > MAX_QUESTION:
        raise DrFactError(
            f"{where}: expected at most {MAX_QUESTION:,} characters, found {len(text):,}. "
            "Shorten it."
        )
    require_text(text, where)
    return text.strip()


def prepare(text: str, index: Index, encoder: Encoder, hidden: tuple[int, ...] = ()) -> Prepared:
    mentions = index.mentions
    found = list(TOKEN.finditer(text))
    words = [mentions.lexicon.word(match[0]) for match in found]
    (encoding,) = encoder.tokenise([text], "query")
    if encoding.overflowing:
        log.warning("The encoder reads only the first %d tokens of %.40r.", len(encoding), text)
    ends = [end - len(encoder.prompts["query"]) for _, end in encoding.offsets[:-1]]

    plain = [word.plain for word in words]
    asks = [at for at, word in enumerate(plain) if word in QUESTION_WORDS]
    ask = asks[-1] if asks else -9
    blank = plain.index(BLANK) if BLANK in plain else -9
    hint = max((at for at in range(blank) if plain[at] == "("), default=len(words))
    last = max((at for at in range(hint) if plain[at][0].isalnum()), default=-1)

    rows: dict[str, tuple[int, int, tuple[float, ...]]] = {}
    for at, word in enumerate(words):
        term = mentions.terms.get(word.lemma, -1)
        features = (
            index.bm25.rarity[term] if term >= 0 and word.content else 0,
            *(word.content, at in (ask, blank), (at + 1) / len(words)),
            *(at > 0 and found[at][0][0].isupper(), at > hint, word.lemma in rows),
            *(at == blank - 1, at == blank - 2, at == blank + 1),
            *(at == ask - 1, at == ask + 1, at == last),
        )
        pick = min(bisect_right(ends, found[at].start()), len(encoding) - 1)
        rows[word.lemma] = (term, pick, features)
    kept = list(rows.values())
    if len(kept) > TERMS:  # Keep the asking words, then the rarest.
        ranking = sorted(range(len(kept)), key=lambda n: -kept[n][2][0] - kept[n][2][2])
        kept = [kept[n] for n in sorted(ranking[:TERMS])]
    terms, picks = np.full(TERMS, -1, np.int32), np.zeros(TERMS, np.int32)
    table = np.zeros((TERMS, len(TERM_FEATURES)), np.float32)
    if kept:
        terms[: len(kept)], picks[: len(kept)], table[: len(kept)] = zip(*kept, strict=True)

    found_in = mentions.linker.link(words)
    linked = sorted({mention.concept for mention in found_in})[-CONCEPTS:]
    linked += [-1] * (CONCEPTS - len(linked))
    whole = {mention.concept for mention, inside in with_nesting(found_in) if not inside}
    concepts, phrases = np.array([linked, [c if c in whole else -1 for c in linked]], np.int32)
    return Prepared(encoding.ids, len(kept), terms, picks, table, concepts, phrases, hidden)
