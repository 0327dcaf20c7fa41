"""Inline PTX. Only a statement of one common instruction is read, and any other goes to NVRTC alone."""

from __future__ import annotations

import re

from playground.frontend.core import builtins
from playground.frontend.core.builder import Builder
from playground.ir import elementwise, ops
from playground.ir.types import DTYPES, DType, Type, i32, u64
from playground.ir.values import Value

from .. import nodes
from .table import Reader, dtype_of

_TYPES = {dtype.name.replace("i", "s"): dtype for dtype in DTYPES}
_REGISTERS = {"tid": "threadIdx", "ctaid": "blockIdx", "ntid": "blockDim", "nctaid": "gridDim"}
_SPECIALS = {
    "laneid": "lane",
    "warpid": "warp",
    "dynamic_smem_size": "dynamic_shared_bytes",
    **{f"{ptx}.{axis}": f"{name}.{axis}" for ptx, name in _REGISTERS.items() for axis in "xyz"},
}
_CLOCKS = {
    "clock": "cycles",
    "clock64": "cycles",
    "globaltimer": "nanoseconds",
    "globaltimer_lo": "nanoseconds",
}
# The instructions with no operands, and the built-ins that they are.
_ORDERING = {
    r"(bar|barrier)(\.cta)?\.sync(\.aligned)? 0": "syncthreads",
    r"membar\.cta|fence(\.sc|\.acq_rel)?\.cta": "threadfence_block",
    r"membar\.gl|fence(\.sc|\.acq_rel)?\.gpu": "threadfence",
    r"membar\.sys|fence(\.sc|\.acq_rel)?\.sys": "threadfence_system",
}
# Each instruction without its type, and its row of the elementwise table.
_ARITHMETIC = {
    **{name: name for name in ("add", "sub", "mul", "min", "max", "abs", "neg", "and", "or", "xor", "not")},
    **{name: name for name in ("popc", "clz", "brev")},
    **{f"{name}.rn": name for name in ("fma", "div", "sqrt")},
    **{f"{name}.rn": f"{name}_rn" for name in ("add", "mul")},
    **{f"{name}.approx": f"fast_{name}" for name in ("sin", "cos", "tanh", "div")},
    "mul.lo": "mul",
    "mul.hi": "mulhi",
    "ex2.approx": "exp2",
    "ex2.approx.ftz": "exp2_ftz",
    "lg2.approx": "fast_log2",
    "sqrt.approx": "sqrt",
    "rsqrt.approx": "rsqrt",
}


def asm(reader: Reader, node: nodes.Asm) -> None:
    b, text = reader.b, " ".join(node.template.replace("%%", "%").split()).strip("{}; ")
    if not text:
        return
    for pattern, name in _ORDERING.items():
        if re.fullmatch(pattern, text):
            builtins.TABLE[name].call(b, [], {})
            return
    lacking = reader.lacks(f"the inline PTX `{text.split()[0]}`")
    found = re.fullmatch(r"([\w.]+)\.([subf](?:32|64)) %0 ?, ?([^;]+)", text)
    places = [place for _, place in (*node.outputs, *node.inputs)]
    if not found or len(node.outputs) != 1 or not all(isinstance(p.type, nodes.Scalar) for p in places):
        raise lacking
    instruction, dtype = found[1], _TYPES[found[2].replace("b", "u")]
    if instruction not in ("mov", "cvt.rna.tf32", *_ARITHMETIC):
        raise lacking
    operands = [_operand(reader, word.strip(), places, dtype) for word in found[3].split(",")]
    known = [operand for operand in operands if operand is not None]
    if len(known) != len(operands) or not (result := _computed(b, instruction, dtype, known)):
        raise lacking
    wanted = dtype_of(places[0].type)
    if wanted.bits != result.dtype.bits:
        raise lacking
    reader.assign(places[0], result if wanted is result.dtype else b.bitcast(result, wanted))


def _operand(reader: Reader, word: str, places: list[nodes.Expression], dtype: DType) -> Value | None:
    b, name = reader.b, word.removeprefix("%")
    if re.fullmatch(r"-?(0|[1-9]\d{0,17}|0x[\da-fA-F]{1,16})", word):
        return b.cast(int(word, 0), dtype)
    if name in _SPECIALS:
        return b.cast(b.special(_SPECIALS[name], i32), dtype)
    if name in _CLOCKS:
        return b.cast(b.make(ops.Clock, Type(u64), _CLOCKS[name]), dtype)
    if re.fullmatch("lanemask_(eq|lt|le|ge|gt)", name):
        return b.cast(builtins.TABLE[name].call(b, [], {}), dtype)
    if not re.fullmatch(r"\d\d?", name) or int(name) >= len(places):
        return None
    value: Value = reader.value(places[int(name)])
    if value.dtype.bits != dtype.bits:
        return None
    return value if value.dtype is dtype else b.bitcast(value, dtype)


def _computed(b: Builder, instruction: str, dtype: DType, operands: list[Value]) -> Value | None:
    name = _ARITHMETIC.get(instruction, "cast")
    if len(operands) != elementwise.TABLE[name].arity:
        return None
    if name == "cast":
        return operands[0] if instruction == "mov" else b.round_to_tf32(operands[0], ties_away=True)
    return b.compute(name, Type(dtype), operands)
