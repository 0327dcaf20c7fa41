"""What the lanes of a warp, or the threads of a block, compute together."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from playground.frontend.core.builder import Builder
from playground.ir import ops
from playground.ir.elementwise import identity
from playground.ir.types import ALL_LANES, WARP_SIZE, Type, i32, u32
from playground.ir.values import Field, Operand, Value

from .table import builtin

Combine = Literal["sum", "prod", "min", "max", "and", "or", "xor"]
_RELATIONS = {"eq": "equal to", "lt": "less than", "le": "at most", "ge": "at least", "gt": "greater than"}
_ELEMENTWISE = {"sum": "add", "prod": "mul"}


@builtin("laneid", track="simt", is_property=True, doc="The thread's place in its warp, from 0 to 31.")
def _lane(b: Builder) -> Value:
    return b.special("lane", i32)


@builtin("warpid", track="simt", is_property=True, doc="The warp's place in its block, from 0.")
def _warp(b: Builder) -> Value:
    return b.special("warp", i32)


def _own_bit(b: Builder) -> Value:
    return b.apply("shl", b.cast(1, u32), _lane(b))


def _lane_mask(build: Callable[[Builder, Value, Value], Value]) -> Callable[[Builder], Value]:
    def mask(b: Builder) -> Value:
        own = _own_bit(b)
        return build(b, own, b.apply("sub", own, 1))

    return mask


for _name, _build in {
    "eq": lambda b, own, below: own,
    "lt": lambda b, own, below: below,
    "le": lambda b, own, below: b.apply("or", own, below),
    "ge": lambda b, own, below: b.apply("not", below),
    "gt": lambda b, own, below: b.apply("not", b.apply("or", own, below)),
}.items():
    _doc = f"The mask of the lanes whose number is {_RELATIONS[_name]} this lane's."
    builtin(f"lanemask_{_name}", track="simt", doc=_doc)(_lane_mask(_build))


@builtin("activemask", track="simt", doc="The mask of the lanes that happen to be running together here.")
def _activemask(b: Builder) -> Value:
    return b.make(ops.ActiveLanes, Type(u32))


def _lanes(b: Builder, mask: Operand) -> Value:
    """A mask that holds the caller's own lane. Without it, the hardware may abort the whole context."""
    if b.value(mask).dtype.is_float:
        raise b.error("a mask of lanes is an integer, such as 0xFFFFFFFF")
    lanes = b.cast(mask, u32)
    if lanes.constant == ALL_LANES:
        return lanes
    own = _own_bit(b)
    included = b.apply("ne", b.apply("and", lanes, own), 0)
    b.check(
        included,
        "lane",
        ("the mask ", Field(lanes, "#010x"), " leaves out the caller, lane ", Field(_lane(b))),
    )
    return b.guarded(included, lanes, own)


@builtin("syncwarp", track="simt", doc="Waits for the lanes in `mask`.")
def _syncwarp(b: Builder, mask: Operand = ALL_LANES) -> None:
    b.emit(ops.WarpBarrier, _lanes(b, mask))


def _shuffle(b: Builder, mode: str, mask: Operand, value: Value, selector: Operand, width: int) -> Value:
    if width not in (1, 2, 4, 8, 16, WARP_SIZE):
        raise b.error(f"the width of a shuffle is a power of two up to 32, not {width}")
    if b.value(selector).dtype.is_float:
        raise b.error("a shuffle chooses its lane with an integer", "Use // for integer division.")
    result_type = value.type.reshaped(())
    return b.make(ops.Shuffle, result_type, mode, _lanes(b, mask), value, b.cast(selector, i32), width)


@builtin("shfl_sync", track="simt", doc="The `value` of lane `src_lane`.")
def _shfl(b: Builder, mask: Operand, value: Value, src_lane: Operand, width: int = WARP_SIZE) -> Value:
    return _shuffle(b, "index", mask, value, src_lane, width)


