"""Triton's loops, printing and assertions, and the hints that change no result."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from playground.diagnostics import Span
from playground.frontend.core.builder import Builder
from playground.frontend.core.builtins.printing import message_of
from playground.frontend.core.builtins.table import TABLE, builtin, constant_integer
from playground.frontend.core.control import assert_that
from playground.frontend.core.items import Counted, Text, describe
from playground.frontend.core.pointer_tiles import PointerTile
from playground.frontend.core.triton import TRITON
from playground.ir import ops
from playground.ir.faults import separated
from playground.ir.values import Field, Message, Operand, Value

from .names import tl


@builtin("range", dialect=TRITON)
@tl("range")
def _range(
    b: Builder,
    arg1: Operand,
    arg2: Operand | None = None,
    step: Operand | None = None,
    num_stages: Any = None,
    loop_unroll_factor: Any = None,
    disallow_acc_multi_buffer: Any = False,
    flatten: Any = False,
    warp_specialize: Any = False,
    disable_licm: Any = False,
) -> Counted:
    start, stop = (0, arg1) if arg2 is None else (arg1, arg2)
    counted: Counted = TABLE["range"].function(b, start, stop, step)
    return counted


@tl("static_range")
def _static_range(b: Builder, arg1: int, arg2: int | None = None, step: int | None = None) -> Any:
    return TABLE["static_iter"].function(b, _range(b, arg1, arg2, step))


@tl("condition")
def _condition(b: Builder, arg1: Operand, disable_licm: Any = False) -> Operand:
    return arg1


@tl("assume")
def _assume(b: Builder, cond: Operand) -> None:
    """Nothing is assumed, since a false assumption would make the checks unsound."""


@tl("debug_barrier")
def _debug_barrier(b: Builder) -> None:
    """A program's accesses always happen in the order in which they are written."""


@tl("gdc_wait", module="extra")
@tl("gdc_launch_dependents", module="extra")
def _dependent_launch(b: Builder) -> None:
    """A launch starts only when the one before it has ended, so there is nothing to wait for."""


@tl("is_cuda", module="target_info")
def _is_cuda(b: Builder) -> bool:
    return True


@tl("is_hip", "is_hip_cdna3", "is_hip_cdna4", module="target_info")
def _is_hip(b: Builder) -> bool:
    return False


def _shown(b: Builder, item: Any, as_hex: int = False) -> Message:
    if isinstance(item, PointerTile):
        return f"{item.array.name} + ", *message_of(b, item.offset)
    if as_hex and isinstance(item, Value) and item.dtype.bits > 1:
        return message_of(b, b.bitcast(item, TABLE[f"u{item.dtype.bits}"]), "#x")
    return message_of(b, item)


@builtin("print", dialect=TRITON)
@tl("device_print")
def _device_print(b: Builder, prefix: Any = "", *args: Any, hex: int = False) -> None:
    """One line for each program, where Triton prints one for each element."""
    if isinstance(prefix, str) and args:
        prefix = f"{prefix.rstrip(': ')}:"
    program = ("pid (", *separated([Field(b.block_index(axis)) for axis in range(3)]), ")")
    b.emit(
        ops.Print, (*program, *(part for item in (prefix, *args) for part in (" ", *_shown(b, item, hex))))
    )


@tl("device_assert")
def _device_assert(b: Builder, cond: Operand, msg: Any = "", mask: Operand | None = None) -> None:
    holds = b.truth(cond) if mask is None else b.either(b.truth(cond), b.apply("not", b.truth(mask)))
    assert_that(b, holds, lambda: message_of(b, msg or b.span.text))


def _static_text(item: Any) -> str:
    """A tensor is shown as its type."""
    if isinstance(item, Text):
        return "".join(_static_text(part if isinstance(part, str) else part.value) for part in item.message)
    if isinstance(item, Value):
        return str(item.type if item.constant is None or item.shape else item.constant)
    if isinstance(item, tuple):
        return f"[{', '.join(map(_static_text, item))}]"
    return str(item)


@lru_cache(maxsize=1024)
def _print_once(span: Span, text: str) -> None:
    """A line may be built many times for one launch."""
    print(text, end="")


@tl("static_print")
def _static_print(b: Builder, *values: Any, sep: str = " ", end: str = "\n", flush: Any = False) -> None:
    _print_once(b.span, sep.join(map(_static_text, values)) + end)


@tl("static_assert")
def _static_assert(b: Builder, cond: Any, msg: Any = "") -> None:
    if (holds := constant_integer(cond)) is None:
        raise b.error(
            f"tl.static_assert needs a constant condition, but this is {describe(cond)}",
            "Use tl.device_assert for what is known only at run time.",
        )
    if not holds:
        raise b.error(f"static assertion failed: {_static_text(msg) or b.span.text}")
