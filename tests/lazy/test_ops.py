import asyncio
import weakref

import numpy as np
import pytest
from refusals import refusal
from shells import fresh_notebook

import playground as pg
from lazy.kernels import add, blend, shift
from playground.runtime import loans
from support import simt

pytestmark = pytest.mark.usefixtures("anywhere")


@pytest.fixture
def zxy():
    return pg.zeros(256), pg.ones(256), pg.full(256, 2)


def value_of(tensor):
    (value,) = set(np.asarray(tensor).flat)
    return value


def test_an_op_yields_its_arguments_in_order_and_runs_once(zxy):
    z, x, _ = zxy
    op = blend.lazy(by=3, x=x, z=z)
    assert repr(op) == "Op(blend; recorded)"
    result = op.sync()
    assert result == (z, x, 3)
    assert op.sync() is result
    assert (op.last().sync(), value_of(op.first().to_host().sync()), op.cancel()) == (3, 4, False)


def test_an_op_holds_its_tensors_and_their_views(zxy):
    z, x, y = zxy
    op = add.lazy(z.partition(128), x, y)
    for read in (
        z.to_host,
        z.reshape(16, 16)[3].to_host,
        lambda: blend(x, z),
        lambda: blend.lazy(pg.zeros(256), z),
    ):
        with refusal(pg.OwnershipError, "by add, a lazy op that has not run yet"):
            read()
    for write in (lambda: blend(x, pg.ones(256)), lambda: blend.check(y[:9], x), lambda: x.__setitem__(0, 5)):
        with refusal(pg.OwnershipError, "is borrowed by add"):
            write()
    with refusal(pg.OwnershipError, "is owned by add"):
        blend.trace(pg.zeros(256), z)
    assert value_of(x) == 1
    assert value_of(op.first().unpartition().to_host().sync()) == value_of(z) == 3


def test_other_libraries_arrays_are_held_too():
    z, x = np.zeros(64, "f4"), np.ones(64, "f4")
    op = blend.lazy(z[:32], x[:32])
    blend(z[32:], x[:32])
    with refusal(pg.OwnershipError, "owned by blend"):
        blend(z[31:63], x[32:])
    assert not z[:32].any()
    assert op.first().sync().base is z
    assert value_of(z) == 2


@pytest.mark.parametrize("ending", ["cancel", "cancel a pick", "drop"])
def test_tensors_come_back_untouched(zxy, ending):
    z, x, y = zxy
    op = add.lazy(z.partition(128), x, y)
    with pytest.raises(pg.OwnershipError) as still_in_hand:
        z.to_host()
    if ending == "drop":
        del op
    else:
        assert (op if ending == "cancel" else op.first().to_host()).cancel()
        with refusal(pg.OwnershipError, "was cancelled"):
            op.last().sync()
    assert value_of(z) == 0
    assert still_in_hand.value.line
    x[...] = 5


def test_cancelling_a_branch_spares_what_another_needs(zxy):
    z, x, y = zxy
    trunk = blend.lazy(z, x)
    left, right = blend.lazy(y, trunk.first()), trunk.first().to_host()
    left.cancel()
    assert (value_of(right.sync()), value_of(y)) == (2, 2)


def test_a_newer_op_takes_over_and_the_older_chain_lets_go(zxy):
    z, x, y = zxy
    older = blend.lazy(y, blend.lazy(z, x).first())
    newer = blend.lazy(z, y, 10)
    x[...] = 7
    with refusal(pg.OwnershipError, "a newer one of blend has taken z over"):
        older.first().to_host().sync()
    assert (older.state, value_of(newer.first().sync()), value_of(y)) == ("taken over", 12, 2)


def test_a_refused_op_takes_nothing_over(zxy):
    z, x, y = zxy
    first, second = blend.lazy(z, x), blend.lazy(y, x)
    with refusal(pg.OwnershipError, "owned by blend"):
        blend.lazy(z, y)
    with refusal(pg.LaunchError, "i32"):
        blend.lazy(z, pg.ones(256, "i32"))
    assert [value_of(each) for each in pg.zip(first.first(), second.first()).sync()] == [2, 6]


