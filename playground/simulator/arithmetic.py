"""Handlers for the ops that only compute."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from playground.diagnostics import Span
from playground.ir import ops
from playground.ir.elementwise import TABLE, meaning
from playground.ir.types import WARP_SIZE, Array, Dim3, i32
from playground.ir.values import Value

from .lanes import ALL, both, expand, first_true
from .machine import Machine, handles

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*"}
_EXACT: dict[str, Callable[..., int]] = {name: getattr(operator, name) for name in (*_SYMBOLS, "neg")}
_meaning = lru_cache(maxsize=None)(meaning)


def whole(m: Machine, value: Value) -> Array:
    """A value with its own axes at full length."""
    array = m[value]
    return np.broadcast_to(array, array.shape[:2] + value.shape)


def _registers(m: Machine, value: Value, numbers: Array) -> Array:
    """Each thread's registers with these numbers. They wrap round, since idle threads may give any."""
    return np.take_along_axis(whole(m, value), numbers % value.shape[0], axis=2)


@handles(ops.Elementwise)
def _elementwise(m: Machine, op: ops.Elementwise) -> None:
    result = op.result.type
    arrays = [m.values[operand] for operand in op.operands]
    if result.shape:
        arrays = [expand(array, len(result.shape)) for array in arrays]
    m[op.result] = _meaning(op.name, op.operands[-1].type.dtype, result.dtype)(*arrays)
    if op.may_not_overflow:
        _mark_overflow(m, op, arrays)
    if (recorder := m.simulation.recorder) is None or op.may_not_overflow:
        return
    if op.name in _SYMBOLS and result.dtype is i32:
        _note_overflow(m, recorder.overflows, op, arrays)
    elif m.simulation.program.slips.get(op.result) == "negative index":
        _note_negative_index(m, recorder.negative_indices, op)


def _mark_overflow(m: Machine, op: ops.Elementwise, arrays: list[Array]) -> None:
    """The result is garbage, which is a fault only if it is used: both arms of `?:` may be computed."""
    result, operate = op.result, TABLE[op.name].numpy
    extremes = [(int(array.min()), int(array.max())) for array in arrays]
    if all(result.dtype.holds(_EXACT[op.name](*corner)) for corner in itertools.product(*extremes)):
        return
    # What has wrapped is wrong by far more than an f64 rounds.
    error = operate(*arrays, dtype=np.float64) - m[result]
    wrapped = both(m.active, np.abs(error) > result.dtype.highest)
    if wrapped.any() and not result.shape:
        numbers = [m.lookup(first_true(wrapped))(operand) for operand in op.operands]
        written = (
            f" {_SYMBOLS[op.name]} ".join(f"{n:,}" for n in numbers)
            if op.name != "neg"
            else f"-({numbers[0]:,})"
        )
        m.overflows[op] = f"in {m.who(first_true(wrapped))}, {written} is {_EXACT[op.name](*numbers):,}"
        if result not in m.undefined:
            m.mark_undefined(result, wrapped, op)
        else:
            m.mark_undefined(result, wrapped | m.undefined[result].mask, m.undefined[result].origin)


def _note_negative_index(m: Machine, notes: dict[Span, str], op: ops.Elementwise) -> None:
    is_negative, _, index = op.operands
    if op.span not in notes and (where := both(m.active, m[is_negative])).any():
        notes[op.span] = f"{m.lookup(first_true(where))(index):,} in {m.who(first_true(where))}"


def _note_overflow(m: Machine, notes: dict[Span, str], op: ops.Elementwise, arrays: list[Array]) -> None:
    if op.span in notes:
        return
    exact = TABLE[op.name].numpy(*arrays, dtype=np.int64)
    if (wrapped := both(m.active, exact != m[op.result])).any():
        left, right, result = map(m.lookup(first_true(wrapped)), (*op.operands, op.result))
        notes[op.span] = (
            f"{left:,} {_SYMBOLS[op.name]} {right:,} gives {result:,} in {m.who(first_true(wrapped))}"
        )


