"""Prints loads, stores and atomics. Each happens where its mask is true."""

from __future__ import annotations

from playground.ir import ops, reports
from playground.ir.arrays import access_shape
from playground.ir.types import DType, boolean
from playground.ir.values import Access, Value

from .expressions import convert, wrapped
from .writer import Writer, prints

FENCES = {
    "block": "__threadfence_block();",
    "device": "__threadfence();",
    "system": "__threadfence_system();",
}
_PTX_SCOPES = {"block": "cta", "device": "gpu", "system": "sys"}


def _offset(w: Writer, access: Access) -> str:
    view, dtype = access.view, w.program.index_dtype
    if w.program.is_cpp and view.offset.constant == 0 and [step.constant for step in view.strides] == [1]:
        # It keeps the user's type. Narrowing a moving pointer's offset would hide how it moves.
        return w.text(access.indices[0])
    terms = [] if view.offset.constant == 0 else [w.text(view.offset)]
    for index, stride in zip(access.indices, view.strides, strict=True):
        term = convert(w.text(index), index.dtype, dtype)
        terms.append(term if stride.constant == 1 else f"{wrapped(term)} * {wrapped(w.text(stride))}")
    return " + ".join(terms) or "0"


def element(w: Writer, access: Access) -> str:
    return f"{w.text(access.view.base)}[{_offset(w, access)}]"


def guard_of(w: Writer, access: Access) -> str:
    """The condition under which the access happens; empty if it always does."""
    return "" if access.mask.constant else w.text(access.mask)


def when(guard: str, statement: str) -> str:
    return f"if ({guard}) {statement}" if guard else statement


def _vector_guard(w: Writer, access: Access) -> str:
    """The vector that starts at register `r` moves if the mask of its last register is true."""
    return "" if access.mask.constant else w.text(access.mask, f"r + {access.vector - 1}")


@prints(ops.Load)
def _load(w: Writer, op: ops.Load) -> None:
    access, padding = op.access, w.text(op.padding)
    if access.vector == 1:
        guard, loaded = guard_of(w, op.access), element(w, access)
        if access.volatile:
            loaded = f"pg::load_volatile(&{loaded})"
        elif access.cache:
            loaded = f"pg::load_{access.cache}(&{loaded})"
        elif op.result.dtype is boolean:
            loaded = f"pg::load(&{loaded})"
        w.define(op.result, f"{wrapped(guard)} ? {loaded} : {padding}" if guard else loaded)
        return
    # All the loads start before any vector is unpacked, which would wait for its load.
    length, dtype, shape = access.vector, access.view.dtype, access_shape(access)
    vectors = w.names.fresh(f"{access.view.buffers[0].name}_vectors")
    loaded = f"pg::load_vector<{length}>(&{element(w, access)})"
    if guard := _vector_guard(w, access):
        loaded = f"{wrapped(guard)} ? {loaded} : pg::repeated<{length}>({padding})"
    w.line(f"pg::Vector<{dtype}, {length}> {vectors}[{shape[0] // length}];")
    w.each(shape, f"{vectors}[r / {length}] = {loaded};", length)
    words = length * dtype.itemsize // 4
    if op.packed:
        w.define(op.result, f"{vectors}[r / {words}].parts[r % {words}]")
    else:
        w.define(op.result, f"{vectors}[r / {length}][r % {length}]")


def _store_if(w: Writer, dtype: DType) -> str:
    """With an `if`, NVRTC would compute each element in a branch of its own, and none would overlap."""
    name, constraint = f"store_{dtype}_if", "l" if dtype.itemsize == 8 else "r"
    store = f"@p st.global.b{8 * dtype.itemsize} [%1], %2;"
    w.functions[name] = (
        f"PG_FUNCTION void {name}(bool wanted, {dtype}* at, {dtype} x) {{\n"
        f'  asm volatile("{{ .reg .pred p; setp.ne.u32 p, %0, 0; {store} }}"\n'
        f'      :: "r"(u32(wanted)), "l"(at), "{constraint}"(bits(x)) : "memory");\n}}'
    )
    return f"pg::{name}"


