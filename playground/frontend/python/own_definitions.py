"""Finds what a function takes from its own cell, where a later definition in the notebook cannot reach it."""

from __future__ import annotations

import ast
from typing import Any

from playground.diagnostics import KernelError
from playground.frontend.core.functions import AnyFunction, Function

from .variations import constants_of, with_constants


def code_of(function: AnyFunction) -> str:
    """Is equal for two functions that differ only in their comments and their place."""
    written: Any = function
    return ast.dump(function.node) if isinstance(function, Function) else repr(written.node)


def own_helpers(function: AnyFunction) -> dict[str, AnyFunction]:
    """The other functions of its cell that it calls, directly or through each other."""
    reached = [function]
    found: dict[str, AnyFunction] = {}
    for each in reached:
        for helper in _mentioned(each):
            if helper.name != function.name and helper.name not in found:
                found[helper.name] = helper
                reached.append(helper)
    return found


def _mentioned(function: Any) -> list[AnyFunction]:
    if isinstance(function, Function):
        names = {
            node.id for node in ast.walk(function.node) if isinstance(node, ast.Name)
        } - function.local_names
        return [
            item for name in sorted(names) if isinstance(item := function.module.names.get(name), Function)
        ]
    from playground.frontend.rust import functions, syntax

    paths = [part for part in syntax.walk(function.node) if isinstance(part, syntax.Path)]
    found = [function.definition.scope.anywhere(name) for path in paths for name in path.names]
    return [functions.CellFunction(each) for each in found if each and isinstance(each.node, syntax.Function)]


def outdated_constants(function: AnyFunction) -> dict[str, object]:
    """Those that its cell computed from the notebook's constants, and would now compute differently."""
    try:
        afresh = constants_of(with_constants(function, {}))
    except KernelError:
        afresh = {}
    own = {name: value for name, value in constants_of(function).items() if name in function.module.names}
    return {name: value for name, value in own.items() if repr(afresh.get(name)) != repr(value)}
