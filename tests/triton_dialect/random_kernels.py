"""Seeded random Triton kernels. Each stores the dtype and the elements of every value that it computes.

The generator knows only whether a value is a float, so it assumes none of the rules of promotion. A value
that may differ in its last bits is compared with a tolerance, and nothing more is computed from it.
"""

import random
from dataclasses import dataclass

import ml_dtypes
import numpy as np

SIDE, PROGRAMS = 16, 2
INTEGERS = ("int8", "uint8", "int16", "int32", "uint32", "int64")
FLOATS = ("float16", "bfloat16", "float32", "float64")

PRELUDE = """
import triton
import triton.language as tl
from triton.language.extra import libdevice

@triton.jit
def keep(out, slot, x):
    ints, floats, kinds = out
    place = slot * tl.num_programs(0) + tl.program_id(0)
    at = place * 256 + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    kind = x.dtype.is_floating() * 2 + x.dtype.is_int_signed()
    tl.store(kinds + place, x.dtype.primitive_bitwidth * 4 + kind)
    if x.dtype.is_floating():
        tl.store(floats + at, x.to(tl.float64))
    else:
        tl.store(ints + at, x.to(tl.int64))

@triton.jit
def twice(x, y, FLAG: tl.constexpr = True):
    if FLAG:
        return x + y, 3
    else:
        return x - y, 0.5

@triton.jit
def affine(a1, b1, a2, b2):
    return a1 * a2, b1 * a2 + b2

@triton.jit
def lowest_and_total(low1, total1, low2, total2):
    return tl.minimum(low1, low2), total1 + total2
"""

HEAD = """
@triton.jit
def kernel({arrays}, ints, floats, kinds, m, n, stride, one{constant}, big, scale,
           SIDE: tl.constexpr, SHIFT: tl.constexpr):
    out = ints, floats, kinds
    scale = scale
    pid = tl.program_id(0)
    rows, columns = pid * SIDE + tl.arange(0, SIDE)[:, None], tl.arange(0, SIDE)[None, :]
    at, mask = rows * stride + columns * one, (rows < m) & (columns < n)
    whole = tl.zeros((SIDE, SIDE), tl.int8)
"""


@dataclass
class Case:
    source: str
    # For each stored value: its line, and whether it must agree exactly.
    slots: list[tuple[str, bool]]
    arguments: list

    def outputs(self, launch):
        """`launch` is given the arguments."""
        count = len(self.slots) * PROGRAMS
        results = np.zeros(count * SIDE**2, np.int64), np.zeros(count * SIDE**2), np.zeros(count, np.int32)
        arrays = [each for each in self.arguments if isinstance(each, np.ndarray)]
        launch(*arrays, *results, *self.arguments[len(arrays) :])
        return [each.reshape(len(self.slots), -1) for each in results]

    def differences(self, ours, theirs):
        found = []
        for slot, (line, is_exact) in enumerate(self.slots):
            (ints, floats, kinds), (their_ints, their_floats, their_kinds) = (
                [each[slot] for each in side] for side in (ours, theirs)
            )
            tolerance = 0 if is_exact else 2e-2 if kinds[0] // 4 == 16 else 2e-5
            largest = np.abs(their_floats[np.isfinite(their_floats)]).max(initial=0)
            is_close = np.isclose(floats, their_floats, tolerance, tolerance * largest, equal_nan=True)
            if (kinds != their_kinds).any():
                found.append(f"{line}: dtype {kinds[0]}, not {their_kinds[0]}")
            elif len(wrong := np.flatnonzero((ints != their_ints) | ~is_close)):
                at = wrong[0]
                found.append(
                    f"{line}: {ints[at] or floats[at]}, not {their_ints[at] or their_floats[at]} at {at}"
                )
        return found


