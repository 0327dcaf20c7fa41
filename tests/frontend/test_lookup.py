"""What a name means, and that a stale meaning is never used."""

import math

import numpy as np
import pytest
from refusals import assert_cell_refused, refusal, underlined

import playground as pg
from playground import lang
from playground.lang import Const, Disjoint, Partition, Tensor, contract, f32, index_1d, load_tile_like
from support import distinct, run, simt, tile

pytestmark = pytest.mark.usefixtures("sim")

OFFSET = 1


def computing(expression, namespace, above=""):
    return simt(f"{above}\ndef k(c: Disjoint):\n c[index_1d()] = {expression}", namespace)


def result_of(kernel, *args):
    c = np.zeros(1)
    kernel[1, 1](c, *args)
    return c[0]


def test_locals_then_the_cell_then_the_notebook_then_built_ins():
    namespace = {"a": 1, "b": 1, "pi": 3}
    kernel = simt(
        "a = b = 2\ndef k(c: Disjoint, a):\n c[index_1d()] = 1000 * a + 100 * b + 10 * pi + tau // 1",
        namespace,
    )
    namespace["b"] = 9
    assert result_of(kernel, 4) == 4236


@pytest.mark.parametrize(
    ("namespace", "expression", "expected"),
    [
        ({"grid": (4, 4)}, "grid(1) + grid[1]", 4),
        ({"exp": math.exp, "math": math, "np": np}, "exp(0) + math.cos(0) + np.sqrt(4)", 4),
        ({"max": 7, "len": np.ones(3), "range": "far"}, "max(max, len((1, 2)))", 7),
        (
            {"xp": np, "threadIdx": 3, "local": True},
            "xp.float32(2) + threadIdx.x + local.array(2, f32).size",
            4,
        ),
        ({"cuda": True}, "cuda.grid(1) + cuda.blockDim.x + cuda.local.array(2, f32).size", 3),
        ({"T": np.int8, "U": np.dtype("u1"), "V": float}, "T(1000.0) + U(-1) + V(0.5)", 382.5),
        ({"N": np.int64(3), "PAIRS": ((1, 2.5), (True, 4))}, "local.array(N, f32).size + PAIRS[0][1]", 5.5),
    ],
)
def test_what_kernels_see_of_the_notebook(namespace, expression, expected):
    assert result_of(computing(expression, namespace)) == expected


@pytest.mark.parametrize(
    ("thing", "use", "words"),
    [
        (np.ones(9000), "«thing»[0]", ["72,000 bytes", "Pass thing as an argument"]),
        ([1, 2], "«thing»[0]", ["Make it a tuple"]),
        (lambda: 1, "«thing»()", ["plain Python function", "%%simt cell"]),
        (3, "«thing»(1)", ["constant, so it cannot be called"]),
        (2**20000, "«thing»", ["too large"]),
    ],
    ids=["array", "list", "function", "called", "huge"],
)
def test_what_they_do_not_see(thing, use, words):
    assert_cell_refused("simt", f"def k():\n v = {use}", pg.CompileError, *words, namespace={"thing": thing})


def test_a_changed_constant_is_never_stale(backend):
    namespace = {"SCALE": 1}
    kernel = computing("copysign((index_1d() + SCALE).dtype.itemsize + SCALE, SCALE)", namespace)[1, 1]
    results = []
    for namespace["SCALE"] in (1, np.int64(1), 2, 0.0, -0.0):
        kernel(c := np.zeros(1))
        results.append(c[0])
    assert results == [5, 9, 6, 8, -8]
    del namespace["SCALE"]
    with refusal(pg.CompileError, "SCALE is not defined"):
        kernel(c)


def test_a_change_is_followed_through_helpers(backend):
    namespace = {"N": 1}
    tile("def inner(x):\n return x + N", namespace)
    simt("def outer(x):\n return 10 * inner(x)", namespace)
    kernel = computing("outer(1) + sqrt(4)", namespace)
    assert result_of(kernel) == 22
    namespace["N"] = 2
    assert result_of(kernel) == 32
    simt("def inner(x):\n return -x", namespace)
    assert result_of(kernel) == -8
    simt("def sqrt(x):\n return x", namespace)
    assert result_of(kernel) == -6


def test_a_contract_follows_its_constants():
    namespace = {"BLOCK": 4}
    kernel = computing("1", namespace, "@contract(block=BLOCK, requires='c.size % BLOCK == 0')")
    assert kernel(np.zeros(8)).block == (4, 1, 1)
    namespace["BLOCK"] = 8
    assert kernel(np.zeros(8)).block == (8, 1, 1)
    with refusal(pg.LaunchError, "BLOCK is 8"):
        kernel(np.zeros(4))


