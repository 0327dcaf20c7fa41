"""Seeded random kernels in cuTile's spelling, each of which states the dtype of every result.

They avoid what cuTile leaves undefined, such as a shift by the whole width. An op whose rounding may differ
is only ever the last one, so that nothing magnifies the difference.
"""

import random
from typing import NamedTuple

import ml_dtypes
import numpy as np

from playground.cuda.tileir import ArrayClass
from playground.ir.types import f32, from_numpy, i32

WIDTH, RESULTS = 32, 4
SIGNED, UNSIGNED = ("int8", "int16", "int32", "int64"), ("uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
INTEGERS = SIGNED + UNSIGNED
DTYPES = ("bool_", *INTEGERS, *FLOATS)
FLOAT_LITERALS = (
    "0.1",
    "-2.5",
    "3.0",
    "1e5",
    "-1e9",
    "1e-6",
    "(1 / 3)",
    "(0.1 + 0.7)",
    "2049.0",
    "math.pi",
    "1e40",
)
FUNCTIONS = ("exp", "exp2", "log", "log2", "rsqrt", "sin", "cos", "tanh", "sinh", "cosh")
# Each function of two tiles is also an operator.
OPERATORS = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod"}


def numpy_dtype(name):
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name.rstrip("_"))


def bits(name):
    return numpy_dtype(name).itemsize * 8


class Term(NamedTuple):
    text: str
    dtype: str
    # Either compiler may fuse it with a sum that follows, and so round once less.
    is_product: bool = False


class Kernel(NamedTuple):
    source: str
    expressions: list
    dtypes: list
    # For each result: whether both sides must give the very same number.
    exact: list


def promoted(a, b):
    """None where cuTile refuses the pair."""
    if {a, b} == {"float16", "bfloat16"} or (
        a in INTEGERS and b in INTEGERS and (a in SIGNED) != (b in SIGNED)
    ):
        return None
    return max(a, b, key=lambda name: (name in FLOATS, name != "bool_", bits(name)))


