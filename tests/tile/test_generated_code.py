"""The compiler's own output: every barrier, wait and fence in it is needed, and ptxas is content."""

import re

import numpy as np
import pytest
from deletions import undetected_deletions

import playground as pg
from benchmarks import tile_kernels
from needs import needs_nvrtc
from playground.ir import hardware
from support import run, run_lowered, tile


def halves(*shape):
    return np.ones(shape, "f2")


@pytest.mark.parametrize(
    ("arch", "kinds"),
    [
        ("sm_75", "Barrier"),
        ("sm_80", "Barrier CommitCopies WaitCopies"),
        ("sm_90", "Barrier Arrive WaitBarrier ProxyFence WgmmaFence WgmmaCommit WgmmaWait"),
    ],
)
def test_deleting_any_synchronisation_from_the_matmul_is_detected(arch, kinds, sim):
    # Each block takes two pieces, so that what protects one run of the loop from the next is needed.
    pieces = pg.partition(np.zeros((256, 32), "f4"), (128, 32)).map(blocks=1)
    found, survivors = undetected_deletions(
        tile_kernels.matmul.options(arch=arch), pieces, halves(256, 112), halves(112, 32), 16
    )
    assert found == set(kinds.split())
    assert survivors == []


def test_deleting_a_barrier_from_a_reduction_or_a_transpose_is_detected(sim):
    kernel = tile("""
        def k(z: Partition[f32], x: Tensor[f32]):
            t = load_tile_like(x, z)
            for step in range(2):
                t = t.T + sum(t, 0) + cumsum(t, 0)
            z.store(t)
    """)
    found, survivors = undetected_deletions(
        kernel, pg.partition(np.zeros((32, 32), "f4"), (32, 32)), np.ones((32, 32), "f4")
    )
    assert (found, survivors) == ({"Barrier"}, [])


def reference_kernels(arch):
    f16, f32, heads = halves(256, 256), np.ones((256, 256), "f4"), halves(1, 256, 128)
    # Turing has neither the shared memory nor, with tiles waiting in them, the registers for the largest
    # tiles.
    matmul, keys = ((128, 128), 32) if arch == "sm_75" else ((128, 256), 128)
    return {
        "transpose": (tile_kernels.transpose, pg.partition(f32, (64, 64)), f32),
        "sum": (tile_kernels.total, f32[0], f32[0], 16384),
        "softmax": (tile_kernels.softmax, pg.partition(f32, (1, 4096)), f32),
        "layer_norm": (tile_kernels.layer_norm, pg.partition(f16, (1, 4096)), f16, f16[0], f16[0]),
        "matmul": (
            tile_kernels.matmul,
            pg.partition(f16, matmul).map(band=8),
            f16,
            f16,
            32 if arch == "sm_75" else 64,
        ),
        "epilogue": (
            tile_kernels.matmul_bias_relu,
            pg.partition(f16, matmul),
            f16,
            f16,
            f16[0],
            32 if arch == "sm_75" else 64,
        ),
        "attention": (
            tile_kernels.attention,
            pg.partition(heads, (1, 128, 128)),
            heads,
            heads,
            heads,
            False,
            keys,
        ),
        "causal": (
            tile_kernels.attention,
            pg.partition(heads, (1, 128, 128)),
            heads,
            heads,
            heads,
            True,
            keys,
        ),
    }


@needs_nvrtc
@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90a"])
@pytest.mark.parametrize("name", reference_kernels("sm_90a"))
def test_the_reference_kernels_neither_spill_nor_serialise(name, arch):
    kernel, *arguments = reference_kernels(arch)[name]
    compiled = kernel.compile(*arguments, arch=arch)
    assert compiled.spill_bytes == 0
    assert not re.search(r"C75\d\d|serialized|[1-9]\d* bytes stack frame", compiled._build.binary.log)
    assert compiled.notes == ()
    if arch == "sm_90a" and name in ("matmul", "epilogue", "attention", "causal"):
        assert "wgmma.mma_async" in compiled.ptx
        assert "cp.async.bulk.tensor" in compiled.ptx


@pytest.mark.parametrize(("before", "inside"), [("* 2", ""), ("", "* 2")])
def test_an_operand_that_a_loop_does_not_change_reaches_wgmma_through_shared_memory(before, inside, backend):
    """In registers, the ptxas of CUDA 13.0 lets the second matmul's operand overwrite it."""
    kernel = tile(f"""
        def k(c: Partition[f32], a: Tensor[f16], b: Tensor[f16]):
            left, acc = load(a, (0, 0), (128, 64)) {before}, zeros((128, 64))
            for j in range(num_tiles(b, 0, (64, 64))):
                right = load(b, (j, 0), (64, 64))
                acc = mma(mma(left {inside}, right.T, zeros((128, 64))).astype(f16), right, acc)
            c.store(acc)
    """)
    a, b = (np.random.default_rng(rows).integers(-2, 3, (rows, 64)).astype("f2") for rows in (128, 320))
    for launch in (run, run_lowered):
        c = np.zeros((128, 64), "f4")
        launch(kernel, pg.partition(c, c.shape), a, b)
        np.testing.assert_array_equal(c, 2 * a.astype("f4") @ b.T @ b)
    lowered = kernel.compile(pg.partition(c, c.shape), a, b, arch="sm_90")._build.lowered
    first, *_, last = (op for op in lowered.all_ops if isinstance(op, hardware.Wgmma))
    assert isinstance(first.a, hardware.SharedMatrix)
    assert not isinstance(last.a, hardware.SharedMatrix)
