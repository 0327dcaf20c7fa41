"""A kernel that is marked @cuda.jit, against real Numba: on the CPU, and as Numba-CUDA on a GPU.

PLAYGROUND_RANDOM_PROGRAMS sets how many random kernels are compared.
"""

import itertools
import math
import operator

import numba
import numpy as np
import pytest
from numba_peer import import_cuda
from random_programs.programs import seeds
from refusals import refusal

import playground as pg
from dialects.numba_kernels import HEAD, THREADS, RandomKernel
from playground.diagnostics import Source, Span
from playground.frontend.core.builder import Builder
from playground.frontend.core.numba import NUMBA, dtype_of
from playground.ir import types
from playground.ir.values import Value
from support import run, simt

DTYPES = [dtype for dtype in types.DTYPES if not dtype.is_narrow_float]
OPERATORS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "pow", "xor", "lt", "eq", "neg")},
    "div": operator.truediv,
    "floor_div": operator.floordiv,
    "floor_mod": operator.mod,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "and": operator.and_,
    "not": operator.invert,
    **{name: getattr(math, name) for name in ("sqrt", "exp", "atan2", "hypot", "copysign")},
}


def as_numbas(dtype):
    return numba.from_dtype(dtype.numpy)


@pytest.fixture(scope="module")
def numbas_types():
    context = numba.core.registry.cpu_target.typing_context
    context.refresh()
    return context


@pytest.mark.parametrize("name", OPERATORS)
def test_the_type_of_every_operation_is_numbas(numbas_types, name):
    compared = 0
    for dtypes in itertools.product(DTYPES, repeat=1 if name in ("neg", "not", "sqrt", "exp") else 2):
        function = numbas_types.resolve_value_type(OPERATORS[name])
        try:
            theirs = numbas_types.resolve_function_type(function, tuple(map(as_numbas, dtypes)), {})
        except numba.TypingError:
            continue
        b = Builder(Span(Source("", ()), 1, 0, 0), "thread")
        ours = NUMBA.operate(b, name, [Value(types.Type(dtype)) for dtype in dtypes])
        assert as_numbas(dtype_of(ours)) == theirs.return_type, dtypes
        compared += 1
    assert compared >= 9


def test_the_type_of_every_join_is_numbas(numbas_types):
    b = Builder(Span(Source("", ()), 1, 0, 0), "thread")
    for pair in itertools.product(DTYPES, repeat=2):
        ours = Value(NUMBA.joined_type(b, [Value(types.Type(dtype)) for dtype in pair]))
        assert as_numbas(dtype_of(ours)) == numbas_types.unify_pairs(*map(as_numbas, pair)), pair


def defined(source, **names):
    exec(source, names := {"np": np, "math": math, **names})
    return names["kernel"]


@pytest.mark.parametrize("seed", seeds(16))
def test_a_random_kernel_gives_what_numba_gives_on_the_cpu(sim, seed):
    program = RandomKernel(seed, for_cpu=True)
    thread = numba.njit(defined(HEAD.replace("(", "(i, ") + program.body), error_model="numpy")
    arguments = program.arguments()
    for i in range(THREADS):
        thread(i, *arguments)
    program.compare(program.ours(), arguments)


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:.*(Grid size|Host array)")
@pytest.mark.parametrize("seed", seeds(16))
def test_a_random_kernel_gives_what_numba_cuda_gives(seed):
    pytest.importorskip("numba_cuda")
    program, cuda = RandomKernel(seed), import_cuda()
    try:
        cuda.jit(defined(program.source, cuda=cuda))[1, THREADS](*(arguments := program.arguments()))
    except numba.TypingError:
        pytest.skip("Numba takes an integer that was unsigned at first for a float, and refuses the kernel.")
    for backend in ("gpu", "sim"):
        with pg.use(backend):
            program.compare(program.ours(), arguments)


def A(dtype, *values):  # noqa: N802
    return np.array(values, dtype)


