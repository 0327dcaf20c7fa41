"""What a running kernel reports. The simulator and the GPU both word it here, so they agree."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from playground.diagnostics import KernelFault, Label, count_of

from . import ops
from .program import Track
from .types import EXTENSION_DTYPES, Buffer, Dim3, DType, Number, Shape, f64, i32
from .values import Field, Message, Value, View

MOST_PRINTED_LINES = 1024

# Gives the number that one thread held for each value of a message.
Lookup = Callable[[Value], Number]

# An index that is further than this below zero is more likely an overflow than a slip.
_NEAR_ZERO = 1 << 20
_HINTS: dict[ops.FaultKind, str] = {
    "tile": "Tile indices count tiles, not elements. Check the array's shape against the grid.",
    "slice": "",
    "division": "Test the divisor first, or divide floats.",
    "step": "A range needs a step other than zero.",
    "assert": "",
    "overhang": 'Say what the overhang holds, as in load(..., padding_mode="zero"), or pass equal lengths.',
    "lane": "Every thread that calls a warp operation must have its own lane's bit set in the mask.",
}


@dataclass(frozen=True)
class Geometry:
    grid: Dim3
    block: Dim3
    shared_bytes: int = 0
    # What the kernel's language calls a block.
    block_word: str = "block"

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @property
    def block_threads(self) -> int:
        return math.prod(self.block)

    def name_block(self, block: int) -> str:
        return f"{self.block_word} {_spelled(block, self.grid)}"

    def name_thread(self, thread: int, track: Track = "simt") -> str:
        """Words for a thread's flat id in the whole launch. Tile kernels speak only of blocks."""
        block, local = divmod(thread, self.block_threads)
        if track == "tile":
            return self.name_block(block)
        return f"thread {_spelled(local, self.block)} of {self.name_block(block)}"


def coordinates(flat: int, extents: Dim3) -> Dim3:
    return flat % extents[0], flat // extents[0] % extents[1], flat // (extents[0] * extents[1])


def _spelled(flat: int, extents: Dim3) -> str:
    x, y, z = coordinates(flat, extents)
    return str((x, y, z) if extents[2] > 1 else (x, y) if extents[1] > 1 else x)


def separated(parts: Sequence[str | Field], separator: str = ", ") -> Message:
    return tuple(item for part in parts for item in (separator, part))[1:]


def shape_message(shape: Sequence[Value]) -> Message:
    return ("(", *separated([Field(extent) for extent in shape]), ",)" if len(shape) == 1 else ")")


def index_message(view: View, indices: Sequence[str | Field], separator: str = ", ") -> Message:
    name = view.name
    return (
        f"{name}[",
        *separated(indices, separator),
        f"] is out of range: {name} has shape ",
        *shape_message(view.shape),
    )


def bounds_check(op: ops.MemoryOp, in_bounds: Value) -> ops.Check:
    """The check that reports an access which is out of range."""
    view, hint = op.access.view, ""
    if view.space != "global" and view.buffers[0].shape is None:
        hint = "The launch sets the size of dynamic shared memory, in bytes: k[grid, block, 0, shared_bytes]."
    elif view.space != "global":
        hint = f"Guard the access with an `if`, or declare a larger {view.space} array."
    message = index_message(
        view, [Field(index) for index in op.access.indices], op.span.language.between_indices
    )
    verb = {ops.Load: "reads it", ops.Store: "writes it", ops.Atomic: "updates it"}[type(op)]
    is_whole = view.rank == len(view.buffers) == 1 and view.offset.constant == 0
    array = view.buffers[0] if is_whole else None
    return ops.Check(in_bounds, "index", message, verb=verb, hint=hint, array=array, span=op.span)


def name_in_shape(name: str, buffer: Buffer, index: int, shape: Shape) -> str:
    """A flat index as in "a[2, 5]" or "p[3].mass". The first index goes beyond its axis, if any must."""
    indices = _unravelled(index, shape)
    field = buffer.fields[indices.pop()] if buffer.fields and indices[1:] else ""
    return f"{name}{indices}{field}"


