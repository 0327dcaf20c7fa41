"""A thread's place in the launch, barriers, warp functions and atomics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from playground.ir import arrays, ops
from playground.ir.elementwise import identity
from playground.ir.types import ALL_LANES, WARP_SIZE, Type, i32, u32, u64
from playground.ir.values import Access, Value

from .. import nodes
from .table import Call, Reader, intrinsic

_REGISTERS = ("threadIdx", "blockIdx", "blockDim", "gridDim")
# In the order of the enums of <cuda/atomic>.
_SCOPES: tuple[ops.Scope, ...] = ("system", "device", "block")
_ORDERS: tuple[ops.Order, ...] = ("relaxed", "acquire", "acquire", "release", "acq_rel", "seq_cst")


def variable(reader: Reader, declared: nodes.Variable) -> tuple[Value, ...]:
    if declared.name not in _REGISTERS:
        raise reader.lacks(f"variables that another file defines, such as {declared.name}")
    return tuple(reader.b.cast(reader.b.special(f"{declared.name}.{axis}", i32), u32) for axis in "xyz")


@intrinsic("__pg_lane")
def _lane(call: Call) -> Value:
    return call.b.special("lane", i32)


@intrinsic("clock|clock64")
def _clock(call: Call) -> Value:
    return call.b.make(ops.Clock, Type(u64), "cycles")


@intrinsic("__(syncthreads(?:_count|_and|_or)?|syncwarp|threadfence(?:_block|_system)?|activemask)")
@intrinsic("__((?:ballot|any|all|match_any)_sync)")
@intrinsic("__pg_(grid_sync)")
def _as_in_python(call: Call, *arguments: Value) -> Any:
    return call.builtin(call.parts[0], *arguments)


@intrinsic("__uni_sync")
def _agree(call: Call, mask: Value, predicate: Value) -> Any:
    return call.builtin("eq_sync", mask, predicate)


@intrinsic("__shfl(_up|_down|_xor)?_sync")
def _shuffle(call: Call, mask: Value, value: Value, selector: Value, width: Value) -> Any:
    b, (mode,) = call.b, call.parts
    if width.constant is not None:
        return call.builtin(f"shfl{mode}_sync", mask, value, selector, width)
    lane, within = b.special("lane", i32), b.apply("sub", width, 1)
    distance = b.apply("and", b.cast(selector, i32), WARP_SIZE - 1)
    first, last = b.apply("and", lane, b.apply("not", within)), b.apply("or", lane, within)
    if not mode:
        source = b.apply("or", first, b.apply("and", distance, within))
    else:
        source = b.apply({"_up": "sub", "_down": "add", "_xor": "xor"}[mode], lane, distance)
        exists = b.apply("ge", source, first) if mode == "_up" else b.apply("le", source, last)
        source = b.select(exists, source, lane)
    return call.builtin("shfl_sync", mask, value, source)


@intrinsic("__reduce_(add|min|max|and|or|xor)_sync")
def _reduce(call: Call, mask: Value, value: Value) -> Any:
    b, (combine,) = call.b, call.parts
    if mask.constant == ALL_LANES:
        return call.builtin("warp_reduce", value, "sum" if combine == "add" else combine)
    # Every member reads each member in turn.
    total, own = b.cast(identity(combine, value.dtype), value.dtype), b.special("lane", i32)
    for lane in range(WARP_SIZE):
        is_member = b.truth(b.apply("and", mask, b.cast(1 << lane, u32)))
        if is_member.constant is not False:
            other = call.builtin("shfl_sync", mask, value, b.select(is_member, lane, own))
            total = b.select(is_member, b.apply(combine, total, other), total)
    return total


@intrinsic("atomic(Add|Sub|Exch|Min|Max|Inc|Dec|CAS|And|Or|Xor)(?:_(block|system))?")
def _atomic(call: Call, pointer: object, *operands: Value) -> Value:
    operation, suffix = call.parts
    scope = next(scope for scope in _SCOPES if scope == (suffix or "device"))
    return _update(call, operation.lower(), pointer, operands, scope, "relaxed")


@intrinsic("__pg_atomic")
def _ordered_atomic(
    call: Call, operation: object, pointer: object, scope: Value, order: Value, *operands: Value
) -> Value:
    # The strongest order is right for any that is chosen at run time.
    chosen = "seq_cst" if order.constant is None else _ORDERS[int(order.constant)]
    name = call.reader.text(operation)
    return _update(call, name, pointer, operands, _SCOPES[int(scope.constant or 0)], chosen)


def _update(
    call: Call, operation: str, pointer: object, operands: Sequence[Value], scope: ops.Scope, order: ops.Order
) -> Value:
    b, dtype = call.b, call.result
    if dtype.bits < 32 and not dtype.is_half:
        raise call.reader.lacks("atomics on integers of fewer than 32 bits")
    if operation == "sub":
        operation, operands = "add", [b.apply("neg", operands[0])]

    def update(access: Access) -> Value:
        return arrays.atomic(b, operation, access, operands, scope, order)

    return call.reader.atomic(pointer, dtype, update)


@intrinsic("__pg_cache")
def _set_cache_hint(call: Call, hint: object) -> None:
    call.b.cache = call.reader.text(hint)