# Each gives `r` from the array `a` and the scalar `b`.
PROBES = {
    "a congruential generator": (
        "r = a[0]\nfor _ in range(5):\n    r = (r * 1103515245 + 12345) % 2**31",
        *(A("u4", 7), 0, 2_131_988_640),
    ),
    "a named constant wraps": (
        "s = 42\ns *= 6364136223846793005\ns = s * 6364136223846793005 + 1\nr = s >> 33",
        *(A("u4", 7), 0, 265782602),
    ),
    "a named constant that is unsigned": ("h = 2**64 - 8\nr = h // 2", A("u4", 7), 1, -4),
    "the function pow is not folded": ("r = pow(2, -1)", A("u4", 7), 0, 0),
    "a sum of squares": ("r = 0\nfor v in a:\n    r += v * v", A("i4", 2**20, 2**20), 0, 2**41),
    "a sum from 0.0 is float64": ("r = 0.0\nfor v in a:\n    r += v", A("f4", 2**24, 1, 1), 0, 2**24 + 2),
    "the method sum keeps float32": ("r = a.sum()", A("f4", 2**24, 1, 1), 0, 2**24),
    "the method sum widens integers": ("r = a.sum()", A("i4", *[2**30] * 4), 0, 2**32),
    "one over the size": ("r = 1.0 / a.size", A("f4", 1, 2, 3), 0, 1 / 3),
    "a float argument": ("r = a[0] * b", A("f4", 1), 0.1, 0.1),
    "an int argument": ("r = b * b", A("f4", 1), 100_000, 10**10),
    "an annotation is only a hint": ("r: np.int32 = b * b", A("f4", 1), 100_000, 10**10),
    "unsigned minus a literal": ("r = a[0] - 2", A("u4", 1), 0, -1),
    "unsigned joins signed": ("r = a[0] if b else -1", A("u8", 2**53 + 1), 1, 2**53),
    "an expression that was unsigned at first": (
        "h = a[0]\nfor _ in range(2):\n    r = h * a[1] % 2\n    h = np.int64(h)",
        *(A("u4", 2**30 + 1, 2**30 + 1), 0, 0),
    ),
    "a computed negative index": ("r = a[b - 2] + (5, 6, 7)[b - 3]", A("i4", 10, 20, 30), 1, 36),
    "a computed negative bound": ("r = a[b:].sum() + a[:b].size", A("i4", 10, 20, 30), -2, 51),
    "a negative power of an integer": ("r = a[0] ** -1", A("i4", 2), 0, 0),
    "a negative power of a constant": ("n = 3\nr = 10**-n + 10**-1", A("i4", 0), 0, 0.1),
    "a break gives another type": (
        "r = a[0]\nfor _ in range(2):\n    r += a[1]\n    if r < 0:\n        r = 0.5\n        break",
        *(A("f4", 2**24, 1), 0, 2**24),
    ),
    "round to digits": ("r = round(a[0], b)", A("f4", 2.675), 2, float(np.float32(2.67))),
    "a NaN against an integer": ("r = max(a[0], 0)", A("f4", math.nan), 0, math.nan),
    "a NaN against a float": ("r = max(a[0], 0.5)", A("f4", math.nan), 0, 0.5),
    "the method max keeps a NaN": ("r = a.max()", A("f8", 1, math.nan, 2), 0, math.nan),
    "floor of an integer": ("r = math.floor(a[0]) + 1", A("i8", 2**53), 0, 2**53),
    "the bits of an int64": ("r = cuda.popc(a[0] - 2) + cuda.clz(a.size)", A("i4", 1), 0, 64 + 63),
    "a ballot is signed": ("r = cuda.ballot_sync(1, True) << 31 >> 31", A("i4", 0), 0, 1),
    "libdevice works on doubles": ("r = libdevice.sqrt(a[0])", A("f4", 2), 0, math.sqrt(2)),
    "libdevice rounds away from zero": ("r = libdevice.round(a[0])", A("f8", -2.5), 0, -3),
    "float16 and a literal": ("r = a[0] * 2", A("f2", 60_000), 0, 120_000),
}


def probe_source(body):
    lines = ["def kernel(out, a, b):", *body.split("\n"), "out[0] = r"]
    return "\n    ".join(lines)


@pytest.mark.parametrize("name", PROBES)
def test_a_probe_of_numbas_meaning(backend, name):
    body, a, b, expected = PROBES[name]
    run(simt(f"@cuda.jit\n{probe_source(body)}")[1, 1], out := np.zeros(1), a, b)
    np.testing.assert_array_equal(out, [expected])


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:.*(Grid size|Host array)")
# Numba-CUDA cannot compile the method `max`, so that probe has the value that Numba gives on a CPU.
@pytest.mark.parametrize("name", [name for name in PROBES if "method max" not in name])
def test_numba_cuda_itself_gives_what_the_probe_expects(name):
    pytest.importorskip("numba_cuda")
    (body, a, b, expected), cuda = PROBES[name], import_cuda()
    kernel = defined(probe_source(body), cuda=cuda, libdevice=import_cuda("libdevice"))
    cuda.jit(kernel)[1, 1](out := np.zeros(1), a, b)
    np.testing.assert_array_equal(out, [expected])


