"""Whether a view can be accessed in vectors: by loads and stores, by cp.async and TMA, or by ldmatrix.

A launch says which arrays start, and have strides, at multiples of 16 bytes. A view that is cut or reshaped
from one has an offset and strides of its own, so the arithmetic behind those is followed:

    x[::3]              the stride is 3 * x.strides[0], which is still a multiple of 16 bytes
    x.reshape(n, 13)    the stride is 13 elements, so most rows start in the middle of a vector
"""

from __future__ import annotations

import math

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.values import Value, View
from playground.ir.walk import defined

from .coalescing import VECTOR_BYTES, contiguous_axis

_Step = ops.Elementwise | ops.Read | ops.Assign


class Alignment:
    def __init__(self, program: Program) -> None:
        self._divisors = {
            value: VECTOR_BYTES // view.dtype.itemsize
            for view in program.arrays.values()
            for value in (*view.strides, view.buffers[0].aligned_extent)
            if view.buffers[0].aligned
        }
        steps = [(op, defined(op)[0]) for op in program.all_ops if isinstance(op, _Step)]
        # Loops make values depend on themselves. So each starts at the best, and is lowered until it holds.
        self._divisors |= {value: VECTOR_BYTES for _, value in steps}
        is_settled = False
        while not is_settled:
            is_settled = True
            for op, value in steps:
                if (divisor := self._divisor_after(op)) < self._divisors[value]:
                    self._divisors[value], is_settled = divisor, False

    def _divisor_after(self, op: _Step) -> int:
        match op:
            case ops.Read(_, source) | ops.Assign(_, source):
                return self.divisor(source)
            case ops.Elementwise(_, "mul", factors):
                return math.prod(map(self.divisor, factors))
            case ops.Elementwise(_, "add" | "sub" | "neg" | "min" | "max" | "cast" | "select", inputs):
                return min(map(self.divisor, inputs[-2:]))
        return 1

    def divisor(self, value: Value) -> int:
        """A power of two, up to 16, of which `value` is sure to be a multiple."""
        if not value.dtype.is_integer:
            return 1
        if value.constant is not None:
            return math.gcd(int(value.constant), VECTOR_BYTES)
        return self._divisors.get(value, 1)

    def holds(self, view: View, axis: int, elements: int) -> bool:
        """Whether the view is contiguous along `axis`, in lines that start at multiples of `elements`."""
        others = (view.offset, *(stride for other, stride in enumerate(view.strides) if other != axis))
        return (
            view.strides[axis].constant == 1
            and all(buffer.aligned or buffer.space == "shared" for buffer in view.buffers)
            and all(self.divisor(value) % elements == 0 for value in others)
        )

    def widest_vector(self, window: ops.Window) -> int:
        """How many elements of a tile kernel's tile one instruction can move."""
        view, axis = window.view, contiguous_axis(window)
        if axis is None or view.offset.constant != 0 or not window.on_grid:
            return 1
        vector = min(VECTOR_BYTES // view.dtype.itemsize, window.shape[axis])
        return vector if self.holds(view, axis, vector) else 1
