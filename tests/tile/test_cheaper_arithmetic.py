"""The passes of `lowering.arithmetic` apply where they should, and change no result beyond their rule."""

import ml_dtypes
import numpy as np
import pytest

import playground as pg
from playground.ir import ops
from playground.ir.elementwise import APPROXIMATE
from playground.ir.walk import walk
from support import run, run_lowered, tile

BF16 = ml_dtypes.bfloat16
EDGES = [0, 1e-45, 1e-39, 1.2e-38, 1e-30, 1e-9, 1e-4, 1, 3, 11.5, 87, 88.5, 90, 110, 1e9, 1e30, 1e38, 3.4e38]
EDGES = np.array([*EDGES, np.inf, *np.negative(EDGES), -np.inf, np.nan], "f4")


def both_ways(kernel, like, *inputs):
    """The output of a launch, and that of the final program on the simulator."""
    for launch, extra in ((run, {"targets": ()}), (run_lowered, {})):
        out = np.zeros_like(like)
        launch(kernel, pg.partition(out, out.shape), *inputs, **extra)
        yield out


def build_of(kernel, like, *inputs):
    return kernel._plan((pg.partition(like, like.shape), *inputs), {})[0].build


def names_in(region):
    return {op.name for op in walk(region) if isinstance(op, ops.Elementwise)}


def of_x_and_y(expression):
    return tile(f"""
        def k(z: Partition, a: Tensor, b: Tensor):
            x, y = load_tile_like(a, z), load(b, (0, 0), (z.shape[0], 1))
            z.store({expression})
    """)


def with_edges(shape, seed, spread=8):
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=shape) * spread).astype("f4")
    return np.where(rng.random(shape) < 0.4, rng.choice(EDGES, shape), values)


def assert_rounds_alike(found, exact):
    """Each element is the rounding of a number within 2^-14 of the exact one."""
    with np.errstate(all="ignore"):
        low, high = np.sort([(exact * (1 + sign * 2.0**-14)).astype(found.dtype) for sign in (-1, 1)], axis=0)
    found, low, high = (each.astype("f4") for each in (found, low, high))
    np.testing.assert_array_equal(np.isnan(found), np.isnan(exact))
    assert not (wrong := (found < low) | (found > high)).any(), (found[wrong], exact[wrong])


# Approximation


@pytest.mark.parametrize("dtype", ["f2", BF16])
@pytest.mark.parametrize(
    "expression", ["exp(x)", "x / y", "y / x", "x / 3", "x / (1 + exp(-x))", "exp(x) * 1e30", "exp(x - y)"]
)
def test_an_approximation_is_hidden_by_the_rounding(expression, dtype, backend):
    x, y, kernel = with_edges((64, 128), 1), with_edges((64, 1), 2), of_x_and_y(expression)
    assert names_in(build_of(kernel, np.zeros(x.shape, dtype), x, y).source.body) & set(APPROXIMATE)
    with np.errstate(all="ignore"):
        exact = eval(expression, {"exp": np.exp, "x": x, "y": y}).astype("f8")
    for found in both_ways(kernel, np.zeros(x.shape, dtype), x, y):
        assert_rounds_alike(found, exact)


@pytest.mark.parametrize(
    ("expression", "dtype"),
    [
        ("exp(x)", "f4"),
        ("x / y", "f4"),
        ("exp(x).astype(f16)", "f4"),
        ("exp(x) - 1", "f2"),
        ("exp(x) + y", "f2"),
        ("exp(x) - exp(y)", "f2"),
        ("sum(x / y, axis=1, keepdims=True)", "f2"),
        ("x - x / y * y", "f2"),
        ("log(exp(x))", "f2"),
        ("sin(x / y)", "f2"),
        ("exp(x / y).astype(f32) - 1", "f2"),
        ("floor(x / y)", "f2"),
        ("(x / y).astype(f16) - x.astype(f16)", "f2"),
        ("floor((x / y).astype(f16))", "f2"),
        ("where(exp(x) > y, x, y)", "f2"),
        ("where((x / y).astype(f16) == 1, x, y)", "f2"),
        ("(x / y).astype(i32)", "f2"),
        ("(x / y).astype(f8e4m3)", "f2"),
        ("prod(exp(x), axis=1, keepdims=True)", "f2"),
        ("exp(x.astype(f64))", "f2"),
    ],
)
def test_nothing_is_approximated_where_an_output_could_show_it(expression, dtype):
    x = np.ones((8, 32), "f4")
    build = build_of(of_x_and_y(expression), x.astype(dtype), x, x[:, :1])
    assert names_in(build.source.body).isdisjoint(APPROXIMATE)


