// nvcuda::wmma, on the instruction mma.sync. Each lane loads and stores its own elements, so they are checked and proved.
//
// mma.sync multiplies a left operand of 16 rows by a right operand of 8 columns; ir/matrix_instructions.py says which lane
// holds what. A larger fragment is several of those. The shape 8 x 32 is computed transposed, with B on the left.
#pragma once
#include "cuda_bf16.h"

// Takes a lane's elements of the left operand, then of the right one, then of the accumulator.
template <class Sums, class... Elements> __device__ Sums __pg_mma(Elements...);
template <class T> __device__ bool __pg_suits_ldmatrix(const T* at, long span);
template <class Elements, class T> __device__ Elements __pg_load_operand(const T* at, long span, unsigned stride, bool is_left, bool is_dense);
__device__ float __pg_tf32(float);

namespace nvcuda {
namespace wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };
namespace precision { struct tf32; }
__device__ inline float __float_to_tf32(float x) { return __pg_tf32(x); }

template <class Use, int m, int n, int k, class T, class Layout = void> struct fragment {
  typedef std::conditional_t<__is_same(T, precision::tf32), float, T> element_type, storage_element_type;
  static constexpr bool is_sum = __is_same(Use, accumulator), is_a = __is_same(Use, matrix_a);
  static constexpr bool is_transposed = m < 16 && n > 8, is_left = is_a != is_transposed;
  static constexpr int distinct = (is_sum ? m * n : is_a ? m * k : n * k) / 32;
  // An operand of halves has 16 elements whatever its shape, so some are repeated.
  static constexpr int num_elements = __is_same(T, __half) && !is_sum ? 16 : distinct, num_storage_elements = num_elements;
  element_type x[num_elements];

  // How many neighbouring elements lie side by side in the matrix, and whether they do so along a row.
  static constexpr int run = is_sum ? 2 : sizeof(element_type) > 4 ? 1 : 4 / sizeof(element_type);
  static constexpr bool runs_along_rows = is_sum ? !is_transposed : is_a;

  // Where the run that starts with element i lies: its line (a row, if runs lie along rows), and its place in that line.
  static constexpr int lines_per_part = (is_sum || is_left) && k > 4 ? 2 : 1;
  static constexpr int runs_per_line = (is_sum ? (is_transposed ? m : n) : k) / (4 * run);
  static constexpr int line(int i) { return (i / run % lines_per_part + i / run / (lines_per_part * runs_per_line) * lines_per_part) * 8; }
  static constexpr int place(int i) { return i / run / lines_per_part % runs_per_line * 4 * run; }
};

template <class T, int n> struct alignas(n * sizeof(T)) __pg_run { T x[n]; };

// Moves the elements from First on. If `dense`, a line is contiguous in memory.
template <bool Stores, int First, class Fragment, class T> __device__ void __pg_move(Fragment& f, T* at, unsigned stride, bool dense) {
  if constexpr (First < Fragment::distinct) {
    constexpr int run = Fragment::run, first_line = Fragment::line(First), first_place = Fragment::place(First);
    typedef __pg_run<std::remove_cv_t<T>, run> Run;
    unsigned line = __pg_lane() / 4 + first_line, place = __pg_lane() % 4 * run + first_place;
    Run held;
    if constexpr (Stores) {
      held.x[0] = f.x[First];
      held.x[1] = f.x[First + 1];
      if (dense) {
        *(Run*)(at + (line * stride + place)) = held;
      } else {
        at[place * stride + line] = held.x[0];
        at[(place + 1) * stride + line] = held.x[1];
      }
    } else {
      if (dense) held = *(const Run*)(at + (line * stride + place));
#pragma unroll
      for (int j = 0; j < run; ++j) {
        f.x[First + j] = dense ? held.x[j] : at[(place + j) * stride + line];
#pragma unroll
        for (int copy = Fragment::distinct; copy < Fragment::num_elements; copy += Fragment::distinct) f.x[First + j + copy] = f.x[First + j];
      }
    }
    __pg_move<Stores, First + run>(f, at, stride, dense);
  }
}

template <int First, class Fragment, class T> __device__ void __pg_copy(Fragment& f, const T* elements) {
  if constexpr (First < Fragment::num_elements) {
    f.x[First] = elements[First % Fragment::distinct];
    f.x[First + 1] = elements[(First + 1) % Fragment::distinct];
    __pg_copy<First + 2>(f, elements);
  }
}

