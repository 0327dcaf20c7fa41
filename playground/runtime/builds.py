"""Everything that has been compiled from one function, kept until a name that it read changes."""

from __future__ import annotations

import inspect
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, ClassVar

from playground.analysis.shared_memory import block_bytes
from playground.cuda import nvrtc, toolchain, user_code
from playground.cuda.printer import CudaSource, print_cuda
from playground.diagnostics import CompileError, Source, Span
from playground.frontend.core import overhang, specialise
from playground.frontend.core.functions import AnyFunction, python_signature
from playground.frontend.core.lookup import Dependencies
from playground.ir import ops
from playground.ir.guarantees import Guarantees
from playground.ir.hardware import WARPGROUP_THREADS
from playground.ir.printer import print_program
from playground.ir.program import Program
from playground.ir.signature import Signature
from playground.ir.targets import Target
from playground.ir.types import WARP_SIZE, Buffer, Dim3
from playground.lowering import lower, plain_addresses
from playground.lowering.arithmetic.approximation import approximate
from playground.lowering.arithmetic.sums import fuse_sums
from playground.lowering.claims import needs_wide_keys, with_claims
from playground.lowering.final import finalise
from playground.lowering.idle import idle_arithmetic, without_idle_ops
from playground.lowering.mapping import map_pieces
from playground.lowering.padding import has_padding
from playground.lowering.scheduling.flat import ElementwiseKernel, find_elementwise, flattened
from playground.lowering.scheduling.prefetching import prefetching
from playground.lowering.scheduling.regrouping import Regrouping, ordered, packed
from playground.lowering.scheduling.schedule import Variant
from playground.lowering.scheduling.scheduler import schedule_blocks
from playground.lowering.scheduling.survey import MainLoop, find_main_loop
from playground.lowering.simt import lower_threads, with_lowered_loads
from playground.safety.missing_tiles import skipping_missing_tiles
from playground.safety.proof.assumptions import Assumptions
from playground.safety.proof.bounds import guarantees_of
from playground.safety.proof.tickets import with_negative_tickets_as_faults

from .arrays import ArrayArgument
from .cache import cached_build
from .multiples import AlignedQuotients, aligning_numbers, with_aligned_quotients
from .progress import compiling

_MOST_EXACT_VARIANTS = 32
# A small launch with no loop is over too soon to gain much from one.
_MOST_FOR_A_BRIEF_KERNEL = 4


def _are_sizes_changing(program: Program, sizes_met: int) -> bool:
    """Whether small launches should settle for the class of their sizes, whose checks a launch can skip."""
    has_loops = program.has(ops.For, ops.Loop)
    return sizes_met >= (_MOST_EXACT_VARIANTS if has_loops else _MOST_FOR_A_BRIEF_KERNEL)


_LONGEST_LOG = 4000


@dataclass(frozen=True)
class CompileOptions:
    warps: int | None = None
    stages: int | None = None
    cluster: int | None = None
    split: int | None = None
    checks: bool = True
    require_proof: bool = False
    # The chip whose code is run or traced, if it is not the one at hand.
    arch: str | None = None
    compiler: str = "playground"


