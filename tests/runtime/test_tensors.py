import copy
import pickle
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from lazy.kernels import add, blend
from refusals import refusal

import playground as pg
from support import simt


def test_constructors_give_f32_and_numpys_values(anywhere):
    made = [
        pg.zeros((2, 3)),
        pg.ones(5),
        pg.full([70_001], 2.5),
        pg.arange(7),
        pg.arange(5, -4, -2),
        pg.zeros(0),
    ]
    wanted = [
        np.zeros((2, 3)),
        np.ones(5),
        np.full(70_001, 2.5),
        np.arange(7),
        np.arange(5, -4, -2),
        np.zeros(0),
    ]
    for tensor, values in zip(made, wanted, strict=True):
        assert tensor.device is None
        np.testing.assert_array_equal(tensor.to_host(), values.astype("f4"), strict=True)
        tensor.__dlpack_device__()
        assert tensor.device.startswith("cpu" if anywhere == "sim" else "cuda:")
        np.testing.assert_array_equal(np.asarray(tensor), values.astype("f4"), strict=True)


@pytest.mark.parametrize(
    ("spelling", "dtype"),
    [
        ("f4", "f4"),
        ("f16", "f2"),
        ("int8", "i1"),
        (np.int64, "i8"),
        (float, "f8"),
        ("bf16", ml_dtypes.bfloat16),
    ],
)
def test_dtypes_go_by_any_of_their_names(anywhere, spelling, dtype):
    np.testing.assert_array_equal(
        pg.to_device(pg.ones(3, spelling)).to_host(), np.ones(3, dtype), strict=True
    )


def test_a_seed_gives_the_same_values_wherever_they_are_made(anywhere):
    for make in (pg.rand, pg.randn):
        with pg.use("sim"):
            wanted = pg.to_device(make(4096, seed=3)).to_host()
        tensor, unseeded = make(4096, seed=3), make(4096)
        before = unseeded.to_host()
        add(pg.zeros(4096).partition(1024), tensor, unseeded)
        np.testing.assert_array_equal(tensor.to_host(), wanted)
        np.testing.assert_array_equal(unseeded.to_host(), before)
        assert (before != wanted).mean() > 0.99
    assert abs(wanted.mean()) < 0.1
    assert abs(wanted.std() - 1) < 0.1
    assert pg.rand(100_000, "bf16", seed=0).to_host().max() < 1


def test_recording_checking_and_compiling_allocate_nothing(sim):
    add.lazy(pg.zeros(8).partition(128), pg.ones(8), pg.ones(8))
    tracemalloc.start()
    try:
        z, x = pg.zeros(2**30), pg.randn(2**30, seed=1)
        op = add.lazy(z.partition(128), x, x)
        assert add.compile(z.partition(128), x, x).cuda
        assert add.check(pg.zeros(2**30).partition(128), x, x).unsafe_lines == []
        with refusal(pg.OwnershipError, "owned by add"):
            add.check(z.partition(128), x, x)
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()
    assert (op.state, z.device, x.device) == ("recorded", None, None)


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.data())
def test_views_are_numpys(data):
    shape = data.draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
    wanted = np.arange(np.prod(shape, dtype=int), dtype="f4").reshape(shape)
    tensor = data.draw(st.sampled_from([pg.arange(wanted.size).reshape(shape), pg.Tensor(wanted)]))
    for _ in range(2):
        key = data.draw(arrays.basic_indices(wanted.shape, allow_newaxis=True))
        tensor, wanted = tensor[key], np.asarray(wanted[key])
        order = data.draw(st.permutations(range(wanted.ndim)))
        tensor, wanted = tensor.transpose(order), wanted.transpose(order)
        lengths = data.draw(st.sampled_from([(-1,), (*wanted.shape[::-1], 1), (2, -1), (-1, 2, 1)]))
        try:
            wanted = wanted.reshape(lengths, copy=False)
        except ValueError:
            with refusal(pg.LaunchError, "cannot take the shape"):
                tensor.reshape(lengths)
        else:
            tensor = tensor.reshape(*lengths)
        np.testing.assert_array_equal(tensor.to_host(), wanted, strict=True)


def test_a_launch_on_a_view_writes_its_base(anywhere):
    z, x, wanted = pg.zeros((6, 40)), pg.arange(80), np.zeros((6, 40), "f4")
    blend(z[2, ::-2], x[1::4], 0)
    blend(z.T[7], x[:6], 0)
    z[5, :3] = [7, 8, 9]
    z[4] = x[40:]
    wanted[2, ::-2], wanted[:, 7] = np.arange(1, 80, 4), np.arange(6) + 2 * (np.arange(6) == 2) * 65
    wanted[5, :3], wanted[4] = [7, 8, 9], np.arange(40, 80)
    np.testing.assert_array_equal(z.to_host(), wanted)
    with refusal(pg.OwnershipError, "both the output and an input"):
        blend.lazy(z[1], z.reshape(-1)[60:100])


def test_values_are_never_mistaken_for_the_object_that_holds_them(anywhere):
    x = pg.arange(8)
    op = add.lazy(z := pg.zeros(8).partition(4), x, x)
    with refusal(pg.OwnershipError, "owned by add"):
        np.asarray(z)
    with refusal(pg.OwnershipError, "owned by add", "translate would read it"):
        pg.translate(add, pg.zeros(8).partition(4), z.unpartition(), x)
    assert np.asarray(op.sync()[0]).tolist() == z.to_host().tolist() == list(range(0, 16, 2))
    assert (x[3] == 3, x[3] != 3, (x == x).all()) == (True, False, True)
    with pytest.raises(TypeError, match="no arithmetic"):
        2 * x


