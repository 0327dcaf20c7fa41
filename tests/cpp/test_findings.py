"""What is found in C++ kernels, in C++'s own words, and that the advice leads to a kernel that passes."""

import re
from dataclasses import dataclass

import numpy as np
import pytest
from refusals import marked_kernel, refusal, unmarked

import playground as pg
from support import distinct, run, run_lowered, simt

PYTHONS_WORDS = re.compile(
    r"(?<!_)\b(syncthreads|syncwarp|threadfence|ballot_sync|any_sync)|atomic\.|shared\.array|warp_reduce"
    r"|\bgrid\(|with unsafe|Disjoint|\bMut\b|\b[iuf](32|64)\b|order=|scope=|\[:n\]"
)
HEAD = "__global__ void k(float* z, const float* x, int n) {\n"
HEAD += "int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;\n"
TAIL = "".join(f"s[t] += s[t + {step}]; " for step in (8, 4, 2, 1))
STEP = "v += s[t + {0}]; __syncwarp(); s[t] = v; __syncwarp();"
FILL = "__shared__ float all[64]; all[t] = x[i]; __syncthreads();\nvolatile float* s = all;\n"


@dataclass
class Bug:
    body: str
    error: type
    words: tuple[str, ...]
    # Following the advice replaces the first with the second.
    repair: tuple[str, str]
    # Whether a GPU finds it too.
    anywhere: bool = True


