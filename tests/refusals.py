"""Checks errors against sources in which «guillemets» mark what the carets must point at."""

import re
import textwrap
from contextlib import contextmanager
from itertools import pairwise

import pytest

from support import cell


def unmarked(source):
    return source.replace("«", "").replace("»", "")


def marked_place(source):
    """The marked line, counting the magic as line 1, and the marked text."""
    before, text, _ = re.split("[«»]", textwrap.dedent(source).strip("\n"))
    return before.count("\n") + 2, text


def underlined(error):
    """The text above each run of carets in the message."""
    lines = str(error).split("\n")
    found = ((above, re.match(r" +\| *(\^+)", line)) for above, line in pairwise(lines))
    return [above[slice(*carets.span(1))] for above, carets in found if carets]


@contextmanager
def refusal(kind, *words, at=None):
    """Expects exactly this class of error, with each of `words`, at the place marked in the source `at`."""
    with pytest.raises(kind) as caught:
        yield caught
    error = caught.value
    assert type(error) is kind
    assert [word for word in words if word not in str(error)] == [], str(error)
    if at is not None:
        assert (error.line, underlined(error)[0]) == marked_place(at), str(error)


def assert_cell_refused(track, source, kind, *words, namespace=None):
    with refusal(kind, *words, at=source):
        cell(track, unmarked(source), namespace)


def marked_kernel(track, source, namespace=None, unsafe=False):
    return cell(track, unmarked(source), namespace, unsafe)
