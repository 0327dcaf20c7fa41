"""What a decompiled program holds besides the IR's own ops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from playground.analysis.slices import remove_dead_code
from playground.diagnostics import CompileError, Span
from playground.frontend.core.functions import AnyFunction
from playground.ir import ops
from playground.ir.elementwise import TABLE
from playground.ir.rewriting import rewrite
from playground.ir.types import Number, Shape
from playground.ir.values import Access, Value, View
from playground.ir.walk import operands, regions, walk


@dataclass(eq=False)
class CallFrame:
    """The kernel, one call of a helper, or one of a function that the translation adds."""

    name: str
    # Where it is defined.
    span: Span | None = None
    # None for a helper in Rust, which may be a method or lie inside another function.
    function: AnyFunction | None = None
    parent: CallFrame | None = None
    call: Span | None = None
    # By the names of the helper's parameters.
    arguments: dict[str, Any] = field(default_factory=dict)
    # What an added function is for.
    purpose: str = ""
    # What the helper calls the values that it returns.
    result_names: dict[Value, str] = field(default_factory=dict)


@dataclass(frozen=True)
class FramedSpan(Span):
    """The span of an op, and the call in which the op was built."""

    frame: CallFrame | None = None

    @staticmethod
    def of(span: Span, frame: CallFrame | None) -> FramedSpan:
        return FramedSpan(span.source, span.line, span.start, span.end, span.caller, frame)


@dataclass(frozen=True, eq=False)
class IndexedWindow(ops.Window):
    """A window, and the tile index that the kernel gave for it."""

    at: tuple[Value, ...] = ()
    # The index counts from the corner of the block's own piece. That piece itself has no index.
    in_own_piece: bool = False


@dataclass(eq=False)
class NamedNumber:
    """A number with a name, which is known when the kernel is compiled."""

    name: str
    value: Number
    # It stays a parameter of the kernel, so that the translation serves other values too.
    is_generic: bool = False
    # For a helper's parameter: the call, and what the caller wrote.
    frame: CallFrame | None = None
    given: Term | None = None
    # Where the cell defines it.
    place: Span | None = None


@dataclass(frozen=True)
class Formula:
    """Integer arithmetic on symbols. `name` is in the elementwise table."""

    name: str
    operands: tuple[Term, ...]


Term = Number | NamedNumber | Formula


def symbols_in(term: object) -> Iterator[NamedNumber]:
    if isinstance(term, NamedNumber):
        yield term
        yield from symbols_in(term.given)
    for part in term.operands if isinstance(term, Formula) else term if isinstance(term, tuple) else ():
        yield from symbols_in(part)


def value_of(term: Term) -> Number:
    if isinstance(term, Formula):
        return int(TABLE[term.name].numpy(*map(value_of, term.operands)))
    return term.value if isinstance(term, NamedNumber) else term


@dataclass(eq=False)
class Routine:
    """The kernel, a helper, or a function that the translation adds."""

    frame: CallFrame
    body: ops.Region
    # The run-time values that it is given. Arrays and symbols are passed only if its text mentions them.
    parameters: tuple[Value, ...] = ()
    results: tuple[Value, ...] = ()
    names: dict[Value, str] = field(default_factory=dict)

    def name_of(self, value: Value) -> str:
        return self.names.get(value, value.name)


class CallRoutine(ops.Op):
    results: tuple[Value, ...]
    routine: Routine
    arguments: tuple[Value, ...]


class ReturnValues(ops.Op):
    """Returns from a helper."""

    values: tuple[Value, ...]


class Conditional(ops.Op):
    """A conditional expression, of which only one arm is computed."""

    result: Value
    condition: Value
    then: Value
    otherwise: Value


class Update(ops.Op):
    """Combines an element with a value, as `+=` does."""

    access: Access
    name: str
    value: Value


class LoadPart(ops.Op):
    """A tile by its index. Of a Partition, the index counts from the corner of the block's own piece."""

    result: Value
    view: View
    # None for the block's own tile. It is not called `index`, which the IR keeps for results.
    at: tuple[Value, ...] | None
    padding: Value
    unsafe: Span | None = None


class StorePart(ops.Op):
    view: View
    at: tuple[Value, ...] | None
    value: Value
    unsafe: Span | None = None


# The divisions that round down, and those that round towards zero. They agree if no operand is negative.
TRUNCATING = {"floor_div": "trunc_div", "floor_mod": "trunc_mod"}
FLOORING = {truncating: flooring for flooring, truncating in TRUNCATING.items()}
ElementAccess = ops.Load | ops.Store | ops.Atomic | Update
JUMPS = (*ops.JUMPS, ReturnValues)
_CONTROL = (
    ops.If,
    ops.For,
    ops.Loop,
    ops.Block,
    ops.Declare,
    ops.Assign,
    ops.Break,
    ops.Continue,
    ReturnValues,
)
_READS = (ops.Load, ops.LoadTile, LoadPart, Conditional)
# These write nothing, but the lanes of a warp run them together, so no lane may skip one.
EXCHANGES = (ops.Shuffle, ops.Vote, ops.Match, ops.ActiveLanes)


def refusal(dialect: str, feature: str, span: Span, hint: str = "") -> CompileError:
    return CompileError(f"{dialect} has no {feature}, so this cannot be translated", span, hint=hint)


def used(op: ops.Op) -> list[Value]:
    """What an op itself reads, leaving out the ops inside it."""
    match op:
        case CallRoutine():
            return list(op.arguments)
        case ops.Assign():
            return [op.value]
        case ops.Declare():
            return []
    return list(operands(op))


def use_counts(region: ops.Region) -> Counter[Value]:
    return Counter(value for op in walk(region) for value in used(op))


def only_computes(op: ops.Op) -> bool:
    """Whether an op may be dropped if its result is not needed."""
    if isinstance(op, CallRoutine):
        return all(isinstance(inner, _CONTROL) or only_computes(inner) for inner in walk(op.routine.body))
    return isinstance(op, (ops.Pure, *_READS))


def remove_unused(body: ops.Region) -> None:
    """Removes dead code, and the branches and loops that this leaves empty."""

    def is_empty(op: ops.Op) -> bool:
        return isinstance(op, ops.If | ops.For) and not any(regions(op))

    remove_dead_code(body, only_computes)
    while any(map(is_empty, walk(body))):
        body[:] = rewrite(body, lambda op: [] if is_empty(op) else [op])
        remove_dead_code(body, only_computes)


def shape_of(op: LoadPart | StorePart) -> Shape:
    return op.result.shape if isinstance(op, LoadPart) else op.value.shape
