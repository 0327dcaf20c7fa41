"""What a cell may hold, and what running it checks."""

import ml_dtypes
import numpy as np
import pytest
from refusals import assert_cell_refused, marked_kernel, refusal

import playground as pg
from playground.kernel.define import define_cell
from support import distinct, run, simt, tile

pytestmark = pytest.mark.usefixtures("sim")


def define(track, body, namespace=None):
    return define_cell(f"%%{track}\n{body}", track, {} if namespace is None else namespace, "In[1]")


def test_functions_and_constants_are_bound_and_imports_are_not():
    namespace = {}
    source = """
        '''A docstring.'''
        import no_such_package
        from math import pi

        ROWS, COLS = 4, 2 ** 3
        SHAPE: tuple = (ROWS, COLS + 1)
        HALF, TURN = bf16, 2 * pi

        def twice(x):
            return 2 * x

        def k(c: Disjoint):
            '''Fills c.'''
            c[index_1d()] = twice(COLS)
    """
    simt(source, namespace)
    twice, k = namespace.pop("twice"), namespace.pop("k")
    assert namespace == {"ROWS": 4, "COLS": 8, "SHAPE": (4, 9), "HALF": ml_dtypes.bfloat16, "TURN": 2 * np.pi}
    assert (repr(twice), repr(k), k.__doc__) == (
        "<simt helper twice(x)>",
        "<simt kernel k(c: Disjoint)>",
        "Fills c.",
    )
    with refusal(pg.LaunchError, "twice returns a value", "cannot be launched"):
        twice[1, 1](3)


def test_a_numba_script_pastes_in(backend):
    namespace = {}
    script = """
import math
import numpy as np
from numba import cuda, float32

TPB = 16

@cuda.jit(device=True)
def bump(x):
    return math.exp(x) + np.float32(1)

@cuda.jit("void(float32[:], float32[:])", fastmath=True)
def total(x, out):
    mine = cuda.local.array(2, float32)
    i = cuda.grid(1)
    if i < len(x):
        mine[0] = bump(x[i])
        cuda.atomic.add(out, cuda.threadIdx.x % 2, mine[0])

def reference(x, *rest):
    return [v for v in x]

if __name__ == "__main__":
    raise SystemExit(reference(np.ones(3)))
"""
    assert define("simt", script, namespace).notes == (
        "Skipped the __main__ block at line 24: host code is not run.",
    )
    out = np.zeros(2, "f4")
    run(namespace["total"][2, namespace["TPB"]], np.zeros(21, "f4"), out)
    assert out.tolist() == [22, 20]
    with refusal(pg.CompileError, "*args"):
        simt("def k(x):\n reference(x)", namespace)


@pytest.mark.parametrize("signature", ["'int32(i8, float32[:])'", "numba.int32(int64, float32[:])"])
def test_the_signature_of_a_numba_device_function_converts(signature):
    kernel = simt(f"""
        @cuda.jit({signature}, device=True)
        def part(n, x):
            return n / x[0]

        def k(c: Disjoint, x):
            c[index_1d()] = part(1000.9, x)
    """)
    kernel[1, 1](c := np.zeros(1), np.array([0.3], "f4"))
    assert c[0] == 3333


def test_hints_for_type_checkers_do_no_harm():
    kernel = simt("""
        def pair(x: npt.NDArray[np.float32], n: int) -> tuple[float, int]:
            return x[0], n

        def k(c: Disjoint, x: cuda.devicearray.DeviceNDArray, n: Any) -> None:
            both: tuple = pair(x, n)
            c[index_1d()] = both[0] * both[1]
    """)
    kernel[1, 1](c := np.zeros(1), np.array([1.5]), 3)
    assert c[0] == 4.5


def test_a_main_function_is_skipped_with_its_block():
    namespace = {}
    body = "def k():\n pass\ndef main():\n k[1, 1](*[])\nif __name__ == '__main__':\n main()"
    assert define("simt", body, namespace).notes[1].startswith("Skipped main at line 4")
    assert list(namespace) == ["k"]


