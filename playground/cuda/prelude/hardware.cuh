// The chip's own instructions for tiles: tensor cores, and copies that run beside the threads.

namespace pg {

struct alignas(64) TensorMap { u64 words[16]; };

PG_FUNCTION u32 shared_address(const void* at) { return u32(__cvta_generic_to_shared(at)); }

// A copy of no elements reads nothing, whatever its address.
template <class T> PG_FUNCTION void copy_async(T* target, const T* source, i32 elements) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
               :: "r"(shared_address(target)), "l"(source), "r"(elements * u32(sizeof(T))) : "memory");
}

// After a shuffle, ptxas knows that a branch on this is taken by whole warps, and can use uniform registers in it.
PG_FUNCTION u32 warp_leader() { return __shfl_sync(0xFFFFFFFF, threadIdx.x, 0); }

PG_FUNCTION bool elect() {
  u32 chosen;
  asm volatile("{\n\t.reg .pred one;\n\telect.sync _|one, 0xFFFFFFFF;\n\tselp.u32 %0, 1, 0, one;\n\t}" : "=r"(chosen));
  return chosen;
}

PG_FUNCTION void init_barrier(u64* barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(shared_address(barrier)), "r"(arrivals) : "memory");
}
PG_FUNCTION void sync_cluster() {
  asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}
PG_FUNCTION void arrive(u64* barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(shared_address(barrier)) : "memory");
}
PG_FUNCTION void arrive(u64* barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"(shared_address(barrier)), "r"(bytes) : "memory");
}
PG_FUNCTION void wait_barrier(u64* barrier, u32 parity) {
  asm volatile("{\n\t.reg .pred ended;\n\tagain:\n\tmbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n\t@!ended bra again;\n\t}"
               :: "r"(shared_address(barrier)), "r"(parity) : "memory");
}

PG_FUNCTION bool phase_ended(u64* barrier, u32 parity) {
  u32 ended;
  asm volatile("{\n\t.reg .pred ended;\n\t"
#if __CUDA_ARCH__ >= 900
               "mbarrier.try_wait.parity.shared::cta.b64 ended, [%1], %2;\n\t"
#else
               "mbarrier.test_wait.parity.shared::cta.b64 ended, [%1], %2;\n\t"
#endif
               "selp.u32 %0, 1, 0, ended;\n\t}" : "=r"(ended) : "r"(shared_address(barrier)), "r"(parity) : "memory");
  return ended;
}
// After a fault or an interrupt, threads end one by one. False says that those waited for may be gone.
PG_FUNCTION bool wait_barrier(u64* barrier, u32 parity, Status* status) {
  _Pragma("unroll 1") for (u32 tries = 1; !phase_ended(barrier, parity); ++tries)
    if (tries % 256 == 0 && fresh(status->stop)) return false;
  return true;
}

// A block's shared memory must outlive the copies into it, so the thread that starts them waits as it ends.
template <u32 Stages> struct AwaitAtExit {
  u64* full;
  const u32& started;

  PG_FUNCTION ~AwaitAtExit() {
    if (thread_in_block() == 0)
      PG_EACH(stage, Stages, 1) wait_barrier(full + stage, started <= stage || started > stage + Stages);
  }
};

// The low word of a matrix descriptor counts 16-byte chunks. The rest is known when the kernel is compiled.
template <class T> PG_FUNCTION u64 describe(const T* tiles, u32 offset, u64 layout) {
  u32 start = (shared_address(tiles) & 0x3FFFF) / 16 + offset / (16 / sizeof(T));
  return layout >> 32 << 32 | (start + u32(layout));
}

// Keeps the compiler from moving a use of these registers across a wgmma fence or wait.
PG_FUNCTION void pin(f32& x) { asm volatile("" : "+f"(x) :: "memory"); }
PG_FUNCTION void pin(i32& x) { asm volatile("" : "+r"(x) :: "memory"); }
PG_FUNCTION void pin(u32& x) { asm volatile("" : "+r"(x) :: "memory"); }

// ptxas cannot see `pin`, and would overwrite a left operand that a wgmma of the last iteration still reads.
// A store keeps those registers in use until the wait. It never runs, since a grid is never empty.
PG_FUNCTION void keep_until_here(const u32* words) {
  asm volatile("{ .reg .pred never; setp.eq.u32 never, %4, 0; @never st.volatile.shared.v4.u32 [%4], {%0, %1, %2, %3}; }"
      :: "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]), "r"(gridDim.z) : "memory");
}

}  // namespace pg
