"""Clang's expressions as nodes.

Libclang shows each implicit conversion, but not its kind, and does not say whether an expression is an
lvalue. Both follow from the types. References end here: each becomes a pointer that is dereferenced where it
is named.
"""

from __future__ import annotations

import ast
from dataclasses import replace
from typing import TYPE_CHECKING

from .. import nodes
from ..nodes import VOID, ArrayType, At, Expression, PointerType, Record, Scalar, Type
from . import copies, initialisers, libclang
from .libclang import Cursor, Kind, kind, operands
from .types import offset_within

if TYPE_CHECKING:
    from .declarations import Declarations

_LITERALS = (Kind.INTEGER, Kind.FLOAT, Kind.CHARACTER, Kind.BOOL, Kind.SIZEOF, Kind.SIZEOF_PACK)
_CASTS = (Kind.C_CAST, Kind.STATIC_CAST, Kind.REINTERPRET_CAST, Kind.CONST_CAST, Kind.FUNCTIONAL_CAST)
# Clang knows what these do, and so never instantiates their bodies.
_CASTS_IN_STD = ("move", "forward", "move_if_noexcept", "as_const")
_LACKED: dict[int, str] = {
    Kind.BIT_CAST: "__builtin_bit_cast",
    Kind.NEW: "`new`",
    Kind.DELETE: "`delete`",
    Kind.THROW: "`throw`",
    Kind.STATEMENT_EXPRESSION: "a statement inside an expression",
}


