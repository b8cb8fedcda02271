// The ridge head, as in stream/heads/online_ridge.py. The whole block learns a tile, and solves.

constexpr int WARPS = THREADS / 32;
constexpr int PATCH = 4;  // rows of hidden values are padded to a multiple of this

// Run by `warps` warps, of which this is number `place`.
__device__ void ask_ridge(
    const Job& job, const State& state, Int start, Int stop, int place, int warps
) {
    const int size = job.width + 1, solved = *state[job.solved_outputs];
    for (Int i = start + place; i < stop; i += warps) {
        const real* h = job.asked + i * job.columns;
        double* opinion = state[job.opinions] + ((i - start) * job.heads + GRADIENT) * job.outputs;
        for (int k = 0; k < solved; k++) {
            const double output = dot(state[job.ridge_weights] + k * size, h, size);
            if (LANE == 0) opinion[k] = output;
        }
    }
}

// gram <- kept gram + H'H. A thread sums a patch of the lower triangle in its registers.
__device__ void add_gram(const Job& job, double* gram, double kept, Int start, Int stop) {
    const int size = job.width + 1, patches = (size + PATCH - 1) / PATCH;
    for (int patch = threadIdx.x; patch < patches * patches; patch += THREADS) {
        const int top = patch / patches * PATCH, edge = patch % patches * PATCH;
        if (edge > top) continue;
        real sums[PATCH][PATCH] = {};
        for (Int i = start; i < stop; i++) {
            if (isnan(job.labels[i])) continue;
            const real* h = job.taught + i * job.columns;
#pragma unroll
            for (int p = 0; p < PATCH * PATCH; p++)
                sums[p / PATCH][p % PATCH] += h[top + p / PATCH] * h[edge + p % PATCH];
        }
#pragma unroll
        for (int p = 0; p < PATCH * PATCH; p++) {
            const int row = top + p / PATCH, column = edge + p % PATCH;
            if (row >= size || column > row) continue;
            const double sum = kept * gram[row * size + column] + sums[p / PATCH][p % PATCH];
            gram[row * size + column] = gram[column * size + row] = sum;
        }
    }
}

// Factor the first `size` rows in place as L L', which takes each further row b to L^-1 b.
__device__ bool cholesky(double* system, double* pivots, int size, int rows) {
    for (int j = 0; j < size; j++) {
        __syncthreads();
        if (!(system[j * size + j] > 0)) return false;
        const double root = sqrt(system[j * size + j]);
        for (int i = j + 1 + threadIdx.x; i < rows; i += THREADS)
            pivots[i] = system[i * size + j] /= root;
        __syncthreads();
        if (threadIdx.x == 0) system[j * size + j] = root;
        for (int i = j + 1 + WARP; i < rows; i += WARPS)
            for (int c = j + 1 + LANE; c <= i && c < size; c += 32)
                system[i * size + c] -= pivots[i] * pivots[c];
    }
    __syncthreads();
    return true;
}

__device__ void solve_ridge(const Job& job, const State& state, int count) {
    const int size = job.width + 1, last = size - 1;
    const double *gram = state[job.gram], *cross = state[job.cross];
    const double rows = gram[last * size + last];
    double *system = state[job.system], variance = 0, spread = *state[job.squared_goal];
    for (int j = 0; j < size; j++)
        variance += gram[j * size + j] - gram[last * size + j] * gram[last * size + j] / rows;
    for (int k = 0; k < count; k++) spread -= cross[k * size + last] * cross[k * size + last] / rows;
    const double noise = spread > 0 ? fmin(*state[job.squared_error] / spread, MOST_NOISE) : MOST_NOISE;
    const double penalty = RIDGE_PENALTY * fmax(variance, 0.0) / rows * noise / (1 - noise);
    for (int i = threadIdx.x; i < (size + count) * size; i += THREADS) {
        system[i] = i < size * size ? gram[i] : cross[i - size * size];
        if (i / size == i % size && i / size < last)
            system[i] += penalty + LEAST_PENALTY * (gram[i] + 1);
    }
    // If it fails, the last solution stays, and the other heads take over.
    if (!cholesky(system, state[job.pivots], size, size + count)) return;
    for (int k = WARP; k < count; k += WARPS) {
        double* left = system + (size + k) * size;
        for (int j = last; j >= 0; j--) {
            const double weight = left[j] / system[j * size + j];
            if (LANE == 0) state[job.ridge_weights][k * size + j] = weight;
            for (int c = LANE; c < j; c += 32) left[c] -= weight * system[j * size + c];
            __syncwarp();
        }
    }
    if (threadIdx.x == 0) *state[job.solved_outputs] = count;
}

__device__ void learn_ridge(const Job& job, const State& state, Int start, Int stop, double fading) {
    const int size = job.width + 1, count = job.seen[stop], solved = *state[job.solved_outputs];
    double *cross = state[job.cross], *sums = state[job.sums], errors = 0, goals = 0;
    int labelled = 0;
    for (Int i = start; i < stop; i++) labelled += !isnan(job.labels[i]);
    if (!labelled) return;
    const double kept = pow(fading, double(labelled));
    const Int new_rows = *state[job.new_rows] + labelled;
    for (Int i = start + WARP; i < stop; i += WARPS) {
        const real* h = job.taught + i * job.columns;
        for (int k = 0; k < count && !isnan(job.labels[i]); k++) {
            const double wanted = goal(job, job.labels[i], k);
            const double output = k < solved ? dot(state[job.ridge_weights] + k * size, h, size) : 0;
            errors += (wanted - output) * (wanted - output);
            goals += wanted * wanted;
        }
    }
    if (LANE == 0) sums[2 * WARP] = errors, sums[2 * WARP + 1] = goals;
    __syncthreads();
    add_gram(job, state[job.gram], kept, start, stop);
    for (int place = threadIdx.x; place < count * size; place += THREADS) {
        const int k = place / size, j = place % size;
        real sum = 0;
        for (Int i = start; i < stop; i++)
            if (!isnan(job.labels[i]))
                sum += real(goal(job, job.labels[i], k)) * job.taught[i * job.columns + j];
        cross[place] = kept * cross[place] + sum;
    }
    if (threadIdx.x < 2) {
        double* total = state[threadIdx.x ? job.squared_goal : job.squared_error];
        *total *= kept;
        for (int warp = 0; warp < WARPS; warp++) *total += sums[2 * warp + threadIdx.x];
    }
    __syncthreads();
    const bool stale = new_rows >= STALE * state[job.gram][size * size - 1];
    if (threadIdx.x == 0) *state[job.new_rows] = stale ? 0 : new_rows;
    if (stale) solve_ridge(job, state, count);
}
