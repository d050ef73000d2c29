"""Hash removed facts, so that an index can keep them out without storing their text."""

import hashlib

from drfact.text.passages import Fact

_LEAST_WORDS = 4  # A shorter text, such as "Yes.", may well turn up with another meaning.


def mark_in_file(fact: Fact, name: str) -> str:
    """Return a hash that recognises a fact when its file, called `name`, is read again.

    A record that has an id of its own is recognised by that id. Any other fact is recognised by its
    text and the headings above it.
    """
    if not fact.id.startswith(f"{name}:"):
        return _hashed(f"id {fact.id.removeprefix(f'{name}/')}")
    return _hashed(f"text {fact.title * (not fact.borrows)} {fact.text}")


def mark_anywhere(text: str) -> str | None:
    """Return a hash that recognises a text in any file, or None if it has under four words."""
    return _hashed(text) if len(text.split()) >= _LEAST_WORDS else None


def _hashed(text: str) -> str:
    return hashlib.blake2b(" ".join(text.split()).encode(), digest_size=8).hexdigest()
