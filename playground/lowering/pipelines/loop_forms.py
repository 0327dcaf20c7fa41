"""Puts the loops that load tiles into the form that a pipeline needs: one 32-bit index decides each address.

An offset that advances in the loop is computed from the index instead:

    for k in range(n):                      for k in range(n):
        t = gather(x, at)          ──►          t = gather(x, first_at + k * 64)
        at += 64

A nest of loops around a matmul becomes one loop, so that the pipeline is not drained after each inner one:

    for tap in range(9):                    for step in range(9 * n):
        for c in range(n):         ──►          tap, c = divmod(step, n)
            acc = mma(...)                      acc = mma(...)

A loop with a 64-bit index becomes runs of steps that a 32-bit index counts.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from playground.analysis.boxes import is_index_arithmetic
from playground.analysis.loops import exits
from playground.analysis.ranges import Ranges, for_any_launch
from playground.analysis.slices import data_slice, remove_dead_code
from playground.ir import ops
from playground.ir.arrays import access_shape
from playground.ir.control import counting, trip_count
from playground.ir.dependence import Dependence
from playground.ir.program import Program
from playground.ir.rewriting import Rewriter, rewrite, with_regions
from playground.ir.signature import Speculation
from playground.ir.types import DType, Type, i32, i64, u32, u64
from playground.ir.values import Value, Variable
from playground.ir.walk import operands, place_of, result_of, substitute, walk

from ..emitter import Emitter
from ..hoisting import hoisted
from .recipes import reads_an_input

_STEPS_IN_A_RUN = 1 << 30


def normalise_loops(program: Program, is_brief: bool = False) -> Program:
    """A count of steps stops at the largest i64, which no loop ever reaches.

    If the launch `is_brief`, it stops at the largest i32. The caller must see that it stays below that.
    """
    if not any(_tile_places(op.body) for op in program.all_ops if isinstance(op, ops.For)):
        return program
    body, closer = program.body, _OffsetCloser(program, is_brief)
    for rewriter in (closer, _Flattener(program, is_brief), _Narrower(program, is_brief)):
        body = rewriter.rewritten(body)
        remove_dead_code(body)
    return replace(program, body=body, speculations=program.speculations | closer.implied)


def _tile_places(region: ops.Region) -> list[object]:
    places = filter(None, map(place_of, walk(region)))
    return [place for place in places if isinstance(place, ops.Window) or access_shape(place)]


def _is_regular(loop: ops.For) -> bool:
    """Whether it is a loop over tiles in memory that runs each of its iterations to the end."""
    return bool(loop.step.constant and not exits(loop.body) and _tile_places(loop.body))


class _LoopRewriter(Rewriter, ABC):
    b: Emitter

    def __init__(self, program: Program, is_brief: bool) -> None:
        super().__init__(Emitter(program.span, "tile", program.index_dtype))
        self.program, self.is_brief = program, is_brief

    def visit(self, op: ops.Op) -> None:
        op = with_regions(op, self.rewritten)
        if isinstance(op, ops.For) and _is_regular(op):
            self.visit_loop(op)
        else:
            self.keep(op)

    @abstractmethod
    def visit_loop(self, loop: ops.For) -> None: ...

    def define(self, result: Value, value: Value) -> None:
        """Gives a value that other ops use already a new definition."""
        self.b.emit(ops.Elementwise, result, "cast", (value,))

    def count_in(self, word: DType, loop: ops.For) -> Value:
        count = trip_count(self.b, loop)
        return self.b.cast(
            self.b.apply("min", count, word.highest) if count.dtype.bits > word.bits else count, word
        )

    def define_index(self, loop: ops.For, number: Value) -> None:
        b = self.b
        moved = b.cast(number, loop.index.dtype)
        moved = moved if loop.step.constant == 1 else b.apply("mul", moved, loop.step)
        self.define(loop.index, moved if loop.start.constant == 0 else b.apply("add", loop.start, moved))


class _OffsetCloser(_LoopRewriter):
    def __init__(self, program: Program, is_brief: bool) -> None:
        super().__init__(program, is_brief)
        # What the program's speculations imply of the values that are made here.
        self.implied: dict[Value, Speculation] = {}

    @cached_property
    def ranges(self) -> Ranges:
        return for_any_launch(self.program)

    def visit_loop(self, loop: ops.For) -> None:
        loop, final_values = self.without_advancing_offsets(self.without_constant_reads(loop))
        self.keep(loop)
        for variable, value in final_values.items():
            self.b.emit(ops.Assign, variable, value)

    def without_constant_reads(self, loop: ops.For) -> ops.For:
        """A block pointer carries an offset for each axis, also for those along which it never advances."""
        changed = {op.variable for op in walk(loop.body) if isinstance(op, ops.Declare | ops.Assign)}

        def unread(op: ops.Op) -> ops.Op:
            if (
                isinstance(op, ops.Read)
                and op.variable not in changed
                and op.result.dtype.is_integer
                and not op.variable.type.points_to
            ):
                return ops.Elementwise(op.result, "cast", (self.contents(op.variable),), span=op.span)
            return op

        return replace(loop, body=list(map(unread, loop.body)))

    def without_advancing_offsets(self, loop: ops.For) -> tuple[ops.For, dict[Variable, Value]]:
        """The loop, and what each variable that it no longer carries holds after it."""
        b, final_values = self.b, {}
        addressing = data_slice(Dependence(loop.body), operands(tuple(_tile_places(loop.body)))).needed
        candidates = [op for op in loop.body if isinstance(op, ops.Assign) and op.variable.dtype.is_integer]
        if not any(op.variable in addressing for op in candidates):
            return loop, {}
        loop = replace(loop, body=_with_forwarded_reads(loop.body))
        with b.inside([]) as counting_steps:
            steps = self.iterations_before(loop)
            narrow_steps = b.cast(steps, i32)
        for assign in candidates:
            variable = assign.variable
            uses = [op for op in walk(loop.body) if variable in operands(op)]
            read = uses[0]
            if not (variable in addressing and uses[1:] == [assign] and isinstance(read, ops.Read)):
                continue
            if read not in loop.body or (terms := _added_to(read.result, assign.value, loop)) is None:
                continue
            first, stride = self.contents(variable), b.cast(0, variable.dtype)
            for name, term in terms:
                term = hoisted(b, term, loop.body)
                stride = term if name == "add" and stride.constant == 0 else b.apply(name, stride, term)
            with b.inside([]) as closed_form:
                count = narrow_steps if variable.dtype is i32 else steps
                self.define(read.result, self.advanced(first, stride, count))
            if len(terms) == 1 and self.only_grows(assign.value, first, stride):
                fits = self.program.speculations[assign.value]
                self.implied |= dict.fromkeys(filter(None, map(result_of, closed_form)), fits)
                if count is not loop.index:
                    self.implied[count] = replace(fits, claim="is not negative")
            final_values[variable] = self.advanced(first, stride, trip_count(b, loop))
            body = [
                new for op in loop.body if op is not assign for new in (closed_form if op is read else [op])
            ]
            loop = replace(loop, body=body)
        return replace(loop, body=counting_steps + loop.body), final_values

    def only_grows(self, new: Value, first: Value, stride: Value) -> bool:
        """Whether an offset counts up from zero or more and never wraps. Then no part of its formula does."""
        speculation = self.program.speculations.get(new)
        fits = speculation is not None and speculation.claim == "fits in 32 bits"
        return fits and (stride.constant or 0) > 0 and self.ranges.of(first).low >= 0

    def contents(self, variable: Variable) -> Value:
        """With no read where that is possible, so that a tile of offsets needs no registers of its own."""
        for op in reversed(self.b.region):
            if isinstance(op, ops.Assign) and op.variable is variable:
                return op.value
            if any(variable in operands(each) for each in walk([op])):
                break
        return self.b.read(variable)

    def iterations_before(self, loop: ops.For) -> Value:
        if loop.start.constant == 0 and loop.step.constant == 1:
            return loop.index
        return trip_count(self.b, replace(loop, stop=loop.index))

    def advanced(self, first: Value, stride: Value, steps: Value) -> Value:
        b = self.b
        return b.apply("add", first, b.apply("mul", b.cast(steps, first.dtype), stride))


class _Flattener(_LoopRewriter):
    def __init__(self, program: Program, is_brief: bool) -> None:
        super().__init__(program, is_brief)
        # The most iterations of each loop that was made here, by its index.
        self.most_steps: dict[Value, int] = {}

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.program, None)

    def visit_loop(self, loop: ops.For) -> None:
        self.keep(self.flattened(loop) or loop)

    def flattened(self, outer: ops.For) -> ops.For | None:
        b, body = self.b, outer.body
        inner = next((op for op in body if isinstance(op, ops.For)), None)
        if inner is None or not _is_regular(inner) or not any(isinstance(op, ops.Mma) for op in inner.body):
            return None
        if not all(_is_invariant(value, outer) for value in (inner.start, inner.stop)):
            return None
        position = body.index(inner)
        if (parted := _carried_through(body[:position], inner, body[position + 1 :])) is None:
            return None
        opening, variables = parted
        if not all(self.can_repeat(op) for op in opening):
            return None
        most = self.most_iterations(outer) * self.most_iterations(inner)
        dtype, word = (i32, u32) if most <= i32.highest or self.is_brief else (i64, u64)
        first, end = (hoisted(b, bound, outer.body) for bound in (inner.start, inner.stop))
        counts = [self.count_in(word, loop) for loop in (outer, replace(inner, start=first, stop=end))]
        steps = b.apply("mul", *counts)
        if most > (limit := dtype.highest):
            steps = b.select(b.apply("eq", b.apply("mulhi", *counts), 0), b.apply("min", steps, limit), limit)
        step = Value(Type(dtype), "step")
        self.most_steps[step] = most
        with b.inside([]) as flat:
            number = b.cast(step, word)
            quotient = b.raw("trunc_div", Type(word), number, counts[1])
            self.define_index(outer, quotient)
            b.region += opening
            self.define_index(inner, b.apply("sub", number, b.apply("mul", quotient, counts[1])))
            b.region += _renamed(inner.body, variables)
        start, stop, unit = (b.cast(each, dtype) for each in (0, steps, 1))
        return replace(outer, index=step, start=start, stop=stop, step=unit, body=flat)

    def can_repeat(self, op: ops.Op) -> bool:
        """Whether an op before the inner loop is cheap and harmless to run in each of that loop's steps."""
        result = result_of(op)
        if result is not None and result.shape:
            return is_index_arithmetic(op) and not result.dtype.is_float
        return is_index_arithmetic(op) or isinstance(op, ops.Check) or reads_an_input(op, self.program)

    def most_iterations(self, loop: ops.For) -> int:
        if loop.index in self.most_steps:
            return self.most_steps[loop.index]
        low, high = self.ranges.of(loop.index)
        return (high - low) // abs(int(loop.step.constant or 1)) + 1


