"""The state of one chunk of blocks: its values, and the position of each of its threads."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from playground.analysis.masked_reductions import MaskedReduction
from playground.diagnostics import KernelError, KernelFault
from playground.ir import ops
from playground.ir.faults import Geometry, Lookup, describe_fault, fields_of
from playground.ir.program import Program
from playground.ir.protocol import Subject
from playground.ir.types import Array, Buffer, Number, Shape
from playground.ir.values import Value

from .asynchrony import Asynchrony
from .findings import Findings
from .flatten import Code, LoopInfo
from .history import History
from .lanes import ALL, Chunk, both, element_at, expand, first_true, simplified
from .memory import Memory
from .ordering import Ordering
from .pointer_mistakes import PointerAccess
from .races import RaceDetector
from .recorder import Recorder

_F = TypeVar("_F", bound=Callable[..., Any])

# A handler returns True if it has moved the threads itself. Otherwise they go on to the next step.
HANDLERS: dict[type, Callable[..., bool | None]] = {}


def handles(*kinds: type) -> Callable[[_F], _F]:
    def register(handler: _F) -> _F:
        HANDLERS.update(dict.fromkeys(kinds, handler))
        return handler

    return register


class StopLaunchError(Exception):
    """The launch ends here. What there is to say is in its findings."""


@dataclass
class Simulation:
    """What all the chunks of a launch share."""

    program: Program
    code: Code
    geometry: Geometry
    constants: dict[Value, Array]
    memories: dict[Buffer, Memory]
    # The buffers on which races are looked for.
    watched: frozenset[Buffer]
    findings: Findings
    ordering: Ordering
    detector: RaceDetector
    recorder: Recorder | None
    history: History
    # Called at each iteration of a loop: shows progress and applies the limits.
    on_repeat: Callable[[Machine, LoopInfo], None]
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    # Counts the ops that changed memory, to tell a loop that waits from one that works.
    changes: int = 0
    # What a Clock last read.
    time: int = 0
    work: int = 0
    is_stop_requested: bool = False
    masked_reductions: dict[ops.Op, MaskedReduction] = field(default_factory=dict)


@dataclass
class Undefined:
    """The threads in which a value is garbage, and the op that made it so."""

    mask: Array
    origin: ops.Op


@dataclass
class StageCounts:
    """For each block, how many stages of a pipeline are being filled, are held, and have been freed."""

    coming: Array
    held: Array
    freed: Array
    # For an arrive-and-wait barrier, when each block last arrived.
    arrived_at: Array
    last_taker: ops.Op | None = None
    last_release: ops.Op | None = None


@dataclass
class Side:
    """The producer or the consumer warps of a specialised block, while the others run."""

    position: int
    active: Array
    is_producer: bool
    ready: dict[int, Array] = field(default_factory=dict)
    # It waits at an mbarrier, and nothing has happened since that could end the wait.
    is_blocked: bool = False
    # The block barrier that it has come to. Its position is already the step after that.
    at_barrier: ops.Op | None = None


class Machine:
    def __init__(self, simulation: Simulation, chunk: Chunk, memories: dict[Buffer, Memory]) -> None:
        self.simulation = simulation
        self.chunk = chunk
        self.memories = memories
        self.values = dict(simulation.constants)
        self.undefined: dict[Value, Undefined] = {}
        # The latest case of each op that has overflowed, in words.
        self.overflows: dict[ops.Op, str] = {}
        self.position = 0
        self.active = ALL
        self.live = ALL
        self.finished = False
        # Threads that can run, and threads that wait for others, by their position.
        self.ready: dict[int, Array] = {}
        self.parked: dict[int, Array] = {}
        # Whether the block has been split into producer and consumer, and the side that is not running.
        self.is_split = False
        self.other_side: Side | None = None
        # Once a loop has let others overtake it, threads may be in different iterations of the same code.
        self.out_of_step = False
        # Whether any thread has advanced since the parked ones were last tried. If none had, they are stuck.
        self.advanced = True
        self.stuck = False
        self.iterations: dict[LoopInfo, int] = {}
        # For loops that may be waiting: the count of changes when last seen, and the idle iterations since.
        self.idle: dict[LoopInfo, tuple[int, int]] = {}
        self.faulted = np.zeros((1, 1), bool)
        self.asynchrony: Asynchrony | None = None
        self.stage_counts: dict[Subject, StageCounts] = {}

    def __getitem__(self, value: Value) -> Array:
        return self.values[value]

    def __setitem__(self, value: Value, array: Array) -> None:
        if self.out_of_step and value in self.values:
            self.assign(value, array)
        else:
            self.values[value] = array

    def assign(self, value: Value, array: Array) -> None:
        """Changes a value for the active threads alone."""
        if self.active is not ALL:
            array = np.where(expand(self.active, len(value.shape)), array, self.values[value])
        self.values[value] = array

    def mark_undefined(self, value: Value, mask: Array, origin: ops.Op) -> None:
        """Says in which of the active threads a value is garbage."""
        if (before := self.undefined.pop(value, None)) is not None:
            origin = origin if mask.any() else before.origin
        mask = np.where(self.active, mask, before.mask if before else False)
        if mask.any():
            self.undefined[value] = Undefined(mask, origin)

    # Moving threads

    def send(self, mask: Array, position: int, queue: dict[int, Array] | None = None) -> None:
        queue = self.ready if queue is None else queue
        queue[position] = simplified(queue[position] | mask) if position in queue else mask

    def go(self, position: int) -> bool:
        if not self.ready:
            self.position = position
            return True
        self.send(self.active, position)
        return self.switch()

    def switch(self) -> bool:
        """Gives up the active threads, and takes the earliest that can run."""
        if not self.ready:
            self.stuck, self.advanced = not self.advanced, False
            self.ready, self.parked = self.parked, {}
        if self.ready:
            self.position = min(self.ready)
            self.active = self.ready.pop(self.position)
        elif (other := self.other_side) is not None:
            if other.at_barrier and self.asynchrony:
                problem = "only one side of a specialised block comes to this barrier"
                self.asynchrony.require(False, other.at_barrier, problem)
            self.change_sides()
            self.other_side = None
        else:
            self.finished = True
        return True

    def change_sides(self) -> Side:
        """Resumes the other side of a specialised block, and returns the one that was running."""
        other = self.other_side
        assert other is not None
        self.other_side = Side(self.position, self.active, not other.is_producer, self.ready)
        self.active, self.ready = other.active, other.ready
        self.go(other.position)
        return self.other_side

    def split(self, stay: Array, others_to: int) -> bool:
        """The active threads outside `stay` jump, and the rest go on."""
        if stay.all():
            return False
        staying = both(self.active, stay)
        if not staying.any():
            return self.go(others_to)
        if (leaving := both(self.active, ~stay)).any():
            self.send(leaving, others_to)
            self.active = staying
        return False

    # Reporting

    def lookup(self, position: tuple[int, ...]) -> Lookup:
        def number(value: Value) -> Number:
            found: Number = element_at(self[value], position).item()
            return found

        return number

    @property
    def given_shapes(self) -> dict[Buffer, Shape]:
        return {buffer: each.given_shape for buffer, each in self.memories.items() if each.given_shape}

    def who(self, position: tuple[int, ...]) -> str:
        simulation = self.simulation
        return simulation.geometry.name_thread(int(self.chunk.ids[position[:2]]), simulation.program.track)

    def fault(
        self,
        op: ops.Op,
        where: Array,
        describe: Callable[[tuple[int, ...]], KernelFault],
        poisons: bool = True,
    ) -> None:
        """Notes a fault in the threads `where`. One that `poisons` gives garbage, unseen on a GPU."""
        fresh = both(where, ~self.faulted)
        if not fresh.any():
            return
        threads = np.broadcast_to(fresh.any(axis=tuple(range(2, fresh.ndim))), self.chunk.shape)
        self.faulted = self.faulted | threads
        position = first_true(fresh)
        thread, count = int(self.chunk.ids[position[:2]]), int(np.count_nonzero(threads))
        self.simulation.findings.add_fault((op.span, KernelFault), thread, count, describe(position), poisons)

    def fail(
        self, check: ops.Check, where: Array, lookup: Callable[[tuple[int, ...]], Lookup] | None = None
    ) -> None:
        """Notes that a check fails in the threads `where`, as it would on a GPU."""
        values_at = lookup or self.lookup

        def describe(at: tuple[int, ...]) -> KernelFault:
            fault = describe_fault(check, values_at(at), self.who(at), self.given_shapes)
            accesses = (op for op in self.simulation.program.all_ops if isinstance(op, ops.MemoryOp))
            offsets = tuple(fields_of(check.message)[:1])
            op = next((op for op in accesses if op.span == check.span and op.access.indices == offsets), None)
            access = op and self.through_pointers(op, where)
            return access.explained(fault, int(values_at(at)(offsets[0]))) if access else fault

        self.fault(check, where, describe, poisons=False)

    def through_pointers(self, op: ops.Op, lanes: Array | None = None) -> PointerAccess | None:
        """An access of a Triton kernel as written. By default, the lanes are those that its mask selects."""
        program = self.simulation.program
        if not program.is_triton or program.stage != "tile" or not isinstance(op, ops.MemoryOp):
            return None
        access, dimensions = op.access, self.memories[op.access.view.buffers[0]].dimensions
        if dimensions is None or len(access.view.buffers) > 1 or access.indices[0] not in self.values:
            return None
        lanes = both(self.active, self.values.get(access.mask, ALL)) if lanes is None else lanes
        return PointerAccess(program, op, self.values, lanes, *dimensions)

    def refuse(self, op: ops.Op, describe: Callable[[], KernelError]) -> None:
        """Something that would hang a GPU. It ends a launch, while a trace notes it and goes on."""
        if self.simulation.recorder is None:
            raise describe()
        self.simulation.findings.add((op.span, KernelError), describe)
