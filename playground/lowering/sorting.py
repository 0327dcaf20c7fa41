"""Sorts with a bitonic network: in registers where it can, then by shuffles, and then through shared memory.

Each step compares every element with the one whose position differs in some bits, and gives the smaller of
the two to the lower position. Merging sorted runs of 4 into runs of 8 takes three steps:

    flip bits 2 1 0    0-7 1-6 2-5 3-4
    flip bit  1        0-2 1-3 4-6 5-7
    flip bit  0        0-1 2-3 4-5 6-7

The order of the input does not matter, so the bits of the axis are first renamed: the lowest, which most
steps flip, become those that lie in registers.

For the smallest k, only runs of k are sorted. The first step of a merge then leaves the smallest k of two
runs in the lower one, and the upper is dropped. So each round has half the work of the one before.
"""

from __future__ import annotations

from dataclasses import replace

from playground.analysis.addresses import VECTOR_BYTES
from playground.ir import hardware, ops
from playground.ir.layout import LANE_BITS, Bit, Layout, log2
from playground.ir.values import Value

from .registers import TileRegisters


def sort(registers: TileRegisters, op: ops.Sort, keys: list[Value], layout: Layout) -> tuple[Value, Layout]:
    nearest_first = [bit for bit in layout.bits if bit.axis == op.axis]
    bits = [Bit(op.axis, position) for position in range(len(nearest_first))]
    names = dict(zip(nearest_first, bits, strict=True))
    network = _Network(registers, keys, layout.renamed(layout.shape, lambda bit: names.get(bit, bit)))
    kept = log2(op.result.shape[op.axis])
    for length in range(1, kept + 1):
        network.exchange(bits[:length])
        network.sort_bitonic_runs(bits[: length - 1])
    for bit in bits[kept:]:
        network.keep_the_smaller_run(bit, bits[:kept])
    return network.keys[-1], replace(network.layout, shape=op.result.shape)


class _Network:
    def __init__(self, registers: TileRegisters, keys: list[Value], layout: Layout) -> None:
        self.registers, self.b, self.layout = registers, registers.b, layout
        self.keys = [registers.spread(key, layout) for key in keys]

    def exchange(self, flipped: list[Bit]) -> None:
        """One step. The last of the flipped bits says which of two partners is the upper one."""
        b, top = self.b, flipped[-1]
        partners = [self._partner(key, flipped) for key in self.keys]
        is_upper = self.registers.is_set(self.layout, top)
        if len(self.keys) == 1 and top in self.layout.registers:
            # Which of the two each register takes is known, so this is one instruction.
            larger, smaller = (b.apply(name, self.keys[0], partners[0]) for name in ("max", "min"))
            self.keys = [b.select(is_upper, larger, smaller)]
        else:
            self._choose(b.apply("xor", self._is_less(partners), is_upper), partners)

    def sort_bitonic_runs(self, bits: list[Bit]) -> None:
        for bit in reversed(bits):
            self.exchange([bit])

    def keep_the_smaller_run(self, bit: Bit, run: list[Bit]) -> None:
        """Of the two sorted runs that differ in `bit`, keeps the smaller half of the elements, sorted."""
        if bit not in self.layout.registers and self.layout.registers:
            self._bring_into_registers(bit)
        if bit in self.layout.registers:
            lower, upper = zip(
                *(self.registers.halves(key, self.layout, bit) for key in self.keys), strict=True
            )
            self.keys, self.layout = list(lower), self.layout.without([bit])
            partners = [self._partner(key, run) for key in upper]
        else:
            partners = [self._partner(key, [*run, bit]) for key in self.keys]
        if len(self.keys) == 1:
            self.keys = [self.b.apply("min", self.keys[0], partners[0])]
        else:
            self._choose(self._is_less(partners), partners)
        self.sort_bitonic_runs(run)
        # Threads that differ in the bit had the same elements in opposite orders, but now hold copies.
        self.layout = self.layout.without([bit])

    def _bring_into_registers(self, bit: Bit) -> None:
        """Trades it for a register bit, so that no thread is left idle when half the elements are dropped."""
        layout = self.layout
        leaving = max(layout.registers, key=lambda each: (each.axis != bit.axis, each.position))
        traded = layout.renamed(layout.shape, lambda each: {bit: leaving, leaving: bit}.get(each, each))
        self.keys, self.layout = [self.registers.convert(key, layout, traded) for key in self.keys], traded

    def _is_less(self, partners: list[Value]) -> Value:
        """Whether each element comes before its partner. A later key decides only where the earlier tie."""
        b = self.b
        less = b.apply("lt", self.keys[-1], partners[-1])
        for key, partner in zip(self.keys[-2::-1], partners[-2::-1], strict=True):
            less = b.either(b.apply("lt", key, partner), b.both(b.apply("eq", key, partner), less))
        return less

    def _choose(self, stays: Value, partners: list[Value]) -> None:
        self.keys = [self.b.select(stays, *pair) for pair in zip(self.keys, partners, strict=True)]

    def _partner(self, key: Value, flipped: list[Bit]) -> Value:
        """For each element, the one whose position differs in all these bits."""
        registers, layout = self.registers, self.layout
        in_registers, in_threads = (
            sum(1 << position for position, bit in enumerate(bits) if bit in flipped)
            for bits in (layout.registers, layout.threads)
        )
        if in_threads >> LANE_BITS:
            vector = layout.registers[: log2(VECTOR_BYTES // key.dtype.itemsize)]
            order = dict.fromkeys([*vector, *filter(None, layout.threads), *layout.registers])
            weights = {bit: 1 << position for position, bit in enumerate(order)}
            memory = registers.scratch(key.dtype, 1 << len(order))
            registers.store_shared(key, layout, memory, weights)
            distance = sum(weights[bit] for bit in flipped if bit in layout.threads)
            key = registers.load_shared(layout, memory, weights, fixed=distance)
        elif in_threads:
            key = self.b.make(hardware.Butterfly, key.type, key, in_threads)
        return registers.pick(key, [register ^ in_registers for register in range(layout.register_count)])
