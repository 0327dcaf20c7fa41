// Loads and stores of several neighbouring elements with one instruction.

namespace pg {

template <class T> PG_FUNCTION u32 pack(const T* registers) {
  u32 word = 0;
  PG_EACH(n, 4 / sizeof(T), 1) word |= bits(registers[n]) << 8 * sizeof(T) * n;
  return word;
}

template <class T, int N> struct alignas(sizeof(T) * N) Vector {
  // Narrow elements travel packed in words, or the compiler would split the access.
  typedef choose<sizeof(T) < 4 && sizeof(T) * N >= 4, u32, choose<same<T, bool>, u8, T>> Part;
  static constexpr int per_part = sizeof(Part) / sizeof(T);
  Part parts[N / per_part];

  PG_FUNCTION void pack(const T* registers) {
    PG_EACH(n, N / per_part, 1) {
      if constexpr (per_part == 1) parts[n] = registers[n];
      else parts[n] = pg::pack(registers + n * per_part);
    }
  }
  PG_FUNCTION void unpack(T* registers) const {
    PG_EACH(n, N, 1) {
      if constexpr (per_part == 1) registers[n] = parts[n];
      else registers[n] = from_bits<T>(parts[n / per_part] >> n % per_part * 8 * sizeof(T));
    }
  }
};

template <int N, int Count> PG_FUNCTION bool crosses_edge(const bool (&mask)[Count]) {
  bool crosses = false;
  PG_EACH(r, Count, N) crosses |= mask[r] & !mask[r + N - 1];
  return crosses;
}

// `at(r)` is the address of register r. A whole vector is moved if `wanted(r)` is true for its last register.
template <int N, class T, int Count, class At, class Wanted>
PG_FUNCTION void load_each(Vector<T, N> (&vectors)[Count], At at, Wanted wanted, T padding) {
  T elements[N];
  PG_EACH(n, N, 1) elements[n] = padding;
  PG_EACH(v, Count, 1) {
    vectors[v].pack(elements);
    if (wanted(v * N + N - 1)) vectors[v] = *reinterpret_cast<const Vector<T, N>*>(at(v * N));
  }
}

template <int N, class T, int Count, class At, class Wanted>
PG_FUNCTION void load_vectors(T (&registers)[Count], At at, Wanted wanted, T padding) {
  Vector<T, N> vectors[Count / N];
  load_each(vectors, at, wanted, padding);
  PG_EACH(r, Count, N) vectors[r / N].unpack(registers + r);
}

template <int N, class T, int Count, class At, class Wanted>
PG_FUNCTION void load_packed(u32 (&words)[Count], At at, Wanted wanted, T padding) {
  constexpr int per_vector = sizeof(T) * N / 4;
  Vector<T, N> vectors[Count / per_vector];
  load_each(vectors, at, wanted, padding);
  PG_EACH(n, Count, 1) words[n] = vectors[n / per_vector].parts[n % per_vector];
}

template <int N, class T, int Count, class At, class Wanted>
PG_FUNCTION void store_vectors(const T (&registers)[Count], At at, Wanted wanted) {
  PG_EACH(r, Count, N) {
    Vector<T, N> vector;
    vector.pack(registers + r);
    if (wanted(r + N - 1)) *reinterpret_cast<Vector<T, N>*>(at(r)) = vector;
  }
}

}  // namespace pg
