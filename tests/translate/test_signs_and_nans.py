"""Negative operands and NaNs, on which Python and Rust differ, keep their meaning in a translation."""

from dataclasses import replace

import numpy as np
import pytest

import playground as pg
from playground.translate import translation as runtime
from support import tile

from .trips import there_and_back

X = np.array([-7, 7, -8, 5, 0, 9, -1, 12], "i4")
Y = np.array([2, -2, 4, 3, 5, -4, -6, 1], "i4")
A = np.array([-7.5, 2, 3e10, np.nan, -3e10, 1.25, -0.5, 300], "f4")
B = np.array([2, 2, np.nan, 1, -0.25, -3, 1.5, 4], "f4")


def python_kernel(expression):
    return tile(f"""
        def k(z: Partition, xs: Tensor, ys: Tensor, n: i32):
            x, y = load_tile_like(xs, z), load_tile_like(ys, z)
            z.store({expression})
        """)


@pytest.mark.parametrize(
    ("expression", "x", "y", "expected"),
    [
        ("x // y", X, Y, X // Y),
        ("x % y", X, Y, X % Y),
        ("x // y", X.astype("i1"), Y.astype("i1"), (X // Y).astype("i1")),
        ("cdiv(x, y)", X, Y, -(-X // Y)),
        ("x + n // 2 + n % 4 + cdiv(n, 2)", X, Y, X - 4 + 1 - 3),
        ("x != y", A, B, A != B),
        ("x.astype(i32)", A, B, np.array([-7, 2, 2**31 - 1, 0, -(2**31), 1, 0, 300], "i4")),
        ("x.astype(u8)", A, B, np.array([0, 2, 255, 0, 0, 1, 0, 255], "u1")),
    ],
)
def test_python_keeps_its_meaning_in_cutile_rs(expression, x, y, expected, sim):
    z = np.zeros_like(expected)
    for translation in there_and_back(python_kernel(expression), pg.partition(z, 4), x, y, -7):
        z[...] = 0
        translation.kernel(**translation.arguments)
        np.testing.assert_array_equal(z, expected)


@pytest.mark.parametrize(
    ("expression", "function"), [("hypot(x, y)", np.hypot), ("cbrt(x)", lambda x, y: np.cbrt(x))]
)
def test_a_formula_that_stands_in_for_a_function_is_right_at_the_extremes(expression, function, sim):
    x = np.array([3e200, -3e-200, 0, np.inf, np.nan, -27, 1e-290, 1e300])
    y, z = np.array([4e200, 4e-200, 0, np.nan, 1, 2, 0, 1]), np.zeros(8)
    there, _ = there_and_back(python_kernel(expression), pg.partition(z, 4), x, y, 0)
    there.kernel(**there.arguments)
    np.testing.assert_allclose(z, function(x, y), rtol=5e-16)


def test_cutile_rs_keeps_its_meaning_in_python(sim):
    kernel = tile("""
        #[cutile::entry()]
        fn k(z: &mut Tensor<i32, { [4] }>, x: &Tensor<i32, { [-1] }>, y: &Tensor<i32, { [-1] }>, n: i32) {
            let (x, y) = (x.load_like(z), y.load_like(z));
            z.store(x / y * constant(100, z.shape()) + x % y + (n / 2).broadcast(z.shape()));
        }
        """)
    z = np.zeros(8, "i4")
    there, _ = there_and_back(kernel, pg.partition(z, 4), X, Y, -7)
    there.kernel(**there.arguments)
    np.testing.assert_array_equal(z, np.trunc(X / Y) * 100 + np.fmod(X, Y) - 3)


def test_the_shape_of_a_whole_output_is_not_that_of_its_piece(sim):
    kernel = tile("""
        #[cutile::entry()]
        fn k(z: &mut Tensor<i32, { [4] }>) { z.store(get_tensor_shape(z)[0].broadcast(z.shape())); }
        """)
    z = np.zeros(10, "i4")
    there, _ = there_and_back(kernel, pg.partition(z, 4))
    there.kernel(**there.arguments)
    assert (z == 10).all()


def test_a_division_that_cannot_be_negative_stays_a_slash(sim):
    there, _ = there_and_back(python_kernel("x + bid(0) // 2"), pg.partition(X.copy(), 4), X, Y, 0)
    assert "program_id(0) / 2" in there.source
    assert "xs.load_like(z)" in there.source


def test_a_generic_that_could_make_a_dividend_negative_is_fixed(sim):
    kernel = tile("""
        def k(z: Partition[i32], N: Const[int], M: Const[int]):
            z.store(full((4,), (N - 9) // 2 + (M + 3 - 1) // 3, i32))
        """)
    there, _ = there_and_back(kernel, pg.partition(X.copy(), 4), 20, 7)
    assert "N" not in there.arguments
    assert there.arguments["M"] == 7


@pytest.mark.parametrize(
    ("expression", "dtype", "right", "wrong", "words"),
    [
        (
            "x // y",
            "i4",
            "divi(x, y, rounding::NegativeInf)",
            "x / y",
            "when some elements change their sign",
        ),
        ("x + n // 2", "i4", "floor_div(n, 2)", "(n / 2)", "with the opposite sign for n"),
        (
            "where(x != y, 1.0, x)",
            "f4",
            "ne_tile(x, y)",
            "cmpf(x, y, predicate::NotEqual, cmp_ordering::Ordered)",
            "when some elements are NaN",
        ),
    ],
)
def test_a_fault_that_these_arguments_hide_is_still_seen(
    expression, dtype, right, wrong, words, sim, monkeypatch
):
    def faulty(subject, target, write=runtime.write):
        output = write(subject, target)
        assert right in output.source
        return replace(output, source=output.source.replace(right, wrong))

    monkeypatch.setattr(runtime, "write", faulty)
    x = np.arange(1, 65, dtype=dtype)
    translation = pg.translate(python_kernel(expression), pg.partition(x.copy(), 16), x, x % 5 + 2, 7)
    assert translation.agrees is False
    assert words in translation.outcome
    assert (x > 0).all()
