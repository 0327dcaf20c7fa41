"""The functions and operators of cutile-rs, against NumPy."""

import numpy as np
import pytest

import playground as pg
from support import distinct, tile

X = np.array([-7, 7, -8, 5, 0, 9, -1, 12], "i4")
Y = np.array([2, -2, 4, 3, 5, -4, 6, 1], "i4")
A = np.array([0.5, 2, 3, np.nan, 7.5, 1.25, 10, 0.1], "f4")
B = np.array([2, 2, np.nan, 1, 0.25, 3, 1.5, 4], "f4")
NEAREST = "rounding::NearestEven, ftz::Disabled"
RUST_TYPES = {"f4": "f32", "f2": "f16", "i4": "i32", "u4": "u32", "i1": "i8", "b1": "bool"}


def computed(code, like):
    """The value of a block in which x, y, a and b are tiles of shape `s`."""
    like = np.asarray(like)
    kernel = tile(f"""
        #[cutile::entry()]
        fn k<const S: [i32; {like.ndim}]>(
            z: &mut Tensor<{RUST_TYPES[like.dtype.str[1:]]}, S>,
            ints: &Tensor<i32, {{ [-1] }}>,
            floats: &Tensor<f32, {{ [-1] }}>,
        ) {{
            let s = shape![8];
            let (x, y) = (ints.load_tile(s, [0]), load_tile(ints, s, [1]));
            let (a, b) = (floats.load_tile(s, [0]), floats.partition(s).load([1]));
            z.store({{ {code} }});
        }}
    """)
    z = np.zeros_like(like)
    kernel(pg.partition(z, z.shape), np.concatenate([X, Y]), np.concatenate([A, B]))
    return z


