"""What only a GPU has: streams, and work that goes on while Python does."""

import asyncio
import copy
import gc
import itertools
import weakref
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from lazy.kernels import blend, forever, shift
from playground.lazy import scheduler, streams
from playground.runtime import gpu


def chain_of(length, z, x):
    op = blend.lazy(z, x)
    for _ in range(length - 1):
        op = blend.lazy(op.first(), x)
    return op.first()


def interrupt_at(model, *moments):
    ticks = itertools.count()

    def interrupt():
        if next(ticks) in moments:
            raise KeyboardInterrupt

    model.on_tick = interrupt


def hold_up(stream, ticks=200):
    delay = itertools.count()
    stream.put(lambda: next(delay) > ticks)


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
    address = x.__cuda_array_interface__["data"][0]
    op = chain_of(1, pg.to_device(np.zeros(32, "f4")), x).to_host()
    run = op.graph().replay if is_graph else op.sync
    stream = model.cuda.Stream()
    with stream:
        hold_up(stream)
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
    run = op.graph().replay if is_graph else op.sync
    interrupt_at(model, 300)
    with pytest.raises(KeyboardInterrupt, match="was interrupted"):
        run()
    with refusal(pg.OwnershipError, "captured here" if is_graph else "run()"):
        op.sync()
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
    with refusal(pg.LaunchError, "the CUDA context was lost", "status 700", "restart"):
        run()
    with pg.use("auto"):
        assert blend.lazy(x, z).cancel()  # Nothing still holds them.
        fresh = blend.lazy(pg.zeros(32), pg.ones(32)).first().to_host().sync()
    assert fresh.any()


def test_a_copy_behind_an_endless_launch_can_be_interrupted(model):
    z, x = pg.zeros(32), pg.ones(32)
    blend(z, x)
    op = pg.zip(blend.lazy(z, x).to_host(), forever[1, 1].lazy(pg.zeros(1, "i32")))
    interrupt_at(model, 300)
    with pytest.raises(KeyboardInterrupt):
        op.sync_on(None)
    assert model.is_idle


def test_an_interrupt_just_after_then_cancels_what_it_returned(model):
    z, x = pg.zeros(32), pg.ones(32)
    op = pg.zip(z).then(lambda _: blend.lazy(z, x))
    with (
        mock.patch.object(scheduler, "_cancel_unreturned", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        op.sync()
    assert not z.to_host().any()


def test_a_fault_is_read_though_what_follows_it_never_ends(model):
    faulty = shift.lazy(pg.zeros(32), pg.ones(32), 1)
    with refusal(pg.KernelFault, "outputs of shift"):
        forever[1, 1].lazy(pg.zip(faulty, pg.zeros(1, "i32")).last()).sync_on(None)


def test_beside_a_long_launch_others_avoid_its_stream_and_no_kernel_is_loaded(model):
    async def main():
        z, x = pg.zeros(32), pg.ones(32)
        blend(z, x)
        task = asyncio.ensure_future(endless := endless_chain())
        for _ in range(6):
            await asyncio.wait_for(blend.lazy(z, x), 5)
        loaded = set(model.modules)
        interrupt_at(model, 100)
        with pytest.raises(KeyboardInterrupt):
            shift(z, x, 0)
        assert (model.modules, endless.cancel()) == (loaded, True)
        await asyncio.wait([task])
        task.exception()

    asyncio.run(main())


def test_a_write_to_a_view_keeps_what_an_op_puts_in_its_gaps(model):
    z, x = pg.zeros(64), pg.ones(32)
    blend(z[::2], x)
    lane, memcpy = streams.pool_of(gpu.gpu_numbered(model.number))[0].owner, model.cuda.runtime.memcpyAsync

    def copy_and_let_the_launch_run(*arguments):
        memcpy(*arguments)
        model.current.synchronize()
        lane.synchronize()

    def fill_the_rest(_):
        model.cuda.runtime.memcpyAsync = copy_and_let_the_launch_run
        z[1::2] = 9

    hold_up(lane)
    pg.zip(blend.lazy(z[::2], x), pg.zip(x).then(len).then(fill_the_rest)).sync()
    assert z.to_host().tolist() == [6, 9] * 32


def test_sync_on_orders_a_launch_with_a_host_array_too(model):
    x, stream = pg.zeros(32), model.cuda.Stream()
    address = x.__cuda_array_interface__["data"][0]
    hold_up(stream)
    stream.put(lambda: model.touch(address).view("f4").fill(5))
    assert blend.lazy(np.zeros(32, "f4"), x).first().sync_on(stream)[0] == 6


@pytest.mark.parametrize("output", [pg.zeros, lambda size: np.zeros(size, "f4")])
def test_a_replay_follows_another_librarys_array_as_it_is_now(model, output):
    x, elsewhere, stream = pg.zeros(32), pg.zeros(32), model.cuda.Stream()
    interface = x.__cuda_array_interface__
    theirs = SimpleNamespace(__cuda_array_interface__=interface)
    graph, wrapped = blend.lazy(output(32), theirs).first().to_host().graph(), pg.Tensor(theirs)
    hold_up(stream)
    stream.put(lambda: model.touch(interface["data"][0]).view("f4").fill(5))
    interface["stream"] = stream.ptr
    assert graph.replay()[0] == 6
    theirs.__cuda_array_interface__ = elsewhere.__cuda_array_interface__
    for use in (graph.replay, wrapped.to_host):
        with refusal(pg.LaunchError, "resized or moved"):
            use()


def test_a_graph_that_was_interrupted_twice_is_not_left_stopped(model):
    graph = endless_chain().graph()
    for moments in ((50, 51), (300,)):
        interrupt_at(model, *moments)
        with pytest.raises(KeyboardInterrupt):
            graph.replay()
    assert model.is_idle


def test_a_graph_keeps_the_stream_that_its_launch_names(model):
    stream = copy.copy(model.cuda.Stream())
    graph, kept = blend[1, 32, stream].lazy(pg.zeros(32), pg.ones(32)).graph(), weakref.ref(stream)
    del stream
    assert (float(graph.replay()[0][0]), kept() is not None) == (2, True)
