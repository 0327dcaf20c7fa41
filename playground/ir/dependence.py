"""An index of a region: where each value is defined, and what each op lies in. Slices are made from it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from . import ops
from .types import Buffer
from .values import Value
from .walk import defined, operands, regions, view_of, walk, writes


class Dependence:
    def __init__(self, body: ops.Region) -> None:
        self._ops = list(walk(body))
        # The ops that give each value or variable its contents, and the jumps to each target.
        self.sources: dict[Value | ops.JumpTarget, list[ops.Op]] = defaultdict(list)
        for op in self._ops:
            for key in (op.target,) if isinstance(op, (ops.Break, ops.Continue)) else defined(op):
                self.sources[key].append(op)

    @cached_property
    def parents(self) -> dict[ops.Op, ops.Op]:
        """The branch, loop or block that each nested op lies directly in."""
        return {inner: op for op in self._ops for region in regions(op) for inner in region}

    @cached_property
    def users(self) -> dict[Value, list[ops.Op]]:
        """The ops that mention each value or variable, once for each mention."""
        found: dict[Value, list[ops.Op]] = defaultdict(list)
        for op in self._ops:
            for value in operands(op):
                found[value].append(op)
        return found

    @cached_property
    def writers(self) -> dict[Buffer, list[ops.Op]]:
        found: dict[Buffer, list[ops.Op]] = defaultdict(list)
        for op in self._ops:
            for buffer in view.buffers if writes(op) and (view := view_of(op)) else ():
                found[buffer].append(op)
        return found

    def around(self, op: ops.Op) -> Iterator[ops.Op]:
        """The branches, loops and blocks around an op, innermost first."""
        while op in self.parents:
            op = self.parents[op]
            yield op

    def control_of(self, op: ops.Op) -> list[ops.Op]:
        """What an op lies directly in, and for a loop or a block the jumps out of it."""
        jumps = self.sources[op.target] if isinstance(op, ops.For | ops.Loop | ops.Block) else []
        return [self.parents[op], *jumps] if op in self.parents else jumps
