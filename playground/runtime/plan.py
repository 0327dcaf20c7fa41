"""A launch that is ready to run: the build, the geometry and the arguments, and the checks on them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

from playground.analysis import speculation
from playground.diagnostics import LaunchError
from playground.frontend.core.overhang.launches import can_overhang, require_long_enough
from playground.ir import ops
from playground.ir.faults import Geometry
from playground.ir.program import Program
from playground.ir.signature import ArrayFacts, Header, Signature
from playground.ir.targets import LARGEST_NARROW_INDEX, Target
from playground.ir.types import Buffer, Dim3, Number, Shape
from playground.ir.values import Value, View
from playground.lowering.scheduling.regrouping import Regrouping
from playground.lowering.scheduling.schedule import Schedule
from playground.safety import contracts, ownership
from playground.safety.proof.bounds import class_of_launch

from . import geometry as geometries
from . import pointers
from .arrays import ArrayArgument
from .binding import Arguments
from .builds import Build, Builds, CompileOptions
from .regrouping import regroup
from .scheduling import choose_schedule
from .shadow_layout import shadow_numbers
from .variables import add_variables

# With fewer elements and threads than this, a launch is too short for its checks to matter.
_WORTH_AN_EXACT_PROOF = 1 << 12
# With fewer than this, it does without one once the kernel has met many sizes.
_WORTH_MANY_PROOFS = 1 << 20
# With this many, it is worth one however many other sizes the kernel has met.
_WORTH_ANY_PROOF = 1 << 22


def choose_build(
    builds: Builds,
    options: CompileOptions,
    target: Target,
    arguments: Arguments,
    grid: Dim3 | None,
    block: Dim3 | None,
    shared_bytes: int,
) -> Build:
    reaches = [
        reach
        for array in arguments.arrays.values()
        for reach in (array.span, *array.shape, array.placement.footprint.size)
    ]
    reaches += [blocks * threads for blocks, threads in zip(grid or (), block or (), strict=False)]
    wide = any(reach > LARGEST_NARROW_INDEX for reach in reaches)
    band = arguments.schedule.band if arguments.schedule and not builds.header.loops_over_pieces else None
    signature = Signature(tuple(arguments.facts.values()), wide)
    if (program := builds.program(signature, band)).is_triton:
        pointers.nest(arguments.arrays, arguments.facts, arguments.numbers, ownership.outputs_of(program))
    builds.aligning_numbers(program).add_facts(arguments.facts, arguments.numbers)
    signature = replace(signature, arguments=tuple(arguments.facts.values()))
    signature = with_same_views(builds, signature, arguments, band)
    program = builds.program(without_speculation(builds, signature, arguments, grid, block), band)
    if program.track == "tile":
        scalars = _scalars(program, arguments)
        require_long_enough(program, scalars)
        program = program if can_overhang(program, scalars) else builds.without_masks[program]
        idle = frozenset[ops.Op]()
        if (
            program.is_triton
            and grid
            and all(grid)
            and _is_worth_a_proof(reaches, builds.has_met_many_sizes(program))
        ):
            launch = class_of_launch(program, Geometry(grid, (1, 1, 1)), scalars, is_exact=True)
            idle = builds.idle_ops(program, launch, is_large=max(reaches) >= _WORTH_ANY_PROOF)
        aligned = builds.aligning_numbers(program).aligned_quotients(scalars)
        return builds.build(program, options, target, block, idle, aligned).for_arrays(arguments.arrays)
    build = builds.build(program, options, target, block)
    if not (options.checks or program.is_cpp) or grid is None or block is None:
        return build
    geometry, scalars = Geometry(grid, block, shared_bytes), _scalars(program, arguments)
    if program.is_cpp and _is_worth_a_proof(reaches, build.has_met_many_sizes):
        # Only the numbers themselves show that `row * n + col` is within a flat array. Other sizes for which
        # the same is proved give the same code, which is not compiled again.
        exact = class_of_launch(program, geometry, scalars, is_exact=True)
        if build.has_room_for(exact):
            return build.assuming(exact)
    return build.assuming(class_of_launch(program, geometry, scalars))


def _is_worth_a_proof(reaches: list[int], has_met_many_sizes: bool) -> bool:
    least = _WORTH_MANY_PROOFS if has_met_many_sizes else _WORTH_AN_EXACT_PROOF
    return any(reach >= least for reach in reaches)


def with_schedule(
    build: Build, target: Target, arguments: Arguments, grid: Dim3 | None
) -> tuple[Build, Schedule | Regrouping | None]:
    """The build that suits the launch's sizes. A partition that is mapped keeps its own schedule."""
    if grid is None or arguments.schedule is not None:
        return build, None
    if build.main_loop is None:
        return regroup(build, target, grid, arguments.arrays)
    schedule = choose_schedule(build, target, grid, _scalars(build.source, arguments))
    return build.scheduled(schedule.variant) if schedule else build, schedule