class _Narrower(_LoopRewriter):
    def visit_loop(self, loop: ops.For) -> None:
        b, loads = self.b, [op for op in loop.body if isinstance(op, ops.LoadTile | ops.Load)]
        if loop.index.dtype.bits < 64 or not any(op.result.shape for op in loads):
            self.keep(loop)
            return
        if self.is_brief:
            with counting(b, "step", b.cast(self.count_in(i32, loop), i32), loop.stoppable) as step:
                self.define_index(loop, step)
                b.region += loop.body
            return
        steps, first = trip_count(b, loop), Value(Type(u64), "first_step")
        with b.inside([]) as run:
            count = b.cast(b.apply("min", b.apply("sub", steps, first), _STEPS_IN_A_RUN), i32)
            with counting(b, "step", count, loop.stoppable) as step:
                self.define_index(loop, b.apply("add", first, b.cast(step, u64)))
                b.region += loop.body
        start, stride = b.cast(0, u64), b.cast(_STEPS_IN_A_RUN, u64)
        self.keep(replace(loop, index=first, start=start, stop=steps, step=stride, body=run))


def _is_invariant(value: Value, loop: ops.For) -> bool:
    needed = data_slice(Dependence(loop.body), [value])
    return loop.index not in needed.needed and all(map(is_index_arithmetic, needed.kept))


