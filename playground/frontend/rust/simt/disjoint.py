"""A thread's own index, and the slices that accept only that."""

from __future__ import annotations

from typing import Any

from playground.diagnostics import OwnershipError
from playground.frontend.core.pointers import flattened
from playground.frontend.rust.arguments import Call
from playground.frontend.rust.core.pointers import RawPointer, pointer_to, recast, slice_from
from playground.frontend.rust.frame import Frame
from playground.frontend.rust.places import describe, element_of
from playground.frontend.rust.scalars import compare, converted, narrowed, widened
from playground.frontend.rust.types import Named, agree, argument_of, spell, usize
from playground.frontend.rust.values import Enum, MemoryRef, option
from playground.ir.types import WARP_SIZE, i32, u32
from playground.ir.values import TRUE, Value, View

from .items import INDEX_1D, DisjointSlice, ThreadIndex
from .kernels import DIALECT

_MAKERS = {
    "Index1D": "thread::index_1d()",
    "Index2D": "thread::index_2d::<WIDTH>(), for the same width",
    "Runtime2DIndex": "thread::index_2d_runtime(&slice)",
    "WarpIndex": "thread::warp_index()",
}


def _own_1d(call: Call, dtype: Any = usize) -> ThreadIndex:
    own = call.builtin("index_1d")
    return ThreadIndex(INDEX_1D, widened(call.frame, own, dtype), (own,))


def _own_2d(call: Call, space: Named, width: Value) -> Enum:
    b, (row, column) = call.b, call.builtin("index_2d")
    row_start = b.apply("mul", b.cast(row, usize), b.cast(width, usize))
    flat = b.apply("add", row_start, b.cast(column, usize))
    return option(b.apply("lt", column, width), ThreadIndex(space, flat, (row, column)))


@DIALECT.function("thread::index_1d", takes=0)
def _index_1d(call: Call) -> ThreadIndex:
    return _own_1d(call)


@DIALECT.function("thread::index_1d_u32")
def _index_1d_u32(call: Call) -> ThreadIndex:
    call.arguments(None)
    return _own_1d(call, u32)


@DIALECT.function("thread::index_2d", takes=0)
def _index_2d(call: Call) -> Enum:
    if not isinstance(width := call.generic(0), int) or not 0 < width <= i32.highest:
        raise call.frame.error("index_2d needs the width of a row", "Write thread::index_2d::<WIDTH>().")
    return _own_2d(call, Named("Index2D", (width,)), call.b.index(width))


@DIALECT.function("thread::index_2d_runtime")
def _index_2d_runtime(call: Call) -> Enum:
    whole: DisjointSlice = call.arguments(Named("DisjointSlice", (None, Named("Runtime2DIndex"))))[0]
    return _own_2d(call, whole.space, whole.view.shape[1])


@DIALECT.function("thread::warp_index", takes=0)
def _warp_index(call: Call) -> Enum:
    b = call.b
    # It refuses a launch of more than one dimension, as upstream does.
    own = call.builtin("index_1d")
    thread, threads = b.special("threadIdx.x"), b.special("blockDim.x")
    warps = b.apply("floor_div", b.plus(threads, WARP_SIZE - 1), WARP_SIZE)
    block = b.apply("floor_div", own, threads)
    warp = b.plus(b.times(block, warps), b.apply("floor_div", thread, WARP_SIZE))
    is_first = b.apply("eq", b.apply("floor_mod", thread, WARP_SIZE), 0)
    return option(is_first, ThreadIndex(Named("WarpIndex"), widened(call.frame, warp), (warp,)))


@DIALECT.method(ThreadIndex, "get", takes=0)
def _get(call: Call) -> Any:
    return call.receiver.flat


@DIALECT.method(ThreadIndex, "in_bounds")
def _in_bounds(call: Call) -> Value:
    return compare(call.frame, "lt", converted(call.frame, call.receiver.flat, usize), *call.arguments(usize))


@DIALECT.method(ThreadIndex, "is_valid")
def _is_valid(call: Call) -> Value:
    return TRUE


@DIALECT.method(ThreadIndex, "row", "col")
def _coordinate(call: Call) -> Value:
    return widened(call.frame, call.receiver.coordinates[0 if call.name == "row" else -1])


def _own_element(frame: Frame, whole: DisjointSlice, index: ThreadIndex) -> Enum:
    b, view, own = frame.b, whole.view, index.coordinates
    inside = b.apply("lt", own[0], view.shape[0])
    if whole.space.name == "Runtime2DIndex":
        inside = b.both(inside, b.apply("lt", own[1], view.shape[1]))
    return option(inside, MemoryRef(view, own))


