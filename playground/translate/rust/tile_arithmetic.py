"""Types, constants and arithmetic in cutile-rs."""

from __future__ import annotations

import math
import re
from collections import Counter

from playground.frontend.rust.types import rust_name
from playground.ir import ops
from playground.ir.types import Shape, Type, i32, tf32
from playground.ir.values import Value
from playground.ir.walk import defined, view_of, walk, writes

from ..decompile.generics import Generics
from ..decompile.jumps import without_jumps
from ..decompile.nodes import (
    CallRoutine,
    Formula,
    LoadPart,
    NamedNumber,
    ReturnValues,
    Routine,
    StorePart,
    Term,
    value_of,
)
from ..decompile.recording import RecordedKernel
from ..decompile.text import INDENT, OPERATORS, OPPOSITES, REDUCTIONS, Rank, Snippet, binary, call, words
from .statements import RUST_OPERATORS, RustUnit, RustWriter, logic, number_in
from .tile_rules import CONVERSIONS, DIALECT, FUNCTIONS, is_short

_RESERVED = FUNCTIONS + words(
    "constant iota select mma min max permute bitcast ceil_div scan reshape broadcast cat extract "
    "reduce num_tiles load_tile store_tile pack unpack coord zip tensor insert likely divi "
    "program_id num_programs get_tensor_shape"
)
_ROUNDED = ("rounding::NearestEven", "ftz::Disabled")
_MIXING = (ops.Reduce, ops.Scan, ops.Mma, ops.Permute, ops.Reshape, ops.Store, ops.Atomic)
_MODES = {
    "sqrt": _ROUNDED,
    "fma": _ROUNDED,
    "rsqrt": _ROUNDED[1:],
    "exp2": _ROUNDED[1:],
    "exp2_ftz": ("ftz::Enabled",),
    "floor_div": ("rounding::NegativeInf",),
}


class TileUnit(RustUnit):
    dialect = DIALECT

    def __init__(
        self, recording: RecordedKernel, generics: Generics, body: ops.Region, pointers: set[Value]
    ) -> None:
        super().__init__(recording, generics, body, _RESERVED)
        self.pointers = pointers
        self.symbol_types = dict.fromkeys(generics.values(), "i32")
        accesses = Counter(view.base for op in self.all_ops if (view := view_of(op)))
        looped = set(walk([op for op in self.all_ops if isinstance(op, ops.For | ops.Loop)]))
        # Accesses through a pointer have no order but the one that their tokens give them.
        self.ordered = {
            view.base
            for op in self.all_ops
            if writes(op) and (view := view_of(op)) and (accesses[view.base] > 1 or op in looped)
        }
        outputs = {view.buffers[0] for view in self.program.arrays.values() if view.buffers[0].piece}
        # Whether elements of a tile are ever combined or moved. If not, its padding does not matter.
        self.mixes = len(outputs) > 1 or any(
            isinstance(op, _MIXING) or (isinstance(op, StorePart) and op.at is not None)
            for op in self.all_ops
        )

    def is_ordered_by_token(self, op: ops.Op) -> bool:
        view = view_of(op)
        return view is not None and view.base in self.ordered