BUGS = {
    "missing barrier": Bug(
        "__shared__ float s[8][8];\n«s[t / 8][t % 8]» = x[i];\nz[i] = s[t % 8][t / 8];",
        pg.RaceError,
        ("two threads use s[1][0] with no barrier", "Call __syncthreads() between lines 5 and 6"),
        ("\nz[i]", "\n__syncthreads(); z[i]"),
    ),
    "divergent barrier": Bug(
        "if (t < 32) { z[i] = 1; «__syncthreads()»; }\nz[i] = 2;",
        pg.RaceError,
        ("divergent barrier", "Move it out of the branch"),
        ("__syncthreads(); }", "} __syncthreads();"),
    ),
    "lost update": Bug(
        "«z[n + 2]» += x[i];",
        pg.RaceError,
        ("two threads update z[1, 2] at once", "atomicAdd(&array[index], x)"),
        ("z[n + 2] += x[i]", "atomicAdd(&z[n + 2], x[i])"),
    ),
    "no block index": Bug(
        "«z[threadIdx.x]» = blockIdx.x;",
        pg.RaceError,
        ("two threads write z[0, 0]", "blockIdx.x * blockDim.x + threadIdx.x counts across blocks"),
        ("z[threadIdx.x]", "z[blockIdx.x * blockDim.x + threadIdx.x]"),
    ),
    "another block's result": Bug(
        "«z[i]» = x[i];\nfloat v = z[127 - i];\nif (v < -1) z[i] = 0;",
        pg.RaceError,
        ("__syncthreads() waits only for its own block", "cooperative_groups::this_grid().sync()"),
        (
            "\nfloat v = z[127 - i];",
            (
                "\ncooperative_groups::this_grid().sync(); float v = z[127 - i]; "
                "cooperative_groups::this_grid().sync();"
            ),
        ),
    ),
    "an atomic for one block": Bug(
        "«atomicAdd_block(z, 1)»;",
        pg.RaceError,
        ("does not end in _block",),
        ("atomicAdd_block", "atomicAdd"),
    ),
    "a mask with absent lanes": Bug(
        "if (t % 2) z[i] = «__shfl_xor_sync(0xffffffff, x[i], 2)»;\nz[i] += 1;",
        pg.RaceError,
        ("__ballot_sync(0xffffffff, condition)",),
        (
            "if (t % 2) z[i] = __shfl_xor_sync(0xffffffff",
            "auto m = __ballot_sync(~0u, t % 2); if (t % 2) z[i] = __shfl_xor_sync(m",
        ),
    ),
    "two extern arrays": Bug(
        "extern __shared__ float a[];\nextern __shared__ int b[];\n«a[t]» = 1;\nb[63 - t] = 2;",
        pg.RaceError,
        ("Every extern __shared__ array starts at byte 0", "b = (T*)(a + n)"),
        ("extern __shared__ int b[];", "int* b = (int*)(a + 64);"),
    ),
    "a volatile tail": Bug(
        FILL
        + f"if (t < 32) {{ «s[t]» += s[t + 32]; s[t] += s[t + 16]; {TAIL}}}\nif (!t) z[blockIdx.x] = s[0];",
        pg.RaceError,
        ("only `volatile` between them", "v += all[tid + 16]; __syncwarp(); all[tid] = v; __syncwarp();"),
        (
            f"s[t] += s[t + 32]; s[t] += s[t + 16]; {TAIL}",
            "float v = s[t]; " + " ".join(map(STEP.format, (32, 16, 8, 4, 2, 1))),
        ),
    ),
    "out of bounds": Bug(
        "«z[i + 3]» = 1;",
        pg.KernelFault,
        ("z[8, 0] is out of range: z has shape (8, 16)", "index is 128", "Guard the access"),
        ("z[i + 3]", "if (i + 3 < 128) z[i + 3]"),
    ),
    "a vector out of bounds": Bug(
        "«((float4*)z)[i]» = make_float4(1, 2, 3, 4);",
        pg.KernelFault,
        ("z[8, 0] is out of range",),
        ("((float4*)z)[i]", "if (i < 32) ((float4*)z)[i]"),
    ),
    "before the start": Bug(
        "z[i] = «x[i - 1]»;", pg.KernelFault, ("x[-1] is out of range",), ("z[i]", "if (i > 0) z[i]")
    ),
    "past a shared row": Bug(
        "__shared__ float s[2][32];\n«s[t / 32][t]» = 1;",
        pg.KernelFault,
        ("s[1][32] is out of range",),
        ("[2][32]", "[2][64]"),
    ),
    "misaligned vector": Bug(
        "if (i < 31) { float4 v = «*(const float4*)(x + 4 * i + n / 16)»; z[i] = v.w; }",
        pg.KernelFault,
        (
            "misaligned address: a float4 must start at a multiple of 16 bytes",
            "element 1 of x",
            "multiple of 4",
        ),
        ("n / 16", "n / 4"),
    ),
    "division by zero": Bug(
        "z[i] = «n / t»;", pg.KernelFault, ("division by zero",), ("n / t", "t ? n / t : 0")
    ),
    "assert": Bug("«assert(t < n)»;", pg.KernelFault, ("t < n",), ("t < n", "t < 4 * n")),
    "uninitialised shared memory": Bug(
        "__shared__ float s[64];\nif (t < n) s[t] = 1;\n__syncthreads();\nz[i] = «s[t]»;",
        pg.KernelFault,
        ("s[16] is read before anything has been written",),
        ("if (t < n) s[t] = 1", "s[t] = t < n"),
        anywhere=False,
    ),
    "uninitialised variable": Bug(
        "float sum;\nfor (int j = 0; j < n; j++) sum += x[j];\n«z[i]» = sum;",
        pg.KernelFault,
        ("sum is used before it is given a value", "Initialise sum where it is declared"),
        ("sum;\nfor", "sum = 0;\nfor"),
        anywhere=False,
    ),
    "signed overflow": Bug(
        "int h = «i * 1103515245»;\nz[i] = h % n;",
        pg.KernelFault,
        ("signed overflow", "thread 2 of block 0, 2 * 1,103,515,245 is 2,207,030,490", "unsigned"),
        ("int h = i * 1103515245", "unsigned h = i * 1103515245u"),
        anywhere=False,
    ),
    "signed overflow in 64 bits": Bug(
        "z[i] = «(1ll << 62) * i»;",
        pg.KernelFault,
        ("does not fit in 64 bits",),
        ("1ll", "1ull"),
        anywhere=False,
    ),
    "beyond the proof": Bug(
        "if (x[i] >= 0) «__syncthreads()»;",
        pg.UnprovedError,
        ("the contents of x", "`#pragma unsafe`"),
        ("if (x[i] >= 0) __syncthreads();", "#pragma unsafe\n{ if (x[i] >= 0) __syncthreads(); }"),
    ),
}


