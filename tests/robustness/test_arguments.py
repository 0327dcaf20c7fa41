"""Arguments as people have them give the right answer, or are refused by name, in every language."""

import numpy as np
import pytest
from lazy.model_gpu import model_gpu
from refusals import refusal

import playground as pg
from support import simt, tile

PYTHON = "def k(z: Disjoint, x):\n i = index_1d()\n if i < z.size: z[i] = x[i] + 1"
TILE = "def k(z: Partition, x):\n z.store(load_tile_like(x, z) + 1)"
RUST = """
    #[kernel]
    fn k(mut z: DisjointSlice<f32>, x: &[f32]) {
        let own = thread::index_1d();
        let i = own.get();
        if let Some(sum) = z.get_mut(own) { *sum = x[i] + 1.0; }
    }
"""


def in_records(values):
    records = np.zeros(6, [("tag", "u1"), ("value", "f4")])
    records["value"] = values
    return records["value"]


FORMS = {
    "reversed": lambda values: values[::-1],
    "unaligned": lambda values: np.frombuffer(bytearray(b"\0" + values.tobytes()), "f4", offset=1),
    "big-endian and reversed": lambda values: values.astype(">f4")[::-1],
    "a field of records": in_records,
}


@pytest.fixture(scope="module", params=["python", "rust", "tile"])
def add_one(request):
    if request.param == "tile":
        kernel = tile(TILE)
        return lambda z, x: kernel(pg.partition(z, 4), x)
    return simt(PYTHON if request.param == "python" else RUST)[1, 32]


@pytest.mark.parametrize("form", FORMS)
def test_an_awkward_array_is_read_and_written_in_place(add_one, form):
    for place in (lambda: pg.use("sim"), model_gpu):
        z, x = FORMS[form](np.zeros(6, "f4")), FORMS[form](np.arange(6, dtype="f4"))
        with place():
            add_one(z, x)
        np.testing.assert_array_equal(z, x + 1)


@pytest.mark.parametrize(
    "given", [[1.0] * 6, np.ma.zeros(6, "f4"), np.zeros(6, "M8[s]"), np.timedelta64(3, "s"), range(6)]
)
def test_what_is_no_array_of_numbers_is_refused_by_name(sim, add_one, given):
    with refusal(pg.LaunchError) as caught:
        add_one(np.zeros(6, "f4"), given)
    assert caught.value.message.startswith("x ")


class OldDlpack:
    """A producer from before DLPack could say that an array is read-only. It has no shape either."""

    def __init__(self, array):
        self.__dlpack__ = lambda stream=None: array.__dlpack__()
        self.__dlpack_device__ = array.__dlpack_device__


def test_an_old_dlpack_producer_can_be_an_output(sim, add_one):
    z, x = np.zeros(12, "f4"), np.arange(6, dtype="f4")
    add_one(OldDlpack(z[::2]), OldDlpack(x))
    np.testing.assert_array_equal(z[::2], x + 1)
