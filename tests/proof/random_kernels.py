"""Seeded random kernels, which mix each op that the proof follows with loops, branches and jumps.

Each has one marked point, `HERE`. There `planting` logs what every thread holds, and then plants a bug.
"""

import random
import re
import textwrap
from dataclasses import dataclass

import numpy as np

from support import cell

from .vocabulary import CONSTANTS, FEATURES, vocabulary

# A log holds each thread's last visits to the marked point.
VISITS = 4
_DEEPEST_BLOCK, _DEEPEST_EXPRESSION = 3, 4
# Each has a start, a test and a step.
_WHILE_LOOPS = [
    ("1", "< n", "*= 2"),
    ("t", "< n", "+= size"),
    ("n % 7", "> 0", "-= 1"),
    ("16", "", "//= 2"),
    ("0", "< 3 and {g}", "+= 1"),
]


@dataclass(frozen=True)
class RandomKernel:
    track: str
    text: str
    geometry: tuple
    # The first is the log, and the second is for a planted bug.
    arguments: tuple

    def source(self, statements):
        (line,) = (line for line in self.text.split("\n") if "HERE" in line)
        return self.text.replace(line, textwrap.indent(statements, line.removesuffix("HERE")))

    def compiled(self, statements):
        return cell(self.track, self.source(statements), dict(CONSTANTS))[self.geometry]


class _Writer:
    def __init__(self, generator, templates, casts):
        """`casts` has the statement that gives each variable its own type back after an update."""
        self.random, self.templates, self.casts = generator, templates, casts
        self.loops = 0
        # With few different indices, many kernels are safe.
        self.favourites = [self.fill("{i}") for _ in range(generator.randint(1, 2))]

    def fill(self, template, variable="v", depth=0):
        def filled(hole):
            if (kind := hole[1]) == "x":
                return variable
            if kind == "i" and template != "{i}" and not depth and self.random.random() < 0.8:
                return self.random.choice(self.favourites)
            options = self.templates[kind]
            if depth + self.random.randrange(3) >= _DEEPEST_EXPRESSION:
                options = [option for option in options if not re.search("{[egi]}", option)]
            return self.fill(self.random.choice(options), variable, depth + 1)

        return re.sub(r"{(\w)}", filled, template)

    def choose(self, kind, variable="v"):
        return self.fill(self.random.choice(self.templates[kind]), variable)

    def block(self, depth, in_loop):
        lines = [self.statement(depth, in_loop) for _ in range(self.random.randint(1, 3 if depth else 4))]
        return textwrap.indent("\n".join([*lines, "pass # here"]), "    ")

    def statement(self, depth, in_loop):
        kinds = {"update": 4, "jump": 1 if in_loop else 0.4}
        if self.templates["statement"]:
            kinds["statement"] = 5
        if depth < _DEEPEST_BLOCK:
            kinds |= {"if": 1.2, "for": 3.5 / 3**depth, "while": 1.2 / 3**depth}
        (kind,) = self.random.choices(list(kinds), list(kinds.values()))
        if kind == "if":
            text = f"if {self.choose('g')}:\n{self.block(depth + 1, in_loop)}"
            return f"{text}\nelse:\n{self.block(depth + 2, in_loop)}" if self.random.random() < 0.3 else text
        if kind == "for":
            return f"for j in range({self.choose('range')}):\n{self.block(depth + 1, True)}"
        if kind == "while":
            self.loops += 1
            name, (start, test, step) = f"c{self.loops}", self.random.choice(_WHILE_LOOPS)
            if self.random.random() < 0.25:
                # It tests at its end, which a `continue` would skip.
                body = self.block(depth + 1, True).replace("continue", "break")
                ending = f"    {name} {step}\n    if not ({name} {self.fill(test)}): break"
                return f"{name} = {start}\nwhile True:\n    j = {name}\n{body}\n{ending}"
            head = f"{name} = {start}\nwhile {name} {self.fill(test)}:\n    j = {name}\n    {name} {step}"
            return f"{head}\n{self.block(depth + 1, True)}"
        if kind == "jump":
            jump = self.random.choice(["return", "break", "break", "continue"] if in_loop else ["return"])
            return f"if {self.choose('g')}: {jump}"
        name = self.random.choice("uvvww")
        text = self.choose(kind, name)
        return f"{text}; {self.casts[name]}" if kind == "update" else text

    def body(self):
        pieces = self.block(0, False).split("pass # here")
        at = self.random.choice([len(pieces) - 1, self.random.randrange(1, len(pieces))])
        text = "pass".join(pieces[:at]) + "HERE" + "pass".join(pieces[at:])
        return re.sub(r"\n +pass(?=\n|$)", "", text)


_HELPER = """def first_over(start, step, limit):
    for iteration in range(5):
        if start + iteration * step > limit:
            return iteration
    return -1

"""
_SHARED_ARRAYS = [
    "s, r = shared.array(128, i32), shared.array(128, i32)",
    "for j in range(t, 128, blockDim.x): s[j], r[j] = 0, 0",
    "syncthreads()",
]
_TYPES = ["i32"] * 4 + ["i64"] * 4 + ["u32", "u8", "i16"]


