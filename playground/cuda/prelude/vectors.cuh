// Loads and stores of several neighbouring elements with one instruction.

namespace pg {

template <int Step = 1, class T> PG_FUNCTION u32 pack(const T* registers) {
  if constexpr (sizeof(T) == 4) return bits(*registers);
  else if constexpr (sizeof(T) == 2) return bits(*registers) | bits(registers[Step]) << 16;
  else return bits(*registers) | bits(registers[Step]) << 8 | bits(registers[2 * Step]) << 16 | bits(registers[3 * Step]) << 24;
}

template <class T, int N> struct alignas(sizeof(T) * N) Vector {
  // Narrow elements travel packed in words, or the compiler would split the access.
  typedef choose<sizeof(T) < 4 && sizeof(T) * N >= 4, u32, choose<same<T, bool>, u8, T>> Part;
  static constexpr int per_part = sizeof(Part) / sizeof(T);
  Part parts[N / per_part];

  PG_FUNCTION T operator[](int n) const {
    if constexpr (per_part == 1) return parts[n];
    else return from_bits<T>(parts[n / per_part] >> n % per_part * 8 * sizeof(T));
  }
};

template <int N, class T> PG_FUNCTION Vector<T, N> load_vector(const T* at) {
  return *reinterpret_cast<const Vector<T, N>*>(at);
}

// Every `Step`-th register, so that a step of 0 repeats one value.
template <int N, int Step = 1, class T> PG_FUNCTION Vector<T, N> vector_of(const T* registers) {
  constexpr int per_part = Vector<T, N>::per_part;
  Vector<T, N> vector;
  PG_EACH(n, N / per_part, 1) {
    if constexpr (per_part == 1) vector.parts[n] = registers[n * Step];
    else vector.parts[n] = pack<Step>(registers + n * per_part * Step);
  }
  return vector;
}
template <int N, class T> PG_FUNCTION Vector<T, N> repeated(T value) { return vector_of<N, 0>(&value); }

template <int N, class T> PG_FUNCTION void store_vector(T* at, Vector<T, N> vector) {
  *reinterpret_cast<Vector<T, N>*>(at) = vector;
}

template <int N, int Count> PG_FUNCTION bool crosses_edge(const bool (&mask)[Count]) {
  bool crosses = false;
  PG_EACH(r, Count, N) crosses |= mask[r] & !mask[r + N - 1];
  return crosses;
}

}  // namespace pg
