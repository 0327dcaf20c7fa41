"""Runs one thread on symbols, down every path at once, and records its accesses and its barriers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

from playground.analysis.uniformity import Uniformity
from playground.ir import ops
from playground.ir.arrays import access_shape
from playground.ir.types import Buffer, Shape
from playground.ir.values import Access, View
from playground.ir.walk import opt_out_of, place_of, result_of, view_of

from .assumptions import Assumptions
from .budget import spend
from .cells import after_store
from .logic import FALSE, TRUE, all_of, between, choice, eq, negate, table, truth
from .loops import run_loop
from .paths import Path
from .slicing import Slice
from .state import Jump, Slot, State, merge
from .summary import PEER, Bypass, Clock, Meeting, Place, Summary, Use
from .terms import ONE, ZERO, Symbol, Term, combine, constant, unknown
from .values import Values, names_lane, positions

_MOST_TABLE_ENTRIES = 64


def clock_of(op: ops.Op) -> Clock | None:
    """The count that an op advances, if it orders memory."""
    match op:
        case ops.Barrier() | ops.BarrierVote() | ops.Collective(group="block"):
            return "block"
        case ops.GridBarrier():
            return "grid"
        case ops.WarpBarrier():
            return "warp"
        case ops.BarrierArrive() | ops.BarrierWait():
            return type(op), op.barrier
    return None


def summarise(part: Slice, assumptions: Assumptions, ordered: bool = True) -> Summary:
    """Unless `ordered`, barriers are not counted, and nothing is taken on trust from another thread."""
    execution = Execution(part, assumptions, ordered)
    clocks = [clock for op in part.program.all_ops if ordered and op in part.kept and (clock := clock_of(op))]
    if all(extent.high for extent in assumptions.grid):
        start = State(Path().given(execution.summary.place.exists), dict.fromkeys(clocks, ZERO))
        execution.region(part.program.body, start.holding(execution.values.unset_cells()))
        execution.land(lambda jump: True)
    return execution.summary


class Execution:
    def __init__(self, part: Slice, assumptions: Assumptions, ordered: bool) -> None:
        self.part = part
        self.summary = Summary(Place(assumptions))
        self.values = Values(part, self.summary, follows_shuffles=ordered)
        self.jumps: list[Jump] = []
        # How many times the unrolled loops around the present op repeat it.
        self.copies = 1
        racy = [op for op in part.program.all_ops if opt_out_of(op)]
        self._unproved = {buffer for op in racy if (view := view_of(op)) for buffer in view.buffers}

    def region(self, region: ops.Region, state: State | None) -> State | None:
        for op in region:
            if state is not None and op in self.part.kept:
                spend(2)
                state = self._step(op, state)
        return state

    def jump(self, target: ops.Target | None, state: State | None, continues: bool = False) -> None:
        if state is not None:
            self.jumps.append(Jump(target, state, len(self.summary.meetings), continues))

    def land(self, arrives: Callable[[Jump], bool], since: int = 0) -> list[Jump]:
        """Takes the jumps that arrive here. They have missed the meetings on the way."""
        arrived = [jump for jump in self.jumps[since:] if arrives(jump)]
        self.jumps[since:] = [jump for jump in self.jumps[since:] if not arrives(jump)]
        for jump in arrived:
            self.bypass(jump.state, range(jump.after, len(self.summary.meetings)), jump.target is None)
        return arrived

    def bypass(
        self, state: State | None, meetings: range, by_returning: bool = False, repeats: Term | None = None
    ) -> None:
        if state is not None and meetings:
            taken = state.path.condition
            self.summary.bypasses.append(Bypass(taken, self.values.turns, meetings, by_returning, repeats))

    def slots_changed_by(self, op: ops.Op) -> Sequence[Slot | None]:
        if isinstance(op, ops.Store):
            return self.values.cells_behind(op)
        return [op.variable if isinstance(op, ops.Assign) else clock_of(op)]

    def _step(self, op: ops.Op, state: State) -> State | None:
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
                if isinstance(op, ops.ThreadOp):
                    return self._meet(op, state)
        return state

    def _branch(self, op: ops.If, state: State) -> State | None:
        condition, meetings = state.path.settled(truth(self.values[op.condition])), self.summary.meetings
        start, first_jump = len(meetings), len(self.jumps)
        then = self.region(op.then, state.given(condition))
        middle, middle_jump = len(meetings), len(self.jumps)
        otherwise = self.region(op.otherwise, state.given(negate(condition)))
        self.bypass(then, range(middle, len(meetings)))
        self.bypass(otherwise, range(start, middle))
        for jump in self.jumps[middle_jump:]:
            # A thread that waits on its way to a return has not returned.
            self.bypass(jump.state, range(start, middle), jump.target is None and len(meetings) == middle)
        for jump in self.jumps[first_jump:middle_jump]:
            if jump.target is None and jump.after > start:
                self.bypass(jump.state, range(middle, len(meetings)))
        return merge(state, [then, otherwise])

    def _meet(self, op: ops.ThreadOp, state: State) -> State:
        values, clock = self.values, clock_of(op)
        lanes = values[op.lanes] if hasattr(op, "lanes") else None
        if op in self.part.watched:
            agreed = tuple(values[value] for value in op.agreed) if isinstance(op, ops.Unanimous) else ()
            given, waits = values.given_mask(op.lanes) if hasattr(op, "lanes") else (None, TRUE)
            self.summary.meetings.append(
                Meeting(op, state.path.condition, values.turns, given, waits, agreed)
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
                use = Use(
                    op, buffer, here, inside, offset, whole, clocks, positions(shape), values.turns, ticket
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
            symbol = Symbol("data", "+".join(str(values.buffers[buffer].low) for buffer in view.buffers))
            self.summary.origins.setdefault(symbol.label, (op, ""))
            return unknown(symbol, bounds, address)
        # Up to the first race, threads of a block that read one element at one point all get one value.
        is_dynamic = any(buffer.shape is None for buffer in view.buffers if buffer.space == "shared")
        doubted = any(b in view.buffers or (is_dynamic and b.space == "shared") for b in self._unproved)
        level = Uniformity.THREAD if view.space == "local" or doubted else Uniformity.BLOCK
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
