"""What the shapes of a launch's arrays settle about its tiles' overhang."""

from __future__ import annotations

from collections.abc import Mapping

from playground.diagnostics import LaunchError
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.types import Number
from playground.ir.values import Value


def _unpadded_tiles(program: Program) -> list[ops.LoadTile]:
    return [op for op in program.all_ops if isinstance(op, ops.LoadTile) and not op.is_padded]


def unpadded_windows(program: Program) -> list[ops.Window]:
    """The windows whose overhang holds no data."""
    masked = [op.unpadded[0] for op in program.all_ops if isinstance(op, ops.Load) and op.unpadded]
    return [op.window for op in _unpadded_tiles(program)] + masked


def can_overhang(program: Program, scalars: Mapping[Value, Number]) -> bool:
    """Whether a load with no padding can overhang, given the values of the program's inputs."""
    for window in unpadded_windows(program):
        for extent, length in zip(
            window.view.shape, window.view.buffers[0].piece or window.shape, strict=True
        ):
            size = scalars.get(extent, extent.constant)
            if length > 1 and (size is None or size % length or not window.on_grid):
                return True
    return False


def require_long_enough(program: Program, scalars: Mapping[Value, Number]) -> None:
    """The input of `load_tile_like` must have an element for each one of the output."""
    for op in _unpadded_tiles(program):
        view = op.window.view
        for axis, (extent, least) in enumerate(zip(view.shape, op.at_least, strict=False)):
            have, need = (scalars.get(each, each.constant) for each in (extent, least))
            if have is not None and need is not None and have < need:
                output = next(name for name, array in program.arrays.items() if least in array.shape)
                where = f" along axis {axis}" if view.rank > 1 else ""
                raise LaunchError(
                    f"{view.name} is shorter than {output}: it has {have:,} elements{where}, "
                    f"and {output} has {need:,}",
                    op.span,
                    hint='Pass arrays of one shape. To fill in what is missing, add padding_mode="zero".',
                )
