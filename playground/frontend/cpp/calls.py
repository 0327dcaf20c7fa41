"""Builds a call of a C++ device function from a kernel in Python or in Rust.

The function is read and inlined. One that has a twin, or that the reader lacks, is left to NVRTC.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from playground.diagnostics import CompileError, Label
from playground.frontend.core import pointers, predication
from playground.frontend.core.builtins.table import is_number, unknown_in
from playground.frontend.core.compilation import Compilation
from playground.frontend.core.items import Unknown, describe
from playground.ir import ops
from playground.ir.cpp import CPP_NAMES, Callee, Twin
from playground.ir.promotion import common_type
from playground.ir.types import DType, Type
from playground.ir.values import Value, View

from . import nodes, reading
from .cells import CppCell
from .errors import Unsupported
from .functions import CppDefinition, dtype_of, element_dtype
from .mistakes import UnreadError
from .nodes import DeclaredParameter, Definition


class DeviceFunction(CppDefinition):
    """All the overloads of one name."""

    def __init__(self, cell: CppCell, overloads: Sequence[Definition]) -> None:
        super().__init__(cell, overloads[0])
        self.overloads = [CppDefinition(cell, each) for each in overloads]
        self.twin = Twin(self.name)

    def inline(self, compilation: Compilation, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if unknown_in((*arguments, *keywords.values())):
            return Unknown()
        fitting, refusals = [], []
        for overload in self.overloads:
            try:
                fitting.append(_Call(compilation, overload, arguments, keywords))
            except CompileError as refusal:
                refusals.append(refusal)
        if not fitting:
            raise refusals[0]
        call = min(fitting, key=_Call.cost)
        # Read like a name of the notebook, so that giving a twin later builds the caller again.
        if compilation.dependencies.read(vars(self.twin), "is_given"):
            return call.left_to_nvrtc(self.twin)
        try:
            return call.inlined()
        except (Unsupported, predication.NotElementwiseError) as lack:
            if isinstance(lack, UnreadError) and call.callee.is_instance and not lack.is_known_gap:
                raise lack.refusal from None
            self.twin.cause = Label(lack.labels[0].span, lack.message)
            return call.left_to_nvrtc(self.twin)


class _Call:
    def __init__(
        self,
        compilation: Compilation,
        overload: CppDefinition,
        arguments: Sequence[Any],
        keywords: dict[str, Any],
    ) -> None:
        self.compilation, self.b, self.callee = compilation, compilation.b, overload
        items = self._bound(arguments, keywords)
        if overload.is_template:
            pairs = list(zip(overload.parameters.values(), items, strict=False))
            template = {name: keywords.get(name, _deduced(name, pairs)) for name in overload.generics}
            self.callee = overload.instance(template, self.b.span)
        parameters = self.callee.parameters.items()
        self.given = [(name, each, item) for (name, each), item in zip(parameters, items, strict=False)]
        self.dtypes = [self._dtype(*each) for each in self.given]
        result = self.callee.function.result
        if not all(isinstance(leaf.type, nodes.Scalar) for leaf in result.leaves):
            raise self._cannot_handle(f"returns {result.spelling}")

    def _error(self, problem: str, hint: str = "", at: DeclaredParameter | None = None) -> CompileError:
        defined = Label(self.callee.cell.span(at.at) if at else self.callee.span, "defined here")
        return CompileError(f"{self.callee.name}() {problem}", self.b.span, defined, hint=hint)

    def _cannot_handle(self, problem: str, at: DeclaredParameter | None = None) -> CompileError:
        hint = "Call it through a C++ function that takes numbers and pointers, and returns a number."
        return self._error(f"{problem}, which a kernel cannot handle", hint, at)

    def _bound(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
        """Defaults are filled in only at the end."""
        callee = self.callee
        rest = list(callee.parameters.items())[len(arguments) :]
        by_name = [name for name, _ in rest if name in keywords]
        if (
            len(arguments) > len(callee.parameters)
            or any(not each.has_default or name in by_name for name, each in rest[len(by_name) :])
            or keywords.keys() - {*by_name, *callee.generics}
        ):
            raise self._error(
                "does not take these arguments", f"The call is {callee.name}({callee.parameter_text})."
            )
        return [*arguments, *(keywords[name] for name in by_name)]

    def _dtype(self, name: str, parameter: DeclaredParameter, item: Any) -> DType:
        """Of the number or of the array's elements. Raises if the argument does not suit."""
        type_ = parameter.type
        if isinstance(type_, nodes.PointerType) and not type_.is_reference:
            if dtype := element_dtype(type_.pointee):
                if not isinstance(item, View) or item.dtype is not dtype:
                    raise self._error(
                        f"needs an array of {dtype} for `{name}`, but this is {describe(item)}", at=parameter
                    )
                if item.strides and item.strides[-1].constant != 1:
                    raise self._error(
                        f"needs a pointer for `{name}`, but {item.name} is not contiguous",
                        "Pass a copy.",
                        parameter,
                    )
                return dtype
        elif dtype := dtype_of(
            type_.pointee if isinstance(type_, nodes.PointerType) and parameter.is_const else type_
        ):
            if not is_number(item):
                raise self._error(f"needs a number for `{name}`, but this is {describe(item)}")
            return dtype
        raise self._cannot_handle(f"takes {type_.spelling if type_ else parameter.spelling}", parameter)

    def cost(self) -> tuple[int, ...]:
        """As in C++, an exact match beats a conversion, and a plain function beats a template."""
        given = [
            item.dtype if isinstance(item, View) else common_type([item]).dtype for _, _, item in self.given
        ]
        pairs = list(zip(given, self.dtypes, strict=True))
        return (
            sum(have.kind != need.kind for have, need in pairs),
            sum(have.bits > need.bits for have, need in pairs),
            sum(need.bits - have.bits + (have is not need) for have, need in pairs),
            self.callee.is_instance,
        )

    def _arguments(self) -> list[Any]:
        if self.b.stage == "tile" and not self.callee.function.result.leaves:
            raise self._error("returns nothing, so it can do nothing for a tile")
        return [
            item if isinstance(item, View) else self.b.cast(item, dtype)
            for (_, _, item), dtype in zip(self.given, self.dtypes, strict=True)
        ]

    def inlined(self) -> Any:
        """Nothing is left in the kernel if this raises."""
        b, callee, declared = self.b, self.callee, len(self.b.declared)
        callee.require_readable()
        try:
            with b.inside([]) as region, b.opted_out(callee.module.unsafe):
                given = [
                    pointers.flattened(b, each) if isinstance(each, View) else each
                    for each in self._arguments()
                ]
                if b.stage == "tile":
                    results: Sequence[Value] = predication.for_each_element(b, given, self._for_one_thread)
                else:
                    results = self._for_one_thread(given)
        except CompileError:
            del b.declared[declared:]
            raise
        b.region.extend(region)
        return results[0] if dtype_of(callee.function.result) else tuple(results) or None

    def _for_one_thread(self, given: list[Any]) -> Sequence[Value]:
        callee = self.callee
        for parameter in list(callee.parameters.values())[len(given) :]:
            type_ = parameter.type
            dtype = dtype_of(
                type_.pointee if isinstance(type_, nodes.PointerType) and type_.is_reference else type_
            )
            if parameter.default is None or not (dtype or parameter.is_pointer):
                raise Unsupported("the playground cannot read this default", callee.cell.span(parameter.at))
            given = [*given, self.b.cast(parameter.default, dtype) if dtype else None]
        sources, variables = callee.cell.sources, callee.variables(self.b)
        result = reading.call_function(self.compilation, callee.function, sources, given, variables)
        return result if isinstance(result, tuple) else (result,)

    def left_to_nvrtc(self, twin: Twin) -> Value | None:
        b, callee, result = self.b, self.callee, self.callee.function.result
        if result.leaves and not dtype_of(result):
            raise self._cannot_handle(f"returns {result.spelling}")
        callee.variables(b)
        given, types = self._arguments(), []
        for (name, parameter, item), dtype in zip(self.given, self.dtypes, strict=True):
            assert parameter.type is not None
            own = getattr(parameter.type, "pointee", parameter.type)
            # Two types may have one dtype. Behind a name such as int64_t, NVRTC may have the other.
            spelling = (
                own.spelling if {"long", "char"} & set(parameter.spelling.split()) else CPP_NAMES[dtype]
            )
            if isinstance(item, View):
                self._require_plain_input(name, parameter, item)
            types.append(f"const {spelling}*" if isinstance(item, View) else spelling)
        shape, operands = b.broadcast_together([each for each in given if isinstance(each, Value)])
        value = Value(Type(returned, shape)) if (returned := dtype_of(result)) else None
        b.emit(
            ops.CallCpp,
            value,
            Callee(callee.name, callee.cell.unit, callee.spelling, tuple(types), twin, callee.twin_constants),
            tuple(operands),
            tuple(each for each in given if isinstance(each, View)),
        )
        return value

    def _require_plain_input(self, name: str, parameter: DeclaredParameter, item: View) -> None:
        """The proof cannot see what such a call reads, so nobody may write it."""
        if not parameter.is_const or not dtype_of(getattr(parameter.type, "pointee", None)):
            raise self._cannot_handle(f"is left to NVRTC, and takes {parameter.spelling}", parameter)
        wanted = f"needs a 1-D Tensor of {item.dtype} for `{name}`"
        if item.rank != 1:
            raise self._error(f"{wanted}, but this is {describe(item)}", at=parameter)
        if [buffer.role for buffer in item.buffers] != ["Tensor"]:
            raise self._error(f"{wanted}, but {item.name} is not declared as one", at=parameter)


def _deduced(name: str, given: Sequence[tuple[DeclaredParameter, Any]]) -> DType | None:
    alike = [
        item for each, item in given if each.deduces == name and (is_number(item) or isinstance(item, View))
    ]
    arrays = [item for item in alike if isinstance(item, View)]
    return arrays[0].dtype if arrays else common_type(alike).dtype if alike else None