def name_as_declared(name: str, buffer: Buffer, indices: list[int]) -> str:
    """An element of an array that C++ declares, as in "s[2][5].x". A pointer gives it one flat index."""
    assert buffer.shape is not None
    own = list(indices) if len(indices) == len(buffer.shape) else _unravelled(indices[0], buffer.shape)
    field = buffer.fields[own.pop() % len(buffer.fields)] if buffer.fields else ""
    return name + "".join(f"[{index}]" for index in own) + field


def _unravelled(index: int, shape: Shape) -> list[int]:
    rest: list[int] = []
    for extent in shape[:0:-1]:
        index, own = divmod(index, extent)
        rest.insert(0, own)
    return [index, *rest]


def fields_of(message: Message) -> list[Value]:
    return [part.value for part in message if isinstance(part, Field)]


def format_number(number: Number, dtype: DType, spec: str) -> str:
    if spec == "bool":
        return "true" if number else "false"
    if spec.startswith("%"):
        return spec % number
    if spec or not dtype.is_float or dtype is f64:
        return format(number, spec)
    # The shortest digits that name this float among its own dtype's, as NumPy prints it.
    return str(np.float32(number) if dtype in EXTENSION_DTYPES else dtype.numpy.type(number))


def format_message(message: Message, lookup: Lookup) -> str:
    return "".join(
        part if isinstance(part, str) else format_number(lookup(part.value), part.value.dtype, part.spec)
        for part in message
    )


def _index_hint(check: ops.Check, lookup: Lookup) -> str:
    guard = check.span.language.guard
    for value in fields_of(check.message):
        number, dtype = lookup(value), value.dtype
        if dtype.kind == "unsigned" and number > dtype.highest - _NEAR_ZERO:
            return (
                f"This is {number - dtype.highest - 1} wrapped round: a {dtype} cannot go below zero.\n"
                "Compare before you subtract, or convert to a signed type first."
            )
        if dtype.bits == 32 and number < -_NEAR_ZERO:
            return (
                "This looks like a 32-bit integer that overflowed. Convert an "
                f"operand first, as in {check.span.language.product_in_64_bits}."
            )
        if number < 0:
            return f"{check.span.language.negative_index}\n{guard}, or look for an overflow on the way to it."
    return check.hint or f"{guard}, or launch fewer {check.span.language.workers}."


def describe_fault(check: ops.Check, lookup: Lookup, who: str, shapes: Mapping[Buffer, Shape]) -> KernelFault:
    """The error for one thread's fault. `lookup` gives the values that the thread held, and `shapes` are
    those of the arrays that the kernel sees through pointers."""
    hint = _index_hint(check, lookup) if check.kind == "index" else check.hint or _HINTS[check.kind]
    note = f"{who} {check.verb}" if check.verb else f"in {who}"
    message = format_message(check.message, lookup)
    if check.array and len(shape := shapes.get(check.array, ())) > 1:
        name, index = check.array.name, int(lookup(fields_of(check.message)[0]))
        is_near = 0 <= index <= i32.highest and all(shape)
        element = name_in_shape(name, check.array, index, shape) if is_near else f"{name}[{index}]"
        message = f"{element} is out of range: {name} has shape {shape[:-1] if check.array.fields else shape}"
        if not check.array.fields:
            hint = f"The flat index is {index:,}, and {name} has {math.prod(shape):,} elements.\n{hint}"
    return KernelFault(message, Label(check.span, note), hint=hint)


def summarise(fault: KernelFault, kernel: str, track: Track, faulting_threads: int) -> KernelFault:
    """Adds what is known only once the launch has ended."""
    others = ""
    if track == "simt" and faulting_threads > 1:
        others = f"{count_of(faulting_threads, 'thread')} faulted; this is the lowest. "
    ending = f"{others}The outputs of {kernel} are unspecified."
    return KernelFault(fault.message, *fault.labels, hint=f"{fault.hint}\n{ending}".strip())


def printed_text(lines: Sequence[str], total: int) -> str:
    """The output of a launch, given its first lines, each with its ending, in the order of their threads."""
    shown = list(lines[:MOST_PRINTED_LINES])
    if total > len(shown):
        if shown and not shown[-1].endswith("\n"):
            shown[-1] += "\n"
        left_out = total - len(shown)
        shown.append(f"... {left_out} more {'line' if left_out == 1 else 'lines'} left out\n")
    return "".join(shown)
