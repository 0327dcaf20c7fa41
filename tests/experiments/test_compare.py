from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from refusals import refusal
from timing.kernels import add, vecadd, vectors

import playground as pg
from support import simt

Z, X, Y = vectors()
PIECES = pg.partition(Z, 128)
short = simt("def short(c: Disjoint, a, b):\n i = index_1d()\n if i < 990:\n  c[i] = a[i] + b[i]")[4, 256]


def in_place(out, p, q):
    out[:] = p + q


FORMS = {
    "a dict": lambda: pg.compare({"ours": add, "numpy": np.add}, PIECES, X, Y),
    "one by one": lambda: pg.compare(add, vecadd, PIECES, X, Y),
    "a list and args": lambda: pg.compare([add, lambda p, q: p + q], args=(PIECES, X, Y)),
    "labels": lambda: pg.compare(vecadd, [Z, X, Y], against=[np.add], labels=["ours", "numpy"]),
    "keywords": lambda: pg.compare(ours=lambda: add(PIECES, X, Y), numpy=lambda: X + Y),
    "arguments by name": lambda: pg.compare(vecadd, lambda b, a: a + b, c=Z, a=X, b=Y),
    "own arguments": lambda: pg.compare({"a": (add, PIECES, X, Y), "b": partial(vecadd, Z, X, Y)}),
    "a peer that writes": lambda: pg.compare({"numpy": in_place, "ours": vecadd}, Z, X, Y),
    "a closure that writes": lambda: pg.compare(a=lambda: vecadd(Z, X, Y), b=lambda: in_place(Z, X, Y)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_way_to_call_it_checks_both_and_changes_no_array(backend, form):
    found = FORMS[form]()
    assert (len(found), found.checked, found.backend) == (2, True, backend)
    assert [row["bytes_moved"] for row in found.data] == [12_000, 12_000]
    assert all(map(np.array_equal, (Z, X, Y), vectors()))


def test_a_disagreement_names_the_element_and_is_not_hidden_by_an_old_result(backend):
    z = X + Y
    with refusal(pg.MeasurementError, "numpy and short disagree", "at [990]", "10 of 1,000 elements"):
        pg.compare({"short": short, "numpy": np.add}, z, X, Y)
    np.testing.assert_array_equal(z, X + Y)
    assert not pg.compare({"short": short, "numpy": np.add}, z, X, Y, check=False).checked


@pytest.mark.parametrize(
    ("peer", "words"),
    [
        (lambda a, b: (a + b)[:-1], "shape (999,)"),
        (lambda a, b: (a + b) * np.nan, "gives nan"),
        (lambda a, b: (a + b) * 1.001, "rtol=0.0001"),
    ],
)
def test_wrong_results_are_refused(sim, peer, words):
    with refusal(pg.MeasurementError, words):
        pg.compare(vecadd, peer, Z, X, Y)


def test_a_sum_in_another_order_passes_but_not_one_that_drops_an_element(backend):
    total = simt("def total(out, x):\n atomic.add(out, 0, x[grid(1)])")[4, 250]
    out, x = np.zeros(1, "f4"), 1 + np.random.default_rng(0).random(1000, "f4")
    assert pg.compare(total, lambda x: float(x.sum()), out, x).checked
    with refusal(pg.MeasurementError, "disagree"):
        pg.compare(total, lambda x: x[1:].sum(), out, x)
    assert pg.compare(total, lambda x: x[1:].sum(), out, x, rtol=0.01).checked


def test_a_function_is_timed_by_all_of_its_launches(backend):
    def twice():
        between = np.zeros_like(Z)
        vecadd(between, X, Y)
        vecadd(Z, between, Y)

    found = pg.compare(twice, lambda: X + Y + Y)
    assert (found["twice"].launches, found["twice"].flops, found["lambda"].backend) == (2, 2000, "cpu")


def test_mistakes_in_the_call_are_explained(sim):
    with refusal(pg.LaunchError, "nothing to time"):
        pg.compare(Z, X)
    with refusal(pg.LaunchError, "numpy is neither a kernel nor a function"):
        pg.compare({"ours": vecadd, "numpy": X + Y}, Z, X, Y)
    with refusal(pg.LaunchError, "takes 4 arguments", "(c, a, b)"):
        pg.compare(vecadd, lambda p, q, r, s: p, Z, X, Y)
    with refusal(pg.MeasurementError, "quiet returns nothing"):
        pg.compare(numpy=lambda: X + Y, quiet=lambda: None)


def test_without_a_gpu_no_time_or_rate_is_given(sim):
    found = pg.compare(add, vecadd, PIECES, X, Y)
    assert repr(found) == "Comparison(add, vecadd, backend='sim', modelled)"
    for row in found.data:
        assert (row["seconds"], row["bytes_per_second"], row["sector_bytes"]) == (None, None, 12_000)


def test_pytorch_on_the_host(sim):
    torch = pytest.importorskip("torch")
    z, x, y = map(torch.from_numpy, vectors())
    assert pg.compare(vecadd, torch.add, lambda a, b: a.add_(b), z, x, y).checked
    np.testing.assert_array_equal(x, X)


def test_the_launches_of_a_graph_and_of_an_op_are_seen_and_undone(backend):
    z, x, y = pg.full(256, -1), pg.arange(256), pg.ones(256)
    graph = add.lazy(z.partition(128), x, y).graph()
    found = pg.compare(
        graph=graph.replay,
        op=lambda: add.lazy(z.partition(64), x, y).first().sync(),
        numpy=lambda: np.arange(1, 257, dtype="f4"),
    )
    assert [(each.backend, each.launches) for each in found.timings.values()][:2] == [(backend, 1)] * 2
    assert set(z.to_host()) == {-1}


def test_a_callable_that_leaves_an_old_result_in_place_does_not_pass(backend):
    z = X + Y
    with refusal(pg.MeasurementError, "at [990]", "10 of 1,000 elements"):
        pg.compare(vecadd, lambda out, p, q: in_place(out[:990], p[:990], q[:990]), z, X, Y)
    assert pg.compare(short, lambda out, p, q: in_place(out[:990], p[:990], q[:990]), z, X, Y).checked
    np.testing.assert_array_equal(z, X + Y)


def test_what_a_callable_writes_through_its_own_variables_is_undone(backend):
    x, listed, default = (X.copy() for _ in range(3))
    holder = SimpleNamespace(arrays={"first": listed})

    def helper(out=default):
        return np.add(out, Y, out=out)

    pg.compare(
        closure=lambda: np.add(x, Y, out=x),
        attribute=lambda: next(np.add(each, Y, out=each) for each in holder.arrays.values()),
        helper=lambda: helper().copy(),
        partial=partial(np.add, x, Y, out=x),
        a_global=lambda: np.add(X, Y, out=X),
    )
    assert all(np.array_equal(each, vectors()[1]) for each in (X, x, listed, default))
