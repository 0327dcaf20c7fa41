"""Which ops decide whether others run, and with what operands."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from . import ops
from .values import Value
from .walk import operands, regions, result_of, walk


class Dependence:
    def __init__(self, body: ops.Region) -> None:
        # The branch, loop or block that each nested op lies directly in.
        self.parents = {inner: op for op in walk(body) for region in regions(op) for inner in region}
        # The ops that give each value or variable its contents, and the jumps to each target.
        self.sources: dict[Value | ops.Target, list[ops.Op]] = defaultdict(list)
        for op in walk(body):
            if isinstance(op, ops.Declare | ops.Assign):
                self.sources[op.variable].append(op)
            elif isinstance(op, ops.Break | ops.Continue):
                self.sources[op.target].append(op)
            elif (result := result_of(op)) is not None:
                self.sources[result].append(op)

    def around(self, op: ops.Op) -> Iterator[ops.Op]:
        """The branches, loops and blocks around an op, innermost first."""
        while op in self.parents:
            op = self.parents[op]
            yield op

    def control_of(self, op: ops.Op) -> list[ops.Op]:
        """What an op lies directly in, and for a loop or a block the jumps out of it."""
        jumps = self.sources[op.target] if isinstance(op, ops.For | ops.Loop | ops.Block) else []
        return [self.parents[op], *jumps] if op in self.parents else jumps

    def deciding(self, chosen: Iterable[ops.Op]) -> Iterator[ops.Op]:
        """These ops and all that they depend on, each once. What a load finds in memory is not followed."""
        found, pending = set[ops.Op](), list(chosen)
        while pending:
            if (op := pending.pop()) not in found:
                found.add(op)
                yield op
                pending += [source for value in operands(op) for source in self.sources[value]]
                pending += self.control_of(op)
