// How a kernel reports to the host and is stopped by it. A trap would kill the CUDA context, so a
// bad access is skipped, remembered in registers, and published when its thread ends.

namespace pg {

// One 64-bit word a field, in the order of status.py. All zero between launches.
struct Status {
  u64 stop, stopped_in, lock, faulting_threads, inverted_lowest_thread, fault_site;
  u64 grid_arrivals, grid_generation, printed_lines, reserved_words, printed_words;
  u64 fault_details[64];
  u64 attention;  // The address of a flag in host memory, which says that there is something to read.
  u64 printed[1 << 20];
};

PG_FUNCTION volatile u64& fresh(u64& word) { return word; }
PG_FUNCTION void call_host(Status* status) { *reinterpret_cast<volatile u32*>(status->attention) = 1; }

PG_FUNCTION u64 thread_in_launch() {
  return ((u64(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * block_threads() + thread_in_block();
}

template <class Detail, int Count> struct Watch {
  Status* status;
  u32 site = 0, steps = 0;
  Detail details[Count] = {};

  template <class... Values> PG_FUNCTION bool check(bool holds, u32 where, Values... values) {
    // Selects, not a branch, which would keep the compiler from overlapping the loads around it.
    bool first = !holds & !site;
    site = first ? where : site;
    Detail* next = details;
    ((*next = first ? Detail(bits(values)) : *next, ++next), ...);
    return holds;
  }

  // Reading the stop word is slow, so loops do it only once in thousands of steps.
  // With `Together`, the whole block agrees, since its warps may be waiting for each other.
  template <bool Together = false> PG_FUNCTION bool should_stop(u32 taken, u32 loop) {
    if ((steps += taken) < 4096) return false;
    steps = 0;
    bool stop = site || fresh(status->stop);
    if (!(Together ? __syncthreads_or(stop) : stop)) return false;
    status->stopped_in = loop;
    return true;
  }

  PG_FUNCTION ~Watch() {
    if (!site) return;
    u64 key = ~thread_in_launch();
    atomicAdd(&status->faulting_threads, 1ull);
    // A fault may have left others waiting for ever.
    fresh(status->stop) = 1;
    if (atomicMax(&status->inverted_lowest_thread, key) > key) return;
    call_host(status);
    while (fresh(status->inverted_lowest_thread) == key) {
      if (atomicExch(&status->lock, 1ull)) continue;
      __threadfence();
      if (fresh(status->inverted_lowest_thread) == key) {
        fresh(status->fault_site) = site;
        PG_EACH(n, Count, 1) fresh(status->fault_details[n]) = details[n];
      }
      __threadfence();
      atomicExch(&status->lock, 0ull);
      break;
    }
  }
};

// Python's range, cut into strips so that the loop over one strip has nothing else to do.
template <class T> struct Strips {
  T index, step;
  Word<T> left;
  u32 length = 0;

  PG_FUNCTION Strips(T start, T stop, T step) : index(start), step(step) {
    if (step > 0) left = start < stop ? (Word<T>(stop) - Word<T>(start) - 1) / Word<T>(step) + 1 : 0;
    else left = start > stop && step ? (Word<T>(start) - Word<T>(stop) - 1) / Word<T>(neg(step)) + 1 : 0;
  }

  struct Cursor {
    T index, step;
    u32 count;
    PG_FUNCTION T operator*() const { return index; }
    PG_FUNCTION void operator++() { index = add(index, step); ++count; }
    PG_FUNCTION bool operator!=(u32 length) const { return count < length; }
  };
  PG_FUNCTION bool next(u32 longest) {
    index = add(index, mul(T(length), step));
    length = u32(min(left, Word<T>(longest)));
    left -= length;
    return length;
  }
  PG_FUNCTION Cursor begin() const { return {index, step, 0}; }
  PG_FUNCTION u32 end() const { return length; }
};

// A line is its site, its thread and its values. The host does the formatting.
template <class... Values> PG_FUNCTION void print(Status* status, u32 site, Values... values) {
  constexpr u64 words = 2 + sizeof...(values);
  if (!atomicAdd(&status->printed_lines, 1ull)) call_host(status);
  u64 start = atomicAdd(&status->reserved_words, words);
  if (start + words > sizeof(status->printed) / 8) return;
  atomicMax(&status->printed_words, start + words);
  u64* next = status->printed + start;
  *next++ = site;
  *next++ = thread_in_launch();
  ((*next++ = bits(values)), ...);
}

}  // namespace pg
