"""The term that each op's result is. A tile, or a run of registers, is one term over its positions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

from playground.analysis.intervals import Interval
from playground.analysis.uniformity import Uniformities, Uniformity
from playground.ir import ops
from playground.ir.types import WARP_SIZE, Shape
from playground.ir.values import Address, Value, Variable
from playground.ir.walk import view_of, walk

from . import calls
from .arithmetic import elementwise
from .bits import runs_of_ones
from .cells import cells_of
from .logic import TRUE, all_of, any_of, between, choice, eq, lt, table, truth
from .paths import PathCondition
from .rewriting import Substitution
from .slicing import ProofSlice
from .state import Slot
from .summary import Summary
from .terms import Kind, Term, TermSymbol, combine, constant, unknown

_ALL_LANES = (1 << WARP_SIZE) - 1
# Ends the label of the iteration in which a loop is studied.
TRIAL = "trial"


def positions(shape: Shape) -> tuple[Term, ...]:
    return tuple(
        unknown(TermSymbol("position", f"{axis}of{length}"), (0, length - 1))
        for axis, length in enumerate(shape)
    )


def _at(term: Term, shape: Shape, places: Iterable[Term]) -> Term:
    return Substitution(dict(zip(positions(shape), places, strict=True)))(term)


def _unravel(flat: Term, shape: Shape) -> list[Term]:
    return [flat // math.prod(shape[axis + 1 :]) % length for axis, length in enumerate(shape)]


def _look_up(index: Term, entries: Sequence[int]) -> Term:
    """Most tables of registers add a fixed amount for each bit of the index."""
    steps = [entries[1 << bit] - entries[0] for bit in range((len(entries) - 1).bit_length())]
    if all(
        e == entries[0] + sum(s for b, s in enumerate(steps) if n >> b & 1) for n, e in enumerate(entries)
    ):
        return combine(((step, index // (1 << bit) % 2) for bit, step in enumerate(steps)), entries[0])
    return table(index, [constant(entry) for entry in entries])


def names_lane(mask: Term, lane: Term) -> Term:
    if mask.value is not None:
        return any_of(between(lane, run.start, run.stop - 1) for run in runs_of_ones(mask.value & _ALL_LANES))
    if mask.op == "choice":
        return choice(mask.args[0], names_lane(mask.args[1], lane), names_lane(mask.args[2], lane))
    return any_of(all_of([eq(lane, bit), eq(mask // (1 << bit) % 2, 1)]) for bit in range(WARP_SIZE))


class Values:
    def __init__(self, part: ProofSlice, summary: Summary, follows_shuffles: bool) -> None:
        self.program, self.summary, self.place = part.program, summary, summary.place
        self.uniformities = Uniformities(self.program)
        has_shuffles = any(isinstance(op, ops.Shuffle) and op.result in part.needed for op in part.kept)
        self.follows_shuffles = follows_shuffles and has_shuffles and not self._loses_lanes_in_a_loop()
        assumed = self.place.assumptions.terms
        self.known: dict[Value, Term] = {value: assumed[value] for value in part.inputs}
        # For each loop around the present op: its iteration, which is a number if the loop is unrolled.
        self.loops: list[Term | int] = []
        self.cells = {buffer: cells_of(buffer) for buffer in part.followed}
        self._numbers = {op: number for number, op in enumerate(self.program.all_ops)}
        buffers = dict.fromkeys(view.buffers[0] for view in self.program.arrays.values())
        self.buffers = {b: constant(n) for n, b in enumerate([*buffers, *self.program.declared_buffers], 1)}

    def _loses_lanes_in_a_loop(self) -> bool:
        """A path does not tell whether another lane returned in an earlier iteration."""
        loops = (op for op in self.program.all_ops if isinstance(op, ops.For | ops.Loop))
        returns = (op for loop in loops for op in walk(loop.body) if isinstance(op, ops.Return))
        return any(self.uniformities.control(op) > Uniformity.WARP for op in returns)

    def cells_behind(self, op: ops.Op) -> list[Variable]:
        """The elements of the local array that the op uses, if that is followed."""
        return self.cells.get(view.buffers[0], []) if (view := view_of(op)) else []

    def unset_cells(self) -> dict[Slot, Term]:
        body, cells = self.program.body, (cell for cells in self.cells.values() for cell in cells)
        return {
            cell: self.opaque(body[0], self.bounds_of(cell), Uniformity.THREAD, detail=f"unset{number}")
            for number, cell in enumerate(cells if body else ())
        }

    def level_of(self, variable: Value) -> Uniformity:
        is_cell = any(variable in cells for cells in self.cells.values())
        return Uniformity.THREAD if is_cell else self.uniformities.of(variable)

    def __getitem__(self, value: Value) -> Term:
        if (term := self.known.get(value)) is None:
            if isinstance(value, Address):
                return self.buffers[value.type.points_to[0]]
            assert value.constant is not None
            term = self.known[value] = calls.from_number(value.constant, value.dtype)
        return term

    def bounds_of(self, value: Value) -> Interval:
        return Interval(0, len(self.buffers) + 1) if value.type.points_to else calls.bounds_of(value.dtype)

    @property
    def iterations(self) -> tuple[Term, ...]:
        return tuple(iteration for iteration in self.loops if isinstance(iteration, Term))

    def label(self, op: ops.Op, detail: str = "") -> str:
        """Names an op in the present iterations of the unrolled loops."""
        iterations = (str(iteration) if isinstance(iteration, int) else "k" for iteration in self.loops)
        return ".".join([str(self._numbers[op]), *iterations, detail])

    def opaque(
        self,
        op: ops.Op,
        bounds: Interval,
        level: Uniformity,
        args: Iterable[Term] = (),
        kind: Kind = "data",
        detail: str = "",
        name: str = "",
    ) -> Term:
        """A number that is known only to be the same within `level`, for equal `args` and iterations."""
        place, symbol = self.place, TermSymbol(kind, self.label(op, detail))
        ids = [[], place.blocks, [*place.blocks, place.warp], [*place.blocks, *place.threads]][level]
        self.summary.origins[symbol.label] = op, name
        return unknown(symbol, bounds, [*self.iterations, *ids, *args])

    def placeholder(self, symbol: TermSymbol, variable: Value) -> Term:
        """What a variable holds when an iteration starts. It is a function of the thread and of the position
        in a tile, so that a shuffle or a transpose of it gives another term."""
        threads = self.place.threads if self.follows_shuffles else []
        return unknown(symbol, self.bounds_of(variable), [*threads, *positions(variable.shape)])

    def unknown_result(self, op: ops.Op, result: Value, level: Uniformity, *args: Term) -> Term:
        return self.opaque(op, self.bounds_of(result), level, [*args, *positions(result.shape)])

    def compute(self, op: ops.Op, result: Value, path: PathCondition) -> Term:
        """For any op with a result but those that read memory or a variable."""
        match op:
            case ops.Elementwise():
                operands = [self[operand] for operand in op.operands]
                exact = elementwise(op, operands, path)
                return exact or self.unknown_result(op, result, Uniformity.GRID, *operands)
            case ops.Special(name=name):
                return path.wrapped(self._special(name), result.dtype)
            case ops.Iota(axis=axis):
                return positions(result.shape)[axis]
            case ops.Broadcast(source=source):
                return self[source]
            case ops.Reshape(source=source):
                weights = (math.prod(result.shape[axis + 1 :]) for axis in range(len(result.shape)))
                flat = combine(zip(weights, positions(result.shape), strict=True))
                return _at(self[source], source.shape, _unravel(flat, source.shape))
            case ops.Permute(source=source, axes=axes):
                places = positions(result.shape)
                return _at(self[source], source.shape, (places[axes.index(a)] for a in range(len(axes))))
            case ops.Element(source=source, position=position):
                return _at(self[source], source.shape, _unravel(constant(position), source.shape))
            case ops.Table(entries=entries):
                return _look_up(positions(result.shape or (1,))[0], entries)
            case ops.Pick(source=source, registers=registers):
                register = _look_up(positions(result.shape or (1,))[0], registers)
                return _at(self[source], source.shape, [register] * len(source.shape))
            case ops.Vote() | ops.Match() | ops.ActiveLanes():
                return self._mask(op, path)
            case ops.Shuffle(mode="index") if self.follows_shuffles:
                return self._shuffled(op, path)
        return self.unknown_result(op, result, self.uniformities.of(result))

    def _shuffled(self, op: ops.Shuffle, path: PathCondition) -> Term:
        place = self.place
        source = place.flat_thread // op.width * op.width + self[op.selector] % op.width
        at_source, exists = place.moved_to(source), lt(source, math.prod(place.assumptions.block))
        takes_part = [exists, names_lane(self[op.lanes], source % WARP_SIZE), at_source(path.condition)]
        undefined = self.unknown_result(op, op.result, Uniformity.THREAD)
        return choice(path.settled(all_of(takes_part)), at_source(self[op.value]), undefined)

    def _special(self, name: str) -> Term:
        place, (register, _, letter) = self.place, name.partition(".")
        if not letter:
            shared_bytes = constant(place.assumptions.shared_bytes)
            return {"lane": place.lane, "warp": place.warp, "dynamic_shared_bytes": shared_bytes}[name]
        axis = "xyz".index(letter)
        threads = place.assumptions.block[axis]
        return {
            "threadIdx": place.threads[axis],
            "blockIdx": place.blocks[axis],
            "position": place.blocks[axis] * threads + place.threads[axis],
            "blockDim": constant(threads),
            "gridDim": place.assumptions.grid[axis],
        }[register]

    def given_mask(self, lanes: Value) -> tuple[Term, Term]:
        """The mask as the kernel wrote it, and whether it names the caller's lane, as it must."""
        if (guard := self._guarded_masks.get(lanes)) is None:
            return self[lanes], TRUE
        return self[guard.operands[1]], truth(self[guard.operands[0]])

    @cached_property
    def _guarded_masks(self) -> dict[Value, ops.Elementwise]:
        tests = {
            op.condition for op in self.program.all_ops if isinstance(op, ops.Check) and op.kind == "lane"
        }
        selects = (
            op for op in self.program.all_ops if isinstance(op, ops.Elementwise) and op.name == "select"
        )
        return {op.result: op for op in selects if op.operands[0] in tests}

    def _mask(self, op: ops.Vote | ops.Match | ops.ActiveLanes, path: PathCondition) -> Term:
        voted = all_of([path.condition, truth(self[op.predicate]) if isinstance(op, ops.Vote) else TRUE])
        if not any(iteration.data[0].label.endswith(TRIAL) for iteration in self.iterations):
            self.summary.voters |= {
                self.label(op, detail): (self.iterations, voted) for detail in ("", "own")
            }
        # A mask that depends on the previous iteration's mask has no closed form, so treat it as unknown.
        if isinstance(op, ops.ActiveLanes) or self[op.lanes].has("placeholder"):
            return self.opaque(op, self.bounds_of(op.result), Uniformity.THREAD, detail="own")
        given = [self[op.lanes], *([self[op.value]] if isinstance(op, ops.Match) else [])]
        return self.unknown_result(op, op.result, Uniformity.WARP, *given)