class Writer:
    def __init__(self, seed):
        self.random, self.lines = random.Random(seed), []

    def tile(self, depth, allowed=DTYPES):
        """An exact term whose dtype is among those allowed."""
        for _ in range(20 if depth else 0):
            rule = self.random.choice(self.RULES)
            if (term := rule(self, depth - 1)) and term.dtype in allowed:
                return term
        dtype = self.random.choice(allowed)
        return Term(f"ct.load({dtype}s, ({self.random.randrange(2)},), ({WIDTH},))", dtype)

    def integer_literal(self, dtype):
        limits = np.iinfo(dtype if dtype in INTEGERS else "int32")
        choices = (1, 2, 3, 7, 100, -1, -3, 2049, 70000, 2**24 + 1, 2**40 + 1, limits.max)
        return f"({self.random.choice([n for n in choices if limits.min <= n <= limits.max])})"

    def partner(self, first, depth):
        """The text of a second operand, whether it is a product, and the dtype in which the two meet."""
        kind = self.random.choice(["tile", "tile", "float", "integer", "scalar"])
        if kind == "float":
            return Term(
                self.random.choice(FLOAT_LITERALS), first.dtype if first.dtype in FLOATS else "float32"
            )
        if kind == "integer":
            return Term(self.integer_literal(first.dtype), "int32" if first.dtype == "bool_" else first.dtype)
        other = (
            self.tile(depth, [d for d in DTYPES if promoted(first.dtype, d)])
            if kind == "tile"
            else self.scalar()
        )
        return other._replace(dtype=promoted(first.dtype, other.dtype))

    def scalar(self):
        name = f"v{len(self.lines)}"
        text, dtype, *lines = self.random.choice(
            [
                ("s", "float32"),
                ("n", "int32"),
                ("(n / 4)", "float32"),
                ("(n and 3)", "bool_"),
                ("(n < 0 or n)", "bool_"),
                ("(0.1 if n > 0 else 0.2)", "float32"),
                ("(ct.bid(0) - 5)", "int32"),
                ("int8s.shape[0]", "int32"),
                ("ct.float16(0.1)", "float16"),
                ("ct.float64(0.1)", "float64"),
                ("ct.int8(300)", "int8"),
                ("ct.int64(-7)", "int64"),
                ("ct.full((), 0.3, ct.float64)", "float64"),
                (name, "float32", f"{name} = 0.0", f"for j in range(n): {name} += ct.float16(0.1) + j"),
                (name, "int32", f"{name} = 1", f"for j in range(n): {name} = {name} * 40503 + j"),
                (name, "float32", f"{name}: ct.float16 = s"),
            ]
        )
        self.lines += lines
        return Term(text, dtype)

    def arithmetic(self, depth):
        first, symbol = self.tile(depth), self.random.choice(list(OPERATORS))
        second = self.partner(first, depth)
        dtype, texts = second.dtype, [first.text, second.text]
        if dtype in (None, "bool_") or (symbol in "+-%" and (first.is_product or second.is_product)):
            return None
        if symbol in ("//", "%") and dtype in INTEGERS:
            # Neither zero nor -1, by which the lowest integer cannot be divided.
            texts[1] = f"ct.where({texts[1]} < 1, ct.{dtype}(5), {texts[1]})"
            texts[1] = f"(-{texts[1]})" if dtype in SIGNED and self.random.random() < 0.3 else texts[1]
            texts[0] = f"ct.maximum({texts[0]}, ct.{dtype}({np.iinfo(dtype).min + 1}))"
        elif self.random.random() < 0.3:
            texts.reverse()
        if symbol == "/" and dtype not in FLOATS:
            dtype = "float32"
        text = self.random.choice(
            [f"({texts[0]} {symbol} {texts[1]})", f"ct.{OPERATORS[symbol]}({', '.join(texts)})"]
        )
        return Term(text, dtype, dtype in FLOATS and symbol in "*/")

    def choice(self, depth):
        first = self.tile(depth)
        second = self.partner(first, depth)
        if second.dtype in (None, "bool_"):
            return None
        is_product, keeps_nan = first.is_product or second.is_product, self.random.random() < 0.3
        return self.random.choice(
            [
                Term(
                    f"({first.text} {self.random.choice(['<', '<=', '==', '!=', '>'])} {second.text})",
                    "bool_",
                ),
                Term(f"ct.maximum({first.text}, {second.text}, propagate_nan={keeps_nan})", second.dtype),
                Term(f"ct.minimum({second.text}, {first.text})", second.dtype),
                Term(
                    f"ct.where({self.tile(depth, ['bool_']).text}, {first.text}, {second.text})",
                    second.dtype,
                    is_product,
                ),
            ]
        )

    def bitwise(self, depth):
        first = self.tile(depth, ("bool_", *INTEGERS))
        same, symbol = self.tile(depth, [first.dtype]), self.random.choice("&|^")
        choices = [
            Term(f"({first.text} {symbol} {same.text})", first.dtype),
            Term(f"(~{first.text})", first.dtype),
        ]
        if first.dtype in INTEGERS:
            count = self.tile(depth, SIGNED if first.dtype in SIGNED else UNSIGNED)
            dtype, shift = promoted(first.dtype, count.dtype), self.random.choice(["<<", ">>"])
            wrapping = self.random.choice(["add", "sub", "mul"])
            choices += [
                Term(f"({first.text} {shift} ({count.text} & {bits(dtype) - 1}))", dtype),
                Term(f"({first.text} {shift} {self.random.randrange(bits(first.dtype))})", first.dtype),
                Term(f"(3 << ({first.text} & 7))", first.dtype),
                Term(
                    f"ct.wrapping_{wrapping}({first.text}, {self.random.choice([-1, 300, 2654435761])})",
                    first.dtype,
                ),
                Term(f"ct.cdiv({first.text} >> 1, {self.random.choice([2, 7])})", first.dtype),
            ]
        return self.random.choice(choices)

    def unary(self, depth):
        x = self.tile(depth)
        choices = [
            Term(f"(-{x.text})", "int32" if x.dtype == "bool_" else x.dtype, x.is_product),
            Term(f"ct.sqrt({x.text})", x.dtype if x.dtype in FLOATS else "float32"),
        ]
        if x.dtype in FLOATS + SIGNED:
            # cuTile's compiler takes an `abs` never to be negative, which that of the lowest integer is.
            fits = x.text if x.dtype in FLOATS else f"ct.bitwise_or({x.text}, 1)"
            choices.append(Term(f"abs({fits})", x.dtype))
        if x.dtype in FLOATS:
            choices += [Term(f"ct.{name}({x.text})", x.dtype) for name in ("floor", "ceil")]
            choices.append(Term(f"ct.isnan({x.text})", "bool_"))
        return self.random.choice(choices)

    def conversion(self, depth):
        x, dtype = self.tile(depth), self.random.choice(DTYPES)
        text = x.text
        if x.dtype in FLOATS and dtype not in FLOATS:
            # The float must fit.
            low = 0 if dtype.startswith("uint") else -100
            text = f"ct.minimum(ct.maximum({text}, {low}), 100)"
        return Term(f"ct.astype({text}, ct.{dtype})", dtype, x.is_product)

    def along(self, depth):
        x = self.tile(depth)
        dtype = "int32" if x.dtype == "bool_" else x.dtype
        rows = f"ct.reshape({x.text}, (4, 8))"
        # What the extreme of nothing but NaNs is depends on how the compiler uses the identity.
        clean = f"ct.maximum({rows}, -6e4)" if dtype in FLOATS else rows
        choices = [(f"ct.{name}({clean}, 1, keepdims=True)", dtype) for name in ("min", "max")]
        choices += [(f"ct.{name}({clean}, 0, keepdims=True)", "int32") for name in ("argmin", "argmax")]
        if dtype in INTEGERS:
            choices += [(f"ct.{name}({rows}, 1, keepdims=True)", dtype) for name in ("sum", "prod")]
            choices += [(f"ct.cumsum({rows}, 1, reverse=True)", dtype), (f"ct.cumprod({rows}, 0)", dtype)]
        text, dtype = self.random.choice(choices)
        return Term(f"ct.reshape(ct.broadcast_to({text}, (4, 8)), ({WIDTH},))", dtype)

    def made(self, depth):
        dtype, fill = self.random.choice(FLOATS), self.random.choice(FLOAT_LITERALS)
        indices = self.tile(depth, SIGNED[:3]).text
        return self.random.choice(
            [
                Term(f"ct.full(({WIDTH},), {fill}, ct.{dtype})", dtype),
                Term(f"ct.arange({WIDTH}, dtype=ct.int8, start=100, step=7)", "int8"),
                Term(f"ct.gather({dtype}s, {indices}, padding_value={fill})", dtype),
                Term(f"ct.where({indices} > 0, 1, {fill})", "float32"),
                Term(f"(ct.astype({indices}, ct.float16) / ct.astype(0.3, ct.float32))", "float16", True),
            ]
        )

    RULES = (arithmetic, arithmetic, arithmetic, choice, choice, bitwise, unary, conversion, along, made)

    def rounded(self, depth):
        """A term that may differ in its last bits."""
        x = self.tile(depth)
        dtype = x.dtype if x.dtype in FLOATS else "float32"
        small = (
            f"ct.minimum(ct.maximum({x.text}, -4), 4)" if x.dtype in FLOATS + SIGNED else f"({x.text} != 0)"
        )
        choices = [f"ct.{self.random.choice(FUNCTIONS)}({small})", f"({small} ** 1.5)"]
        if x.dtype in FLOATS:
            choices += [f"({small} ** {power})" for power in (2, 3, -2, "n")]
            choices += [
                f"(ct.where({small} > 0, ct.{dtype}(1), -1) ** {power})" for power in (2049, 2**24 + 1)
            ]
            choices += [f"ct.atan2({small}, 0.5)", f"ct.cumsum(abs({small}), 0)"]
        return Term(self.random.choice(choices), dtype)


