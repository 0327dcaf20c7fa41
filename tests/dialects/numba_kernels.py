"""Makes a random kernel in Numba's spelling, and its arguments, from a seed.

It leaves out what Numba leaves undefined: a shift by 64 or more, a division by zero, and a float that is too
large for the integer that it is converted to. A GPU may fuse a float product into a sum, so such a product,
like a function of the math library, is only ever stored. Those results are compared within a tolerance.
"""

import math
import random

import numpy as np

from support import unsafe_simt

THREADS = 32
SLOTS = 40
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float32", "float64"]
HEAD = "def kernel(whole, real, near, a, b, c, x, y, n, s):"


class RandomKernel:
    def __init__(self, seed, for_cpu=False):
        """On a CPU, Numba's `floor`, `float`, `min` and `max` and its mixed comparisons are not CUDA's."""
        self.random, self.for_cpu = random.Random(seed), for_cpu
        self.dtypes = [*self.random.choices(INTEGERS, k=3), *self.random.choices(FLOATS, k=2)]
        self.inputs = list(map(self._numbers, self.dtypes))
        self.scalars = self.random.choice([3, 70_000, -5, 2**40]), self.random.choice([0.1, -2.5])
        self.slots, self.counters = {"whole": 0, "real": 0, "near": 0}, []
        body = ["p, q, r, u, v = a[i], b[i], c[i], x[i], y[i]", "k, t = 0, 0.0"]
        body += self._statements(self.random.randint(5, 8), depth=2)
        body += [self._store("whole", name) for name in "pqrk"] + [
            self._store("real", name) for name in "uvt"
        ]
        self.body = "".join(f"\n    {line}" for line in body)
        self.source = f"{HEAD}\n    i = cuda.grid(1){self.body}"

    def arguments(self):
        outputs = [np.zeros((SLOTS, THREADS), dtype) for dtype in ("i8", "f8", "f8")]
        return [*outputs, *(each.copy() for each in self.inputs), *self.scalars]

    def ours(self):
        arguments = self.arguments()
        unsafe_simt(f"@cuda.jit\n{self.source}")[1, THREADS](*arguments)
        return arguments[:3]

    def compare(self, ours, theirs):
        np.testing.assert_array_equal(ours[0], theirs[0], self.source)
        np.testing.assert_array_equal(ours[1], theirs[1], self.source)
        # A result that is a float32 in Numba is told from a float64 by its low bits.
        with np.errstate(over="ignore"):
            is_single = (theirs[2].astype("f4") == theirs[2]) | np.isnan(theirs[2])
        for our, their, single in zip(ours[2], theirs[2], is_single.all(axis=1), strict=True):
            np.testing.assert_allclose(our, their, 1e-6 if single else 1e-14, 1e-44, err_msg=self.source)

    def _numbers(self, dtype):
        draw = self.random
        if dtype in FLOATS:
            edges = [0.0, 0.5, -1.5, 2.5, 2.675, 1e-3, 2.0**24 + 2, *([] if self.for_cpu else [math.nan])]
            drawn = [draw.uniform(-1, 1) * 10 ** draw.randint(-2, 4) for _ in range(THREADS)]
        else:
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            edges = [low + 1, high, high // 2, max(low, -1), 0, 1]
            drawn = [draw.randint(*draw.choice([(low, high), (max(low, -9), 9)])) for _ in range(THREADS)]
        return np.array(draw.sample((edges + drawn)[:THREADS], THREADS), dtype)

    def _store(self, output, expression):
        self.slots[output] += 1
        return f"{output}[{self.slots[output] % SLOTS}, i] = {expression}"

    def _statements(self, count, depth):
        return [line for _ in range(count) for line in self._statement(depth)]

    def _statement(self, depth):
        draw = self.random
        kind = draw.choice(
            ["integer", "float", "whole", "whole", "real", "near", *["if", "loop"] * bool(depth)]
        )
        if kind == "integer":
            # A uint64 that joined a signed integer would be a float, which the bit operations refuse.
            name, value = draw.choice("pqrk"), self._integer(2)
            is_unsigned = name != "k" and self.dtypes["pqr".index(name)] == "uint64"
            if depth < 2 or draw.random() < 0.3:
                value = f"np.uint64({value})" if is_unsigned else f"np.{draw.choice(INTEGERS[:7])}({value})"
            return [f"{name} = {value}" if depth < 2 or not is_unsigned else f"{name} = np.uint64({value})"]
        if kind == "float":
            return [f"{draw.choice('uvt')} {draw.choice(['=', '+='])} {self._float(2)}"]
        if kind in self.slots:
            make = {"whole": self._integer, "real": self._any, "near": self._inexact}[kind]
            return [self._store(kind, make(3))]
        if kind == "if":
            lines = [f"if {self._truth(1)}:", *self._nested(depth)]
            return [*lines, "else:", *self._nested(depth)] if draw.random() < 0.5 else lines
        counter, bound = f"j{depth}", f"{self._integer(1)} & 3"
        self.counters.append(counter)
        bounds = draw.choice([bound, f"np.int32({bound})", f"np.uint32({bound})", f"{bound}, -3, -2", "3"])
        lines = [
            f"for {counter} in range({bounds}):",
            f"    k += {counter} * 70000 + 1",
            *self._nested(depth),
        ]
        self.counters.pop()
        if draw.random() < 0.3:
            lines += [f"    if {self._truth(0)}:", f"        {draw.choice(['break', 'continue'])}"]
        return lines

    def _nested(self, depth):
        return [f"    {line}" for line in self._statements(self.random.randint(1, 3), depth - 1)]

    def _any(self, depth):
        return self.random.choice([self._integer, self._float, self._float, self._truth])(depth)

    def _pair(self, left, right, literals):
        if self.random.random() < 0.3:
            right = f"({self.random.choice(literals)})"
        return self.random.sample([left, right], 2)

    def _truth(self, depth):
        draw = self.random
        left, right = (draw.choice([self._integer, self._integer, self._float])(depth - 1) for _ in range(2))
        left, right = self._pair(left, right, [0, 1, -1, 100, 0.1, 2**31])
        if self.for_cpu:
            left = f"({left} + 0)"
            right = f"({right} + 0)"
        return f"({left} {draw.choice(['<', '<=', '>', '>=', '==', '!='])} {right})"

    def _integer(self, depth):
        draw = self.random
        if depth <= 0:
            return draw.choice([*"pqrkin", "a.size", f"b[i - {draw.randrange(THREADS)}]", *self.counters])
        one, other = self._integer(depth - draw.randint(1, 2)), self._integer(depth - 1)
        a, b = self._pair(one, draw.choice([other] * 5 + [self._truth(0)]), [1, 3, -7, 255, 70000, 2**32 + 5])
        small, signed = f"np.int32({one})", f"({other} + 0)"
        options = [
            *(f"({a} {symbol} {b})" for symbol in "&|^"),
            # The product of two 32-bit numbers cannot overflow, and unsigned arithmetic may.
            *(f"(np.{draw.choice(INTEGERS[:3])}({a}) {symbol} np.uint32({b}))" for symbol in "+-*"),
            *(f"(np.uint{draw.choice([8, 32, 64])}({a}) {symbol} np.uint32({b}))" for symbol in "+-*"),
            *(f"({small} {symbol} {draw.choice(['i', 3, 1103515245, 'np.int16(n)'])})" for symbol in "+-*"),
            f"(i * {draw.choice(['i', 2**27, 'a.size'])} - 5)",
            *(f"({one} {symbol} {draw.choice([7, -3, f'({other} & 254 | 1)'])})" for symbol in ("//", "%")),
            *(f"({one} {symbol} {draw.choice([5, 33, f'({other} & 63)'])})" for symbol in ("<<", ">>")),
            f"(np.{draw.choice(['int8', 'uint8'])}({one}) ** {draw.choice([2, 3, 7, 'np.int64(i % 5)'])})",
            f"{draw.choice(['min', 'max'])}({one} + 0, {signed})",
            f"{draw.choice(['min', 'max'])}({small}, np.uint16({other}), 5)",
            f"(~{one})",
            f"(-np.{draw.choice(INTEGERS[4:])}({one}))",
            f"abs({small} | 1)",
            f"np.{draw.choice(INTEGERS)}({one})",
            f"{draw.choice(['int', 'round'])}({self._bounded()})",
            f"({small} if {self._truth(depth - 1)} else np.{draw.choice(INTEGERS[:7])}({other}))",
        ]
        if not self.for_cpu:
            options += [
                f"cuda.{draw.choice(['popc', 'clz'])}({one})",
                f"cuda.ffs({signed})",
                f"cuda.brev(np.{draw.choice(INTEGERS[6:])}({one}))",
                "cuda.clz(cuda.threadIdx.x)",
            ]
        return draw.choice(options)

    def _bounded(self):
        return f"(np.int16({self._integer(0)}) / {self.random.choice([2, 'np.float32(0.7)'])})"

    def _float(self, depth):
        draw = self.random
        if depth <= 0:
            return draw.choice("uuvvts")
        one, integer = self._float(depth - draw.randint(1, 2)), self._integer(depth - 1)
        a, b = self._pair(one, draw.choice([self._float(depth - 1), integer]), [0.1, -2.5, 3])
        options = [
            *(f"({a} {symbol} {b})" for symbol in "++-/"),
            f"({integer} / {draw.choice([7, 'a.size', '(q | 1)'])})",
            f"({one} if {self._truth(depth - 1)} else {draw.choice([integer, 0.1, self._float(0)])})",
            f"{draw.choice(['-', 'abs'])}({one})",
            f"math.sqrt(abs({draw.choice([one, f'np.int16({integer} >> 50)'])}))",
            f"np.{draw.choice(FLOATS)}({draw.choice([one, integer])})",
            f"float({integer} + 0)",
            f"({self._bounded()} {draw.choice(['//', '%'])} {draw.choice([4, -0.5, 'np.float32(8)'])})",
            f"np.{draw.choice(['maximum', 'minimum'])}({a}, {b})",
        ]
        if not self.for_cpu:
            options += [
                f"{draw.choice(['min', 'max'])}({a}, {b})",
                f"math.{draw.choice(['floor', 'ceil', 'fabs'])}({draw.choice([one, integer])})",
                f"float({one})",
                f"round({self._bounded()}, {draw.choice([1, 2])})",
            ]
        return draw.choice(options)

    def _inexact(self, _):
        draw = self.random
        one, other = self._float(1), draw.choice([self._float(1), self._integer(1), 0.1, 3])
        small = draw.choice([f"np.int{draw.choice([8, 32])}(i - 9)", "np.float32(i / 7)", "(i / 7)"])
        exponent = draw.choice([2, 0.5, "np.int32(3)", "np.float32(1.5)"])
        return draw.choice(
            [
                *[f"{one} * {other}"] * 3,
                f"({one}) ** {draw.choice([2, 3, 2.0])}",
                f"math.{draw.choice(['exp', 'tanh', 'atan', 'erf', 'radians'])}({small} + np.float32(1))",
                f"math.{draw.choice(['hypot', 'atan2'])}({small}, {other})",
                f"math.pow(abs({small}) + np.float32(1), {exponent})",
                f"np.{draw.choice(['tanh', 'arctan'])}({small})",
            ]
        )
