"""Triton's elementwise functions, its matmul and its random numbers."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, Literal

from playground.frontend.core import predication, tile_algebra, tiles
from playground.frontend.core.builder import Builder
from playground.frontend.core.builtins import philox
from playground.frontend.core.builtins.arithmetic import operate
from playground.frontend.core.builtins.table import TABLE, Builtin, builtin
from playground.frontend.core.control import choose
from playground.frontend.core.items import Conflict, Helper, describe
from playground.frontend.core.pointer_tiles import PointerTile
from playground.frontend.core.triton import (
    TRITON,
    approximately,
    as_tensor,
    common_dtype,
    in_dtype,
    integer_dtype,
)
from playground.ir.types import UNSIGNED, DType, Type, bf16, f16, f32, f64, i32, next_power_of_two, u32
from playground.ir.values import Operand, Value

from .names import LANGUAGE, MODULES, member, tl

Propagation = Literal["none", "all"]


def widened_from_bf16(b: Builder, x: Operand) -> Value:
    value = as_tensor(b, x)
    return b.cast(value, f32) if value.dtype is bf16 else value


def _math(name: str) -> Callable[..., Value]:
    def function(b: Builder, x: Operand) -> Value:
        return approximately(b, b.apply(name, TRITON.to_float(b, x)))

    return function


for _name in ("exp", "exp2", "log", "log2", "cos", "sin", "sqrt", "rsqrt", "erf", "floor", "ceil"):
    tl(_name, method_of=(Value,))(_math(_name))
tl("sqrt_rn", method_of=(Value,))(_math("sqrt"))


@tl("abs", method_of=(Value,))
def _abs(b: Builder, x: Operand) -> Value:
    value = as_tensor(b, x)
    return value if value.dtype.kind in ("unsigned", "bool") else b.coerce(b.apply("abs", value), value.dtype)


def _operator(name: str) -> Callable[..., Value | PointerTile]:
    def function(
        b: Builder, x: Operand | PointerTile, y: Operand, sanitize_overflow: int = True
    ) -> Value | PointerTile:
        if not isinstance(x, PointerTile):
            return TRITON.operate(b, name, (x, y))
        if name == "mul":
            raise b.error("a pointer cannot be multiplied")
        return x.plus(b, y, backward=name == "sub")

    return function


for _name in ("add", "sub", "mul"):
    tl(_name)(_operator(_name))


@tl("div_rn")
def _div_rn(b: Builder, x: Operand, y: Operand) -> Value:
    return b.apply("div", TRITON.to_float(b, x), TRITON.to_float(b, y))


@tl("fdiv")
def _fdiv(b: Builder, x: Operand, y: Operand, ieee_rounding: int = False) -> Value:
    dividend, divisor = as_tensor(b, x), as_tensor(b, y)
    quotient = TRITON.operate(b, "div", (dividend, divisor))
    return (
        b.coerce(quotient, dividend.dtype)
        if dividend.dtype is divisor.dtype and dividend.dtype.is_float
        else quotient
    )


@tl("fma")
def _fma(b: Builder, x: Operand, y: Operand, z: Operand) -> Value:
    values = [as_tensor(b, each) for each in (x, y, z)]
    common = TRITON.joined_type(b, values)
    if not common.dtype.is_float:
        return TRITON.operate(b, "add", (TRITON.operate(b, "mul", values[:2]), values[2]))
    return b.compute("fma", common, values)


@tl("umulhi")
def _umulhi(b: Builder, x: Operand, y: Operand) -> Value:
    values = as_tensor(b, x), as_tensor(b, y)
    if (dtype := common_dtype(*values)).is_float or dtype.bits < 32:
        raise b.error(f"tl.umulhi takes integers of 32 or 64 bits, but is given {dtype}")
    return b.coerce(b.compute("mulhi", Type(UNSIGNED[dtype.itemsize]), in_dtype(b, values, dtype)), dtype)


def _extreme(name: str) -> Callable[..., Value]:
    def function(b: Builder, x: Operand, y: Operand, propagate_nan: Propagation = "none") -> Value:
        values = widened_from_bf16(b, x), widened_from_bf16(b, y)
        result = TRITON.operate(b, name, values)
        if propagate_nan == "all" and result.dtype.is_float:
            return b.select(b.either(*(b.apply("ne", each, each) for each in values)), math.nan, result)
        return result

    return function


_minimum, _maximum = tl("minimum")(_extreme("min")), tl("maximum")(_extreme("max"))


def _bare_extreme(name: str) -> Callable[..., Operand]:
    def function(b: Builder, first: Operand, second: Operand, *more: Operand) -> Operand:
        given = (first, second, *more)
        is_constant = not any(isinstance(each, Value) for each in given)
        return reduce(partial(operate, b, name) if is_constant else partial(_extreme(name), b), given)

    return function


for _name in ("min", "max"):
    builtin(_name, dialect=TRITON)(_bare_extreme(_name))


@tl("clamp")
def _clamp(b: Builder, x: Operand, min: Operand, max: Operand, propagate_nan: Propagation = "none") -> Value:
    return _minimum(b, _maximum(b, x, min, propagate_nan), max, propagate_nan)


@tl("where")
def _where(
    b: Builder, condition: Operand, x: Operand | PointerTile, y: Operand | PointerTile
) -> Value | PointerTile:
    if not isinstance(x, PointerTile) and not isinstance(y, PointerTile):
        dtype = common_dtype(x, y)
        then, otherwise = in_dtype(b, (x, y), dtype)
        return b.select(condition, then, otherwise, Type(dtype))
    if not (isinstance(x, PointerTile) and isinstance(y, PointerTile) and x.dtype is y.dtype):
        raise b.error(f"tl.where cannot choose between {describe(x)} and {describe(y)}")
    test = b.truth(condition)
    if x.array.base is y.array.base:
        return x.at(b.select(test, x.offset, y.offset, TRITON.joined_type(b, [x.offset, y.offset])))
    shape = b.common_shape([x.offset.shape, y.offset.shape])
    first, second = (each.at(b.broadcast(each.offset, shape)) for each in (x, y))
    chosen = None if test.shape else choose(b, test, lambda: first, lambda: second)
    if chosen is None or isinstance(chosen, Conflict):
        raise b.error(
            f"one tile of pointers cannot point into both {x.array.name} and {y.array.name}",
            "Load from each under its own mask, and choose between the values with tl.where.",
        )
    assert isinstance(chosen, PointerTile)
    return chosen


def _logical(name: str) -> Callable[..., Value]:
    def function(b: Builder, x: Operand, other: Operand) -> Value:
        return b.apply(name, b.truth(x), b.truth(other))

    return function


for _name in ("and", "or"):
    member(f"logical_{_name}", of=(Value,))(_logical(_name))


@tl("sigmoid", method_of=(Value,))
def _sigmoid(b: Builder, x: Operand) -> Value:
    # Negating is free, and the sign of a zero makes no difference here.
    power = approximately(b, b.apply("exp", b.apply("neg", TRITON.to_float(b, x))))
    return TRITON.operate(b, "div", (1, TRITON.operate(b, "add", (1, power))))


@tl("cdiv", method_of=(Value,))
def _cdiv(b: Builder, x: Operand, div: Operand) -> Value:
    return as_tensor(b, _cdiv_of_constants(b, x, div))


def _cdiv_of_constants(b: Builder, x: Operand, y: Operand) -> Operand:
    return operate(b, "floor_div", operate(b, "add", x, operate(b, "sub", y, 1)), y)


def _next_power_of_2(b: Builder, n: int) -> int:
    return next_power_of_two(n) if n > 0 else 0


@tl("_log2")
def _log2_of_constant(b: Builder, i: int) -> int:
    """It is private, but libraries that sort import it."""
    return max(i, 1).bit_length() - 1


MODULES["triton"].update(
    cdiv=Builtin("triton.cdiv", _cdiv_of_constants),
    next_power_of_2=Builtin("triton.next_power_of_2", _next_power_of_2),
)


@tl("swizzle2d")
def _swizzle2d(
    b: Builder, i: Operand, j: Operand, size_i: Operand, size_j: Operand, size_g: Operand
) -> tuple[Value, Value]:
    """The position that a row-major one has when groups of `size_g` rows are walked column by column."""
    do = partial(operate, b)
    position, group_size = do("add", do("mul", i, size_j), j), do("mul", size_g, size_j)
    first_row = do("mul", do("floor_div", position, group_size), size_g)
    rows, in_group = _minimum(b, do("sub", size_i, first_row), size_g), do("floor_mod", position, group_size)
    return b.value(do("add", first_row, do("floor_mod", in_group, rows))), b.value(
        do("floor_div", in_group, rows)
    )


def on_each_element(b: Builder, function: Helper | Builtin) -> Helper:
    """Triton calls such a function on single numbers, so it may branch on them. This one takes tiles."""

    def call(arguments: list[Any]) -> Any:
        returned = []

        def build(elements: list[Any]) -> list[Value]:
            result = (
                function.call(elements) if isinstance(function, Helper) else function.call(b, elements, {})
            )
            returned.append(result)
            items = result if isinstance(result, tuple) else (result,)
            if not all(isinstance(item, Value) for item in items):
                raise b.error(f"{function} must return numbers, but returns {describe(result)}")
            return list(items)

        results = predication.for_each_element(b, arguments, build)
        return tuple(results) if isinstance(returned[0], tuple) else results[0]

    return Helper(str(function), call)


@tl("map_elementwise")
def _map_elementwise(b: Builder, scalar_fn: Helper | Builtin, *args: Value, pack: int = 1) -> Any:
    if pack != 1:
        raise b.error("tl.map_elementwise takes one element at a time here", "Leave out pack.")
    return on_each_element(b, scalar_fn).call(list(args))


@tl("dot")
def _dot(
    b: Builder,
    input: Value,
    other: Value,
    acc: Value | None = None,
    input_precision: str | None = None,
    allow_tf32: int | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: DType = f32,
) -> Value:
    precision = (input_precision or ("tf32" if allow_tf32 or allow_tf32 is None else "ieee")).lower()
    if precision not in ("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6"):
        raise b.error(f"there is no input_precision {input_precision!r}", 'Use "tf32" or "ieee".')
    if min(len(input.shape), len(other.shape)) < 2 or input.shape[-1] != other.shape[-2]:
        raise b.error(
            f"tl.dot cannot multiply tiles of shapes {input.shape} and {other.shape}",
            "A tile of shape (m, k) multiplies one of shape (k, n). tl.trans swaps a tile's axes.",
        )
    if input.dtype is not other.dtype and not (input.dtype.is_fp8 and other.dtype.is_fp8):
        raise b.error(
            f"tl.dot multiplies tiles of one dtype, but these hold {input.dtype} and {other.dtype}",
            "Convert one with .to().",
        )
    if input.dtype is f16 or input.dtype.is_fp8:
        dtype = out_dtype
    else:
        dtype = f64 if input.dtype is f64 else f32 if input.dtype.is_float else i32
    start = tiles.full(b, (*input.shape[:-1], other.shape[-1]), 0, dtype) if acc is None else acc
    return tile_algebra.mma(b, input, other, start, truncates=input.dtype is f32 and precision == "tf32")


# Random numbers


def _random(name: str) -> Callable[..., Any]:
    def function(b: Builder, seed: Operand, offset: Operand, n_rounds: int = 10) -> Any:
        return TABLE[name].function(b, seed, offset, n_rounds)

    return function


for _name in ("randint", "rand", "randn", "randint4x", "rand4x", "randn4x"):
    tl(_name)(_random(_name))


@tl("philox")
def _philox(
    b: Builder, seed: Operand, c0: Operand, c1: Operand, c2: Operand, c3: Operand, n_rounds: int = 10
) -> tuple[Value, ...]:
    counter = [as_tensor(b, each) for each in (c0, c1, c2, c3)]
    if wrong := [each.dtype for each in counter if each.dtype.bits != 32]:
        raise b.error(f"tl.philox takes a counter of 32-bit words here, but is given {wrong[0]}")
    return tuple(philox.scrambled(b, seed, [b.bitcast(each, u32) for each in counter], n_rounds))


@tl("uint_to_uniform_float")
def _uint_to_uniform_float(b: Builder, x: Value) -> Value:
    if x.dtype not in (integer_dtype(32, True), integer_dtype(32, False)):
        raise b.error(f"this takes integers of 32 bits here, but is given {x.dtype}")
    return philox.uniform(b, x)


@tl("pair_uniform_to_normal")
def _pair_uniform_to_normal(b: Builder, u1: Value, u2: Value) -> tuple[Value, ...]:
    return tuple(philox.normal_pair(b, u1, u2))


_IN_MATH = "exp exp2 log log2 cos sin sqrt sqrt_rn rsqrt abs fdiv div_rn erf floor ceil fma umulhi"
MODULES["math"].update({name: LANGUAGE[name] for name in _IN_MATH.split()})
MODULES["math"].update(min=LANGUAGE["minimum"], max=LANGUAGE["maximum"])
