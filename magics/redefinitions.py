"""After a cell that redefines a constant or a helper, says which kernels still use the old definition."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from IPython.display import display

from playground.diagnostics import listing
from playground.frontend.core.functions import AnyFunction, HoldsFunction
from playground.frontend.core.lookup import MISSING, host_constant, to_host


def _function_in(thing: Any) -> AnyFunction | None:
    function = thing._function if issubclass(type(thing), HoldsFunction) else None
    return function if isinstance(function, AnyFunction) else None


def _meaning(thing: Any) -> tuple[str, str] | None:
    """Whether it is a constant or a function, and a text that tells it from another one."""
    if (function := _function_in(thing)) is not None:
        return "function", function.fingerprint()
    if isinstance(thing, FunctionType):
        return "function", ""
    constant = host_constant(thing)
    return None if constant is MISSING else ("constant", repr(to_host(constant)))


def _shown(name: str, value: object) -> str:
    return f"{name} = {getattr(value, '__name__', value)}"


class Redefinitions:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        # Ids, since the objects may be arrays that the cell is about to free.
        self._before: dict[str, int] = {}
        self.before_cell(None)
        self._cells_run: set[str] = set()
        # What each kernel cell last defined. A cell is known by its functions' names, even after edits.
        self._defined_by: dict[frozenset[str], dict[str, object]] = {}
        self._told: WeakKeyDictionary[AnyFunction, set[str]] = WeakKeyDictionary()

    def before_cell(self, _info: Any) -> None:
        self._before = {name: id(thing) for name, thing in self._namespace.copy().items()}

    def after_cell(self, result: Any) -> None:
        if result is None:
            return
        namespace = self._namespace.copy()
        bound = {name: thing for name, thing in namespace.items() if self._before.get(name) != id(thing)}
        functions = [
            function
            for name, thing in namespace.items()
            if (function := _function_in(thing)) is not None and function.name == name
        ]
        changed = {name: meaning for name, thing in bound.items() if (meaning := _meaning(thing))}
        if new := [function for function in functions if function.name in bound]:
            earlier = self._remember(new)
            changed = {name: meaning for name, meaning in changed.items() if earlier.get(name) != meaning}
        text = result.info.raw_cell
        if text not in self._cells_run and (notes := list(self._notes(functions, changed))):
            display({"text/plain": "\n".join(notes)}, raw=True)
        if result.success:
            self._cells_run.add(text)

    def _remember(self, new: list[AnyFunction]) -> dict[str, object]:
        """Gives what an earlier version of this kernel cell defined."""
        key = frozenset(function.name for function in new)
        earlier = self._defined_by.get(key, {})
        self._defined_by[key] = {name: _meaning(self._namespace.get(name)) for name in _words(new[0])}
        return earlier

    def _notes(self, functions: list[AnyFunction], changed: dict[str, tuple[str, str]]) -> Iterator[str]:
        keepers: dict[tuple[str, str, str], list[AnyFunction]] = defaultdict(list)
        for function in functions:
            told = self._told.setdefault(function, set())
            names = sorted((changed.keys() - told) & _words(function)) if changed else []
            for name in names:
                if kept := _kept(function, name, changed[name]):
                    told.add(name)
                    keepers[function.module.source.name, *kept].append(function)
        for (cell, what, fix), found in keepers.items():
            kernels = [function.name for function in found if not function.returns_value]
            names = kernels or [function.name for function in found]
            keep = "keeps its" if len(names) == 1 else "keep their"
            yield f"{listing(names)} {keep} own {what}, from {cell}. {fix}"


def _words(function: AnyFunction) -> set[str]:
    return set(re.findall(r"\w+", "\n".join(function.module.source.lines)))


def _kept(function: AnyFunction, name: str, meaning: tuple[str, str]) -> tuple[str, str] | None:
    """The old definition that the function still uses, now that `name` has changed, and how to update it."""
    kind, text = meaning
    if kind == "function":
        helper = function.own_helpers().get(name)
        if helper is None or helper.fingerprint() == text:
            return None
        return name, "To change it, edit that cell and run it again."
    constants = function.constants()
    if name not in constants:
        return None
    if repr(constants[name]) != text:
        # C++ does not see the notebook's names.
        other_way = "" if function.language == "cpp" else f", or move {name} out of it"
        return _shown(name, constants[name]), f"To change it, edit that cell{other_way}."
    if name not in function.module.names and (outdated := function.outdated_constants()):
        return listing(
            [_shown(*each) for each in outdated.items()]
        ), f"Run that cell again to use the new {name}."
    return None
