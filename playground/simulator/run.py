"""Runs a whole launch, a bounded chunk of blocks at a time."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from playground.analysis.loops import only_retries
from playground.analysis.masked_reductions import masked_reductions
from playground.diagnostics import KernelError, KernelFault, MaskWarning, RaceError, Span
from playground.ir import hardware, ops
from playground.ir.faults import Geometry, summarise
from playground.ir.program import Program
from playground.ir.types import Array, Buffer, Number, ceil_div
from playground.ir.values import Address, Value
from playground.ir.walk import operands, opt_out_of, result_of

from . import (  # noqa: F401  Most are imported for their handlers.
    accesses,
    arithmetic,
    atomics,
    control,
    cooperation,
    copies,
    explain,
    pipelines,
    reports,
    split_k,
    spoilt_reductions,
    tensor_cores,
    tile_math,
    twins,
    undefined,
)
from .asynchrony import Asynchrony
from .causes import Cause
from .findings import Findings
from .flatten import Code, LoopInfo
from .history import History, RacingThread, is_memorable, verb_of
from .journal import Journal
from .lanes import Chunk
from .livelock import LivelockDetector
from .machine import HANDLERS, Machine, Simulation, StopLaunchError
from .memory import GlobalArray, declared_memories, dynamic_bytes, global_memory
from .ordering import Ordering
from .races import Race, RaceDetector
from .recorder import Recorder

# Small enough to stay in the processor's cache and to let an interrupt through at once.
_CHUNK_THREADS = 1 << 16
_CHUNK_ELEMENTS = 1 << 18
_CHUNK_BYTES = 1 << 27
# If threads retry a compare-and-swap on one element, an iteration lets one through and costs work for all.
# So while a loop takes more than this many iterations, chunks are kept this small, and the time stays linear.
_CONTENDED_ITERATIONS = 64
_CONTENDED_THREADS = 256
# A fault may have made a loop endless, so the launch ends after this many more iterations.
# A final program ends by itself, when it polls.
_ITERATIONS_AFTER_A_FAULT = 1024
# What one step costs Python, counted in lanes of NumPy's work.
_STEP_OVERHEAD = 4096
_PROGRESS_SECONDS = 0.25


@dataclass(frozen=True)
class Limits:
    # The iterations that one `while` loop may take. With a limit, a loop in a livelock is stopped sooner.
    loop_iterations: float = math.inf
    # Steps times lanes: roughly a nanosecond each, but the same on every machine.
    work: float = math.inf
    # Whether to stop at the first race that has not opted out.
    ends_at_a_race: bool = False
    # Whether the host has asked for a stop, which a final program sees when it polls.
    is_stop_requested: bool = False


@dataclass(frozen=True)
class Outcome:
    findings: tuple[KernelError, ...]
    races: tuple[RaceError, ...]
    # Those of the races in which neither access has opted out.
    refusable_races: tuple[RaceError, ...]
    fault: KernelFault | None
    printed: str
    finished_blocks: int
    # The work done, in the units of `Limits.work`, and the part of it that does not grow with the chunk.
    work: int = 0
    overhead: int = 0
    # If the launch was cut short: the loop with the most iterations.
    stopped_in: Span | None = None
    warnings: tuple[MaskWarning, ...] = ()

    @property
    def divergences(self) -> tuple[RaceError, ...]:
        """The divergent barriers, which would hang a GPU. A trace notes them and goes on."""
        return tuple(each for each in self.findings if isinstance(each, RaceError) and each not in self.races)


# A callback that is given the number of finished blocks; and if a loop is running, that loop and the number
# of threads that are past it.
Progress = Callable[[int, Span | None, int], None]

_code_of = lru_cache(maxsize=32)(Code)


def simulate(
    program: Program,
    geometry: Geometry,
    arrays: Mapping[Buffer, GlobalArray],
    scalars: Mapping[Value, Number],
    recorder: Recorder | None = None,
    limits: Limits = Limits(),
    progress: Progress | None = None,
    blocks: Sequence[range] | None = None,
) -> Outcome:
    """Runs a launch in place, or only the ascending runs of `blocks`. With a recorder, it goes on past a
    divergent barrier."""
    twins.require_twins(program)
    block = (1, 1, 1) if program.stage == "tile" else program.launched_block(geometry.block)
    geometry = replace(geometry, grid=program.launched_grid(geometry.grid, scalars), block=block)
    arrays = {**arrays, **split_k.workspace(program, scalars)}
    if program.shadow:
        words = program.shadow.words
        arrays[words.buffers[0]] = GlobalArray(np.zeros(int(scalars[words.shape[0]]), words.dtype.numpy), 0)
    return _SimulatedLaunch(program, geometry, arrays, scalars, recorder, limits, progress).run(blocks)


def _constants(program: Program, scalars: Mapping[Value, Number]) -> dict[Value, Array]:
    known = {value: np.array(number, value.dtype.numpy, ndmin=2) for value, number in scalars.items()}
    for value in {value for op in program.all_ops for value in operands(op)}:
        if isinstance(value, Address):
            known[value] = np.full((1, 1), value.type.points_to[0].serial)
        elif value.constant is not None:
            known[value] = np.full((1,) * (2 + len(value.shape)), value.constant, value.dtype.numpy)
    return known


def _watched(program: Program, thorough: bool) -> frozenset[Buffer]:
    """Owned outputs cannot race, but the compiler's own code for them is checked when it is run."""
    shared = {buffer for buffer in program.declared_buffers if buffer.space == "shared"}
    written = {buffer for buffer in program.written if buffer.space == "global"}
    if program.shadow:
        # Those are left to the program's own claims, as on a GPU.
        claimed = {part.buffer for part in program.shadow.parts} | set(program.shadow.words.buffers)
        shared, written = shared - claimed, written - claimed
    return frozenset(shared | {buffer for buffer in written if thorough or program.role(buffer) == "Mut"})


