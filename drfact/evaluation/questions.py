"""Read questions in OpenCSR's JSONL."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from drfact.errors import DrFactError
from drfact.model.questions import check_question
from drfact.text.lines import as_id, field_name, read_records, require_text


@dataclass(frozen=True)
class Question:
    """`answers` are distinct concept names. `answer` is the wording that they came from."""

    id: str
    text: str
    answers: tuple[str, ...] = ()
    answer: str = ""


def read_questions(path: str | Path, *, labelled: bool = True) -> list[Question]:
    questions: dict[str, Question] = {}
    for number, record in read_records(Path(path)):
        where = f"{path}:{number}"

        def get(*names: str, record: dict[str, Any] = record) -> Any:
            return record.get(field_name(record, *names) or "")

        text = check_question(get("question"), f'{where}: "question"')
        given = as_id(get("_id", "id", "qid"), where) or str(number)
        if given in questions:
            raise DrFactError(f"{where}: the id {given!r} is used twice. Give each its own.")
        answers = _answers(get("all_answer_concepts", "answers"), where) if labelled else ()
        wording = get("answer")
        wording = wording if isinstance(wording, str) and labelled else ", ".join(answers)
        require_text(wording, where)
        questions[given] = Question(given, text, answers, wording)
    if not questions:
        raise DrFactError(f"Found no question in {path}. Expected one JSON object on each line.")
    return list(questions.values())


def _answers(value: Any, where: str) -> tuple[str, ...]:
    items = value if isinstance(value, list) else []
    names = [
        item.get("name") or item.get("kb_id") if isinstance(item, dict) else item for item in items
    ]
    if not names or not all(isinstance(name, str) and name.strip() for name in names):
        raise DrFactError(
            f'{where}: expected "all_answer_concepts" or "answers" to list at least one concept, '
            'such as ["otter"]. Add it, or use `drfact predict` for questions with no answers.'
        )
    return tuple(dict.fromkeys(str(name).strip() for name in names))


def set_name(path: str | Path) -> str:
    """`QASC/linked_dev.jsonl` is "QASC/linked_dev"."""
    path = Path(path).absolute()
    return f"{path.parent.name}/{path.name.removesuffix('.gz').removesuffix('.jsonl')}"
