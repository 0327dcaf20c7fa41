"""The 8-bit floats: their conversions, what they promote to, and the arrays that hold them."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from translate.trips import there_and_back

import playground as pg
from support import run, run_lowered, simt, tile

E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
each_format = pytest.mark.parametrize("fp8", [E4M3, E5M2], ids=["e4m3", "e5m2"])
# The first has no instructions for these conversions.
each_arch = pytest.mark.parametrize("arch", ["sm_75", "sm_90"])

copy = tile("def copy(z: Partition, x: Tensor):\n    z.store(load_tile_like(x, z))")


def every_number(fp8):
    return np.arange(256, dtype="u1").view(fp8)


def nearest_bits(values, fp8):
    """By searching the format's finite numbers, whose bits count upwards."""
    numbers = every_number(fp8)[:128].astype("f8")
    numbers = numbers[np.isfinite(numbers)]
    magnitudes = np.minimum(np.abs(np.nan_to_num(values)), numbers[-1])
    above = np.searchsorted(numbers, magnitudes).clip(1)
    middle = (numbers[above - 1] + numbers[above]) / 2
    bits = above - ((magnitudes < middle) | ((magnitudes == middle) & (above % 2 == 1)))
    return np.where(np.isnan(values), 0x7F, bits | np.signbit(values) << 7).astype("u1")


@each_arch
@each_format
@pytest.mark.parametrize("source", ["f2", "f4", "f8", "i8", ml_dtypes.bfloat16, "the other"], ids=str)
def test_a_conversion_rounds_once_to_nearest_even_and_saturates(source, fp8, arch, backend):
    numbers = np.unique(np.nan_to_num(every_number(fp8).astype("f8"), posinf=0, neginf=0))
    ties = (numbers[1:] + numbers[:-1]) / 2
    near_ties = [ties * (1 + sign * 2.0**-bits) for sign in (-1, 1) for bits in (7, 22, 50)]
    edges = [-0.0, 1e-30, -1e-42, 464, 465, 61440, 1e9, -1e9, np.inf, -np.inf, np.nan, -np.nan]
    with np.errstate(all="ignore"):
        if source == "the other":
            x = every_number(E5M2 if fp8 is E4M3 else E4M3)
        else:
            x = np.concatenate([numbers, ties, *near_ties, edges]).astype(source)
        expected = nearest_bits(x.astype("f8"), fp8)
    z = np.zeros(x.size, fp8)
    run(copy.options(arch=arch), pg.partition(z, 256), x, targets=(arch,))
    np.testing.assert_array_equal(z.view("u1"), expected)


@each_arch
@each_format
@pytest.mark.parametrize("target", ["f2", "f4", "i4"])
def test_every_number_widens_exactly(target, fp8, arch, backend):
    x, z = every_number(fp8), np.zeros(256, target)
    run(copy.options(arch=arch), pg.partition(z, 128), x, targets=(arch,))
    with np.errstate(all="ignore"):
        expected = x.astype("f8")
    if target == "i4":
        expected = np.trunc(np.nan_to_num(expected).clip(-(2**31), 2**31 - 1))
    np.testing.assert_array_equal(z, expected)
    assert target == "i4" or np.signbit(z[128])


@pytest.mark.parametrize(
    ("expression", "dtype"),
    [
        ("x + x", "f32"),
        ("x * 0.1", "f32"),
        ("-x", "f32"),
        ("x ** 2", "f32"),
        ("exp(x)", "f32"),
        ("maximum(x, x)", "f32"),
        ("x * x.astype(f16)", "f16"),
        ("x * x.astype(f8e5m2)", "f32"),
        ("sum(x, 0)", "f32"),
        ("max(x, axis=0)", "f32"),
        ("scan(x, 0, lambda a, b: a + b)", "f32"),
        ("x @ x.astype(f8e5m2)", "f32"),
        ("x.T[:8]", "f8e4m3"),
        ("where(x > 0, x, 0)", "f8e4m3"),
        ("where(x > 0, x, -inf)", "f32"),
        ("where(x > 0, x, 1000)", "f32"),
    ],
)
def test_arithmetic_leaves_8_bits(expression, dtype, sim):
    kernel = tile(f"""
        def k(z: Partition, a: Tensor[f8e4m3]):
            x = load(a, (0, 0), (16, 16))
            z.store(({expression}).dtype == {dtype})
    """)
    kernel(pg.partition(z := np.zeros(1, bool), 1), np.zeros((16, 16), E4M3))
    assert z[0]


