"""List the possible answers to a question, with the features that predict which are right.

The list holds both the spans that the transformer read and the concepts that the search's read-out
ranked. A learned scorer turns each answer's features into its chance of being right.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from drfact.reader.context import Context
from drfact.reader.found import Found
from drfact.reader.spans import Reading, Span, agreements
from drfact.reader.values import amount_in, time_in
from drfact.reader.wording import KINDS, identifiers_in, negations_in
from drfact.runtime.explain import Support
from drfact.text.overlap import RIGHT_FROM

CONCEPTS = 10  # How many of the read-out's best concepts always compete with the spans.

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
    """A possible answer, which has either a `span` or a `concept`.

    Attributes:
        text: the answer's words.
        chain: the rows of the facts that support it, first to last.
        span: where the transformer read the answer, if it did.
        concept: the read-out's support for the answer, if only the read-out gave it.
    """

    text: str
    chain: tuple[int, ...]
    span: Span | None = None
    concept: Support | None = None


def list_options(
    found: Found, context: Context, reading: Reading, top: int
) -> tuple[list[Option], np.ndarray]:
    """List the spans and concepts that may answer a question, and compute their features.

    A concept that shares a word with a span is left out. So are all concepts if only yes or no can
    answer the question.

    Args:
        found: what the search found for the question.
        context: the text that was read.
        reading: the spans that were read in it.
        top: how many of the read-out's concepts to consider. At least `CONCEPTS` are.

    Returns:
        The options, spans first, and their features as float64 (options, CONFIDENCE_FEATURES).
    """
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


def mentions_unknown_name(found: Found, context: Context) -> bool:
    """Tell whether the question names something that the documents never mention.

    That is a capitalised name none of whose words is in the index, or else a flag or a name with
    underscores that the context does not hold.
    """
    mentions, held = found.index.mentions, identifiers_in(context.text)
    return (
        any(
            all(mentions.lexicon.word(word).lemma not in mentions.terms for word in name)
            for name in found.wording.names
        )
        or not found.wording.identifiers <= held
    )


def answers_about_other_subject(found: Found, context: Context, chain: tuple[int, ...]) -> bool:
    """Tell whether the question is about an unknown thing, and the answer about a similar one.

    Say that the question has "rats spread", and no document has "rats". An answer from "ticks
    spread" is then about something else, if the context also has "fleas spread" and so shows that
    the word before "spread" tells several things apart.

    Args:
        found: what the search found for the question.
        context: the text that was read.
        chain: the rows of the facts that support the answer.
    """
    mentions = found.index.mentions
    words_after_unknown = [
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
        for place in words_after_unknown
    )


class _QuestionWords:
    """The question's content words, each weighted by its rarity.

    Every array has a value for each distinct word, in alphabetical order.

    Attributes:
        unknown: whether the index lacks the word.
        named: whether it is part of a capitalised name.
        shares: its share of the total `rarity` of the words.
        in_context: whether a fact of the context holds it.
    """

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
        """Return a mask of the question's words that any of these facts holds."""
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
    """Compute the features of one option, in the order of `CONFIDENCE_FEATURES`."""
    span, kinds = option.span, found.wording.kinds
    chance, kind = (span.chance, span.place.piece.kind) if span else (0.0, "")
    answer_lemmas = {
        word.lemma for word in found.index.mentions.lexicon.split(option.text) if word.content
    }
    held = words.held_by(option.chain)
    wants_number = "amount" in kinds or "time" in kinds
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
        len(answer_lemmas & words.lemmas) / max(len(answer_lemmas), 1),
        *(kind == "title", kind == "verdict"),
        wants_number and not (amount_in(option.text) or time_in(option.text)),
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
    """Rescale a chance between 0 and 1 logarithmically, to a feature between about -2 and 0."""
    return float(np.log(max(chance, 0) + 1e-4)) / 4
