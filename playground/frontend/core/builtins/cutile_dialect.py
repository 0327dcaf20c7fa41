"""The built-ins whose types or values are different in a function that is marked `@ct.kernel`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from playground.frontend.core.builder import Builder
from playground.frontend.core.cutile import CUTILE
from playground.ir.types import DType, Shape, boolean, f32, i32
from playground.ir.values import Operand, Value, View

from .arithmetic import astype, operate
from .reductions import Reducible
from .table import TABLE, builtin

in_cutile = partial(builtin, dialect=CUTILE)

_SMALLEST_NORMAL_F32 = 2.0**-126


def flushed_to_zero(b: Builder, item: Any) -> Any:
    """What `flush_to_zero=True` makes of an operand or a result: a subnormal f32 becomes a signed zero."""
    if not (isinstance(item, Value) and item.dtype is f32):
        return item
    is_subnormal = b.apply("lt", b.apply("abs", item), _SMALLEST_NORMAL_F32)
    return b.select(is_subnormal, b.apply("copysign", 0.0, item), item)


@in_cutile("astype", ".astype")
def _astype(b: Builder, x: Operand, dtype: DType) -> Operand:
    # A literal that has this dtype already stays a literal, and so yields to what it meets.
    return x if not isinstance(x, Value) and b.value(x).dtype is dtype else astype(b, x, dtype)


@in_cutile("astile")
def _astile(b: Builder, value: Any, dtype: DType | None = None) -> Operand:
    if dtype is not None and isinstance(value, Operand):
        return _astype(b, value, dtype)
    tile: Value = TABLE["astile"].function(b, value, dtype)
    return tile


@in_cutile(".strides")
def _strides(b: Builder, x: View) -> tuple[Operand, ...]:
    """cuTile counts elements, where NumPy and Numba count bytes."""
    return tuple(map(b.as_size, x.strides))


@in_cutile("where")
def _where(b: Builder, cond: Operand, x: Operand, y: Operand) -> Value:
    return b.where(_astype(b, cond, boolean), x, y)


def _wrapping(name: str) -> Callable[..., Operand]:
    def wrapping(b: Builder, x: Operand, y: Operand) -> Operand:
        typed = next((each for each in (x, y) if isinstance(each, Value)), None)
        given = (b.cast(each, typed.dtype) if typed and isinstance(each, int) else each for each in (x, y))
        return operate(b, name, *given)

    return wrapping


for _name in ("add", "sub", "mul"):
    in_cutile(f"wrapping_{_name}")(_wrapping(_name))


def _extreme(name: str) -> Callable[..., Operand]:
    def extreme(
        b: Builder,
        x: Reducible,
        axis: Shape | None = None,
        *,
        keepdims: bool = False,
        propagate_nan: bool = False,
    ) -> Operand:
        x = b.cast(x, i32) if isinstance(x, Value) and x.dtype is boolean else x
        result: Operand = TABLE[name].function(b, x, axis, keepdims=keepdims, propagate_nan=propagate_nan)
        return result

    return extreme


for _name in ("min", "max"):
    in_cutile(f"a{_name}")(_extreme(f"a{_name}"))
