"""Calls. Each builds the callee's body anew, for the types that it is given."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from playground.diagnostics import count_of, did_you_mean
from playground.frontend.core.builtins import Builtin
from playground.frontend.core.control import Exit
from playground.frontend.core.functions import AnyFunction
from playground.frontend.core.items import Composite
from playground.ir.builder import IRBuilder
from playground.ir.types import DType, Type
from playground.ir.values import Value

from . import syntax
from .arguments import Call, given
from .control import RustControl
from .dialect import CORE
from .frame import Frame, evaluates, until_settled
from .inference import Inference, guess_of, guessed, was_guessed
from .loops import Steps, changed_in, steps_of
from .operators import overload
from .paths import (
    Bound,
    BoundIntrinsic,
    MethodOf,
    Variant,
    all_associated,
    associated,
    frame_for,
    resolve_type,
)
from .patterns import bind
from .places import as_view, conform, describe, read, type_of, value_of
from .scalars import converted, from_host, unified
from .scopes import Definition
from .types import Named, Reference, RustType, TupleOf, Unbound, argument_of, pairings, referent
from .values import MemoryRef, Range, Record, Slot, Stored, Typed


@dataclass(frozen=True, eq=False)
class BoundClosure:
    node: syntax.Closure
    # The function around it, as it stood when the closure was made.
    frame: Frame
    # What it moves, and the variables that cannot change, are taken along. So it can outlive them.
    captured: tuple[tuple[str, Any], ...]

    def __str__(self) -> str:
        return "a closure"


@evaluates(syntax.Closure)
def _closure(frame: Frame, node: syntax.Closure, expected: RustType) -> BoundClosure:
    if not node.moves:
        frame.session.borrowed |= changed_in(frame, node.body)
    mentioned = {part.name for part in syntax.walk(node.body) if isinstance(part, syntax.Path)}
    captured = []
    for name, local in frame.locals.items():
        if name in mentioned and (node.moves or not local.mutable):
            held = frame.session.names.get(local.key)
            captured.append((name, read(frame, MemoryRef(held.view)) if isinstance(held, Stored) else held))
    around = copy.copy(frame)
    around.locals = dict(frame.locals)
    return BoundClosure(node, around, tuple(captured))


@contextmanager
def promoting(b: IRBuilder, widen: bool) -> Iterator[None]:
    """Python's SIMT code widens narrow integers before arithmetic, and Rust's does not."""
    outer, b.widen = b.widen, widen
    try:
        yield
    finally:
        b.widen = outer


def apply(frame: Frame, callee: Any, *items: Any, expected: RustType = None) -> Any:
    """Calls a closure or a function with arguments that have been evaluated."""
    return call(frame, callee, given(frame, *items), expected)


def call(frame: Frame, callee: Any, nodes: tuple[syntax.Node, ...], expected: RustType = None) -> Any:
    callee = value_of(frame, callee)
    if isinstance(callee, Bound) and len(nodes) == 1 and _is_one_of_several_froms(frame, callee):
        source = Call(frame, "from", nodes).argument(0)
        target = callee.known["Self"]
        if isinstance(target, DType) and isinstance(source, Value):
            return converted(frame, source, target)
        callee, nodes = overload(frame, "from", (source,), target), given(frame, source)
    match callee:
        case BoundIntrinsic(intrinsic, generics, owner):
            return intrinsic.handler(Call(frame, intrinsic.name, nodes, expected, generics, owner))
        case Bound(Definition(syntax.Function() as node)):
            return _call_function(Call(frame, node.name, nodes, expected), callee, node)
        case Bound(Definition(syntax.StructItem())) | Variant():
            return construct(frame, callee, [(str(at), node) for at, node in enumerate(nodes)], expected)
        case BoundClosure():
            return _call_closure(Call(frame, "this closure", nodes, expected), callee)
        case MethodOf(owner, name):
            receiver = Call(frame, name, nodes).argument(0, hint=owner)
            return call_method(
                Call(frame, name, nodes[1:], expected, receiver=conform(frame, receiver, Reference(owner)))
            )
        case AnyFunction() if isinstance(definition := getattr(callee, "definition", None), Definition):
            # It is Rust, from another cell.
            return call(frame, Bound(definition), nodes, expected)
        case AnyFunction() | Builtin():
            return _call_outside(Call(frame, callee.name, nodes, expected), callee)
    raise frame.error(f"{describe(frame, callee)} cannot be called")


def _is_one_of_several_froms(frame: Frame, callee: Bound) -> bool:
    """A number has those from other numbers, beside any that the cell gives it."""
    if callee.definition.node.name != "from":
        return False
    target = callee.known.get("Self")
    return isinstance(target, DType) or len([*all_associated(frame, target, "from")]) > 1


@CORE.method(Bound, "()")
def _call_operator(request: Call) -> Any:
    """`operators` calls an `impl`'s method through this, because patterns, and so calls, depend on it."""
    return call(request.frame, request.receiver, request.nodes)


