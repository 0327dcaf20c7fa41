"""The last passes, judged by simulating the program that is printed for a GPU."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from deletions import without
from numpy.testing import assert_array_equal

import playground as pg
from needs import needs_nvrtc
from playground.ir import ops, reports
from playground.ir.guarantees import Guarantees
from playground.ir.values import TRUE
from playground.ir.verify import MalformedProgramError, verify
from playground.lowering import final
from playground.lowering.final.expanding import expand
from playground.runtime import on_simulator
from playground.simulator import Limits, simulate
from support import distinct, run, run_lowered, simt, tile, unsafe_simt


@pytest.fixture
def launch(backend):
    """Runs the final program, on the simulator or on a GPU."""
    return run_lowered if backend == "sim" else run


def plan_of(kernel, *args):
    with pg.use("sim"):
        return kernel._checked_plan(args, {})[0]


def outcome_of(plan, program=None, is_stop_requested=False):
    """The limit on work ends a loop that fails to stop, long after it should have."""
    limits = Limits(work=1e9, is_stop_requested=is_stop_requested)
    arrays = on_simulator.stage(plan, copy_outputs=False)
    return simulate(program or plan.build.final, plan.geometry, arrays, plan.scalars, limits=limits)


# Guards

SCATTER = """
def k(out, x, at):
    i = grid(1)
    own = shared.array(8, f32)
    own[at[0, i]] = x[at[1, i]]
    atomic.add(out, at[2, i], 1)
