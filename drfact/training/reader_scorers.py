"""Train the reader's three small scorers, and make the labelled data for each.

The selector chooses the facts to read, the judge decides between yes and no, and the confidence
estimates the chance that an answer is right.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import special

from drfact.common.progress import progress
from drfact.compute.cores import parallel_map
from drfact.evaluation.answers import is_right
from drfact.index.arrays import splits_of
from drfact.reader.confidence import CONCEPTS, CONFIDENCE_FEATURES
from drfact.reader.facts import SELECTION_FEATURES, candidate_facts
from drfact.reader.reader import Reader
from drfact.reader.scorer import FeatureScorer
from drfact.reader.spans import token_pieces
from drfact.reader.verdicts import VERDICT_FEATURES, settling_fact, verdict_features
from drfact.training.lessons import Lesson

# One question's candidates or options: their features (rows, features), and a mask (rows,) of
# those that are right.
Labelled = tuple[np.ndarray, np.ndarray]


def labelled_facts(lessons: Sequence[Lesson]) -> list[Labelled]:
    """Label each question's candidate facts as right or wrong, to train the selector.

    A fact is right if its text spells the answer or, failing any such fact, if its title does. A
    question that wants yes, no or a choice needs all of its gold passages, so it gives one example
    for each. Examples with no right fact are left out.
    """

    def label(lesson: Lesson) -> list[Labelled]:
        found = lesson.search()
        if not (candidates := candidate_facts(found)):
            return []
        facts, rows = found.index.facts, candidates.rows
        if lesson.gold and (lesson.verdict or "choice" in found.wording.kinds):
            masks = [[row in gold for row in rows] for gold in lesson.gold]
        else:
            spelt = (
                [bool(lesson.places_in(column[r], r)) for r in rows]
                for column in (facts.texts, facts.titles)
            )
            masks = [next(filter(any, spelt), [])]
        return [(candidates.features, np.array(mask)) for mask in masks if any(mask)]

    answered = [lesson for lesson in lessons if lesson.answers]
    return _flat(map(label, progress(answered, "searching", "questions")))


def fit_selector(start: FeatureScorer, labelled: Sequence[Labelled]) -> FeatureScorer:
    """Train the selector, from `start`, to favour any right fact among a question's candidates."""
    if not labelled:
        return start
    features, right = map(np.concatenate, zip(*labelled, strict=True))
    sizes = np.array([len(mask) for _, mask in labelled])
    firsts = splits_of(sizes)[:-1]

    def loss(scores: np.ndarray) -> tuple[float, np.ndarray]:
        weights = np.exp(
            scores - np.repeat(np.maximum.reduceat(scores, firsts), sizes), dtype=float
        )
        on_all, on_right = (np.add.reduceat(w, firsts) + 1e-200 for w in (weights, weights * right))
        slope = weights / np.repeat(on_all, sizes) - weights * right / np.repeat(on_right, sizes)
        return float(np.sum(np.log(on_all / on_right))), slope

    return start.fitted(features, SELECTION_FEATURES, loss, stiffness=2.0, steps=150)


def labelled_options(reader: Reader, lessons: Sequence[Lesson]) -> list[Labelled]:
    """Label the reader's possible answers to each question, to train the confidence.

    A question is left out if it has no option, or if the reader treats any answer as a guess.
    """

    def label(lesson: Lesson) -> list[Labelled]:
        (weighed,) = reader.weigh([lesson.search()], CONCEPTS)
        right = [is_right(lesson.text, option.text, lesson.answers) for option in weighed.options]
        return [(weighed.features, np.array(right, bool))] if right and not weighed.is_guess else []

    return _flat(progress(parallel_map(label, lessons), "reading", "questions", total=len(lessons)))


def fit_confidence(start: FeatureScorer, labelled: Sequence[Labelled]) -> FeatureScorer:
    """Train the confidence, from `start`, to predict whether an option is right.

    This is logistic regression, so its score is the log-odds of being right.
    """
    return _fit_logistic(start, labelled, CONFIDENCE_FEATURES)


def labelled_verdicts(reader: Reader, lessons: Sequence[Lesson]) -> list[Labelled]:
    """Make an example for the judge from each yes-or-no question, labelled true for yes.

    A question is left out if it has gold facts, and the reader marks some other as settling it.
    """

    def label(lesson: Lesson) -> list[Labelled]:
        if not (laid_out := reader.context(lesson.search())):
            return []
        context, pieces, scores = laid_out[0], token_pieces(*laid_out), reader.scores(*laid_out)
        fact = settling_fact(context, pieces, scores.logits)
        if lesson.gold and not any(fact in rows for rows in lesson.gold):
            return []
        features = verdict_features(context, pieces, scores)
        return [(features[None], np.array([lesson.verdict == "yes"]))]

    yes_or_no = [lesson for lesson in lessons if lesson.verdict]
    return _flat(
        progress(parallel_map(label, yes_or_no), "judging", "questions", total=len(yes_or_no))
    )


def fit_judge(start: FeatureScorer, labelled: Sequence[Labelled]) -> FeatureScorer:
    """Train the judge, from `start`, to give the log-odds of yes against no."""
    return _fit_logistic(start, labelled, VERDICT_FEATURES)


def _fit_logistic(
    start: FeatureScorer, labelled: Sequence[Labelled], names: Sequence[str]
) -> FeatureScorer:
    """Fit a scorer by logistic regression, or return `start` if there are no examples."""
    if not labelled:
        return start
    features, right = map(np.concatenate, zip(*labelled, strict=True))

    def loss(scores: np.ndarray) -> tuple[float, np.ndarray]:
        slope = special.expit(scores) - right
        return float(np.sum(np.logaddexp(0, scores) - scores * right)), slope

    return start.fitted(features, names, loss, stiffness=2.0, steps=300)


def _flat(groups: Iterable[list[Labelled]]) -> list[Labelled]:
    return [item for group in groups for item in group]
