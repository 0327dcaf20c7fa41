"""The parts of libclang's C API that its Python bindings lack, and the numbers of its kinds."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from typing import Any

from clang import cindex

from ..nodes import At

Cursor = Any
ClangType = Any


class Kind(IntEnum):
    """CXCursorKind. The bindings' own enum raises for the kinds that it does not know."""

    UNEXPOSED_DECL = 1
    STRUCT = 2
    UNION = 3
    CLASS = 4
    ENUM = 5
    FIELD = 6
    ENUM_CONSTANT = 7
    FUNCTION = 8
    VARIABLE = 9
    PARAMETER = 10
    TYPEDEF = 20
    METHOD = 21
    NAMESPACE = 22
    LINKAGE = 23
    CONSTRUCTOR = 24
    DESTRUCTOR = 25
    CONVERSION = 26
    TYPE_PARAMETER = 27
    VALUE_PARAMETER = 28
    TEMPLATE_PARAMETER = 29
    FUNCTION_TEMPLATE = 30
    CLASS_TEMPLATE = 31
    PARTIAL_SPECIALISATION = 32
    TYPE_ALIAS = 36
    TYPE_REFERENCE = 43
    BASE = 44
    TEMPLATE_REFERENCE = 45
    MEMBER_REFERENCE = 47
    VARIABLE_REFERENCE = 50
    IMPLICIT = 100
    NAME = 101
    MEMBER = 102
    CALL = 103
    INTEGER = 106
    FLOAT = 107
    STRING = 109
    CHARACTER = 110
    PARENTHESES = 111
    UNARY = 112
    SUBSCRIPT = 113
    BINARY = 114
    COMPOUND_ASSIGNMENT = 115
    CONDITIONAL = 116
    C_CAST = 117
    COMPOUND_LITERAL = 118
    LIST = 119
    STATEMENT_EXPRESSION = 121
    GNU_NULL = 123
    STATIC_CAST = 124
    REINTERPRET_CAST = 126
    CONST_CAST = 127
    FUNCTIONAL_CAST = 128
    BOOL = 130
    NULLPTR = 131
    THIS = 132
    THROW = 133
    NEW = 134
    DELETE = 135
    SIZEOF = 136
    SIZEOF_PACK = 143
    LAMBDA = 144
    ATTRIBUTED = 200
    LABEL = 201
    COMPOUND = 202
    CASE = 203
    DEFAULT = 204
    IF = 205
    SWITCH = 206
    WHILE = 207
    DO = 208
    FOR = 209
    GOTO = 210
    CONTINUE = 212
    BREAK = 213
    RETURN = 214
    ASM = 215
    RANGE_FOR = 225
    EMPTY = 230
    DECLARATIONS = 231
    BIT_CAST = 280
    CONSTANT_ATTRIBUTE = 412
    DEVICE_ATTRIBUTE = 413
    GLOBAL_ATTRIBUTE = 414
    SHARED_ATTRIBUTE = 416


FUNCTIONS = (Kind.FUNCTION, Kind.METHOD, Kind.CONSTRUCTOR, Kind.DESTRUCTOR, Kind.CONVERSION)
ANY_FUNCTION = (*FUNCTIONS, Kind.FUNCTION_TEMPLATE)

# In the order of CXBinaryOperatorKind and CXUnaryOperatorKind.
_BINARY = "? .* ->* * / % + - << >> <=> < > <= >= == != & ^ | && || = *= /= %= += -= <<= >>= &= ^= |= ,"
_UNARY = "? x++ x-- ++x --x & * + - ~ ! __real__ __imag__ __extension__ co_await"
_EVALUATED_INTEGER, _EVALUATED_FLOAT = 1, 2
# The header of a statement is looked for in this many bytes.
_LONGEST_HEADER = 4000