@builtin(
    "shfl_up_sync",
    track="simt",
    doc="The `value` of the lane `delta` below, or this lane's own if there is none.",
)
def _shfl_up(b: Builder, mask: Operand, value: Value, delta: Operand, width: int = WARP_SIZE) -> Value:
    return _shuffle(b, "up", mask, value, delta, width)


@builtin(
    "shfl_down_sync",
    track="simt",
    doc="The `value` of the lane `delta` above, or this lane's own if there is none.",
)
def _shfl_down(b: Builder, mask: Operand, value: Value, delta: Operand, width: int = WARP_SIZE) -> Value:
    return _shuffle(b, "down", mask, value, delta, width)


@builtin(
    "shfl_xor_sync", track="simt", doc="The `value` of the lane whose number is this one's XOR `lane_mask`."
)
def _shfl_xor(b: Builder, mask: Operand, value: Value, lane_mask: Operand, width: int = WARP_SIZE) -> Value:
    return _shuffle(b, "xor", mask, value, lane_mask, width)


@builtin("ballot_sync", track="simt", doc="The mask of the lanes whose predicate holds.")
def _ballot(b: Builder, mask: Operand, predicate: Operand) -> Value:
    return b.make(ops.Vote, Type(u32), _lanes(b, mask), b.truth(predicate))


@builtin("any_sync", track="simt", doc="Whether the predicate holds in some lane.")
def _any(b: Builder, mask: Operand, predicate: Operand) -> Value:
    return b.apply("ne", _ballot(b, mask, predicate), 0)


@builtin("all_sync", track="simt", doc="Whether the predicate holds in every lane.")
def _all(b: Builder, mask: Operand, predicate: Operand) -> Value:
    return b.apply("eq", _ballot(b, mask, b.apply("not", b.truth(predicate))), 0)


@builtin("eq_sync", track="simt", doc="Whether the predicate is the same in every lane.")
def _agree(b: Builder, mask: Operand, predicate: Operand) -> Value:
    return b.apply("eq", _any(b, mask, predicate), _all(b, mask, predicate))


@builtin(
    "match_any_sync", track="simt", doc="The mask of the lanes whose value has the same bits as this one's."
)
def _match_any(b: Builder, mask: Operand, value: Value) -> Value:
    return b.make(ops.Match, Type(u32), _lanes(b, mask), value)


@builtin(
    "match_all_sync",
    track="simt",
    doc="The lanes' mask and True if all have the same value; otherwise 0 and False.",
)
def _match_all(b: Builder, mask: Operand, value: Value) -> tuple[Value, Value]:
    matching = _match_any(b, mask, value)
    everyone = b.apply("eq", matching, _ballot(b, mask, True))
    return b.select(everyone, matching, 0), everyone


def _collective(b: Builder, group: str, mode: str, value: Value, op: Combine) -> Value:
    combine = _ELEMENTWISE.get(op, op)
    common = b.type_of(combine, value, value)
    dtype = common.dtype
    neutral = b.cast(identity(combine, dtype), dtype)
    result = b.make(ops.Collective, common, group, mode, combine, b.coerce(value, dtype), neutral)
    may_overflow = common.weak and dtype is i32 and op in _ELEMENTWISE
    return b.speculate(result, "fits in 32 bits") if may_overflow else result


def _register_collectives(group: str) -> None:
    @builtin(
        f"{group}_reduce",
        track="simt",
        doc=f"The sum, prod, min, max, and, or or xor over the {group}'s live threads, given to each.",
    )
    def reduce(b: Builder, value: Value, op: Combine = "sum") -> Value:
        return _collective(b, group, "reduce", value, op)

    @builtin(
        f"{group}_scan",
        track="simt",
        doc=f"Like {group}_reduce, over the threads up to this one; with `exclusive`, over those before it.",
    )
    def scan(b: Builder, value: Value, op: Combine = "sum", exclusive: bool = False) -> Value:
        return _collective(b, group, "exclusive" if exclusive else "inclusive", value, op)


_register_collectives("warp")
_register_collectives("block")
