"""Finds a tile kernel's main loop of matmuls, and the facts about it that a schedule depends on."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from playground.analysis.loops import exits
from playground.analysis.ranges import Ranges
from playground.analysis.slices import Node, ProgramSlice, backward_slice, data_slice, forward_slice
from playground.ir import ops
from playground.ir.builder import IRBuilder
from playground.ir.dependence import Dependence
from playground.ir.program import Program
from playground.ir.types import Dim3, Number
from playground.ir.values import Value, Variable, View, constant
from playground.ir.walk import defined, operands, view_of, walk, writes

_ON_SCALARS = (ops.Elementwise, ops.Special, ops.Read, ops.Assign)


@dataclass(frozen=True)
class LoopLoad:
    op: ops.Op
    view: View
    nbytes: int
    # Blocks that differ only along the other axes of the grid load the same tile.
    axes: frozenset[int]


@dataclass(frozen=True, eq=False)
class MainLoop:
    program: Program
    loop: ops.For
    matmuls: list[ops.Mma]
    loads: list[LoopLoad]
    # All that the loop's bounds are computed from.
    bounds: ProgramSlice
    # Whether the loop lies directly in the kernel's body, and nothing up to its end writes or leaves.
    # Several blocks may then run the kernel that far for one piece.
    is_repeatable: bool
    # The variables that it only adds products to. Empty if it carries anything else between iterations,
    # apart from its `bookkeeping`.
    accumulators: tuple[Variable, ...]

    @property
    def reads_its_outputs(self) -> bool:
        """Then no block may run it for a piece that another block will store meanwhile."""
        return not self.program.read.isdisjoint(self.program.written)

    @property
    def is_the_only_loop(self) -> bool:
        return sum(isinstance(op, ops.For | ops.Loop) for op in self.program.all_ops) == 1

    @property
    def uneven_axes(self) -> frozenset[int]:
        """The axes of the grid along which the number of steps may vary."""
        return _axes_in(self.bounds)

    def steps(self, scalars: Mapping[Value, Number], grid: Dim3, block: Mapping[int, int]) -> int | None:
        """How many iterations a block runs, whose index is 0 along the axes that `block` leaves out.

        None if the host cannot know, as when a bound is loaded.
        """
        b, loop = IRBuilder(self.loop.span, "tile", self.program.index_dtype), self.loop
        known = {
            value: constant(scalars[value], value.dtype) for value in self.bounds.needed if value in scalars
        }
        for op in filter(self.bounds.kept.__contains__, self.program.all_ops):
            if isinstance(op, ops.Special):
                number = block.get(_axis_of(op), 0) if op.name.startswith("blockIdx") else grid[_axis_of(op)]
                known[op.result] = constant(number, op.result.dtype)
            elif isinstance(op, ops.Elementwise):
                known[op.result] = b.raw(op.name, op.result.type, *(known.get(v, v) for v in op.operands))
        start, stop, step = (known.get(bound, bound).constant for bound in (loop.start, loop.stop, loop.step))
        if start is None or stop is None or not step:
            return None
        return max(0, -((int(start) - int(stop)) // int(step)))

    def most_steps(self, scalars: Mapping[Value, Number], grid: Dim3) -> int:
        """A bound on the iterations of every block."""
        inputs: dict[Value | str, tuple[int, int]] = {
            value: (int(number), int(number)) for value, number in scalars.items() if value.dtype.is_integer
        }
        inputs |= {f"gridDim.{letter}": (1, count) for letter, count in zip("xyz", grid, strict=True)}
        low, high = Ranges(self.program, None, inputs).of(self.loop.index)
        return (high - low) // abs(int(self.loop.step.constant or 1)) + 1


def find_main_loop(program: Program) -> MainLoop | None:
    """The outermost loop with the most multiply-adds. None if the blocks must be left as they are."""
    if program.stage != "tile" or program.has(ops.Print, ops.Loop, ops.CallCpp):
        return None
    if any(isinstance(op, ops.Atomic) and op.operation in ("cas", "exch") for op in program.all_ops):
        return None
    loops = [op for op in program.all_ops if isinstance(op, ops.For)]
    loop = max(loops, key=lambda each: multiply_adds(_matmuls_in(each)), default=None)
    if loop is None or not (matmuls := _matmuls_in(loop)):
        return None
    loads = [
        LoopLoad(op, view, math.prod(op.result.shape) * view.dtype.itemsize, _axes_of_load(program, op))
        for op in walk(loop.body)
        if isinstance(op, ops.LoadTile | ops.Load) and (view := view_of(op))
    ]
    so_far = program.body[: program.body.index(loop) + 1] if loop in program.body else []
    is_repeatable = bool(so_far) and not exits(so_far) and not any(map(writes, walk(so_far)))
    bounds = data_slice(program.dependence, (loop.start, loop.stop, loop.step))
    return MainLoop(program, loop, matmuls, loads, bounds, is_repeatable, _accumulators(loop))


def multiply_adds(matmuls: Iterable[ops.Mma]) -> int:
    return sum(math.prod(op.result.shape) * op.a.shape[-1] for op in matmuls)


def _matmuls_in(loop: ops.For) -> list[ops.Mma]:
    return [op for op in walk(loop.body) if isinstance(op, ops.Mma)]


def _axis_of(op: ops.Special) -> int:
    return "xyz".index(op.name[-1])


def _axes_in(part: ProgramSlice) -> frozenset[int]:
    specials = (op for op in part.kept if isinstance(op, ops.Special))
    return frozenset(_axis_of(op) for op in specials if op.name.startswith("blockIdx"))


def _axes_of_load(program: Program, load: ops.Op) -> frozenset[int]:
    def needs(node: Node) -> Iterable[Node]:
        """Blocks whose loops stop at different places still load the same tiles until then."""
        if isinstance(node, ops.For):
            return node.start, node.step
        return operands(node) if isinstance(node, ops.Op) else ()

    def follows_control(op: ops.Op) -> bool:
        """What a variable holds depends on the branches around its assignments too."""
        return isinstance(op, (ops.Assign, ops.If, *ops.JUMPS))

    return _axes_in(backward_slice(program.dependence, [load], needs, follows_control))


def bookkeeping(loop: ops.For) -> ops.Region:
    """The ops that update scalars which only the code after the loop needs, such as how many rows of an
    accumulator hold data. They could run in a loop of their own."""
    dependence = Dependence(loop.body)
    assigns = [op for op in loop.body if isinstance(op, ops.Assign) and not op.variable.shape]
    kept = data_slice(dependence, assigns).kept
    carried = forward_slice(loop.body, [op.variable for op in assigns], operands)
    is_apart = all(
        op in loop.body and isinstance(op, _ON_SCALARS) and not defined(op)[0].shape for op in kept
    ) and all(op in kept for value in carried for op in dependence.users[value])
    return [op for op in loop.body if op in kept] if is_apart else []


def _accumulators(loop: ops.For) -> tuple[Variable, ...]:
    apart = bookkeeping(loop)
    inside = [op for op in walk(loop.body) if op not in apart]
    own = {op.variable for op in inside if isinstance(op, ops.Declare)}
    carried = dict.fromkeys(
        op.variable for op in inside if isinstance(op, ops.Assign) and op.variable not in own
    )

    def users(value: Value) -> list[ops.Op]:
        return [op for op in inside for operand in operands(op) if operand is value]

    def matmuls_added_to(variable: Variable) -> int | None:
        """None unless each step reads it, passes it through matmuls as their accumulator, and assigns it."""
        match users(variable):
            case [ops.Read(total), ops.Assign() as assign] if (
                assign in loop.body and variable.dtype.bits == 32
            ):
                count = 0
                while len(found := users(total)) == 1 and isinstance(op := found[0], ops.Mma):
                    if op.accumulator is not total:
                        return None
                    total, count = op.result, count + 1
                return count if found == [assign] else None
        return None

    counts = {variable: matmuls_added_to(variable) for variable in carried}
    is_counted = loop.step.constant and loop.index.dtype.bits == 32 and not exits(loop.body)
    return tuple(filter(counts.get, carried)) if is_counted and None not in counts.values() else ()
