"""Rewrites a tile program until each op has a spelling that the JIT of cutile-rs accepts.

Its operators take two tiles of one shape and dtype, or two scalars. Most functions take only tiles, so a
scalar goes through a tile of one element.
"""

from __future__ import annotations

import math
from dataclasses import replace

from playground.analysis.loops import exits
from playground.ir import ops
from playground.ir.types import DType, Shape, Type, boolean, f32, i32, i64, u32
from playground.ir.values import TRUE, Access, Value, View, constant
from playground.ir.walk import substitute, view_of, walk

from ..decompile.addressing import is_bare
from ..decompile.formulas import Formulas
from ..decompile.idioms import axes_of, is_whole
from ..decompile.jumps import jumps_to
from ..decompile.nodes import TRUNCATING, LoadPart, StorePart, shape_of, symbols_in
from ..decompile.recording import RecordedKernel
from ..decompile.text import assertion_text, words

DIALECT = "cutile-rs"
FUNCTIONS = words("exp log log2 sin cos tan sinh cosh tanh floor ceil atan2 pow sqrt rsqrt exp2 exp2_ftz fma")
_ON_SCALARS = words(
    "add sub mul div trunc_div trunc_mod cdiv min max and or xor shl shr eq ne lt le gt ge select"
)
# These need a `let` to tell them their type.
CONVERSIONS = ("cast", "bitcast", "truncate", "tf32")
_SPELLED = (*FUNCTIONS, *_ON_SCALARS, *CONVERSIONS, "neg", "abs", "mulhi", "floor_div")
_WIDTH_MATTERS = (*CONVERSIONS, "select", "mulhi")
_ONE = (1,)


def pointer_arrays(recording: RecordedKernel, body: ops.Region) -> set[Value]:
    """The arrays that must be raw pointers, because a `Tensor` gives only whole tiles on a grid."""
    found = set()
    for op in walk(body):
        view = view_of(op)
        if view is None or view.buffers[0].piece:
            continue
        is_element = (
            isinstance(op, ops.Load | ops.Store)
            and op.access.checked
            and not any(i.shape for i in op.access.indices)
        )
        if not (is_element and view.rank and is_whole(view, recording.root(view))):
            found.add(view.base)
    return found


def is_short(value: Value) -> bool:
    """Whether the JIT reads a constant as a literal anywhere, and not only inside `constant`."""
    number = value.constant or 0
    return math.isfinite(number) and (value.dtype.is_float or abs(number) <= i32.highest)


