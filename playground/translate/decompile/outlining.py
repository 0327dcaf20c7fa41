"""Outlining: the ops of each inlined call of a helper become a function again."""

from __future__ import annotations

from collections.abc import Callable
from itertools import groupby

from playground.analysis.loops import exits
from playground.frontend.core.builtins.table import flatten
from playground.ir import ops
from playground.ir.rewriting import with_regions
from playground.ir.values import Address, Value, Variable, View
from playground.ir.walk import defined, walk

from .nodes import CallFrame, CallRoutine, FramedSpan, ReturnValues, Routine, use_counts
from .recording import RecordedKernel


def outline(
    recording: RecordedKernel, body: ops.Region, stays: Callable[[ops.Op], bool] = lambda op: False
) -> Routine:
    """A helper with an op that `stays` in the kernel is left inlined."""
    scalars = tuple(item for item in recording.program.parameters.values() if isinstance(item, Value))
    region = _Outliner(recording, body, stays).region(body, recording.kernel)
    return Routine(recording.kernel, region, scalars)


class _Outliner:
    def __init__(self, recording: RecordedKernel, body: ops.Region, stays: Callable[[ops.Op], bool]) -> None:
        self.stays = stays
        self.uses, self.current = use_counts(body), recording.current
        # These need not be passed: a function can ask an array for its shape, and never prints a stride.
        self.sizes = {
            size for view in recording.program.arrays.values() for size in view.shape + view.strides
        }

    def region(self, region: ops.Region, frame: CallFrame) -> ops.Region:
        outlined: ops.Region = []
        for callee, group in groupby(region, lambda op: _callee(op, frame)):
            run = list(group)
            if callee is None:
                outlined += [with_regions(op, lambda inner: self.region(inner, frame)) for op in run]
            else:
                outlined += self._call(run, callee, frame)
        return outlined

    def _call(self, run: ops.Region, frame: CallFrame, caller: CallFrame) -> ops.Region:
        inner, made = use_counts(run), [value for op in walk(run) for value in defined(op)]
        given = {item for item in frame.arguments.values() if isinstance(item, Value)}
        known = {*made, *(self.sizes - given)}
        taken = [v for v in inner if v.constant is None and not isinstance(v, Address) and v not in known]
        names = {self.current(value): name for value, name in frame.result_names.items()}
        returned = (v for v in dict.fromkeys([*names, *made]) if v in known and v not in self.sizes)
        results = tuple(value for value in returned if self.uses[value] > inner[value])
        body = self.region(run, frame)
        shares_variables = any(isinstance(value, Variable) for value in (*taken, *results))
        if exits(run) or shares_variables or any(map(self.stays, walk(run))):
            return body
        order: list[Value] = []
        for name, argument in reversed(frame.arguments.items()):
            parts = {self.current(value): part for value, part in _named_parts(name, argument).items()}
            names.update(parts)
            order[:0] = parts
        names.update(dict.fromkeys(results if frame.span is None else (), ""))
        parameters = tuple(sorted(taken, key=lambda value: (*order, value).index(value)))
        assert frame.call is not None
        ending = [ReturnValues(results, span=run[-1].span)] if results else []
        routine = Routine(frame, body + ending, parameters, results, names)
        return [CallRoutine(results, routine, parameters, span=FramedSpan.of(frame.call, caller))]


def _callee(op: ops.Op, frame: CallFrame) -> CallFrame | None:
    """The call, made directly in `frame`, to which an op belongs."""
    inner = op.span.frame if isinstance(op.span, FramedSpan) else None
    while inner is not None and inner.parent is not frame:
        inner = inner.parent
    return inner


def _named_parts(name: str, argument: object) -> dict[Value, str]:
    if isinstance(argument, View):
        lengths = {length: f"{name}_shape{axis}" for axis, length in enumerate(argument.shape)}
        return {argument.base: name, argument.offset: f"{name}_offset", **lengths}
    parts = [part for part in flatten(argument) if isinstance(part, Value)]
    return {part: f"{name}{position}" if len(parts) > 1 else name for position, part in enumerate(parts)}
