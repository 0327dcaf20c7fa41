"""Complex numbers and arrays in SIMT kernels, against NumPy and cmath."""

import cmath

import numpy as np
import pytest
from refusals import assert_cell_refused, refusal

import playground as pg
from support import run, simt, tile

MARKS = pytest.mark.parametrize("mark", ["", "@cuda.jit\n"], ids=["ours", "Numba"])
POINTS = np.array([1 + 2j, -0.5 + 0.25j, 3 - 4j, -2 - 1e-3j, 1e-3 + 5j, 2, -3])


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_operators_and_functions(backend, dtype):
    expressions = [
        *("z + w", "z - 2", "3.5 * z", "z * w", "z / w", "1 / z", "-z", "z * c", "z**2", "z**5", "z**0.5"),
        *("z**-2", "2**z", "z**c", "abs(z)", "z.real + 2 * z.imag", "z.conjugate()", "complex(z.imag, 1)"),
        *("z == w", "z != 2", "(1 + 2j) * (3 - 1j) * z", "z if z.real > 0 else 0", "1 if z - 2 else 0"),
        *(
            f"cmath.{name}(z)"
            for name in [
                "exp",
                "log",
                "log10",
                "sqrt",
                "sin",
                "cos",
                "tan",
                "sinh",
                "cosh",
                "tanh",
                "phase",
                "isnan",
            ]
        ),
        *("cmath.rect(*cmath.polar(z))", "cmath.exp(1j * cmath.pi * z.real)", "np.exp(z)", "np.abs(z)"),
        *("np.conj(z)", "np.angle(z)", "cmath.sqrt(z.real)"),
    ]
    stores = "".join(f"\n    out[{row}, i] = {text}" for row, text in enumerate(expressions))
    a, c = POINTS.astype(dtype), 0.3 - 0.7j
    for mark in ("", "@cuda.jit\n"):
        kernel = simt(f"{mark}def k(out, a, c):\n    i = grid(1)\n    z, w = a[i], a[2]{stores}")
        run(kernel[1, a.size], out := np.zeros((len(expressions), a.size), dtype), a, c)
        for text, row in zip(expressions, out, strict=True):
            names = {"cmath": cmath, "np": np, "w": complex(a[2]), "c": c}
            expected = [eval(text, names | {"z": complex(z)}) for z in a]
            np.testing.assert_allclose(row, expected, 40 * np.finfo(dtype).eps, err_msg=text)


def test_infinities_are_as_in_cmath(backend):
    inf, names = cmath.inf, ("exp", "sqrt", "sinh", "cosh", "tanh", "log")
    a = np.array([complex(-inf, 0), complex(inf, 0), complex(-inf, 2), complex(inf, -1)])
    stores = "".join(
        f"\n    out[{row}, grid(1)] = cmath.{name}(a[grid(1)])" for row, name in enumerate(names)
    )
    run(simt(f"def k(out, a):{stores}")[1, a.size], out := np.zeros((len(names), a.size), "c16"), a)
    assert out.tolist() == [[getattr(cmath, name)(z) for z in a.tolist()] for name in names]


@MARKS
def test_mandelbrot(backend, mark):
    kernel = simt(f"""
{mark}def escape(c, limit):
    z = 0
    for n in range(limit):
        z = z * z + c
        if z.real * z.real + z.imag * z.imag >= 4:
            return n
    return limit

{mark}def k(image, left, top, step):
    x, y = grid(2)
    image[y, x] = escape(complex(left + x * step, top + y * step), 12)
""")
    image = np.zeros((8, 16), "f8")
    run(kernel[1, (16, 8)], image, -2.0, -1.0, 0.1875)
    c = -2 - 1j + 0.1875 * (np.arange(16) + 1j * np.arange(8)[:, None])
    z, expected = np.zeros_like(c), np.full(c.shape, 12)
    for n in range(12):
        z = np.where(expected == 12, z * z + c, z)
        expected[(abs(z) >= 2) & (expected == 12)] = n
    assert (image == expected).all()


