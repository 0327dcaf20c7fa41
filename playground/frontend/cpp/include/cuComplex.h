#pragma once

typedef float2 cuFloatComplex, cuComplex;
typedef double2 cuDoubleComplex;

#define __PG_COMPLEX(Z, T, f) \
  __PG_INLINE Z make_##Z(T real, T imag) { return {real, imag}; } \
  __PG_INLINE T cuCreal##f(Z a) { return a.x; } \
  __PG_INLINE T cuCimag##f(Z a) { return a.y; } \
  __PG_INLINE T cuCabs##f(Z a) { return hypot(a.x, a.y); } \
  __PG_INLINE Z cuConj##f(Z a) { return {a.x, -a.y}; } \
  __PG_INLINE Z cuCadd##f(Z a, Z b) { return {a.x + b.x, a.y + b.y}; } \
  __PG_INLINE Z cuCsub##f(Z a, Z b) { return {a.x - b.x, a.y - b.y}; } \
  __PG_INLINE Z cuCmul##f(Z a, Z b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; } \
  __PG_INLINE Z cuCfma##f(Z a, Z b, Z c) { return cuCadd##f(cuCmul##f(a, b), c); } \
  __PG_INLINE Z cuCdiv##f(Z a, Z b) { \
    /* Scaling keeps the squares from overflowing. */ \
    T scale = 1 / (fabs(b.x) + fabs(b.y)), x = b.x * scale, y = b.y * scale, size = x * x + y * y; \
    Z product = cuCmul##f(Z{a.x * scale, a.y * scale}, Z{x, -y}); \
    return {product.x / size, product.y / size}; \
  }
__PG_COMPLEX(cuFloatComplex, float, f)
__PG_COMPLEX(cuDoubleComplex, double, )

__PG_INLINE cuComplex make_cuComplex(float real, float imag) { return {real, imag}; }
__PG_INLINE cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex a) { return {a.x, a.y}; }
__PG_INLINE cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex a) { return {float(a.x), float(a.y)}; }
