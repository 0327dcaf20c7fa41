"""C's idioms are proved at real sizes, and a mistake in each is not."""

import numpy as np
import pytest

import playground as pg

N = 1_000_003
ROWS, COLUMNS = 1000, 1500
GLOBAL = "blockIdx.x * blockDim.x + threadIdx.x"

# The parameters after `float* y`, the body, the launch, its numbers, and a change that makes it race.
IDIOMS = {
    "size_t grid-stride": (
        "size_t n",
        """for (size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x; i < n;
             i += (size_t)blockDim.x * gridDim.x)
        y[i] += 1;""",
        (132, 256),
        [N],
        (" * gridDim.x", ""),
    ),
    "a step that is a parameter": (
        "unsigned n, int step",
        f"for (unsigned i = {GLOBAL}; i < n; i += step) y[i] += 1;",
        (132, 256),
        [N, 132 * 256],
        ("i += step", "i += step - 1"),
    ),
    "a pointer that walks": (
        "int n",
        f"for (float *p = y + {GLOBAL}, *end = y + n; p < end; p += blockDim.x * gridDim.x) *p += 1;",
        (132, 256),
        [N],
        (" * gridDim.x", ""),
    ),
    "a row that is walked to its end": (
        "int rows, int columns",
        f"""int row = {GLOBAL}; if (row >= rows) return; y += row * columns;
        for (float* end = y + columns; y != end; ++y) *y += 1;""",
        (4, 256),
        [ROWS, COLUMNS],
        ("y + columns", "y + columns + 1"),
    ),
    "a count that runs down": (
        "int rows, int columns",
        f"int row = {GLOBAL}; if (row >= rows) return; y += row * columns; while (columns--) *y++ += 1;",
        (4, 256),
        [ROWS, COLUMNS],
        ("columns--", "columns-- >= 0"),
    ),
    "a counter that is tested with !=": (
        "int rows, int columns",
        f"""int row = {GLOBAL};
        if (row < rows) for (int i = 0; i != columns; i += 2) y[row * columns + i] += 1;""",
        (4, 256),
        [ROWS, COLUMNS],
        ("i != columns", "i != columns + 2"),
    ),
    "do-while": (
        "int n",
        f"int i = {GLOBAL}; if (i < n) do {{ y[i] += 1; i += blockDim.x * gridDim.x; }} while (i < n);",
        (132, 256),
        [N],
        (" * gridDim.x", ""),
    ),
    "a pitch in bytes": (
        "size_t pitch, int rows, int columns",
        f"""int column = {GLOBAL}, row = blockIdx.y * blockDim.y + threadIdx.y;
        if (row < rows && column < columns) ((float*)((char*)y + row * pitch))[column] += 1;""",
        ((94, 63), (16, 16)),
        [6144, ROWS, COLUMNS],
        ("row * pitch", "row * (pitch / 2)"),
    ),
    "vectors and a tail": (
        "int n",
        f"""int t = {GLOBAL}; for (int i = t; i < n / 4; i += blockDim.x * gridDim.x)
        {{ float4 v = ((float4*)y)[i]; v.x += 1; ((float4*)y)[i] = v; }}
        if (t < n % 4) y[n - 1 - t] += 1;""",
        (132, 256),
        [N],
        ("t < n % 4", "t <= n % 4 + 1"),
    ),
    "structs": (
        "int n",
        f"""struct P {{ float3 at; int id; }}; int i = {GLOBAL}; P* p = (P*)y;
        if (i < n) {{ p[i].at.x += p[(i + 1) % n].at.y; p[i].id++; }}""",
        (977, 256),
        [N // 4],
        ("at.y", "at.x"),
    ),
    "an unsigned index that wraps": (
        "unsigned n",
        f"unsigned i = {GLOBAL} - 1; if (i < n) y[i] += 1;",
        (3907, 256),
        [N],
        ("y[i]", "y[i >> 1]"),
    ),
    "a bitonic step": (
        "int j, int k",
        f"""unsigned i = {GLOBAL}, other = i ^ j;
        if (other > i && (y[i] > y[other]) == !(i & k))
            {{ float t = y[i]; y[i] = y[other]; y[other] = t; }}""",
        (4096, 256),
        [64, 1024],
        ("other > i && ", ""),
    ),
    "a scan with padded banks": (
        "int n",
        """extern __shared__ float s[];
        auto at = [](int i) -> float& { return s[i + (i >> 5)]; };
        int t = threadIdx.x, offset = 1; y += blockIdx.x * n;
        at(t) = y[t]; at(t + n / 2) = y[t + n / 2];
        for (int d = n >> 1; d > 0; d >>= 1, offset *= 2) {
            __syncthreads();
            if (t < d) at(offset * (2 * t + 2) - 1) += at(offset * (2 * t + 1) - 1);
        }
        for (int d = 1; d < n; d *= 2) {
            offset >>= 1; __syncthreads();
            if (t < d) {
                float &a = at(offset * (2 * t + 1) - 1), &b = at(offset * (2 * t + 2) - 1), c = a;
                a = b; b += c;
            }
        }
        __syncthreads(); y[t] = at(t); y[t + n / 2] = at(t + n / 2);""",
        (1000, 256, 0, 4096),
        [512],
        ("offset >>= 1; __syncthreads();", "offset >>= 1;"),
    ),
    "halves of one buffer that change places": (
        "int steps",
        """extern __shared__ char bytes[];
        float *old = (float*)bytes, *next = old + blockDim.x; short* ages = (short*)(next + blockDim.x);
        int t = threadIdx.x; old[t] = y[blockIdx.x * blockDim.x + t]; ages[t] = 0;
        for (int step = 0; step < steps; step++) {
            __syncthreads();
            next[t] = old[t] + old[(t + 1) % blockDim.x]; ages[t]++;
            float* held = old; old = next; next = held;
        }
        y[blockIdx.x * blockDim.x + t] = old[t] + ages[t];""",
        (1000, 256, 0, 2560),
        [1000],
        ("(next + blockDim.x)", "(next + 200)"),
    ),
    "a tile that is filled by vectors": (
        "int n",
        """__shared__ float tile[32][36];
        int row = threadIdx.x / 8, column = threadIdx.x % 8 * 4;
        y += (blockIdx.y * 32 + row) * n + blockIdx.x * 32 + column;
        reinterpret_cast<float4&>(tile[row][column]) = *reinterpret_cast<float4*>(y);
        __syncthreads();
        *(float4*)y = {tile[column][row], tile[column + 1][row],
                       tile[column + 2][row], tile[column + 3][row]};""",
        ((64, 64), 256),
        [2048],
        ("__syncthreads();", ""),
    ),
    "a flat index that is taken apart": (
        "int rows, int columns",
        f"""for (long i = {GLOBAL}; i < (long)rows * columns; i += gridDim.x * blockDim.x)
        y[i % columns * rows + i / columns] = blockDim.z;""",
        (132, 256),
        [ROWS, COLUMNS],
        ("* rows +", "* (rows - 1) +"),
    ),
}


def check(parameters, body, launch, numbers):
    k = pg.cpp(f"__global__ void k(float* y, {parameters}) {{\n{body}\n}}").k
    return k.options(require_proof=True)[launch].check(np.zeros(1 << 22, "f4"), *numbers)


@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom_is_proved(name):
    assert "safe" in repr(check(*IDIOMS[name][:4]))


@pytest.mark.parametrize("name", IDIOMS)
def test_a_mistake_in_an_idiom_is_refused(name):
    parameters, body, launch, numbers, (right, wrong) = IDIOMS[name]
    assert right in body
    with pytest.raises((pg.RaceError, pg.UnprovedError)):
        check(parameters, body.replace(right, wrong), launch, numbers)
