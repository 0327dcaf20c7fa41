// Numbers, with the one meaning that the simulator also gives them.

typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long long u64;
typedef float f32; typedef double f64;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };
struct f8e4m3 { u8 bits; };
struct f8e5m2 { u8 bits; };

#define PG_FUNCTION __device__ __forceinline__
// A tile lives in registers, so a loop over one must be unrolled.
#define PG_EACH(r, count, step) _Pragma("unroll") for (int r = 0; r < count; r += step)
// An array of our own in shared memory. If the kernel's arrays fill the static part, it is in the dynamic part.
#ifdef PG_FIRST_DYNAMIC_WORD
extern __shared__ u64 pg_dynamic_words[];
#define PG_SHARED_WORDS(name, first, count) u64* name = pg_dynamic_words + PG_FIRST_DYNAMIC_WORD + first
#else
#define PG_SHARED_WORDS(name, first, count) __shared__ u64 name[count]
#endif

namespace pg {

struct Status;

template <bool If, class Then, class Else> struct Choice { typedef Then type; };
template <class Then, class Else> struct Choice<false, Then, Else> { typedef Else type; };
template <bool If, class Then, class Else> using choose = typename Choice<If, Then, Else>::type;
template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T> constexpr bool is_half = same<T, f16> || same<T, bf16>;
template <class T> constexpr bool is_fp8 = same<T, f8e4m3> || same<T, f8e5m2>;
template <class T> constexpr bool is_float = same<T, f32> || same<T, f64> || is_half<T> || is_fp8<T>;
template <class T> constexpr bool is_signed = same<T, i8> || same<T, i16> || same<T, i32> || same<T, i64>;
template <class T> using Word = choose<sizeof(T) == 8, u64, u32>;
template <class T> using Bits = choose<sizeof(T) == 1, u8, choose<sizeof(T) == 2, u16, Word<T>>>;

template <class To, class From> PG_FUNCTION To bitcast(From x) {
  union { From from; To to; } both = {x};
  return both.to;
}
template <class T> PG_FUNCTION Word<T> bits(T x) { return bitcast<Bits<T>>(x); }
// C++ takes a bool to be 0 or 1, but in memory any byte but zero is true.
template <class T> PG_FUNCTION T from_bits(Word<T> x) {
  if constexpr (same<T, bool>) return u8(x) != 0; else return bitcast<T>(Bits<T>(x));
}
template <class T> PG_FUNCTION T load(const T* at) {
  if constexpr (same<T, bool>) return *reinterpret_cast<const u8*>(at) != 0; else return *at;
}
template <class T> PG_FUNCTION T load_volatile(const T* at) {
  return from_bits<T>(*reinterpret_cast<const volatile Bits<T>*>(at));
}
template <class T> PG_FUNCTION void store_volatile(T* at, T value) {
  *reinterpret_cast<volatile Bits<T>*>(at) = bitcast<Bits<T>>(value);
}
// Makes the compiler assume that an array has been written. Otherwise each read could give another value.
PG_FUNCTION void holds_anything(void* array) { asm volatile("" :: "l"(array) : "memory"); }

// Keeps the low bits of an integer. ptxas gives +32768 for `neg.s16` or `abs.s16` of -32768, so 16-bit
// arithmetic is done in 32 bits, and the asm keeps the compiler from narrowing it.
template <class To, class From> PG_FUNCTION To wrap(From x) {
  if constexpr (sizeof(To) == 2) {
    u16 low;
    asm("cvt.u16.u32 %0, %1;" : "=h"(low) : "r"(u32(x)));
    return To(low);
  } else {
    return To(x);
  }
}

// A float truncates and saturates on its way to an integer, and NaN gives 0.
template <class To, class From> PG_FUNCTION To saturate(From x) {
  // Between types of 32 bits, the hardware does this by itself.
  if ((sizeof(To) == 8 || sizeof(From) == 8) && x != x) return 0;
  if constexpr (sizeof(To) < 4) {
    constexpr i32 highest = (1 << (8 * sizeof(To) - is_signed<To>)) - 1;
    return To(::min(::max(saturate<i32>(x), is_signed<To> ? -highest - 1 : 0), highest));
  } else if constexpr (same<From, f32>) {
    if constexpr (sizeof(To) == 4) return is_signed<To> ? To(__float2int_rz(x)) : To(__float2uint_rz(x));
    else return is_signed<To> ? To(__float2ll_rz(x)) : To(__float2ull_rz(x));
  } else {
    if constexpr (sizeof(To) == 4) return is_signed<To> ? To(__double2int_rz(x)) : To(__double2uint_rz(x));
    else return is_signed<To> ? To(__double2ll_rz(x)) : To(__double2ull_rz(x));
  }
}

// Rounds to odd: the last bit says that something was lost, so that rounding again to 16 bits is still right.
template <class From> PG_FUNCTION f32 odd_f32(From x) {
  if constexpr (same<From, f32> || sizeof(From) < 4) {
    return x;
  } else {
    f32 cut;
    if constexpr (same<From, f64>) cut = __double2float_rz(x);
    else if constexpr (sizeof(From) == 4) cut = is_signed<From> ? __int2float_rz(x) : __uint2float_rz(x);
    else cut = is_signed<From> ? __ll2float_rz(x) : __ull2float_rz(x);
    return bitcast<f32>(bits(cut) | (From(cut) != x));
  }
}

// These are in fp8.cuh, which only the kernels that have 8-bit floats include.
template <class From> PG_FUNCTION f16 from_fp8(From x);
template <class To> PG_FUNCTION To to_fp8(f32 x);

template <class To, class From> PG_FUNCTION To cast(From x) {
  if constexpr (same<To, From>) {
    return x;
  } else if constexpr (is_fp8<From>) {
    return cast<To>(from_fp8(x));
  } else if constexpr (same<From, f16>) {
    f32 wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return cast<To>(wide);
  } else if constexpr (same<From, bf16>) {
    return cast<To>(bitcast<f32>(u32(x.bits) << 16));
  } else if constexpr (is_fp8<To>) {
    return to_fp8<To>(odd_f32(x));
  } else if constexpr (same<To, f16>) {
    f16 narrow;
    if constexpr (same<From, f64>) asm("cvt.rn.f16.f64 %0, %1;" : "=h"(narrow.bits) : "d"(x));
    else asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(f32(x)));
    return narrow;
  } else if constexpr (same<To, bf16>) {
    bf16 narrow;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(odd_f32(x)));
#else
    u32 wide = bits(odd_f32(x));
    narrow.bits = x != x ? 0x7FFF : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
#endif
    return narrow;
  } else if constexpr (is_float<From> && !is_float<To> && !same<To, bool>) {
    return saturate<To>(x);
  } else {
    return To(x);
  }
}

