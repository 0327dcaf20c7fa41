// Reductions, scans and the grid barrier, over those threads that have not returned.
// Every barrier here is a counting one, because a divergent kernel hangs if it mixes those with plain ones.

namespace pg {

constexpr u32 all_lanes = 0xFFFFFFFF;

template <class T> PG_FUNCTION T from_lane(T x, i32 source) { return from_bits<T>(__shfl_sync(all_lanes, bits(x), source)); }
PG_FUNCTION u32 live_lanes() { return __ballot_sync(all_lanes, true); }
// The nearest live lane below this one, or -1.
PG_FUNCTION i32 lane_before(u32 live) { return 31 - __clz(live & ((1u << lane()) - 1)); }

template <class T, class Op> PG_FUNCTION T warp_inclusive(T x, T, Op op) {
  u32 live = live_lanes();
  if (live == all_lanes) {
    PG_EACH(power, 5, 1) {
      T earlier = from_bits<T>(__shfl_up_sync(all_lanes, bits(x), 1 << power));
      if (lane() >= 1 << power) x = op(earlier, x);
    }
    return x;
  }
  // Some lanes are missing: follow links between live lanes, doubling their reach each time.
  i32 before = lane_before(live);
  PG_EACH(power, 5, 1) {
    i32 source = before < 0 ? lane() : before;
    T earlier = from_lane(x, source);
    if (before >= 0) x = op(earlier, x);
    before = from_lane(before, source);
  }
  return x;
}

template <class T, class Op> PG_FUNCTION T warp_exclusive(T x, T identity, Op op) {
  i32 before = lane_before(live_lanes());
  T earlier = from_lane(warp_inclusive(x, identity, op), before < 0 ? lane() : before);
  return before < 0 ? identity : earlier;
}

template <class T, class Op> PG_FUNCTION T warp_reduce(T x, T identity, Op op) {
  u32 live = live_lanes();
  if (live != all_lanes) return from_lane(warp_inclusive(x, identity, op), 31 - __clz(live));
  PG_EACH(power, 5, 1) x = op(x, from_bits<T>(__shfl_xor_sync(all_lanes, bits(x), 1 << power)));
  return x;
}

PG_FUNCTION u64* warp_totals() { PG_SHARED_WORDS(totals, 0, 32); return totals; }

// Combines the totals of the block's first `warps` warps.
template <class T, class Op> PG_FUNCTION T across_warps(T x, T identity, Op op, i32 warps) {
  T total = warp_reduce(x, identity, op);
  bool leader = lane_before(live_lanes()) < 0;
  u64* totals = warp_totals();
  // This barrier also waits until the previous call has finished reading the totals.
  if (barrier_count(true) != block_threads()) {
    if (leader) for (i32 other = 0; other < 32; ++other) atomicExch(totals + other, u64(bits(identity)));
    barrier_count(true);
  }
  if (leader) totals[warp()] = bits(total);
  barrier_count(true);
  for (i32 other = 0; other < warps; ++other) identity = op(identity, from_bits<T>(totals[other]));
  return identity;
}

template <class T, class Op> PG_FUNCTION T block_reduce(T x, T identity, Op op) {
  return across_warps(x, identity, op, (block_threads() + 31) / 32);
}
template <class T, class Op> PG_FUNCTION T block_inclusive(T x, T identity, Op op) {
  T earlier = across_warps(x, identity, op, warp());
  return op(earlier, warp_inclusive(x, identity, op));
}
template <class T, class Op> PG_FUNCTION T block_exclusive(T x, T identity, Op op) {
  T earlier = across_warps(x, identity, op, warp());
  return op(earlier, warp_exclusive(x, identity, op));
}

// Counts threads, not blocks, so that those which have returned are never waited for.
struct Grid {
  Status* status;

  // The low half of the word counts the threads that wait, and the high half those that have ended.
  PG_FUNCTION void count(u64 amount) {
    __threadfence();
    u64 now = atomicAdd(&status->grid_arrivals, amount) + amount, waiting = u32(now);
    if (waiting + (now >> 32) != u64(gridDim.x) * gridDim.y * gridDim.z * block_threads()) return;
    atomicAdd(&status->grid_arrivals, 0 - (waiting ? waiting : now));
    __threadfence();
    atomicAdd(&status->grid_generation, 1ull);
  }

  PG_FUNCTION void sync() {
    PG_SHARED_WORDS(leader, 64, 1);
    if (__ffs(__activemask()) - 1 == lane()) atomicExch(leader, u64(thread_in_block()));
    u32 live = barrier_count(true);
    if (*leader == thread_in_block()) {
      u64 generation = fresh(status->grid_generation);
      count(live);
      while (fresh(status->grid_generation) == generation && !fresh(status->stop)) {}
      __threadfence();
    }
    barrier_count(true);
  }

  PG_FUNCTION ~Grid() { count(1ull << 32); }
};

}  // namespace pg
