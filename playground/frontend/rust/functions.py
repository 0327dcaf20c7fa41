"""A Rust function as the rest of the compiler sees it: launched as a kernel, or called from Python."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from keyword import iskeyword
from typing import Any

from playground.diagnostics import CompileError, KernelError, OwnershipError, count_of
from playground.frontend.core import allocation
from playground.frontend.core.builtins.table import unknown_in
from playground.frontend.core.compilation import Compilation
from playground.frontend.core.control import Diverged
from playground.frontend.core.functions import AnyFunction
from playground.frontend.core.items import Unknown
from playground.frontend.core.lookup import MISSING, Dependencies
from playground.frontend.core.semantics import PLAIN, Semantics
from playground.frontend.core.specialise import compiling
from playground.ir.signature import (
    NO_DEFAULT,
    Annotation,
    ArrayFacts,
    ConstAnnotation,
    Header,
    Parameter,
    Tie,
)
from playground.ir.types import DType

from . import syntax
from .arguments import Call, given
from .calls import for_python, inline, learn, promoting, typed_arguments
from .checking import check_function
from .constants import constant_item
from .frame import Frame, until_settled
from .host_code import device_lines
from .parameters import (
    Lent,
    annotation_of,
    array_parameter,
    default_lengths,
    from_python,
    is_aggregate,
    made_up,
    require_generic,
    sample_of,
    ties_of,
)
from .paths import Bound, frame_for, known_now, resolve_type
from .patterns import bind
from .places import type_of
from .scalars import from_host
from .scopes import Crate, Definition, Scope
from .types import Unbound
from .values import UNIT


class RustFunction(AnyFunction):
    def __init__(self, definition: Definition) -> None:
        node = definition.node
        assert isinstance(node, syntax.Function)
        self.definition, self.node = definition, node
        self.name, self.span, self.doc = node.name, node.span, node.doc
        self.module = definition.scope.crate.module
        self.returns_value = node.result is not None and node.result.span.text not in ("()", "!")
        names = [
            parameter.pattern.name if isinstance(parameter.pattern, syntax.Binding) else f"argument_{at}"
            for at, parameter in enumerate(node.parameters)
        ]
        # Rust may call a parameter `lambda`, and Python may not.
        self._names = [f"{name}_" if iskeyword(name) else name for name in names]

    @property
    def parameter_text(self) -> str:
        return ", ".join(parameter.span.text for parameter in self.node.parameters)

    def semantics(self, caller: Semantics) -> Semantics:
        return PLAIN

    def _frame(self, compilation: Compilation, generics: Mapping[str, Any]) -> Frame:
        found = ((each.name, generics.get(each.name)) for each in self.node.generics)
        known = {name: value for name, value in found if value is not None}
        return frame_for(Frame(compilation, self.definition.scope), Bound(self.definition, known))

    # As a kernel

    def header(self, compilation: Compilation) -> Header:
        frame = self._frame(compilation, {})
        ties: dict[str, list[Tie]] = defaultdict(list)
        parameters, defaults = [], dict[str, object]()
        for name, node in zip(self._names, self.node.parameters, strict=True):
            with frame.b.at(node.span):
                kind = resolve_type(frame, node.type)
                annotation: Annotation = kind if isinstance(kind, DType) else None
                if isinstance(kind, Unbound):
                    ties[kind.name].append(Tie(name, "dtype"))
                elif is_aggregate(frame, kind):
                    annotation = ConstAnnotation()
                elif annotation is None and kind is not None:
                    array = array_parameter(frame, kind)
                    annotation = annotation_of(frame, array, node.type.span.text if node.type else "")
                    defaults |= array.defaults
                    for generic, tie in ties_of(name, array):
                        ties[generic].insert(sum(each.fact != "dtype" for each in ties[generic]), tie)
            parameters.append(Parameter(name, annotation, node.span))
        default_lengths(parameters)
        for each in self.node.generics:
            default = defaults.get(each.name, NO_DEFAULT)
            default = default if each.default is None else resolve_type(frame, each.default)
            kind = frame.generic_types.get(each.name)
            constant = ConstAnnotation(int if isinstance(kind, DType) and kind.is_integer else None)
            example = "np.float32" if kind is None else repr(sample_of(kind))
            parameters.append(
                Parameter(each.name, constant, each.span, default, True, tuple(ties[each.name]), example)
            )
        for at, parameter in enumerate(parameters):
            if parameter.name in (other.name for other in parameters[:at]):
                raise CompileError(f"two parameters are called {parameter.name}", parameter.span)
        return Header(
            self.name, self.span, tuple(parameters), frame.dialect.contract(frame, self.node, self._names)
        )

    def build(self, compilation: Compilation, arguments: dict[str, Any]) -> None:
        frame, node = self._frame(compilation, arguments), self.node
        for each in node.generics:
            with frame.b.at(each.span):
                if each.type is None and isinstance(name := arguments[each.name], str):
                    frame.generics[each.name] = resolve_type(frame, syntax.Path((name,), span=each.span))
                require_generic(frame, each, frame.generics[each.name])

        def body() -> None:
            with frame.scoped():
                for name, parameter in zip(self._names, node.parameters, strict=True):
                    with frame.b.at(parameter.span):
                        kind = resolve_type(frame, parameter.type)
                        bind(frame, parameter.pattern, from_python(frame, parameter, arguments[name], kind))
                frame.dialect.enter(frame, node)
                if frame.evaluate(node.body or node) != UNIT:
                    last = (node.body and node.body.tail) or node
                    raise frame.certain_error(
                        "a kernel returns nothing", "End this line with a semicolon.", last
                    )

        with (
            promoting(frame.b, False),
            frame.b.opted_out(self.module.unsafe),
            frame.b.opted_out(node.unsafe),
            suppress(Diverged),
        ):
            until_settled(frame, body)
        _check_reached(frame, self.definition)

    def check(self, compilation: Compilation) -> None:
        """Builds it for made-up arguments. If those had to be guessed, only some errors count."""
        frame = self._frame(compilation, {})
        for part in syntax.walk(self.node):
            if isinstance(part, syntax.Unsupported) and not part.feature.startswith("arguments"):
                raise frame.lacks(part.feature, part.hint, at=part)
        is_marked = frame.dialect.is_kernel(self.node)
        if is_marked and self.returns_value:
            raise CompileError("a kernel returns nothing", self.span, hint="Write its results to an array.")
        if is_marked:
            self.header(compilation)
        generics = {each.name: sample_of(frame.generic_types.get(each.name)) for each in self.node.generics}
        try:
            arguments = dict(self._samples(self._frame(compilation, generics)))
            is_helper = self.returns_value or any(isinstance(item, Lent) for item in arguments.values())
            if len(arguments) == len(self._names) and is_helper:
                self.inline(compilation, list(arguments.values()), generics)
            elif len(arguments) == len(self._names):
                self.build(compilation, arguments | generics)
        except KernelError as error:
            breaks_a_rule = (
                isinstance(error, OwnershipError) and error not in frame.session.depends_on_generics
            )
            if not generics or error in frame.session.certain or breaks_a_rule:
                raise

    def _samples(self, frame: Frame) -> Iterator[tuple[str, Any]]:
        for name, node in zip(self._names, self.node.parameters, strict=True):
            with frame.b.at(node.span):
                if (made := made_up(frame, kind := resolve_type(frame, node.type))) is not None:
                    yield name, made
                elif (array := frame.dialect.parameter(frame, kind)) and isinstance(array.element, DType):
                    shape = annotation_of(frame, array, "").shape or ()
                    piece = tuple(abs(extent) for extent in shape) if array.role == "Partition" else None
                    units = tuple(axis == len(shape) - 1 for axis in range(len(shape)))
                    facts, fixed = ArrayFacts(array.element, units, True, piece), None if piece else shape
                    yield name, allocation.parameter(frame.b, name, array.role, facts, fixed)

    # As a helper of Python's

    def inline(self, compilation: Compilation, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if unknown_in((*arguments, *keywords.values())):
            return Unknown(maybe_constant=True)
        b, node, generic_names = compilation.b, self.node, {each.name for each in self.node.generics}
        by_name = dict(zip(self._names, arguments, strict=False))
        by_name |= {name: item for name, item in keywords.items() if name not in generic_names}
        passed = len(arguments) + len(keywords.keys() - generic_names)
        if by_name.keys() != set(self._names) or passed != len(by_name):
            raise b.error(
                f"{self.name}() takes {count_of(len(self._names), 'argument')}",
                f"The call is {self.name}({', '.join(self._names)}).",
            )
        outer = Frame(compilation, self.definition.scope)
        known = {
            name: item if isinstance(item, DType) else _known(outer, item)
            for name, item in keywords.items()
            if name in generic_names
        }
        inner = self._frame(compilation, known)
        inner.caller, session = None if b.span == self.span else b.span, inner.session
        names, session.names = session.names, {}
        try:
            with promoting(b, False):
                for name, parameter in zip(self._names, node.parameters, strict=True):
                    learn(inner, resolve_type(inner, parameter.type), type_of(outer, by_name[name]))
                items = [
                    from_python(outer, parameter, by_name[name], resolve_type(inner, parameter.type))
                    for name, parameter in zip(self._names, node.parameters, strict=True)
                ]
                request = Call(outer, self.name, given(outer, *items))
                items = typed_arguments(request, inner, [each.type for each in node.parameters], None)
                result = for_python(outer, inline(inner, self.definition, items))
        except Diverged:
            raise b.error(f"{self.name} always panics with these arguments") from None
        finally:
            session.names = names
        _check_reached(outer, self.definition)
        return result if self.returns_value else None

    # What it takes from its cell

    def mentioned_helpers(self) -> list[AnyFunction]:
        found = map(self.definition.scope.anywhere, _names_in(self.node))
        return [RustFunction(each) for each in found if each and isinstance(each.node, syntax.Function)]

    def fingerprint(self) -> str:
        return repr(self.node)

    def device_lines(self) -> list[int]:
        return device_lines(self.module.source, self.definition.scope.crate.items)

    def names_dynamic_shared_memory(self) -> bool:
        paths = (part for part in syntax.walk(self.node) if isinstance(part, syntax.Path))
        return any("DynamicSharedArray" in path.names for path in paths)

    def constants(self) -> dict[str, object]:
        crate, found = self.definition.scope.crate, dict[str, object]()
        reached = [self.definition]
        for definition in reached:
            for name in _names_in(definition.node):
                other = definition.scope.anywhere(name)
                if (
                    other
                    and other not in reached
                    and isinstance(other.node, syntax.Function | syntax.ConstItem)
                ):
                    reached.append(other)
                    found[name] = constant_of(other)
                elif (
                    other is None and isinstance(crate.module.outer.get(name), int | float) and name.isupper()
                ):
                    found[name] = crate.module.outer[name]
        return {name: value for name, value in found.items() if value is not MISSING}

    def with_constants(self, values: Mapping[str, object]) -> AnyFunction:
        old = self.definition.scope.crate
        module = replace(old.module, outer={**old.module.outer, **values})
        crate = Crate(module, old.items, {**old.overrides, **values})
        scopes = [Scope(crate, crate.items), *crate.scopes.values()]
        return RustFunction(
            next(each for scope in scopes for each in scope.items.values() if each.node is self.node)
        )


def _names_in(node: syntax.Node) -> list[str]:
    paths = (part for part in syntax.walk(node) if isinstance(part, syntax.Path))
    return sorted({name for path in paths for name in path.names})


def _check_reached(frame: Frame, first: Definition) -> None:
    """This comes after building, whose errors know more about a mistake."""
    for definition in (first, *frame.session.reached):
        check_function(frame, definition)


def constant_of(definition: Definition) -> object:
    """A `const` as a Python number or tuple; MISSING if it is anything else, or the host's business."""
    if isinstance(definition.node, syntax.ConstItem):
        with (
            suppress(KernelError),
            compiling(definition.scope.crate.module, definition.node.span, Dependencies()) as compilation,
        ):
            frame = Frame(compilation, definition.scope)
            with promoting(frame.b, False):
                return known_now(frame, constant_item(frame, Bound(definition)))
    return MISSING


def _known(frame: Frame, item: Any) -> Any:
    return known_now(frame, from_host(frame, object(), item, None))