@pytest.mark.parametrize(("step", "is_approximate"), [("total += exp(x)", True), ("total *= exp(x)", False)])
def test_errors_may_not_pile_up_in_a_loop(step, is_approximate):
    kernel = tile(f"""
        def k(z: Partition, a: Tensor):
            total = ones(z.shape)
            for j in range(a.shape[0]):
                x = load(a, (j, 0), z.shape)
                {step}
            z.store(total)
    """)
    build = build_of(kernel, np.ones((1, 32), "f2"), np.ones((4, 32), "f4"))
    assert ("exp_approx" in names_in(build.source.body)) == is_approximate


@pytest.mark.parametrize(
    ("expression", "is_flushed"),
    [
        ("sum(exp2(x - max(x, axis=1, keepdims=True)), axis=1, keepdims=True)", True),
        ("sum(exp2(x - max(x, axis=0, keepdims=True)), axis=1, keepdims=True)", False),
        ("sum(exp2(x - max(max(x, axis=1, keepdims=True), 0)), axis=1, keepdims=True)", False),
        ("sum(exp2(x - y), axis=1, keepdims=True)", False),
        ("exp2(x - max(x, axis=1, keepdims=True))", False),
        ("sum(exp2(x - max(x, axis=0, keepdims=True))[None], axis=0)", False),
        ("sum(exp2(x - max(x, axis=1, keepdims=True))[None], axis=2).T", True),
        ("1 + exp2(x)", True),
        ("exp2(x).astype(f16)", True),
        ("exp2(x).astype(bf16)", False),
    ],
)
def test_subnormals_are_flushed_only_where_they_are_lost_anyway(expression, is_flushed):
    x = np.ones((8, 32), "f4")
    assert (
        "exp2_ftz" in names_in(build_of(of_x_and_y(expression), x, x, x[:, :1]).source.body)
    ) == is_flushed


# Division


@pytest.mark.parametrize("expression", ["x / y", "x / 3", "x / 4", "x / b[5, 0]", "x / -0.1"])
@pytest.mark.parametrize("dtype", ["f4", "f2", BF16])
def test_a_shared_divisor_gives_the_same_bits(expression, dtype, backend):
    rng = np.random.default_rng(3)
    x = np.ldexp(rng.uniform(-2, 2, (64, 256)), rng.integers(-12, 12, (64, 256)))
    y = np.ldexp(rng.uniform(1, 2, (64, 1)), rng.integers(-4, 4, (64, 1)))
    x[rng.random(x.shape) < 0.1], y[6] = -0.0, 2 - 2.0**-23
    # The other threads stay on the quick path.
    x[32:48], y[40:], x[48:] = with_edges((16, 256), 4), with_edges((24, 1), 5), x[48:] * 2.0**-78
    with np.errstate(all="ignore"):
        x, y = x.astype(dtype), y.astype(dtype)
        constants = {"3": np.float32(3), "4": np.float32(4), "-0.1": np.array(-0.1).astype(dtype), "y": y}
        divisor = constants.get(expression[4:], y[5, 0])
        exact = (x.astype("f4") / divisor.astype("f4")).astype(dtype).astype("f4")
    for found in both_ways(of_x_and_y(expression).options(warps=4), exact, x, y):
        np.testing.assert_array_equal(found, exact)
        np.testing.assert_array_equal(np.signbit(found[exact == 0]), np.signbit(exact[exact == 0]))


