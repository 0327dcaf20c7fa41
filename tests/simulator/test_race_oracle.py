"""The race detector against brute force: vector clocks, and every pair of accesses."""

import itertools
import random
from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest

from support import unsafe_simt

BLOCKS, THREADS, WARP = 2, 40, 32
ELEMENTS = 96
FIRST_STEP_LINE = 7
EVERYONE = list(itertools.product(range(BLOCKS), range(THREADS)))
# Few enough that they often meet, and spread over lanes, warps and blocks.
CAST = [(0, 0), (0, 1), (0, 5), (0, 33), (1, 0), (1, 39)]


@cache
def _function(expression):
    return eval(f"lambda b, t: {expression}")


@dataclass(frozen=True)
class Access:
    line: int
    thread: int
    kind: str
    clock: np.ndarray


class Oracle:
    """Writes a kernel one step a line, and follows what each thread then knows of the others."""

    def __init__(self):
        self.lines = []
        self.clocks = np.eye(len(EVERYONE), dtype=int)
        self.accesses = defaultdict(list)
        # By scope: what each thread has released, and has read from flags but not yet acquired.
        self.released, self.pending = (defaultdict(lambda: np.zeros_like(self.clocks)) for _ in range(2))
        self.flags = defaultdict(lambda: np.zeros(len(EVERYONE), int))

    def _step(self, guard, statement):
        self.lines.append(f"if {guard}: {statement}")
        self.clocks += np.eye(len(EVERYONE), dtype=int)
        return [n for n, (b, t) in enumerate(EVERYONE) if _function(guard)(b, t)]

    def access(self, guard, kind, array, index):
        statement = {
            "read": f"seen += {array}[{index}]",
            "write": f"{array}[{index}] = t",
            "device add": f"atomic.add({array}, {index}, 1)",
            "block add": f"atomic.add({array}, {index}, 1, scope='block')",
            "device read": f"atomic.load({array}, {index})",
            "block read": f"atomic.load({array}, {index}, scope='block')",
        }[kind]
        for n in self._step(guard, statement):
            b, t = EVERYONE[n]
            location = array, b if array == "s" else None, _function(index)(b, t)
            line = FIRST_STEP_LINE + len(self.lines) - 1
            self.accesses[location].append(Access(line, n, kind, self.clocks[n].copy()))

    def barrier(self, guard, statement, group_size):
        groups = defaultdict(list)
        for n in self._step(guard, statement):
            groups[n // THREADS, n % THREADS // group_size].append(n)
        for group in groups.values():
            self.clocks[group] = self.clocks[group].max(axis=0)

    def fence(self, guard, scope):
        scopes = {"block", scope}
        for n in self._step(guard, "threadfence()" if scope == "device" else "threadfence_block()"):
            self.clocks[n] = np.max([self.clocks[n], *(self.pending[s][n] for s in scopes)], axis=0)
            for s in scopes:
                self.released[s][n] = self.clocks[n]

    def signal(self, guard, flag):
        for n in self._step(guard, f"atomic.add(flags, {flag}, 1)"):
            for scope, readers in (("block", n // THREADS), ("device", None)):
                held = self.flags[flag, readers]
                np.maximum(self.pending[scope][n], held, out=self.pending[scope][n])
                np.maximum(held, self.released[scope][n], out=held)

    def races(self):
        return {
            frozenset((a.line, b.line))
            for accesses in self.accesses.values()
            for a, b in itertools.combinations(accesses, 2)
            if _conflict(a, b) and b.clock[a.thread] < a.clock[a.thread]
        }

    def source(self):
        opening = [
            "b, t, seen = blockIdx.x, threadIdx.x, 0",
            f"s = shared.array({ELEMENTS}, i32)",
            f"for n in range(t, {ELEMENTS}, {THREADS}): s[n] = 0",
            "syncthreads()",
        ]
        return "\n    ".join(["def k(g, flags):", *opening, *self.lines])

    def reported(self):
        kernel = unsafe_simt(self.source())[BLOCKS, THREADS]
        findings = kernel.trace(np.zeros(ELEMENTS, "i4"), np.zeros(2, "i4")).findings
        return {frozenset(label.span.line for label in finding.labels) for finding in findings}


def _conflict(a, b):
    if a.thread == b.thread or (a.kind.endswith("read") and b.kind.endswith("read")):
        return False
    if {a.kind, b.kind} & {"read", "write"}:
        return True
    return a.thread // THREADS != b.thread // THREADS and "block" in a.kind + b.kind


def _only(who):
    return "b == {} and t == {}".format(*who)


def _barrier(oracle, draw):
    if draw.random() < 0.5:
        oracle.barrier(draw.choice(["True", "True", "b == 0"]), "syncthreads()", THREADS)
    else:
        oracle.barrier(draw.choice(["True", "t < 32"]), "syncwarp()", WARP)


def with_barriers(draw):
    oracle, array = Oracle(), draw.choice("sg")
    own = "t" if array == "s" else f"b * {THREADS} + t"
    for _ in range(draw.randint(2, 5)):
        guard = draw.choice(["True", "t < 32", "b == 0", "t % 3 == 0", *map(_only, draw.sample(CAST, 3))])
        kind = draw.choice(
            ["read"] * 3 + ["write"] * 2 + ["device add", "block add", "device read", "block read"]
        )
        indices = [own, own, f"({own}) ^ 1", f"({own}) + 1", *["0", "t // 2", "t % 7"] * (kind != "write")]
        oracle.access(
            guard, kind, array, "0" if "and" in guard and draw.random() < 0.7 else draw.choice(indices)
        )
        if draw.random() < 0.5:
            _barrier(oracle, draw)
    return oracle


def with_hand_overs(draw):
    """One element goes from thread to thread, by routes that are mostly sound."""
    oracle, holder = Oracle(), draw.choice(CAST)
    oracle.access(_only(holder), "write", "g", "0")
    for _ in range(draw.randint(1, 4)):
        giver, holder = holder, draw.choice([who for who in CAST if who != holder])
        same_block, flag = giver[0] == holder[0], draw.randrange(2)
        if same_block and max(giver[1], holder[1]) < WARP and draw.random() < 0.7:
            lanes = giver[1], holder[1]
            oracle.barrier(f"t in {lanes}", f"syncwarp({sum(1 << lane for lane in lanes)})", WARP)
        elif same_block and draw.random() < 0.4:
            _barrier(oracle, draw)
        else:
            scopes = ["device"] * 8 + ["block"] * (12 if same_block else 1) + [None]
            if scope := draw.choice(scopes):
                oracle.fence(_only(giver), scope)
            oracle.signal(_only(giver), flag)
            oracle.signal(_only(holder), flag)
            if scope := draw.choice(scopes):
                oracle.fence(_only(holder), scope)
    oracle.access(_only(holder), draw.choice(["read", "write"]), "g", "0")
    return oracle


def _verdicts(make, count):
    with_races = 0
    for seed in range(count):
        oracle = make(random.Random(seed))
        real, reported = oracle.races(), oracle.reported()
        assert reported <= real, f"a false race in\n{oracle.source()}"
        with_races += bool(real)
        yield oracle, bool(real), bool(reported)
    assert count // 5 < with_races < count * 4 // 5


@pytest.mark.usefixtures("sim")
def test_with_barriers_a_race_is_reported_exactly_when_there_is_one():
    for oracle, real, reported in _verdicts(with_barriers, 150):
        assert real == reported, f"a missed race in\n{oracle.source()}"


@pytest.mark.usefixtures("sim")
def test_with_fences_and_partial_masks_no_race_is_invented_and_most_are_found():
    found = [reported for _, real, reported in _verdicts(with_hand_overs, 100) if real]
    assert sum(found) >= 0.8 * len(found)
