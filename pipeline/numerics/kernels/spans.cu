// Faded sums over spans of each row of a matrix. A block is one warp, and has one span of one row.

// sums[row][span] = the sums of w v and of w v^2 over values[row][start:stop]. The last w is 1, and
// each is `fading` times the next.
extern "C" __global__ void __launch_bounds__(THREADS) spans(
    const double* __restrict__ values, Int columns, Int count, const Int* __restrict__ starts,
    const Int* __restrict__ stops, const double* __restrict__ fadings, double* __restrict__ sums
) {
    const Int span = blockIdx.x, row = blockIdx.y;
    const double leap = pow(fadings[span], double(THREADS));
    double weight = pow(fadings[span], double(threadIdx.x)), plain = 0, squared = 0;
    for (Int i = stops[span] - 1 - threadIdx.x; i >= starts[span]; i -= THREADS, weight *= leap) {
        const double value = values[row * columns + i];
        plain += weight * value;
        squared += weight * value * value;
    }
    for (int gap = THREADS / 2; gap; gap /= 2) {
        plain += __shfl_xor_sync(0xffffffff, plain, gap);
        squared += __shfl_xor_sync(0xffffffff, squared, gap);
    }
    if (threadIdx.x < 2) sums[2 * (row * count + span) + threadIdx.x] = threadIdx.x ? squared : plain;
}
