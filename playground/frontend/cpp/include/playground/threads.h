// A thread's place in the launch, and how it works with other threads: barriers, warp functions and atomics.
#pragma once

extern const __device__ uint3 threadIdx, blockIdx;
extern const __device__ dim3 blockDim, gridDim;
constexpr int warpSize = 32;
__PG_INTRINSIC unsigned __pg_lane();

__device__ void __syncthreads();
__PG_INTRINSIC int __syncthreads_count(int), __syncthreads_and(int), __syncthreads_or(int);
__PG_INTRINSIC void __syncwarp(unsigned mask = 0xFFFFFFFF), __pg_grid_sync();
__PG_INTRINSIC void __threadfence_block(), __threadfence(), __threadfence_system(), __nanosleep(unsigned);

__PG_INTRINSIC unsigned __activemask(), __ballot_sync(unsigned mask, int predicate);
__PG_INTRINSIC int __any_sync(unsigned mask, int predicate), __all_sync(unsigned mask, int predicate);
__PG_INTRINSIC int __uni_sync(unsigned mask, int predicate);

#define __PG_SHUFFLES(T) \
  __PG_INTRINSIC T __shfl_sync(unsigned mask, T value, int lane, int width = 32); \
  __PG_INTRINSIC T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32); \
  __PG_INTRINSIC T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32); \
  __PG_INTRINSIC T __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = 32); \
  __PG_INTRINSIC unsigned __match_any_sync(unsigned mask, T value);
__PG_SHUFFLES(int) __PG_SHUFFLES(unsigned) __PG_SHUFFLES(long) __PG_SHUFFLES(unsigned long)
__PG_SHUFFLES(long long) __PG_SHUFFLES(unsigned long long) __PG_SHUFFLES(float) __PG_SHUFFLES(double)

// Applies a shuffle to a number, or to each word of a struct.
template <class T, class Shuffle> __PG_INLINE T __pg_shuffled(T value, Shuffle shuffle) {
  if constexpr (!__is_class(T)) {
    return shuffle(value);
  } else {
    typedef typename __pg_word<(alignof(T) < 4 ? alignof(T) : 4)>::type Word;
    #pragma unroll
    for (int i = 0; i < sizeof(T) / sizeof(Word); ++i) ((Word*)&value)[i] = shuffle(((Word*)&value)[i]);
    return value;
  }
}

template <class T> __PG_INLINE unsigned __match_all_sync(unsigned mask, T value, int* same) {
  *same = __match_any_sync(mask, value) == __ballot_sync(mask, 1);
  return *same ? mask : 0;
}

// Older textbooks use these, from before each function had a mask. They mean the whole warp.
template <class T> __PG_INLINE auto __shfl(T x, int lane, int width = 32) { return __shfl_sync(~0u, x, lane, width); }
template <class T> __PG_INLINE auto __shfl_up(T x, unsigned delta, int width = 32) { return __shfl_up_sync(~0u, x, delta, width); }
template <class T> __PG_INLINE auto __shfl_down(T x, unsigned delta, int width = 32) { return __shfl_down_sync(~0u, x, delta, width); }
template <class T> __PG_INLINE auto __shfl_xor(T x, int lanes, int width = 32) { return __shfl_xor_sync(~0u, x, lanes, width); }
__PG_INLINE unsigned __ballot(int predicate) { return __ballot_sync(__activemask(), predicate); }
__PG_INLINE int __any(int predicate) { return __any_sync(__activemask(), predicate); }
__PG_INLINE int __all(int predicate) { return __all_sync(__activemask(), predicate); }

__PG_INTRINSIC int __reduce_add_sync(unsigned, int), __reduce_min_sync(unsigned, int), __reduce_max_sync(unsigned, int);
__PG_INTRINSIC unsigned __reduce_add_sync(unsigned, unsigned), __reduce_min_sync(unsigned, unsigned),
    __reduce_max_sync(unsigned, unsigned), __reduce_and_sync(unsigned, unsigned), __reduce_or_sync(unsigned, unsigned),
    __reduce_xor_sync(unsigned, unsigned);

// They are only __device__, and cover just CUDA's types, because kernels often add overloads of their own.
#define __PG_ATOMIC(name, T) __device__ T name(T*, T), name##_block(T*, T), name##_system(T*, T);
#define __PG_BIT_ATOMICS(T) \
  __PG_ATOMIC(atomicMin, T) __PG_ATOMIC(atomicMax, T) \
  __PG_ATOMIC(atomicAnd, T) __PG_ATOMIC(atomicOr, T) __PG_ATOMIC(atomicXor, T)
#define __PG_INTEGER_ATOMICS(T) \
  __PG_BIT_ATOMICS(T) __PG_ATOMIC(atomicAdd, T) __PG_ATOMIC(atomicExch, T) \
  __device__ T atomicCAS(T*, T, T), atomicCAS_block(T*, T, T), atomicCAS_system(T*, T, T);
__PG_INTEGER_ATOMICS(int) __PG_INTEGER_ATOMICS(unsigned) __PG_INTEGER_ATOMICS(unsigned long long) __PG_BIT_ATOMICS(long long)
__PG_ATOMIC(atomicSub, int) __PG_ATOMIC(atomicSub, unsigned) __PG_ATOMIC(atomicInc, unsigned) __PG_ATOMIC(atomicDec, unsigned)
__PG_ATOMIC(atomicAdd, float) __PG_ATOMIC(atomicAdd, double) __PG_ATOMIC(atomicExch, float)
__device__ unsigned short atomicCAS(unsigned short*, unsigned short, unsigned short);

// Each element of a vector is updated atomically, but the vector as a whole is not.
__device__ inline float2 atomicAdd(float2* at, float2 v) { return {atomicAdd(&at->x, v.x), atomicAdd(&at->y, v.y)}; }
__device__ inline float4 atomicAdd(float4* at, float4 v) {
  return {atomicAdd(&at->x, v.x), atomicAdd(&at->y, v.y), atomicAdd(&at->z, v.z), atomicAdd(&at->w, v.w)};
}
