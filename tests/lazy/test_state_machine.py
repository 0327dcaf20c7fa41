"""Random sequences of record, view, sync, cancel and drop, against a model of element numbers."""

import random
from dataclasses import dataclass, field

import numpy as np
import pytest

import playground as pg
from lazy.kernels import blend
from lazy.model_gpu import model_gpu
from playground.runtime import sites

BASES, LENGTH, VIEW = 3, 16, 4


@dataclass(eq=False)
class Planned:
    """The model of a launch."""

    out: np.ndarray
    source: np.ndarray
    by: int
    parents: list = field(default_factory=list)
    state: str = "recorded"

    def lineage(self):
        """Itself, and before that the launches that it still waits for."""
        found = [each for parent in self.parents if parent.state == "recorded" for each in parent.lineage()]
        return list(dict.fromkeys([*found, self]))


def share(a, b):
    return bool(set(a) & set(b))


class Machine:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.bases = [pg.arange(LENGTH * n, LENGTH * (n + 1)) for n in range(BASES)]
        self.values = np.arange(BASES * LENGTH, dtype="f4")
        # Each op that the user has, with its model.
        self.ops = []
        self.seen = set()

    def view(self):
        """Of the same elements as a tensor, and as the model's numbers for them."""
        base, at = self.random.randrange(BASES), self.random.randrange(VIEW)
        take = self.random.choice(
            [
                lambda a: a.reshape(VIEW, VIEW)[at],
                lambda a: a.reshape(VIEW, VIEW)[at, ::-1],
                lambda a: a.reshape(VIEW, VIEW).T[at],
                lambda a: a[at : at + VIEW],
            ]
        )
        return take(self.bases[base]), take(np.arange(LENGTH) + base * LENGTH)

    def waiting(self):
        return {each for _, model in self.ops if model.state == "recorded" for each in model.lineage()}

    def end(self, ended):
        for model in [model for model in self.waiting() if set(model.lineage()) & set(ended)]:
            model.state = "ended"

    def argument(self):
        """A view, or else the output of an earlier op."""
        if (usable := [pair for pair in self.ops if pair[1].state != "ended"]) and self.random.random() < 0.4:
            op, model = self.random.choice(usable)
            return op.first(), model.out, [model]
        return *self.view(), []

    def record(self):
        (out, written, first), (source, read, second) = self.argument(), self.argument()
        model = Planned(written, read, self.random.randrange(100), first + second)
        strangers = self.waiting() - set(model.lineage())
        losers = [each for each in strangers if share(written, [*each.out, *each.source])]
        owners = [e for e in strangers if share(read, e.out) and not set(e.lineage()) & set(losers)]
        if share(written, read) or owners:
            self.refused("record", lambda: blend.lazy(out, source, model.by))
            return
        sites.count_cell()  # Each op is recorded as if by running a cell again.
        self.ops.append((blend.lazy(out, source, model.by), model))
        self.end(losers)
        self.seen.add("taken over" if losers else "chained" if model.lineage()[1:] else "recorded")

    def refused(self, what, attempt):
        with pytest.raises(pg.OwnershipError):
            attempt()
        self.seen.add(f"{what} refused")

    def run(self, model):
        self.values[model.out] = (2 * self.values[model.out] + self.values[model.source] + model.by) % 1021
        model.state = "finished"

    def sync(self):
        chosen = self.random.sample(self.ops, min(len(self.ops), self.random.randint(1, 3)))
        together = pg.zip(*(op for op, _ in chosen))
        if any(model.state == "ended" for _, model in chosen):
            self.refused("sync", together.sync)
            return
        together.sync()
        for model in (each for _, last in chosen for each in last.lineage() if each.state == "recorded"):
            self.run(model)

    def cancel(self):
        for op, model in self.random.sample(self.ops, min(len(self.ops), 1)):
            assert op.cancel() == (model.state == "recorded")
            if model.state == "recorded":
                others = [e for e in self.waiting() - set(model.lineage()) if model not in e.lineage()]
                self.end(set(model.lineage()) - {each for other in others for each in other.lineage()})

    def drop(self):
        if self.ops:
            del self.ops[self.random.randrange(len(self.ops))]

    def read(self):
        tensor, elements = self.view()
        if any(share(elements, model.out) for model in self.waiting()):
            self.refused("read", tensor.to_host)
        else:
            np.testing.assert_array_equal(tensor.to_host(), self.values[elements])

    def launch(self):
        (out, written), (source, read) = self.view(), self.view()
        held = any(share(written, [*m.out, *m.source]) or share(read, m.out) for m in self.waiting())
        if held or share(written, read):
            self.refused("launch", lambda: blend(out, source, 1))
        else:
            blend(out, source, 1)
            self.run(Planned(written, read, 1))


@pytest.mark.parametrize("where", ["sim", "model", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_no_read_is_stale_and_no_write_is_lost(where):
    seen = set()
    for seed in range(8):
        with model_gpu(seed) if where == "model" else pg.use(where):
            machine = Machine(seed)
            moves = [*[machine.record] * 5, *[machine.drop] * 2, machine.sync, machine.cancel]
            for _ in range(150):
                machine.random.choice([*moves, machine.read, machine.launch])()
            machine.ops.clear()
            np.testing.assert_array_equal(np.concatenate(machine.bases), machine.values)
            seen |= machine.seen
    refusals = {f"{what} refused" for what in ("record", "sync", "read", "launch")}
    assert seen == {"recorded", "chained", "taken over", *refusals}
