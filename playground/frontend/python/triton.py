"""A function that is marked `@triton.jit`: its decorators and its parameters. Its body is any other's."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

from playground.diagnostics import CompileError
from playground.frontend.core.builder import Builder
from playground.frontend.core.builtins.triton.dtypes import LONG_NAMES, SHORT_NAMES
from playground.frontend.core.builtins.triton.names import LANGUAGE
from playground.frontend.core.compilation import Compilation, NeedsArgumentsError
from playground.frontend.core.control import Diverged
from playground.frontend.core.functions import Module
from playground.frontend.core.items import Unknown
from playground.frontend.core.semantics import Semantics
from playground.frontend.core.triton import CONSTEXPR_FUNCTION, TRITON
from playground.ir.signature import Annotation, ArrayAnnotation, ConstAnnotation, Header, Parameter
from playground.ir.types import DTYPES, Shape, f32, i32

from .expressions import Evaluator
from .functions import PythonFunction
from .header import read_parameters
from .host_code import HostNames
from .parsing import imports_in, last_name, span_of
from .statements import Body
from .triton_api import Decorator, Jit

# An integer that this divides lets an access be 16 bytes wide.
_USUAL_DIVISOR = 16
# With `offsets % n`, a whole tile lies between two multiples of `n` if its length divides `n`.
_DIVISOR_OF_A_MODULUS = 256

_DTYPES = {
    **{name: dtype for dtype in DTYPES for name in (dtype.name, LONG_NAMES[dtype], SHORT_NAMES[dtype])},
    "int": i32,
    "float": f32,
}


class Bundle(NamedTuple):
    """The form of an argument that is passed in parts: a tuple, or a tensor descriptor of the host."""

    # None stands for a part that is one argument.
    members: tuple[Bundle | None, ...]
    # The class of a named tuple.
    kind: Any = None
    # Of a descriptor, whose members are its array, its shape and its strides.
    block_shape: Shape | None = None
    padding: str = "zero"

    def part_names(self, name: str) -> Iterator[str]:
        if self.block_shape is not None:
            axes = range(len(self.block_shape))
            yield from (name, *(f"{name}__{what}{axis}" for what in ("shape", "stride") for axis in axes))
            return
        for position, member in enumerate(self.members):
            inner = f"{name}__{position}"
            yield from member.part_names(inner) if member else [inner]

    def assembled(self, b: Builder, parts: Iterator[Any]) -> Any:
        if self.block_shape is not None:
            base, shape, strides = (
                next(parts),
                *(tuple(islice(parts, len(self.block_shape))) for _ in range(2)),
            )
            return LANGUAGE["make_tensor_descriptor"].call(
                b, [base, shape, strides, self.block_shape, self.padding], {}
            )
        items = [member.assembled(b, parts) if member else next(parts) for member in self.members]
        return self.kind(*items) if self.kind else tuple(items)


@dataclass(eq=False)
class TritonFunction(PythonFunction):
    # Outermost first.
    decorators: tuple[Decorator, ...] = ()
    is_constexpr: bool = False
    # The arguments that a launch passes in parts, by their parameters.
    bundles: dict[str, Bundle] = field(default_factory=dict)

    def semantics(self, caller: Semantics) -> Semantics:
        return CONSTEXPR_FUNCTION if self.is_constexpr else TRITON

    def header(self, compilation: Compilation) -> Header:
        written = read_parameters(Evaluator(compilation, self.module), self, _annotation)
        plain = {each for jit in self.decorators if isinstance(jit, Jit) for each in jit.do_not_specialize}
        moduli = {
            last_name(node.right)
            for node in ast.walk(self.node)
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod)
        }
        parameters: list[Parameter] = []
        for position, each in enumerate(written):
            divisor = _DIVISOR_OF_A_MODULUS if each.name in moduli else _USUAL_DIVISOR
            whole = replace(
                each, takes_pointer=True, largest_divisor=0 if plain & {position, each.name} else divisor
            )
            if isinstance(each.annotation, ConstAnnotation):
                parameters.append(replace(each, spelling="tl.constexpr"))
            elif bundle := self.bundles.get(each.name):
                parameters += [
                    replace(whole, name=name, annotation=None) for name in bundle.part_names(each.name)
                ]
            else:
                parameters.append(whole)
        if self.bundles:
            # Such a launch names every argument.
            parameters = [replace(each, keyword_only=True) for each in parameters]
        return Header(self.name, self.span, tuple(parameters), None)

    def check(self, compilation: Compilation) -> None:
        """Any argument may turn out to be a constant, such as None or 1."""
        with suppress(NeedsArgumentsError):
            self.build(
                compilation, {each.name: Unknown(True) for each in self.header(compilation).parameters}
            )

    def build(self, compilation: Compilation, arguments: dict[str, Any]) -> None:
        body = Body(compilation, self, None)
        body.names = dict(arguments)
        for name, bundle in self.bundles.items():
            parts = [body.names.pop(part) for part in bundle.part_names(name)]
            body.names[name] = bundle.assembled(compilation.b, iter(parts))
        with suppress(Diverged):
            body.build()

    def header_as_helper(self, outside: Evaluator) -> Header:
        """Triton ignores a helper's annotations."""
        return Header(self.name, self.span, read_parameters(outside, self, lambda _: None), None)

    def result_annotation(self, outside: Evaluator) -> Annotation:
        return None


def _annotation(node: ast.expr | None) -> Annotation:
    """As in Triton, it is read as text, and any that it does not know is ignored."""
    text = "" if node is None else ast.unparse(node).strip("'")
    if "constexpr" in text:
        return ConstAnnotation()
    dtype = _DTYPES.get(text.rpartition(".")[2].strip("*)"))
    return ArrayAnnotation(None, dtype) if dtype and ("*" in text or "pointer_type" in text) else dtype


class Marks:
    """Tells Triton's decorators from the others, by the cell's imports."""

    def __init__(self, statements: Sequence[ast.stmt]) -> None:
        self._imports = {"triton": "triton", "tl": "triton.language"} | imports_in(statements)

    def _name(self, decorator: ast.expr) -> str:
        """Its last name, if it is Triton's."""
        first, *rest = ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator).split(
            "."
        )
        parts = [*self._imports.get(first, "").split("."), *rest]
        return parts[-1] if parts[0] == "triton" else ""

    def of(self, statement: ast.stmt) -> list[str]:
        decorators = statement.decorator_list if isinstance(statement, ast.FunctionDef) else []
        return list(filter(None, map(self._name, decorators)))

    def decorators(self, functions: Sequence[ast.stmt]) -> list[ast.expr]:
        """Those that take arguments."""
        written = [
            each for node in functions if isinstance(node, ast.FunctionDef) for each in node.decorator_list
        ]
        return [each for each in written if isinstance(each, ast.Call) and self._name(each)]


def read_function(node: ast.FunctionDef, module: Module, marks: Marks, host: HostNames) -> TritonFunction:
    names, span = marks.of(node), span_of(module.source, node.decorator_list[-1])
    if module.track != "tile":
        raise CompileError(
            "a Triton kernel says what one tile does", span, hint="Start the cell with %%tile."
        )
    is_in_order = names[-1] in ("jit", "constexpr_function") and set(names[:-1]) <= {"autotune", "heuristics"}
    if not is_in_order or len(names) < len(node.decorator_list):
        raise CompileError(
            "@triton.jit must be just above the def, with only autotune and heuristics above it",
            span,
        )
    decorators = tuple(map(host.value_of, marks.decorators([node])))
    return TritonFunction(node, module, decorators=decorators, is_constexpr=names[-1] != "jit")