@pytest.mark.parametrize(
    "statement",
    [
        "x = np.zeros(4)",
        "k[1, 4](x)",
        "print('done')",
        "for n in (1, 2): pass",
        "N += 1",
        "mean = x.mean()",
        "!ls",
    ],
)
@pytest.mark.parametrize("track", ["simt", "tile"])
def test_host_code_is_sent_to_the_next_cell(track, statement):
    with refusal(pg.CompileError, "host code", "next cell") as caught:
        define(track, f"def k(c):\n pass\n{statement}", {"x": np.ones(4), "N": 1})
    assert caught.value.line == 4


@pytest.mark.parametrize(
    ("track", "parameters", "compiles"),
    [
        ("tile", "z: Partition[f32, (128,)], x: Tensor[f32, 1], n: i32", True),
        ("simt", "z: Disjoint[f32, 2], x: Tensor[f16, (-1, 64)], y: 'Mut[i32, 1]'", True),
        ("simt", "z: float32[:, ::1]", True),
        ("tile", "z: Partition[f32, 1]", False),
        ("simt", "z: Disjoint[f32]", False),
        ("simt", "z: Disjoint[f32, 1], n: Const[int]", False),
        ("simt", "z: Disjoint[f32, 1], n", False),
    ],
)
def test_a_cell_compiles_at_once_if_its_annotations_fix_everything(track, parameters, compiles):
    assert [c.kernel for c in define(track, f"def k({parameters}):\n pass").compiled] == ["k"] * compiles


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("c[i] = x[i] «$» 1", ["invalid syntax"]),
        ("c[i] = «sqr»(x[i])", ["sqr is not defined", "Did you mean sqrt?"]),
        ("if x[i] > 0: c[i] = «typo»", ["typo is not defined"]),
        ("for j in range(n): c[i] = «typo»", ["typo is not defined"]),
        ("«total» += x[i]", ["used before it is assigned"]),
        ("c[i] = «cuda.threadIdx.w»", ["cuda.threadIdx.w is not available"]),
        ("c[i] = «c.sise»", ["no attribute sise", "Did you mean size?"]),
        ("c[i] = «exp(x[i], 2)»", ["exp()", "The call is exp(x)"]),
        ("c[i] = «astype(x[i], 7)»", ["needs a dtype"]),
        ("c[i] = «np.complex64(1) % 2»", ["complex numbers"]),
        ("c[i] = «cuda.random.uniform»(x, i)", ["random numbers"]),
        ("c[i] = «i & 1.5»", ["works on integers"]),
        ("c[i] = «i + 2**64»", ["does not fit in 64 bits"]),
        ("c[i] = «2**10**6»", ["too large"]),
        ("c[i] = «'a' + i»", ["needs numbers", "a string"]),
        ("c[i] = «(1, 2)[2]»", ["out of range", "tuple of 2"]),
        ("«a, b» = grid(3)", ["tuple of 3", "2 names"]),
        ("s = «shared.array(i, f32)»", ["known only at run time", "Const[int]"]),
        ("s = «shared.array(20000, f32)»", ["80,000 bytes", "49,152"]),
        ("for j in «range(i / 2)»: pass", ["range() needs integers", "//"]),
        ("v = «[j for j in x]»", ["comprehensions", "for loop"]),
        ("v = «{}»", ["dictionaries"]),
        ("v = «lambda: 1»", ["lambdas"]),
        ("«raise ValueError»", ["exceptions", "assert"]),
        ("«import math»", ["top of the cell"]),
        ("«global n»", ["global variables"]),
        ("«cuda.syncthreads»", ["never called", "cuda.syncthreads()"]),
        ("j = index_1d; «c[j]» = 1", ["Call it: index_1d()"]),
        ("«c[i]» = threadIdx", ["only a number can be stored"]),
        ("«break»", ["outside any loop"]),
        ("«with n: pass»", ["with unsafe():"]),
        ("«x.shape» = 3", ["only names and array elements"]),
        ("«k(c, x, n)»", ["calls itself", "recursion"]),
        ("v = «bid»(0)", ["belongs to %%tile"]),
    ],
)
def test_running_a_cell_finds_what_needs_no_argument(statement, words):
    assert_cell_refused(
        "simt", f"def k(c: Disjoint, x, n):\n i = index_1d()\n {statement}", pg.CompileError, *words
    )


