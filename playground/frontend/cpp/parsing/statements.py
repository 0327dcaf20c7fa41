"""Clang's statements as nodes. A range-for and a structured binding become plainer statements."""

from __future__ import annotations

import ast
import re
from itertools import islice

from .. import nodes
from ..nodes import BOOL, INT, VOID, ArrayType, At, Expression, Record, Statement, Type, Variable
from . import libclang
from .expressions import Expressions
from .libclang import Cursor, Kind, children, kind, operands
from .ranges import RangeFor


class Statements:
    def __init__(self, expressions: Expressions, result: Type) -> None:
        self.e, self.declarations, self.result = expressions, expressions.declarations, result

    def one(self, cursor: Cursor) -> Statement:
        found = self.of(cursor)
        return found[0] if len(found) == 1 else nodes.Compound(self.e.places.extent(cursor), found)

    def of(self, cursor: Cursor) -> list[Statement]:
        """A label or a declaration of several variables gives more than one."""
        if libclang.is_expression(cursor):
            return [self.e.unwrapped(cursor)]
        at, parts = self.e.places.extent(cursor), children(cursor)
        match kind(cursor):
            case Kind.COMPOUND:
                return [nodes.Compound(at, [each for part in parts for each in self.of(part)])]
            case Kind.DECLARATIONS:
                return [each for part in parts for each in self._declaration(part)]
            case Kind.VARIABLE:
                return self._declaration(cursor)
            case Kind.IF:
                return [self._if(cursor, at, parts)]
            case Kind.FOR:
                return [self._for(cursor, at, parts)]
            case Kind.RANGE_FOR:
                return [self._range_for(cursor, at, parts)]
            case Kind.WHILE:
                *declared, test, body = parts
                if not declared:
                    return [nodes.Loop(at, self.e.of(test), None, self.one(body))]
                leave = nodes.If(at, self.e.of(test), self.one(body), nodes.Jump(at, "break"))
                return [nodes.Loop(at, None, None, nodes.Compound(at, [*self.of(declared[0]), leave]))]
            case Kind.DO:
                return [nodes.Loop(at, self.e.of(parts[1]), None, self.one(parts[0]), tests_first=False)]
            case Kind.SWITCH if len(libclang.header_clauses(cursor)) == 1:
                before = [each for part in parts[:-2] for each in self.of(part)]
                test, body = self.e.of(parts[-2]), self.of(parts[-1])
                inner = body[0].statements if isinstance(body[0], nodes.Compound) else body
                return [nodes.Compound(at, [*before, nodes.Switch(at, test, inner)])]
            case Kind.CASE if len(parts) == 2:
                return [nodes.Label(at, value=int(libclang.evaluate(parts[0]) or 0)), *self.of(parts[1])]
            case Kind.DEFAULT | Kind.LABEL:
                return [nodes.Label(at, cursor.spelling), *self.of(parts[0])]
            case Kind.GOTO:
                return [nodes.Jump(at, "goto", parts[0].spelling)]
            case Kind.BREAK:
                return [nodes.Jump(at, "break")]
            case Kind.CONTINUE:
                return [nodes.Jump(at, "continue")]
            case Kind.RETURN:
                return [nodes.Return(at, self.e.given_to(self.result, parts[0]) if parts else None)]
            case Kind.EMPTY:
                return []
            case Kind.ATTRIBUTED if len(parts) == 1:
                return self._attributed(cursor, parts[0])
            case Kind.ASM:
                return [self._asm(cursor, at)]
        return [nodes.Lacking(at, VOID, "this kind of statement")]

    def _declaration(self, cursor: Cursor) -> list[Statement]:
        bindings = [c for c in children(cursor) if kind(c) == kind(cursor) == Kind.UNEXPOSED_DECL]
        if kind(cursor) != Kind.VARIABLE and not bindings:
            return []
        variable = self.declarations.variable(cursor)
        found: list[Statement] = [nodes.Declare(variable.at, variable)]
        if not bindings:
            return found
        variable.name = "bound"
        whole = self.e.named(nodes.Name(variable.at, variable.type, variable, is_place=True))
        parts = _parts_to_bind(whole.type)
        if len(parts) != len(bindings):
            return [nodes.Lacking(variable.at, VOID, f"a structured binding of {whole.type.spelling}")]
        for binding, (offset, type_) in zip(bindings, parts, strict=True):
            name = self.declarations.variable(binding)
            part = self.e.named(nodes.Member(name.at, type_, whole, offset, is_place=True))
            name.type, name.initialiser = self.e.types.pointer_to(part.type, True), self.e.address(part)
            found.append(nodes.Declare(name.at, name))
        return found

    def _if(self, cursor: Cursor, at: At, parts: list[Cursor]) -> Statement:
        before: list[Statement] = []
        has_start = any(
            kind(part) in (Kind.DECLARATIONS, Kind.EMPTY)
            for part in parts[: 1 + (kind(parts[0]) == Kind.VARIABLE)]
        )
        while kind(parts[0]) in (Kind.VARIABLE, Kind.DECLARATIONS, Kind.EMPTY):
            # Libclang lists the condition's variable before the statement that is written first.
            before[:0] = self.of(parts.pop(0))
        could_start_with_expression = len(parts) > 2 and libclang.is_expression(parts[1])
        if could_start_with_expression and not has_start and len(libclang.header_clauses(cursor)) == 2:
            before[:0] = self.of(parts.pop(0))
        if len(parts) > 3:
            return nodes.Lacking(at, VOID, "this form of `if`")
        test, then = self.e.of(parts[0]), self.one(parts[1])
        branch = nodes.If(at, test, then, self.one(parts[2]) if parts[2:] else None)
        return nodes.Compound(at, [*before, branch]) if before else branch

    def _for(self, cursor: Cursor, at: At, parts: list[Cursor]) -> Statement:
        """Libclang leaves out an empty clause, and does not say which it was."""
        *written, body = parts
        present = [True] * 3 if len(written) == 3 else list(map(bool, libclang.header_clauses(cursor)))
        if len(present) != 3 or sum(present) != len(written) or Kind.VARIABLE in map(kind, written):
            return nodes.Lacking(at, VOID, "this form of `for`")
        start, test, step = (written.pop(0) if is_present else None for is_present in present)
        before = [] if start is None else self.of(start)
        tested = None if test is None else self.e.of(test)
        loop = nodes.Loop(at, tested, None if step is None else self.e.unwrapped(step), self.one(body))
        return nodes.Compound(at, [*before, loop])

    def _range_for(self, cursor: Cursor, at: At, parts: list[Cursor]) -> Statement:
        """auto& range = ...; for (int i = 0; i < N; i++) { auto begin = range + i; T x = *begin; ... }"""
        e, (declared, written, body) = self.e, parts
        whole = e.unwrapped(written)
        if isinstance(whole, nodes.Aggregate) and "initializer_list" in whole.type.spelling:
            whole = getattr(whole.parts[0][1], "operand", whole)
        names = (c for c in libclang.descendants(declared) if kind(c) == Kind.NAME)
        hidden = next((c.referenced for c in names if c.spelling.startswith("__begin")), None)
        if (
            not isinstance(whole.type, ArrayType)
            or hidden is None
            or len(libclang.header_clauses(cursor)) > 1
        ):
            starts = (each.extent.start.offset for each in (cursor, written, body))
            self.declarations.range_fors[at.file].append(RangeFor(*starts))
            # Its body may hold more of them.
            self.one(body)
            return nodes.Lacking(at, VOID, "this range-for")
        range_ = Variable("range", e.types.pointer_to(whole.type, True), at, initialiser=e.address(whole))
        counter = Variable("index", INT, at, initialiser=nodes.Constant(at, INT, 0))
        index = nodes.Name(at, INT, counter, is_place=True)
        array = e.named(nodes.Name(at, range_.type, range_, is_place=True))
        element = nodes.Index(at, whole.type.element, array, index, is_place=True)
        begin = Variable("element", e.types.pointer_to(element.type), at, initialiser=e.address(element))
        self.declarations.substitute(hidden, begin)
        test = nodes.Binary(at, BOOL, "<", index, nodes.Constant(at, INT, whole.type.length or 0))
        step = nodes.Assign(at, INT, "+", index, nodes.Constant(at, INT, 1))
        inner = nodes.Compound(at, [nodes.Declare(at, begin), *self._declaration(declared), self.one(body)])
        declares = [nodes.Declare(at, range_), nodes.Declare(at, counter)]
        return nodes.Compound(at, [*declares, nodes.Loop(at, test, step, inner)])

    def _attributed(self, cursor: Cursor, inner: Cursor) -> list[Statement]:
        found = self.of(inner)
        if kind(inner) in (Kind.FOR, Kind.RANGE_FOR, Kind.WHILE, Kind.DO):
            last = found[0].statements[-1] if isinstance(found[0], nodes.Compound) else found[0]
            text = " ".join(islice(libclang.spelled_tokens(cursor), 6))
            if isinstance(last, nodes.Loop) and (match := re.search(r"(no)?unroll[ (]*(\d*)", text)):
                last.unroll = 1 if match[1] else int(match[2] or 0)
        return found

    def _asm(self, cursor: Cursor, at: At) -> Statement:
        template, outputs, inputs, *_ = libclang.header_clauses(cursor, ":") + [[]] * 3
        written, constraints = operands(cursor), [_constraints(outputs), _constraints(inputs)]
        is_plain = all(token.startswith(('"', 'R"')) for token in template)
        if not is_plain or not template or sum(map(len, constraints)) != len(written):
            return nodes.Lacking(at, VOID, "inline assembly that a macro puts together")
        given: list[Expression] = list(map(self.e.of, written))
        pairs = [[(constraint, given.pop(0)) for constraint in each] for each in constraints]
        return nodes.Asm(at, "".join(map(_text, template)), *pairs)


def _text(literal: str) -> str:
    if literal.startswith("R"):
        return literal[literal.index("(") + 1 : literal.rindex(")")]
    return str(ast.literal_eval(literal))


def _constraints(tokens: list[str]) -> list[str]:
    return [_text(token) for token in tokens if token.startswith('"')]


def _parts_to_bind(whole: Type) -> list[tuple[int, Type]]:
    if isinstance(whole, ArrayType):
        return [(index * whole.element.size, whole.element) for index in range(whole.length or 0)]
    return [(field.offset, field.type) for field in whole.fields] if isinstance(whole, Record) else []