def _mean_length(program: Program) -> int:
    """How many elements an average step gives each thread."""
    lengths = [math.prod(result.shape) for op in program.all_ops if (result := result_of(op))]
    return max(1, sum(lengths) // max(1, len(lengths)))


def chunk_blocks(program: Program, geometry: Geometry) -> int:
    """How many blocks are simulated together."""
    if program.cooperative:
        return geometry.blocks
    results = [result for op in program.all_ops if (result := result_of(op))]
    largest = max((math.prod(result.shape) for result in results), default=1)
    held = sum(math.prod(result.shape) * result.dtype.itemsize for result in results)
    threads = geometry.block_threads
    # A race entry takes 8 bytes for each of three histories.
    declared = sum(b.nbytes * (8 if b.space == "shared" else 2 * threads) for b in program.declared_buffers)
    block_bytes = held * threads + declared + 8 * dynamic_bytes(program, geometry.shared_bytes)
    # Blocks that wait for each other should run together, as many would on a GPU.
    most_threads = _CHUNK_THREADS * (4 if any(loop.has_atomic for loop in _code_of(program).loops) else 1)
    most = min(most_threads // threads, _CHUNK_ELEMENTS // (threads * largest), _CHUNK_BYTES // block_bytes)
    return max(1, most // program.cluster) * program.cluster


def _in_whole_clusters(runs: Sequence[range], cluster: int) -> Iterator[range]:
    done = 0
    for run in runs:
        yield range(max(done, run.start - run.start % cluster), done := ceil_div(run.stop, cluster) * cluster)


class _SimulatedLaunch:
    def __init__(
        self,
        program: Program,
        geometry: Geometry,
        arrays: Mapping[Buffer, GlobalArray],
        scalars: Mapping[Value, Number],
        recorder: Recorder | None,
        limits: Limits,
        progress: Progress | None,
    ) -> None:
        ordering = Ordering(program, geometry.blocks * geometry.block_threads)
        self.simulation = Simulation(
            program,
            _code_of(program),
            geometry,
            _constants(program, scalars),
            {buffer: global_memory(buffer, array) for buffer, array in arrays.items()},
            _watched(program, thorough=program.threads is not None),
            Findings(),
            ordering,
            RaceDetector(ordering, self.report_race),
            recorder,
            History(geometry),
            self.on_repeat,
            is_stop_requested=limits.is_stop_requested,
        )
        if program.is_triton and program.stage == "tile":
            self.simulation.masked_reductions = masked_reductions(program)
        self.limits = limits
        self.progress = progress
        self.last_progress = time.monotonic()
        self.finished_blocks = 0
        self.iterations_since_fault = 0
        self.overhead = 0
        may_race = bool(self.simulation.watched) or program.has(ops.ThreadOp)
        self.memorable = [may_race and is_memorable(step) for step in self.simulation.code.steps]
        self.livelocks = {
            loop: LivelockDetector(program, loop.op)
            for loop in self.simulation.code.loops
            if isinstance(loop.op, ops.Loop) and limits.loop_iterations < math.inf
        }
        self.machine: Machine | None = None

    def run(self, chosen: Sequence[range] | None) -> Outcome:
        simulation = self.simulation
        program, geometry, findings = simulation.program, simulation.geometry, simulation.findings
        try:
            with np.errstate(all="ignore"):
                is_whole = chosen is None or program.cooperative
                for run in (
                    [range(geometry.blocks)]
                    if is_whole
                    else _in_whole_clusters(chosen or (), program.cluster)
                ):
                    for chunk in self.chunks(run):
                        self.run_chunk(chunk)
                        self.finished_blocks += chunk.blocks
                        self.check_limits_and_report(None)
        except StopLaunchError:
            findings.stopped_in = self.busiest_loop()[0]
        except KeyboardInterrupt:
            sys.stdout.write(findings.printed() if simulation.recorder is None else "")
            raise explain.interrupted(program, *self.busiest_loop()) from None
        fault = findings.fault and summarise(
            findings.fault, program.name, program.track, findings.faulting_threads
        )
        return Outcome(
            tuple(findings.errors.values()),
            tuple(findings.races),
            tuple(findings.refusable_races),
            fault,
            findings.printed(),
            self.finished_blocks,
            simulation.work,
            self.overhead,
            findings.stopped_in,
            tuple(findings.warnings.values()),
        )

    def chunks(self, run: range) -> Iterator[Chunk]:
        simulation = self.simulation
        program, threads = simulation.program, simulation.geometry.block_threads
        most = least = chunk_blocks(program, simulation.geometry)
        waiting = [loop for loop in simulation.code.loops if isinstance(loop.op, ops.Loop) and loop.may_wait]
        # A trace replays single chunks, so theirs have one size.
        can_shrink = waiting and not program.cooperative and simulation.recorder is None
        if can_shrink and all(only_retries(program, loop.op) for loop in waiting):
            least = min(most, ceil_div(_CONTENDED_THREADS, threads))
        first, step = run.start, least
        while first < run.stop:
            yield Chunk(first, min(step, run.stop - first), threads)
            assert self.machine is not None
            longest = max((self.machine.iterations.get(loop, 0) for loop in waiting), default=0)
            first += step
            step = max(least, step // 2) if longest > _CONTENDED_ITERATIONS else min(most, 2 * step)

    def run_chunk(self, chunk: Chunk) -> None:
        simulation = self.simulation
        simulation.detector.start(chunk)
        declared = declared_memories(simulation.program, chunk, simulation.geometry.shared_bytes)
        m = self.machine = Machine(simulation, chunk, simulation.memories | declared)
        if simulation.program.has(*hardware.ASYNCHRONOUS):
            block_bytes = dynamic_bytes(simulation.program, simulation.geometry.shared_bytes)
            m.asynchrony = Asynchrony(
                chunk, block_bytes, simulation.ordering.tick, lambda op, error: m.refuse(op, lambda: error)
            )
        recorder, work = simulation.recorder, simulation.work
        journal = recorder if isinstance(recorder, Journal) and recorder.begin_chunk(m) else None
        cost = chunk.size * _mean_length(simulation.program) + _STEP_OVERHEAD
        simulation.history.start(chunk)
        try:
            self.run_steps(m, cost, journal)
        finally:
            self.overhead += (simulation.work - work) // cost * _STEP_OVERHEAD
            simulation.history.close()
            if journal is not None:
                journal.end_chunk(m)
        if journal is not None:
            raise StopLaunchError

    def run_steps(self, m: Machine, cost: int, journal: Journal | None) -> None:
        simulation, steps = self.simulation, self.simulation.code.steps
        while not m.finished:
            step = steps[m.position]
            simulation.work += cost
            if self.memorable[m.position] and isinstance(step, ops.Op):
                simulation.history.note(step, m.active, simulation.ordering.now)
            if journal is not None:
                journal.before(m, step)
            if m.asynchrony is not None:
                m.asynchrony.before(step, m.active)
            if m.undefined:
                undefined.follow(m, step)
            if isinstance(step, ops.Pure) and (site := simulation.masked_reductions.get(step)):
                spoilt_reductions.watch(m, site)
            if not HANDLERS[type(step)](m, step):
                m.position += 1
                if m.position in m.ready:
                    m.go(m.position)

    def on_repeat(self, m: Machine, loop: LoopInfo) -> None:
        findings = self.simulation.findings
        if findings.fault is not None and not self.simulation.program.is_final:
            self.iterations_since_fault += 1
            if self.iterations_since_fault > _ITERATIONS_AFTER_A_FAULT:
                raise StopLaunchError
        if loop in self.livelocks:
            done = m.iterations[loop]
            if (is_stuck := self.livelocks[loop].is_reached(m, done)) or done >= self.limits.loop_iterations:
                findings.add(loop, lambda: explain.endless(loop.op.span, done, is_stuck))
                raise StopLaunchError
        self.check_limits_and_report(loop)

    def check_limits_and_report(self, loop: LoopInfo | None) -> None:
        recorder = self.simulation.recorder
        if self.simulation.work + (recorder.work if recorder else 0) > self.limits.work:
            raise StopLaunchError
        if self.progress and time.monotonic() - self.last_progress > _PROGRESS_SECONDS:
            self.last_progress = time.monotonic()
            span = self.busiest_loop()[0] if loop else None
            self.progress(self.finished_blocks, span, self.threads_past(span) if span else 0)

    def threads_past(self, span: Span) -> int:
        """How many threads have ended, or have got beyond the loop that was written there."""
        m = self.machine
        assert m is not None
        end = max(loop.end.position for loop in m.iterations if loop.op.span == span)
        places = [(m.position, m.active), *m.ready.items(), *m.parked.items()]
        behind = sum(np.broadcast_to(mask, m.chunk.shape).sum() for at, mask in places if at < end)
        return self.finished_blocks * m.chunk.block_threads + m.chunk.size - int(behind)

    def busiest_loop(self) -> tuple[Span | None, int]:
        """Of the loops that threads are in, the one with the most iterations, and their number."""
        if (m := self.machine) is None:
            return None, 0
        places = [m.position, *m.parked]
        running = [loop for loop in m.iterations if any(map(loop.contains, places))]
        loop = max(running, key=m.iterations.__getitem__, default=None)
        return (None, 0) if loop is None else (loop.op.span, m.iterations[loop])

    def report_race(self, race: Race) -> None:
        simulation = self.simulation
        assert self.machine is not None
        cause = Cause(race, simulation.program, simulation.geometry, self.machine.through_pointers)
        error = simulation.findings.add(
            frozenset(op.span for op in race.accesses), lambda: explain.race(cause)
        )
        if isinstance(error, RaceError):
            simulation.findings.races.append(error)
            racers = [
                RacingThread(thread, op.span, verb_of(op), clock)
                for thread, op, clock in zip(race.threads, race.accesses, (race.when, None), strict=True)
            ]
            simulation.history.report_race(error, racers, race.touch.name_element(race.unit), cause.track)
            if not any(map(opt_out_of, race.accesses)):
                simulation.findings.refusable_races.append(error)
                if self.limits.ends_at_a_race:
                    raise StopLaunchError
