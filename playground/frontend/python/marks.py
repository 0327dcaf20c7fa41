"""Reads the decorators that mark a function as device code: its dialect, and Numba's signatures."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any, NamedTuple

from playground.diagnostics import CompileError
from playground.frontend.core.builtins import TABLE
from playground.frontend.core.builtins.numba_dialect import SHORT_NAMES
from playground.frontend.core.cutile import CUTILE
from playground.frontend.core.native import NATIVE
from playground.frontend.core.numba import NUMBA, best_case, dtype_of
from playground.frontend.core.semantics import PLAIN, Semantics
from playground.ir.types import DType
from playground.ir.values import Operand, View

from .definitions import PythonDefinition
from .parsing import last_name, span_of, unquoted

# A peer's mark comes before our own, which only says how the function is launched.
DIALECTS = {
    "jit": NUMBA,
    "njit": NUMBA,
    "kernel": CUTILE,
    "function": CUTILE,
    "simt": NATIVE,
    "tile": NATIVE,
}


def _mark(decorator: ast.expr) -> str:
    return last_name(decorator.func if isinstance(decorator, ast.Call) else decorator)


def is_marker(decorator: ast.expr) -> bool:
    return _mark(decorator) in DIALECTS


def semantics_of(function: PythonDefinition, caller: Semantics) -> Semantics:
    """An unmarked helper has its caller's."""
    marks = set(map(_mark, function.node.decorator_list))
    found = (semantics for mark, semantics in DIALECTS.items() if mark in marks)
    return NUMBA if function.is_adopted else next(found, NATIVE if caller is PLAIN else caller)


class DeclaredTypes(NamedTuple):
    """What a Numba signature says of the scalars. None stands for anything else."""

    result: DType | None
    parameters: Sequence[DType | None]


def declared_types(function: PythonDefinition, arguments: Sequence[Any]) -> DeclaredTypes:
    """Reads `@cuda.jit("int32(int32, float32[:])")`. If it lists several, the best match is taken."""
    signatures = [each for each in _signatures(function) if len(each[1]) == len(arguments)]
    if not signatures:
        return DeclaredTypes(None, [None] * len(arguments))
    typed = [at for at, item in enumerate(arguments) if isinstance(item, Operand | View)]
    given = [
        item.dtype if isinstance(item, View) else dtype_of(item) for item in map(arguments.__getitem__, typed)
    ]
    cases = [
        tuple(
            _dtype(getattr(parts[at], "value", parts[at])) or own
            for at, own in zip(typed, given, strict=True)
        )
        for _, parts in signatures
    ]
    result, parts = signatures[cases.index(best_case(given, cases))]
    return DeclaredTypes(_dtype(result), list(map(_dtype, parts)))


def _signatures(function: PythonDefinition) -> list[tuple[ast.expr | None, list[ast.expr]]]:
    written: list[ast.expr] = [
        ast.copy_location(ast.Constant(text), function.node) for text in function.adopted_signatures
    ]
    for decorator in function.node.decorator_list:
        if isinstance(decorator, ast.Call) and DIALECTS.get(_mark(decorator)) is NUMBA:
            named = [each.value for each in decorator.keywords if each.arg in ("func_or_sig", "signature")]
            written += [*decorator.args[:1], *named]
    found: list[tuple[ast.expr | None, list[ast.expr]]] = []
    for node in written:
        module = function.module
        text = module.names.get(node.id, module.outer.get(node.id)) if isinstance(node, ast.Name) else None
        match node:
            case ast.Constant(value=None):
                pass
            case ast.Constant(value=str(text)) if (inner := unquoted(node, text)) is not node:
                written.append(inner)
            case ast.Name() if isinstance(text, str):
                written.append(ast.copy_location(ast.Constant(text), node))
            case ast.List(elts=several):
                written += several
            case ast.Tuple(elts=parts):
                found.append((None, parts))
            case ast.Call(func=result, args=parts):
                found.append((result, parts))
            case _:
                raise CompileError(
                    "this signature cannot be read",
                    span_of(module.source, node),
                    hint='Write it out here, as in "void(float32[:], int32)", or leave it out.',
                )
    return found


def _dtype(node: object) -> DType | None:
    name = last_name(node) if isinstance(node, ast.expr) else ""
    found = SHORT_NAMES.get(name) or TABLE.get(name)
    return found if isinstance(found, DType) else None