def test_disjoint_views_have_owners_of_their_own(zxy):
    z, x, _ = zxy
    pg.zip([blend.lazy(z[start::2], x[:128], start) for start in range(2)]).sync()
    assert z.to_host().tolist() == [1, 2] * 128


def test_then_waits_for_sync_and_may_use_what_the_chain_holds(zxy):
    z, x, y = zxy
    seen = []

    def again(z, x, by):
        seen.append(value_of(z))
        return blend.lazy(z, y, by + 1).first()

    chain = blend.lazy(y, blend.lazy(z, x, 1).then(again)).first().to_host()
    assert not seen
    with refusal(pg.OwnershipError, "owned by blend"):
        y.to_host()
    assert (value_of(chain.sync()), seen, value_of(z)) == (13, [2], 8)
    assert blend.lazy(z, x).then(len).then(lambda count: (count, blend.lazy(z, x).last())).sync() == (2, x)


def test_then_runs_the_ops_in_a_dict_and_a_host_copy_stays_numpys(zxy):
    z, x, _ = zxy
    found = pg.zip(z).then(lambda _: {"z": blend.lazy(z, x).first().to_host().reshape(2, -1)}).sync()["z"]
    assert (type(found), found.shape, value_of(found)) == (np.ndarray, (2, 128), 2)


