"""The address analysis: how the elements of a tile lie in memory, however the access was written.

    load(x[b], (i, 0), (8, 64))                         a window of a view
    load_at(x, (i - 1, 64 * k), (8, 64))                a window at any offset
    gather(x, (rows[:, None], arange(64)), mask=m)      tiles of indices, as scatters and atomics have too
    gather(flat, rows[:, None] * 64 + arange(64))       a tile of offsets from one pointer

If `x` holds f16 and its rows are aligned, each of these is contiguous along axis 1, in vectors of 8. Vector
widths, layouts, cp.async and TMA are all decided from that answer.

A launch says what each array's start, strides and row length are multiples of. `progressions` follows those
facts through the arithmetic of views, origins, indices and masks.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from playground.ir import ops
from playground.ir.arrays import access_shape
from playground.ir.formulas import Formula
from playground.ir.layout import bits_of
from playground.ir.program import Program
from playground.ir.tile_indices import unclamped
from playground.ir.types import Shape, Type, i32
from playground.ir.values import Access, Value, View

from .progressions import Progressions, Steps

VECTOR_BYTES = 16
_MOST_TENSOR_MAP_RANK = 5
_DEEPEST_FORMULA = 12

Place = ops.Window | Access


@dataclass(frozen=True)
class TileAccess:
    """What is known of the memory that one load, store or atomic on a tile touches."""

    view: View
    shape: Shape
    # The tile's axis along which neighbours are also neighbours in memory.
    axis: int | None
    # How many of those neighbours one instruction can move.
    vector: int = 1
    # The most neighbours that the array's edge and the mask are sure to keep or drop together. In a longer
    # vector, the elements that are kept come first.
    unbroken: int = 1
    # Why vectors are narrower than 16 bytes, unless the tile's own side is too short for more.
    why_narrow: str = ""

    @property
    def vector_bytes(self) -> int:
        return self.vector * self.view.dtype.itemsize

    def narrow_note(self, verb: str) -> str:
        how = f"in vectors of {self.vector_bytes} bytes" if self.vector > 1 else "element by element"
        reason = self.why_narrow or f"the tile's contiguous side is shorter than {VECTOR_BYTES} bytes"
        return f"{reason}, so {self.view.name} is {verb} {how}"


class Shift(NamedTuple):
    """A window's `start` along its contiguous axis lies `distance` elements past a multiple of `vector`."""

    axis: int
    start: Value
    distance: int
    vector: int