// Signed overflow is undefined in C++, so integers wrap by way of unsigned ones.
template <class T> PG_FUNCTION T add(T a, T b) { return wrap<T>(Word<T>(a) + Word<T>(b)); }
template <class T> PG_FUNCTION T sub(T a, T b) { return wrap<T>(Word<T>(a) - Word<T>(b)); }
template <class T> PG_FUNCTION T mul(T a, T b) { return wrap<T>(Word<T>(a) * Word<T>(b)); }
template <class T> PG_FUNCTION T neg(T a) { return sub(T(0), a); }
template <class T> PG_FUNCTION bool negative(T a) { if constexpr (is_signed<T>) return a < 0; else return false; }
template <class T> PG_FUNCTION T abs(T a) { return negative(a) ? neg(a) : a; }
template <class T> PG_FUNCTION T min(T a, T b) { return b < a ? b : a; }
template <class T> PG_FUNCTION T max(T a, T b) { return a < b ? b : a; }
template <class T> PG_FUNCTION T invert(T a) { return T(~a); }

template <class T> PG_FUNCTION T shl(T a, T count) { return Bits<T>(count) < 8 * sizeof(T) ? T(Word<T>(a) << count) : T(0); }
template <class T> PG_FUNCTION T shr(T a, T count) { return Bits<T>(count) < 8 * sizeof(T) ? T(a >> count) : T(-negative(a)); }

