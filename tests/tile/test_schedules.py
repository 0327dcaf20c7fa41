"""The tile scheduler: the order of blocks, persistent blocks, clusters and split-K."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from deletions import races, without

import playground as pg
from benchmarks import tile_kernels
from playground.ir import hardware, ops
from playground.ir.rewriting import rewrite
from playground.ir.targets import Target
from playground.lowering.scheduling.schedule import Schedule, Variant
from playground.runtime import planner, scheduling
from playground.widgets.inspector.views import first_choice, frame_of
from support import run_lowered, tile

matmul = tile_kernels.matmul


@pytest.fixture
def small_chip():
    """The simulator stands in for a chip of 4 multiprocessors, so that small arrays take several waves."""
    with pg.use("sim"), mock.patch.object(planner, "HOPPER", Target(90, 4)):
        yield


def small(*shape, dtype="f2", seed=0):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(dtype)


def operands(m, n, k, shape, dtype="f2"):
    return pg.partition(np.zeros((m, n), dtype), shape), small(m, k), small(k, n, seed=1)


def planned(kernel, *args):
    return kernel._plan(args, {})[0]


def schedule_for(m, n, k, shape, kernel=matmul):
    """On an H100. The arrays take no memory, since nothing touches them."""
    c, a, b = (np.empty(sides, "f2") for sides in ((m, n), (m, k), (k, n)))
    return planned(kernel, pg.partition(c, shape), a, b).schedule


@pytest.mark.parametrize(
    ("sizes", "shape", "options"),
    [
        ((320, 136, 200), (64, 64), {"cluster": 2, "split": 1}),
        ((320, 200, 200), (64, 64), {"cluster": 4, "split": 2}),
        ((64, 64, 72), (64, 64), {"split": 5}),
        ((600, 256, 304), (128, 256), {"cluster": 2, "split": 2}),
        ((520, 400, 72), (128, 192), {}),
        ((500, 600, 136), (128, 128), {"split": 1}),
        ((250, 1200, 400), (128, 128), {"cluster": 2, "split": 2}),
        ((96, 128, 520), (96, 128), {"split": 6}),
        ((48, 200, 520), (16, 64), {"split": 3}),
        ((100, 72, 600), (32, 32), {"split": 3, "arch": "sm_80"}),
        ((40, 72, 300), (32, 32), {"split": 2, "arch": "sm_75"}),
    ],
)
def test_a_scheduled_matmul_is_right_and_free_of_races(sizes, shape, options, small_chip):
    c, a, b = operands(*sizes, shape)
    kernel = matmul.options(**options)
    variant = planned(kernel, c, a, b).schedule.variant
    assert variant.order is not None
    assert variant.cluster == options.get("cluster", variant.cluster)
    assert variant.splits or options.get("split", 1) == 1
    run_lowered(kernel, c, a, b)
    np.testing.assert_array_equal(c.array, a.astype("f4") @ b)


@pytest.mark.parametrize(("rows", "cluster"), [(80, 4), (24, 2)])
def test_a_tile_whose_rows_cannot_be_shared_out_is_multicast_box_by_box(rows, cluster, backend):
    c, a, b = operands(rows, 256, 600, (rows, 64))
    kernel = matmul.options(cluster=cluster, split=1)
    copies = [
        op for op in planned(kernel, c, a, b, 256).build.lowered.all_ops if isinstance(op, hardware.TmaCopy)
    ]
    assert {copy.blocks for copy in copies} == {1, cluster}
    run_lowered(kernel, c, a, b, 256) if backend == "sim" else kernel(c, a, b, 256)
    np.testing.assert_array_equal(c.array, a.astype("f4") @ b)


FUSED = """
    def fused(c: Partition, totals: Partition, a: Tensor, b: Tensor, d: Tensor):
        M, N = c.shape[1], c.shape[2]
        first, second = c.load().reshape(M, N), ones((M, N), f32)
        for k in range(1, cdiv(a.shape[2], 32), 2):
            x = load(a, (bid(0), bid(1), k), (1, M, 32)).reshape(M, 32)
            first = mma(x, load(b, (k, bid(2)), (32, N)), first)
            second = mma(x, load(d, (k, bid(2)), (32, N)), second)
        if bid(0) == num_blocks(0) - 1 and bid(1) == 1:
            return
        c.store((first - second).reshape(1, M, N))
        totals.store(sum(first) + bid(2))
