"""Valid ways for threads to wait for each other. `run` fails on any report of a race."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import playground as pg
from support import distinct, run, unsafe_simt

pytestmark = pytest.mark.usefixtures("backend")

LOCKS = {
    "fences": """
        def lock(state):
            while atomic.cas(state, 0, 0, 1) != 0:
                pass
            threadfence()
        def unlock(state):
            threadfence()
            atomic.exch(state, 0, 0)
    """,
    "orders": """
        def lock(state):
            while atomic.exch(state, 0, 1, order="acquire"):
                while atomic.load(state, 0):
                    nanosleep(20)
        def unlock(state):
            atomic.store(state, 0, 0, order="release")
    """,
    "tickets": """
        def lock(state):
            ticket = atomic.add(state, 0, 1)
            while atomic.load(state, 1, order="acquire") != ticket:
                pass
        def unlock(state):
            atomic.add(state, 1, 1, order="release")
    """,
}


@pytest.mark.parametrize("lock", LOCKS.values(), ids=LOCKS)
def test_every_thread_takes_a_lock_in_a_loop_with_a_barrier(lock):
    kernel = unsafe_simt(f"""{lock}
        def k(total, state, x):
            for iteration in range(2):
                lock(state)
                total[0] += x[iteration, grid(1)]
                unlock(state)
                syncthreads()
    """)
    x, total = distinct((2, 70)), np.zeros(1, "f4")
    run(kernel[2, 35], total, np.zeros(2, "i4"), x)
    assert total[0] == x.sum()


def test_one_thread_holds_the_lock_for_its_block():
    kernel = unsafe_simt(f"""{LOCKS["fences"]}
        def k(sums, state, x):
            if threadIdx.x == 0:
                lock(state)
            syncthreads()
            sums[threadIdx.x] += x[blockIdx.x, threadIdx.x]
            syncthreads()
            if threadIdx.x == 0:
                unlock(state)
    """)
    x, sums = distinct((6, 40)), np.zeros(40, "f4")
    run(kernel[6, 40], sums, np.zeros(1, "i4"), x)
    assert_array_equal(sums, x.sum(0))


def test_a_lock_in_shared_memory_needs_only_block_fences():
    kernel = unsafe_simt("""
        def k(out):
            s = shared.array(2, i32)
            if threadIdx.x < 2:
                atomic.exch(s, threadIdx.x, 0)
            syncthreads()
            done = False
            while not done:
                if atomic.cas(s, 0, 0, 1) == 0:
                    threadfence_block()
                    s[1] += 1
                    threadfence_block()
                    atomic.exch(s, 0, 0)
                    done = True
            syncthreads()
            out[grid(1)] = s[1]
    """)
    out = np.zeros(80)
    run(kernel[2, 40], out)
    assert (out == 40).all()


@pytest.mark.parametrize("blocks", [5, 600])
def test_the_last_block_to_finish_adds_up_the_others(blocks):
    kernel = unsafe_simt("""
        def k(total, partial, finished, x):
            is_last = shared.array(1, bool)
            own = block_reduce(x[grid(1)])
            if threadIdx.x == 0:
                partial[blockIdx.x] = own
                threadfence()
                is_last[0] = atomic.inc(finished, 0, gridDim.x) == gridDim.x - 1
            syncthreads()
            if is_last[0]:
                threadfence()
                own = 0
                for n in range(threadIdx.x, gridDim.x, blockDim.x):
                    own += partial[n]
                own = block_reduce(own)
                if threadIdx.x == 0:
                    total[0] = own
    """)
    x, total = distinct(blocks * 128, "i4"), np.zeros(1, "i4")
    run(kernel[blocks, 128], total, np.zeros(blocks, "i4"), np.zeros(1, "u4"), x)
    assert total[0] == x.sum()


@pytest.mark.parametrize("direction", [1, -1])
def test_blocks_pass_a_sum_along_a_chain_of_flags(direction):
    kernel = unsafe_simt("""
        def k(sums, ready, x, direction):
            b, before = blockIdx.x, 0
            if 0 <= b - direction < gridDim.x:
                while atomic.load(ready, b - direction) == 0:
                    pass
                threadfence_system()
                before = sums[b - direction]
            sums[b] = before + x[b]
            threadfence_system()
            atomic.store(ready, b, 1)
    """)
    x, sums = distinct(9, "i4"), np.zeros(9, "i4")
    run(kernel[9, 1], sums, np.zeros(9, "i4"), x, direction)
    assert_array_equal(sums[::direction], x[::direction].cumsum())


def test_grid_sync_orders_blocks_and_ignores_threads_that_returned():
    kernel = unsafe_simt("""
        def k(old, new, steps):
            i = grid(1)
            if i >= old.size:
                return
            for step in range(steps):
                new[i] = old[(i + 77) % old.size] + 1
                old, new = new, old
                grid_sync()
    """)
    x = distinct(500)
    a, b = x.copy(), np.zeros_like(x)
    for _ in range(2):
        run(kernel[7, 90], a, b, 4)
    assert_array_equal(a, np.roll(x, -77 * 8) + 8)


def test_a_cooperative_launch_must_fit_on_the_device():
    kernel = unsafe_simt("""
        def k(out):
            out[0] = 1
            grid_sync()
    """)
    out = np.zeros(1)
    for verb in (kernel[5000, 1024], kernel[5000, 1024].check):
        with pytest.raises(pg.LaunchError, match="needs all 5,000 blocks to run at once"):
            verb(out)
    assert out[0] == 0


def test_threads_that_return_step_by_step_leave_the_barriers():
    kernel = unsafe_simt("""
        def k(out, x):
            t = threadIdx.x
            s = shared.array(128, f32)
            s[t] = x[t]
            half = 64
            while half:
                if t < half:
                    syncthreads()
                    s[t] += s[t + half]
                else:
                    return
                half //= 2
            out[0] = s[0]
    """)
    x, out = distinct(128), np.zeros(1, "f4")
    run(kernel[1, 128], out, x)
    assert out[0] == x.sum()


def test_a_barrier_may_stand_under_a_guard_that_whole_blocks_pass():
    kernel = unsafe_simt("""
        def k(out, x):
            i = grid(1)
            s = shared.array(48, f32)
            if i < x.size:
                s[threadIdx.x] = x[i]
                syncthreads()
                out[i] = s[47 - threadIdx.x]
    """)
    x, out = distinct(96), np.zeros(96, "f4")
    run(kernel[3, 48], out, x)
    assert_array_equal(out, x.reshape(2, 48)[:, ::-1].ravel())


def test_the_last_warp_finishes_a_sum_with_warp_barriers():
    kernel = unsafe_simt("""
        def k(out, x):
            t = threadIdx.x
            s = shared.array(64, f32)
            s[t] = x[t]
            syncthreads()
            if t < 32:
                for reach in (32, 16, 8, 4, 2, 1):
                    v = s[t] + s[t + reach]
                    syncwarp()
                    s[t] = v
                    syncwarp()
            if t == 0:
                out[0] = s[0]
    """)
    x, out = distinct(64), np.zeros(1, "f4")
    run(kernel[1, 64], out, x)
    assert out[0] == x.sum()
