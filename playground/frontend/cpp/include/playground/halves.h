// What cuda_fp16.h and cuda_bf16.h have in common. T is a 16-bit float, which to clang is a built-in type, and T2 is a pair.
#pragma once

#define __PG_HALF_CONVERSIONS(T, name, mode) \
  __PG_INTRINSIC T __float2##name##_##mode(float), __short2##name##_##mode(short), __ushort2##name##_##mode(unsigned short), \
      __int2##name##_##mode(int), __uint2##name##_##mode(unsigned), __ll2##name##_##mode(long long), \
      __ull2##name##_##mode(unsigned long long); \
  __PG_INTRINSIC short __##name##2short_##mode(T); \
  __PG_INTRINSIC unsigned short __##name##2ushort_##mode(T); \
  __PG_INTRINSIC int __##name##2int_##mode(T); \
  __PG_INTRINSIC unsigned __##name##2uint_##mode(T); \
  __PG_INTRINSIC long long __##name##2ll_##mode(T); \
  __PG_INTRINSIC unsigned long long __##name##2ull_##mode(T);

#define __PG_HALF_MATH(T, T2, name) \
  __PG_INTRINSIC T h##name(T); \
  __PG_INLINE T2 h2##name(T2 a) { return {h##name(a.x), h##name(a.y)}; }

#define __PG_ON_PAIRS(T2, paired, single) __PG_INLINE T2 paired(T2 a, T2 b) { return {single(a.x, b.x), single(a.y, b.y)}; }

