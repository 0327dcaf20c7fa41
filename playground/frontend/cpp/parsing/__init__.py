"""Runs clang on CUDA C++, and turns what device code reaches into plain nodes.

This package imports only the standard library, libclang and `nodes`, since it runs in a process of its own.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from clang import cindex

from .. import nodes
from ..nodes import VOID, At, Definition, Diagnostic, Function, Variable
from . import libclang, questions
from .blame import Blame
from .declarations import Declarations, qualified_name
from .libclang import Cursor, Kind, children, kind
from .parts import Parts
from .ranges import written_out

_INCLUDE = Path(__file__).parents[1] / "include"
_FLAGS = (
    *("-isystem", str(_INCLUDE), "-include", "prelude.h", "-Xclang", "-fnative-half-type"),
    *("-Xclang", "-fnative-half-arguments-and-returns"),
    *("-x", "cuda", "--cuda-device-only", "-nocudainc", "-nocudalib", "-nostdinc", "-std=c++17"),
    # The sizes of types are then the same on every machine.
    "--target=x86_64-unknown-linux-gnu",
    *("-w", "-ferror-limit=0", "-fno-spell-checking", "-Wno-c++11-narrowing", "-Wno-register"),
)
# CXTranslationUnit_KeepGoing: a header that is missing does not end the parse.
_KEEP_GOING = 0x200
# What one parse has found out may raise more questions, as the base of a base class does.
_MOST_PARSES = 6
_INSTANCE = "__pg_instance"
_TEMPLATE_PARAMETERS = (Kind.TYPE_PARAMETER, Kind.VALUE_PARAMETER, Kind.TEMPLATE_PARAMETER)


def parse(
    text: str,
    path: str = "cell.cu",
    headers: Mapping[str, str] | None = None,
    instantiate: str | None = None,
    capability: int = 90,
) -> nodes.Unit:
    """`headers` stand in for files on the disk. `instantiate` is a spelling such as "k<16, float>"."""
    wanted = f"\n\n__attribute__((host, device)) inline void {_INSTANCE}() {{ auto it = &{instantiate}; }}\n"
    appended, latest = wanted if instantiate else "", _Parse(text, path, headers or {}, capability)
    unit = latest.unit(appended)
    files, asked = dict(unit.files), dict[str, None]()
    for _ in range(_MOST_PARSES - 1):
        loops = latest.declarations.range_fors
        texts = {
            file: written_out(_for_clang(each), loops[file]) for file, each in files.items() if loops[file]
        }
        if (
            all(texts[file] == _for_clang(files[file]) for file in texts)
            and latest.types.questions.asked == asked
        ):
            break
        files, asked = files | texts, dict(latest.types.questions.asked)
        latest = _Parse(files[path], path, files, capability)
        latest.types.questions.asked |= asked
        again = latest.unit(appended, is_repeated=True)
        if len(again.errors) > len(unit.errors):
            break
        unit.definitions, unit.instance, unit.variables = again.definitions, again.instance, again.variables
        unit.errors = again.errors
    return unit


def _for_clang(text: str) -> str:
    """nvcc takes `%clock` in inline PTX, where clang wants `%%clock`. This keeps the columns."""
    return re.sub(r'("\s*mov\.\w+\s+%\d+\s*,) ?%(?=[a-z])', r"\1%%", text)


class _Parse:
    def __init__(self, text: str, path: str, headers: Mapping[str, str], capability: int) -> None:
        self.text, self.path, self.headers, self.capability = text, path, headers, capability
        self.declarations = Declarations()
        self.types, self.places = self.declarations.types, self.declarations.places

    def _run_clang(self, appended: str) -> Any:
        given = {**self.headers, self.path: self.text + appended}
        files = [(file, _for_clang(text)) for file, text in given.items()]
        flags = [*_FLAGS, "-idirafter", str(Path(self.path).parent)]
        flags += ["-U__CUDA_ARCH__", f"-D__CUDA_ARCH__={10 * self.capability}"]
        return cindex.Index.create().parse(self.path, flags, files, _KEEP_GOING)

    def unit(self, appended: str, is_repeated: bool = False) -> nodes.Unit:
        clang, last_line = (
            self._run_clang(appended + self.types.questions.text()),
            (self.text + appended).count("\n") + 1,
        )
        errors = (self._diagnostic(d) for d in clang.diagnostics if d.severity >= cindex.Diagnostic.Error)
        own = [error for error in errors if error.at.file != self.path or error.at.line <= last_line]
        top_level = list(self._declared_in(clang.cursor))
        if top_level and top_level[-1].spelling == questions.NAME:
            self.types.questions.listen(top_level.pop())
        blame = Blame(self.text, own, top_level, self.places)
        unit = nodes.Unit([], None, [], own, {self.path: self.text})
        for cursor in top_level:
            marks = (
                libclang.attributes(cursor)
                if kind(cursor) in (*libclang.ANY_FUNCTION, Kind.VARIABLE)
                else set()
            )
            if cursor.spelling == _INSTANCE:
                names = (c.referenced for c in libclang.descendants(cursor) if kind(c) == Kind.NAME)
                found = next((c for c in names if c is not None and kind(c) == Kind.FUNCTION), None)
                unit.instance = (
                    None if found is None else self._definition(found.get_definition() or found, blame)
                )
            elif kind(cursor) == Kind.VARIABLE and marks & {Kind.CONSTANT_ATTRIBUTE, Kind.DEVICE_ATTRIBUTE}:
                unit.variables.append(variable := self.declarations.variable(cursor))
                self.declarations.reached(variable)
            elif self._is_device_function(cursor, marks) and not appended:
                unit.definitions.append(self._definition(cursor, blame))
        for location, file in libclang.inclusions(clang):
            if file != self.path and not Path(file).is_relative_to(_INCLUDE):
                unit.files[file] = self.headers.get(file) or Path(file).read_bytes().decode(errors="replace")
                unit.includes[self.places.of(location)[:2]] = file
        if not appended and not is_repeated:
            unit.parts = list(Parts(unit.files, self.places).within(clang.cursor))
        return unit

    def _is_device_function(self, cursor: Cursor, marks: set[int]) -> bool:
        if kind(cursor) not in (Kind.FUNCTION, Kind.FUNCTION_TEMPLATE) or Kind.COMPOUND not in marks:
            return False
        is_specialisation = kind(cursor) == Kind.FUNCTION and libclang.template_of(cursor) is not None
        is_method = kind(cursor.semantic_parent) in (Kind.STRUCT, Kind.CLASS, Kind.CLASS_TEMPLATE)
        is_on_device = bool(marks & {Kind.GLOBAL_ATTRIBUTE, Kind.DEVICE_ATTRIBUTE})
        return is_on_device and not is_specialisation and not is_method

    def _diagnostic(self, clang: Any) -> Diagnostic:
        def place(diagnostic: Any) -> At:
            file, line, column = self.places.of(diagnostic.location)
            return At(file, line, column, column + 1)

        is_deliberate = clang.category_name == "User-Defined Issue" or clang.spelling.startswith(
            "static assertion"
        )
        notes = [(note.spelling, place(note)) for note in clang.children]
        return Diagnostic(clang.spelling, place(clang), notes, is_deliberate)

    def _definition(self, cursor: Cursor, blame: Blame) -> Definition:
        parts = children(cursor)
        generics = [part for part in parts if kind(part) in _TEMPLATE_PARAMETERS]
        definition = Definition(
            cursor.spelling,
            qualified_name(cursor),
            self.places.name(cursor),
            self.places.lines(cursor),
            Kind.GLOBAL_ATTRIBUTE in map(kind, parts),
            self.types.of(cursor.result_type) is not VOID,
            [self._parameter(part, generics) for part in parts if kind(part) == Kind.PARAMETER],
            [self._template_parameter(generic) for generic in generics],
        )
        used = [cursor]
        if kind(cursor) == Kind.FUNCTION:
            definition.function = self.declarations.function(cursor)
            reached = self.declarations.reached(definition.function)
            definition.reached = [each for each in reached[1:] if isinstance(each, Function)]
            definition.variables = [each for each in reached if isinstance(each, Variable)]
            if definition.is_kernel:
                definition.most_threads, definition.resident_blocks = self._launch_bounds(cursor)
            used = [self.declarations.cursors[each] for each in reached]
        definition.errors = blame.errors_in(used)
        return definition

    def _parameter(self, cursor: Cursor, generics: list[Cursor]) -> nodes.DeclaredParameter:
        clang, type_ = cursor.type.get_canonical(), self.types.of(cursor.type)
        is_pointer = isinstance(type_, nodes.PointerType | nodes.ArrayType)
        inner = getattr(type_, "pointee", None) or getattr(type_, "element", type_)
        spellings = {
            g.type.get_canonical().spelling: g.spelling for g in generics if kind(g) == Kind.TYPE_PARAMETER
        }
        is_dependent = bool(generics) and (
            "-parameter-" in clang.spelling or isinstance(inner, nodes.LackedType)
        )
        default = libclang.initialiser(cursor)
        if libclang.is_invalid(cursor):
            # Clang has put `int` in the place of a type that it does not know.
            inner = type_ = nodes.LackedType("a type that clang does not know", 1, 1, "this parameter")
        is_reference = getattr(type_, "is_reference", False)
        return nodes.DeclaredParameter(
            cursor.spelling,
            self.places.name(cursor),
            inner.spelling if libclang.is_invalid(cursor) else cursor.type.spelling,
            None if is_dependent else self.types.pointer_to(inner, is_reference) if is_pointer else type_,
            is_pointer,
            spellings.get(inner.spelling),
            None if default is None or is_dependent else 0 if is_pointer else libclang.evaluate(default),
            default is not None or "=" in libclang.printed(cursor),
            clang.spelling.startswith("const "),
        )

    def _template_parameter(self, cursor: Cursor) -> nodes.TemplateParameter:
        type_ = self.types.of(cursor.type) if kind(cursor) == Kind.VALUE_PARAMETER else None
        has_default = "=" in libclang.printed(cursor)
        declared = cursor.type.get_canonical()
        enum = declared.spelling if type_ and kind(declared.get_declaration()) == Kind.ENUM else ""
        return nodes.TemplateParameter(cursor.spelling, self.places.name(cursor), type_, has_default, enum)

    def _launch_bounds(self, kernel: Cursor) -> tuple[int | None, int | None]:
        if not (
            match := re.search(
                r"launch_bounds\((.*?)(?:, ([^(),]*))?(?:, [^(),]*)?\)\)\)", libclang.printed(kernel)
            )
        ):
            return None, None
        return self._integer(match[1]), self._integer(match[2]) if match[2] else None

    def _integer(self, text: str) -> int | None:
        """Libclang hides an attribute's arguments, so one that is not a literal needs another parse."""
        if text.isdigit():
            return int(text)
        last = children(self._run_clang(f"\n\nconstexpr int {_INSTANCE} = {text};").cursor)[-1]
        value = libclang.evaluate(last)
        return None if value is None else int(value)

    def _declared_in(self, scope: Cursor) -> Iterator[Cursor]:
        """What the user's files declare outside classes and functions."""
        for cursor in children(scope):
            if self.places.of(cursor.location)[0].startswith(str(_INCLUDE)):
                continue
            if kind(cursor) in (Kind.NAMESPACE, Kind.LINKAGE, Kind.UNEXPOSED_DECL):
                yield from self._declared_in(cursor)
            else:
                yield cursor