class Addresses:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._accesses: dict[Place, TileAccess] = {}
        self._formulas: dict[Value, Formula | None] = {}

    @cached_property
    def progressions(self) -> Progressions:
        return Progressions(self._program)

    def of(self, place: Place) -> TileAccess:
        if place not in self._accesses:
            found = self._of_window(place) if isinstance(place, ops.Window) else self._of_elements(place)
            self._accesses[place] = found
        return self._accesses[place]

    def shift_of(self, window: ops.Window) -> Shift | None:
        """For a window such as a stencil's, whose offset is an aligned one plus a constant."""
        view, axis = window.view, self.of(window).axis
        start = None if axis is None else unclamped(window.origin[axis], self._program.dependence)
        if axis is None or start is None or start.dtype is not self._program.index_dtype:
            return None
        aligned, distance = start, 0
        while aligned.constant is None:
            match self._program.dependence.sources[aligned]:
                case [ops.Elementwise(_, "add" | "sub" as name, (rest, Value(constant=int() as term)))]:
                    aligned, distance = rest, distance + (term if name == "add" else -term)
                case [ops.Elementwise(_, "add", (Value(constant=int() as term), rest))]:
                    aligned, distance = rest, distance + term
                case _:
                    break
        vector = min(self.line_alignment(view, axis), window.shape[axis], self.progressions.divisor(aligned))
        vector = math.gcd(vector, window.lengths[axis])
        return Shift(axis, start, distance % vector, vector) if distance % vector else None

    def line_alignment(self, view: View, axis: int, indices: Sequence[Value] = ()) -> int:
        """How many elements, up to a whole vector, the start of each line along `axis` is a multiple of.

        With `indices`, only the lines at those count. It is 1 if the view is not contiguous along `axis`.
        """
        if view.strides[axis].constant != 1:
            return 1
        divisor = self.progressions.divisor
        starts = [
            (VECTOR_BYTES if buffer.space == "shared" else buffer.alignment) // view.dtype.itemsize
            for buffer in view.buffers
        ]
        moves = [
            divisor(stride) * (divisor(indices[other]) if indices else 1)
            for other, stride in enumerate(view.strides)
            if other != axis
        ]
        return max(1, min(*starts, divisor(view.offset), *moves))

    def formula(self, scalar: Value, depth: int = 0) -> Formula | Value | None:
        """How the host can compute it. None if it cannot."""
        if scalar.constant is not None or scalar in self._program.inputs:
            return scalar
        if scalar not in self._formulas:
            self._formulas[scalar] = None
            match self._program.dependence.sources[scalar]:
                case [ops.Elementwise(_, name, given)] if (
                    depth < _DEEPEST_FORMULA and self._program.stage == "tile"
                ):
                    parts = tuple(filter(None, (self.formula(each, depth + 1) for each in given)))
                    if len(parts) == len(given) and not any(each.dtype.is_float for each in given):
                        self._formulas[scalar] = Formula(name, scalar.dtype, parts)
        return self._formulas[scalar]

    def why_no_tma(self, view: View) -> str:
        """For an array that cp.async could copy. The host describes it to TMA, so the host must know it."""
        if not all(self.formula(stride) is stride for stride in view.strides):
            return "its strides are computed in the kernel, as for a slice with a step"
        if not all(map(self.formula, view.shape)):
            return "its shape or its mask depends on more than the kernel's arguments"
        if any((stride.constant or 0) < 0 for stride in view.strides):
            return "one of its strides is negative"
        if self._program.index_dtype is not i32:
            return "the launch needs 64-bit indices"
        if view.rank > (most := _MOST_TENSOR_MAP_RANK - (not starts_at_its_base(view))):
            return f"it has over {most} dimensions"
        units = [axis for axis, stride in enumerate(view.strides) if stride.constant == 1]
        if not any(self.line_alignment(view, axis) * view.dtype.itemsize == VECTOR_BYTES for axis in units):
            return f"one of its strides is not a multiple of {VECTOR_BYTES} bytes"
        return ""

    def _of_window(self, window: ops.Window) -> TileAccess:
        view, divisor = window.view, self.progressions.divisor
        units = [axis for axis, stride in enumerate(view.strides) if stride.constant == 1]
        if not units:
            return TileAccess(view, window.shape, None, why_narrow=f"no axis of {view.name} is contiguous")
        axis = max(reversed(units), key=lambda each: window.shape[each] > 1)
        # Along an axis of length one, the tile lies on just one line.
        lines = [
            start if length == 1 else _ANY_INDEX
            for start, length in zip(window.origin, window.shape, strict=True)
        ]
        limits = {
            _unaligned(view): self.line_alignment(view, axis, lines),
            _UNALIGNED_START: divisor(window.origin[axis]),
            f"the tile's side is not a multiple of {VECTOR_BYTES} bytes": (
                math.gcd(window.lengths[axis], VECTOR_BYTES) if window.unpadded else VECTOR_BYTES
            ),
        }
        return _narrowest(view, window.shape, axis, limits, divisor(view.shape[axis]))

    def _of_elements(self, access: Access) -> TileAccess:
        view, shape, progressions = access.view, access_shape(access), self.progressions

        def steps(value: Value, axis: int) -> Steps:
            return progressions.steps_along(value, axis) if value.shape else (0,) * shape[axis].bit_length()

        def neighbours(axis: int, unit: int) -> int:
            """How far along the tile's `axis` only the index for the array's `unit` axis changes, by one."""
            wanted = [[int(each == unit) << at for at in range(30)] for each in range(view.rank)]
            pairs = zip(access.indices, wanted, strict=True)
            return min(shape[axis], *(_matching_run(steps(index, axis), each) for index, each in pairs))

        units = [unit for unit, stride in enumerate(view.strides) if stride.constant == 1]
        runs = [(neighbours(axis, unit), axis, unit) for axis in range(len(shape)) for unit in units]
        run, axis, unit = max(runs, default=(1, 0, 0))
        if run == 1:
            reason = "neighbours in the tile are not known to be neighbours in memory"
            return TileAccess(view, shape, None, why_narrow=reason if bits_of(shape) else "")
        index, mask = progressions.of(access.indices[unit]), steps(access.mask, axis)
        firsts = index.keeping([bit.axis == axis and 1 << bit.position < run for bit in bits_of(shape)])
        limits = {
            _unaligned(view): self.line_alignment(view, unit, access.indices),
            _UNALIGNED_START: firsts.divisor,
            f"the indices are known to be consecutive only in runs of {run}": run,
            "the mask may have gaps": _matching_run([0 if step == -1 else step for step in mask], [0] * 30),
        }
        unbroken = _matching_run(mask, [0] * 30)
        if access.checked:
            unbroken = min(unbroken, progressions.divisor(view.shape[unit]))
        return _narrowest(view, shape, axis, limits, unbroken)


def starts_at_its_base(view: View) -> bool:
    """If not, TMA needs one more dimension, along which to reach the view."""
    return view.offset.constant == 0 and bool(view.valid.constant)


_ANY_INDEX = Value(Type(i32))
_UNALIGNED_START = f"the tile's offset in its row is not known to be a multiple of {VECTOR_BYTES} bytes"


def _unaligned(view: View) -> str:
    fact = f"its start and strides are not all known to be multiples of {VECTOR_BYTES} bytes"
    return f"{view.name} is unaligned ({fact})"


def _matching_run(steps: Sequence[int | None], wanted: Sequence[int]) -> int:
    """The length of the runs whose lowest bits have the wanted steps."""
    differs = (at for at, (step, each) in enumerate(zip(steps, wanted, strict=False)) if step != each)
    return 1 << next(differs, len(steps))


def _narrowest(view: View, shape: Shape, axis: int, limits: dict[str, int], unbroken: int) -> TileAccess:
    """`limits` holds the widest vector that each reason allows."""
    limits = {"": min(VECTOR_BYTES // view.dtype.itemsize, shape[axis]), **limits}
    reason = min(limits, key=limits.__getitem__)
    return TileAccess(view, shape, axis, limits[reason], min(unbroken, limits[reason]), reason)