@pytest.mark.parametrize(
    ("track", "header", "words"),
    [
        ("simt", "def k(c: «Partition[f32]»):", ["belongs to %%tile", "Disjoint"]),
        ("tile", "def k(c: «Disjoint»):", ["belongs to %%simt", "Partition"]),
        ("simt", "def k(c: «Tenser»[f32]):", ["Did you mean Tensor?"]),
        ("simt", "def k(c: «Tensor[2]»):", ["holds a dtype", "Tensor[f32, 2]"]),
        ("simt", "def k(c: «Tensor[f32, (-2,)]»):", ["neither a rank nor a shape"]),
        ("tile", "def k(c: «Partition[f32, 128]»):", ["(128,)"]),
        ("tile", "def k(c: «Partition[f32, (100,)]»):", ["power of two"]),
        ("tile", "def k(c: «Partition[f32, 6]»):", ["from 1 to 5 dimensions"]),
        ("simt", "def k(c: «Disjoint[f32, 0]»):", ["from 1 to 2 dimensions"]),
        ("tile", "def k(c: «Tensor[tf32]»):", ["operand of mma"]),
        ("simt", "def k(c: «3»):", ["not an annotation"]),
        ("simt", "def k(c: «'an array'»):", ["not an annotation"]),
        ("simt", "def k(*«c»):", ["*args"]),
        ("simt", "@«contract(block=2048)»\ndef k(c):", ["1,024 threads"]),
        ("simt", "@«contract(block=(8, 8), domain=1)»\ndef k(c):", ["does not fit a 1-D launch"]),
        ("simt", "@«contract(blocks=8)»\ndef k(c):", ["blocks", "The call is contract("]),
        ("simt", "@«contract(requires='cc.size > 1')»\ndef k(c):", ["mentions cc"]),
        ("simt", "@«contract(requires='c.sum() > 1')»\ndef k(c):", ["beyond arithmetic"]),
        ("simt", "@«contract(requires='c.size = 1')»\ndef k(c):", ["not an expression"]),
        ("tile", "@«contract(block=64)»\ndef k(c):", ["options(warps="]),
        ("simt", "«class K:»", ["classes"]),
    ],
)
def test_mistakes_in_a_header(track, header, words):
    assert_cell_refused(track, f"{header}\n pass", pg.CompileError, *words)


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("c[i] = «x[i, 0]»", ["x has 1 dimension, but is given 2 indices"]),
        ("c[i] = «x[x[i]]»", ["an index must be an integer", "f32"]),
        ("c[i] = «x * 2»", ["needs numbers", "x[i]"]),
    ],
)
def test_the_first_launch_finds_the_rest(statement, words):
    source = f"def k(c: Disjoint, x):\n i = index_1d()\n {statement}"
    kernel = marked_kernel("simt", source)
    with refusal(pg.CompileError, *words, at=source):
        kernel[1, 4](np.zeros(4), np.zeros(4, "f4"))


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("rows, cols = x.shape\nv = rows * cols", 8),
        ("s = local.array(x.ndim + N, x.dtype)\ns[N] = 2\nv = s[N] + len(s)", 8),
        ("v = x.dtype.type(N)\nfor row in x:\n for e in row: v += e", 32),
        ("v = 0\nfor j in static_iter(range(N)): v += shape[j % 2]", 16),
        ("v = 0\nfor n in shape:\n s = local.array(n, f32)\n v += s.size", 8),
        ("if x.ndim == 3: v = x[0, 0, missing]\nelse: v = 8", 8),
        ("if N > 1: half = N // 2\nv = half", 2),
        ("v = max(*shape) + min(x.shape)", 7),
        ("v = N\nwhile v < x.size: v *= 3", 12),
        ("v = x[(1,) * x.ndim] * (3 if x.dtype == f32 else missing)", 3 * 5),
        ("v = 1 if len(shape) == 2 else missing", 1),
        ("v = 1 if len(x.shape) == 2 else missing", 1),
        ("v = odd_part(3 * N) + 1", 4),
        ("v = 1 if x.itemsize == 4 and N else missing", 1),
    ],
)
def test_missing_annotations_cause_no_false_error(statements, expected):
    body = "\n ".join([*statements.split("\n"), "c[index_1d()] = v"])
    c = np.zeros(1)
    helper = "def odd_part(n):\n while True:\n  if n % 2: break\n  n //= 2\n return n"
    simt(f"{helper}\ndef k(c: Disjoint, x, N: Const[int], shape):\n {body}")[1, 1](
        c, np.arange(8, dtype="f4").reshape(2, 4), 4, (3, 5)
    )
    assert c[0] == expected


