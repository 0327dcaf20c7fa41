"""Functions and variables as nodes. Each is converted once, when device code first mentions it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from .. import nodes
from ..nodes import Function, Record, Type, Variable
from . import initialisers, libclang
from .expressions import Expressions
from .libclang import Cursor, Kind, children, identity, kind
from .ranges import RangeFor
from .statements import Statements
from .types import Types

_SCOPES = (Kind.NAMESPACE, Kind.STRUCT, Kind.CLASS, Kind.UNION)
_TYPE_ARGUMENT, _INTEGER_ARGUMENT = 1, 4


class Declarations:
    def __init__(self) -> None:
        self.types, self.places = Types(), libclang.Places()
        self.expressions = Expressions(self)
        # What `this` points to. In a lambda, that is the class around it.
        self.class_of_this: Type | None = None
        self.enclosing_class: dict[Type, Type] = {}
        self.cursors: dict[Function | Variable, Cursor] = {}
        # In each file, those that must be written out before they can be read.
        self.range_fors: dict[str, list[RangeFor]] = defaultdict(list)
        # The functions, and the variables outside functions, that each of these mentions.
        self._mentions: dict[object, dict[Function | Variable, None]] = defaultdict(dict)
        self._functions: dict[int, Function] = {}
        self._variables: dict[int, Variable] = {}
        self._finished: set[Function] = set()
        self._current: Function | Variable | None = None

    @contextmanager
    def inside(self, record: Type | None, owner: Function | Variable | None = None) -> Iterator[None]:
        outer = self.class_of_this, self._current
        self.class_of_this, self._current = record, owner or self._current
        try:
            yield
        finally:
            self.class_of_this, self._current = outer

    def reached(self, root: Function | Variable) -> list[Function | Variable]:
        """Converts the bodies of all that it uses, directly or not."""
        found, seen = [root], {root}
        for each in found:
            if isinstance(each, Function) and each not in self._finished:
                self._finished.add(each)
                self._convert_body(each)
            found += [other for other in self._mentions[each] if other not in seen]
            seen.update(self._mentions[each])
        return found

    # Functions

    def function(self, declaration: Cursor) -> Function:
        if (key := identity(declaration)) not in self._functions:
            cursor = declaration.get_definition() or declaration
            at, parameters = self.places.name(cursor), [self._parameter(p) for p in cursor.get_arguments()]
            function = Function(
                cursor.spelling, qualified_name(cursor), at, self.types.of(cursor.result_type), parameters
            )
            if kind(cursor) != Kind.FUNCTION and not cursor.is_static_method():
                owner = self.types.of(cursor.semantic_parent.type)
                function.this = Variable("this", self.types.pointer_to(owner), at)
                parameters.insert(0, function.this)
            function.template_arguments = tuple(self._template_arguments(cursor))
            function.lines = self.places.lines(cursor)
            self._functions[key], self.cursors[function] = function, cursor
        self._mentions[self._current][self._functions[key]] = None
        return self._functions[key]

    def _parameter(self, cursor: Cursor) -> Variable:
        type_ = self.types.of(cursor.type)
        # Libclang gives the type as it is written, and `float a[]` is a pointer.
        if isinstance(type_, nodes.ArrayType) or type(type_) is Type:
            type_ = self.types.pointer_to(getattr(type_, "element", type_))
        variable = Variable(cursor.spelling, type_, self.places.name(cursor), spelling=cursor.type.spelling)
        return self._variables.setdefault(identity(cursor), variable)

    def _template_arguments(self, cursor: Cursor) -> Iterator[Type | int | None]:
        for index in range(cursor.get_num_template_arguments() if kind(cursor) == Kind.FUNCTION else 0):
            found = libclang.template_argument_kind(cursor, index)
            if found == _TYPE_ARGUMENT:
                yield self.types.of(cursor.get_template_argument_type(index))
            else:
                yield cursor.get_template_argument_value(index) if found == _INTEGER_ARGUMENT else None

    def _convert_body(self, function: Function) -> None:
        cursor = self.cursors[function]
        written = [child for child in children(cursor) if kind(child) == Kind.COMPOUND]
        if not written:
            return
        owner = getattr(function.this.type, "pointee", None) if function.this else None
        if owner is not None and owner.spelling.startswith("(lambda"):
            owner = self.enclosing_class.get(owner)
        with self.inside(owner, function):
            function.body = Statements(self.expressions, function.result).one(written[-1])
            if kind(cursor) == Kind.CONSTRUCTOR and isinstance(owner, Record):
                first = initialisers.member_initialisers(self.expressions, owner, cursor, function.at)
                function.body = nodes.Compound(function.at, [*first, function.body])

    # Variables

    def substitute(self, declaration: Cursor, variable: Variable) -> None:
        self._variables[identity(declaration)] = variable

    def variable(self, declaration: Cursor) -> Variable:
        if (key := identity(declaration)) not in self._variables:
            cursor = declaration.get_definition() or declaration
            type_, clang = self.types.of(cursor.type), cursor.type.get_canonical()
            is_const = clang.is_const_qualified() or clang.spelling.startswith("const ")
            variable = self._variables[key] = Variable(
                cursor.spelling,
                type_,
                self.places.name(cursor),
                _storage(cursor, is_const),
                cursor.type.spelling,
            )
            variable.is_const, self.cursors[variable] = is_const, cursor
            if variable.storage != "local":
                variable.key = _key_of(cursor)
            if (written := libclang.initialiser(cursor)) is not None:
                with self.inside(self.class_of_this, None if variable.storage == "local" else variable):
                    variable.initialiser = self._initialiser(cursor, type_, written)
        if self._variables[key].storage != "local":
            self._mentions[self._current][self._variables[key]] = None
        return self._variables[key]

    def _initialiser(self, variable: Cursor, type_: Type, written: Cursor) -> nodes.Expression | None:
        node = self.expressions.given_to(type_, written)
        # `T t;` calls a constructor where the name is. Unlike `T t{};`, it does not zero the object first.
        is_at_name = kind(written) == Kind.CALL and written.extent.start == variable.location
        if is_at_name and isinstance(node, nodes.Aggregate) and "{}" not in libclang.printed(variable):
            node.is_zeroed = False
            return node if node.parts else None
        return node


def _key_of(variable: Cursor) -> str:
    """Clang's name for a static variable has its offset in the file, which a written-out range-for moves."""
    symbol = re.sub(r"@\d+(?=@)", "", variable.get_usr())
    return f"{symbol} at {variable.location.line}:{variable.location.column}"


def _storage(cursor: Cursor, is_const: bool) -> nodes.Storage:
    marks = libclang.attributes(cursor)
    if Kind.SHARED_ATTRIBUTE in marks:
        return "dynamic" if libclang.is_extern(cursor) else "shared"
    if not libclang.is_static(cursor):
        return "local"
    if libclang.is_extern(cursor) and libclang.initialiser(cursor) is None:
        return "builtin"
    if is_const and libclang.initialiser(cursor) is not None:
        return "table"
    return "constant" if Kind.CONSTANT_ATTRIBUTE in marks else "device"


def qualified_name(cursor: Cursor) -> str:
    names = [cursor.spelling]
    while (cursor := cursor.semantic_parent) is not None:
        if kind(cursor) in _SCOPES and cursor.spelling and not cursor.is_anonymous():
            names.append(cursor.spelling)
    return "::".join(reversed(names))
