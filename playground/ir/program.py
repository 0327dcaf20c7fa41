"""A whole kernel, specialised to one signature."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from playground.diagnostics import Label, Span
from playground.diagnostics.languages import CPP, TRITON

from . import ops
from .cpp import Twin
from .dependence import Dependence
from .hardware import TensorMap, TmaCopy, WarpSpecialise
from .scheduler import TileScheduler
from .shadow import Shadow
from .signature import Speculation
from .types import Buffer, DeviceVariable, Dim3, DType, Number, Role, as_int, ceil_div
from .values import Value, View
from .walk import operands, reads, view_of, walk, writes

Track = Literal["tile", "simt"]
Slip = Literal["f64 arithmetic", "negative index"]


@dataclass(frozen=True)
class UnrolledIteration:
    """What is left of one iteration of a loop that was unrolled."""

    # Of the values that it defines.
    serials: range
    # For each tile that it assigns anew: the value before it, and the value after it.
    carried: tuple[tuple[Value, Value], ...]


@dataclass(frozen=True)
class PackedStruct:
    """Some of a kernel's inputs, which it takes as one parameter."""

    first_input: int
    offsets: tuple[int, ...]
    nbytes: int


@dataclass(frozen=True, eq=False)
class Opaque:
    """What is known of a kernel that has no ops, because another compiler makes its code."""

    inputs: tuple[Value, ...]
    read: frozenset[Buffer]
    written: frozenset[Buffer]
    shared_bytes: int = 0
    is_cooperative: bool = False
    twin: Twin | None = None
    # What the twin is given besides the parameters.
    constants: dict[str, object] = field(default_factory=dict)
    structs: tuple[PackedStruct, ...] = ()
    # What the reader lacks, if that is why the code is not ours.
    cause: Label | None = None


