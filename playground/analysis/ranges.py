"""Range analysis: the interval that each integer is sure to lie in.

It follows the conditions of the branches around each op, so that in

    s = 1
    while s < blockDim.x:
        s *= 2

the product is at most 2,046. A variable that a loop carries is first widened to its dtype's limits, and
then narrowed again to what is really assigned to it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Mapping

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.targets import BLOCK_EXTENTS, BLOCK_THREADS, GRID_EXTENTS, LARGEST_NARROW_INDEX
from playground.ir.types import WARP_SIZE, Dim3, boolean, i32
from playground.ir.values import Value, Variable
from playground.ir.walk import operands, regions

from . import intervals
from .intervals import Interval, hull, whole

# What is known of a launch: the lowest and highest value of some of the program's inputs, and of special
# registers such as "gridDim.x".
Inputs = Mapping[Value | str, tuple[int, int]]

_MOST_WIDENINGS = 6
_NARROWINGS = 2
_NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


def _is_tracked(value: Value) -> bool:
    return not (value.dtype.is_float or value.type.points_to)


class Ranges:
    def __init__(
        self,
        program: Program,
        block: Dim3 | None,
        inputs: Inputs | None = None,
        never_overflow: Container[Value] = (),
        never_negative: Container[Value] = (),
    ) -> None:
        """`never_overflow` holds the results that the caller knows, or assumes, to fit in their dtypes."""
        self._never_negative = never_negative
        self._program, self._block, self._never_overflow = program, block, never_overflow
        self._inputs = {key: Interval(*known) for key, known in (inputs or {}).items()}
        self._known: dict[Value, Interval] = {
            extent: Interval(0, int(extent.dtype.highest))
            for view in program.arrays.values()
            for extent in view.shape
        }
        self._known |= {value: known for value, known in self._inputs.items() if isinstance(value, Value)}
        # The results whose exact value may lie outside their dtype.
        self.may_wrap: set[Value] = set()
        # Two ops that compute the same thing share a representative, and so what a condition says of it.
        self._representatives: dict[Value, Value] = {}
        self._makers: dict[Value, ops.Op] = {}
        # What the conditions around the current op say: of values, and of the differences of pairs.
        self._facts: dict[Hashable, Interval] = {}
        self._earlier_facts: list[tuple[Hashable, Interval | None]] = []
        self._assigned: dict[Value, Interval] = {}
        self._carried: dict[Value, Interval | None] = {}
        self._untracked: set[Value] = set()
        self._assignments: dict[Value, list[ops.Assign]] = defaultdict(list)
        self._survey()
        self._solve()
        self._known |= {variable: self._contents(variable) for variable in self._assigned}

    def of(self, value: Value) -> Interval:
        if value.constant is not None:
            return Interval(int(value.constant), int(value.constant))
        return self._known.get(value) or whole(value.dtype)

    def _survey(self) -> None:
        computations: dict[Hashable, Value] = {}
        read: set[Value] = set()
        for op in self._program.all_ops:
            if isinstance(op, ops.Pure):
                self._makers[op.result] = op
            if isinstance(op, ops.Elementwise | ops.Special) and _is_tracked(op.result):
                key = (op.name, op.result.dtype, *map(self._key, operands(op)))
                self._representatives[op.result] = computations.setdefault(key, op.result)
            elif isinstance(op, ops.Read):
                read.add(op.variable)
            elif isinstance(op, ops.Assign) and _is_tracked(op.variable):
                self._assignments[op.variable].append(op)
                if op.variable in read:
                    self._carried[op.variable] = None
            elif not isinstance(op, ops.Declare):
                self._untracked.update(value for value in operands(op) if isinstance(value, Variable))

    def _key(self, value: Value) -> Hashable:
        if value.constant is not None:
            return repr(value.constant), value.dtype
        return self._representatives.get(value, value)

    # Passes over the program

    def _solve(self) -> None:
        carried = self._carried
        for attempt in range(_MOST_WIDENINGS + 1):
            self._pass()
            grown = {v for v, old in carried.items() if old is None or not old.contains(self._held(v))}
            if not grown:
                break
            for variable in carried if attempt == _MOST_WIDENINGS else grown:
                old, limits = carried[variable], whole(variable.dtype)
                carried[variable] = (
                    limits if attempt == _MOST_WIDENINGS else _widened(old, self._held(variable), limits)
                )
        else:
            self._pass()
        for _ in range(_NARROWINGS):
            narrowed = {variable: self._narrowed(variable) for variable in carried}
            if narrowed == carried:
                break
            carried.update(narrowed)
            self._pass()

    def _pass(self) -> None:
        self.may_wrap.clear()
        self._assigned.clear()
        self._region(self._program.body)

    def _held(self, variable: Value) -> Interval:
        """All that this pass has so far seen assigned to a variable."""
        known = None if variable in self._untracked else self._assigned.get(variable)
        return known or whole(variable.dtype)

    def _contents(self, variable: Value) -> Interval:
        return self._carried.get(variable) or self._held(variable)

    def _region(self, region: ops.Region, condition: Value | None = None, holds: bool = True) -> None:
        depth = len(self._earlier_facts)
        if condition is not None:
            self._assume(condition, holds)
        for op in region:
            self._visit(op)
        while len(self._earlier_facts) > depth:
            key, earlier = self._earlier_facts.pop()
            if earlier is None:
                del self._facts[key]
            else:
                self._facts[key] = earlier

    def _visit(self, op: ops.Op) -> None:
        match op:
            case ops.If(condition, then, otherwise):
                self._region(then, condition, True)
                self._region(otherwise, condition, False)
                for arm, holds_after in ((then, False), (otherwise, True)):
                    if arm and isinstance(arm[-1], ops.JUMPS):
                        self._assume(condition, holds_after)
            case ops.For(_, index, start, stop, step, body):
                first, last, steps = self._here(start), self._here(stop), self._here(step)
                upward, downward = Interval(first.low, last.high - 1), Interval(last.low + 1, first.high)
                reach = (
                    upward if steps.low >= 0 else downward if steps.high <= 0 else hull([upward, downward])
                )
                self._known[index] = whole(index.dtype).intersect(reach)
                self._region(body)
            case ops.Declare(variable, unset) if unset and _is_tracked(variable):
                self._assigned[variable] = Interval(0, 0)
            case ops.Assign(variable, value) if _is_tracked(variable):
                new = self._here(value)
                self._assigned[variable] = hull([self._assigned.get(variable, new), new])
            case ops.Pure(result) | ops.Collective(result) | ops.BarrierVote(result) if _is_tracked(result):
                limits = whole(result.dtype)
                exact = self._exact(op) or limits
                if result in self._never_negative:
                    exact = exact.intersect(Interval(0, limits.high))
                if limits.contains(exact) or result in self._never_overflow:
                    self._known[result] = limits.intersect(exact)
                else:
                    self._known[result] = limits
                    self.may_wrap.add(result)
            case _:
                for inner in regions(op):
                    self._region(inner)

    def _exact(self, op: ops.Op) -> Interval | None:
        match op:
            case ops.Elementwise(result, name, given) if result.dtype is not boolean:
                if not all(map(_is_tracked, given)):
                    return None
                found = intervals.computed(name, [self._here(value) for value in given])
                difference = self._facts.get(tuple(map(self._key, given))) if name == "sub" else None
                return found.intersect(difference) if found and difference else found
            case ops.Read(_, variable):
                return self._contents(variable)
            case ops.Special(_, name):
                return self._special(name)
            case ops.Iota(result, axis):
                return Interval(0, result.shape[axis] - 1)
            case ops.Broadcast(_, source) | ops.Reshape(_, source) | ops.Permute(_, source):
                return self._here(source)
            case ops.Reduce(_, source, axis, combine) | ops.Scan(_, source, axis, combine):
                return _combined(combine, self._here(source), source.shape[axis])
            case ops.Collective(group=group, combine="add" | "mul" as combine, value=value):
                # The other threads need not be under the same conditions as this one.
                threads = math.prod(self._block or (BLOCK_THREADS,)) if group == "block" else WARP_SIZE
                return _combined(combine, self.of(value), threads)
            case ops.BarrierVote():
                return Interval(0, BLOCK_THREADS)
        return None

    def _special(self, name: str) -> Interval | None:
        register, _, letter = name.partition(".")
        if not letter:
            return Interval(0, WARP_SIZE - 1) if register in ("lane", "warp") else self._inputs.get(name)
        axis = "xyz".index(letter)
        threads = (self._block or BLOCK_EXTENTS)[axis]
        _, blocks = self._inputs.get(f"gridDim.{letter}", (1, GRID_EXTENTS[axis]))
        if self._program.index_dtype is i32 and self._program.track == "simt" and self._block:
            blocks = min(blocks, LARGEST_NARROW_INDEX // threads)
        return {
            "threadIdx": Interval(0, threads - 1),
            "blockIdx": Interval(0, blocks - 1),
            "position": Interval(0, blocks * threads - 1),
            "blockDim": Interval(threads if self._block else 1, threads),
            "gridDim": Interval(1, blocks),
        }[register]

    # Conditions

    def _here(self, value: Value) -> Interval:
        fact = None if value.constant is not None else self._facts.get(self._key(value))
        return self.of(value).intersect(fact) if fact else self.of(value)

    def _assume(self, condition: Value, holds: bool) -> None:
        pending = [(condition, holds)]
        for value, truth in pending:
            match self._makers.get(value):
                case ops.Elementwise(_, "not", (inner,)):
                    pending.append((inner, not truth))
                case ops.Elementwise(_, "and" | "or" as name, both) if truth == (name == "and"):
                    pending += {(inner, truth) for inner in both}.difference(pending)
                case ops.Elementwise(_, "select", (test, then, otherwise)):
                    # This is how `and` and `or` come out of a front end.
                    for taken, arm, other in ((True, then, otherwise), (False, otherwise, then)):
                        if other.constant is not None and bool(other.constant) != truth:
                            pending += {(test, taken), (arm, truth)}.difference(pending)
                case ops.Elementwise(_, name, (left, right)) if name in _NEGATED and _is_tracked(left):
                    self._compare(name if truth else _NEGATED[name], left, right)

    def _compare(self, name: str, left: Value, right: Value) -> None:
        if name in ("gt", "ge"):
            name, left, right = name.replace("g", "l"), right, left
        a, b = self._here(left), self._here(right)
        if name in ("lt", "le"):
            gap = int(name == "lt")
            self._learn(left, Interval(a.low, b.high - gap))
            self._learn(right, Interval(a.low + gap, b.high))
            self._note((self._key(right), self._key(left)), Interval(gap, max(gap, b.high - a.low)))
            return
        for value, own, other in ((left, a, b), (right, b, a)):
            if name == "eq":
                self._learn(value, other)
            elif other.low == other.high:
                # A value that differs from a constant loses that constant, if it lies at one of its ends.
                low = own.low + 1 if own.low == other.low else own.low
                self._learn(value, Interval(low, own.high - 1 if own.high == other.low else own.high))

    def _learn(self, value: Value, fact: Interval) -> None:
        self._note(self._key(value), self._here(value).intersect(fact))
        match self._makers.get(value):
            case ops.Elementwise(_, "cast", (source,)) if (
                value.dtype.is_integer and _is_tracked(source) and value not in self.may_wrap
            ):
                self._learn(source, fact)

    def _note(self, key: Hashable, fact: Interval) -> None:
        self._earlier_facts.append((key, self._facts.get(key)))
        self._facts[key] = fact

    # Counters

    def _narrowed(self, variable: Value) -> Interval:
        """A counter, as in `for k in range(n): offset += 64`, moves at most n * 64 from where it starts."""
        held, (starts, moved) = self._held(variable), self._as_counter(variable, ())
        if not starts or variable in self._untracked:
            return held
        reach = intervals.corners(int.__add__, hull(map(self.of, starts)), moved)
        return held.intersect(reach) if whole(variable.dtype).contains(reach) else held

    def _as_counter(self, variable: Value, outer: tuple[Value, ...]) -> tuple[list[Value], Interval]:
        """The values that a variable starts from, and how far all its increments together can move it."""
        (declaration, *_) = self._program.dependence.sources[variable]
        is_unset = isinstance(declaration, ops.Declare) and declaration.unset
        starts, low, high = [Value(variable.type, constant=0)] if is_unset else [], 0, 0
        for assign in self._assignments[variable]:
            times = self._times_run(assign, declaration) if variable in self._carried else None
            if times is None or (step := self._distance(assign.value, variable, outer)) is None:
                starts.append(assign.value)
            else:
                low, high = low + times * min(step.low, 0), high + times * max(step.high, 0)
        return starts, Interval(low, high)

    def _distance(self, value: Value, variable: Value, outer: tuple[Value, ...]) -> Interval | None:
        """How far a value lies from something that the variable held, if it was made by adding to that."""
        match self._makers.get(value):
            case ops.Read(_, source) if source is variable:
                return Interval(0, 0)
            case ops.Read(_, source) if source.serial > variable.serial and source not in outer:
                # The variable of a branch or of a loop inside. Few are followed, to keep this linear.
                if len(outer) > _MOST_WIDENINGS or source in self._untracked:
                    return None
                starts, moved = self._as_counter(source, (*outer, source))
                found = [self._distance(start, variable, (*outer, source)) for start in starts]
                known = [each for each in found if each is not None]
                if known and len(known) == len(found):
                    return intervals.corners(int.__add__, hull(known), moved)
            case ops.Elementwise(_, "add" | "sub" as name, (left, right)):
                if (near := self._distance(left, variable, outer)) is not None:
                    return intervals.computed(name, [near, self.of(right)])
        return None

    def _times_run(self, op: ops.Op, since: ops.Op) -> int | None:
        outside, times = set(self._loops_around(since)), 1
        for loop in (loop for loop in self._loops_around(op) if loop not in outside):
            if not isinstance(loop, ops.For):
                return None
            (low, high), (least, most) = self.of(loop.index), self.of(loop.step)
            times *= (high - low) // max(least, -most, 1) + 1
        return times

    def _loops_around(self, op: ops.Op) -> Iterator[ops.Op]:
        return (each for each in self._program.dependence.around(op) if isinstance(each, ops.For | ops.Loop))


def for_any_launch(program: Program) -> Ranges:
    """With all that a tile kernel's signature and speculations say of the launches that may use it."""
    strides = {stride for view in program.arrays.values() for stride in view.strides}
    sizes: dict[Value | str, tuple[int, int]] = {
        value: (0 if value in strides else value.multiple_of, int(value.dtype.highest))
        for value in program.inputs
        if value.multiple_of > 1
    }
    exact = {value for value, each in program.speculations.items() if each.claim == "fits in 32 bits"}
    natural = {value for value, each in program.speculations.items() if each.claim == "is not negative"}
    return Ranges(program, None, sizes, exact, natural)


def _widened(old: Interval | None, new: Interval, limits: Interval) -> Interval:
    if old is None:
        return new
    low = old.low if new.low >= old.low else 0 if new.low >= 0 else limits.low
    return Interval(low, old.high if new.high <= old.high else limits.high)


def _combined(combine: str, each: Interval, count: int) -> Interval | None:
    """Of up to `count` numbers, which may be none: an exclusive scan starts from the identity."""
    if combine == "add":
        return Interval(min(each.low * count, 0), max(each.high * count, 0))
    return intervals.computed("pow", [each, Interval(0, count)]) if combine == "mul" else None