class TileRules(Formulas):
    def __init__(self, recording: RecordedKernel, pointers: set[Value]) -> None:
        super().__init__(recording)
        self.pointers = pointers

    def rewrite(self, op: ops.Op) -> Value | None:
        if (plain := self.without_strides(op)) is not op:
            return self.keep(plain)
        if isinstance(op, ops.Assign) and op.variable.type.points_to:
            raise self.refusal(DIALECT, "variable that holds one of several tensors", "Load in each branch.")
        before = len(self.b.region)
        result = self._rule(op)
        if self.b.region[before:] != [op]:
            return result
        self.b.region.pop()
        return self.keep(self._with_literals(op))

    def _rule(self, op: ops.Op) -> Value | None:
        b = self.b
        match op:
            case ops.Elementwise():
                return self.tidied(op) or self.as_logic(op) or self._elementwise(op) or self.keep(op)
            case ops.For() if not self._is_countable(op):
                self.counting_loop(op)
                return None
            case ops.LoadTile() | ops.StoreTile():
                if op.window.view.buffers[0].piece:
                    raise self.refusal(
                        DIALECT, "tile that overhangs the piece", "Let the tile divide the piece."
                    )
                return self.by_elements(op)
            case LoadPart() | StorePart():
                return self._part(op)
            case ops.Load() | ops.Store() | ops.Atomic() if not is_bare(op.access.view):
                return self._access(op)
            case ops.Reshape() if inner := self.inner_reshape(op):
                return b.reshape(inner.source, op.result.shape)
            case ops.Reshape(result, source) if not source.shape:
                return b.broadcast(source, result.shape)
            case ops.Iota(result, axis) if len(result.shape) > 1:
                return self.iota_by_broadcast(result.shape, axis)
            case ops.Reduce(result, source) if len(result.shape) == len(source.shape):
                return self._reduce(op)
            case ops.Scan(_, source, axis, combine, reverse) if source.dtype.bits < 32:
                wide = b.make(ops.Scan, Type(i32, source.shape), b.cast(source, i32), axis, combine, reverse)
                return b.cast(wide, source.dtype)
            case ops.Mma():
                return self.tensor_core_matmul(op)
            case ops.Check(condition) if condition.shape:
                flat = b.reshape(condition, (math.prod(condition.shape),))
                every = b.make(ops.Reduce, Type(boolean, _ONE), flat, 0, "and")
                return self.keep(
                    replace(op, condition=b.reshape(every, ()), message=(assertion_text(op.message),))
                )
            case ops.Check(message=message) if not all(isinstance(part, str) for part in message):
                return self.keep(replace(op, message=(assertion_text(message),)))
            case ops.Element():
                raise self.refusal(
                    DIALECT, "way to print a tile as Python does", "Print a scalar, such as its sum."
                )
        return self.keep(op)

    def _is_countable(self, op: ops.For) -> bool:
        leaves = set(exits(op.body)) - jumps_to(op, ops.Continue)
        return op.index.dtype is i32 and self.ranges.is_natural(op.step) and not leaves

    # Constants

    def _with_literals(self, op: ops.Op) -> ops.Op:
        """The JIT reads few literals, and none of the 16-bit floats."""
        if isinstance(op, LoadPart) or (isinstance(op, ops.Elementwise) and op.name in ("cast", "bitcast")):
            return op
        built: dict[Value, Value] = {}

        def literal(value: Value) -> Value:
            if value.constant is not None and (made := self._built(value)) is not None:
                return built.setdefault(value, made)
            return value

        spelled = substitute(op, literal)
        return spelled if built else op

    def _built(self, value: Value) -> Value | None:
        b, number, dtype, shape = self.b, value.constant, value.dtype, value.shape
        assert number is not None
        term = self.recording.symbols.term(value)
        symbols = list(symbols_in(term))
        is_whole_number = symbols and all(type(s.value) is int and not s.frame for s in symbols)
        if is_whole_number and dtype is not i32 and i32.holds(number):
            whole = constant(int(number), i32)
            self.recording.symbols.terms[whole] = term
            return self.spread(self.unfolded("cast", dtype, whole), shape)
        if dtype.is_narrow_float:
            return self.unfolded("cast", dtype, constant(number, f32, shape))
        if math.isnan(number):
            return self.unfolded(
                "cast", dtype, self.unfolded("bitcast", f32, constant(0x7FC00000, u32, shape))
            )
        if not shape and not is_short(value):
            return b.make(ops.Reshape, Type(dtype), constant(number, dtype, _ONE))
        return None

    def unfolded(self, name: str, dtype: DType, source: Value) -> Value:
        """A conversion that stays in the program, even if its source is a constant."""
        return self.b.make(ops.Elementwise, Type(dtype, source.shape), name, (source,))

    def spread(self, value: Value, shape: Shape) -> Value:
        spread = self.b.broadcast(value, shape) if not value.shape else value
        if value in self.recording.symbols.terms:
            self.recording.symbols.terms[spread] = self.recording.symbols.terms[value]
        return spread

    # Arithmetic

    def _elementwise(self, op: ops.Elementwise) -> Value | None:
        b, name, x, y, shape = self.b, op.name, op.operands[0], op.operands[-1], op.result.shape
        if name == "cast" and (converted := self._cast(x, op.result.dtype)) is not None:
            return converted
        if (simpler := self._simpler(op)) is not None:
            return simpler
        if name not in _SPELLED:
            return self.by_formula(DIALECT, op)
        is_narrow = y.dtype.is_integer and y.dtype.bits < 32 and name not in _WIDTH_MATTERS
        if is_narrow or (y.dtype.is_half and name in FUNCTIONS):
            return self.widened(op)
        if shape and any(not value.shape for value in op.operands):
            return b.make(
                ops.Elementwise, op.result.type, name, tuple(self.spread(v, shape) for v in op.operands)
            )
        is_conversion = name == "cast" and (x.dtype.is_float or op.result.dtype.is_float)
        if not shape and name not in _ON_SCALARS and not (is_conversion and x.constant is None):
            given = tuple(self.spread(value, _ONE) for value in op.operands)
            return b.reshape(b.make(ops.Elementwise, Type(op.result.dtype, _ONE), name, given), ())
        return None

    def _simpler(self, op: ops.Elementwise) -> Value | None:
        name, x, y = op.name, op.operands[0], op.operands[-1]
        calc, natural = self.calc, self.ranges.is_natural
        is_float = y.dtype.is_float
        if x.dtype is boolean and name == "not":
            return calc("xor", x, True)
        if name in TRUNCATING and not is_float and natural(x) and natural(y):
            return calc(TRUNCATING[name], x, y)
        if name in ("neg", "not") and not is_float:
            # The JIT cannot build its own `negi` and `noti` so that they wrap.
            return calc("sub", 0, x) if name == "neg" else calc("xor", x, self.b.cast(-1, x.dtype))
        if name == "abs" and x.dtype.kind == "unsigned":
            return x
        if name == "pow" and not is_float:
            return self.integer_power(x, y)
        if name == "cdiv" and op.result.shape:
            return self.expand(name, x, y)
        lacks = {
            "floor_div": is_float or not op.result.shape,
            "shl": not self.ranges.is_below(y, x.dtype.bits),
            "shr": not self.ranges.is_below(y, x.dtype.bits),
            "mulhi": x.dtype.kind == "signed" or x.dtype.bits < 32,
        }
        return self.expand(name, *op.operands) if lacks.get(name, name not in _SPELLED) else None

    def _cast(self, x: Value, dtype: DType) -> Value | None:
        """Between integers there are only steps that change the width, or the sign."""
        b = self.b
        if x.dtype is boolean:
            return b.select(x, b.cast(1, dtype), b.cast(0, dtype))
        if x.dtype.is_float and dtype.is_integer:
            purpose = "A float that does not fit becomes the nearest integer that does, and a NaN becomes 0."
            return self.as_function(f"to_{dtype}", purpose, lambda x: self._saturated(x, dtype), x=x)
        if x.dtype.is_integer and x.dtype.bits < 32 and dtype.is_float:
            return b.cast(b.cast(x, i32), dtype)
        if x.dtype.is_integer and dtype.is_integer and x.dtype.bits == dtype.bits:
            return self.unfolded("bitcast", dtype, x)
        if x.dtype.is_integer and dtype.is_integer and x.dtype.bits > dtype.bits:
            # The JIT truncates only with a promise that no bit is lost.
            low = self.calc("and", x, (1 << dtype.bits) - 1)
            return self.unfolded("truncate", dtype, low)
        return None

    def _saturated(self, x: Value, dtype: DType) -> Value:
        """Upstream's own conversion is undefined for a float that does not fit."""
        b, calc = self.b, self.calc
        x = self.named("wide", b.cast(x, f32)) if x.dtype.is_narrow_float else x
        whole = self.named("whole", self.unfolded("truncate", dtype, x))
        for test, limit, result in (
            ("ge", float(dtype.highest + 1), dtype.highest),
            ("le", float(dtype.lowest), dtype.lowest),
        ):
            whole = self.named("whole", b.select(calc(test, x, limit), b.cast(result, dtype), whole))
        return b.select(calc("ne", x, x), b.cast(0, dtype), whole)

    def _reduce(self, op: ops.Reduce) -> Value:
        """Upstream drops the axis. It has no reduction of bools, and treats narrow integers as signed."""
        b, source, axis, combine = self.b, op.source, op.axis, op.combine
        if combine in ("and", "or") and source.dtype is not boolean:
            # Only `extract` makes this, where all but one of the elements are zero.
            combine = "add"
        combine = {"and": "min", "or": "max"}.get(combine, combine)
        if source.dtype.bits < 32 and not source.dtype.is_float:
            source = b.cast(source, i32)
        if len(source.shape) == 1:
            source, axis = b.reshape(source, (1, *source.shape)), 1
        shape = source.shape[:axis] + source.shape[axis + 1 :]
        reduced = b.make(ops.Reduce, Type(source.dtype, shape), source, axis, combine)
        return b.reshape(b.cast(reduced, op.result.dtype), op.result.shape)

    # Memory

    def _part(self, op: LoadPart | StorePart) -> Value | None:
        b, view, piece = self.b, op.view, op.view.buffers[0].piece
        if view.base in self.pointers:
            return self.by_elements(op)
        if piece and any(whole % part for whole, part in zip(piece, shape_of(op), strict=True)):
            raise self.refusal(DIALECT, "tile that overhangs the piece", "Let the tile divide the piece.")
        if op.at is not None and any(index.dtype is not i32 for index in op.at):
            return self.keep(replace(op, at=tuple(b.cast(index, i32) for index in op.at)))
        axes = None if piece else axes_of(view, root := self.recording.root(view))
        if isinstance(op, StorePart) and axes and list(axes) != sorted(axes):
            assert op.at is not None
            assert root is not None
            back = tuple(axes.index(axis) for axis in range(len(axes)))
            tile = b.make(
                ops.Permute, Type(view.dtype, tuple(op.value.shape[axis] for axis in back)), op.value, back
            )
            return self.keep(replace(op, view=root, at=tuple(op.at[axis] for axis in back), value=tile))
        if isinstance(op, LoadPart) and op.padding.constant != 0 and not view.dtype.is_float:
            if piece:
                raise self.refusal(
                    DIALECT, "padding but zero for an output of integers", "Use where() with arange()."
                )
            loaded = b.make(LoadPart, op.result.type, view, op.at, b.cast(0, view.dtype))
            return b.select(self.elements(self.window_of(op)).mask, loaded, op.padding)
        return self.keep(op)

    def _access(self, op: ops.Load | ops.Store | ops.Atomic) -> Value | None:
        b, access = self.b, op.access
        if access.view.buffers[0].piece:
            raise self.refusal(DIALECT, "mask on an output's own tile", "Store where(mask, t, z.load()).")
        if access.view.base not in self.pointers:
            return self._one_element(op, access.view)
        shape = max((value.shape for value in (*access.indices, access.mask)), key=len)
        flat = self.flat(access)
        (index,), tile = flat.indices, shape or _ONE
        index = index if index.dtype in (i32, i64) else b.cast(index, i64)
        mask = TRUE if access.mask.constant else self.spread(access.mask, tile)
        place = Access(flat.view, (self.spread(index, tile),), mask, access.checked)
        if isinstance(op, ops.Store):
            return self.keep(replace(op, access=place, value=self.spread(op.value, tile)))
        result = Value(Type(op.result.dtype, tile))
        if isinstance(op, ops.Atomic):
            if op.result.dtype.is_float and op.operation in ("min", "max"):
                raise self.refusal(DIALECT, f"atomic {op.operation} on {op.result.dtype}", "Use integers.")
            operands = tuple(self.spread(value, tile) for value in op.operands)
            self.keep(replace(op, result=result, access=place, operands=operands))
            return b.reshape(result, shape)
        self.keep(replace(op, result=result, access=place, padding=TRUE))
        # What is masked off is chosen here, since upstream pads only with a scalar literal.
        return b.reshape(result if mask is TRUE else b.select(mask, result, op.padding), shape)

    def _one_element(self, op: ops.Load | ops.Store | ops.Atomic, view: View) -> Value | None:
        b, ones = self.b, _ONE * view.rank
        if isinstance(op, ops.Store):
            b.emit(StorePart, view, op.access.indices, self.spread(op.value, ones))
            return None
        return b.reshape(
            b.make(LoadPart, Type(view.dtype, ones), view, op.access.indices, b.cast(0, view.dtype)), ()
        )