@cache
def _api() -> ctypes.CDLL:
    api = ctypes.CDLL(cindex.conf.get_filename())
    cursor, pointer, location = cindex.Cursor, ctypes.c_void_p, cindex.SourceLocation
    signatures: dict[str, tuple[Any, ...]] = {
        "getCursorBinaryOperatorKind": (ctypes.c_int, cursor),
        "getCursorUnaryOperatorKind": (ctypes.c_int, cursor),
        "Cursor_Evaluate": (pointer, cursor),
        "EvalResult_getKind": (ctypes.c_int, pointer),
        "EvalResult_isUnsignedInt": (ctypes.c_uint, pointer),
        "EvalResult_getAsUnsigned": (ctypes.c_ulonglong, pointer),
        "EvalResult_getAsLongLong": (ctypes.c_longlong, pointer),
        "EvalResult_getAsDouble": (ctypes.c_double, pointer),
        "EvalResult_dispose": (None, pointer),
        "Cursor_getVarDeclInitializer": (cursor, cursor),
        "Cursor_hasVarDeclGlobalStorage": (ctypes.c_int, cursor),
        "Cursor_hasVarDeclExternalStorage": (ctypes.c_int, cursor),
        "getSpecializedCursorTemplate": (cursor, cursor),
        "Cursor_getTemplateArgumentKind": (ctypes.c_int, cursor, ctypes.c_uint),
        "getFileContents": (pointer, pointer, pointer, pointer),
        "Cursor_isAnonymousRecordDecl": (ctypes.c_uint, cursor),
        "isInvalidDeclaration": (ctypes.c_uint, cursor),
        "getFileLocation": (None, location, pointer, pointer, pointer, pointer),
        "getCursorPrettyPrinted": (cindex._CXString, cursor, pointer),
    }
    for name, (result, *arguments) in signatures.items():
        function = getattr(api, f"clang_{name}")
        function.restype, function.argtypes = result, arguments
    return api


def kind(cursor: Cursor) -> int:
    return int(cursor._kind_id)


def is_expression(cursor: Cursor) -> bool:
    return Kind.IMPLICIT <= kind(cursor) < Kind.ATTRIBUTED or kind(cursor) == Kind.BIT_CAST


def children(cursor: Cursor) -> list[Cursor]:
    return list(cursor.get_children())


def operands(cursor: Cursor) -> list[Cursor]:
    return [child for child in cursor.get_children() if is_expression(child)]


def descendants(cursor: Cursor) -> Iterator[Cursor]:
    pending = [cursor]
    while pending:
        yield (cursor := pending.pop())
        pending += reversed(children(cursor))


def identity(declaration: Cursor) -> int:
    """The same for every declaration of one thing. A cursor's `hash` has only 32 bits."""
    return int(declaration.canonical.data[0] or 0)


def is_same_expression(first: Cursor, second: Cursor) -> bool:
    return bool(first.data[1] == second.data[1])


def binary_operator(cursor: Cursor) -> str:
    return str(_BINARY.split()[_api().clang_getCursorBinaryOperatorKind(cursor)])


def unary_operator(cursor: Cursor) -> str:
    return str(_UNARY.split()[_api().clang_getCursorUnaryOperatorKind(cursor)])


def evaluate(cursor: Cursor) -> int | float | None:
    """The value of a constant. Clang ignores side effects here, so the expression must have none."""
    api = _api()
    if not (result := api.clang_Cursor_Evaluate(cursor)):
        return None
    found, value = api.clang_EvalResult_getKind(result), None
    if found == _EVALUATED_FLOAT:
        value = api.clang_EvalResult_getAsDouble(result)
    elif found == _EVALUATED_INTEGER and api.clang_EvalResult_isUnsignedInt(result):
        value = api.clang_EvalResult_getAsUnsigned(result)
    elif found == _EVALUATED_INTEGER:
        value = api.clang_EvalResult_getAsLongLong(result)
    api.clang_EvalResult_dispose(result)
    return value


def _related(found: Cursor, origin: Cursor) -> Cursor | None:
    if found == cindex.conf.lib.clang_getNullCursor():
        return None
    found._tu = origin._tu
    return found


def initialiser(variable: Cursor) -> Cursor | None:
    return _related(_api().clang_Cursor_getVarDeclInitializer(variable), variable)


def template_of(declaration: Cursor) -> Cursor | None:
    return _related(_api().clang_getSpecializedCursorTemplate(declaration), declaration)


def template_argument_kind(function: Cursor, index: int) -> int:
    return int(_api().clang_Cursor_getTemplateArgumentKind(function, index))


def is_static(variable: Cursor) -> bool:
    return bool(_api().clang_Cursor_hasVarDeclGlobalStorage(variable) == 1)


def is_extern(variable: Cursor) -> bool:
    return bool(_api().clang_Cursor_hasVarDeclExternalStorage(variable) == 1)


