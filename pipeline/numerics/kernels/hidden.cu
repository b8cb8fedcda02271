// The random layer in one kernel: a tiled matrix product, with bias, activation and shift fused.
//
// With few inputs the cost is that of writing H, so this writes it once. Every entry sums its inputs
// in order, so unlike with cuBLAS a row's rounding does not depend on the rows beside it.

// The kind of neuron supplies `activated(drive, held)`, where `held` is what `out` holds so far.

constexpr int DEPTH = 16;
constexpr int WARPS = THREADS / 32;
constexpr int OWN_ROWS = PATCH_ROWS / WARPS;
constexpr int OWN_COLUMNS = PATCH_COLUMNS / 32;

// out = [f(x W + b - gamma |x|^2) - shift | x[linear] - shift | 1 | 0], as rows x columns.
// `matrix` is W above b.
extern "C" __global__ void __launch_bounds__(THREADS) hidden(
    const real* __restrict__ x, Int stride, Int rows, Int inputs,
    const real* __restrict__ matrix, Int neurons, double gamma, Int activates,
    const Int* __restrict__ linear, Int width, const real* __restrict__ shift,
    real* out, Int columns
) {
    __shared__ real left[PATCH_ROWS][DEPTH], right[DEPTH][PATCH_COLUMNS];
    const Int top = Int(blockIdx.x) * PATCH_ROWS, edge = Int(blockIdx.y) * PATCH_COLUMNS;
    const int lane = threadIdx.x % 32, own = threadIdx.x / 32 * OWN_ROWS;
    real sums[OWN_ROWS][OWN_COLUMNS] = {}, squares[OWN_ROWS] = {};
    for (Int first = 0; first < inputs && edge < neurons; first += DEPTH) {
        const int depth = inputs - first < DEPTH ? inputs - first : DEPTH;
        __syncthreads();
        for (int i = threadIdx.x; i < PATCH_ROWS * DEPTH; i += THREADS) {
            const int r = i / DEPTH, k = i % DEPTH;
            left[r][k] = top + r < rows && k < depth ? x[(top + r) * stride + first + k] : 0;
        }
        for (int i = threadIdx.x; i < depth * PATCH_COLUMNS; i += THREADS) {
            const int k = i / PATCH_COLUMNS, c = i % PATCH_COLUMNS;
            right[k][c] = edge + c < neurons ? matrix[(first + k) * neurons + edge + c] : 0;
        }
        __syncthreads();
        for (int k = 0; k < depth; k++) {
#pragma unroll
            for (int r = 0; r < OWN_ROWS; r++) {
                const real value = left[own + r][k];
                squares[r] += value * value;
#pragma unroll
                for (int c = 0; c < OWN_COLUMNS; c++) sums[r][c] += value * right[k][lane + 32 * c];
            }
        }
    }
#pragma unroll
    for (int r = 0; r < OWN_ROWS; r++) {
#pragma unroll
        for (int c = 0; c < OWN_COLUMNS; c++) {
            const Int row = top + own + r, column = edge + lane + 32 * c;
            if (row >= rows || column >= columns) continue;
            real* place = out + row * columns + column;
            if (column < neurons) {
                real drive = sums[r][c] + matrix[inputs * neurons + column];
                if (gamma != 0) drive -= real(gamma) * squares[r];
                *place = (activates ? activated(drive, place) : drive) - shift[column];
            } else if (column < width) {
                *place = x[row * stride + linear[column - neurons]] - shift[column];
            } else {
                *place = column == width;
            }
        }
    }
}
