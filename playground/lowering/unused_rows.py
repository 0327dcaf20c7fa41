"""Masks off the rows that a matmul loads and never stores, so that its tiles can be windows.

Triton's matmuls avoid a mask by wrapping the rows past the end round to the start. Row `i` of the result
depends only on row `i` of the left tile, and the store masks those rows off. They may as well be zeros:

    a = load x[(rows % m) * stride + k]                     a = load x[rows * stride + k] if rows < m
    store z[...] = a @ b if rows < m            ──►         store z[...] = a @ b if rows < m
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from playground.analysis.boxes import Boxes, Polynomial, long_axes, moved_axes, number
from playground.analysis.progressions import Progressions
from playground.analysis.slices import remove_dead_code
from playground.ir import ops
from playground.ir.builder import IRBuilder
from playground.ir.program import Program
from playground.ir.rewriting import rewrite
from playground.ir.values import Value
from playground.ir.walk import defined, operands


def mask_unused_rows(program: Program) -> Program:
    folds = [
        op
        for op in program.all_ops
        if isinstance(op, ops.Elementwise)
        and op.name in ("trunc_mod", "select")
        and op.result.dtype.is_integer
        and len(long_axes(op.result.shape)) == 1
    ]
    if not (folds and program.has(ops.Mma)):
        return program
    search = _Search(program)
    unfolded: dict[ops.Op, Value] = {}
    # For each load: the rows, their end, and the axis along which they lie.
    limits: dict[ops.Op, list[tuple[Value, Value, int]]] = defaultdict(list)
    for op in folds:
        if (found := search.rows_and_end(op)) and (loads := search.loads_if_unused(op, *found)):
            unfolded[op] = found[0]
            for load, axis in loads.items():
                limits[load].append((*found, axis))

    def rule(op: ops.Op) -> ops.Region:
        if isinstance(op, ops.Elementwise) and op in unfolded:
            return [replace(op, name="cast", operands=(unfolded[op],))]
        if not (isinstance(op, ops.Load) and op in limits):
            return [op]
        b, mask, shape = IRBuilder(op.span, "tile"), op.access.mask, op.result.shape
        for rows, end, axis in limits[op]:
            along = tuple(length if each == axis else 1 for each, length in enumerate(shape))
            mask = b.both(mask, b.broadcast(b.reshape(b.apply("lt", rows, end), along), shape))
        return [*b.region, replace(op, access=replace(op.access, mask=mask))]

    if not unfolded:
        return program
    body = rewrite(program.body, rule)
    remove_dead_code(body)
    return replace(program, body=body)


class _Search:
    def __init__(self, program: Program) -> None:
        self.dependence, self.progressions = program.dependence, Progressions(program)
        self.boxes = Boxes(program, self.progressions)

    def rows_and_end(self, fold: ops.Elementwise) -> tuple[Value, Value] | None:
        """If its result is `rows` wherever `rows < end`."""
        match fold.operands, self.boxes.maker(fold.operands[0]):
            case (rows, end), _ if self.progressions.is_at_least(rows, 0):
                pass
            case (_, chosen, _), ops.Elementwise(_, "lt", (rows, end)) if chosen is rows:
                pass
            case _:
                return None
        return (rows, end) if rows.shape and not end.shape else None

    def loads_if_unused(self, fold: ops.Elementwise, rows: Value, end: Value) -> dict[ops.Op, int]:
        """The loads that the fold addresses, each with its axis. Empty if a later row has any effect."""
        (axis,), first, last = long_axes(rows.shape), self.boxes.affine(rows), self.boxes.affine(end)
        if first is None or last is None or first.strides != {axis: number(1)}:
            return {}
        # The axis along which each value's rows lie, and the values that come from the fold with no load.
        axes, offsets, loads = {fold.result: axis}, {fold.result}, dict[ops.Op, int]()
        pending, count = [fold.result], last.base - first.base
        for value in pending:
            for user in self.dependence.users[value]:
                if isinstance(user, ops.Store) and self._stops_at(user, value, axes[value], count):
                    continue
                if (found := self._axis_after(user, value, axes[value], count)) is None:
                    return {}
                (result,) = defined(user)
                if isinstance(user, ops.Load):
                    loads[user] = found
                elif isinstance(user, ops.Pure) and not isinstance(user, ops.Read) and value in offsets:
                    offsets.add(result)
                if result not in axes:
                    pending.append(result)
                if axes.setdefault(result, found) != found:
                    return {}
        return loads if all(offsets.issuperset(axes.keys() & set(operands(load))) for load in loads) else {}

    def _stops_at(self, store: ops.Store, value: Value, axis: int, count: Polynomial) -> bool:
        """Whether it stores only the first `count` rows of the value."""
        box = None if value in operands(store.access) else self.boxes.box([store.access.mask])
        return box is not None and count in box.stops[axis]

    def _axis_after(self, op: ops.Op, value: Value, axis: int, count: Polynomial) -> int | None:
        """The axis of the op's result, if each of its rows depends only on that row of the value."""
        match op:
            case ops.Elementwise() | ops.Read():
                return axis
            case ops.Broadcast() | ops.Reshape() | ops.Permute():
                return moved_axes(op).get(axis)
            case ops.Load(_, access) if not access.checked and value not in (access.mask, op.padding):
                return axis
            case ops.Mma(_, a, b) if len(a.shape) == 2:
                is_summed_over = value is (a if axis == 1 else b)
                return None if is_summed_over else axis
            case ops.Declare() | ops.Assign():
                return axis if self._is_fixed_for(count, op.variable) else None
        return None

    def _is_fixed_for(self, count: Polynomial, variable: Value) -> bool:
        """A variable from outside a loop could carry unused rows to an iteration that uses more of them."""
        sources, around = self.dependence.sources, self.dependence.around
        makers = [op for factors in count.terms for factor in factors for op in sources[factor]]
        loops = {each for op in makers for each in (op, *around(op)) if isinstance(each, ops.For | ops.Loop)}
        return loops.issubset(around(sources[variable][0]))
