"""Hashes by which a removed fact is known again, so that it stays out without being kept."""

import hashlib

from drfact.text.passages import Fact

_LEAST_WORDS = 4  # A shorter text, such as "Yes.", may well turn up with another meaning.


def mark_in_file(fact: Fact, name: str) -> str:
    """A record's own id, or else the text under its headings."""
    if not fact.id.startswith(f"{name}:"):
        return _hashed(f"id {fact.id.removeprefix(f'{name}/')}")
    return _hashed(f"text {fact.title * (not fact.borrows)} {fact.text}")


def mark_anywhere(text: str) -> str | None:
    return _hashed(text) if len(text.split()) >= _LEAST_WORDS else None


def _hashed(text: str) -> str:
    return hashlib.blake2b(" ".join(text.split()).encode(), digest_size=8).hexdigest()
