"""Finds the compile-time values that a translation can leave open, as const generics or `Const` parameters.

The front end builds a kernel for given values only. So each candidate gets a large value of its own, by
which it is recognised in the IR. It may stay open if two such builds, with other values, give one text.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from playground.diagnostics import KernelError
from playground.ir.signature import ArrayAnnotation, ArrayFacts, ConstFacts, Signature

from ..subject import Original, Output
from .nodes import NamedNumber
from .recording import RecordedKernel

# The values are powers of two, so that they can be the lengths of tiles. They are too large to unroll, so
# that an unrolled loop over one fails at once.
_FIRST_EXPONENT = 13
_MOST_GENERICS = 8
_PIECE_NAMES = {1: ("B",), 2: ("BM", "BN"), 3: ("BL", "BM", "BN")}


@dataclass(frozen=True)
class GenericCandidate:
    """A `Const` parameter, or one length of the pieces of some partitions."""

    parameters: tuple[str, ...]
    axis: int | None = None


Generics = dict[GenericCandidate, NamedNumber]
Write = Callable[[RecordedKernel, Generics], Output]


def _candidates(subject: Original) -> list[GenericCandidate]:
    pieces: dict[tuple[int, int], tuple[str, ...]] = {}
    constants = []
    for parameter, facts in zip(subject.header.parameters, subject.signature.arguments, strict=True):
        name, annotation = parameter.name, parameter.annotation
        if isinstance(facts, ArrayFacts) and len(facts.unit_strides) in _PIECE_NAMES:
            fixed = annotation.shape if isinstance(annotation, ArrayAnnotation) else None
            for axis, length in enumerate(facts.piece or ()):
                if length > 1 and not subject.header.loops_over_pieces and not (fixed and fixed[axis] > 0):
                    pieces[axis, length] = (*pieces.get((axis, length), ()), name)
        elif isinstance(facts, ConstFacts) and name not in subject.defaulted and not parameter.ties:
            is_size = type(facts.value) is int and 0 < facts.value < 2**31
            if is_size:
                constants.append(GenericCandidate((name,)))
    lengths = [GenericCandidate(names, axis) for (axis, _), names in pieces.items()]
    return [*lengths, *constants][:_MOST_GENERICS]


def _attempt(subject: Original, write: Write, values: dict[GenericCandidate, int]) -> Output | None:
    facts, generics = subject.facts, {}
    for candidate, value in values.items():
        for name in candidate.parameters:
            old = facts[name]
            if isinstance(old, ArrayFacts) and old.piece is not None:
                piece = tuple(value if axis == candidate.axis else n for axis, n in enumerate(old.piece))
                facts[name] = replace(old, piece=piece)
            else:
                facts[name] = ConstFacts(value, repr(value))
        generics[candidate] = NamedNumber(
            candidate.parameters[0] if candidate.axis is None else "", value, True
        )
    for generic in subject.header.parameters:
        # A Rust generic that a partition fixes follows it, and gives its length a name.
        for tie in generic.ties:
            lengths = getattr(facts[tie.parameter], "piece", None)
            if lengths is not None and tie.fact != "dtype" and not tie.of_map:
                tied = lengths if tie.fact == "shape" else lengths[tie.fact]
                facts[generic.name] = ConstFacts(tied, repr(tied))
                for symbol in generics.values():
                    if not symbol.name and symbol.value == tied:
                        symbol.name = generic.name
    recording = RecordedKernel(
        subject, Signature(tuple(facts.values()), refuted=subject.signature.refuted), generics.values()
    )
    for candidate, symbol in generics.items():
        if not symbol.name:
            rank = recording.program.arrays[candidate.parameters[0]].rank
            symbol.name = _PIECE_NAMES[rank][candidate.axis or 0]
    if any(symbol.is_generic for symbol in recording.symbols.decisive):
        return None
    return write(recording, generics)


def _open_over(subject: Original, write: Write, candidates: list[GenericCandidate]) -> Output | None:
    exponents = range(_FIRST_EXPONENT, _FIRST_EXPONENT + len(candidates) + 1)
    try:
        first, second = (
            _attempt(subject, write, {c: 1 << n for c, n in zip(candidates, order, strict=False)})
            for order in (exponents, [*exponents[2:], *exponents[:2]] if candidates[1:] else exponents[1:])
        )
    except KernelError:
        return None
    return first if first and second and first.source == second.source else None


def most_general(subject: Original, write: Write) -> Output:
    output = _attempt(subject, write, {})
    assert output is not None
    candidates = _candidates(subject)
    if candidates and (everything := _open_over(subject, write, candidates)) is not None:
        return everything
    kept: list[GenericCandidate] = []
    for candidate in candidates if candidates[1:] else ():
        if (wider := _open_over(subject, write, [*kept, candidate])) is not None:
            kept, output = [*kept, candidate], wider
    return output
