"""A question as the model reads it: tokens for the encoder, terms, and concepts."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from drfact.backends.onnx_runtime import Arrays
from drfact.common.progress import log
from drfact.encoding.encoder import Encoder
from drfact.encoding.tokens import encoder_inputs
from drfact.errors import DrFactError
from drfact.index.index import Index
from drfact.layers.features import TERM_FEATURES
from drfact.text.lines import require_text
from drfact.text.linker import with_nesting
from drfact.text.words import BLANK, QUESTION_WORDS, TOKEN

MAX_QUESTION = 10_000
TERMS = 32  # The most distinct words of a question that count.
CONCEPTS = 64  # Likewise, of its concepts.


@dataclass(frozen=True)
class Prepared:
    """One question, as numbers.

    Attributes:
        tokens: what the encoder reads.
        terms: int32 (TERMS,), its `count` distinct words in order, -1 where the corpus lacks one.
        picks: int32 (TERMS,), the token at which each of them begins.
        features: (TERMS, TERM_FEATURES).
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


def batch_of(questions: Sequence[Prepared], *, padded: bool = False) -> Arrays:
    """Stack questions into the arrays that the layers read, but for the encoder's outputs.

    Args:
        questions: one or more.
        padded: give every batch the same shapes, for XLA. Otherwise the axis of terms keeps one
            place of padding, which is enough to leave every score as it is.

    Returns:
        `terms`, `picks`, `term_features`, `concepts`, `phrases` and `hidden`, as in `Prepared`.
    """
    terms = TERMS if padded else max(question.count for question in questions) + 1
    room = max(1, *(len(question.hidden) for question in questions))
    return {
        "terms": np.array([question.terms[:terms] for question in questions]),
        "picks": np.array([question.picks[:terms] for question in questions]),
        "term_features": np.array([question.features[:terms] for question in questions]),
        "concepts": np.array([question.concepts for question in questions]),
        "phrases": np.array([question.phrases for question in questions]),
        "hidden": np.array([(*q.hidden, *[-1] * room)[:room] for q in questions], np.int32),
    }


def token_batch(questions: Sequence[Prepared], *, padded: bool = False) -> Arrays:
    """Do as `batch_of`, and add the encoder's inputs. If `padded`, tokens have few lengths."""
    tokens = [question.tokens for question in questions]
    return batch_of(questions, padded=padded) | encoder_inputs(tokens, rounded=padded)


def encode_questions(index: str | Path | Index, texts: Sequence[str]) -> Arrays:
    """Turn questions into the input of the `Query` layer, with the index's own encoder.

    Args:
        index: a folder that `drfact index` or `build_index` made.
        texts: the questions.

    Returns:
        Arrays with a row for each question, such as `vector` (questions, width) and `terms`
        (questions, 32). `model.fit` and `model.predict` take the dictionary as it is.
    """
    index = index if isinstance(index, Index) else Index(index)
    if isinstance(texts, str) or not len(texts):
        raise DrFactError(f"Expected a list of one or more questions; found {texts!r}.")
    encoder = Encoder(index.checkpoint, index.encoder_fingerprint)
    questions = [prepare(check_question(text), index, encoder) for text in texts]
    batch = batch_of(questions, padded=True)
    return batch | encoder.run([question.tokens for question in questions], batch.pop("picks"))


def check_question(text: object, where: str = "the question") -> str:
    """Return a question without outer spaces, or refuse it. `where` names it in the message."""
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
    """Find a question's tokens, terms and concepts. It may not retrieve the facts `hidden`."""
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
