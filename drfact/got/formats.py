"""Read multiple-choice problems from the files of AQuA-RAT, MathQA, ScienceQA and AI2's exams."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from glob import escape
from pathlib import Path
from typing import Any

from drfact.common.progress import log
from drfact.errors import DrFactError
from drfact.got.problems import LETTERS, Problem
from drfact.text.lines import parse_json, read_records, read_text

# An option's label, such as "A)". AQuA-RAT often repeats it.
_LABEL = re.compile(r"^\s*\(?([A-E])\s*\)(?:\s*\1\))*\s*")
_MATHQA_LABEL = re.compile(r"(?:^|,\s*)[a-e] \) ")
_SUBJECTS = {"natural science": "NAT", "social science": "SOC", "language science": "LAN"}


def read_problems(
    path: str | Path,
    *,
    split: str | None = None,
    captions: str | Path | None = None,
    images: str | Path | None = None,
    lectures: bool = False,
) -> list[Problem]:
    """Read a file of problems, recognising its format from its fields.

    The keyword arguments are for ScienceQA.

    Args:
        path: a JSON or JSONL file in one of the formats that docs/reasoner.md lists.
        split: the split to take, such as "train". It is required if the file has several.
        captions: ScienceQA's captions.json.
        images: the folder that holds SPLIT/ID/image.png. A problem whose image is missing goes
            without it, and a warning counts those.
        lectures: put each lecture before its solution in the rationale, as the paper does.

    Raises:
        DrFactError: if a file is malformed, has no problems, or needs another `split`.
    """
    records, problems, missing_images = list(_records(Path(path))), [], 0
    splits = sorted({str(record.get("split")) for _, _, record in records})
    if len(splits) > 1:
        if split not in splits:
            raise DrFactError(f"{path} has the splits {', '.join(splits)}. Choose one: --split.")
        records = [entry for entry in records if entry[2].get("split") == split]
    captioned = _captions(Path(captions)) if captions else {}
    if images and not Path(images).is_dir():
        raise DrFactError(f"{images} is not a folder. Unpack the images, and give their folder.")
    for where, key, record in records:
        try:
            problem = _problem(record, lectures)
            if record.get("image"):
                folder = Path(images or "") / str(record.get("split", "")) / key
                pattern = f"{escape(Path(record['image']).stem)}.*"
                image = min(folder.glob(pattern), default=None) if images else None
                missing_images += bool(images) and image is None
                problem = replace(problem, caption=captioned.get(key, ""), image=image)
        except DrFactError as error:
            raise DrFactError(f"{where}: {error}") from None
        except (KeyError, TypeError, AttributeError) as error:
            raise DrFactError(
                f"{where}: expected a problem of AQuA-RAT, MathQA, ScienceQA or an AI2 exam "
                f"({error!r}). The manual's page on the reasoner lists their fields."
            ) from None
        problems.append(replace(problem, id=str(record.get("id", key))))
    if missing_images:
        log.warning("%s lacks the images of %d problems, which go without.", images, missing_images)
    if not problems:
        raise DrFactError(f"{path} has no problems.")
    return problems


def _json(path: Path) -> Any:
    """Parse a whole file as JSON. A syntax error is returned, not raised, as it may be JSONL."""
    try:
        return parse_json(read_text(path), path)
    except json.JSONDecodeError as error:
        return error


def _captions(path: Path) -> dict[str, str]:
    whole = _json(path)
    if not isinstance(whole, dict) or not isinstance(whole.get("captions"), dict):
        raise DrFactError(f'{path}: expected JSON such as {{"captions": {{"1": "A forest."}}}}.')
    return dict(whole["captions"])


def _records(path: Path) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield each record's location for error messages, its key, and its fields in lower case.

    The content decides between JSON and JSONL, since AQuA-RAT's .json files are really JSONL.
    """
    whole = _json(path)
    if isinstance(whole, list):
        whole = {str(number): record for number, record in enumerate(whole, 1)}
    elif isinstance(whole, json.JSONDecodeError) and whole.msg != "Extra data" and whole.lineno > 1:
        raise DrFactError(f"{path}:{whole.lineno}: expected JSON ({whole.msg}).")
    if isinstance(whole, dict) and all(isinstance(record, dict) for record in whole.values()):
        found = ((f"{path}, problem {key}", key, record) for key, record in whole.items())
    else:
        found = ((f"{path}:{line}", str(line), record) for line, record in read_records(path))
    for where, key, record in found:
        yield where, key, {name.strip().lower(): value for name, value in record.items()}


def _answer_position(label: object, labels: Sequence[str]) -> int | None:
    """Return the position of the right option's label among `labels`, or None if there is none."""
    if label is None:
        return None
    if (wanted := str(label).strip().upper()) not in list(labels):
        raise DrFactError(
            f"expected the right option to be one of {', '.join(labels)}; found {label!r}."
        )
    return labels.index(wanted)


def _problem(record: dict[str, Any], lectures: bool) -> Problem:
    """Make a problem from a record of any of the supported formats."""
    question = record["problem"] if "problem" in record else record["question"]
    if isinstance(question, dict):
        labels = [str(choice["label"]).upper() for choice in question["choices"]]
        options = tuple(choice["text"] for choice in question["choices"])
        answer = _answer_position(record.get("answerkey"), labels)
        return Problem(question["stem"], options, answer=answer, rationale=record.get("fact1", ""))
    if "choices" in record:
        return _scienceqa_problem(record, lectures)
    listed = record["options"]
    if isinstance(listed, str):  # MathQA's options are one string, sometimes a printed list.
        listed = _MATHQA_LABEL.split(re.sub(r"^\['|'\]$|'(?=, ')|(?<=', )'", "", listed))[1:]
    options = tuple(_LABEL.sub("", option).strip() or "-" for option in listed)
    answer = _answer_position(record.get("correct"), LETTERS[: len(options)])
    rationale = record.get("rationale", "").strip('" ')
    return Problem(question, options, answer=answer, rationale=rationale)


def _scienceqa_problem(record: dict[str, Any], lectures: bool) -> Problem:
    """Make a problem from a ScienceQA record, with the categories that it is scored in."""
    hint, pictured = record.get("hint") or "", bool(record.get("image"))
    groups: list[object] = [_SUBJECTS.get(record.get("subject", ""))]
    groups += [hint and "TXT", pictured and "IMG", not (hint or pictured) and "NO"]
    if grade := re.search(r"\d+", record.get("grade", "")):
        groups.append("G1-6" if int(grade[0]) <= 6 else "G7-12")
    parts = record.get("lecture") if lectures else "", record.get("solution")
    choices, answer = record["choices"], record.get("answer")
    return Problem(
        record["question"],
        tuple(choices) if isinstance(choices, list) else choices,
        hint,
        answer=int(answer) if isinstance(answer, float) and answer.is_integer() else answer,
        rationale=" ".join(filter(None, parts)),
        groups=tuple(map(str, filter(None, groups))),
    )
