"""How objects start: lists in braces, constructors, and the closures of lambdas.

Libclang shows only what is written. So the braces that a list leaves out, the members that a constructor does
not mention and a lambda's implicit captures are all worked out here.
"""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING

from .. import nodes
from ..nodes import VOID, ArrayType, At, Expression, Field, PointerType, Record, Type
from . import libclang
from .copies import copied
from .libclang import Cursor, Kind, children, kind, operands
from .types import does_nothing, members_of, offset_within

if TYPE_CHECKING:
    from .expressions import Expressions

Parts = list[tuple[int, Expression]]


def _constructors(e: Expressions, record: Record) -> list[Cursor]:
    """Those that the user wrote."""
    members = members_of(e.types.declarations[record])
    name = e.types.declarations[record].spelling
    templates = (m for m in members if kind(m) == Kind.FUNCTION_TEMPLATE and m.spelling.split("<")[0] == name)
    return [*(m for m in members if kind(m) == Kind.CONSTRUCTOR and not m.is_default_method()), *templates]


# Lists


def from_list(e: Expressions, type_: Type, cursor: Cursor) -> Expression:
    at, items = e.places.extent(cursor), deque(operands(cursor))
    if not isinstance(type_, Record | ArrayType):
        return _element(e, type_, items, at) if items else nodes.Constant(at, type_, 0)
    if len(items) == 1 and _is_whole(e, type_, items[0]):
        return _element(e, type_, items, at)
    if isinstance(type_, Record) and _constructors(e, type_):
        return (
            _constructed_in_list(e, type_, items, at)
            if items
            else _zeroed(type_, default_of(e, type_, at), at)
        )
    found = _aggregate(e, type_, items, at, has_braces=True)
    return nodes.Lacking(at, type_, "this list of initialisers") if items else found


def _is_whole(e: Expressions, type_: Type, item: Cursor) -> bool:
    """Whether an item initialises all of an array or a struct, and not only its first element."""
    if kind(item) == Kind.STRING:
        return isinstance(type_, ArrayType) and type_.element.size == 1
    return (
        kind(item) != Kind.LIST and offset_within(e.types.of(item.type), type_, only_bases=True) is not None
    )


def _designator(item: Cursor) -> list[Cursor]:
    """For `.x = 1`, the name and the value."""
    return children(item) if kind(item) == Kind.IMPLICIT and item.type.spelling == "void" else []


def _aggregate(
    e: Expressions, type_: Record | ArrayType, items: deque[Cursor], at: At, has_braces: bool
) -> Expression:
    parts: Parts = []
    if isinstance(type_, ArrayType):
        element = type_.element
        while items and len(parts) < (type_.length or 0):
            parts.append((len(parts) * element.size, _element(e, element, items, at)))
        if (rest := default_of(e, element, at)) is not None:
            parts += [(index * element.size, rest) for index in range(len(parts), type_.length or 0)]
        return nodes.Aggregate(at, type_, parts, is_zeroed=True)
    given: dict[Field, Expression] = {}
    position, names = 0, [field.name for field in type_.fields]
    while items and position < len(type_.fields) and not (type_.is_union and given):
        if designator := _designator(items[0]):
            if not has_braces or len(designator) != 2 or designator[0].spelling not in names:
                break
            position, items[0] = names.index(designator[0].spelling), designator[1]
        field = type_.fields[position]
        given[field], position = _element(e, field.type, items, at), position + 1
    return nodes.Aggregate(at, type_, with_defaults(e, type_, given, at), is_zeroed=True)


def _element(e: Expressions, type_: Type, items: deque[Cursor], at: At) -> Expression:
    """Takes as many items as one element needs."""
    if not isinstance(type_, Record | ArrayType) or kind(items[0]) == Kind.LIST:
        if _designator(item := items.popleft()):
            return nodes.Lacking(at, type_, "this designator")
        node = e.given_to(type_, item)
        if isinstance(node.type, ArrayType) and isinstance(type_, PointerType):
            return nodes.AddressOf(node.at, type_, node)
        if node.type is not type_ and isinstance(node.type, Record):
            return nodes.Lacking(node.at, type_, "this conversion inside a list: write it as a cast")
        return node if node.type is type_ else nodes.Convert(node.at, type_, node)
    if _is_whole(e, type_, items[0]):
        node = e.of(items.popleft())
        if isinstance(type_, ArrayType):
            return node
        if node.type is not type_:
            offset = offset_within(node.type, type_) or 0
            node = nodes.Member(node.at, type_, node, offset, is_place=node.is_place)
        return copied(e, node, node.at) if node.is_place else node
    if isinstance(type_, Record) and _constructors(e, type_):
        return _constructed_in_list(e, type_, deque([items.popleft()]), at)
    return _aggregate(e, type_, items, at, has_braces=False)


