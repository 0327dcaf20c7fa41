// Just enough of the host's runtime for `k<<<grid, block>>>(...)` to parse. Errors in host code are ignored.
#pragma once

typedef struct CUstream_st* cudaStream_t;
extern "C" __PG_INTRINSIC int cudaConfigureCall(dim3 grid, dim3 block, size_t bytes = 0, cudaStream_t stream = 0);
extern "C" __PG_INTRINSIC unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t bytes = 0, cudaStream_t stream = 0);
