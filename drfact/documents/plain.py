"""Parse plain text into blocks. Each line is one, unless it is part of a wrapped paragraph."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise

from drfact.documents.blocks import Block
from drfact.text.words import FUNCTION_WORDS

# Matches the punctuation that ends a sentence or a lead-in, with any closing quotes or brackets.
ENDS = re.compile(r"""[.!?:。！？]["'”’)\]]*$""")

_ITEM = re.compile(r"\s*(?:[-*•▪]|\d{1,3}[.)])\s+")
_STOP_INSIDE = re.compile(r"[a-z]{3}[.!?] +[A-Z]")
_NARROWEST_WRAP = 30  # Nobody wraps prose at fewer characters.
_USUAL_WRAP = 60  # Most people wrap it at more than this.


def plain_blocks(lines: Iterable[tuple[int, str]]) -> Iterator[Block]:
    """Yield the blocks of plain text, joining the lines that belong to one wrapped paragraph.

    Args:
        lines: The number and text of each line that is not blank. A gap in the numbers stands for a
            blank line, which ends a paragraph.
    """
    listing = False
    for _, group in groupby(enumerate(lines), lambda item: item[1][0] - item[0]):
        numbers, texts = zip(*((number, line.rstrip()) for _, (number, line) in group), strict=True)
        wraps = _wraps(texts)
        starts = [0, *(at for at, wrap in enumerate(wraps, 1) if not wrap), len(texts)]
        for start, end in pairwise(starts):
            text = "\n".join(texts[start:end])
            # The items or the indented code under a lead-in stay in its passage.
            opening = _ITEM.match(text) or re.match(r"\s+", text)
            bullet = opening[0] if opening and listing else ""
            yield Block(text[len(bullet) :], "lines", numbers[start], bullet=bullet)
            listing = bool(bullet) or text.endswith(":")


def _wraps(lines: tuple[str, ...]) -> list[bool]:
    """Return, for each break between these lines, whether it only wraps a paragraph."""
    width, pairs = max(map(len, lines)), list(pairwise(lines))
    ends = [bool(ENDS.search(line[-9:])) for line in lines]
    is_prose = any(ends)
    # All lines are full, and only the last ends a sentence.
    ends_once = ends[-1] and sum(ends) == 1 and min(map(len, lines[:-1]), default=0) > 0.8 * width

    def is_full(line: str, following: str) -> bool:
        """Return whether the next line's first word would hardly have fitted on this one."""
        return len(line) + 1 + len(following.split()[0]) > max(0.8 * width, _NARROWEST_WRAP)

    def is_midway(line: str, following: str) -> bool:
        """Return whether the words themselves show that the sentence goes on in the next line."""
        if ENDS.search(line) or len(line) < _NARROWEST_WRAP // 2 or _ITEM.match(following):
            return False
        goes_on = following.lstrip()[0].islower() and not lines[0].lstrip()[0].islower()
        open_ended = line.endswith((",", ";", "-")) or line.split()[-1] in FUNCTION_WORDS
        last_words = len(following.split()) == 1 and ENDS.search(following)
        has_one_stop = len(line) >= _USUAL_WRAP and len(lines) > 2 and ends_once
        shown = open_ended or last_words or has_one_stop or _STOP_INSIDE.search(line)
        long = len(line) >= _NARROWEST_WRAP or is_full(line, following)
        return bool(long and is_prose and (goes_on or (shown and is_full(line, following))))

    midway = (
        [is_midway(*pair) for pair in pairs] if width > _NARROWEST_WRAP else [False] * len(pairs)
    )
    wrapped = any(midway)
    return [
        sure or (wrapped and is_full(*pair) and not _ITEM.match(pair[1]))
        for sure, pair in zip(midway, pairs, strict=True)
    ]
