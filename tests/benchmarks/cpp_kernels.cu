// Kernels as courses teach them. One text is built twice: by us, with checks on, and by NVRTC alone.

#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define FULL_MASK 0xffffffffu

// A ladder of SGEMMs: C = alpha * A @ B, all row-major.

extern "C" __global__ void sgemm_naive(float* C, const float* A, const float* B, int M, int N, int K, float alpha) {
    const unsigned row = blockIdx.x * blockDim.x + threadIdx.x, col = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < M && col < N) {
        float sum = 0;
        for (int k = 0; k < K; ++k) sum += A[row * K + k] * B[k * N + col];
        C[row * N + col] = alpha * sum;
    }
}

extern "C" __global__ void sgemm_coalesced(float* C, const float* A, const float* B, int M, int N, int K, float alpha) {
    const int row = blockIdx.y * 32 + threadIdx.x / 32, col = blockIdx.x * 32 + threadIdx.x % 32;
    if (row >= M || col >= N) return;
    float sum = 0;
    for (int k = 0; k < K; ++k) sum += A[row * K + k] * B[k * N + col];
    C[row * N + col] = alpha * sum;
}

#define TILE 16
extern "C" __global__ void sgemm_shared(float* C, const float* A, const float* B, int M, int N, int K, float alpha) {
    __shared__ float As[TILE][TILE], Bs[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * TILE + ty, col = blockIdx.x * TILE + tx;
    float sum = 0;
    for (int t = 0; t < CEIL_DIV(K, TILE); ++t) {
        As[ty][tx] = row < M && t * TILE + tx < K ? A[row * K + t * TILE + tx] : 0.0f;
        Bs[ty][tx] = col < N && t * TILE + ty < K ? B[(t * TILE + ty) * N + col] : 0.0f;
        __syncthreads();
        for (int k = 0; k < TILE; ++k) sum += As[ty][k] * Bs[k][tx];
        __syncthreads();
    }
    if (row < M && col < N) C[row * N + col] = alpha * sum;
}

extern "C" __global__ void sgemm_column_tiled(float* C, const float* A, const float* B, int M, int N, int K, float alpha) {
    constexpr int BM = 64, BN = 64, BK = 8, TM = 8;
    __shared__ float As[BM * BK], Bs[BK * BN];
    const int col = threadIdx.x % BN, row = threadIdx.x / BN;
    A += blockIdx.y * BM * K;
    B += blockIdx.x * BN;
    C += blockIdx.y * BM * N + blockIdx.x * BN;
    float sums[TM] = {0};
    for (unsigned start = 0; start < K; start += BK) {
        As[threadIdx.x] = A[threadIdx.x / BK * K + threadIdx.x % BK];
        Bs[threadIdx.x] = B[row * N + col];
        __syncthreads();
        A += BK;
        B += BK * N;
        for (unsigned k = 0; k < BK; ++k) {
            float b = Bs[k * BN + col];
            for (unsigned i = 0; i < TM; ++i) sums[i] += As[(row * TM + i) * BK + k] * b;
        }
        __syncthreads();
    }
    for (unsigned i = 0; i < TM; ++i) C[(row * TM + i) * N + col] = alpha * sums[i];
}

extern "C" __global__ void __launch_bounds__(256)
sgemm_register_tiled(float* C, const float* A, const float* B, int M, int N, int K, float alpha) {
    constexpr int BM = 128, BN = 128, BK = 8, TM = 8, TN = 8, THREADS = BM * BN / (TM * TN);
    __shared__ float As[BM][BK], Bs[BK][BN];
    const int t = threadIdx.x, col = t % (BN / TN) * TN, row = t / (BN / TN) * TM;
    const int top = blockIdx.y * BM, left = blockIdx.x * BN;
    float sums[TM][TN] = {}, a[TM], b[TN];
    for (int start = 0; start < K; start += BK) {
        for (int r = 0; r < BM; r += THREADS / BK) As[r + t / BK][t % BK] = A[(top + r + t / BK) * K + start + t % BK];
        for (int r = 0; r < BK; r += THREADS / BN) Bs[r + t / BN][t % BN] = B[(start + r + t / BN) * N + left + t % BN];
        __syncthreads();
        for (int k = 0; k < BK; ++k) {
            for (int i = 0; i < TM; ++i) a[i] = As[row + i][k];
            for (int j = 0; j < TN; ++j) b[j] = Bs[k][col + j];
            for (int i = 0; i < TM; ++i)
                for (int j = 0; j < TN; ++j) sums[i][j] += a[i] * b[j];
        }
        __syncthreads();
    }
    for (int i = 0; i < TM; ++i)
        for (int j = 0; j < TN; ++j) C[(top + row + i) * N + left + col + j] = alpha * sums[i][j];
}

#define VECTOR(element) (reinterpret_cast<float4*>(&(element))[0])
extern "C" __global__ void sgemm_vectorised(float* C, float* A, float* B, int M, int N, int K, float alpha) {
    constexpr unsigned BM = 128, BN = 128, BK = 8, TM = 8, TN = 8;
    __shared__ __align__(16) float As[BK * BM], Bs[BK * BN];
    const unsigned t = threadIdx.x, col = t % (BN / TN) * TN, row = t / (BN / TN) * TM;
    const unsigned a_row = t / (BK / 4), a_col = t % (BK / 4) * 4, b_row = t / (BN / 4), b_col = t % (BN / 4) * 4;
    A += blockIdx.y * BM * K;
    B += blockIdx.x * BN;
    C += blockIdx.y * BM * N + blockIdx.x * BN;
    float sums[TM * TN] = {0}, a[TM], b[TN];
    for (unsigned start = 0; start < K; start += BK, A += BK, B += BK * N) {
        float4 v = VECTOR(A[a_row * K + a_col]);
        As[(a_col + 0) * BM + a_row] = v.x;
        As[(a_col + 1) * BM + a_row] = v.y;
        As[(a_col + 2) * BM + a_row] = v.z;
        As[(a_col + 3) * BM + a_row] = v.w;
        VECTOR(Bs[b_row * BN + b_col]) = VECTOR(B[b_row * N + b_col]);
        __syncthreads();
        for (unsigned k = 0; k < BK; ++k) {
            for (unsigned i = 0; i < TM; ++i) a[i] = As[k * BM + row + i];
            for (unsigned j = 0; j < TN; ++j) b[j] = Bs[k * BN + col + j];
            for (unsigned i = 0; i < TM; ++i)
                for (unsigned j = 0; j < TN; ++j) sums[i * TN + j] += a[i] * b[j];
        }
        __syncthreads();
    }
    for (unsigned i = 0; i < TM; ++i)
        for (unsigned j = 0; j < TN; j += 4) {
            const float* s = &sums[i * TN + j];
            VECTOR(C[(row + i) * N + col + j]) = make_float4(alpha * s[0], alpha * s[1], alpha * s[2], alpha * s[3]);
        }
}

// Each of four warps owns 64 x 64 results, as 2 x 2 parts in which a thread owns 8 x 4.
namespace warp_tiled {
constexpr int BM = 128, BN = 128, BK = 16, WM = 64, WN = 64, PARTS = 2, TM = 8, TN = 4, THREADS = 128;

__device__ void load(const float* A, const float* B, float* As, float* Bs, int N, int K) {
    const int t = threadIdx.x, a_col = t % (BK / 4) * 4, b_col = t % (BN / 4) * 4;
    for (int r = 0; r < BM; r += THREADS * 4 / BK) {
        const int row = r + t / (BK / 4);
        const float4 v = *reinterpret_cast<const float4*>(A + row * K + a_col);
        As[(a_col + 0) * BM + row] = v.x;
        As[(a_col + 1) * BM + row] = v.y;
        As[(a_col + 2) * BM + row] = v.z;
        As[(a_col + 3) * BM + row] = v.w;
    }
    for (int r = 0; r < BK; r += THREADS * 4 / BN) {
        const int row = r + t / (BN / 4);
        VECTOR(Bs[row * BN + b_col]) = *reinterpret_cast<const float4*>(B + row * N + b_col);
    }
}

__device__ void multiply(float (&sums)[PARTS * TM][PARTS * TN], const float* As, const float* Bs) {
    float a[PARTS * TM], b[PARTS * TN];
    for (int k = 0; k < BK; ++k) {
#pragma unroll
        for (int i = 0; i < PARTS * TM; ++i) a[i] = As[k * BM + i / TM * (WM / PARTS) + i % TM];
#pragma unroll
        for (int j = 0; j < PARTS * TN; ++j) b[j] = Bs[k * BN + j / TN * (WN / PARTS) + j % TN];
#pragma unroll
        for (int i = 0; i < PARTS * TM; ++i)
#pragma unroll
            for (int j = 0; j < PARTS * TN; ++j) sums[i][j] += a[i] * b[j];
    }
}
}  // namespace warp_tiled

extern "C" __global__ void __launch_bounds__(warp_tiled::THREADS)
sgemm_warp_tiled(float* C, const float* A, const float* B, int M, int N, int K, float alpha) {
    using namespace warp_tiled;
    __shared__ __align__(16) float As[BK * BM], Bs[BK * BN];
    const int warp = threadIdx.x / warpSize, lane = threadIdx.x % warpSize;
    const int row = warp / 2 * WM + lane / 8 * TM, col = warp % 2 * WN + lane % 8 * TN;
    A += blockIdx.y * BM * K;
    B += blockIdx.x * BN;
    C += (blockIdx.y * BM + row) * N + blockIdx.x * BN + col;
    float sums[PARTS * TM][PARTS * TN] = {};
    for (int start = 0; start < K; start += BK) {
        load(A + start, B + start * N, As, Bs, N, K);
        __syncthreads();
        multiply(sums, As + row, Bs + col);
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < PARTS * TM; ++i)
#pragma unroll
        for (int part = 0; part < PARTS; ++part) {
            const float* s = sums[i] + part * TN;
            VECTOR(C[(i / TM * (WM / PARTS) + i % TM) * N + part * (WN / PARTS)]) =
                make_float4(alpha * s[0], alpha * s[1], alpha * s[2], alpha * s[3]);
        }
}

// A ladder of reductions: each block writes one partial sum.

extern "C" __global__ void sum_interleaved(float* sums, const float* x, unsigned n) {
    extern __shared__ float partial[];
    unsigned t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    partial[t] = i < n ? x[i] : 0;
    __syncthreads();
    for (unsigned s = 1; s < blockDim.x; s *= 2) {
        if (t % (2 * s) == 0) partial[t] += partial[t + s];
        __syncthreads();
    }
    if (t == 0) sums[blockIdx.x] = partial[0];
}

extern "C" __global__ void sum_strided(float* sums, const float* x, unsigned n) {
    extern __shared__ float partial[];
    unsigned t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    partial[t] = i < n ? x[i] : 0;
    __syncthreads();
    for (unsigned s = 1; s < blockDim.x; s *= 2) {
        int index = 2 * s * t;
        if (index < blockDim.x) partial[index] += partial[index + s];
        __syncthreads();
    }
    if (t == 0) sums[blockIdx.x] = partial[0];
}

extern "C" __global__ void sum_sequential(float* sums, const float* x, unsigned n) {
    extern __shared__ float partial[];
    unsigned t = threadIdx.x, i = blockIdx.x * blockDim.x * 2 + t;
    partial[t] = (i < n ? x[i] : 0) + (i + blockDim.x < n ? x[i + blockDim.x] : 0);
    __syncthreads();
    for (unsigned s = blockDim.x / 2; s > 0; s >>= 1) {
        if (t < s) partial[t] += partial[t + s];
        __syncthreads();
    }
    if (t == 0) sums[blockIdx.x] = partial[0];
}

__device__ float warp_sum(float value) {
    for (int offset = warpSize / 2; offset > 0; offset /= 2) value += __shfl_xor_sync(FULL_MASK, value, offset);
    return value;
}

// Every thread gets the total.
__device__ float block_sum(float value) {
    __shared__ float warp_sums[32];
    int lane = threadIdx.x % warpSize, warp = threadIdx.x / warpSize;
    value = warp_sum(value);
    __syncthreads();
    if (lane == 0) warp_sums[warp] = value;
    __syncthreads();
    return warp_sum(lane < blockDim.x / warpSize ? warp_sums[lane] : 0);
}

extern "C" __global__ void sum_shuffled(float* sums, const float* x, unsigned n) {
    float total = 0;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) total += x[i];
    total = block_sum(total);
    if (threadIdx.x == 0) sums[blockIdx.x] = total;
}

