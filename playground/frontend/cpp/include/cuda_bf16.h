#pragma once
#include "cuda_fp16.h"

__PG_HALVES(__nv_bfloat16, __nv_bfloat162, bfloat16)
typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;

#define CUDART_ZERO_BF16 __nv_bfloat16(0.0f)
#define CUDART_ONE_BF16 __nv_bfloat16(1.0f)
#define CUDART_INF_BF16 __nv_bfloat16(INFINITY)
#define CUDART_NAN_BF16 __nv_bfloat16(NAN)
#define CUDART_MAX_NORMAL_BF16 __nv_bfloat16(0x1.FEp127f)

namespace std { __PG_FLOAT_LIMITS(__nv_bfloat16, 8, 0x1.FEp127, 0x1p-126, 0x1p-133, 0x1p-7) }
