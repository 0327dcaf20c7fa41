"""Program slices. The backward slice of some ops is all that they depend on. For the store in

    i = grid(1)
    y = x[i] * 2
    print(y)
    if i < n:
        out[i] = y

it is every line except the `print`. A caller that asks only where the store goes says that a store needs only
its address, and then `y` is left out too.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from playground.ir import ops
from playground.ir.dependence import Dependence
from playground.ir.types import Buffer
from playground.ir.values import Value
from playground.ir.walk import defined, operands, regions, walk

Node = ops.Op | Value | Buffer


@dataclass(frozen=True, eq=False)
class ProgramSlice:
    kept: frozenset[ops.Op]
    # The values and variables that those ops need.
    needed: frozenset[Value]
    # The buffers whose contents matter.
    buffers: frozenset[Buffer]


def backward_slice(
    dependence: Dependence,
    roots: Iterable[Node],
    needs: Callable[[Node], Iterable[Node]] = operands,
    follows_control: Callable[[ops.Op], bool] = lambda op: True,
) -> ProgramSlice:
    """The roots, and all that they depend on.

    A value depends on the ops that define or assign it, and a buffer on the ops that write to it. An op
    depends on the branches, loops and jumps that decide whether it runs, unless `follows_control` says no.
    Each of the three also depends on what `needs` lists for it. By default that is an op's operands, so what
    a load finds in memory is not followed.
    """
    kept, needed, buffers = set[ops.Op](), set[Value](), set[Buffer]()
    seen, pending = set[Node](), list(roots)
    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        pending += needs(node)
        if isinstance(node, Value):
            needed.add(node)
            pending += dependence.sources[node]
        elif isinstance(node, Buffer):
            buffers.add(node)
            pending += dependence.writers[node]
        else:
            kept.add(node)
            if follows_control(node):
                pending += dependence.control_of(node)
    return ProgramSlice(frozenset(kept), frozenset(needed), frozenset(buffers))


def data_slice(
    dependence: Dependence, roots: Iterable[Node], inputs_of: Callable[[ops.Op], Iterable[Value]] = operands
) -> ProgramSlice:
    """The backward slice that follows only each op's inputs, and not what decides whether the op runs."""
    return backward_slice(
        dependence, roots, lambda node: inputs_of(node) if isinstance(node, ops.Op) else (), lambda op: False
    )


def forward_slice(
    body: ops.Region, starts: Iterable[Value], inputs_of: Callable[[ops.Op], Iterable[Value]]
) -> set[Value]:
    """These values, and all that is computed from them. `inputs_of` lists what flows into an op's result."""
    users: dict[Value, list[Value]] = defaultdict(list)
    for op in walk(body):
        for value in inputs_of(op):
            users[value] += defined(op)
    found, pending = set[Value](), list(starts)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += users[value]
    return found


def remove_dead_code(
    body: ops.Region, is_pure: Callable[[ops.Op], bool] = lambda op: isinstance(op, ops.Pure)
) -> None:
    """Drops, in place, the pure ops and the variables that no effect depends on. Branches and loops stay."""
    # This is `data_slice` of the effects, written out because it runs after every pass.
    effects, sources = [], defaultdict[Value, list[ops.Op]](list)
    for op in walk(body):
        if isinstance(op, (ops.Declare, ops.Assign)) or is_pure(op):
            for value in defined(op):
                sources[value].append(op)
        else:
            effects.append(op)
    live = list(effects)
    for op in live:
        for value in operands(op):
            live += sources.pop(value, ())
    kept = set(live)
    for region in [body, *(inner for op in effects for inner in regions(op))]:
        region[:] = [op for op in region if op in kept]
