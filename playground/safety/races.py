"""Why each array of a kernel cannot race, or why that is not known."""

from __future__ import annotations

from playground.diagnostics import Label, UnprovedError
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.types import Buffer
from playground.ir.walk import place_of, writes

_BY_ROLE = {
    "Tensor": "nobody writes it",
    "Partition": "the pieces are disjoint",
    "Disjoint": "the threads' indices are unique",
}


def reasons(program: Program) -> dict[Buffer, str]:
    """The reason why each global or shared array is safe. Raises if one has none."""
    buffers = [view.buffers[0] for view in program.arrays.values()]
    buffers += [buffer for buffer in program.declared_buffers if buffer.space == "shared"]
    return {buffer: _reason(program, buffer) for buffer in buffers}


def _same_memory(a: Buffer, b: Buffer) -> bool:
    return a is b or (a.space == b.space == "shared" and a.shape is None and b.shape is None)


def _reason(program: Program, buffer: Buffer) -> str:
    if buffer.space == "global" and (role := program.role(buffer)) != "Mut":
        return _BY_ROLE[role]
    places = {op: place for op in program.all_ops if (place := place_of(op))}
    accesses = [
        op for op, place in places.items() if any(_same_memory(buffer, b) for b in place.view.buffers)
    ]
    guarded = [op for op in accesses if places[op].unsafe is None]
    if not any(map(writes, accesses)):
        return _BY_ROLE["Tensor"]
    if not any(map(writes, guarded)):
        return "not proved: its writes have opted out"
    narrow = ("block",) if buffer.space == "global" else ()
    suspects = [op for op in guarded if not isinstance(op, ops.Atomic) or op.scope in narrow]
    if not suspects:
        return (
            "every access is atomic"
            if guarded == accesses
            else "not proved: its plain accesses have opted out"
        )
    raise _unproved(program, buffer, next(filter(writes, suspects), suspects[0]))


def _unproved(program: Program, buffer: Buffer, op: ops.Op) -> UnprovedError:
    party, owned = ("block", "Partition") if program.track == "tile" else ("thread", "Disjoint")
    if isinstance(op, ops.Atomic):
        note = "atomic only within one block, and other blocks might use this element"
    elif writes(op):
        note = f"another {party} might use the same element"
    else:
        note = f"a plain read, and another {party} might update the same element"
    by_type = f"Declare {buffer.name} as {owned}, so that each {party} owns its part. Or vouch"
    return UnprovedError(
        f"the accesses to {buffer.name} are not proved free of races",
        Label(op.span, note),
        hint=f"{by_type if buffer.space == 'global' else 'Vouch'} for them yourself:\n"
        f"put them inside `with unsafe():`, or start the cell with %%{program.track} --unsafe.\n"
        "The simulator still looks for races there. Nothing was launched.",
    )
