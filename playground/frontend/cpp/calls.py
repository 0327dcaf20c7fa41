"""Builds a kernel's call of a C++ device function."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from playground.diagnostics import CompileError, Label
from playground.frontend.core.builtins.table import Builtin, as_dtype, constant_integer, is_number
from playground.frontend.core.items import describe
from playground.ir import ops
from playground.ir.builder import IRBuilder
from playground.ir.cpp import CPP_NAMES, Callee, Twin, Unit, spelled
from playground.ir.promotion import common_type
from playground.ir.types import DType, Type
from playground.ir.values import Value, View

from .outline import CppDefinition, CppParameter
from .types import CppType


def builtin_for(unit: Unit, overloads: Sequence[CppDefinition], twin: Twin) -> Builtin:
    def call(b: IRBuilder, /, *arguments: Any, **keywords: Any) -> Value | None:
        fitting, refusals = [], []
        for definition in overloads:
            try:
                fitting.append(_CppCall(b, definition, arguments, keywords))
            except CompileError as refusal:
                refusals.append(refusal)
        if not fitting:
            raise refusals[0]
        return min(fitting, key=_CppCall.cost).emit(unit, twin)

    return Builtin(twin.name, call)


class _CppCall:
    def __init__(
        self, b: IRBuilder, definition: CppDefinition, arguments: Sequence[Any], keywords: dict[str, Any]
    ) -> None:
        self.b, self.definition = b, definition
        self.given = self._bound(arguments, keywords)
        self.template = {p.name: self._template_argument(p, keywords) for p in definition.template}
        self.types = [self._resolved(parameter.type, parameter) for parameter in self.given]
        for (parameter, item), (_, dtype) in zip(self.given.items(), self.types, strict=True):
            if parameter.type.pointers:
                self._require_plain_input(parameter, item, dtype)
        self.result = None if str(definition.result) == "void" else self._resolved(definition.result, None)

    def _error(self, problem: str, hint: str = "", at: CppParameter | None = None) -> CompileError:
        defined = Label((at or self.definition).span, "defined here")
        return CompileError(f"{self.definition.name}() {problem}", self.b.span, defined, hint=hint)

    def _bound(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> dict[CppParameter, Any]:
        """C++ fills in the defaults, which it can do only at the end."""
        parameters = self.definition.parameters
        by_name = [p for p in parameters[len(arguments) :] if p.name in keywords]
        items = [*arguments, *(keywords[p.name] for p in by_name)]
        if (
            len(items) > len(parameters)
            or any(p.default is None or p in by_name for p in parameters[len(items) :])
            or keywords.keys() - {p.name for p in (*by_name, *self.definition.template)}
        ):
            usage = ", ".join(f"{p.type} {p.name}" for p in parameters)
            raise self._error(
                "does not take these arguments", f"The call is {self.definition.name}({usage})."
            )
        for parameter, item in zip(parameters, items, strict=False):
            if parameter.type.is_value and not is_number(item):
                raise self._error(f"needs a number for `{parameter.name}`, but this is {describe(item)}")
        return dict(zip(parameters, items, strict=False))

    def _template_argument(self, parameter: CppParameter, keywords: dict[str, Any]) -> object:
        name, found = parameter.name, None
        if name in keywords:
            given = keywords[name]
            found = as_dtype(given) if parameter.is_type else constant_integer(given)
        elif alike := [item for p, item in self.given.items() if p.type.name == name and _has_dtype(item)]:
            arrays = [item for item in alike if isinstance(item, View)]
            return arrays[0].dtype if arrays else common_type(alike).dtype
        elif parameter.default is not None:
            return parameter.default_type or parameter.default
        if found is None or (isinstance(found, DType) and found not in CPP_NAMES):
            kind, example = ("a dtype", "f32") if parameter.is_type else ("a constant integer", "32")
            raise self._error(
                f"needs {kind} for `{name}`", f"Pass it by name, as in {name}={example}.", parameter
            )
        return found

    def _resolved(self, kind: CppType, parameter: CppParameter | None) -> tuple[str, DType]:
        if isinstance(dtype := self.template.get(kind.name), DType):
            kind = replace(kind, name=CPP_NAMES[dtype])
        is_input = parameter and (kind.is_const, kind.pointers, kind.width) == (True, 1, 1)
        if not (kind.is_value or is_input) or kind.dtype is None:
            raise self._error(
                f"{'takes' if parameter else 'returns'} {kind}, which a kernel cannot handle",
                "Call it through a C++ function that takes numbers and const pointers, and returns a number.",
                parameter,
            )
        name = kind.name if kind.name.split()[-1] in ("long", "char") else CPP_NAMES[kind.dtype]
        return f"const {name}*" if is_input else name, kind.dtype

    def _require_plain_input(self, parameter: CppParameter, item: Any, dtype: DType) -> None:
        """The proof cannot see what C++ reads, so nobody may write it."""
        wanted = f"needs a 1-D Tensor of {dtype} for `{parameter.name}`"
        if not isinstance(item, View) or item.dtype is not dtype or item.rank != 1:
            raise self._error(f"{wanted}, but this is {describe(item)}", at=parameter)
        if [buffer.role for buffer in item.buffers] != ["Tensor"]:
            raise self._error(f"{wanted}, but {item.name} is not declared as one", at=parameter)
        if item.strides[0].constant != 1:
            raise self._error(f"{wanted}, but {item.name} is not contiguous", "Pass a copy.", parameter)

    def cost(self) -> tuple[int, ...]:
        """As in C++, an exact match beats a conversion, and a plain function beats a template."""
        dtypes = [
            each.dtype if isinstance(each, View) else common_type([each]).dtype
            for each in self.given.values()
        ]
        pairs = [(have, need) for have, (_, need) in zip(dtypes, self.types, strict=True)]
        return (
            sum(have.kind != need.kind for have, need in pairs),
            sum(have.bits > need.bits for have, need in pairs),
            sum(need.bits - have.bits + (have is not need) for have, need in pairs),
            len(self.template),
        )

    def emit(self, unit: Unit, twin: Twin) -> Value | None:
        b, definition = self.b, self.definition
        if self.result is None and b.stage == "tile":
            raise self._error("returns nothing, so it can do nothing for a tile")
        pairs = zip(self.given.values(), self.types, strict=True)
        shape, operands = b.broadcast_together(
            [b.cast(item, dtype) for item, (_, dtype) in pairs if is_number(item)]
        )
        arrays = tuple(item for item in self.given.values() if isinstance(item, View))
        inferred = {parameter.type.name for parameter in self.given}
        callee = Callee(
            definition.name,
            unit,
            definition.scope + instance_name(definition, self.template),
            tuple(name for name, _ in self.types),
            twin,
            {name: for_python(item) for name, item in self.template.items() if name not in inferred},
        )
        result = Value(Type(self.result[1], shape)) if self.result else None
        b.emit(ops.CallCpp, result, callee, tuple(operands), arrays)
        return result


def _has_dtype(item: object) -> bool:
    return is_number(item) or isinstance(item, View)


def instance_name(definition: CppDefinition, arguments: dict[str, object]) -> str:
    listed = ", ".join(map(spelled, arguments.values()))
    return f"{definition.name}<{listed}>" if arguments else definition.name


def for_python(argument: object) -> object:
    if isinstance(argument, str):
        with suppress(ValueError):
            return argument == "true" if argument in ("true", "false") else int(argument.rstrip("uUlL"), 0)
    return argument.numpy.type if isinstance(argument, DType) else argument
