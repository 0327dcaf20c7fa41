"""Runs an elementwise kernel as if its dense arrays had one dimension.

Rows of any length then move in aligned vectors, in the order of memory, and only the last tile overhangs.
An input that is broadcast, such as a bias, is gathered by the row or the column of each element.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from playground.analysis.boxes import long_axes, moved_axes
from playground.analysis.slices import remove_dead_code
from playground.ir import ops
from playground.ir.builder import IRBuilder
from playground.ir.program import Program
from playground.ir.rewriting import rewrite
from playground.ir.scheduler import TileScheduler
from playground.ir.tile_indices import iota
from playground.ir.types import Shape, i32
from playground.ir.values import Access, Value
from playground.ir.verify import verify
from playground.ir.walk import operands, result_of, substitute, walk

from .numbers import LaunchNumbers

_MOVES = (ops.Broadcast, ops.Reshape, ops.Permute)
_ON_SCALARS = (ops.Load, ops.Check, ops.If, ops.For, ops.Block, ops.Break, ops.Continue)


class AxisSource(NamedTuple):
    """One axis of an array takes the output's index along `axis`: all of it, or only that within a piece."""

    axis: int
    is_within_the_piece: bool = False


@dataclass(frozen=True)
class ElementwiseKernel:
    """A kernel that computes each element of its outputs from the same place in its inputs."""

    program: Program
    piece: Shape
    # For each axis of each window. With None, the index is always zero.
    sources: dict[ops.Window, tuple[AxisSource | None, ...]]
    # The checks of these conditions cannot fail if each array has all the elements that `sources` name.
    conditions: frozenset[Value]

    def is_like_the_output(self, window: ops.Window) -> bool:
        return self.sources[window] == tuple(map(AxisSource, range(len(self.piece))))


def find_elementwise(program: Program) -> ElementwiseKernel | None:
    stores = [op for op in program.all_ops if isinstance(op, ops.StoreTile)]
    piece = stores[0].window.view.buffers[0].piece if stores else None
    if piece is None or len(piece) > 3 or program.index_dtype is not i32:
        return None
    # For each tile: the axis of the piece that each of its own long axes ends up along.
    along: dict[Value, dict[int, int]] = {}
    sources, conditions, whole = {}, set[Value](), {axis: axis for axis in long_axes(piece)}
    for op in reversed(program.all_ops):
        result, tiles = result_of(op), [value for value in operands(op) if value.shape]
        axes = along.get(result, {}) if result else whole
        if isinstance(op, ops.LoadTile | ops.StoreTile):
            if (found := _sources(op.window, axes, piece, program, conditions)) is None:
                return None
            sources[op.window] = found
        elif isinstance(op, _MOVES) and op.source.shape:
            moved = moved_axes(op)
            axes = {own: axes[other] for own, other in moved.items() if other in axes}
        elif isinstance(op, ops.Declare | ops.Assign | ops.Read) and tiles and tiles[0].shape != piece:
            return None
        for tile in (tile for tile in tiles if tile.constant is None):
            if along.setdefault(tile, axes) != axes or sorted(axes) != long_axes(tile.shape):
                return None
    kernel = ElementwiseKernel(program, piece, sources, frozenset(conditions))
    written = [window for window in sources if not program.written.isdisjoint(window.view.buffers)]
    return kernel if all(map(kernel.is_like_the_output, written)) else None


def _sources(
    window: ops.Window, axes: dict[int, int], piece: Shape, program: Program, conditions: set[Value]
) -> tuple[AxisSource | None, ...] | None:
    """It adds the condition of the check of the window's tile index."""
    if window.view not in program.arrays.values() or sorted(axes) != long_axes(window.shape):
        return None
    dependence, found = program.dependence, list[AxisSource | None]()
    for own, (index, length) in enumerate(zip(window.origin, window.shape, strict=True)):
        step = 1
        match dependence.sources[index]:
            case [ops.Elementwise(_, "mul", (factor, Value(constant=int() as step)))]:
                index = factor
        match dependence.sources[index]:
            case [ops.Elementwise(_, "select", (exists, chosen, _))]:
                if any(isinstance(op, ops.Check) and op.kind == "tile" for op in dependence.users[exists]):
                    conditions.add(exists)
                    index = chosen
        match dependence.sources[index]:
            case [] if index.constant == 0:
                found.append(AxisSource(axes[own], True) if own in axes else None)
            case [ops.Special(_, name)] if name.startswith("blockIdx"):
                axis = "xyz".index(name[-1])
                if axis >= len(piece) or axes.get(own, axis) != axis or not step == length == piece[axis]:
                    return None
                found.append(AxisSource(axis))
            case _:
                return None
    return tuple(found)