class Expressions:
    def __init__(self, declarations: Declarations) -> None:
        self.declarations, self.types, self.places = declarations, declarations.types, declarations.places

    def of(self, cursor: Cursor) -> Expression:
        node = self._convert(cursor, self.places.extent(cursor), self.types.of(cursor.type))
        if node.is_place and cursor.type.get_canonical().is_volatile_qualified():
            node.is_volatile = True
        return node

    def unwrapped(self, cursor: Cursor) -> Expression:
        """For an expression whose value is not read. Clang's mark of its temporaries looks like a read."""
        node = self.of(cursor)
        is_wrapped = kind(cursor) == Kind.IMPLICIT and isinstance(node, nodes.Convert)
        if is_wrapped and isinstance(node, nodes.Convert) and node.operand.type is node.type:
            return node.operand
        return node

    def given_to(self, wanted: Type, cursor: Cursor) -> Expression:
        """What initialises a variable, a parameter or a result of this type."""
        if isinstance(wanted, PointerType) and wanted.is_reference:
            return self.address(self.unwrapped(cursor))
        if kind(cursor) == Kind.LIST:
            return initialisers.from_list(self, wanted, cursor)
        return self.of(cursor)

    def address(self, node: Expression) -> Expression:
        return nodes.AddressOf(node.at, self.types.pointer_to(node.type), node)

    def named(self, node: Expression) -> Expression:
        """What a variable, a field or a result stands for: itself, or the object that it refers to."""
        if isinstance(node.type, PointerType) and node.type.is_reference:
            return nodes.Dereference(node.at, node.type.pointee, node, is_place=True)
        return node

    def this(self, at: At, record: Type) -> Expression:
        return nodes.Dereference(at, record, nodes.This(at, self.types.pointer_to(record)), is_place=True)

    def _convert(self, cursor: Cursor, at: At, type_: Type) -> Expression:
        number = kind(cursor)
        if number in _LITERALS:
            return _evaluated(cursor, at, type_) or nodes.Lacking(at, type_, "this constant")
        if number in _CASTS:
            return self._cast(cursor, at, type_)
        match number:
            case Kind.IMPLICIT:
                return self._implicit(cursor, at, type_)
            case Kind.NAME:
                return self._name(cursor, at, type_)
            case Kind.MEMBER:
                return self._member(cursor, at, type_)
            case Kind.CALL:
                return self._call(cursor, at, type_)
            case Kind.PARENTHESES:
                return self.of(operands(cursor)[0])
            case Kind.UNARY:
                return self._unary(cursor, at, type_)
            case Kind.BINARY | Kind.COMPOUND_ASSIGNMENT:
                return self._binary(cursor, at, type_)
            case Kind.SUBSCRIPT:
                base, index = sorted(map(self.of, operands(cursor)), key=lambda n: isinstance(n.type, Scalar))
                if isinstance(base, nodes.AddressOf) and base.operand.type is not type_:
                    base = base.operand
                return nodes.Index(at, type_, base, index, is_place=True)
            case Kind.CONDITIONAL:
                test, then, otherwise = map(self.of, operands(cursor))
                is_place = then.is_place and otherwise.is_place
                return nodes.Conditional(at, type_, test, then, otherwise, is_place=is_place)
            case Kind.LIST:
                return initialisers.from_list(self, type_, cursor)
            case Kind.COMPOUND_LITERAL:
                return self.given_to(type_, operands(cursor)[-1])
            case Kind.LAMBDA:
                return initialisers.closure(self, type_, cursor)
            case Kind.STRING if cursor.spelling.startswith('"'):
                return nodes.String(at, type_, ast.literal_eval("b" + cursor.spelling), is_place=True)
            case Kind.NULLPTR | Kind.GNU_NULL:
                return nodes.Constant(at, type_, 0)
            case Kind.THIS:
                return nodes.This(at, type_)
        return nodes.Lacking(at, type_, _LACKED.get(number, "this kind of expression"))

    def _implicit(self, cursor: Cursor, at: At, type_: Type) -> Expression:
        inner = operands(cursor)
        if len(inner) == 2 and isinstance(type_, ArrayType):
            # A copy of an array, as in `auto [a, b] = pair`.
            return copies.copied(self, self.of(inner[0]), at)
        if len(inner) != 1:
            # Such as `int()`, `offsetof` and the traits of types.
            is_null = not inner and isinstance(type_, PointerType)
            found = (
                nodes.Constant(at, type_, 0) if is_null else None if inner else _evaluated(cursor, at, type_)
            )
            return found or nodes.Lacking(at, type_, "this kind of expression")
        operand, clang = self.of(inner[0]), cursor.type.get_canonical()
        if isinstance(operand, nodes.FunctionName | nodes.Lacking):
            return replace(operand, type=type_, is_place=False)
        if isinstance(operand.type, ArrayType) and isinstance(type_, PointerType):
            return nodes.AddressOf(at, type_, operand)
        if isinstance(type_, Record | ArrayType):
            if operand.type is type_ or isinstance(type_, ArrayType):
                return operand
            if (offset := offset_within(operand.type, type_, only_bases=True)) is not None:
                return part_of(operand, type_, offset, at)
            if isinstance(operand.type, ArrayType) and "initializer_list" in type_.spelling:
                return initialisers.initializer_list(self, type_, operand)
            return nodes.Lacking(at, type_, f"this conversion to {type_.spelling}")
        # Reading an object drops its qualifiers. Only binding a reference adds any.
        if operand.type is type_ and (clang.is_const_qualified() or clang.is_volatile_qualified()):
            return operand
        return _converted(operand, type_, at)

    def _cast(self, cursor: Cursor, at: At, type_: Type) -> Expression:
        last = operands(cursor)[-1]
        if type_ is VOID:
            return nodes.Convert(at, VOID, self.unwrapped(last))
        operand, is_reinterpreted = self.given_to(type_, last), kind(cursor) == Kind.REINTERPRET_CAST
        # A cast to a value has read its operand already, so this is a cast to a reference.
        if operand.is_place:
            return part_of(operand, type_, 0 if is_reinterpreted else _shift(operand.type, type_), at)
        if operand.type is type_:
            return operand
        return nodes.Convert(at, type_, operand) if is_reinterpreted else _converted(operand, type_, at)

    def _name(self, cursor: Cursor, at: At, type_: Type) -> Expression:
        declaration = cursor.referenced
        number = None if declaration is None else kind(declaration)
        if number in libclang.FUNCTIONS:
            return nodes.FunctionName(at, type_, self.declarations.function(declaration))
        if number not in (Kind.VARIABLE, Kind.PARAMETER, Kind.UNEXPOSED_DECL):
            # An enumerator, or the argument of a template, which may be a function.
            found = _evaluated(cursor, at, type_) or next(map(self.of, operands(cursor)), None)
            return found or nodes.Lacking(at, type_, "this kind of name")
        clang = declaration.type.get_canonical()
        is_constant = (
            number == Kind.VARIABLE and clang.is_const_qualified() and not clang.is_volatile_qualified()
        )
        if is_constant and (constant := _evaluated(cursor, at, type_)):
            return replace(constant, is_place=True)
        variable = self.declarations.variable(declaration)
        return self.named(nodes.Name(at, variable.type, variable, is_place=True))

    def _object(self, member: Cursor, at: At, owner: Type) -> Expression:
        """What stands before the `.` or the `->` of a member. Libclang leaves out an implicit `this`."""
        for written in operands(member)[:1]:
            node = self.of(written)
            if isinstance(node.type, PointerType):
                return nodes.Dereference(node.at, node.type.pointee, node, is_place=True)
            if not isinstance(node.type, Scalar):
                return node
        return self.this(at, self.declarations.class_of_this or owner)

    def _after_object(self, member: Cursor, static: Expression) -> Expression:
        """A static member needs no object, but the `f()` of `f().size` is still called."""
        for whole in map(self.of, operands(member)[:1]) if kind(member) == Kind.MEMBER else ():
            if any(isinstance(each, nodes.Call | nodes.Assign) for each in nodes.walk(whole)):
                return nodes.Binary(static.at, static.type, ",", whole, static, is_place=static.is_place)
        return static

    def _member(self, cursor: Cursor, at: At, type_: Type) -> Expression:
        declaration = cursor.referenced
        if declaration is None or kind(declaration) != Kind.FIELD:
            return self._after_object(cursor, self._name(cursor, at, type_))
        if (found := self.types.field(declaration)) is None:
            owner = self.types.of(declaration.semantic_parent.type)
            return nodes.Lacking(at, type_, getattr(owner, "reason", "this member"), is_place=True)
        record, field = found
        whole = self._object(cursor, at, record)
        if (offset := offset_within(whole.type, record)) is None:
            return nodes.Lacking(at, type_, getattr(whole.type, "reason", "this member"), is_place=True)
        return self.named(part_of(whole, field.type, offset + field.offset, at))

    def _unary(self, cursor: Cursor, at: At, type_: Type) -> Expression:
        operator, operand = libclang.unary_operator(cursor), self.of(operands(cursor)[0])
        # A function and a pointer to it are the same value here.
        is_function = type(type_) is Type or type(operand.type) is Type
        if operator == "__extension__" or (operator in "&*" and is_function):
            return replace(operand, type=type_) if isinstance(operand, nodes.FunctionName) else operand
        if operator == "&":
            return nodes.AddressOf(at, type_, operand)
        if operator == "*":
            return nodes.Dereference(at, type_, operand, is_place=True)
        if operator in ("x++", "x--", "++x", "--x"):
            is_postfix = operator.startswith("x")
            is_wide = isinstance(type_, Scalar) and (type_.size >= 4 or "f" in type_.dtype)
            one = nodes.Constant(at, type_ if is_wide else nodes.INT, 1)
            return nodes.Assign(at, type_, operator[1], operand, one, is_postfix, is_place=not is_postfix)
        if operator in ("+", "-", "~", "!"):
            return nodes.Unary(at, type_, operator, operand)
        return nodes.Lacking(at, type_, f"the operator {operator}")

    def _binary(self, cursor: Cursor, at: At, type_: Type) -> Expression:
        operator, (first, second) = libclang.binary_operator(cursor), operands(cursor)
        left, right = self.of(first), self.of(second)
        if operator == "=" or kind(cursor) == Kind.COMPOUND_ASSIGNMENT:
            return nodes.Assign(at, type_, operator[:-1], left, right, is_place=True)
        if operator in (".*", "->*", "<=>"):
            return nodes.Lacking(at, type_, f"the operator {operator}")
        return nodes.Binary(at, type_, operator, left, right, is_place=operator == "," and right.is_place)

    # Calls

    def arguments(self, function: Cursor, given: list[Cursor]) -> list[Expression]:
        parameters, found = list(function.get_arguments()), []
        for argument, parameter in zip(given, parameters, strict=False):
            is_default = kind(argument) == Kind.IMPLICIT and not argument.location.line
            if is_default and (default := libclang.initialiser(parameter)) is not None:
                argument = default
            found.append(self.given_to(self.types.of(parameter.type), argument))
        return found + [self.of(argument) for argument in given[len(parameters) :]]

    def _call(self, cursor: Cursor, at: At, type_: Type) -> Expression:
        given = list(cursor.get_arguments())
        others = (c for c in operands(cursor) if not any(libclang.is_same_expression(c, a) for a in given))
        # The arguments of a class template are among the children too.
        callee = next((c for c in others if not isinstance(self.types.of(c.type), Scalar)), None)
        if callee is None:
            return initialisers.constructed(self, type_, cursor, given)
        name = callee
        while kind(name) in (Kind.IMPLICIT, Kind.PARENTHESES) and len(inner := operands(name)) == 1:
            name = inner[0]
        declaration = name.referenced if kind(name) in (Kind.NAME, Kind.MEMBER) else None
        if declaration is None or kind(declaration) not in libclang.FUNCTIONS:
            return self._indirect_call(callee, given, at, type_)
        if kind(declaration) == Kind.FUNCTION or declaration.is_static_method():
            arguments = self.arguments(declaration, given)
            is_in_std = declaration.semantic_parent.spelling == "std"
            if is_in_std and declaration.spelling in _CASTS_IN_STD and len(arguments) == 1:
                return nodes.Dereference(at, type_, arguments[0], is_place=True)
            if all(map(_is_constant, arguments)) and (constant := _evaluated(cursor, at, type_)):
                return self._after_object(name, constant)
            return self._after_object(name, self._direct_call(declaration, arguments, at))
        owner = self.types.of(declaration.semantic_parent.type)
        whole = self._object(name, at, owner) if kind(name) == Kind.MEMBER else self.of(given.pop(0))
        whole = part_of(whole, owner, offset_within(whole.type, owner) or 0, whole.at)
        if declaration.is_default_method() and declaration.spelling == "operator=":
            return copies.assigned(self, whole, self.of(given[0]), at)
        if kind(declaration) == Kind.CONVERSION and owner.spelling.startswith("(lambda"):
            return nodes.Lacking(at, type_, "a lambda as a function pointer")
        return self._direct_call(declaration, [self.address(whole), *self.arguments(declaration, given)], at)

    def _direct_call(self, declaration: Cursor, arguments: list[Expression], at: At) -> Expression:
        function = self.declarations.function(declaration)
        return self.named(nodes.Call(at, function.result, nodes.FunctionName(at, VOID, function), arguments))

    def _indirect_call(self, callee: Cursor, given: list[Cursor], at: At, type_: Type) -> Expression:
        signature = callee.type.get_canonical().get_pointee()
        if not isinstance(self.types.of(callee.type), PointerType) or signature.is_function_variadic():
            return nodes.Lacking(at, type_, "this kind of call")
        wanted = map(self.types.of, signature.argument_types())
        arguments = list(map(self.given_to, wanted, given))
        return self.named(nodes.Call(at, self.types.of(signature.get_result()), self.of(callee), arguments))


