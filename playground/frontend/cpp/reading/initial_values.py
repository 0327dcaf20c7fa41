"""Works out, while compiling, what a variable outside any function starts with."""

from __future__ import annotations

import numpy as np

from playground.ir.types import Array, Number
from playground.ir.values import Value

from .. import nodes
from . import memory
from .objects import carrier, dtype_of
from .reader import Reader
from .storage import shape_of

# Each number, with its offset and its type.
_Numbers = list[tuple[int, nodes.Type, Number]]


def of(r: Reader, variable: nodes.Variable) -> Array:
    r.require_held(variable.type)
    dtype = carrier(variable.type)
    values = np.zeros(shape_of(variable.type, dtype)[0], dtype.numpy)
    if (written := variable.initialiser) is None:
        return values
    # A long table would take long to build.
    numbers = _literals(written, 0)
    raw = values.reshape(-1).view(np.uint8)
    for offset, type_, number in _built(r, variable, written) if numbers is None else numbers:
        raw[offset : offset + type_.size] = np.array([number]).astype(dtype_of(type_).numpy).view(np.uint8)
    return values


def _literals(node: nodes.Expression, offset: int) -> _Numbers | None:
    """None unless clang has worked them all out."""
    if isinstance(node, nodes.Constant) and isinstance(node.type, nodes.Scalar):
        return [(offset, node.type, node.value)]
    if not isinstance(node, nodes.Aggregate):
        return None
    parts = [_literals(part, offset + start) for start, part in node.parts]
    return None if None in parts else [each for part in parts for each in part or ()]


def _built(r: Reader, variable: nodes.Variable, initialiser: nodes.Expression) -> _Numbers:
    type_, state = variable.type, r.control.state
    was_folding, state.is_folding, names = state.is_folding, True, state.names.copy()
    try:
        with r.b.inside([]), r.scope():
            place = r.local(variable, variable.name, type_, is_set=True)
            memory.store(r, place, r.zero(type_))
            r.initialise(place, initialiser)
            items = memory.parts_of(memory.load(r, place))
    finally:
        state.is_folding, state.names = was_folding, names
    if not all(isinstance(item, Value) and item.constant is not None for item in items):
        raise r.lacks(f"the initial value of {variable.name}, which is not made of constant numbers")
    return [(leaf.offset, leaf.type, item.constant) for leaf, item in zip(type_.leaves, items, strict=True)]
