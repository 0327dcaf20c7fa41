"""A Python function as it is written, before any of it is built."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from playground.frontend.core.functions import AnyFunction, Module

from .parsing import assigned_names, span_of


@dataclass(eq=False)
class PythonDefinition(AnyFunction):
    node: ast.FunctionDef
    module: Module
    # It was taken from an object of real Numba's, which may have been given signatures.
    is_adopted: bool = False
    adopted_signatures: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.name, self.span = self.node.name, span_of(self.module.source, self.node)
        self.doc = ast.get_docstring(self.node) or ""
        self.local_names = frozenset(assigned_names(self.node.body))
        returned = (node.value for node in ast.walk(self.node) if isinstance(node, ast.Return))
        self.returns_value = any(
            value is not None and not (isinstance(value, ast.Constant) and value.value is None)
            for value in returned
        )

    @property
    def parameter_text(self) -> str:
        return ast.unparse(self.node.args)

    def mentioned_helpers(self) -> list[AnyFunction]:
        names = {node.id for node in ast.walk(self.node) if isinstance(node, ast.Name)} - self.local_names
        return [item for item in map(self.module.names.get, sorted(names)) if isinstance(item, AnyFunction)]

    def fingerprint(self) -> str:
        return ast.dump(self.node)

    def device_lines(self) -> list[int]:
        nodes: list[ast.stmt | ast.expr] = [*self.module.assignments, *self.node.decorator_list, self.node]
        return [line for node in nodes for line in range(node.lineno, (node.end_lineno or node.lineno) + 1)]
