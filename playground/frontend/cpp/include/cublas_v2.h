// A header for the host. Kernels rely only on the types that it brings with it.
#include "cuComplex.h"
#include "cuda_bf16.h"
