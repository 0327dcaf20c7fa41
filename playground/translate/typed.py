"""A Python kernel with what the front end found each of its expressions to be, for one signature."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from playground.frontend.expressions import Compilation, Evaluator
from playground.frontend.items import Function
from playground.frontend.lookup import Dependencies
from playground.frontend.specialise import specialise
from playground.frontend.statements import Body
from playground.ir.flow import Names

from .subject import Subject


@dataclass(eq=False)
class Instance:
    """The kernel, or one call of a helper.

    An item is a Value, a View, a literal, a tuple, or one of `frontend.items`. A node has an entry for each
    time that it was built: for each turn of an unrolled loop, and for each pass over another loop, of which
    the last has the settled types. A node that has none was skipped, as the other arm of a constant `if` is.
    """

    function: Function
    items: dict[ast.AST, list[Any]] = field(default_factory=lambda: defaultdict(list))
    # What the local names hold after each statement. After an `if` or a loop, that is where paths have met.
    names_after: dict[ast.AST, list[Names]] = field(default_factory=lambda: defaultdict(list))
    calls: dict[ast.AST, list[Instance]] = field(default_factory=lambda: defaultdict(list))

    def item(self, node: ast.AST) -> Any:
        return self.items[node][-1]

    def was_built(self, node: ast.AST) -> bool:
        return node in self.items or node in self.names_after

    def walk(self) -> Iterator[Instance]:
        """Every instance, helpers before their callers."""
        for calls in self.calls.values():
            for call in calls:
                yield from call.walk()
        yield self


def typed_view(subject: Subject) -> Instance:
    # The running calls, outermost first, each with those of its own calls whose node is not yet reported.
    running: list[tuple[Instance, list[Instance]]] = [(Instance(subject.function), [])]

    def observe(evaluator: Evaluator, node: ast.AST, item: Any) -> None:
        if not isinstance(evaluator, Body):
            return
        instance, returned = running[-1]
        if isinstance(node, ast.stmt):
            instance.names_after[node].append(dict(evaluator.names))
        else:
            instance.items[node].append(item)
        if returned:
            # A statement that only calls a kernel reports no expression of its own.
            instance.calls[node.value if isinstance(node, ast.Expr) else node].extend(returned)
            returned.clear()

    def prepare(compilation: Compilation) -> None:
        inline = compilation.inline

        def watched(compilation: Compilation, function: Any, *arguments: Any) -> Any:
            running.append((Instance(function), []))
            result = inline(compilation, function, *arguments)
            instance, _ = running.pop()
            running[-1][1].append(instance)
            return result

        compilation.observe, compilation.inline = observe, watched

    specialise(subject.function, subject.header, subject.signature, Dependencies(), prepare)
    return running[0][0]
