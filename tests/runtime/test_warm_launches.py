"""A repeated launch skips its checks, so whatever could change their outcome must be noticed."""

import copy
import gc
import itertools
import weakref
from unittest import mock

import numpy as np
import pytest
from lazy.kernels import add, blend, forever, shift
from lazy.model_gpu import model_gpu
from refusals import refusal

import playground as pg
from benchmarks import tile_kernels
from support import simt

SCALE = "def scale(z: Disjoint[f32], x: Tensor[f32], by):\n    z[index_1d()] = K * by * x[index_1d()]"


@pytest.fixture(params=["model", *(pytest.param(n, marks=pytest.mark.gpu) for n in ("pg", "cupy", "torch"))])
def on_gpu(request):
    """Puts a NumPy array on a GPU, as one library's array."""
    with model_gpu() if request.param == "model" else pg.use("gpu"):
        if request.param in ("model", "pg"):
            yield pg.to_device
        else:
            yield lambda array: __import__(request.param).from_dlpack(pg.to_device(array))


def values(array):
    return pg.Tensor(array).to_host().tolist()


def test_only_the_first_of_equal_launches_is_checked(on_gpu):
    z, x = on_gpu(np.zeros(64, "f4")), on_gpu(np.ones(64, "f4"))
    scale = simt(SCALE, {"K": 2})
    launches = [
        lambda: add(pg.partition(z, 32), x, x),
        lambda: scale[2, 32](z, by=4, x=x),
        lambda: blend(z, x),
    ]
    first = [launch() for launch in launches]
    bystander = blend.lazy(pg.zeros(64), x)
    with mock.patch.object(pg.Kernel, "_checked_plan", side_effect=AssertionError):
        assert [launch() for launch in launches] == first
    assert (values(z), bystander.cancel()) == ([18] * 64, True)


def test_any_difference_is_noticed(on_gpu):
    z, x = on_gpu(np.zeros(8, "f4")), on_gpu(np.arange(16, dtype="f4"))
    names = {"K": 1}
    scale = simt(SCALE, names)
    for source, by, names["K"] in itertools.product((x[:8], x[8:], x[::2]), (1, 0.5, 0.0, -0.0), (1, 3)):
        for _ in range(2):
            scale[1, 8](z, source, by)
            assert repr(values(z)) == repr([float(names["K"] * by * each) for each in values(source)])
    with refusal(pg.OwnershipError, "both the output and an input"):
        scale[1, 8](z, z, 1)
    with refusal(pg.LaunchError, "must be an integer"):
        scale[1, 8.0]
    with refusal(pg.KernelFault, "out of range"):
        scale[1, 9](z, x, 1)
    scale[1, 8](z, x, 1)
    with pg.use("sim"):
        assert scale[1, 8](z, x, 1).backend == "sim"
    holder = scale[1, 8].lazy(x[:8], z, 1)
    with refusal(pg.OwnershipError, "a lazy op"):
        scale[1, 8](z, x, 1)
    holder.cancel()


def test_a_repeated_launch_still_faults(on_gpu):
    pick = simt("def pick(z: Disjoint[f32], at: Tensor[i32], x: Tensor[f32]):\n    z[index_1d()] = x[at[0]]")
    z, at, x = on_gpu(np.zeros(4, "f4")), on_gpu(np.zeros(1, "i4")), on_gpu(np.arange(4, dtype="f4"))
    pick[1, 4](z, at, x)
    pg.Tensor(at)[0] = 4
    with refusal(pg.KernelFault, "x[at[0]]"):
        pick[1, 4](z, at, x)
    pg.Tensor(at)[0] = 3
    pick[1, 4](z, at, x)
    assert values(z) == [3] * 4


@pytest.mark.parametrize("ticks_before", [3, 300])
def test_a_repeated_launch_can_be_interrupted(model, ticks_before):
    flag = pg.ones(1, "i32")
    forever[1, 1](flag)
    flag[0], ticks = 0, itertools.count()

    def interrupt():
        if next(ticks) == ticks_before:
            raise KeyboardInterrupt

    model.on_tick = interrupt
    with pytest.raises(KeyboardInterrupt, match="forever was interrupted"):
        forever[1, 1](flag)
    assert model.is_idle


