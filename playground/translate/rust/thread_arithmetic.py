"""Scalar expressions in Rust. Indices that cannot be negative become `usize`, and what may overflow wraps."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TypeVar

from playground.frontend.rust.core.numbers import FLOAT_METHODS
from playground.frontend.rust.types import SCALARS
from playground.ir import ops
from playground.ir.types import UNSIGNED, i32
from playground.ir.values import Value
from playground.ir.walk import defined, walk

from ..decompile.nodes import FLOORING, TRUNCATING, Conditional, Formula, NamedNumber, Term, used
from ..decompile.ranges import AssumedRanges
from ..decompile.storage import copied
from ..decompile.text import Rank, Snippet, binary, call
from .statements import RUST_OPERATORS, RustUnit, RustWriter, logic, number_in

USIZE = "usize"
_WRAPPING = ("add", "sub", "mul")
_DIVISIONS = (*TRUNCATING, *FLOORING)
_EUCLIDEAN = {"floor_div": "div_euclid", "floor_mod": "rem_euclid"}
_INDEX_OPS = (*_WRAPPING, *_DIVISIONS, "cdiv", "min", "max", "and", "or", "xor", "shl", "shr", "select")
_METHODS = {op: method for method, (op, _) in FLOAT_METHODS.items()} | {"brev": "reverse_bits"}
_COUNTS = {"popc": "count_ones", "clz": "leading_zeros"}


def sizes_among(body: ops.Region, lengths: Iterable[Value], ranges: AssumedRanges) -> set[Value]:
    """The `i32` values that are written as `usize`: those made only of positions, lengths and constants."""
    makers = [
        op
        for op in walk(body)
        if isinstance(op, ops.Special | ops.Assign | ops.Read | ops.For)
        or (isinstance(op, ops.Elementwise) and op.name in _INDEX_OPS)
    ]
    sizes = {
        value
        for op in makers
        for value in defined(op)
        if value.dtype is i32 and ranges.is_natural(value) and not value.type.points_to
    }
    sizes = (sizes - ranges.may_wrap - ranges.data) | set(lengths)

    def is_size(value: Value) -> bool:
        is_natural_constant = value.constant is not None and value.constant >= 0
        return value in sizes or value.dtype.kind == "bool" or is_natural_constant

    while spoiled := {v for op in makers if not all(map(is_size, used(op))) for v in defined(op)} & sizes:
        sizes -= spoiled
    return sizes


def cast(code: Snippet, source: str, target: str) -> Snippet:
    return code if target in (source, "") else Snippet(f"{code.at(Rank.CAST)} as {target}", Rank.CAST)


class ArithmeticUnit(RustUnit):
    ranges: AssumedRanges
    sizes: set[Value]


_Unit = TypeVar("_Unit", bound=ArithmeticUnit)


class ArithmeticWriter(RustWriter[_Unit]):
    size_type = USIZE

    def type_of(self, value: Value) -> str:
        if value.type.points_to:
            return f"*mut {value.dtype}"
        values = self.slots[value].values if value in self.slots else [value]
        return USIZE if self.unit.sizes.issuperset(values) else value.dtype.name

    def term(self, term: Term, kind: str) -> Snippet:
        term = self.visible(term)
        is_float = SCALARS[kind].is_float
        if not isinstance(term, NamedNumber | Formula):
            return number_in(term, kind)
        if isinstance(term, Formula):
            inner = USIZE if is_float or SCALARS[kind].bits < 32 else kind
            return cast(self.formula(term, inner), inner, kind)
        # A symbol has the type of its first use. A whole number of the cell stays whole.
        is_whole = isinstance(term.value, int) and not term.frame
        first = ("i64" if term.value < 0 else USIZE) if is_float and is_whole else kind
        own = self.unit.symbol_types.get(term, first)
        if SCALARS[own].is_float and own not in (kind, "f64"):
            return number_in(term.value, kind)
        return cast(Snippet(self.symbol(term, own)[0]), own, kind)

    def extreme(self, name: str, left: Snippet, right: Snippet, kind: str) -> Snippet:
        return call(f"{kind}::{name}", left, right)

    def value(self, value: Value, kind: str = "") -> Snippet:
        if value.constant is not None:
            own = value.dtype.name
            if kind in ("", own) or (value.dtype.is_integer and SCALARS[kind].holds(value.constant)):
                return self.term(self.unit.symbols.term(value), kind or own)
            return cast(self.typed(value), own, kind)
        if value in self.nested:
            return self.expression(self.nested[value], kind or self.type_of(value))
        return cast(self.variable(value), self.type_of(value), kind)

    def variable(self, value: Value) -> Snippet:
        return Snippet(self.slots[value].name)

    def typed(self, value: Value, kind: str = "") -> Snippet:
        """With a suffix if it is a literal, for where Rust cannot infer its type."""
        kind = kind or self.type_of(value)
        code = self.value(value, kind)
        is_literal = re.fullmatch(r"-?(0x[0-9A-F]+|[\d.]+(e[-+]\d+)?)", code.text)
        suffix = f"_{kind}" if "x" in code.text else kind
        return Snippet(f"{code}{suffix}", code.rank) if is_literal else code

    def method(self, receiver: Value, kind: str, name: str, *arguments: Snippet) -> Snippet:
        return call(f"{self.typed(receiver, kind).at(Rank.ATOM)}.{name}", *arguments)

    def is_annotated(self, op: ops.Op) -> bool:
        source = copied(op)
        return isinstance(op, ops.Declare) or (source is not None and source.constant is not None)

    def choice(self, op: Conditional | ops.Elementwise, kind: str) -> Snippet:
        condition, then, otherwise = used(op)
        if found := self.as_logic(condition, then, otherwise):
            return logic(found[0], self.value(condition), self.value(found[1]))
        if then.constant is False:
            return logic("and", self.negation(condition), self.value(otherwise))
        first = self.typed(then, kind) if otherwise.constant is not None else self.value(then, kind)
        second = self.value(otherwise, kind)
        tail = second.text if second.rank is Rank.CHOICE else f"{{ {second} }}"
        return Snippet(f"if {self.value(condition).at(Rank.OR)} {{ {first} }} else {tail}", Rank.CHOICE)

    def elementwise(self, op: ops.Elementwise, wanted: str) -> Snippet:
        result, x = op.result, op.operands[0]
        kind = USIZE if result in self.unit.sizes else result.dtype.name
        if op.name == "select":
            return cast(self.choice(op, kind), kind, wanted)
        if op.name == "cast":
            # A number that is not negative, and is used as an index, is cast straight to usize.
            is_wide = result.dtype.is_integer and result.dtype.bits >= max(x.dtype.bits, 32)
            if wanted == USIZE and is_wide and x.dtype.is_integer and self.unit.ranges.is_below(x, 2**31):
                return self.value(x, USIZE)
            return cast(cast(self.typed(x), self.type_of(x), kind), kind, wanted)
        if op.name in _COUNTS:
            return cast(self.method(x, x.dtype.name, _COUNTS[op.name]), "u32", wanted)
        if op.name == "bitcast":
            return cast(self._bitcast(x, kind), kind, wanted)
        operands = kind if result.dtype is x.dtype and kind != "bool" else self._common_type(op.operands)
        return cast(self._operation(op, operands), kind, wanted)

    def _common_type(self, operands: tuple[Value, ...]) -> str:
        kinds = {self.type_of(v) for v in operands if v.constant is None or v.constant < 0}
        return USIZE if kinds == {USIZE} else operands[0].dtype.name

    def _bitcast(self, x: Value, kind: str) -> Snippet:
        bits = UNSIGNED[x.dtype.itemsize].name
        if x.dtype.is_float:
            code = self.method(x, "", "to_bits")
        else:
            code = cast(self.typed(x), self.type_of(x), bits)
        return call(f"{kind}::from_bits", code) if SCALARS[kind].is_float else cast(code, bits, kind)

    def _operation(self, op: ops.Elementwise, kind: str) -> Snippet:
        name, x, y, ranges = op.name, op.operands[0], op.operands[-1], self.unit.ranges
        is_integer, wraps = x.dtype.is_integer, op.result in ranges.may_wrap
        if self.may_short_circuit(op):
            return logic(name, self.value(x), self.value(y))
        if name == "not":
            return self.negation(x) if kind == "bool" else self.logical_not(self.value(x, kind))
        if name == "neg" and not (is_integer and (wraps or x.dtype.kind == "unsigned")):
            return Snippet(f"-{self.value(x, kind).at(Rank.POWER)}", Rank.UNARY)
        if name in ("neg", "abs") and is_integer:
            is_same = name == "abs" and x.dtype.kind == "unsigned"
            return self.value(x, kind) if is_same else self.method(x, kind, f"wrapping_{name}")
        if name in _WRAPPING and is_integer and wraps:
            x, y = (y, x) if x.constant is not None and name != "sub" else (x, y)
            return self.method(x, kind, f"wrapping_{name}", self.value(y, kind))
        if name in _EUCLIDEAN and not ranges.is_natural(x):
            return self.method(x, kind, _EUCLIDEAN[name], self.value(y, kind))
        if name in _DIVISIONS and is_integer and not (ranges.is_natural(x) or ranges.is_natural(y)):
            return self.method(x, kind, f"wrapping_{'div' if 'div' in name else 'rem'}", self.value(y, kind))
        if name == "cdiv":
            inner = kind if x.dtype.kind == "unsigned" else USIZE
            return cast(self.method(x, inner, "div_ceil", self.value(y, inner)), inner, kind)
        if name == "pow" and is_integer:
            return self.method(x, kind, "wrapping_pow", self.value(y, "u32"))
        if name in ("shl", "shr"):
            return binary(self.typed(x, kind), RUST_OPERATORS[name][0], self.value(y), Rank.BITS)
        if name in RUST_OPERATORS:
            symbol, rank = RUST_OPERATORS[name]
            right = self.value(y, kind)
            if name == "add" and kind == USIZE and right.rank is Rank.SUM and " - " not in right.text:
                right = Snippet(right.text, Rank.PRODUCT)
            return binary(self.value(x, kind), symbol, right, rank)
        return self.method(x, kind, _METHODS.get(name, name), *(self.value(v, kind) for v in op.operands[1:]))

    def assignment(self, name: str, op: ops.Op, code: Snippet) -> None:
        maker = self.nested.get(source) if (source := copied(op)) else op
        if (
            isinstance(maker, ops.Elementwise)
            and self.updates(op, maker, code)
            and code.text.split()[1] != "as"
        ):
            _, symbol, rest = code.text.split(" ", 2)
            self.emit(f"{name} {symbol}= {self.guarded(_without_parentheses(rest))};")
        else:
            super().assignment(name, op, code)

    def steps(self, op: ops.For) -> str:
        kind, step = self.type_of(op.index), op.step
        start = self.typed(op.start, kind) if op.stop.constant is not None else self.value(op.start, kind)
        stop = self.value(op.stop, kind)
        if stop.text.lstrip("-")[0].isalpha() and op.start.constant is not None:
            start = self.value(op.start, kind)
        if step.constant is not None and step.constant < 0:
            lowest = binary(stop, "+", Snippet("1"), Rank.SUM)
            if op.stop.constant is not None:
                suffix = "" if op.start.constant is None else kind
                lowest = Snippet(f"{op.stop.constant + 1}{suffix}")
            backward = f"({lowest.at(Rank.OR)}..={self.value(op.start, kind).at(Rank.OR)}).rev()"
            return backward if step.constant == -1 else f"{backward}.step_by({-step.constant})"
        span = f"{start.at(Rank.OR)}..{stop.at(Rank.OR)}"
        return span if step.constant == 1 else f"({span}).step_by({self.value(step, USIZE)})"


def _without_parentheses(text: str) -> str:
    depth = 0
    for position, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return text[1:-1] if position == len(text) - 1 and position else text
    return text