def _simt_kernel(generator, data):
    choose = generator.choice
    features = generator.sample(list(FEATURES), generator.randint(2, 4))
    # Numba's dialect computes in 64 bits, and there a u64 that meets a signed number becomes a float.
    mark = choose(["", "", "@cuda.jit\n"])
    first, second = (choose(_TYPES if mark else [*_TYPES, "u64"]) for _ in range(2))
    templates = vocabulary(features)
    casts = {"u": f"u = {first}(u)", "v": f"v = {second}(v)", "w": f"w = {second}(w)"}
    body = _Writer(generator, templates, casts).body()
    block = choose([(2,), (8,), (32,), (32,), (40,), (64,), (8, 5)])
    if {"fragments", "split barriers"} & set(features):
        block = choose([(32,), (64,)])
    ids = choose(["i32", "i64"])
    opening = [
        f"t, b, size = {ids}(threadIdx.x + threadIdx.y * blockDim.x), {ids}(blockIdx.x), blockDim.x",
        f"i, j, seen, visits, m = b * {np.prod(block)} + t, 0, 0, 0, u32(0xFFFFFFFF)",
        f"u, v, w = {first}({choose('01nb')}), {second}(t), {second}({choose('0tti')})",
        *(_SHARED_ARRAYS if re.search(r"\b[sr][\[,]", body) else []),
        *templates["opening"],
    ]
    head = mark + "def k(log, planted, out, table, counters, x, flags, n):\n"
    text = head + textwrap.indent("\n".join(opening), "    ") + "\n" + body
    blocks = choose([1, 2, 2, 3])
    arguments = (
        np.zeros((blocks * np.prod(block), VISITS, 5), "i8"),
        np.zeros(1, "i4"),
        np.zeros(400, "i4"),
        np.zeros((192, 16), "i4"),
        np.array([choose([0, 0, 5, 2**31 - 9]), 0], "i4"),
        data.integers(-1, 6, 64, choose(["i4", "i8"])),
        data.choice([0, 1, 255], 64).astype("u1").view(bool),
        choose([1, 2, 3, 4, 7, 13, 33]),
    )
    return RandomKernel(
        "simt", _HELPER + text if "first_over" in body else text, (blocks, block, 0, 512), arguments
    )


# Here v and w are tiles of 4 by 4, and a block has the part of a thread.
_TILE_TEMPLATES = {
    "u": ["u", "j", "n", "t", "1", "2", "j % 2", "x[t]", "v[1, 2].item()", "max(w, axis=None)"],
    "v": ["v", "w", "at", "(at // 4)", "at.T", "v.T", "gather(x, at)", "load_at(x, {u}, 16).reshape((4, 4))"],
    "e": [
        *["{v}", "{v}", "({e} + {u})", "({e} + {e})", "({e} * 2)", "({e} ^ {u})", "({e} % 5)", "{e}.T"],
        *["{e}.reshape((2, 8)).T.reshape((4, 4))", "where({e} > {u}, {e}, {e})", "({e}[1:2, :] + {v})"],
        *["(sum({e}, axis=1, keepdims=True) + {v})", "cumsum({e}, axis=1)", "{e}.astype(i64)"],
        *["{e}.astype(u8)", "gather(out, {v} + 64 * t)", "atomic_add(counters, at * 0, 1)"],
        "cat(({e}[2:, :].astype(i32), at[:2, :]), 0)",
    ],
    "g": ["{u} < {u}", "{u} % 2 == 0", "t == {u}", "any(v > {u})"],
    "i": ["at + 64 * t", "v + 64 * t", "w + 64 * t", "at + 16 * t + {u}", "{e}"],
    "update": ["v = {e}", "w = {e}", "v += {u}", "v, w = w, v", "v = v.T", "w = w.T + 1", "u += {u}"],
    "statement": [
        *["scatter(out, {i}, 1)", "scatter(out, {i}, 1, mask={e} < {u})", "seen += gather(out, {i})"],
        *["store_at(out, 64 * t + {u}, at.reshape(16))", "store(table, (t, {u} % 4), at)"],
        "seen += load(table.T, ({u} % 4, t), (4, 4))",
    ],
    "range": ["2", "3", "n", "70", "{u} % 4", "t, 5, num_blocks(0)"],
}
_TILE_OPENING = """def k(log, planted, out, table, counters, x, n):
    t, size, at, seen = bid(0), num_blocks(0), arange(16).reshape((4, 4)), zeros((4, 4), i32)
    i, j, visits, u, v, w = t, 0, 0, 1, at.astype({0}), at.T.astype({0})
"""


def _tile_kernel(generator, data):
    dtype, blocks = generator.choice(["i32", "i64"]), generator.choice([2, 3])
    casts = dict.fromkeys("uvw", f"v, w = v.astype({dtype}), w.astype({dtype})")
    body = _Writer(generator, _TILE_TEMPLATES, casts).body()
    arguments = (
        np.zeros((blocks * 16, VISITS, 5), "i8"),
        np.zeros(1, "i4"),
        np.zeros(400, "i4"),
        np.zeros((16, 16), "i4"),
        np.zeros(1, "i4"),
        data.integers(-1, 6, 64, "i4"),
        generator.choice([1, 2, 3, 7]),
    )
    return RandomKernel("tile", _TILE_OPENING.format(dtype) + body, (blocks,), arguments)


def random_kernel(seed):
    write = _tile_kernel if seed % 10 == 9 else _simt_kernel
    return write(random.Random(seed), np.random.default_rng(seed))
