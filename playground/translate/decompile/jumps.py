"""Replaces the jumps that a language lacks: by moving what follows into an `else`, or with a flag."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile

from playground.ir import ops
from playground.ir.rewriting import rewrite, with_regions
from playground.ir.types import Type, boolean
from playground.ir.values import FALSE, TRUE, Value, Variable, constant
from playground.ir.walk import walk

from .nodes import JUMPS, ReturnValues, Routine, only_computes, remove_unused


def use_returns(routine: Routine) -> None:
    """A helper that returns early is a block and variables in the IR. This gives it its returns back."""
    body = routine.body
    blocks = [op for op in body if isinstance(op, ops.Block)]
    if routine.frame.parent is None or len(blocks) != 1:
        return
    block, after = blocks[0], body[body.index(blocks[0]) + 1 :]
    reads = {op.result: op.variable for op in after if isinstance(op, ops.Read)}
    if not all(isinstance(op, ops.Read | ReturnValues) for op in after) or not reads.keys() >= set(
        routine.results
    ):
        return

    def returning(region: ops.Region, ends: bool) -> ops.Region:
        region = [with_regions(op, lambda inner: returning(inner, False)) for op in region]
        if region and isinstance(region[-1], ops.Break) and region[-1].target is block.target:
            last = region.pop()
        elif ends and region and not always_jumps(region) and routine.results:
            last = region[-1]
        else:
            return region
        # A path may leave a part of the result at zero, as one that returns Rust's `None` does.
        held = {variable: constant(0, variable.dtype, variable.shape) for variable in reads.values()}
        held |= {op.variable: op.value for op in region if isinstance(op, ops.Assign)}
        return [*region, ReturnValues(tuple(held[reads[value]] for value in routine.results), span=last.span)]

    routine.body = body[: body.index(block)] + returning(block.body, True)
    remove_unused(routine.body)


def always_jumps(region: ops.Region) -> bool:
    last = region[-1] if region else None
    if isinstance(last, ops.If):
        return always_jumps(last.then) and always_jumps(last.otherwise)
    if isinstance(last, ops.Loop):
        return not jumps_to(last, ops.Break)
    return isinstance(last, JUMPS)


def without_far_jumps(region: ops.Region) -> ops.Region:
    """Leaves only returns, and jumps that concern the innermost loop."""

    def far(loop: ops.For | ops.Loop, kind: type[ops.Op]) -> set[ops.Op]:
        inner: ops.Region = [op for op in walk(loop.body) if isinstance(op, ops.For | ops.Loop)]
        return jumps_to(loop, kind).intersection(walk(inner))

    return _without(region, far)


def without_jumps(region: ops.Region) -> ops.Region:
    """Leaves only the tests at the heads of loops. No jump may leave a `for`."""

    def all_but_test(loop: ops.For | ops.Loop, kind: type[ops.Op]) -> set[ops.Op]:
        head = takewhile(lambda op: only_computes(op) or leaves_if(op, loop) is not None, loop.body)
        return jumps_to(loop, kind).difference(walk(list(head)))

    region = _without(region, all_but_test)
    return _Removal("done", {op for op in walk(region) if isinstance(op, ops.Return)}).apply(region)


def leaves_if(op: ops.Op, loop: ops.For | ops.Loop) -> bool | None:
    """If `op` is a branch that does nothing but leave the loop: for which value of its condition."""
    if not isinstance(op, ops.If) or len(op.then + op.otherwise) != 1:
        return None
    (only,) = op.then + op.otherwise
    return bool(op.then) if isinstance(only, ops.Break) and only.target is loop.target else None


def _without(
    region: ops.Region, unwanted: Callable[[ops.For | ops.Loop, type[ops.Op]], set[ops.Op]]
) -> ops.Region:
    def simplify(op: ops.Op) -> ops.Region:
        if isinstance(op, ops.Block):
            return _Removal("done", jumps_to(op, ops.Break)).apply(op.body)
        if not isinstance(op, ops.For | ops.Loop):
            return [op]
        op = replace(op, body=_Removal("skip", unwanted(op, ops.Continue)).apply(op.body))
        return _Removal("stop", unwanted(op, ops.Break)).apply([op])

    return rewrite(region, simplify)


def jumps_to(owner: ops.For | ops.Loop | ops.Block, kind: type[ops.Op]) -> set[ops.Op]:
    return {op for op in walk(owner.body) if isinstance(op, kind) and vars(op)["target"] is owner.target}


class _Removal:
    """Removes some jumps to the end of one region."""

    def __init__(self, name: str, jumps: set[ops.Op]) -> None:
        self.flag = Variable(Type(boolean), name)
        self.jumps = jumps

    def apply(self, region: ops.Region) -> ops.Region:
        if not self.jumps:
            return region
        body, span = self._region(region), region[0].span
        if not any(isinstance(op, ops.Read) and op.variable is self.flag for op in walk(body)):
            return rewrite(body, lambda op: [] if getattr(op, "variable", None) is self.flag else [op])
        return [ops.Declare(self.flag, span=span), ops.Assign(self.flag, FALSE, span=span), *body]

    def _test(self, then: ops.Region, otherwise: ops.Region, near: ops.Op) -> ops.Region:
        jumped = Value(Type(boolean))
        return [ops.Read(jumped, self.flag, span=near.span), ops.If(jumped, then, otherwise, span=near.span)]

    def _region(self, region: ops.Region) -> ops.Region:
        at = next((at for at, op in enumerate(region) if self.jumps.intersection(walk([op]))), None)
        if at is None:
            return region
        before, op, rest = region[:at], region[at], region[at + 1 :]
        if op in self.jumps:
            return [*before, ops.Assign(self.flag, TRUE, span=op.span)]
        if isinstance(op, ops.If) and (always_jumps(op.then) or always_jumps(op.otherwise)):
            arms = [arm if always_jumps(arm) else arm + rest for arm in (op.then, op.otherwise)]
            return [*before, replace(op, then=self._region(arms[0]), otherwise=self._region(arms[1]))]
        op = with_regions(op, self._region)
        if isinstance(op, ops.For | ops.Loop):
            op = replace(op, body=self._test([ops.Break(op.target, span=op.span)], [], op) + op.body)
        return [*before, op, *(self._test([], self._region(rest), rest[0]) if rest else [])]