@pytest.mark.parametrize("divisor", [1, 2, 3, 7, 641, 2**30, 2**30 + 1, 2**31 - 1, -1, -5])
def test_integers_are_divided_by_a_multiplication(divisor, backend):
    kernel = tile("""
        def k(z: Partition, a: Tensor, d: i32):
            x = load(a, 0, 1024)
            z.store(cat((x // d, x % d, fmod(x, d), x), 0))
    """).options(warps=1)
    x = np.random.default_rng(6).integers(-(2**31), 2**31, 1024).astype("i4")
    x[:9] = [0, 1, -1, 2**31 - 1, -(2**31), divisor, divisor - 1, -divisor, -divisor - 1]
    with np.errstate(all="ignore"):
        exact = np.concatenate([x // divisor, x % divisor, np.fmod(x, divisor), x])
    for found in both_ways(kernel, exact, x, divisor):
        np.testing.assert_array_equal(found, exact)
    assert "mulhi" in names_in(build_of(kernel, exact, x, divisor).lowered.body)


# Sums of matmuls


@pytest.mark.parametrize(
    "step", ["acc += x @ y", "acc = x @ y + acc * 1", "acc += mma(x, y, zeros(c.shape, c.dtype))"]
)
@pytest.mark.parametrize(("dtype", "total"), [("f2", "f4"), ("i1", "i4")])
def test_a_product_is_added_as_mma_adds_it(step, dtype, total, backend):
    kernel = tile(f"""
        def k(c: Partition, a: Tensor, b: Tensor):
            acc = zeros(c.shape, c.dtype)
            for j in range(cdiv(a.shape[1], 32)):
                x, y = load(a, (0, j), (64, 32)), load(b, (j, 0), (32, 64))
                {step}
            c.store(acc)
    """)
    # The products of one step overflow the operands' dtype.
    a, b = (np.random.default_rng(7).integers(0, 127, shape).astype(dtype) for shape in ((64, 90), (90, 64)))
    exact = a.astype(total) @ b.astype(total)
    for found in both_ways(kernel, exact, a, b):
        np.testing.assert_array_equal(found, exact)
    (matmul,) = (op for op in build_of(kernel, exact, a, b).source.all_ops if isinstance(op, ops.Mma))
    assert matmul.accumulator.constant is None


@pytest.mark.parametrize(
    ("mark", "product"), [("", "(x @ x).astype(f32)"), ("", "2 * (x @ x)"), ("@ct.kernel", "x @ x")]
)
def test_other_products_keep_the_dtype_of_their_operands(mark, product, backend):
    kernel = tile(f"""
        import cuda.tile as ct
        {mark}
        def k(c, a):
            x = ct.load(a, (0, 0), (16, 16))
            ct.store(c, (0, 0), ct.zeros((16, 16), ct.float32) + {product})
    """)
    kernel[1](c := np.zeros((16, 16), "f4"), np.full((16, 16), 100, "f2"))
    assert np.isinf(c).all()


# Loop invariants


def test_an_invariant_tile_is_loaded_once_and_only_faults_if_the_loop_runs(backend):
    kernel = tile("""
        def k(z: Partition, a: Tensor, at: i32, n: i32):
            total = zeros(z.shape)
            for j in range(n):
                total += load(a, (j, 0), z.shape) * sum(load(a, (at, 0), z.shape), axis=1, keepdims=True)
            z.store(total)
    """)
    a = np.arange(192, dtype="f4").reshape(3, 64)
    for at, n in ((1, 3), (9, 0)):
        for found in both_ways(kernel, a[:1], a, at, n):
            np.testing.assert_array_equal(found[0], a[:n].sum(0) * a[1].sum())
    with pytest.raises(pg.KernelFault, match="out of range"):
        next(both_ways(kernel, a[:1], a, 9, 1))
    loop = next(op for op in build_of(kernel, a[:1], a, 1, 3).lowered.all_ops if isinstance(op, ops.For))
    assert not any(type(op).__name__ == "Butterfly" for op in walk(loop.body))


def test_a_load_from_an_array_that_the_loop_writes_stays_in_it(backend):
    kernel = tile("""
        def k(z: Partition, n: i32):
            for j in range(n):
                z.store(z.load() + 1)
    """)
    for found in both_ways(kernel, np.zeros(64, "f4"), 3):
        assert (found == 3).all()
