"""Rust's statements, functions and constants, which both dialects share."""

from __future__ import annotations

import math
import re
from abc import abstractmethod
from collections.abc import Iterable
from typing import ClassVar, Self, TypeVar

from playground.frontend.rust.types import SCALARS
from playground.frontend.rust.values import MEMORY_ORDERS
from playground.ir import ops
from playground.ir.values import Address, Value, constant
from playground.ir.walk import defined

from ..decompile.generics import Generics
from ..decompile.nodes import CallRoutine, Formula, NamedNumber, ReturnValues, Routine, Term
from ..decompile.recording import RecordedKernel
from ..decompile.storage import VariableSlot, copied
from ..decompile.text import INDENT, OPERATORS, Rank, Snippet, binary, call, digits, one_or_tuple, words
from ..decompile.writer import FunctionWriter, Input, ModuleText
from ..subject import Passed

_KEYWORDS = words(
    "abstract as async await become box break const continue crate do dyn else enum extern false "
    "final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self "
    "Self static struct super trait true try type typeof unsafe unsized use virtual where while yield "
    "Some None Ok Err"
)
# The two kinds of division are written alike, where the rules have left one.
RUST_OPERATORS = (
    OPERATORS
    | dict.fromkeys(("floor_div", "trunc_div"), ("/", Rank.PRODUCT))
    | dict.fromkeys(("floor_mod", "trunc_mod"), ("%", Rank.PRODUCT))
)
# Rust's name for each of the IR's memory orderings.
ORDERINGS = {order: name for name, order in MEMORY_ORDERS.items()}


def number_in(number: float, kind: str) -> Snippet:
    if kind == "bool":
        return Snippet("true" if number else "false")
    if not math.isfinite(number):
        return Snippet(
            f"{kind}::{'NAN' if math.isnan(number) else 'INFINITY' if number > 0 else 'NEG_INFINITY'}"
        )
    return digits(number, SCALARS[kind])


def logic(name: str, left: Snippet, right: Snippet) -> Snippet:
    return binary(left, "&&", right, Rank.AND) if name == "and" else binary(left, "||", right, Rank.OR)


class RustUnit(ModuleText):
    def __init__(
        self, recording: RecordedKernel, generics: Generics, body: ops.Region, reserved: Iterable[str]
    ) -> None:
        super().__init__(recording, generics, body, (*_KEYWORDS, "kernels", *reserved))
        # Of each symbol that has been written, which takes the type of its first use.
        self.symbol_types: dict[NamedNumber, str] = {}
        self.result_types: dict[Routine, list[str]] = {}

    def _constant(self, symbol: NamedNumber) -> str:
        kind = self.symbol_types[symbol]
        return f"const {self.global_names[symbol]}: {kind} = {number_in(symbol.value, kind)};"

    def module(self, attribute: str, use: str, kernel: list[str]) -> list[str]:
        declared = [symbol for symbol in self.symbol_types if not (symbol.is_generic or symbol.frame)]
        parts = [self.declarations(declared, "//", self._constant), *self.helpers.values(), kernel]
        inner = [use, *(line for part in parts if part for line in ("", *part))]
        return [attribute, "mod kernels {", *(INDENT + line if line else "" for line in inner), "}"]


_Unit = TypeVar("_Unit", bound=RustUnit)


