"""Small pieces of English that messages share."""

import difflib
from collections.abc import Iterable


def count_of(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def listing(words: Iterable[object], conjunction: str = "and") -> str:
    *most, last = [str(word) for word in words] or ["nothing"]
    return f"{', '.join(most)} {conjunction} {last}" if most else last


def did_you_mean(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, sorted(known), n=1, cutoff=0.7)
    return f"Did you mean {close[0]}?" if close else ""


def a_or_an(noun: str) -> str:
    return f"{'an' if noun[:1].lower() in 'aeiou' else 'a'} {noun}"
