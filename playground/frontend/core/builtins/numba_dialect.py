"""The built-ins whose types or values are different in a function that is marked `@cuda.jit`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from playground.frontend.core.builder import Builder
from playground.frontend.core.numba import NUMBA, best_case, dtype_of
from playground.ir import ops
from playground.ir.types import (
    DTYPES,
    EXTENSION_DTYPES,
    DType,
    Type,
    complex64,
    complex128,
    f32,
    f64,
    i32,
    i64,
    u32,
    u64,
)
from playground.ir.values import Operand, Value, View

from . import numpy_library
from .arithmetic import operate
from .reductions import Reducible, folded
from .rounding import round_to_digits
from .table import LIBRARIES, MEMBERS, TABLE, Indices, builtin

in_numba = partial(builtin, dialect=NUMBA)

# Numba's short names count bytes, as NumPy's do: its i8 is our i64.
SHORT_NAMES = {
    dtype.numpy.str[1:]: dtype for dtype in (*DTYPES, complex64, complex128) if dtype not in EXTENSION_DTYPES
}
LIBRARIES.update({f"numba.{name}": dtype for name, dtype in SHORT_NAMES.items()})


def _register(name: str) -> Callable[[Builder], Value]:
    def read(b: Builder) -> Value:
        return b.make(ops.Special, Type(i32), name)

    return read


for _register_name in ("threadIdx", "blockIdx", "blockDim", "gridDim"):
    for _axis in "xyz":
        in_numba(f"{_register_name}.{_axis}")(_register(f"{_register_name}.{_axis}"))
in_numba("laneid")(_register("lane"))


# A mask of lanes is an int32, so that of a whole warp is -1.


@in_numba("ballot_sync")
def _ballot(b: Builder, mask: Operand, predicate: Operand) -> Value:
    return b.cast(TABLE["ballot_sync"].function(b, mask, predicate), i32)


@in_numba("match_any_sync")
def _match_any(b: Builder, mask: Operand, value: Value) -> Value:
    return b.cast(TABLE["match_any_sync"].function(b, mask, value), i32)


@in_numba("match_all_sync")
def _match_all(b: Builder, mask: Operand, value: Value) -> tuple[Value, Value]:
    matching, everyone = TABLE["match_all_sync"].function(b, mask, value)
    return b.cast(matching, i32), everyone


def _bit_count(op: str, result: DType | None = None) -> Callable[..., Value]:
    def count(b: Builder, x: Value) -> Value:
        return b.cast(operate(b, op, x), result or dtype_of(x))

    return count


in_numba("popc", ".bit_count")(_bit_count("popc"))
in_numba("clz")(_bit_count("clz"))
in_numba("ffs")(_bit_count("ffs", u32))


@in_numba("brev")
def _reverse_bits(b: Builder, x: Value) -> Operand:
    (dtype,) = best_case([dtype_of(x)], [(u32,), (u64,)])
    return operate(b, "brev", x if x.dtype.is_float else b.cast(x, dtype))


@in_numba("bitcast", ".view")
def _view(b: Builder, x: Operand | View, dtype: DType) -> Any:
    if isinstance(x, View):
        return MEMBERS[View]["view"].function(b, x, dtype)
    return b.bitcast(b.coerce(x, dtype_of(x)), dtype)


def _to_whole(op: str) -> Callable[..., Operand]:
    def rounded(b: Builder, x: Operand) -> Operand:
        # A rounded literal stays a literal, so that it can be a size.
        result: Operand = operate(b, op, x) if isinstance(x, Value) else TABLE[op].function(b, x)
        return result

    return rounded


for _op in ("floor", "ceil", "trunc"):
    in_numba(_op)(_to_whole(_op))


@in_numba("divmod")
def _divmod(b: Builder, x: Operand, y: Operand) -> tuple[Operand, Operand]:
    """Unlike `//` and `%`, it has signatures only for two operands of one type."""
    dtype, _ = best_case([dtype_of(x), dtype_of(y)], [(each, each) for each in (i64, u64, f32, f64)])
    if dtype is not i64:
        x, y = b.cast(x, dtype), b.cast(y, dtype)
    return operate(b, "floor_div", x, y), operate(b, "floor_mod", x, y)


@in_numba("round")
def _round(b: Builder, x: Operand, ndigits: Operand | None = None) -> Operand:
    if ndigits is None and not isinstance(x, Value):
        whole: Operand = TABLE["round"].function(b, x)
        return whole
    (dtype,) = best_case([dtype_of(x)], [(f32,), (f64,)])
    if ndigits is None:
        return b.cast(b.apply("rint", b.cast(x, dtype)), i64)
    return b.cast(round_to_digits(b, b.cast(x, f64), ndigits), dtype)


@in_numba("numpy.round", "numpy.around")
def _numpy_round(b: Builder, x: Value, decimals: Operand = 0) -> Operand:
    return _round(b, x, decimals) if x.dtype.is_float else b.cast(_round(b, x, decimals), dtype_of(x))


def _extreme(combine: str) -> Callable[..., Operand]:
    def later_if_better(b: Builder, best: Operand, item: Operand) -> Operand:
        common = b.semantics.selected_type(b, [best, item])
        if not common.dtype.is_float or not any(isinstance(each, Value) for each in (best, item)):
            return operate(b, combine, best, item)
        is_better = b.compute("gt" if combine == "max" else "lt", common, [item, best])
        return b.select(is_better, item, best, common)

    def extreme(b: Builder, *values: Reducible | Operand) -> Operand:
        """Two floats go to CUDA's fmax, which ignores a NaN. Otherwise a NaN that comes first stays."""
        items: tuple[Any, ...] = values[0] if len(values) == 1 and isinstance(values[0], tuple) else values
        if len(items) == 1 and isinstance(items[0], View):
            return numpy_library.extreme(combine)(b, items[0])
        are_numbers = len(items) > 1 and all(isinstance(item, Operand) for item in items)
        if not are_numbers or (len(values) == 2 and all(dtype_of(item) in (f32, f64) for item in items)):
            found: Operand = TABLE[combine].function(b, *values)
            return found
        best: Operand = reduce(partial(later_if_better, b), items)
        return best

    return extreme


def _atomic_extreme(name: str) -> Callable[..., Value]:
    def update(
        b: Builder,
        array: View,
        index: Indices,
        value: Operand,
        *,
        scope: ops.Scope = "device",
        order: ops.Order = "relaxed",
    ) -> Value:
        """An element that is a NaN stays one. Only `nanmin` and `nanmax` replace it."""
        if array.dtype in (f32, f64):
            held = TABLE["atomic.load"].function(b, array, index, scope=scope)
            value = b.select(b.apply("isnan", held), held, b.cast(value, array.dtype))
        old: Value = TABLE[name].function(b, array, index, value, scope=scope, order=order)
        return old

    return update


for _op in ("min", "max"):
    in_numba(f"atomic.{_op}")(_atomic_extreme(f"atomic.{_op}"))
    in_numba(_op)(_extreme(_op))
    in_numba(f".{_op}")(numpy_library.extreme(_op))
for _op in ("sum", "prod"):
    in_numba(f".{_op}")(numpy_library.accumulation(_op))


@in_numba("sum")
def _sum(b: Builder, x: Reducible, start: Operand = 0) -> Operand:
    """Python's, which starts from the int64 zero. So float32 numbers are summed in float64."""
    if isinstance(x, View):
        return folded(b, x, start, partial(operate, b, "add"))
    total: Operand = TABLE["sum"].function(b, (start, *x) if isinstance(x, tuple) else x)
    return total