def without_speculation(
    builds: Builds, signature: Signature, arguments: Arguments | None, grid: Dim3 | None, block: Dim3 | None
) -> Signature:
    """The signature whose program does in 64 bits all the arithmetic that this launch could overflow."""
    while True:
        program = builds.program(signature)
        if arguments:
            add_variables(arguments, program)
        scalars = _scalars(program, arguments) if arguments and program.speculations else {}
        if not (broken := speculation.refuted(program, grid or (1, 1, 1), block, scalars)):
            return signature
        assert not broken <= signature.refuted, "the front end has speculated on something refuted"
        signature = replace(signature, refuted=signature.refuted | broken)


def _scalars(program: Program, arguments: Arguments) -> dict[Value, Number]:
    """The value of each of the program's inputs but the addresses."""
    values: dict[Value, Number] = {}
    for name, given in program.parameters.items():
        if isinstance(given, View):
            array = arguments.arrays[name]
            sizes = (array.span, 1) if array.is_pointer else array.shape + array.strides
            values.update(zip(given.shape + given.strides, sizes, strict=True))
        else:
            values[given] = arguments.numbers[name]
    return values


def with_same_views(
    builds: Builds, signature: Signature, arguments: Arguments, band: int | None = None
) -> Signature:
    """Marks the parameters that are one array."""
    same = _same_views(builds.header, builds.program(signature, band), arguments)
    named = zip(arguments.facts, signature.arguments, strict=True)
    facts = (replace(f, same_as=same[n]) if isinstance(f, ArrayFacts) and n in same else f for n, f in named)
    return replace(signature, arguments=tuple(facts))


def _same_views(header: Header, program: Program, arguments: Arguments) -> dict[str, str]:
    """The very same view, given only to Mut or unannotated parameters of which one is written, is one
    array."""
    free = [
        p.name
        for p in header.parameters
        if p.name in arguments.arrays and p.name not in arguments.pieces and p.role in (None, "Mut")
    ]
    same: dict[str, str] = {}
    for first, second in combinations(free, 2):
        a, b = arguments.arrays[first], arguments.arrays[second]
        is_same = a.placement == b.placement or (a.is_pointer and pointers.have_one_run(a, b))
        if is_same and (a.dtype, a.is_repacked) == (b.dtype, b.is_repacked):
            same.setdefault(second, first)
    outputs = ownership.outputs_of(program) if same else frozenset()
    written = {same.get(name, name) for name in outputs}
    return {name: first for name, first in same.items() if first in written}


