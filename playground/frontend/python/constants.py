"""Evaluates the statements of a Python cell that define constants and enums."""

from __future__ import annotations

import ast
import enum
from typing import Any

from playground.diagnostics import CompileError, KernelError
from playground.frontend.core import builtins
from playground.frontend.core.compounds import CompoundArray
from playground.frontend.core.enums import EnumClass
from playground.frontend.core.functions import Module
from playground.frontend.core.items import ConstantArray, Namespace
from playground.frontend.core.lookup import MISSING, Dependencies, to_host
from playground.frontend.core.native import NATIVE
from playground.frontend.core.specialise import compiling
from playground.ir.signature import ArrayAnnotation, ConstAnnotation
from playground.ir.values import View

from .expressions import Evaluator
from .parsing import last_name, span_of

_ENUM_BASES: dict[str, Any] = {name: getattr(enum, name) for name in ("Enum", "IntEnum", "Flag", "IntFlag")}


def constants_in(module: Module, statement: ast.stmt) -> dict[str, Any]:
    span = span_of(module.source, statement)
    refusal = CompileError(
        f"a %%{module.track} cell holds only functions, constants and imports, and this is host code",
        span,
        hint="Move it to the next cell.",
    )
    match statement:
        case ast.Assign(targets=targets, value=value):
            pass
        case ast.AnnAssign(target=only, value=ast.expr() as value):
            targets = [only]
        case ast.ClassDef(bases=[base]) if last_name(base) in _ENUM_BASES:
            return {statement.name: _enum_in(module, statement)}
        case ast.ClassDef() | ast.AsyncFunctionDef():
            feature = "classes" if isinstance(statement, ast.ClassDef) else "coroutines"
            raise CompileError(f"kernels do not have {feature}", span, hint=refusal.hint)
        case _:
            raise refusal
    with compiling(module, span, Dependencies(), NATIVE) as compilation:
        try:
            item = Evaluator(compilation, module).evaluate(value)
        except KernelError as error:
            # Arithmetic on numbers was meant as a constant, and its own error says more.
            if any(
                isinstance(node, ast.Call | ast.Attribute | ast.Dict | ast.ListComp)
                for node in ast.walk(value)
            ):
                raise refusal from None
            raise CompileError(
                error.message,
                *error.labels,
                hint=f"{error.hint} If this is host code, move it to the next cell.".strip(),
            ) from None
    is_complex = isinstance(item, CompoundArray) and item.dtype.kind == "complex"
    view = item.views[0] if is_complex else item
    if isinstance(view, View) and (values := view.buffers[0].contents) is not None:
        if is_complex and values.shape[-1:] == (2,) and values.dtype == item.dtype.part.numpy:
            values = values.view(item.dtype.numpy)[..., 0]
        shape = tuple(extent.constant for extent in view.shape)
        if shape == values.shape and view.name.isidentifier():
            item = ConstantArray.of(values)
    is_alias = item is None or isinstance(
        item, str | ArrayAnnotation | ConstAnnotation | Namespace | builtins.Builtin
    )
    if compilation.b.region or (to_host(item) is MISSING and not is_alias):
        raise refusal
    found = {}
    pending = [(target, item) for target in targets]
    for target, part in pending:
        if isinstance(target, ast.Name):
            found[target.id] = part
        elif isinstance(target, ast.Tuple) and isinstance(part, tuple) and len(part) == len(target.elts):
            pending.extend(zip(target.elts, part, strict=True))
        else:
            raise refusal
    return found


def _enum_in(module: Module, node: ast.ClassDef) -> EnumClass:
    members: dict[str, Any] = {}
    for statement in node.body:
        match statement:
            case ast.Pass() | ast.Expr(value=ast.Constant()):
                pass
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call(func=f)) if last_name(f) == "auto":
                members[name] = enum.auto()
            case _:
                members |= {name: to_host(item) for name, item in constants_in(module, statement).items()}
    try:
        return EnumClass(_ENUM_BASES[last_name(node.bases[0])](node.name, members))
    except (TypeError, ValueError) as error:
        raise CompileError(f"this enum cannot be made: {error}", span_of(module.source, node)) from None
