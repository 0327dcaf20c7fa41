// Conversions of 8-bit floats. Chips before sm_89 have no instructions for them, and compute the same bits.

namespace pg {

// Every 8-bit float is also an f16.
template <class From> PG_FUNCTION f16 from_fp8(From x) {
  if constexpr (same<From, f8e5m2>) {
    return {u16(x.bits << 8)};
  } else {
    u32 pair;
#if __CUDA_ARCH__ >= 890
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(u16(x.bits)));
#else
    // With its fields in an f16's places, the number is 256 times too small.
    u32 magnitude = x.bits & 0x7F, moved = magnitude == 0x7F ? 0x7FFF : (x.bits & 0x80) << 8 | magnitude << 7;
    asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(pair) : "r"(moved), "r"(0x5C00));
#endif
    return {u16(pair)};
  }
}

// Rounds to nearest, ties to even. What is too large, infinity included, gives the largest finite number.
template <class To> PG_FUNCTION To to_fp8(f32 x) {
  constexpr bool is_e4m3 = same<To, f8e4m3>;
#if __CUDA_ARCH__ >= 890
  u16 pair;
  if constexpr (is_e4m3) asm("cvt.rn.satfinite.e4m3x2.f32 %0, 0f00000000, %1;" : "=h"(pair) : "f"(x));
  else asm("cvt.rn.satfinite.e5m2x2.f32 %0, 0f00000000, %1;" : "=h"(pair) : "f"(x));
  return {u8(pair)};
#else
  constexpr u32 fraction = is_e4m3 ? 3 : 2, bias = is_e4m3 ? 7 : 15, dropped = 23 - fraction;
  f32 magnitude = ::fminf(::fabsf(x), is_e4m3 ? 448.0f : 57344.0f);
  u32 wide = bits(magnitude), narrow;
  if (wide < (128 - bias) << 23) {
    // The last place of this addend is worth the smallest subnormal number, so the addition does the rounding.
    constexpr u32 addend = (128 - bias + dropped) << 23;
    narrow = bits(__fadd_rn(magnitude, bitcast<f32>(addend))) - addend;
  } else {
    narrow = ((wide + (1 << (dropped - 1)) - 1 + (wide >> dropped & 1)) >> dropped) - ((127 - bias) << fraction);
  }
  return {u8(x != x ? 0x7F : bits(x) >> 24 & 0x80 | narrow)};
#endif
}

}  // namespace pg
