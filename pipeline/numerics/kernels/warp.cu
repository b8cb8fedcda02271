// What the row-by-row loops share. One warp runs a loop, so a row costs no barrier of the block.
// A lane always has the same columns of a weight vector, so those need no synchronisation at all.

#define LANE int(threadIdx.x % 32)
#define WARP int(threadIdx.x / 32)
#define INFINITE __longlong_as_double(0x7ff0000000000000)
#define NOT_A_NUMBER __longlong_as_double(0x7ff8000000000000)

constexpr unsigned ALL_LANES = 0xffffffff;

// A lane takes its columns in batches. It loads them all into registers before it stores any, so
// that the loads overlap: the compiler would make each wait for the store before it.
constexpr int BATCH = 8;

// Past the end of a row, a batch repeats its first column. Loads under conditions do not overlap.
template <bool WHOLE> struct Batch {
    int first, size;

    __device__ bool has(int i) const { return WHOLE || first + 32 * i < size; }

    __device__ void load(real* values, const real* row) const {
#pragma unroll
        for (int i = 0; i < BATCH; i++) values[i] = row[first + 32 * i * has(i)];
    }

    __device__ void store(const real* values, real* row) const {
#pragma unroll
        for (int i = 0; i < BATCH; i++) row[first + 32 * i * has(i)] = values[i];
    }
};

template <class Work> __device__ void in_batches(int size, Work work) {
    int first = LANE;
#pragma unroll 1
    for (int left = size / (32 * BATCH); left; left--, first += 32 * BATCH)
        work(Batch<true>{first, size});
    if (first < size) work(Batch<false>{first, size});
}

// Every lane gets the same sum.
__device__ double dot(const real* a, const real* b, int size) {
    real total = 0;
    in_batches(size, [&](auto batch) {
        real left[BATCH], right[BATCH];
        batch.load(left, a), batch.load(right, b);
#pragma unroll
        for (int i = 0; i < BATCH; i++) total += left[i] * (right[i] * batch.has(i));
    });
    for (int gap = 16; gap; gap /= 2) total += __shfl_xor_sync(ALL_LANES, total, gap);
    return total;
}

// scores[k] = weights[k] . h, for every lane to read.
__device__ void score(
    const real* weights, Int stride, int count, const real* h, int size, double* scores
) {
    __syncwarp();
    for (int k = 0; k < count; k++) {
        const double total = dot(weights + k * stride, h, size);
        if (LANE == 0) scores[k] = total;
    }
    __syncwarp();
}

// In place. A score that is not finite makes them all NaN.
__device__ void softmax(double* scores, int count) {
    double top = -INFINITE, total = 0;
    for (int k = 0; k < count; k++) top = fmax(top, scores[k]);
    __syncwarp();
    for (int k = LANE; k < count; k += 32) {
        const double gap = scores[k] - top;
        scores[k] = -INFINITE < gap && gap < -30 ? 0 : exp(gap);
    }
    __syncwarp();
    for (int k = 0; k < count; k++) total += scores[k];
    __syncwarp();
    for (int k = LANE; k < count; k += 32) scores[k] /= total;
    __syncwarp();
}

// What an output should have been: 1 or 0 for a class, or else the target itself.
__device__ double goal(const Job& job, double label, int output) {
    return job.outputs > 1 ? double(output == label) : label;
}

// A lone warp has no other work to hide a load behind, so it asks for a row early.
__device__ void prefetch(const Job& job, const real* hidden, Int row) {
#ifdef __CUDA_ARCH__
    constexpr int LINE = 128 / sizeof(real);
    for (Int j = LANE * LINE; row < job.rows && j < job.columns; j += 32 * LINE)
        asm volatile("prefetch.L1 [%0];" ::"l"(hidden + row * job.columns + j));
#endif
}