def flattened(kernel: ElementwiseKernel, length: int, run: int) -> Program | None:
    """With tiles of this length, for rows that are a multiple of `run`, which is a power of two.

    None if the kernel turns out to need its block's index, or to do more.
    """
    flattener, program = _Flattener(kernel, length, run), kernel.program
    body = rewrite(program.body, flattener.flat)
    remove_dead_code(body)
    if not all(op in flattener.accesses or _is_elementwise(op) for op in walk(body)):
        return None
    body = flattener.b.region + body
    remove_dead_code(body)
    used = {flattener.numbers["blocks"], *(value for op in walk(body) for value in operands(op))}
    numbers = {name: value for name, value in flattener.numbers.items() if value in used}
    return verify(replace(program, body=body, scheduler=TileScheduler(numbers)))


def _is_elementwise(op: ops.Op) -> bool:
    if isinstance(op, _ON_SCALARS):
        return not any(value.shape for value in operands(op))
    return isinstance(op, ops.Elementwise | ops.Broadcast | ops.Declare | ops.Assign | ops.Read)


class _Flattener:
    def __init__(self, kernel: ElementwiseKernel, length: int, run: int) -> None:
        self.kernel, self.shape, self.numbers = kernel, (length,), LaunchNumbers()
        b = self.b = IRBuilder(kernel.program.span, "tile")
        self.tiles: dict[Value, Value] = {}
        self.accesses: set[ops.Op] = set()
        self.origin = b.times(b.special("blockIdx.x"), length)
        self.numbers["count"].multiple_of = self.numbers[f"extent{len(kernel.piece) - 1}"].multiple_of = run
        # The output's index along each axis, worked out once for each run. The overhang repeats the last run.
        position = b.apply("add", self.origin, iota(b, self.shape))
        first = b.times(b.apply("floor_div", position, run), run)
        self.indices = [b.apply("min", first, b.plus(self.numbers["count"], -run))]
        for axis in range(len(kernel.piece) - 1, 0, -1):
            self.indices[:1] = self.numbers.divide(b, self.indices[0], f"extent{axis}")
        self.indices[-1] = b.plus(self.indices[-1], b.apply("floor_mod", position, run))

    def tile(self, value: Value) -> Value:
        if value.shape and value not in self.tiles:
            self.tiles[value] = replace(value, type=value.type.reshaped(self.shape))
        return self.tiles.get(value, value)

    def flat(self, op: ops.Op) -> ops.Region:
        if isinstance(op, ops.Check) and (op.condition in self.kernel.conditions or op.kind == "overhang"):
            return []
        if isinstance(op, ops.LoadTile | ops.StoreTile):
            self.accesses.add(access := self.access(op))
            return [access]
        if isinstance(op, _MOVES) and op.source.shape and op.result.shape:
            return [ops.Elementwise(self.tile(op.result), "cast", (self.tile(op.source),), span=op.span)]
        if isinstance(op, ops.Reshape) and op.result.shape:
            return [ops.Broadcast(self.tile(op.result), op.source, span=op.span)]
        copy = substitute(op, self.tile)
        return [replace(copy, result=self.tile(copy.result)) if isinstance(copy, ops.Pure) else copy]

    def access(self, op: ops.LoadTile | ops.StoreTile) -> ops.Op:
        b, view = self.b, op.window.view
        if isinstance(op, ops.LoadTile) and not self.kernel.is_like_the_output(op.window):
            indices = tuple(map(self.index_from, self.kernel.sources[op.window]))
            return ops.Load(
                self.tile(op.result), Access(view, indices, checked=False), op.padding, span=op.span
            )
        view = replace(view, shape=(self.numbers["count"],), strides=(b.index(1),))
        window = ops.Window(view, (self.origin,), self.shape)
        if isinstance(op, ops.StoreTile):
            return replace(op, window=window, value=self.tile(op.value))
        return replace(op, result=self.tile(op.result), window=window, at_least=())

    def index_from(self, source: AxisSource | None) -> Value:
        if source is None:
            return self.b.broadcast(self.b.index(0), self.shape)
        index, length = self.indices[source.axis], self.kernel.piece[source.axis]
        return self.b.apply("floor_mod", index, length) if source.is_within_the_piece else index
