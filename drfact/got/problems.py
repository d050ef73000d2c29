"""The multiple-choice problem that the reasoner takes as input."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase

from drfact.errors import DrFactError
from drfact.layers.questions import check_question
from drfact.text.lines import require_text

LETTERS = ascii_uppercase
MAX_CONTEXT = 100_000


@dataclass(frozen=True)
class Problem:
    """A multiple-choice question with 1 to 26 options.

    Attributes:
        context: a passage to answer from.
        facts: further sentences to answer from, such as those retrieved from an index.
        caption: what the image shows. It is read as text, whether or not there is an `image`.
        image: the path of an image that goes with the question.
        answer: the position of the right option, counted from 0, if it is known.
        rationale: a worked solution, if one is known. Only training and scoring read it.
        groups: the categories that the problem is scored in, such as ScienceQA's "NAT".

    Raises:
        DrFactError: if a field is invalid, or the context, facts, caption and rationale together
            have more than `MAX_CONTEXT` characters.
    """

    question: str
    options: Sequence[str]
    context: str = ""
    facts: tuple[str, ...] = ()
    caption: str = ""
    image: Path | None = None
    answer: int | None = None
    rationale: str = ""
    id: str = ""
    groups: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_question(self.question)
        if isinstance(self.options, str) or not 1 <= len(self.options) <= len(LETTERS):
            raise DrFactError(f"Expected a list of 1 to {len(LETTERS)} options.")
        for letter, option in zip(LETTERS, self.options, strict=False):
            check_question(option, f"option {letter}")
        texts = [self.context, *self.facts, self.caption, self.rationale]
        if not all(isinstance(text, str) for text in texts) or sum(map(len, texts)) > MAX_CONTEXT:
            raise DrFactError(
                f"Expected at most {MAX_CONTEXT:,} characters of context, facts and rationale."
            )
        require_text("".join(texts), "the context")
        if self.answer is not None and (
            type(self.answer) is not int or not 0 <= self.answer < len(self.options)
        ):
            raise DrFactError(
                f"Expected the answer to be a number from 0 to {len(self.options) - 1}; "
                f"found {self.answer!r}."
            )