def _with_forwarded_reads(region: ops.Region) -> ops.Region:
    """A read of a variable that was assigned earlier in the same region becomes a copy of that value."""
    contents, new = dict[Value, Value](), list[ops.Op]()
    for op in region:
        if isinstance(op, ops.Read) and op.variable in contents:
            op = ops.Elementwise(op.result, "cast", (contents[op.variable],), span=op.span)
        for assign in (each for each in walk([op]) if isinstance(each, ops.Assign)):
            contents.pop(assign.variable, None)
        if isinstance(op, ops.Assign) and op.variable.dtype.is_integer:
            contents[op.variable] = op.value
        new.append(op)
    return new


def _added_to(start: Value, value: Value, loop: ops.For) -> list[tuple[str, Value]] | None:
    """The invariant terms that are added to `start`, or subtracted, to give `value`."""
    if value is start:
        return []
    match next((op for op in loop.body if result_of(op) is value), None):
        case ops.Elementwise(_, "cast", (source,)) if source.dtype is value.dtype:
            return _added_to(start, source, loop)
        case ops.Elementwise(_, "add" | "sub" as name, (left, right)):
            for rest, term in ((left, right), (right, left))[: 2 if name == "add" else 1]:
                if _is_invariant(term, loop) and (terms := _added_to(start, rest, loop)) is not None:
                    return [*terms, (name, term)]
    return None


def _carried_through(
    before: ops.Region, inner: ops.For, after: ops.Region
) -> tuple[ops.Region, dict[Value, Value]] | None:
    """If the outer loop only hands its variables to the inner one and takes them back: the other ops before
    the inner loop, and the outer variable for each inner one."""
    reads = {op.result: op.variable for op in (*before, *after) if isinstance(op, ops.Read)}
    handed, taken = ([op for op in region if isinstance(op, ops.Assign)] for region in (before, after))
    variables: dict[Value, Value] = {op.variable: reads[op.value] for op in handed if op.value in reads}
    returned = {reads.get(op.value): op.variable for op in taken}
    moves = (ops.Read, ops.Declare, ops.Assign)
    opening = [op for op in before if not isinstance(op, moves)]
    is_one_to_one = len(handed) == len(taken) == len(set(variables.values())) and returned == variables
    is_only_moved = reads.keys().isdisjoint(value for op in walk([*opening, inner]) for value in operands(op))
    declared = {op.variable for op in before if isinstance(op, ops.Declare)}
    is_one_to_one = is_one_to_one and declared == variables.keys()
    is_plain = is_one_to_one and is_only_moved and all(isinstance(op, moves) for op in after)
    return (opening, variables) if is_plain else None


def _renamed(region: ops.Region, variables: dict[Value, Value]) -> ops.Region:
    def rule(op: ops.Op) -> Iterable[ops.Op]:
        is_move = isinstance(op, ops.Read | ops.Assign)
        return [substitute(op, lambda value: variables.get(value, value)) if is_move else op]

    return rewrite(region, rule)
