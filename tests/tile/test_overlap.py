"""On sm_90, matmuls run on into the next step and a producer starts the copies. Neither changes a result."""

import numpy as np
import pytest
from wgmma_hazards import overwritten_operands

import playground as pg
from needs import needs_nvrtc
from support import distinct, run, run_lowered, tile

LOOP = """
    def k(c: Partition, a: Tensor[f16], b: Tensor[f16], n: Tensor[i32]):
        acc, seen = zeros((c.shape[0], 64)), zeros((c.shape[0], 64))
        {before}
        for j in range({steps}):
            x, y = load(a, (bid(0), j), (c.shape[0], 64)), load(b, (j, 0), (64, 64))
            {step}
        c.store(acc + seen)
"""
FIRST = "mma(x, y, zeros(c.shape)).astype(f16)"
# Each step of the loop, and the same in NumPy, from acc and seen to both.
STEPS = {
    "two matmuls": (f"acc = mma({FIRST}, y, -acc)", lambda x, y, acc, seen: (x @ y @ y - acc, seen)),
    "one matmul": ("acc = mma(x * 2, y, acc)", lambda x, y, acc, seen: (2 * x @ y + acc, seen)),
    "overwritten": (f"acc = mma({FIRST}, y, zeros(c.shape))", lambda x, y, acc, seen: (x @ y @ y, seen)),
    "read first": (
        f"seen += acc; acc = mma({FIRST}, y, acc)",
        lambda x, y, acc, seen: (x @ y @ y + acc, seen + acc),
    ),
    "old value read last": (
        f"old = acc; acc = mma({FIRST}, y, acc); seen += old",
        lambda x, y, acc, seen: (x @ y @ y + acc, seen + acc),
    ),
    "new value read last": (
        f"acc = mma({FIRST}, y, acc); seen += acc",
        lambda x, y, acc, seen: (x @ y @ y + acc, seen + x @ y @ y + acc),
    ),
    "barrier in the loop": (
        "acc = mma(x, y, acc - max(acc, axis=0, keepdims=True))",
        lambda x, y, acc, seen: (x @ y + acc - acc.max(0), seen),
    ),
}


def launched(rows, steps="5", before="", step="acc = mma(x, y, acc)", dtype="f4", **options):
    """Three pieces on two blocks. Gives the result, the operands and what was compiled."""
    kernel = tile(LOOP.format(before=before, steps=steps, step=step)).options(arch="sm_90", **options)
    a, b = ((distinct(shape, "i4") % 3 - 1).astype("f2") for shape in ((3 * rows, 320), (320, 64)))
    results = np.full((2, 3 * rows, 64), 7, dtype)
    for launch, c in zip((run, run_lowered), results, strict=True):
        arguments = pg.partition(c, (rows, 64)).map(blocks=2), a, b, np.array([5, 0, 2], "i4")
        launch(kernel, *arguments, **({"targets": ()} if launch is run else {}))
    np.testing.assert_array_equal(*results)
    return c, a.astype("f4"), b.astype("f4"), kernel.compile(*arguments)


@pytest.mark.parametrize(("stages", "warps"), [(2, 4), (3, 8)])
@pytest.mark.parametrize("name", STEPS)
def test_a_matmul_may_end_in_the_next_step(name, stages, warps, backend):
    step, in_numpy = STEPS[name]
    c, a, b, _ = launched(128, step=step, stages=stages, warps=warps)
    for piece, rows in zip(np.split(c, 3), np.split(a, 3), strict=True):
        acc = seen = np.zeros((128, 64), "f4")
        for x, y in zip(np.hsplit(rows, 5), np.split(b, 5), strict=True):
            acc, seen = in_numpy(x, y, acc, seen)
        np.testing.assert_array_equal(piece, acc + seen)


@needs_nvrtc
@pytest.mark.parametrize("name", ["read first", "old value read last", "one matmul"])
def test_ptxas_leaves_the_left_operand_of_a_running_matmul_alone(name, sim):
    *_, compiled = launched(128, step=STEPS[name][0], stages=2, warps=4)
    assert overwritten_operands(compiled.sass) == []
    assert overwritten_operands(compiled.sass.replace("WARPGROUP.DEPBAR", "NOP"))


@pytest.mark.parametrize(
    ("rows", "before", "steps", "has_producer"),
    [
        (64, "", "n[bid(0)]", True),
        (256, "if bid(0) == 1: c.store(acc); return", "5 if bid(0) == 0 else 2", True),
        # The sum passes through shared memory, which only the computing warps use.
        (128, "", "sum(where(arange(256) == bid(0), load(n, 0, 256), 0)).item()", False),
    ],
)
def test_the_producer_follows_the_kernels_control_flow(rows, before, steps, has_producer, backend):
    c, a, b, compiled = launched(rows, steps, before, dtype="f2")
    wanted = np.arange(320) < 64 * np.array([5, 0, 2]).repeat(rows)[:, None]
    np.testing.assert_array_equal(c, a * wanted @ b)
    assert ("only start the copies" in compiled.cuda) == has_producer


@needs_nvrtc
@pytest.mark.parametrize(
    ("rows", "stages", "step"),
    [(128, 8, "acc = mma(x, y, acc)"), (256, 2, "acc = mma(x, y, acc); seen = mma(x, y, seen)")],
    ids=["many stages", "large accumulators"],
)
def test_a_kernel_that_hands_registers_over_starts_with_all_of_them(rows, stages, step, sim):
    """With fewer, the warps that ask for more would wait for ever."""
    *_, compiled = launched(rows, step=step, stages=stages, warps=8)
    assert "setmaxnreg" in compiled.ptx
    assert compiled.registers == 168


def test_a_producer_never_takes_the_place_of_a_second_block(sim):
    *_, compiled = launched(128, step="acc += 2 * (x @ y); seen += acc", stages=3, warps=8)
    assert "copy_tensor" in compiled.cuda_kernel
    assert "only start the copies" not in compiled.cuda_kernel


@needs_nvrtc
def test_no_matmul_runs_on_past_one_in_a_branch(sim):
    """ptxas would make every matmul of the kernel wait."""
    kernel = tile("""
        def k(c: Partition, a: Tensor[f16], n: i32):
            acc, seen, x = zeros((64, 64)), zeros((64, 64)), load(a, (0, 0), (64, 64))
            for j in range(n):
                seen -= max(seen, axis=0, keepdims=True)
                if j != 1:
                    seen = mma(x, x, seen)
                acc = mma(x, load(a, (j, 0), (64, 64)), minimum(acc, 2))
            c.store(acc + seen)
    """)
    a = np.zeros((64, 64), "f2")
    assert "serialized" not in kernel.compile(pg.partition(a.copy(), (64, 64)), a, 1)._build.binary.log


def test_a_fault_names_its_block_although_the_producer_widens_it(backend):
    kernel = tile(LOOP.format(before="", steps="n[bid(0)]", step="acc = mma(x, y, acc)")).options(
        arch="sm_90"
    )
    a, b, steps = np.ones((1024, 128), "f2"), np.ones((128, 64), "f2"), np.array([2] * 7 + [3], "i4")
    with pytest.raises(pg.KernelFault, match=r"block 7\b"):
        kernel(pg.partition(np.zeros((1024, 64), "f4"), (128, 64)), a, b, steps)
