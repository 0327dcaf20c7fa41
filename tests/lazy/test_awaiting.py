"""An awaited launch leaves the event loop free, on every backend, and so can be cancelled."""

import asyncio
import threading

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from lazy.kernels import blend, forever, shift
from playground.runtime import progress
from playground.simulator import run
from support import simt


@pytest.mark.parametrize("how", ["task", "op", "timeout"])
@pytest.mark.parametrize("zeros", [pg.zeros, np.zeros])
def test_an_endless_launch_can_be_cancelled(anywhere, monkeypatch, how, zeros):
    monkeypatch.setattr(run, "_PROGRESS_SECONDS", 0)
    z, flag = pg.zeros(32), zeros(1, "int32")
    op = forever[1, 1].lazy(flag).then(lambda _: blend.lazy(z, pg.ones(32)))

    async def main():
        task = asyncio.ensure_future(asyncio.wait_for(op, 0.05) if how == "timeout" else op)
        await asyncio.sleep(0.02)
        if how != "timeout":
            (task if how == "task" else op).cancel()
        with pytest.raises((asyncio.CancelledError, asyncio.TimeoutError, pg.OwnershipError)):
            await task
        assert op.state == "cancelled"
        return await blend.lazy(z, pg.ones(32)).first().to_host()

    assert asyncio.run(main())[0] == 2
    flag[...] = 1


def test_a_cancelled_simulation_leaves_its_output_as_it_was(sim, monkeypatch):
    z, is_half_way, check = np.zeros(1 << 18, "f4"), threading.Event(), progress.interrupt_if_requested

    def until_cancelled():
        is_half_way.set()
        while True:
            check()

    monkeypatch.setattr(run, "_PROGRESS_SECONDS", 0)
    monkeypatch.setattr(progress, "interrupt_if_requested", until_cancelled)
    first = simt("def k(z: Disjoint):\n z[index_1d()] = 1")[1024, 256].lazy(z)
    both = pg.zip(first, blend.lazy(waiting := np.zeros(32, "f4"), np.ones(32, "f4")))

    async def main():
        task = asyncio.ensure_future(both)
        while not is_half_way.is_set():
            await asyncio.sleep(0.001)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    assert (first.state, z.any(), waiting.any()) == ("cancelled", False, False)


def test_awaited_launches_keep_their_order_their_faults_and_their_printing(anywhere, capsys):
    say, x = simt("def k(z: Disjoint, n):\n print(n)")[1, 1], np.ones(32, "f4")

    async def main():
        await pg.zip(say.lazy(np.zeros(1), n) for n in range(3))
        with refusal(pg.KernelFault, "out of range"):
            await shift.lazy(np.zeros(32, "f4"), x, 1)
        by_itself = blend.lazy(pg.zeros(32), x).first()
        return await blend.lazy(pg.zeros(32), by_itself).first().to_host()

    assert asyncio.run(main())[0] == 3
    if anywhere != "model":  # which does not print
        assert capsys.readouterr().out == "0\n1\n2\n"


def test_a_launch_that_has_the_gpu_to_itself_can_be_cancelled_beside_a_queued_one(model):
    both = pg.zip(forever[1, 1].lazy(pg.zeros(1, "i32")), forever[1, 1].lazy(np.zeros(1, "i4")))
    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(both, 0.05))
    assert (both.state, model.is_idle) == ("cancelled", True)
