"""A cell of CUDA C++: its text, what clang made of it, and clang's errors as ours."""

from __future__ import annotations

import re
import stat
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from playground.diagnostics import CompileError, Label, Source, Span, count_of
from playground.diagnostics.languages import CPP
from playground.frontend.core.functions import Module
from playground.frontend.core.text import hint_for_paste, require_short, split_lines, visible
from playground.ir.cpp import Unit, blanked
from playground.ir.targets import HOPPER
from playground.ir.types import DeviceVariable, from_numpy

from . import library, nodes, reading
from .child import in_child
from .nodes import At, Definition, Diagnostic

_MOST_SHOWN_ERRORS = 3
_MOST_SHOWN_NOTES = 3
_MOST_CONSTANT_BYTES = 1 << 16
_MOST_DEVICE_BYTES = 1 << 32
# What surrounds C++ in other people's notebooks and in Markdown. No line of C++ starts so.
_WRAPPING = re.compile(r"\s*(```|~~~|%%\w|%load_ext\b|!\s*(nvcc|nvprof|nsys|ncu|\./))")
_INCLUDED = re.compile(r'(?m)^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)')
_QUOTED = re.compile(r"'([^']+)'")
_MACRO = re.compile(r"(?m)^\s*#\s*define\s+(\w+)")
# A launch makes the one instance that it needs. The others are for the host, or are no longer C++.
_NOT_FOR_NVRTC = re.compile(
    r"(?m)^[ \t]*(template\s+__global__[^;{]*;|using\s+namespace\s+std::\w+;|register\b)"
)
_NUMBER = r"-?(?:0[xX][\da-fA-F]+|\d+\.?\d*(?:[eE][-+]?\d+)?)"
_CONSTANT = re.compile(
    rf"(?m)^(?:[ \t]*#[ \t]*define[ \t]+(?=\w+[ \t])|(?:static )?(?:constexpr|const) [\w ]+ (?=\w+ *=))"
    rf"(?P<name>\w+)[ \t=(]+(?P<number>{_NUMBER})[uUlLfF]*\)?[ \t]*(?=;|//|/\*|$)"
)
_HINTS = {
    "reference to __host__": "Mark the function __device__, or pass the value as an argument.",
    "call to __host__ function": "A function that a kernel calls must be marked __device__.",
    "use of undeclared identifier": "A cell is a file of its own, and sees no other cell's names.",
    "recursive template instantiation": "End the recursion with `if constexpr`, or with a specialisation.",
}


