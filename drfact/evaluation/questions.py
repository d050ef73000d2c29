"""Read questions: OpenCSR's JSONL, or a table of questions and answers in plain words."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from drfact.errors import DrFactError
from drfact.index.mentions import Mentions
from drfact.layers.questions import check_question
from drfact.text.lines import as_id, field_name, require_text
from drfact.text.linker import with_nesting
from drfact.text.records import read_any_records

_QUESTION_FIELDS = ("question", "query", "text")


@dataclass(frozen=True)
class Question:
    """A question from a file, with its right answers if they are known.

    A labelled question with neither `answers` nor `answer` is unanswerable: the documents do not
    hold its answer.

    Attributes:
        answers: distinct concepts or spellings, any of which is right, if the file lists them.
        answer: the answer in plain words.
        gold: the ids of the passages or facts needed to answer it, if the file lists them.
    """

    id: str
    text: str
    answers: tuple[str, ...] = ()
    answer: str = ""
    gold: tuple[str, ...] = ()

    @property
    def spellings(self) -> tuple[str, ...]:
        """The texts that count as right: `answers` if there are any, and otherwise `answer`."""
        return self.answers or (self.answer,) * bool(self.answer)

    def concepts(self, mentions: Mentions) -> list[int | None]:
        """Return the numbers of the right concepts in an index, with None for each that it lacks.

        An `answer` that is not itself a concept stands for the longest concepts within it. Those
        that the question also mentions are left out, unless that would leave none.
        """
        if not self.spellings:
            return []
        found = [mentions.find(name) for name in self.answers or [self.answer]]
        if self.answers or found != [None]:
            return found
        linked = mentions.linker.link(mentions.lexicon.split(self.answer))
        longest = dict.fromkeys(m.concept for m, inside in with_nesting(linked) if not inside)
        asked = mentions.linked(self.text)
        return [*(c for c in longest if c not in asked)] or [*longest] or [None]


def read_questions(path: str | Path, *, labelled: bool = True) -> list[Question]:
    """Read a file of questions, whose fields are described in docs/evaluation.md.

    Args:
        path: a JSONL, JSON, CSV, TSV or Parquet file.
        labelled: require each question to have an answer, or `"answers": []` to say that there is
            none. If false, answers are ignored.

    Raises:
        DrFactError: if a record is malformed, an id is used twice, or there are no questions.
    """
    questions: dict[str, Question] = {}
    for number, record in read_any_records(Path(path), _QUESTION_FIELDS):
        where = f"{path}:{number}"

        def get(*names: str, record: dict[str, Any] = record) -> Any:
            return record.get(field_name(record, *names) or "")

        text = check_question(get(*_QUESTION_FIELDS), f'{where}: "question"')
        qid = as_id(get("_id", "id", "qid"), where) or str(number)
        if qid in questions:
            raise DrFactError(f"{where}: the id {qid!r} is used twice. Give each its own.")
        names, wording = get("all_answer_concepts", "answers"), get("answer")
        if not isinstance(names, list):
            names, wording = wording if isinstance(wording, list) else None, names or wording
        wording = str(wording).strip() if type(wording) in (str, int, float) and labelled else ""
        listed = names or (names is None and not wording)  # An empty list says there is no answer.
        answers = _answers(names, where) if labelled and listed else ()
        require_text(wording, where)
        gold = tuple(map(str, gold)) if isinstance(gold := get("gold"), list) else ()
        questions[qid] = Question(qid, text, answers, wording or ", ".join(answers), gold)
    if not questions:
        raise DrFactError(f'Found no question in {path}. Expected records with a "question".')
    return list(questions.values())


def _answers(value: Any, where: str) -> tuple[str, ...]:
    """Return the distinct names in a list of strings, or of OpenCSR's concept objects."""
    items = value if isinstance(value, list) else []
    names = [
        item.get("name") or item.get("kb_id") if isinstance(item, dict) else item for item in items
    ]
    if not names or not all(isinstance(name, str) and name.strip() for name in names):
        raise DrFactError(
            f'{where}: expected "all_answer_concepts" or "answers" to list at least one concept, '
            'such as ["otter"], or an "answer" in words. Add it, write "answers": [] if the '
            "documents do not say, or use `drfact predict`."
        )
    return tuple(dict.fromkeys(str(name).strip() for name in names))


def set_name(path: str | Path) -> str:
    """Name a question set after its folder and file, without `.jsonl` or `.gz`.

    Example:
        >>> set_name("data/QASC/linked_dev.jsonl")
        'QASC/linked_dev'
    """
    path = Path(path).absolute()
    return f"{path.parent.name}/{path.name.removesuffix('.gz').removesuffix('.jsonl')}"
