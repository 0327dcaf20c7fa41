"""Runs one thread on symbols, down every path at once, and records its accesses and its barriers."""

from __future__ import annotations

import math
from collections.abc import Iterable

from playground.analysis.barriers import clock_of
from playground.analysis.uniformity import Uniformity
from playground.ir import ops
from playground.ir.arrays import access_shape
from playground.ir.types import Buffer, Shape
from playground.ir.values import Access, View
from playground.ir.walk import opt_out_of, place_of, result_of, view_of

from .arithmetic import is_in_range
from .assumptions import Assumptions
from .cells import after_store
from .logic import FALSE, TRUE, all_of, between, choice, eq, negate, table, truth
from .loops import run_loop
from .paths import PathCondition
from .slicing import ProofSlice
from .state import State, merge
from .summary import PEER, Summary, SymbolicAccess, SyncPoint
from .terms import ONE, ZERO, Term, TermSymbol, combine, constant, unknown
from .thread import SymbolicThread
from .values import names_lane, positions

_MOST_TABLE_ENTRIES = 64


def summarise(part: ProofSlice, assumptions: Assumptions, ordered: bool = True) -> Summary:
    """Unless `ordered`, barriers are not counted, and a value from another thread may be anything."""
    execution = Execution(part, assumptions, ordered)
    clocks = [clock for op in part.program.all_ops if ordered and op in part.kept and (clock := clock_of(op))]
    if all(extent.high for extent in assumptions.grid):
        start = State(PathCondition().given(execution.summary.place.exists), dict.fromkeys(clocks, ZERO))
        execution.region(part.program.body, start.holding(execution.values.unset_cells()))
        execution.land(lambda jump: True)
    return execution.summary


