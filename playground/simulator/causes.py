"""Works out which mistake lies behind a race, so that its message can name the right fix."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from playground.analysis.uniformity import Uniformities, Uniformity
from playground.diagnostics import Span, listing
from playground.diagnostics.languages import Language
from playground.ir import ops
from playground.ir.faults import Geometry, coordinates
from playground.ir.program import Program, Track
from playground.ir.types import WARP_SIZE, boolean
from playground.ir.values import Value
from playground.ir.walk import operands, place_of, reads, view_of, writes

from . import program_races
from .asynchrony import NOT_THE_USERS_FAULT
from .pointer_mistakes import PointerAccess
from .races import Race

# A message and a hint.
Words = tuple[str, str]


def _calls(span: Span) -> list[Span]:
    return [*(_calls(span.caller) if span.caller else ()), span]


def _fence_fix(gap: str, language: Language) -> str:
    if gap == "scope":
        return f"give the fences and the atomics device scope: {language.block_fence} reaches only one block"
    place, order = {
        "release": ("before the atomic that sets", language.release_order),
        "acquire": ("after the atomic that reads", language.acquire_order),
    }[gap]
    fix = f"call {language.device_fence} {place} the flag"
    return f"{fix}, or give it {order}" if order else fix


@dataclass(frozen=True)
class Cause:
    race: Race
    program: Program
    geometry: Geometry
    through_pointers: Callable[[ops.Op], PointerAccess | None]

    @property
    def track(self) -> Track:
        # Inside a block of a tile kernel, only the compiler's own code can race.
        return self.program.track if self._across_blocks or self.program.stage == "tile" else "simt"

    def words(self) -> Words:
        message, hint = self._diagnosis()
        buffer = self.race.touch.memory.buffer
        names = [name for name, view in self.program.arrays.items() if buffer in view.buffers]
        return message, f"{listing(names)} were given the same array.\n{hint}" if len(names) > 1 else hint

    def _diagnosis(self) -> Words:
        return (
            self._in_generated_code()
            or self._in_triton()
            or self._duplicate()
            or self._overlapping_views()
            or self._narrow_scope()
            or self._unfenced_flag()
            or self._barrier_of_one_block()
            or self._atomic_and_plain()
            or self._warp_synchronous()
            or self._lost_update()
            or self._two_writers()
            or self._unordered_blocks()
            or self._missing_barrier()
        )

    def _in_generated_code(self) -> Words | None:
        if self.race.touch.memory.buffer.scratch_offset is None:
            return None
        return f"two threads use {self._element} with no barrier between them", NOT_THE_USERS_FAULT

    def _in_triton(self) -> Words | None:
        if not self.program.is_triton:
            return None
        accesses = filter(None, map(self.through_pointers, self.race.accesses[::-1]))
        mistake = next(filter(None, (access.mistake() for access in accesses)), None)
        return program_races.describe(self.race, self.program, self.geometry, mistake)

    def _duplicate(self) -> Words | None:
        if self.program.stage != "tile" or self._across_blocks:
            return None
        return (
            f"two elements of one tile are stored to {self._element}",
            "Either value may stay. Make the indices distinct, mask all but one, or use atomic_add.",
        )

    @property
    def _language(self) -> Language:
        return self.race.accesses[0].span.language

    @cached_property
    def _element(self) -> str:
        return self.race.touch.name_element(self.race.unit)

    @cached_property
    def _across_blocks(self) -> bool:
        return len({thread // self.geometry.block_threads for thread in self.race.threads}) == 2

    @property
    def _parties(self) -> str:
        return "blocks" if self.track == "tile" else "threads"

    def _place(self, op: ops.Op) -> int:
        return self.program.all_ops.index(op)

    @cached_property
    def _tested(self) -> set[Value]:
        """The values that are compared, directly or by way of a variable."""
        tested: set[Value] = set()
        for op in self.program.all_ops[::-1] * 2:
            is_test = isinstance(op, ops.Elementwise) and op.result.dtype is boolean
            copy = (
                op.variable if isinstance(op, ops.Assign) else op.result if isinstance(op, ops.Read) else None
            )
            if is_test or copy in tested:
                tested.update(operands(op))
        return tested

    def _overlapping_views(self) -> Words | None:
        view, buffer = view_of(self.race.accesses[0]), self.race.touch.memory.buffer
        if view is None or buffer in view.buffers or buffer.scratch_offset is not None:
            return None
        other = view.buffers[0].name
        if other == buffer.name:
            return (
                f"{self._element} is both {view.dtype} and {buffer.dtype}: two parts of {other} overlap",
                "Start each part where the one before it ends, and count that one's length in its own type.",
            )
        parts = self._language.shared_parts.format(first=other, second=buffer.name)
        return (
            f"{self._element} is also part of {other}: the two arrays overlap",
            (
                f"Every {self._language.dynamic_shared_array} starts at byte 0 "
                "of the same dynamic shared memory.\n"
                f"Cut them apart, as in {parts}."
            ),
        )

    def _narrow_scope(self) -> Words | None:
        if not all(isinstance(op, ops.Atomic) for op in self.race.accesses):
            return None
        verb = "update" if all(map(writes, self.race.accesses)) else "use"
        return (
            f"two blocks {verb} {self._element} with an atomic whose scope is only one block",
            f"Use {self._language.device_scope}.",
        )

    def _unfenced_flag(self) -> Words | None:
        """A flag is assumed if, between the two accesses, an atomic wrote and an atomic's result was
        tested."""
        ordering, when = self.race.ordering, self.race.when
        atomics = {op for op in ordering.events[when + 1 : -1] if isinstance(op, ops.Atomic)}
        is_flag = any(map(writes, atomics)) and any(op.result in self._tested for op in atomics)
        if (
            not is_flag
            or self.track == "tile"
            or any(isinstance(op, ops.Atomic) for op in self.race.accesses)
        ):
            return None
        gaps = ordering.gaps(self.race.threads[0], when, self.race.threads[1])
        return (
            f"two threads use {self._element}, and the atomics between them do not order other memory",
            "To hand data over through a flag or a lock,\n"
            + ";\nand ".join(_fence_fix(gap, self._language) for gap in gaps)
            + ".",
        )

    def _barrier_of_one_block(self) -> Words | None:
        """A block's barrier lies between the two accesses, and was probably meant to hold back all blocks."""
        first, second = sorted(map(self._place, self.race.accesses))
        between = self.program.all_ops[first:second]
        is_mistaken = self.track == "simt" and any(isinstance(op, ops.Barrier) for op in between)
        return self._unordered_blocks() if is_mistaken else None

    def _atomic_and_plain(self) -> Words | None:
        if not any(isinstance(op, ops.Atomic) for op in self.race.accesses):
            return None
        language = self._language
        how = f" ({language.atomic_load} and {language.atomic_store} exist)" if self.track == "simt" else ""
        barrier = f"call {language.block_barrier} between them"
        apart = "separate them into two launches" if self._across_blocks else barrier
        return (
            f"two {self._parties} use {self._element} at once, one atomically and one not",
            f"Make both accesses atomic{how}, or {apart}.",
        )

    def _warp_synchronous(self) -> Words | None:
        """The tail of the reductions in older textbooks."""
        is_volatile = any(
            isinstance(op, ops.Load | ops.Store) and op.access.volatile for op in self.race.accesses
        )
        spans = {op.span for op in self.race.accesses}
        if not is_volatile or len(spans) == 1 or self._across_blocks or not self._in_one_warp:
            return None
        name = self._element.partition("[")[0]
        return (
            f"two lanes of a warp use {self._element} with only `volatile` between them",
            (
                "Lanes have not run in lockstep since Volta, and `volatile` makes none of them wait.\n"
                f"Start with v = {name}[tid], and write each step as\n"
                f"    v += {name}[tid + 16]; __syncwarp(); {name}[tid] = v; __syncwarp();\n"
                "Or do the steps from 16 down in registers, with\n"
                "    v += __shfl_down_sync(0xffffffff, v, 16);"
            ),
        )

    @property
    def _in_one_warp(self) -> bool:
        return len({thread % self.geometry.block_threads // WARP_SIZE for thread in self.race.threads}) == 1

    def _lost_update(self) -> Words | None:
        load, store = sorted(self.race.accesses, key=writes)
        if not reads(load) or self._place(load) > self._place(store):
            return None
        parents = self.program.dependence.parents
        if load.span.text == store.span.text:
            is_update = self.race.both_write or parents.get(load) is parents.get(store)
        else:
            is_update = self.race.both_write and self.track == "tile"
        if not is_update:
            return None
        example = "atomic_add(array, index, x)" if self.track == "tile" else self._language.atomic_add_example
        return (
            f"two {self._parties} update {self._element} at once, so one update can be lost",
            f"Reading, changing and writing back are three steps. Use an atomic, such as {example}.",
        )

    def _two_writers(self) -> Words | None:
        first, second = self.race.accesses
        if first.span != second.span or not (writes(first) and writes(second)):
            return None
        hint = "That is a race even if they write the same value.\n"
        if unread := self._unread_differences():
            hint += f"These two differ only in {listing(unread)}, which the kernel never reads.\n"
            hint += "Work that into the index, launch a geometry without it, or let only one write."
        elif isinstance(first, ops.Store) and all(
            index.constant is not None for index in first.access.indices
        ):
            hint += "Let only one write it, or use an atomic."
        elif self._across_blocks and self._indexes_by_thread_alone(first):
            hint += f"Every block has the same threadIdx values. {self._language.global_index} across blocks."
        else:
            hint += "If each should have an element of its own, check the index:\n"
            hint += "a missing guard, a wrong stride or an overflow makes two alike.\n"
            hint += "Otherwise let only one write it, or use an atomic."
        return f"two {self._parties} write {self._element}", hint

    def _indexes_by_thread_alone(self, op: ops.Op) -> bool:
        pending, sources = list(operands(place_of(op))), self.program.dependence.sources
        makers = []
        while pending:
            for maker in sources[pending.pop()]:
                is_cast = isinstance(maker, ops.Elementwise) and maker.name == "cast"
                pending += operands(maker) if is_cast else ()
                makers += [] if is_cast else [maker]
        return bool(makers) and all(
            isinstance(maker, ops.Special) and maker.name.startswith("threadIdx") for maker in makers
        )

    def _unread_differences(self) -> list[str]:
        """The ids that tell the two threads apart, if the kernel reads none of them."""
        geometry = self.geometry
        read = {op.name for op in self.program.all_ops if isinstance(op, ops.Special)}
        ids = []
        for thread in self.race.threads:
            block, local = divmod(thread, geometry.block_threads)
            ids.append(coordinates(local, geometry.block) + coordinates(block, geometry.grid))
        names = [f"{register}.{axis}" for register in ("threadIdx", "blockIdx") for axis in "xyz"]
        differing = [name for name, ours, theirs in zip(names, *ids, strict=True) if ours != theirs]
        is_read = any({name, f"position.{name[-1]}"} & read for name in differing)
        return [] if is_read or read & {"lane", "warp"} or self.program.track == "tile" else differing

    def _unordered_blocks(self) -> Words | None:
        if not self._across_blocks:
            return None
        hint = "Blocks run in any order. Write to a separate array, or split the work into two launches."
        if self.track == "simt":
            hint = (
                f"Blocks run in any order, and {self._language.block_barrier} waits only for its own block.\n"
                "Write to a separate array, split the work into two launches, "
                f"or call {self._language.grid_barrier}."
            )
        return f"two blocks use {self._element}, and nothing orders one before the other", hint

    def _missing_barrier(self) -> Words:
        barrier = self._language.block_barrier
        first, second = self.race.accesses
        # Inside helpers, the barrier belongs where the two call chains diverge.
        pairs = list(zip(_calls(first.span), _calls(second.span), strict=False))
        before, after = (span.line for span in next((p for p in pairs if p[0] != p[1]), pairs[-1]))
        if before > after or self._place(first) > self._place(second):
            again = "it again" if before == after else f"line {after}"
            hint = f"Call {barrier} after line {before}, before the next iteration reaches {again}."
        elif before == after:
            hint = (
                f"Read into a variable, call {barrier}, then write; in a loop, call it after the write too."
            )
        else:
            hint = f"Call {barrier} between lines {before} and {after}."
        hint = "\n".join([hint, *self._caveats()])
        return f"two threads use {self._element} with no barrier between them", hint

    def _caveats(self) -> list[str]:
        first, second = self.race.accesses
        passed = self.program.all_ops[self._place(first) : self._place(second)]
        uniformities, caveats = Uniformities(self.program), []
        if max(map(uniformities.control, self.race.accesses)) > Uniformity.BLOCK:
            caveats.append("Put it where every thread of the block reaches it, outside the branch.")
        if self._in_one_warp:
            caveats.append(
                "These two share a warp, but lanes do not run in lockstep: "
                f"even they need {self._language.warp_barrier}."
            )
        elif any(isinstance(op, ops.WarpBarrier) for op in passed):
            caveats.append(f"{self._language.warp_barrier} is not enough: these two are in different warps.")
        if any(isinstance(op, ops.Shuffle | ops.Vote | ops.Match) for op in passed):
            caveats.append("A shuffle or a vote moves registers, and does not order memory.")
        if any(isinstance(op, ops.Fence) for op in passed):
            caveats.append("A fence waits for no other thread.")
        return caveats
