// float4 and its kin, and dim3.
#pragma once

#define __PG_VECTORS(name, T) \
  struct name##1 { T x; }; \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; }; \
  struct name##3 { T x, y, z; }; \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  __PG_INLINE name##1 make_##name##1(T x) { return {x}; } \
  __PG_INLINE name##2 make_##name##2(T x, T y) { return {x, y}; } \
  __PG_INLINE name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  __PG_INLINE name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
__PG_VECTORS(char, signed char)
__PG_VECTORS(uchar, unsigned char)
__PG_VECTORS(short, short)
__PG_VECTORS(ushort, unsigned short)
__PG_VECTORS(int, int)
__PG_VECTORS(uint, unsigned)
__PG_VECTORS(long, long)
__PG_VECTORS(ulong, unsigned long)
__PG_VECTORS(longlong, long long)
__PG_VECTORS(ulonglong, unsigned long long)
__PG_VECTORS(float, float)
__PG_VECTORS(double, double)

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};
