"""Turn multiple-choice exams into open-ended questions, in OpenCSR's format."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from drfact.common.progress import log
from drfact.errors import DrFactError
from drfact.layers.questions import check_question
from drfact.sources.corpus import read_vocabulary
from drfact.text.lines import as_id, read_records
from drfact.text.linker import Linker, Mention, concept_key
from drfact.text.words import BLANK, TOKEN, Lexicon

_LONG_ANSWER = 6  # An option of this many words or more keeps only one concept.
_NEEDS_OPTIONS = re.compile(r"\bexcept\W*$|\b(all|none|both) of (the above|these)\W*$", re.I)
_OF_THE_OPTIONS = re.compile(r"\b(which)(?: one)? of (?:the following|these)\b", re.I)


class Converter:
    """Turns a multiple-choice question and its right option into an open-ended question.

    The answers are the longest concepts that the option mentions. An option of six words or more
    keeps only its rarest concept, preferring those that the question does not mention. If one
    concept remains, the option is added to the question as a hint, with that concept blanked.

    Args:
        names: the names of the concepts, most frequent first.

    Example:
        >>> Converter(["tree", "shade"])("Which of these gives shade?", "a tall tree")
        ('What gives shade? ( a tall ___ )', ['tree'])
    """

    def __init__(self, names: Sequence[str]) -> None:
        self._names, self._lexicon = names, Lexicon.english()
        self._linker = Linker([concept_key(self._lexicon.split(n)) for n in names], verbs=True)

    def __call__(self, stem: str, answer: str) -> tuple[str, list[str]] | None:
        """Convert one question, given its text (`stem`) and its right option (`answer`).

        Returns:
            The new question and the names of its answers. None if the option mentions no concept,
            or the question makes no sense without its options, as with "all of the above".
        """
        mentions = self._longest_mentions(answer)
        if not mentions or _NEEDS_OPTIONS.search(stem) or _NEEDS_OPTIONS.search(answer):
            return None
        if len(answer.split()) >= _LONG_ANSWER:
            asked = {mention.concept for mention in self._linker.link(self._lexicon.split(stem))}
            mentions = [max(mentions, key=lambda m: (m.concept not in asked, m.concept))]
        question = re.sub(r"^Which\b", "What", _OF_THE_OPTIONS.sub(r"\1", stem))
        if len(mentions) == 1:
            tokens = list(TOKEN.finditer(answer))
            start, end = tokens[mentions[0].start].start(), tokens[mentions[0].end - 1].end()
            question += f" ( {answer[:start]}{BLANK}{answer[end:]} )"
        return question, list(dict.fromkeys(self._names[m.concept] for m in mentions))

    def _longest_mentions(self, text: str) -> list[Mention]:
        """Return the longest mentions that do not overlap, in the order of the text.

        Of two concepts that one phrase may mean, the more frequent is kept.
        """
        found = self._linker.link(self._lexicon.split(text))
        kept: list[Mention] = []
        for mention in sorted(found, key=lambda m: (m.start - m.end, m.concept)):
            if all(mention.end <= other.start or other.end <= mention.start for other in kept):
                kept.append(mention)
        return sorted(kept, key=lambda mention: mention.start)


def convert(exams: Sequence[str | Path], vocab: str | Path) -> list[dict[str, Any]]:
    """Convert multiple-choice exams into OpenCSR records, dropping what `Converter` cannot use.

    Args:
        exams: files in AI2's JSONL format, such as ARC's, with their answers.
        vocab: a file of concepts, one on each line, most frequent first.

    Returns:
        A record for each question, with `_id`, `question`, `answer` and `all_answer_concepts`.

    Raises:
        DrFactError: if a record is malformed, or no question could be converted.
    """
    converter, records, total = Converter(read_vocabulary(Path(vocab))), [], 0
    for path in exams:
        for number, record in read_records(Path(path)):
            total, where = total + 1, f"{path}:{number}"
            stem, answer = _stem_and_answer(record, where)
            if converted := converter(stem, answer):
                records.append(
                    {
                        "_id": as_id(record.get("id"), where) or str(total),
                        "question": converted[0],
                        "answer": answer,
                        "all_answer_concepts": [{"kb_id": c, "name": c} for c in converted[1]],
                    }
                )
    if not records:
        raise DrFactError(f"None of {total} question(s) has an answer with a concept of {vocab}.")
    log.info("Kept %d of %d. The rest need their options or have no concept.", len(records), total)
    return records


def _stem_and_answer(record: dict[str, Any], where: str) -> tuple[str, str]:
    try:
        question, key = record["question"], str(record["answerKey"])
        answer = {str(choice["label"]): choice["text"] for choice in question["choices"]}[key]
        stem = question["stem"]
    except KeyError, TypeError:
        raise DrFactError(
            f'{where}: expected "question" with "stem" and "choices", and an "answerKey" that is '
            'the "label" of one choice. Use the JSONL that AI2 publishes, with its answers.'
        ) from None
    return check_question(stem, f'{where}: "stem"'), check_question(answer, f"{where}: the answer")
