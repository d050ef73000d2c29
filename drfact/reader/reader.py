"""Read what the search found, and give answers with the chance that each is right."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Encoding

from drfact.backends.onnx_runtime import NARROW_WEIGHT, Arrays, ExportedStage
from drfact.encoding.encoder import Encoder
from drfact.encoding.tokens import pad
from drfact.reader.comparison import Comparison, find_comparison
from drfact.reader.confidence import (
    CONFIDENCE_FEATURES,
    Option,
    answers_about_other_subject,
    list_options,
    mentions_unknown_name,
)
from drfact.reader.context import VERDICTS, Context, choose_context
from drfact.reader.facts import candidate_facts
from drfact.reader.found import Found
from drfact.reader.published import REVISION, published_checkpoint
from drfact.reader.saved import ReaderWeights
from drfact.reader.spans import Span, fixed_tokens, read_spans, token_pieces
from drfact.reader.steps import passage_with_steps
from drfact.reader.verdicts import Scores, judged
from drfact.results import Answer, Chain
from drfact.storage.files import digest, file_digest
from drfact.text.words import TOKEN

MIN_SCORE = 0.35  # The default threshold, chosen on held-out questions.
GUESS = 0.1  # The most that an answer scores if it must not be given by default.
SURE_VERDICT = 0.6  # A yes or a no that scores less is as good as the toss of a coin.

_THREADS = 4

Search = Callable[[list[str]], list[Found]]


@dataclass(frozen=True)
class Weighed:
    """A question's options in no order, their features, and whether any answer is a mere guess."""

    options: list[Option]
    features: np.ndarray
    is_guess: bool


class Reader:
    """The published transformer in int8, with what `weights` has learned. Threads may share one."""

    def __init__(self, weights: ReaderWeights) -> None:
        self.weights, self.checkpoint = weights, published_checkpoint()
        code = file_digest(Path(__file__).with_name("network.py"))
        key = digest(REVISION, weights.adapter_key, code)
        self._stage = ExportedStage(key, self._export, _THREADS, narrow=True)

    @cached_property
    def _tokenizer(self) -> Encoder:
        return Encoder(self.checkpoint, REVISION)

    def _export(self, example: Arrays) -> Any:
        from drfact.backends.onnx_export import export, quantise
        from drfact.reader.network import SpanNetwork

        network = SpanNetwork(self.checkpoint, self.weights.adapter)
        return quantise(export(network, network.weights, example), NARROW_WEIGHT)

    def warm(self) -> None:
        """Export the transformer now, if the cache lacks it."""
        self._stage(**pad([[0, 2]]), fixed=np.zeros((1, 2), np.float32))

    def answer(
        self, questions: list[str], search: Search, top: int, *, gpu: bool = False
    ) -> list[tuple[list[Answer], Found]]:
        """Answer questions. One that compares two things is first tried as a question about each.

        Args:
            questions: their texts.
            search: finds chains for a list of texts.
            top: the most answers to give for each, whatever their scores.
            gpu: read all the texts in batches on the device, and not one by one on the CPU.

        Returns:
            For each question, its answers and a search from which they came.
        """

        def read(texts: list[str], top: int) -> Iterator[tuple[Found, Weighed]]:
            searches = search(texts) if texts else []
            return zip(searches, self.weigh(searches, top, gpu=gpu), strict=True)

        comparisons = {n: own for n, q in enumerate(questions) if (own := find_comparison(q))}
        parts, results = read([q for own in comparisons.values() for q in own.questions], 1), {}
        for number, comparison in comparisons.items():
            sides = list(islice(parts, len(comparison.questions)))
            if answer := self._compared(comparison, sides):
                results[number] = [answer], sides[0][0]
        others = [number for number in range(len(questions)) if number not in results]
        for number, side in zip(others, read([questions[n] for n in others], top), strict=True):
            results[number] = self._answers(*side, top, number in comparisons), side[0]
        return [results[number] for number in range(len(questions))]

    def context(self, found: Found) -> tuple[Context, Encoding] | None:
        """What is read for a question, and the tokens of both. None if nothing was found."""
        if not (candidates := candidate_facts(found)):
            return None
        context = choose_context(found, candidates, self.weights.selector)
        (encoding,) = self._tokenizer.tokenise_pairs([(_respelt(found, context), context.text)])
        return context, encoding

    def scores(self, context: Context, encoding: Encoding) -> Scores:
        """Run the transformer on one text, on the CPU."""
        found = self._stage(**_inputs([(context, encoding)]))
        return _scores(found, 0, len(encoding))

    def _scores_on_gpu(self, texts: list[tuple[Context, Encoding]]) -> list[Scores]:
        found = {
            row: _scores(batch, place, len(texts[row][1]))
            for rows, batch in (self._on_gpu(_inputs(texts)) if texts else ())
            for place, row in enumerate(rows.tolist())
        }
        return [found[row] for row in range(len(texts))]

    @cached_property
    def _on_gpu(self) -> Any:
        from drfact.encoding.on_gpu import CompiledTransformer
        from drfact.reader.network import SpanNetwork

        network = SpanNetwork(self.checkpoint, self.weights.adapter)
        network.transformer.use_mixed_precision(True)
        return CompiledTransformer(network)

    def weigh(self, searches: list[Found], top: int, *, gpu: bool = False) -> list[Weighed]:
        """Read what each search found, and list the spans beside the read-out's `top` concepts."""
        laid_out = list(map(self.context, searches))
        texts = [text for text in laid_out if text]
        scores = iter(self._scores_on_gpu(texts) if gpu else [self.scores(*t) for t in texts])
        nothing = Weighed([], np.zeros((0, len(CONFIDENCE_FEATURES))), True)
        return [
            self._weighed(found, *text, next(scores), top) if text else nothing
            for found, text in zip(searches, laid_out, strict=True)
        ]

    def _weighed(
        self, found: Found, context: Context, encoding: Encoding, scores: Scores, top: int
    ) -> Weighed:
        logits = scores.logits
        if "verdict" in found.wording.kinds:
            logits = judged(context, token_pieces(context, encoding), scores, self.weights.judge)
        reading = read_spans(context, encoding, logits, found.wording.only_verdict)
        options, features = list_options(found, context, reading, top)
        if "steps" in found.wording.kinds:
            options = [
                replace(option, text=passage_with_steps(found, option.chain[-1]))
                if option.span
                else option
                for option in options
            ]
        likeliest = options[0].chain if options else ()
        is_guess = mentions_unknown_name(found, context) or answers_about_other_subject(
            found, context, likeliest
        )
        return Weighed(options, features, is_guess)

    def _ranked(self, weighed: Weighed, is_guess: bool) -> list[tuple[Option, float]]:
        """Distinct options, best first, each with the chance that it is right."""
        log_odds = self.weights.confidence(weighed.features, CONFIDENCE_FEATURES)
        chances = np.exp(-np.logaddexp(0, -log_odds)) * (
            GUESS if is_guess or weighed.is_guess else 1
        )
        ranked: dict[str, tuple[Option, float]] = {}
        for at in np.argsort(-chances, kind="stable").tolist():
            ranked.setdefault(weighed.options[at].text, (weighed.options[at], float(chances[at])))
        options = list(ranked.values())
        if options and options[0][0].text in VERDICTS and options[0][1] < SURE_VERDICT:
            return [(option, GUESS * chance) for option, chance in options]
        return options

    def _answers(self, found: Found, weighed: Weighed, top: int, is_guess: bool) -> list[Answer]:
        ranked = self._ranked(weighed, is_guess)[:top]
        concepts = iter(found.answers([option.concept for option, _ in ranked if option.concept]))
        return [
            _read(found, option.text, option.span, chance)
            if option.span
            else replace(next(concepts), score=chance)
            for option, chance in ranked
        ]

    def _compared(
        self, comparison: Comparison, sides: list[tuple[Found, Weighed]]
    ) -> Answer | None:
        """The outcome with the facts behind both values, or None if it cannot be worked out."""
        values = []
        for name, (found, weighed) in zip(comparison.options, sides, strict=True):
            usable = (
                (option, chance)
                for option, chance in self._ranked(weighed, is_guess=False)
                if option.span
                and comparison.is_value(option.text)
                and _is_about(found, option, name)
            )
            if not (value := next(usable, None)):
                return None
            values.append(value)
        (first, ours), (second, theirs) = values
        if (outcome := comparison.outcome(first.text, second.text)) is None:
            return None
        chain = sides[0][0].steps(first.chain) + sides[1][0].steps(second.chain)
        # A value that is a little off seldom changes the outcome, which the root allows for.
        return Answer(outcome, min(ours, theirs) ** 0.5, chain, 1.0)


