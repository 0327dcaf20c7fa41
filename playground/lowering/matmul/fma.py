"""A matmul of any dtype and shape, in plain multiply-adds.

Both operands are in shared memory. For each k, a thread loads its rows of one and its columns of the other,
and adds their outer product to its registers: 8 x 8 results take 64 multiply-adds for 16 numbers loaded.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from playground.analysis.addresses import VECTOR_BYTES
from playground.ir import hardware, ops
from playground.ir.control import counting
from playground.ir.layout import Bit, Layout, bits_of, coalesced, log2
from playground.ir.numerics import TF32_BITS
from playground.ir.types import Type, i32, u32
from playground.ir.values import Value, View

from ..copies.shared_tiles import SharedTile
from ..registers import TileRegisters
from ..thread_code import xor_of_constant
from .operands import Operand, RegisterOperand, rounded

# More multiply-adds than this in a row would not stay in the instruction cache.
_MOST_UNROLLED = 2048
# How many registers the operands that are loaded along k may take.
_MOST_LOADED_REGISTERS = 64
# So many multiply-adds hide the latency of the next run's loads.
_LEAST_BETWEEN_BARRIERS = 128


def fma_layout(result: Type, threads: int, contiguous: Sequence[bool]) -> Layout:
    """Gives each thread a part that is nearly square, and that it can load with no bank conflicts.

    Along an axis that is `contiguous` in its operand, a thread has whole vectors. Along another, neighbouring
    lanes have neighbouring rows, which the swizzle puts in different banks.
    """
    shape, itemsize = result.shape, result.dtype.itemsize
    if len(shape) > 2:
        return coalesced(shape, threads, vector=4)
    free = [[Bit(axis, position) for position in range(log2(shape[axis]))] for axis in (0, 1)]
    left_over = [len(bits) for bits in free]
    axes: list[int] = []
    while len(axes) < log2(threads) and any(left_over):
        axis = max((0, 1), key=lambda each: (left_over[each], not contiguous[each]))
        left_over[axis] -= 1
        axes.append(axis)
    vectors = []
    for axis in (1, 0):
        length = min(log2(VECTOR_BYTES // itemsize), left_over[axis]) if contiguous[axis] else 0
        vectors += free[axis][:length]
        del free[axis][:length]
    # The thread's bits alternate between the axes, so that the lanes of a warp share what they load.
    taken = [bit for axis in (1, 0) for bit in enumerate(free[axis][: axes.count(axis)])]
    spread = [bit for _, bit in sorted(taken, key=lambda pair: pair[0])]
    rest = [bit for bit in free[1] + free[0] if bit not in spread]
    return Layout(shape, (*vectors, *rest), (*spread, *[None] * (log2(threads) - len(spread))))


@dataclass(frozen=True)
class _Stored:
    memory: View
    start: Value | int
    weights: dict[Bit, int]
    k_axis: int
    # The thread's elements for one k.
    line: Layout

    @property
    def is_along_k(self) -> bool:
        return self.weights.get(Bit(self.k_axis, 0)) == 1

    def k_weights(self, first: int, stop: int) -> list[int]:
        """The weights of the bits of k that count from `first` to `stop`."""
        return [self.weights[Bit(self.k_axis, position)] for position in range(log2(first), log2(stop))]


def _stored(registers: TileRegisters, operand: Operand, layout: Layout, k_axis: int) -> _Stored:
    line = layout.without([bit for bit in layout.bits if bit.axis == k_axis])
    if isinstance(operand, SharedTile):
        b, start = registers.b, operand.start
        if start.constant is None:
            # NVRTC would turn the sums of offsets into ORs, whose constants do not fold into the loads.
            start = b.make(hardware.Hide, Type(i32), b.cast(start, i32))
        return _Stored(operand.memory, start, operand.weights, k_axis, line)
    assert isinstance(operand, RegisterOperand)
    shape = operand.layout.shape
    weights = {bit: 1 << position for position, bit in enumerate(bits_of(shape))}
    memory = registers.scratch(operand.value.dtype, math.prod(shape), "operand")
    registers.store_shared(operand.value, operand.layout, memory, weights)
    return _Stored(memory, 0, weights, k_axis, line)


def _back_and_forth(layout: Layout, by_columns: bool) -> list[int]:
    """The registers row by row, with every other row reversed. Each multiply-add then shares a factor with
    the last, and takes it from the reuse cache, since the register file has only two banks."""
    rank = len(layout.shape)
    rows, columns = (layout.register_offsets(axis) for axis in (rank - 2, rank - 1))
    if by_columns:
        rows, columns = columns, rows
    direction = {row: (-1) ** number for number, row in enumerate(sorted(set(rows)))}
    return sorted(range(layout.register_count), key=lambda r: (rows[r], columns[r] * direction[rows[r]]))


def fma_matmul(
    registers: TileRegisters, op: ops.Mma, layout: Layout, left: Operand, right: Operand, start: Value
) -> Value:
    b, rank, depth = registers.b, len(layout.shape), op.a.shape[-1]
    total = b.variable("matmul", registers.spread(start, layout))
    stored = [_stored(registers, left, layout, rank - 1), _stored(registers, right, layout, rank - 2)]
    # A few k are taken at a time, so that an operand whose k is contiguous is read in vectors too.
    along_k = sum(each.line.register_count for each in stored if each.is_along_k)
    run = min(depth, VECTOR_BYTES // start.dtype.itemsize) if along_k else 1
    while run > 1 and run * along_k * start.dtype.itemsize > 4 * _MOST_LOADED_REGISTERS:
        run //= 2
    unrolled = min(depth, max(run, min(_MOST_UNROLLED // layout.register_count, 32)))
    order = _back_and_forth(layout, by_columns=stored[1].is_along_k and not stored[0].is_along_k)

    def factors(operand: _Stored, step: Value, number: int) -> list[Value]:
        """For each k of a run, the operand's element for each register of the result."""
        k_bits = (Bit(operand.k_axis, position) for position in range(log2(run)))
        lines = replace(operand.line, registers=(*k_bits, *operand.line.registers))
        fixed = xor_of_constant(number, operand.k_weights(run, unrolled))
        moved = step, operand.k_weights(unrolled, depth)
        loaded = registers.load_shared(lines, operand.memory, operand.weights, operand.start, fixed, moved)
        if op.truncates:
            loaded = b.bitcast(b.apply("and", b.bitcast(loaded, u32), TF32_BITS), loaded.dtype)
        loaded = b.cast(rounded(b, op, loaded), start.dtype)
        each_k = [registers.pick(loaded, range(k, lines.register_count, run)) for k in range(run)]
        return [registers.pick(registers.convert(values, operand.line, layout), order) for values in each_k]

    with counting(b, "step", b.index(depth // unrolled), stoppable=False, unroll_count=1) as step:
        so_far = registers.pick(b.read(total), order)
        for number in range(unrolled // run):
            loaded = [factors(operand, step, number) for operand in stored]
            if run > 1 and run * layout.register_count >= _LEAST_BETWEEN_BARRIERS:
                b.emit(ops.WarpBarrier, b.cast(-1, u32), purpose="Keeps ptxas from mixing the runs along k.")
            for pair in zip(*loaded, strict=True):
                if start.dtype.is_float:
                    so_far = b.apply("fma", *pair, so_far)
                else:
                    so_far = b.apply("add", b.apply("mul", *pair), so_far)
        b.emit(ops.Assign, total, registers.pick(so_far, [order.index(r) for r in range(len(order))]))
    return b.read(total)
