"""The meaning of a function that is marked `@cuda.jit`: Numba-CUDA's.

Numba lists the signatures of each operator, and takes the one that its operands convert to most safely. So
`int32 + int32` is `int64`, `uint64 + int64` is `int64`, and `float32 * int32` is `float64`.

An `int64` is held as a weak i32 wherever the launch's ranges show that to be enough.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, reduce
from itertools import product

import numpy as np

from playground.ir.elementwise import COMPARISONS, TABLE
from playground.ir.types import (
    DTYPES,
    EXTENSION_DTYPES,
    DType,
    Number,
    Type,
    bf16,
    boolean,
    f16,
    f32,
    f64,
    from_numpy,
    i8,
    i16,
    i32,
    i64,
    u8,
    u64,
)
from playground.ir.values import Operand, Value

from .builder import Builder
from .semantics import Semantics

# The dtypes of a signature's parameters.
Case = tuple[DType, ...]

_INTEGERS = [dtype for dtype in DTYPES if dtype.is_integer]
_MACHINE_PAIRS: list[Case] = list(product((i64, u64), repeat=2))
# The math functions that have a version for 16-bit floats.
_ON_HALVES = ("sin", "cos", "ceil", "floor", "sqrt", "log", "log2", "log10", "exp", "exp2", "abs", "trunc")


def dtype_of(operand: Operand) -> DType:
    """The type that Numba would give it."""
    if isinstance(operand, Value):
        return (f64 if operand.dtype.is_float else i64) if operand.type.weak else operand.dtype
    if isinstance(operand, bool | float):
        return boolean if isinstance(operand, bool) else f64
    return u64 if operand > i64.highest else i64


def _cost(source: DType, target: DType) -> tuple[int, int, int]:
    """Counts a conversion as unsafe, as safe, or as a promotion. A lower tuple is a better match."""
    if source is target:
        return 0, 0, 0
    if source.kind == target.kind and source.bits < target.bits:
        return 0, 0, 1
    if target.is_float and source.is_integer:
        is_safe = target is f64 or source is i8 or (target is f32 and source in (i16, u8))
    else:
        is_safe = source is boolean or (
            (source.kind, target.kind) == ("unsigned", "signed") and source.bits < target.bits
        )
    return (0, 1, 0) if is_safe else (1, 0, 0)


def best_case(given: Sequence[DType], cases: Sequence[Case]) -> Case:
    """The signature that `given` converts to most safely. A tie goes to the first."""
    return min(cases, key=lambda case: [*map(sum, zip(*map(_cost, given, case), strict=True))])


def _all(count: int, *dtypes: DType) -> list[Case]:
    return [(dtype,) * count for dtype in dtypes]


@cache
def _operator_case(name: str, given: Case) -> Case:
    halves = [dtype for dtype in (f16, bf16) if dtype in given]
    if name in COMPARISONS:
        return best_case(given, _all(2, boolean, *_INTEGERS, f32, f64, *halves))
    if name in ("and", "or", "xor"):
        return best_case(given, [(boolean, boolean), *_MACHINE_PAIRS])
    if name == "pow":
        by_integers = product((f32, f64), (i32, i64, u64))
        return best_case(given, [*_MACHINE_PAIRS, *by_integers, *_all(2, f32, f64)])
    halves = halves if name in ("add", "sub", "mul", "div") else []
    return best_case(given, [*_MACHINE_PAIRS, *_all(2, f32, f64, *halves)])


@cache
def _math_dtype(name: str, given: Case) -> DType:
    """The dtype that a function of `math` computes in, which is a float whatever it is given."""
    cases = _all(len(given), f32, f64)
    if len(given) == 1 and given[0].is_half and name in _ON_HALVES:
        return given[0]
    if name == "pow":
        cases += [(f32, i32), (f64, i32)]
    elif len(given) == 1 or name in ("atan2", "hypot"):
        cases = _all(len(given), i64, u64) + cases
    first = best_case(given, cases)[0]
    return first if first.is_float else f64


def unified(a: DType, b: DType) -> DType:
    """Where paths join, Numba promotes as NumPy does. So `uint64` and `int64` join in `float64`."""
    if a is not b:
        a, b = (f32 if dtype in EXTENSION_DTYPES else dtype for dtype in (a, b))
    return a if a is b else from_numpy(np.promote_types(a.numpy, b.numpy)) or f64


def _unified_all(dtypes: Sequence[DType]) -> DType:
    return reduce(unified, sorted(dtypes, key=lambda dtype: dtype.bits))


def _type_for(b: Builder, dtype: DType, operands: Sequence[Operand]) -> Type:
    return Type(b.exact_dtype(operands, grows=False), weak=True) if dtype is i64 else Type(dtype)


def compute_in(b: Builder, name: str, dtype: DType, operands: Sequence[Operand]) -> Value:
    if dtype is i64 and not TABLE[name].keeps_width:
        return b.exactly(name, operands)
    result = b.compute(name, Type(dtype), operands)
    if dtype is f64:
        b.slips[result] = "f64 arithmetic"
    return result


class Numba(Semantics):
    name = "Numba"
    has_exact_integers = True
    wraps_negative_indices = True
    converts_by_annotation = False
    folds_names_as_python = False

    def for_library(self, library: str) -> Semantics:
        return _LIBRARIES.get(library, self)

    def literal_dtype(self, b: Builder, literal: Number) -> DType:
        return dtype_of(literal)

    def argument_type(self, given: Type) -> Type:
        return Type(given.dtype) if given.dtype.is_float else given

    def operate(self, b: Builder, name: str, operands: Sequence[Operand]) -> Value:
        given, entry = tuple(map(dtype_of, operands)), TABLE[name]
        if entry.domain in ("integer", "bits") and any(dtype.is_float for dtype in given):
            return b.apply(name, *operands)  # Raises.
        if name in ("neg", "not") and given[0].is_integer:
            # These work in the operand's own width, and only then widen: -uint8(1) is 255.
            result = compute_in(b, name, given[0], operands)
            wide = _type_for(b, u64 if given[0].kind == "unsigned" else i64, [result])
            return result if result.dtype is wide.dtype and result.type.weak else b.converted(result, wide)
        if name in ("min", "max"):
            return compute_in(b, name, _unified_all(given), operands)
        if entry.domain == "float" and name != "div":
            return compute_in(b, name, _math_dtype(name, given), operands)
        if entry.arity == 1 or entry.keeps_width:
            is_count = given[0] is boolean and name != "not"
            return compute_in(b, name, i64 if is_count else _unified_all(given), operands)
        if name in ("shl", "shr"):
            return self._settled(
                b, name, compute_in(b, name, u64 if given[0].kind == "unsigned" else i64, operands)
            )
        first, second = _operator_case(name, given)
        dtype = first if first is second or first.is_float else i64
        result = compute_in(b, name, f64 if name == "div" and dtype.is_integer else dtype, operands)
        return self._settled(b, name, result)

    def _settled(self, b: Builder, name: str, result: Value) -> Value:
        """Numba joins all the types that an expression has had while it inferred those of a loop.

        That matters in one case. An expression that was unsigned in the first iteration, and signed once
        its variable had been joined with a signed value, is a `float64`.
        """
        now = dtype_of(result)
        if now is u64:
            b.earlier_dtypes[b.span, name] = u64
        return b.cast(result, f64) if now is i64 and b.earlier_dtypes.get((b.span, name)) is u64 else result

    def to_float(self, b: Builder, operand: Operand) -> Value:
        dtype = dtype_of(operand)
        return b.cast(operand, dtype if dtype.is_float else f64)

    def complex_part_type(self, b: Builder, parts: Sequence[Operand]) -> Type:
        return Type(f32 if all(dtype_of(part) is f32 for part in parts) else f64)

    def joined_type(self, b: Builder, items: Sequence[Operand]) -> Type:
        return _type_for(b, _unified_all([dtype_of(item) for item in items]), items)

    def counter_type(self, b: Builder, bounds: Sequence[Operand]) -> Type:
        dtype = best_case([dtype_of(bound) for bound in bounds], _all(len(bounds), i32, i64, u64))[0]
        return _type_for(b, dtype, bounds)


class _Math(Numba):
    """`math.floor`, `math.fabs`, `math.pow` and their kin give floats, even of integers."""

    def operate(self, b: Builder, name: str, operands: Sequence[Operand]) -> Value:
        return compute_in(b, name, _math_dtype(name, tuple(map(dtype_of, operands))), operands)


class _Ufuncs(Numba):
    """NumPy's functions keep narrow integers narrow, and any integer may be converted to their `float32`."""

    def operate(self, b: Builder, name: str, operands: Sequence[Operand]) -> Value:
        given = [dtype_of(operand) for operand in operands]
        floats = [dtype for dtype in given if dtype.is_float]
        dtype = _unified_all(floats or given)
        if floats or TABLE[name].domain == "float":
            dtype = unified(dtype, f32)
        elif dtype is boolean and TABLE[name].domain in ("number", "integer"):
            dtype = i8
        return compute_in(b, name, dtype, operands)


class _Libdevice(Numba):
    """A name without the suffix f is the function on doubles."""

    def operate(self, b: Builder, name: str, operands: Sequence[Operand]) -> Value:
        return compute_in(b, name, f64, operands)


NUMBA = Numba()
_LIBRARIES = {"math": _Math(), "numpy": _Ufuncs(), "libdevice": _Libdevice()}