def _inputs(texts: list[tuple[Context, Encoding]]) -> Arrays:
    """Pad texts into the inputs of `SpanNetwork`."""
    inputs = pad([encoding.ids for _, encoding in texts])
    fixed = np.zeros_like(inputs["attend"])
    for row, (context, encoding) in enumerate(texts):
        fixed[row, : len(encoding)] = fixed_tokens(context, token_pieces(context, encoding))
    return inputs | {"fixed": fixed}


def _scores(found: Arrays, row: int, tokens: int) -> Scores:
    """Take one text's scores out of the outputs of `SpanNetwork`."""
    count = int(found["read"][row].sum())
    kept, logits = found["kept"][row, :count], np.full((tokens, 2), -np.inf, np.float32)
    logits[kept] = found["logits"][row, :count]
    return Scores(logits, kept, found["states"][row, :count])


def _respelt(found: Found, context: Context) -> str:
    """The question with the accents that the facts have. The transformer cannot match "Lodz"."""
    word_of, words = found.index.mentions.lexicon.word, TOKEN.findall(context.text)
    accented = {
        word_of(word).plain: word for word in words if not word.isascii() and word.isalpha()
    }

    def respell(typed: str) -> str:
        return typed if typed in words else accented.get(word_of(typed).plain, typed)

    return (
        TOKEN.sub(lambda match: respell(match[0]), found.question) if accented else found.question
    )


def _read(found: Found, text: str, span: Span, chance: float) -> Answer:
    first, *others = (
        Chain(found.steps(chain), min(part / (span.chance or 1), 1.0))
        for chain, part in list(span.chains.items())[: found.chains]
    )
    bounds = (span.place.start, span.place.end) if span.place.piece.kind == "text" else ()
    if bounds and text == span.text:  # Code keeps its lines, and prose is not wrapped.
        fact = found.index.facts[span.place.piece.fact]
        text = fact.text[slice(*bounds)] if fact.form == "code" else " ".join(text.split())
    return Answer(text, chance, first.chain, first.share, tuple(others), *bounds)


def _is_about(found: Found, option: Option, name: str) -> bool:
    """Whether the value's chain holds most words of the name, so that it is not a neighbour's."""
    mentions = found.index.mentions
    held = {term for fact in option.chain for term in mentions.tokens.row(fact).tolist()}
    terms = [mentions.terms.get(w.lemma, -1) for w in mentions.lexicon.split(name) if w.content]
    weights = [found.index.bm25.rarity[term] if term >= 0 else 1.0 for term in terms]
    return sum(w for w, term in zip(weights, terms, strict=True) if term in held) > 0.55 * sum(
        weights
    )
