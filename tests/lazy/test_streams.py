"""What only a GPU has: streams, and work that goes on while Python does."""

import asyncio
import gc
import itertools

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from lazy.kernels import blend, forever
from playground.runtime.lazy import loans


def chain_of(length, z, x):
    op = blend.lazy(z, x)
    for _ in range(length - 1):
        op = blend.lazy(op.first(), x)
    return op.first()


def test_independent_chains_take_a_stream_each_and_are_queued_before_any_wait(model):
    x = pg.to_device(np.ones(32, "f4"))
    both = pg.zip(*(chain_of(3, pg.to_device(np.zeros(32, "f4")), x).to_host() for _ in range(2)))
    queued_when_polled = set()
    model.on_tick = lambda: queued_when_polled.add(len(model.launches))
    assert [values[0] for values in both.sync()] == [14, 14]
    streams = [stream for _, stream in model.launches]
    assert sorted(map(streams.count, set(streams))) == [3, 3]
    assert queued_when_polled <= {0, 6}


def test_a_launch_waits_for_the_streams_of_all_its_inputs(model):
    x = pg.ones(32)
    short, long = (chain_of(length, pg.zeros(32), x) for length in (1, 8))
    assert blend.lazy(short, long, 0).first().to_host().sync()[0] == 2 * 2 + 510
    assert len({stream for _, stream in model.launches}) == 2


def test_sync_on_uses_that_stream_alone(model):
    stream, x = model.cuda.Stream(), pg.ones(32)
    pg.zip(chain_of(2, pg.zeros(32), x), chain_of(2, pg.zeros(32), x)).sync_on(stream)
    assert {used for _, used in model.launches} == {stream}


@pytest.mark.parametrize("is_graph", [False, True])
def test_an_op_comes_after_the_work_on_the_current_stream(model, is_graph):
    x = pg.zeros(32)
    address, delay = x.__cuda_array_interface__["data"][0], itertools.count()
    op = chain_of(1, pg.to_device(np.zeros(32, "f4")), x).to_host()
    run = op.graph().replay if is_graph else op.sync
    stream = model.cuda.Stream()
    with stream:
        stream.put(lambda: next(delay) > 200)
        stream.put(lambda: model.touch(address).view("f4").fill(5))
        assert run()[0] == 6


def test_a_graph_is_one_launch_for_the_host(model):
    graph = chain_of(5, pg.zeros(32), pg.ones(32)).graph()
    assert [float(graph.replay()[0]) for _ in range(2)] == [62, 2046 % 1021]
    assert (len(model.launches), model.graph_launches) == (5, 2)


def endless_chain():
    """Nothing but the op refers to its tensors."""
    return forever[1, 1].lazy(forever[1, 1].lazy(pg.zeros(1, "i32")).first())


@pytest.mark.parametrize("is_graph", [False, True])
def test_an_interrupt_leaves_nothing_running_and_frees_the_memory(model, is_graph):
    chain_of(1, pg.zeros(32), pg.ones(32)).sync()
    before = model.live_bytes
    op = pg.zip(endless_chain(), chain_of(2, pg.zeros(32), pg.ones(32)))
    run, ticks = op.graph().replay if is_graph else op.sync, itertools.count()

    def interrupt():
        if next(ticks) == 300:
            raise KeyboardInterrupt

    model.on_tick = interrupt
    with pytest.raises(KeyboardInterrupt, match="was interrupted"):
        run()
    assert chain_of(1, pg.zeros(32), pg.ones(32)).to_host().sync()[0] == 2
    assert model.is_idle
    del op, run
    gc.collect()
    assert model.live_bytes == before


@pytest.mark.parametrize("where", ["model", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_an_op_finishes_beside_one_that_never_would_until_that_is_cancelled(request, where):
    if where == "model":
        request.getfixturevalue("model")

    async def main():
        z, x = pg.zeros(32), pg.ones(32)
        blend(z, x)  # Loading a kernel may wait for the GPU to be idle.
        endless = endless_chain()
        task = asyncio.ensure_future(endless)
        assert (await chain_of(1, z, x).to_host())[0] == 6
        assert endless.state == "running"
        assert endless.cancel()
        with pytest.raises(pg.OwnershipError, match="cancelled"):
            await task

    asyncio.run(main())


@pytest.mark.gpu
def test_an_op_follows_pytorchs_stream_and_runs_on_a_chosen_one():
    import cupy
    import torch

    z, x = torch.zeros(32, device="cuda"), torch.zeros(32, device="cuda")
    blend(z, x, 0)
    with torch.cuda.stream(torch.cuda.Stream()):
        for drive in (pg.Op.sync, lambda op: op.sync_on(cupy.cuda.Stream()), lambda op: op.graph().replay()):
            z.zero_()
            torch.cuda._sleep(50_000_000)
            x += 1
            drive(blend.lazy(z, x, 0))
            assert z.tolist() == x.tolist()


@pytest.mark.parametrize("way", ["cold", "warm", "lazy", "graph"])
def test_a_crash_is_reported_and_not_waited_for(model, way):
    z, x = pg.zeros(32), pg.ones(32)
    blend(z, x)
    graph = blend.lazy(z, x).graph()
    run = {
        "cold": lambda: blend(z, x, 2),
        "warm": lambda: blend(z, x),
        "lazy": lambda: blend.lazy(z, x).sync(),
        "graph": graph.replay,
    }[way]
    model.error = 700
    with refusal(pg.LaunchError, "CUDA reported an error: 700", "restart"):
        run()
    assert not loans.anything_to_ask()
