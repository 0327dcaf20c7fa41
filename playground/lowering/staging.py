"""Finds the loads that only feed tensor cores, which can go straight to shared memory, and the loops
in which those loads can be started several steps ahead."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from playground.ir import ops
from playground.ir.layout import Layout
from playground.ir.program import Program
from playground.ir.targets import Target
from playground.ir.types import i32
from playground.ir.values import Value, Variable
from playground.ir.walk import operands, result_of, walk

from .coalescing import VECTOR_BYTES, contiguous_axis, widest_vector
from .products import Products

_MOST_TENSOR_MAP_RANK = 5


@dataclass(eq=False)
class StagedLoad:
    op: ops.LoadTile
    # The window's two long axes. The inner one is contiguous in shared memory.
    outer: int
    inner: int
    users: list[ops.Mma] = field(default_factory=list)
    # It can be copied 16 bytes at a time, without passing through registers.
    direct: bool = False


@dataclass
class Pipeline:
    engine: Literal["tma", "cp.async", "registers"]
    loads: list[StagedLoad]
    # The loop's ops that compute the loads' corners from its index.
    recipe: list[ops.Op]
    # The products that only add to a variable, and so may still be running when the next step begins.
    in_flight: dict[ops.Op, Variable]
    # Failing that, a step's last product and the assignment of its result, which the next step waits for.
    held_over: tuple[ops.Mma, ops.Assign] | None = None


@dataclass
class Staging:
    # For a staged tile and its reshapes and transposes: the load, and the window's axis behind each axis.
    views: dict[Value, tuple[StagedLoad, tuple[int | None, ...]]] = field(default_factory=dict)
    pipelines: dict[ops.Op, Pipeline] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    has_async_copies: bool = False

    def note(self, op: ops.Op, text: str) -> None:
        self.notes.append(f"line {op.span.line}: {text}")


Users = dict[Value, list[ops.Op]]


def find_staging(program: Program, products: Products, target: Target) -> Staging:
    staging, users = Staging(has_async_copies=target.capability >= 80), defaultdict(list)
    for op in program.all_ops:
        for value in operands(op):
            users[value].append(op)
    for op in program.all_ops:
        if isinstance(op, ops.LoadTile):
            _stage(op, users, products, staging)
        elif op in products and products[op].note:
            staging.note(op, products[op].note)
    for op in program.all_ops:
        if isinstance(op, ops.For | ops.Loop):
            _find_pipeline(op, program, users, products, staging)
            _note_separate_sums(op, users, products, staging)
    return staging


def _note_separate_sums(loop: ops.For | ops.Loop, users: Users, products: Products, staging: Staging) -> None:
    """`acc += x @ y` rounds each product before it is added, so it cannot be made one instruction."""
    carried = {op.result for op in loop.body if isinstance(op, ops.Read)}
    for op in loop.body:
        if not isinstance(op, ops.Mma) or op.accumulator.constant is None or products[op].path == "fma":
            continue
        steps = list(users[op.result])
        for step in steps:
            if isinstance(step, ops.Elementwise) and step.name == "cast":
                steps += users[step.result]
            elif isinstance(step, ops.Elementwise) and step.name == "add" and carried & set(step.operands):
                staging.note(
                    op,
                    "this product starts from zero and is added afterwards. "
                    "acc = mma(x, y, acc) adds on the tensor cores, and keeps the sum's precision",
                )


def _stage(op: ops.LoadTile, users: Users, products: Products, staging: Staging) -> None:
    window = op.window
    long_axes = [axis for axis, extent in enumerate(window.shape) if extent > 1]
    if len(long_axes) != 2 or not op.result.dtype.is_half:
        return
    outer, inner = long_axes[::-1] if contiguous_axis(window) == long_axes[0] else long_axes
    load, has_other_use = StagedLoad(op, outer, inner), False
    pending = [(op.result, tuple(axis if axis in long_axes else None for axis in range(len(window.shape))))]
    for tile, axes in pending:
        for user in users[tile]:
            if isinstance(user, ops.Permute):
                pending.append((user.result, tuple(axes[axis] for axis in user.axes)))
            elif isinstance(user, ops.Reshape) and _long(user.result.shape) == _long(tile.shape):
                remaining = iter(axis for axis in axes if axis is not None)
                pending.append(
                    (user.result, tuple(next(remaining) if n > 1 else None for n in user.result.shape))
                )
            elif isinstance(user, ops.Mma) and tile is not user.accumulator and products[user].path != "fma":
                load.users.append(user)
            else:
                has_other_use = True
    if not load.users:
        return
    name = window.view.name
    if has_other_use:
        staging.note(op, f"{name} is loaded through registers, because mma is not this tile's only use")
        return
    is_aligned = (
        contiguous_axis(window) == inner and widest_vector(window) * op.result.dtype.itemsize == VECTOR_BYTES
    )
    is_one_array = len(window.view.buffers) == 1
    load.direct = is_aligned and is_one_array and op.padding.constant == 0
    if not is_aligned:
        staging.note(
            op,
            f"{name} is unaligned, so it is loaded element by element. The "
            "fast path needs a whole array with "
            "one contiguous axis, whose start and other strides are multiples of 16 bytes",
        )
    elif not is_one_array:
        staging.note(op, "this tile is loaded through registers, because its array is chosen at run time")
    elif not load.direct:
        staging.note(op, f"{name} is loaded through registers, because its padding is not zero")
    staging.views.update((tile, (load, axes)) for tile, axes in pending)


def _long(shape: tuple[int, ...]) -> list[int]:
    return [extent for extent in shape if extent > 1]


def _conditional(region: ops.Region) -> Iterator[ops.Op]:
    """The ops under a region's branches, but not those in loops."""
    for op in region:
        if isinstance(op, ops.If):
            yield from (*op.then, *op.otherwise, *_conditional(op.then + op.otherwise))


