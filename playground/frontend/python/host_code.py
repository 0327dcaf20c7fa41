"""Runs the ordinary Python that a Triton kernel's decorators are made of.

    configs = [triton.Config({"BLOCK": n}) for n in (128, 256)]

    @triton.autotune(configs, key=["n"])

A statement of the cell is run when a decorator, or a function that it was given, first needs a name from it.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from playground.diagnostics import CompileError
from playground.frontend.core.functions import Module

from . import triton_api
from .definitions import PythonDefinition
from .parsing import assigned_names, imports_in, span_of


def _defined_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef):
        return [statement.name]
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return list(imports_in([statement]))
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        return assigned_names([statement])
    return lists_grown_by(statement)


def lists_grown_by(statement: ast.stmt) -> list[str]:
    """The lists that it adds a `triton.Config` to."""
    return list(filter(None, map(_list_given_a_config, ast.walk(statement))))


def _list_given_a_config(node: ast.AST) -> str | None:
    match node:
        case (
            ast.AugAssign(target=ast.Name(id=name))
            | ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="append" | "extend"))
        ) if "Config(" in ast.unparse(node):
            return name
    return None


def launches(function: ast.FunctionDef, kernels: Container[str]) -> bool:
    """Whether it calls one of these kernels as `kernel[grid](...)`."""
    called = (node.func for node in ast.walk(function) if isinstance(node, ast.Call))
    return any(isinstance(each, ast.Subscript) and ast.unparse(each.value) in kernels for each in called)


def statements_behind(nodes: Iterable[ast.AST], statements: Sequence[ast.stmt]) -> list[ast.AST]:
    """These nodes, and the statements that define the names which they use, directly or in turn."""
    found = list(nodes)
    for node in found:
        used = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        found += [each for each in statements if each not in found and not used.isdisjoint(_defined_by(each))]
    return found


def stand_ins(statements: Sequence[ast.stmt]) -> dict[str, Any]:
    """What the cell's imports of Triton stand for on the host."""
    found = {name: triton_api.imported(dotted) for name, dotted in imports_in(statements).items()}
    return {name: thing for name, thing in found.items() if thing is not None}


class HostNames(dict[str, Any]):
    """The globals of a cell's host code: the cell's own names, and then the notebook's."""

    def __init__(self, module: Module, statements: Sequence[ast.stmt]) -> None:
        super().__init__(
            {"triton": triton_api.TRITON, "tl": triton_api.TRITON.language} | stand_ins(statements)
        )
        self._module, self._pending = module, list(statements)

    def __missing__(self, name: str) -> Any:
        if (
            isinstance(function := self._module.names.get(name), PythonDefinition)
            and function.node.decorator_list
        ):
            return function
        needed = [each for each in self._pending if name in _defined_by(each)]
        self._pending = [each for each in self._pending if each not in needed]
        for statement in needed:
            exec(compile(ast.Module([statement], []), f"<{self._module.source.name}>", "exec"), self)
        outer: Mapping[str, Any] = self._module.outer
        return self.get(name) if needed else outer[name] if name in outer else vars(builtins)[name]

    def value_of(self, node: ast.expr) -> Any:
        source = self._module.source
        try:
            return eval(compile(ast.Expression(node), f"<{source.name}>", "eval"), self)
        except Exception as error:
            raise CompileError(
                f"this decorator raised {type(error).__name__}: {error}",
                span_of(source, node),
                hint="Its arguments are ordinary Python, which sees the cell's names and the notebook's.",
            ) from error
