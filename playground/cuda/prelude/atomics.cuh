// Relaxed atomics on every dtype. The kernel adds the fences that a stronger order needs.

namespace pg {

enum Scope { block, device, system };
#define PG_SCOPED(call, ...) \
  (S == block ? call##_block(__VA_ARGS__) : S == device ? call(__VA_ARGS__) : call##_system(__VA_ARGS__))

// Enough to acquire or release, and quicker than __threadfence(), which is sequentially consistent.
template <Scope S> PG_FUNCTION void fence() {
  if constexpr (S == block) asm volatile("fence.acq_rel.cta;" ::: "memory");
  else if constexpr (S == device) asm volatile("fence.acq_rel.gpu;" ::: "memory");
  else asm volatile("fence.acq_rel.sys;" ::: "memory");
}

template <class T> PG_FUNCTION Bits<T>* as_bits(T* at) { return reinterpret_cast<Bits<T>*>(at); }

template <Scope S, class T> PG_FUNCTION T atomic_load(const T* at) {
  return from_bits<T>(*reinterpret_cast<const volatile Bits<T>*>(at));
}
template <Scope S, class T> PG_FUNCTION T atomic_store(T* at, T x) {
  *reinterpret_cast<volatile Bits<T>*>(at) = bits(x);
  return x;
}

template <Scope S, class T> PG_FUNCTION T atomic_cas(T* at, T expected, T x) {
  if constexpr (is_half<T>) {
    T old;
    asm volatile("atom.sys.cas.b16 %0, [%1], %2, %3;" : "=h"(old.bits) : "l"(at), "h"(expected.bits), "h"(x.bits) : "memory");
    return old;
  } else {
    return from_bits<T>(PG_SCOPED(atomicCAS, as_bits(at), bits(expected), bits(x)));
  }
}

// A compare-and-swap loop, for the operations that have no instruction of their own.
template <Scope S, class T, class Update> PG_FUNCTION T atomic_update(T* at, Update update) {
  for (T old = atomic_load<S>(at);;) {
    T wanted = update(old);
    if (bits(wanted) == bits(old)) return old;
    T found = atomic_cas<S>(at, old, wanted);
    if (bits(found) == bits(old)) return old;
    old = found;
  }
}

template <class T> using Computed = choose<is_half<T>, f32, T>;

template <Scope S, class T> PG_FUNCTION T atomic_add(T* at, T x) {
  if constexpr (is_half<T>) return atomic_update<S>(at, [x](T old) { return cast<T>(cast<f32>(old) + cast<f32>(x)); });
  else if constexpr (is_float<T>) return PG_SCOPED(atomicAdd, at, x);
  else return PG_SCOPED(atomicAdd, as_bits(at), bits(x));
}
template <Scope S, class T> PG_FUNCTION T atomic_min(T* at, T x) {
  if constexpr (!is_float<T>) return PG_SCOPED(atomicMin, at, x);
  else return atomic_update<S>(at, [x](T old) { return cast<T>(::fmin(cast<Computed<T>>(old), cast<Computed<T>>(x))); });
}
template <Scope S, class T> PG_FUNCTION T atomic_max(T* at, T x) {
  if constexpr (!is_float<T>) return PG_SCOPED(atomicMax, at, x);
  else return atomic_update<S>(at, [x](T old) { return cast<T>(::fmax(cast<Computed<T>>(old), cast<Computed<T>>(x))); });
}
template <Scope S, class T> PG_FUNCTION T atomic_and(T* at, T x) { return PG_SCOPED(atomicAnd, as_bits(at), bits(x)); }
template <Scope S, class T> PG_FUNCTION T atomic_or(T* at, T x) { return PG_SCOPED(atomicOr, as_bits(at), bits(x)); }
template <Scope S, class T> PG_FUNCTION T atomic_xor(T* at, T x) { return PG_SCOPED(atomicXor, as_bits(at), bits(x)); }
template <Scope S, class T> PG_FUNCTION T atomic_exch(T* at, T x) {
  return from_bits<T>(PG_SCOPED(atomicExch, as_bits(at), bits(x)));
}
template <Scope S, class T> PG_FUNCTION T atomic_inc(T* at, T limit) {
  if constexpr (same<T, u32>) return PG_SCOPED(atomicInc, at, limit);
  else return atomic_update<S>(at, [limit](T old) { return old >= limit ? T(0) : add(old, T(1)); });
}
template <Scope S, class T> PG_FUNCTION T atomic_dec(T* at, T limit) {
  if constexpr (same<T, u32>) return PG_SCOPED(atomicDec, at, limit);
  else return atomic_update<S>(at, [limit](T old) { return old == 0 || old > limit ? limit : sub(old, T(1)); });
}

}  // namespace pg