extern "C" __global__ void sum_vectorised(float* sums, const float* __restrict__ x, unsigned n) {
    float total = 0;
#pragma unroll 4
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n / 4; i += gridDim.x * blockDim.x) {
        float4 v = reinterpret_cast<const float4*>(x)[i];
        total += (v.x + v.y) + (v.z + v.w);
    }
    total = block_sum(total);
    if (threadIdx.x == 0) sums[blockIdx.x] = total;
}

// Other classics.

extern "C" __global__ void transpose(float* out, const float* x, int rows, int cols) {
    __shared__ float tile[32][33];
    int col = blockIdx.x * 32 + threadIdx.x, row = blockIdx.y * 32 + threadIdx.y;
    for (int j = 0; j < 32; j += 8)
        if (row + j < rows && col < cols) tile[threadIdx.y + j][threadIdx.x] = x[(row + j) * cols + col];
    __syncthreads();
    col = blockIdx.y * 32 + threadIdx.x;
    row = blockIdx.x * 32 + threadIdx.y;
    for (int j = 0; j < 32; j += 8)
        if (row + j < cols && col < rows) out[(row + j) * rows + col] = tile[threadIdx.x][threadIdx.y + j];
}

extern "C" __global__ void histogram(unsigned* counts, const unsigned char* text, int n) {
    __shared__ unsigned own[256];
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) own[bin] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) atomicAdd(&own[text[i]], 1);
    __syncthreads();
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) atomicAdd(&counts[bin], own[bin]);
}

