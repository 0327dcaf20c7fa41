"""Two ways to run a kernel that is bound by memory on other blocks than those of its own grid.

    flat      An elementwise kernel on dense arrays runs as if they had one dimension. Rows of any length then
              move in aligned vectors, in the order of memory, and only the last tile overhangs.
    packed    A GPU starts too few blocks each second to keep its memory busy with short rows. So one warp
              takes each piece, and a block has several warps.

A trace still has the kernel's own blocks. `runtime.regrouping` chooses, from the sizes of a launch.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from playground.analysis.slices import remove_dead_code
from playground.ir import ops
from playground.ir.builder import IRBuilder
from playground.ir.program import Program
from playground.ir.rewriting import rewrite
from playground.ir.scheduler import TileScheduler
from playground.ir.types import WARP_SIZE, Shape, Type, ceil_div, i32
from playground.ir.values import Value, View
from playground.ir.verify import verify
from playground.ir.walk import operands, result_of, substitute, walk

_ELEMENTWISE = (ops.Elementwise, ops.Declare, ops.Assign, ops.Read, ops.LoadTile, ops.StoreTile)
_CONTROL = (ops.If, ops.For, ops.Block, ops.Break, ops.Continue)


@dataclass(frozen=True)
class Regrouping:
    kind: Literal["flat", "packed"]
    # How many elements or pieces there are, and how many each block takes.
    count: int
    per_block: int
    # For each flat tile, or for each piece.
    warps: int

    def numbers(self) -> dict[str, int]:
        return {"blocks": ceil_div(self.count, self.per_block), "count": self.count}

    def __str__(self) -> str:
        if self.kind == "flat":
            return (
                f"the arrays are taken as flat, and each block computes {self.per_block:,} of their elements"
            )
        return f"each block takes {self.per_block} pieces, one for each of its warps"


def _numbers() -> dict[str, Value]:
    return {name: Value(Type(i32), name) for name in ("blocks", "count")}


def flattened(program: Program, length: int) -> Program | None:
    """With tiles of this length, for a launch whose tiles all come from dense arrays of one shape.

    None unless each block only computes its own piece, element by element.
    """
    windows = [op.window for op in program.all_ops if isinstance(op, ops.LoadTile | ops.StoreTile)]
    piece = next((window.view.buffers[0].piece for window in windows if window.view.buffers[0].piece), None)
    if piece is None or program.index_dtype is not i32:
        return None
    # With arrays of one shape, the checks of these conditions cannot fail.
    sure: set[Value] = set()
    if not all(_is_own_piece(window, piece, program, sure) for window in windows):
        return None
    b, numbers = IRBuilder(program.span, "tile"), _numbers()
    origin, unit = b.times(b.special("blockIdx.x"), length), b.index(1)
    flat: dict[Value, Value] = {}

    def flat_value(value: Value) -> Value:
        if value.shape and value not in flat:
            flat[value] = replace(value, type=value.type.reshaped((length,)))
        return flat.get(value, value)

    def with_flat_window(op: ops.Op) -> ops.Region:
        if isinstance(op, ops.LoadTile | ops.StoreTile):
            view = View(op.window.view.name, op.window.view.base, b.index(0), (numbers["count"],), (unit,))
            return [replace(op, window=ops.Window(view, (origin,), (length,)))]
        return [] if isinstance(op, ops.Check) and (op.condition in sure or op.kind == "overhang") else [op]

    def with_flat_tiles(op: ops.Op) -> ops.Region:
        result, copy = getattr(op, "result", None), substitute(op, flat_value)
        return [copy if result is None else replace(copy, result=flat_value(result))]  # type: ignore[call-arg]

    body = rewrite(program.body, with_flat_window)
    remove_dead_code(body)
    if not all(_is_elementwise(op, piece) for op in walk(body)):
        return None
    body = b.region + rewrite(body, with_flat_tiles)
    return verify(replace(program, body=body, scheduler=TileScheduler(numbers)))


def _is_own_piece(window: ops.Window, piece: Shape, program: Program, conditions: set[Value]) -> bool:
    """It adds the conditions of the checks of the window's tile index."""
    if window.shape != piece or len(piece) > 3 or window.view not in program.arrays.values():
        return False

    def maker(value: Value) -> ops.Op | None:
        return next(iter(program.dependence.sources[value]), None)

    for axis, index, length in zip("xyz", window.origin, piece, strict=False):
        if length > 1:
            match maker(index):
                case ops.Elementwise(_, "mul", (factor, Value(constant=step))) if step == length:
                    index = factor
                case _:
                    return False
        match maker(index):
            case ops.Elementwise(_, "select", (exists, chosen, _)) if _guards_a_tile(exists, program):
                conditions.add(exists)
                index = chosen
        if not isinstance(special := maker(index), ops.Special) or special.name != f"blockIdx.{axis}":
            return False
    return True


def _guards_a_tile(condition: Value, program: Program) -> bool:
    return any(isinstance(op, ops.Check) and op.kind == "tile" for op in program.dependence.users[condition])


def _is_elementwise(op: ops.Op, piece: Shape) -> bool:
    shapes = {value.shape for value in (*operands(op), result_of(op)) if value is not None}
    if isinstance(op, ops.Broadcast):
        return not op.source.shape and op.result.shape == piece
    if isinstance(op, ops.Load | ops.Check):
        return shapes <= {()}
    is_plain = isinstance(op, (*_ELEMENTWISE, *_CONTROL))
    return is_plain and shapes <= {(), piece}


def packed(program: Program, pieces: int) -> Program | None:
    """One warp's program, with this many warps to a block. None if it needs anything of the block."""
    if program.threads != WARP_SIZE or program.scratch_bytes or program.has(ops.Barrier, ops.For, ops.Loop):
        return None
    b, numbers = IRBuilder(program.span, "thread", program.index_dtype), _numbers()
    piece = b.apply(
        "add", b.apply("mul", b.special("blockIdx.x", i32), pieces), b.special("threadIdx.y", i32)
    )
    b.emit(ops.If, b.apply("ge", piece, numbers["count"]), [ops.Return(span=program.span)], [])
    known = {"blockIdx.x": piece, "gridDim.x": numbers["count"]}

    def rule(op: ops.Op) -> ops.Region:
        if isinstance(op, ops.Special) and op.name in known:
            return [ops.Elementwise(op.result, "cast", (known[op.name],), span=op.span)]
        return [op]

    scheduler = TileScheduler(numbers, pieces_in_a_block=pieces)
    return verify(replace(program, body=b.region + rewrite(program.body, rule), scheduler=scheduler))
