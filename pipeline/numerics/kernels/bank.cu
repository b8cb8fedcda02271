// The default learner, as in stream/heads/bank.py. Within a tile the heads are independent,
// so each gradient head has a warp, as do the recent labels and the grids, and the ridge head has
// the rest.

static_assert(WARPS > GRADIENT + 2, "too few warps for the heads");

__device__ void opine(
    const Job& job, const real* weights, int count, const real* h, int size, double* scores
) {
    score(weights, job.columns, count, h, size, scores);
    if (job.outputs > 1) softmax(scores, count);
}

__device__ void add_multiple(real* total, real factor, const real* h, int size) {
    in_batches(size, [&](auto batch) {
        real sums[BATCH], row[BATCH];
        batch.load(sums, total), batch.load(row, h);
#pragma unroll
        for (int i = 0; i < BATCH; i++) sums[i] += factor * row[i];
        batch.store(sums, total);
    });
}

// w <- w + rate e h / |h|^2. The first head sees only the linear neurons.
__device__ void descend(const Job& job, const State& state, Int start, Int stop, int head) {
    const int first = head ? 0 : job.neurons, size = job.columns - first;
    real* weights = state[job.weights] + head * job.outputs * job.columns + first;
    double* scores = state[job.scores] + head * job.outputs;
    const double rate = state[job.rates][head], settled = job.outputs > 1 ? SETTLED : 0;
    for (Int i = start; i < stop; i++) {
        if (head == 0) prefetch(job, job.asked, i + 4);
        if (head == 0 && job.lag) prefetch(job, job.taught, i + 4);
        const int before = job.seen[i], count = job.seen[i + 1];
        opine(job, weights, before, job.asked + i * job.columns + first, size, scores);
        double* opinion = state[job.opinions] + ((i - start) * job.heads + head) * job.outputs;
        for (int k = LANE; k < before; k += 32) opinion[k] = scores[k];
        const double label = job.labels[i];
        if (isnan(label)) continue;
        const real* h = job.taught + i * job.columns + first;
        if (job.lag || count > before) opine(job, weights, count, h, size, scores);
        const double squared_length = dot(h, h, size);
        for (int k = 0; k < count; k++) {
            const double error = goal(job, label, k) - scores[k];
            if (fabs(error) > settled)
                add_multiple(weights + k * job.columns, rate * error / squared_length, h, size);
        }
    }
}

__device__ double least_gradient_loss(const double* losses) {
    double least = INFINITE;
    for (int head = 0; head < GRADIENT; head++) least = fmin(least, losses[head]);
    return least;
}

// Whether the ridge head passes over the tile that starts at this row of the stream.
__device__ bool ridge_rests(const Job& job, const State& state, Int row) {
    if (!job.has_grids || row < SHORT_UNTIL || row / job.tile_rows % RESTING == 0) return false;
    const double* losses = state[job.losses];
    return losses[GRADIENT] > fmax(HOPELESS * least_gradient_loss(losses), losses[GRADIENT + 1]);
}

__device__ double ridge_fading(const Job& job, const State& state) {
    const double *losses = state[job.losses], recent = *state[job.faded_rows];
    const double rows = state[job.gram][(job.width + 1) * (job.width + 1) - 1];
    const double own = losses[GRADIENT], usual = *state[job.squared_error] / rows;
    if (rows > 2 * recent && own > TRAILING * recent * usual) return SHEDDING;
    return own > TRAILING * least_gradient_loss(losses) ? FADING : RIDGE_FADING;
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) bank(const Job* jobs) {
    const Job job = own_job(jobs);
    const State state(job);
    const bool has_ridge = job.has_ridge, has_recent = job.heads > job.plain_heads;
    for (Int start = 0, stop; start < job.rows; start = stop) {
        const Int size = job.first + start < SHORT_UNTIL ? SHORTEST : job.tile_rows;
        const Int tile_end = start + size - (job.first + start) % size;
        stop = tile_end < job.rows ? tile_end : job.rows;
        for (Int i = threadIdx.x; i < (stop - start) * job.heads * job.outputs; i += THREADS)
            state[job.opinions][i] = 0;
        __syncthreads();
        if (WARP < GRADIENT) descend(job, state, start, stop, WARP);
        if (WARP == GRADIENT && has_recent) recall(job, state, start, stop);
        if (WARP == GRADIENT + 1 && job.has_grids) look_up(job, state, start, stop);
        if (WARP > GRADIENT + 1 && has_ridge)
            ask_ridge(job, state, start, stop, WARP - GRADIENT - 2, WARPS - GRADIENT - 2);
        __syncthreads();
        if (WARP == 0) compete(job, state, start, stop);
        __syncthreads();
        if (has_ridge && stop == tile_end && !ridge_rests(job, state, job.first + stop - size))
            learn_ridge(job, state, stop - size, stop, ridge_fading(job, state));
    }
    state.save();
}
