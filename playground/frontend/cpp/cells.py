"""A cell of CUDA C++: its text, its headers, and what clang made of them."""

from __future__ import annotations

import re
import stat
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from playground.diagnostics import CompileError, Label, Source, Span
from playground.diagnostics.languages import CPP
from playground.frontend.core.functions import Module
from playground.frontend.core.text import require_short, split_lines, visible
from playground.ir.cpp import Unit, blanked
from playground.ir.targets import HOPPER
from playground.ir.types import DeviceVariable, from_numpy

from . import nodes, reading
from .child import in_child
from .constants import with_constants
from .excess import suspect_in
from .nodes import At, Definition

_MOST_CONSTANT_BYTES = 1 << 16
_MOST_DEVICE_BYTES = 1 << 32
# What surrounds C++ in other people's notebooks and in Markdown. No line of C++ starts so.
_WRAPPING = re.compile(r"\s*(```|~~~|%%\w|%load_ext\b|!\s*(nvcc|nvprof|nsys|ncu|\./))")
_INCLUDED = re.compile(r'(?m)^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)')
_MACRO = re.compile(r"(?m)^\s*#\s*define\s+(\w+)")
# A launch makes the one instance that it needs. The others are for the host, or are no longer C++.
_NOT_FOR_NVRTC = re.compile(
    r"(?m)^[ \t]*(template\s+__global__[^;{]*;|using\s+namespace\s+std::\w+;|register\b)"
)


def without_wrapping(text: str, magic_line: int) -> tuple[list[str], str]:
    """The lines as they are shown, and the code for the compilers, which has as many."""
    lines = list(map(visible, split_lines(text.rstrip("\x1a"))))
    kept = [
        "" if number <= magic_line or _WRAPPING.match(line) else line for number, line in enumerate(lines, 1)
    ]
    # nvcc takes this with no space. The columns stay as they are.
    return lines, "\n".join(kept).replace('extern "C"_', 'extern"C" _')