class TileArithmetic(RustWriter[TileUnit]):
    has_choice = False
    most_nested = 7
    size_type = "i32"

    def __init__(self, unit: TileUnit, routine: Routine) -> None:
        # What is named once, at the top of the function: the name of each, by its definition.
        self._opening: dict[str, str] = {}
        self._lets: list[str] = []
        super().__init__(unit, routine)

    def prepare(self) -> None:
        self.routine.body = without_jumps(self.routine.body)

    def may_nest(self, op: ops.Op, user: ops.Op) -> bool:
        """The JIT learns the type of some results only from a `let`."""
        if isinstance(user, ReturnValues) and defined(op)[0].shape:
            # It fills in the generics of a helper's result type, and then finds that the operands differ.
            return False
        if isinstance(op, ops.Elementwise) and op.name in OPPOSITES and op.result.shape:
            # Beside an operator it takes a comparison of tiles for a scalar.
            return not (isinstance(user, ops.Elementwise) and user.name in OPERATORS)
        if isinstance(op, ops.Elementwise):
            is_logic = op.name == "select" and not op.result.shape and self.as_logic(*op.operands)
            return op.name not in (*CONVERSIONS, "select") or bool(is_logic)
        if isinstance(op, ops.Permute):
            return len(op.axes) == 2
        if isinstance(op, ops.Reshape):
            return bool(op.result.shape)
        if isinstance(op, LoadPart):
            # Reading an output borrows it, as the store around that would.
            return not op.view.buffers[0].piece
        return not isinstance(
            op, ops.Reduce | ops.Iota | ops.Load | ops.Atomic | ops.Scan | ops.Mma | CallRoutine
        )

    def once(self, wanted: str, definition: str, hazard: str = "") -> str:
        """`definition` has `{}` where the name goes."""
        if definition not in self._opening:
            name = self._opening[definition] = self.fresh(wanted)
            self.emit_alone(definition.replace("{}", name, 1), hazard)
            self.lines.insert(len(self._opening) - 1, INDENT + self.lines.pop().lstrip())
        return self._opening[definition]

    def emit_alone(self, line: str, hazard: str) -> None:
        """A line with its own reason for `unsafe`, if any, in the middle of another statement."""
        hazards, self.hazards = self.hazards, [hazard] if hazard else []
        self.emit(line)
        self.hazards = hazards

    def temporary(self, wanted: str) -> str:
        """A name that lasts for one statement of the original."""
        self._lets.append(self.fresh(wanted))
        return self._lets[-1]

    def let(self, wanted: str, kind: str, code: object) -> Snippet:
        """A temporary, for an expression whose type the JIT must be told."""
        name = self.temporary(wanted)
        self.emit(f"let {name}: {kind} = {code};")
        return Snippet(name)

    def taken(self) -> set[str]:
        return {*super().taken(), *self._opening.values(), *self._lets}

    # Types and constants

    def spelled_lengths(self, shape: Shape) -> str:
        """The JIT compares some types by their text, so a length has one spelling everywhere."""
        return ", ".join(map(self._length, self.unit.symbols.lengths(shape, by_value=True)))

    def _length(self, term: Term) -> str:
        # It confuses a constant of one letter with the generics of its own functions.
        is_safe = isinstance(term, NamedNumber) and (term.is_generic or len(term.name) > 1)
        return str(self.term(term, "i32") if is_safe else value_of(term))

    def shape(self, shape: Shape) -> str:
        return f"shape![{self.spelled_lengths(shape)}]"

    def shaped(self, name: str, element: object, shape: Shape) -> str:
        """A type such as `Tile<f32, { [64] }>`."""
        return f"{name}<{element}, {{ [{self.spelled_lengths(shape)}] }}>"

    def type_of(self, value: Value) -> str:
        element = rust_name(value.dtype)
        return self.shaped("Tile", element, value.shape) if value.shape else element

    def received(self, result: Value, kind: str) -> str:
        """The JIT writes numbers for the names in a helper's result type. A reshape gives the names back."""
        has_names = re.search(r"[^\d, ]", self.spelled_lengths(result.shape))
        return f".reshape({self.shape(result.shape)})" if has_names else ""

    def call(self, op: CallRoutine) -> Snippet:
        code = super().call(op)
        return Snippet(f"{code}{self.received(op.results[0], '')}") if len(op.results) == 1 else code

    def number(self, number: float, kind: str) -> Snippet:
        code = number_in(number, kind)
        if kind == "bool" or math.isinf(number):
            return code
        text = str(int(number)) if "x" in code.text else code.text
        return Snippet(text if kind == "i32" else text + kind, code.rank)

    def term(self, term: Term, kind: str) -> Snippet:
        term = self.visible(term)
        if isinstance(term, Formula) and kind == "i32":
            return self.formula(term, kind)
        has_literals = kind in ("i32", "f32", "f64")
        if isinstance(term, NamedNumber) and has_literals and self.unit.symbol_types.get(term, kind) == kind:
            return Snippet(self.symbol(term, kind)[0])
        return self.number(value_of(term), kind)

    def extreme(self, name: str, left: Snippet, right: Snippet, kind: str) -> Snippet:
        return call(name, left, right)

    def value(self, value: Value, kind: str = "") -> Snippet:
        if value.constant is not None:
            return self._constant(value)
        if value in self.nested:
            return self.expression(self.nested[value])
        if value not in self.lengths:
            return Snippet(self.slots[value].name)
        view, axis = self.lengths[value]
        if view.buffers[0].piece:
            # The `shape()` of an output is that of its piece.
            name = self.array(view.base)
            whole = self.once(f"{name}_shape", f"let {{}}: [i32; {view.rank}] = get_tensor_shape({name});")
            return Snippet(f"{whole}[{axis}]")
        if view.base not in self.unit.pointers:
            return Snippet(f"{self.array(view.base)}.shape()[{axis}]")
        return Snippet(self.length_parameter(value))

    def _constant(self, value: Value, is_declared: bool = False) -> Snippet:
        """The JIT finds the type of `constant` only in a `let`."""
        code = self.term(self.unit.symbols.term(value), value.dtype.name)
        if not value.shape:
            return code
        if not re.match(r"-?\d[\w.+-]*$|f\d\d::|true$|false$", code.text):
            return self._spread(code, value.shape)
        if is_declared:
            return call("constant", code, self.shape(value.shape))
        if is_short(value):
            return call(
                "broadcast_scalar", f"{code}i32" if value.dtype is i32 else code, self.shape(value.shape)
            )
        name = {math.inf: "infinity", -math.inf: "minus_infinity"}.get(value.constant or 0, "number")
        return self.let(name, self.type_of(value), self._constant(value, is_declared=True))

    def initial(self, value: Value, kind: str) -> Snippet:
        return self.value(value) if value.constant is None else self._constant(value, is_declared=True)

    def _spread(self, scalar: Snippet, shape: Shape) -> Snippet:
        if scalar.text.isidentifier():
            return call(f"{scalar}.broadcast", self.shape(shape))
        is_integer = scalar.text.lstrip("-").isdigit()
        return call("broadcast_scalar", f"{scalar}i32" if is_integer else scalar, self.shape(shape))

    def statement(self, op: ops.Op) -> None:
        self._lets.clear()
        super().statement(op)

    # Arithmetic

    def logical_not(self, code: Snippet) -> Snippet:
        return binary(code, "==", Snippet("false"), Rank.COMPARE)

    def _elementwise(self, op: ops.Elementwise) -> Snippet:
        name, is_tile, dtype = op.name, bool(op.result.shape), op.operands[-1].dtype
        given = [self.value(value) for value in op.operands]
        if name == "select":
            if is_tile:
                return call("select", *given)
            if found := self.as_logic(*op.operands):
                return logic(found[0], given[0], given[1 if found[0] == "and" else 2])
            return Snippet(f"if {given[0]} {{ {given[1]} }} else {{ {given[2]} }}", Rank.CHOICE)
        if name in ("cast", "truncate", "tf32"):
            return self._conversion(op, given[0])
        if is_tile and name in ("eq", "ne", "lt", "le", "gt", "ge", "min", "max"):
            return call(f"{name}_tile", *given)
        if name in RUST_OPERATORS and name != "floor_div":
            symbol, rank = RUST_OPERATORS[name]
            return binary(given[0], symbol, given[1], rank)
        if name in ("neg", "abs"):
            return call(name + ("f" if dtype.is_float else "i"), *given)
        renamed = {"cdiv": "ceil_div", "mulhi": "mulhii", "exp2_ftz": "exp2", "floor_div": "divi"}
        return call(renamed.get(name, name), *given, *_MODES.get(name, ()))

    def _conversion(self, op: ops.Elementwise, code: Snippet) -> Snippet:
        source, target = op.operands[0].dtype, op.result.dtype
        if op.name == "tf32":
            kind = self.type_of(Value(Type(tf32, op.result.shape)))
            return call("convert_tile", self.let("rounded", kind, call("convert_tile", code)))
        if source.is_float or target.is_float:
            return call("convert_tile" if op.result.shape else "convert_scalar", code)
        if target.bits > source.bits:
            return call("exti", code)
        return call("trunci", code, "overflow::NoUnsignedWrap")

    def expression(self, op: ops.Op, kind: str = "") -> Snippet:
        match op:
            case ops.Elementwise():
                return self._elementwise(op)
            case ops.Special(_, name):
                return call("program_id" if "Idx" in name else "num_programs", "xyz".index(name[-1]))
            case ops.Iota(result):
                return call("iota", self.shape(result.shape))
            case ops.Broadcast(result, source) if not source.shape:
                return self._spread(self.value(source), result.shape)
            case ops.Broadcast(result, source) | ops.Reshape(result, source):
                code = call(
                    f"{self.value(source).at(Rank.ATOM)}.{type(op).__name__.lower()}",
                    self.shape(result.shape),
                )
                return code if result.shape else call("tile_to_scalar", code)
            case ops.Permute(_, source, axes):
                if len(axes) == 2:
                    return Snippet(f"{self.value(source).at(Rank.ATOM)}.transpose()")
                return call("permute", self.value(source), f"const_array!{list(axes)}")
            case ops.Reduce(_, source, axis, combine):
                return call(f"reduce_{REDUCTIONS.get(combine, combine)}", self.value(source), axis)
            case ops.Scan(result, source, axis, combine, reverse):
                given = (self.value(source), axis, f"reverse::{'Reverse' if reverse else 'Forward'}")
                identity = self.number(int(combine == "mul"), result.dtype.name)
                return call("scan", *given, identity, f"|total, next| total {OPERATORS[combine][0]} next")
            case ops.Mma(_, a, b, accumulator):
                tiles = [self.value(value) for value in (a, b, accumulator)]
                if a.dtype.is_float:
                    return call("mma" if len(a.shape) == 2 else "mmaf", *tiles)
                return call("mmai", *tiles, *(f"signedness::{v.dtype.kind.capitalize()}" for v in (a, b)))
            case CallRoutine():
                return self.call(op)
        raise self.unknown(op)

    def steps(self, op: ops.For) -> str:
        span = f"{self.value(op.start).at(Rank.SUM)}..{self.value(op.stop).at(Rank.SUM)}"
        if op.step.constant == 1:
            return span
        return f"({span}).step_by({self.value(op.step).at(Rank.CAST)} as usize)"