def _find_pipeline(
    loop: ops.For | ops.Loop, program: Program, users: Users, products: Products, staging: Staging
) -> None:
    for op in _conditional(loop.body):
        if isinstance(op, ops.LoadTile) and op.result in staging.views:
            staging.note(op, "this load is not pipelined: it is inside an `if`")
    loads = [
        staging.views[op.result][0]
        for op in loop.body
        if isinstance(op, ops.LoadTile) and op.result in staging.views
    ]
    if not loads:
        if any(op in products and products[op].path != "fma" for op in loop.body):
            staging.note(
                loop, "the loop is not pipelined: none of its loads goes straight to mma as f16 or bf16"
            )
        return
    inside = list(walk(loop.body))
    own_targets = {op.target for op in inside if isinstance(op, ops.For | ops.Loop | ops.Block)}
    leaves = any(
        isinstance(op, ops.JUMPS) and getattr(op, "target", None) not in own_targets for op in inside
    )
    if (
        not isinstance(loop, ops.For)
        or leaves
        or not (loop.step.constant or 0) > 0
        or loop.index.dtype.bits > 32
    ):
        staging.note(
            loop, "the loop is not pipelined: it must be a 32-bit range that counts up, with no early exit"
        )
        return
    makers = {result: op for op in inside if (result := result_of(op)) is not None}
    recipe: set[ops.Op] = set()
    ahead = []
    for load in loads:
        needed = _recipe(load.op, makers)
        if needed is None or any(buffer in program.written for buffer in load.op.window.view.buffers):
            staging.note(load.op, "this load is not pipelined: it depends on more than the loop's index")
        else:
            ahead.append(load)
            recipe |= needed
    if not ahead:
        return
    pipeline = Pipeline("registers", ahead, [op for op in loop.body if op in recipe], {})
    if staging.has_async_copies and all(load.direct for load in ahead):
        pipeline.engine = "cp.async"
        # A loop inside could be interrupted, and must not leave the copy engine running.
        simple = program.index_dtype is i32 and not any(isinstance(op, ops.For | ops.Loop) for op in inside)
        if simple and all(_suits_copy_engine(load, program, products) for load in ahead):
            pipeline.engine = "tma"
        path = "wgmma" if pipeline.engine == "tma" else "mma.sync"
        if all(products[op].path == path for op in inside if op in products):
            pipeline.in_flight = _in_flight(loop, inside, makers, users, staging, ahead)
            if path == "wgmma" and not pipeline.in_flight:
                pipeline.held_over = _held_over(loop, inside, users, products, staging, ahead)
    staging.pipelines[loop] = pipeline


