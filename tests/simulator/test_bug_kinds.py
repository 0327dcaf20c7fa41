import warnings

import numpy as np
import pytest
from simulator.bugs import BUGS

import playground as pg
from support import distinct, run, unsafe_simt

each_bug = pytest.mark.parametrize("bug", BUGS, ids=lambda bug: f"{bug.kind}-{bug.name}")


@each_bug
def test_the_message_names_lines_threads_element_and_repair(bug, sim):
    with warnings.catch_warnings(), pytest.raises(bug.error) as raised:  # noqa: PT012
        warnings.simplefilter("error", pg.RaceWarning)
        bug.kernel()(*bug.arguments())
    error = getattr(raised.value, "error", raised.value)
    assert [label.span.line for label in error.labels] == bug.lines, error
    assert [phrase for phrase in bug.says if phrase not in str(error)] == [], error


@each_bug
def test_a_trace_lists_it_and_changes_nothing(bug, sim):
    out, x = bug.arguments()
    finding = bug.kernel().trace(out, x).findings[0]
    assert isinstance(finding, pg.RaceError if bug.error is pg.RaceWarning else bug.error)
    assert finding.line == bug.lines[0]
    np.testing.assert_equal((out, x), bug.arguments())


@each_bug
def test_the_repair_runs_clean(bug, backend):
    out, x = bug.arguments()
    expected = bug.expected(x.copy())
    run(bug.kernel(repaired=True), out, x, targets=())
    np.testing.assert_array_equal(out, expected)


SHIFT = """
    def shift(out, x):
        i = grid(1)
        if i > 0:
            out[i] = x[i - 1]
"""


def test_overlapping_arguments_are_refused(backend):
    shift, x = unsafe_simt(SHIFT)[1, 63], distinct(64)
    with pytest.raises(pg.OwnershipError, match=r"(?s)out.*\bx\b") as raised:
        shift(x[1:], x[:-1])
    assert raised.value.line == 2
    np.testing.assert_array_equal(x, distinct(64))
    shift(x[1:], x[:-1].copy())
    np.testing.assert_array_equal(x[2:], distinct(64)[:-2])


def test_one_array_passed_twice_is_watched_as_one(sim):
    x = distinct(64)
    with pytest.warns(pg.RaceWarning, match=r"(?s)\[1\] with no barrier.*thread 2 of block 0 reads it"):
        unsafe_simt(SHIFT)[1, 64](x, x)


def test_a_racy_launch_warns_every_time_and_finishes(sim):
    bug = BUGS[0]
    kernel, (out, x) = bug.kernel(), bug.arguments()
    for _ in range(2):
        with pytest.warns(pg.RaceWarning, match="The launch finished"):
            kernel(out, x)
    np.testing.assert_array_equal(out, x[::-1])


def test_a_divergent_barrier_changes_no_array(sim):
    kernel = unsafe_simt("""
        def k(out):
            out[grid(1)] = 1
            if blockIdx.x == 299 and threadIdx.x >= out[grid(1)]:
                syncthreads()
    """)
    out = np.zeros(300 * 256)
    with pytest.raises(pg.RaceError, match="thread 0 of block 299 does not arrive"):
        kernel[300, 256](out)
    assert not out.any()


def test_a_trace_lists_every_finding(sim):
    kernel = unsafe_simt("""
        def k(out, x):
            t = threadIdx.x
            s = shared.array(64, f32)
            out[0] = t
            if t < 8:
                syncthreads()
            if t == 1:
                out[1] = s[5]
            if t == 2:
                out[2] = x[100]
            if t == 3:
                out[3] = 1 // (t - 3)
    """)
    found = [(type(error), error.line) for error in kernel[1, 64].trace(distinct(8), distinct(8)).findings]
    assert found == [(pg.RaceError, 5), (pg.RaceError, 7), *((pg.KernelFault, line) for line in (9, 11, 13))]


def test_a_race_between_distant_blocks_is_found(sim):
    kernel = unsafe_simt("""
        def k(out):
            out[grid(1) % 199_999] = threadIdx.x
    """)
    with pytest.warns(pg.RaceWarning, match=r"(?s)out\[0\].*thread 0 of block 0.*thread 199 of block 999"):
        kernel[1000, 200](np.zeros(200_000, "i1"))


def test_the_barrier_for_a_race_in_helpers_goes_between_their_calls(sim):
    kernel = unsafe_simt("""
        def get(s, t):
            return s[63 - t]
        def put(s, t):
            s[t] = t
        def k(out):
            s = shared.array(64, i32)
            put(s, threadIdx.x)
            out[threadIdx.x] = get(s, threadIdx.x)
    """)
    with pytest.warns(pg.RaceWarning, match="between lines 8 and 9"):
        kernel[1, 64](np.zeros(64))


@pytest.mark.parametrize(
    ("release", "acquire", "says", "not_says"),
    [
        ("threadfence()", "pass", "after the atomic that reads", "before the atomic"),
        ("pass", "threadfence()", "before the atomic that sets", "after the atomic"),
        ("threadfence_block()", "threadfence_block()", "device scope", "after the atomic"),
    ],
)
def test_a_lock_is_told_which_fence_it_lacks(release, acquire, says, not_says, sim):
    kernel = unsafe_simt(f"""
        def k(total, mutex):
            while atomic.cas(mutex, 0, 0, 1) != 0:
                pass
            {acquire}
            total[0] += 1
            {release}
            atomic.exch(mutex, 0, 0)
    """)
    with pytest.warns(pg.RaceWarning, match=says) as caught:
        kernel[4, 1](np.zeros(1), np.zeros(1, "i4"))
    assert not_says not in str(caught[0].message)


def test_a_value_that_one_path_leaves_unassigned_is_a_fault_only_where_used(sim):
    kernel = unsafe_simt("""
        def k(out, limit):
            t = threadIdx.x
            if t < 5:
                v = t + 1
            if t < limit:
                out[t] = v
    """)[1, 8]
    kernel(np.zeros(8), 5)
    with pytest.raises(pg.KernelFault, match=r"(?s)v is used before it is assigned.*thread 5 of block 0"):
        kernel(np.zeros(8), 6)


def test_a_local_array_starts_uninitialised_in_every_thread(sim):
    kernel = unsafe_simt("""
        def k(out):
            own = local.array(2, f32)
            own[0 if threadIdx.x != 3 else 1] = 1
            out[threadIdx.x] = own[0]
    """)
    with pytest.raises(pg.KernelFault, match=r"(?s)own\[0\] is read before.*thread 3 of block 0"):
        kernel[1, 8](np.zeros(8))


def test_a_block_does_not_inherit_the_shared_memory_of_another(sim):
    kernel = unsafe_simt("""
        def k(out):
            s = shared.array(1, f32)
            if blockIdx.x == 0:
                s[0] = 1
            out[blockIdx.x] = s[0]
    """)
    with pytest.raises(pg.KernelFault, match="thread 0 of block 1 reads it"):
        kernel[2, 1](np.zeros(2))