@dataclass(eq=False)
class Build:
    """One specialisation, for one chip. Each later form is made when it is first needed."""

    # What a launch says of code that is not our own.
    simulator_note: ClassVar[str] = ""
    gpu_note: ClassVar[str] = ""

    source: Program
    lowered: Program
    options: CompileOptions
    target: Target
    block: Dim3 | None
    # Spent on it so far, from the cell to the cubin.
    seconds: float = 0.0
    # The loaded kernel on each GPU.
    loaded: dict[int, Any] = field(default_factory=dict)
    # The launches that the code may be used for, if it leaves out the checks that those cannot fail.
    assumptions: Assumptions | None = None
    is_traced_as_written: bool = False
    _variants: dict[Assumptions, Build] = field(default_factory=dict)
    # If it has a schedule: the build that has none, and `source` with the scheduler's ops.
    unscheduled: Build | None = None
    scheduled_source: Program | None = None
    _schedules: dict[Variant, Build] = field(default_factory=dict)
    _regroupings: dict[Regrouping, Build | None] = field(default_factory=dict)
    # What was lowered, if that is not `source`: without idle checks and masks, with aligned quotients, or
    # with the claims of a checked launch.
    trimmed: Program | None = None
    idle_ops: frozenset[ops.Op] = frozenset()
    aligned: AlignedQuotients = frozenset()
    _checked: dict[Hashable, Build] = field(default_factory=dict)

    @property
    def traced(self) -> Program:
        return self.source if self.is_traced_as_written else self.lowered

    def assuming(self, assumptions: Assumptions) -> Build:
        if (variant := self._variants.get(assumptions)) is None:
            variant = self._variants[assumptions] = replace(self, loaded={}, assumptions=assumptions)
        return variant

    def checking(self, doubted: frozenset[ops.Op], blocks: int) -> Build:
        """The build in which those accesses watch each other."""
        assert self.block is not None
        wide_keys = needs_wide_keys(self.source, doubted, self.block, blocks)
        if (build := self._checked.get((doubted, wide_keys))) is None:
            start, program = time.perf_counter(), with_claims(self.source, doubted, self.block, wide_keys)
            program = _trimmed(program, self.idle_ops, self.aligned) or program
            lowered, block = lower_for(program, self.options, self.target, self.block)
            seconds = self.seconds + time.perf_counter() - start
            build = self._checked[doubted, wide_keys] = Build(
                self.source, lowered, self.options, self.target, block, seconds, trimmed=program
            )
        return build.assuming(self.assumptions) if self.assumptions else build

    @property
    def has_met_many_sizes(self) -> bool:
        return _are_sizes_changing(self.source, len(self._variants))

    def has_room_for(self, assumptions: Assumptions) -> bool:
        """Whether to make a variant for a launch's exact sizes. Each costs a proof, so they are rationed."""
        return assumptions in self._variants or len(self._variants) < _MOST_EXACT_VARIANTS

    @cached_property
    def main_loop(self) -> MainLoop | None:
        """It counts its steps in 32 bits, which is right if they turn out to be few."""
        is_ours = self.options.compiler == "playground"
        return self._main_loop(is_brief=True) if is_ours and self.source.has(ops.Mma) else None

    def _main_loop(self, is_brief: bool) -> MainLoop | None:
        program = self.trimmed or self.source
        return find_main_loop(program if has_padding(program) else plain_addresses(program, is_brief))

    def scheduled(self, variant: Variant) -> Build:
        if variant == Variant() or self.main_loop is None:
            return self
        if (build := self._schedules.get(variant)) is None:
            start, main = time.perf_counter(), self.main_loop if variant.is_brief else self._main_loop(False)
            assert main is not None
            program = schedule_blocks(main, variant)
            # Two pieces at once have two warpgroups.
            threads = max(self.lowered.threads or 0, 2 * WARPGROUP_THREADS if variant.fused > 1 else 0)
            options = replace(self.options, warps=threads // WARP_SIZE)
            lowered, block = lower_for(program, options, self.target, None, variant.has_room)
            seconds = self.seconds + time.perf_counter() - start
            build = self._schedules[variant] = Build(
                self.source, lowered, self.options, self.target, block, seconds
            )
            build.unscheduled, build.scheduled_source = self, program
        return build

    @cached_property
    def elementwise(self) -> ElementwiseKernel | None:
        return None if self.lowered.shadow else find_elementwise(self.source)

    def regrouped(self, regrouping: Regrouping) -> Build | None:
        """None if the kernel cannot run like that."""
        if (key := replace(regrouping, shape=(0,) * len(regrouping.shape))) not in self._regroupings:
            start, lowered = time.perf_counter(), None
            if key.kind == "packed":
                one = lower(self.trimmed or self.source, self.target, key.warps)
                lowered = packed(prefetching(self.trimmed or self.source, one) or one, key.per_block)
            elif key.kind == "ordered":
                lowered = ordered(self.lowered, len(key.shape))
            elif key.kind == "ahead":
                lowered = prefetching(self.trimmed or self.source, self.lowered)
            elif self.elementwise and (program := flattened(self.elementwise, key.per_block, key.run)):
                lowered = lower(program, self.target, key.warps)
            seconds, block = self.seconds + time.perf_counter() - start, (key.warps * WARP_SIZE, 1, 1)
            self._regroupings[key] = (
                None
                if lowered is None
                else Build(self.source, lowered, self.options, self.target, block, seconds, unscheduled=self)
            )
        return self._regroupings[key]

    def for_arrays(self, arrays: Mapping[str, ArrayArgument]) -> Build:
        """The build for a tile kernel's launch on these arrays."""
        return self

    def require_runs_on(self, target: Target) -> None:
        """Raises if the code cannot be loaded on that chip, for a reason that is its compiler's own."""

    def require_form(self, form: str) -> None:
        """Raises if its compiler does not go through that form, which is "CUDA C++" or "PTX"."""

    def compile(self) -> str | None:
        """Makes the binary now. If NVRTC is not installed, it returns a message that says so."""
        try:
            toolchain.nvrtc()
        except toolchain.Unavailable as error:
            return str(error)
        self.binary  # noqa: B018
        return None

    @property
    def shared_bytes(self) -> int:
        return block_bytes(self.lowered)

    @property
    def printed_ir(self) -> str:
        return "\n".join(map(print_program, dict.fromkeys((self.source, self.lowered))))

    def made_by(self) -> tuple[str, str]:
        """The cubin's compiler, and what to do if the driver refuses it."""
        fix = "Install an NVRTC of the driver's major version. `playground doctor` says how."
        return f"NVRTC {toolchain.dotted(nvrtc.version())}", fix

    @cached_property
    def final(self) -> Program:
        """The lowered program, with the guards, polls and reports that a GPU needs."""
        proved = guarantees_of(self.source, self.assumptions) if self.assumptions else Guarantees()
        proved = replace(proved, needless=with_lowered_loads(proved.needless, self.lowered))
        return finalise(self.lowered, self.block, self.options.checks, proved)

    @cached_property
    def cuda(self) -> CudaSource:
        return print_cuda(self.final, self.block)

    @cached_property
    def binary(self) -> nvrtc.DeviceCode:
        start, source = time.perf_counter(), self.source
        with compiling(source.name, "making the cubin", self.seconds):
            binary = built(self.cuda.text, self.target, source.name, source.span, self.cuda.user_files)
        self.seconds += time.perf_counter() - start
        return binary

    @cached_property
    def entry(self) -> str:
        return self.cuda.entry

    @cached_property
    def symbols(self) -> list[tuple[Buffer, str]]:
        """The variables of its module, each with the array that it stands for."""
        buffers = [self.source.arrays[name].buffers[0] for name in self.source.device_variables]
        if not buffers:
            return []
        own = [(b, user_code.variable_in(self.binary.ptx, b.name)) for b in buffers if self.cuda.user_files]
        return [*self.cuda.symbols.items(), *((buffer, symbol) for buffer, symbol in own if symbol)]


def built(
    text: str, target: Target, name: str, span: Span | None, user_files: Mapping[str, Source]
) -> nvrtc.DeviceCode:
    try:
        return cached_build(text, target.arch)
    except toolchain.Unavailable as error:
        raise CompileError(f"there is no PTX: {error.problem}", hint=error.fix) from None
    except nvrtc.BuildError as error:
        raise user_code.explain(error.log, user_files, target.arch) or CompileError(
            f"NVRTC could not build {name} for {target.arch}", span, hint=str(error)[:_LONGEST_LOG]
        ) from None


def _trimmed(program: Program, idle_ops: frozenset[ops.Op], aligned: AlignedQuotients) -> Program | None:
    trimmed = without_idle_ops(program, idle_ops) if idle_ops else None
    return with_aligned_quotients(trimmed or program, aligned) if aligned else trimmed


def lower_for(
    program: Program, options: CompileOptions, target: Target, block: Dim3 | None, has_room: bool = False
) -> tuple[Program, Dim3 | None]:
    """The program for one thread on that chip, and its block."""
    if program.track == "simt":
        lowered = lower_threads(program, target, block, options.stages)
    else:
        lowered = lower(program, target, options.warps, options.stages, has_room)
    return lowered, (lowered.threads, 1, 1) if lowered.threads else block


# The compilers that `k.options(compiler=...)` can name besides ours. A package above this one adds each.
OTHER_COMPILERS: dict[str, Callable[[Builds, Program, CompileOptions, Target], Build]] = {}


class Builds:
    def __init__(self, function: AnyFunction) -> None:
        self.function = function
        self.dependencies = Dependencies()
        self.header = specialise.header_of(function, self.dependencies)
        self._programs: dict[Hashable, Program] = {}
        # For each program, the one that serves the launches in which no tile overhangs.
        self.without_masks: dict[Program, Program] = {}
        self._builds: dict[Hashable, Build] = {}
        # The signature and the band that each program was specialised for.
        self.made_for: dict[Program, tuple[Signature, int | None]] = {}
        self._idle_ops: dict[Program, dict[Assumptions, frozenset[ops.Op]]] = defaultdict(dict)
        self._seconds: dict[Program, float] = defaultdict(float)
        self.aligning_numbers = cache(aligning_numbers)

    @cached_property
    def call_signature(self) -> inspect.Signature:
        return python_signature(self.header)

    def program(self, signature: Signature, band: int | None = None) -> Program:
        if (program := self._programs.get((signature, band))) is None:
            start = time.perf_counter()
            with compiling(self.function.name, "reading the kernel"):
                written = specialise.specialise(self.function, self.header, signature, self.dependencies)
                ragged, whole = overhang.resolve(fuse_sums(with_negative_tickets_as_faults(written)))
                mapped = {each: skipping_missing_tiles(approximate(each)) for each in {ragged, whole}}
                mapped = {each: map_pieces(quick, band) if band else quick for each, quick in mapped.items()}
            program = self._programs[signature, band] = mapped[ragged]
            self.without_masks[program] = mapped[whole]
            for each in mapped.values():
                self.made_for[each] = signature, band
                self._seconds[each] = time.perf_counter() - start
        return program

    def has_met_many_sizes(self, program: Program) -> bool:
        return _are_sizes_changing(program, len(self._idle_ops[program]))

    def idle_ops(self, program: Program, launch: Assumptions, is_large: bool) -> frozenset[ops.Op]:
        """Those that a launch of just these sizes does not need. Each size costs a proof, so after
        many sizes only a large launch gets one."""
        known = self._idle_ops[program]
        if launch not in known and (is_large or len(known) < _MOST_EXACT_VARIANTS):
            numbers = {quantity: launch.unknowns[at].low for quantity, _, at in launch.multiples}
            known[launch] = guarantees_of(program, launch).needless | idle_arithmetic(program, numbers)
        return known.get(launch, frozenset())

    def build(
        self,
        program: Program,
        options: CompileOptions,
        target: Target,
        block: Dim3 | None,
        idle_ops: frozenset[ops.Op] = frozenset(),
        aligned: AlignedQuotients = frozenset(),
    ) -> Build:
        key = program, options, target, block, idle_ops, aligned
        if key not in self._builds and (other := OTHER_COMPILERS.get(options.compiler)):
            self._builds[key] = other(self, program, options, target)
        if (build := self._builds.get(key)) is None:
            start = time.perf_counter()
            with compiling(program.name, "assigning the work to threads", self._seconds[program]):
                trimmed = _trimmed(program, idle_ops, aligned)
                lowered, block = lower_for(trimmed or program, options, target, block)
            seconds = self._seconds[program] + time.perf_counter() - start
            build = self._builds[key] = Build(program, lowered, options, target, block, seconds)
            build.trimmed, build.idle_ops, build.aligned = trimmed, idle_ops, aligned
        return build