template <class Use, int m, int n, int k, class T, class Layout>
__device__ void load_matrix_sync(
    fragment<Use, m, n, k, T, Layout>& f, const typename fragment<Use, m, n, k, T, Layout>::element_type* at, unsigned stride) {
  static_assert(!__is_same(Use, accumulator), "an accumulator is loaded with a layout: mem_row_major or mem_col_major");
  __syncwarp();
  typedef fragment<Use, m, n, k, T, Layout> Fragment;
  constexpr bool dense = __is_same(Layout, row_major) == __is_same(Use, matrix_a);
  if constexpr (Fragment::run == 2) {
    constexpr long lines = 32 * Fragment::distinct / k;
    long span = dense ? (lines - 1) * stride + k : (k - 1l) * stride + lines;
    if (__pg_suits_ldmatrix(at, span)) {
      struct Elements { T x[Fragment::distinct]; };
      Elements held = __pg_load_operand<Elements>(at, span, stride, Fragment::is_left, dense);
      __pg_copy<0>(f, held.x);
      return;
    }
  }
  __pg_move<false, 0>(f, at, stride, dense);
}

template <int m, int n, int k, class T>
__device__ void load_matrix_sync(fragment<accumulator, m, n, k, T>& f, const T* at, unsigned stride, layout_t layout) {
  __syncwarp();
  __pg_move<false, 0>(f, at, stride, (layout == mem_row_major) == fragment<accumulator, m, n, k, T>::runs_along_rows);
}

template <int m, int n, int k, class T>
__device__ void store_matrix_sync(T* at, const fragment<accumulator, m, n, k, T>& f, unsigned stride, layout_t layout) {
  __syncwarp();
  __pg_move<true, 0>(f, at, stride, (layout == mem_row_major) == fragment<accumulator, m, n, k, T>::runs_along_rows);
  __syncwarp();
}

template <class Fragment> __device__ void fill_fragment(Fragment& f, typename Fragment::element_type value) {
#pragma unroll
  for (int i = 0; i < Fragment::num_elements; ++i) f.x[i] = value;
}

// One instruction: the four sums from First on, with the left operand's elements from OfLeft on, and the right one's from OfRight on.
template <int First, int OfLeft, int OfRight, class TypeD, class Left, class Right, class TypeC>
__device__ void __pg_multiply(TypeD& d, const Left& a, const Right& b, const TypeC& c) {
  constexpr bool is_integer = __is_integral(typename Left::element_type);
  typedef std::conditional_t<is_integer, int, float> Sum;
  typedef std::conditional_t<is_integer, int4, float4> Sums;
  Sum c0 = c.x[First], c1 = c.x[First + 1], c2 = c.x[First + 2], c3 = c.x[First + 3];
  Sums sums;
  if constexpr (Left::run == 1) {
    sums = __pg_mma<Sums>(a.x[OfLeft], a.x[OfLeft + 1], a.x[OfLeft + 2], a.x[OfLeft + 3], b.x[OfRight], b.x[OfRight + 1], c0, c1, c2, c3);
  } else {
    sums = __pg_mma<Sums>(a.x[OfLeft], a.x[OfLeft + 1], a.x[OfLeft + 2], a.x[OfLeft + 3], a.x[OfLeft + 4], a.x[OfLeft + 5], a.x[OfLeft + 6], a.x[OfLeft + 7],
                          b.x[OfRight], b.x[OfRight + 1], b.x[OfRight + 2], b.x[OfRight + 3], c0, c1, c2, c3);
  }
  d.x[First] = sums.x;
  d.x[First + 1] = sums.y;
  d.x[First + 2] = sums.z;
  d.x[First + 3] = sums.w;
}

template <int m, int n, int k, class TypeD, class TypeA, class LayoutA, class TypeB, class LayoutB, class TypeC>
__device__ void mma_sync(fragment<accumulator, m, n, k, TypeD>& d, const fragment<matrix_a, m, n, k, TypeA, LayoutA>& a,
                         const fragment<matrix_b, m, n, k, TypeB, LayoutB>& b, const fragment<accumulator, m, n, k, TypeC>& c,
                         bool saturates = false) {
  if (saturates) __pg_lacks("mma_sync with saturation");
  if constexpr (__is_same(TypeA, double)) {
    double first = c.x[0], second = c.x[1];
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      double left = __shfl_sync(~0u, a.x[0], j, 4);
      first = fma(left, __shfl_sync(~0u, b.x[0], __pg_lane() % 4 * 8 + j), first);
      second = fma(left, __shfl_sync(~0u, b.x[0], __pg_lane() % 4 * 8 + 4 + j), second);
    }
    d.x[0] = first;
    d.x[1] = second;
  } else if constexpr (m == 16) {
    __pg_multiply<0, 0, 0>(d, a, b, c);
    __pg_multiply<4, 0, k / 4>(d, a, b, c);
  } else if constexpr (m == 32) {
    __pg_multiply<0, 0, 0>(d, a, b, c);
    __pg_multiply<4, 8, 0>(d, a, b, c);
  } else {
    __pg_multiply<0, 0, 0>(d, b, a, c);
    __pg_multiply<4, 8, 0>(d, b, a, c);
  }
}

}  // namespace wmma
}  // namespace nvcuda
