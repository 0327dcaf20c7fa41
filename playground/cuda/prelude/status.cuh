// How a kernel reports to the host and is stopped by it. A trap would kill the CUDA context, so a
// bad access is skipped, remembered in registers, and published when its thread ends.

namespace pg {

// Each field is a 64-bit word, and status.py lists them in the same order. All are zero between launches.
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

// Holds a thread's first fault. When the thread ends, it reports the fault, and the lowest thread's report wins.
template <class Detail, int Count> struct Watch {
  Status* status;
  u32 site = 0;
  Detail details[Count] = {};
  // Under a tile scheduler: the block of the kernel's own grid that this one stands for, or stood for at its fault.
  i32 piece = -1;

  PG_FUNCTION void enter(i32 number) { piece = site ? piece : number; }

  template <class... Values> PG_FUNCTION void check(bool holds, u32 where, Values... values) {
    // Selects, not a branch, which would keep the compiler from overlapping the loads around it.
    bool first = !holds & !site;
    site = first ? where : site;
    Detail* next = details;
    ((*next = first ? Detail(bits(values)) : *next, ++next), ...);
  }

  PG_FUNCTION bool stop_requested() const { return site || fresh(status->stop); }

  PG_FUNCTION ~Watch() {
    if (!site) return;
    u64 key = ~(piece < 0 ? thread_in_launch() : u64(piece) * block_threads() + thread_in_block());
    atomicAdd(&status->faulting_threads, 1ull);
    // Other threads may be waiting for something that the fault has skipped, so tell them to stop.
    fresh(status->stop) = 1;
    if (atomicMax(&status->inverted_lowest_thread, key) > key) return;
    call_host(status);
    while (fresh(status->inverted_lowest_thread) == key) {
      // With a fence anywhere in the kernel, ptxas would make each of its atomics wait for a result.
      u64 was_held;
      asm volatile("atom.acquire.gpu.exch.b64 %0, [%1], 1;" : "=l"(was_held) : "l"(&status->lock) : "memory");
      if (was_held) continue;
      if (fresh(status->inverted_lowest_thread) == key) {
        fresh(status->fault_site) = site;
        PG_EACH(n, Count, 1) fresh(status->fault_details[n]) = details[n];
      }
      asm volatile("st.release.gpu.u64 [%0], 0;" :: "l"(&status->lock) : "memory");
      break;
    }
  }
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
