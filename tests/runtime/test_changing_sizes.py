"""A launch that skips the checks must be the very launch that the full checks would have made."""

import copy
import math
import operator
import random
import threading
from unittest import mock

import numpy as np
import pytest
from lazy.model_gpu import model_gpu
from refusals import refusal

import playground as pg
from playground.analysis.recording import Recording
from playground.runtime import builds, tensor_maps
from playground.runtime.call_forms import form_of
from playground.runtime.warm import WarmLaunches
from support import simt, tile

ADD = "def k(z: Partition, x, y):\n z.store(load_tile_like(x, z) + load_tile_like(y, z))"
TRITON = """import triton
import triton.language as tl
@triton.jit
def k(z, x, y, n, by, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(z + at, by * tl.load(x + at, mask=at < n) + tl.load(y + at, mask=at < n), mask=at < n)
"""
CPP = """__global__ void k(float* z, const float* x, const float* y, int n, float by) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) z[i] = by * x[i] + y[i];
}"""


def in_tiles(*shape):
    return lambda k, z, x, y, n, by: k.launch(pg.partition(z, shape), x, y)


def in_blocks(k, *arguments):
    return k[arguments[0].shape[0] // 32 + 1, 32].launch(*arguments)


def of_threads(body, head=""):
    return lambda: simt(f"{head}def k(z, x, y, n, by):\n i = grid(1)\n {body}"), 1, in_blocks


# What makes the kernel, the rank of its arrays, and its launch.
CASES = {
    "tiles": (lambda: tile(ADD), 1, in_tiles(64)),
    "regrouped tiles": (lambda: tile(ADD), 2, in_tiles(4, 16)),
    "vectors from a scalar": (
        lambda: tile("def k(z: Partition, x, n):\n z.store(gather(x, bid(0) * n + arange(128)))"),
        1,
        lambda k, z, x, y, n, by: k.launch(pg.partition(z, 128), x, n=n),
    ),
    "dropped checks": of_threads("if i < z.size and i < n: z[i] = x[i] * by + y[i]"),
    "speculation": of_threads("if i < z.size: z[i] = i * n * n"),
    "proof": of_threads("if i < z.size: z[i * (n % 3)] = x[0]"),
    "contract": of_threads("if i < z.size: z[i] = by", "@contract(requires=('x.size % n < 2', 'by < 2'))\n"),
    "checked": of_threads("if i < z.size: z[i32(x[i]) + n] = 1"),
    "forall": (*of_threads("if i < n: z[i] = f16(by)")[:2], lambda k, *a: k.forall(a[3], 32).launch(*a)),
    "Triton": (lambda: tile(TRITON), 1, lambda k, *a: k[(a[0].shape[0] // 128 + 1,)].launch(*a, B=128)),
    "C++": (lambda: simt(CPP), 1, in_blocks),
}


def random_call(draw, memory, rank):
    """Mostly an ordinary call, so that each oddity comes alone, and after launches that could hide it."""

    def seldom(usual, *others):
        return draw.choice(others) if draw.random() < 0.06 else usual

    length = draw.choice([draw.randrange(130, 250), 64 * draw.randrange(2, 5), seldom(200, 0, 1, 2, 5000)])
    shape, arrays = (length,) if rank == 1 else (draw.randrange(5, 9), length // 4), []
    for at in range(3):
        own = tuple(max(0, extent + seldom(0, -1, 1, 4)) for extent in shape)
        start, step = seldom(at, 0, 1) * 30_000 + 4 * draw.randrange(3) + seldom(0, 1, 2), seldom(1, 2)
        start = seldom(start, 4, 4 + length, length)
        flat = memory[start : start + step * math.prod(own)].reshape(*own[:-1], own[-1] * step)
        arrays.append(flat[..., ::step])
    arrays[1] = seldom(arrays[1], arrays[0], arrays[2])
    n = seldom(length, 0, 1, -1, length + 1, 16, 2**20, 2**31, 2**70, 1.0, True)
    return *arrays, n, seldom(draw.choice([draw.random(), 0.5, 0.5]), 0.0, -0.0, 3.5, 1e30, math.inf, 1)


@pytest.mark.parametrize(("make", "rank", "launch"), CASES.values(), ids=CASES)
def test_a_warm_launch_is_the_one_that_the_full_checks_make(monkeypatch, make, rank, launch):
    # Which sizes get an exact proof depends on the launches so far, and so would differ.
    monkeypatch.setattr(builds, "_MOST_FOR_A_BRIEF_KERNEL", 0)
    kernel, draw, started, skips = make(), random.Random(0), [], []

    def note(build, geometry, parameters):
        started.append((build, geometry, [each.tobytes() for each in parameters[:-1]]))
        if shadow := build.lowered.shadow:
            del started[-1][2][build.lowered.inputs.index(shadow.first_key)]

    def outcome(call):
        started.clear()
        try:
            result = launch(kernel, *call)
        except pg.KernelError as error:
            return type(error)
        pg.synchronize()
        return result, *started

    with model_gpu() as model:
        memory, model.run = pg.to_device(np.arange(120_000, dtype="f4") % 30_000), note
        for _ in range(120):
            call = random_call(draw, memory, rank)
            with mock.patch.object(WarmLaunches, "remember", autospec=True) as remember:
                warm = outcome(call)
            if remember.called or isinstance(warm, type):
                outcome(call)
                continue
            skips.append(call)
            with mock.patch.multiple(WarmLaunches, launch=mock.Mock(return_value=None), remember=mock.Mock()):
                assert warm == outcome(call), call
    assert len(skips) > 10


def test_a_grid_of_no_blocks_is_not_given_to_the_driver():
    kernel = simt("def k(z: Disjoint):\n z[index_1d()] = 1").options(checks=False)
    with model_gpu() as model:
        z = pg.to_device(np.zeros(512, "f4"))
        for tasks in (100, 200, 300, 400, 0):
            kernel.forall(tasks, 32)(z)
        assert len(model.launches) == 4


def test_a_repeat_computes_the_tensor_map_of_a_slice():
    kernel = tile("""
        def k(c: Partition, a, b, n):
            part, total = a[:, :n], zeros((64, 64), f32)
            for step in range(cdiv(n, 64)):
                left = load(part, (bid(0), step), (64, 64), padding_mode="zero")
                total = mma(left, load(b, (step, bid(1)), (64, 64), padding_mode="zero"), total)
            c.store(total)
    """).options(arch="sm_90")
    blank = np.zeros(1, f"V{tensor_maps.MAP_BYTES}")
    with model_gpu() as model, mock.patch.object(tensor_maps, "_encoded", return_value=blank) as encoded:
        model.run = mock.Mock()
        c, a, b = (pg.to_device(np.zeros((256, 256), dtype)) for dtype in ("f4", "f2", "f2"))
        for n in (200, 200, 208, 216, 208):
            encoded.reset_mock()
            kernel(pg.partition(c, (64, 64)), a, b, n)
        assert (208, 256) in [call.args[1][:2] for call in encoded.call_args_list]


def test_calls_that_launch_differently_have_different_keys():
    def key(*args):
        return form_of(args, {}).read(None, args, {})[0]

    assert key(np.complex64(complex(-1, 0.0))) != key(np.complex64(complex(-1, -0.0)))
    with model_gpu():
        z = pg.to_device(np.zeros(8, "f4"))
        before = key(z)
        z._storage.share()
        assert key(z) != before


def test_a_number_of_an_earlier_recording_keeps_its_value():
    (earlier,), recording = Recording().integers("key", (7,)), Recording()
    (own,) = recording.integers("key", (5,))
    assert list(map(recording.evaluator((9,)), (earlier, own))) == [7, 9]


def test_a_recorded_function_agrees_with_the_code_or_declines():
    arithmetic = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, min, max]
    questions = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne, math.gcd]
    questions += [lambda a, _: abs(a).bit_length(), lambda a, b: a in {b: 0}, lambda a, b: int(a / 2 < b)]

    def run(seed, numbers):
        draw, numbers = random.Random(seed), [*numbers, -3, 2, 4]
        for _ in range(4):
            numbers.append(draw.choice(draw.choice([arithmetic, questions]))(*draw.choices(numbers, k=2)))
        return tuple(numbers)

    served, keys = 0, [(a, b) for a in range(-6, 7) for b in range(-6, 7)]
    for seed in range(400):
        recording = Recording()
        try:
            function = recording.function(run(seed, recording.integers("key", keys[seed % len(keys)])))
        except ZeroDivisionError:
            continue
        assert function(keys[seed % len(keys)])
        for key in filter(function, keys):
            assert function(key) == run(seed, key)
            served += 1
    assert served > 4000


@pytest.fixture(params=["model", *(pytest.param(n, marks=pytest.mark.gpu) for n in ("cupy", "torch"))])
def on_gpu(request):
    with model_gpu() if request.param == "model" else pg.use("gpu"):
        if request.param == "model":
            yield pg.to_device
        else:
            yield lambda array: __import__(request.param).from_dlpack(pg.to_device(array))


@pytest.mark.parametrize("case", ["tiles", "dropped checks", "Triton", "C++"])
def test_new_sizes_are_not_checked_again(on_gpu, case):
    make, _, launch = CASES[case]
    kernel, x = make(), on_gpu(np.arange(8192, dtype="f4"))
    # The model cannot run regrouped blocks.
    kernel = kernel.options(warps=2) if case in ("tiles", "Triton") else kernel

    def doubles(n):
        z = on_gpu(np.zeros(n, "f4"))
        launch(kernel, z, x[:n], x[:n], n, 1.0)
        pg.synchronize()
        return pg.Tensor(z).to_host().tolist() == [*range(0, 2 * n, 2)]

    assert all(map(doubles, range(4201, 4221, 2)))
    with mock.patch.object(pg.Kernel, "_checked_plan", side_effect=AssertionError):
        assert all(map(doubles, (4301, 5001, 7777)))


@pytest.mark.parametrize("verb", ["__call__", "launch"])
def test_a_fault_tells_of_its_own_launch(on_gpu, verb):
    past = simt("def past(z, x, n):\n if grid(1) == 0: z[0] = x[n]")
    z, x = on_gpu(np.zeros(8, "f4")), on_gpu(np.zeros(900, "f4"))

    def message(kernel, length, n):
        with refusal(pg.KernelFault, f"shape ({length},)"):
            getattr(kernel[1, 8], verb)(z, x[:length], n), pg.synchronize()

    for length in (601, 603, 605):
        getattr(past[1, 8], verb)(z, x[:length], 5)
    message(copy.copy(past), 607, 700)
    with mock.patch.object(pg.Kernel, "_checked_plan", side_effect=AssertionError):
        message(past, 607, 700)


def test_a_new_thread_can_repeat_a_launch(on_gpu):
    count, z = simt("def count(z):\n z[0] += 1")[1, 1], on_gpu(np.zeros(1, "i4"))
    count.launch(z)
    (thread := threading.Thread(target=count.launch, args=(z,))).start()
    thread.join()
    pg.synchronize()
    assert pg.Tensor(z).to_host().tolist() == [2]