def coordinate_along(flat: Array, extents: Dim3, axis: int) -> Array:
    if extents[axis] == 1:
        return np.zeros((1, 1), int)
    return np.asarray(flat // math.prod(extents[:axis]) % extents[axis])


@handles(ops.Special)
def _special(m: Machine, op: ops.Special) -> None:
    chunk, geometry, dtype = m.chunk, m.simulation.geometry, op.result.dtype.numpy
    register, _, letter = op.name.partition(".")
    axis = "xyz".find(letter)

    def thread() -> Array:
        return coordinate_along(chunk.thread, geometry.block, axis).astype(dtype)

    def block() -> Array:
        return coordinate_along(chunk.block + chunk.first_block, geometry.grid, axis).astype(dtype)

    readers: dict[str, Callable[[], object]] = {
        "threadIdx": thread,
        "blockIdx": block,
        "position": lambda: block() * geometry.block[axis] + thread(),
        "blockDim": lambda: geometry.block[axis],
        "gridDim": lambda: geometry.grid[axis],
        "lane": lambda: chunk.lane,
        "warp": lambda: chunk.thread // WARP_SIZE,
        "dynamic_shared_bytes": lambda: geometry.shared_bytes,
    }
    m[op.result] = np.array(readers[register](), dtype, ndmin=2)


@handles(ops.Declare)
def _declare(m: Machine, op: ops.Declare) -> None:
    variable = op.variable
    dtype = np.int64 if variable.type.points_to else variable.dtype.numpy
    m[variable] = np.zeros((1,) * (2 + len(variable.shape)), dtype)
    if op.unset:
        m.mark_undefined(variable, ALL, op)


@handles(ops.Assign)
def _assign(m: Machine, op: ops.Assign) -> None:
    value = m[op.value]
    if op.first is not None:
        within = np.arange(op.variable.shape[0]) - m[op.first][..., None]
        is_replaced = (within >= 0) & (within < op.value.shape[0])
        value = np.where(is_replaced, _registers(m, op.value, within), m[op.variable])
    m.assign(op.variable, value)


@handles(ops.Read)
def _read(m: Machine, op: ops.Read) -> None:
    m[op.result] = m[op.variable]


@handles(ops.Table)
def _table(m: Machine, op: ops.Table) -> None:
    m[op.result] = np.array(op.entries, op.result.dtype.numpy, ndmin=3)


@handles(ops.Pick)
def _pick(m: Machine, op: ops.Pick) -> None:
    source = expand(m[op.source], 1)
    picked = source if source.shape[2] == 1 else source[:, :, op.registers]
    m[op.result] = picked if op.result.shape else picked[:, :, 0]


@handles(ops.RegistersAt)
def _registers_at(m: Machine, op: ops.RegistersAt) -> None:
    picked = _registers(m, op.source, m[op.first][..., None] + np.arange(math.prod(op.result.shape)))
    m[op.result] = picked if op.result.shape else picked[:, :, 0]


@handles(ops.Iota)
def _iota(m: Machine, op: ops.Iota) -> None:
    shape = op.result.shape
    lengths = [extent if axis == op.axis else 1 for axis, extent in enumerate(shape)]
    m[op.result] = np.arange(shape[op.axis], dtype=op.result.dtype.numpy).reshape(1, 1, *lengths)


@handles(ops.Broadcast)
def _broadcast(m: Machine, op: ops.Broadcast) -> None:
    m[op.result] = expand(m[op.source], len(op.result.shape))


@handles(ops.Reshape)
def _reshape(m: Machine, op: ops.Reshape) -> None:
    source = whole(m, op.source)
    m[op.result] = source.reshape(source.shape[:2] + op.result.shape)


@handles(ops.Permute)
def _permute(m: Machine, op: ops.Permute) -> None:
    m[op.result] = m[op.source].transpose(0, 1, *(axis + 2 for axis in op.axes))


@handles(ops.CrossesEdge)
def _crosses_edge(m: Machine, op: ops.CrossesEdge) -> None:
    mask = whole(m, op.mask)
    firsts, lasts = mask[:, :, :: op.vector], mask[:, :, op.vector - 1 :: op.vector]
    m[op.result] = np.asarray((firsts & ~lasts).any(axis=2))
