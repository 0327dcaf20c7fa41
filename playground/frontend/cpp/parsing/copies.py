"""The copies that C++ makes with no code being written for them.

Each member is copied. Usually that is one copy of the whole, but a member's class may say how to copy it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import nodes
from ..nodes import VOID, ArrayType, At, Expression, Function, Record, Type, Variable
from . import libclang
from .libclang import Cursor, kind
from .types import members_of

if TYPE_CHECKING:
    from .expressions import Expressions


def copied(e: Expressions, source: Expression, at: At) -> Expression:
    """A new object."""
    if not _has_own_copy(e, source.type, assigns=False):
        return nodes.Convert(at, source.type, source)
    if (function := _copying_function(e, source.type, at, assigns=False)) is None:
        return _lacking(source, at)
    return nodes.Construct(at, source.type, function, [e.address(source)])


def assigned(e: Expressions, target: Expression, source: Expression, at: At) -> Expression:
    if not _has_own_copy(e, source.type, assigns=True):
        return nodes.Assign(
            at, target.type, "", target, nodes.Convert(at, source.type, source), is_place=True
        )
    if (function := _copying_function(e, source.type, at, assigns=True)) is None:
        return _lacking(source, at)
    callee = nodes.FunctionName(at, VOID, function)
    return e.named(nodes.Call(at, function.result, callee, [e.address(target), e.address(source)]))


def _lacking(source: Expression, at: At) -> Expression:
    return nodes.Lacking(at, source.type, f"an implicit copy of {source.type}, which has its own")


def _parts(whole: Type) -> list[tuple[int, Type]]:
    if isinstance(whole, ArrayType):
        return [(index * whole.element.size, whole.element) for index in range(whole.length or 0)]
    return [(field.offset, field.type) for field in whole.fields] if isinstance(whole, Record) else []


def _written_copies(e: Expressions, type_: Type, assigns: bool) -> list[Cursor]:
    """The copy and move constructors, or assignments, that the user wrote."""

    def copies(member: Cursor) -> bool:
        if kind(member) not in libclang.FUNCTIONS or member.is_default_method() or member.is_deleted_method():
            return False
        if assigns:
            return bool(
                member.is_copy_assignment_operator_method() or member.is_move_assignment_operator_method()
            )
        return bool(member.is_copy_constructor() or member.is_move_constructor())

    return list(filter(copies, members_of(e.types.declarations[type_]))) if isinstance(type_, Record) else []


def _has_own_copy(e: Expressions, type_: Type, assigns: bool) -> bool:
    if isinstance(type_, ArrayType):
        return _has_own_copy(e, type_.element, assigns)
    parts = (part for _, part in _parts(type_))
    return bool(_written_copies(e, type_, assigns)) or any(_has_own_copy(e, each, assigns) for each in parts)


def _copying_function(e: Expressions, type_: Type, at: At, assigns: bool) -> Function | None:
    """The user's, or one that copies each member. None if libclang does not show which is called."""
    if isinstance(type_, Record) and (written := _written_copies(e, type_, assigns)):
        # Clang may choose a move, and it hides the members of a template's instance.
        if len(written) > 1 or written[0].semantic_parent != e.types.declarations[type_]:
            return None
        function = e.declarations.function(written[0])
        return function if isinstance(function.parameters[1].type, nodes.PointerType) else None
    reference = e.types.pointer_to(type_, is_reference=True)
    this, other = Variable("this", e.types.pointer_to(type_), at), Variable("other", reference, at)
    wholes = e.this(at, type_), e.named(nodes.Name(at, reference, other, is_place=True))
    body: list[nodes.Statement] = []
    for offset, part in _parts(type_):
        new, old = (nodes.Member(at, part, whole, offset, is_place=True) for whole in wholes)
        body.append(assigned(e, new, old, at) if assigns else nodes.Initialise(at, new, copied(e, old, at)))
    body.append(nodes.Return(at, e.address(wholes[0])))
    return Function("copy", "copy", at, reference, [this, other], this, body=nodes.Compound(at, body))