extern "C" __global__ void convolve(float* out, const float* image, const float* filter, int radius, int height, int width) {
    int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= height || col >= width) return;
    float sum = 0;
    for (int i = 0; i < 2 * radius + 1; ++i)
        for (int j = 0; j < 2 * radius + 1; ++j) {
            int r = row - radius + i, c = col - radius + j;
            if (r >= 0 && r < height && c >= 0 && c < width) sum += filter[i * (2 * radius + 1) + j] * image[r * width + c];
        }
    out[row * width + col] = sum;
}

extern "C" __global__ void scan_blocks(float* out, const float* x, int n) {
    __shared__ float first[256], second[256];
    float *from = first, *to = second;
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    from[t] = i < n ? x[i] : 0;
    for (int stride = 1; stride < blockDim.x; stride *= 2) {
        __syncthreads();
        to[t] = t >= stride ? from[t] + from[t - stride] : from[t];
        float* spare = from;
        from = to;
        to = spare;
    }
    if (i < n) out[i] = from[t];
}

extern "C" __global__ void softmax(float* out, const float* x, int cols) {
    x += (size_t)blockIdx.x * cols;
    out += (size_t)blockIdx.x * cols;
    float total = 0;
    for (int i = threadIdx.x; i < cols; i += blockDim.x) total += expf(x[i]);
    total = block_sum(total);
    for (int i = threadIdx.x; i < cols; i += blockDim.x) out[i] = expf(x[i]) / total;
}

