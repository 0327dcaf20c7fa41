"""Evaluates Python expressions to items, emitting ops for whatever is not known at compile time."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from playground.diagnostics import CompileError, Span
from playground.ir import fragments
from playground.ir.arrays import Slice
from playground.ir.builder import Builder
from playground.ir.flow import Conflict, Names, Unknown, absorb, choose, describe
from playground.ir.program import Track
from playground.ir.types import DType
from playground.ir.values import Field, Fragment, Value, View

from . import builtins, subscripts
from .builtins.arithmetic import operate
from .builtins.iteration import MOST_UNROLLED
from .builtins.printing import message_of
from .builtins.table import Builtin, flatten, hint_for_number, is_number, unknown_in
from .items import AnyFunction, BrokenFunction, Counted, Foreign, Helper, Module, Namespace, Text
from .lookup import MISSING, Dependencies, explain_unseen, resolve
from .parsing import span_of

MOST_STEPS = 200_000
MOST_ITEMS = 65_536

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "floor_div",
    ast.Mod: "floor_mod",
    ast.Pow: "pow",
    ast.LShift: "shl",
    ast.RShift: "shr",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.USub: "neg",
    ast.Invert: "not",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}

# cuTile's hints allow a quicker or rougher result. The exact one, with checks, always satisfies them.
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


@dataclass
class Compilation:
    """What all the inlined functions of one kernel share."""

    b: Builder
    track: Track
    dependencies: Dependencies
    inline: Callable[[Compilation, AnyFunction, list[Any], dict[str, Any]], Any]
    calls: list[AnyFunction] = field(default_factory=list)
    opt_outs: list[Span] = field(default_factory=list)
    # Is told of each Python expression with its item, and of each statement, when it has been built.
    observe: Callable[[Evaluator, ast.AST, Any], None] = lambda evaluator, node, item: None
    # Is told of each Rust constant, when it has been computed.
    observe_constant: Callable[[str, Span, Any], None] = lambda name, span, item: None
    # Builds a call of a Rust function, given where that is defined and the arguments by name.
    enter: Callable[[str, Span, list[tuple[str, Any]], Callable[[list[Any]], Any]], Any] = (
        lambda name, span, given, build: build([item for _, item in given])
    )
    # What the front end of another language keeps between its functions.
    notes: dict[object, Any] = field(default_factory=dict)
    steps: int = 0

    def count_steps(self, steps: int = 1) -> None:
        """Code that folds to constants emits no op, so the limit on those would never end it."""
        self.steps += steps
        if self.steps > MOST_STEPS:
            raise self.b.error(
                f"this kernel takes more than {MOST_STEPS:,} steps to compile",
                "Call helpers from a loop that is not unrolled, and pass large tables as arrays.",
            )


class Evaluator:
    def __init__(self, compilation: Compilation, module: Module, caller: Span | None = None) -> None:
        self.compilation = compilation
        self.b = compilation.b
        self.module = module
        self.caller = caller
        self.names: Names = {}
        self.local_names: frozenset[str] = frozenset()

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
            if isinstance(item, tuple | Text) and not isinstance(node, ast.Name):
                self._require_small(item)
            if isinstance(item, Builtin):
                self._require_track(item)
                item = item.call(self.b, [], {}) if item.is_property else item
            self.compilation.observe(self, node, item)
            return item
        finally:
            self.b.span = outer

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
            case ast.Constant(value=complex() | bytes() as value):
                raise self.b.error(
                    f"kernels do not have {'bytes' if isinstance(value, bytes) else 'complex numbers'}"
                )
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
                return self.operator(op, self.evaluate(left), self.evaluate(right))
            case ast.UnaryOp(op=op, operand=operand):
                return self._unary(op, self.evaluate(operand))
            case ast.BoolOp(op=op, values=values):
                return self._short_circuit(isinstance(op, ast.And), values)
            case ast.Compare(left=left, ops=operators, comparators=rights):
                return self._chain(self.evaluate(left), operators, rights)
            case ast.IfExp(test=test, body=then, orelse=otherwise):
                return self._choose(
                    self.condition(test), lambda: self.evaluate(then), lambda: self.evaluate(otherwise)
                )
            case ast.Call():
                return self._call(node)
            case ast.JoinedStr(values=pieces):
                return self._f_string(pieces)
            case ast.GeneratorExp(elt=element, generators=clauses):
                return self._generated(element, clauses)
        raise self.unsupported(node)

    # Names

    def _name(self, name: str, called: bool) -> Any:
        if name in self.names:
            item = self.names[name]
            if isinstance(item, Conflict):
                raise self.b.error(
                    f"{name} is {item.first} on one path to here, and {item.second} on another",
                    _advice_on(item),
                )
            return item
        if name in self.local_names and not (called and builtins.find(name)):
            raise self.b.error(
                f"{name} is used before it is assigned",
                f"Give {name} a value earlier, before any loop that changes it.",
            )
        item = resolve(self.module, name, self.compilation.dependencies, called)
        if item is MISSING:
            nearby = [*self.names, *self.module.names]
            raise self.b.error(*(explain_unseen(self.module, name) or builtins.explain_missing(name, nearby)))
        if isinstance(item, Foreign):
            raise self.b.error(*builtins.explain_missing(item.spelling, []))
        if isinstance(item, BrokenFunction):
            raise item.refusal(self.b.span)
        return item

    def _attribute(self, owner_node: ast.expr, name: str) -> Any:
        # `shared = 4` in the notebook must not hide `shared.array`, yet `HALF.astype(f16)` means HALF.
        group = builtins.find(owner_node.id) if isinstance(owner_node, ast.Name) else None
        in_group = isinstance(group, Namespace) and builtins.find(name, group) is not None
        owner = self.evaluate(owner_node, called=in_group and name not in builtins.MEMBERS[Value])
        if isinstance(owner, Namespace) and not owner.prefix and name in ("min", "max"):
            # Bare, max(t, 1) is elementwise, as in Python. In cuTile and NumPy the 1 is an axis.
            name = f"a{name}"
        return subscripts.attribute(self.b, owner, name)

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
            return Slice(*(None if bound is None else self.evaluate(bound) for bound in bounds))

        return [key(part) for part in (node.elts if isinstance(node, ast.Tuple) and node.elts else [node])]

    # Operators

    def operator(self, op: ast.AST, *operands: Any) -> Any:
        if isinstance(op, ast.MatMult):
            if any(isinstance(operand, Fragment) for operand in operands):
                raise self.b.error(
                    "fragments are not multiplied with @", "Write acc = fragment.mma(a, b, acc)."
                )
            if self.compilation.track == "simt":
                raise self.b.error(
                    "@ belongs to %%tile kernels, but this is a %%simt kernel",
                    "A thread adds up the products in a loop.",
                )
            return builtins.TABLE["matmul"].call(self.b, list(operands), {})
        if type(op) not in _OPERATORS:
            raise self.unsupported(op)
        name = _OPERATORS[type(op)]
        if any(isinstance(operand, Unknown) for operand in operands):
            return absorb(flatten(operands))
        if all(map(is_number, operands)):
            return operate(self.b, name, *operands)
        if any(isinstance(operand, Fragment) for operand in operands):
            return fragments.elementwise(self.b, operands, lambda items: self.operator(op, *items))
        match name, *operands:
            case "add", tuple(left), tuple(right):
                self._require_unrollable(len(left) + len(right))
                return left + right
            case ["mul", tuple(items), int(times)] | ["mul", int(times), tuple(items)]:
                self._require_unrollable(max(len(items), 1) * abs(times))
                return items * times
            case "eq" | "ne", left, right:
                equal = self._equal(left, right)
                return equal if name == "eq" else self._unary(ast.Not(), equal)
        wrong = next(operand for operand in operands if not is_number(operand))
        raise self.b.error(
            f"this operator needs numbers, but is given {describe(wrong)}", hint_for_number(self.b, wrong)
        )

    def _require_unrollable(self, length: int) -> None:
        if length > MOST_UNROLLED:
            raise self.b.error(
                f"+ and * make tuples of at most {MOST_UNROLLED:,} items", "Pass large tables as arrays."
            )

    def _equal(self, left: Any, right: Any) -> Any:
        if isinstance(left, tuple) and isinstance(right, tuple):
            equal: Any = len(left) == len(right)
            for pair in zip(left, right, strict=True) if equal else ():
                equal = self.operator(ast.BitAnd(), equal, self.operator(ast.Eq(), *pair))
            return equal
        if isinstance(left, View) or isinstance(right, View):
            raise self.b.error("whole arrays cannot be compared", "Compare their elements.")
        return type(left) is type(right) and bool(left == right)

    def _unary(self, op: ast.unaryop, operand: Any) -> Any:
        if isinstance(op, ast.UAdd):
            return self.operator(ast.Mult(), operand, 1)
        if isinstance(op, ast.Not):
            truth = self.truth(operand)
            return not truth if isinstance(truth, bool) else self.operator(ast.Invert(), truth)
        return self.operator(op, operand)

    def condition(self, node: ast.expr) -> bool | Value | Unknown:
        item = self.evaluate(node)
        with self.b.at(self.span(node)):
            return self.truth(item)

    def truth(self, item: Any) -> bool | Value | Unknown:
        if isinstance(item, Unknown):
            return absorb([item])
        if isinstance(item, Value) and item.shape:
            raise self.b.error(
                f"a condition must be one value, but this is {describe(item)}",
                "Choose for each element with where(condition, x, y), and combine masks with &, | and ~.",
            )
        if isinstance(item, Value):
            return self.b.truth(item) if item.constant is None else bool(item.constant)
        if item is None or isinstance(item, bool | int | float | str | tuple):
            return bool(item)
        raise self.b.error(f"{describe(item)} is neither true nor false")

    def _choose(
        self, condition: bool | Value | Unknown, then: Callable[[], Any], otherwise: Callable[[], Any]
    ) -> Any:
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
        first = self.evaluate(nodes[0])
        if len(nodes) == 1:
            return first
        with self.b.at(self.span(nodes[0])):
            truth = self.truth(first)
        arms = [
            lambda: self._short_circuit(is_and, nodes[1:]),
            lambda: (not is_and) if truth is first else first,
        ]
        return self._choose(truth, *(arms if is_and else arms[::-1]))

    def _chain(self, left: Any, operators: list[ast.cmpop], rights: list[ast.expr]) -> Any:
        right = self.evaluate(rights[0])
        result = self._compare(operators[0], left, right)
        if len(operators) == 1:
            return result
        if isinstance(result, Value) and result.shape:
            return self.operator(ast.BitAnd(), result, self._chain(right, operators[1:], rights[1:]))
        return self._choose(
            self.truth(result), lambda: self._chain(right, operators[1:], rights[1:]), lambda: False
        )

    def _compare(self, op: ast.cmpop, left: Any, right: Any) -> Any:
        if not isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn):
            return self.operator(op, left, right)
        if unknown_in((left, right)):
            return Unknown(maybe_constant=True)
        if isinstance(op, ast.Is | ast.IsNot):
            if is_number(left) and is_number(right) and Value in (type(left), type(right)):
                raise self.b.error("`is` cannot compare run-time values", "Use == instead.")
            return (left is right) == isinstance(op, ast.Is)
        found = self._contains(right, left)
        return found if isinstance(op, ast.In) else self.operator(ast.Invert(), found)

    def _contains(self, sequence: Any, item: Any) -> Any:
        apply, is_integer = self.operator, is_number(item) and self.b.value(item).dtype.is_integer
        if is_integer and isinstance(sequence, Counted) and sequence.is_range and sequence.step == 1:
            from_start = apply(ast.LtE(), sequence.start, item)
            return apply(ast.BitAnd(), from_start, apply(ast.Lt(), item, sequence.stop))
        if not isinstance(sequence, tuple):
            raise self.b.error(
                f"`in` cannot look for {describe(item)} in {describe(sequence)}",
                "It looks in a tuple, or for an integer in range(start, stop).",
            )
        found: Any = False
        for candidate in sequence:
            found = apply(ast.BitOr(), found, apply(ast.Eq(), item, candidate))
        return found

    # Calls

    def _call(self, node: ast.Call) -> Any:
        callee = self.evaluate(node.func, called=True)
        arguments = self._sequence(node.args)
        if any(keyword.arg is None for keyword in node.keywords):
            raise self.b.error("kernels do not have ** arguments", "Name each argument.")
        keywords = {str(keyword.arg): self.evaluate(keyword.value) for keyword in node.keywords}
        if isinstance(callee, Unknown):
            return Unknown()
        if isinstance(callee, AnyFunction):
            return self.compilation.inline(self.compilation, callee, arguments, keywords)
        if isinstance(callee, DType):
            if len(arguments) != 1 or keywords:
                raise self.b.error(f"{callee}() converts one value, as in {callee}(x)")
            if isinstance(arguments[0], str):
                arguments = [builtins.TABLE["float"].call(self.b, arguments, {})]
            return builtins.TABLE["astype"].call(self.b, [arguments[0], callee], {})
        if isinstance(callee, Builtin):
            ignored = _HINTS - callee.signature.parameters.keys()
            named = {k: self._for_builtin(v) for k, v in keywords.items() if k not in ignored}
            return callee.call(self.b, list(map(self._for_builtin, arguments)), named)
        is_attribute = isinstance(node.func, ast.Attribute)
        raise self.b.error(
            f"{describe(callee)} cannot be called", "Leave the parentheses out." * is_attribute
        )

    def _for_builtin(self, item: Any) -> Any:
        if not isinstance(item, AnyFunction):
            return item
        return Helper(item, lambda given: self.compilation.inline(self.compilation, item, given, {}))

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


def _advice_on(conflict: Conflict) -> str:
    if conflict.second == "nothing":
        return "Make it after the paths meet, or use it before they do."
    advice = "Where paths meet, only scalars may differ in type. Give it one type on all of them."
    is_sum = conflict.second.startswith("a tile") and not conflict.first.startswith("a tile")
    return advice + "\nStart a sum of tiles from zeros(shape, dtype), and not from 0." * is_sum


class NeedsArgumentsError(Exception):
    """Checking cannot go further until the kernel's arguments are known."""