class Execution(SymbolicThread):
    def __init__(self, part: ProofSlice, assumptions: Assumptions, ordered: bool) -> None:
        super().__init__(part, assumptions, ordered)
        self._records_arithmetic = part.program.is_cpp and not ordered
        racy = [op for op in part.program.all_ops if opt_out_of(op)]
        self._unproved = {buffer for op in racy if (view := view_of(op)) for buffer in view.buffers}

    def step(self, op: ops.Op, state: State) -> State | None:
        values = self.values
        match op:
            case ops.Declare(variable):
                return state.holding({variable: ZERO})
            case ops.Assign(variable, value):
                return state.holding({variable: values[value]})
            case ops.Read(result, variable):
                values.known[result] = state.held[variable]
            case ops.Check(condition):
                self.summary.checks.append(
                    (op, all_of([state.path.condition, negate(truth(values[condition]))]))
                )
            case ops.If():
                return self._branch(op, state)
            case ops.For() | ops.Loop():
                return run_loop(self, op, state)
            case ops.Block(target, body):
                at_end = self.region(body, state)
                return merge(state, [*(j.state for j in self.land(lambda j: j.target is target)), at_end])
            case ops.Break(target) | ops.Continue(target):
                self.jump(target, state, isinstance(op, ops.Continue))
                return None
            case ops.Return():
                self.jump(None, state)
                return None
            case _ if (place := place_of(op)) is not None:
                return self._access(op, place, state)
            case _:
                if (found := result_of(op)) is not None and found in self.part.needed:
                    values.known[found] = values.compute(op, found, state.path)
                    if isinstance(op, ops.Elementwise) and self._records_arithmetic:
                        fits = is_in_range(op, [values[operand] for operand in op.operands], state.path)
                        self.summary.arithmetic.append((found, fits))
                if isinstance(op, ops.ThreadOp):
                    return self._synchronise(op, state)
        return state

    def _branch(self, op: ops.If, state: State) -> State | None:
        condition, sync_points = (
            state.path.settled(truth(self.values[op.condition])),
            self.summary.sync_points,
        )
        start, first_jump = len(sync_points), len(self.jumps)
        then = self.region(op.then, state.given(condition))
        middle, middle_jump = len(sync_points), len(self.jumps)
        otherwise = self.region(op.otherwise, state.given(negate(condition)))
        self.bypass(then, range(middle, len(sync_points)))
        self.bypass(otherwise, range(start, middle))
        for jump in self.jumps[middle_jump:]:
            # A thread that waits on its way to a return has not returned.
            self.bypass(jump.state, range(start, middle), jump.target is None and len(sync_points) == middle)
        for jump in self.jumps[first_jump:middle_jump]:
            if jump.target is None and jump.after > start:
                self.bypass(jump.state, range(middle, len(sync_points)))
        return merge(state, [then, otherwise])

    def _synchronise(self, op: ops.ThreadOp, state: State) -> State:
        values, clock = self.values, clock_of(op)
        lanes = values[op.lanes] if hasattr(op, "lanes") else None
        if op in self.part.watched:
            agreed = tuple(values[value] for value in op.agreed) if isinstance(op, ops.Convergent) else ()
            given, waits = values.given_mask(op.lanes) if hasattr(op, "lanes") else (None, TRUE)
            self.summary.sync_points.append(
                SyncPoint(op, state.path.condition, values.iterations, given, waits, agreed)
            )
        if clock is None or clock not in state.held:
            return state
        return state.holding({clock: state.held[clock] + (ONE if lanes is None else names_lane(lanes, PEER))})

    def _access(self, op: ops.Op, place: Access | ops.Window, state: State) -> State:
        values, view, shape = self.values, place.view, _shape_of(place)
        wanted = truth(values[view.valid])
        if isinstance(place, Access):
            indices = tuple(values[index] for index in place.indices)
            wanted = all_of([wanted, truth(values[place.mask])])
        else:
            indices = tuple(
                values[start] + at for start, at in zip(place.origin, positions(shape), strict=True)
            )
        inside = all_of(
            between(i, 0, values[extent] - 1) for i, extent in zip(indices, view.shape, strict=True)
        )
        steps = (index * values[stride] for index, stride in zip(indices, view.strides, strict=True))
        offset = combine((1, term) for term in (values[view.offset], *steps))
        clocks = {slot: term for slot, term in state.held.items() if isinstance(slot, str | tuple)}
        ticket = None
        if isinstance(op, ops.Atomic) and op in self.part.takers:
            ticket = values.unknown_result(op, op.result, Uniformity.THREAD), values[op.operands[0]]
        for buffer in view.buffers if op in self.part.watched else ():
            here = all_of([state.path.condition, wanted, eq(values[view.base], values.buffers[buffer])])
            if here is not FALSE:
                whole = indices if self._is_whole(view, buffer) else None
                use = SymbolicAccess(
                    op,
                    buffer,
                    here,
                    inside,
                    offset,
                    whole,
                    clocks,
                    positions(shape),
                    values.iterations,
                    ticket,
                )
                self.summary.uses.append(use)
        cells = values.cells_behind(op)
        if (result := result_of(op)) is not None and result in self.part.needed:
            if isinstance(op, ops.Load | ops.LoadTile):
                happens = state.path.settled(all_of([wanted, inside]))
                found = (
                    table(offset, [state.held[c] for c in cells]) if cells else self._loaded(op, view, offset)
                )
                values.known[result] = choice(happens, found, values[op.padding])
            else:
                values.known[result] = values.unknown_result(op, result, Uniformity.THREAD)
        if cells and isinstance(op, ops.Store):
            happens = state.path.settled(all_of([wanted, inside]))
            return state.holding(after_store(cells, state.held, happens, offset, values[op.value]))
        return state

    def _is_whole(self, view: View, buffer: Buffer) -> bool:
        values = self.values
        root: Iterable[Term | None]
        if buffer.space == "global":
            array = self.part.program.arrays[buffer.name]
            given = (*array.shape, *array.strides)
            root = (values.known.get(size) if size.constant is None else values[size] for size in given)
        else:
            shape = buffer.shape or ()
            root = map(constant, (*shape, *(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))))
        return values[view.offset] is ZERO and [values[v] for v in (*view.shape, *view.strides)] == list(root)

    def _loaded(self, op: ops.Load | ops.LoadTile, view: View, offset: Term) -> Term:
        values, program = self.values, self.part.program
        bounds, address = values.bounds_of(op.result), [values[view.base], offset]
        if (entries := _small_table(view)) is not None:
            return table(offset, entries)
        if view.space in ("global", "constant") and program.written.isdisjoint(view.buffers):
            symbol = TermSymbol("data", "+".join(str(values.buffers[buffer].low) for buffer in view.buffers))
            self.summary.origins.setdefault(symbol.label, (op, ""))
            return unknown(symbol, bounds, address)
        # Up to the first race, threads of a block that read one element at one point all get one value.
        is_dynamic = any(buffer.shape is None for buffer in view.buffers if buffer.space == "shared")
        may_race = any(b in view.buffers or (is_dynamic and b.space == "shared") for b in self._unproved)
        level = Uniformity.THREAD if view.space == "local" or may_race else Uniformity.BLOCK
        stage = [values[view.ticket]] if view.buffers[0].ring else []
        return values.opaque(op, bounds, level, [*address, *stage])


def _small_table(view: View) -> list[Term] | None:
    """The elements of a constant array of integers, if they are few enough to try one by one."""
    contents = view.buffers[0].contents
    if (
        contents is None
        or len(view.buffers) > 1
        or view.dtype.is_float
        or contents.size > _MOST_TABLE_ENTRIES
    ):
        return None
    return [constant(int(entry)) for entry in contents.flat] or None


def _shape_of(place: Access | ops.Window) -> Shape:
    return place.shape if isinstance(place, ops.Window) else access_shape(place)
