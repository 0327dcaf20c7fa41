"""Seeded random loops over wrapping integers, each with one race planted where it is hardest to see.

A first run logs what every thread holds at one point. The racy kernel then writes one element at that point,
in only two threads and only when they hold just those values. Any slip in the proof's arithmetic hides it.
"""

import random
import textwrap
import warnings

import numpy as np

import playground as pg
from playground.ir import ops
from playground.runtime.on_simulator import stage
from playground.safety.proof.bounds import needless_checks
from playground.safety.proof.prover import prover_of
from playground.simulator import Limits, simulate
from support import simt

OPENING = """def first_over(start, step, limit):
    for turn in range(5):
        if start + turn * step > limit:
            return turn
    return -1

def k(log, flag, x, n, m):
    t, i = threadIdx.x, grid(1)
    logged, barriers, j = 0, 0, 0
    kept = local.array(3, i32)
    kept[0], kept[1], kept[2] = t, n, 2
    u, v, w = {}
"""
LOG = """if logged < log.shape[1]:
    log[i, logged, 0], log[i, logged, 1], log[i, logged, 2], log[i, logged, 3] = u, v, w, barriers + 1
logged += 1"""
ATOMS = [*"uuvvwwjtinm", "blockIdx.x", "x[t]", "x[1]", "kept[1]", "kept[j % 3]", "1", "2", "3", "-1", "100"]
OPERATIONS = [
    *(f"({{}} {sign} {{}})" for sign in ["+", "+", "+", "-", "-", "*", "&", "|", "^"]),
    *(f"({{}} {sign})" for sign in ["// 2", "// -3", "% 4", "% -5", "// m", "% n", "<< 29", ">> 1", "& -4"]),
    *["min({}, {})", "max({}, {})", "abs({})", "(1 << {})", "(~{})", "({} if {} < {} else 0)"],
    *["i8({})", "u8({})", "u32({})", "i64({})", "first_over({}, {}, {})", "int({} / 2)"],
]
UPDATES = ["{v} += {c}", "{v} -= {c}", "{v} += {e}", "{v} = {e}", "{v} *= 2", "{v} //= 2", "{v} = 1 - {v}"]
UPDATES += [
    "u, v = v, u",
    "kept[{a} % 3] = {e}",
    "kept[1] += {c}",
    "{v} = j if x[j % 8] > {v} else {v}",
    "{v} += 0x50000000",
    "{v} += j",
]
RANGES = ["3", "n", "m, n", "t, n, 4", "n, -2, -3", "{e} % 4", "1, n, m", "0", "1", "n, t, -1", "70"]
TYPES = ["i32"] * 6 + ["i64", "u32", "u8", "i16"]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.choose = self.random.choice
        self.types = {name: self.choose(TYPES) for name in "uw"}
        self.types["v"] = self.types["u"]
        self.loops = 0

    def expression(self, depth=2):
        if not depth or self.random.random() < 0.4:
            return f"i32({self.choose(ATOMS)})"
        return "i32(" + self.choose(OPERATIONS).format(*(self.expression(depth - 1) for _ in range(3))) + ")"

    def fill(self, template):
        name = self.choose("uvw")
        constant, atom = self.choose(["1", "2", "m", "7", "blockDim.x"]), self.expression(0)
        text = template.format(v=name, e=self.expression(), c=constant, a=atom)
        return text + f"; {name} = {self.types[name]}({name})" * ("{v}" in template)

    def test(self):
        return f"{self.expression(1)} {self.choose(['<', '>', '==', '!=', '% 2 <'])} {self.expression(0)}"

    def block(self, depth, in_loop):
        lines = [self.statement(depth, in_loop) for _ in range(self.random.randint(1, 3))]
        return textwrap.indent("\n".join([*lines, "pass # here"]), "    ")

    def statement(self, depth, in_loop):
        kinds = {"update": 4, "jump": 1.2, "barrier": 0.7}
        kinds |= {"if": 1, "for": 4 - 1.5 * depth, "while": 2 - 0.8 * depth} if depth < 3 else {}
        (kind,) = self.random.choices(list(kinds), list(kinds.values()))
        if kind == "if":
            return f"if {self.test()}:\n{self.block(depth + 1, in_loop)}\nelse:\n{self.block(3, in_loop)}"
        if kind == "for":
            return f"for j in range({self.fill(self.choose(RANGES))}):\n{self.block(depth + 1, True)}"
        if kind == "while":
            self.loops += 1
            name, start = f"c{self.loops}", self.choose(["0", "t", "m"])
            test = self.choose([f"{name} < n", f"{name} < 9 and {self.test()}"])
            step = self.choose(["+= 1", "+= 3", f"= 2 * abs({name}) + 1"])
            return f"{name} = {start}\nwhile {test}:\n    {name} {step}\n{self.block(depth + 1, True)}"
        if kind == "jump":
            return f"if {self.test()}: {self.choose(['return', *['break', 'break', 'continue'] * in_loop])}"
        return "syncthreads(); barriers += 1" if kind == "barrier" else self.fill(self.choose(UPDATES))

    def source(self):
        """With `HERE` at one point."""
        starts = ", ".join(f"{self.types[name]}({self.choose('01tnmi')})" for name in "uvw")
        pieces = (OPENING.format(starts) + self.block(0, False)).split("pass # here")
        at = self.choose([len(pieces) - 1, self.random.randrange(1, len(pieces))])
        return "pass".join(pieces[:at]) + "HERE" + "pass".join(pieces[at:])


