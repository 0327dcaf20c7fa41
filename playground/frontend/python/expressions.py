"""Evaluates Python expressions to items, emitting ops for whatever is not known at compile time."""

from __future__ import annotations

import ast
import pkgutil
from functools import partial
from types import ModuleType
from typing import Any

from playground.diagnostics import CompileError, Span
from playground.frontend.core import builtins, subscripts
from playground.frontend.core.builtins.complexes import convert
from playground.frontend.core.builtins.cutile_dialect import flushed_to_zero
from playground.frontend.core.builtins.printing import message_of
from playground.frontend.core.builtins.table import Builtin, unknown_in
from playground.frontend.core.builtins.views import table_view
from playground.frontend.core.compilation import Compilation, NeedsArgumentsError
from playground.frontend.core.compounds import Complex
from playground.frontend.core.control import Build, Control, choose
from playground.frontend.core.functions import AnyFunction, BrokenFunction, Module
from playground.frontend.core.indexing import SliceKey
from playground.frontend.core.items import (
    Conflict,
    ConstantArray,
    Foreign,
    Helper,
    Namespace,
    Text,
    Unknown,
    absorb,
    describe,
)
from playground.frontend.core.joins import Names
from playground.frontend.core.lookup import MISSING, explain_unseen, resolve
from playground.frontend.core.triton import Triton
from playground.ir.calls import Evaluated
from playground.ir.signature import ConstAnnotation
from playground.ir.types import CompoundDType, DType
from playground.ir.values import Field, Operand, Value

from . import operators
from .parsing import span_of

MOST_ITEMS = 65_536

# cuTile's hints allow a quicker or rougher result. The exact one, with checks, always satisfies them.
# flush_to_zero is no mere hint, and is applied round the call.
_HINTS = frozenset(("rounding_mode", "flush_to_zero", "latency", "allow_tma", "check_bounds", "use_fast_acc"))

_UNSUPPORTED: dict[tuple[type[ast.AST], ...], tuple[str, str]] = {
    (ast.ListComp, ast.SetComp, ast.DictComp): ("comprehensions", "Write a for loop."),
    (ast.Dict, ast.Set): ("dictionaries or sets", "Use a tuple or an array."),
    (ast.Lambda, ast.FunctionDef): ("nested functions or lambdas", "Define a helper at the top of the cell."),
    (ast.Yield, ast.YieldFrom, ast.Await): ("generators or coroutines", ""),
    (ast.NamedExpr,): ("assignment expressions (:=)", "Assign on a line of its own."),
    (ast.Try, ast.TryStar, ast.Raise): ("exceptions (try, raise)", "Use assert to report a mistake."),
    (ast.Global, ast.Nonlocal): ("global variables", "Write to an array argument instead."),
    (ast.Import, ast.ImportFrom): ("imports inside a function", "Move the import to the top of the cell."),
    (ast.ClassDef,): ("classes", ""),
    (ast.Match,): ("match statements", "Use if and elif."),
    (ast.Delete,): ("del", "Leave it out."),
}


