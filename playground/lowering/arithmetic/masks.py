"""Skips the masks of a loop of matmuls, in the iterations where they hide nothing.

    scores = where(columns <= rows, dots, -inf)       if last_column <= first_row:
    shares = exp(scores - top(scores))           =>       shares = exp(dots - top(dots))
                                                      else:
                                                          (the same as before)

A mask is a `where` on indices that puts a constant into a tile of a matmul's size: a causal mask, a window,
or the mask of an overhang. The bounds of its indices give one scalar test. The softmax after it is copied
into both arms, so that the usual iterations run straight-line code with one branch in all.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import reduce

from playground.analysis.slices import data_slice
from playground.ir import ops
from playground.ir.dependence import Dependence
from playground.ir.program import Program
from playground.ir.rewriting import rewrite
from playground.ir.tile_bounds import CheckedBounds
from playground.ir.types import Type, f32
from playground.ir.values import TRUE, Value, Variable, constant
from playground.ir.walk import operands, substitute, walk

from .maxima import keeps_the_order
from .passes import MOVES, ArithmeticPass, is_named

_MOVABLE = (ops.Elementwise, ops.Reduce, *MOVES)
_CHEAP = (ops.Elementwise, ops.Special, ops.Iota, ops.Read, *MOVES)


def skip_masks(program: Program) -> Program:
    has_masks = any(is_named(op, "select") and operands(op)[0].shape for op in program.all_ops)
    if not (has_masks and program.has(ops.Mma)):
        return program
    skipping = _MaskSkipping(program)
    skipped = skipping.run()
    return skipped if skipping.has_skipped else program


def _with_operands(op: ops.Op, new: dict[Value, Value]) -> ops.Op:
    """The same op if nothing changes, since the proof knows a check or an access by its identity."""
    return op if new.keys().isdisjoint(operands(op)) else substitute(op, lambda value: new.get(value, value))


class _MaskSkipping(ArithmeticPass):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.has_skipped = False
        # For each mask, whether its condition is usually true.
        self.usually: dict[ops.Op, bool] = {}

    def visit(self, op: ops.Op) -> None:
        super().visit(op)
        loop = self.b.region[-1]
        if not isinstance(loop, ops.For | ops.Loop):
            return
        if sizes := {math.prod(each.result.shape) for each in loop.body if isinstance(each, ops.Mma)}:
            body = self._without_branches(loop.body)
            with self.b.inside([]) as region:
                has_masks = self._split(body, sizes)
            if has_masks:
                self.b.region[-1], self.has_skipped = replace(loop, body=region), True

    # A mask that is under an `if` already becomes a `where` on that condition, and so joins the others.

    def _without_branches(self, body: ops.Region) -> ops.Region:
        b, users = self.b, Dependence(body).users
        branches = {op for op in body if isinstance(op, ops.If) and self._only_masks(op)}
        while True:
            near = {*body, *walk(list(branches))}
            declared = (op.variable for op in body if isinstance(op, ops.Declare) and not op.unset)
            local = {variable for variable in declared if near.issuperset(users[variable])}
            assigns = {op: [each for each in walk([op]) if isinstance(each, ops.Assign)] for op in branches}
            kept = {op for op in branches if all(each.variable in local for each in assigns[op])}
            if kept == branches:
                break
            branches = kept
        variables = {each.variable for op in branches for each in assigns[op]}
        renamed: dict[Value, Value] = {}

        def flatten(region: ops.Region, contents: dict[Value, Value]) -> dict[Value, Value]:
            for op in region:
                if isinstance(op, ops.If) and op in branches:
                    arms = [flatten(arm, dict(contents)) for arm in (op.then, op.otherwise)]
                    with b.at(op.span):
                        contents = self._joined(renamed.get(op.condition, op.condition), *arms)
                elif not isinstance(op, ops.Declare | ops.Assign | ops.Read) or op.variable not in variables:
                    self.keep(*rewrite([op], lambda each: [_with_operands(each, renamed)]))
                elif isinstance(op, ops.Assign):
                    contents[op.variable] = renamed.get(op.value, op.value)
                elif isinstance(op, ops.Read):
                    renamed[op.result] = contents[op.variable]
                else:
                    contents[op.variable] = b.broadcast(b.cast(0, op.variable.dtype), op.variable.shape)
            return contents

        with b.inside([]) as flat:
            flatten(body, {})
        return flat

    def _only_masks(self, branch: ops.If) -> bool:
        inside = branch.then + branch.otherwise
        is_cheap = all(isinstance(op, (*_CHEAP, ops.Assign)) for op in inside)
        return is_cheap and any(is_named(op, "select") and _usual_truth(op) is not None for op in inside)

    def _joined(
        self, condition: Value, then: dict[Value, Value], otherwise: dict[Value, Value]
    ) -> dict[Value, Value]:
        joined = dict(then)
        for variable, first in then.items():
            if first is not (second := otherwise[variable]):
                kind = Type(variable.dtype, variable.shape)
                result = joined[variable] = self.b.make(
                    ops.Elementwise, kind, "select", (condition, first, second)
                )
                for truth, plain, masked in ((True, first, second), (False, second, first)):
                    if variable.shape and plain in operands(self.maker(masked)):
                        self.usually[self.b.makers[result]] = truth
        return joined

    # Splitting

    def _split(self, body: ops.Region, sizes: set[int]) -> bool:
        """Holds back each mask, and the arithmetic on its result, until another kind of op needs that."""
        dependence, waiting, has_masks = Dependence(body), list[ops.Pure](), False
        results: set[Value] = set()
        tests: dict[ops.Op, Value] = {}
        bounds = CheckedBounds(self.b)
        for op in body:
            if isinstance(op, ops.Elementwise) and op.name == "select" and op.operands[0] not in results:
                truth = self.usually.get(op, _usual_truth(op))
                repeats = (each.result for each in dependence.users[op.result] if isinstance(each, MOVES))
                if truth is not None and any(
                    math.prod(tile.shape) in sizes for tile in (op.result, *repeats)
                ):
                    with self.b.at(op.span):
                        test = bounds.is_always(op.operands[0], truth)
                    if test.constant is not False:
                        tests[op], self.usually[op], has_masks = test, truth, True
            needs_a_result = any(not results.isdisjoint(operands(each)) for each in walk([op]))
            if isinstance(op, _MOVABLE) and (op in tests or needs_a_result):
                waiting.append(op)
                results.add(op.result)
                continue
            if needs_a_result:
                self._emit_branch(waiting, tests, dependence, sizes)
                waiting, results = [], set()
            self.keep(op)
        return has_masks

    def _emit_branch(
        self, waiting: list[ops.Pure], tests: dict[ops.Op, Value], dependence: Dependence, sizes: set[int]
    ) -> None:
        b, users = self.b, dependence.users
        masks = [op for op in waiting if op in tests]
        softmax = [
            op
            for op in waiting
            if isinstance(op, ops.Reduce)
            or (is_named(op, "exp2_scaled", "exp2_ftz") and math.prod(op.result.shape) in sizes)
        ]
        needed = data_slice(Dependence(list(waiting)), [*masks, *softmax]).kept
        inside = [op for op in waiting if op in needed]
        # The scale and the rounding of the scores go inside too, where the usual arm can postpone them.
        for op in reversed(list(b.region)):
            is_scaling = is_named(op, "mul", "div") or keeps_the_order(op)
            if (
                is_scaling
                and isinstance(op, ops.Pure)
                and op.result.shape
                and set(inside).issuperset(users[op.result] or [op])
            ):
                b.region.remove(op)
                inside.insert(0, op)
        # A variable for a broadcast tile would take many registers, so that is made again after the branch.
        after, kept, outputs = [op for op in waiting if op not in needed], set(inside), []
        for op in reversed(inside):
            if not kept.issuperset(users[op.result]):
                if isinstance(op, MOVES):
                    after.insert(0, op)
                    kept.remove(op)
                else:
                    outputs.append(op.result)
        with b.at(masks[0].span):
            with b.inside([]) as usual:
                plain = self._copied(inside, set(masks))
            with b.inside([]) as unusual:
                masked = self._copied(inside, set())
            # A mask that only another mask's unusual side needs has no say.
            live = data_slice(
                Dependence(list(inside)),
                outputs,
                lambda op: [self._usual_arm(op)] if op in tests else operands(op),
            ).kept
            test = reduce(b.both, (tests[op] for op in masks if op in live), TRUE)
            variables = [
                self._passed_out(value, usual, plain[value], unusual, masked[value]) for value in outputs
            ]
            b.emit(ops.If, b.named("nothing_is_masked", test), usual, unusual)
        for value, variable in zip(outputs, variables, strict=True):
            with b.at(b.makers[value].span):
                if variable.dtype is value.dtype:
                    b.emit(ops.Read, value, variable)
                else:
                    b.emit(ops.Elementwise, value, "cast", (b.read(variable),))
        for op in after:
            self.keep(op)

    def _usual_arm(self, mask: ops.Op) -> Value:
        return operands(mask)[1 if self.usually[mask] else 2]

    def _copied(self, region: list[ops.Pure], skipped: set[ops.Pure]) -> dict[Value, Value]:
        new: dict[Value, Value] = {}
        for op in region:
            if op in skipped:
                arm = self._usual_arm(op)
                new[op.result] = self.b.broadcast(new.get(arm, arm), op.result.shape)
            elif isinstance(op, MOVES) and (fill := new.get(op.source, op.source).constant) is not None:
                new[op.result] = constant(fill, op.result.dtype, op.result.shape)
            else:
                new[op.result] = Value(op.result.type, op.result.name)
                self.keep(replace(_with_operands(op, new), result=new[op.result]))  # type: ignore[call-arg]
        return new

    def _passed_out(
        self, value: Value, usual: ops.Region, plain: Value, unusual: ops.Region, masked: Value
    ) -> Variable:
        """A tile that is rounded to 16 bits leaves the branch as f32, since the chip rounds two at a time."""
        b, maker = self.b, self.maker(plain)
        if is_named(maker, "cast") and value.dtype.bits < 32 and operands(maker)[0].dtype is f32:
            (plain,) = operands(maker)
        variable = Variable(Type(plain.dtype, value.shape), value.name)
        b.emit(ops.Declare, variable)
        for arm, assigned in ((usual, plain), (unusual, masked)):
            with b.inside(arm):
                b.emit(ops.Assign, variable, b.coerce(assigned, variable.dtype))
        return variable


def _usual_truth(op: ops.Op) -> bool | None:
    """The condition under which a `where` leaves the data as it is, or gives a bias of 0 or a factor of 1."""
    assert isinstance(op, ops.Elementwise)
    condition, then, otherwise = op.operands
    if op.role or not (condition.shape and op.result.dtype.is_float):
        return None
    holds_data = [bool(arm.shape) and arm.constant is None for arm in (then, otherwise)]
    if holds_data[0] != holds_data[1]:
        return holds_data[0]
    constants = (then.constant, otherwise.constant)
    neutral = 1 if constants in ((0, 1), (1, 0)) else 0
    return then.constant == neutral if neutral in constants else None
