"""Kernels that keep one unit of the chip as busy as it can be, to measure its ceiling."""

from __future__ import annotations

from dataclasses import dataclass

from playground.ir.targets import Feature, Target

from .instructions import operand_list

BLOCK_THREADS = 256

_WARPS = BLOCK_THREADS // 32
_CHAINS = 8
# For each unit: the accumulator's C++ type and constraint, and PTX's types for it and the two operands.
_TENSOR_TYPES = {
    "tensor f16": ("float", "f", "f32.f16.f16"),
    "tensor tf32": ("float", "f", "f32.tf32.tf32"),
    "tensor fp8": ("float", "f", "f32.e4m3.e4m3"),
    "tensor i8": ("int", "r", "s32.s8.s8"),
}
# The depth of 32 bytes of operands.
_DEPTHS = {"tensor f16": 16, "tensor tf32": 8, "tensor fp8": 32, "tensor i8": 32}
# Bits that vary, since a chip runs faster on zeros, and that are small numbers in each of the types.
_FRAME = """
__device__ unsigned noise(unsigned i) { return (i + 1) * 2654435761u & 0x8fff8fffu | 0x30003000u; }

extern "C" __global__ void __launch_bounds__(%d) peak(float* out, int iterations) {
  %s sums[%d];
#pragma unroll
  for (int i = 0; i < sizeof(sums) / sizeof(*sums); ++i) sums[i] = i;
  %s
  float total = 0;
#pragma unroll
  for (int i = 0; i < sizeof(sums) / sizeof(*sums); ++i) total += sums[i];
  if (total == 0.12345f) *out = total;
}
"""

# It waits for memory once in each direction, as the smallest useful kernel does.
SMALLEST = 'extern "C" __global__ void peak(float* out, int iterations) { out[0] = out[1024] + iterations; }'


@dataclass(frozen=True)
class Peak:
    """The source of `peak(out, iterations)`, and the operations that one block does in one iteration."""

    source: str
    operations: int


def peak_of(unit: str, target: Target) -> Peak:
    if unit == "tensor fp8" and not target.has(Feature.FP8_MMA):
        # There the operands are converted to f16.
        unit = "tensor f16"
    if unit not in _TENSOR_TYPES or (unit == "tensor tf32" and not target.has(Feature.AMPERE_MMA)):
        return _multiply_adds("double" if unit == "f64" else "float")
    return _wgmma_peak(unit) if target.has(Feature.WGMMA) else _mma_sync_peak(unit, target)


def _multiply_adds(number: str) -> Peak:
    repeats = 32
    body = f"""{number} a = 1 / ({number})(threadIdx.x + 2), b = blockIdx.x;
  for (int iteration = 0; iteration < iterations; ++iteration)
#pragma unroll
    for (int i = 0; i < {repeats * _CHAINS}; ++i) sums[i % {_CHAINS}] = sums[i % {_CHAINS}] * a + b;"""
    return Peak(_FRAME % (BLOCK_THREADS, number, _CHAINS, body), 2 * repeats * _CHAINS * BLOCK_THREADS)


def _mma_sync_peak(unit: str, target: Target) -> Peak:
    number, constraint, types = _TENSOR_TYPES[unit]
    # Turing's instructions are half as deep, and for integers also half as tall.
    is_turing = not target.has(Feature.AMPERE_MMA)
    rows, depth = 8 if is_turing and unit == "tensor i8" else 16, _DEPTHS[unit] // (1 + is_turing)
    b = 1 if is_turing else 2
    a, d = b * rows // 8, rows // 4
    outputs = ", ".join(f'"+{constraint}"(sums[{d} * i + {j}])' for j in range(d))
    inputs = ", ".join(f'"r"(noise(8 * threadIdx.x + {j}))' for j in range(a + b))
    operands = ", ".join([operand_list(0, d), operand_list(d, a), operand_list(d + a, b), operand_list(0, d)])
    body = f"""for (int iteration = 0; iteration < iterations; ++iteration)
#pragma unroll
    for (int i = 0; i < {_CHAINS}; ++i)
      asm volatile("mma.sync.aligned.m{rows}n8k{depth}.row.col.{types}.{types[:3]} {operands};"
                   : {outputs} : {inputs});"""
    return Peak(_FRAME % (BLOCK_THREADS, number, d * _CHAINS, body), 2 * rows * 8 * depth * _CHAINS * _WARPS)


def _wgmma_peak(unit: str) -> Peak:
    number, constraint, types = _TENSOR_TYPES[unit]
    # The flags: accumulate; for floats, do not negate; for 16 bits, do not transpose.
    flags = {"tensor f16": "1, 1, 1, 0, 0", "tensor i8": "1"}.get(unit, "1, 1, 1")
    outputs = ", ".join(f'"+{constraint}"(sums[{j}])' for j in range(128))
    pin = f'asm volatile("" : {outputs} :: "memory");'
    body = f"""__shared__ __align__(128) unsigned tiles[(64 + 256) * 8];
  for (int i = threadIdx.x; i < (64 + 256) * 8; i += blockDim.x) tiles[i] = noise(i);
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  // Unswizzled: the two halves of the depth are 128 bytes apart, and each 8 rows 256.
  unsigned long long a = __cvta_generic_to_shared(tiles) / 16 | 8ull << 16 | 16ull << 32, b = a + 64 * 2;
  {pin}
  for (int iteration = 0; iteration < iterations; ++iteration) {{
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int i = 0; i < {_CHAINS}; ++i)
      asm volatile("wgmma.mma_async.sync.aligned.m64n256k{_DEPTHS[unit]}.{types} "
                   "{operand_list(0, 128)}, %128, %129, {flags};" : {outputs} : "l"(a), "l"(b));
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::: "memory");
  }}
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  {pin}"""
    operations = 2 * 64 * 256 * _DEPTHS[unit] * _CHAINS * _WARPS // 4
    return Peak(_FRAME % (BLOCK_THREADS, number, 128, body), operations)
