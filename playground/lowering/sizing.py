"""Chooses how many threads a tile kernel's block has."""

from __future__ import annotations

import math
from collections.abc import Sequence

from playground.analysis.loops import innermost_loop
from playground.analysis.pressure import register_pressure
from playground.diagnostics import CompileError
from playground.diagnostics.languages import TRITON
from playground.ir import ops
from playground.ir.hardware import WARPGROUP_THREADS
from playground.ir.program import Program
from playground.ir.targets import BLOCK_THREADS, Target
from playground.ir.types import WARP_SIZE, Shape
from playground.ir.walk import operands, result_of

from .matmul.choice import preferred_threads

# Two 16-byte accesses of f32 keep enough loads in flight to fill the memory bus.
_USUAL_ELEMENTS = 8
_USUAL_MOST_THREADS = 256
_COMFORTABLE_ELEMENTS = 32
_MOST_ELEMENTS = 256
_LARGEST_TILE = 1 << 16
# A spill this small is of a few scalars, and smaller tiles might not end it.
_SCALAR_SPILL_BYTES = 64
_STREAMED_ELEMENTS, _MOST_STREAMING_THREADS = 16, 512
# Registers for tiles in each thread. With few, the multiprocessor can hold nearly all its warps, and with a
# comfortable number a quarter of them. With more than the most, too few are left for addresses.
_FEW_REGISTERS, _COMFORTABLE_REGISTERS, _MOST_REGISTERS = 32, 104, 216
# An accumulator stays in registers throughout, and can have half of the multiprocessor's.
_LARGEST_ACCUMULATOR_BYTES = 1 << 17


def largest_tile(among: Sequence[ops.Op]) -> tuple[ops.Op, Shape]:
    tiles = [(op, value.shape) for op in among for value in (result_of(op), *operands(op)) if value]
    return max(tiles, key=lambda pair: math.prod(pair[1]))


def block_threads(program: Program, target: Target, warps: int | None) -> int:
    if not any(value and value.shape for op in program.all_ops for value in (result_of(op), *operands(op))):
        return (warps or 1) * WARP_SIZE
    op, largest = largest_tile(program.all_ops)
    elements = math.prod(largest)
    matmuls = [op for op in program.all_ops if isinstance(op, ops.Mma)]
    for matmul in matmuls:
        most = _LARGEST_ACCUMULATOR_BYTES // matmul.result.dtype.itemsize
        if math.prod(matmul.result.shape) > most:
            raise too_large(matmul, matmul.result.shape, most, "an accumulator, which must stay in registers")
    if warps:
        threads = warps * WARP_SIZE
    elif matmuls:
        threads = _for_matmuls(program, target, matmuls, elements)
    else:
        threads = _for_memory(program, elements)
    limit = threads * _MOST_ELEMENTS
    # Triton spills such a tile too, and its kernels often give a whole long row to one program.
    limit = limit if program.is_triton else min(limit, _LARGEST_TILE)
    if elements > limit:
        raise too_large(op, largest, limit, f"the registers of {threads} threads")
    return threads


def _for_matmuls(program: Program, target: Target, matmuls: list[ops.Mma], elements: int) -> int:
    threads = max(preferred_threads(program, matmul, target) for matmul in matmuls)
    threads = max(threads, elements // _MOST_ELEMENTS)
    registers = register_pressure(program).registers
    # Warps that share a row must reduce it through shared memory, which is worth avoiding.
    most = _COMFORTABLE_REGISTERS if program.has(ops.Reduce) else _FEW_REGISTERS
    # A block with a few rows, as in decoding, still has large operands to move or to convert. Their shared
    # memory leaves room for few blocks, so each block needs warps for all four schedulers.
    while threads < WARPGROUP_THREADS and (
        elements > threads * _COMFORTABLE_ELEMENTS or registers > threads * most
    ):
        threads *= 2
    while threads < _USUAL_MOST_THREADS and registers > threads * _MOST_REGISTERS:
        threads *= 2
    return min(threads, BLOCK_THREADS)


def _for_memory(program: Program, elements: int) -> int:
    # Each warp of a reduction repeats its shuffles and waits at its barriers, so fewer are better.
    most = _USUAL_MOST_THREADS // (2 if program.has(ops.Reduce) else 1)
    usual = min(max(elements // _USUAL_ELEMENTS, WARP_SIZE), most)
    threads = min(max(usual, elements // _COMFORTABLE_ELEMENTS), BLOCK_THREADS)
    registers = register_pressure(program).registers
    while threads < _USUAL_MOST_THREADS and registers > threads * _COMFORTABLE_REGISTERS:
        threads *= 2
    # A loop waits for its loads in each iteration, and only other warps can hide that.
    streams = any(isinstance(op, ops.LoadTile) and innermost_loop(program, op) for op in program.all_ops)
    wider = min(elements // _STREAMED_ELEMENTS, _MOST_STREAMING_THREADS)
    return max(threads, wider) if streams and registers <= wider * _FEW_REGISTERS else threads


def spill_note(source: Program, threads: int, spill_bytes: int) -> str:
    """Names the line at which most tiles are live."""
    op = register_pressure(source).op if source.stage == "tile" else None
    note = f"line {(op or source).span.line}: the kernel spills {spill_bytes:,} bytes of registers to memory"
    if op is None or spill_bytes <= _SCALAR_SPILL_BYTES:
        return note
    # A block has 65,536 registers, which 256 threads can already use.
    more_warps = (
        f", or options(warps={2 * threads // WARP_SIZE})" if 0 < threads < _USUAL_MOST_THREADS else ""
    )
    return f"{note}. Its live tiles are largest here: try smaller ones{more_warps}"


def too_large(op: ops.Op, shape: Shape, most_elements: int, resource: str) -> CompileError:
    smaller = list(shape)
    while math.prod(smaller) > max(most_elements, 1):
        smaller[smaller.index(max(smaller))] //= 2
    grid = (
        "Loop over them, or launch more programs."
        if op.span.language is TRITON
        else "The grid grows to cover the array."
    )
    return CompileError(
        f"a tile of shape {shape} is too large for {resource}",
        op.span,
        hint=f"Try tiles of shape {tuple(smaller)} or smaller. {grid}",
    )