template <class T> PG_FUNCTION T trunc_div(T a, T b) { return b == 0 ? T(0) : is_signed<T> && b == T(-1) ? neg(a) : T(a / b); }
template <class T> PG_FUNCTION T trunc_mod(T a, T b) { return b == 0 || (is_signed<T> && b == T(-1)) ? T(0) : T(a % b); }

template <class T> PG_FUNCTION T floor_mod(T a, T b) {
  if constexpr (is_float<T>) {
    T rest = ::fmod(a, b);
    return rest == 0 ? ::copysign(T(0), b) : (rest < 0) != (b < 0) ? rest + b : rest;
  } else {
    // For a positive divisor, flipping the bits of a negative dividend leaves a cheap unsigned division.
    if (b > 0) return negative(a) ? T(b - 1 - T(Bits<T>(~a) % Bits<T>(b))) : T(Bits<T>(a) % Bits<T>(b));
    T rest = trunc_mod(a, b);
    return rest > 0 ? add(rest, b) : rest;
  }
}

template <class T> PG_FUNCTION T floor_div(T a, T b) {
  if constexpr (is_float<T>) {
    if (b == 0) return a / b;
    T rest = ::fmod(a, b), exact = (a - rest) / b;
    if (rest != 0 && (rest < 0) != (b < 0)) exact -= 1;
    if (exact == 0) return ::copysign(T(0), a / b);
    T whole = ::floor(exact);
    return exact - whole > T(0.5) ? whole + 1 : whole;
  } else {
    T flip = T(-negative(a));
    if (b > 0) return T(flip ^ T(Bits<T>(a ^ flip) / Bits<T>(b)));
    return sub(trunc_div(a, b), T(trunc_mod(a, b) > 0));
  }
}

template <class T> PG_FUNCTION T pow(T base, T exponent) {
  if (negative(exponent)) return base == 1 || base == T(-1) ? (exponent & 1 ? base : T(1)) : T(0);
  T result = 1;
  for (; exponent; exponent >>= 1, base = mul(base, base))
    if (exponent & 1) result = mul(result, base);
  return result;
}

template <class T> struct Halves { T low, high; };
template <class T> PG_FUNCTION Halves<T> wide_product(T a, T b) {
  Halves<T> both;
  if constexpr (is_signed<T>) asm("{ .reg .b64 p; mul.wide.s32 p, %2, %3; mov.b64 {%0, %1}, p; }" : "=r"(both.low), "=r"(both.high) : "r"(a), "r"(b));
  else asm("{ .reg .b64 p; mul.wide.u32 p, %2, %3; mov.b64 {%0, %1}, p; }" : "=r"(both.low), "=r"(both.high) : "r"(a), "r"(b));
  return both;
}
template <class T> PG_FUNCTION T mullo(T a, T b) { return wide_product(a, b).low; }
template <class T> PG_FUNCTION T mulhi(T a, T b) {
  if constexpr (same<T, i64>) return __mul64hi(a, b);
  else if constexpr (same<T, u64>) return __umul64hi(a, b);
  else if constexpr (sizeof(T) == 4) return wide_product(a, b).high;
  else return T(u64(a) * u64(b) >> 8 * sizeof(T));
}
template <class T> PG_FUNCTION i32 popc(T a) { return sizeof(T) == 8 ? __popcll(bits(a)) : __popc(bits(a)); }
template <class T> PG_FUNCTION i32 ffs(T a) { return sizeof(T) == 8 ? __ffsll(bits(a)) : __ffs(bits(a)); }
template <class T> PG_FUNCTION i32 clz(T a) {
  if constexpr (sizeof(T) == 8) return __clzll(a); else return __clz(bits(a)) - (32 - 8 * sizeof(T));
}
template <class T> PG_FUNCTION T brev(T a) {
  if constexpr (sizeof(T) == 8) return __brevll(a); else return T(__brev(bits(a)) >> (32 - 8 * sizeof(T)));
}

