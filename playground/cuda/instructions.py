"""Prints the chip's own instructions. Each form that a kernel needs becomes a small function before it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from playground.ir import hardware, ops
from playground.ir.types import f32, f64, i32, u32
from playground.ir.values import Value, Variable

from .accesses import element, guard_of, when
from .writer import Writer, prints

_CONSTRAINTS = {i32: "r", u32: "r", f32: "f", f64: "d"}
_SWIZZLE_MODES = {128: 1, 64: 2, 32: 3}
_WITHOUT_OPERANDS: dict[type, str] = {
    hardware.CommitCopies: "cp.async.commit_group",
    hardware.ProxyFence: "fence.proxy.async.shared::cta",
    hardware.WgmmaCommit: "wgmma.commit_group.sync.aligned",
}


def operand_list(first: int, count: int) -> str:
    """Consecutive operands of an `asm` statement, as a PTX vector such as {%4, %5}."""
    return "{" + ", ".join(f"%{first + n}" for n in range(count)) + "}"


def _bound(constraint: str, array: str, count: int) -> list[str]:
    return [f'"{constraint}"({array}[{n}])' for n in range(count)]


def _instruction(
    w: Writer,
    name: str,
    parameters: str,
    ptx: str,
    outputs: Sequence[str],
    inputs: Sequence[str],
    pure: bool = False,
) -> str:
    """Defines a function that is one instruction, and returns its name."""
    qualifier, clobbers = ("", "") if pure else (" volatile", ' : "memory"')
    w.functions[name] = (
        f"PG_FUNCTION void {name}({parameters}) {{\n"
        f'  asm{qualifier}("{ptx}"\n'
        f"      : {', '.join(outputs)}\n"
        f"      : {', '.join(inputs)}{clobbers});\n}}"
    )
    return f"pg::{name}"


def _plain(w: Writer, ptx: str) -> None:
    w.line(f'asm volatile("{ptx};" ::: "memory");')


@prints(*_WITHOUT_OPERANDS)
def _without_operands(w: Writer, op: ops.Op) -> None:
    _plain(w, _WITHOUT_OPERANDS[type(op)])


@prints(hardware.Butterfly)
def _butterfly(w: Writer, op: hardware.Butterfly) -> None:
    moved = f"__shfl_xor_sync(0xFFFFFFFF, pg::bits({w.text(op.source)}), {op.distance})"
    w.define(op.result, f"pg::from_bits<{op.result.dtype}>({moved})")


@prints(hardware.Elect)
def _elect(w: Writer, op: hardware.Elect) -> None:
    w.define(op.result, "pg::elect()")


@prints(hardware.Pack)
def _pack(w: Writer, op: hardware.Pack) -> None:
    if (source := op.source).constant is not None:
        # A constant has no address.
        word = np.full(4, source.constant, source.dtype.numpy).view(np.uint32)[0]
        w.define(op.result, f"{word}u")
        return
    w.define(op.result, f"pg::pack(&{w.text(op.source, f'r * {4 // op.source.dtype.itemsize}')})")


@prints(hardware.PairedHalves)
def _paired_halves(w: Writer, op: hardware.PairedHalves) -> None:
    # With .rn, ptxas does not fuse a product and a sum, which would skip a rounding.
    ptx, inputs = f"{op.name}.rn.{op.dtype}x2 %0, %1, %2;", ['"r"(a)', '"r"(b)']
    function = _instruction(
        w, f"{op.name}_{op.dtype}x2", "u32& d, u32 a, u32 b", ptx, ['"=r"(d)'], inputs, pure=True
    )
    w.line(f"{w.declaration(op.result)};")
    w.each(op.result.shape, f"{function}({w.text(op.result)}, {w.text(op.left)}, {w.text(op.right)});")


@prints(hardware.Unpack)
def _unpack(w: Writer, op: hardware.Unpack) -> None:
    dtype = op.result.dtype
    per_word = 4 // dtype.itemsize
    word = w.text(op.source, f"r / {per_word}")
    w.define(op.result, f"pg::from_bits<{dtype}>({word} >> r % {per_word} * {8 * dtype.itemsize})")


@prints(hardware.Hide)
def _hide(w: Writer, op: hardware.Hide) -> None:
    w.define(op.result, w.text(op.source))
    w.line(f'asm("" : "+r"({w.text(op.result)}));')


@prints(hardware.PermuteBytes)
def _permute_bytes(w: Writer, op: hardware.PermuteBytes) -> None:
    w.define(op.result, f"__byte_perm({w.text(op.low)}, {w.text(op.high)}, {w.text(op.selector)})")


@prints(hardware.LoadMatrices)
def _load_matrices(w: Writer, op: hardware.LoadMatrices) -> None:
    form = f"x{op.count}.trans" if op.transposed else f"x{op.count}"
    function = _instruction(
        w,
        f"ldmatrix_{form.replace('.', '_')}",
        "u32* d, const void* row",
        f"ldmatrix.sync.aligned.m8n8.{form}.shared.b16 {operand_list(0, op.count)}, [%{op.count}];",
        _bound("=r", "d", op.count),
        ['"r"(shared_address(row))'],
    )
    w.line(f"{w.declaration(op.result)};")
    w.each(
        op.rows.indices[0].shape,
        f"{function}(&{w.text(op.result, f'r * {op.count}')}, &{element(w, op.rows)});",
    )


@prints(hardware.MmaSync)
def _mma_sync(w: Writer, op: hardware.MmaSync) -> None:
    batches, down, across = op.tiles
    a_words, b_words = op.a.shape[0] // (batches * down), op.b.shape[0] // (batches * across)
    instruction, dtype = op.instruction, op.result.dtype
    total, a, b = operand_list(0, 4), operand_list(4, a_words), operand_list(4 + a_words, b_words)
    function = _instruction(
        w,
        f"mma_{instruction.shape}_{'_'.join(instruction.operand_types)}",
        f"{dtype}* d, const {op.a.dtype}* a, const {op.b.dtype}* b",
        f"{instruction.ptx} {total}, {a}, {b}, {total};",
        _bound(f"+{_CONSTRAINTS[dtype]}", "d", 4),
        _bound(_CONSTRAINTS[op.a.dtype], "a", a_words) + _bound(_CONSTRAINTS[op.b.dtype], "b", b_words),
        pure=True,
    )
    w.define(op.result, w.text(op.accumulator))
    column = f"r % {across}" if batches == 1 else f"(r / {down * across} * {across} + r % {across})"
    fragments = (
        w.text(op.result, "r * 4"),
        w.text(op.a, f"r / {across} * {a_words}"),
        w.text(op.b, f"{column} * {b_words}"),
    )
    w.each((batches * down * across,), f"{function}({', '.join(f'&{text}' for text in fragments)});")


@prints(hardware.CopyAsync)
def _copy_async(w: Writer, op: hardware.CopyAsync) -> None:
    call = f"pg::copy_async(&{element(w, op.target)}, &{element(w, op.source)}, {w.text(op.valid)});"
    w.each(op.valid.shape, when(guard_of(w, op.target), call))


@prints(hardware.WaitCopies)
def _wait_copies(w: Writer, op: hardware.WaitCopies) -> None:
    _plain(w, f"cp.async.wait_group {op.pending}")


@prints(hardware.TmaCopy)
def _tma_copy(w: Writer, op: hardware.TmaCopy) -> None:
    rank, name, multicast, everyone = len(op.corner), "copy", "", ""
    if op.blocks > 1:
        name, multicast, everyone = "multicast", ".multicast::cluster", f", {(1 << op.blocks) - 1}"
    function = _instruction(
        w,
        f"{name}_tensor_{rank}d",
        f"void* target, const TensorMap* map, u64* barrier, {', '.join(f'i32 i{n}' for n in range(rank))}",
        f"cp.async.bulk.tensor.{rank}d.shared::cluster.global.mbarrier::complete_tx::bytes{multicast} "
        f"[%0], [%1, {operand_list(3, rank)}], [%2]{everyone};",
        [],
        [
            '"r"(shared_address(target))',
            '"l"(map)',
            '"r"(shared_address(barrier))',
            *(f'"r"(i{n})' for n in range(rank)),
        ],
    )
    places = f"&{element(w, op.target)}, &{w.tensor_map(op.tensor)}, &{element(w, op.barrier)}"
    w.line(f"{function}({places}, {', '.join(map(w.text, op.corner))});")


@prints(hardware.Prefetch)
def _prefetch(w: Writer, op: hardware.Prefetch) -> None:
    statement = f'asm volatile("prefetch.global.L2 [%0];" :: "l"(&{element(w, op.source)}));'
    w.line(when(guard_of(w, op.source), statement))


@prints(hardware.PrefetchTensorMap)
def _prefetch_tensor_map(w: Writer, op: hardware.PrefetchTensorMap) -> None:
    w.line(f'asm volatile("prefetch.tensormap [%0];" :: "l"(&{w.tensor_map(op.tensor)}) : "memory");')


@prints(hardware.InitBarrier)
def _init_barrier(w: Writer, op: hardware.InitBarrier) -> None:
    w.line(f"pg::init_barrier(&{element(w, op.barrier)}, {op.arrivals});")


@prints(hardware.Arrive)
def _arrive(w: Writer, op: hardware.Arrive) -> None:
    if op.rank is not None:
        function = _instruction(
            w,
            "arrive_in_cluster",
            "u64* barrier, u32 rank",
            "{ .reg .b32 theirs; mapa.shared::cluster.u32 theirs, %0, %1; "
            "mbarrier.arrive.shared::cluster.b64 _, [theirs]; }",
            [],
            ['"r"(shared_address(barrier))', '"r"(rank)'],
        )
        w.line(f"{function}(&{element(w, op.barrier)}, {w.text(op.rank)});")
        return
    w.line(f"pg::arrive(&{element(w, op.barrier)}{f', {op.expected_bytes}' if op.expected_bytes else ''});")


@prints(hardware.WaitBarrier)
def _wait_barrier(w: Writer, op: hardware.WaitBarrier) -> None:
    arguments = f"&{element(w, op.barrier)}, {w.text(op.parity)}"
    w.line(
        f"if (!pg::wait_barrier({arguments}, status)) return;"
        if op.stoppable
        else f"pg::wait_barrier({arguments});"
    )


@prints(hardware.AwaitAtExit)
def _await_at_exit(w: Writer, op: hardware.AwaitAtExit) -> None:
    arguments = f"{w.text(op.barriers.base)}, {w.text(op.started)}"
    w.line(f"pg::AwaitAtExit<{op.count}> {w.names.fresh('copies_under_way')}{{{arguments}}};")


def _pin(w: Writer, registers: Sequence[Value]) -> None:
    for value in registers:
        w.each(value.shape, f"pg::pin({w.text(value)});")


@prints(hardware.WgmmaFence)
def _wgmma_fence(w: Writer, op: hardware.WgmmaFence) -> None:
    _pin(w, op.registers)
    _plain(w, "wgmma.fence.sync.aligned")


@prints(hardware.WgmmaWait)
def _wgmma_wait(w: Writer, op: hardware.WgmmaWait) -> None:
    _plain(w, f"wgmma.wait_group.sync.aligned {op.pending}")
    _pin(w, op.registers)
    for value in op.registers:
        if isinstance(value, Variable) and value.dtype is u32:
            w.each(value.shape, f"pg::keep_until_here(&{w.text(value)});", 4)


def _descriptor(w: Writer, matrix: hardware.SharedMatrix) -> str:
    layout = (
        matrix.further_bytes // 16
        | matrix.leading_bytes // 16 << 16
        | matrix.stride_bytes // 16 << 32
        | _SWIZZLE_MODES[matrix.swizzle_bytes] << 62
    )
    return (
        f"pg::describe({w.text(matrix.start.view.base)}, {w.text(matrix.start.indices[0])}, {layout:#x}ull)"
    )


@prints(hardware.Wgmma)
def _wgmma(w: Writer, op: hardware.Wgmma) -> None:
    instruction, count = op.instruction, op.instruction.columns // 2
    if isinstance(op.a, Value):
        a_type, a_operand, a_inputs, transposes = (
            "const u32*",
            operand_list(count, 4),
            _bound("r", "a", 4),
            [],
        )
        a = f"&{w.text(op.a, str(op.a_first))}"
    else:
        a_type, a_operand, a_inputs, transposes = "u64", f"%{count}", ['"l"(a)'], [op.a.transposed]
        a = _descriptor(w, op.a)
    operands = f"{operand_list(0, count)}, {a_operand}, %{count + len(a_inputs)}"
    total, flags = instruction.accumulator, [str(int(op.accumulate))]
    if total.is_float:
        # Neither operand is negated.
        flags += ["1", "1"]
    if instruction.transposes:
        flags += [str(int(flag)) for flag in (*transposes, op.b.transposed)]
    form = "_".join([*dict.fromkeys(instruction.operand_types), "".join(flags)])
    function = _instruction(
        w,
        f"wgmma_{instruction.shape}_{form}{'_from_registers' if isinstance(op.a, Value) else ''}",
        f"{total}* d, {a_type} a, u64 b",
        f"{instruction.ptx} {operands}, {', '.join(flags)};",
        _bound(("+" if op.accumulate else "=") + _CONSTRAINTS[total], "d", count),
        [*a_inputs, '"l"(b)'],
    )
    w.line(f"{function}(&{w.text(op.accumulator, str(op.first))}, {a}, {_descriptor(w, op.b)});")


@prints(hardware.WarpSpecialise)
def _warp_specialise(w: Writer, op: hardware.WarpSpecialise) -> None:
    w.line("// The last threads only start the copies, and so can run ahead of those that compute.")
    with w.braces(f"if (pg::warp_leader() >= {op.consumer_threads})", "} else {"):
        w.region(op.producer)
    with w.braces(""):
        w.region(op.consumer)


@prints(hardware.SetRegisters)
def _set_registers(w: Writer, op: hardware.SetRegisters) -> None:
    w.line(f'asm volatile("setmaxnreg.{"inc" if op.grows else "dec"}.sync.aligned.u32 {op.count};");')
