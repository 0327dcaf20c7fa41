"""Reads a decorated Python function, with the names of its closure and its module."""

from __future__ import annotations

import ast
import inspect
import re
import types
from collections.abc import Iterator, Mapping
from typing import Any

from playground.diagnostics import CompileError
from playground.frontend.core.functions import Module
from playground.ir.program import Track

from .functions import PythonFunction
from .marks import is_marker
from .parsing import parse, span_of


class _Surroundings(Mapping[str, object]):
    """A Python function's closure, then the locals around its `def`, then its globals."""

    def __init__(self, function: types.FunctionType, enclosing: Mapping[str, object]) -> None:
        self._cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        self._enclosing = enclosing
        self._globals = function.__globals__

    def __getitem__(self, name: str) -> object:
        if name in self._cells:
            try:
                return self._cells[name].cell_contents
            except ValueError:
                raise KeyError(name) from None
        return self._enclosing[name] if name in self._enclosing else self._globals[name]

    def get(self, name: str, default: Any = None) -> Any:
        """Is asked at every launch, mostly for names that are absent, so it avoids raising for those."""
        if name in self._cells or name in self._enclosing:
            return super().get(name, default)
        return self._globals.get(name, default)

    def __iter__(self) -> Iterator[str]:
        return iter({**self._globals, **self._enclosing, **self._cells})

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _fixed_signatures(dispatcher: Any) -> tuple[str, ...]:
    """Numba compiles nothing more for a function that was given its signatures."""
    if getattr(dispatcher, "_can_compile", True):
        return ()

    def spelled(kind: Any) -> str:
        return f"{kind.dtype}[:]" if hasattr(kind, "ndim") else str(kind)

    signatures = dispatcher.nopython_signatures
    return tuple(f"{each.return_type}({', '.join(map(spelled, each.args))})" for each in signatures)


def read_function(
    python: object, track: Track, unsafe: bool, enclosing: Mapping[str, object]
) -> PythonFunction:
    """Reads a decorated function. Annotations are in no closure, so they need the `enclosing` locals."""
    is_adopted, signatures = hasattr(python, "py_func"), _fixed_signatures(python)
    python = getattr(python, "py_func", python)
    try:
        if not isinstance(python, types.FunctionType) or python.__name__ == "<lambda>":
            raise TypeError
        lines, first_line = inspect.getsourcelines(python)
    except (OSError, TypeError):
        raise CompileError(
            f"@pg.{track} needs a function whose source it can read, but is given {python!r}",
            hint=f"Write the kernel with def, in a file or in a %%{track} cell.",
        ) from None
    file_name = re.split(r"[/\\]", python.__code__.co_filename)[-1]
    source, (node, *_) = parse(file_name, "".join(lines), first_line)
    if not isinstance(node, ast.FunctionDef):
        raise CompileError("a kernel is a plain function", span_of(source, node), hint="Leave out `async`.")
    mentioned = {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}
    outer = _Surroundings(python, {name: thing for name, thing in enclosing.items() if name in mentioned})
    opt_out = span_of(source, next(filter(is_marker, node.decorator_list), node)) if unsafe else None
    return PythonFunction(node, Module(source, track, outer, unsafe=opt_out), is_adopted, signatures)