@dataclass(frozen=True)
class Plan:
    header: Header
    build: Build
    geometry: Geometry
    arguments: Arguments
    stream: int | None
    schedule: Schedule | Regrouping | None = None

    @property
    def arrays(self) -> dict[Buffer, ArrayArgument]:
        return {
            view.buffers[0]: self.arguments.arrays[name] for name, view in self.build.source.arrays.items()
        }

    @property
    def outputs(self) -> dict[Buffer, ArrayArgument]:
        return {buffer: array for buffer, array in self.arrays.items() if buffer in self.build.source.written}

    @property
    def given_shapes(self) -> dict[Buffer, Shape]:
        """Of the arrays that the kernel sees through pointers."""
        return {buffer: array.given_shape for buffer, array in self.arrays.items() if array.given_shape}

    @cached_property
    def scalars(self) -> dict[Value, Number]:
        scalars = _scalars(self.build.source, self.arguments)
        if self.schedule and (scheduler := self.build.lowered.scheduler):
            numbers = self.schedule.numbers()
            scalars |= {value: numbers[name] for name, value in scheduler.numbers.items()}
        if shadow := self.build.lowered.shadow:
            scalars |= shadow_numbers(shadow, self.geometry, self.arrays)
        return scalars

    @property
    def checked_lines(self) -> tuple[int, ...]:
        shadow = self.build.lowered.shadow
        return tuple(sorted({op.span.line for op in shadow.accesses})) if shadow else ()

    def checking(self, doubted: frozenset[ops.Op]) -> Plan:
        """The same launch, with those accesses watched as it runs."""
        build = (self.build.unscheduled or self.build).checking(doubted, self.geometry.blocks)
        build, schedule = with_schedule(build, build.target, self.arguments, self.geometry.grid)
        assert build.block is not None
        plan = replace(
            self, build=build, geometry=replace(self.geometry, block=build.block), schedule=schedule
        )
        contracts.require_device_limits(build.lowered, plan.geometry, build.target)
        plan.scalars  # noqa: B018  Raises if the shadow memory is too large.
        return plan

    @property
    def written_torch_tensors(self) -> dict[str, Any]:
        """By the name of the parameter."""
        program, arrays = self.build.source, self.arguments.arrays
        return {
            name: arrays[name].torch_tensor
            for name, view in program.arrays.items()
            if view.buffers[0] in program.written and arrays[name].torch_tensor is not None
        }

    def require_single_owners(self) -> None:
        placements = {name: array.placement for name, array in self.arguments.arrays.items()}
        ownership.require_single_owners(self.header, self.build.source, placements)


def make_plan(
    builds: Builds,
    options: CompileOptions,
    request: geometries.LaunchRequest,
    target: Target,
    arguments: Arguments,
) -> Plan:
    header, track = builds.header, builds.function.module.track
    request = geometries.with_contract(header, request)
    grid, block = geometries.grid_for(header, request, arguments), geometries.block_for(header, request)
    if grid is None or (block is None and track == "simt"):
        raise geometries.missing(header, track)
    if header.contract is not None:
        sizes = {name: contracts.Sizes(array.shape) for name, array in arguments.arrays.items()}
        asked = Geometry(grid, block or (1, 1, 1), request.shared_bytes)
        contracts.require_contract(header.name, header.contract, asked, {**sizes, **arguments.numbers})
    build = choose_build(builds, options, target, arguments, grid, block, request.shared_bytes)
    build, schedule = with_schedule(build, target, arguments, grid)
    assert build.block is not None
    if arguments.schedule is not None:
        grid = arguments.schedule.grid(grid)
    geometry = Geometry(grid, build.block, request.shared_bytes, header.span.language.block_word)
    contracts.require_device_limits(build.lowered, geometry, target)
    contracts.require_unique_indices(build.source, geometry)
    return Plan(header, build, geometry, arguments, request.stream, schedule)


def require_resident(plan: Plan, most_blocks: int) -> None:
    if plan.geometry.blocks > most_blocks:
        raise LaunchError(
            f"a grid barrier needs all {plan.geometry.blocks:,} blocks to run at once, "
            f"but only {most_blocks:,} of this size can",
            hint="Launch fewer blocks, and let each loop over its share of the work.",
        )
