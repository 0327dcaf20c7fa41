// CUDA's fast math, rounding modes, conversions, bit operations and cache hints.
#pragma once

__PG_INTRINSIC float __expf(float), __exp10f(float), __logf(float), __log2f(float), __log10f(float), __powf(float, float);
__PG_INTRINSIC float __sinf(float), __cosf(float), __tanf(float), __tanhf(float), __fdividef(float, float), __saturatef(float);
__PG_INLINE void __sincosf(float x, float* sine, float* cosine) { *sine = __sinf(x); *cosine = __cosf(x); }
__PG_INLINE float fdividef(float x, float y) { return x / y; }
__PG_INLINE float __frsqrt_rn(float x) { return 1 / sqrt(double(x)); }

// The suffix is the rounding: to nearest, towards zero, up or down.
#define __PG_ROUNDED(mode) \
  __PG_INTRINSIC float __fadd_##mode(float, float), __fsub_##mode(float, float), __fmul_##mode(float, float), \
      __fdiv_##mode(float, float), __frcp_##mode(float), __fsqrt_##mode(float), __fmaf_##mode(float, float, float), \
      __int2float_##mode(int), __uint2float_##mode(unsigned), __ll2float_##mode(long long), \
      __ull2float_##mode(unsigned long long), __double2float_##mode(double); \
  __PG_INTRINSIC double __dadd_##mode(double, double), __dsub_##mode(double, double), __dmul_##mode(double, double), \
      __ddiv_##mode(double, double), __drcp_##mode(double), __dsqrt_##mode(double), __fma_##mode(double, double, double), \
      __ll2double_##mode(long long), __ull2double_##mode(unsigned long long); \
  __PG_INTRINSIC int __float2int_##mode(float), __double2int_##mode(double); \
  __PG_INTRINSIC unsigned __float2uint_##mode(float), __double2uint_##mode(double); \
  __PG_INTRINSIC long long __float2ll_##mode(float), __double2ll_##mode(double); \
  __PG_INTRINSIC unsigned long long __float2ull_##mode(float), __double2ull_##mode(double);
__PG_ROUNDED(rn) __PG_ROUNDED(rz) __PG_ROUNDED(ru) __PG_ROUNDED(rd)
__PG_INTRINSIC double __int2double_rn(int), __uint2double_rn(unsigned);

__PG_INTRINSIC int __float_as_int(float);
__PG_INTRINSIC unsigned __float_as_uint(float);
__PG_INTRINSIC float __int_as_float(int), __uint_as_float(unsigned);
__PG_INTRINSIC long long __double_as_longlong(double);
__PG_INTRINSIC double __longlong_as_double(long long);
__PG_INLINE int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
__PG_INLINE int __double2loint(double x) { return __double_as_longlong(x); }
__PG_INLINE unsigned long __pg_joined(unsigned high, unsigned low) { return (unsigned long)high << 32 | low; }
__PG_INLINE double __hiloint2double(int high, int low) { return __longlong_as_double(__pg_joined(high, low)); }

__PG_INTRINSIC int __popc(unsigned), __popcll(unsigned long long), __clz(int), __clzll(long long), __ffs(int), __ffsll(long long);
__PG_INTRINSIC int __mulhi(int, int);
__PG_INTRINSIC unsigned __brev(unsigned), __umulhi(unsigned, unsigned);
__PG_INTRINSIC long long __mul64hi(long long, long long);
__PG_INTRINSIC unsigned long long __brevll(unsigned long long), __umul64hi(unsigned long long, unsigned long long);
__PG_INLINE unsigned __umul24(unsigned x, unsigned y) { return (x & 0xFFFFFF) * (y & 0xFFFFFF); }
__PG_INLINE int __mul24(int x, int y) { return unsigned(int(unsigned(x) << 8) >> 8) * unsigned(int(unsigned(y) << 8) >> 8); }
__PG_INLINE int __hadd(int x, int y) { return (long(x) + y) >> 1; }
__PG_INLINE int __rhadd(int x, int y) { return (long(x) + y + 1) >> 1; }
__PG_INLINE unsigned __uhadd(unsigned x, unsigned y) { return (long(x) + y) >> 1; }
__PG_INLINE unsigned __urhadd(unsigned x, unsigned y) { return (long(x) + y + 1) >> 1; }
__PG_INLINE unsigned __sad(int x, int y, unsigned z) { return unsigned(max(x, y)) - unsigned(min(x, y)) + z; }
__PG_INLINE unsigned __usad(unsigned x, unsigned y, unsigned z) { return max(x, y) - min(x, y) + z; }
__PG_INLINE unsigned __funnelshift_l(unsigned low, unsigned high, unsigned n) { return __pg_joined(high, low) << (n & 31) >> 32; }
__PG_INLINE unsigned __funnelshift_r(unsigned low, unsigned high, unsigned n) { return __pg_joined(high, low) >> (n & 31); }
__PG_INLINE unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned n) { return __pg_joined(high, low) << min(n, 32u) >> 32; }
__PG_INLINE unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned n) { return __pg_joined(high, low) >> min(n, 32u); }
__PG_INTRINSIC unsigned __byte_perm(unsigned, unsigned, unsigned), __dp4a(unsigned, unsigned, unsigned);
__PG_INTRINSIC int __dp4a(int, int, int);
__PG_INLINE int __dp4a(char4 a, char4 b, int c) { return unsigned(a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w) + c; }
__PG_INLINE unsigned __dp4a(uchar4 a, uchar4 b, unsigned c) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w + c; }

