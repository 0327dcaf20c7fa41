"""Reads a function's parameters, annotations and decorators."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from playground.diagnostics import CompileError, did_you_mean
from playground.frontend.core.builtins import Builtin
from playground.frontend.core.items import describe
from playground.frontend.core.lookup import MISSING, resolve, to_host
from playground.ir.signature import (
    NO_DEFAULT,
    Annotation,
    ArrayAnnotation,
    ConstAnnotation,
    Contract,
    Header,
    Parameter,
)
from playground.ir.types import DType, tf32

from .definitions import PythonDefinition
from .expressions import Evaluator
from .marks import is_marker
from .parsing import last_name, unquoted

# Hints for Python's type checkers, which pasted code carries. They are the same as no annotation.
_TYPE_HINTS = (
    "Any",
    "Optional",
    "Callable",
    "Tuple",
    "tuple",
    "str",
    "NDArray",
    "DeviceNDArray",
    "Tile",
    "Scalar",
    "TiledView",
    "tensor",
    "tensor_descriptor",
)
_TRACK_OF_ROLE = {"Partition": "tile", "Disjoint": "simt"}


def read_header(evaluator: Evaluator, function: PythonDefinition) -> Header:
    parameters = read_parameters(evaluator, function, partial(read_annotation, evaluator))
    contract = _read_contract(evaluator, function, [parameter.name for parameter in parameters])
    return Header(function.name, function.span, parameters, contract)


def read_parameters(
    evaluator: Evaluator, function: PythonDefinition, annotation_of: Callable[[ast.expr | None], Annotation]
) -> tuple[Parameter, ...]:
    arguments = function.node.args
    if variadic := arguments.vararg or arguments.kwarg:
        raise CompileError(
            "kernels do not have *args or **kwargs", evaluator.span(variadic), hint="Name each parameter."
        )
    positional = arguments.posonlyargs + arguments.args
    defaults = (
        [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults + arguments.kw_defaults
    )
    parameters: dict[str, Parameter] = {}
    for node, default in zip(positional + arguments.kwonlyargs, defaults, strict=True):
        if node.arg in parameters:
            raise CompileError(f"two parameters are called {node.arg}", evaluator.span(node))
        parameters[node.arg] = Parameter(
            node.arg,
            annotation_of(node.annotation),
            evaluator.span(node),
            NO_DEFAULT if default is None else evaluator.evaluate(default),
            keyword_only=node in arguments.kwonlyargs,
        )
    return tuple(parameters.values())


def read_annotation(evaluator: Evaluator, node: ast.expr | None) -> Annotation:
    if node is None:
        return None
    span = evaluator.span(node)
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        node = unquoted(node, node.value)
    if isinstance(node, ast.Attribute) and ast.unparse(node) == "torch.Tensor":
        return ArrayAnnotation(None)
    if last_name(node.value if isinstance(node, ast.Subscript) else node) in _TYPE_HINTS:
        return None
    item = evaluator.evaluate(node)
    is_python_type = isinstance(item, Builtin) and item.name in ("int", "float")
    if (is_python_type or isinstance(item, DType)) and not evaluator.b.semantics.converts_by_annotation:
        return None
    if is_python_type:
        return int if item.name == "int" else float
    if not (item is None or isinstance(item, ArrayAnnotation | ConstAnnotation | DType)):
        raise CompileError(
            f"{describe(item)} is not an annotation",
            span,
            hint="Use Tensor, Partition, Disjoint or Mut for an array, a dtype for a scalar, or Const.",
        )
    if (item.dtype if isinstance(item, ArrayAnnotation) else item) is tf32:
        raise CompileError(
            "only an operand of mma can be tf32",
            span,
            hint="Declare it as f32, and convert with astype(t, tf32).",
        )
    track = evaluator.compilation.track
    if isinstance(item, ArrayAnnotation) and _TRACK_OF_ROLE.get(str(item.role), track) != track:
        right = "Partition" if track == "tile" else "Disjoint"
        raise CompileError(
            f"{item.role} belongs to %%{_TRACK_OF_ROLE[str(item.role)]} "
            f"kernels, but this is a %%{track} kernel",
            span,
            hint=f"Here an owned output is a {right}.",
        )
    return item


def _read_contract(
    evaluator: Evaluator, function: PythonDefinition, parameters: list[str]
) -> Contract | None:
    found = None
    for decorator in function.node.decorator_list:
        if is_marker(decorator):
            continue
        span, item = evaluator.span(decorator), evaluator.evaluate(decorator)
        if not isinstance(item, Contract):
            raise CompileError(
                "this decorator means nothing to a kernel", span, hint="Only @contract(...) does."
            )
        if found is not None:
            raise CompileError(f"{function.name} has two contracts", span, hint="Merge them into one.")
        if item.block is not None and evaluator.compilation.track == "tile":
            raise CompileError(
                "the compiler chooses the block of a tile kernel",
                span,
                hint="To set it, use k.options(warps=...).",
            )
        found = replace(item, constants=_requirement_constants(evaluator, item, parameters))
    return found


_REQUIREMENT_SYNTAX = (
    *(ast.Expression, ast.Load, ast.Name, ast.Constant, ast.Tuple),
    *(ast.Attribute, ast.Subscript, ast.Slice, ast.Call),
    *(ast.BoolOp, ast.boolop, ast.Compare, ast.cmpop, ast.UnaryOp, ast.unaryop, ast.BinOp),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.BitAnd, ast.BitOr),
)
_REQUIREMENT_ATTRIBUTES = ("size", "shape", "ndim")
_REQUIREMENT_FUNCTIONS = ("len", "min", "max", "abs")


def _requirement_constants(evaluator: Evaluator, contract: Contract, parameters: list[str]) -> dict[str, Any]:
    """Checks the text of each requirement, and looks up the constants that it mentions."""
    constants = {}
    usage = 'A requirement compares sizes and scalars, as in "a.size == b.size and n <= a.shape[0]".'
    for text in contract.requires:
        try:
            nodes = list(ast.walk(ast.parse(text.strip(), mode="eval")))
        except (SyntaxError, ValueError, RecursionError):
            raise CompileError(
                f"the requirement {text!r} is not an expression", contract.span, hint=usage
            ) from None
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        for node in nodes:
            if (
                not isinstance(node, _REQUIREMENT_SYNTAX)
                or (isinstance(node, ast.Attribute) and node.attr not in _REQUIREMENT_ATTRIBUTES)
                or (isinstance(node, ast.Constant) and not isinstance(node.value, int | float))
                or (node in called and ast.unparse(node) not in _REQUIREMENT_FUNCTIONS)
            ):
                raise CompileError(
                    f"the requirement {text!r} goes beyond arithmetic", contract.span, hint=usage
                )
            if isinstance(node, ast.Name) and node not in called and node.id not in parameters:
                item = resolve(evaluator.module, node.id, evaluator.compilation.dependencies, called=False)
                constants[node.id] = to_host(item)
                if constants[node.id] is MISSING:
                    raise CompileError(
                        f"the requirement {text!r} mentions {node.id}, which is "
                        "neither a parameter nor a constant",
                        contract.span,
                        hint=did_you_mean(node.id, parameters),
                    )
    return constants
