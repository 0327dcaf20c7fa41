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

// `at(r)` is the address of register r, and `inside(r)` whether it is in range. Whole vectors move under a
// predicate, so that all are in flight at once. The rare one that crosses the array's edge is left to one branch.
template <int N, int Count, class Inside> PG_FUNCTION bool any_crosses_edge(Inside inside) {
  bool crosses = false;
  PG_EACH(r, Count, N) crosses |= inside(r) & !inside(r + N - 1);
  return crosses;
}

template <int N, class T, int Count, class At, class Inside>
PG_FUNCTION void load_vectors(T (&registers)[Count], At at, Inside inside, T padding) {
  Vector<T, N> vectors[Count / N];
  T elements[N];
  PG_EACH(n, N, 1) elements[n] = padding;
  PG_EACH(r, Count, N) {
    vectors[r / N].pack(elements);
    if (inside(r + N - 1)) vectors[r / N] = *reinterpret_cast<const Vector<T, N>*>(at(r));
  }
  if (any_crosses_edge<N, Count>(inside)) PG_EACH(r, Count, N) if (inside(r) && !inside(r + N - 1)) {
    PG_EACH(n, N - 1, 1) elements[n] = inside(r + n) ? load(at(r) + n) : padding;
    vectors[r / N].pack(elements);
  }
  PG_EACH(r, Count, N) vectors[r / N].unpack(registers + r);
}

template <int N, class T, int Count, class At, class Inside>
PG_FUNCTION void store_vectors(const T (&registers)[Count], At at, Inside inside) {
  Vector<T, N> vectors[Count / N];
  PG_EACH(r, Count, N) {
    vectors[r / N].pack(registers + r);
    if (inside(r + N - 1)) *reinterpret_cast<Vector<T, N>*>(at(r)) = vectors[r / N];
  }
  if (any_crosses_edge<N, Count>(inside)) PG_EACH(r, Count, N) if (!inside(r + N - 1)) {
    T elements[N];
    vectors[r / N].unpack(elements);
    PG_EACH(n, N - 1, 1) if (inside(r + n)) at(r)[n] = elements[n];
  }
}

}  // namespace pg
