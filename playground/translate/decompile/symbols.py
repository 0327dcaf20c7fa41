"""Works out how each constant was written, since the front end folds them all to plain numbers."""

from __future__ import annotations

import ast
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from playground.diagnostics import Span
from playground.diagnostics.languages import RUST
from playground.frontend.core.builtins.table import Builtin, flatten
from playground.frontend.core.items import Counted
from playground.frontend.python.functions import PythonFunction
from playground.frontend.python.parsing import assigned_names, span_of
from playground.ir import ops
from playground.ir.calls import Evaluated, Folded, NamedConstant
from playground.ir.types import DType, Number, Shape
from playground.ir.values import Value, View, constant
from playground.ir.walk import operands, result_of

from .nodes import FLOORING, CallFrame, Formula, NamedNumber, Term, symbols_in, value_of

_FORMULAS: dict[object, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "floor_div",
    ast.Mod: "floor_mod",
    ast.LShift: "shl",
    ast.RShift: "shr",
    "min": "min",
    "max": "max",
}
_LEVELLING = ("min", "max", "floor_mod")

# A term and the number that it comes to.
Known = tuple[Term, Number]


def _varies(term: Term) -> bool:
    return any(each.is_generic for each in symbols_in(term))


def _least(term: Term) -> float:
    """A lower bound on a term, for all positive values of its generics."""
    if isinstance(term, NamedNumber) and term.given is not None:
        return _least(term.given)
    if not _varies(term):
        return value_of(term)
    if not isinstance(term, Formula):
        return 1
    first, second = map(_least, term.operands)
    if term.name == "sub":
        return -math.inf if _varies(term.operands[1]) else first - second
    if term.name in ("add", "min", "max"):
        return {"add": first + second, "min": min(first, second), "max": max(first, second)}[term.name]
    if min(first, second) < 0:
        return -math.inf
    return {"mul": first * second, "shl": first}.get(term.name, 0)


def number_of(item: object) -> Number | None:
    if isinstance(item, Value):
        return None if item.shape else item.constant
    return item if isinstance(item, bool | int | float) else None


def _is_whole(number: object) -> bool:
    return type(number) is int


