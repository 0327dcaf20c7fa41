"""Sorts the statements of a Python cell into functions, constants, imports and host code."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

from playground.diagnostics import CompileError, KernelError, Source
from playground.diagnostics.languages import TRITON
from playground.frontend.core import builtins
from playground.frontend.core.builtins.numba_dialect import SHORT_NAMES
from playground.frontend.core.builtins.triton import TritonModule
from playground.frontend.core.functions import BrokenFunction, Cell, Module
from playground.frontend.core.items import Foreign, Namespace
from playground.frontend.core.lookup import MISSING, to_host
from playground.frontend.core.text import split_lines

from . import host_code, triton
from .constants import constants_in
from .functions import PythonFunction
from .marks import is_marker
from .parsing import imported_names, parse


def read_cell(name: str, text: str, magic_line: int, module_of: Callable[[Source], Module]) -> Cell:
    source, statements = parse(name, text, skipped_lines=magic_line)
    unguarded = [plain for each in statements for plain in _unguarded_imports(each) or [each]]
    triton_marks = triton.Marks(unguarded)
    functions_of_triton = [each for each in statements if triton_marks.of(each)]
    statements = unguarded if functions_of_triton else statements
    module = module_of(replace(source, language=TRITON) if functions_of_triton else source)
    # What the decorators of Triton's kernels are computed from, such as a list of configurations.
    for_decorators = host_code.statements_behind(triton_marks.decorators(functions_of_triton), statements)
    host, notes = host_code.HostNames(module, statements), []
    names_of_triton = {each.name for each in functions_of_triton if isinstance(each, ast.FunctionDef)}
    host_names: set[str] = set()
    imported: set[str] = set()
    for statement in statements:
        match statement:
            case ast.FunctionDef() if statement in functions_of_triton:
                module.names[statement.name] = triton.read_function(statement, module, triton_marks, host)
            case ast.FunctionDef(name=wrapper) if host_code.launches(statement, names_of_triton):
                notes.append(
                    f"Skipped {wrapper} at line {statement.lineno}: it launches a kernel, so it is host "
                    "code. Move it to the next cell."
                )
            case ast.FunctionDef():
                module.names[statement.name] = PythonFunction(statement, module)
            case ast.Import() | ast.ImportFrom():
                module.names.update(found := dict(_imports(statement)))
                imported.update(found)
            case ast.Pass() | ast.Expr(value=ast.Constant()):
                pass
            case ast.If(test=test) if {"__name__", "'__main__'"} == set(ast.unparse(test).split(" == ")):
                notes.append(f"Skipped the __main__ block at line {statement.lineno}: host code is not run.")
                host_names.update(node.id for node in ast.walk(statement) if isinstance(node, ast.Name))
            case _ if statement in for_decorators and (grown := host_code.lists_grown_by(statement)):
                # Such a list may have started as [], which was taken for a constant.
                for each in grown:
                    module.names.pop(each, None)
            case _:
                with suppress(CompileError) if statement in for_decorators else nullcontext():
                    module.names.update(constants_in(module, statement))
                    module.assignments.append(statement)
    match module.names.get("main"):
        case PythonFunction(node=main) if "main" in host_names and not main.decorator_list:
            notes.append(f"Skipped main at line {main.lineno}: host code is not run.")
            del module.names["main"]
    functions = tuple(item for item in module.names.values() if isinstance(item, PythonFunction))
    marked = tuple(function for function in functions if any(map(is_marker, function.node.decorator_list)))
    own = {key: to_host(item) for key, item in module.names.items() if key not in imported}
    constants = {key: host for key, host in own.items() if host is not MISSING}
    modules = {
        name: thing for name, thing in host_code.stand_ins(statements).items() if name not in module.outer
    }
    return Cell(functions, marked or functions, modules | constants, tuple(notes))


def _unguarded_imports(statement: ast.stmt) -> list[ast.stmt]:
    """The imports of a `try` or an `if` that only finds the same names in any version of Triton."""
    if not isinstance(statement, ast.Try | ast.If):
        return []
    inner = [each for each in ast.walk(statement) if isinstance(each, ast.stmt)]
    imports = [each for each in inner if isinstance(each, ast.Import | ast.ImportFrom)]
    if not all(each in imports or isinstance(each, ast.Try | ast.If | ast.Pass) for each in inner):
        return []
    meanings = [(name, dotted.split(".")[-1]) for each in imports for name, dotted in imported_names(each)]
    if len(set(meanings)) > len(dict(meanings)):
        return []
    # A later import hides an earlier one, so the first of those that kernels know comes last.
    imports.sort(key=lambda each: (Foreign not in map(type, dict(_imports(each)).values()), -each.lineno))
    return [*imports]


def _imports(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Any]]:
    for name, dotted in imported_names(node):
        found = builtins.imported(dotted)
        if dotted in ("numba.*", "numba.types.*"):
            yield from SHORT_NAMES.items()
        if name == "*" and isinstance(whole := builtins.imported(dotted[:-2]), TritonModule):
            yield from whole.members.items()
        if found is not None:
            yield name, replace(found, spelling=name) if isinstance(found, Namespace) else found
        elif name != "*":
            yield name, Foreign(dotted)


def functions_in_failed_cell(text: str, cause: KernelError) -> list[BrokenFunction]:
    pieces = re.split(r"(?m)^[^\S\n]*def\s+(\w+)", "\n".join(split_lines(text)))
    return [
        BrokenFunction(name, cause, bool(re.search(r"\breturn[^\S\n]+[^\s#]", body)))
        for name, body in zip(pieces[1::2], pieces[2::2], strict=True)
    ]
