// CUB's reductions and scans over a warp or a block. They synchronise as CUB's do, so a TempStorage that is used
// again with no __syncthreads() is a race here too.
#pragma once
#include "../playground/libcudacxx.h"

namespace cub {

typedef std::plus<> Sum;
typedef cuda::minimum<> Min;
typedef cuda::maximum<> Max;
enum BlockReduceAlgorithm { BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS };
enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

__device__ inline int __pg_rank() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
__device__ inline unsigned __pg_lanes(int first, int count) { return count >= 32 ? ~0u : ((1u << count) - 1) << first; }

// The value that another lane holds.
template <class T> __device__ T __pg_from_lane(unsigned mask, T value, int lane) {
  return __pg_shuffled(value, [&](auto word) { return __shfl_sync(mask, word, lane); });
}

// Of the `count` lanes from `first` on, the first gets the total of the first `valid` values.
template <class T, class Op> __device__ T __pg_reduce(T value, Op op, int first, int count, int valid) {
  int lane = __pg_rank() % 32;
  #pragma unroll
  for (int step = 0; step < 5; ++step) {
    bool exists = lane - first + (1 << step) < valid;
    T other = __pg_from_lane(__pg_lanes(first, count), value, exists ? lane + (1 << step) : lane);
    if (exists) value = op(value, other);
  }
  return value;
}

template <class T, class Op> __device__ T __pg_scan(T value, Op op, int first, int count) {
  int lane = __pg_rank() % 32;
  #pragma unroll
  for (int step = 0; step < 5; ++step) {
    bool exists = lane - (1 << step) >= first;
    T other = __pg_from_lane(__pg_lanes(first, count), value, exists ? lane - (1 << step) : lane);
    if (exists) value = op(other, value);
  }
  return value;
}

template <class T, int Width = 32> struct WarpReduce {
  struct TempStorage {};
  __device__ WarpReduce(TempStorage&) {}
  template <class Op> __device__ T Reduce(T value, Op op, int valid = Width) {
    return __pg_reduce(value, op, __pg_rank() % 32 / Width * Width, Width, ::min(valid, Width));
  }
  __device__ T Sum(T value, int valid = Width) { return Reduce(value, [](T a, T b) { return a + b; }, valid); }
};

template <class T, int Width = 32> struct WarpScan {
  struct TempStorage {};
  __device__ WarpScan(TempStorage&) {}
  template <class Op> __device__ void InclusiveScan(T value, T& result, Op op) {
    result = __pg_scan(value, op, __pg_rank() % 32 / Width * Width, Width);
  }
  __device__ void InclusiveSum(T value, T& result) { InclusiveScan(value, result, [](T a, T b) { return a + b; }); }
  __device__ void ExclusiveSum(T value, T& result) {
    int lane = __pg_rank() % 32, first = lane / Width * Width;
    InclusiveSum(value, value);
    value = __pg_from_lane(__pg_lanes(first, Width), value, ::max(lane - 1, first));
    result = lane == first ? T() : value;
  }
};

template <class T, int X, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int Y = 1, int Z = 1> struct BlockReduce {
  static constexpr int threads = X * Y * Z, warps = (threads + 31) / 32;
  struct TempStorage { T totals[warps]; };
  TempStorage& storage;
  __device__ static TempStorage& own_storage() { __shared__ TempStorage own; return own; }
  __device__ BlockReduce() : storage(own_storage()) {}
  __device__ BlockReduce(TempStorage& storage) : storage(storage) {}

  // Only thread 0 gets the total.
  template <class Op> __device__ T Reduce(T value, Op op, int valid = threads) {
    int rank = __pg_rank(), first = rank / 32 * 32, count = threads % 32 ? ::min(threads - first, 32) : 32;
    value = __pg_reduce(value, op, 0, count, ::min(valid - first, count));
    if (rank == first) storage.totals[rank / 32] = value;
    __syncthreads();
    if (rank == 0)
      for (int warp = 1; warp < warps; ++warp)
        if (warp * 32 < valid) value = op(value, storage.totals[warp]);
    return value;
  }
  template <int N, class Op> __device__ T Reduce(T (&values)[N], Op op) {
    T total = values[0];
    for (int i = 1; i < N; ++i) total = op(total, values[i]);
    return Reduce(total, op);
  }
  __device__ T Sum(T value, int valid = threads) { return Reduce(value, [](T a, T b) { return a + b; }, valid); }
  template <int N> __device__ T Sum(T (&values)[N]) { return Reduce(values, [](T a, T b) { return a + b; }); }
};

template <class T, int X, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int Y = 1, int Z = 1> struct BlockScan {
  static constexpr int threads = X * Y * Z, warps = (threads + 31) / 32;
  struct TempStorage { T totals[warps]; };
  TempStorage& storage;
  __device__ static TempStorage& own_storage() { __shared__ TempStorage own; return own; }
  __device__ BlockScan() : storage(own_storage()) {}
  __device__ BlockScan(TempStorage& storage) : storage(storage) {}

  // The total of the threads before this one. Thread 0 gets its own value.
  template <class Op> __device__ T before(T value, Op op, T& total) {
    int rank = __pg_rank(), lane = rank % 32, count = threads % 32 ? ::min(threads - rank + lane, 32) : 32;
    value = __pg_scan(value, op, 0, count);
    if (lane == count - 1) storage.totals[rank / 32] = value;
    value = __pg_from_lane(__pg_lanes(0, count), value, ::max(lane - 1, 0));
    __syncthreads();
    total = storage.totals[0];
    for (int warp = 1; warp < warps; ++warp) {
      if (warp == rank / 32) value = lane ? op(total, value) : total;
      total = op(total, storage.totals[warp]);
    }
    return value;
  }
  template <class Op> __device__ void InclusiveScan(T value, T& result, Op op, T& total) {
    T earlier = before(value, op, total);
    result = __pg_rank() ? op(earlier, value) : value;
  }
  template <class Op> __device__ void ExclusiveScan(T value, T& result, T first, Op op, T& total) {
    T earlier = before(value, op, total);
    result = __pg_rank() ? op(first, earlier) : first;
  }
  template <class Op> __device__ void InclusiveScan(T value, T& result, Op op) { T total; InclusiveScan(value, result, op, total); }
  template <class Op> __device__ void ExclusiveScan(T value, T& result, T first, Op op) { T total; ExclusiveScan(value, result, first, op, total); }
  __device__ void InclusiveSum(T value, T& result, T& total) { InclusiveScan(value, result, [](T a, T b) { return a + b; }, total); }
  __device__ void ExclusiveSum(T value, T& result, T& total) { ExclusiveScan(value, result, T(), [](T a, T b) { return a + b; }, total); }
  __device__ void InclusiveSum(T value, T& result) { T total; InclusiveSum(value, result, total); }
  __device__ void ExclusiveSum(T value, T& result) { T total; ExclusiveSum(value, result, total); }

  // Each thread holds a run of neighbours.
  template <int N> __device__ void sums(T (&values)[N], T (&results)[N], T& total, bool is_inclusive) {
    T running = values[0];
    for (int i = 1; i < N; ++i) running = running + values[i];
    ExclusiveSum(running, running, total);
    for (int i = 0; i < N; ++i) {
      T next = running + values[i];
      results[i] = is_inclusive ? next : running;
      running = next;
    }
  }
  template <int N> __device__ void InclusiveSum(T (&values)[N], T (&results)[N], T& total) { sums(values, results, total, true); }
  template <int N> __device__ void ExclusiveSum(T (&values)[N], T (&results)[N], T& total) { sums(values, results, total, false); }
  template <int N> __device__ void InclusiveSum(T (&values)[N], T (&results)[N]) { T total; sums(values, results, total, true); }
  template <int N> __device__ void ExclusiveSum(T (&values)[N], T (&results)[N]) { T total; sums(values, results, total, false); }
};

}  // namespace cub