def test_a_whole_warps_ballot_is_minus_one(backend):
    kernel = simt("@cuda.jit\ndef k(out):\n    out[cuda.grid(1)] = cuda.ballot_sync(-1, True)")
    run(kernel[1, 32], out := np.zeros(32, "i8"))
    assert out.tolist() == [-1] * 32


@pytest.mark.parametrize(
    ("signature", "n", "expected"),
    [
        ('"void(float64[:], int64)"', 100_000, 10**10),
        ('"(f8[:], f4)"', 0.1, float(np.float32(0.1) ** 2)),
        ("void(float64[:], int8)", 130, 126**2),
        ("SIGNATURE", 0.1, float(np.float32(0.1) ** 2)),
        ('["void(f4[:], f4)", "void(f8[:], f8)"]', 0.1, 0.1 * 0.1),
    ],
)
def test_a_signature_types_a_kernels_scalars(sim, signature, n, expected):
    source = f'SIGNATURE = "void(f8[:], f4)"\n@cuda.jit({signature})\ndef k(out, n):\n    out[0] = n * n'
    simt(source)[1, 1](out := np.zeros(1), n)
    assert out[0] == expected


def test_an_unmarked_helper_has_its_callers_dialect_and_a_marked_one_its_own(sim):
    names = {}
    helpers = "def plain(v):\n    return v * v\n@cuda.jit(device=True)\ndef marked(v):\n    return v * v\n"
    simt(helpers, names)
    for mark, expected in (("", [0, 2**40]), ("@cuda.jit\n", [2**40, 2**40])):
        kernel = simt(f"{mark}def k(out, a):\n    out[0], out[1] = plain(a[0]), marked(a[0])", names)
        kernel[1, 1](out := np.zeros(2, "i8"), A("i4", 2**20))
        assert out.tolist() == expected


def square(out, n):
    out[0] = n * n


def halve(out, a):
    out[0] = a[0] * 0.1


def test_a_function_that_numba_has_decorated_keeps_its_meaning(sim):
    pg.simt(numba.njit(halve))[1, 1](out := np.zeros(1), A("i4", 3))
    assert out[0] == 3 * 0.1
    pg.simt(numba.njit("void(f8[:], i1)")(square))[1, 1](out, 130)
    assert out[0] == 126**2


@pytest.mark.parametrize("opening", ["from numba import i8, u1", "from numba.types import *"])
def test_numbas_short_names_count_bytes(sim, opening):
    source = f"{opening}\n@cuda.jit\ndef k(out):\n    out[0], out[1], out[2] = i8(300), u1(300), nb.u8(300)"
    simt(source)[1, 1](out := np.zeros(3))
    assert out.tolist() == [300, 44, 300]


def test_the_new_package_name(sim):
    kernel = simt("from numba_cuda_mlir import cuda\n@cuda.jit\ndef k(a):\n    a[cuda.grid(1)] %= 5")
    kernel[1, 2](a := A("i4", -8, 9))
    assert a.tolist() == [2, 4]


def test_an_index_that_stays_negative_is_a_fault(backend):
    with refusal(pg.KernelFault, "out of range"):
        simt("@cuda.jit\ndef k(out, n):\n    out[n] = 1")[1, 1](np.zeros(4), -5)


def test_a_trace_points_out_negative_indices_and_f64(sim):
    source = "@cuda.jit\ndef k(out, x):\n    i = cuda.grid(1)\n    out[i] = x[i - 1] * 0.5 + x[i] * x[i]"
    negative, slow = simt(source)[1, 4].trace(np.zeros(4, "f4"), np.zeros(4, "f4")).notes
    assert "line 5, x[i - 1] has the index -1 in thread 0" in negative
    assert "`x[i - 1] * 0.5` on line 5" in slow
    assert "`x[i] * x[i]`" not in slow
    assert simt(source.replace("i - 1", "3 - i"))[1, 4].trace(np.zeros(4), np.zeros(4, "f4")).notes == ()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_only_nanmin_and_nanmax_replace_an_element_that_is_a_nan(backend, dtype):
    kernel = simt("""
        @cuda.jit
        def k(out, a):
            row, i = cuda.blockIdx.x, cuda.threadIdx.x
            cuda.atomic.min(out, (row, 0), a[i])
            cuda.atomic.max(out, (row, 1), a[i])
            cuda.atomic.nanmin(out, (row, 2), a[i])
            cuda.atomic.nanmax(out, (row, 3), a[i])
    """)
    out = np.array([[np.nan] * 4, [2] * 4], dtype)
    run(kernel[2, 3], out, A(dtype, 1, np.nan, 3))
    np.testing.assert_array_equal(out, [[np.nan, np.nan, 1, 3], [1, 3, 1, 3]])
