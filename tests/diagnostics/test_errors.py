import pickle

import pytest

import playground as pg
from playground.diagnostics import Label, Source, Span, count_of, did_you_mean, listing

REVERSE = Source("In[7]", ("    s[t] = x[t]", "    out[t] = s[63 - t]"), first_line=5)
RACE = pg.RaceError(
    "two threads use s[63] with no barrier between them",
    Label(Span(REVERSE, 5, 4, 8), "thread 63 of block 0 writes it"),
    Label(Span(REVERSE, 6, 13, 22), "thread 0 of block 0 reads it"),
    hint="Call syncthreads() between lines 5 and 6. Nothing was launched.",
)


def excerpt(line, culprit):
    """The source and the carets, without their margin."""
    start = line.index(culprit)
    error = pg.CompileError("wrong", Span(Source("cell", (line,)), 1, start, start + len(culprit)))
    return [row.split("| ", 1)[1] for row in str(error).split("\n")[2:]]


def test_the_whole_message():
    assert (RACE.line, str(RACE)) == (
        5,
        """two threads use s[63] with no barrier between them

  In[7], line 5 |     s[t] = x[t]
                |     ^^^^ thread 63 of block 0 writes it
  In[7], line 6 |     out[t] = s[63 - t]
                |              ^^^^^^^^^ thread 0 of block 0 reads it

  Call syncthreads() between lines 5 and 6. Nothing was launched.""",
    )


@pytest.mark.parametrize(
    "kind",
    [pg.CompileError, pg.OwnershipError, pg.LaunchError, pg.RaceError, pg.UnprovedError, pg.KernelFault],
)
def test_an_error_without_a_place(kind):
    error = kind("wrong")
    assert isinstance(error, pg.KernelError)
    assert (error.line, str(error), repr(error)) == (None, "wrong", f"{kind.__name__}('wrong')")


@pytest.mark.parametrize(
    ("line", "culprit", "carets"),
    [("\tv = x", "x", "        ^"), ("長さ = 幅", "幅", "       ^^"), ("e\u0301 = x", "x", "    ^")],
)
def test_carets_allow_for_tabs_and_the_widths_of_characters(line, culprit, carets):
    assert excerpt(line, culprit)[1] == carets


def test_a_long_line_is_cut_around_the_culprit():
    shown, carets = excerpt("a + " * 500 + "typo" + " + b" * 500, "typo")
    assert len(shown) <= 160
    assert shown[carets.index("^") : len(carets)] == "typo"


def test_an_error_survives_the_trip_from_another_process():
    copy = pickle.loads(pickle.dumps(RACE))
    assert (type(copy), str(copy)) == (pg.RaceError, str(RACE))


def test_wording():
    assert [count_of(n, "index", "indices") for n in (1, 2000)] == ["1 index", "2,000 indices"]
    assert [listing("abc"[:n]) for n in range(4)] == ["nothing", "a", "a and b", "a, b and c"]
    assert [did_you_mean(name, ["sqrt"]) for name in ("sqr", "cube")] == ["Did you mean sqrt?", ""]


def test_a_notebook_is_given_long_sentences_broken_between_words():
    source, words = "    out[t] = " + " + ".join(["s[t]"] * 15), "a thread-local word " * 9 + "ends"
    error = pg.RaceError(words, Label(Span(Source("cell", (source,)), 1, 4, 10), words), hint=words)
    lines = [line.replace("\x1b[1m", "").replace("\x1b[0m", "") for line in error._render_traceback_()]
    assert [line for line in lines if len(line) > 100] == [f"  cell, line 1 | {source}"]
    assert " ".join(lines).replace("|", "").split() == f"RaceError: {error}".replace("|", "").split()
    assert str(error).count(words) == 3
