"""Another library's array is read only once it is ready, and written only if the library allows it."""

import ctypes

import ml_dtypes
import numpy as np
import pytest
from lazy.kernels import blend
from refusals import refusal

import playground as pg
from playground.runtime import dlpack
from support import simt

COPY = "def k(z: Disjoint, x):\n z[index_1d()] = x[index_1d()]"
# From dlpack.h: where the flags lie in a versioned capsule, and two of them.
FLAGS_OFFSET, READ_ONLY, IS_COPIED = 24, 1, 2


def flags_of(capsule):
    return ctypes.c_uint64.from_address(dlpack._pointer_in(capsule, b"dltensor_versioned") + FLAGS_OFFSET)


class LikeJax:
    """Computes on a stream that it never names. Its capsules have no flags, and bf16 has no interface."""

    def __init__(self, model, dtype="f32"):
        self.model, self.stream, self.tensor = model, model.cuda.Stream(), pg.zeros(32, dtype)
        self.interface = self.tensor.__cuda_array_interface__
        self.address = self.interface["data"][0]
        self.values = model.touch(self.address).view(self.tensor.dtype)

    def compute(self, value):
        for _ in range(300):
            self.stream.put(tuple)
        self.stream.put(lambda: self.values.fill(value))
        return self

    @property
    def __cuda_array_interface__(self):
        if self.values.dtype == ml_dtypes.bfloat16:
            raise AttributeError("not for bf16")
        return {"version": 2, "shape": (32,), "typestr": self.values.dtype.str, "data": (self.address, True)}

    def __dlpack_device__(self):
        return 2, self.model.number

    def __dlpack__(self, *, stream=None, max_version=None):
        assert stream != 0, "DLPack forbids it"
        self.model.streams[stream or 1].wait_event(self.stream.record())
        if self.values.dtype != ml_dtypes.bfloat16:
            return self.values.__dlpack__()
        dlpack.relabel(capsule := self.values.view("u2").__dlpack__(), "bfloat16")
        return capsule


class Flagged(LikeJax):
    """Has only DLPack 1.0."""

    __cuda_array_interface__ = None

    def __init__(self, model, flags):
        super().__init__(model)
        self.flags = flags

    def __dlpack__(self, *, stream=None, max_version=None):
        capsule = self.values.__dlpack__(max_version=max_version)
        flags_of(capsule).value = self.flags
        return capsule


def readers(x):
    """Each way to read `x`, as a function that gives the values that it found."""
    copy, z, wrapped = simt(COPY)[1, 32], pg.zeros(32), pg.Tensor(x)
    graph = copy.lazy(z, x).first().to_host().graph()

    def then_z(action):
        return lambda: (action(), z.to_host())[1]

    def simulated():
        with pg.use("sim"):
            copy(z, x)

    return {
        "call": then_z(lambda: copy(z, x)),
        "warm call": then_z(lambda: copy(z, wrapped)),
        "simulator": then_z(simulated),
        "lazy op": lambda: copy.lazy(z, x).first().to_host().sync(),
        "graph": graph.replay,
        "to_device": lambda: pg.to_device(x).to_host(),
        "to_host": wrapped.to_host,
        "assignment": then_z(lambda: z.__setitem__(..., x)),
    }


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize("on_side_stream", [False, True])
def test_an_unfinished_result_is_waited_for(model, dtype, on_side_stream):
    x = LikeJax(model, dtype)
    with model.cuda.Stream() if on_side_stream else model.current:
        for value, (name, read) in enumerate(2 * list(readers(x).items()), 1):
            x.compute(value)
            assert read().tolist() == [value] * 32, name


def test_timing_waits_for_it_too(model):
    x = LikeJax(model, "i32")
    x.values.fill(1000)
    with pg.use("sim"):
        timing = simt("def k(z: Disjoint, x):\n z[index_1d()] = x[x[0]]")[1, 32].time(
            pg.zeros(32), x.compute(1)
        )
    assert timing.samples


def test_an_interface_that_names_no_stream_is_on_the_default_one(model):
    class LikeNumba:
        @property
        def __cuda_array_interface__(self):
            return x.interface | {"stream": None}

    x, z = LikeJax(model), pg.zeros(32)
    x.stream = model.current
    with model.cuda.Stream():
        blend(z, LikeNumba())
        x.compute(5)
        blend(z, LikeNumba())
    assert z.to_host()[0] == 8