CASES = {
    "x / y": np.trunc(X / Y).astype("i4"),
    "x % y": np.fmod(X, Y),
    "(-7 / 2).broadcast(s) + (-7 % 2).broadcast(s)": np.full(8, -4, "i4"),
    "divi(x, y, rounding::Zero)": np.trunc(X / Y).astype("i4"),
    "ceil_div(x, y)": -(-X // Y),
    "(x << absi(y)) ^ noti(x >> absi(y))": (X << abs(Y)) ^ ~(X >> abs(Y)),
    "maxi(addi(x, y, overflow::None), negi(y, overflow::NoWrap))": np.maximum(X + Y, -Y),
    "a / b - exp(negf(a))": A / B - np.exp(-A),
    f"fma(a, b, divf(a, b, {NEAREST}), {NEAREST})": A * B + A / B,
    "rsqrt(a, ftz::Disabled) * exp2(b, ftz::Enabled)": 2**B / np.sqrt(A),
    "2.0 * a - 1.0": 2 * A - 1,
    "max_tile(a, b)": np.fmax(A, B),
    "maxf(a, b, nan::Enabled, ftz::Disabled)": np.maximum(A, B),
    "ne_tile(a, b)": A != B,
    "cmpf(a, b, predicate::NotEqual, cmp_ordering::Ordered)": (A < B) | (A > B),
    "let v: f32 = tile_to_scalar(extract::<f32, { [8] }, { [1] }>(a, [3])); (v != v).broadcast(s)": np.full(
        8, True
    ),
    "divi(x, y, rounding::NegativeInf)": X // Y,
    "mulhii(x, y)": (X.view("u4").astype("u8") * Y.view("u4") >> 32).astype("u4").view("i4"),
    "let bits: Tile<u32, { [8] }> = bitcast(x); absi(bits)": abs(X).view("u4"),
    "let bytes: Tile<i8, { [8] }> = constant(100i8, s); reduce_sum(bytes, 0)": np.array([800]).astype("i1"),
    "ftoi(negf(min_tile(a, b)), rounding::NearestIntToZero)": -np.fmin(A, B).astype("i4"),
    "ftoi_saturating(a * constant(30.0, s), saturating::Enabled)": np.array(
        [15, 60, 90, 0, 127, 37, 127, 3], "i1"
    ),
    "fpowi(negf(b), y)": (-B) ** Y.astype("f4"),
    "fpowf(a, b) + exp_with_rounding(a, rounding::Approx)": A**B + np.exp(A),
    "insert(constant(1, shape![2]), x, [scalar_to_tile(1)])": np.r_[X[:2], 1, 1, X[4:]].astype("i4"),
    "select(lt_tile(x, y).likely::<true>(), x, y)": np.minimum(X, Y),
    "if likely::<false>(program_id(1) + 1 == num_programs(2)) { x } else { y }": X,
    "x.reshape(const_shape![2, 4])": X.reshape(2, 4),
    "let p = ints.partition(s); load_view_raw(&p, [1], None, ordering::Weak, scope::TileBlock, tma::Enabled, "
    "None, [true], s).0": Y,
    "let p = pointer_to_tile(ints.as_ptr()).reshape(shape![1]).broadcast(s).offset_tile(absi(y)); "
    "load_ptr_tko(p, ordering::Weak, None::<scope::Device>, None, None, None, Latency::<0>).0": X[abs(Y)],
    "cmpf(a, b, predicate::NotEqual, cmp_ordering::Unordered)": A != B,
    "cmpf(a, b, predicate::LessThan, cmp_ordering::Unordered)": ~(A >= B),
    "select(cmpi(x, y, predicate::LessThan), a, constant(0.0, s))": np.where(X < Y, A, 0),
    "convert_tile(a)": A.astype("f2"),
    "let later = convert_tile(x); later * b": X.astype("f4") * B,
    "let ones = constant(1.0, s); let n = iota(s); n + ones + a": np.arange(1, 9, dtype="f4") + A,
    "bitcast(x)": X.view("u4"),
    "trunci(x * constant(100, s), overflow::None)": (X * 100).astype("i1"),
    "ftoi(min_tile(a, b), rounding::PositiveInf)": np.ceil(np.fmin(A, B)).astype("i4"),
    "reduce_max(x, 0)": X.max(keepdims=True),
    "reduce_sum(x.reshape(shape![2, 4]), 1)": X.reshape(2, 4).sum(1, "i4"),
    "reduce(x, 0, 0, |p, q| max(p, q) + 0)": X.max(keepdims=True),
    "scan_sum(x, 0, reverse::Reverse, 0)": X[::-1].cumsum(dtype="i4")[::-1].copy(),
    "scan(y, 0, reverse::Forward, 1, |p: i32, q: i32| p * q)": Y.cumprod(dtype="i4"),
    "cat(x, y, 0)": np.concatenate([X, Y]),
    "extract(x, [scalar_to_tile(1)])": X[4:],
    "permute(x.reshape(shape![2, 4]), const_array![1, 0])": X.reshape(2, 4).T.copy(),
    "x.reshape(shape![1, 8]).broadcast(shape![2, 8])": np.stack([X, X]),
    "let n: f32 = convert_scalar(ints.shape()[0]); broadcast_scalar(n, a.shape())": np.full(8, 16, "f4"),
    "let p = make_partition_view(floats, shape![32], padding::NegInf, dim_map::Identity, "
    "get_tensor_token(floats)); p.load([0])": np.concatenate([A, B, np.full(16, -np.inf, "f4")]),
}


@pytest.mark.parametrize("code", CASES)
def test_an_expression_means_what_it_does_upstream(code, backend):
    np.testing.assert_allclose(computed(code, CASES[code]), CASES[code], rtol=1e-6)


def test_a_square_root_rounds_as_it_is_told(backend):
    down, up = (
        computed(f"sqrt(a, rounding::{way}, ftz::Disabled)", A) for way in ("NegativeInf", "PositiveInf")
    )
    known = ~np.isnan(A)
    exact = np.sqrt(A.astype("f8"))[known]
    assert (down[known] < exact).all()
    assert (exact < up[known]).all()
    assert (np.nextafter(down, np.float32("inf")) == up)[known].all()


TINY, HUGE = "constant(1e-40f32, s)", "constant(2e38f32, s)"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (f"mulf({TINY}, constant(1e20, s), rounding::NearestEven, ftz::Enabled)", 0),
        (f"mulf({TINY}, constant(1e20, s), {NEAREST})", 1e-20),
        ("mulf(constant(1e-20f32, s), constant(1e-20, s), rounding::NearestEven, ftz::Enabled)", 0),
        (f"rsqrt({TINY}, ftz::Enabled)", np.inf),
        (f"sqrt({TINY}, rounding::NearestEven, ftz::Enabled)", 0),
        (f"true_div({TINY}, constant(1e-20, s))", 0),
        (f"true_div({HUGE}, {HUGE})", 0),
        (f"{HUGE} / {HUGE}", 1),
    ],
)
def test_flushing_and_approximate_division_give_the_zeros_of_the_gpu(code, expected, backend):
    np.testing.assert_allclose(computed(code, A), expected, rtol=1e-4)


def test_a_permuted_partition_and_a_generic_helper(backend):
    kernel = tile("""
        #[cutile::module]
        mod kernels {
            use cutile::core::*;

            fn doubled<E: ElementType, const S: [i32; 2]>(t: Tile<E, S>) -> Tile<E, S> { t + t }

            #[cutile::entry()]
            fn flip<E: ElementType, const S: [i32; 2]>(z: &mut Tensor<E, S>, x: &Tensor<E, { [-1, -1] }>) {
                let pid = get_tile_block_id();
                z.store(doubled(x.partition_permuted(z.shape(), const_array![1, 0]).load([pid.0, pid.1])));
            }
        }
    """)
    x, z = distinct((10, 21), "i8"), np.zeros((21, 10), "i8")
    kernel(pg.partition(z, (8, 4)), x)
    np.testing.assert_array_equal(z, 2 * x.T)


def test_print_and_assert(backend, capsys):
    kernel = tile(r"""
        #[cutile::entry()]
        fn talk(limit: i32) {
            let here = get_tile_block_id().0;
            cuda_tile_assert!(here < limit, "too many blocks");
            cuda_tile_print!("{} of {}\n", here, get_num_tile_blocks().0);
        }
    """)
    kernel[2](2)
    assert sorted(capsys.readouterr().out.splitlines()) == ["0 of 2", "1 of 2"]
    with pytest.raises(pg.KernelFault, match="too many blocks"):
        kernel[3](2)
