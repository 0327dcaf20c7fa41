"""Reductions and scans, one bit of the axis at a time: within a thread for a register bit, by shuffle
for a lane bit, and through shared memory for warp bits."""

from __future__ import annotations

from dataclasses import replace

from playground.ir import hardware, ops
from playground.ir.layout import LANE_BITS, Bit, Layout
from playground.ir.values import Value

from .registers import TileRegisters


def _into_registers(
    registers: TileRegisters, value: Value, layout: Layout, bits: list[Bit]
) -> tuple[Value, Layout]:
    """Gives each thread the values of all the warps that differ in `bits`."""
    gathered = replace(layout.without(bits), registers=(*bits, *layout.registers))
    return registers.convert(value, layout, gathered), gathered


def _partner(registers: TileRegisters, value: Value, layout: Layout, bit: Bit) -> Value:
    return registers.b.make(hardware.Butterfly, value.type, value, 1 << layout.threads.index(bit))


def reduce(registers: TileRegisters, op: ops.Reduce, value: Value, layout: Layout) -> tuple[Value, Layout]:
    b, value = registers.b, registers.spread(value, layout)
    while bits := [bit for bit in layout.bits if bit.axis == op.axis]:
        if bits[0] in layout.registers:
            value = b.apply(op.combine, *registers.halves(value, layout, bits[0]))
        elif bits[0] in layout.threads[:LANE_BITS]:
            value = b.apply(op.combine, value, _partner(registers, value, layout, bits[0]))
        else:
            value, layout = _into_registers(registers, value, layout, bits)
            continue
        layout = layout.without(bits[:1])
    return value, replace(layout, shape=op.result.shape)


def scan(registers: TileRegisters, op: ops.Scan, value: Value, layout: Layout) -> Value:
    """After each bit, `value` is scanned within runs twice as long, and `total` holds each run's total."""
    b, value = registers.b, registers.spread(value, layout)
    total, runs = value, layout
    for bit in sorted(bit for bit in layout.bits if bit.axis == op.axis):
        if bit in runs.threads[LANE_BITS:]:
            total, runs = _into_registers(registers, total, runs, [bit])
        if bit in runs.registers:
            low, high = registers.halves(total, runs, bit)
            earlier, total = high if op.reverse else low, b.apply(op.combine, low, high)
        else:
            earlier = _partner(registers, total, runs, bit)
            total = b.apply(op.combine, total, earlier)
        runs = runs.without([bit])
        carried = b.apply(op.combine, registers.convert(earlier, runs, layout), value)
        arms = (value, carried) if op.reverse else (carried, value)
        value = b.select(registers.is_set(layout, bit), *arms)
    return value
