#pragma once
#include "playground/halves.h"

__PG_HALVES(__half, __half2, half)
typedef __half half, __nv_half, nv_half;
typedef __half2 half2, __nv_half2, nv_half2;

#define CUDART_ZERO_FP16 __half(0.0f)
#define CUDART_ONE_FP16 __half(1.0f)
#define CUDART_INF_FP16 __half(INFINITY)
#define CUDART_NAN_FP16 __half(NAN)
#define CUDART_MAX_NORMAL_FP16 __half(65504.0f)

namespace std { __PG_FLOAT_LIMITS(__half, 11, 65504.0, 0x1p-14, 0x1p-24, 0x1p-10) }