@DIALECT.method(DisjointSlice, "get_mut")
def _get_mut(call: Call) -> Enum:
    frame, whole, (index,) = call.frame, call.receiver, call.arguments(None)
    if not (isinstance(index, ThreadIndex) and agree(whole.space, index.space)):
        source = _MAKERS.get(whole.space.name)
        way = (
            f"Give it the unchanged result of {source}." if source else "Its threads own tiles, not elements."
        )
        raise OwnershipError(
            f"{whole.view.name} is a {spell(whole.rust_type)}, so a thread may use only its own element, "
            f"and {describe(frame, index)} is not its own index",
            frame.span(call.nodes[0]),
            hint=f"{way}\nTo reach other elements, use get_unchecked_mut(): the launch is then proved.",
        )
    return _own_element(frame, whole, index)


@DIALECT.method(DisjointSlice, "get_mut_indexed", takes=0)
def _get_mut_indexed(call: Call) -> Enum:
    whole = call.receiver
    if whole.space.name not in ("Index1D", "Index2D"):
        raise call.frame.error(f"{spell(whole.rust_type)} has no method {call.name}", "Use get_mut().")
    made = _own_2d(call, whole.space, whole.view.shape[1]) if whole.is_2d else option(TRUE, _own_1d(call))
    element = _own_element(call.frame, whole, index := made.payloads[1][0])
    return option(call.b.both(made.tag, element.tag), (element.payloads[1][0], index))


def _all_elements(frame: Frame, whole: DisjointSlice) -> View:
    """As a plain slice. From here on, its accesses are proved like those of any `&mut [T]`."""
    DIALECT.share(whole.view)
    if whole.is_2d and whole.view.rank > 2:
        raise frame.lacks("flat access to a two-dimensional slice of arrays", "Use get_mut().")
    return flattened(frame.b, whole.view) if whole.is_2d else whole.view


@DIALECT.method(DisjointSlice, "as_mut_slice")
def _as_slice(call: Call) -> View:
    return _all_elements(call.frame, call.receiver)


@DIALECT.method(DisjointSlice, "get_unchecked_mut")
def _get_unchecked(call: Call) -> MemoryRef:
    frame, whole, (index,) = call.frame, call.receiver, call.arguments(usize)
    is_own = whole.view.rank == 1 and (narrowed(frame, index) or index).type.witness == "index_1d"
    return element_of(frame, whole.view if is_own else _all_elements(frame, whole), index)


@DIALECT.method(DisjointSlice, "as_mut_ptr", "as_ptr", takes=0)
def _as_pointer(call: Call) -> RawPointer:
    return recast(call.frame, pointer_to(call.frame, call.receiver.view), call.receiver.element)


@DIALECT.method(DisjointSlice, "len", takes=0)
def _len(call: Call) -> Value:
    shape = call.receiver.view.shape
    return widened(call.frame, call.b.times(shape[0], shape[1] if call.receiver.is_2d else 1))


@DIALECT.method(DisjointSlice, "row_width")
def _row_width(call: Call) -> Value:
    if not call.receiver.is_2d:
        raise call.frame.error(f"{spell(call.receiver.rust_type)} has no rows")
    return widened(call.frame, call.receiver.view.shape[1], u32)


@DIALECT.method(DisjointSlice, "index")
def _index(call: Call) -> Any:
    name = call.receiver.view.name
    raise OwnershipError(
        f"{name} is a DisjointSlice, which cannot be indexed",
        call.b.span,
        hint=f"Write `if let Some(element) = {name}.get_mut(thread::index_1d())`, or declare it as &mut [T].",
    )


@DIALECT.function("DisjointSlice::from_raw_parts", "DisjointSlice::from_mut_slice")
def _from_parts(call: Call) -> DisjointSlice:
    frame = call.frame
    if call.name.endswith("slice"):
        view = call.instance(0, View, "a slice")
    else:
        call.require_count(2)
        view = slice_from(frame, call.instance(0, RawPointer, "a pointer"), call.argument(1, usize))
    space = call.generic(1) or argument_of(call.expected, "DisjointSlice", 1) or INDEX_1D
    if isinstance(view, View) and isinstance(space, Named):
        made = DisjointSlice(view, MemoryRef(view).rust_type.target.element, space)
        if not made.is_2d:
            return made
    raise frame.lacks(f"a DisjointSlice of this kind from {call.name}")
