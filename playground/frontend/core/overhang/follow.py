"""Follows each tile's overhang through a program, from its loads to its stores."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import replace

from playground.ir import arrays, ops
from playground.ir.builder import IRBuilder
from playground.ir.program import Program
from playground.ir.rewriting import with_regions
from playground.ir.types import Shape
from playground.ir.values import Value
from playground.ir.walk import operands

from .algebra import Algebra
from .edges import Edge, Edges, EdgeSource, bits_of_axis
from .tracking import Mode, Variables, unfilled

_USES_OVERHANG = "this uses an element of a tile's overhang, which holds no data"


class Follower(Algebra):
    """One rewriting of a program. It is right if `assigned` comes out equal to what was assumed."""

    def __init__(self, b: IRBuilder, program: Program, mode: Mode, assumed: Variables) -> None:
        super().__init__(b, program, mode, assumed)
        self.body = self.rewritten(program.body)
        self.assigned: Variables = {
            variable: held for variable in self._assignments if (held := self._summary(variable))
        }

    def scope(self) -> AbstractContextManager[ops.Region]:
        return self.masks.scope()

    def visit(self, op: ops.Op) -> None:
        match op:
            case ops.LoadTile():
                self._keep(op, self._loaded(op))
            case ops.StoreTile(window, value):
                self.masks.require_values_for(window, self.edges[value])
                self._keep(op)
            case ops.Load() | ops.Store() | ops.Atomic():
                self._access(op)
            case ops.Elementwise() if op in self.totals.updates:
                self._update(op, self.totals.updates[op])
            case ops.Elementwise(role="joins"):
                self._join(op)
            case ops.Elementwise():
                self._elementwise(op)
            case ops.CallCpp():
                self._keep(op, self._met([self.edges[value] for value in op.operands]))
            case ops.Broadcast() | ops.Reshape() | ops.Permute():
                self._keep(op, self._rearranged(op))
            case ops.Reduce():
                self._reduce(op)
            case ops.Scan():
                self._scan(op)
            case ops.Sort():
                self._sort(op)
            case ops.Combined():
                self._combined(op)
            case ops.Mma():
                self._mma(op)
            case ops.Declare() | ops.Assign() | ops.Read():
                self._variable(op)
            case ops.Check(condition, "division") if edges := self.masks.ragged(self.edges[condition]):
                if self.mode == "ragged":
                    empty = self.b.apply("not", self.masks.holds_data(edges, condition.shape))
                    op = replace(op, condition=self.b.either(condition, empty))
                self._keep(op)
            case ops.Print() | ops.Element():
                self._keep(op)
            case _:
                self._other(op)

    def _other(self, op: ops.Op) -> None:
        for value in operands(op):
            self.masks.require_values(self.edges[value], value.shape, _USES_OVERHANG)
        self._keep(with_regions(op, self.rewritten))

    # Memory

    def _padded(self, shape: Shape) -> Edges:
        real = Edge(self.scalars.padded, self.scalars.untouched)
        return {bits_of_axis(shape, axis): real for axis, length in enumerate(shape) if length > 1}

    def _loaded(self, op: ops.LoadTile) -> Edges:
        is_padded = op.padding.constant != 0 if self.mode == "unpadded" else op.is_padded
        return self._padded(op.window.shape) if is_padded else self._unpadded(op.window, op.at_least)

    def _unpadded(self, window: ops.Window, at_least: tuple[Value, ...] = ()) -> Edges:
        if self.mode == "whole":
            return self._padded(window.shape)
        s, edges = self.scalars, list[Edges]()
        piece = window.view.buffers[0].piece or window.shape
        for axis, (extent, origin) in enumerate(zip(window.view.shape, window.origin, strict=True)):
            # Only a part of a piece can lie wholly outside its array.
            if piece[axis] > 1:
                count, start = s.rounded_up(s.remaining(extent, origin), window.shape[axis]), s.key(origin)
                if count is not extent:
                    count.name = _name_of_count(window, axis)
                shorter = (extent, *at_least[axis : axis + 1])
                sources = frozenset([EdgeSource(extent, start, s.moves(origin))])
                edge = Edge(count, count, 0, sources, frozenset((each, start) for each in shorter))
                edges.append({bits_of_axis(window.shape, axis): edge})
        return self._intersected(edges)

    def _access(self, op: ops.MemoryOp) -> None:
        b, access, shape = self.b, op.access, arrays.access_shape(op.access)
        # The mask of a gather is computed from its indices.
        is_gather = isinstance(op, ops.Load) and not access.checked
        deciding = (access.mask,) if is_gather else (access.mask, *access.indices)
        given = (
            (op.value,) if isinstance(op, ops.Store) else op.operands if isinstance(op, ops.Atomic) else ()
        )
        parts = [self.edges[value] for value in deciding]
        parts += [self._unless_hidden(self.edges[value], access.mask, False) for value in given]
        edges = self._intersected(parts)
        if not shape and access.checked:
            self.masks.require_values(edges, (), _USES_OVERHANG)
            self._keep(op)
            return
        if not is_gather:
            for part in parts:
                self.masks.require_agreement(part)
            if self.masks.ragged(edges):
                mask = b.broadcast(b.both(access.mask, self.masks.holds_data(edges, shape)), shape)
                op = replace(op, access=replace(access, mask=mask))
        edges = {bits: unfilled(edge) for bits, edge in edges.items()}
        if isinstance(op, ops.Load) and op.unpadded:
            window, wanted = op.unpadded
            edges = self._intersected([edges, self._unless_hidden(self._unpadded(window), wanted, False)])
        self._keep(op, self._padded(shape) | edges)


def _name_of_count(window: ops.Window, axis: int) -> str:
    rank = len(window.shape)
    if rank > 1 and axis >= rank - 2:
        return "columns_left" if axis == rank - 1 else "rows_left"
    return "elements_left"
