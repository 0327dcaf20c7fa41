"""Endless loops on a full grid, interrupted as a user would: through a real Jupyter kernel."""

import time

import pytest
from jupyter_client.manager import start_new_kernel

PATIENCE_SECONDS = 30

LOOPS = {
    "plain": "while go[0]:\n        n += 1",
    "barrier": "while go[0]:\n        n += syncthreads_count(n % 2); syncthreads()",
    "shuffle": "while go[0]:\n        n += shfl_xor_sync(0xFFFFFFFF, n, 1) + block_reduce(n)",
    "counted": "for step in range(i64(go[0]) << 60):\n        n = n * 3 + 1; syncthreads()",
    "one_waits": "while go[0] and threadIdx.x == 7:\n        n += 1\n    syncthreads()",
    "grid_sync": "while go[0]:\n        grid_sync()",
}


class Session:
    def __init__(self):
        self.manager, self.client = start_new_kernel()

    def outputs(self, request):
        while True:
            message = self.client.get_iopub_msg(timeout=PATIENCE_SECONDS)
            if message["parent_header"].get("msg_id") == request:
                if message["content"].get("execution_state") == "idle":
                    return
                yield message["content"]

    def start(self, code):
        return self.outputs(self.client.execute(code, stop_on_error=False))

    def run(self, code):
        outputs = list(self.start(code))
        assert [output for output in outputs if "ename" in output] == []
        return "".join(output.get("text", "") for output in outputs)


@pytest.fixture(scope="module")
def session():
    session = Session()
    try:
        session.run("%load_ext playground\nimport numpy as np\nimport playground as pg")
        yield session
    finally:
        session.client.stop_channels()
        session.manager.shutdown_kernel(now=True)


@pytest.mark.parametrize("name", LOOPS)
def test_an_interrupt_names_the_loop_and_the_next_cell_works(name, session, backend, record_property):
    blocks = 16 if name == "grid_sync" else 10_000
    session.run(
        f"%%simt --unsafe\ndef spin(out, go):\n    n = grid(1)\n    {LOOPS[name]}\n    out[grid(1)] = n + 1"
    )
    finite = f"out = np.zeros({blocks} * 256, 'i4'); spin[2, 256](out, np.zeros(1, 'i4')); print(out.sum())"
    assert session.run(f"pg.use('{backend}'); {finite}") == "131328\n"

    outputs = session.start(f"print('started', flush=True); spin[{blocks}, 256](out, np.ones(1, 'i4'))")
    next(output for output in outputs if "text" in output)
    time.sleep(0.5)
    interrupted = time.monotonic()
    session.manager.interrupt_kernel()
    (error,) = [output for output in outputs if "ename" in output]
    record_property("seconds_to_stop", round(time.monotonic() - interrupted, 4))

    assert error["ename"] == "KeyboardInterrupt"
    assert "spin was interrupted in the loop at line 4" in error["evalue"]
    assert ".py" not in "".join(error["traceback"])
    assert session.run(finite) == "131328\n"


def test_an_interrupt_ends_a_pipelined_tile_loop(session, backend):
    session.run(
        "%%tile\n"
        "def again(c: Partition, a: Tensor, iterations: i64):\n"
        "    acc = zeros(c.shape, f32)\n"
        "    for k in range(iterations):\n"
        "        acc = mma(load(a, (0, k % 2), (128, 64)), load(a, (k % 2, 0), (64, 128)), acc)\n"
        "    c.store(acc)"
    )
    session.run(f"pg.use('{backend}'); a, c = np.ones((128, 128), 'f2'), np.zeros((128, 128), 'f4')")
    launch = "again(pg.partition(c, (128, 128)), a, {}); print(c.min(), c.max())"
    assert session.run(launch.format(3)) == "192.0 192.0\n"

    outputs = session.start(f"print('started', flush=True); {launch.format(2**60)}")
    next(output for output in outputs if "text" in output)
    time.sleep(0.5)
    session.manager.interrupt_kernel()
    (error,) = [output for output in outputs if "ename" in output]

    assert "again was interrupted in the loop at line 4" in error["evalue"]
    assert session.run(launch.format(2)) == "128.0 128.0\n"


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_an_interrupt_ends_threads_that_wait_for_a_pipeline(arch, session, backend, record_property):
    session.run(
        "%%simt\n"
        "def stream(out: Disjoint[f32], a: Tensor[f16], iterations: i64, stall: bool):\n"
        "    acc, bar = fragment.zeros((16, 16)), barrier()\n"
        "    for tile in pipeline(a, (16, 64), stages=3).tiles(range(iterations), 0):\n"
        "        bar.arrive()\n"
        "        while stall and threadIdx.x == 40: pass\n"
        "        left = fragment.load_a(tile, (0, 0), (16, 16))\n"
        "        right = fragment.load_b(tile, (0, 0), (16, 16))\n"
        "        acc = fragment.mma(left, right, acc)\n"
        "        bar.wait()\n"
        "    out[index_1d()] = iterations"
    )
    session.run(f"pg.use('{backend}'); a, out = np.ones((64, 64), 'f2'), np.zeros(2000 * 128, 'f4')")
    launch = f"stream[{{}}, 128].options(arch='{arch}')(out, a, {{}}, {{}}); print(out[0])"
    for stall in (False, True) if backend == "gpu" else (False,):
        assert session.run(launch.format(1, 3, False)) == "3.0\n"
        outputs = session.start(f"print('started', flush=True); {launch.format(2000, 2**60, stall)}")
        next(output for output in outputs if "text" in output)
        time.sleep(0.5)
        interrupted = time.monotonic()
        session.manager.interrupt_kernel()
        (error,) = [output for output in outputs if "ename" in output]
        record_property("seconds_to_stop", round(time.monotonic() - interrupted, 4))
        assert "stream was interrupted" in error["evalue"]
    assert session.run(launch.format(1, 2, False)) == "2.0\n"
