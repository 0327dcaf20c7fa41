"""What the printers of all languages share: the module being written, and the walk over one function."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import ClassVar, Generic, Self, TypeVar

from playground.diagnostics import CompileError
from playground.frontend.core.functions import AnyFunction
from playground.ir import ops
from playground.ir.signature import ConstFacts
from playground.ir.values import Address, Value, View
from playground.ir.walk import defined, regions, view_of, walk

from ..subject import Language, Output, Passed
from .generics import Generics
from .jumps import leaves_if, use_returns, without_far_jumps
from .nesting import Nesting
from .nodes import CallRoutine, Conditional, FramedSpan, LoadPart, NamedNumber, Routine, Term, refusal
from .recording import RecordedKernel
from .storage import SlotAllocation, VariableSlot
from .text import INDENT, OPPOSITES, Comments, Rank, Snippet, comments_at, numbered, wrapped

# Separates a line from the reason why it is unsafe.
OPT_OUT = "\0"
_OWN_NAME = "\1"

# What a function may need from its caller: a value, an array by its address, a length of one, or a symbol.
Input = Value | NamedNumber


class ModuleText:
    """The module being written."""

    # The name of the target, for people.
    dialect: ClassVar[str]

    def __init__(
        self, recording: RecordedKernel, generics: Generics, body: ops.Region, reserved: Iterable[str]
    ) -> None:
        self.recording, self.generics = recording, generics
        self.program, self.symbols = recording.program, recording.symbols
        self.lengths = {
            length: (view, axis)
            for view in self.program.arrays.values()
            for axis, length in enumerate(view.shape)
            if length.constant is None
        }
        self.reserved = set(reserved)
        self.all_ops = list(walk(body))
        locals_ = {value.name for op in self.all_ops for value in defined(op)}
        self.local_names = locals_ | self.program.parameters.keys()
        self.global_names: dict[object, str] = {}
        self.entry = self.global_name(recording.kernel, recording.kernel.name, may_be_local=True)
        for candidate, symbol in generics.items():
            # A parameter keeps its name, by which it is passed.
            self.global_name(symbol, symbol.name if candidate.axis is None else symbol.name.upper())
        # The text of each helper, callees first.
        self.helpers: dict[str, list[str]] = {}
        self.functions: dict[AnyFunction, None] = {}
        self.note = recording.note

    def legal(self, name: str) -> str:
        name = re.sub(r"\W+", "_", name).strip("_") if not name.isidentifier() or name == "_" else name
        return f"{name}_" if name in self.reserved else name or "unused"

    def global_name(self, key: object, wanted: str, may_be_local: bool = False) -> str:
        if key not in self.global_names:
            taken = {*self.global_names.values(), *(() if may_be_local else self.local_names)}
            names = numbered(self.legal(wanted))
            self.global_names[key] = next(name for name in names if name not in taken)
        return self.global_names[key]

    def helper(self, routine: Routine, lines: list[str]) -> str:
        """Calls whose bodies print as the same text share one function."""
        name = self.global_name((routine.frame.name, *lines), routine.frame.name)
        self.helpers[name] = [line.replace(_OWN_NAME, name) for line in lines]
        return name

    def declarations(
        self, symbols: Iterable[NamedNumber], mark: str, declare: Callable[[NamedNumber], str]
    ) -> list[str]:
        """Of constants, in the cell's order and with their comments."""
        lines = []
        for symbol in sorted(symbols, key=lambda symbol: symbol.place.line if symbol.place else math.inf):
            comments = comments_at(symbol.place) if symbol.place else []
            lines += [*(f"{mark} {comment}" for comment in comments), declare(symbol)]
        return lines

    def output(self, lines: list[str], language: Language, arguments: Mapping[str, Passed]) -> Output:
        subject, source, opt_outs = self.recording.subject, list[str](), {}
        for line in lines:
            text, _, reason = line.replace(_OWN_NAME, self.entry).partition(OPT_OUT)
            if reason:
                opt_outs[len(source) + 1] = reason
            source += wrapped(text.rstrip(), may_break=language == "rust")
        open_names = {
            name for candidate in self.generics for name in candidate.parameters if candidate.axis is None
        }
        for name, facts in subject.facts.items():
            if isinstance(facts, ConstFacts) and name not in open_names | subject.defaulted:
                shown = facts.value.name if isinstance(facts.value, AnyFunction) else facts.text
                self.note(f"It is written for {name} = {shown}, which is no longer a parameter.")
        functions = (*(f for f in self.functions if f is not subject.function), subject.function)
        return Output(
            "\n".join(source) + "\n",
            language,
            self.dialect,
            self.entry,
            arguments,
            opt_outs,
            tuple(self.recording.notes),
            functions,
        )

    def root(self, address: Value) -> View:
        return next(view for view in self.program.arrays.values() if view.base is address)

    def open_constants(self) -> dict[str, NamedNumber]:
        """The `Const` parameters that stay parameters, by their names in the original."""
        return {c.parameters[0]: symbol for c, symbol in self.generics.items() if c.axis is None}