class CppCell:
    def __init__(
        self,
        name: str,
        text: str,
        magic_line: int,
        unsafe: bool,
        folder: Path | None = None,
        capability: int = HOPPER.capability,
    ) -> None:
        require_short(name, text)
        self._given, self.capability = (name, magic_line, unsafe), capability
        lines, self.code = without_wrapping(text, magic_line)
        self.source = Source(name, tuple(lines), language=CPP)
        # Local headers are looked for beside this file, which does not exist.
        self.folder = folder or Path.cwd()
        self.path = (self.folder / "notebook-cell.cu").as_posix()
        self._headers: dict[str, str] = {}
        self._require_plain_files()
        self.tree = self._parse(None)
        raw = {file: text for file, text in self.tree.files.items() if file != self.path}
        self._headers = {file: without_wrapping(text, 0)[1] for file, text in raw.items()}
        if self._headers != raw:
            self.tree = self._parse(None)
        self.sources = {self.path: self.source} | {
            file: Source(Path(file).name, tuple(split_lines(text)), language=CPP)
            for file, text in self._headers.items()
        }
        self.module = Module(self.source, "simt", {}, unsafe=self._opt_out(magic_line) if unsafe else None)
        self.variables: dict[str, DeviceVariable] = {}
        self.instances: dict[str, nodes.Unit] = {}
        self.depends_on_chip = any("__CUDA_ARCH__" in text for text in self.tree.files.values())

    def _require_plain_files(self) -> None:
        """The child's limits would end this too, but could not name the line."""
        for found in _INCLUDED.finditer(self.code):
            try:
                mode = (self.folder / found[1]).stat().st_mode
            except (OSError, ValueError):
                continue
            if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
                line = self.code.count("\n", 0, found.start()) + 1
                span = Span(self.source, line, found.start(1) - found.start(), found.end(1) - found.start())
                raise CompileError(f"{found[1]} is a device or a pipe, and not a header", span)

    def _parse(self, instance: str | None) -> nodes.Unit:
        arguments = self.code, self.path, self._headers, instance, self.capability
        try:
            tree: nodes.Unit = in_child(f"{__package__}.parsing:parse", *arguments)
        except CompileError as limit:
            if (suspect := suspect_in(self.source, self.code)) is None:
                raise
            raise CompileError(limit.message, suspect, hint=limit.hint) from None
        return tree

    def _opt_out(self, magic_line: int) -> Span:
        line = self.source.line(magic_line)
        if "--unsafe" not in line:
            return Span(Source("pg.cpp", ("unsafe=True",), language=CPP), 1, 0, len("unsafe=True"))
        return Span(self.source, magic_line, start := line.index("--unsafe"), start + len("--unsafe"))

    def span(self, at: At) -> Span:
        """A place in our own headers counts as the cell's first line."""
        if (source := self.sources.get(at.file)) is None:
            return Span(self.source, 1, 0, 0)
        last = len("\n".join(source.lines).rstrip().split("\n"))
        if at.line > last:
            return Span(source, last, end := len(source.line(last)), end + 1)
        span = reading.span_in(source, at)
        word = re.match(r"\w+", source.line(at.line)[span.start :])
        return replace(span, end=span.start + word.end()) if word else span

    def instance(self, template: Definition, arguments: Sequence[str], use: Span | None = None) -> Definition:
        spelling = f"{template.qualified_name}<{', '.join(arguments)}>"
        if spelling not in self.instances:
            self.instances[spelling] = self._parse(spelling)
        tree = self.instances[spelling]
        if tree.instance is None or tree.instance.function is None:
            notes = [note for error in tree.errors if not self.has(error.at) for note, _ in error.notes]
            raise CompileError(
                f"clang cannot make {spelling}", use, Label(self.span(template.at), next(iter(notes), ""))
            )
        return tree.instance

    def has(self, at: At) -> bool:
        """Whether the user wrote this place. To make an instance, clang is given a line more."""
        return at.file in self.sources and at.line <= len(self.sources[at.file].lines)

    def variable(self, declared: nodes.Variable) -> DeviceVariable:
        """One for each key, since every parse has nodes of its own."""
        if declared.key not in self.variables:
            is_constant = declared.storage == "constant"
            if declared.type.size > (most := _MOST_CONSTANT_BYTES if is_constant else _MOST_DEVICE_BYTES):
                raise CompileError(
                    f"{declared.name} has {declared.type.size:,} bytes, and the limit is {most:,}",
                    self.span(declared.at),
                    hint="Pass it to the kernel as a pointer.",
                )
            values = reading.initial_value(declared, self.span(declared.at))
            dtype = from_numpy(values.dtype)
            assert dtype is not None
            self.variables[declared.key] = DeviceVariable(
                declared.name, "constant" if is_constant else "device", dtype, values.shape, initial=values
            )
        return self.variables[declared.key]

    # Varying it

    def with_constants(self, values: Mapping[str, object]) -> CppCell:
        return self._varied(with_constants("\n".join(self.source.lines), values), self.capability)

    def for_chip(self, capability: int) -> CppCell:
        is_same = capability == self.capability or not self.depends_on_chip
        return self if is_same else self._varied("\n".join(self.source.lines), capability)

    def _varied(self, text: str, capability: int) -> CppCell:
        """It shares the tensors of the variables that keep their type."""
        name, magic_line, unsafe = self._given
        varied = CppCell(name, text, magic_line, unsafe, self.folder, capability)
        for declared in filter(is_bound, varied.tree.variables):
            if (old := self.variables.get(declared.key)) is None:
                continue
            own = varied.variable(declared)
            if (old.dtype, old.shape) == (own.dtype, own.shape):
                varied.variables[declared.key] = old
        return varied

    # For NVRTC

    @cached_property
    def unit(self) -> Unit:
        everything, parts = "\n".join(self.tree.files.values()), self.tree.parts
        macros = tuple(dict.fromkeys(_MACRO.findall(everything)))
        texts = {}
        for file, text in self.tree.files.items():
            dropped = [p.extent for p in parts if p.at.file == file and p.kind.startswith("host")]
            dropped += [range(*found.span()) for found in _NOT_FOR_NVRTC.finditer(text)]
            texts[self.sources[file]] = blanked(text, *dropped)
        includes = self.tree.includes.items()
        return Unit(
            self.source,
            texts,
            {
                (self.sources[file], line): self.sources[header]
                for (file, line), header in includes
                if file in self.sources
            },
            tuple((self.sources[part.at.file], part.extent) for part in parts if part.kind == "kernel"),
            macros,
            frozenset(re.findall(r"\w+", everything))
            - {*macros, *(p.name for p in parts if p.kind == "type")},
            frozenset(definition.name for definition in self.tree.definitions),
        )


def is_bound(variable: nodes.Variable) -> bool:
    """Whether a tensor holds it. A `const` one with an initialiser is a table in the code."""
    return variable.storage in ("constant", "device")
