"""Works out why a Triton kernel's pointers have left their array, or met those of another program.

The usual causes are an overflow, a wrong stride, and a mask that is missing or wrong. Each is recognised from
the numbers that the access has just computed, and is worded with the kernel's own names.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from playground.analysis.slices import data_slice
from playground.diagnostics import KernelFault, count_of
from playground.ir import ops
from playground.ir.elementwise import TABLE
from playground.ir.program import Program
from playground.ir.types import Array, Shape, i32
from playground.ir.values import Value, as_written

from .lanes import expand, first_true
from .offsets import Offsets, OffsetTerm

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*"}


@dataclass(frozen=True)
class PointerAccess:
    program: Program
    op: ops.MemoryOp
    values: Mapping[Value, Array]
    # The elements of the access to look at, in every block of the chunk.
    lanes: Array
    # Those of the user's array.
    shape: Shape
    strides: Shape

    def mistake(self) -> str | None:
        """The cause and its repair, if one is recognised."""
        return self._overflow() or self._wrong_stride() or self._overrun() or self._wrong_step()

    def slip(self) -> str | None:
        """The likely mistake of an access that stays inside its array.

        A kernel may see an array as flat or in another shape, so this asks for a sign that it does not.
        """
        if len(self.shape) < 2 or not self._offsets.offsets.shape:
            return None
        strides = {self._arguments.get(stride, 0) for term in self._terms for stride in term.strides}
        if len(self._offsets.offsets.shape) == 1 and not strides:
            return None
        if strides.issubset(self.strides):
            return self._overrun()
        has_its_rows = any(len(self.shape) - 1 in self._masked_axes(term) for term in self._terms)
        skips_whole_rows = self._is_row_major and math.gcd(self.shape[-1], *strides) == self.shape[-1]
        return self._wrong_stride() if has_its_rows and not skips_whole_rows else None

    def explained(self, fault: KernelFault, offset: int) -> KernelFault:
        message, array = fault.message, self._array
        if not self._is_row_major:
            message = (
                f"{array} + {offset:,} is not an element of {array}, "
                f"which has shape {self.shape} and strides {self.strides}"
            )
        return KernelFault(message, *fault.labels, hint=self.mistake() or self._advice_on_a_fault())

    def _advice_on_a_fault(self) -> str:
        makers = self._offsets.makers
        if loads := [op for op in self.program.all_ops if op in makers and isinstance(op, ops.MemoryOp)]:
            return (
                f"The offset depends on the contents of {loads[-1].access.view.name}. Check those, or mask "
                "the offsets that are out of range."
            )
        if not self._is_row_major and not any(term.strides for term in self._terms):
            return (
                f"{self._array} is not contiguous. Multiply each index by the array's stride along that "
                "axis, or pass a contiguous copy."
            )
        fix = "The mask lets this offset through." if self._has_mask else f"This {self._call} has no mask."
        if self._selected(self.values[self._offsets.offsets]).min() < 0:
            return f"{fix} A negative offset lies before the array, so mask it too, as in offsets >= 0."
        if "boundary_check" in self.op.span.text:
            return (
                "boundary_check tests only the axes that it names, against the block pointer's own shape.\n"
                f"Check that its base, shape and strides describe a part of {self._array}."
            )
        if "mask" not in self.op.span.text and any(
            "block_ptr(" in each for each in self.op.span.source.lines
        ):
            axes = tuple(range(len(self._offsets.offsets.shape)))
            return f"Give a block pointer's access boundary_check={axes}, and check its shape and strides."
        if any(isinstance(op, ops.Read | ops.For) for op in makers):
            return (
                f"{fix} The pointers advance in a loop, and the mask must allow for that,\n"
                "as in mask=offs_k < K - k * BLOCK_K. Also check how far they advance."
            )
        return f"{fix} Mask each axis by its length, as in mask=offsets < n, and check the strides."

    @cached_property
    def _offsets(self) -> Offsets:
        return Offsets(self.program, self.values, self.op.access.indices[0])

    @cached_property
    def _terms(self) -> list[OffsetTerm]:
        return self._offsets.terms()

    @property
    def _is_row_major(self) -> bool:
        axes = enumerate(zip(self.shape, self.strides, strict=True))
        return all(extent < 2 or step == math.prod(self.shape[axis + 1 :]) for axis, (extent, step) in axes)

    @property
    def _array(self) -> str:
        return self.op.access.view.name

    @property
    def _call(self) -> str:
        return {ops.Load: "tl.load", ops.Store: "tl.store"}.get(type(self.op), "atomic")

    @cached_property
    def _arguments(self) -> dict[Value, int]:
        """The integers that the user passed, but for those that are compiled in."""
        given = self.program.parameters.items()
        return {
            value: int(self.values[value].item())
            for name, value in given
            if isinstance(value, Value) and name.isidentifier() and value.dtype.is_integer
            if value in self.values
        }

    @cached_property
    def _comparisons(self) -> list[tuple[Value, ...]]:
        """The operands of each comparison that the user's mask is made of."""
        kept = data_slice(self.program.dependence, [self.op.access.mask]).kept
        tests = (op for op in self.program.all_ops if op in kept and isinstance(op, ops.Elementwise))
        compared = (op.operands for op in tests if op.name in ("lt", "le", "gt", "ge"))
        found = [tuple(map(self._offsets.origin, each)) for each in compared]
        inputs = set(self.program.inputs) - self._arguments.keys()
        return [each for each in found if inputs.isdisjoint(each)]

    @property
    def _has_mask(self) -> bool:
        return bool(self._comparisons)

    def _selected(self, array: Array) -> Array:
        rank = len(self._offsets.offsets.shape)
        array, lanes = np.broadcast_arrays(expand(array, rank), expand(self.lanes, rank))
        found: Array = array[lanes]
        return found

    def _name(self, value: Value) -> str | None:
        name = as_written(value.name)
        return name if name.isidentifier() and name not in self.program.arrays else None

    # An offset that overflows

    def _overflow(self) -> str | None:
        for op in self.program.all_ops:
            if op not in self._offsets.makers or not isinstance(op, ops.Elementwise):
                continue
            if op.name not in _SYMBOLS or op.result.dtype is not i32 or op.result not in self.values:
                continue
            a, b = np.broadcast_arrays(*(expand(self.values[v], len(op.result.shape)) for v in op.operands))
            exact = TABLE[op.name].numpy(a, b, dtype=np.int64)
            if (wraps := exact != exact.astype(np.int32)).any():
                at = first_true(wraps)
                return (
                    f"The offset overflows 32 bits on line {op.span.line}: in `{op.span.text}`, "
                    f"{a[at]:,} {_SYMBOLS[op.name]} {b[at]:,} is {exact[at]:,}, which an int32 cannot hold.\n"
                    f"Convert to 64 bits before that, as in `{self._widened(op)}`."
                )
        return None

    def _widened(self, op: ops.Elementwise) -> str:
        origins = (self._offsets.origin(each) for each in op.operands)
        names = [self._name(each) for each in origins if each not in self._arguments]
        patterns = [rf"\b{name}\b(?!\()" for name in names if name] + [r"tl\.(program_id|arange)\([^()]*\)"]
        for pattern in patterns:
            if re.search(pattern, op.span.text):
                return re.sub(pattern, r"\g<0>.to(tl.int64)", op.span.text, count=1)
        return op.span.language.product_in_64_bits

    # A wrong stride

    def _wrong_stride(self) -> str | None:
        if len(self.shape) < 2 and self.strides in ((), (1,)):
            return None
        described = f"{self._array} has shape {self.shape} and strides {self.strides}"
        if not any(self.strides):
            return (
                f"{self._array} is one element that is repeated, as the gradient of a sum is: its strides "
                f"are {self.strides}.\nPass a contiguous copy, such as {self._array}.contiguous()."
            )
        indices = [term for term in self._terms if self._name(term.index) or not term.index.shape]
        for term in indices:
            if len(term.strides) != 1 or term.factor != self._arguments.get(term.strides[0]):
                continue
            if term.factor not in (*self.strides, 0) and self._selected(term.numbers).any():
                name, axis = term.strides[0].name, self._axis_meant(term)
                if term.factor == self.strides[axis] * self.op.access.view.dtype.itemsize:
                    described += ".\nNumPy and CuPy count strides in bytes, but a pointer moves by elements"
                return (
                    f"The stride is wrong: {name} is {term.factor:,}, but {described}.\n"
                    f"Multiply by the array's stride({axis}), which is {self.strides[axis]:,}."
                )
        swapped = [term for term in indices if self._is_misplaced(term)]
        if len({self._axis_meant(term) for term in swapped}) > 1:
            term, axis = swapped[0], self._axis_meant(swapped[0])
            return (
                f"The strides are swapped: {described}.\n"
                f"The mask lets {self._name(term.index)} count along axis {axis}, so multiply it by "
                f"stride({axis}), which is {self.strides[axis]:,}, and not by {term.factor:,}."
            )
        return None

    def _masked_axes(self, term: OffsetTerm) -> list[int]:
        """The axes whose length the mask compares this index with."""
        index = self._offsets.origin(term.index)
        limits = [v for pair in self._comparisons if index in pair for v in pair if not v.shape]
        numbers = {self._arguments.get(limit, limit.constant) for limit in limits}
        return [axis for axis, extent in enumerate(self.shape) if extent in numbers]

    def _is_misplaced(self, term: OffsetTerm) -> bool:
        strides = [self.strides[axis] for axis in self._masked_axes(term)]
        return bool(strides) and term.factor not in strides

    def _axis_meant(self, term: OffsetTerm) -> int:
        taken = {other.factor for other in self._terms if other.strides and other.factor != term.factor}
        free = [axis for axis, stride in enumerate(self.strides) if stride not in taken]
        nearest = sorted(
            free, key=lambda axis: (self.strides[axis] == 1, abs(self.strides[axis] - term.factor))
        )
        return [*self._masked_axes(term), *nearest, 0][0]

    # A mask that is missing or wrong

    def _extents(self, term: OffsetTerm) -> Iterator[tuple[int, int | None]]:
        """The lengths that an index should stay below, each with its axis, or None for the whole array."""
        rest = self._selected(self.values[self._offsets.offsets] - term.numbers * term.factor)
        size = math.prod(self.shape)
        is_dense = size == 1 + sum(
            (n - 1) * abs(step) for n, step in zip(self.shape, self.strides, strict=True)
        )
        if term.factor == 1 and is_dense and not rest.any():
            yield size, None
            return
        factors = {each.factor for each in self._terms}
        for axis, (extent, stride) in enumerate(zip(self.shape, self.strides, strict=True)):
            if stride != term.factor or extent == 1:
                continue
            # The kernel may see several axes as one, if it has no index for the outer ones.
            outer = sorted((step, n) for step, n in zip(self.strides, self.shape, strict=True) if n > 1)
            outer = [(step, n) for step, n in outer if step > stride]
            while outer and outer[0][0] == stride * extent and outer[0][0] not in factors:
                extent *= outer.pop(0)[1]
            if ((rest % outer[0][0] if outer else rest) < stride).all():
                yield extent, axis

    def _overrun(self) -> str | None:
        for term in self._terms:
            name = self._name(term.index)
            if name is None or sum(length > 1 for length in term.index.shape) > 1:
                continue
            highest = int(self._selected(term.numbers).max(initial=0))
            for extent, axis in self._extents(term) if highest >= min(self.shape, default=1) else ():
                if highest >= extent:
                    return f"{self._reach(name, highest, extent, axis)}\n{self._limit(term, name, extent)}"
        return None

    def _reach(self, name: str, highest: int, extent: int, axis: int | None) -> str:
        reaches, array = f"{name} reaches {highest:,}", self._array
        if axis is None or len(self.shape) == 1:
            return f"{reaches}, but {array} has {count_of(extent, 'element')}."
        if extent != self.shape[axis]:
            return f"{reaches}, but the axes of {array} that it covers have {extent:,} entries together."
        if axis == len(self.shape) - 1:
            elements = count_of(extent, "element")
            return f"{reaches}, but a row of {array} has {elements}, so it runs into the next row."
        return f"{reaches}, but axis {axis} of {array} has length {extent:,}."

    def _limit(self, term: OffsetTerm, name: str, extent: int) -> str:
        index = self._offsets.origin(term.index)
        strides = {stride for each in self._terms for stride in each.strides}
        compared = {value for pair in self._comparisons for value in pair}
        equal = [value for value, number in self._arguments.items() if number == extent]
        equal.sort(key=lambda value: ("stride" in value.name, value in strides, value not in compared))
        limit = equal[0].name if equal else str(extent)
        if not index.shape and not any(isinstance(op, ops.For) for op in self._offsets.makers):
            return f"Launch fewer programs, or start the kernel with `if {name} >= {limit}: return`."
        if len(term.index.shape) == 1 < term.numbers.ndim - 2:
            name += f"[{', '.join(':' if length > 1 else 'None' for length in term.numbers.shape[2:])}]"
        if not self._has_mask:
            return f"This {self._call} has no mask. Add `mask={name} < {limit}`."
        mask = self._offsets.maker(self.op.access.mask)
        if isinstance(mask, ops.Elementwise) and mask.name == "or":
            return "The mask is wrong: join its tests with &, and not with |."
        given = [v for pair in self._comparisons if index in pair for v in pair if v in self._arguments]
        if given and not equal and self._arguments[given[0]] > extent:
            return (
                f"The mask tests it against {given[0].name}, which is {self._arguments[given[0]]:,}. "
                f"Pass {extent:,} for {given[0].name}, or a larger array."
            )
        if index in compared:
            return f"The mask is wrong: its test of {self._name(term.index)} must be `{name} < {limit}`."
        return f"The mask does not test that. Join `({name} < {limit})` to it with &."

    # Programs that are the wrong distance apart

    def _wrong_step(self) -> str | None:
        for term in self._terms:
            op = self._offsets.maker(term.index)
            if not isinstance(op, ops.Special) or not op.name.startswith("blockIdx"):
                continue
            name = self._name(term.index) or f"tl.program_id({'xyz'.index(op.name[-1])})"
            apart = f"Each step of {name} moves the pointers by {count_of(term.factor, 'element')}"
            tile = self._offsets.offsets.shape
            if len(self.shape) > 1 and len(tile) == 1 and term.factor not in self.strides:
                if any(self.shape[-1] in map(self._arguments.get, pair) for pair in self._comparisons):
                    return (
                        f"The stride is wrong. {apart}, but {self._array} has strides {self.strides}.\n"
                        f"Multiply {name} by the array's stride({len(self.shape) - 2})."
                    )
            elif len(self.shape) == len(tile) == 1 and term.factor != tile[0] and self._is_consecutive():
                if term.strides and term.factor < tile[0]:
                    return self._overrun_of_flat_rows(term)
                return f"{apart}, but its tile has {tile[0]:,}.\nMultiply {name} by the block size."
        return None

    def _overrun_of_flat_rows(self, row: OffsetTerm) -> str | None:
        """For a matrix that was passed with one axis, so that only the kernel's stride tells of its rows."""
        stride = row.strides[0].name
        for term in self._terms:
            rest = self._selected(self.values[self._offsets.offsets] - term.numbers)
            name, highest = self._name(term.index), int(self._selected(term.numbers).max(initial=0))
            if name and term.index.shape and highest >= row.factor > 0 and not (rest % row.factor).any():
                cause = f"{name} reaches {highest:,}, but {stride} is {row.factor:,}"
                fix = self._limit(term, name, row.factor)
                if self._has_mask:
                    fix = f"Either the mask or {stride} is wrong. A row must be no longer than its stride."
                return f"{cause}, so it runs into the next row.\n{fix}"
        return None

    def _is_consecutive(self) -> bool:
        steps = np.diff(self.values[self._offsets.offsets])
        return bool(steps.size and (steps == 1).all())
