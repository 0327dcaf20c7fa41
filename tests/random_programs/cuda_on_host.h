// Enough of CUDA for the machine's own C++ compiler to run the random kernels. Each thread is a coroutine, and
// all of them reach each barrier and each warp function, so waiting is just giving every other thread a turn.
#include <math.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __shared__ static

struct uint3 { unsigned x, y, z; };
struct uint2 { unsigned x, y; };
struct uchar4 { unsigned char x, y, z, w; };
struct float4 { float x, y, z, w; };
static uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }

constexpr unsigned THREADS = 64, BLOCKS = 2;
static uint3 threadIdx, blockIdx, blockDim = {THREADS, 1, 1};
static ucontext_t scheduler, contexts[THREADS];

static void __syncthreads() { swapcontext(&contexts[threadIdx.x], &scheduler); }

// What `read` makes of every thread's value.
template <class T, class Read> auto exchanged(T value, Read read) {
  static T values[THREADS];
  values[threadIdx.x] = value;
  __syncthreads();
  auto result = read(values, int(threadIdx.x));
  __syncthreads();
  return result;
}
#define SHUFFLE(name, source) \
  template <class T> T name(unsigned, T value, int n, int width) { \
    return exchanged(value, [=](T* all, int t) { return all[source]; }); \
  }
SHUFFLE(__shfl_sync, t / width * width + n % width)
SHUFFLE(__shfl_up_sync, t % width < n ? t : t - n)
SHUFFLE(__shfl_down_sync, t % width + n < width ? t + n : t)
SHUFFLE(__shfl_xor_sync, t ^ n)

static unsigned long long votes(bool vote) {
  return exchanged(vote, [](bool* all, int) {
    unsigned long long bits = 0;
    for (unsigned t = 0; t < THREADS; ++t) bits |= (unsigned long long)all[t] << t;
    return bits;
  });
}
static unsigned __ballot_sync(unsigned, bool vote) { auto bits = votes(vote); return bits >> (threadIdx.x & 32); }
static int __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote) != 0; }
static int __syncthreads_count(bool vote) { return __builtin_popcountll(votes(vote)); }
static int __syncthreads_or(bool vote) { return votes(vote) != 0; }

#define EXTREMES(A, B, T) \
  static T min(A a, B b) { return T(a) < T(b) ? a : b; } \
  static T max(A a, B b) { return T(a) > T(b) ? a : b; }
EXTREMES(int, int, int) EXTREMES(int, unsigned, unsigned) EXTREMES(unsigned, int, unsigned) EXTREMES(unsigned, unsigned, unsigned)

#define ATOMIC(name, T, update) static void name(T* at, T x) { *at = update; }
ATOMIC(atomicAdd, int, unsigned(*at) + x) ATOMIC(atomicAdd, unsigned, *at + x) ATOMIC(atomicSub, unsigned, *at - x)
ATOMIC(atomicMin, int, min(*at, x)) ATOMIC(atomicMax, int, max(*at, x)) ATOMIC(atomicOr, int, *at | x) ATOMIC(atomicXor, int, *at ^ x)

static int __popc(unsigned x) { return __builtin_popcount(x); }
static int __clz(int x) { return x ? __builtin_clz(x) : 32; }
static int __ffs(int x) { return __builtin_ffs(x); }
static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static float __fmul_rn(float a, float b) { return a * b; }
static int __float_as_int(float x) { int bits; memcpy(&bits, &x, 4); return bits; }
static long long __double_as_longlong(double x) { long long bits; memcpy(&bits, &x, 8); return bits; }

typedef void Kernel(void*, void*, void*, void*, void*, void*, int);
static struct { Kernel* kernel; void** arrays; int n; bool has_ended[THREADS]; } current;

static void run_thread() {
  void** a = current.arrays;
  current.kernel(a[0], a[1], a[2], a[3], a[4], a[5], current.n);
  current.has_ended[threadIdx.x] = true;
}

extern "C" void launch(Kernel* kernel, void** arrays, int n) {
  static char stacks[THREADS][1 << 17];
  for (blockIdx.x = 0; blockIdx.x < BLOCKS; ++blockIdx.x) {
    current = {kernel, arrays, n, {}};
    for (unsigned t = 0; t < THREADS; ++t) {
      getcontext(&contexts[t]);
      contexts[t].uc_stack.ss_sp = stacks[t];
      contexts[t].uc_stack.ss_size = sizeof(stacks[t]);
      contexts[t].uc_link = &scheduler;
      makecontext(&contexts[t], run_thread, 0);
    }
    for (bool is_running = true; is_running;) {
      is_running = false;
      for (threadIdx.x = 0; threadIdx.x < THREADS; ++threadIdx.x) {
        if (!current.has_ended[threadIdx.x]) swapcontext(&scheduler, &contexts[threadIdx.x]);
        is_running |= !current.has_ended[threadIdx.x];
      }
    }
  }
}