def without_wrapping(text: str, magic_line: int) -> tuple[list[str], str]:
    """The lines as they are shown, and the code for the compilers, which has as many."""
    lines = list(map(visible, split_lines(text.rstrip("\x1a"))))
    kept = [
        "" if number <= magic_line or _WRAPPING.match(line) else line for number, line in enumerate(lines, 1)
    ]
    return lines, "\n".join(kept)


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
        self._instances: dict[str, nodes.Unit] = {}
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
        tree: nodes.Unit = in_child(f"{__package__}.parsing:parse", *arguments)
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
        if spelling not in self._instances:
            self._instances[spelling] = self._parse(spelling)
        tree = self._instances[spelling]
        if tree.instance is None or tree.instance.function is None:
            notes = [note for error in tree.errors if self._is_appended(error.at) for note, _ in error.notes]
            raise CompileError(
                f"clang cannot make {spelling}", use, Label(self.span(template.at), next(iter(notes), ""))
            )
        return tree.instance

    def _is_appended(self, at: At) -> bool:
        return at.file == self.path and at.line > len(self.source.lines)

    def variable(self, declared: nodes.Variable) -> DeviceVariable:
        """One for each name, since every parse has nodes of its own."""
        if declared.name not in self.variables:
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
            self.variables[declared.name] = DeviceVariable(
                declared.name, "constant" if is_constant else "device", dtype, values.shape, initial=values
            )
        return self.variables[declared.name]

    # Errors

    def stray_errors(self) -> list[list[Diagnostic]]:
        """Those outside host code and the functions that clang has read, in groups of one cause."""
        errors, parts = self.tree.errors, self.tree.parts
        groups = [[e for e in errors if self._covers(part, e.at)] for part in parts if part.kind == "unread"]
        host = [part for part in parts if part.kind.startswith("host")]
        others = [error for error in errors if not any(self._covers(part, error.at) for part in host)]
        # With no device code left, an error anywhere may have swallowed it.
        return [*groups, *([error] for error in others if error.is_deliberate or not self.tree.definitions)]

    def _covers(self, part: nodes.Part, at: At) -> bool:
        text = self.tree.files[part.at.file]
        first, last = (text.count("\n", 0, end) + 1 for end in (part.extent.start, part.extent.stop - 1))
        return at.file == part.at.file and first <= at.line <= last

    def lacked_by(self, errors: Iterable[Diagnostic]) -> Label | None:
        """The first use of a part of CUDA that our headers do not declare."""
        for error in errors:
            if re.search(
                r"(reference|call) to (__global__|global) function", error.message + str(error.notes)
            ):
                return Label(self.span(error.at), "the playground cannot read a launch from the device")
            for name in (*_QUOTED.findall(error.message), self.span(error.at).text):
                if what := library.lacked(name):
                    return Label(
                        self.span(self._in_users_code(error)[0]), f"the playground cannot read {what}"
                    )
        return None

    @property
    def has_reached_a_limit(self) -> bool:
        """If so, NVRTC must not be asked: it runs in our own process, and may have no such limit."""
        said = (
            text
            for tree in (self.tree, *self._instances.values())
            for error in tree.errors
            for text in (error.message, *(note for note, _ in error.notes))
        )
        return any(re.search("exceeded|maximum|too deeply|too large", text) for text in said)

    def _in_users_code(self, error: Diagnostic) -> list[At]:
        places = [at for at in (error.at, *(at for _, at in error.notes)) if at.file in self.sources]
        return [at for at in places if not self._is_appended(at)] or places or [error.at]

    def refusal(self, errors: Sequence[Diagnostic]) -> CompileError:
        first, *others = errors
        at = self.span(self._in_users_code(first)[0])
        notes = [
            Label(self.span(place), note)
            for note, place in first.notes
            if place.file in self.sources and not self._is_appended(place) and self.span(place) != at
        ]
        labels = [Label(at), *list(dict.fromkeys(notes))[:_MOST_SHOWN_NOTES]]
        later = [error for error in others if error.at.line != first.at.line]
        shown = later[: _MOST_SHOWN_ERRORS - 1]
        labels += [Label(self.span(self._in_users_code(error)[0]), error.message) for error in shown]
        said = " ".join([first.message, *(note for note, _ in first.notes)])
        hints = [
            hint_for_paste(at.source.line(at.line)),
            *(h for words, h in _HINTS.items() if words in said),
        ]
        hints = [next(filter(None, hints), "")]
        if missing := self._missing_headers():
            hints.append(f"The folder {self.folder} has no {' and no '.join(missing)}.")
        if more := len(later) - len(shown):
            hints.append(f"Clang found {count_of(more, 'more error')}.")
        return CompileError(first.message, *labels, hint=" ".join(filter(None, hints)))

    def _missing_headers(self) -> list[str]:
        """Of those in quotes, which are the user's own."""
        found = (re.fullmatch(r"'(.+)' file not found.*", error.message) for error in self.tree.errors)
        names = [each[1] for each in found if each]
        return [name for name in names if any(f'"{name}"' in text for text in self.tree.files.values())]

    # Varying it

    def constants(self) -> dict[str, object]:
        """The macros, and the constants outside functions, that are defined once and as one number."""
        found = [(each["name"], each["number"]) for each in _CONSTANT.finditer(self.code)]
        names = [name for name, _ in found]
        return {name: _number(text) for name, text in found if names.count(name) == 1}

    def with_constants(self, values: Mapping[str, object]) -> CppCell:
        def changed(found: re.Match[str]) -> str:
            if (name := found["name"]) not in values:
                return found[0]
            kind = type(_number(found["number"]))
            if (
                isinstance(value := values[name], str)
                or not hasattr(value, "__float__")
                or kind(value) != value
            ):
                raise CompileError(
                    f"{name} is {'an integer' if kind is int else 'a number'}, and cannot be {value!r}"
                )
            before, after = found.string[found.start() : found.start("number")], found.end("number")
            return f"{before}{kind(value)}{found.string[after : found.end()]}"

        return self._varied(_CONSTANT.sub(changed, "\n".join(self.source.lines)), self.capability)

    def for_chip(self, capability: int) -> CppCell:
        is_same = capability == self.capability or not self.depends_on_chip
        return self if is_same else self._varied("\n".join(self.source.lines), capability)

    def _varied(self, text: str, capability: int) -> CppCell:
        """It shares the tensors of the variables that keep their type."""
        name, magic_line, unsafe = self._given
        varied = CppCell(name, text, magic_line, unsafe, self.folder, capability)
        for declared in filter(is_bound, varied.tree.variables):
            if (old := self.variables.get(declared.name)) is None:
                continue
            own = varied.variable(declared)
            if (old.dtype, old.shape) == (own.dtype, own.shape):
                varied.variables[declared.name] = old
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


def _number(text: str) -> int | float:
    if re.fullmatch(r"-?0\d+", text):
        return int(text, 8)
    return int(text, 0) if re.fullmatch(r"-?(0[xX]\w+|\d+)", text) else float(text)
