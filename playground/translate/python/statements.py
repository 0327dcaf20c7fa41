"""Python's statements, functions and arithmetic, which both tracks share."""

from __future__ import annotations

import keyword
import math
from abc import abstractmethod
from dataclasses import replace
from itertools import groupby
from typing import Self

from playground.frontend.core import builtins
from playground.ir import ops
from playground.ir.elementwise import TABLE
from playground.ir.types import DTYPES, Buffer, DType, Number, boolean, f32, i32, is_power_of_two
from playground.ir.values import Address, Field, Message, Value, View, constant
from playground.ir.walk import defined, opt_out_of, view_of

from ..decompile.generics import Generics
from ..decompile.nodes import (
    CallRoutine,
    Conditional,
    Formula,
    NamedNumber,
    ReturnValues,
    StorePart,
    Term,
    used,
)
from ..decompile.ranges import AssumedRanges
from ..decompile.recording import RecordedKernel
from ..decompile.storage import copied
from ..decompile.text import INDENT, OPERATORS, Rank, Snippet, binary, call, digits, one_or_tuple, words
from ..decompile.writer import FunctionWriter, Input, ModuleText
from ..subject import Passed

_OPERATORS = OPERATORS | {"floor_div": ("//", Rank.PRODUCT), "floor_mod": ("%", Rank.PRODUCT)}
_PROMOTING = words("add sub mul floor_div floor_mod lt le gt ge eq ne")
_FUNCTIONS = {"trunc_mod": "fmod", "min": "minimum", "max": "maximum"}
# The flags and letters of printf that Python writes differently.
_FROM_PRINTF = str.maketrans({"-": "<", "u": "d", "i": "d"})
_CALLED = words("range print unsafe bitcast cdiv math fmod minimum maximum")
_CALLED_ON_TRACK = {
    "tile": words("bid load store where zeros full arange sum amax amin prod mma gather scatter"),
    "simt": words("grid shared local atomic laneid warpid threadIdx blockIdx blockDim gridDim"),
}


class PythonUnit(ModuleText):
    dialect = "Python"

    def __init__(
        self, recording: RecordedKernel, generics: Generics, body: ops.Region, flattened: set[Buffer]
    ) -> None:
        reserved = (*keyword.kwlist, *_CALLED, *_CALLED_ON_TRACK[recording.program.track], *map(str, DTYPES))
        super().__init__(recording, generics, body, reserved)
        self.reserved |= (
            {op.name for op in self.all_ops if isinstance(op, ops.Elementwise)}
            - _OPERATORS.keys()
            - {"select"}
        )
        self.flattened, self.ranges = flattened, AssumedRanges(recording.program, body)
        self.constants: dict[NamedNumber, None] = {}

    def module(self, kernel: list[str]) -> list[str]:
        constants = self.declarations(
            self.constants, "#", lambda each: f"{self.global_names[each]} = {literal(each.value, None)}"
        )
        return [
            line for part in (constants, *self.helpers.values(), kernel) if part for line in ("", "", *part)
        ][2:]


def literal(number: Number, dtype: DType | None) -> Snippet:
    if isinstance(number, bool):
        return Snippet(repr(number))
    if math.isnan(number):
        return Snippet("math.nan")
    if math.isinf(number):
        return Snippet("math.inf") if number > 0 else Snippet("-math.inf", Rank.UNARY)
    if dtype is None and isinstance(number, float):
        return Snippet(repr(number), Rank.UNARY)
    return digits(number, dtype or i32)