def test_shared_memory_views_loops_and_atomics(backend):
    kernel = simt("""
        def k(out: Disjoint[complex64], total, x):
            i, stage = index_1d(), shared.array(8, complex64)
            stage[i] = 0
            for z in x[i, ::2]:
                stage[i] += z
            syncthreads()
            out[i] = stage[7 - i] * len(x) + x.shape[1]
            atomic.add(total.real, 0, stage[i].real)
            atomic.add(total.imag, 0, stage[i].imag)
    """)
    x = (np.arange(48) + 1j * np.arange(48)[::-1]).astype("c8").reshape(6, 8).T
    out, total = np.zeros(8, "c8"), np.zeros(1, "c8")
    run(kernel[1, 8], out, total, x)
    sums = x[:, ::2].sum(axis=1)
    assert (out.tolist(), total[0]) == ((sums[::-1] * 8 + 6).tolist(), sums.sum())


def test_tensors_and_pytorch(backend):
    torch = pytest.importorskip("torch")
    kernel = simt("def k(out, x):\n    out[grid(1)] = x[grid(1)] * 1j")[1, POINTS.size]
    out = pg.zeros(POINTS.size, "complex128")
    kernel(out, pg.to_device(POINTS))
    assert (out.to_host() == POINTS * 1j).all()
    x = torch.tensor(POINTS, device="cuda" if backend == "gpu" else "cpu")
    kernel(y := torch.zeros_like(x), x)
    assert (y == x * 1j).all()
    with refusal(pg.LaunchError, "resolve_conj"):
        kernel(y, x.conj())


def test_faults_races_and_printing(sim, capsys):
    with refusal(pg.KernelFault, "out[7] is out of range: out has shape (7,)"):
        simt("def k(out):\n    out[grid(1)] = 1j")[1, 8](POINTS.copy())
    with refusal(pg.RaceError, "out[0]"):
        simt("def k(out):\n    out[0] = 1j * grid(1)")[1, 8](POINTS.copy())
    simt("def k(x):\n    print(x[0], x[2])")[1, 1](POINTS)
    assert capsys.readouterr().out == "(1.0+2.0j) (3.0-4.0j)\n"


def test_what_complex_numbers_cannot_do(sim):
    assert_cell_refused("simt", "def k(x: f32):\n v = «1j < x»", pg.CompileError, "abs(z)")
    with refusal(pg.CompileError, "a complex number", "z.real"):
        simt("def k(out, x):\n    out[0] = x[0]")[1, 1](np.zeros(1), POINTS)
    with refusal(pg.LaunchError, "complex128", "%%simt"):
        tile("def k(out, x):\n    pass")[1](np.zeros(1), POINTS)


def test_a_comparison_looks_at_both_parts(sim):
    kernel = simt("def k(out, x):\n    out[grid(1)] = x[grid(1)] * 1j")[1, 8]
    x = np.arange(8, dtype="c8") + 2j
    assert len(pg.compare(kernel, lambda x: x * 1.000001j, np.zeros_like(x), x)) == 2
    with refusal(pg.MeasurementError, "at [1, 1]", "7 of 16 elements differ"):
        pg.compare(kernel, lambda x: np.conj(x * 1j), np.zeros_like(x), x)


@MARKS
def test_complex_arrays_are_tables_and_sequences_as_others_are(backend, mark):
    kernel = simt(
        "TURNS = np.array([1, 1j, 0], dtype=np.complex64)\n"
        f"{mark}def k(out, x):\n"
        "    for i, (turn, row) in enumerate(zip(TURNS, x)):\n"
        "        first, second = row\n"
        "        out[i] = turn * first + second * bool(turn)"
    )
    out, x = np.zeros(3, "c16"), POINTS[:6].reshape(3, 2)
    run(kernel[1, 1], out, x)
    assert np.allclose(out, [1, 1j, 0] * x[:, 0] + [1, 1, 0] * x[:, 1])