class _Writer:
    def __init__(self, seed, for_interpreter):
        self.random, self.for_interpreter = random.Random(seed), for_interpreter
        self.lines, self.slots = [], []
        # The interpreter holds bf16 as integers, and does not compute with it.
        self.float_types = [each for each in FLOATS if each != "bfloat16" or not for_interpreter]
        self.pools = {"int": ["rows", "columns", "pid", "n", "big"], "float": ["scale"], "bool": ["mask"]}

    def pick(self, *kinds):
        pool = self.pools[self.random.choice(kinds)]
        return self.random.choice(pool[-4:] if self.random.random() < 0.6 else pool)

    def one_of(self, *choices):
        return self.random.choice(choices)

    def tile(self, *kinds):
        """A value of the full shape, in its own dtype."""
        return f"tl.broadcast({self.pick(*kinds)}, whole)[0]"

    def add(self, kind, expression, is_exact=True, then=()):
        name = f"v{len(self.slots)}"
        self.lines += [f"{name} = {expression}", *(line.replace("$", name) for line in then)]
        self.slots.append((" ; ".join(self.lines[-1 - len(then) :]), is_exact))
        self.lines.append(f"keep(out, {len(self.slots) - 1}, {name})")
        if is_exact:
            self.pools[kind].append(name)

    def literal(self, kind):
        if kind == "int":
            return self.one_of("3", "7", "100", "SHIFT", "one", "(-7 // 2 + 9)")
        return self.one_of("0.1", "2.5", "-1.5", "1e-3")

    def load(self):
        kind = self.one_of("int", "float")
        array = self.random.choice(INTEGERS if kind == "int" else self.float_types)
        both = "&" if self.for_interpreter else "and"
        other = self.one_of("", ", other=1", ", other=2.5", ", other=pid")
        block = f"{array}, (m, n), (stride, 1), (pid * SIDE, {self.one_of(0, 3, -2)}), (SIDE, SIDE), (1, 0)"
        self.add(
            kind,
            self.one_of(
                f"tl.load({array} + at, mask=mask{other})",
                f"tl.load({array} + at, mask{other})",
                f"tl.load({array} + rows % m * stride + (columns + 5) % n)",
                f"tl.load({array} + columns * stride + rows, mask=(rows < n) {both} (columns < m){other})",
                f"tl.load({array} + ({self.pick('int')} & 63))",
                f"tl.load({array} + 40 - pid)",
                f"tl.load(tl.make_block_ptr({block}), boundary_check=(0, 1), padding_option='zero')",
            ),
        )

    def integers(self):
        x, y = self.pick("int"), self.one_of(self.pick("int"), self.pick("int", "bool"), self.literal("int"))
        x, y = self.random.sample([x, y], 2)
        self.add("int", f"{x} {self.one_of(*'+-*&|^')} {y}")

    def division(self):
        x, y = self.pick("int"), self.pick("int")
        divisor = self.one_of(
            self.literal("int"),
            f"(({y} & 15) + 2).to({x}.dtype)",
            f"(-2 - ({y} & 7).to(tl.int32)).to({x}.dtype)",
        )
        self.add("int", f"{x} {self.one_of('//', '%')} {divisor}")

    def shift(self):
        x = self.pick("int")
        self.add(
            "int",
            f"{x} {self.one_of('<<', '>>')} {self.one_of('3', 'SHIFT', f'(columns & 7).to({x}.dtype)')}",
        )

    def floats(self):
        other = self.one_of(
            self.pick("float"), self.pick("int", "bool"), self.literal("float"), self.literal("int")
        )
        x, y = self.random.sample([self.pick("float"), other], 2)
        operator = self.one_of(*"++--*/")
        # A product may be fused with a later sum.
        self.add("float", f"{x} {operator} {y}", is_exact=operator in "+-")

    def named_literal(self):
        kind = self.one_of("int", "float")
        self.add(
            kind, self.one_of("-7", "300", "3000000000", "1 << 40") if kind == "int" else self.literal(kind)
        )

    def comparison(self):
        x, y = self.pick("int", "float"), self.one_of(self.pick("int", "float"), "0.1", "-1", "2")
        self.add("bool", f"{x} {self.one_of('<', '<=', '>', '>=', '==', '!=')} {y}")

    def logic(self):
        x, y = self.pick("bool"), self.pick("bool")
        self.add("bool", self.one_of(f"{x} & {y}", f"{x} | ~{y}", f"{x} ^ {y}", f"{x} == {y}"))

    def choice(self):
        kind = self.one_of("int", "float")
        x, y = self.pick(kind), self.one_of(self.pick(kind), self.pick("int"), self.literal(kind))
        forms = f"tl.where({self.pick('bool')}, {x}, {y})", f"tl.maximum({x}, {y})", f"tl.minimum({y}, {x})"
        self.add(kind, self.one_of(*forms, f"-{x}", f"tl.abs({x})"))

    def conversion(self):
        integer, real = self.random.choice(INTEGERS), self.random.choice(self.float_types)
        bounded = f"tl.clamp({self.pick('float')}.to(tl.float32), 0.0, 100.0)"
        self.add(
            *self.one_of(
                ("int", f"{self.pick('int', 'bool')}.to(tl.{integer})"),
                ("float", f"{self.pick('int', 'float', 'bool')}.to(tl.{real})"),
                ("int", f"{bounded}.to(tl.{integer})"),
                ("bool", f"{self.pick('int', 'float')}.to(tl.int1)"),
                ("int", f"({bounded} + 1).to(tl.int32, bitcast=True)"),
            )
        )

    def math(self):
        x = f"tl.clamp({self.pick('float')}.to(tl.{self.one_of('float32', 'float64')}), 0.125, 5.0)"
        names = [
            "exp",
            "exp2",
            "log",
            "log2",
            "sqrt",
            "rsqrt",
            "sin",
            "cos",
            "erf",
            "sigmoid",
            "floor",
            "ceil",
            "math.exp2",
        ]
        functions = [f"tl.{name}" for name in names]
        if not self.for_interpreter:
            functions += [f"libdevice.{name}" for name in ("tanh", "log1p", "expm1", "atan", "rint", "round")]
        self.add(
            "float",
            self.one_of(f"{self.random.choice(functions)}({x} + 0.5)", f"tl.fma({x}, scale, {x})"),
            False,
        )

    def reduction(self):
        kind, axis = self.one_of("int", "float"), self.one_of(0, 1)
        x = self.tile(kind)
        match self.one_of("sum", "max", "min", "argmax", "argmin", "cumsum", "all"):
            case "sum" | "cumsum" as name:
                x = self.tile("int", "bool") if kind == "int" else f"tl.clamp({x}, 0.5, 9.0)"
                more = "keep_dims=True" if name == "sum" else f"reverse={self.one_of(True, False)}"
                self.add(kind, f"tl.{name}({x}, {axis}, {more})", kind == "int")
            case "all":
                self.add(kind, f"tl.max({x})" if self.for_interpreter else f"{x}.min()")
            case "argmax" | "argmin" as name:
                self.add("int", f"tl.{name}(tl.maximum({x}, 0), {axis}, keep_dims=True)")
            case name:
                self.add(kind, f"tl.{name}({x}, axis={axis})[{self.one_of('None, :', ':, None')}]")

    def combined(self):
        x, y = (f"{self.tile('int')}.to(tl.int32)" for _ in range(2))
        axis = self.one_of(0, 1)
        forms = [
            f"tl.associative_scan(({x}, {y}), {axis}, affine)[1]",
            f"tl.reduce(({x}, {y}), {axis}, lowest_and_total, keep_dims=True)[{self.one_of(0, 1)}]",
            f"tl.xor_sum({x}, {axis}, keep_dims=True)",
            f"tl.gather({x}, {y} & 15, {axis})",
            f"tl.histogram(tl.ravel({x} & 15), 16)[None, :]",
        ]
        self.add("int", self.random.choice(forms))

    def movement(self):
        x = self.tile("int")
        halves = f"tl.split(tl.reshape({x}, (SIDE, SIDE // 2, 2)))"
        self.add(
            "int",
            self.one_of(
                f"tl.trans({x})",
                f"tl.flip({x}, {self.one_of(0, 1)})",
                f"tl.sort({x}, descending={self.one_of(True, False)})",
                f"tl.interleave({halves}[1], {halves}[0])",
                f"tl.reshape({x}, 4, 4, SIDE).permute(2, 0, 1).reshape(SIDE, SIDE)",
            ),
        )

    def dot(self):
        dtype = self.one_of("float16", "float32", *self.float_types[:2])
        x, y = (f"(({self.tile('int')} & 15).to(tl.int32) - 7).to(tl.{dtype})" for _ in range(2))
        more = self.one_of("", ", tl.full((SIDE, SIDE), 0.5, tl.float32)", ", input_precision='ieee'")
        if dtype == "float32" and not self.for_interpreter:
            # The interpreter has no tf32.
            self.add("float", f"tl.dot({x} * 1.37, {y} * 0.77{more})", False)
        else:
            self.add("float", f"tl.dot({x}, {y}{more})")

    def control(self):
        x, array = self.pick("int"), self.random.choice(INTEGERS)
        step = f"$ = ($ * 3 + {self.one_of('i', 'columns + i', self.pick('int'))}).to($.dtype)"
        # The interpreter counts with Python's integers.
        ranges = [
            "tl.static_range(3)",
            *([] if self.for_interpreter else ["range(n % 5)", "range(7, pid, -2)"]),
        ]
        walk = ["for i in range(2):", "    $ += tl.load(p, mask=rows + i < m).to($.dtype)", "    p += stride"]
        forms = [
            [f"for i in {self.one_of(*ranges)}:", f"    {step}"],
            ["j = pid", "while j < 4:", "    $ ^= (rows + j).to($.dtype)", "    j += 1 + pid"],
            [f"if pid {self.one_of('==', '<')} 1 and n > 2:", "    $ += 5", "else:", "    $ = ~$"],
            [
                f"p{array} = {array} + at",
                *(line.replace("(p", f"(p{array}").replace(" p ", f" p{array} ") for line in walk),
            ],
        ]
        self.add("int", f"tl.broadcast({x}, whole)[0]", then=self.random.choice(forms))

    def helper(self):
        flag, part = self.one_of(True, False), self.one_of(0, 1)
        call = f"twice({self.pick('int')}, {self.one_of(self.pick('int'), '5')}, FLAG={flag})[{part}]"
        self.add("float" if part and not flag else "int", call)

    def noise(self):
        kind, name = self.one_of(("int", "randint"), ("float", "rand"), ("float", "randn"))
        self.add(
            kind,
            f"tl.{name}({self.one_of('123', 'big')}, {self.one_of('at', 'at.to(tl.int64) + big')})",
            kind == "int",
        )


