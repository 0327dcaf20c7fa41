import numpy as np
import pytest
from refusals import refusal

import playground as pg
from lazy.kernels import add, blend, shift

pytestmark = pytest.mark.usefixtures("anywhere")


def test_a_graph_replays_on_new_values():
    z, t, x = pg.zeros(64), pg.zeros(64), pg.ones(64)
    doubled = add.lazy(t.partition(32), x, x).first().unpartition()
    op = doubled.then(lambda t: add.lazy(z.partition(32), t, x)).first().to_host()
    graph = op.graph()
    assert (repr(graph), z.to_host().any()) == ("Graph(2 launches)", False)
    first = graph.replay()
    np.testing.assert_array_equal(graph.update(x, np.arange(64)).replay(), 3 * np.arange(64))
    x[...] = pg.full(64, 5)
    assert (set(first), set(graph.replay())) == ({3}, {15})
    for used_up in (op, doubled):
        with refusal(pg.OwnershipError, "captured in a graph"):
            used_up.sync()
    with refusal(pg.LaunchError, "does not use that array"):
        graph.update(pg.zeros(64), 0)


def test_host_arrays_and_copies_keep_their_place_in_the_chain():
    z, x = pg.zeros(32), np.ones(32, "f4")
    early = blend.lazy(z, pg.ones(32)).first().to_host()
    graph = pg.zip(early, blend.lazy(pg.zip(early, z).last(), x).first()).graph()
    for wanted, x[:] in (((2, 6), 1), ((14, 39), 10)):
        copy, tensor = graph.replay()
        assert (copy[0], float(tensor[0])) == wanted


def test_a_replay_respects_loans_and_reports_faults_each_time():
    z, x = pg.zeros(32), pg.ones(32)
    graph = shift.lazy(pg.zeros(32), blend.lazy(z, x).first(), 1).graph()
    holder = blend.lazy(x, pg.ones(32))
    with refusal(pg.OwnershipError, "owned by blend", "the graph would read it"):
        graph.replay()
    holder.cancel()
    for _ in range(2):
        with refusal(pg.KernelFault, "outputs of shift"):
            graph.replay()
    assert float(z[0]) == 6


def test_what_cannot_be_captured_is_refused_and_runs_nothing():
    z, x = pg.zeros(32), pg.ones(32)
    for chain, words in [
        (lambda op: op.then(lambda _: z.to_host()), "nothing runs while a graph is captured"),
        (lambda op: op.then(lambda _: blend(z, x)), "nothing runs while a graph is captured"),
        (lambda op: op.to_host().then(print), "cannot pass on what to_host gives"),
    ]:
        with refusal(pg.LaunchError, words):
            chain(op := blend.lazy(z, x)).graph()
        with refusal(pg.OwnershipError, "captured"):
            op.sync()
        assert not z.to_host().any()
    (op := blend.lazy(z, x)).sync()
    with refusal(pg.OwnershipError, "already been run"):
        op.graph()