#define __PG_HALF_OPERATOR(T, T2, name, symbol) \
  __PG_INTRINSIC T __h##name(T, T); \
  __PG_ON_PAIRS(T2, operator symbol, __h##name) \
  __PG_INLINE T2& operator symbol##=(T2& a, T2 b) { a = a symbol b; return a; }

#define __PG_HALF_ARITHMETIC(T, T2, name, symbol) \
  __PG_HALF_OPERATOR(T, T2, name, symbol) \
  __PG_INLINE T __h##name##_rn(T a, T b) { return __f##name##_rn(a, b); } \
  __PG_INLINE T __h##name##_sat(T a, T b) { return __saturatef(a symbol b); } \
  __PG_ON_PAIRS(T2, __h##name##2, __h##name) \
  __PG_ON_PAIRS(T2, __h##name##2_rn, __h##name##_rn) \
  __PG_ON_PAIRS(T2, __h##name##2_sat, __h##name##_sat)

#define __PG_HALF_TEST(T, T2, name, holds) \
  __PG_INLINE bool __h##name(T a, T b) { return holds; } \
  __PG_INLINE bool __hb##name##2(T2 a, T2 b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); } \
  __PG_INLINE T2 __h##name##2(T2 a, T2 b) { return {T(__h##name(a.x, b.x)), T(__h##name(a.y, b.y))}; } \
  __PG_INLINE unsigned __h##name##2_mask(T2 a, T2 b) { return __h##name(a.x, b.x) * 0xFFFFu | __h##name(a.y, b.y) * 0xFFFF0000u; }

// The form that ends in u is also true if an operand is NaN.
#define __PG_HALF_ORDER(T, T2, name, symbol, opposite) \
  __PG_HALF_TEST(T, T2, name, a symbol b) \
  __PG_HALF_TEST(T, T2, name##u, !(a opposite b)) \
  __PG_INLINE bool operator symbol(T2 a, T2 b) { return __hb##name##2(a, b); }

#define __PG_HALF_EXTREME(T, T2, name) \
  __PG_INTRINSIC T __h##name(T, T); \
  __PG_INLINE T __h##name##_nan(T a, T b) { return a != a || b != b ? T(NAN) : __h##name(a, b); } \
  __PG_ON_PAIRS(T2, __h##name##2, __h##name) \
  __PG_ON_PAIRS(T2, __h##name##2_nan, __h##name##_nan)

#define __PG_HALF_FMA(T2, suffix) \
  __PG_INLINE T2 __hfma2##suffix(T2 a, T2 b, T2 c) { return {__hfma##suffix(a.x, b.x, c.x), __hfma##suffix(a.y, b.y, c.y)}; }

// A pair crosses to another lane as one word.
#define __PG_PAIR_SHUFFLE(T, T2, function) \
  __PG_INLINE T2 function(unsigned mask, T2 a, int lane, int width = 32) { \
    unsigned word = __pg_bitcast<ushort>(a.x) | unsigned(__pg_bitcast<ushort>(a.y)) << 16; \
    word = function(mask, word, lane, width); \
    return {__pg_bitcast<T>(ushort(word)), __pg_bitcast<T>(ushort(word >> 16))}; \
  }

#define __PG_HALVES(T, T2, name) \
  struct alignas(4) T2 { \
    T x, y; \
    T2() = default; \
    __PG_INLINE constexpr T2(T x, T y) : x(x), y(y) {} \
  }; \
  __PG_HALF_CONVERSIONS(T, name, rn) __PG_HALF_CONVERSIONS(T, name, rz) \
  __PG_HALF_CONVERSIONS(T, name, ru) __PG_HALF_CONVERSIONS(T, name, rd) \
  __PG_INTRINSIC T __float2##name(float), __double2##name(double); \
  __PG_INTRINSIC float __##name##2float(T); \
  __PG_INTRINSIC signed char __##name##2char_rz(T); \
  __PG_INTRINSIC unsigned char __##name##2uchar_rz(T); \
  __PG_INTRINSIC T __short_as_##name(short), __ushort_as_##name(unsigned short); \
  __PG_INTRINSIC short __##name##_as_short(T); \
  __PG_INTRINSIC unsigned short __##name##_as_ushort(T); \
  __PG_INLINE T2 make_##name##2(T x, T y) { return {x, y}; } \
  __PG_INLINE T2 __halves2##name##2(T x, T y) { return {x, y}; } \
  __PG_INLINE T2 __##name##2##name##2(T x) { return {x, x}; } \
  __PG_INLINE T2 __float2##name##2_rn(float x) { return {T(x), T(x)}; } \
  __PG_INLINE T2 __floats2##name##2_rn(float x, float y) { return {T(x), T(y)}; } \
  __PG_INLINE T2 __float22##name##2_rn(float2 a) { return {T(a.x), T(a.y)}; } \
  __PG_INLINE float2 __##name##22float2(T2 a) { return {a.x, a.y}; } \
  __PG_INLINE float __low2float(T2 a) { return a.x; } \
  __PG_INLINE float __high2float(T2 a) { return a.y; } \
  __PG_INLINE T __low2##name(T2 a) { return a.x; } \
  __PG_INLINE T __high2##name(T2 a) { return a.y; } \
  __PG_INLINE T2 __low2##name##2(T2 a) { return {a.x, a.x}; } \
  __PG_INLINE T2 __high2##name##2(T2 a) { return {a.y, a.y}; } \
  __PG_INLINE T2 __lows2##name##2(T2 a, T2 b) { return {a.x, b.x}; } \
  __PG_INLINE T2 __highs2##name##2(T2 a, T2 b) { return {a.y, b.y}; } \
  __PG_INLINE T2 __lowhigh2highlow(T2 a) { return {a.y, a.x}; } \
  __PG_HALF_ARITHMETIC(T, T2, add, +) __PG_HALF_ARITHMETIC(T, T2, sub, -) __PG_HALF_ARITHMETIC(T, T2, mul, *) \
  __PG_HALF_OPERATOR(T, T2, div, /) __PG_ON_PAIRS(T2, __h2div, __hdiv) \
  __PG_INTRINSIC T __hneg(T), __habs(T), __hfma(T, T, T); \
  __PG_INLINE T2 __hneg2(T2 a) { return {__hneg(a.x), __hneg(a.y)}; } \
  __PG_INLINE T2 __habs2(T2 a) { return {__habs(a.x), __habs(a.y)}; } \
  __PG_INLINE T2 operator-(T2 a) { return __hneg2(a); } \
  __PG_INLINE T2 operator+(T2 a) { return a; } \
  __PG_HALF_EXTREME(T, T2, min) __PG_HALF_EXTREME(T, T2, max) \
  __PG_INLINE T __hfma_sat(T a, T b, T c) { return __saturatef(__hfma(a, b, c)); } \
  __PG_INLINE T __hfma_relu(T a, T b, T c) { return __hmax_nan(__hfma(a, b, c), T(0)); } \
  __PG_HALF_FMA(T2, ) __PG_HALF_FMA(T2, _sat) __PG_HALF_FMA(T2, _relu) \
  __PG_HALF_TEST(T, T2, eq, a == b) __PG_HALF_TEST(T, T2, equ, !(a < b || a > b)) \
  __PG_HALF_TEST(T, T2, ne, a < b || a > b) __PG_HALF_TEST(T, T2, neu, a != b) \
  __PG_INLINE bool operator==(T2 a, T2 b) { return __hbeq2(a, b); } \
  __PG_INLINE bool operator!=(T2 a, T2 b) { return __hbneu2(a, b); } \
  __PG_HALF_ORDER(T, T2, lt, <, >=) __PG_HALF_ORDER(T, T2, le, <=, >) \
  __PG_HALF_ORDER(T, T2, gt, >, <=) __PG_HALF_ORDER(T, T2, ge, >=, <) \
  __PG_INLINE bool __hisnan(T a) { return a != a; } \
  __PG_INLINE T2 __hisnan2(T2 a) { return __hneu2(a, a); } \
  __PG_INLINE int __hisinf(T a) { return !isinf(float(a)) ? 0 : a < 0 ? -1 : 1; } \
  __PG_HALF_MATH(T, T2, sqrt) __PG_HALF_MATH(T, T2, rsqrt) __PG_HALF_MATH(T, T2, rcp) \
  __PG_HALF_MATH(T, T2, exp) __PG_HALF_MATH(T, T2, exp2) __PG_HALF_MATH(T, T2, exp10) \
  __PG_HALF_MATH(T, T2, log) __PG_HALF_MATH(T, T2, log2) __PG_HALF_MATH(T, T2, log10) \
  __PG_HALF_MATH(T, T2, sin) __PG_HALF_MATH(T, T2, cos) __PG_HALF_MATH(T, T2, tanh) \
  __PG_HALF_MATH(T, T2, floor) __PG_HALF_MATH(T, T2, ceil) __PG_HALF_MATH(T, T2, trunc) __PG_HALF_MATH(T, T2, rint) \
  __PG_SHUFFLES(T) \
  __PG_PAIR_SHUFFLE(T, T2, __shfl_sync) __PG_PAIR_SHUFFLE(T, T2, __shfl_xor_sync) \
  __PG_PAIR_SHUFFLE(T, T2, __shfl_up_sync) __PG_PAIR_SHUFFLE(T, T2, __shfl_down_sync) \
  __device__ T atomicAdd(T*, T); \
  __device__ inline T2 atomicAdd(T2* at, T2 a) { return {atomicAdd(&at->x, a.x), atomicAdd(&at->y, a.y)}; }