def test_nothing_is_compiled_again_until_something_changes():
    namespace = {"N": 1, "unrelated": 1}
    kernel = simt("def k(c: Disjoint, x, n: Const[int]):\n c[index_1d()] = N * x + n", namespace)

    def code(size, x, n):
        return kernel.compile(np.zeros(size), x, n).cuda

    first = code(4, 1.0, 1)
    namespace["unrelated"] = 2
    assert code(1001, 2.0, 1) is first
    assert code(4, 1.0, 2) != first
    assert code(4, 1.0, 1) is first


@pytest.mark.parametrize("name", ["put", "add", "store", "double", "local", "exp"])
def test_a_kernel_can_be_called_whatever_its_name(name):
    namespace = {}
    simt(f"def {name}(c, value):\n c[index_1d()] = value + math.exp(0)", namespace)
    kernel = simt(f"def k(c: Disjoint):\n {name}(c, value=add(1, exp(0)))", namespace)
    assert result_of(kernel) == 3


def test_a_kernel_hides_no_built_in_that_is_called_for_its_effect():
    kernel = tile(
        "def store(out):\n store(out, 0, ones(4))\ndef k(out):\n store(out)\n store(out, 1, ones(4))",
        unsafe=True,
    )
    kernel[1](out := np.zeros(8))
    assert out.all()


def test_a_kernel_replaces_a_helper_with_the_name_of_a_built_in():
    namespace = {}
    simt("def exp(x, y):\n return x", namespace)
    assert result_of(simt("def exp(c: Disjoint):\n c[index_1d()] = exp(0)", namespace)) == 1


def test_a_helper_can_be_an_argument():
    namespace = {}
    negate = simt("def same(x):\n return x\ndef negate(x):\n return -x", namespace)
    kernel = simt("def k(c: Disjoint, f=same):\n c[index_1d()] = f(3)", namespace)
    assert [result_of(kernel), result_of(kernel, negate)] == [3, -3]


@pytest.mark.parametrize(
    ("mistake", "cause"), [("missing", "missing is not defined"), ("1 +", "invalid syntax")]
)
def test_the_functions_of_a_failed_cell_refuse_until_it_is_fixed(mistake, cause):
    namespace = {}
    source = "def one():\n return {}\ndef fill(c: Disjoint):\n c[index_1d()] = 1"
    simt(source.format(1), namespace)
    user = computing("one()", namespace)
    assert result_of(user) == 1
    with refusal(pg.CompileError, cause):
        simt(source.format(mistake), namespace)
    for verb in ("__call__", "check", "compile", "trace", "time"):
        with refusal(pg.CompileError, "fill cannot be used", "failed to compile", cause):
            getattr(namespace["fill"], verb)(np.zeros(1))
    with refusal(pg.CompileError, "one cannot be used", cause, "needed here"):
        result_of(user)
    simt(source.format(2), namespace)
    assert [result_of(user), result_of(namespace["fill"])] == [2, 1]


def test_a_failed_cell_leaves_other_things_alone():
    namespace = {"x": (x := np.ones(3)), "N": 1}
    with refusal(pg.CompileError):
        simt("N = 2\ndef x():\n missing()", namespace)
    assert namespace["x"] is x
    assert namespace["N"] == 1


def test_decorated_functions_see_their_closure_and_globals(backend, monkeypatch):
    size, scale = 64, 2

    @pg.simt
    def scaled(x):
        return x * scale + OFFSET

    @pg.tile
    def by_tile(z: Partition[f32, (size,)], x: Tensor[f32]):
        z.store(scaled(load_tile_like(x, z)))

    @pg.simt
    @contract(block=size)
    def by_thread(z: Disjoint[f32], x: lang.Tensor, n: Const[int]):
        i = index_1d()
        z[i] = scaled(x[i]) + lang.sqrt(n)

    z, x = np.zeros(128, "f4"), distinct(128)
    run(by_tile, pg.partition(z, size), x)
    np.testing.assert_array_equal(z, 2 * x + 1)
    scale = 3
    monkeypatch.setitem(globals(), "OFFSET", 5)
    run(by_thread, z, x, 4)
    np.testing.assert_array_equal(z, 3 * x + 7)


def test_an_error_in_a_decorated_function_names_its_file_and_line():
    def faulty(c):
        c[0] = missing

    with refusal(pg.CompileError, "test_lookup.py, line") as caught:
        pg.simt(faulty)[1, 1](np.zeros(1))
    assert (caught.value.line, underlined(caught.value)) == (faulty.__code__.co_firstlineno + 1, ["missing"])


def test_a_decorator_can_opt_out():
    @pg.simt(unsafe=True)
    def k(c):
        c[0] = 7

    assert result_of(k) == 7
    assert len(k[1, 1].check(np.zeros(1)).unsafe_lines) == 1


@pytest.mark.parametrize("thing", [lambda c: None, len, 3])
def test_a_decorator_needs_a_def(thing):
    with refusal(pg.CompileError, "whose source it can read"):
        pg.tile(thing)