class PythonWriter(FunctionWriter[PythonUnit]):
    comment_mark = "#"
    _is_opted_out = False

    @abstractmethod
    def operation(self, op: ops.Op) -> Snippet:
        """An op that only one track has."""

    def opening(self) -> None:
        """The first statements of the kernel."""

    def is_free(self, op: ops.Op) -> bool:
        return self._widened(op) is not None or super().is_free(op)

    def _widened(self, op: ops.Op | None) -> Value | None:
        """The `i32` with a name that an op only makes wider, as Rust does to each index."""
        if not isinstance(op, ops.Elementwise) or op.name != "cast" or self.routine.name_of(op.result):
            return None
        (source,), is_wider = op.operands, op.result.dtype.is_integer and op.result.dtype.bits >= 32
        is_short = source in self.lengths or isinstance(self.unit.recording.b.makers.get(source), ops.Special)
        is_index = source.dtype is i32 and not source.shape and self.unit.ranges.is_natural(source)
        return source if is_wider and is_index and (is_short or self.routine.name_of(source)) else None

    def _promoted(self, op: ops.Elementwise) -> tuple[Value, ...]:
        """The operands, without a cast that promotion would make anyway."""
        narrow = [self._widened(self.nested.get(value)) for value in op.operands]
        if op.name in _PROMOTING and narrow.count(None) == 1 and all(v.constant is None for v in op.operands):
            return tuple(short or value for short, value in zip(narrow, op.operands, strict=True))
        return op.operands

    # Expressions

    def term(self, term: Term, dtype: DType | None = None) -> Snippet:
        term = self.visible(term)
        if isinstance(term, Formula):
            left, right = map(self.term, term.operands)
            symbol, rank = _OPERATORS.get(term.name, ("", Rank.ATOM))
            return binary(left, symbol, right, rank) if symbol else call(term.name, left, right)
        if not isinstance(term, NamedNumber):
            return literal(term, dtype)
        if term.is_generic or term.frame is not None:
            self.inputs[term] = None
        else:
            self.unit.constants[term] = None
        return Snippet(self.unit.legal(term.name) if term.frame else self.unit.global_name(term, term.name))

    def value(self, value: Value) -> Snippet:
        """A constant is a bare literal, which takes the dtype of the other operand."""
        if value.constant is not None:
            return self.term(self.unit.symbols.term(value), value.dtype)
        if value in self.nested:
            return self.expression(self.nested[value])
        if value in self.lengths:
            view, axis = self.lengths[value]
            # The shape of a Partition is that of its piece, so the array's own must be passed.
            is_piece = view.buffers[0].piece and not self.unit.recording.subject.header.loops_over_pieces
            if is_piece or (view.rank > 1 and view.buffers[0] in self.unit.flattened):
                return Snippet(self.length_parameter(value))
            return Snippet(f"{self.array(view.base)}.{'size' if view.rank == 1 else f'shape[{axis}]'}")
        return Snippet(self.array(value))

    def typed(self, value: Value) -> Snippet:
        """A constant gets its dtype and shape written out, for where no other operand would give it them."""
        is_plain = value.constant is None or value.dtype in (i32, f32, boolean)
        return self.value(value) if is_plain else call(value.dtype.name, self.value(value))

    def operands(self, values: tuple[Value, ...]) -> list[Snippet]:
        alone = all(value.constant is not None for value in values)
        return [self.typed(value) if alone else self.value(value) for value in values]

    def logical_not(self, code: Snippet) -> Snippet:
        return Snippet(f"not {code.at(Rank.NOT)}", Rank.NOT)

    def choice(self, condition: Value, then: Value, otherwise: Value) -> Snippet:
        if logic := self.as_logic(condition, then, otherwise):
            return binary(self.value(condition), logic[0], self.value(logic[1]), Rank[logic[0].upper()])
        first, second = self.operands((then, otherwise))
        return Snippet(
            f"{first.at(Rank.OR)} if {self.value(condition).at(Rank.OR)} else {second}", Rank.CHOICE
        )

    def elementwise(self, op: ops.Elementwise) -> Snippet:
        name, x, dtype = op.name, op.operands[0], op.result.dtype
        if name == "select":
            return self.choice(*op.operands)
        if name in ("cast", "tf32"):
            target = name if name == "tf32" else dtype.name
            if x.shape:
                return call(f"{self.typed(x).at(Rank.ATOM)}.astype", target)
            return call(target, self.typed(x))
        if name == "bitcast":
            return call(
                name, self.typed(x) if x.constant is None else call(x.dtype.name, self.value(x)), dtype
            )
        if name == "not" and dtype is boolean and not x.shape:
            return self.negation(x)
        given = self.operands(self._promoted(op))
        if self.may_short_circuit(op):
            return binary(given[0], name, given[1], Rank[name.upper()])
        if name in ("neg", "not"):
            return Snippet(f"{'-' if name == 'neg' else '~'}{given[0].at(Rank.POWER)}", Rank.UNARY)
        if name in _OPERATORS:
            return binary(given[0], _OPERATORS[name][0], given[1], _OPERATORS[name][1])
        if name == "exp2_ftz":
            return call("exp2", *given, flush_to_zero=True)
        if name == "pow" and op.operands[1].constant is not None:
            # A small literal exponent would become multiplications, which round differently.
            given[1] = call(dtype.name, given[1])
        if _FUNCTIONS.get(name, name) not in builtins.TABLE:
            raise self.unknown(op)
        return call(_FUNCTIONS.get(name, name) if op.result.shape or name == "trunc_mod" else name, *given)

    def expression(self, op: ops.Op) -> Snippet:
        if isinstance(op, CallRoutine):
            name, callee = self.callee(op)
            return call(name, *(self.argument(key, callee) for key in callee.ordered_inputs()))
        if isinstance(op, Conditional):
            return self.choice(*used(op))
        if not isinstance(op, ops.Elementwise):
            return self.operation(op)
        code, dtype = self.elementwise(op), op.result.dtype
        entry = TABLE.get(op.name)
        computes = entry is None or not (entry.keeps_width or entry.moves_bits)
        is_widened = self.unit.program.track == "simt" and dtype.is_integer and dtype.bits < 32 and computes
        return call(dtype.name, code) if is_widened else code

    def argument(self, key: Input, callee: Self) -> str:
        if isinstance(key, NamedNumber):
            return str(self.term(key if key.is_generic else key.value if key.given is None else key.given))
        return str(self.typed(key))

    def message(self, message: Message) -> str:
        if all(isinstance(part, str) for part in message):
            return _quoted("".join(map(str, message)))
        parts = (
            self._field(p) if isinstance(p, Field) else _quoted(p)[1:-1].replace("{", "{{").replace("}", "}}")
            for p in message
        )
        return f'f"{"".join(parts)}"'

    def _field(self, field: Field) -> str:
        spec = field.spec.removeprefix("%").removeprefix("bool").translate(_FROM_PRINTF)
        text = self.typed(field.value).text.replace('"', "'")
        return f"{{{text}:{spec}}}" if spec else f"{{{text}}}"

    # Statements

    def region(self, region: ops.Region) -> None:
        if not region:
            self.emit("pass")
        for is_unsafe, group in groupby(region, self._opts_out):
            statements = list(group)
            if not is_unsafe or self._is_opted_out:
                super().region(statements)
                continue
            self.comments_before(statements[0])
            self.hazards.append("The original does this in `unsafe`, or through a mapped partition.")
            self.emit("with unsafe():")
            self._is_opted_out = True
            with self.indented():
                super().region(statements)
            self._is_opted_out = False

    def _opts_out(self, op: ops.Op) -> bool:
        def matters(part: ops.Op) -> bool:
            view = view_of(part) or getattr(part, "view", None)
            is_shared = view is None or (
                view.space != "local" and self.unit.program.written.intersection(view.buffers)
            )
            was_owned = isinstance(part, StorePart) and self.unit.recording.subject.header.loops_over_pieces
            return bool(is_shared and (was_owned or opt_out_of(part)))

        return any(map(matters, self.nesting.tree(op)))

    def block(self, head: str, body: ops.Region) -> None:
        self.emit(f"{head}:")
        with self.indented():
            self.region(body)

    def statement(self, op: ops.Op) -> None:
        match op:
            case ops.If():
                self._branch(op, "if")
            case ops.For(_, _, start, stop, step, body):
                first, last = self.typed(start), self.value(stop)
                stride = None if step.constant == 1 else self.value(step)
                steps = call("range", None if first.text == "0" and not stride else first, last, stride)
                self.block(f"for {self.loop_variable(op)} in {steps}", body)
            case ops.Loop(_, body):
                test = self.while_test(op)
                self.block(f"while {self.test(*test) if test else True}", body[bool(test) :])
            case ops.Break() | ops.Continue() | ops.Return():
                self.emit(type(op).__name__.lower())
            case ReturnValues(values):
                self.emit(f"return {', '.join(str(self.typed(value)) for value in values)}".rstrip())
            case ops.Check(condition, _, message):
                detail = (str(message[0]).removeprefix("assertion failed: "), *message[1:])
                self.emit(f"assert {self.value(condition)}, {self.message(detail)}")
            case ops.Print(message):
                self.emit(f"print({self.message(message)})")
            case _ if any(self.nesting.uses[value] for value in defined(op)):
                self._assignment(op)
            case _:
                self.emit(str(self.expression(op)))

    def _branch(self, op: ops.If, word: str) -> None:
        then, otherwise = (op.then, op.otherwise) if op.then else (op.otherwise, [])
        self.block(f"{word} {self.test(op.condition, bool(op.then))}", then)
        if len(otherwise) == 1 and isinstance(inner := otherwise[0], ops.If) and not self._opts_out(inner):
            self._branch(inner, "elif")
        elif otherwise:
            self.block("else", otherwise)

    def _assignment(self, op: ops.Op) -> None:
        names = ", ".join(self.slots[value].name for value in defined(op))
        source = copied(op)
        if isinstance(op, ops.Declare):
            if op.variable.type.points_to:
                return
            source = constant(0, op.variable.dtype, op.variable.shape)
        code = self.expression(op) if source is None else self.typed(source)
        maker = op if source is None else self.nested.get(source)
        if isinstance(maker, ops.Elementwise) and self.updates(op, maker, code):
            self.emit(f"{names} {_OPERATORS[maker.name][0]}= {self.operands(maker.operands)[1]}")
        else:
            self.emit(f"{names} = {code}")

    # Functions

    def _parameter(self, key: Input) -> str:
        if isinstance(key, NamedNumber):
            return str(self.term(key))
        if key in self.lengths or isinstance(key, Address) or key.shape or key.type.points_to:
            return str(self.value(key))
        return f"{self.value(key)}: {key.dtype}"

    def annotation(self, view: View) -> str:
        buffer = view.buffers[0]
        if buffer.piece and not all(map(is_power_of_two, buffer.piece)):
            # Such a piece is used only in parts, and an annotation cannot give its shape.
            self.unit.note(f"It is written for pieces of {view.name} of shape {buffer.piece}.")
            fixed = (-1,) * view.rank
        elif buffer.piece:
            fixed = tuple(-1 if length in self.unit.symbols.generics else length for length in buffer.piece)
        elif buffer in self.unit.flattened:
            fixed = (-1,)
        else:
            fixed = tuple(-1 if n.constant is None else int(n.constant) for n in view.shape)
        shape = f", {fixed}" if set(fixed) - {-1} else "" if len(fixed) == 1 else f", {len(fixed)}"
        return f"{self.unit.program.role(buffer)}[{view.dtype}{shape}]"

    def kernel_parameters(self) -> list[str]:
        declarations = []
        for key, passed in self.kernel_inputs():
            name = self.length_parameter(key) if key in self.lengths else self.array(key)
            view = self.unit.root(key) if isinstance(key, Address) else None
            dtype = i32 if key in self.lengths else key.dtype
            declarations.append(f"{name}: {self.annotation(view) if view else dtype}")
            if view and view.buffers[0] in self.unit.flattened:
                passed = replace(passed, form="flat")
            self.passed[name] = passed
        for name, symbol in self.unit.open_constants().items():
            declarations.append(f"{self.term(symbol)}: Const[int]")
            self.passed[str(self.term(symbol))] = Passed(name)
        return declarations

    def decorators(self) -> list[str]:
        contract = self.unit.recording.subject.header.contract
        if contract is None:
            return []
        block = list(contract.block or ())
        while len(block) > 1 and block[-1] == 1:
            block.pop()
        can_require = contract.requires and not contract.constants
        terms = {
            "block": one_or_tuple(block) if block else None,
            "domain": contract.domain,
            "requires": _quoted(" and ".join(contract.requires)) if can_require else None,
        }
        return [f"@{call('contract', **terms)}"] if any(terms.values()) else []

    def text(self) -> list[str]:
        self.region(self.storage.statements)
        body, self.lines = self.lines, []
        if self.is_kernel:
            self.opening()
        parameters = (
            self.kernel_parameters() if self.is_kernel else list(map(self._parameter, self.ordered_inputs()))
        )
        summary = "\n".join(self.comments.summary).strip()
        summary = summary.replace("\\", "\\\\").replace('"""', "'''")
        if summary.endswith('"'):
            summary = summary[:-1] + '\\"'
        docstring = [(INDENT + line).rstrip() for line in f'"""{summary}"""'.splitlines()] if summary else []
        head = f"def {call(self.own_name, *parameters)}:"
        return [*(self.decorators() if self.is_kernel else ()), head, *docstring, *self.lines, *body]


def _quoted(text: str) -> str:
    return '"' + "".join('\\"' if c == '"' else c if c == "'" else repr(c)[1:-1] for c in text) + '"'