def part_of(whole: Expression, type_: Type, offset: int, at: At) -> Expression:
    if whole.type is type_ and not offset:
        return whole
    return nodes.Member(at, type_, whole, offset, is_place=whole.is_place, is_volatile=whole.is_volatile)


def _evaluated(cursor: Cursor, at: At, type_: Type) -> nodes.Constant | None:
    value = libclang.evaluate(cursor) if isinstance(type_, Scalar) else None
    return None if value is None else nodes.Constant(at, type_, value)


def _is_constant(node: Expression) -> bool:
    """Whether it is made of constants alone, so that it has no side effects."""
    if isinstance(node, nodes.Convert | nodes.Unary | nodes.AddressOf):
        return _is_constant(node.operand)
    if isinstance(node, nodes.Binary):
        return _is_constant(node.left) and _is_constant(node.right)
    return isinstance(node, nodes.Constant | nodes.String)


def _shift(source: Type, target: Type) -> int:
    """The bytes from an object to its base, or from a base to the object that derives from it."""
    upward = offset_within(source, target, only_bases=True)
    return upward if upward is not None else -(offset_within(target, source, only_bases=True) or 0)


def _converted(operand: Expression, type_: Type, at: At) -> Expression:
    if isinstance(type_, PointerType) and isinstance(operand.type, PointerType):
        return nodes.Convert(at, type_, operand, _shift(operand.type.pointee, type_.pointee))
    return nodes.Convert(at, type_, operand)