def test_launches_keep_no_array_and_edits_keep_no_module(model):
    z = pg.zeros(32)
    shift(z, pg.ones(32), 0)
    storage = weakref.ref(z._storage._memory)
    del z
    assert storage() is None
    z, x = pg.zeros(8), pg.ones(8)
    for edit in range(12):
        simt(SCALE, {"K": edit})[1, 8](z, x, 1)
        gc.collect(1 if edit < 10 else 2)
    assert values(z) == [11] * 8
    assert len(model.modules) <= 3


def test_new_addresses_and_harmless_scalars_are_not_checked_again(on_gpu):
    z, x = on_gpu(np.zeros(256, "f4")), on_gpu(np.arange(256, dtype="f4"))
    scale = simt(SCALE, {"K": 2})[1, 8]
    scale(z[:8], x[:8], by=0.5)
    scale(z[:8], x[:8], by=0.75)
    shift(z[:8], x[:64], 3)
    shift(z[:8], x[:64], 4)
    add(pg.partition(z[:8], 8), x[:8], x[:8])
    with mock.patch.object(pg.Kernel, "_checked_plan", side_effect=AssertionError):
        scale(z[8:16], x[4:12], by=0.25)
        add(pg.partition(z[16:24], 8), x[8:16], z[8:16])
        shift(z[24:32], x[:64], 5)
        with refusal(pg.KernelFault, "out of range"):
            shift(z[32:40], x[:64], 63)
    with refusal(pg.LaunchError, "does not fit in i32"):
        shift(z[32:40], x[:64], 2**31)
    scaled = np.arange(4, 12) / 2
    assert values(z[8:32]) == [*scaled, *(scaled + np.arange(8, 16)), *range(5, 13)]


VARIED = {
    "proof": "def k(z: Mut, x, n, by):\n z[threadIdx.x * n] = by * x[threadIdx.x]",
    "float in a proof": "def k(z: Mut, x, n, by):\n z[threadIdx.x * i32(by)] = n",
    "dropped check": "def k(z: Mut, x, n, by):\n if threadIdx.x < n: z[threadIdx.x] = x[2 * threadIdx.x]",
    "contract": "@contract(requires='by < 2')\ndef k(z: Disjoint, x, n, by):\n z[index_1d()] = n * n * by",
    "micro sign": "@contract(requires='\u00b5 < 2')\ndef k(z: Disjoint, x, n, \u00b5):\n z[index_1d()] = n",
    "constant": "def k(z: Disjoint, x, n: Const[int], by: f16):\n z[index_1d()] += n + by",
    "one array": "def k(z, x, n, by):\n z[threadIdx.x] = x[threadIdx.x] + 1",
}


@pytest.mark.parametrize("source", VARIED.values(), ids=VARIED)
def test_a_varied_launch_ends_as_one_that_has_the_full_checks(on_gpu, source):
    warmed = simt(source)[1, 8]
    memory = on_gpu(np.zeros(32, "f4"))

    def outcome(kernel, z, x, n, by):
        pg.Tensor(memory)[...] = np.arange(32)
        try:
            kernel(memory[z : z + 8], memory[x : x + 8], n, by)
        except pg.KernelError as error:
            return str(error)
        return values(memory)

    choices = [(0, 4, 8, 1), (16, 8, 20, 0), (1, 0, 3, 4, 8, 2**20, 2**40), (1.0, 0.0, 1.25, 2.5)]
    usual = [each[0] for each in choices]
    changes = [(at, other) for at, each in enumerate(choices) for other in each[1:]]
    for at, other in changes:
        for given in (usual, [*usual[:at], other, *usual[at + 1 :]]):
            assert outcome(warmed, *given) == outcome(copy.copy(warmed), *given), given


@pytest.mark.gpu
def test_a_matmul_follows_its_arrays_to_new_addresses():
    a = np.random.default_rng(0).integers(-2, 3, (3, 256, 256)).astype("f2")
    with pg.use("gpu"):
        inputs, c = pg.to_device(a), pg.zeros(a.shape, "f16")
        for n in range(3):
            tile_kernels.matmul(c[n].partition((128, 128)), inputs[n], inputs[n - 1])
    np.testing.assert_array_equal(c.to_host(), a.astype("f4") @ np.roll(a, 1, 0))
