// Cooperative groups: the grid, the block, tiles of up to a warp, and the lanes that run together.
#pragma once

namespace cooperative_groups {

__device__ inline unsigned __pg_block_size() { return blockDim.x * blockDim.y * blockDim.z; }
__device__ inline unsigned __pg_block_rank() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
// The lanes of the aligned run of `size` lanes that holds this one.
__device__ inline unsigned __pg_tile_lanes(unsigned size) { return size == 32 ? ~0u : ((1u << size) - 1) << (__pg_lane() & -size); }

// Any group. Its kind is a constant once the functions that take it are inlined.
struct thread_group {
  enum Kind { grid, block, lanes } kind;
  unsigned mask, count, rank;
  __device__ unsigned size() const { return count; }
  __device__ unsigned num_threads() const { return count; }
  __device__ unsigned thread_rank() const { return rank; }
  __device__ void sync() const {
    if (kind == block) __syncthreads();
    else if (kind == lanes) __syncwarp(mask);
    else __pg_grid_sync();
  }
};

struct thread_block {
  static __device__ void sync() { __syncthreads(); }
  static __device__ unsigned size() { return __pg_block_size(); }
  static __device__ unsigned num_threads() { return size(); }
  static __device__ unsigned thread_rank() { return __pg_block_rank(); }
  static __device__ dim3 group_index() { return dim3(blockIdx.x, blockIdx.y, blockIdx.z); }
  static __device__ dim3 thread_index() { return dim3(threadIdx.x, threadIdx.y, threadIdx.z); }
  static __device__ dim3 dim_threads() { return dim3(blockDim.x, blockDim.y, blockDim.z); }
  static __device__ dim3 group_dim() { return dim_threads(); }
  __device__ operator thread_group() const { return {thread_group::block, 0, size(), thread_rank()}; }
};

struct grid_group {
  static __device__ bool is_valid() { return true; }
  static __device__ void sync() { __pg_grid_sync(); }
  static __device__ unsigned long long num_blocks() { return 1ull * gridDim.x * gridDim.y * gridDim.z; }
  static __device__ unsigned long long block_rank() { return (1ull * blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
  static __device__ unsigned long long size() { return num_blocks() * __pg_block_size(); }
  static __device__ unsigned long long num_threads() { return size(); }
  static __device__ unsigned long long thread_rank() { return block_rank() * __pg_block_size() + __pg_block_rank(); }
  static __device__ dim3 block_index() { return thread_block::group_index(); }
  static __device__ dim3 dim_blocks() { return dim3(gridDim.x, gridDim.y, gridDim.z); }
  static __device__ dim3 group_dim() { return dim_blocks(); }
  __device__ operator thread_group() const { return {thread_group::grid, 0, unsigned(size()), unsigned(thread_rank())}; }
};

template <unsigned Size, class Parent = void> struct thread_block_tile {
  static_assert(Size > 0 && (Size & (Size - 1)) == 0, "the size of a tile is a power of two");
  // Which of its parent's tiles this is, and how many there are.
  unsigned meta_rank, meta_size;
  template <class Other> __device__ operator thread_block_tile<Size, Other>() const { return {meta_rank, meta_size}; }
  __device__ operator thread_group() const { return {thread_group::lanes, lanes(), Size, thread_rank()}; }
  __device__ unsigned meta_group_rank() const { return meta_rank; }
  __device__ unsigned meta_group_size() const { return meta_size; }
  static constexpr unsigned size() { return Size; }
  static constexpr unsigned num_threads() { return Size; }
  static __device__ unsigned thread_rank() { return __pg_block_rank() % Size; }
  static __device__ unsigned lanes() {
    if constexpr (Size > 32) { __pg_lacks("tiles of more than 32 threads"); return 0; }
    else return __pg_tile_lanes(Size);
  }
  // A mask of lanes, as a mask of ranks.
  static __device__ unsigned ranks(unsigned mask) { return Size == 32 ? mask : (mask & lanes()) >> (__pg_lane() & -Size); }
  static __device__ void sync() { __syncwarp(lanes()); }
  template <class T> static __device__ T shfl(T x, int rank) { return __pg_shuffled(x, [&](auto word) { return __shfl_sync(lanes(), word, rank, Size); }); }
  template <class T> static __device__ T shfl_up(T x, unsigned delta) { return __pg_shuffled(x, [&](auto word) { return __shfl_up_sync(lanes(), word, delta, Size); }); }
  template <class T> static __device__ T shfl_down(T x, unsigned delta) { return __pg_shuffled(x, [&](auto word) { return __shfl_down_sync(lanes(), word, delta, Size); }); }
  template <class T> static __device__ T shfl_xor(T x, unsigned bits) { return __pg_shuffled(x, [&](auto word) { return __shfl_xor_sync(lanes(), word, bits, Size); }); }
  static __device__ int any(int predicate) { return __any_sync(lanes(), predicate); }
  static __device__ int all(int predicate) { return __all_sync(lanes(), predicate); }
  static __device__ unsigned ballot(int predicate) { return ranks(__ballot_sync(lanes(), predicate)); }
  template <class T> static __device__ unsigned match_any(T x) { return ranks(__match_any_sync(lanes(), x)); }
  template <class T> static __device__ unsigned match_all(T x, int& same) { return ranks(__match_all_sync(lanes(), x, &same)); }
};

struct coalesced_group {
  unsigned mask;
  __device__ operator thread_group() const { return {thread_group::lanes, mask, size(), thread_rank()}; }
  __device__ unsigned lanes() const { return mask; }
  __device__ unsigned size() const { return __popc(mask); }
  __device__ unsigned num_threads() const { return size(); }
  __device__ unsigned thread_rank() const { return __popc(mask & ((1u << __pg_lane()) - 1)); }
  __device__ unsigned meta_group_rank() const { return 0; }
  __device__ unsigned meta_group_size() const { return 1; }
  // A binary search for the lane that has `rank` members below it.
  __device__ unsigned lane_of(unsigned rank) const {
    unsigned lane = 0;
    for (unsigned step = 16; step > 0; step /= 2) lane += __popc(mask & ((1u << (lane + step)) - 1)) <= rank ? step : 0;
    return lane;
  }
  __device__ unsigned ranks(unsigned chosen) const {
    unsigned packed = 0;
    for (int lane = 31; lane >= 0; --lane) packed = mask >> lane & 1 ? packed << 1 | (chosen >> lane & 1) : packed;
    return packed;
  }
  __device__ void sync() const { __syncwarp(mask); }
  template <class T> __device__ T shfl(T x, unsigned rank) const { return __pg_shuffled(x, [&](auto word) { return __shfl_sync(mask, word, lane_of(rank)); }); }
  template <class T> __device__ T shfl_up(T x, unsigned delta) const { return shfl(x, thread_rank() - (delta <= thread_rank() ? delta : 0)); }
  template <class T> __device__ T shfl_down(T x, unsigned delta) const { return shfl(x, thread_rank() + (thread_rank() + delta < size() ? delta : 0)); }
  __device__ int any(int predicate) const { return __any_sync(mask, predicate); }
  __device__ int all(int predicate) const { return __all_sync(mask, predicate); }
  __device__ unsigned ballot(int predicate) const { return ranks(__ballot_sync(mask, predicate)); }
  template <class T> __device__ unsigned match_any(T x) const { return ranks(__match_any_sync(mask, x)); }
  template <class T> __device__ unsigned match_all(T x, int& same) const { return ranks(__match_all_sync(mask, x, &same)); }
};

__device__ inline thread_block this_thread_block() { return {}; }
__device__ inline grid_group this_grid() { return {}; }
__device__ inline coalesced_group coalesced_threads() { return {__activemask()}; }
__device__ inline thread_block_tile<1> this_thread() { return {0, 1}; }

template <unsigned Size, class Parent> __device__ thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
  return {parent.thread_rank() / Size, (parent.size() + Size - 1) / Size};
}
template <class Parent> __device__ thread_group tiled_partition(const Parent& parent, unsigned size) {
  if constexpr (__is_same(Parent, coalesced_group)) __pg_lacks("tiles of a coalesced group");
  __pg_assert(size <= 32 && __popc(size) == 1, "the size of a tile is a power of two up to 32");
  return {thread_group::lanes, __pg_tile_lanes(size), size, parent.thread_rank() % size};
}
template <class Parent, class T> __device__ coalesced_group labeled_partition(const Parent& parent, T label) {
  return {__match_any_sync(parent.lanes(), label)};
}
template <class Parent> __device__ coalesced_group binary_partition(const Parent& parent, bool side) {
  return labeled_partition(parent, int(side));
}

template <class Group> __device__ void sync(const Group& group) { group.sync(); }
template <class Group> __device__ void synchronize(const Group& group) { group.sync(); }
template <class Group> __device__ auto thread_rank(const Group& group) { return group.thread_rank(); }
template <class Group> __device__ auto group_size(const Group& group) { return group.size(); }
template <class Group, class F> __device__ void invoke_one(const Group& group, F function) { if (group.thread_rank() == 0) function(); }

// Here `less` and `greater` give the smaller and the larger value.
#define __PG_COMBINER(name, ...) template <class T> struct name { __device__ T operator()(T a, T b) const { return __VA_ARGS__; } };
__PG_COMBINER(plus, a + b) __PG_COMBINER(less, b < a ? b : a) __PG_COMBINER(greater, a < b ? b : a)
__PG_COMBINER(bit_and, a & b) __PG_COMBINER(bit_or, a | b) __PG_COMBINER(bit_xor, a ^ b)

template <class Group, class T, class Op> __device__ T inclusive_scan(const Group& group, T x, Op combine) {
#pragma unroll
  for (int level = 0; level < 5; ++level) {
    if (1u << level < group.size()) {
      T earlier = group.shfl_up(x, 1u << level);
      if (group.thread_rank() >= 1u << level) x = combine(x, earlier);
    }
  }
  return x;
}
template <class Group, class T, class Op> __device__ T exclusive_scan(const Group& group, T x, Op combine) {
  T earlier = group.shfl_up(inclusive_scan(group, x, combine), 1);
  return group.thread_rank() == 0 ? T{} : earlier;
}
template <class Group, class T> __device__ T inclusive_scan(const Group& group, T x) { return inclusive_scan(group, x, plus<T>()); }
template <class Group, class T> __device__ T exclusive_scan(const Group& group, T x) { return exclusive_scan(group, x, plus<T>()); }

template <unsigned Distance, class Tile, class T, class Op> __device__ T __pg_butterfly(const Tile& tile, T x, Op combine) {
  if constexpr (Distance == 0) return x;
  else return __pg_butterfly<Distance / 2>(tile, T(combine(x, tile.shfl_xor(x, Distance))), combine);
}
template <unsigned Size, class Parent, class T, class Op> __device__ T reduce(const thread_block_tile<Size, Parent>& tile, T x, Op combine) {
  return __pg_butterfly<Size / 2>(tile, x, combine);
}
template <class T, class Op> __device__ T reduce(const coalesced_group& group, T x, Op combine) {
  return group.shfl(inclusive_scan(group, x, combine), group.size() - 1);
}

}  // namespace cooperative_groups