def test_a_wrapped_array_is_shared_and_to_device_copies(anywhere):
    array = np.zeros(64, ">f4")
    wrapped, copied = pg.Tensor(array), pg.to_device(array)
    blend(wrapped[::2], pg.ones(32))
    assert array.tolist() == [2, 0] * 32
    assert not copied.to_host().any()
    wrapped.to_host()[:] = 5
    assert array[1] == 0


def test_a_tensor_stays_on_the_gpu_and_survives_a_change_of_backend(anywhere):
    z, x = pg.zeros(32), pg.ones(32)
    with pg.use("sim"):
        blend(z, x)
    blend(z, x)
    if anywhere != "sim":
        address = z.__cuda_array_interface__["data"][0]
        blend.lazy(pg.zeros(32), z).sync()
        assert z.__cuda_array_interface__["data"][0] == address
    with pg.use("sim"):
        blend(z, x)
    assert set(z.to_host()) == {14}


def test_dlpack_shares_memory_both_ways_and_ownership_with_it(sim):
    torch = pytest.importorskip("torch")
    tensor = pg.arange(64)
    assert not hasattr(tensor, "__cuda_array_interface__")
    alias = torch.from_dlpack(tensor[32:])
    alias += 100
    assert float(tensor[32]) == 132
    op = blend.lazy(tensor[:40], pg.ones(40))
    with refusal(pg.OwnershipError, "owned by blend"):
        pg.Tensor(alias).to_host()
    with refusal(pg.OwnershipError, "owned by blend"):
        np.from_dlpack(tensor)
    assert pg.Tensor(alias)[8:].to_host()[0] == 140
    op.sync()
    assert alias[0] == 266


def test_bf16_is_shared_with_pytorch(backend):
    torch = pytest.importorskip("torch")
    tensor = pg.arange(8, dtype="bf16")
    for alias in (torch.from_dlpack(tensor[::2]), torch.from_dlpack(tensor[::2].__dlpack__())):
        assert alias.dtype is torch.bfloat16
        alias += 0.5
    assert tensor.to_host().tolist() == [1, 1, 3, 3, 5, 5, 7, 7]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))])
def test_a_copy_has_memory_of_its_own(anywhere, duplicate):
    original = pg.to_device([1, 2, 3, 4], "bf16")[::-2]
    copied = duplicate(original)
    copied[0] = 9
    assert (original.to_host().tolist(), copied.to_host().tolist()) == ([4, 2], [9, 2])
    assert copied.dtype == original.dtype


@pytest.mark.gpu
def test_device_memory_is_shared_both_ways():
    import cupy
    import torch

    tensor = pg.zeros((4, 32))
    views = [cupy.asarray(tensor[1]), cupy.from_dlpack(tensor[1]), torch.from_dlpack(tensor[1])]
    blend(tensor[1], pg.ones(32))
    assert [float(view.tolist()[5]) for view in views] == [2, 2, 2]
    outside = torch.zeros(32, device="cuda")
    blend.lazy(pg.Tensor(outside), tensor[1]).sync()
    assert outside.tolist() == [3] * 32


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: pg.zeros(-1), "at least 0"),
        (lambda: pg.zeros(2.0), "must be an integer"),
        (lambda: pg.zeros(4, 4), "A shape is one argument"),
        (lambda: pg.zeros(4, "U3"), "not a dtype"),
        (lambda: pg.zeros(10**18), "larger than any GPU's memory"),
        (lambda: pg.full(4, 300, "uint8"), "u8 cannot hold 300"),
        (lambda: pg.full(4, 1e10, "f16"), "f16 cannot hold"),
        (lambda: pg.full(4, np.nan, "i32"), "i32 cannot hold nan"),
        (lambda: pg.full(4, 10**400), "too large"),
        (lambda: pg.zeros(4, np.zeros(4)), "not a dtype"),
        (lambda: pg.zeros(4).__setitem__(..., [1, 2]), "do not fit Tensor(f32, shape=(4,))"),
        (lambda: pg.full(4, "a"), "must be a number"),
        (lambda: pg.arange(0, 4, 0), "not zero"),
        (lambda: pg.rand(4, "i32"), "random values are floats"),
        (lambda: pg.Tensor([1, 2]), "pg.to_device"),
        (lambda: pg.to_device([[1], [2, 3]]), "cannot make an array"),
        (lambda: pg.zeros((2, 2)).transpose(0, 0), "not an order"),
    ],
)
def test_mistakes_are_named(sim, mistake, words):
    with refusal(pg.LaunchError, words):
        mistake()


@pytest.mark.parametrize(("name", "kind"), [("i8", "int"), ("u8", "uint")])
def test_a_dtype_that_numpy_reads_otherwise_is_refused(sim, name, kind):
    cast, z = simt("def k(z: Disjoint, to):\n z[index_1d()] = astype(i32(300), to)")[1, 1], np.zeros(1)
    for use in (
        lambda: pg.to_device([300], name),
        lambda: pg.zeros(4, name),
        lambda: pg.arange(4, dtype=name),
        lambda: cast(z, name),
        lambda: cast.lazy(z, to=name),
    ):
        with refusal(pg.LaunchError, "eight bytes", f'"{kind}8"', f'"{kind}64"'):
            use()
    for bits, expected in ((8, 44), (64, 300)):
        cast(z, f"{kind}{bits}")
        assert (z[0], pg.zeros(1, f"{kind}{bits}").nbytes) == (expected, bits // 8)
