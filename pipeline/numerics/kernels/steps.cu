// Try grids and take their steps, as trying.py and steps.py of terms/grids/algebra do on a CPU.
//
// `derivatives` is rows x columns and `sums` is slots x columns, in the layout of steps.py. Where
// a launch has several grids, blockIdx.y picks one, and their sums lie end to end.
//
// Threads add in no fixed order, which would change how floats round. So they add integers, in
// `units` for each column that are large enough for no sum to overflow.

using Word = unsigned long long;  // CUDA has no atomic addition of signed words

#define EACH(i, count) \
    for (Int i = Int(blockIdx.x) * THREADS + threadIdx.x; i < (count); i += Int(gridDim.x) * THREADS)

struct Grid {
    Cut cuts[MOST_CUTS];
    unsigned count, shift, slots;

    __device__ Int slot(const Bins& bins, Int row) const {
        return slot_of(cuts, count, shift, bins, row);
    }
};

__device__ Int first_slot(const Grid* grids) {
    Int first = 0;
    for (unsigned g = 0; g < blockIdx.y; g++) first += grids[g].slots;
    return first;
}

// Positive doubles are in the order of their bits, and NaN is above them all.
__device__ void make_room(double* unit, float value, Int rows) {
    const Word needed = __double_as_longlong(fabs(value * (rows / double(1LL << 62))));
    if (needed > *(volatile Word*)unit) atomicMax((Word*)unit, needed);
}

extern "C" __global__ void __launch_bounds__(THREADS) find_units(
    Int rows, Int columns, const float* derivatives, double* units
) {
    EACH(row, rows)
        for (Int k = 0; k < columns; k++) make_room(units + k, derivatives[row * columns + k], rows);
}

// Shared memory adds only 32 bits at once. Whoever makes the lower half wrap carries the 1.
__device__ void add_in_halves(unsigned* halves, Word value) {
    const unsigned lower = value, before = atomicAdd(halves, lower);
    atomicAdd(halves + 1, unsigned(value >> 32) + (before + lower < before));
}

// A block sums a small grid by itself first, or all threads would queue for the same few cells.
extern "C" __global__ void __launch_bounds__(THREADS) slot_sums(
    const void* numbers, Int stride, Int wide, Int rows, const Grid* __restrict__ grids,
    Int columns, const float* __restrict__ derivatives, const double* __restrict__ units, Word* sums
) {
    __shared__ unsigned halves[SHARED_SUMS][2];
    const Bins bins{numbers, stride, wide};
    const Grid& grid = grids[blockIdx.y];
    const Int size = grid.slots * columns, shared = size <= SHARED_SUMS ? size : 0;
    sums += first_slot(grids) * columns;
    for (int i = threadIdx.x; i < shared; i += THREADS) halves[i][0] = halves[i][1] = 0;
    __syncthreads();
    EACH(row, rows) {
        const Int first = grid.slot(bins, row) * columns;
        for (Int k = 0; k < columns; k++) {
            const Word value = llrint(derivatives[row * columns + k] / units[k]);
            if (shared) add_in_halves(halves[first + k], value);
            else atomicAdd(sums + first + k, value);
        }
    }
    __syncthreads();
    for (int i = threadIdx.x; i < shared; i += THREADS)
        if (const Word total = Word(halves[i][1]) << 32 | halves[i][0]) atomicAdd(sums + i, total);
}

// out is grids x blocks x PENALTIES x 2, and holds each block's part of the a and b of `promise`.
extern "C" __global__ void __launch_bounds__(THREADS) promises(
    const Grid* grids, Int width, const float* __restrict__ sums,
    const float* __restrict__ penalties, float* out
) {
    __shared__ float parts[THREADS][2 * PENALTIES];
    const Int columns = 2 * width + 2;
    float own[2 * PENALTIES] = {};
    sums += first_slot(grids) * columns;
    EACH(slot, grids[blockIdx.y].slots) {
        const float* cell = sums + slot * columns;
        float square = 0, curvature = 0;
        for (Int k = 0; k < width; k++) square += cell[k] * cell[k], curvature += cell[width + k];
#pragma unroll
        for (int p = 0; p < PENALTIES; p++) {
            const float shrink = 1 / (curvature + penalties[p]);
            own[2 * p] += (square - cell[2 * width]) * shrink;
            own[2 * p + 1] += square * shrink * (curvature * shrink);
        }
    }
#pragma unroll
    for (int i = 0; i < 2 * PENALTIES; i++) parts[threadIdx.x][i] = own[i];
    __syncthreads();
    if (threadIdx.x >= 2 * PENALTIES) return;
    double total = 0;
    for (int thread = 0; thread < THREADS; thread++) total += parts[thread][threadIdx.x];
    out[(blockIdx.y * gridDim.x + blockIdx.x) * 2 * PENALTIES + threadIdx.x] = total;
}

// What each row would gain in the lower part of the cut at `place`, against the upper one.
extern "C" __global__ void __launch_bounds__(THREADS) row_gains(
    const void* numbers, Int stride, Int wide, Int rows, const Grid* grid, Int place, Int width,
    const float* derivatives, const float* sums, double penalty, double* gains
) {
    const Bins bins{numbers, stride, wide};
    const Cut cut = grid->cuts[place];
    const Int columns = 2 * width + 2;
    EACH(row, rows) {
        const Int part = cut.part(bins, row);
        const float* own = derivatives + row * columns;
        const float* lower = sums + (grid->slot(bins, row) - part * cut.stride) * columns;
        const float* upper = lower + cut.stride * columns;
        double gain = 0;
        for (Int k = 0; k < width && part < 2; k++) {
            const double a = lower[k] / (lower[width + k] + penalty);
            const double b = upper[k] / (upper[width + k] + penalty);
            gain += (a - b) * (own[k] - own[width + k] * (a + b) / 2);
        }
        gains[row] = gain;
    }
}

// `changes` is slots x width, and starts with the coefficients that the step replaces.
extern "C" __global__ void __launch_bounds__(THREADS) newton_steps(
    Int slots, Int width, double penalty, double rate, double limit, double fewest,
    float* sums, float* changes
) {
    EACH(slot, slots) {
        float *cell = sums + slot * (2 * width + 2), *change = changes + slot * width;
        for (Int k = 0; k < width; k++) {
            cell[k] += cell[width + k] * change[k];
            const float newton = cell[k] / (cell[width + k] + float(penalty));
            const float step = float(rate) * fminf(limit, fmaxf(-limit, newton));
            change[k] = step * (cell[2 * width + 1] >= fewest) - change[k];
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) move_rows(
    const void* numbers, Int stride, Int wide, Int rows, const Grid* __restrict__ grid, Int width,
    const float* __restrict__ changes, float* derivatives, float* scores, double* units
) {
    const Bins bins{numbers, stride, wide};
    EACH(row, rows) {
        const float* change = changes + grid->slot(bins, row) * width;
        float *own = derivatives + row * (2 * width + 2), squares = 0;
        for (Int k = 0; k < width; k++) {
            scores[row * width + k] += change[k];
            own[k] -= own[width + k] * change[k];
            squares += own[k] * own[k];
            make_room(units + k, own[k], rows);
        }
        make_room(units + 2 * width, own[2 * width] = squares, rows);
    }
}
