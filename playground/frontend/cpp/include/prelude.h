// What every CUDA C++ file can use without an #include. Clang reads this before the cell.
//
// A function with no body is an intrinsic: frontend/cpp/library builds it, by its name. A function with a body is
// inlined and proved like the user's own code. Names that start with __pg_ or __PG_ are ours.
#pragma once

#define __CUDACC__ 1
// Code that chooses by the version takes its newer path.
#define __NVCC__ 1
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
#define CUDART_VERSION 13000
#define CUDA_VERSION 13000
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __managed__ __attribute__((device))
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define __maxnreg__(count)
// The undeclared name leaves the kernel to NVRTC, and its parameters are still read.
#define __cluster_dims__(...) __attribute__((annotate("", __cluster_dims__)))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)

#define __PG_INTRINSIC __host__ __device__
#define __PG_INLINE __host__ __device__ inline

// Sends the kernel to NVRTC alone, and tells the user what caused that.
__PG_INTRINSIC void __pg_lacks(const char* what);
template <class To, class From> __PG_INTRINSIC To __pg_bitcast(From);

// Clang needs -fnative-half-type to compute in __fp16.
typedef __fp16 __half;
typedef __bf16 __nv_bfloat16;

#include "playground/c_library.h"
#include "initializer_list"
#include "playground/traits.h"
#include "playground/vectors.h"
#include "playground/math.h"
#include "playground/intrinsics.h"
#include "playground/threads.h"
#include "playground/std.h"
#include "playground/launches.h"
