"""Seeded kernels whose every index comes from a table, and tables with one race or with none.

A table without a race still shares many elements: between readers, between atomics, and across barriers.
"""

import random
from collections import defaultdict
from typing import NamedTuple
from unittest import mock

import numpy as np

import playground as pg
from playground.runtime import proofs
from support import simt, tile

ACCESSES = {
    "read": "total += a[i]",
    "write": "a[i] = me",
    "one": "a[i] = 1",
    "two": "a[i] = 2",
    "add": "atomic.add(a, i, 1)",
}
TILE_ACCESSES = {
    "read": "total += gather(a, i, mask=i >= 0)",
    "write": "scatter(a, i, i + 1, mask=i >= 0)",
    "one": "scatter(a, i, 1, mask=i >= 0)",
    "two": "scatter(a, i, 2, mask=i >= 0)",
    "add": 'atomic_add(a, i, 1, mask=i >= 0, memory_order="relaxed")',
}
ROW_ACCESSES = {
    "read": "total += load(a, (i,), (8,))",
    "write": "store(a, (i,), total + bid(0))",
    "one": "store(a, (i,), full((8,), 1, i32))",
}
BARRIERS = ("syncwarp()", "syncthreads()", "grid_sync()")
ROUNDS, SHARED, LANES = 2, 1024, 8


class Use(NamedTuple):
    kind: str
    place: tuple[int, int]
    block: int
    thread: int
    # How many barriers of the warp or wider, of the block or wider, and of the grid it has passed.
    passed: tuple[int, ...]


class RandomKernel:
    def __init__(self, seed):
        choose = random.Random(seed)
        self.style = ("global", "shared", "elements", "global", "dynamic", "rows", "swapped", "global")[
            seed % 8
        ]
        self.is_tile, self.is_shared = self.style in ("elements", "rows"), self.style in ("shared", "dynamic")
        self.accesses = {"elements": TILE_ACCESSES, "rows": ROW_ACCESSES}.get(self.style, ACCESSES)
        self.steps = ["write", *choose.choices(list(self.accesses), k=choose.randint(0, 3))]
        self.steps += [] if self.is_tile else choose.sample(BARRIERS, choose.randint(0, 3))
        choose.shuffle(self.steps)
        self.blocks = choose.randint(2, 40 if self.is_tile else 5)
        self.threads = {"elements": LANES, "rows": 1}.get(self.style) or choose.choice([32, 64, 96])
        self.source = self._tile_source() if self.is_tile else self._simt_source()
        kernel = (tile if self.is_tile else simt)(self.source)
        self.kernel = (
            kernel[self.blocks] if self.is_tile else kernel[self.blocks, self.threads, 0, 4 * SHARED]
        )

    def _simt_source(self):
        lines = ["me = grid(1)", "total = 0"]
        if self.is_shared:
            lines += [f"a = shared.array({SHARED * (self.style == 'shared')}, i32)"]
            lines += [f"for j in range(threadIdx.x, {SHARED}, blockDim.x):", "    a[j] = 0", "syncthreads()"]
        else:
            lines += ["a, b = first, second"]
        lines += [f"for turn in range({ROUNDS}):"]
        for number, step in enumerate(self.steps):
            access = [
                f"i = table[turn * {len(self.steps)} + {number}, me]",
                "if i >= 0:",
                f"    {ACCESSES.get(step)}",
            ]
            lines += [f"    {line}" for line in ([step] if step in BARRIERS else access)]
        lines += ["    a, b = b, a"] if self.style == "swapped" else []
        return "\n    ".join(["def k(out, first, second, table):", *lines, "out[me] = total"])

    def _tile_source(self):
        lines = [f"total = zeros(({LANES},), i32)", f"for turn in range({ROUNDS}):"]
        for number, step in enumerate(self.steps):
            row = f"turn * {len(self.steps)} + {number}"
            if self.style == "rows":
                lines += [f"    i = table[{row}, bid(0)]", "    if i >= 0:", f"        {ROW_ACCESSES[step]}"]
            else:
                lines += [f"    i = load(table[{row}], (bid(0),), ({LANES},))", f"    {TILE_ACCESSES[step]}"]
        return "\n    ".join(["def k(out, a, second, table):", *lines, "store(out, (bid(0),), total)"])

    def _uses(self):
        passed = [0, 0, 0]
        for row, step in enumerate(self.steps * ROUNDS):
            if step in BARRIERS:
                passed = [count + (level <= BARRIERS.index(step)) for level, count in enumerate(passed)]
                continue
            for column in range(self.blocks * self.threads):
                yield Use(step, (row, column), *divmod(column, self.threads), tuple(passed))

    def _race(self, a, b):
        is_read = self.is_shared and not {"read", "add"}.isdisjoint(self.steps)
        if a is b or (
            a.kind == b.kind and a.kind not in (("write", "one", "two") if is_read else ("write",))
        ):
            return False
        if self.style == "swapped" and len({use.place[0] // len(self.steps) for use in (a, b)}) == 2:
            return False
        if a.block != b.block:
            return not self.is_shared and a.passed[2] == b.passed[2]
        if self.is_tile:
            return a.place[0] == b.place[0]
        level = 0 if a.thread // 32 == b.thread // 32 else 1
        return a.thread != b.thread and a.passed[level] == b.passed[level]

    def arguments(self, seed, with_a_race):
        choose, uses = random.Random(seed), list(self._uses())
        table = np.full((ROUNDS * len(self.steps), self.blocks * self.threads), -1, "i4")
        users = defaultdict(list)
        for use in choose.sample(uses, len(uses)):
            # Neighbours draw from the same few elements, so that near misses are common.
            index = (use.place[1] // 4 + choose.choice([0, 0, 1, 8, choose.randrange(200)])) % 200
            if not any(self._race(use, other) for other in users[index]):
                users[index].append(use)
                table[use.place] = index
        while with_a_race:
            first = choose.choice([use for use in uses if table[use.place] >= 0])
            near = [use for use in uses if abs(use.place[1] - first.place[1]) < choose.choice([4, 64, 999])]
            if self._race(first, second := choose.choice(near)):
                table[second.place], with_a_race = table[first.place], False
        arrays = [np.zeros(200 * LANES, "i4") for _ in range(2)]
        return np.zeros(self.blocks * max(self.threads, LANES), "i4"), *arrays, table


def races(launch, *arguments):
    """Whether the launch itself finds a race, when the simulator does not look for one beforehand."""
    try:
        with mock.patch.object(proofs, "_require_no_witness"):
            launch(*arguments)
    except pg.RaceError as error:
        if "the proof was wrong" in error.message:
            raise
        return True
    return False
