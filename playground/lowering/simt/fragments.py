"""A SIMT kernel's fragments: ldmatrix or vectors to move them, and mma.sync to multiply them."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, reduce

from playground.analysis.uniformity import Uniformities, Uniformity
from playground.ir import hardware, ops
from playground.ir.layout import Bit, Layout
from playground.ir.matrix_instructions import find_instruction, ptx_type
from playground.ir.types import Type, u32
from playground.ir.values import Access, Value, View

from ..matmul.mma_sync import multiply_slice
from .block import SimtBlock
from .stage_layouts import StageLayouts

# ldmatrix moves 8 x 8 matrices.
_MATRIX_BITS = 3


class FragmentLowering:
    def __init__(self, block: SimtBlock, layouts: StageLayouts) -> None:
        self.block, self.b, self.layouts = block, block.b, layouts
        # What the next load or store moves.
        self.place: ops.FragmentPlace | None = None
        # The packed form of registers that ldmatrix loaded.
        self.words: dict[Value, Value] = {}

    @cached_property
    def uniformities(self) -> Uniformities:
        return Uniformities(self.block.program)

    def move(self, op: ops.Load | ops.Store) -> None:
        assert self.place is not None
        window, layout, self.place = self.place.place, self.place.layout, None
        access, view = op.access, op.access.view
        if isinstance(op, ops.Load) and view.space == "shared" and view.dtype.is_half:
            if not (reason := self._why_no_ldmatrix(view, layout)):
                self._sync_around(view)
                self._load_matrices(op, window, layout)
                self._sync_around(view)
                return
            self.block.note(f"{view.name} is not loaded by ldmatrix: {reason}")
        axis, addresses = layout.registers[0].axis, self.block.addresses
        vector = layout.run_length(axis)
        vector = vector if addresses.line_alignment(view, view.rank - 2 + axis) >= vector else 1
        if vector > 1 and addresses.progressions.divisor(view.shape[view.rank - 2 + axis]) % vector == 0:
            access = replace(access, mask=self.block.by_vectors(access.mask, vector))
        if view.buffers[0] in self.layouts.first_stages:
            stage = self.layouts.stage(view.buffers[0], view.ticket)
            placed = stage.elements(self.block, self.layouts.offset_of(view, access.indices, view.offset))
            access = replace(placed, mask=self.b.both(access.mask, view.valid))
        self.b.region.append(replace(op, access=replace(access, vector=vector)))

    def _sync_around(self, view: View) -> None:
        """The proof assumes that each lane reads its own elements, but ldmatrix reads other lanes' too."""
        if view.buffers[0].ring is None:
            self.block.sync_warp()

    def _why_no_ldmatrix(self, view: View, layout: Layout) -> str:
        if layout.run_length(layout.registers[0].axis) != 2:
            return "it is converted to a type of another width"
        if len(view.buffers) > 1 or self.uniformities.of(view.ticket) > Uniformity.WARP:
            return "it is chosen at run time"
        if all(
            self.block.addresses.line_alignment(view, axis) < 8 for axis in (view.rank - 2, view.rank - 1)
        ):
            return "its rows are not contiguous, or not known to start at multiples of 16 bytes"
        extents = [extent.constant for extent in view.shape[-2:]]
        if any(not n or n % length for n, length in zip(extents, layout.shape, strict=True)):
            return "its shape is not a constant multiple of the fragment's"
        known = all(stride.constant is not None for stride in view.strides[-2:])
        return "" if known else "its strides are not constants"

    def _load_matrices(self, op: ops.Load, window: ops.Window, layout: Layout) -> None:
        """Lanes 8i to 8i + 7 give the addresses of the rows of matrix i."""
        block, b, view = self.block, self.b, window.view
        strides = [int(stride.constant or 0) for stride in view.strides[-2:]]
        inner = int(block.addresses.line_alignment(view, view.rank - 1) >= 8)

        def weight(bit: Bit) -> int:
            return strides[bit.axis] << bit.position

        matrices = layout.registers[1:3]
        by_lane = [b.times(b.apply("and", block.lane, 7), strides[1 - inner])]
        for number, bit in enumerate(matrices, _MATRIX_BITS):
            by_lane.append(b.times(b.apply("and", b.apply("shr", block.lane, number), 1), weight(bit)))
        steps = [0]
        for bit in layout.registers[3:]:
            steps += [step + weight(bit) for step in steps]
        # After a fault, any rows will do that are aligned and inside the buffer.
        inside = [b.apply("lt", *pair) for pair in zip(window.origin, view.shape, strict=True)]
        exists = reduce(b.both, inside, view.valid)
        corner = self.layouts.offset_of(view, window.origin, view.offset)
        first = reduce(b.plus, by_lane, b.select(exists, corner, self._fallback(layout, strides)))
        if view.buffers[0] in self.layouts.first_stages:
            rows = self.layouts.rows(view, first, steps)
        else:
            start = self.layouts.start(view.buffers[0], view.ticket) if view.buffers[0].ring else 0
            flat = View(view.name, view.base, b.index(0), (b.index(0),), (b.index(1),))
            rows = block.at(flat, b.plus(b.plus(start, first), block.table(steps)))
        self._unpack(op.result, rows, layout, len(matrices), layout.registers[0].axis != inner)

    @staticmethod
    def _fallback(layout: Layout, strides: list[int]) -> int:
        """The lowest corner from which a view that runs backwards stays inside its buffer."""
        return sum(
            max(0, -stride) * (length - 1) for stride, length in zip(strides, layout.shape, strict=True)
        )

    def _unpack(
        self, result: Value, rows: Access, layout: Layout, matrix_bits: int, transposed: bool
    ) -> None:
        b = self.b
        words_type = Type(u32, (layout.register_count // 2,))
        words = self.words[result] = b.make(
            hardware.LoadMatrices, words_type, rows, 1 << matrix_bits, transposed
        )
        b.emit(hardware.Unpack, result, words)

    def multiply(self, op: ops.FragmentMma) -> None:
        b, target, (down, across, slices) = self.b, self.block.target, op.tiles
        if (instruction := find_instruction("mma.sync", op.a.dtype, op.b.dtype, target)) is None:
            raise b.error(
                f"the tensor cores of {target.arch} cannot multiply these {ptx_type(op.a.dtype)} fragments",
                "Load them with dtype=f16. 8-bit floats need sm_89 or newer, and the other dtypes sm_80.",
            )
        operands = [self.words.get(registers) or b.packed(registers) for registers in (op.a, op.b)]
        total = op.accumulator
        for number in range(slices):
            left, right = (self.block.part(words, number, slices) for words in operands)
            total = multiply_slice(self.block, instruction, left, right, total, (1, down, across))
        # The last instruction gives the value that the kernel's later ops use.
        last = b.region.pop()
        assert isinstance(last, hardware.MmaSync | ops.Elementwise)
        b.region.append(replace(last, result=op.result))
