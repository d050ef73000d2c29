"""Parse an e-mail into blocks."""

import email
import email.policy
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from w3lib.encoding import resolve_encoding

from drfact.common.progress import log
from drfact.documents.blocks import TITLE, Block, numbered
from drfact.documents.html import is_hidden, parsed_html, tree_blocks
from drfact.documents.plain import plain_blocks
from drfact.errors import DrFactError
from drfact.text.delimited import row_text
from drfact.text.lines import encoding_of, read_bytes

_HEADERS = ("From", "To", "Cc", "Date")


def mail_blocks(path: Path) -> Iterator[Block]:
    """Yield the blocks of an .eml file: its subject as the title, its main headers, and its body.

    The subject and those headers are also its metadata. Attachments are not read, and a warning
    names them.

    Raises:
        DrFactError: If the message is encrypted.
    """
    data = read_bytes(path).removeprefix(b"\xef\xbb\xbf").lstrip()
    message = email.message_from_bytes(data, policy=email.policy.default)
    if message.get_content_subtype() in ("encrypted", "pkcs7-mime", "x-pkcs7-mime"):
        raise DrFactError(f"{path} is encrypted. Save a copy that is not.")
    headers = {name: str(message[name]) for name in ("Subject", *_HEADERS) if message[name]}
    metadata = {name.lower(): value for name, value in headers.items()}
    yield Block(headers.pop("Subject", ""), level=TITLE, metadata=metadata)
    attached: list[str] = []
    yield from numbered([Block(row_text(headers.items()), "row"), *_body(message, path, attached)])
    if attached:
        log.warning(
            "%s: its attachments are not read: %s. Save them as files.", path, ", ".join(attached)
        )


def _body(part: Any, path: Path, attached: list[str]) -> Iterator[Block]:
    """Yield the blocks that a mail program shows, and add other parts' names to `attached`."""
    if part.is_multipart():
        parts = part.get_payload()
        if part.get_content_subtype() == "alternative":  # The last version is the richest.
            shown = [p for p in parts if p.is_multipart() or p.get_content_subtype() == "html"]
            parts = (shown or parts)[-1:]
        for inner in parts:
            yield from _body(inner, path, attached)
    elif part.is_attachment() or part.get_content_maintype() != "text":
        attached.append(part.get_filename() or part.get_content_type())
    else:
        data = part.get_payload(decode=True)
        stated = resolve_encoding(part.get_content_charset() or "")
        text = data.decode(stated or encoding_of(data, path), "replace")
        if str(part.get_param("format")).lower() == "flowed":
            text = re.sub(r" \r?\n", "" if part.get_param("delsp") == "yes" else " ", text)
        if part.get_content_subtype() != "html":
            yield from plain_blocks(
                pair for pair in enumerate(text.splitlines()) if pair[1].strip()
            )
            return
        root = parsed_html(text, path)
        for element in filter(is_hidden, root.iter("*")):
            element.tag = "template"
        yield from tree_blocks(root, path)
