"""A limit on the work that a proof does on terms. It counts steps, so it is the same on every machine."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_left: ContextVar[list[int] | None] = ContextVar("steps_left", default=None)


class TooLargeError(Exception):
    """The proof has used up its budget, or is sure to."""


@contextmanager
def limited_to(steps: int) -> Iterator[None]:
    """A step takes a few microseconds."""
    token = _left.set([steps])
    try:
        yield
    finally:
        _left.reset(token)


def spend(steps: int) -> None:
    """Call this only for work that is never cached. Otherwise a verdict would depend on earlier proofs."""
    if (left := _left.get()) is not None:
        left[0] -= steps
        if left[0] < 0:
            raise TooLargeError
