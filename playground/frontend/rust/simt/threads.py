"""A thread's place in the launch, its barriers, its shared memory and its output."""

from __future__ import annotations

from functools import partial
from typing import Any

from playground.frontend.core.pointers import dynamic_shared
from playground.frontend.rust.arguments import Call
from playground.frontend.rust.core import macros
from playground.frontend.rust.core.pointers import RawPointer, pointee_of, recast
from playground.frontend.rust.scalars import widened
from playground.frontend.rust.types import usize
from playground.frontend.rust.values import UNIT
from playground.ir.types import DType, i32, u8, u32
from playground.ir.values import Value

from .kernels import DIALECT


def _special(name: str, call: Call, dtype: DType = u32) -> Value:
    call.require_count(0)
    return widened(call.frame, call.b.special(name, i32 if name == "lane" else None), dtype)


for _axis in "xyz":
    for _register in ("threadIdx", "blockIdx", "blockDim", "gridDim"):
        DIALECT.function(f"thread::{_register}_{_axis}")(partial(_special, f"{_register}.{_axis}"))
    for _extent in ("block", "grid"):
        DIALECT.function(f"uniform::{_extent}_dim_{_axis}")(partial(_special, f"{_extent}Dim.{_axis}"))
DIALECT.function("thread::index_2d_row")(partial(_special, "position.y", dtype=usize))
DIALECT.function("thread::index_2d_col")(partial(_special, "position.x", dtype=usize))
DIALECT.function("warp::lane_id")(partial(_special, "lane"))
DIALECT.function("shared::dynamic_smem_size")(partial(_special, "dynamic_shared_bytes"))


def _for_effect(name: str, call: Call) -> Any:
    call.require_count(0)
    call.builtin(name)
    return UNIT


DIALECT.function("thread::sync_threads")(partial(_for_effect, "syncthreads"))
DIALECT.function("grid::sync")(partial(_for_effect, "grid_sync"))
for _fence in ("threadfence", "threadfence_block", "threadfence_system"):
    DIALECT.function(f"fence::{_fence}")(partial(_for_effect, _fence))


@DIALECT.function(*(f"DynamicSharedArray::{name}" for name in ("get", "get_raw", "offset")))
def _dynamic_shared(call: Call) -> RawPointer:
    frame, b = call.frame, call.b
    offsets = call.arguments(usize) if call.name.endswith("offset") else call.arguments()
    target = u8 if call.name.endswith("raw") else call.generic(0) or getattr(call.expected, "target", None)
    if target is None:
        raise frame.error(
            "the type of this shared memory is not known", "Write DynamicSharedArray::<f32>::get()."
        )
    dtype = pointee_of(frame, target)[0] or u8
    start = RawPointer(dynamic_shared(b, dtype), b.index(offsets[0] if offsets else 0), u8, target=u8)
    return recast(frame, start, target)


@DIALECT.function("SharedArray::as_raw_mut_ptr", "Uniform::new_unchecked")
def _unchanged(call: Call) -> Any:
    return call.arguments(None)[0]


@DIALECT.method(Value, "get", takes=0)
def _uniform_value(call: Call) -> Any:
    """A Uniform is simply its number, since the compiler works out what is uniform."""
    return call.receiver


@DIALECT.macro("gpu_printf")
def _printf(call: Call) -> Value:
    """Like CUDA's printf, it gives the number of its values."""
    macros.print_line(call)
    return call.b.cast(max(len(call.nodes) - 1, 0), i32)


DIALECT.macro("gpu_assert")(macros.assertion)