def call_method(request: Call, method: Bound | None = None) -> Any:
    """The receiver of `request` may still be a reference. Its type chooses the `method`, if none is given."""
    frame, name, receiver = request.frame, request.name, request.receiver
    owner = referent(type_of(frame, receiver, open_guesses=False)) or referent(type_of(frame, receiver))
    method = method or associated(frame, owner, name)
    if method is not None and isinstance(node := method.definition.node, syntax.Function) and node.parameters:
        changes = getattr(node.parameters[0].type, "mutable", False)
        nodes = given(frame, receiver if changes else value_of(frame, receiver)) + request.nodes
        lent = {receiver.key} - frame.session.borrowed if changes and isinstance(receiver, Slot) else set()
        frame.session.borrowed |= lent
        result = call(frame, replace(method, generics=request.generics), nodes, request.expected)
        frame.session.borrowed -= {key for key in lent if not _refers_to(result, key)}
        return result
    place = receiver if isinstance(receiver, Slot | MemoryRef) else None
    receiver = value_of(frame, receiver)
    if isinstance(receiver, MemoryRef):
        receiver = as_view(frame, receiver)
    if (handler := frame.dialect.find_method(receiver, name)) is not None:
        return handler(replace(request, receiver=receiver, place=place))
    if isinstance(receiver, Range) or (isinstance(receiver, Record) and associated(frame, owner, "next")):
        return call_method(replace(request, receiver=steps_of(frame, place or receiver)))
    frame.refuse_if_lacking(name, name)
    known = [
        each for kind, each in frame.dialect.methods if isinstance(receiver, kind) and each.isidentifier()
    ]
    for scope in (frame.scope, *frame.dialect.libraries):
        known += [each for each in scope.crate.method_names() if associated(frame, owner, each)]
    # A generic may stand for a type that has it.
    is_generic = isinstance(receiver, Value) and None in map(frame.generic_types.get, frame.generics)
    error = frame.error if is_generic else frame.unsupported
    raise error(f"{describe(frame, receiver)} has no method {name}", did_you_mean(name, known))


def _refers_to(item: Any, key: str) -> bool:
    if isinstance(item, Steps | BoundClosure):
        return True
    parts = item.parts() if isinstance(item, Composite) else item if isinstance(item, tuple) else ()
    return (isinstance(item, Slot) and item.key == key) or any(_refers_to(part, key) for part in parts)


def learn(inner: Frame, declared: RustType, actual: RustType) -> None:
    for name, kind in pairings(declared, actual):
        if isinstance(inner.generics.get(name), Unbound):
            inner.generics[name] = kind


def typed_arguments(
    request: Call, inner: Frame, types: Sequence[syntax.Node | None], result: RustType
) -> list[Any]:
    """Evaluates a call's arguments, and binds the callee's generics from them and from the expected type."""
    frame, items = request.frame, []
    request.require_count(len(types))
    hoped = dict(pairings(result, request.expected))
    for position, node in enumerate(types):
        declared = resolve_type(inner, node)
        hint = hoped.get(declared.name) if isinstance(declared, Unbound) else declared
        items.append(request.argument(position, hint=hint))
        learn(inner, declared, type_of(frame, items[-1], open_guesses=False))
    learn(inner, result, request.expected)
    for name in [name for name, kind in inner.generics.items() if isinstance(kind, Unbound)]:
        # Only literals say what it is, so they stay open for the caller, and the callee gets copies.
        places = [at for at, node in enumerate(types) if resolve_type(inner, node) == Unbound(name)]
        if places and all(isinstance(items[at], Value) for at in places):
            values = unified(frame, [items[at] for at in places])
            if guess := guess_of(values[0]):
                inner.guessed_generics[name] = guess
            for at, value in zip(places, values, strict=True):
                items[at] = converted(frame, value, value.dtype)
    for position, node in enumerate(types):
        learn(inner, resolve_type(inner, node), type_of(frame, items[position]))
        with request.at(position):
            items[position] = conform(frame, items[position], resolve_type(inner, node))
    return items


def _call_function(request: Call, callee: Bound, node: syntax.Function) -> Any:
    inner = frame_for(request.frame, callee)
    inner.caller = request.b.span
    types = [parameter.type for parameter in node.parameters]
    if any(isinstance(each, syntax.Wildcard) for each in (*types, node.result)):
        # Open types pass in and out, so it is inferred as a part of its caller.
        inner.inference = request.frame.inference
        inner.instance = (*request.frame.instance, request.frame.node)
    declared = resolve_type(inner, node.result)
    result = inline(inner, callee.definition, typed_arguments(request, inner, types, declared))
    guess = inner.guessed_generics.get(declared.name) if isinstance(declared, Unbound) else None
    if guess is None or not isinstance(result, Value):
        return result
    return guessed(request.b.raw("cast", Type(result.dtype), result), guess.root)


