"""Prints a final program as one CUDA C++ file that needs no header."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cache
from importlib import resources

from playground.analysis.shared_memory import spilled_words
from playground.diagnostics import Source, Span
from playground.ir import hardware, ops, reports
from playground.ir.program import Program
from playground.ir.types import UNSIGNED, Buffer, Dim3
from playground.ir.values import Value

from . import accesses, control, cooperation, instructions
from .names import identifier
from .user_code import files_of, print_unit
from .writer import Writer

# These modules are imported for their handlers.
_HANDLER_MODULES = (accesses, control, cooperation, instructions)
# A block of this size can be launched however many registers each thread has.
_THREADS_THAT_ALWAYS_FIT = 256


@dataclass(frozen=True)
class CudaSource:
    text: str
    # The kernel alone, without the prelude and the #line directives.
    kernel: str
    entry: str
    # Where each line of `kernel` came from.
    spans: tuple[Span | None, ...]
    # The user's own C++, by its name in the #line directives.
    user_files: dict[str, Source] = field(default_factory=dict)
    # The module's own variables, by the arrays that a launch must fill them from.
    symbols: dict[Buffer, str] = field(default_factory=dict)


@cache
def _prelude(name: str) -> str:
    return resources.files(__package__).joinpath("prelude", f"{name}.cuh").read_text(encoding="utf-8")


def print_cuda(program: Program, block: Dim3 | None) -> CudaSource:
    """Knowing the `block` lets NVRTC drop the checks on indices that come from threadIdx."""
    assert program.is_final
    w = Writer(program)
    symbols, definitions = _constant_memory(w)
    parameters = [_parameter(w, value, symbols) for value in program.inputs]
    parameters += [
        f"const __grid_constant__ pg::TensorMap {w.tensor_map(tensor)}" for tensor in program.tensor_maps
    ]
    _declare_arrays(w)
    w.region(program.body)
    block = block and program.launched_block(block)
    entry = f"{identifier(program.name)}_kernel"
    # setmaxnreg needs a known number of registers at the start, which asking for one block per SM gives.
    alone = ", 1" if program.has(hardware.SetRegisters) else ""
    # Told nothing, ptxas saves registers by loading the parts of a split one at a time.
    if (program.resident > 1 or (program.scheduler and program.scheduler.workspace)) and not alone:
        alone = f", {program.resident}"
    bounds = f"__launch_bounds__({math.prod(block)}{alone}) " if block else ""
    if program.is_cpp and program.launch_bounds:
        bounds = f"__launch_bounds__({', '.join(map(str, program.launch_bounds))}) "
    elif program.is_cpp and block and math.prod(block) <= _THREADS_THAT_ALWAYS_FIT:
        # Bounds would change how ptxas spends registers, and so the speed that the kernel's author knows.
        bounds = ""
    if program.uses_its_cluster:
        bounds += f"__cluster_dims__({program.cluster}, 1, 1) "
    head = [
        f'extern "C" __global__ void {bounds}{entry}(',
        *(f"    {parameter}," for parameter in parameters),
        "    pg::Status* status) {",
        *(f"  {line}" for line in _opening(w, block)),
    ]
    lines: list[tuple[Span | None, str]] = [(program.span, line) for line in head]
    lines += [*w.lines, (program.span, "}")]
    uses_hardware = bool(w.functions) or program.has(hardware.CopyAsync, hardware.InitBarrier)
    uses_groups = program.has(ops.Collective, ops.GridBarrier)
    needed = {
        "numbers": True,
        "fp8": any(
            isinstance(op, ops.Elementwise) and (op.result.dtype.is_fp8 or op.operands[0].dtype.is_fp8)
            for op in program.all_ops
        ),
        "status": program.has(reports.FinalOp, ops.EnterPiece) or uses_hardware or uses_groups,
        "vectors": program.has(hardware.Pack)
        or any(isinstance(op, ops.MemoryOp) and op.access.vector > 1 for op in program.all_ops),
        "hints": any(isinstance(op, ops.MemoryOp) and op.access.cache for op in program.all_ops),
        "atomics": program.has(ops.Atomic),
        "hardware": uses_hardware,
        "groups": uses_groups,
    }
    prelude = "\n".join(_prelude(name) for name, is_needed in needed.items() if is_needed)
    if (spilled := spilled_words(program)) is not None:
        prelude = f"#define PG_FIRST_DYNAMIC_WORD {program.dynamic_offset(spilled) // 8}\n{prelude}"
    if w.functions:
        prelude += "\n\n".join(["\nnamespace pg {", *w.functions.values(), "}  // namespace pg\n"])
    kernel = "".join(f"{text}\n" for _, text in lines)
    text = f"{prelude}\n{definitions}{_with_line_directives(lines, len(parameters) + 2)}"
    spans = tuple(span for span, line in lines for _ in line.split("\n"))
    user_files = {
        name: source for unit, file in w.units.items() for name, source in files_of(unit, file).items()
    }
    return CudaSource(_user_code(w) + text, kernel, entry, spans, user_files, symbols)


def _user_code(w: Writer) -> str:
    """The user's own C++. It comes first in the file, so that it sees none of our names."""
    calls = [op for op in w.program.all_ops if isinstance(op, ops.CallCpp)]
    dtypes = {
        value.dtype for op in calls for value in (op.result, *op.operands, *op.arrays) if value is not None
    }
    units = [print_unit(unit, file, dtypes, enclosed=True) for unit, file in w.units.items()]
    return "".join([*units, '#line 1 "kernel.cu"\n']) if units else ""


