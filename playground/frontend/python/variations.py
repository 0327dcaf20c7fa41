"""A function as it would be if some of the constants that it reads had other values."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from dataclasses import replace

from playground.frontend.core.enums import EnumClass
from playground.frontend.core.functions import HoldsFunction, Module
from playground.frontend.core.items import ConstantArray
from playground.frontend.core.lookup import MISSING, Dependencies, host_constant, resolve, to_host

from .constants import constants_in
from .definitions import PythonDefinition


def constants_of(function: PythonDefinition) -> dict[str, object]:
    found: dict[str, object] = {}
    functions = [function]
    for each in functions:
        mentioned = _names_in(each.node, ast.Load) - each.local_names - _parameters_of(each)
        for statement in reversed(each.module.assignments):
            if _names_in(statement, ast.Store) & mentioned:
                mentioned |= _names_in(statement, ast.Load)
        for name in sorted(mentioned):
            item = resolve(each.module, name, Dependencies(), called=False)
            if isinstance(item, PythonDefinition) and item not in functions:
                functions.append(item)
            elif (name in each.module.names or name in each.module.outer) and _is_variable(item):
                found.setdefault(name, to_host(item))
    return found


def _is_variable(item: object) -> bool:
    """Whether it is a constant that an experiment could give other values."""
    return to_host(item) is not MISSING and not isinstance(item, ConstantArray | EnumClass)


def _names_in(tree: ast.AST, use: type[ast.expr_context]) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, use)}


def _parameters_of(function: PythonDefinition) -> set[str]:
    return {node.arg for node in ast.walk(function.node.args) if isinstance(node, ast.arg)}


class Variation:
    """Copies of functions. The constants of a cell that are computed from the changed ones change too."""

    def __init__(self, values: Mapping[str, object]) -> None:
        self.values = values
        self._functions: dict[PythonDefinition, PythonDefinition] = {}

    def of(self, function: PythonDefinition) -> PythonDefinition:
        if function not in self._functions:
            self._vary(function.module, function)
        return self._functions[function]

    def _vary(self, old: Module, wanted: PythonDefinition) -> None:
        module = replace(old, outer=_Notebook(old.outer, self), names=dict(old.names))
        for item in {wanted, *(item for item in old.names.values() if isinstance(item, PythonDefinition))}:
            self._functions[item] = replace(item, module=module)
        for name, item in old.names.items():
            if isinstance(item, PythonDefinition):
                module.names[name] = self._functions[item]
        for statement in old.assignments:
            for name, item in constants_in(module, statement).items():
                module.names[name] = host_constant(self.values[name]) if name in self.values else item


class _Notebook(Mapping[str, object]):
    def __init__(self, names: Mapping[str, object], variation: Variation) -> None:
        self._names, self._variation = names, variation

    def __getitem__(self, name: str) -> object:
        thing = self._variation.values[name] if name in self._variation.values else self._names[name]
        if isinstance(thing, HoldsFunction) and isinstance(function := thing._function, PythonDefinition):
            thing = HoldsFunction()
            thing._function = self._variation.of(function)
        return thing

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
