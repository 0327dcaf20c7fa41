"""The tiles of a kernel that are worth a look, and the registers in which lowering put them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from playground.diagnostics import Span
from playground.ir import ops
from playground.ir.layout import Layout
from playground.ir.types import WARP_SIZE, DType, Shape
from playground.ir.values import Value
from playground.ir.walk import result_of
from playground.lowering import arrange, plain_addresses
from playground.lowering.matmul.choice import MatmulPlan, operand_layout
from playground.lowering.matmul.preparing import prepare_matmuls
from playground.lowering.padding import pad_tiles
from playground.runtime.builds import Build


@dataclass(frozen=True)
class HeldTile:
    name: str
    span: Span
    shape: Shape
    dtype: DType
    # None for a tile that tensor cores read straight from shared memory. Its shape may have padding.
    layout: Layout | None
    # The part of it that one tensor-core instruction of one warp works on.
    fragment: Shape | None = None
    remark: str = ""


def held_tiles(build: Build) -> list[HeldTile]:
    """Each has a name of its own, which is the same on every chip."""
    program = build.source
    if program.stage != "tile":
        return []
    warps = (build.lowered.threads or 0) // WARP_SIZE
    program, true_shapes = pad_tiles(program)
    program = prepare_matmuls(plain_addresses(program), build.target, build.options.warps)
    _, matmuls, _, layouts = arrange(program, build.target, warps)
    multiplied = {tile for op in matmuls if isinstance(op, ops.Mma) for tile in (op.a, op.b, op.result)}
    found: dict[str, HeldTile] = {}

    def add(tile: HeldTile) -> None:
        name = tile.name if tile.name not in found else f"{tile.name}, line {tile.span.line}"
        found.setdefault(name, replace(tile, name=name))

    def plain(name: str, tile: Value, span: Span) -> None:
        if tile in layouts and tile not in multiplied and name not in found:
            add(HeldTile(name, span, true_shapes.get(tile, tile.shape), tile.dtype, layouts[tile]))

    for op in program.all_ops:
        if isinstance(op, ops.Mma):
            for tile in _matmul_tiles(op, matmuls[op], layouts):
                add(tile)
        elif isinstance(op, ops.StoreTile):
            plain(op.value.name or f"tile for {op.window.view.name}", op.value, op.span)
        elif isinstance(op, ops.LoadTile):
            plain(op.result.name or f"tile of {op.window.view.name}", op.result, op.span)
        elif (result := result_of(op)) is not None and result.name and not isinstance(op, ops.Read):
            plain(result.name, result, op.span)
    return list(found.values())


def _matmul_tiles(op: ops.Mma, matmul: MatmulPlan, layouts: dict[Value, Layout]) -> Iterator[HeldTile]:
    instruction = matmul.instruction
    depth = instruction.depth if instruction else 0
    if instruction is None:
        remark = f"It is multiplied with plain arithmetic: {matmul.note}."
    elif instruction.family == "wgmma":
        remark = f"Tensor cores use wgmma, four warps to {instruction.rows} rows."
    else:
        remark = f"Tensor cores use mma.sync.{instruction.shape}."
    m, n, k = op.lengths
    tiles = [
        (op.result, "accumulator", (m, n), (16, 8), True),
        (op.a, "left operand", (m, k), (16, depth), matmul.left_in_registers),
        (op.b, "right operand", (k, n), (depth, 8), matmul.path == "mma.sync"),
    ]
    for tile, role, sides, fragment, in_registers in tiles:
        held = HeldTile(
            tile.name or role,
            op.span,
            tile.shape[:-2] + sides,
            tile.dtype,
            matmul.accumulator,
            fragment,
            remark,
        )
        if matmul.path == "fma":
            layout = matmul.accumulator if tile is op.result else layouts.get(tile)
            if layout is not None:
                yield replace(held, layout=layout, fragment=None)
        elif tile is op.result:
            yield held
        elif in_registers:
            yield replace(held, layout=operand_layout(op, matmul.accumulator, left=tile is op.a))
        else:
            yield replace(held, layout=None, remark="wgmma reads it straight from shared memory.")
