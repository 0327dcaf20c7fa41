"""Reads a decorated Python function, with the names of its closure and its module."""

from __future__ import annotations

import ast
import inspect
import re
import types
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from playground.diagnostics import CompileError
from playground.diagnostics.languages import TRITON
from playground.frontend.core import builtins
from playground.frontend.core.functions import Module
from playground.frontend.core.items import Namespace
from playground.frontend.core.lookup import MISSING, PEER_READERS, host_constant
from playground.ir.program import Track

from . import triton_api
from .functions import PythonFunction
from .marks import is_marker
from .parsing import parse, span_of
from .triton import TritonFunction

_HELPERS: dict[types.FunctionType, TritonFunction] = {}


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
    if (layers := _triton_layers(python)) and track == "tile":
        return _adopt_from_triton(layers, unsafe, enclosing)
    if layers:
        raise CompileError("a Triton kernel says what one tile does", hint="Adopt it with pg.tile.")
    is_adopted, signatures = hasattr(python, "py_func"), _fixed_signatures(python)
    node, module = _parsed(getattr(python, "py_func", python), track, unsafe, enclosing)
    return PythonFunction(node, module, is_adopted, signatures)


def _parsed(
    python: object, track: Track, unsafe: bool, enclosing: Mapping[str, object]
) -> tuple[ast.FunctionDef, Module]:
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
    return node, Module(source, track, outer, unsafe=opt_out)


# Real Triton's objects


def _is_of_triton(thing: object, *class_names: str) -> bool:
    kinds = type(thing).__mro__
    return any(kind.__name__ in class_names and kind.__module__.startswith("triton.") for kind in kinds)


def _triton_layers(thing: Any) -> list[Any]:
    """Triton's wrappers round a function, outermost first. Each holds the next as `fn`."""
    layers = []
    while _is_of_triton(thing, "KernelInterface", "JITCallable", "InterpretedFunction"):
        layers.append(thing)
        thing = thing.fn
    return layers


def _adopt_from_triton(layers: list[Any], unsafe: bool, enclosing: Mapping[str, object]) -> TritonFunction:
    *wrappers, marked = layers
    node, module = _parsed(marked.fn, "tile", unsafe, enclosing)
    module = replace(module, source=replace(module.source, language=TRITON))
    if unsafe:
        module = replace(module, unsafe=span_of(module.source, node))
    # The interpreter keeps the arguments of `jit` as they were given.
    plain = getattr(marked, "kwargs", vars(marked)).get("do_not_specialize")
    return TritonFunction(
        node,
        module,
        decorators=(*map(triton_api.from_triton, wrappers), triton_api.jit(do_not_specialize=plain)),
        is_constexpr=_is_of_triton(marked, "ConstexprFunction"),
    )


def _helper_from_triton(marked: Any) -> TritonFunction:
    """Each reading gives the same function, so that nothing is compiled again."""
    if marked.fn not in _HELPERS:
        _HELPERS[marked.fn] = _adopt_from_triton([marked], False, {})
    return _HELPERS[marked.fn]


def seen_of_triton(thing: Any) -> Any:
    """What kernels see of a function, a constexpr or a module of Triton's, or else MISSING."""
    if _is_of_triton(thing, "constexpr") or isinstance(thing, triton_api.constexpr):
        value = thing.value
        if (inner := seen_of_triton(value)) is not MISSING:
            return inner
        return value if isinstance(value, str | None) else host_constant(value)
    layers = _triton_layers(thing)
    function = layers[-1].fn if layers else thing
    if isinstance(function, type | types.FunctionType) and function.__module__.split(".")[0] == "triton":
        found = builtins.imported(f"{function.__module__}.{function.__name__}")
        # A private function that is written in Triton is read like any helper.
        if not (layers and isinstance(found, Namespace)):
            return found or MISSING
    return _helper_from_triton(layers[-1]) if layers else MISSING


PEER_READERS.append(seen_of_triton)
