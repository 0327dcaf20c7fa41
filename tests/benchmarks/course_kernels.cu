// The kernels of course_kernels.py, statement for statement, with no bounds checks of the compiler's.

constexpr int THREADS = 256, WARP = 32, BINS = 256;
constexpr int TRANSPOSE_TILE = 32, TRANSPOSE_ROWS = 8, MATMUL_TILE = 16;

// The length of Python's range. NVRTC does not unroll a grid-stride loop unless it can count its iterations.
__device__ int steps(int first, int stop, int stride) { return (stop - first + stride - 1) / stride; }

extern "C" __global__ void add(float* __restrict__ z, const float* __restrict__ x,
                               const float* __restrict__ y, int size) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < size) z[i] = x[i] + y[i];
}

extern "C" __global__ void transpose(float* __restrict__ out, const float* __restrict__ x,
                                     int rows, int columns) {
    __shared__ float tile[TRANSPOSE_TILE][TRANSPOSE_TILE + 1];
    int tx = threadIdx.x, ty = threadIdx.y;
    int top = blockIdx.y * TRANSPOSE_TILE, left = blockIdx.x * TRANSPOSE_TILE;
    for (int j = 0; j < TRANSPOSE_TILE; j += TRANSPOSE_ROWS)
        if (top + ty + j < rows && left + tx < columns)
            tile[ty + j][tx] = x[(top + ty + j) * columns + left + tx];
    __syncthreads();
    for (int j = 0; j < TRANSPOSE_TILE; j += TRANSPOSE_ROWS)
        if (left + ty + j < columns && top + tx < rows)
            out[(left + ty + j) * rows + top + tx] = tile[tx][ty + j];
}

extern "C" __global__ void shuffle_sums(float* __restrict__ sums, const float* __restrict__ x, int size) {
    __shared__ float warp_sums[WARP];
    int thread = threadIdx.x;
    float total = 0;
    int first = blockIdx.x * blockDim.x + thread, stride = gridDim.x * blockDim.x;
    for (int n = 0; n < steps(first, size, stride); n++) total += x[first + n * stride];
    for (int step = 0; step < 5; step++) total += __shfl_down_sync(0xFFFFFFFF, total, 16 >> step);
    if (thread % WARP == 0) warp_sums[thread / WARP] = total;
    __syncthreads();
    if (thread == 0) {
        for (int warp = 1; warp < THREADS / WARP; warp++) total += warp_sums[warp];
        sums[blockIdx.x] = total;
    }
}

extern "C" __global__ void histogram(int* __restrict__ counts, const unsigned char* __restrict__ x,
                                     int size) {
    __shared__ int block_counts[BINS];
    int thread = threadIdx.x;
    block_counts[thread] = 0;
    __syncthreads();
    int first = blockIdx.x * blockDim.x + thread, stride = gridDim.x * blockDim.x;
    for (int n = 0; n < steps(first, size, stride); n++) atomicAdd(&block_counts[x[first + n * stride]], 1);
    __syncthreads();
    atomicAdd(&counts[thread], block_counts[thread]);
}

extern "C" __global__ void matmul(float* __restrict__ c, const float* __restrict__ a,
                                  const float* __restrict__ b, int depth, int columns) {
    __shared__ float a_tile[MATMUL_TILE][MATMUL_TILE], b_tile[MATMUL_TILE][MATMUL_TILE];
    int tx = threadIdx.x, ty = threadIdx.y;
    int column = blockIdx.x * blockDim.x + tx, row = blockIdx.y * blockDim.y + ty;
    float total = 0;
    for (int start = 0; start < depth; start += MATMUL_TILE) {
        a_tile[ty][tx] = a[row * depth + start + tx];
        b_tile[ty][tx] = b[(start + ty) * columns + column];
        __syncthreads();
        for (int k = 0; k < MATMUL_TILE; k++) total += a_tile[ty][k] * b_tile[k][tx];
        __syncthreads();
    }
    c[row * columns + column] = total;
}