def test_an_error_in_then_ends_the_chain_and_frees_its_tensors(zxy):
    z, x, y = zxy
    chain = blend.lazy(y, blend.lazy(z, x).then(lambda _: 1 // 0))
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            chain.sync()
    assert (value_of(z), value_of(y)) == (2, 2)
    waits_for_itself = blend.lazy(z, x).then(lambda _: waits_for_itself.sync())
    returns_itself = blend.lazy(y, x).then(lambda _: returns_itself.first())
    for op in (waits_for_itself, returns_itself):
        with refusal(pg.LaunchError, "the function of then"):
            op.sync()


def test_a_fault_names_its_kernel_and_other_branches_finish(zxy):
    z, x, y = zxy
    w = pg.zeros(256)
    faulty = shift.lazy(z, x, 1)
    both = pg.zip(blend.lazy(w, faulty.first()), blend.lazy(y, x))
    for op in (both, faulty):
        with refusal(pg.KernelFault, "z[i] = x[i + by]", "The outputs of shift are unspecified"):
            op.sync()
    assert value_of(y) == 6
    assert value_of(shift.lazy(w, y, 0).first().sync()) == 6


def test_a_race_is_refused_when_it_is_recorded():
    racy = simt("def racy(z: Mut[f32]):\n    z[0] = threadIdx.x")
    with refusal(pg.RaceError, "z[0]"):
        racy[1, 32].lazy(pg.zeros(1))


def test_an_op_keeps_the_constants_that_it_was_recorded_with():
    names = {"K": 1}
    fill = simt("def fill(z: Disjoint[f32]):\n    z[index_1d()] = K", names)[1, 4]
    ops = [fill.lazy(pg.zeros(4)).first() for names["K"] in (1, 2)]
    assert list(map(value_of, pg.zip(*ops).sync())) == [1, 2]


@pytest.mark.parametrize(
    "output", [lambda z: z[1:], lambda z: pg.zip(z).then(lambda results: results[0][1:])]
)
def test_so_does_one_that_is_compiled_when_it_runs(output):
    names = {"K": 1}
    fill = simt("def fill(z: Disjoint[f32]):\n    z[index_1d()] = K", names)[1, 4]
    op, names["K"] = fill.lazy(output(pg.zeros(5))), 2
    z = op.first().sync()
    assert value_of(z) == 1
    for names["K"] in (1, 2):
        fill(z)
        assert value_of(z) == names["K"]


def test_a_chain_can_be_longer_than_pythons_stack(zxy):
    z, x, _ = zxy
    op, wanted = pg.zip(z[:1]), 0
    for _ in range(550):  # Each adds a pick and a launch.
        op, wanted = blend.lazy(op.first(), x[:1]), (2 * wanted + 2) % 1021
    assert repr(op) == "Op(blend, blend, 547 more, blend; recorded)"
    assert value_of(op.first().sync()) == wanted


def test_ops_can_be_awaited_together_and_cancelled(zxy):
    z, x, y = zxy

    async def main():
        shared = blend.lazy(z, x)
        first, second = await asyncio.gather(shared.first().to_host(), blend.lazy(y, shared.first()).first())
        chain = blend.lazy(z, x)
        for _ in range(20):
            chain = blend.lazy(chain.first(), x)
        task = asyncio.ensure_future(chain)
        while chain.state == "recorded":
            await asyncio.sleep(0)
        with refusal(pg.OwnershipError, "is still running"):
            blend.lazy(z, x)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return value_of(first), value_of(second), chain.state

    assert asyncio.run(main()) == (2, 7, "cancelled")
    z[...] = 0


def test_mistakes_are_named(zxy):
    z, x, y = zxy
    op = blend.lazy(z, x)
    for mistake, words in [
        (lambda: blend.lazy(y, op), "x is given an op that yields 2 results"),
        (lambda: blend(y, op.first()), "Pass what its sync() returns"),
        (lambda: op[2], "has no result [2]"),
        (lambda: op[:2], "picked by one integer"),
        (lambda: op.then(asyncio.sleep), "an async function"),
        (lambda: pg.zip(1, 2, 3).then(lambda a, b: a).sync(), "takes (a, b), but the op yields 3 results"),
        (lambda: blend.lazy(y, op.first().partition(4)), "op.first().unpartition()"),
        (lambda: op.partition(4), "needs one array"),
        (lambda: pg.partition(op.first(), 4), "the op's own partition"),
        (lambda: op.then(op), "takes a function"),
        (lambda: op.sync_on("stream"), "not a CUDA stream"),
        (lambda: np.asarray(op), "no values until it has run"),
        (lambda: blend.lazy(y), "missing a required argument"),
    ]:
        with refusal(pg.LaunchError, words):
            mistake()
    out, _ = op
    assert out.reshape(2, -1).partition((1, 128)).unpartition().to_host().sync_on(None).shape == (2, 128)


def test_finished_and_dropped_ops_leave_nothing_behind(zxy):
    z, x, _ = zxy
    op = pg.zip(z)
    for _ in range(20):
        op = blend.lazy(op.first(), x)
        op.sync()
        blend.lazy(pg.zeros(256), x)
    assert repr(op) == "Op(blend; finished)"
    op = blend.lazy(pg.zeros(256), pg.ones(256))
    tensors = [weakref.ref(each) for each in op.sync()]
    del op
    assert [each() for each in tensors] == [None, None]
    assert not loans.anything_to_ask()


def test_a_notebook_sees_cells_lines_and_its_own_names():
    with fresh_notebook() as notebook:
        notebook.names.update(blend=blend, pg=pg)
        notebook.run("%load_ext playground\nresult, source = pg.zeros(8), pg.ones(8)")
        cell = "\n# Nothing runs yet.\nop = blend.lazy(result, source)\ndisplay(op)"
        shown = notebook.run(cell).bundles[-1]["text/html"]
        assert all(words in shown for words in ("result", "owns", "borrows", "In[2]", "line 3"))
        notebook.run("older = op")
        notebook.run(cell)
        assert str(notebook.attempt("é = result.to_host()").error).startswith(
            "result is owned by blend, a lazy op that has not run yet\n\n"
            "  In[4], line 3 | op = blend.lazy(result, source)\n"
            "                |      ^^^^^^^^^^^^^^^^^^^^^^^^^^ owns result\n"
            "  In[5], line 1 | é = result.to_host()\n"
            "                |     ^^^^^^^^^^^^^^^^ would read it\n"
        )
        assert "In[4], line 3" in str(notebook.attempt("older.sync()").error)
        notebook.run("values = await op.first().to_host()")
        assert value_of(notebook.names["values"]) == 2
        notebook.run("def record(): return blend.lazy(result, source)\nop = record()")
        assert "result is owned" in str(notebook.attempt("result.to_host()").error)
        notebook.run("op.cancel()")