def inline(inner: Frame, definition: Definition, items: Sequence[Any]) -> Any:
    node, session = definition.node, inner.session
    assert isinstance(node, syntax.Function)
    if node.body is None or node.is_async:
        raise inner.lacks("async functions" if node.is_async else f"a body for {node.name}")
    if not inner.instance:
        inner.inference = session.inferences.setdefault((node, repr(inner.generics)), Inference())
    result = TupleOf() if node.result is None else resolve_type(inner, node.result)
    names = [getattr(each.pattern, "name", f"argument_{at}") for at, each in enumerate(node.parameters)]

    def build(passed: list[Any]) -> Any:
        once = partial(_body, inner, node.parameters, node.body or node, passed, result)
        return once() if inner.instance else until_settled(inner, once)

    with (
        inner.compilation.calling(definition, node.name, may_recurse=True),
        inner.b.opted_out(node.unsafe or definition.scope.crate.module.unsafe),
    ):
        if definition.scope.crate.is_library:
            return build(list(items))
        session.reached[definition] = None
        given = dict(zip(names, items, strict=True))
        return inner.b.call(node.name, given, lambda passed: build([*passed.values()]), node.span)


def _body(
    inner: Frame,
    parameters: Sequence[syntax.Param],
    body: syntax.Node,
    items: Sequence[Any],
    result: RustType,
    hint: RustType = None,
) -> Any:
    def build(exit_: Exit) -> Any:
        inner.return_exit, inner.result_type, inner.labels = exit_, result, []
        for parameter, item in zip(parameters, items, strict=True):
            bind(inner, parameter.pattern, item)
        returned = inner.evaluate(body, result or hint)
        with inner.b.at(inner.span(getattr(body, "tail", None) or body)):
            return conform(inner, returned, result)

    return RustControl(inner).block(build, is_function=True)


def _call_closure(request: Call, closure: BoundClosure) -> Any:
    inner, node = copy.copy(closure.frame), closure.node
    items = request.arguments(*(resolve_type(inner, parameter.type) for parameter in node.parameters))
    with inner.scoped():
        for name, item in closure.captured:
            inner.declare(name, item)
        return _body(
            inner, node.parameters, node.body, items, resolve_type(inner, node.result), request.expected
        )


def for_python(frame: Frame, item: Any) -> Any:
    item = value_of(frame, item)
    if isinstance(item, MemoryRef):
        return as_view(frame, item)
    if isinstance(item, tuple):
        return tuple(for_python(frame, part) for part in item)
    return item.for_python() if isinstance(item, Typed) else item


def _call_outside(request: Call, callee: AnyFunction | Builtin) -> Any:
    """A Python helper, or a function in C++. A literal is passed as Python would pass it."""
    frame, compilation = request.frame, request.frame.compilation
    arguments = [for_python(frame, request.argument(at)) for at in range(len(request.nodes))]
    arguments = [_as_python_literal(each) for each in arguments]
    with promoting(frame.b, compilation.track == "simt"):
        if isinstance(callee, Builtin):
            result = callee.call(frame.b, arguments, {})
        else:
            result = callee.call(compilation, arguments, {})
    return from_host(frame, frame.b.span, result, request.expected)


def _as_python_literal(item: Any) -> Any:
    return item.constant if was_guessed(item) and item.constant is not None else item


def construct(
    frame: Frame, maker: Any, members: Sequence[tuple[str, syntax.Node]], expected: RustType, rest: Any = None
) -> Any:
    """A struct or a variant, from the members that are given and those of `rest`."""
    if isinstance(maker, Variant) and maker.definition is None:
        position = 1 if maker.name == "Err" else 0
        request = Call(frame, maker.name, tuple(node for _, node in members))
        request.require_count(len(maker.kind.members[maker.kind.variants.index(maker.name)]))
        return maker.kind.make(
            maker.name, request.argument(0, hint=argument_of(expected, maker.kind.name, position))
        )
    bound = Bound(maker.definition) if isinstance(maker, Variant) and maker.definition else maker
    owner = node = bound.definition.node if isinstance(bound, Bound) else None
    if isinstance(owner, syntax.EnumItem):
        node = next(variant for variant in owner.variants if variant.name == maker.name)
    if not isinstance(node, syntax.StructItem) or not isinstance(owner, syntax.StructItem | syntax.EnumItem):
        raise frame.error(f"{maker} is not a struct")
    declared, written = dict(node.members), dict(members)
    if isinstance(rest, Record):
        written |= {
            n: given(frame, m)[0] for n, m in zip(rest.names, rest.members, strict=True) if n not in written
        }
    if written.keys() != declared.keys():
        listed = ", ".join(declared)
        raise frame.error(
            f"{node.name} has {count_of(len(declared), 'field')}",
            f"Give each of them: {listed}." if listed else "",
        )
    inner = frame_for(frame, bound)

    def own_type() -> Named:
        return Named(owner.name, tuple(inner.generics[each.name] for each in owner.generics))

    if associated(frame, own_type(), "drop") is not None:
        raise frame.lacks("destructors (impl Drop)", "Call a method where the value's work ends.")
    request = Call(frame, node.name, tuple(written.values()), expected)
    items = typed_arguments(request, inner, [declared[name] for name in written], own_type())
    by_name = dict(zip(written, items, strict=True))
    ordered = tuple(by_name[name] for name in declared)
    if isinstance(maker, Variant):
        return maker.kind.make(maker.name, *ordered)
    return Record(own_type(), tuple(declared), ordered)
