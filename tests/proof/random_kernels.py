"""Seeded random kernels that share memory. Each has a few favourite indices, so that many are safe."""

import random
import textwrap

import numpy as np

OPENING = """def k(out, x, n):
    t, b, i = threadIdx.x, blockIdx.x, grid(1)
    s = shared.array(128, i32)
    r = shared.array(128, i32)
    for j in range(t, 128, blockDim.x):
        s[j], r[j] = 0, 0
    syncthreads()
    u, v, w, j, seen = 1, 0, t, 0, 0
"""
UNIFORM = ["u", "v", "j", "n", "b", "1", "2", "3", "32", "x[b]", "j % 2", "(1 << j)", "seen % 2", "r[0]"]
VARYING = ["t", "w", "i", "t // 32", "t % 32", "t // 2", "x[t]", "laneid"]
INDICES = [
    "t",
    "t",
    "t + {u}",
    "t ^ {u}",
    "2 * t + {u} % 2",
    "t * {u}",
    "(t + {u}) % blockDim.x",
    "blockDim.x - 1 - t",
    "t + 64 * ({u} % 2)",
    "w",
    "{v} + {u}",
    "{u}",
    "t * 0x4000000 >> 26 & 63",
    "(t * {u} * 0x40000000 + t) % 128",
    "min(t, {u})",
    "shfl_sync(activemask(), t, {u})",
]
GUARDS = [
    "t < {u}",
    "t == {u}",
    "t % 2 == {u} % 2",
    "t % (2 * u) == 0",
    "t // 32 == {u} % 2",
    "t < 16",
    "i < n",
    "{u} < {u}",
    "{u} % 2 == 0",
    "{u} > 2",
    "{v} > {u}",
]
UPDATES = [
    "u *= 2",
    "u += {u}",
    "u = {u}",
    "v = 1 - v",
    "v += 1",
    "u, v = v, u",
    "u += 0x40000000",
    "w += blockDim.x",
    "w += {u}",
    "w //= 2",
    "s, r = r, s",
]
BARRIERS = ["syncthreads()"] * 6 + ["syncwarp()", "syncwarp(0xFFFF if laneid < 16 else 0xFFFF0000)"]
RANGES = ["3", "n % 5", "{u} % 4", "t, n, blockDim.x", "t % 3", "4, 0, -1", "b, 5, gridDim.x"]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.favourites = [self.fill(INDICES) for _ in range(self.random.randint(1, 2))]
        self.loops = 0

    def fill(self, templates):
        text = self.random.choice(templates)
        for hole, choices in (("{u}", UNIFORM), ("{v}", VARYING)):
            while hole in text:
                text = text.replace(hole, self.random.choice(choices), 1)
        return text

    def element(self):
        index = self.random.choice(self.favourites) if self.random.random() < 0.8 else self.fill(INDICES)
        if self.random.random() < 0.8:
            return self.random.choice("ssr"), index
        return "out", self.random.choice([f"b * 128 + ({index})"] * 4 + ["i", index])

    def block(self, depth, in_loop):
        lines = [self.statement(depth, in_loop) for _ in range(self.random.randint(1, 4 if depth else 6))]
        return textwrap.indent("\n".join(lines), "    ")

    def statement(self, depth, in_loop):
        kinds = {"read": 3, "write": 3, "atomic": 0.5, "barrier": 3, "update": 2, "jump": 0.7}
        kinds |= {"if": 1.5, "for": 1.2, "while": 0.7} if depth < 3 else {}
        (kind,) = self.random.choices(list(kinds), list(kinds.values()))
        array, index = self.element()
        if kind == "if":
            text = f"if {self.fill(GUARDS)}:\n{self.block(depth + 1, in_loop)}"
            return text + (f"\nelse:\n{self.block(depth + 1, in_loop)}" if self.random.random() < 0.3 else "")
        if kind == "for":
            return f"for j in range({self.fill(RANGES)}):\n{self.block(depth + 1, True)}"
        if kind == "while":
            self.loops += 1
            start, test, step = self.random.choice(
                [
                    ("1", "< n", "*= 2"),
                    ("t", "< n", "+= blockDim.x"),
                    ("n % 7", "> 0", "-= 1"),
                    ("16", "", "//= 2"),
                ]
            )
            name = f"c{self.loops}"
            body = self.block(depth + 1, True)
            return f"{name} = {start}\nwhile {name} {test}:\n    j = {name}\n    {name} {step}\n{body}"
        jumps = ["return", *["break", "continue"] * in_loop]
        return {
            "read": f"seen += {array}[{index}]",
            "write": f"{array}[{index}] = t",
            "atomic": f"atomic.add({array}, {index}, 1, scope={self.random.choice(['block', 'device'])!r})",
            "barrier": self.random.choice(BARRIERS),
            "update": self.fill(UPDATES),
            "jump": f"if {self.fill(GUARDS)}: {self.random.choice(jumps)}",
        }[kind]


def random_kernel(seed):
    """A cell, and launches for it: pairs of a geometry and arguments. The later ones can reuse a proof."""
    writer = Writer(seed)
    source, choose = OPENING + writer.block(0, False), writer.random.choice
    threads, x = choose([8, 32, 40, 64]), np.random.default_rng(seed).integers(0, 6, 64, "i4")
    sizes = [(choose([1, 2, 3, 5]), choose([2, 3, 4, 7, 33, 64, 101])) for _ in range(3)]
    return source, [((blocks, threads), (np.zeros(700, "i4"), x, n)) for blocks, n in sizes]
