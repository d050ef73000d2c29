"""Read a folder of other projects' test documents, and check the words against other libraries'.

Prints a table, and writes each file's outcome as JSONL.
"""

import argparse
import email.policy
import json
import logging
import re
import time
import unicodedata
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import lxml.html
import openpyxl
import pptx
import pypandoc
import pypdfium2

from drfact import DrFactError
from drfact.sources.corpus import read_corpus

PANDOC = {".md": "gfm", ".adoc": "asciidoc", ".asciidoc": "asciidoc", ".htm": "html"} | {
    f".{kind}": kind for kind in ("docx", "odt", "rtf", "epub", "rst", "ipynb", "html")
}
KINDS = (*PANDOC, ".pdf", ".pptx", ".xlsx", ".eml", ".txt", ".csv", ".tsv")
OUTCOMES = (
    "whole",
    "under 2% lost",
    "more lost",
    "lost, and said so",
    "refused",
    "no text",
    "crash",
)


def pdf_pages(path: Path) -> list[str]:
    pages = (page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(path))
    return [re.sub("[\0\x02\ufffe]", "", text) for text in pages]


def shown_text(page: str) -> str:
    root = lxml.html.fromstring(
        f"<div>{re.sub(r'(?=<(?:br|/?p|li|t[dh]|div)\\b)', ' ', page)}</div>"
    )
    for unseen in root.xpath("//script | //style | //del | //annotation"):
        unseen.drop_tree()
    return root.text_content()


def their_text(path: Path) -> str:
    if path.suffix in PANDOC:
        options = ["--sandbox", "--quiet", "--mathml"]
        return shown_text(pypandoc.convert_file(path, "html", PANDOC[path.suffix], options))
    if path.suffix == ".pdf":
        return " ".join(pdf_pages(path))
    if path.suffix == ".pptx":
        shapes = (shape for slide in pptx.Presentation(path).slides for shape in slide.shapes)
        return " ".join(shape.text_frame.text for shape in shapes if shape.has_text_frame)
    if path.suffix == ".xlsx":
        sheets = openpyxl.load_workbook(path, read_only=True, data_only=True).worksheets
        rows = (row for sheet in sheets if sheet.sheet_state == "visible" for row in sheet.values)
        return " ".join(cell for row in rows for cell in row if isinstance(cell, str))
    if path.suffix == ".eml":
        body = email.message_from_bytes(path.read_bytes(), policy=email.policy.default).get_body()
        return shown_text(body.get_content())
    return path.read_text(encoding="utf-8")


def words_of(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]{4,}", unicodedata.normalize("NFKC", text).casefold()))


def running_lines(path: Path) -> set[str]:
    """Those that open or close over half the pages of a PDF of four or more, without digits."""
    pages = [re.sub(r"\d", "", text).strip().splitlines() for text in pdf_pages(path)]
    counts = Counter(line.strip() for page in pages for line in {*page[:1], *page[-1:]})
    return {line for line, n in counts.items() if 2 * n > len(pages) >= 4 and len(line) > 8}


class Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.said: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.said.append(record.getMessage())


def outcome_of(path: Path, theirs: set[str]) -> dict:
    """A word counts as read if it stands anywhere in a fact, its title, its id or its metadata."""
    logging.getLogger("drfact").handlers = [warnings := Warnings()]
    start = time.process_time()
    try:
        facts = [fact for own in read_corpus(path).facts.values() for fact in own]
    except DrFactError as error:
        return {"outcome": "refused" if theirs else "no text", "said": [str(error)]}
    except Exception as error:
        return {"outcome": "crash", "said": [repr(error)]}
    record = {"seconds": time.process_time() - start, "facts": len(facts), "said": warnings.said}
    labels = {f"{fact.title} {fact.metadata}" for fact in facts}
    ours = unicodedata.normalize("NFKC", " ".join([*labels, *(f.gap + f.text for f in facts)]))
    joined = re.sub(r"\W", "", ours).casefold()
    lost = sorted(word for word in theirs - words_of(ours) if word not in joined)
    outcome = "whole" if not lost else OUTCOMES[1 + (len(lost) >= 0.02 * len(theirs))]
    if lost and any("read" in said or "no text" in said for said in warnings.said):
        outcome = "lost, and said so" if facts else "refused"
    if path.suffix == ".pdf" and (running := running_lines(path)):
        texts = [re.sub(r"\d", "", fact.text) for fact in facts]
        record["headers"] = any(sum(t.strip() == line for t in texts) > 2 for line in running)
    outcome = outcome if facts or theirs else "no text"
    return record | {"outcome": outcome, "lost": lost[:12], "of": len(theirs)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", required=True, type=Path, help="a JSONL file")
    options = parser.parse_args()
    logging.getLogger("drfact").propagate = False
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    with options.out.open("w") as out:
        for path in sorted(p for p in options.folder.rglob("*") if p.suffix in KINDS):
            if not (cached := path.with_name(f".{path.name}.words")).exists():
                cached.touch()
                with suppress(Exception):  # Then there is nothing to check against.
                    cached.write_text(" ".join(words_of(their_text(path))))
            record = outcome_of(path, set(cached.read_text().split()))
            print(
                json.dumps({"file": str(path)} | record, ensure_ascii=False), file=out, flush=True
            )
            for kind in (path.suffix, "all"):
                counts[kind].update([record["outcome"], f"headers {record.get('headers')}"])
    print("| |", " | ".join(OUTCOMES), "|\n|---|" + "---:|" * len(OUTCOMES))
    for kind, own in sorted(counts.items()):
        print(f"| {kind} |", " | ".join(str(own[outcome]) for outcome in OUTCOMES), "|")
    kept, dropped = counts["all"]["headers True"], counts["all"]["headers False"]
    print(f"\nPDFs with running headers: {kept + dropped}. Of those, {kept} index them.")


if __name__ == "__main__":
    main()
