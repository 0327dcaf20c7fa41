"""Prints a rewritten tile kernel as a cuTile Python module.

The text has to mean the same to cuTile and to our own front end, which reads it back. Their rules of
promotion differ, so every conversion is written out.
"""

from __future__ import annotations

import keyword
import math
from fractions import Fraction

import numpy as np

from playground.cuda.tileir import dtype_name
from playground.ir import ops
from playground.ir.types import DType, boolean, f32, f64, i32, i64, tf32
from playground.ir.values import Value, View, constant

from ..decompile.generics import Generics
from ..decompile.nodes import NamedNumber, Routine, shape_of
from ..decompile.recording import RecordedKernel
from ..decompile.text import OPERATORS, REDUCTIONS, Rank, Snippet, assertion_text, call, one_or_tuple
from ..decompile.writer import Input
from ..python.statements import PythonUnit
from ..python.tiles import PythonTileWriter, tuple_of
from ..subject import Passed
from .accesses import DIALECT, LoadIndexed, StoreIndexed, padding_mode

_RENAMED = {"min": "minimum", "max": "maximum", "select": "where"}
_SCOPES = {"block": "BLOCK", "system": "SYS"}


def _dtype(dtype: DType) -> str:
    return "ct.tfloat32" if dtype is tf32 else f"ct.{dtype_name(dtype)}"


def _needs_f64(number: float) -> bool:
    return not math.isnan(number) and constant(number, f32).constant != number


def _exactly(number: float) -> Snippet:
    """cuTile rounds every float literal to f32, so an f64 is written with integers."""
    fraction = Fraction(repr(number))
    if max(abs(fraction.numerator), fraction.denominator) > 2**53:
        bits = hex(np.float64(number).view(np.int64))
        return call("ct.bitcast", call("ct.int64", bits), "ct.float64")
    numerator = call("ct.float64", fraction.numerator)
    return numerator if fraction.denominator == 1 else Snippet(f"({numerator} / {fraction.denominator})")


class CuTileUnit(PythonUnit):
    dialect = DIALECT

    def __init__(self, recording: RecordedKernel, generics: Generics, body: ops.Region) -> None:
        super().__init__(recording, generics, body, set())
        # Every built-in is behind `ct`.
        self.reserved = {*keyword.kwlist, "ct", "math", "max", "min", "range"}

    def module(self, kernel: list[str]) -> list[str]:
        lines = super().module(kernel)
        uses_math = any("math." in line for line in lines)
        imports = ["import math", ""] if uses_math else []
        gap = [""] if self.constants else ["", ""]
        return [*imports, "import cuda.tile as ct", *gap, *lines]


