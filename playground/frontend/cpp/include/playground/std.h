// The parts of <limits>, <utility>, <algorithm> and <functional> that kernels use. Most host headers bring them
// with them, so they are always there.
#pragma once

namespace std {

using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t;
using ::size_t, ::ptrdiff_t, ::intptr_t, ::uintptr_t, ::printf, ::memcpy, ::memset, ::abs, ::labs, ::llabs;

template <class T> struct numeric_limits {
  static constexpr bool is_specialized = __is_integral(T), is_integer = true, is_signed = __is_signed(T);
  static constexpr bool has_infinity = false, has_quiet_NaN = false;
  static constexpr int digits = __is_same(T, bool) ? 1 : 8 * sizeof(T) - is_signed;
  static constexpr T max() { return T(~0ull >> (64 - digits)); }
  static constexpr T min() { return is_signed ? T(-max() - 1) : T(0); }
  static constexpr T lowest() { return min(); }
  static constexpr T epsilon() { return 0; }
  static constexpr T infinity() { return 0; }
  static constexpr T quiet_NaN() { return 0; }
};
template <class T> struct numeric_limits<const T> : numeric_limits<T> {};
#define __PG_FLOAT_LIMITS(T, bits, largest, smallest, subnormal, step) \
  template <> struct numeric_limits<T> { \
    static constexpr bool is_specialized = true, is_integer = false, is_signed = true; \
    static constexpr bool has_infinity = true, has_quiet_NaN = true; \
    static constexpr int digits = bits; \
    static constexpr T max() { return T(largest); } \
    static constexpr T min() { return T(smallest); } \
    static constexpr T lowest() { return T(-largest); } \
    static constexpr T denorm_min() { return T(subnormal); } \
    static constexpr T epsilon() { return T(step); } \
    static constexpr T infinity() { return T(INFINITY); } \
    static constexpr T quiet_NaN() { return T(NAN); } \
  };
__PG_FLOAT_LIMITS(float, 24, FLT_MAX, FLT_MIN, FLT_TRUE_MIN, FLT_EPSILON)
__PG_FLOAT_LIMITS(double, 53, DBL_MAX, DBL_MIN, DBL_TRUE_MIN, DBL_EPSILON)

template <class T> constexpr remove_reference_t<T>&& move(T&& x) { return static_cast<remove_reference_t<T>&&>(x); }
template <class T> constexpr T&& forward(remove_reference_t<T>& x) { return static_cast<T&&>(x); }
template <class T> constexpr void swap(T& a, T& b) { T first = a; a = b; b = first; }
template <class T, class U = T> constexpr T exchange(T& x, U next) { T old = x; x = next; return old; }
template <class To, class From> __PG_INLINE To bit_cast(From x) { return __pg_bitcast<To>(x); }

template <class A, class B> struct pair { A first; B second; };
template <class A, class B> __host__ __device__ pair(A, B) -> pair<A, B>;
template <class A, class B> constexpr pair<A, B> make_pair(A first, B second) { return {first, second}; }

template <class T, T... Ns> struct integer_sequence { static constexpr size_t size() { return sizeof...(Ns); } };
template <size_t... Ns> using index_sequence = integer_sequence<size_t, Ns...>;
template <class T, T N> using make_integer_sequence = __make_integer_seq<integer_sequence, T, N>;
template <size_t N> using make_index_sequence = make_integer_sequence<size_t, N>;

// Unlike ::min and ::max, these compare with <, so a NaN in first place wins.
template <class T> constexpr T min(T a, T b) { return b < a ? b : a; }
template <class T> constexpr T max(T a, T b) { return a < b ? b : a; }
template <class T> constexpr T clamp(T x, T low, T high) { return x < low ? low : high < x ? high : x; }

#define __PG_FUNCTOR(name, Result, symbol) \
  template <class T = void> struct name { constexpr Result operator()(T a, T b) const { return a symbol b; } }; \
  template <> struct name<void> { template <class A, class B> constexpr auto operator()(A a, B b) const { return a symbol b; } };
__PG_FUNCTOR(plus, T, +)
__PG_FUNCTOR(minus, T, -)
__PG_FUNCTOR(multiplies, T, *)
__PG_FUNCTOR(less, bool, <)
__PG_FUNCTOR(greater, bool, >)

}  // namespace std

// What a range-for calls.
template <class T> constexpr auto __pg_begin(T& range) { if constexpr (__is_array(T)) return range + 0; else return range.begin(); }
template <class T> constexpr auto __pg_end(T& range) { if constexpr (__is_array(T)) return *(&range + 1) + 0; else return range.end(); }
