// cuda::std is std, with a few additions in cuda.
#pragma once
#include "../array"

namespace cuda {
namespace std { using namespace ::std; }

template <class Left, class Right> constexpr auto ceil_div(Left a, Right b) { return a / b + (a % b != 0); }
template <class Left, class Right> constexpr auto round_up(Left a, Right b) { return ceil_div(a, b) * b; }
template <class T = void> struct minimum { template <class U> constexpr U operator()(U a, U b) const { return b < a ? b : a; } };
template <class T = void> struct maximum { template <class U> constexpr U operator()(U a, U b) const { return a < b ? b : a; } };
}  // namespace cuda
