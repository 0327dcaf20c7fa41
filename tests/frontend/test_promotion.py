"""Which type an operation has, and which type a variable has where paths meet."""

import ml_dtypes
import numpy as np
import pytest
from refusals import assert_cell_refused

import playground as pg
from needs import needs_nvrtc
from support import run, simt, tile

pytestmark = pytest.mark.usefixtures("sim")

SCALARS = {
    "flag": np.True_,
    **{f"{kind}{8 * size}_": np.dtype(f"{kind}{size}").type(1) for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"f{8 * size}_": np.dtype(f"f{size}").type(1) for size in (2, 4, 8)},
    "bf16_": ml_dtypes.bfloat16(1),
    "python_int": 1,
    "python_float": 1.0,
}


def dtype_after(define, statements, capsys):
    """The dtype of `v` after the statements."""
    kernel = define(
        f"def k({', '.join(SCALARS)}):\n " + "\n ".join([*statements.split("\n"), "print(v.dtype)"])
    )
    (kernel[1, 1] if define is simt else kernel[1])(**SCALARS)
    return capsys.readouterr().out.strip()


@pytest.mark.parametrize(
    ("expression", "in_simt", "in_tile"),
    [
        ("i64_ + f16_", "f16", "f16"),
        ("f16_ + f32_", "f32", "f32"),
        ("f32_ * f64_", "f64", "f64"),
        ("f16_ + bf16_", "f32", "f32"),
        ("i32_ + i64_", "i64", "i64"),
        ("i32_ + u32_", "u32", "u32"),
        ("u32_ + i64_", "i64", "i64"),
        ("i8_ + i8_", "i32", "i8"),
        ("u8_ * i16_", "i32", "i16"),
        ("-u16_", "i32", "u16"),
        ("flag + flag", "i32", "i32"),
        ("flag & flag", "bool", "bool"),
        ("i8_ < f64_", "bool", "bool"),
        ("i32_ / i32_", "f32", "f32"),
        ("u8_ / 2", "f32", "f32"),
        ("i32_ / i64_", "f64", "f64"),
        ("u64_ / 2", "f64", "f64"),
        ("sqrt(i32_)", "f32", "f32"),
        ("exp(i64_)", "f64", "f64"),
        ("u8_ + 1", "i32", "u8"),
        ("u8_ + 256", "i32", "i32"),
        ("u32_ + 1", "u32", "u32"),
        ("u32_ + -1", "i64", "i64"),
        ("i32_ + 2**31", "i64", "i64"),
        ("u64_ * 0xFFFFFFFFFFFFFFFF", "u64", "u64"),
        ("i32_ * 0.5", "f32", "f32"),
        ("i64_ * 0.5", "f32", "f32"),
        ("f16_ * 0.5", "f16", "f16"),
        ("f16_ * 1e6", "f32", "f32"),
        ("bf16_ + 1", "bf16", "bf16"),
        ("f64_ * 0.5", "f64", "f64"),
        ("f32_ * math.pi", "f32", "f32"),
        ("python_int", "i32", "i32"),
        ("python_float", "f64", "f64"),
        ("python_float * f32_", "f32", "f32"),
        ("(python_float * 2 + 1.5) * f16_", "f16", "f16"),
        ("python_float * i32_", "f32", "f32"),
        ("f64(python_float) * f32_", "f64", "f64"),
        ("i32_ if flag else f16_", "f16", "f16"),
    ],
)
def test_the_type_of_a_mixed_operation(expression, in_simt, in_tile, capsys):
    assert [dtype_after(define, f"v = {expression}", capsys) for define in (simt, tile)] == [in_simt, in_tile]


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("v = f32_\nv = i8_", "i8"),
        ("v: f64 = 1", "f64"),
        ("v = 0\nif flag: v = f32_", "f32"),
        ("v = i32_\nif flag: v = i64_", "i64"),
        ("v = 0\nfor _ in range(i32_): v += f64_", "f64"),
        ("v = 0\nfor _ in range(i32_): v += i64_", "i64"),
        ("v = 0.0\nfor _ in range(i32_): v += f16_", "f32"),
        ("v = 0.0\nfor _ in range(i32_): v += f64_", "f64"),
        ("v = w = 0\nwhile v < 1: v, w = w, f32_", "f32"),
        ("p = (0, 0)\nif flag: p = (f64_, 1)\nv = p[0]", "f64"),
        ("v = i8_\nif 1 > 2: v = f64_", "i8"),
        ("for v in range(i64_): pass", "i64"),
        ("v = threadIdx.x + index_1d()", "i32"),
    ],
)
def test_the_type_of_a_variable(statements, expected, capsys):
    assert dtype_after(simt, statements, capsys) == expected


def test_only_scalars_promote_where_paths_meet():
    source = """
        def k(z: Partition[f32, (8,)], n: i32):
            t = 0
            for _ in range(n):
                t = z.load()
            z.store(«t»)
    """
    assert_cell_refused("tile", source, pg.CompileError, "scalar", "tile of f32", "Give it one type")


def test_paths_may_disagree_about_a_name_that_is_not_used_again():
    kernel = tile("""
        def k(z: Partition[f32, (8,)], n: i32):
            t = 0
            if n:
                t = z.load()
                z.store(t + 1)
    """)
    z = np.zeros(8, "f4")
    run(kernel, pg.partition(z, 8), 1)
    assert z.tolist() == [1] * 8


@needs_nvrtc
@pytest.mark.parametrize("expression", ["x[i] * 0.5", "x[i] / 3 + 1e-3", "sqrt(x[i]) * math.pi", "i / 2"])
def test_literals_bring_in_no_f64(expression):
    kernel = simt(f"""
        def k(c: Disjoint[f32, 1], x: Tensor[f32, 1]):
            i = index_1d()
            c[i] = {expression}
    """)
    assert ".f64" not in kernel.compile().ptx


def test_indices_and_sizes_are_signed():
    kernel = simt("""
        def k(c: Disjoint):
            i = index_1d()
            c[i] = (i - 1 < 0) + (c.size - 9) // 2 + (threadIdx.x - blockDim.x) % 3
    """)
    c = np.zeros(4, "i8")
    run(kernel[1, 4], c)
    assert c.tolist() == [(i - 1 < 0) + (4 - 9) // 2 + (i - 4) % 3 for i in range(4)]
