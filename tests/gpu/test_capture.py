"""Launches that PyTorch or CuPy captures into a CUDA graph."""

import gc

import numpy as np
import pytest
from lazy.kernels import blend, shift
from refusals import refusal

import playground as pg
from playground.runtime.in_flight import in_flight
from support import simt, tile

pytestmark = pytest.mark.gpu

MATMUL = """
    def matmul(c: Partition[f32], a: Tensor[f16], b: Tensor[f16]):
        acc = zeros(c.shape, f32)
        for k in range(cdiv(a.shape[1], 64)):
            acc = mma(load(a, (bid(0), k), (64, 64)), load(b, (k, bid(1)), (64, 64)), acc)
        c.store(acc)
"""


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("verb", ["__call__", "launch"])
@pytest.mark.parametrize("is_warm", [False, True])
def test_pytorch_replays_a_kernel_between_its_own(torch, verb, is_warm):
    triple = tile("def triple(y: Partition, x):\n    y.store(3 * load_tile_like(x, y))")
    x, y = torch.ones(1000, device="cuda"), torch.zeros(1000, device="cuda")
    if is_warm:
        getattr(triple, verb)(pg.partition(y, 128), x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        getattr(triple, verb)(pg.partition(y, 128), x)
        getattr(triple, verb)(pg.partition(z := torch.empty_like(y), 128), y + 1)
    del triple
    gc.collect()
    blend(pg.zeros(32), pg.ones(32))
    for value in (2, 5):
        x.fill_(value)
        graph.replay()
        assert set(z.tolist()) == {3 * (3 * value + 1)}


@pytest.mark.parametrize("non_blocking", [False, True])
def test_cupy_replays_a_kernel(non_blocking):
    import cupy

    z, x = (pg.to_device(np.full(32, value, "f4")) for value in (0, 1))
    with cupy.cuda.Stream(non_blocking=non_blocking) as stream:
        stream.begin_capture()
        for _ in range(3):
            blend(z, x)
        graph = stream.end_capture()
        assert set(z.to_host()) == {0}
        graph.launch()
        graph.launch()
        assert set(z.to_host()) == {126}


def test_a_replay_reports_its_fault_and_a_dead_graph_is_forgotten(torch):
    z, x = torch.zeros(32, device="cuda"), torch.ones(32, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for by in [0] * 70 + [1]:
            shift(z, x, by)
    for _ in range(2):
        graph.replay()
        with refusal(pg.KernelFault, "x[32] is out of range"):
            pg.synchronize()
    (flight,) = in_flight.values()
    number = max(flight._graphs)
    del graph
    for _ in range(100_000):
        if number not in flight._graphs:
            break
        pg.synchronize()
    assert number not in flight._graphs


def test_a_split_matmul_has_a_workspace_of_its_own(torch):
    a, b = (torch.randint(-2, 3, shape, device="cuda").half() for shape in ((64, 8192), (8192, 64)))
    c = torch.zeros(64, 64, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        tile(MATMUL).options(split=8)(pg.partition(c, (64, 64)), a, b)
    for _ in range(3):
        c.zero_()
        graph.replay()
        assert torch.equal(c, a.float() @ b.float())


def test_what_a_graph_cannot_hold_is_refused(torch):
    z, say = torch.zeros(32, device="cuda"), simt("def say(x):\n    print(x[0])")[1, 1]
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        with refusal(pg.LaunchError, "x is on the host"):
            blend(z, np.ones(32, "f4"))
        with refusal(pg.LaunchError, "because it prints"):
            say(z)
        with refusal(pg.LaunchError, "after the replay"):
            pg.synchronize()
        z += 1
    graph.replay()
    assert set(z.tolist()) == {1}