class Evaluator:
    def __init__(self, compilation: Compilation, module: Module, caller: Span | None = None) -> None:
        self.compilation = compilation
        self.b = compilation.b
        self.module = module
        self.caller = caller
        self.control = Control(self.b)
        self.local_names: frozenset[str] = frozenset()

    @property
    def names(self) -> Names:
        """The local variables on the path that is being built."""
        return self.control.state.names

    @names.setter
    def names(self, names: Names) -> None:
        self.control.state.names = names

    def span(self, node: ast.AST) -> Span:
        return span_of(self.module.source, node, self.caller)

    def unsupported(self, node: ast.AST) -> CompileError:
        found = (words for kinds, words in _UNSUPPORTED.items() if isinstance(node, kinds))
        feature, hint = next(found, ("this syntax", ""))
        return self.b.error(f"kernels do not have {feature}", hint)

    def evaluate(self, node: ast.expr, called: bool = False) -> Any:
        # As `with b.at()`, which would take a third of the time that a constant expression does.
        outer, self.b.span = self.b.span, self.span(node)
        try:
            self.compilation.count_steps()
            item = self._evaluate(node, called)
            if type(item) is float:
                item = self.b.semantics.float_literal(item)
            if isinstance(item, tuple | Text) and not isinstance(node, ast.Name):
                self._require_small(item)
            if isinstance(item, Builtin):
                self._require_track(item)
                item = item.call(self.b, [], {}) if item.is_property else item
            if isinstance(item, ConstantArray):
                item = table_view(self.b, item, node.id if isinstance(node, ast.Name) else "table")
            self.record(node, item)
            return item
        finally:
            self.b.span = outer

    def record(self, node: ast.AST, item: Any) -> None:
        if self.b.record:
            self.b.record.steps.append(Evaluated(node, item, dict(self.names)))

    def _require_small(self, item: tuple[Any, ...] | Text) -> None:
        """A few lines of `t = (t, t)` would otherwise outgrow any memory."""
        parts: list[Any] = [item]
        for part in parts:
            parts += part.message if isinstance(part, Text) else part if isinstance(part, tuple) else ()
            if len(parts) > MOST_ITEMS + 1:
                raise self.b.error(
                    f"this has more than {MOST_ITEMS:,} parts, counting those inside others",
                    "Pass large tables as arrays.",
                )

    def _evaluate(self, node: ast.expr, called: bool) -> Any:
        match node:
            case ast.Constant(value=bytes()):
                raise self.b.error("kernels do not have bytes")
            case ast.Constant(value=complex() as number):
                return Complex(number.real, number.imag)
            case ast.Constant(value=literal):
                return literal
            case ast.Name(id=name):
                return self._name(name, called)
            case ast.Attribute(value=owner, attr=name):
                return self._attribute(owner, name)
            case ast.Tuple(elts=elements) | ast.List(elts=elements):
                return tuple(self._sequence(elements))
            case ast.Subscript(value=owner, slice=key):
                return subscripts.read(self.b, self.evaluate(owner), self.keys(key))
            case ast.BinOp(left=left, op=op, right=right):
                return operators.as_written(self.b, node, op, self.evaluate(left), self.evaluate(right))
            case ast.UnaryOp(op=ast.USub() | ast.Invert() as op, operand=operand):
                return operators.as_written(self.b, node, op, self.evaluate(operand))
            case ast.UnaryOp(op=op, operand=operand):
                return operators.unary(self.b, op, self.evaluate(operand))
            case ast.BoolOp(op=op, values=values) if self.b.semantics.has_elementwise_logic:
                return self._elementwise_logic(isinstance(op, ast.And), values)
            case ast.BoolOp(op=op, values=values):
                return self._short_circuit(isinstance(op, ast.And), values)
            case ast.Compare(left=left, ops=tests, comparators=rights):
                return self._chain(self.evaluate(left), tests, rights)
            case ast.IfExp(test=test, body=then, orelse=otherwise):
                arms = partial(self.evaluate, then), partial(self.evaluate, otherwise)
                return self._choose(self.condition(test), *arms)
            case ast.Call():
                return self._call(node)
            case ast.JoinedStr(values=pieces):
                return self._f_string(pieces)
            case ast.GeneratorExp(elt=element, generators=clauses):
                return self._generated(element, clauses)
            case ast.ListComp(elt=element, generators=clauses) if self.b.semantics.has_list_comprehensions:
                return self._generated(element, clauses)
        raise self.unsupported(node)

    # Names

    def _name(self, name: str, called: bool) -> Any:
        if name in self.names:
            item = self.names[name]
            if isinstance(item, Conflict):
                raise self.b.error(
                    f"{name} is {item.first} on one path to here, and {item.second} on another",
                    _advice_on(item, self.b.span.language.tile_prefix),
                )
            return item
        if name in self.local_names and not (called and builtins.find(name)):
            raise self.b.error(
                f"{name} is used before it is assigned",
                f"Give {name} a value earlier, before any loop that changes it.",
            )
        item = resolve(self.module, name, self.compilation.dependencies, called)
        if item is MISSING and (item := self.b.semantics.names.get(name, MISSING)) is MISSING:
            nearby = [*self.names, *self.module.names]
            raise self.b.error(*(explain_unseen(self.module, name) or builtins.explain_missing(name, nearby)))
        if isinstance(item, Foreign) and isinstance(self.b.semantics, Triton):
            item = self._from_own_library(item)
        if isinstance(item, Foreign):
            raise self.b.error(*builtins.explain_missing(item.spelling, []))
        if isinstance(item, BrokenFunction):
            raise item.refusal(self.b.span)
        return item

    def _attribute(self, owner_node: ast.expr, name: str) -> Any:
        if isinstance(self.b.semantics, Triton) and (library := self._own_library(owner_node)):
            item = self.compilation.dependencies.read(vars(library), name)
            if item is not MISSING:
                return item
        # `shared = 4` in the notebook must not hide `shared.array`, yet `HALF.astype(f16)` means HALF.
        group = builtins.find(owner_node.id) if isinstance(owner_node, ast.Name) else None
        in_group = isinstance(group, Namespace) and builtins.find(name, group) is not None
        owner = self.evaluate(owner_node, called=in_group and name not in builtins.MEMBERS[Value])
        if isinstance(owner, Namespace) and not (owner.prefix or owner.library) and name in ("min", "max"):
            # Bare, max(t, 1) is elementwise, as in Python. In cuTile the 1 is an axis.
            name = f"a{name}"
        return subscripts.attribute(self.b, owner, name)

    def _own_library(self, node: ast.expr) -> ModuleType | None:
        """The module that this names, if it is the user's own, which may hold helpers and constants."""
        found: object = None
        if isinstance(node, ast.Attribute):
            found = getattr(self._own_library(node.value), node.attr, None)
        elif isinstance(node, ast.Name) and node.id not in (*self.names, *self.module.names):
            found = self.module.outer.get(node.id)
        elif isinstance(node, ast.Name) and node.id not in self.names:
            item = self.module.names[node.id]
            if isinstance(item, Foreign) and item.spelling.split(".")[0] != "triton":
                found = self._imported(item.spelling)
        return found if isinstance(found, ModuleType) and builtins.imported(found.__name__) is None else None

    def _from_own_library(self, name: Foreign) -> Any:
        """What `from library import helper` in the cell stands for, if it is something that kernels see."""
        library, _, last = name.spelling.rpartition(".")
        if not library or library.split(".")[0] == "triton":
            return name
        item = self.compilation.dependencies.read(vars(self._imported(library)), last)
        return name if item is MISSING else item

    def _imported(self, dotted: str) -> Any:
        """A cell's import of the user's own module happens when a Triton kernel first uses it."""
        try:
            return pkgutil.resolve_name(dotted)
        except Exception as error:
            raise self.b.error(
                f"importing {dotted} raised {type(error).__name__}: {error}",
                "Install it, or paste the helpers that the kernel calls into this cell.",
            ) from error

    def _require_track(self, item: Builtin) -> None:
        track = self.compilation.track
        if item.track not in (None, track):
            does = "tile" if item.track == "tile" else "thread"
            raise self.b.error(
                f"{item.name} belongs to %%{item.track} kernels, but this is a %%{track} kernel",
                f"To say what one {does} does, start the cell with %%{item.track}.",
            )

    def _sequence(self, nodes: list[ast.expr]) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                items.append(self.evaluate(node))
            elif isinstance(spread := self.evaluate(node.value), tuple):
                items.extend(spread)
            elif isinstance(spread, Unknown):
                raise NeedsArgumentsError
            else:
                raise self.b.error(f"only a tuple can be spread with *, but this is {describe(spread)}")
        return items

    def _generated(self, element: ast.expr, clauses: list[ast.comprehension]) -> tuple[Any, ...]:
        """A generator expression is unrolled into a tuple."""
        if not clauses:
            return (self.evaluate(element),)
        clause, outer, found = clauses[0], self.names, list[Any]()
        items = builtins.TABLE["static_iter"].call(self.b, [self.evaluate(clause.iter)], {})
        if isinstance(items, Unknown):
            raise NeedsArgumentsError
        for item in items:
            self.names = dict(outer)
            self.assign(clause.target, item)
            if all(map(self._passes, clause.ifs)):
                found += self._generated(element, clauses[1:])
        self.names = outer
        return tuple(found)

    def _passes(self, test: ast.expr) -> bool:
        if isinstance(holds := self.condition(test), Unknown):
            raise NeedsArgumentsError
        if isinstance(holds, Value):
            raise self.b.error("the `if` of a generator must be a constant", "Write a for loop.")
        return holds

    def assign(self, target: ast.expr, item: Any) -> None:
        """Outside a function's body, only a generator assigns."""
        if not isinstance(target, ast.Name):
            raise self.b.error("here a generator's variable must be one name")
        self.names[target.id] = item

    def keys(self, node: ast.expr) -> list[Any]:
        def key(part: ast.expr) -> Any:
            if not isinstance(part, ast.Slice):
                return self.evaluate(part)
            bounds = (part.lower, part.upper, part.step)
            return SliceKey(*(None if bound is None else self.evaluate(bound) for bound in bounds))

        return [key(part) for part in (node.elts if isinstance(node, ast.Tuple) and node.elts else [node])]

    # Conditions

    def condition(self, node: ast.expr) -> bool | Value | Unknown:
        item = self.evaluate(node)
        with self.b.at(self.span(node)):
            return operators.truth(self.b, item)

    def _choose(self, condition: bool | Value | Unknown, then: Build, otherwise: Build) -> Any:
        if isinstance(condition, bool):
            return then() if condition else otherwise()
        if isinstance(condition, Unknown):
            if not condition.maybe_constant:
                then(), otherwise()
            return condition
        chosen = choose(self.b, condition, then, otherwise)
        if isinstance(chosen, Conflict):
            raise self.b.error(f"this is {chosen.first} on one path, and {chosen.second} on the other")
        return chosen

    def _short_circuit(self, is_and: bool, nodes: list[ast.expr]) -> Any:
        first = self.condition(nodes[0]) if self.b.semantics.has_boolean_logic else self.evaluate(nodes[0])
        if len(nodes) == 1:
            return first
        with self.b.at(self.span(nodes[0])):
            truth = operators.truth(self.b, first)
        arms: list[Build] = [
            partial(self._short_circuit, is_and, nodes[1:]),
            lambda: (not is_and) if truth is first else first,
        ]
        return self._choose(truth, *(arms if is_and else arms[::-1]))

    def _elementwise_logic(self, is_and: bool, nodes: list[ast.expr]) -> Any:
        result, name = None, "and" if is_and else "or"
        for node in nodes:
            item = self.evaluate(node)
            if isinstance(item, Unknown):
                return Unknown(maybe_constant=True)
            if isinstance(item, Value):
                result = item if result is None else self.b.apply(name, *map(self.b.truth, (result, item)))
            elif operators.truth(self.b, item) != is_and:
                return item
        return item if result is None else result

    def _chain(self, left: Any, tests: list[ast.cmpop], rights: list[ast.expr]) -> Any:
        right = self.evaluate(rights[0])
        result = operators.compare(self.b, tests[0], left, right)
        if len(tests) == 1:
            return result
        if isinstance(result, Value) and result.shape:
            if isinstance(self.b.semantics, Triton):
                raise self.b.error(
                    "Triton does not chain comparisons, and Python reads a < b & c < d as a < (b & c) < d",
                    "Put each comparison in parentheses, and join them with &: (a < b) & (c < d).",
                )
            return operators.apply(self.b, ast.BitAnd(), result, self._chain(right, tests[1:], rights[1:]))
        return self._choose(
            operators.truth(self.b, result), lambda: self._chain(right, tests[1:], rights[1:]), lambda: False
        )

    # Calls

    def _call(self, node: ast.Call) -> Any:
        callee = self.evaluate(node.func, called=True)
        takes_functions = isinstance(callee, Builtin) and callee.takes_functions
        evaluate = self._function_or_item if takes_functions else self.evaluate
        arguments = list(map(evaluate, node.args)) if takes_functions else self._sequence(node.args)
        if any(keyword.arg is None for keyword in node.keywords):
            raise self.b.error("kernels do not have ** arguments", "Name each argument.")
        keywords = {str(keyword.arg): evaluate(keyword.value) for keyword in node.keywords}
        if isinstance(callee, Unknown):
            return absorb([callee, *arguments])
        if isinstance(callee, ConstAnnotation) and len(arguments) == 1:
            # As in tl.constexpr(4).
            return arguments[0]
        if isinstance(callee, AnyFunction):
            return callee.call(self.compilation, arguments, keywords)
        if isinstance(callee, DType):
            if len(arguments) != 1 or keywords:
                raise self.b.error(f"{callee}() converts one value, as in {callee}(x)")
            if isinstance(callee, CompoundDType) and isinstance(arguments[0], Operand | Complex):
                return convert(self.b, arguments[0], callee)
            if callee.kind == "bool" and isinstance(arguments[0], Complex):
                arguments = [operators.truth(self.b, arguments[0])]
            if isinstance(arguments[0], str):
                arguments = [builtins.TABLE["float"].call(self.b, arguments, {})]
            converted = builtins.TABLE["astype"].call(self.b, [arguments[0], callee], {})
            # In cuTile, astype can leave a literal as it is. A dtype's own call never does.
            return self.b.value(converted) if isinstance(converted, int | float) else converted
        if (
            callee is builtins.TABLE["pow"]
            and [type(each) for each in arguments] == [int, int]
            and not keywords
        ):
            return operators.as_written(self.b, node, ast.Pow(), *arguments)
        if isinstance(callee, Builtin):
            ignored = _HINTS - callee.signature.parameters.keys()
            kept = {name: item for name, item in keywords.items() if name not in ignored}
            if "flush_to_zero" in ignored and keywords.get("flush_to_zero") is True:
                flush = partial(flushed_to_zero, self.b)
                return flush(callee.call(self.b, list(map(flush, arguments)), kept))
            return callee.call(self.b, arguments, kept)
        hint = "Leave the parentheses out." if isinstance(node.func, ast.Attribute) else ""
        raise self.b.error(f"{describe(callee)} cannot be called", hint)

    def _function_or_item(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Lambda):
            return Helper("this lambda", partial(self._call_lambda, node))
        item, compilation = self.evaluate(node), self.compilation
        if isinstance(item, AnyFunction):
            return Helper(str(item), lambda given: item.call(compilation, given, {}))
        return item

    def _call_lambda(self, node: ast.Lambda, given: list[Any]) -> Any:
        outer, parameters = self.names, [parameter.arg for parameter in node.args.args]
        if len(parameters) != len(given):
            raise CompileError(f"this lambda must take {len(given)} parameters", self.span(node))
        self.names = outer | dict(zip(parameters, given, strict=True))
        result, self.names = self.evaluate(node.body), outer
        return result

    def _f_string(self, pieces: list[ast.expr]) -> Text | Unknown:
        parts: list[str | Field] = []
        for piece in pieces:
            item = self.evaluate(piece.value if isinstance(piece, ast.FormattedValue) else piece)
            spec_node = piece.format_spec if isinstance(piece, ast.FormattedValue) else None
            spec = Text(()) if spec_node is None else self.evaluate(spec_node)
            if unknown_in((item, spec)):
                continue
            spec_parts = message_of(self.b, spec)
            if not all(isinstance(part, str) for part in spec_parts):
                raise self.b.error("the format inside an f-string must be a constant")
            parts.extend(message_of(self.b, item, "".join(map(str, spec_parts))))
        return Text(tuple(parts))


def _advice_on(conflict: Conflict, tile_prefix: str) -> str:
    if conflict.second == "nothing":
        return "Make it after the paths join, or use it before they do."
    advice = "Where paths join, only scalars may differ in type. Give it one type on all of them."
    if conflict.second.startswith("a tile") and not conflict.first.startswith("a tile"):
        advice += f"\nStart a sum of tiles from {tile_prefix}zeros(shape, dtype), and not from 0."
    return advice