"""


@pytest.mark.parametrize("bad", [-1, 8, 2**31 - 1])
@pytest.mark.parametrize(("row", "name"), [(0, "own"), (1, "x"), (2, "out")])
def test_an_access_that_has_lost_its_guard_is_noticed(row, name, bad):
    at = np.tile(np.arange(8, dtype="i4"), (3, 1))
    at[row, 5] = bad
    plan = plan_of(unsafe_simt(SCATTER)[1, 8], np.zeros(8, "f4"), distinct(8), at)
    fault = outcome_of(plan).fault
    assert fault.message == f"{name}[{bad}] is out of range: {name} has shape (8,)"
    assert str(fault) == str(outcome_of(plan, plan.build.source).fault)

    def unguard(b, op):
        b.keep(replace(op, access=replace(op.access, mask=TRUE)) if op.access.view.name == name else op)

    with pytest.raises(MalformedProgramError, match="an unguarded access"):
        outcome_of(plan, expand(plan.build.final, ops.MemoryOp, unguard))


def test_a_check_that_is_wrongly_thought_needless_is_noticed():
    plan = plan_of(unsafe_simt("def k(out):\n    out[grid(1)] = 1")[1, 32], np.zeros(31))
    lowered = plan.build.lowered
    with pytest.raises(MalformedProgramError, match="an unguarded access"):
        outcome_of(
            plan, final.finalise(lowered, plan.build.block, True, Guarantees(frozenset(lowered.all_ops)))
        )


def test_a_row_that_was_cut_with_a_bad_index_is_not_written():
    memory = np.zeros((4, 4), "f4")
    plan = plan_of(unsafe_simt("def k(out):\n    row = out[grid(1)]\n    row[1] = 1")[1, 4], memory[:2])
    assert outcome_of(plan).fault.message == "out[2] is out of range: out has shape (2, 4)"
    assert_array_equal(memory[:, 1], [1, 1, 0, 0])


def test_a_bad_row_of_a_gather_is_reported_with_its_column(backend):
    """The columns are sure to be in range, so only the row, which is a scalar, is tested."""
    kernel = tile("def k(z: Partition, x: Tensor[f32, (4, 64)], row):\n    z.store(x[row, arange(64)])")
    z, x = pg.partition(np.zeros(64, "f4"), 64), distinct((4, 64))
    run(kernel, z, x, 3)
    for launch in (kernel, partial(run_lowered, kernel)):
        with pytest.raises(pg.KernelFault, match=r"x\[4, 0\] is out of range"):
            launch(z, x, 4)


@pytest.mark.parametrize(
    ("skipped", "rule"),
    [
        ("guard_accesses", "only a mask may guard an access"),
        ("poll_long_loops", "step must be a constant"),
        ("number_reports", "a report has no site"),
    ],
)
def test_the_verifier_notices_a_skipped_pass(skipped, rule, monkeypatch):
    kernel = unsafe_simt("def k(out, step):\n    for i in range(0, 9, step): out[i] = 1")
    build = plan_of(kernel[1, 1], np.zeros(4), 2).build
    monkeypatch.setattr(final, skipped, lambda program, *_: program)
    with pytest.raises(MalformedProgramError, match=rule):
        final.finalise(build.lowered, build.block)


def test_only_a_final_program_may_report_to_the_host():
    program = plan_of(simt("def k():\n    print(1)")[1, 1]).build.final
    with pytest.raises(MalformedProgramError, match="only a final program"):
        verify(replace(program, is_final=False))


def test_only_the_arrays_that_decide_an_address_or_a_branch_are_frozen():
    kernel = unsafe_simt("""
        def k(out, x):
            values, copied, indices = shared.array(4, f32), shared.array(4, i32), local.array(4, i32)
            values[0], copied[0] = 1, x[0]
            indices[x[1]] = copied[x[2]]
            out[indices[x[3]]] = values[0]
    """)
    program = plan_of(kernel[1, 1], np.zeros(4, "f4"), np.zeros(4, "i4")).build.final
    assert [op.array.name for op in program.all_ops if isinstance(op, reports.Freeze)] == [
        "copied",
        "indices",
    ]


def test_barriers_that_may_be_skipped_are_all_of_one_kind_and_still_vote():
    kernel = unsafe_simt("""
        def k(out, x):
            t = threadIdx.x
            if x[t]:
                syncthreads()
                out[0, t], out[1, t] = syncthreads_and(t < 63), syncthreads_and(t < 64)
                out[2, t], out[3, t] = syncthreads_or(t > 62), syncthreads_or(t > 63)
                out[4, t] = syncthreads_count(t < 5)
    """)
    plan = plan_of(kernel[1, 64], out := np.zeros((5, 64), "i4"), np.ones(64, "i4"))
    program = plan.build.final
    barriers = [op for op in program.all_ops if isinstance(op, ops.Barrier | ops.BarrierVote)]
    assert [(op.mode, op.aligned) for op in barriers] == [("count", False)] * 6
    assert sum(isinstance(op, reports.AnnounceWait) for op in program.all_ops) == 6
    assert outcome_of(plan).findings == ()
    assert_array_equal(out.T, [[0, 1, 1, 0, 5]] * 64)


# Ragged vectors

COPY = "def k(z: Partition, x: Tensor):\n    z.store(load_tile_like(x, z, padding_mode='zero'))"


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "f4", "f8"])
def test_an_array_may_end_anywhere_in_a_vector(dtype, launch):
    kernel, x = tile(COPY).options(warps=1), (distinct(1024) % 7).astype(dtype)
    for stored, loaded in zip(range(1007, 1025), range(1024, 1006, -1), strict=True):
        z = np.ones(1040, dtype)
        launch(kernel, pg.partition(z[:stored], 512), x[:loaded])
        expected = np.ones_like(z)
        expected[:stored] = np.where(np.arange(stored) < loaded, x[:stored], 0)
        assert_array_equal(z, expected)


def test_each_row_of_a_slice_has_a_ragged_edge():
    z, x = np.ones((9, 64), "f2"), distinct((9, 64), "f2")
    plan = plan_of(tile(COPY), pg.partition(z[:, :45], (8, 64)), x[:, :43])
    assert sum(isinstance(op, ops.CrossesEdge) for op in plan.build.final.all_ops) == 2
    assert outcome_of(plan).findings == ()
    assert_array_equal(z, np.hstack([x[:, :43], np.zeros((9, 2)), np.ones((9, 19))]))


def test_without_the_branch_for_the_edge_its_elements_are_missed():
    z, x = np.zeros(510, "f4"), np.ones(510, "f4")
    plan = plan_of(tile(COPY), pg.partition(z, 512), x)
    body = without(plan.build.final.body, lambda op: isinstance(op, ops.If))
    outcome_of(plan, replace(plan.build.final, body=body))
    assert_array_equal(z, np.arange(510) < 508)


@needs_nvrtc
@pytest.mark.parametrize("dtype", ["?", "f2", "f8"])
def test_the_loop_over_the_vectors_at_an_edge_leaves_tiles_in_registers(dtype):
    z, x = np.zeros((2, 9001), dtype)
    compiled = tile(COPY).options(warps=1).compile(pg.partition(z, 2048), x, arch="sm_80")
    assert "crosses_edge" in compiled.cuda_kernel
    assert ".local" not in compiled.ptx


@pytest.mark.parametrize(
    ("view", "vector"),
    [("x", 4), ("x[::3]", 4), ("x[1:]", 4), ("x.reshape(13, 32)", 4), ("x.reshape(32, 13)", 1)],
)
def test_a_view_is_loaded_in_vectors_only_if_its_rows_are_aligned(view, vector, launch):
    kernel = tile(f"def k(z: Partition, x: Tensor):\n    z.store(load({view}, (0, 0), z.shape))")
    z, x = np.zeros((16, 32), "f4"), distinct((26, 16))
    launch(kernel, pg.partition(z, z.shape), x)
    rows = eval(view)[:16]
    assert_array_equal(z[: len(rows), : rows.shape[1]], rows)
    final_ops = plan_of(kernel, pg.partition(z, z.shape), x).build.final.all_ops
    assert max(op.access.vector for op in final_ops if isinstance(op, ops.Load)) == vector


def test_an_array_that_is_chosen_in_a_loop_is_loaded_in_vectors():
    source = """
        def k(z: Partition, x: Tensor, y: Tensor, n):
            for _ in range(n):
                x, y = y, x
            z.store(load(x, (0, 0), z.shape))
    """
    z, (x, y) = np.zeros((16, 32), "f4"), distinct((2, 16, 32))
    plan = plan_of(tile(source), pg.partition(z, z.shape), x.copy(), y.copy(), 3)
    assert max(op.access.vector for op in plan.build.final.all_ops if isinstance(op, ops.Load)) == 4
    assert outcome_of(plan).findings == ()
    assert_array_equal(z, y)


def test_rows_that_end_on_a_vector_need_no_branch():
    z, x = np.zeros((2, 9, 60), "f4")
    assert not plan_of(tile(COPY), pg.partition(z, (8, 64)), x).build.final.has(ops.CrossesEdge)


# Strip-mined loops

_I32, _I64 = 2**31 - 1, 2**63 - 1


@pytest.mark.parametrize(
    ("dtype", "bounds"),
    [
        *(("i32", bounds) for bounds in [(0, 0, 1), (5, 0, 1), (0, 5, -1), (0, 1024, 1), (-7, 2100, 2)]),
        ("i32", (3100, -1, -3)),
        ("i32", (-_I32 - 1, _I32, _I32)),
        ("i32", (_I32, -_I32 - 1, -_I32 - 1)),
        ("i32", (_I32 - 3, _I32, 2)),
        ("i8", (-128, 127, 127)),
        ("u32", (2**32 - 5, 2**32 - 1, 3)),
        ("i64", (-_I64, _I64, 2**62)),
        ("i64", (_I64, _I64 - 1030, -1)),
    ],
)
def test_a_strip_mined_loop_visits_the_indices_of_its_range(dtype, bounds, launch):
    kernel = unsafe_simt(f"""
        def k(out, start: {dtype}, stop: {dtype}, step: {dtype}):
            n = 0
            for i in range(start, stop, step):
                out[n] = i
                n += 1
    """)
    expected = [*range(*bounds), 77]
    launch(kernel[1, 1], out := np.full(len(expected), 77), *bounds)
    assert out.tolist() == expected


def test_break_and_continue_work_across_strips(launch):
    kernel = simt("""
        def k(out: Disjoint[i32], n):
            total = 0
            for i in range(n):
                if i % 3 == threadIdx.x:
                    continue
                if i > 1022 + threadIdx.x:
                    break
                total += i
            out[index_1d()] = total
    """)
    launch(kernel[1, 4], out := np.zeros(4, "i4"), 5000)
    assert out.tolist() == [sum(i for i in range(1023 + t) if i % 3 != t) for t in range(4)]


@pytest.mark.parametrize(
    ("loop", "iterations"),
    [
        ("for i in range(n):", 3 * 1024),
        ("for i in range(2**40):", 3 * 1024),
        ("while n:", 4095),
        # An iteration is 8 steps here, so the first strip is already due for a poll.
        ("for i in range(n):\n        for j in range(8): out[1] = j\n", 0),
    ],
)
def test_a_request_to_stop_ends_a_long_loop(loop, iterations):
    kernel = unsafe_simt(f"def k(out, n: i64):\n    {loop}\n        out[0] += 1\n    out[0] = -1")
    outcome = outcome_of(plan_of(kernel[1, 1], out := np.zeros(2, "i4"), 2**40), is_stop_requested=True)
    assert (outcome.stopped_in.line, outcome.finished_blocks, out[0]) == (3, 1, iterations)


def test_a_short_loop_is_not_polled_and_ends_by_itself():
    kernel = unsafe_simt("def k(out):\n    for i in range(8):\n        for j in range(512): out[0] += 1")
    assert not plan_of(kernel[1, 1], np.zeros(1)).build.final.has(reports.StopRequested)


def test_a_fault_in_one_thread_stops_a_tile_kernels_whole_block():
    kernel = tile("""
        def k(z: Partition, x: Tensor, n: i64):
            total = zeros((256,), f32)
            for i in range(n):
                for j in range(8):
                    total += 1
                total += sum(x[arange(256)])
            z.store(total)
    """)
    plan = plan_of(kernel.options(warps=2), pg.partition(z := np.zeros(256, "f4"), 256), distinct(255), 2**40)
    z[:] = -1
    outcome = outcome_of(plan)
    assert outcome.fault.message == "x[255] is out of range: x has shape (255,)"
    assert (outcome.stopped_in.line, outcome.finished_blocks, outcome.divergences) == (4, 1, ())
    assert_array_equal(z, -1)
