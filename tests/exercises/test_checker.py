"""The checker, on exercises as an instructor would write them."""

import re
import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import playground as pg
from playground import exercises
from playground.exercises import Exercise, ExerciseError, distinct, launches
from support import simt, tile

COPY = Exercise(
    "copy",
    "Copy `x`.",
    arguments=lambda n: dict(out=np.empty(n, "f4"), x=distinct(n)),
    expected=lambda x: x,
    block=64,
    hints=["First <b>hint</b>.", "Second hint."],
)
BY_HAND = replace(COPY, block=None)


def copier(body="out[i] = x[i]", unsafe=False):
    return simt(f"def copy(out, x):\n    i = grid(1)\n    if i < out.size:\n        {body}", unsafe=unsafe)


def marks(report):
    return report.values.passed, report.safety.passed, report.budget.passed


def html_of(thing):
    return thing._repr_mimebundle_()["text/html"]


def test_a_right_answer_passes_alike_on_every_backend(backend):
    report = COPY.check(copier())
    assert report
    assert repr(report) == "Report(copy, values passed, safety passed, budget passed)"
    assert report.values.message == "Right with n = 7; n = 128; n = 1003."


def test_the_local_index_in_place_of_the_global_one_fails():
    report = COPY.check(copier("out[i] = x[threadIdx.x]"))
    assert marks(report) == (False, True, True)
    assert re.search(r"thread 0 of block 1 makes it \d+, which belongs in out\[0\]", report.values.message)


def test_values_safety_and_budget_are_marked_apart():
    frugal = replace(COPY, budget=lambda n: dict(reads=n))
    assert marks(frugal.check(copier("out[i] = x[i] + 1"))) == (False, True, True)
    assert marks(frugal.check(copier("out[i] = max(x[i], x[i])"))) == (True, True, False)
    assert marks(frugal.check(simt("def copy(out, x):\n    out[grid(1)] = x[grid(1)]"))) == (
        True,
        False,
        True,
    )


@pytest.mark.parametrize("unsafe", [False, True])
def test_a_race_fails_though_its_numbers_are_right(unsafe):
    report = COPY.check(copier("out[i] = x[i]; out[0] = x[0]", unsafe))
    assert marks(report) == (True, False, True)
    assert "RaceError: two threads use out[0]" in report.safety.details


def test_an_opt_out_that_does_not_race_passes_unless_the_exercise_forbids_it():
    assert "turns the proof off" in COPY.check(copier(unsafe=True)).safety.message
    assert COPY.check(copier(unsafe=True))
    assert not replace(COPY, allow_unsafe=False).check(copier(unsafe=True))


def test_an_input_must_stay_as_it_was_and_an_output_starts_as_garbage():
    assert "x is an input" in COPY.check(copier("out[i] = x[i]; x[i] = 0")).values.message
    zeroed = replace(COPY, arguments=lambda n: dict(out=np.zeros(n, "f4"), x=distinct(n)))
    assert "out starts as garbage" in zeroed.check(copier("out[i] += x[i]")).values.message
    assert "garbage" not in zeroed.check(copier("out[i] = x[i] - 1e9")).values.message
    assert replace(zeroed, expected=lambda out, x: out + x).check(copier("out[i] += x[i]"))


@pytest.mark.parametrize("between", [(0.1, 1), (-1, 1), None], ids=["positive", "cancelling", "whole"])
def test_a_reordered_float_sum_passes_and_one_that_drops_an_element_fails(between):
    total = Exercise(
        "total",
        "Add up `x`.",
        arguments=lambda n: dict(out=np.zeros(1, "f4"), x=distinct(n, between=between)),
        expected=lambda out, x: out + x.sum(),
        sizes=[3000],
        block=64,
        grid=2,
    )
    source = "def total(out, x):\n    for i in range({}, x.size, 128):\n        atomic.add(out, 0, x[{}])"
    assert total.check(simt(source.format("grid(1)", "i")))
    assert total.check(simt(source.format("grid(1)", "x.size - 1 - i")))
    assert not total.check(simt(source.format("grid(1) or 128", "i")))


