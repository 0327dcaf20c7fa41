"""Handlers for ldmatrix, mma.sync and wgmma.

The fragments are written out from the PTX manual's formulas, and an instruction's meaning is read from its
PTX. Nothing comes from the compiler's layouts: if the two shared a mistake, they would agree with each other
and not with the GPU.
"""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import DTypeLike

from playground.ir import hardware, ops
from playground.ir.elementwise import meaning
from playground.ir.numerics import TF32_BITS
from playground.ir.types import WARP_SIZE, Array, bf16, f8e4m3, f8e5m2
from playground.ir.values import Value

from .accesses import observe
from .arithmetic import whole
from .asynchrony import CHUNK_BYTES, AsyncWork
from .cooperation import converging
from .copies import byte_address, consumer_threads, runs, swizzled, watcher
from .fp8_sums import add_products
from .machine import Machine, handles

_WARPGROUP_THREADS = 128
_DEPTH_BYTES = 32
_KINDS: dict[str, DTypeLike] = {
    "f16": np.float16,
    "bf16": bf16.numpy,
    "tf32": np.float32,
    "f64": np.float64,
    "e4m3": f8e4m3.numpy,
    "e5m2": f8e5m2.numpy,
    "s8": np.int8,
    "u8": np.uint8,
}

# The manual's groupID and threadID_in_group, as columns.
_GROUP, _IN_GROUP = (part[:, None] for part in np.divmod(np.arange(WARP_SIZE), 4))


def _read_ptx(ptx: str) -> tuple[list[int], list[DTypeLike]]:
    """An instruction's m, n and k, and the types of its two operands."""
    found = re.search(r"\.m(\d+)n(\d+)k(\d+)(?:\.row\.col)?\.[fs]\d\d\.(\w+)\.(\w+)", ptx)
    assert found is not None
    *shape, a, b = found.groups()
    return list(map(int, shape)), [_KINDS[a], _KINDS[b]]