@prints(ops.Store)
def _store(w: Writer, op: ops.Store) -> None:
    access, shape, length = op.access, access_shape(op.access), op.access.vector
    if access.volatile:
        w.line(when(guard_of(w, access), f"pg::store_volatile(&{element(w, access)}, {w.text(op.value)});"))
        return
    if access.cache and length == 1:
        w.line(
            when(guard_of(w, access), f"pg::store_{access.cache}(&{element(w, access)}, {w.text(op.value)});")
        )
        return
    if length == 1 and shape and not access.mask.constant and access.view.space == "global":
        arguments = f"{guard_of(w, access)}, &{element(w, access)}, {w.text(op.value)}"
        w.each(shape, f"{_store_if(w, op.value.dtype)}({arguments});")
        return
    if length == 1:
        w.each(shape, when(guard_of(w, op.access), f"{element(w, access)} = {w.text(op.value)};"))
        return
    if op.value.shape and op.value.constant is None:
        vector = f"pg::vector_of<{length}>(&{w.text(op.value)})"
    else:
        vector = f"pg::repeated<{length}>({w.text(op.value)})"
    w.each(
        shape, when(_vector_guard(w, access), f"pg::store_vector(&{element(w, access)}, {vector});"), length
    )


@prints(ops.Atomic)
def _atomic(w: Writer, op: ops.Atomic) -> None:
    if any(buffer.is_workspace for buffer in op.access.view.buffers):
        _count_arrival(w, op)
        return
    scope = "block" if op.access.view.space == "shared" else op.scope
    cast = "" if op.result.dtype is op.access.view.dtype else f"({op.result.dtype}*)"
    arguments = ", ".join([f"{cast}&{element(w, op.access)}", *map(w.text, op.operands)])
    call, guard = f"pg::atomic_{op.operation}<pg::{scope}>({arguments})", guard_of(w, op.access)
    if op.order in ops.RELEASING:
        _fence_for(w, op)
    if op.access.vector > 1:
        _add_vectors(w, op)
    else:
        w.define(op.result, f"{guard} ? {call} : {op.result.dtype}{{}}" if guard else call)
    if op.order in ops.ACQUIRING:
        _fence_for(w, op)


def _fence_for(w: Writer, op: ops.Atomic) -> None:
    """An atomic that is masked off orders nothing."""
    fence = FENCES[op.scope] if op.order == "seq_cst" else f"pg::fence<pg::{op.scope}>();"
    if op.result.shape in ((), (1,)):
        w.each(op.result.shape, when(guard_of(w, op.access), fence))
    else:
        w.line(fence)


def _count_arrival(w: Writer, op: ops.Atomic) -> None:
    """For split-K. An atomic that carries its own order is quicker than one between fences."""
    name, count = f"atomic_{op.operation}_{op.order}", len(op.operands)
    kind = "cas.b32" if op.operation == "cas" else f"{op.operation}.u32"
    parameters = ", ".join(f"u32 x{n}" for n in range(count))
    registers = ", ".join(f"%{n + 2}" for n in range(count))
    inputs = ", ".join(f'"r"(x{n})' for n in range(count))
    w.functions[name] = (
        f"PG_FUNCTION u32 {name}(u32* at, {parameters}) {{\n  u32 old;\n"
        f'  asm volatile("atom.{op.order}.gpu.global.{kind} %0, [%1], {registers};"\n'
        f'      : "=r"(old) : "l"(at), {inputs} : "memory");\n  return old;\n}}'
    )
    w.define(op.result, f"pg::{name}(&{element(w, op.access)}, {', '.join(map(w.text, op.operands))})")


def _add_vectors(w: Writer, op: ops.Atomic) -> None:
    """red.add, which gives no result."""
    dtype, shape, length = op.result.dtype, op.result.shape, op.access.vector
    w.define(terms := Value(op.result.type, "terms"), w.text(op.operands[0]))
    name, scope = f"add_{dtype}x{length}_{op.scope}", _PTX_SCOPES[op.scope]
    kind = f"noftz.v{length}.{dtype}" if dtype.is_half else f"v{length}.{dtype}"
    registers = ", ".join(f"%{n + 1}" for n in range(length))
    inputs = ", ".join(f'"h"(x[{n}].bits)' if dtype.is_half else f'"f"(x[{n}])' for n in range(length))
    w.functions[name] = (
        f"PG_FUNCTION void {name}({dtype}* at, const {dtype}* x) {{\n"
        f'  asm volatile("red.relaxed.{scope}.global.add.{kind} [%0], {{{registers}}};"\n'
        f'      :: "l"(at), {inputs} : "memory");\n}}'
    )
    call = f"pg::{name}(&{element(w, op.access)}, &{w.text(terms)});"
    w.each(shape, when(_vector_guard(w, op.access), call), length)


@prints(reports.Freeze)
def _freeze(w: Writer, op: reports.Freeze) -> None:
    name, is_shared = w.text(op.array), op.array.type.points_to[0].space == "shared"
    w.line(f"pg::holds_anything({name});" if is_shared else f"memset({name}, 0, sizeof({name}));")