def _constructed_in_list(e: Expressions, record: Record, items: deque[Cursor], at: At) -> Expression:
    """Libclang does not say which constructor this calls, so that must follow from the number of items."""
    written, fitting = _constructors(e, record), []
    for constructor in written:
        defaults = [libclang.initialiser(parameter) for parameter in constructor.get_arguments()]
        is_copy = constructor.is_copy_constructor() or constructor.is_move_constructor()
        if len(items) <= len(defaults) and all(d is not None for d in defaults[len(items) :]) and not is_copy:
            fitting.append((constructor, [*items, *defaults[len(items) :]]))
    own = e.types.declarations[record]
    if len(fitting) == 1 and all(kind(c) == Kind.CONSTRUCTOR and c.semantic_parent == own for c in written):
        function = e.declarations.function(fitting[0][0])
        wanted = [parameter.type for parameter in function.parameters[1:]]
        arguments = [_argument(e, type_, item, at) for type_, item in zip(wanted, fitting[0][1], strict=True)]
        return nodes.Construct(at, record, function, arguments)
    return nodes.Lacking(at, record, f"this {record} inside a list: write it as {record}(...)")


def _argument(e: Expressions, parameter: Type, item: Cursor, at: At) -> Expression:
    """Inside a list, libclang shows an argument without its conversions."""
    is_reference = isinstance(parameter, PointerType) and parameter.is_reference
    wanted = parameter.pointee if isinstance(parameter, PointerType) and is_reference else parameter
    if is_reference and e.types.of(item.type) is wanted and kind(item) != Kind.LIST:
        return e.given_to(parameter, item)
    if isinstance(wanted, Record) and kind(item) != Kind.LIST and e.types.of(item.type) is not wanted:
        return nodes.Lacking(at, parameter, "this conversion inside a list: write it as a cast")
    value = _element(e, wanted, deque([item]), at)
    return e.address(value) if is_reference else value


def initializer_list(e: Expressions, type_: Type, array: Expression) -> Expression:
    """It holds a pointer to the first element, and then their number."""
    assert isinstance(type_, Record)
    assert isinstance(array.type, ArrayType)
    start, length = type_.fields
    first = nodes.AddressOf(array.at, start.type, array)
    parts = [
        (start.offset, first),
        (length.offset, nodes.Constant(array.at, length.type, array.type.length or 0)),
    ]
    return nodes.Aggregate(array.at, type_, parts, is_zeroed=False)


# Constructors


def constructed(e: Expressions, type_: Type, cursor: Cursor, given: list[Cursor]) -> Expression:
    at, constructor, element = e.places.extent(cursor), cursor.referenced, type_
    while isinstance(element, ArrayType):
        element = element.element
    if not isinstance(element, Record):
        return nodes.Lacking(at, type_, getattr(element, "reason", "this kind of call"))
    is_known = constructor is not None and kind(constructor) == Kind.CONSTRUCTOR
    if given and (not is_known or constructor.is_default_method()):
        return copied(e, e.of(given[0]), at)
    if not is_known or constructor.is_default_method():
        return _zeroed(type_, default_of(e, type_, at, is_implicit=True), at)
    if constructor.spelling.split("<")[0] != e.types.declarations[element].spelling:
        return nodes.Lacking(at, type_, "an inherited constructor")
    one = nodes.Construct(at, element, e.declarations.function(constructor), e.arguments(constructor, given))
    return _repeated(one, type_)


def _zeroed(type_: Type, default: Expression | None, at: At) -> Expression:
    """What `T{}` makes."""
    return nodes.Aggregate(at, type_, [(0, default)] if default else [], is_zeroed=True)


def _repeated(one: Expression, type_: Type) -> Expression:
    if one.type is type_:
        return one
    offsets = range(0, type_.size, one.type.size)
    return nodes.Aggregate(one.at, type_, [(offset, one) for offset in offsets], is_zeroed=False)