def _left_fragment(elements: int, per_word: int) -> tuple[Array, Array]:
    """The row and the column of each lane's elements of A."""
    word, within = np.divmod(np.arange(elements), per_word)
    return _GROUP + 8 * (word % 2), (_IN_GROUP + 4 * (word // 2)) * per_word + within


def _right_fragment(elements: int, per_word: int) -> tuple[Array, Array]:
    word, within = np.divmod(np.arange(elements), per_word)
    return (_IN_GROUP + 4 * word) * per_word + within, _GROUP + 0 * word


def _accumulator_fragment(elements: int) -> tuple[Array, Array]:
    i = np.arange(elements)
    return _GROUP + 8 * (i // 2 % 2), 8 * (i // 4) + 2 * _IN_GROUP + i % 2


def _by_warp(m: Machine, value: Value) -> Array:
    """Registers as (warp, lane, register)."""
    everywhere = np.broadcast_to(m[value], m.chunk.shape + value.shape)
    return np.ascontiguousarray(everywhere).reshape(-1, WARP_SIZE, *value.shape)


def _as_read(bits: Array, kind: DTypeLike) -> Array:
    """The numbers that a tensor core finds in these bits. Of an f32 it ignores the low ones."""
    return (bits.view(np.uint32) & TF32_BITS if np.dtype(kind) == np.float32 else bits).view(kind)


def _assembled(fragments: Array, places: tuple[Array, Array], dtype: DTypeLike) -> Array:
    """From (warp, lane, ..., element) to (warp, ..., row, column)."""
    by_lane = np.moveaxis(fragments, 1, -2)
    matrices = np.zeros((*by_lane.shape[:-2], places[0].max() + 1, places[1].max() + 1), dtype)
    matrices[..., places[0], places[1]] = by_lane
    return matrices


@handles(hardware.Butterfly)
def _butterfly(m: Machine, op: hardware.Butterfly) -> None:
    m[op.result] = m.chunk.across(m[op.source])[:, m.chunk.thread[0] ^ op.distance]


@handles(hardware.Elect)
def _elect(m: Machine, op: hardware.Elect) -> None:
    m[op.result] = m.chunk.lane == 0


@handles(hardware.Pack)
def _pack(m: Machine, op: hardware.Pack) -> None:
    m[op.result] = np.ascontiguousarray(whole(m, op.source)).view(np.uint32)


@handles(hardware.Unpack)
def _unpack(m: Machine, op: hardware.Unpack) -> None:
    m[op.result] = np.ascontiguousarray(whole(m, op.source)).view(op.result.dtype.numpy)


@handles(hardware.PairedHalves)
def _paired_halves(m: Machine, op: hardware.PairedHalves) -> None:
    halves = (np.ascontiguousarray(whole(m, words)).view(op.dtype.numpy) for words in (op.left, op.right))
    m[op.result] = np.ascontiguousarray(meaning(op.name, op.dtype, op.dtype)(*halves)).view(np.uint32)


@handles(hardware.Hide)
def _hide(m: Machine, op: hardware.Hide) -> None:
    m[op.result] = m[op.source]


@handles(hardware.PermuteBytes)
def _permute_bytes(m: Machine, op: hardware.PermuteBytes) -> None:
    both = m[op.low].astype(np.uint64) | m[op.high].astype(np.uint64) << 32
    selector = m[op.selector].astype(np.uint64)
    picked = [(both >> 8 * (selector >> 4 * at & 7) & 0xFF) << 8 * at for at in range(4)]
    m[op.result] = np.bitwise_or.reduce(picked).astype(np.uint32)


@handles(hardware.LoadMatrices)
def _load_matrices(m: Machine, op: hardware.LoadMatrices) -> None:
    stand_in = ops.Load(op.result, op.rows, op.result, span=op.span)
    length = CHUNK_BYTES // op.rows.view.dtype.itemsize
    (touch,) = runs(m, stand_in, op.rows, length, m.active & (m.chunk.lane < 8 * op.count))
    observe(m, touch)
    rows = np.ascontiguousarray(touch.memory.data.take(touch.positions, mode="clip")).view(np.uint16)
    # The axes are the warp, the matrix, its row, the instruction and the column.
    matrices = np.broadcast_to(rows, m.chunk.shape + rows.shape[-1:]).reshape(
        m.chunk.size // WARP_SIZE, 4, 8, -1, 8
    )
    matrices = matrices[:, : op.count].transpose(0, 3, 1, *((4, 2) if op.transposed else (2, 4)))
    pairs = matrices[..., _GROUP, 2 * _IN_GROUP + np.arange(2)]
    m[op.result] = np.ascontiguousarray(np.moveaxis(pairs, 3, 1)).reshape(*m.chunk.shape, -1).view(np.uint32)


def _warp_matmul(
    words: list[Array], kinds: list[DTypeLike], tiles: tuple[int, int, int], depth: int
) -> Array:
    """From both operands' words as (warp, lane, word), to (warp, lane, batch, m, n, register)."""
    batches, down, across = tiles
    matrices = []
    for own, kind, count, fragment in zip(
        words, kinds, (down, across), (_left_fragment, _right_fragment), strict=True
    ):
        elements = _as_read(own, kind)
        wide = (
            np.int32 if elements.dtype.kind in "iu" else np.float64 if elements.itemsize == 8 else np.float32
        )
        fragments = elements.reshape(len(own), WARP_SIZE, batches, count, -1)
        matrices.append(
            _assembled(fragments, fragment(fragments.shape[-1], max(4 // elements.itemsize, 1)), wide)
        )
    assert matrices[0].shape[-1] == matrices[1].shape[-2] == depth
    products = matrices[0][:, :, :, None] @ matrices[1][:, :, None]
    return np.moveaxis(products[(..., *_accumulator_fragment(4))], -2, 1)


@handles(hardware.MmaSync)
def _mma_sync(m: Machine, op: hardware.MmaSync) -> None:
    (rows, columns, depth), kinds = _read_ptx(op.instruction.ptx)
    assert (rows, columns) == (16, 8)
    added = _warp_matmul([_by_warp(m, op.a), _by_warp(m, op.b)], kinds, op.tiles, depth)
    m[op.result] = m[op.accumulator] + added.reshape(*m.chunk.shape, -1)


@converging(ops.FragmentMma)
def _fragment_mma(m: Machine, op: ops.FragmentMma) -> None:
    down, across, slices = op.tiles
    words = [_by_warp(m, value).view(np.uint32) for value in (op.a, op.b)]
    kinds: list[DTypeLike] = [op.a.dtype.numpy, op.b.dtype.numpy]
    added = _warp_matmul(words, kinds, (slices, down, across), 32 // op.a.dtype.itemsize)
    m[op.result] = m[op.accumulator] + added.sum(axis=2, dtype=added.dtype).reshape(*m.chunk.shape, -1)


@converging(ops.FragmentPlace, ops.FragmentSync)
def _converge(m: Machine, op: ops.FragmentOp) -> None:
    """These ops only require that all the lanes of a warp are here together."""


def _described(m: Machine, matrix: hardware.SharedMatrix, length: int, depth: int) -> Array:
    """The addresses of a descriptor's `length` x `depth` elements, for each warpgroup of each block."""
    along, k = np.arange(length)[:, None], np.arange(depth)
    width, itemsize = matrix.swizzle_bytes, _DEPTH_BYTES // depth
    if matrix.transposed:
        assert itemsize == 2
        panel, within = np.divmod(2 * along, width)
        offsets = panel * matrix.leading_bytes + within + k // 8 * matrix.stride_bytes + k % 8 * width
    else:
        offsets = along // 8 * matrix.stride_bytes + along % 8 * width + itemsize * k
    leaders = byte_address(m, matrix.start)[:, : consumer_threads(m) : _WARPGROUP_THREADS]
    starts = leaders[..., None, None] + matrix.further_bytes
    block_starts = m.chunk.block[..., None, None] * watcher(m).block_chunks * CHUNK_BYTES
    return np.asarray(swizzled(starts + offsets, width) + block_starts)


def _added(registers: Array, a: Array, b: Array) -> Array:
    """An accumulator's registers, after each warpgroup has added its `a @ b`."""
    columns = b.shape[-1]
    places = _accumulator_fragment(columns // 2)
    if a.dtype in (f8e4m3.numpy, f8e5m2.numpy):
        start = _assembled(registers.reshape(-1, WARP_SIZE, columns // 2), places, np.float32)
        total = add_products(start.reshape(*a.shape[:-1], columns), a, b)
        return np.asarray(total.reshape(-1, 16, columns)[(..., *places)].reshape(registers.shape))
    # A sum of 32 products of bytes is exact in f32.
    product = (a.astype(np.float32) @ b.astype(np.float32)).reshape(-1, 16, columns)
    return np.asarray(registers + product[(..., *places)].reshape(registers.shape).astype(registers.dtype))


@handles(hardware.Wgmma)
def _wgmma(m: Machine, op: hardware.Wgmma) -> None:
    watch, blocks, threads = watcher(m), watcher(m).blocks_of(m.active), consumer_threads(m)
    (rows, columns, depth), kinds = _read_ptx(op.instruction.ptx)
    itemsize = np.dtype(kinds[0]).itemsize
    assert (rows, depth * itemsize) == (64, _DEPTH_BYTES)
    elements = m.memories[op.b.start.view.buffers[0]].data.view(f"u{itemsize}")
    registers = (op.accumulator, op.a) if isinstance(op.a, Value) else (op.accumulator,)
    watch.require(
        watch.fenced_registers.issuperset(registers), op, "wgmma uses registers that have not been fenced"
    )
    described = [_described(m, op.b, columns, depth)]
    if isinstance(op.a, Value):
        words = np.broadcast_to(m[op.a], m.chunk.shape + op.a.shape)[:, :threads, op.a_first : op.a_first + 4]
        held = np.ascontiguousarray(words).reshape(-1, WARP_SIZE, 4).view(elements.dtype)
        places = _left_fragment(depth // 2, 4 // itemsize)
        left = _assembled(held, places, elements.dtype).reshape(m.chunk.blocks, -1, 64, depth)
    else:
        described.append(_described(m, op.a, 64, depth))
        left = elements.take(described[1] // itemsize, mode="clip")
    right = elements.take(described[0] // itemsize, mode="clip")
    left, right = _as_read(left, kinds[0]), _as_read(right, kinds[1])
    updated = np.broadcast_to(m[op.accumulator], m.chunk.shape + op.accumulator.shape).copy()
    own = updated[:, :threads, op.first : op.first + columns // 2]
    own[blocks] = _added(own if op.accumulate else np.zeros_like(own), left, right.swapaxes(-1, -2))[blocks]
    m.values[op.accumulator] = updated

    read = np.zeros(watch.being_read.size, bool)
    for addresses in described:
        read[addresses[blocks] // CHUNK_BYTES] = True
    chunks = np.flatnonzero(read)
    watch.require_visible(op, chunks)
    watch.being_read[chunks] += 1

    def finish(finished: Array) -> None:
        mine = chunks[finished[chunks // watch.block_chunks]]
        watch.being_read[mine] -= 1
        watch.multiplied_at[mine] = watch.tick()

    watch.matmuls.running.append(AsyncWork(blocks, watch.matmuls.commits.copy(), finish, registers))


@handles(hardware.WgmmaFence)
def _wgmma_fence(m: Machine, op: hardware.WgmmaFence) -> None:
    watcher(m).fenced_registers.update(op.registers)


@handles(hardware.WgmmaCommit)
def _wgmma_commit(m: Machine, op: hardware.WgmmaCommit) -> None:
    watcher(m).matmuls.commits += watcher(m).blocks_of(m.active)


@handles(hardware.WgmmaWait)
def _wgmma_wait(m: Machine, op: hardware.WgmmaWait) -> None:
    watcher(m).matmuls.wait(watcher(m).blocks_of(m.active), op.pending)