// A cache hint changes no result. It applies to the accesses between the two calls of __pg_cache.
__PG_INTRINSIC void __pg_cache(const char* hint);
#define __PG_HINTED_LOAD(hint) \
  template <class T> __PG_INLINE T __ld##hint(const T* at) { __pg_cache(#hint); T value = *at; __pg_cache(""); return value; }
#define __PG_HINTED_STORE(hint) \
  template <class T> __PG_INLINE void __st##hint(T* at, std::remove_cv_t<T> value) { __pg_cache(#hint); *at = value; __pg_cache(""); }
__PG_HINTED_LOAD(ca) __PG_HINTED_LOAD(cs) __PG_HINTED_LOAD(lu)
__PG_HINTED_STORE(wb) __PG_HINTED_STORE(cg) __PG_HINTED_STORE(cs) __PG_HINTED_STORE(wt)
// An array that a kernel only reads goes through the read-only cache in any case.
template <class T> __PG_INLINE T __ldg(const T* at) { return *at; }
// These two go past the first-level cache, which is how one block reads what another has just written.
template <class T> __PG_INLINE T __ldcg(const T* at) {
  if constexpr (__is_arithmetic(T)) return *static_cast<const volatile T*>(at); else return *at;
}
template <class T> __PG_INLINE T __ldcv(const T* at) { return __ldcg(at); }

// SIMD in a word: `result` is computed for each pair of bytes or of half words, x and y, that are read as type T.
#define __PG_SIMD_OF(name, T, result) \
  __PG_INLINE unsigned name(unsigned a, unsigned b) { \
    constexpr int bits = 8 * sizeof(T), mask = (1 << bits) - 1, high = (T)-1 < 0 ? mask / 2 : mask, low = high - mask; \
    unsigned word = 0; \
    _Pragma("unroll") for (int at = 0; at < 32; at += bits) { \
      int x = (T)(a >> at), y = (T)(b >> at); \
      word |= unsigned((result) & mask) << at; \
    } \
    return word; \
  }
#define __PG_SIMD_WIDTHS(name, sign, result) __PG_SIMD_OF(name##4, sign char, result) __PG_SIMD_OF(name##2, sign short, result)
#define __PG_SIMD(if_signed, if_unsigned, result) \
  __PG_SIMD_WIDTHS(if_signed, signed, result) __PG_SIMD_WIDTHS(if_unsigned, unsigned, result)
#define __PG_SATURATED(value) ((value) < low ? low : (value) > high ? high : (value))
__PG_SIMD_WIDTHS(__vadd, unsigned, x + y) __PG_SIMD_WIDTHS(__vsub, unsigned, x - y)
__PG_SIMD_WIDTHS(__vcmpeq, unsigned, -(x == y)) __PG_SIMD_WIDTHS(__vcmpne, unsigned, -(x != y))
__PG_SIMD(__vaddss, __vaddus, __PG_SATURATED(x + y)) __PG_SIMD(__vsubss, __vsubus, __PG_SATURATED(x - y))
__PG_SIMD(__vmaxs, __vmaxu, x > y ? x : y) __PG_SIMD(__vmins, __vminu, x < y ? x : y)
__PG_SIMD(__vcmpgts, __vcmpgtu, -(x > y)) __PG_SIMD(__vcmplts, __vcmpltu, -(x < y))
__PG_SIMD(__vabsdiffs, __vabsdiffu, x > y ? x - y : y - x)