def _constant_memory(w: Writer) -> tuple[dict[Buffer, str], str]:
    """The symbol of each `__constant__` variable, and their definitions."""
    symbols: dict[Buffer, str] = {}
    definitions = ""
    for view in w.program.arrays.values():
        buffer = view.buffers[0]
        if buffer.variable and buffer.variable.kind == "constant":
            symbol = symbols[buffer] = f"pg_constant_{len(symbols)}"
            definitions += f"__constant__ __align__(16) {view.dtype} {symbol}[{view.shape[0].constant}];\n"
            w.line(f"{w.declaration(view.base)} = {symbol};")
    return symbols, definitions


def _parameter(w: Writer, value: Value, symbols: dict[Buffer, str]) -> str:
    if not symbols.keys().isdisjoint(value.type.points_to):
        return f"const void* /* {w.text(value)} is read from constant memory */"
    declaration = w.declaration(value)
    # Other threads may write a Mut between two barriers, which __restrict__ would deny.
    if value.type.points_to and w.program.role(value.type.points_to[0]) != "Mut":
        return declaration.replace("* ", "* __restrict__ ")
    return declaration


def _declare_arrays(w: Writer) -> None:
    if any(
        buffer.shape is None or buffer.scratch_offset is not None for buffer in w.program.declared_buffers
    ):
        alignment = max(buffer.scratch_alignment for buffer in w.program.declared_buffers)
        w.line(f"extern __shared__ __align__({alignment}) u8 dynamic_shared[];")
    for address, buffer in zip(w.program.declared, w.program.declared_buffers, strict=True):
        name, dtype = w.text(address), buffer.dtype
        if buffer.shape is None or buffer.scratch_offset is not None:
            offset = f" + {start}" if (start := w.program.dynamic_offset(buffer)) else ""
            w.line(f"{dtype}* {name} = reinterpret_cast<{dtype}*>(dynamic_shared{offset});")
        elif buffer.space == "shared":
            w.line(f"__shared__ __align__(16) {dtype} {name}[{math.prod(buffer.shape)}];")
        elif buffer.contents is not None:
            # As bits, since not every float can be written as a constant expression.
            word, bits = UNSIGNED[dtype.itemsize], w.names.fresh(f"{buffer.name}_bits")
            numbers = ", ".join(map(hex, buffer.contents.view(word.numpy).ravel().tolist()))
            w.line(f"static const {word} {bits}[] = {{{numbers}}};")
            w.line(f"{dtype}* {name} = ({dtype}*){bits};")
        else:
            w.line(f"{dtype} {name}[{math.prod(buffer.shape)}];")


def _opening(w: Writer, block: Dim3 | None) -> list[str]:
    lines = []
    for axis, extent in zip("x" if w.program.track == "tile" else "xyz", block or (), strict=False):
        lines.append(
            f"__builtin_assume(blockDim.{axis} == {extent}); __builtin_assume(threadIdx.{axis} < {extent});"
        )
    if w.program.cooperative:
        lines.append("pg::Grid whole_grid{status};")
    details = [op.details for op in w.program.all_ops if isinstance(op, reports.RecordFault)]
    if details or w.program.has(reports.StopRequested, ops.EnterPiece):
        word = "u64" if any(value.dtype.bits == 64 for values in details for value in values) else "u32"
        lines.append(f"pg::Watch<{word}, {max([1, *map(len, details)])}> watch{{status}};")
    return lines


def _with_line_directives(lines: list[tuple[Span | None, str]], head_lines: int) -> str:
    """Files are named by order of appearance, so that running a cell again hits the cache."""
    files: dict[Source, str] = {}
    out = []
    for position, (span, text) in enumerate(lines):
        if span is not None and not 0 < position < head_lines:
            name = files.setdefault(span.source, f"cell_{len(files) + 1}" if files else "cell")
            out.append(f'#line {span.line} "{name}"')
        out.append(text)
    return "\n".join(out) + "\n"