extern "C" __global__ void sparse_times_vector(float* y, const int* starts, const int* columns, const float* values, const float* x, int rows) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < rows) {
        float sum = 0;
        for (int i = starts[row]; i < starts[row + 1]; ++i) sum += values[i] * x[columns[i]];
        y[row] = sum;
    }
}

extern "C" __global__ void gravity(float4* accelerations, const float4* bodies, int n) {
    __shared__ float4 tile[128];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 own = bodies[i];
    float3 total = {0, 0, 0};
    for (int start = 0; start < n; start += blockDim.x) {
        tile[threadIdx.x] = bodies[start + threadIdx.x];
        __syncthreads();
#pragma unroll 8
        for (int j = 0; j < blockDim.x; ++j) {
            float dx = tile[j].x - own.x, dy = tile[j].y - own.y, dz = tile[j].z - own.z;
            float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f), pull = tile[j].w * inverse * inverse * inverse;
            total.x += dx * pull;
            total.y += dy * pull;
            total.z += dz * pull;
        }
        __syncthreads();
    }
    accelerations[i] = make_float4(total.x, total.y, total.z, 0);
}

extern "C" __global__ void mandelbrot(int* steps, int size, int most) {
    int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= size || col >= size) return;
    float real = 3.0f * col / size - 2, imag = 3.0f * row / size - 1.5f, x = 0, y = 0;
    int step = 0;
    while (x * x + y * y <= 4 && step < most) {
        float next = x * x - y * y + real;
        y = 2 * x * y + imag;
        x = next;
        ++step;
    }
    steps[row * size + col] = step;
}