class Symbols:
    def __init__(self, generics: Iterable[NamedNumber]) -> None:
        # Each has been given a value of its own, by which it can be recognised anywhere.
        self.generics = {symbol.value: symbol for symbol in generics}
        # The generics on which something depends that has no formula, such as a constant condition.
        self.decisive: set[NamedNumber] = set()
        self.terms: dict[Value, Term] = {}
        self._constants: dict[tuple[str, str], NamedNumber] = {}
        self._lengths: dict[int, dict[NamedNumber, None]] = defaultdict(dict)
        self._shapes: dict[Shape, set[tuple[Term, ...]]] = defaultdict(set)
        self._known: dict[Number, list[Term]] = defaultdict(list)
        self._written: dict[ast.AST, list[Known]] = {}
        self._locals: dict[tuple[CallFrame, str], list[Known]] = defaultdict(list)
        # The ops that were emitted, and the helpers that returned, since the last Python node was evaluated.
        self._emitted: list[ops.Op] = []
        self._returned: list[CallFrame] = []

    def constant(self, name: str, number: Number, place: Span | None = None) -> Term:
        if isinstance(number, bool) or not math.isfinite(number):
            return number
        if (key := (name, repr(number))) not in self._constants:
            self._constants[key] = NamedNumber(name, number, place=place)
            self._known[number].append(self._constants[key])
        return self._constants[key]

    def name_constant(self, named: NamedConstant) -> None:
        """A Rust constant is one value wherever it is used."""
        if isinstance(item := named.item, Value) and (number := number_of(item)) is not None:
            self.terms[item] = symbol = self.constant(named.name, number, named.definition)
            if isinstance(symbol, NamedNumber) and _is_whole(number):
                self.name_length(symbol)

    def emit(self, op: ops.Op) -> None:
        self._emitted.append(op)
        self._recall(operands(op), op.span)

    def fold(self, folded: Folded) -> None:
        self._recall(folded.operands, folded.span)
        parts = [(self.term(operand), operand.constant or 0) for operand in folded.operands]
        assert folded.result.constant is not None
        if any(symbols_in(term := self.combine(folded.name, parts, folded.result.constant))):
            self.terms[folded.result] = term

    def _recall(self, values: Iterable[Value], place: Span) -> None:
        """Rust's front end copies constants freely. A copy has the term whose names are on its line."""
        if place.language is not RUST:
            return
        mentioned = set(re.findall(r"\w+", place.source.line(place.line).partition("//")[0]))
        for value in values:
            if value.constant not in (None, 0, 1) and value not in self.terms:
                for term in self._known.get(value.constant or 0, ()):
                    if all(symbol.name in mentioned for symbol in symbols_in(term)):
                        self.terms[value] = term

    def term(self, item: Value | Number) -> Term:
        """How to write a constant."""
        number = item.constant if isinstance(item, Value) else item
        assert number is not None
        if isinstance(item, Value) and item in self.terms:
            return self.terms[item]
        return self.generics.get(number, number) if _is_whole(number) else number

    def lengths(self, shape: Shape, by_value: bool = False) -> tuple[Term, ...]:
        """How to write a tile's shape. A length that two constants could stand for is left a number."""
        spellings = self._shapes.get(shape, set())
        written = next(iter(spellings)) if len(spellings) == 1 and not by_value else shape
        named = (next(iter(self._lengths[n])) if len(self._lengths[n]) == 1 else n for n in shape)
        return tuple(
            self.generics.get(n, here if isinstance(here, NamedNumber) else anywhere)
            for n, here, anywhere in zip(shape, written, named, strict=True)
        )

    def name_length(self, symbol: NamedNumber) -> None:
        if symbol.value != 1:
            self._lengths[int(symbol.value)][symbol] = None

    def combine(self, name: str, parts: list[Known], number: Number) -> Term:
        """The term for an operation on constants."""
        terms, numbers = tuple(term for term, _ in parts), [part for _, part in parts]
        if not any(symbols_in(terms)):
            return self.term(number)
        name = FLOORING.get(name, name)
        if name == "cast" and number == numbers[0] and not isinstance(number, bool):
            return terms[0]
        # Within these limits every integer type, and every kind of division, gives the same.
        modest = all(_is_whole(n) and 0 <= n < 2**31 for n in (*numbers, number))
        if name in FLOORING.values():
            # The languages divide a negative number differently, and other generics could make one.
            modest = modest and all(_least(term) >= 0 for term in terms)
        if modest and name in _FORMULAS.values() and len(terms) == 2:
            # Two builds with different generics may give the same number here, and so hide a lost formula.
            if name in _LEVELLING or number < 2:
                self.decisive.update(symbols_in(terms))
            self._known[number].append(formula := Formula(name, terms))
            return formula
        # Generics are taken to be positive, as the front end checks of divisors and steps.
        if not (name in ("ne", "gt", "ge") and isinstance(terms[0], NamedNumber) and terms[1:] == (0,)):
            self.decisive.update(symbols_in(terms))
        return number

    def enter(self, frame: CallFrame, arguments: dict[str, Any], parameters: dict[str, Any]) -> None:
        """Makes a symbol of each parameter of a helper that is given a constant."""
        frame.arguments.update(arguments)
        for name, item in arguments.items():
            number = number_of(item)
            if number is not None and not isinstance(number, bool):
                frame.arguments[name] = symbol = NamedNumber(name, number, frame=frame, given=self.term(item))
                self.define(frame, name, symbol, number)
                if isinstance(item, Value):
                    self.terms[parameters[name]] = symbol

    def leave(self, frame: CallFrame) -> None:
        self._returned.append(frame)

    def define(self, frame: CallFrame, name: str, term: Term, number: Number) -> None:
        self._locals[frame, name].append((term, number))

    def evaluate(self, frame: CallFrame, evaluated: Evaluated) -> None:
        """Matches the constants in the ops of a Python node with those that are written in the node."""
        node, item, names = evaluated.node, evaluated.item, evaluated.names
        # A call also evaluates what lies outside the caller's body, such as the annotations of its callee.
        if not isinstance(frame.function, PythonFunction) or node not in _body_nodes(frame.function):
            return
        parts = list(self._parts(node))
        for op in self._emitted:
            held = self._locals[frame, op.variable.name] if isinstance(op, ops.Assign) else []
            self._claim(operands(op), held[::-1] or parts)
            if (result := result_of(op)) is not None and isinstance(node, ast.Call):
                self._claim_shape(result.shape, parts)
        if isinstance(node, ast.Call) and isinstance(item, View | Value):
            self._claim(item.shape if isinstance(item, View) else [item], parts)
            self._claim_shape(item.shape if isinstance(item, Value) else item.buffers[0].shape or (), parts)
        for symbol in (
            s for call in self._returned for s in call.arguments.values() if isinstance(s, NamedNumber)
        ):
            symbol.given = next((term for term, n in parts if repr(n) == repr(symbol.value)), symbol.given)
        self._emitted, self._returned = [], []
        for decider in (getattr(node, "test", None), *getattr(node, "values", ())):
            self._decide(decider)
        if isinstance(node, ast.Assign):
            self._assign(frame, names, node)
        elif isinstance(node, ast.AugAssign | ast.AnnAssign) and isinstance(node.target, ast.Name):
            self._reassign(frame, node.target.id, names.get(node.target.id), parts)
        elif isinstance(node, ast.expr):
            self._written[node] = self._spelling(frame, names, node, item, parts)

    def _parts(self, node: ast.AST) -> Iterator[Known]:
        for child in ast.iter_child_nodes(node):
            if child in self._written:
                yield from self._written[child]
            elif not isinstance(child, ast.stmt):
                yield from self._parts(child)

    def _decide(self, node: ast.AST | None) -> None:
        for term, _ in self._written.get(node, ()) if node else ():
            self.decisive.update(symbols_in(term))

    def _claim(self, values: Iterable[Value], parts: list[Known]) -> None:
        for value in values:
            if value.constant is None or value in self.terms or value.dtype.kind == "bool":
                continue
            found = next((term for term, n in parts if _becomes(n, value.dtype, value.constant)), None)
            # A zero or a one may be the front end's own, and not the user's constant.
            if any(symbols_in(found)) and (value.constant not in (0, 1) or value.dtype.is_float):
                assert found is not None
                self.terms[value] = found

    def _claim_shape(self, shape: Shape, parts: list[Known]) -> None:
        for start in range(len(parts) - len(shape), -1, -1) if shape else ():
            written = parts[start : start + len(shape)]
            if tuple(number for _, number in written) == shape:
                terms = tuple(_outside_helpers(term) for term, _ in written)
                self._shapes[shape].add(terms)
                for term in terms:
                    if isinstance(term, NamedNumber):
                        self.name_length(term)
                return

    def _spelling(
        self, frame: CallFrame, names: dict[str, Any], node: ast.expr, item: Any, parts: list[Known]
    ) -> list[Known]:
        """What a node stands for, or each number of the tuple or range that it is."""
        if isinstance(item, Counted | Builtin) or isinstance(node, ast.Tuple | ast.List):
            return parts
        numbers = [n for n in map(number_of, flatten(item)) if n is not None]
        if isinstance(node, ast.Subscript) and numbers:
            self._decide(node.slice)
        if isinstance(item, tuple) or isinstance(node, ast.Subscript | ast.Attribute | ast.IfExp):
            return [(self.term(n), n) for n in numbers]
        if not numbers:
            return []
        (number,) = numbers
        if isinstance(node, ast.Name) and node.id in names:
            held = self._locals[frame, node.id][-1:]
            return held if held and held[0][1] == number else [(self.term(item), number)]
        if isinstance(node, ast.Name):
            return [(self.constant(node.id, number, _definition(frame, node.id)), number)]
        if isinstance(item, Value) and item in self.terms:
            return [(self.terms[item], number)]
        how = type(node.op) if isinstance(node, ast.BinOp) else getattr(getattr(node, "func", None), "id", "")
        return [(self.combine(_FORMULAS.get(how, ""), parts, number), number)]

    def _assign(self, frame: CallFrame, names: dict[str, Any], node: ast.Assign) -> None:
        written = self._written.get(node.value, [])
        for target in node.targets:
            targets = [part.id for part in getattr(target, "elts", [target]) if isinstance(part, ast.Name)]
            constants = [(name, n) for name in targets if (n := number_of(names[name])) is not None]
            for position, (name, number) in enumerate(constants):
                term = written[position][0] if len(written) == len(constants) else self.term(number)
                self.define(frame, name, self._named(frame, name, term, number, node), number)

    def _reassign(self, frame: CallFrame, name: str, item: Any, parts: list[Known]) -> None:
        if (number := number_of(item)) is not None:
            self.define(frame, name, self.combine("", parts, number), number)

    def _named(self, frame: CallFrame, name: str, term: Term, number: Number, node: ast.Assign) -> Term:
        """A local that is assigned once, and always has one value, becomes a constant."""
        if isinstance(term, NamedNumber) and term.is_generic and not term.name:
            term.name = name
        if _times_assigned(frame)[name] > 1 or any(s.is_generic or s.frame for s in symbols_in(term)):
            return term
        symbol = self.constant(name, number)
        if isinstance(symbol, NamedNumber) and "shape" in ast.unparse(node.value):
            self.name_length(symbol)
        return symbol


def _definition(frame: CallFrame, name: str) -> Span | None:
    assert frame.function is not None
    module = frame.function.module
    found = [node for node in module.assignments if name in assigned_names([node])]
    return span_of(module.source, found[-1]) if found else None


@lru_cache(maxsize=64)
def _body_nodes(function: PythonFunction) -> set[ast.AST]:
    return {node for statement in function.node.body for node in ast.walk(statement)}


def _times_assigned(frame: CallFrame) -> Counter[str]:
    assert isinstance(frame.function, PythonFunction)
    stores = (node for node in ast.walk(frame.function.node) if isinstance(node, ast.Name))
    return Counter(node.id for node in stores if isinstance(node.ctx, ast.Store))


def _becomes(number: Number, dtype: DType, value: Number) -> bool:
    if isinstance(number, bool) or (isinstance(number, float) and not dtype.is_float):
        return False
    return dtype.holds(number) and constant(number, dtype).constant == value


def _outside_helpers(term: Term) -> Term:
    return _outside_helpers(term.given) if isinstance(term, NamedNumber) and term.given is not None else term