def kernel(seed):
    writer = Writer(seed)
    exact = [writer.random.random() < 0.85 for _ in range(RESULTS)]
    terms = [
        writer.tile(writer.random.randint(1, 3)) if is_exact else writer.rounded(1) for is_exact in exact
    ]
    lines = writer.lines
    for number, term in enumerate(terms):
        output, wide = ("floats", "float64") if term.dtype in FLOATS else ("integers", "int64")
        lines += [
            f"r{number} = {term.text}",
            f"ct.static_assert(r{number}.dtype == ct.{term.dtype})",
            f"ct.store({output}, ({number},), ct.astype(r{number}, ct.{wide}))",
        ]
    parameters = ", ".join(["integers", "floats", *(f"{dtype}s" for dtype in DTYPES), "s", "n"])
    header = f"import math\nimport cuda.tile as ct\n\n@ct.kernel\ndef k({parameters}):"
    source = "\n    ".join([header, *lines]) + "\n"
    return Kernel(source, [term.text for term in terms], [term.dtype for term in terms], exact)


def arguments(seed):
    """For a kernel's parameters, in order. Each array mixes small, large and extreme numbers."""
    generator, size, arrays = np.random.default_rng(seed), 2 * WIDTH, []
    for name in DTYPES:
        dtype, kind = numpy_dtype(name), generator.integers(0, 8, size)
        if name in FLOATS:
            edges = generator.choice([0, 1, -1, 0.5, 0.1, 60000, np.inf, -np.inf, np.nan], size)
            values = np.where(kind == 0, edges, generator.normal(size=size) * np.where(kind < 3, 1000, 3))
        elif name in INTEGERS:
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            values = generator.integers(low, high, size, dtype, endpoint=True)
            values[kind > 2] = generator.integers(max(low, -9), 10, size, dtype)[kind > 2]
            values[kind == 0] = generator.choice(np.array([low, high], dtype), size)[kind == 0]
        else:
            values = kind < 4
        arrays.append(values.astype(dtype))
    outputs = [np.zeros(RESULTS * WIDTH, dtype) for dtype in ("int64", "float64")]
    return [*outputs, *arrays, float(generator.normal() * 10), int(generator.integers(2, 7))]


def argument_classes():
    """What cuTile's compiler is told of those arguments."""
    dtypes = [from_numpy(array.dtype) for array in arguments(0)[:-2]]
    arrays = [ArrayClass(dtype, i32, (True,), True, (16,), str(group)) for group, dtype in enumerate(dtypes)]
    return [*arrays, f32, i32]