def source_of(body):
    include = "#include <cooperative_groups.h>\n" if "cooperative" in body else ""
    return f"{include}{HEAD}{body}\n}}"


def arguments():
    return np.zeros((8, 16), "f4"), distinct((8, 16)), 16


@pytest.mark.parametrize("name", BUGS)
def test_a_bug_is_named_in_cpps_words_and_its_repair_passes(name, backend):
    bug = BUGS[name]
    kernel = marked_kernel("simt", source_of(bug.body))[2, 64, 0, 512]
    if bug.anywhere or backend == "sim":
        with refusal(bug.error, *bug.words, at=source_of(bug.body)) as caught:
            kernel(*arguments())
        assert not PYTHONS_WORDS.search(caught.value.message + caught.value.hint)
    assert bug.repair[0] in unmarked(bug.body)
    repaired = simt(source_of(unmarked(bug.body).replace(*bug.repair)))[2, 64, 0, 512]
    run(repaired, *arguments(), targets=())
    assert repaired.trace(*arguments()).findings == []


@pytest.mark.parametrize("name", ["out of bounds", "a vector out of bounds", "misaligned vector"])
def test_the_code_for_a_gpu_reports_the_same(name):
    bug = BUGS[name]
    with refusal(bug.error, *bug.words):
        run_lowered(marked_kernel("simt", source_of(bug.body))[2, 64], *arguments())


def test_shuffles_repair_a_volatile_tail_too(backend):
    steps = "for (int d = 16; d; d /= 2) v += __shfl_down_sync(0xffffffff, v, d);"
    kernel = simt(
        source_of(FILL + f"if (t < 32) {{ float v = s[t] + s[t + 32]; {steps} if (!t) z[blockIdx.x] = v; }}")
    )
    z, x, n = arguments()
    run(kernel[2, 64], z, x, n)
    np.testing.assert_array_equal(z[0, :2], x.reshape(2, 64).sum(axis=1))


def test_an_overflow_whose_result_is_not_used_is_no_fault(sim):
    z, x, n = arguments()
    simt(source_of("z[i] = i < 2 ? i * 1103515245 : 0;"))[2, 64](z, x, n)
    assert z[0, :3].tolist() == [0, np.float32(1103515245), 0]


@pytest.mark.parametrize(
    ("source", "line"),
    [
        (source_of("#pragma unsafe\n#pragma unroll\nfor (int j = 0; j < 1; j++) z[(int)x[i + j]] = i;"), 4),
        ("#pragma unsafe  // x is a permutation\n" + source_of("z[(int)x[i]] = i;"), 2),
        (
            "#pragma unsafe\n__device__ void put(float* p) { *p += 1; }\n" + source_of("put(z + (int)x[i]);"),
            2,
        ),
    ],
)
def test_the_pragma_covers_a_statement_or_a_function(source, line, sim):
    z, x, n = arguments()
    kernel = simt(source)[2, 64]
    assert kernel.check(z, x, n).unsafe_lines == [line]
    with pytest.warns(pg.RaceWarning):
        kernel(z, 0 * x, n)


def test_the_pragma_covers_nothing_more(sim):
    with refusal(pg.RaceError, "two threads write z[0, 0]"):
        simt(source_of("#pragma unsafe\nz[(int)x[i]] = 1;\nz[0] = t;"))[2, 64](*arguments())


def test_a_whole_cell_or_string_can_opt_out(sim):
    source = source_of("z[(int)x[i]] = i;")
    for kernel in (simt(source, unsafe=True), pg.cpp(source, unsafe=True).k):
        assert kernel[2, 64].check(*arguments()).unsafe_lines == [1]


@pytest.mark.gpu
def test_a_device_array_that_starts_off_a_boundary_is_misaligned_too():
    kernel = simt(source_of("float4 v = ((const float4*)(x + n))[i]; z[i] = v.x;"))[1, 2]
    with pg.use("gpu"):
        z, x = pg.zeros(2), pg.arange(16, dtype="f4")[1:]
        with refusal(pg.KernelFault, "misaligned address", "starts 4 bytes after"):
            kernel(z, x, 0)
        kernel(z, x, 3)
    assert z.to_host().tolist() == [4, 8]
