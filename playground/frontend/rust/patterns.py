"""Tests an item against a pattern, and binds the pattern's names."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from playground.diagnostics import count_of, did_you_mean
from playground.frontend.core import joins
from playground.frontend.core.items import ABSENT
from playground.frontend.core.joins import JoinEdge
from playground.ir import ops
from playground.ir.types import next_serial
from playground.ir.values import FALSE, TRUE, Value

from . import syntax
from .frame import Frame
from .inference import guess_of
from .operators import operate
from .paths import Bound, Variant, meaning, pattern_constant
from .places import describe, in_memory, read, select, value_of, whole_array
from .types import RustType
from .values import Array, Enum, MemoryRef, Record, Slot

Bindings = dict[str, tuple[syntax.Binding, Any]]


def matches(frame: Frame, pattern: syntax.Node, item: Any, kind: RustType = None) -> Value:
    """Declares the names, and returns whether they mean anything."""
    found: Bindings = {}
    test = _test(frame, pattern, item, found)
    for name, (node, part) in found.items() if test.constant is not False else ():
        if isinstance(part, Value) and part.constant is None:
            part.name = part.name or name
        held = in_memory(frame, name, part) if node.mutable else part
        frame.declare(name, held, node.mutable, kind if node is pattern else None)
    return test


def bind(frame: Frame, pattern: syntax.Node, item: Any, kind: RustType = None) -> None:
    if not matches(frame, pattern, item, kind).constant:
        raise frame.error("this pattern may not match", "Use `if let`, or add `else { return; }`.", pattern)


def _test(frame: Frame, node: syntax.Node, item: Any, found: Bindings) -> Value:
    b = frame.b
    with b.at(frame.span(node)):
        match node:
            case syntax.Wildcard() | syntax.Rest():
                return TRUE
            case syntax.Binding():
                if (path := pattern_constant(frame, node)) is not None:
                    return _test(frame, path, item, found)
                found[node.name] = node, item
                return TRUE if node.pattern is None else _test(frame, node.pattern, item, found)
            case syntax.Borrow(inner):
                return _test(
                    frame, inner, read(frame, item) if isinstance(item, Slot | MemoryRef) else item, found
                )
            case syntax.Alternatives(patterns):
                return _any(frame, patterns, item, found)
            case syntax.Tuple(elements) | syntax.ArrayLiteral(elements):
                return _sequence(
                    frame, elements, _parts_of(frame, item, isinstance(node, syntax.ArrayLiteral)), found
                )
            case syntax.Constructor(path) | syntax.Struct(path):
                return _constructed(frame, node, meaning(frame, path), item, found)
            case syntax.Path() if node.name not in frame.generics and isinstance(
                variant := meaning(frame, node), Variant
            ):
                return _constructed(frame, node, variant, item, found)
        value = value_of(frame, item)
        hint = value.dtype if isinstance(value, Value) and not guess_of(value) else None
        tests = [("==", node)]
        if isinstance(node, syntax.RangeExpr):
            ends = [(">=", node.start), ("<=" if node.inclusive else "<", node.stop)]
            tests = [(symbol, end) for symbol, end in ends if end is not None]
        return reduce(
            b.both, [operate(frame, symbol, value, frame.evaluate(end, hint)) for symbol, end in tests], TRUE
        )


def _any(frame: Frame, patterns: Sequence[syntax.Node], item: Any, found: Bindings) -> Value:
    test, earlier = FALSE, Bindings()
    for pattern in patterns:
        own: Bindings = {}
        if (passes := _test(frame, pattern, item, own)).constant is False:
            continue
        for name, (node, part) in own.items():
            earlier[name] = node, select(frame, test, earlier[name][1], part) if name in earlier else part
        test = frame.b.either(test, passes)
    found.update(earlier)
    return test


def _inside(item: Any, parts: Sequence[Any], *steps: int) -> list[Any]:
    """Through a mutable reference, a pattern binds references to the parts."""
    if not isinstance(item, Slot):
        return list(parts)
    return [Slot(item.key, (*item.path, *steps, at)) for at in range(len(parts))]


def _parts_of(frame: Frame, item: Any, is_array: bool) -> list[Any]:
    whole = whole_array(frame, item) if is_array else value_of(frame, item)
    if not isinstance(whole, tuple):
        raise frame.error(
            f"this pattern is for {'an array' if is_array else 'a tuple'}, not for {describe(frame, whole)}"
        )
    return _inside(item, whole)


def _is_rest(node: syntax.Node) -> bool:
    return isinstance(node.pattern if isinstance(node, syntax.Binding) else node, syntax.Rest)


def _sequence(frame: Frame, patterns: Sequence[syntax.Node], parts: list[Any], found: Bindings) -> Value:
    rest = next((at for at, pattern in enumerate(patterns) if _is_rest(pattern)), None)
    if rest is not None and len(parts) >= len(patterns) - 1:
        end = len(parts) - (len(patterns) - 1 - rest)
        parts = [*parts[:rest], Array(parts[rest:end]), *parts[end:]]
    if len(parts) != len(patterns):
        raise frame.error(
            f"this pattern has {count_of(len(patterns), 'part')}, but the value has {len(parts)}"
        )
    return reduce(
        frame.b.both, [_test(frame, *pair, found) for pair in zip(patterns, parts, strict=True)], TRUE
    )


def is_variant(frame: Frame, item: Enum, position: int) -> Value:
    if item.payloads[position] is ABSENT:
        return FALSE
    if sum(payload is not ABSENT for payload in item.payloads) == 1:
        return TRUE
    if len(item.payloads) == 2:
        return item.tag if position else frame.b.apply("not", item.tag)
    return frame.b.apply("eq", item.tag, position)


def _constructed(frame: Frame, node: syntax.Node, maker: Any, item: Any, found: Bindings) -> Value:
    whole = value_of(frame, item)
    if isinstance(maker, Variant) and isinstance(whole, Enum) and whole.kind == maker.kind:
        position = whole.kind.variants.index(maker.name)
        if (test := is_variant(frame, whole, position)).constant is False:
            return test
        names, parts = whole.kind.members[position], _inside(item, whole.payloads[position], position)
    elif (
        isinstance(maker, Bound)
        and isinstance(whole, Record)
        and whole.type.name == maker.definition.node.name
    ):
        test, names, parts = TRUE, whole.names, _inside(item, whole.members)
    else:
        raise frame.error(f"this pattern cannot match {describe(frame, whole)}")
    first_local, own = next_serial(), Bindings()
    with frame.b.inside([]) as region:
        inner = _members(frame, node, dict(zip(names, parts, strict=True)), own)
    if test.constant or all(isinstance(op, ops.Pure) for op in region):
        frame.b.region.extend(region)
        found.update(own)
        return frame.b.both(test, inner)
    # What a reference in another variant points to must not be read.
    skipped: ops.Region = []
    passed = JoinEdge(region, {name: item for name, (_, item) in own.items()} | {"matches.": inner})
    failed = JoinEdge(skipped, dict.fromkeys(own, ABSENT) | {"matches.": FALSE})
    met = joins.join(
        frame.b, [passed, failed], first_local, lambda: frame.b.emit(ops.If, test, region, skipped)
    )
    assert met is not None
    found.update({name: (binding, met[name]) for name, (binding, _) in own.items()})
    return test if inner.constant else frame.b.truth(met["matches."])


def _members(frame: Frame, node: syntax.Node, parts: dict[str, Any], found: Bindings) -> Value:
    if not isinstance(node, syntax.Struct):
        return _sequence(frame, getattr(node, "elements", ()), list(parts.values()), found)
    test = TRUE
    for name, pattern in node.members:
        if name not in parts:
            raise frame.error(f"{node.path} has no field {name}", did_you_mean(name, parts))
        test = frame.b.both(test, _test(frame, pattern, parts[name], found))
    return test