_Unit = TypeVar("_Unit", bound=ModuleText)


class FunctionWriter(ABC, Generic[_Unit]):
    """Prints one function."""

    comment_mark: ClassVar[str]
    has_choice: ClassVar[bool] = True
    # How many ops one expression may hold.
    most_nested: ClassVar[int] = 16
    own_name = _OWN_NAME

    def __init__(self, unit: _Unit, routine: Routine) -> None:
        self.unit, self.routine = unit, routine
        self.is_kernel = routine.frame.parent is None
        # A length that a helper is given is a number like any other there.
        self.lengths = {length: of for length, of in unit.lengths.items() if length not in routine.parameters}
        self.prepare()
        self.nesting = Nesting(routine, self)
        self.storage = SlotAllocation(routine, self.nesting)
        self.slots, self.nested = self.storage.slots, self.nesting.nested
        arrays = [view.base for view in unit.program.arrays.values()] + unit.recording.b.declared
        self._array_names: dict[Value, str] = {}
        # A helper's own parameters choose first.
        for address in sorted(arrays, key=lambda address: address not in routine.names):
            self._array_names[address] = self.fresh(routine.name_of(address), unique=False)
        passed = {
            unit.legal(name)
            for name, item in routine.frame.arguments.items()
            if isinstance(item, NamedNumber)
        }
        self.storage.name(unit.legal, self._suggestion, {*self._array_names.values(), *self.taken(), *passed})
        self.comments = Comments(routine.frame)
        if routine.frame.function is not None:
            unit.functions[routine.frame.function] = None
        self.inputs: dict[Input, None] = dict.fromkeys(routine.parameters)
        # For the kernel: what each of its parameters is given.
        self.passed: dict[str, Passed] = {}
        self.lines: list[str] = []
        # Why the statement that is being printed is unsafe.
        self.hazards: list[str] = []
        self._depth = 1

    def prepare(self) -> None:
        """Replaces the jumps that the language lacks."""
        use_returns(self.routine)
        self.routine.body = without_far_jumps(self.routine.body)

    @abstractmethod
    def value(self, value: Value) -> Snippet: ...

    @abstractmethod
    def expression(self, op: ops.Op) -> Snippet: ...

    @abstractmethod
    def logical_not(self, code: Snippet) -> Snippet: ...

    @abstractmethod
    def statement(self, op: ops.Op) -> None: ...

    @abstractmethod
    def text(self) -> list[str]:
        """The whole function."""

    @abstractmethod
    def argument(self, key: Input, callee: Self) -> str: ...

    def unknown(self, op: ops.Op) -> CompileError:
        """The error for an op that this writer has no case for."""
        if isinstance(op, ops.CallCpp):
            return refusal(self.unit.dialect, f"way to call the C++ function {op.callee.name}", op.span)
        name = op.name if isinstance(op, ops.Elementwise) else type(op).__name__
        return refusal(self.unit.dialect, f"spelling for the operation {name}", op.span)

    def may_nest(self, op: ops.Op, user: ops.Op) -> bool:
        return True

    def is_free(self, op: ops.Op) -> bool:
        """Whether an op without a name is so short and cheap that it is written again at each use."""
        return isinstance(op, ops.Special) and not self.routine.name_of(op.result)

    def taken(self) -> set[str]:
        """The names that a local may not have."""
        return {name for key, name in self.unit.global_names.items() if key is not self.unit.recording.kernel}

    def fresh(self, wanted: str, unique: bool = True) -> str:
        """A local name that nothing else in the function has."""
        taken = {*self._array_names.values(), *self.taken()}
        if unique:
            taken |= {slot.name for slot in self.slots.values()}
        return next(name for name in numbered(self.unit.legal(wanted)) if name not in taken)

    def array(self, address: Value) -> str:
        """The name of an array, or of a variable that points to one."""
        if not isinstance(address, Address):
            return self.slots[address].name
        self.inputs[address] = None
        return self._array_names[address]

    def length_parameter(self, length: Value) -> str:
        """The length of an array that does not know its own shape, as a parameter beside it."""
        view, axis = self.lengths[length]
        part = {(1, 0): "len", (2, 0): "rows", (2, 1): "cols"}.get((view.rank, axis), f"dim{axis}")
        self.inputs[length] = None
        return self.fresh(f"{self._array_names[view.base]}_{part}")

    def visible(self, term: Term) -> Term:
        """If a helper stays inlined, its parameters are replaced by what the caller wrote."""
        while isinstance(term, NamedNumber) and term.frame not in (None, self.routine.frame):
            term = term.value if term.given is None else term.given
        return term

    def piece_like(self, op: LoadPart) -> View | None:
        """An output whose own piece lies where this tile does."""
        makers = [self.unit.recording.b.makers.get(index) for index in op.at or ()]
        names = [
            maker.name if isinstance(maker, ops.Special) and maker.result in self.nested else ""
            for maker in makers
        ]
        if names != [f"blockIdx.{axis}" for axis in "xyz"[: len(names)]]:
            return None
        return next(
            (v for v in self.unit.program.arrays.values() if v.buffers[0].piece == op.result.shape), None
        )

    def ordered_inputs(self) -> list[Input]:
        """In the order of the helper's own parameters."""
        names = list(self.routine.frame.arguments)

        def position(key: Input) -> int:
            owner = self.lengths[key][0].base if key in self.lengths else key
            name = owner.name if isinstance(owner, NamedNumber) else self.routine.name_of(owner)
            return next(
                (at for at, n in enumerate(names) if re.fullmatch(rf"{n}(_offset|_shape)?\d*", name)),
                len(names),
            )

        return sorted(self.inputs, key=position)

    def kernel_inputs(self) -> Iterator[tuple[Value, Passed]]:
        """The parameters of the original, and then the lengths that the kernel's arrays cannot tell."""
        for name, given in self.unit.program.parameters.items():
            if isinstance(given, View):
                yield given.base, Passed(name, "same" if given.buffers[0].piece else "whole")
            else:
                yield given, Passed(name)
        for length, (view, axis) in self.lengths.items():
            if length in self.inputs:
                yield length, Passed(view.name, "extent", axis)

    def loop_variable(self, op: ops.For) -> str:
        return self.slots[op.index].name if len(self.slots[op.index].mentions) > 1 else "_"

    def callee(self, op: CallRoutine) -> tuple[str, Self]:
        writer = type(self)(self.unit, op.routine)
        return self.unit.helper(op.routine, writer.text()), writer

    # Lines

    def emit(self, text: str) -> None:
        reason = "\n".join(dict.fromkeys(self.hazards))
        self.lines.append(INDENT * self._depth + text + (OPT_OUT + reason if reason else ""))
        self.hazards = []

    @contextmanager
    def indented(self) -> Iterator[None]:
        self._depth += 1
        yield
        self._depth -= 1

    def region(self, region: ops.Region) -> None:
        for op in region:
            self.comments_before(op)
            self.statement(op)

    def comments_before(self, op: ops.Op) -> None:
        if not (isinstance(op.span, FramedSpan) and op.span.frame is self.routine.frame):
            return
        # A statement starts with the first of its parts, of which some may have been written far earlier.
        parts = [op] if regions(op) else self.nesting.tree(op)
        line = min(part.span.line for part in parts if part is op or not self.is_free(part))
        is_first = not self.lines or self.lines[-1].partition(OPT_OUT)[0].endswith(("{", ":"))
        for comment in self.comments.before(line):
            if comment:
                self.emit(f"{self.comment_mark} {comment}")
            elif not is_first and self.lines and self.lines[-1].strip():
                self.lines.append("")

    def updates(self, statement: ops.Op, maker: ops.Elementwise, code: Snippet) -> bool:
        """Whether an assignment of `code` can be written with `+=` or its like."""
        slot = self.slots[defined(statement)[0]]
        is_operator = code.rank in (Rank.SUM, Rank.PRODUCT, Rank.BITS) and code.text.startswith(
            f"{slot.name} "
        )
        return is_operator and self.slots.get(maker.operands[0]) is slot

    # Conditions

    def while_test(self, loop: ops.Loop) -> tuple[Value, bool] | None:
        """The condition at a loop's head, and the value for which the loop goes on."""
        match loop.body:
            case [ops.If(condition) as test, *_] if (leaves := leaves_if(test, loop)) is not None:
                return condition, not leaves
        return None

    def negation(self, condition: Value) -> Snippet:
        """Without a `not`, where the condition has an opposite."""
        op = self.nested.get(condition)
        if isinstance(op, ops.Elementwise) and op.name == "not":
            return self.value(op.operands[0])
        if isinstance(op, ops.Elementwise) and op.name in OPPOSITES and not op.operands[0].dtype.is_float:
            return self.expression(replace(op, name=OPPOSITES[op.name]))
        return self.logical_not(self.value(condition))

    def test(self, condition: Value, holds: bool) -> Snippet:
        return self.value(condition) if holds else self.negation(condition)

    def may_short_circuit(self, op: ops.Elementwise) -> bool:
        is_logic = op.name in ("and", "or") and op.result.dtype.kind == "bool" and not op.result.shape
        return is_logic and all(isinstance(part, ops.Pure) for part in self.nesting.tree(op))

    @staticmethod
    def as_logic(condition: Value, then: Value, otherwise: Value) -> tuple[str, Value] | None:
        """A choice that is an `and` or an `or`, and its second operand."""
        if otherwise.constant is False or (otherwise is condition and then.dtype.kind == "bool"):
            return "and", then
        return ("or", otherwise) if then.constant is True else None

    def _suggestion(self, slot: VariableSlot) -> str:
        """A name for what the user did not name."""
        value, op = slot.values[0], slot.maker
        if isinstance(op, ops.For):
            return "index"
        view = op.view if isinstance(op, LoadPart) else op and view_of(op)
        if isinstance(view, View):
            return f"{self.routine.name_of(view.base) or 'array'}_{'tile' if value.shape else 'value'}"
        if isinstance(op, CallRoutine):
            return f"{op.routine.frame.name}_result"
        if isinstance(op, ops.Iota):
            return "indices"
        leaves = [] if op is None else list(self.nesting.leaves(op))
        arrays = [self.lengths[leaf][0].base if leaf in self.lengths else leaf for leaf in leaves]
        stems = {self._array_names[leaf] for leaf in arrays if leaf in self._array_names}
        stems = stems or {self.slots[leaf].name for leaf in leaves if leaf in self.slots}
        stem = stems.pop() if len(stems) == 1 and len(next(iter(stems))) < 16 else ""
        stem = re.sub(r"(_+([iuf]\d+|bf16))*_*$", "", stem)
        if isinstance(op, ops.Reduce):
            return f"{stem or 'tile'}_{ {'add': 'sum', 'mul': 'product'}.get(op.combine, op.combine) }"
        if isinstance(op, ops.Elementwise) and op.name in ("cast", "bitcast", "truncate"):
            return f"{stem or 'result'}_{value.dtype}"
        if value.dtype.kind == "bool":
            return "mask" if value.shape else "condition"
        return "chosen" if isinstance(op, Conditional | ops.Assign) else "tile" if value.shape else "value"
