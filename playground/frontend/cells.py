"""Reads a cell, or a decorated function, into the functions and constants that it defines."""

from __future__ import annotations

import ast
import inspect
import re
import types
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from playground.diagnostics import CompileError, KernelError, Source, Span
from playground.ir.program import Track
from playground.ir.signature import ArrayAnnotation, ConstAnnotation
from playground.ir.values import View

from .core import builtins, enums
from .core.builtins.numba_dialect import SHORT_NAMES
from .core.functions import BrokenFunction, Cell, Function, Module
from .core.items import ConstantArray, Foreign, Namespace
from .core.lookup import MISSING, Dependencies, to_host
from .core.specialise import compiling
from .core.text import is_rust, split_lines
from .python.expressions import Evaluator
from .python.marks import is_marker
from .python.parsing import parse, span_of


def read_cell(
    name: str, text: str, magic_line: int, track: Track, outer: Mapping[str, object], unsafe: bool
) -> Cell:
    """Reads the lines of `text` after `magic_line`, which counts from 1."""

    def module_of(source: Source) -> Module:
        flag = max(0, source.line(magic_line).find("--unsafe"))
        opt_out = Span(source, magic_line, flag, flag + len("--unsafe")) if unsafe else None
        return Module(source, track, outer, unsafe=opt_out)

    if is_rust(text):
        from .rust import cells, parsing

        source, items = parsing.parse(name, text, magic_line)
        return cells.read_items(module_of(source), items)
    source, statements = parse(name, text, skipped_lines=magic_line)
    module = module_of(source)
    notes = []
    host_names: set[str] = set()
    for statement in statements:
        match statement:
            case ast.FunctionDef():
                module.names[statement.name] = Function(statement, module)
            case ast.Import() | ast.ImportFrom():
                module.names.update(_imports(statement))
            case ast.Pass() | ast.Expr(value=ast.Constant()):
                pass
            case ast.If(test=test) if {"__name__", "'__main__'"} == set(ast.unparse(test).split(" == ")):
                notes.append(f"Skipped the __main__ block at line {statement.lineno}: host code is not run.")
                host_names.update(node.id for node in ast.walk(statement) if isinstance(node, ast.Name))
            case _:
                module.names.update(constants_in(module, statement))
                module.assignments.append(statement)
    match module.names.get("main"):
        case Function(node=main) if "main" in host_names and not main.decorator_list:
            notes.append(f"Skipped main at line {main.lineno}: host code is not run.")
            del module.names["main"]
    functions = tuple(item for item in module.names.values() if isinstance(item, Function))
    marked = tuple(function for function in functions if any(map(is_marker, function.node.decorator_list)))
    constants = {key: host for key, item in module.names.items() if (host := to_host(item)) is not MISSING}
    imported = {
        key
        for node in statements
        if isinstance(node, ast.Import | ast.ImportFrom)
        for key, _ in _imports(node)
    }
    return Cell(
        functions,
        marked or functions,
        {k: v for k, v in constants.items() if k not in imported},
        tuple(notes),
    )


def _imports(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Any]]:
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            dotted, name = f"{node.module}.{alias.name}", alias.asname or alias.name
        else:
            dotted = alias.name if alias.asname else alias.name.split(".")[0]
            name = alias.asname or dotted
        found = builtins.imported(dotted)
        if dotted in ("numba.*", "numba.types.*"):
            yield from SHORT_NAMES.items()
        if found is not None:
            yield name, replace(found, spelling=name) if isinstance(found, Namespace) else found
        elif name != "*":
            yield name, Foreign(dotted)


def constants_in(module: Module, statement: ast.stmt) -> dict[str, Any]:
    span = span_of(module.source, statement)
    refusal = CompileError(
        f"a %%{module.track} cell holds only functions, constants and imports, and this is host code",
        span,
        hint="Move it to the next cell.",
    )
    match statement:
        case ast.Assign(targets=targets, value=value):
            pass
        case ast.AnnAssign(target=only, value=ast.expr() as value):
            targets = [only]
        case ast.ClassDef() if enums.is_enum(statement):
            return {statement.name: _enum_in(module, statement)}
        case ast.ClassDef() | ast.AsyncFunctionDef():
            feature = "classes" if isinstance(statement, ast.ClassDef) else "coroutines"
            raise CompileError(f"kernels do not have {feature}", span, hint=refusal.hint)
        case _:
            raise refusal
    with compiling(module, span, Dependencies()) as compilation:
        try:
            item = Evaluator(compilation, module).evaluate(value)
        except KernelError as error:
            # Arithmetic on numbers was meant as a constant, and its own error says more.
            if any(
                isinstance(node, ast.Call | ast.Attribute | ast.Dict | ast.ListComp)
                for node in ast.walk(value)
            ):
                raise refusal from None
            raise CompileError(
                error.message,
                *error.labels,
                hint=f"{error.hint} If this is host code, move it to the next cell.".strip(),
            ) from None
    if (
        isinstance(item, View)
        and item.space == "constant"
        and (values := item.buffers[0].contents) is not None
    ):
        is_whole = [extent.constant for extent in item.shape] == list(
            values.shape
        ) and item.name.isidentifier()
        item = ConstantArray.of(values) if is_whole else item
    is_alias = item is None or isinstance(
        item, str | ArrayAnnotation | ConstAnnotation | Namespace | builtins.Builtin
    )
    if compilation.b.region or (to_host(item) is MISSING and not is_alias):
        raise refusal
    found = {}
    pending = [(target, item) for target in targets]
    for target, part in pending:
        if isinstance(target, ast.Name):
            found[target.id] = part
        elif isinstance(target, ast.Tuple) and isinstance(part, tuple) and len(part) == len(target.elts):
            pending.extend(zip(target.elts, part, strict=True))
        else:
            raise refusal
    return found


def _enum_in(module: Module, node: ast.ClassDef) -> enums.EnumClass:
    def members(statement: ast.stmt) -> dict[str, Any]:
        return {name: to_host(item) for name, item in constants_in(module, statement).items()}

    try:
        return enums.define(node, members)
    except (TypeError, ValueError) as error:
        raise CompileError(f"this enum cannot be made: {error}", span_of(module.source, node)) from None


def functions_in_failed_cell(text: str, cause: KernelError) -> list[BrokenFunction]:
    """Found by pattern, since the cell may not even parse."""
    if is_rust(text):
        found = re.findall(r"(?m)^[^/\n]*?\bfn\s+(\w+)([^{;]*)", text)
        return [BrokenFunction(name, cause, "->" in rest) for name, rest in found if name != "main"]
    pieces = re.split(r"(?m)^[^\S\n]*def\s+(\w+)", "\n".join(split_lines(text)))
    return [
        BrokenFunction(name, cause, bool(re.search(r"\breturn[^\S\n]+[^\s#]", body)))
        for name, body in zip(pieces[1::2], pieces[2::2], strict=True)
    ]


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


def read_function(python: object, track: Track, unsafe: bool, enclosing: Mapping[str, object]) -> Function:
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
    return Function(node, Module(source, track, outer, unsafe=opt_out), is_adopted, signatures)