@dataclass(frozen=True, eq=False)
class Program:
    name: str
    span: Span
    track: Track
    stage: ops.Stage
    # The run-time parameters. Two names share a view when they were given the very same array.
    parameters: dict[str, View | Value]
    # The addresses of the shared and local arrays that the kernel declares.
    declared: tuple[Value, ...]
    body: ops.Region
    index_dtype: DType
    opt_outs: tuple[Span, ...] = ()
    # The block size that lowering chose for a tile kernel, without any producer warps.
    threads: int | None = None
    # How many blocks lowering wants on a multiprocessor. Each thread's registers must leave room for them.
    resident: int = 1
    # Why lowering took a slower path than it might have.
    notes: tuple[str, ...] = ()
    opaque: Opaque | None = None
    # The program is right only for the launches that bear these out.
    speculations: dict[Value, Speculation] = field(default_factory=dict)
    # The results of what its dialect allows, but a trace points out.
    slips: dict[Value | None, Slip] = field(default_factory=dict)
    unrolled_loops: tuple[list[UnrolledIteration], ...] = ()
    # The arguments of a `__launch_bounds__` that the user wrote.
    launch_bounds: tuple[int, ...] = ()
    # Whether `lowering.final` has made its guards, polls and reports explicit, so that it can be printed.
    is_final: bool = False
    # The checks, the prints and the stops that a final program can report.
    sites: tuple[ops.Op, ...] = ()
    scheduler: TileScheduler | None = None
    # For a checked launch.
    shadow: Shadow | None = None

    @property
    def is_cpp(self) -> bool:
        """Its arrays are then flat, and the kernel itself makes their indices from scalars, in C's types."""
        return self.span.language is CPP

    @property
    def is_triton(self) -> bool:
        """Its arrays are then flat, and it reaches them through tiles of pointers."""
        return self.span.language is TRITON

    @cached_property
    def warp_split(self) -> WarpSpecialise | None:
        return next((op for op in self.body if isinstance(op, WarpSpecialise)), None)

    def launched_block(self, block: Dim3) -> Dim3:
        """The block with its producer warps, or with the threads of all its pieces."""
        if self.scheduler and self.scheduler.pieces_in_a_block > 1:
            return block[0], self.scheduler.pieces_in_a_block, 1
        split = self.warp_split
        return (split.consumer_threads + split.producer_threads, 1, 1) if split else block

    def launched_grid(self, grid: Dim3, scalars: Mapping[Value, Number]) -> Dim3:
        """The grid that a GPU is given for the kernel's own."""
        return (as_int(scalars[self.scheduler.numbers["blocks"]]), 1, 1) if self.scheduler else grid

    @property
    def cluster(self) -> int:
        return self.scheduler.cluster if self.scheduler else 1

    @property
    def uses_its_cluster(self) -> bool:
        return any(isinstance(op, ops.Barrier) and op.joins_cluster for op in self.all_ops)

    @cached_property
    def all_ops(self) -> tuple[ops.Op, ...]:
        return tuple(walk(self.body))

    @cached_property
    def dependence(self) -> Dependence:
        return Dependence(self.body)

    @cached_property
    def _kinds_of_op(self) -> frozenset[type]:
        return frozenset(map(type, self.all_ops))

    def has(self, *kinds: Any) -> bool:
        return any(issubclass(kind, kinds) for kind in self._kinds_of_op)

    @cached_property
    def arrays(self) -> dict[str, View]:
        return {name: given for name, given in self.parameters.items() if isinstance(given, View)}

    @cached_property
    def device_variables(self) -> dict[str, DeviceVariable]:
        """Those of the arrays that the call does not pass."""
        buffers = {name: view.buffers[0] for name, view in self.arrays.items()}
        return {name: buffer.variable for name, buffer in buffers.items() if buffer.variable}

    @cached_property
    def inputs(self) -> tuple[Value, ...]:
        """What a launch supplies, in order: addresses, run-time extents and strides, and scalars."""
        if self.opaque:
            return self.opaque.inputs
        given = operands(tuple(self.parameters.values())) + (self.scheduler.inputs if self.scheduler else ())
        given += self.shadow.inputs if self.shadow else ()
        return tuple(dict.fromkeys(value for value in given if value.constant is None))

    @cached_property
    def written(self) -> frozenset[Buffer]:
        if self.opaque:
            return self.opaque.written
        return frozenset(
            buffer for op in self.all_ops if writes(op) and (view := view_of(op)) for buffer in view.buffers
        )

    @cached_property
    def read(self) -> frozenset[Buffer]:
        if self.opaque:
            return self.opaque.read
        views = [view for op in self.all_ops if reads(op) and (view := view_of(op))]
        views += [w.view for op in self.all_ops if isinstance(op, ops.PipelineCopy) for w in op.windows]
        views += [view for op in self.all_ops if isinstance(op, ops.CallCpp) for view in op.arrays]
        return frozenset(buffer for view in views for buffer in view.buffers)

    @cached_property
    def tensor_maps(self) -> tuple[TensorMap, ...]:
        return tuple(dict.fromkeys(op.tensor for op in self.all_ops if isinstance(op, TmaCopy)))

    @cached_property
    def cooperative(self) -> bool:
        return self.opaque.is_cooperative if self.opaque else self.has(ops.GridBarrier)

    @cached_property
    def hands_over(self) -> bool:
        """Whether locks or flags may order accesses, which only the simulator follows."""
        return any(
            isinstance(op, ops.Fence) or (isinstance(op, ops.Atomic) and op.order != "relaxed")
            for op in self.all_ops
        )

    @cached_property
    def declared_buffers(self) -> tuple[Buffer, ...]:
        return tuple(address.type.points_to[0] for address in self.declared)

    @cached_property
    def static_shared_bytes(self) -> int:
        if self.opaque:
            return self.opaque.shared_bytes
        return sum(
            ceil_div(buffer.nbytes, 16) * 16
            for buffer in self.declared_buffers
            if buffer.space == "shared" and buffer.scratch_offset is None
        )

    @cached_property
    def scratch_bytes(self) -> int:
        """The dynamic shared memory that the compiler's own buffers need."""
        ends = [b.scratch_offset + b.nbytes for b in self.declared_buffers if b.scratch_offset is not None]
        return ceil_div(max(ends, default=0), 16) * 16

    def dynamic_offset(self, buffer: Buffer) -> int:
        """Where a buffer starts in dynamic shared memory, in which the kernel's own arrays come last."""
        return self.scratch_bytes if buffer.shape is None else buffer.scratch_offset or 0

    def role(self, buffer: Buffer) -> Role:
        return buffer.role or ("Mut" if buffer in self.written else "Tensor")