def _with(source, statements):
    (line,) = (line for line in source.split("\n") if "HERE" in line)
    return source.replace(line, textwrap.indent(statements, line.removesuffix("HERE")))


def _plan(source, geometry, args):
    with pg.use("sim"), warnings.catch_warnings(action="ignore"):
        return simt(source)[geometry]._plan(args, {})[0]


def _is_proved(plan):
    return prover_of(plan.build.source).attempt(plan.geometry, plan.scalars).is_proved


def slips(seed):
    """The kernels of this seed whose planted bug the proof missed. None if it has no room for one."""
    writer = Writer(seed)
    source, choose, threads = writer.source(), writer.choose, writer.choose([2, 5, 8])
    log, x = np.zeros((2 * threads, 80, 4), "i8"), np.random.default_rng(seed).integers(-2, 6, 8, "i4")
    args = log, np.zeros(1, "i4"), x, choose([1, 2, 5, 8, 13]), choose([1, 2, 3, -1, -2])
    plan = _plan(_with(source, LOG), (2, threads), args)
    staged = stage(plan, copy_outputs=False)
    try:
        outcome = simulate(plan.build.source, plan.geometry, staged, plan.scalars, limits=Limits(work=1e8))
    except pg.RaceError:
        return [source] * _is_proved(_plan(_with(source, "pass"), (2, threads), args))
    visits = [(int(i), *log[i, turn].tolist()) for i, turn in np.argwhere(log[..., 3])]
    if not visits or outcome.finished_blocks < 2:
        return None
    first = choose([visits[-1], choose(visits)])
    beside = [v for v in visits if v[0] != first[0] and v[0] // threads == first[0] // threads]
    elsewhere = [v for v in visits if v[0] // threads != first[0] // threads]
    if not (partners := [v for v in beside if v[4] == first[4]] or elsewhere):
        return None
    one, two = ("(i == {} and u == {} and v == {} and w == {})".format(*v) for v in (first, choose(partners)))
    racy, stray = _with(source, f"if {one} or {two}: flag[0] = 1"), _with(source, f"if {one}: flag[1] = 1")
    build = _plan(stray, (2, threads), args).build
    dropped = needless_checks(build.source, build.assumptions)
    is_dropped = any(isinstance(op, ops.Store) and op.span.text == "flag[1]" for op in dropped)
    return [racy] * _is_proved(_plan(racy, (2, threads), args)) + [stray] * is_dropped