class CuTileWriter(PythonTileWriter):
    def __init__(self, unit: PythonUnit, routine: Routine) -> None:
        super().__init__(unit, routine)
        # cuTile refuses a name whose type changes inside a loop, even if the old value is not needed.
        types = {slot: (slot.values[0].dtype, slot.values[0].shape) for slot in self.storage.all_slots()}
        for slot in reversed(types):
            is_nested = any(len(path) > 1 for path in slot.mentions)
            if is_nested and any(other.name == slot.name and types[other] != types[slot] for other in types):
                slot.name = self.fresh(slot.name)

    def may_nest(self, op: ops.Op, user: ops.Op) -> bool:
        """A load takes up most of a line."""
        return not isinstance(op, LoadIndexed)

    def _opts_out(self, op: ops.Op) -> bool:
        return False

    # Values

    def value(self, value: Value) -> Snippet:
        if value in self.lengths:
            view, axis = self.lengths[value]
            return Snippet(f"{self.array(view.base)}.shape[{axis}]")
        if value.dtype is f64 and isinstance(value.constant, float) and _needs_f64(value.constant):
            return _exactly(value.constant)
        return super().value(value)

    def typed(self, value: Value) -> Snippet:
        code, dtype = self.value(value), _dtype(value.dtype)
        if value.constant is None or (not value.shape and value.dtype in (i32, boolean)):
            return code
        if not value.shape:
            return code if "ct.float64" in code.text else call(dtype, code)
        shape = self.shape(value.shape)
        if code.text in ("0", "0.0"):
            return call("ct.zeros", shape, dtype)
        return call("ct.full", shape, code, dtype)

    def _method(self, value: Value, name: str, *arguments: object) -> Snippet:
        """A scalar may be a plain Python number, which has no methods, so it gets the function."""
        if not value.shape:
            return call(f"ct.{name}", self.typed(value), *arguments)
        return call(f"{self.typed(value).at(Rank.ATOM)}.{name}", *arguments)

    def elementwise(self, op: ops.Elementwise) -> Snippet:
        name, x = op.name, op.operands[0]
        if name in ("cast", "tf32"):
            converted = self._method(x, "astype", _dtype(tf32 if name == "tf32" else op.result.dtype))
            return call("ct.astype", converted, _dtype(f32)) if name == "tf32" else converted
        if name == "bitcast":
            return call("ct.bitcast", self.typed(x), _dtype(op.result.dtype))
        is_logic = name == "select" and not op.result.shape and self.as_logic(*op.operands)
        if is_logic or name in (*OPERATORS, "floor_div", "floor_mod", "neg", "not"):
            return super().elementwise(op)
        given = self.operands(op.operands)
        if name == "select" and all(arm.constant is not None for arm in op.operands[1:]):
            given[1] = self.typed(op.operands[1])
        if name == "exp2_ftz":
            return call("ct.exp2", *given, flush_to_zero=True)
        return call(f"ct.{_RENAMED.get(name, name)}", *given)

    def choice(self, condition: Value, then: Value, otherwise: Value) -> Snippet:
        """The arms are branches, and neither takes its dtype from the other."""
        if not condition.shape and not then.shape and self.as_logic(condition, then, otherwise):
            return super().choice(condition, then, otherwise)
        first, test = self.typed(then).at(Rank.OR), self.value(condition).at(Rank.OR)
        return Snippet(f"{first} if {test} else {self.typed(otherwise)}", Rank.CHOICE)

    def _reduction(self, op: ops.Reduce, keeps: bool) -> Snippet:
        name, is_whole = REDUCTIONS.get(op.combine, op.combine), len(op.source.shape) == 1 and not keeps
        return call(
            f"ct.{name}", self.typed(op.source), axis=None if is_whole else op.axis, keepdims=keeps or None
        )

    def _reshape(self, op: ops.Reshape) -> Snippet:
        source, shape = op.source, op.result.shape
        if source.shape and 1 not in source.shape and source.shape == tuple(n for n in shape if n != 1):
            keys = ", ".join("None" if length == 1 else ":" for length in shape)
            return Snippet(f"{self.typed(source).at(Rank.ATOM)}[{keys}]")
        if source.shape:
            return super()._reshape(op)
        return call("ct.reshape", self.typed(source), self.shape(shape))

    def operation(self, op: ops.Op) -> Snippet:
        match op:
            case ops.Special(result):
                code = Snippet(f"ct.{super().operation(op)}")
                return code if result.dtype is i32 else call("ct.astype", code, _dtype(result.dtype))
            case ops.Iota(result):
                return call("ct.arange", self.shape(result.shape).text[1:-2], "dtype=ct.int32")
            case ops.Broadcast(result, source):
                return call("ct.broadcast_to", self.typed(source), self.shape(result.shape))
            case ops.Reshape():
                return self._reshape(op)
            case ops.Permute(_, source, axes):
                if len(axes) == 2:
                    return self._method(source, "transpose")
                return self._method(source, "permute", axes)
            case ops.Element(_, source, position):
                index = tuple(map(int, np.unravel_index(position, source.shape)))
                return call("ct.extract", self.typed(source), index, ())
            case ops.Reduce():
                return self._reduction(op, keeps=True)
            case ops.Scan(_, source, axis, combine, reverse):
                name = f"ct.cum{REDUCTIONS[combine]}"
                return call(name, self.typed(source), axis=axis, reverse=reverse or None)
            case ops.Mma(_, a, b, accumulator):
                return call("ct.mma", *map(self.typed, (a, b, accumulator)))
            case LoadIndexed() | StoreIndexed():
                return self._tile(op)
            case ops.Load() | ops.Store() | ops.Atomic():
                return self._elements(op)
        raise self.unknown(op)

    def statement(self, op: ops.Op) -> None:
        match op:
            case ops.Check(condition, _, message):
                quoted = self.message((assertion_text(message),))
                self.emit(f"ct.assert_({self.typed(condition)}, {quoted})")
            case ops.Print(message):
                self.emit(f"ct.print({self.message(message)})")
            case _:
                super().statement(op)

    # Memory

    def _tile(self, op: LoadIndexed | StoreIndexed) -> Snippet:
        assert op.at is not None
        array, index = self.array(op.view.base), self.index(op.at)
        for axis, start, stop in op.slices:
            array = str(call(f"{array}.slice", axis, self.value(start), self.value(stop)))
        order = None if list(op.order) == sorted(op.order) else op.order
        if isinstance(op, StoreIndexed):
            return call("ct.store", array, index, self.typed(op.value), order=order)
        padding = f"ct.PaddingMode.{padding_mode(op.padding)}"
        return call("ct.load", array, index, self.shape(shape_of(op)), order=order, padding_mode=padding)

    def _elements(self, op: ops.MemoryOp) -> Snippet:
        access = op.access
        mask = None if access.mask.constant else self.typed(access.mask)
        place = self.array(access.view.base), one_or_tuple([*map(self.typed, access.indices)])
        if isinstance(op, ops.Store):
            return call("ct.scatter", *place, self.typed(op.value), mask=mask)
        if isinstance(op, ops.Load):
            padding = None if padding_mode(op.padding) == "ZERO" else self.typed(op.padding)
            return call("ct.gather", *place, mask=mask, padding_value=padding)
        order = None if op.order in ("acq_rel", "seq_cst") else f"ct.MemoryOrder.{op.order.upper()}"
        scope = f"ct.MemoryScope.{_SCOPES[op.scope]}" if op.scope in _SCOPES else None
        name = f"ct.atomic_{op.operation.replace('exch', 'xchg')}"
        return call(name, *place, *map(self.typed, op.operands), memory_order=order, memory_scope=scope)

    # Signatures

    def opening(self) -> None:
        """The lengths of pieces are parameters."""

    def decorators(self) -> list[str]:
        return ["@ct.kernel"]

    def _parameter(self, key: Input) -> str:
        return str(self.term(key) if isinstance(key, NamedNumber) else self.value(key))

    def kernel_parameters(self) -> list[str]:
        declarations = []
        for name, given in self.unit.program.parameters.items():
            own = str(self.value(given.base if isinstance(given, View) else given))
            if own not in self.passed:
                self.passed[own] = Passed(name, "whole" if isinstance(given, View) else "same")
                declarations.append(
                    own if isinstance(given, View) else f"{own}: {self._annotation(own, given)}"
                )
        for candidate, symbol in self.unit.generics.items():
            origin, axis = candidate.parameters[0], candidate.axis
            self.passed[str(self.term(symbol))] = (
                Passed(origin) if axis is None else Passed(origin, "piece", axis)
            )
            declarations.append(f"{self.term(symbol)}: ct.Constant[int]")
        return declarations

    def _annotation(self, name: str, scalar: Value) -> str:
        if scalar.dtype is i64:
            return "ct.ScalarInt64"
        has_f64 = any(view.dtype is f64 for view in self.unit.program.arrays.values())
        if scalar.dtype not in (boolean, i32, f32) and (has_f64 or not scalar.type.weak):
            self.unit.note(f"{name} is {scalar.dtype}, but ct.launch passes only i32, i64, f32 and bool.")
        return "float" if scalar.type.weak and scalar.dtype is f64 else _dtype(scalar.dtype)

    def launch(self) -> list[str]:
        """A comment that says how cuTile's own host code launches the kernel."""
        launch = call("# ct.launch", "stream", "grid", self.own_name, tuple_of([*map(Snippet, self.passed)]))
        view = next((view for view in self.unit.program.arrays.values() if view.buffers[0].piece), None)
        # Any number of blocks will do for a kernel that loops over the pieces.
        if view is None or self.unit.recording.subject.header.loops_over_pieces:
            return [str(launch)]
        grid = [
            call("ct.cdiv", f"{self.array(view.base)}.shape[{axis}]", self.term(length))
            for axis, length in enumerate(self.unit.symbols.lengths(view.buffers[0].piece or ()))
        ]
        grid[0] = Snippet(" * ".join(map(str, [grid[0], *grid[3:]])))
        return [f"# grid = {tuple_of(grid[:3])}", str(launch)]