def is_anonymous_record(declaration: Cursor) -> bool:
    return bool(_api().clang_Cursor_isAnonymousRecordDecl(declaration))


def is_invalid(declaration: Cursor) -> bool:
    return bool(_api().clang_isInvalidDeclaration(declaration))


def printed(declaration: Cursor) -> str:
    """With its macros expanded, and its template's arguments put in."""
    return str(cindex._CXString.from_result(_api().clang_getCursorPrettyPrinted(declaration, None)))


def attributes(declaration: Cursor) -> set[int]:
    return {kind(child) for child in declaration.get_children()}


def inclusions(unit: Any) -> list[tuple[Any, str]]:
    """The place of each #include, and its file. The bindings' own keep pointers to places that are freed."""
    found = []

    def visit(file: Any, stack: Any, depth: int, _: object) -> None:
        if depth:
            found.append((cindex.SourceLocation.from_buffer_copy(stack.contents), cindex.File(file).name))

    cindex.conf.lib.clang_getInclusions(unit, cindex.callbacks["translation_unit_includes"](visit), found)
    return found


class Places:
    """Turns clang's locations into lines and columns."""

    def __init__(self) -> None:
        self._names: dict[int | None, str] = {None: ""}

    def of(self, location: Any) -> tuple[str, int, int]:
        """The file, the line, and the column from 0. A macro's argument is where it is written."""
        file, line, column = ctypes.c_void_p(), ctypes.c_uint(), ctypes.c_uint()
        _api().clang_getFileLocation(location, *map(ctypes.byref, (file, line, column)), None)
        if file.value not in self._names:
            self._names[file.value] = cindex.File(ctypes.cast(file, cindex.c_object_p)).name
        return self._names[file.value], line.value, max(column.value - 1, 0)

    def extent(self, cursor: Cursor) -> At:
        """What goes on to another line is shown to the end of its first."""
        extent = cursor.extent
        (file, line, start), (end_file, end_line, end) = self.of(extent.start), self.of(extent.end)
        if (end_file, end_line) != (file, line):
            end = 10_000
        return At(file, line, start, end if end > start else start + 1)

    def name(self, declaration: Cursor) -> At:
        file, line, start = self.of(declaration.location)
        return At(file, line, start, start + max(len(declaration.spelling), 1))

    def lines(self, cursor: Cursor) -> tuple[int, int]:
        return cursor.extent.start.line, cursor.extent.end.line


def spelled_tokens(statement: Cursor) -> Iterator[str]:
    """The tokens from the start of a statement on. For one that a macro made, those of the macro's body."""
    unit, start = statement.translation_unit, statement.extent.start
    for first in list(unit.get_tokens(extent=cindex.SourceRange.from_locations(start, start)))[:1]:
        place, done = first.location, 0
        if place.file is None:
            return
        size = ctypes.c_size_t()
        _api().clang_getFileContents(unit.obj, place.file.obj, ctypes.byref(size))
        for length in (200, _LONGEST_HEADER):
            end = cindex.SourceLocation.from_offset(unit, place.file, min(place.offset + length, size.value))
            tokens = list(unit.get_tokens(extent=cindex.SourceRange.from_locations(place, end)))
            yield from (t.spelling for t in tokens[done:] if t.kind != cindex.TokenKind.COMMENT)
            done = len(tokens)


def header_clauses(statement: Cursor, separator: str = ";") -> list[list[str]]:
    """The tokens in a statement's first parentheses, split at each separator that is not nested deeper."""
    clauses: list[list[str]] = [[]]
    depth = 0
    for token in spelled_tokens(statement):
        depth -= token in (")", "]", "}")
        if depth == 0 and token == ")":
            return clauses
        if depth == 1 and token in (separator, separator * 2):
            clauses += [[] for _ in token]
        elif depth:
            clauses[-1].append(token)
        depth += token in ("(", "[", "{")
    return []


def tokens_of(cursor: Cursor) -> Iterator[Any]:
    """As they are written in its file, also if it starts with a macro, as `__global__` is."""
    unit, ends = cursor.translation_unit, (cursor.extent.start, cursor.extent.end)
    if ends[0].file is not None:
        places = (cindex.SourceLocation.from_offset(unit, ends[0].file, end.offset) for end in ends)
        yield from unit.get_tokens(extent=cindex.SourceRange.from_locations(*places))
