"""The trace that is being inspected, with what all its views need to know about it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from playground.diagnostics import Source, Span
from playground.ir.targets import parse_target
from playground.simulator.journal import Journal
from playground.simulator.recorder import Cost, Site
from playground.tracing import tracer
from playground.tracing.recording import Recording
from playground.tracing.trace import Trace

from .drawing import Changes
from .frame import Choice, Control, NumberControl, OptionGroup, options, within

_CHIPS = ("sm_75", "sm_80", "sm_90")
# The choices that depend on the block and the thread, and so are reset when those change.
RESTART: Changes = {"request": None, "step": None, "phase": None, "visit": None, "page": None}


def _outermost(span: Span) -> Span:
    return span if span.caller is None else _outermost(span.caller)


@dataclass(frozen=True)
class Subject:
    trace: Trace
    # The trace as it was made, from which those for other chips are derived.
    original: Trace

    @classmethod
    def of(cls, trace: Trace, arch: str | None = None) -> Subject:
        if arch is None or not cls(trace, trace).depends_on_chip:
            return cls(trace, trace)
        recording = trace._recording.on_chip(parse_target(arch), tracer.QUICK_BUDGET)
        return cls(tracer.summarise(recording), trace)

    @property
    def recording(self) -> Recording:
        return self.trace._recording

    @property
    def depends_on_chip(self) -> bool:
        build = self.recording.build
        return build.traced is not build.source

    @cached_property
    def sites(self) -> list[tuple[Site, Cost]]:
        """In the order of the kernel's lines."""
        return sorted(self.recording.recorder.costs.items(), key=lambda pair: _outermost(pair[0].span).line)

    @cached_property
    def sources(self) -> list[Source]:
        program = self.recording.build.source
        return list(dict.fromkeys([program.span.source, *(op.span.source for op in program.all_ops)]))

    def line_key(self, span: Span) -> str:
        return f"line:{self.sources.index(span.source)}:{span.line}"

    def name_line(self, span: Span) -> str:
        return f"line {span.line}" if span.source is self.sources[0] else span.place

    def name_site(self, site: Site) -> str:
        return f"{self.name_line(site.span).capitalize()}, {site.kind} {site.buffer.name}"

    @property
    def block_word(self) -> str:
        return self.recording.geometry.block_word

    def name_block(self, block: int) -> str:
        geometry = self.recording.geometry
        flat, coordinates = f"{self.block_word} {block}", geometry.name_block(block).partition(" ")[2]
        return flat if geometry.grid[0] == geometry.blocks else f"{flat} {coordinates}"

    def block_of(self, choice: Choice, default: int = 0) -> int:
        return within(choice.block, self.recording.geometry.blocks, default)

    def block_control(self, block: int) -> list[Control]:
        last, name = self.recording.geometry.blocks - 1, self.block_word.capitalize()
        return [NumberControl(name, "block", block, last, {"element": None} | RESTART)] if last > 0 else []

    def chip_control_if_it_matters(self) -> list[Control]:
        return [self.chip_control()] if self.depends_on_chip else []

    def chip_control(self, arch: str | None = None) -> OptionGroup:
        own, shown = (trace._recording.build.target.capability for trace in (self.original, self.trace))
        chips = sorted({*_CHIPS, f"sm_{own}"}, key=lambda chip: int(chip[3:]))
        return options("Chip", "arch", chips, arch or f"sm_{shown}", site=None, request=None)

    def replay_notes(self, journal: Journal) -> list[str]:
        recording, notes, block = self.recording, [], self.block_word
        if not journal.reached_end:
            notes.append(f"The {block} is followed for its first {len(journal.visits):,} lines only.")
        if recording.blocks_communicate and not recording.replays_all_blocks:
            notes.append(f"The {block} is replayed alone, so it sees nothing that other {block}s write.")
        return notes
