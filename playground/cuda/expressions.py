"""Decides which values get a C++ variable of their own, and spells the others out where they are used."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter, defaultdict

from playground.ir import ops, reports
from playground.ir.arrays import access_shape
from playground.ir.elementwise import TABLE
from playground.ir.program import Program
from playground.ir.types import UNSIGNED, DType, Number, bf16, boolean, f16, f32, f64, i64, is_power_of_two
from playground.ir.values import Value
from playground.ir.walk import operands

from .names import Names, literal

_DEEPEST_EXPRESSION = 6
# For these dtypes, the table's own spelling would not be exact enough.
_IN_THE_PRELUDE = {("log2", f64), ("fma", f16), ("fma", bf16)}
_C_OPERATORS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "trunc_div": "/",
    "floor_div": "/",
    "trunc_mod": "%",
    "floor_mod": "%",
}
_BOOL_SPELLINGS = {"and": "{0} && {1}", "or": "{0} || {1}", "xor": "{0} != {1}", "not": "!{0}"}
_NAME = re.compile(r"[\w.:]*")
_BRACKETED = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|<\w+>| /\*.*?\*/")


def wrapped(text: str) -> str:
    """`text` in parentheses, unless it is one name, call or subscript."""
    outline, count = text, 1
    while count:
        if _NAME.fullmatch(outline):
            return text
        outline, count = _BRACKETED.subn("", outline)
    return f"({text})"


def convert(text: str, source: DType, target: DType) -> str:
    if source is target:
        return text
    if source.is_integer and target.is_integer and target.bits == 16 < source.bits:
        return f"pg::wrap<{target}>({text})"
    is_struct = source.is_narrow_float or target.is_narrow_float
    as_in_c = not (is_struct or (source.is_float and target.is_integer))
    return f"{target}({text})" if as_in_c else f"pg::cast<{target}>({text})"


def spell(name: str, texts: list[str], dtype: DType, result: DType) -> str:
    """An elementwise op on operands of `dtype`, as an expression whose type is exactly `result`."""
    entry = TABLE[name]
    if name == "cast":
        return convert(texts[0], dtype, result)
    if (name, dtype) in _IN_THE_PRELUDE:
        return f"pg::{name}({', '.join(texts)})"
    if dtype.is_half and not entry.moves_bits:
        computed = entry.result or f32
        return convert(
            spell(name, [convert(text, dtype, f32) for text in texts], f32, computed), computed, result
        )
    template = entry.cuda if dtype.is_float else entry.cuda_integer or entry.cuda
    if dtype is boolean:
        template = _BOOL_SPELLINGS.get(name, template)
        if name == "select" and texts[2] == "false":
            template = "{0} && {1}"
        elif name == "select" and texts[1] == "true":
            template = "{0} || {2}"
    if template.endswith(")"):
        return template.format(*texts, f="f" if dtype is f32 else "", type=result)
    text = template.format(*map(wrapped, texts))
    return f"{result}({text})" if result.is_integer and result.bits < 32 else text


def _by_constant(name: str, text: str, number: Number | None, dtype: DType) -> str | None:
    """A shift or a division by a constant as one C++ operator, which NVRTC compiles sooner than a call."""
    if not (isinstance(number, int) and dtype.is_integer and dtype.bits >= 32):
        return None
    if name == "shr" and 0 <= number < dtype.bits:
        return f"{wrapped(text)} >> {number}"
    if name == "shl" and 0 <= number < dtype.bits:
        # C++17 leaves it undefined to shift a negative number to the left.
        return f"{dtype}({UNSIGNED[dtype.itemsize]}({text}) << {number})"
    if name == "floor_div" and number > 0 and is_power_of_two(number):
        return f"{wrapped(text)} >> {number.bit_length() - 1}"
    if name == "floor_mod" and number > 0 and is_power_of_two(number):
        return f"{wrapped(text)} & {literal(number - 1, dtype)}"
    return None


def special(name: str, dtype: DType) -> str:
    register, _, axis = name.partition(".")
    if register == "position":
        block = f"i64(blockIdx.{axis})" if dtype is i64 else f"blockIdx.{axis}"
        return f"{dtype}({block} * blockDim.{axis} + threadIdx.{axis})"
    return f"{dtype}({name})" if axis else f"{dtype}(pg::{name}())"


class Expressions:
    def __init__(self, program: Program, names: Names) -> None:
        self.names = names
        self.scratch_bytes = program.scratch_bytes
        # The ops whose results are written out where they are used.
        self.inlined: dict[Value, ops.Op] = {}
        self._choose_inlined(program)

    def name(self, value: Value) -> str:
        return self.names.of(value, value.name)

    def text(self, value: Value, register: str = "r") -> str:
        if value.constant is not None:
            return literal(value.constant, value.dtype)
        if value in self.inlined:
            return self.definition(self.inlined[value], register)
        return f"{self.name(value)}[{register}]" if value.shape else self.name(value)

    def array(self, value: Value) -> str:
        """The name of the array that holds a value's registers."""
        return self.text(value).removesuffix("[r]")

    def definition(self, op: ops.Op, register: str = "r") -> str:
        match op:
            case ops.Elementwise(result, "bitcast", (bits,)) if result.dtype.is_half and (
                word := self._cut_from(bits)
            ):
                # `pg::wrap` would hide from NVRTC that a word is taken apart, and perhaps put together again.
                return f"pg::from_bits<{result.dtype}>({self.text(word, register)})"
            case ops.Elementwise(result, name, inputs):
                texts, last = [self.text(value, register) for value in inputs], inputs[-1]
                plain = _by_constant(name, texts[0], last.constant, last.dtype)
                if op.is_in_range and not plain:
                    return f" {_C_OPERATORS[name]} ".join(map(wrapped, texts))
                return plain or spell(name, texts, last.dtype, result.dtype)
            case ops.Special(result, "dynamic_shared_bytes" as name) if self.scratch_bytes:
                return f"{special(name, result.dtype)} - {self.scratch_bytes}"
            case ops.Special(result, name):
                return special(name, result.dtype)
            case ops.Read(_, variable):
                return self.text(variable, register)
            case ops.RegistersAt(result, source, first):
                start = self.text(first)
                return self.text(source, f"{start} + {register}" if result.shape else start)
            case ops.CrossesEdge(_, mask, vector):
                return f"pg::crosses_edge<{vector}>({self.array(mask)})"
        raise AssertionError(f"{type(op).__name__} is not an expression")

    def _cut_from(self, bits: Value) -> Value | None:
        """The integer whose low bits these are, if that conversion is written out where it is used."""
        match self.inlined.get(bits):
            case ops.Elementwise(_, "cast", (word,)) if word.dtype.is_integer:
                return word
        return None

    def _choose_inlined(self, program: Program) -> None:
        order = {op: position for position, op in enumerate(program.all_ops)}
        parents = program.dependence.parents
        users: dict[Value, list[ops.Op]] = defaultdict(list)
        assignments: dict[Value, list[int]] = defaultdict(list)
        for op in program.all_ops:
            for value in operands(op):
                users[value].append(op)
            if isinstance(op, ops.Assign):
                assignments[op.variable].append(order[op])
        last_inside = dict(order)
        for op in reversed(program.all_ops):
            if (parent := parents.get(op)) is not None:
                last_inside[parent] = max(last_inside[parent], last_inside[op])
        # The statement in which each op's text ends up, and how deep inside its expression.
        statement: dict[ops.Op, ops.Op] = {}
        depth: Counter[ops.Op] = Counter()

        def last_moment(user: ops.Op, maker: ops.Op) -> int:
            """When a use ends. If it is in a loop that the maker is outside of, that is the loop's end."""
            at: ops.Op | None = statement.get(user, user)
            moment = order[statement.get(user, user)]
            while at is not None and at is not parents.get(maker):
                if isinstance(at, ops.For | ops.Loop):
                    moment = last_inside[at] + 1
                at = parents.get(at)
            return moment

        for op in reversed(program.all_ops):
            if isinstance(op, ops.Read):
                later = assignments[op.variable][bisect_right(assignments[op.variable], order[op]) :]
                if not later or all(last_moment(user, op) <= later[0] for user in users[op.result]):
                    self.inlined[op.result] = op
            elif isinstance(op, ops.RegistersAt):
                self.inlined[op.result] = op
            elif (
                isinstance(op, ops.Elementwise | ops.Special | ops.CrossesEdge) and len(users[op.result]) == 1
            ):
                (user,) = users[op.result]
                anonymous = not op.result.name or isinstance(user, ops.Assign)
                if (
                    anonymous
                    and parents.get(user) is parents.get(op)
                    and depth[user] < _DEEPEST_EXPRESSION
                    and _takes_text(user, op.result)
                ):
                    self.inlined[op.result] = op
                    statement[op], depth[op] = statement.get(user, user), depth[user] + 1


def _takes_text(user: ops.Op, value: Value) -> bool:
    """Whether the user mentions the value once, and evaluates it once for each of its elements."""
    match user:
        case ops.Elementwise(result):
            return result.shape == value.shape
        case ops.Store(access, stored):
            is_mask = access.mask is value and value.shape == access_shape(access)
            return (stored is value or is_mask) and access.vector == 1
        case ops.Load(result, access):
            return access.mask is value and value.shape == result.shape and access.vector == 1
        case reports.RecordFault(condition):
            return condition is value
    return isinstance(user, ops.Assign | ops.If | ops.Shuffle | ops.Vote | ops.BarrierVote)
