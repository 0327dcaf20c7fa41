// Loads and stores with a hint for the caches.

namespace pg {

#define PG_HINTED_LOAD(hint) template <class T> PG_FUNCTION T load_##hint(const T* at) { \
  return from_bits<T>(__ld##hint(reinterpret_cast<const Bits<T>*>(at))); }
#define PG_HINTED_STORE(hint) template <class T> PG_FUNCTION void store_##hint(T* at, T x) { \
  __st##hint(reinterpret_cast<Bits<T>*>(at), Bits<T>(bits(x))); }
PG_HINTED_LOAD(ca) PG_HINTED_LOAD(cs) PG_HINTED_LOAD(lu)
PG_HINTED_STORE(wb) PG_HINTED_STORE(cg) PG_HINTED_STORE(cs) PG_HINTED_STORE(wt)

}  // namespace pg