"""


@pytest.mark.parametrize("options", [{"split": 3}, {"split": 2, "cluster": 2}])
def test_a_split_starts_from_the_accumulators_once_and_finishes_once(options, backend):
    a, b, d = small(2, 192, 416), small(416, 64, seed=1), small(416, 64, seed=2)
    kernel, results = tile(FUSED), []
    for launch in (kernel.options(split=1, cluster=1), kernel.options(**options), None):
        c, totals = small(2, 192, 64, dtype="f4"), np.zeros((2, 3, 1), "f4")
        arguments = pg.partition(c, (1, 64, 64)), pg.partition(totals, (1, 1, 1)), a, b, d
        launch(*arguments) if launch else run_lowered(kernel.options(**options), *arguments)
        results.append(np.append(c, totals))
    assert planned(kernel.options(**options), *arguments).schedule.parts == options["split"]
    assert all((each == results[0]).all() for each in results)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("sizes", "shape"),
    [((64, 64, 4096), (16, 64)), ((1160, 256, 2048), (128, 128)), ((1664, 2816, 1024), (128, 256))],
)
def test_a_split_never_adds_the_parts_of_an_earlier_launch(sizes, shape):
    c, a, b = operands(*sizes, shape, "f4")
    kernel, expected = matmul.options(split=4), a.astype("f4") @ b.astype("f4")
    with pg.use("gpu"):
        out, right, lefts = pg.to_device(c.array), pg.to_device(b), {1: pg.to_device(a), -1: pg.to_device(-a)}
        for sign in (1, -1) * 20:
            kernel(pg.partition(out, shape), lefts[sign], right)
            assert (out.to_host() == sign * expected).all()


@pytest.mark.parametrize("steps", ["cdiv(a.shape[1], 64)", "cdiv(a.shape[1], 64) - 1, -1, -1"])
def test_a_loop_is_split_although_it_counts_and_its_ragged_sum_is_reduced(steps, backend):
    kernel = tile(f"""
        def counted(c: Partition, a: Tensor, b: Tensor):
            acc, count = zeros(c.shape, f32), 0
            for k in range({steps}):
                acc += load(a, (bid(0), k), (64, 64)) @ load(b, (k, 0), (64, 64))
                count += k
            c.store(acc - max(acc - 1000, axis=1, keepdims=True) + count)
    """).options(split=3)
    c, a, b = operands(100, 40, 456, (64, 64), "f4")
    assert planned(kernel, c, a, b).schedule.parts == 3
    product = a.astype("f4") @ b
    for launch in (kernel, lambda *args: run_lowered(kernel, *args)):
        c.array[:] = 0
        launch(c, a, b)
        np.testing.assert_array_equal(c.array, product - product.max(1, keepdims=True) + 1000 + 28)


def test_a_loop_that_does_more_than_add_products_is_not_split(sim):
    kernel = tile("""
        def decaying(c: Partition, a: Tensor, b: Tensor):
            acc = zeros(c.shape, f32)
            for k in range(cdiv(a.shape[1], 64)):
                acc = mma(load(a, (bid(0), k), (64, 64)), load(b, (k, bid(1)), (64, 64)), acc * 0.5)
            c.store(acc)
    """)
    assert schedule_for(64, 64, 16384, (64, 64), kernel).parts == 1
    (note,) = kernel.options(split=4).compile(*operands(64, 64, 512, (64, 64))).notes
    assert note.startswith("line 4: the loop is not split")


def test_the_schedule_follows_from_the_sizes(sim):
    assert schedule_for(256, 256, 256, (128, 128)).variant == Variant()
    few_pieces = schedule_for(128, 128, 16384, (64, 64))
    assert few_pieces.split_units * few_pieces.variant.cluster == 4
    assert few_pieces.parts >= 8
    large = schedule_for(8192, 8192, 8192, (128, 256))
    assert large.variant.is_persistent
    assert (large.blocks, large.band * large.variant.cluster) == (132, 16)
    ragged = schedule_for(3072, 3072, 3072, (128, 256))
    assert ragged.split_units * ragged.variant.cluster == 288 - 2 * 132


def test_two_pieces_of_a_large_launch_share_a_block(sim):
    assert schedule_for(4096, 4096, 4096, (128, 128)).variant.fused == 2
    assert schedule_for(1024, 1024, 4096, (128, 128)).variant.fused == 1


def test_two_pieces_in_a_block_do_not_share_a_tile_that_a_branch_chooses(small_chip):
    kernel = tile("""
        def chosen(c: Partition, a: Tensor, b: Tensor):
            acc, row, column = zeros(c.shape, f32), 0, 0
            if bid(1) % 2 == 1:
                row = 1
            if bid(0) % 2 == 1:
                column = 1
            for k in range(cdiv(a.shape[1], 64)):
                acc = mma(load(a, (row, k), (128, 64)), load(b, (k, column), (64, 128)), acc)
            c.store(acc)
    """)
    c, a, b = operands(512, 512, 768, (128, 128))
    assert planned(kernel, c, a, b).schedule.variant.fused == 2
    run_lowered(kernel, c, a, b)
    pieces = (a[:256].astype("f4") @ b[:, :256]).reshape(2, 128, 2, 128).transpose(2, 1, 0, 3)
    np.testing.assert_array_equal(c.array, np.tile(pieces.reshape(256, 256), (2, 2)))


ADDING = """
    def adding(c: Partition, a: Tensor, b: Tensor):
        acc = c.load().astype(f32)
        for k in range(cdiv(a.shape[1], 64)):
            acc = mma(load(a, (bid(0), k), (c.shape[0], 64)), load(b, (k, bid(1)), (64, c.shape[1])), acc)
        c.store(acc)
