"""A single mma instruction in Python, whose fragments cannot be made of a lane's own numbers."""

from __future__ import annotations

from collections.abc import Sequence

from playground.ir import ops
from playground.ir.control import counting
from playground.ir.types import f32, i32, u32
from playground.ir.values import Value

from ..decompile.registers import FragmentPass

_BY_SHUFFLES = (
    "Each mma instruction is written out with shuffles, and so uses no tensor core. fragment.mma() would."
)
_PURPOSE = "One mma instruction: c + a @ b, on a lane's share of each. Four lanes hold a row of a."
_TF32_BITS = 0xFFFFE000


class MmaByShuffles(FragmentPass):
    def instruction(self, sums: list[Value], left: list[Value], right: list[Value]) -> list[Value]:
        self.note(_BY_SHUFFLES)
        return self.as_function(
            "mma_step", _PURPOSE, self._by_shuffles, c=tuple(sums), a=tuple(left), b=tuple(right)
        )

    def _by_shuffles(
        self, sums: Sequence[Value], left: Sequence[Value], right: Sequence[Value]
    ) -> list[Value]:
        b, calc, per_word = self.b, self.calc, len(right) // 2
        totals = [self.variable(f"d{at}", start) for at, start in enumerate(sums)]
        lane = self.named("lane", b.special("lane", i32))

        def fetched(name: str, element: Value, source: Value) -> Value:
            if element.dtype is f32:
                element = b.bitcast(calc("and", b.bitcast(element, u32), _TF32_BITS), f32)
            return self.named(name, b.cast(self.from_lane("index", element, source), sums[0].dtype))

        with counting(b, "quarter", b.index(4)) as quarter:
            row = self.named("row_lane", b.plus(b.times(calc("floor_div", lane, 4), 4), quarter))
            even = self.named("even_lane", b.plus(b.times(calc("floor_mod", lane, 4), 8), quarter))
            odd = self.named("odd_lane", b.plus(even, 4))
            for k, element in enumerate(right):
                first = k + k // per_word * per_word
                rows = fetched("upper", left[first], row), fetched("lower", left[first + per_word], row)
                columns = fetched("even", element, even), fetched("odd", element, odd)
                for at, total in enumerate(totals):
                    term = calc("mul", rows[at // 2], columns[at % 2])
                    b.emit(ops.Assign, total, calc("add", self.read(total), term))
        return [self.read(total) for total in totals]