def test_a_jump_in_the_result_is_not_taken_for_rounding():
    floors = replace(COPY, expected=lambda x: x // 1)
    assert floors.check(copier())
    assert not floors.check(copier("out[i] = x[i] - 1"))


def test_nans_and_infinities_must_be_where_they_are_expected():
    logs = replace(COPY, expected=lambda x: np.log(x - 12))
    assert logs.check(copier("out[i] = log(x[i] - 12)"))
    assert not logs.check(copier("out[i] = log(abs(x[i] - 12))"))
    assert not logs.check(copier("out[i] = log(x[i] - 12) if x[i] != 12 else -1e30"))


@pytest.mark.parametrize("loop", ["while x[i] > 0:", "for k in range(i64(x.size) << 50):"])
def test_an_endless_loop_is_stopped_and_named(loop, monkeypatch):
    monkeypatch.setattr(launches, "_LEAST_WORK", 5e7)
    report = COPY.check(copier(f"{loop}\n            out[0] = x[i]"))
    assert marks(report) == (None, False, True)
    assert "this loop is still running" in report.safety.details
    assert f"cell, line 5 |         {loop}" in report.safety.details


def test_a_function_is_checked_launch_by_launch(monkeypatch):
    monkeypatch.setattr(launches, "_MOST_PYTHON_LINES", 1000)
    monkeypatch.setattr(launches, "_MOST_LAUNCHES", 3)
    right, racy = copier(), copier("out[i] = x[i]; out[0] = x[0]", unsafe=True)

    def spins(out, x):
        while x.size:
            pass

    def relaunches(out, x):
        while True:
            right.forall(x.size)(out, x)

    def without_a_kernel(out, x):
        out[:] = x

    assert BY_HAND.check(lambda out, x: right.forall(x.size)(out, x))
    assert "RaceError" in BY_HAND.check(lambda out, x: racy.forall(x.size)(out, x)).safety.details
    assert "after 1,000 steps" in BY_HAND.check(spins).safety.details
    assert "after 3 launches" in BY_HAND.check(relaunches).safety.details
    assert "no kernel was launched" in BY_HAND.check(without_a_kernel).values.message
    assert "ZeroDivisionError" in BY_HAND.check(lambda out, x: 1 / 0).values.details


def test_a_lazy_launch_that_races_fails_and_leaves_ops_working():
    def driving(kernel):
        return lambda out, x: kernel.forall(x.size).lazy(out, x).sync()

    assert not BY_HAND.check(driving(copier("out[i] = x[i]; out[0] = x[0]", unsafe=True))).safety
    assert BY_HAND.check(driving(copier()))


def test_parameters_are_matched_by_name_or_else_in_order():
    assert COPY.check(simt("def copy(x, out):\n    if grid(1) < x.size: out[grid(1)] = x[grid(1)]"))
    assert COPY.check(simt("def copy(b, a):\n    if grid(1) < a.size: b[grid(1)] = a[grid(1)]"))
    assert "takes (out), but is given (out, x)" in COPY.check(simt("def copy(out): pass")).values.details


def test_a_tile_answer_may_store_to_a_whole_array_as_in_cutile():
    in_tiles = replace(BY_HAND, tile=64)
    assert in_tiles.check(tile("def copy(b: Mut, a):\n    store(b, bid(0), load(a, bid(0), 64))"))


def test_a_contract_for_another_block_is_named():
    report = COPY.check(simt("@contract(block=256)\ndef copy(out, x): pass"))
    assert "this exercise launches blocks of 64 threads" in report.values.details


def test_the_wrong_kind_of_answer_is_told_which_magic_to_use():
    assert "Start its cell with %%simt" in COPY.check(tile("def copy(out, x): pass")).values.details
    assert "a kernel in Rust" in replace(COPY, language="rust").check(copier()).values.details
    assert "a plain Python function" in COPY.check(lambda out, x: None).values.details


def test_default_sizes_are_ragged_both_ways_round():
    doubled = Exercise(
        "doubled",
        "Double `x`.",
        arguments=lambda h, w: dict(out=np.empty((h, w), "i4"), x=distinct((h, w), "i4")),
        expected=lambda x: 2 * x,
        tile=(8, 8),
        budget=lambda h, w: dict(reads=h * w, sectors=h * w),
    )
    report = doubled.check(tile("def doubled(out: Partition, x):\n    out.store(2 * load_tile_like(x, out))"))
    assert report
    assert report.values.message == "Right with h = 5, w = 7; h = 11, w = 21; h = 21, w = 11."


@pytest.mark.parametrize("sizes", [100, [100], np.array([100]), iter([(100,)])], ids=type)
def test_sizes_come_in_any_container_and_last(sizes):
    exercise = replace(COPY, sizes=sizes)
    assert [exercise.check(copier()).values.message for _ in range(2)] == ["Right with n = 100."] * 2


def test_the_picture_has_the_inputs_beside_the_wrong_numbers():
    scaled = replace(COPY, arguments=lambda n: dict(out=np.empty(n), x=np.arange(n), a=0.5), sizes=[3])
    html = html_of(scaled.check(simt("def copy(out, x, a): pass")))
    rows = [re.findall(r"<td.*?>(.*?)</td>", row) for row in html.split("<tr")[2:]]
    assert rows[:2] + rows[3:] == [["x", "0", "1", "2"], ["a", *["0.5"] * 3], ["expected out", "0", "1", "2"]]


def test_a_python_error_in_an_answer_has_its_line(notebook):
    notebook.run("def launch_cubes(out, x):\n    blocks = 1\n    return math.ceil(blocks)")
    assert "NameError, at line 3" in exercises.check(notebook.names["launch_cubes"]).values.details


def test_the_picture_marks_each_element():
    report = replace(COPY, sizes=[100]).check(copier("if i < 90: out[i] = x[i] + (i == 70)"))
    picture = re.search(r"(?s)<pre[^>]*letter-spacing.*?</pre>", html_of(report))[0]
    signs = re.sub(r"<.*?>|\[\d+\]|\s", "", picture)
    assert signs == "·" * 70 + "\N{MULTIPLICATION SIGN}" + "·" * 19 + "\N{EN DASH}" * 10


@pytest.mark.parametrize("shape", [(), (100_003,), (300, 301), (3, 4, 5)])
def test_any_output_draws_small(shape):
    last = replace(
        BY_HAND,
        arguments=lambda: dict(out=np.empty(shape, "f4"), x=distinct(shape)),
        expected=lambda x: x + (np.arange(x.size) == x.size - 1).reshape(shape),
    )
    html = html_of(last.check(lambda out, x: np.copyto(dst=out, src=x)))
    assert f"[{', '.join(str(extent - 1) for extent in shape or [1])}]" in html
    assert len(html) < 20_000


def test_hints_open_in_stages_and_text_stays_text():
    html = html_of(COPY.check(copier("print('<script>', i)")))
    assert re.search(
        r"Hint 1 of 2</summary>.*First &lt;b&gt;hint.*<details>.*Hint 2 of 2.*</details></details>", html
    )
    assert "&lt;script&gt; 6" in html
    assert "Hint" not in html_of(COPY.check(copier()))
    assert "n = 1003: 16 blocks of 64 threads" in html_of(COPY)


def test_a_report_does_not_depend_on_how_often_its_cell_has_run(notebook):
    for name in ("mirror", "blur_twice"):
        notebook.run(exercises.get(name).starter)
        first = html_of(exercises.check(notebook.names[name]))
        notebook.run(exercises.get(name).starter)
        assert html_of(exercises.check(notebook.names[name])) == first


def test_an_answer_whose_cell_failed_does_not_pass_as_its_older_self(notebook):
    notebook.run("%%simt\ndef add_ten(out, x):\n    out[threadIdx.x] = x[threadIdx.x] + 10")
    assert isinstance(notebook.attempt("%%simt\ndef add_ten(out, x):\n    out[i] = 1").error, pg.CompileError)
    assert "its cell failed to compile" in exercises.check(notebook.names["add_ten"]).values.details


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4", "u8"])
def test_distinct_values_are_distinct(dtype):
    for between in (None, (0, 2000)):
        first, second = (distinct((20, 30), dtype, between) for _ in range(2))
        assert (first.dtype, np.unique(first).size) == (dtype, 600)
        assert (first != second).any()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (dict(name="two words"), "cannot name an exercise"),
        (dict(tile=8), "both a block and a tile"),
        (dict(sizes=[]), "at least one size"),
        (dict(task=None), "task of copy must be text"),
        (dict(hints=[1]), "hints of copy must be text"),
        (dict(block=(64, 32)), "a GPU allows 1,024"),
        (dict(block=()), "one to three numbers"),
        (dict(block=None, tile=(8, 8)), "cannot be cut into tiles"),
        (dict(arguments=lambda n: dict(out=np.zeros(n), x=[1] * n)), "x of copy is a list"),
        (
            dict(arguments=lambda n: dict(out=np.zeros(n), x=np.ones(n, "c8"))),
            "which the checker cannot compare",
        ),
        (dict(arguments=lambda n: dict(x=np.ones(n), out=np.zeros(n))), r"give dict\(out=…\)"),
        (dict(expected=np.sqrt), "must name the arguments"),
        (dict(budget=lambda n: dict(reads=np.inf)), "numbers from 0 up"),
        (dict(sizes=[(3, 4)]), r"cannot be called with the size \(3, 4\)"),
        (dict(block=0.5), "needs whole numbers"),
        (dict(arguments=lambda n: (np.zeros(n),)), "must give a dict"),
        (dict(expected=lambda y: y), "takes y, which is not an argument"),
        (dict(expected=lambda x: x[1:]), r"gives shape \(6,\) for out, of shape \(7,\)"),
        (dict(expected=lambda x: None), "gives no real numbers"),
        (dict(expected=lambda x: {}), "gives no output"),
        (dict(budget=lambda n: dict(sector=n)), "Did you mean sectors"),
    ],
)
def test_a_mistake_in_an_exercise_is_the_instructors_error(change, words):
    with pytest.raises(ExerciseError, match=words):
        replace(COPY, **change).check(copier())


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: exercises.get("add_tne"), "Did you mean add_ten"),
        (lambda: exercises.check(copier()), "no built-in exercise is named copy"),
        (lambda: exercises.check("add_ten"), "needs the answer itself"),
        (lambda: exercises.names(99), "no lesson 99"),
        (lambda: distinct(-1), "not a shape"),
        (lambda: distinct(3, 4), "4 is not a dtype"),
        (lambda: distinct(3, between=(5, 1)), "the lowest and the highest"),
        (lambda: distinct(3, "u1", between=(-1, 1)), "u8 cannot hold"),
    ],
)
def test_a_mistaken_call_says_what_to_write(call, words):
    with pytest.raises(ExerciseError, match=words):
        call()


@pytest.mark.parametrize("body", ["out[i] = x[i]", "out[i] = x[threadIdx.x]"])
def test_the_verdict_is_the_same_with_pictures_and_without(body):
    drawn = COPY.check(copier(body))
    assert html_of(drawn)
    with mock.patch.dict(sys.modules, dict.fromkeys(["playground.widgets", "matplotlib", "anywidget"])):
        plain = COPY.check(copier(body))
        assert (marks(plain), repr(plain)) == (marks(drawn), repr(drawn))