"""


@pytest.mark.parametrize("options", [{"split": 2}, {"cluster": 2}])
def test_a_ragged_matmul_that_adds_to_its_output_adds_once(options, small_chip):
    c, a, b = operands(300, 520, 264, (128, 128))
    c.array[:] = 1
    run_lowered(tile(ADDING).options(**options), c, a, b)
    np.testing.assert_array_equal(c.array, a.astype("f4") @ b + 1)


def test_launches_of_other_sizes_share_a_build(sim):
    builds = {
        planned(matmul.options(split=2, cluster=1), *operands(m, 64, k, (64, 64))).build
        for m, k in ((64, 512), (200, 1024))
    }
    assert len(builds) == 1


@pytest.mark.parametrize("causal", [False, True])
def test_attention_keeps_a_head_together_and_starts_with_the_longest(causal, small_chip):
    q = (small(3, 640, 32) / 4).astype("f2")
    out, expected = np.zeros((2, *q.shape), "f4")
    arguments = pg.partition(out, (1, 128, 32)), q, q, q, causal, 64
    variant = planned(tile_kernels.attention, *arguments).schedule.variant
    assert (variant.order[:2], variant.is_reversed) == ((0, 1), True) if causal else variant.order[0] == 1
    run_lowered(tile_kernels.attention, *arguments)
    tile_kernels.attention(pg.partition(expected, (1, 128, 32)), *arguments[1:])
    np.testing.assert_allclose(out, expected, atol=2e-3)


def test_the_scheduler_divides_exactly():
    for divisor in (1, 2, 3, 7, 132, 1000, 2**20 + 1, 2**30):
        numbers = Schedule(Variant((0, 1, 2)), (divisor, 1, 1), 132).numbers()
        multiplier, shift = numbers["blocks_multiplier"], numbers["blocks_shift"]
        assert multiplier < 2**32
        for n in (0, divisor - 1, divisor, 2**31 - 1, (2**31 - 1) // divisor * divisor - 1):
            assert 2 * n * multiplier >> 32 >> shift == n // divisor


def test_deleting_any_wait_or_arrival_of_a_cluster_or_a_split_is_detected(small_chip):
    kernel = matmul.options(cluster=2, split=2, stages=3)
    with mock.patch.object(scheduling, "_resident_blocks", return_value=1):
        plan = planned(kernel, *operands(640, 64, 80, (64, 64), "f4"), 16)
    lowered = plan.build.lowered
    assert races(plan, lowered.body) == []
    kinds = (ops.Barrier, hardware.Arrive, hardware.WaitBarrier)
    victims = [op for op in lowered.all_ops if isinstance(op, kinds)]
    assert set(map(type, victims)) == set(kinds)
    assert [op for op in victims if not races(plan, without(lowered.body, {op}.__contains__))] == []


@pytest.mark.parametrize(
    "weaken",
    [
        lambda op: replace(op, rank=None) if isinstance(op, hardware.Arrive) else op,
        lambda op: replace(op, joins_cluster=False) if isinstance(op, ops.Barrier) else op,
        lambda op: replace(op, order="release") if isinstance(op, ops.Atomic) else op,
        lambda op: replace(op, order="acquire") if isinstance(op, ops.Atomic) else op,
    ],
    ids=["arrivals stay in the block", "block barriers", "no acquire", "no release"],
)
def test_a_wait_that_does_not_reach_the_other_blocks_is_detected(weaken, small_chip):
    plan = planned(matmul.options(cluster=2, split=2), *operands(128, 64, 320, (64, 64)), 16)
    assert races(plan, plan.build.lowered.body) == []
    assert races(plan, rewrite(plan.build.lowered.body, lambda op: [weaken(op)]))


def frames_of(trace):
    return {view: frame_of(trace, replace(first_choice(trace), view=view)) for view in trace.views}


def test_a_trace_has_the_kernels_own_blocks_and_shows_the_code_that_runs(small_chip):
    arguments = operands(640, 256, 64, (128, 256))
    trace = matmul.trace(*arguments)
    assert trace.grid == matmul(*arguments).grid == (5, 1, 1)
    assert trace.writers("c").block[::128, 0].tolist() == [0, 1, 2, 3, 4]
    assert trace.notes[0].startswith("On a GPU, the 5 pieces of the grid are taken by 4 blocks")
    assert [frame.findings for frame in frames_of(trace).values() if frame.findings] == []
    assert trace._recording.launched is matmul.compile(*arguments)._build


def test_a_trace_with_the_options_has_the_gpus_blocks(small_chip):
    trace = matmul.options(cluster=2, split=2).trace(*operands(128, 64, 256, (64, 64)))
    assert (trace.grid, trace.findings) == ((4, 1, 1), [])
    assert (trace.writers("c").count == 1).all()
    # Each half of b's rows in a step is fetched once, for both blocks of a cluster.
    assert (trace.readers("b").count == 1).all()
    assert (trace.readers("b").block[::32, 0] % 2).tolist() == [0, 1] * 4
    assert [frame.findings for frame in frames_of(trace).values() if frame.findings] == []


@pytest.mark.parametrize(
    ("options", "problem"),
    [({"cluster": 3}, "1, 2 or 4"), ({"split": 0}, "at least 1"), ({"split": 65}, "at most 64")],
)
def test_bad_options_are_refused(options, problem):
    with pytest.raises(pg.KernelError, match=problem):
        matmul.options(**options)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("sizes", "shape", "options"),
    [
        ((3000, 3080, 1544), (128, 256), {}),
        ((2200, 4104, 72), (128, 192), {"cluster": 2}),
        ((1400, 3000, 1000), (128, 128), {"cluster": 4, "split": 3}),
        ((200, 136, 16000), (64, 64), {}),
        ((200, 136, 16000), (64, 64), {"arch": "sm_80"}),
        ((200, 136, 16000), (64, 64), {"arch": "sm_75"}),
    ],
)
def test_on_a_gpu_every_launch_gives_the_same_sum(sizes, shape, options):
    (m, n, k), random = sizes, np.random.default_rng(0)
    a, b = (random.standard_normal(sides, "f4").astype("f2") for sides in ((m, k), (k, n)))
    kernel, inputs, results = matmul.options(**options), (pg.to_device(a), pg.to_device(b)), []
    outputs = [pg.zeros((m, n), "f4") for _ in range(4)]
    with pg.use("gpu"):
        for c in outputs[:2]:
            kernel(pg.partition(c, shape), *inputs)
        pg.zip(*(kernel.lazy(pg.partition(c, shape), *inputs) for c in outputs[2:])).sync()
    results = [c.to_host() for c in outputs]
    np.testing.assert_allclose(results[0], a.astype("f4") @ b.astype("f4"), atol=2e-2)
    assert all((each == results[0]).all() for each in results)


@pytest.mark.gpu
def test_on_a_gpu_a_fault_names_the_kernels_own_block():
    c, a, b = (np.zeros(sides, "f2") for sides in ((4096, 4096), (4096, 64), (64, 3328)))
    with pg.use("gpu"), pytest.raises(pg.KernelFault, match=r"tile \(0, 13\) of b") as caught:
        matmul(pg.partition(c, (128, 256)), a, b)
    assert "in block (0, 13)" in str(caught.value)
