"""The elementwise functions of cutile-rs, and its conversions."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from playground.frontend.rust.arguments import Call
from playground.frontend.rust.inference import guess_of, guessed
from playground.frontend.rust.places import conform, describe
from playground.frontend.rust.scalars import converted
from playground.frontend.rust.types import Named
from playground.ir.builder import IRBuilder
from playground.ir.types import UNSIGNED, boolean, f32, f64, i32
from playground.ir.values import Value

from .hooks import DIALECT, stored_as
from .operands import (
    also_functions,
    as_signed,
    expected_shape,
    like,
    mode,
    same_tiles,
    tile,
    tile_type,
    wanted_element,
)

# For each domain: the function, Python's built-in, the number of tiles, and the modes that follow them.
_FUNCTIONS = {
    "floats": [
        *(f"{name} {name} 1" for name in ("ceil", "floor", "exp", "log", "log2")),
        *(f"{name} {name} 1" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")),
        *(f"{name}f {name} 2 rounding ftz" for name in ("add", "sub", "mul")),
        "remf fmod 2",
        "negf negative 1",
        "absf abs 1",
        "atan2 atan2 2",
        "pow pow 2",
        "fpowf pow 2",
        "exp_with_rounding exp 1 rounding",
        "tanh_with_rounding tanh 1 rounding",
        "fma fma 3 rounding ftz",
        "exp2 exp2 1 ftz",
        "rsqrt rsqrt 1 ftz",
        "maxf maximum 2 nan ftz",
        "minf minimum 2 nan ftz",
    ],
    "integers": [
        *(f"{name}i {name} 2 overflow" for name in ("add", "sub", "mul")),
        *(f"{name}i bitwise_{name} 2" for name in ("and", "or", "xor")),
        "remi fmod 2",
        "negi negative 1 overflow",
        "maxi maximum 2",
        "mini minimum 2",
        "noti bitwise_not 1",
        "shli left_shift 2 overflow",
        "shri right_shift 2",
        "ceil_div cdiv 2",
    ],
    "numbers": [f"{name}{suffix} {name}imum 2" for name in ("min", "max") for suffix in ("", "_tile")],
}
_PREDICATES = {
    "Equal": "eq",
    "NotEqual": "ne",
    "LessThan": "lt",
    "LessThanOrEqual": "le",
    "GreaterThan": "gt",
    "GreaterThanOrEqual": "ge",
}
_DIRECTED = {"Zero": "trunc", "NearestIntToZero": "trunc", "NegativeInf": "floor", "PositiveInf": "ceil"}
_SMALLEST_NORMAL = 2.0**-126
# How many arguments each takes.
_RAW_ASSUMPTIONS = {"assume_div_by_raw": 4, "assume_bounds_raw": 3, "assume_same_elements_raw": 2}


def _require_domain(call: Call, value: Value, domain: str) -> None:
    if domain != "numbers" and value.dtype.is_float != (domain == "floats") and not guess_of(value):
        found = describe(call.frame, value)
        raise call.refuse(0, f"{call.name} works on {domain}, but this is {found}", "Use convert_tile(t).")


def _operands(call: Call, count: int, modes: int, domain: str) -> list[Value]:
    call.require_count(count + modes)
    operands = same_tiles(call, range(count), call.expected)
    _require_domain(call, operands[0], domain)
    return operands


def _require_nearest(call: Call, position: int) -> None:
    """The exact result satisfies `Approx` and `Full` too."""
    if mode(call, position, "rounding") in (*_DIRECTED, "NearestAway"):
        message = f"{call.name} cannot round this way: kernels do not have directed rounding"
        raise call.frame.unsupported(message, "Use rounding::NearestEven.", at=call.nodes[position])


def _flushed(b: IRBuilder, x: Value) -> Value:
    """With `ftz::Enabled`, an f32 operand or result that is subnormal becomes a zero of its sign."""
    if x.dtype is not f32:
        return x
    return b.select(b.apply("lt", b.apply("abs", x), _SMALLEST_NORMAL), b.apply("mul", x, 0.0), x)


def _elementwise(builtin: str, count: int, groups: list[str], domain: str, call: Call) -> Value:
    b, operands, enabled = call.b, _operands(call, count, len(groups), domain), set()
    for position, group in enumerate(groups, count):
        if group == "rounding":
            _require_nearest(call, position)
        elif mode(call, position, group) == "Enabled":
            enabled.add(group)
    keywords = {"propagate_nan": "nan" in enabled} if "nan" in groups else {}
    if "ftz" not in enabled:
        result = call.builtin(builtin, *operands, **keywords)
    elif builtin == "exp2":
        result = call.builtin(builtin, *operands, flush_to_zero=True)
    else:
        result = _flushed(b, call.builtin(builtin, *(_flushed(b, x) for x in operands), **keywords))
    return like(result, operands[0])


for _domain, _rows in _FUNCTIONS.items():
    for _name, _builtin, _count, *_groups in map(str.split, _rows):
        DIALECT.function(_name)(partial(_elementwise, _builtin, int(_count), _groups, _domain))


@DIALECT.function("divf", "true_div")
def _divide(call: Call) -> Value:
    """`true_div` is `divf` with `rounding::Approx` and `ftz::Enabled`."""
    b, has_modes = call.b, call.name == "divf"
    x, y = _operands(call, 2, 2 if has_modes else 0, "floats")
    if has_modes:
        _require_nearest(call, 2)
    if not has_modes or mode(call, 3, "ftz") == "Enabled":
        quotient = _flushed(b, b.apply("div", _flushed(b, x), _flushed(b, y)))
    else:
        quotient = b.apply("div", x, y)
    if x.dtype is f32 and (not has_modes or mode(call, 2, "rounding") == "Approx"):
        # The GPU multiplies by the reciprocal, which is zero for so large a divisor.
        is_huge = b.apply("gt", b.apply("abs", y), 1 / _SMALLEST_NORMAL)
        quotient = b.select(is_huge, b.apply("mul", x, b.apply("copysign", b.cast(0, f32), y)), quotient)
    return like(quotient, x)


@DIALECT.function("fpowi", takes=2)
def _power_of_integer(call: Call) -> Value:
    b, base = call.b, tile(call, 0, call.expected)
    _require_domain(call, base, "floats")
    exponent = call.argument(1, tile_type(None, base.shape) if base.shape else i32)
    if not exponent.dtype.is_integer:
        raise call.refuse(1, f"fpowi needs an integer exponent, but this is {exponent.dtype}", "Use pow.")
    # Only an f64 holds every i32, and so knows whether it is odd.
    power = b.apply("pow", b.cast(base, f64), b.cast(as_signed(b, exponent), f64))
    return like(b.cast(power, base.dtype), base)


@DIALECT.function("absi")
def _absolute(call: Call) -> Value:
    """Tile IR reads the operand as signed, whatever its Rust type."""
    b, (x,) = call.b, _operands(call, 1, 0, "integers")
    return like(b.bitcast(b.apply("abs", as_signed(b, x)), x.dtype), x)


@DIALECT.function("mulhii")
def _multiply_high(call: Call) -> Value:
    """Tile IR reads the operands as unsigned, whatever their Rust type."""
    b, (x, y) = call.b, _operands(call, 2, 0, "integers")
    bits = UNSIGNED[x.dtype.itemsize]
    return like(b.bitcast(b.apply("mulhi", b.bitcast(x, bits), b.bitcast(y, bits)), x.dtype), x)


@DIALECT.function("sqrt")
def _sqrt(call: Call) -> Value:
    b, (x,) = call.b, _operands(call, 1, 2, "floats")
    direction = mode(call, 1, "rounding")
    if mode(call, 2, "ftz") == "Enabled":
        x = like(_flushed(b, x), x)
    root = b.apply("sqrt", x)
    if direction in _DIRECTED:
        # The nearest root is the directed one or its neighbour, and its square's error tells which.
        step, wide = (1 if direction == "PositiveInf" else -1), (f32 if root.dtype.is_half else root.dtype)
        exact = b.cast(root, wide)
        error = b.apply("fma", exact, exact, b.apply("neg", b.cast(x, wide)))
        bits = b.bitcast(root, UNSIGNED[root.dtype.itemsize])
        neighbour = b.bitcast(b.apply("add" if step > 0 else "sub", bits, 1), root.dtype)
        root = b.select(b.apply("lt" if step > 0 else "gt", error, 0.0), neighbour, root)
    return like(root, x)


@DIALECT.function("divi")
def _divi(call: Call) -> Value:
    x, y = _operands(call, 2, 1, "integers")
    builtin = {"NegativeInf": "floordiv", "PositiveInf": "cdiv"}.get(mode(call, 2, "rounding"))
    return like(call.builtin(builtin, x, y) if builtin else call.b.apply("trunc_div", x, y), x)


@DIALECT.function("select", takes=3)
def _select(call: Call) -> Value:
    then, otherwise = same_tiles(call, range(1, 3), call.expected)
    return like(call.b.select(call.argument(0, tile_type(boolean, then.shape)), then, otherwise), then)


# Comparisons


def _compare_tiles(name: str, call: Call) -> Value:
    call.require_count(2)
    return call.b.apply(name, *same_tiles(call, range(2), None))


def _ordered_comparison(b: IRBuilder, name: str, left: Value, right: Value) -> Value:
    """False where either is NaN, even for `ne`."""
    if name == "ne" and left.dtype.is_float:
        return b.apply("or", b.apply("lt", left, right), b.apply("gt", left, right))
    return b.apply(name, left, right)


for _name in _PREDICATES.values():
    DIALECT.function(f"{_name}_tile")(partial(_compare_tiles, _name))


@DIALECT.function("cmpi", "cmpf")
def _compare(call: Call) -> Value:
    b, on_floats = call.b, call.name == "cmpf"
    call.require_count(3 + on_floats)
    x, y = same_tiles(call, range(2), None)
    _require_domain(call, x, "floats" if on_floats else "integers")
    name = _PREDICATES[mode(call, 2, "predicate")]
    if not on_floats or mode(call, 3, "cmp_ordering") == "Ordered":
        return _ordered_comparison(b, name, x, y)
    opposite = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}[name]
    return b.apply("not", _ordered_comparison(b, opposite, x, y))


# Conversions. Their result's element type comes from the context.


def _converted(call: Call, source: Value, generic: int) -> Value:
    dtype, guess = wanted_element(call, generic, source.dtype)
    if guess is not None and not guess.is_settled:
        # A value of its own, since the guess must not pass back to the source.
        return guessed(call.b.raw("cast", replace(source.type, dtype=dtype), source), guess)
    return converted(call.frame, source, dtype)


@DIALECT.function("convert_tile", "convert_scalar", takes=1)
def _convert(call: Call) -> Value:
    return _converted(call, tile(call, 0, tile_type(None, expected_shape(call))), 0)


@DIALECT.function("ftof", "itof", "ftoi", "exti", "trunci")
def _convert_exactly(call: Call) -> Value:
    call.require_count(1 if call.name == "exti" else 2)
    source = tile(call, 0, tile_type(None, expected_shape(call)))
    _require_domain(call, source, "floats" if call.name.startswith("f") else "integers")
    if call.name == "ftoi":
        source = call.b.apply(_DIRECTED.get(mode(call, 1, "rounding"), "rint"), source)
    elif call.name == "trunci":
        mode(call, 1, "overflow")
    elif call.name != "exti":
        _require_nearest(call, 1)
    return _converted(call, source, 1)


@DIALECT.function("ftoi_saturating", takes=2)
def _convert_saturating(call: Call) -> Value:
    """Every conversion here saturates. Without saturation, upstream leaves those results undefined."""
    source = tile(call, 0, tile_type(None, expected_shape(call)))
    _require_domain(call, source, "floats")
    mode(call, 1, "saturating")
    return _converted(call, source, 1)


@DIALECT.function("bitcast", takes=1)
def _bitcast(call: Call) -> Value:
    source = tile(call, 0)
    dtype, guess = wanted_element(call, 1, source.dtype)
    return guessed(call.b.bitcast(source, stored_as(dtype)), guess)


@DIALECT.function("scalar_to_tile", "tile_to_scalar", takes=1)
def _between_scalar_and_tile(call: Call) -> Value:
    source = tile(call, 0, call.expected)
    if any(extent > 1 for extent in source.shape):
        hint = "Reduce it first, or take one element with extract."
        raise call.refuse(
            0, f"{call.name} needs one element, but this is {describe(call.frame, source)}", hint
        )
    return like(call.b.reshape(source, ()), source)


@DIALECT.constant("number::ZERO", "number::ONE")
def _zero_or_one(call: Call) -> Value:
    return call.b.cast(int(call.name.endswith("ONE")), call.receiver)


@DIALECT.function(
    *(
        f"assume_{fact}"
        for fact in ("div_by", "div_by_every_along", "bounds", "bounds_lower", "bounds_upper")
    ),
    *(f"assume_same_elements_{rank}d" for rank in range(1, 5)),
    *_RAW_ASSUMPTIONS,
)
def _assume(call: Call) -> Any:
    """Hints for Tile IR. Alignment is read from the arguments here, and nothing is assumed."""
    call.require_count(_RAW_ASSUMPTIONS.get(call.name, 1))
    return call.argument(0, hint=call.expected)


@DIALECT.method(Value, "likely", takes=0)
def _likely(call: Call) -> Any:
    """A hint for the compiler, which leaves the condition as it is."""
    return conform(call.frame, call.receiver, tile_type(boolean, call.receiver.shape))


also_functions(1, likely="likely")


@DIALECT.function("with_likelihood")
def _with_likelihood(call: Call) -> Any:
    return call.arguments(tile_type(boolean), Named("Likelihood"))[0]
