// <math.h> and <cmath>, with CUDA's additions.
#pragma once

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define HUGE_VALF INFINITY
#define HUGE_VAL __builtin_inf()
#define MAXFLOAT FLT_MAX
#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476

// The type in which <cmath> computes with such arguments: double, if any is a double or an integer.
template <class... T> using __pg_real = std::enable_if_t<
    (__is_arithmetic(T) && ...), std::conditional_t<((__is_integral(T) || sizeof(T) == 8) || ...), double, float>>;

// An intrinsic converts its arguments to the type of its result.
#define __PG_MATH1(name) \
  __PG_INTRINSIC float name##f(float), name(float); \
  __PG_INTRINSIC double name(double); \
  template <class A> __PG_INTRINSIC __pg_real<A> name(A); \
  namespace std { using ::name, ::name##f; }
#define __PG_MATH2(name) \
  __PG_INTRINSIC float name##f(float, float), name(float, float); \
  __PG_INTRINSIC double name(double, double); \
  template <class A, class B> __PG_INTRINSIC __pg_real<A, B> name(A, B); \
  namespace std { using ::name, ::name##f; }
__PG_MATH1(fabs) __PG_MATH1(sqrt) __PG_MATH1(rsqrt) __PG_MATH1(cbrt)
__PG_MATH1(exp) __PG_MATH1(exp2) __PG_MATH1(exp10) __PG_MATH1(expm1)
__PG_MATH1(log) __PG_MATH1(log2) __PG_MATH1(log10) __PG_MATH1(log1p)
__PG_MATH1(sin) __PG_MATH1(cos) __PG_MATH1(tan) __PG_MATH1(asin) __PG_MATH1(acos) __PG_MATH1(atan)
__PG_MATH1(sinh) __PG_MATH1(cosh) __PG_MATH1(tanh) __PG_MATH1(asinh) __PG_MATH1(acosh) __PG_MATH1(atanh)
__PG_MATH1(sinpi) __PG_MATH1(cospi) __PG_MATH1(erf) __PG_MATH1(erfc) __PG_MATH1(erfinv)
__PG_MATH1(normcdf) __PG_MATH1(normcdfinv) __PG_MATH1(tgamma) __PG_MATH1(lgamma)
__PG_MATH1(floor) __PG_MATH1(ceil) __PG_MATH1(trunc) __PG_MATH1(round) __PG_MATH1(rint) __PG_MATH1(nearbyint)
__PG_MATH2(pow) __PG_MATH2(atan2) __PG_MATH2(hypot) __PG_MATH2(fmod) __PG_MATH2(remainder)
__PG_MATH2(fmin) __PG_MATH2(fmax) __PG_MATH2(copysign) __PG_MATH2(nextafter)

__PG_INTRINSIC float fmaf(float, float, float), fma(float, float, float);
__PG_INTRINSIC double fma(double, double, double);
template <class A, class B, class C> __PG_INTRINSIC __pg_real<A, B, C> fma(A, B, C);

#define __PG_PREDICATE(name) \
  __PG_INTRINSIC bool name(float), name(double); \
  template <class A, class = __pg_real<A>> __PG_INTRINSIC bool name(A);
__PG_PREDICATE(isnan) __PG_PREDICATE(isinf) __PG_PREDICATE(isfinite) __PG_PREDICATE(signbit)

__PG_INTRINSIC int abs(int);
__PG_INTRINSIC long abs(long), labs(long);
__PG_INTRINSIC long long abs(long long), llabs(long long);
__PG_INTRINSIC float abs(float);
__PG_INTRINSIC double abs(double);

// `Wide` is the type that wins when the two are mixed. There is no min(int, float), as in CUDA.
#define __PG_EXTREMES(Narrow, Wide) \
  __PG_INTRINSIC Narrow min(Narrow, Narrow), max(Narrow, Narrow); \
  __PG_INTRINSIC Wide min(Wide, Wide), min(Narrow, Wide), min(Wide, Narrow); \
  __PG_INTRINSIC Wide max(Wide, Wide), max(Narrow, Wide), max(Wide, Narrow);
__PG_EXTREMES(int, unsigned)
__PG_EXTREMES(long, unsigned long)
__PG_EXTREMES(long long, unsigned long long)
__PG_EXTREMES(float, double)
__PG_INTRINSIC unsigned umin(unsigned, unsigned), umax(unsigned, unsigned);
__PG_INTRINSIC long long llmin(long long, long long), llmax(long long, long long);
__PG_INTRINSIC unsigned long long ullmin(unsigned long long, unsigned long long), ullmax(unsigned long long, unsigned long long);

template <class T> __PG_INTRINSIC T __pg_fraction(T);
template <class T> __PG_INTRINSIC int __pg_exponent(T);

// Each function is defined for float with the suffix f, for float without it, and for double.
#define __PG_DERIVED_MATH(T, f) \
  __PG_INTRINSIC T ldexp##f(T, int), scalbn##f(T, int); \
  __PG_INLINE void sincos##f(T x, T* sine, T* cosine) { *sine = sin(x); *cosine = cos(x); } \
  __PG_INLINE void sincospi##f(T x, T* sine, T* cosine) { *sine = sinpi(x); *cosine = cospi(x); } \
  __PG_INLINE T frexp##f(T x, int* exponent) { *exponent = __pg_exponent(x); return __pg_fraction(x); } \
  __PG_INLINE T modf##f(T x, T* whole) { *whole = trunc(x); return copysign(isinf(x) ? T(0) : x - trunc(x), x); } \
  __PG_INLINE T fdim##f(T x, T y) { return x <= y ? T(0) : x - y; } \
  __PG_INLINE T rcbrt##f(T x) { return 1 / cbrt(x); } \
  __PG_INLINE T rhypot##f(T x, T y) { return 1 / hypot(x, y); } \
  __PG_INLINE T norm3d##f(T x, T y, T z) { return hypot(hypot(x, y), z); } \
  __PG_INLINE T norm4d##f(T x, T y, T z, T w) { return hypot(hypot(x, y), hypot(z, w)); } \
  __PG_INLINE T rnorm3d##f(T x, T y, T z) { return 1 / norm3d##f(x, y, z); } \
  __PG_INLINE T rnorm4d##f(T x, T y, T z, T w) { return 1 / norm4d##f(x, y, z, w); } \
  __PG_INLINE T logb##f(T x) { return x == 0 ? T(-INFINITY) : isfinite(x) ? T(__pg_exponent(x) - 1) : fabs(x); } \
  __PG_INLINE int ilogb##f(T x) { return isinf(x) ? INT_MAX : x == 0 || isnan(x) ? INT_MIN : __pg_exponent(x) - 1; } \
  __PG_INLINE long lrint##f(T x) { return rint(x); } \
  __PG_INLINE long lround##f(T x) { return round(x); } \
  __PG_INLINE long long llrint##f(T x) { return rint(x); } \
  __PG_INLINE long long llround##f(T x) { return round(x); }
__PG_DERIVED_MATH(float, f)
__PG_DERIVED_MATH(float, )
__PG_DERIVED_MATH(double, )

#define nanf(tag) __builtin_nanf(tag)
__PG_INLINE double nan(const char*) { return NAN; }

namespace std {
using ::fma, ::fmaf, ::isnan, ::isinf, ::isfinite, ::signbit, ::ldexp, ::scalbn, ::frexp, ::modf, ::fdim, ::logb, ::ilogb;
using ::lrint, ::lround, ::llrint, ::llround, ::nan;
}