class RustWriter(FunctionWriter[_Unit]):
    comment_mark = "//"
    # The type of a length or a generic that the kernel is given.
    size_type: ClassVar[str]

    @abstractmethod
    def value(self, value: Value, kind: str = "") -> Snippet:
        """As the type `kind`, if one is given."""

    @abstractmethod
    def expression(self, op: ops.Op, kind: str = "") -> Snippet: ...

    @abstractmethod
    def effect(self, op: ops.Op) -> None:
        """A statement that gives no value."""

    @abstractmethod
    def type_of(self, value: Value) -> str: ...

    @abstractmethod
    def steps(self, op: ops.For) -> str: ...

    @abstractmethod
    def array_parameter(self, address: Value) -> str: ...

    def is_annotated(self, op: ops.Op) -> bool:
        return True

    # Constants

    def symbol(self, symbol: NamedNumber, kind: str) -> tuple[str, str]:
        """Its name and its type, which is `kind` unless it has one already."""
        if symbol.is_generic or symbol.frame is not None:
            self.inputs[symbol] = None
        kind = self.unit.symbol_types.setdefault(symbol, kind)
        if symbol.frame is not None:
            return self.unit.legal(symbol.name), kind
        return self.unit.global_name(symbol, symbol.name.upper()), kind

    def formula(self, formula: Formula, kind: str) -> Snippet:
        left, right = (self.term(operand, kind) for operand in formula.operands)
        if isinstance(formula.operands[0], int) and formula.name in ("shl", "shr"):
            left = Snippet(f"{left}{kind}")
        if formula.name in ("min", "max"):
            return self.extreme(formula.name, left, right, kind)
        symbol, rank = RUST_OPERATORS[formula.name]
        return binary(left, symbol, right, rank)

    @abstractmethod
    def extreme(self, name: str, left: Snippet, right: Snippet, kind: str) -> Snippet:
        """A `min` or a `max`."""

    @abstractmethod
    def term(self, term: Term, kind: str) -> Snippet: ...

    # Statements

    def statement(self, op: ops.Op) -> None:
        match op:
            case ops.If():
                self._declare_before(op)
                self.branch(op, "")
            case ops.For(body=body):
                self._declare_before(op)
                self.block(f"for {self.loop_variable(op)} in {self.guarded(self.steps(op))}", body)
            case ops.Loop(_, body):
                self._declare_before(op)
                test = self.while_test(op)
                self.block(f"while {self.condition(*test)}" if test else "loop", body[bool(test) :])
            case ops.Break() | ops.Continue() | ops.Return():
                self.emit(f"{type(op).__name__.lower()};")
            case ReturnValues(values):
                parts = [
                    self.value(v, self.type_of(r)) for v, r in zip(values, self.routine.results, strict=True)
                ]
                result = self.guarded(one_or_tuple(parts)) if parts else ""
                self.emit(result if op is self.storage.statements[-1] else f"return {result}".rstrip() + ";")
            case _ if defined(op):
                self._definition(op)
            case CallRoutine():
                self.simple(str(self.expression(op)))
            case _:
                self.effect(op)

    def guarded(self, text: str) -> str:
        return f"unsafe {{ {text} }}" if self.hazards else text

    def simple(self, text: str) -> None:
        self.emit(f"{self.guarded(text)};")

    def block(self, head: str, body: ops.Region) -> None:
        self.emit(f"{head} {{")
        with self.indented():
            self.region(body)
        self.emit("}")

    def branch(self, op: ops.If, before: str) -> None:
        then, otherwise = (op.then, op.otherwise) if op.then else (op.otherwise, [])
        self.block(f"{before}if {self.condition(op.condition, bool(op.then))}", then)
        if not otherwise:
            return
        self.lines.pop()
        match otherwise:
            case [ops.If() as inner] if not self.storage.declared_at[inner]:
                self.branch(inner, "} else ")
            case _:
                self.block("} else", otherwise)

    def condition(self, value: Value, holds: bool) -> str:
        return self.guarded(str(self.test(value, holds)))

    def logical_not(self, code: Snippet) -> Snippet:
        return Snippet(f"!{code.at(Rank.UNARY)}", Rank.UNARY)

    def _declare_before(self, op: ops.Op) -> None:
        hazards, self.hazards = self.hazards, []
        for slot in self.storage.declared_at[op]:
            self.declare(slot)
        self.hazards = hazards

    def declare(self, slot: VariableSlot) -> None:
        """For a variable that a branch or a loop assigns first."""
        value = slot.values[0]
        self.emit(f"let mut {slot.name}: {self.type_of(value)} = {self.zero(value)};")

    def _definition(self, op: ops.Op) -> None:
        results = defined(op)
        slots, kinds = [self.slots[value] for value in results], [self.type_of(value) for value in results]
        if isinstance(op, ops.Declare):
            code = self.zero(op.variable)
        elif (source := copied(op)) is not None:
            code = (self.initial if slots[0].first is op else self.value)(source, kinds[0])
        else:
            code = self.expression(op, kinds[0] if len(kinds) == 1 else "")
        if len(results) == 1 and not self.nesting.uses[results[0]] and len(slots[0].values) == 1:
            self.simple(str(code))
            return
        names = [f"mut {slot.name}" if slot.assignments > 1 else slot.name for slot in slots]
        if len(results) > 1:
            self._unpack(op, slots, names, code)
        elif slots[0].first is op:
            declared = f"{names[0]}: {kinds[0]}" if self.is_annotated(op) else names[0]
            self.emit(f"let {declared} = {self.guarded(str(code))};")
        else:
            self.assignment(slots[0].name, op, code)

    def zero(self, variable: Value) -> Snippet:
        return self.initial(constant(0, variable.dtype, variable.shape), self.type_of(variable))

    def initial(self, value: Value, kind: str) -> Snippet:
        """What a `let` starts with."""
        return self.value(value, kind)

    def _unpack(self, op: ops.Op, slots: list[VariableSlot], names: list[str], code: Snippet) -> None:
        fresh = [
            name if slot.first is op else self.fresh(f"new_{slot.name}")
            for name, slot in zip(names, slots, strict=True)
        ]
        self.emit(f"let {call('', *fresh)} = {self.guarded(str(code))};")
        assert isinstance(op, CallRoutine)
        for name, slot, kind in zip(fresh, slots, self.unit.result_types[op.routine], strict=True):
            conversion = self.received(slot.values[0], kind)
            if slot.first is not op:
                self.emit(f"{slot.name} = {name}{conversion};")
            elif conversion:
                self.emit(f"let {name} = {slot.name}{conversion};")

    def received(self, result: Value, kind: str) -> str:
        """What follows a helper's result of the type `kind`, to give it the type that the caller uses."""
        return f" as {self.type_of(result)}" if kind != self.type_of(result) else ""

    def assignment(self, name: str, op: ops.Op, code: Snippet) -> None:
        self.emit(f"{name} = {self.guarded(str(code))};")

    # Functions

    def call(self, op: CallRoutine) -> Snippet:
        name, callee = self.callee(op)
        self.unit.result_types[op.routine] = [callee.type_of(value) for value in op.routine.results]
        inputs = callee.ordered_inputs()
        generics = [
            self.symbol(key, "")[0] for key in inputs if isinstance(key, NamedNumber) and key.is_generic
        ]
        if not callee.infers(generics):
            name += f"::<{', '.join(generics)}>"
        return call(name, *(self.argument(key, callee) for key in callee.passed_inputs()))

    def infers(self, generics: list[str]) -> bool:
        types = " ".join(self.type_of(value) for value in self.routine.parameters)
        return all(re.search(rf"\b{name}\b", types) for name in generics)

    def argument(self, key: Input, callee: Self) -> str:
        if isinstance(key, NamedNumber):
            return str(self.term(key.value if key.given is None else key.given, self.unit.symbol_types[key]))
        return str(self.value(key, callee.type_of(key)))

    def parameter(self, key: Input) -> str:
        if isinstance(key, NamedNumber):
            return "{}: {}".format(*self.symbol(key, ""))
        if key in self.lengths:
            return f"{self.length_parameter(key)}: {self.size_type}"
        if isinstance(key, Address):
            return self.array_parameter(key)
        slot = self.slots[key]
        name = f"mut {slot.name}" if slot.assignments else slot.name
        return f"{name}: {self.type_of(key)}"

    def passed_inputs(self) -> list[Input]:
        """A helper's inputs, apart from its generics."""
        return [key for key in self.ordered_inputs() if not (isinstance(key, NamedNumber) and key.is_generic)]

    def helper(self, attributes: list[str]) -> list[str]:
        self.region(self.storage.statements)
        return self.function(attributes, "", [*map(self.parameter, self.passed_inputs())])

    def kernel_parameters(self) -> list[str]:
        """Also fills in `passed`."""
        declarations = []
        for key, passed in self.kernel_inputs():
            declarations.append(self.parameter(key))
            self.passed[self.length_parameter(key) if key in self.lengths else self.array(key)] = passed
        for name, symbol in self.unit.open_constants().items():
            self.passed[self.symbol(symbol, self.size_type)[0]] = Passed(name)
        return declarations

    def function(self, attributes: list[str], qualifier: str, parameters: list[str]) -> list[str]:
        kinds = [self.type_of(value) for value in self.routine.results]
        result = f" -> {one_or_tuple(kinds)}" if kinds else ""
        open_symbols = [s for s in self.unit.generics.values() if self.is_kernel or s in self.inputs]
        generics = ", ".join(
            f"const {self.unit.global_names[s]}: {self.unit.symbol_types[s]}" for s in open_symbols
        )
        name = f"{self.own_name}<{generics}>" if generics else self.own_name
        head = f"{qualifier}fn {call(name, *parameters)}{result} {{"
        summary = [f"/// {line}".rstrip() for line in self.comments.summary]
        return [*summary, *attributes, head, *self.lines, "}"]


def quoted(text: str) -> str:
    escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t"}
    return '"' + "".join(escapes.get(c, c if c.isprintable() else f"\\u{{{ord(c):x}}}") for c in text) + '"'