@each_format
def test_rows_are_quantised_and_restored(fp8, backend):
    quantise = tile("""
        def quantise(q: Partition, scales: Partition[f32], x: Tensor[f32]):
            rows = load_tile_like(x, q)
            scale = max(abs(rows), axis=1, keepdims=True) / f32(finfo(q.dtype).max)
            q.store(rows / scale)
            scales.store(scale)
    """)
    totals = tile("""
        def totals(z: Partition[f32], q: Tensor):
            rows = load(q, (bid(0), 0), (4, 128))
            z.store(sum(rows.T, 0) + max(-abs(rows), axis=1))
    """)
    x = np.random.default_rng(0).normal(size=(10, 100)).astype("f4")
    for launch in (run, run_lowered):
        q, scales, z = np.zeros(x.shape, fp8), np.zeros((10, 1), "f4"), np.zeros(10, "f4")
        launch(quantise, pg.partition(q, (4, 128)), pg.partition(scales, (4, 1)), x)
        np.testing.assert_array_equal(q.view("u1"), nearest_bits(x / scales, fp8))
        launch(totals, pg.partition(z, 4), q)
        np.testing.assert_allclose(z, q.astype("f8").sum(1) - np.abs(q.astype("f8")).min(1), rtol=1e-5)


@each_format
@pytest.mark.parametrize("mark", ["", "@cuda.jit"])
def test_threads_share_and_sum_8_bit_floats(mark, fp8, backend, capsys):
    kernel = simt(f"""
        from numba import cuda
        {mark}
        def k(z, totals, x, factor):
            i, turned = cuda.threadIdx.x, cuda.shared.array(32, x.dtype)
            turned[31 - i] = x[i] if i else factor
            cuda.syncthreads()
            z[i] = turned[i] * factor + 100000 * (i == 5)
            totals[i] = sum(x) + min(x)
            if i == 0:
                print(x[3])
    """)
    x, z, totals = (np.arange(32) / 8 - 1).astype(fp8), np.zeros(32, fp8), np.zeros(32, "f4")
    run(kernel[1, 32], z, totals, x, fp8(3))
    expected = np.append(3, x[1:].astype("f8"))[::-1] * 3 + 100000 * (np.arange(32) == 5)
    np.testing.assert_array_equal(z.view("u1"), nearest_bits(expected, fp8))
    assert (totals == x.astype("f8").sum() - 1).all()
    assert float(capsys.readouterr().out) == -0.625


@each_format
def test_a_tensor_keeps_its_bits_through_pickles_and_dlpack(fp8, backend):
    class Foreign:
        def __init__(self, tensor):
            self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

        __dlpack__ = None

    x = every_number(fp8)
    tensor = pickle.loads(pickle.dumps(pg.to_device(x)))
    z = pg.zeros(256, dtype="f8e4m3" if fp8 is E4M3 else "f8e5m2")
    copy(pg.partition(z, 64), Foreign(tensor))
    assert z.dtype == fp8
    np.testing.assert_array_equal(z.to_host().view("u1"), x.view("u1"))


@each_format
def test_torch_tensors_go_in_and_come_out(fp8, backend):
    import torch

    dtype, device = getattr(torch, np.dtype(fp8).name), "cuda" if backend == "gpu" else "cpu"
    x, z = torch.linspace(-3, 3, 64).to(dtype).to(device), pg.zeros(64, dtype=dtype)
    copy(pg.partition(z, 64), x)
    assert torch.from_dlpack(z).dtype is dtype
    assert torch.equal(torch.from_dlpack(z).float(), x.float())


def test_translation_keeps_the_formats(sim):
    kernel = tile("""
        def k(z: Partition[f8e4m3], a: Tensor[f8e4m3], b: Tensor[f8e5m2]):
            x, y = load(a, (0, 0), (16, 32)), load(b, (0, 0), (32, 16))
            z.store(mma(where(x > 0, x, 0.5), y, x @ x.T))
    """)
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 32, 32))
    arguments = pg.partition(np.zeros((16, 16), E4M3), (16, 16)), a.astype(E4M3), b.astype(E5M2)
    assert "Tensor<f8e4m3fn" in there_and_back(kernel, *arguments)[0].source
    assert "ct.float8_e4m3fn" in pg.translate(kernel, *arguments, to="cutile").source


@each_format
def test_a_trace_is_drawn(fp8, sim):
    trace = copy.trace(pg.partition(np.zeros(256, fp8), 128), every_number(fp8))
    pictures, descriptions = trace._repr_mimebundle_()
    assert pictures["image/png"]
    assert "z (256 f8e" in descriptions["image/png"]["alt"]