def _recipe(load: ops.LoadTile, makers: dict[Value, ops.Op]) -> set[ops.Op] | None:
    needed: set[ops.Op] = set()
    pending = list(operands(load))
    for value in pending:
        if (maker := makers.get(value)) is not None and maker not in needed:
            if not isinstance(maker, ops.Elementwise | ops.Special) or value.shape:
                return None
            needed.add(maker)
            pending.extend(operands(maker))
    return needed


def _suits_copy_engine(load: StagedLoad, program: Program, products: Products) -> bool:
    view = load.op.window.view
    # The host describes the array to the copy engine, so it must know the view.
    known = all(value.constant is not None or value in program.inputs for value in operands(view))
    return (
        known
        and view.rank <= _MOST_TENSOR_MAP_RANK
        and all(products[user].path == "wgmma" for user in load.users)
    )


def _in_flight(
    loop: ops.For,
    inside: list[ops.Op],
    makers: dict[Value, ops.Op],
    users: Users,
    staging: Staging,
    ahead: list[StagedLoad],
) -> dict[ops.Op, Variable]:
    """All of the loop's products or none, since waiting for one waits for all before it."""
    found: dict[ops.Op, Variable] = {}
    for op in inside:
        if not isinstance(op, ops.Mma):
            continue
        read, (assign, *other_users) = makers.get(op.accumulator), users[op.result]
        if (
            not (isinstance(read, ops.Read) and isinstance(assign, ops.Assign))
            or other_users
            or users[op.accumulator] != [op]
            or [user for user in users[read.variable] if user in inside] != [read, assign]
            or any(step not in loop.body for step in (read, op, assign))
            or not _outlast_the_step((op.a, op.b), inside, staging, ahead)
        ):
            return {}
        found[op] = read.variable
    return found


def _held_over(
    loop: ops.For,
    inside: list[ops.Op],
    users: Users,
    products: Products,
    staging: Staging,
    ahead: list[StagedLoad],
) -> tuple[ops.Mma, ops.Assign] | None:
    op = next(op for op in reversed(inside) if isinstance(op, ops.Mma))
    assign = users[op.result][0] if len(users[op.result]) == 1 else None
    if not isinstance(assign, ops.Assign) or op not in loop.body or assign not in loop.body:
        return None
    earlier = set(walk(loop.body[: loop.body.index(op)]))
    uses = [use for use in users[assign.variable] if use in inside and use is not assign]
    is_only_read_before = all(isinstance(use, ops.Read) and use in earlier for use in uses)
    in_registers = op.a not in staging.views and products[op].left_in_registers
    in_shared = (op.b,) if in_registers else (op.a, op.b)
    return (
        (op, assign) if is_only_read_before and _outlast_the_step(in_shared, inside, staging, ahead) else None
    )


def _outlast_the_step(
    tiles: tuple[Value, ...], inside: list[ops.Op], staging: Staging, ahead: list[StagedLoad]
) -> bool:
    """Whether each tile is in a stage or was loaded before the loop, and at least one is in a stage."""
    loads = [staging.views[tile][0] if tile in staging.views else None for tile in tiles]
    return any(load in ahead for load in loads) and all(
        load is not None and (load in ahead or load.op not in inside) for load in loads
    )


def settle(staging: Staging, layouts: dict[Value, Layout], products: Products, stages: int) -> Staging:
    """Gives up on running products in their variables' registers where the stages or layouts forbid it."""

    def fits(op: ops.Op) -> bool:
        return isinstance(op, ops.Mma) and layouts[op.result] == products[op].accumulator

    pipelines = {
        loop: replace(
            pipeline,
            engine=pipeline.engine if stages > 1 else "registers",
            in_flight=pipeline.in_flight if stages > 1 and all(map(fits, pipeline.in_flight)) else {},
            held_over=pipeline.held_over
            if stages > 1 and pipeline.held_over and fits(pipeline.held_over[0])
            else None,
        )
        for loop, pipeline in staging.pipelines.items()
    }
    return replace(staging, pipelines=pipelines)