@pytest.mark.parametrize(
    "make",
    [LikeJax, lambda m: LikeJax(m, "bf16"), lambda m: Flagged(m, READ_ONLY), lambda m: Flagged(m, IS_COPIED)],
    ids=["interface", "no flags", "read-only flag", "a copy"],
)
def test_an_immutable_array_is_never_written(model, make):
    z, copy = make(model), simt(COPY)[1, 32]
    for output in (z, pg.Tensor(z), pg.Tensor(z)[::-1]):
        for verb in (copy, copy.lazy, copy.check, copy.time):
            with refusal(pg.OwnershipError, "read-only"):
                verb(output, pg.ones(32))
    with refusal(pg.LaunchError, "read-only"):
        pg.Tensor(z)[0] = 1
    assert not z.values.any()


def test_a_writable_capsule_is_an_output(model):
    blend(z := Flagged(model, 0), pg.ones(32))
    assert z.values.tolist() == [2] * 32


def test_a_read_only_tensor_is_exported_as_read_only():
    array = np.zeros(4)
    dlpack.mark_read_only(capsule := array.__dlpack__(max_version=(1, 0)))
    assert flags_of(capsule).value == READ_ONLY
    with pytest.raises(BufferError, match="read-only"):
        dlpack.mark_read_only(array.__dlpack__())
    array.flags.writeable = False
    assert not np.from_dlpack(pg.Tensor(array)).flags.writeable


class OnHost:
    def __init__(self, export):
        self.__dlpack__, self.__dlpack_device__ = export, lambda: (1, 0)


def test_the_same_rules_hold_on_the_host(sim):
    z, copy = np.zeros(32, "f4"), simt(COPY)[1, 32]
    for export in (lambda **_: z.__dlpack__(), lambda **options: z.__dlpack__(copy=True, **options)):
        with refusal(pg.OwnershipError, "read-only"):
            copy(OnHost(export), np.ones(32))
    halves = pg.zeros(64, "bf16")
    copy(OnHost(halves[1::2].__dlpack__), np.ones(32))
    assert halves.to_host().tolist() == [0, 1] * 32


def test_a_result_that_is_computed_late_is_waited_for_while_it_is_timed(sim):
    unfinished = []

    def contender():
        assert not unfinished, "the last run's result was not waited for"
        unfinished.append(True)
        return OnHost(lambda **options: (unfinished.clear(), np.ones(4).__dlpack__(**options))[1])

    pg.compare(late=contender, numpy=lambda: np.ones(4))
    assert not unfinished


@pytest.fixture
def jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return pytest.importorskip("jax")


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_unfinished_jax_result_is_waited_for(jax, dtype):
    @jax.jit
    def slowly(matrix, value):
        """Takes tens of milliseconds, and is not a loop, for which JAX's host thread might wait."""
        for _ in range(40):
            matrix = jax.numpy.tanh(matrix @ matrix)
        return (matrix[0, :32] * value).astype(dtype)

    def on_the_simulator(x):
        with pg.use("sim"):
            copy(z, x)

    matrix, copy, z = jax.numpy.ones((4096, 4096)), simt(COPY)[1, 32], pg.zeros(32)
    ways = [
        lambda x: copy(z, x),
        lambda x: copy(z, pg.Tensor(x)),
        lambda x: copy.lazy(z, x).sync(),
        lambda x: copy.lazy(z, x).graph().replay(),
        lambda x: copy(z, pg.to_device(x)),
        lambda x: z.__setitem__(..., x),
        on_the_simulator,
    ]
    for value, way in enumerate(2 * ways, 1):
        way(slowly(matrix, value))
        assert z.to_host().tolist() == [value] * 32


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_jax_array_stays_read_only(jax, dtype):
    z = jax.numpy.zeros(32, dtype)
    tensor = pg.Tensor(z)
    for output in (z, tensor):
        with refusal(pg.OwnershipError, "read-only"):
            simt(COPY)[1, 32](output, np.ones(32, "f4"))
    assert flags_of(capsule := tensor.__dlpack__(max_version=(1, 0))).value == READ_ONLY, capsule
    with pytest.raises(BufferError):
        tensor.__dlpack__()
    assert not np.asarray(z).any()
