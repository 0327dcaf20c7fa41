// The parts of <stdint.h>, <limits.h>, <float.h>, <stdio.h>, <string.h> and <assert.h> that kernels use, as on 64-bit Linux.
#pragma once

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t, intptr_t, intmax_t, ptrdiff_t, ssize_t, clock_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t, ushort;
typedef unsigned uint32_t, uint;
typedef unsigned long uint64_t, uintptr_t, uintmax_t, size_t, ulong;

#define NULL __null
#define offsetof(type, member) __builtin_offsetof(type, member)

#define CHAR_BIT 8
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#define CHAR_MIN SCHAR_MIN
#define CHAR_MAX SCHAR_MAX
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MIN (-INT_MAX - 1)
#define INT_MAX 2147483647
#define UINT_MAX 4294967295u
#define LONG_MIN (-LONG_MAX - 1)
#define LONG_MAX 9223372036854775807l
#define ULONG_MAX 18446744073709551615ul
#define LLONG_MIN (-LLONG_MAX - 1)
#define LLONG_MAX 9223372036854775807ll
#define ULLONG_MAX 18446744073709551615ull
#define INT8_MIN SCHAR_MIN
#define INT8_MAX SCHAR_MAX
#define UINT8_MAX UCHAR_MAX
#define INT16_MIN SHRT_MIN
#define INT16_MAX SHRT_MAX
#define UINT16_MAX USHRT_MAX
#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX
#define UINT32_MAX UINT_MAX
#define INT64_MIN LONG_MIN
#define INT64_MAX LONG_MAX
#define UINT64_MAX ULONG_MAX
#define SIZE_MAX ULONG_MAX
#define RAND_MAX INT_MAX
#define INT32_C(n) n
#define UINT32_C(n) n##u
#define INT64_C(n) n##l
#define UINT64_C(n) n##ul
#define PRId32 "d"
#define PRIu32 "u"
#define PRIx32 "x"
#define PRId64 "ld"
#define PRIu64 "lu"
#define PRIx64 "lx"

#define FLT_RADIX 2
#define FLT_MAX __FLT_MAX__
#define FLT_MIN __FLT_MIN__
#define FLT_TRUE_MIN __FLT_DENORM_MIN__
#define FLT_EPSILON __FLT_EPSILON__
#define FLT_DIG __FLT_DIG__
#define FLT_MANT_DIG __FLT_MANT_DIG__
#define FLT_MAX_EXP __FLT_MAX_EXP__
#define FLT_MIN_EXP __FLT_MIN_EXP__
#define DBL_MAX __DBL_MAX__
#define DBL_MIN __DBL_MIN__
#define DBL_TRUE_MIN __DBL_DENORM_MIN__
#define DBL_EPSILON __DBL_EPSILON__
#define DBL_DIG __DBL_DIG__
#define DBL_MANT_DIG __DBL_MANT_DIG__
#define DBL_MAX_EXP __DBL_MAX_EXP__
#define DBL_MIN_EXP __DBL_MIN_EXP__

extern "C" __PG_INTRINSIC int printf(const char* format, ...);

__PG_INTRINSIC void __pg_assert(bool holds, const char* text);
#define assert(...) __pg_assert(bool(__VA_ARGS__), #__VA_ARGS__)
__PG_INLINE void __trap() { __pg_assert(false, "__trap() was called"); }

__PG_INTRINSIC void* malloc(size_t bytes);
__PG_INTRINSIC void free(void* memory);
__PG_INTRINSIC clock_t clock();
__PG_INTRINSIC long long clock64();

// memcpy and memset work in the widest words that their pointers' types are aligned to.
template <class T> constexpr size_t __pg_alignment = alignof(T);
template <> constexpr size_t __pg_alignment<void> = 1;
template <size_t Bytes> struct __pg_word { typedef uint64_t type; };
template <> struct __pg_word<4> { typedef uint32_t type; };
template <> struct __pg_word<2> { typedef uint16_t type; };
template <> struct __pg_word<1> { typedef uint8_t type; };

// Whether a number is known while compiling.
__PG_INTRINSIC bool __pg_is_known(size_t);
template <class Word> __PG_INLINE bool __pg_is_whole(size_t bytes) {
  if (__pg_is_known(bytes)) return bytes % sizeof(Word) == 0;
  __pg_assert(bytes % sizeof(Word) == 0, "a length that varies must be a whole number of elements");
  return true;
}

template <class Word> __PG_INLINE void __pg_copy(Word* to, const Word* from, size_t count) {
  for (size_t i = 0; i < count; ++i) to[i] = from[i];
}
template <class Word> __PG_INLINE void __pg_fill(Word* to, int byte, size_t count) {
  for (size_t i = 0; i < count; ++i) to[i] = Word((byte & 255) * 0x0101010101010101ul);
}

template <class To, class From> __PG_INLINE void* memcpy(To* to, const From* from, size_t bytes) {
  typedef typename __pg_word<(__pg_alignment<To> < __pg_alignment<From> ? __pg_alignment<To> : __pg_alignment<From>)>::type Word;
  if (__pg_is_whole<Word>(bytes)) __pg_copy((Word*)to, (const Word*)from, bytes / sizeof(Word));
  else __pg_copy((uint8_t*)to, (const uint8_t*)from, bytes);
  return to;
}

template <class T> __PG_INLINE void* memset(T* to, int byte, size_t bytes) {
  typedef typename __pg_word<__pg_alignment<T>>::type Word;
  if (__pg_is_whole<Word>(bytes)) __pg_fill((Word*)to, byte, bytes / sizeof(Word));
  else __pg_fill((uint8_t*)to, byte, bytes);
  return to;
}
