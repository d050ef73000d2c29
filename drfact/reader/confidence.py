"""Put the transformer's spans and the read-out's concepts in one list, and describe each answer
by the features from which the chance that it is right is learned."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from drfact.model.explain import Support
from drfact.reader.context import Context
from drfact.reader.found import Found
from drfact.reader.spans import Reading, Span, agreements
from drfact.reader.values import amount_in, time_in
from drfact.reader.wording import KINDS, identifiers_in, negations_in
from drfact.text.overlap import RIGHT_FROM

CONCEPTS = 10  # The read-out's answers that always compete with the spans.

CONFIDENCE_FEATURES = (
    *("chance", "log_chance", "odds", "share", "logit", "first_span", "unread", "nothing"),
    *("nothing_logit", "read_out", "log_read_out", "selected", "best_selected", "words"),
    *("repeats_question", "in_title", "is_verdict", "lacks_number", "chained"),
    *("chain_cover", "context_cover", "rarest_missing", "names_missing", "unknown_share"),
    *(
        "unknown_words",
        "question_words",
        "affirms",
        "affirms_held",
        "affirms_negated",
        *KINDS,
        "bias",
    ),
)


@dataclass(frozen=True)
class Option:
    """A possible answer: a `span` that was read, or else a `concept` that only the read-out gave.

    Attributes:
        chain: the facts that support it, by their rows.
    """

    text: str
    chain: tuple[int, ...]
    span: Span | None = None
    concept: Support | None = None


def list_options(
    found: Found, context: Context, reading: Reading, top: int
) -> tuple[list[Option], np.ndarray]:
    """The options, and their features (options, CONFIDENCE_FEATURES)."""
    options = [Option(span.text, next(iter(span.chains)), span=span) for span in reading.spans]
    concepts = [] if found.wording.only_verdict else found.supports(max(top, CONCEPTS))
    names = [found.index.mentions.names[support.concept] for support in concepts]
    scores = np.array([support.score for support in concepts])
    agree = agreements([option.text for option in options], names)
    read_out = list((agree[:, :CONCEPTS] >= RIGHT_FROM) @ scores[:CONCEPTS])
    for name, support, repeated in zip(names, concepts, agree.sum(axis=0), strict=True):
        if not repeated:
            options.append(Option(name, support.facts, concept=support))
            read_out.append(support.score)
    words = _QuestionWords(found, context)
    rows = [
        _features(found, context, reading, option, score, words)
        for option, score in zip(options, read_out, strict=True)
    ]
    return options, np.array(rows, np.float64).reshape(len(options), len(CONFIDENCE_FEATURES))


def names_a_stranger(found: Found, context: Context) -> bool:
    """Whether the question is about something that the documents never name.

    That is a name none of whose words is in the index, or a flag that the facts read do not hold.
    """
    mentions, held = found.index.mentions, identifiers_in(context.text)
    return (
        any(
            all(mentions.lexicon.word(word).lemma not in mentions.terms for word in name)
            for name in found.wording.names
        )
        or not found.wording.identifiers <= held
    )


def asks_of_an_outsider(found: Found, context: Context, chain: tuple[int, ...]) -> bool:
    """Whether an answer's `chain` is about a neighbour of something that no document names.

    Then the question has an unknown word in a place where the chain has another, and where the
    facts read tell several things apart: "rats spread", beside "ticks spread" and "fleas spread".
    """
    mentions = found.index.mentions
    places = [
        second.lemma
        for first, second in pairwise(mentions.lexicon.split(found.question))
        if first.content and second.content and first.lemma not in mentions.terms
    ]

    def words_before(place: str, text: str) -> set[str]:
        pairs = pairwise(mentions.lexicon.split(text))
        return {first.lemma for first, second in pairs if first.content and second.lemma == place}

    cited = " | ".join(map(found.index.facts.indexed, chain))
    return any(
        words_before(place, cited) and len(words_before(place, context.text)) > 1
        for place in places
    )


class _QuestionWords:
    """The question's content words, each weighted by its rarity, and the facts that hold them."""

    def __init__(self, found: Found, context: Context) -> None:
        self._mentions = mentions = found.index.mentions
        self.lemmas = {
            word.lemma for word in mentions.lexicon.split(found.question) if word.content
        }
        named = {mentions.lexicon.word(word).lemma for name in found.wording.names for word in name}
        ordered = sorted(self.lemmas)
        self._terms = [mentions.terms.get(lemma, -1) for lemma in ordered]
        self.unknown = np.array(self._terms) < 0
        self.named = np.array([lemma in named for lemma in ordered], bool)
        self.rarity = np.array([found.index.bm25.rarity[t] if t >= 0 else 1 for t in self._terms])
        self.shares = self.rarity / (self.rarity.sum() + 1e-6)
        self._held: dict[tuple[int, ...], np.ndarray] = {}
        self.in_context = self.held_by(tuple(context.chains))

    def held_by(self, facts: tuple[int, ...]) -> np.ndarray:
        if facts not in self._held:
            terms = {term for fact in facts for term in self._mentions.tokens.row(fact).tolist()}
            self._held[facts] = np.array([term in terms for term in self._terms], bool)
        return self._held[facts]


def _features(
    found: Found,
    context: Context,
    reading: Reading,
    option: Option,
    read_out: float,
    words: _QuestionWords,
) -> list[float]:
    span, kinds = option.span, found.wording.kinds
    chance, kind = (span.chance, span.place.piece.kind) if span else (0.0, "")
    own = {word.lemma for word in found.index.mentions.lexicon.split(option.text) if word.content}
    held = words.held_by(option.chain)
    counted = "amount" in kinds or "time" in kinds
    affirms = (kind == "verdict") * (1 if option.text == "yes" else -1)
    denials = negations_in(found.index.facts.texts[option.chain[-1]]) if affirms else set()
    return [
        *(chance, _log(chance), _log(chance) - _log(1 - chance)),
        chance / (1 - reading.nothing + 1e-9),
        span.logit / 8 if span else -1,
        bool(span) and span is reading.spans[0],
        not span,
        _log(reading.nothing) - _log(1 - reading.nothing),
        reading.logit / 8,
        *(read_out, _log(read_out)),
        _log(context.chances.get(option.chain[-1], 0.0)),
        max(context.chances.values()),
        np.log(len(option.text.split())),
        len(own & words.lemmas) / max(len(own), 1),
        *(kind == "title", kind == "verdict"),
        counted and not (amount_in(option.text) or time_in(option.text)),
        len(option.chain) > 1,
        *(2 * words.shares @ held, 2 * words.shares @ words.in_context),
        2 * np.max(words.rarity * ~words.in_context, initial=0),
        min(np.sum(words.named & ~words.in_context), 2),
        *(3 * words.shares @ words.unknown, min(int(words.unknown.sum()), 2)),
        np.log(len(words.lemmas) + 1) - 1.5,
        *(affirms, affirms * 2 * words.shares @ held),
        2 * affirms * bool(denials and denials - negations_in(found.question)),
        *found.wording.flags,
        1,
    ]


def _log(chance: float) -> float:
    """From chances of 0 to 1 to features of about -2 to 0."""
    return float(np.log(max(chance, 0) + 1e-4)) / 4
