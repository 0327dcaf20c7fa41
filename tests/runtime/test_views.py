"""NumPy arrays of every kind, and other arrays on the host, as arguments."""

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from refusals import refusal

import playground as pg
from support import distinct, run, simt, tile


@pytest.fixture(scope="module", params=["simt", "tile"])
def add_to(request):
    """Launches `z += x` on two-dimensional arrays."""
    if request.param == "tile":
        kernel = tile("def k(z: Partition, x: Tensor):\n z.store(z.load() + load_tile_like(x, z))")
        return lambda z, x: kernel(pg.partition(z, (4, 8)), x)
    return simt("""
        @contract(block=(8, 4))
        def k(z: Disjoint, x: Tensor):
            row, col = index_2d()
            if row < z.shape[0] and col < z.shape[1]:
                z[row, col] += x[row, col]
    """)


def field_of(memory, fields):
    return memory.ravel().view("u1")[: 72 * np.dtype(fields).itemsize].view(fields)["value"].reshape(6, 12)


# Each makes a 6 x 12 view of a 24 x 24 array.
VIEWS = {
    "dense": lambda m: m.ravel()[:72].reshape(6, 12),
    "offset by one": lambda m: m.ravel()[1:73].reshape(6, 12),
    "block": lambda m: m[3:9, 4:16],
    "transposed": lambda m: m.T[:6, :12],
    "stepped": lambda m: m[::4, 1::2],
    "reversed": lambda m: m[5::-1, :11:-1],
    "interleaved field": lambda m: field_of(m, [("key", "i4"), ("value", "i4"), ("more", "i4")]),
    "packed field": lambda m: field_of(m, [("key", "u1"), ("value", "i4")]),
    "big-endian": lambda m: m.view(">i4")[:6, :12],
}


@pytest.mark.parametrize("kind", VIEWS)
def test_a_view_means_what_it_means_to_numpy(backend, add_to, kind):
    view = VIEWS[kind]
    memory, source = distinct((24, 24), "i4"), distinct((24, 24), "i4", seed=1)
    expected, untouched = memory.copy(), source.copy()
    view(expected)[...] += view(source)
    add_to(view(memory), view(source))
    np.testing.assert_array_equal(memory, expected)
    np.testing.assert_array_equal(source, untouched)


def test_inputs_may_repeat_their_elements_and_be_read_only(backend, add_to):
    row = distinct(17, "i4")
    for x in (np.broadcast_to(row[:12], (6, 12)), sliding_window_view(row, 12)):
        z = np.zeros((6, 12), "i4")
        add_to(z, x)
        np.testing.assert_array_equal(z, x)


def test_the_two_halves_of_an_array_share_nothing(backend, add_to):
    memory = distinct((6, 24), "i4")
    expected = memory.copy()
    expected[:, ::2] += expected[:, 1::2]
    add_to(memory[:, ::2], memory[:, 1::2])
    np.testing.assert_array_equal(memory, expected)


def test_interleaved_outputs_lose_no_writes(backend):
    kernel = simt("def k(even: Disjoint, odd: Disjoint):\n i = index_1d()\n even[i], odd[i] = i, -i")
    z = np.ones(8, "f4")
    run(kernel[1, 4], z[::2], z[1::2])
    assert z.tolist() == [0, 0, 1, -1, 2, -2, 3, -3]


def test_a_very_sparse_view(backend, add_to):
    memory = np.zeros((2, 20_000_000), "i4")
    add_to(memory[:, :3], np.ones((2, 3), "i4"))
    assert memory[:, :4].tolist() == [[1, 1, 1, 0]] * 2


def test_elements_that_no_thread_writes_keep_their_values(backend):
    z = np.arange(6.0)
    simt("def k(z: Disjoint):\n z[index_1d()] = -1")[1, 2](z)
    assert z.tolist() == [-1, -1, 2, 3, 4, 5]


@pytest.mark.parametrize("dtype", [float, int, bool, "f2", ml_dtypes.bfloat16, "u1"])
def test_one_kernel_serves_every_dtype(backend, add_to, dtype):
    z, x = np.zeros((6, 12), dtype), distinct((12, 6), dtype).T
    add_to(z, x)
    assert z.tobytes() == x.tobytes()


def test_a_file_on_disk_and_a_zero_dimensional_array(backend, tmp_path):
    z = np.memmap(tmp_path / "z.bin", "f4", "w+", shape=4)
    simt("def k(z: Disjoint, x):\n z[index_1d()] = x[()]")[1, 4](z, np.array(2.5))
    z.flush()
    assert np.fromfile(tmp_path / "z.bin", "f4").tolist() == [2.5] * 4


class OnlyDLPack:
    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def test_anything_with_dlpack(backend, add_to):
    z, x = np.ones((12, 6), "i4"), distinct((6, 12), "i4")
    add_to(OnlyDLPack(z.T), OnlyDLPack(x))
    np.testing.assert_array_equal(z.T, x + 1)
    with refusal(pg.OwnershipError, "both the output and an input"):
        add_to(OnlyDLPack(x), x)


def test_a_dtype_that_its_producer_cannot_export_through_dlpack_is_still_an_input(sim, add_to):
    class AlsoCopies(OnlyDLPack):
        def __array__(self, dtype=None, copy=None):
            return self._array.copy()

    z, x = np.zeros((6, 12), "f4"), distinct((6, 12), ml_dtypes.bfloat16)
    add_to(z, AlsoCopies(x))
    np.testing.assert_array_equal(z, x.astype("f4"))
    with refusal(pg.OwnershipError, "read-only"):
        add_to(AlsoCopies(x), z)


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (np.ones((6, 12), "m8[s]"), ["timedelta64", "Convert it"]),
        (np.ones((6, 12), object), ["object"]),
        (np.ones((6, 12), "M8[s]"), ["datetime64"]),
        (np.ma.masked_equal(np.ones((6, 12)), 1), ["mask", ".filled"]),
        ([[1.0] * 12] * 6, ["a list", "np.asarray"]),
        (None, ["is given None"]),
    ],
)
def test_what_cannot_be_an_array_is_refused(sim, add_to, x, words):
    with refusal(pg.LaunchError, "x ", *words):
        add_to(np.zeros((6, 12)), x)