def test_a_tile_kernel_needs_no_annotations():
    kernel = tile("""
        def k(z, x):
            total = zeros(z.shape, x.dtype)
            for j in range(num_tiles(x, 1, z.shape)):
                total += load(x, (bid(0), j), z.shape)
            if z.shape[1] > 4:
                total = missing
            z.store(total)
    """)
    z, x = np.zeros((6, 4), "f4"), distinct((6, 12))
    run(kernel, pg.partition(z, (2, 4)), x)
    np.testing.assert_array_equal(z, x.reshape(6, 3, 4).sum(1))


def test_an_error_in_a_helper_shows_the_call():
    namespace = {}
    simt("def first(x):\n return x[0, 0]", namespace)
    with refusal(pg.CompileError, "return x[0, 0]", "v = first(x)", "called from here"):
        simt("def k(x: Tensor[f32, 1]):\n v = first(x)", namespace)


@pytest.mark.parametrize(
    ("helper", "words"),
    [
        ("def h(x, y):\n return x", ["h()", "The call is h(x, y)"]),
        ("def h(x: Tensor):\n return 1", ["declares x: Tensor", "a scalar i32"]),
        ("def h(x: Const[int]):\n return 1", ["declares x: Const[int]"]),
        ("def h(x):\n if x: return 1", ["on one path, and None on another"]),
    ],
)
def test_mistakes_in_a_call(helper, words):
    assert_cell_refused("simt", f"{helper}\ndef k():\n v = «h(index_1d())»", pg.CompileError, *words)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("def k():\n v = " + " + ".join(["index_1d()"] * 2000), ["Split long expressions"]),
        ("def k():\n v = " + "(" * 300 + "1" + ")" * 300, ["too many nested"]),
        ("def k():\n for j in static_iter(range(10**6)): pass", ["at most 4,096"]),
        ("#" * 600_000, ["the limit is 500,000"]),
        ("def k():\n v = 1\0", ["null"]),
        ("__global__ void k(float *x) {}\ndef f(): pass", ["CUDA C++"]),
        ("```python\ndef k(): pass\n```", ["Markdown"]),
        ("def k():\n print(\u201chi\u201d)", ["curly quote"]),
        ("def k():\n\u00a0\u00a0v = 1\n\u00a0\u00a0\u00a0w = 2", ["unexpected indent"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_what_is_not_a_kernel_gets_a_plain_answer(body, words):
    with refusal(pg.CompileError, *words):
        define("simt", body)


@pytest.mark.parametrize("name", ["main", "exp", "float4", "new", "größe", "加", "_"])
def test_any_python_name_will_do(backend, name):
    names = [
        "int",
        "this",
        "NULL",
        "é",
        "e_",
        "長さ",
        "_1",
        "status",
        "threadIdx_",
        "size_t",
        "c_shape0",
        "r",
    ]
    steps = "".join(
        f"\n {new} = {old} * {old} % 7 + 1" for old, new in zip(["i", *names], names, strict=False)
    )
    c, expected = np.zeros(4, "i4"), np.arange(4)
    run(simt(f"def {name}(c: Disjoint, auto):\n i = index_1d(){steps}\n c[i] = r + auto")[1, 4], c, auto=3)
    for _ in names:
        expected = expected * expected % 7 + 1
    np.testing.assert_array_equal(c, expected + 3)
