"""Chooses the safest parameter type that cuda-oxide has for the way in which each array is used."""

from __future__ import annotations

from collections import defaultdict
from enum import Enum, auto

from playground.ir import ops
from playground.ir.types import Buffer
from playground.ir.values import Access, Value
from playground.ir.walk import walk

from ..decompile.idioms import is_whole
from ..decompile.nodes import ElementAccess
from ..decompile.recording import RecordedKernel

_OWN_AXES = {1: ["x"], 2: ["y", "x"]}


class Form(Enum):
    SLICE = auto()
    ATOMIC = auto()
    # Each thread uses only the element at its own position.
    OWNED = auto()
    UNCHECKED = auto()


def is_retried(op: ops.Atomic) -> bool:
    """Whether cuda-oxide has the operation only as a loop of compare-and-swaps."""
    return op.operation in (("min", "max") if op.result.dtype.is_float else ("inc", "dec"))


def swaps_bits(op: ops.Atomic) -> bool:
    """Only integers can be compared and swapped, so a float is treated as its bits."""
    return op.result.dtype.is_float and (op.operation == "cas" or is_retried(op))


class Arrays:
    def __init__(self, recording: RecordedKernel, body: ops.Region) -> None:
        self.recording, self.makers = recording, recording.b.makers
        axes = {op.name[-1] for op in walk(body) if isinstance(op, ops.Special) and "." in op.name}
        block, contract = recording.subject.block, recording.subject.header.contract
        axes |= {axis for axis, threads in zip("xyz", block or (), strict=False) if threads > 1}
        # How many dimensions the launch has, as far as anything says.
        self.domain = (contract and contract.domain) or max(map(" xyz".index, axes), default=1)
        self.is_domain_known = block is not None or bool(contract and contract.domain)
        uses: dict[Buffer, list[ops.Op]] = defaultdict(list)
        for op in walk(body):
            if isinstance(op, ElementAccess):
                for buffer in op.access.view.buffers:
                    uses[buffer].append(op)
        buffers = (view.buffers[0] for view in recording.program.arrays.values())
        self.forms = {buffer: self._form(buffer, uses[buffer]) for buffer in buffers}

    def _form(self, buffer: Buffer, uses: list[ops.Op]) -> Form:
        if buffer.role == "Disjoint":
            return Form.OWNED
        accesses = [op.access for op in uses if isinstance(op, ElementAccess)]
        if any(len(access.view.buffers) > 1 for access in accesses):
            # A variable points to it, and may be used to write any of its arrays.
            written = self.recording.program.written
            return (
                Form.UNCHECKED if any(written.intersection(a.view.buffers) for a in accesses) else Form.SLICE
            )
        if all(isinstance(op, ops.Load) for op in uses):
            return Form.SLICE
        if all(isinstance(op, ops.Atomic) and op.scope == "device" and not swaps_bits(op) for op in uses):
            return Form.ATOMIC
        is_plain = not any(isinstance(op, ops.Atomic) for op in uses)
        return Form.OWNED if is_plain and all(map(self._is_own, accesses)) else Form.UNCHECKED

    def _is_own(self, access: Access) -> bool:
        view = access.view
        return (
            self.is_domain_known
            and self.domain == view.rank
            and is_whole(view, self.recording.root(view))
            and [self.axis_of(index) for index in access.indices] == _OWN_AXES.get(view.rank)
        )

    def axis_of(self, value: Value) -> str | None:
        """The axis along which a value is the thread's position in the grid, if it is that."""
        terms = sorted(
            sorted(map(self._special, self._split(term, "mul"))) for term in self._split(value, "add")
        )
        for axis in "xyz":
            if terms in (
                [[f"position.{axis}"]],
                [[f"blockDim.{axis}", f"blockIdx.{axis}"], [f"threadIdx.{axis}"]],
            ):
                return axis
        return None

    def _split(self, value: Value, name: str) -> tuple[Value, ...]:
        maker = self.makers.get(value)
        return maker.operands if isinstance(maker, ops.Elementwise) and maker.name == name else (value,)

    def _special(self, value: Value) -> str:
        maker = self.makers.get(value)
        return maker.name if isinstance(maker, ops.Special) else ""