def default_of(e: Expressions, type_: Type, at: At, is_implicit: bool = False) -> Expression | None:
    """How an object with no initialiser starts, or None if nothing is done."""
    if isinstance(type_, ArrayType):
        one = default_of(e, type_.element, at, is_implicit)
        return None if one is None else _repeated(one, type_)
    if not isinstance(type_, Record):
        return None
    written = [] if is_implicit else _constructors(e, type_)
    for constructor in written:
        is_template = kind(constructor) == Kind.FUNCTION_TEMPLATE
        if not is_template and (not constructor.is_default_constructor() or does_nothing(constructor)):
            continue
        if is_template or constructor.semantic_parent != e.types.declarations[type_]:
            variable = e.types.questions.ask(type_.spelling)
            if variable is None or (call := libclang.initialiser(variable)) is None:
                return nodes.Lacking(at, type_, f"an implicit call of the constructor of {type_}")
            found = constructed(e, type_, call, list(call.get_arguments()))
            if isinstance(found, nodes.Aggregate):
                found.is_zeroed = False
            return replace(found, at=at)
        defaults = [libclang.initialiser(parameter) for parameter in constructor.get_arguments()]
        return nodes.Construct(
            at, type_, e.declarations.function(constructor), e.arguments(constructor, defaults)
        )
    parts = with_defaults(e, type_, {}, at)
    return nodes.Aggregate(at, type_, parts, is_zeroed=False) if parts else None


def with_defaults(e: Expressions, record: Record, given: dict[Field, Expression], at: At) -> Parts:
    """The initialiser of each field that has one, in the order in which they run."""
    parts: Parts = []
    for field in record.fields:
        value = given.get(field)
        inner = (
            field.type if isinstance(field.type, Record) and not field.name and not field.is_base else None
        )
        if value is None and inner is not None:
            value = nodes.Aggregate(at, inner, with_defaults(e, inner, given, at), is_zeroed=False)
        elif value is None and not (record.is_union and any(each in given for each in record.fields)):
            value = _default_member(e, record, field) or default_of(e, field.type, at)
        if value is not None:
            parts.append((field.offset, value))
    return parts


def _default_member(e: Expressions, record: Record, field: Field) -> Expression | None:
    if (declaration := e.types.field_declarations.get(field)) is None:
        return None
    # The lengths of an array are among the children too, but the declaration does not end with those.
    for last in operands(declaration)[-1:]:
        if last.extent.end == declaration.extent.end:
            with e.declarations.inside(record):
                value = e.given_to(field.type, last)
            return nodes.DefaultMember(value.at, field.type, value, record, -field.offset)
    return None


def member_initialisers(e: Expressions, record: Record, constructor: Cursor, at: At) -> list[nodes.Statement]:
    given: dict[Field, Expression] = {}
    field, this = None, e.this(at, record)
    for child in children(constructor):
        if kind(child) == Kind.MEMBER_REFERENCE and (found := e.types.field(child.referenced)):
            field = found[1]
        elif libclang.is_expression(child):
            type_ = e.types.of(child.type)
            if field is None and type_ is record:
                return [nodes.Initialise(at, this, e.of(child))]
            if field := field or next((f for f in record.fields if f.is_base and f.type is type_), None):
                given[field], field = e.given_to(field.type, child), None
    whole = nodes.Aggregate(at, record, with_defaults(e, record, given, at), is_zeroed=False)
    return [nodes.Initialise(at, this, whole)]


# Lambdas


def closure(e: Expressions, record: Type, cursor: Cursor) -> Expression:
    """Each field of a closure has the location of the capture, or of the first use, that made it."""
    at = e.places.extent(cursor)
    if not isinstance(record, Record):
        return nodes.Lacking(at, record, "this lambda")
    uses = [c for c in libclang.descendants(cursor) if kind(c) in (Kind.VARIABLE_REFERENCE, Kind.NAME)]
    e.declarations.enclosing_class[record] = outer = e.declarations.class_of_this or VOID
    parts: Parts = []
    locations = [e.types.field_declarations[field].location for field in record.fields]
    for field, location in zip(record.fields, locations, strict=True):
        use = next((use for use in uses if use.location == location and _is_variable(use.referenced)), None)
        if locations.count(location) > 1:
            return nodes.Lacking(at, record, "a lambda that captures a parameter pack")
        if use is None:
            record.captures[None], value = field, e.this(at, outer)
        else:
            variable = e.declarations.variable(use.referenced)
            record.captures[variable], field.name = field, variable.name
            # As in `[y = x + 1]`.
            if use.referenced.location == location:
                parts.append((field.offset, e.given_to(field.type, libclang.initialiser(use.referenced))))
                continue
            value = e.named(nodes.Name(at, variable.type, variable, is_place=True))
        is_address = isinstance(field.type, PointerType) and (field.type.is_reference or use is None)
        parts.append((field.offset, e.address(value) if is_address else copied(e, value, at)))
    return nodes.Aggregate(at, record, parts, is_zeroed=False)


def _is_variable(declaration: Cursor | None) -> bool:
    return declaration is not None and kind(declaration) in (
        Kind.VARIABLE,
        Kind.PARAMETER,
        Kind.UNEXPOSED_DECL,
    )
