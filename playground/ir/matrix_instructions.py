"""The tensor cores' instructions: one table, which lowering and the C++ printer read.

Each computes D = A @ B + D, where A is m x k and B is k x n. A warp holds 16 rows of D. Writing m0, m1, ...
for the bits of a row's number, and likewise for n and k, its elements lie like this for 16-bit operands:

                    registers    lanes
    accumulator     n0 m3        n1 n2 m0 m1 m2
    left operand    k0 m3 k3     k1 k2 m0 m1 m2
    right operand   k0 k3        k1 k2 n0 n1 n2

mma.sync and wgmma agree on these fragments. The accumulator's bits are the left operand's, so one matmul
can feed the next from registers. The simulator has its own copy of all this, from the PTX manual.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

from .layout import Bit, log2
from .targets import Feature, Target
from .types import DType, bf16, f8e4m3, f8e5m2, f16, f32, f64, i8, i32, u8, u32

Family = Literal["mma.sync", "wgmma"]

# The shape of one warp's smallest accumulator.
FRAGMENT_ROWS, FRAGMENT_COLUMNS = 16, 8
# With 8-bit floats the tensor cores keep only 14 bits of a sum. So they are given at most this many terms,
# starting from zero, and the thread adds their sum to its own in f32.
FP8_SUM_TERMS = 128
_PTX_OPERANDS = {
    f16: "f16",
    bf16: "bf16",
    f32: "tf32",
    f64: "f64",
    f8e4m3: "e4m3",
    f8e5m2: "e5m2",
    i8: "s8",
    u8: "u8",
}
_PTX_ACCUMULATORS = {f32: "f32", f64: "f64", i32: "s32"}


@dataclass(frozen=True)
class MatrixInstruction:
    family: Family
    # m, n and k. A wgmma may also have fewer columns: any multiple of 8.
    rows: int
    columns: int
    depth: int
    # An f32 operand has been rounded to tf32.
    a: DType
    b: DType
    accumulator: DType
    feature: Feature

    @property
    def shape(self) -> str:
        return f"m{self.rows}n{self.columns}k{self.depth}"

    @property
    def operand_types(self) -> tuple[str, str]:
        return ptx_type(self.a), ptx_type(self.b)

    @property
    def transposes(self) -> bool:
        """Whether wgmma can read an operand from shared memory in which k is not contiguous."""
        return self.a.is_half

    @property
    def deepest_sum(self) -> int | None:
        """How many terms the tensor cores may add up, if they cannot be left to add them all."""
        return FP8_SUM_TERMS if self.a.is_fp8 else None

    @property
    def ptx(self) -> str:
        total, (a, b) = _PTX_ACCUMULATORS[self.accumulator], self.operand_types
        if self.family == "wgmma":
            return f"wgmma.mma_async.sync.aligned.{self.shape}.{total}.{a}.{b}"
        return f"mma.sync.aligned.{self.shape}.row.col.{total}.{a}.{b}.{total}"

    def __str__(self) -> str:
        return self.ptx


# The operands that go together, their accumulator, and what mma.sync needs for them. All are 32 bytes deep.
_OPERANDS = (
    (f16, f16, f32, Feature.AMPERE_MMA),
    (bf16, bf16, f32, Feature.AMPERE_MMA),
    (f32, f32, f32, Feature.AMPERE_MMA),
    *((a, b, i32, Feature.AMPERE_MMA) for a, b in product((i8, u8), repeat=2)),
    *((a, b, f32, Feature.FP8_MMA) for a, b in product((f8e4m3, f8e5m2), repeat=2)),
)
# Of two rows for the same operands, the faster comes first.
INSTRUCTIONS = (
    *(
        # A partial sum of 8-bit floats must fit in a thread's registers beside the whole accumulator.
        MatrixInstruction("wgmma", 64, 128 if a.is_fp8 else 256, 32 // a.itemsize, a, b, total, Feature.WGMMA)
        for a, b, total, _ in _OPERANDS
    ),
    *(
        MatrixInstruction("mma.sync", 16, 8, 32 // a.itemsize, a, b, total, feature)
        for a, b, total, feature in _OPERANDS
    ),
    MatrixInstruction("mma.sync", 16, 8, 8, f16, f16, f32, Feature.TURING_MMA),
    MatrixInstruction("mma.sync", 16, 8, 4, f64, f64, f64, Feature.F64_MMA),
)


def find_instruction(
    family: Family, a: DType, b: DType, target: Target | None = None
) -> MatrixInstruction | None:
    """The fastest for these operands on the target. Without a target, on any chip."""
    fitting = (each for each in INSTRUCTIONS if (each.family, each.a, each.b) == (family, a, b))
    return next((each for each in fitting if target is None or target.has(each.feature)), None)


def ptx_type(operand: DType) -> str:
    return _PTX_OPERANDS[operand]


def fragment_depth(dtype: DType) -> int:
    """The length along k of an operand's fragment, which is 32 bytes. sm_75 takes it in two halves."""
    return 32 // dtype.itemsize


def word_of(dtype: DType) -> DType:
    """What an instruction takes an operand's registers as. A 32-bit word holds neighbours along k."""
    return f64 if dtype is f64 else u32


class FragmentBits(NamedTuple):
    """The bits of a matrix that the register's number and the lane's stand for, lowest first."""

    registers: tuple[Bit, ...]
    lanes: tuple[Bit, ...]


def accumulator_fragment(m: Sequence[Bit], n: Sequence[Bit]) -> FragmentBits:
    return FragmentBits((n[0], m[3]), (n[1], n[2], *m[:3]))


def operand_fragment(dtype: DType, own: Sequence[Bit], k: Sequence[Bit], left: bool) -> FragmentBits:
    """`own` are the bits of m for a left operand, and of n for a right one."""
    word = log2(word_of(dtype).itemsize // dtype.itemsize)
    last = k[word + 2 : log2(fragment_depth(dtype))]
    registers = (*k[:word], own[3], *last) if left else (*k[:word], *last)
    return FragmentBits(registers, (*k[word : word + 2], *own[:3]))