// For 16-bit floats. The f32 result is rounded to odd, so that in effect it is rounded only once.
template <class T> PG_FUNCTION T fma(T a, T b, T c) {
  f32 x = cast<f32>(a), y = cast<f32>(b), z = cast<f32>(c), down = __fmaf_rd(x, y, z);
  return cast<T>(bits(down) & 1 ? down : __fmaf_ru(x, y, z));
}
template <> PG_FUNCTION f16 fma(f16 a, f16 b, f16 c) {
  asm("fma.rn.f16 %0, %1, %2, %0;" : "+h"(c.bits) : "h"(a.bits), "h"(b.bits));
  return c;
}
#if __CUDA_ARCH__ >= 800
template <> PG_FUNCTION bf16 fma(bf16 a, bf16 b, bf16 c) {
  asm("fma.rn.bf16 %0, %1, %2, %0;" : "+h"(c.bits) : "h"(a.bits), "h"(b.bits));
  return c;
}
#endif
// CUDA's own gives 2.9999999999999996 for 8. A kernel may make a trip count of it, which the proof takes to be 3.
PG_FUNCTION f64 log2(f64 x) { f64 near = ::log2(x); return bits(x) << 12 ? near : ::rint(near); }
PG_FUNCTION f32 add_rn(f32 a, f32 b) { return __fadd_rn(a, b); }
PG_FUNCTION f64 add_rn(f64 a, f64 b) { return __dadd_rn(a, b); }
PG_FUNCTION f32 mul_rn(f32 a, f32 b) { return __fmul_rn(a, b); }
PG_FUNCTION f64 mul_rn(f64 a, f64 b) { return __dmul_rn(a, b); }
PG_FUNCTION f32 exp2_ftz(f32 x) { asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
PG_FUNCTION f32 exp2_scaled(f32 x, f32 scale) { return exp2_ftz(x * scale); }
PG_FUNCTION f32 exp_approx(f32 x) { f32 root = exp2_scaled(x, 0.72134752f); return root * root; }
PG_FUNCTION f32 div_approx(f32 x, f32 y) { asm("div.full.f32 %0, %0, %1;" : "+f"(x) : "f"(y)); return x; }

PG_FUNCTION u32 thread_in_block() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
PG_FUNCTION u32 block_threads() { return blockDim.x * blockDim.y * blockDim.z; }
PG_FUNCTION i32 lane() { return thread_in_block() % 32; }
PG_FUNCTION i32 warp() { return thread_in_block() / 32; }
// Unlike __syncthreads_count(), this does not promise the compiler that whole warps arrive together.
PG_FUNCTION i32 barrier_count(bool holds) {
  i32 count;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; barrier.red.popc.u32 %0, 0, p; }" : "=r"(count) : "r"(u32(holds)) : "memory");
  return count;
}

// Lanes that wait for their whole warp in two different places would hang the GPU. So those that arrive
// without the rest leave a note of where they wait, and whoever finds the note of another place gives up.
PG_FUNCTION u64* waiting_place() { PG_SHARED_WORDS(notes, 32, 32); return notes + warp(); }
PG_FUNCTION bool announce_wait(u32 place) {
  // The mark distinguishes a note from whatever shared memory held at the start.
  constexpr u64 mark = 0x9E3779B97F4ull;
  u64 note = mark << 20 | place;
  for (u64 expected = 0;;) {
    u64 found = atomicCAS(waiting_place(), expected, note);
    if (found == expected) return true;
    if (found >> 20 == mark) return found == note;
    expected = found;
  }
}
PG_FUNCTION void end_wait() { atomicExch(waiting_place(), 0ull); __syncwarp(); }

PG_FUNCTION u32 dynamic_shared_bytes() { u32 bytes; asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes)); return bytes; }

}  // namespace pg
