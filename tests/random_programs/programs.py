"""Makes a random kernel and its arguments from a seed.

A GPU fuses a float multiply with an add, and has its own math library. Results of those two go only to
the outputs named `near_`, which are compared within a tolerance. All other outputs must match exactly.
"""

import math
import os
import random

import ml_dtypes
import numpy as np

import playground as pg
from random_programs.scalars import DTYPES, FLOATS, INTEGERS, convert, limits, width
from support import unsafe_simt

THREADS = 40
# In units of the dtype's epsilon, relative to the result.
TOLERANCE = 4

_NUMPY = {"bool": np.bool_, "bf16": ml_dtypes.bfloat16}
_FLOAT_EDGES = [0.0, -0.0, 0.5, -1.5, 2.5, 1e-40, 255.9, -129.0, 65520.0, 2.0**31, -(2.0**63), 1e30]


def seeds(default_count):
    return range(int(os.environ.get("PLAYGROUND_RANDOM_PROGRAMS", default_count)))


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        choice = self.random.choice
        dtypes = [choice(INTEGERS), choice(INTEGERS), choice(FLOATS), *self.random.choices(DTYPES, k=3)]
        self.variables = {f"v{n}": dtype for n, dtype in enumerate(dtypes)}
        self.counters = []
        self.inputs = {f"in_{name}": (dtype, self._numbers(dtype)) for name, dtype in self.variables.items()}
        self.outputs = {}
        body = ["i = grid(1)", *(f"{name} = in_{name}[i]" for name in self.variables)]
        body += self._statements(self.random.randint(4, 7), depth=3, in_loop=False)
        body += [self._store("out", dtype, name) for name, dtype in self.variables.items()]
        body += [self._store("near", dtype, self._inexact(dtype)) for dtype in self.random.sample(FLOATS, 2)]
        # With an f64 array, the floats that are made of integers and literals are f64 too.
        body += [self._store("out", "f64", self._float(1))]
        head = f"def program({', '.join([*self.inputs, *self.outputs])}):"
        self.source = "\n".join([head, *_indented(body)])

    def arguments(self):
        """For each parameter, its dtype and its numbers."""
        return self.inputs | {name: (dtype, [0] * THREADS) for name, dtype in self.outputs.items()}

    def launch(self, backend):
        arrays = {name: as_array(*given) for name, given in self.arguments().items()}
        with pg.use(backend):
            unsafe_simt(self.source)[1, THREADS](**arrays)
        return arrays

    def compare(self, actual, expected):
        for name, dtype in self.outputs.items():
            got, wanted, note = actual[name], expected[name], f"{name} of\n{self.source}"
            if dtype in FLOATS:
                precision, slack = ml_dtypes.finfo(got.dtype), TOLERANCE * name.startswith("near")
                relative, absolute = slack * float(precision.eps), slack * float(precision.smallest_subnormal)
                np.testing.assert_allclose(
                    got.astype("f8"), wanted.astype("f8"), relative, absolute, err_msg=note
                )
            else:
                np.testing.assert_array_equal(got, wanted, note)

    def _numbers(self, dtype):
        draw = self.random
        if dtype in FLOATS:
            edges = [*_FLOAT_EDGES, math.nan, math.inf, -math.inf]
            drawn = [draw.uniform(-1, 1) * 10 ** draw.randint(-2, 4) for _ in range(THREADS - len(edges))]
        else:
            lowest, highest = limits(dtype)
            edges = [lowest, lowest + 1, highest, -1, 0, 1, 31, 32, 63, 64]
            drawn = [
                draw.choice([draw.randint(lowest, highest), draw.randint(-9, 9)])
                for _ in range(THREADS - len(edges))
            ]
        return [convert(number, dtype) for number in draw.sample(edges + drawn, THREADS)]

    def _store(self, prefix, dtype, expression):
        name = f"{prefix}_{len(self.outputs)}"
        self.outputs[name] = dtype
        return f"{name}[i] = {expression}"

    def _statements(self, count, depth, in_loop):
        return [line for _ in range(count) for line in self._statement(depth, in_loop)]

    def _statement(self, depth, in_loop):
        draw = self.random
        kinds = ["assign"] * 4 + ["store"] * 2 + ["index"] + ["if", "if", "for", "while"] * bool(depth)
        kind = draw.choice(kinds + ["jump"] * (depth < 3))
        if kind == "assign":
            name, dtype = draw.choice(list(self.variables.items()))
            return [f"{name} = {dtype}({self._any(3)})"]
        if kind == "store":
            # A 64-bit output shows the type that the expression had.
            return [self._store("out", draw.choice([*DTYPES, "i64", "f64"]), self._any(3))]
        if kind == "index":
            return [self._store("out", "i64", self._index(3))]
        if kind == "jump":
            jump = draw.choice(["break", "continue"]) if in_loop else "return"
            return [f"if {self._condition()} and i % 3 == {draw.randrange(3)}:", f"    {jump}"]

        def body(in_loop):
            return _indented(self._statements(draw.randint(1, 3), depth - 1, in_loop))

        if kind == "if":
            lines = [f"if {self._condition()}:", *body(in_loop)]
            return [*lines, "else:", *body(in_loop)] if draw.random() < 0.5 else lines
        counter, bound = f"{'j' if kind == 'for' else 'k'}{depth}", f"i32({self._integer(1)}) % 4"
        if kind == "for":
            bounds = draw.choice([bound, f"{bound}, -3, -2", f"-2, {bound}, 2", "3"])
            head = [f"for {counter} in range({bounds}):"]
        else:
            head = [f"{counter} = {bound}", f"while {counter} > 0:", f"    {counter} -= 1"]
        self.counters.append(counter)
        lines = head + body(True)
        self.counters.pop()
        return lines

    def _condition(self):
        a, b = self._truth(1), self._truth(1)
        return self.random.choice([a, a, f"not {a}", f"({a} and {b})", f"({a} or {b})"])

    def _any(self, depth):
        return self.random.choice([self._integer, self._integer, self._float, self._truth])(depth)

    def _pair(self, left, right, literals):
        """Two operands in either order, of which one may be a literal."""
        if self.random.random() < 0.3:
            right = f"({self.random.choice(literals)})"
        return self.random.sample([left, right], 2)

    def _truth(self, depth):
        draw = self.random
        if draw.random() < 0.1:
            return f"isnan({self._float(depth)})"
        operands = [draw.choice([self._integer, self._integer, self._float])(depth - 1) for _ in range(2)]
        a, b = self._pair(*operands, [0, 1, -1, 100, 2.5, 2**31])
        return f"({a} {draw.choice(['<', '<=', '>', '>=', '==', '!='])} {b})"

    def _variable(self, dtypes, others=()):
        return self.random.choice(
            [*(name for name, dtype in self.variables.items() if dtype in dtypes), *others]
        )

    def _index(self, depth):
        """Arithmetic on the thread's index and the loops' counters, which has 64 bits where it needs them."""
        draw = self.random
        if depth <= 0:
            return draw.choice(["i", *(name for name in self.counters if name.startswith("j"))])
        x = self._index(depth - 1)
        a, b = self._pair(x, self._index(depth - draw.randint(1, 2)), [3, -7, 70000, 2**31 - 1, -(2**31)])
        return draw.choice(
            [
                *(f"({a} {symbol} {b})" for symbol in "+-***&|^"),
                *(f"({x} {symbol} {draw.choice([7, -3, -1])})" for symbol in ("//", "%")),
                *(f"({x} {symbol} {draw.choice(['i', 5, 28, 40])})" for symbol in ("<<", ">>")),
                f"({x} ** {draw.randrange(8)})",
                f"{draw.choice(['-', '~', 'abs'])}({x})",
                f"{draw.choice(['min', 'max'])}({a}, {b})",
            ]
        )

    def _integer(self, depth):
        draw = self.random
        if depth <= 0:
            return self._variable(INTEGERS, [f"i32({name})" for name in ("i", *self.counters)])
        x, dtype = self._integer(depth - draw.randint(1, 2)), draw.choice(INTEGERS)
        other = draw.choice([self._integer(depth - 1)] * 5 + [self._variable(["bool"], [self._truth(0)])])
        a, b = self._pair(x, other, [1, 3, -1, -7, 255, 70000, -(2**31), 2**32 + 5])
        return draw.choice(
            [
                *(f"({a} {symbol} {b})" for symbol in "++--**&|^"),
                *(f"({x} {symbol} ({other} | 1))" for symbol in ("//", "%")),
                *(f"({x} {symbol} {draw.choice([2, 7, -3, -1])})" for symbol in ("//", "%")),
                *(
                    f"({x} {symbol} {count})"
                    for symbol in ("<<", ">>")
                    for count in (other, draw.randrange(66))
                ),
                f"({x} ** {draw.randrange(6)})",
                f"{draw.choice(['min', 'max'])}({a}, {b})",
                f"{draw.choice(['-', '~', 'abs'])}({x})",
                f"{draw.choice(['popc', 'clz', 'ffs', 'brev'])}({dtype}({x}))",
                f"{dtype}({x})",
                *[f"{dtype}({self._float(depth - 1)})"] * 2,
                f"({dtype}({x}) if {self._truth(depth - 1)} else {dtype}({other}))",
            ]
        )

    def _float(self, depth):
        draw = self.random
        if depth <= 0:
            return self._variable(FLOATS)
        x, integer = self._float(depth - draw.randint(1, 2)), self._integer(depth - 1)
        a, b = self._pair(x, draw.choice([self._float(depth - 1), integer]), [0.1, -2.5, 3, 1e6])
        return draw.choice(
            [
                *(f"({a} {symbol} {b})" for symbol in "+-/%"),
                f"({integer} / {self._integer(0)})",
                f"({integer} + 0.3)",
                f"{draw.choice(['min', 'max'])}({a}, {b})",
                f"{draw.choice(['-', 'abs', 'floor', 'ceil', 'trunc', 'sqrt'])}({x})",
                f"{draw.choice(FLOATS)}({draw.choice([x, integer])})",
            ]
        )

    def _inexact(self, dtype):
        a, b, c = (f"{dtype}({self._float(1)})" for _ in range(3))
        function = self.random.choice(["exp", "log", "sin", "cos", "tanh", "atan"])
        # With no cancellation, the error of a fused multiply-add is relative to its result.
        return self.random.choice(
            [f"abs({a}) * abs({b}) + abs({c})", f"{a} * {b}", f"{a} // {b}", *[f"{function}({a})"] * 2]
        )


def as_array(dtype, numbers):
    return np.array(numbers, _NUMPY.get(dtype) or f"{dtype[0]}{width(dtype) // 8}")


def _indented(lines):
    return [f"    {line}" for line in lines]