_STEPS = {
    _Writer.load: 3,
    _Writer.integers: 4,
    _Writer.floats: 4,
    _Writer.division: 2,
    _Writer.choice: 3,
    _Writer.conversion: 3,
    _Writer.comparison: 2,
    _Writer.reduction: 2,
    _Writer.control: 1.5,
    **dict.fromkeys((_Writer.shift, _Writer.named_literal, _Writer.logic, _Writer.math, _Writer.helper), 1),
    **dict.fromkeys((_Writer.combined, _Writer.movement, _Writer.dot, _Writer.noise), 0.5),
}


def case(seed, for_interpreter=False):
    writer, numbers = _Writer(seed, for_interpreter), np.random.default_rng(seed)
    for step in [_Writer.load] * 3 + writer.random.choices(list(_STEPS), list(_STEPS.values()), k=9):
        step(writer)
    m, n, stride = writer.one_of((32, 16, 32), (27, 13, 17), (19, 16, 20))
    size = 34 * 34
    arrays = [
        numbers.integers(-(2**40), 2**40, size).astype(name) >> writer.one_of(0, 3) for name in INTEGERS
    ]
    arrays += [
        (numbers.integers(-200, 200, size) / 7).astype(getattr(ml_dtypes, name, name)) for name in FLOATS
    ]
    body = "".join(f"    {line}\n" for line in writer.lines)
    # The interpreter does not make a constant of an argument that is 1.
    head = HEAD.format(
        arrays=", ".join(INTEGERS + FLOATS), constant=": tl.constexpr" if for_interpreter else ""
    )
    source = PRELUDE + head + body
    return Case(source, writer.slots, [*arrays, m, n, stride, 1, writer.one_of(-77, 2**33 + 5), 0.3, SIDE, 2])
