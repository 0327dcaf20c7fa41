"""Intrinsics, conversions that may fail, and conditional compilation."""

import math

import numpy as np
import pytest

import playground as pg
from support import run, simt

F = np.array([0.25, 2.5, 3.5, 7.0], "f4")
N = np.array([-7, 300, 5, -(2**31)], "i4")
BYTES = np.arange(1, 15, dtype="u1")


def computed(code, uses=""):
    """The value of a block, as an f64, in which f and n are this thread's elements of F and N."""
    kernel = simt(f"""
        {uses}
        #[kernel]
        fn k(mut out: DisjointSlice<f64>, fs: &[f32], ns: &[i32], bytes: &[u8]) {{
            let i = thread::index_1d().get();
            let (f, n) = (fs[i], ns[i]);
            *out.get_mut(thread::index_1d()).unwrap() = ({{ {code} }}) as f64;
        }}
        """)
    out = np.zeros(4)
    run(kernel[1, 4], out, F, N, BYTES, targets=())
    return out


CASES = {
    "core::intrinsics::fmuladdf32(f, 3.0, 1.0)": 3 * F + 1,
    "core::intrinsics::logf32(f) + std::intrinsics::exp2f32(f)": np.log(F) + 2**F,
    "core::intrinsics::powf64(f as f64, 1.5) * core::intrinsics::powif64(2.0, -2)": F**1.5 / 4,
    "core::intrinsics::roundf32(f) * 10.0 + core::intrinsics::round_ties_even_f32(f)": [0, 32, 44, 77],
    "core::intrinsics::maxnumf32(f, f32::NAN)": F,
    "core::intrinsics::minimumf32(f, f32::NAN)": [math.nan] * 4,
    "core::intrinsics::fdiv_fast(core::intrinsics::fadd_algebraic(f, 1.0), 2.0)": (F + 1) / 2,
    "core::intrinsics::ctpop(n) + core::intrinsics::cttz(n)": [30, 6, 2, 32],
    "core::intrinsics::saturating_sub(n, 1)": [-8, 299, 4, -(2**31)],
    "core::f32::math::floor(f) + core::f32::math::mul_add(f, f, 1.0)": np.floor(F) + F * F + 1,
    "float::rsqrt_approx_f32(f) + float::ex2_approx_ftz_f32(f - 140.0) * 1e38": F**-0.5,
    "convert::cvt_f32_f16x2_hi(convert::cvt_f16x2_f32(1.0, f))": F,
    "n.midpoint(-2)": [-4, 149, 1, -(2**30) - 1],
    "(1 - i as i32).rem_euclid(n)": [1, 0, 4, 2**31 - 2],
    "(i as i32 + 1).div_euclid(n) * 10 + (-1i32).div_euclid(n)": [1, -1, -1, 1],
    "let byte: u8 = n.try_into().unwrap_or(9); byte": [9, 9, 5, 9],
    "let at: Result<usize, _> = n.try_into(); at.is_ok() as u8": [0, 1, 1, 0],
    "u16::from_le_bytes(bytes[2 * i..2 * i + 2].try_into().unwrap())": BYTES[:8].view("<u2"),
    'let word = bytes[i..i + 2].try_into().expect("two"); u16::from_be_bytes(word)': [258, 515, 772, 1029],
    "match bytes[10 + i..].try_into() { Ok(w) => u16::from_le_bytes(w), Err(_) => 0 }": [0, 0, 3597, 0],
    "let pair: &[u8; 2] = bytes[i..][..2].try_into().unwrap(); pair[1]": [2, 3, 4, 5],
    "<[u8; 3]>::try_from(&bytes[..i]).map_or(0, |three| three[2])": [0, 0, 0, 3],
    "let (fours, rest) = bytes.as_chunks::<4>(); fours[i % 3][1] + rest[0]": [15, 19, 23, 15],
    "bytes[11 + i..].first_chunk::<2>().map_or(0, |pair| pair[1])": [13, 14, 0, 0],
    "let row = MatrixView32::new(fs, 2).row(i as u32, 2).unwrap_or(RowView32::empty()); "
    "row.get(1).unwrap_or(-1.0)": [2.5, 7, -1, -1],
    "*fs.get(i + 2).unwrap_or(&-1.0)": [3.5, 7, -1, -1],
    "let s = 1; #[cfg(debug_assertions)] let s = 2; #[cfg(all(not(test), not(doc)))] let s = s + 4; s": [5]
    * 4,
}


@pytest.mark.parametrize("code", CASES)
def test_an_expression_has_its_value(code, backend):
    np.testing.assert_allclose(computed(code), CASES[code], rtol=1e-6)


def test_an_imported_intrinsic_and_imported_variants(backend):
    uses = "use core::intrinsics::*; enum Sign { Minus, Plus } use Sign::*;"
    code = "let s = if n < 0 { Sign::Minus } else { Sign::Plus }; match s { Minus => -f, Plus => sqrtf32(f) }"
    np.testing.assert_allclose(computed(code, uses), np.where(N < 0, -F, np.sqrt(F)), rtol=1e-6)


def test_a_slice_of_another_length_does_not_convert(backend):
    with pytest.raises(pg.KernelFault, match="called on Err"):
        computed("u16::from_le_bytes(bytes[..i].try_into().unwrap())")


@pytest.mark.parametrize(
    ("code", "uses"),
    [
        ('let s = 1; #[cfg(feature = "fast")] let s = 2; s', ""),
        ("S", '#[cfg(feature = "a")] const S: i32 = 1; #[cfg(not(feature = "a"))] const S: i32 = 2;'),
    ],
)
def test_a_choice_that_only_the_crate_can_make_is_refused(code, uses):
    with pytest.raises(pg.CompileError, match="to decide a #"):
        computed(code, uses)
