// The poster's learner, as in stream/heads/poster.py. A block is one warp.

// Softmax gradients sum to zero, so of two classes only the second needs training.
__device__ bool is_paired(const Job& job, int count) { return count == 2 && !job.squared; }

__device__ void score_outputs(
    const Job& job, const real* weights, int count, const real* h, double* scores
) {
    const int skipped = is_paired(job, count);
    score(
        weights + skipped * job.columns, job.columns, count - skipped, h, job.columns,
        scores + skipped
    );
    if (skipped && LANE == 0) scores[0] = -scores[1];
    __syncwarp();
}

// In place: a sigmoid for each class, or else softmax.
__device__ void activate(const Job& job, double* scores, int count) {
    if (!job.squared) return softmax(scores, count);
    __syncwarp();
    for (int k = LANE; k < count; k += 32) scores[k] = 1 / (1 + exp(-fmax(scores[k], -100.0)));
    __syncwarp();
}

// v <- b v + step h, then w <- a w + v. The CPU flushes tiny values, so this does too.
__device__ void descend(const Job& job, real* weights, real* velocity, const real* h, double step) {
    const real push = fabs(step) > TINY ? step : 0, tiny = TINY;
    const real a = job.kept_weight, b = job.kept_velocity;
    in_batches(job.columns, [&](auto batch) {
        real w[BATCH], v[BATCH], row[BATCH];
        batch.load(w, weights), batch.load(v, velocity), batch.load(row, h);
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const real moved = b * v[i] + push * row[i], weight = a * w[i] + moved;
            v[i] = fabs(moved) < tiny ? 0 : moved;
            w[i] = fabs(weight) < tiny ? 0 : weight;
        }
        batch.store(v, velocity), batch.store(w, weights);
    });
}

__device__ void mirror(const Job& job, real* weights, real* velocity) {
    for (Int j = LANE; j < job.columns; j += 32) {
        weights[j] = -weights[job.columns + j];
        velocity[j] = -velocity[job.columns + j];
    }
}

template <class Memory> __device__ void replay(const Job& job, const Memory& state) {
    real *weights = state[job.weights], *velocity = state[job.velocity];
    double *scores = state[job.scores], *sums = state[job.calibration];
    double *pending = state[job.pending], largest = *state[job.largest_target];
    Int slot = job.first % (job.lag + 1);
    const bool classify = job.outputs > 1;
    for (Int i = 0; i < job.rows; i++) {
        prefetch(job, job.asked, i + 2);
        if (job.lag) prefetch(job, job.taught, i + 2);
        const int before = job.seen[i], count = job.seen[i + 1];
        const double label = job.labels[i];
        double guess = NOT_A_NUMBER;
        if (before) {
            score_outputs(job, weights, before, job.asked + i * job.columns, scores);
            int best = 0;
            for (int k = 0; k < before; k++)
                if (scores[k] > scores[best] || !isfinite(scores[k])) best = k;
            guess = classify ? best : scores[0];
            if (!(fabs(scores[best]) < (classify ? INFINITE : ASTRAY * largest))) guess = INFINITE;
            if (classify) {
                activate(job, scores, before);
                Doubted(scores, 0, before, best).calibrate(sums, job.shares + i * job.outputs);
                for (int k = LANE; k < before; k += 32) pending[slot * job.outputs + k] = scores[k];
            }
        }
        if (LANE == 0) job.guesses[i] = guess;
        if (guess == INFINITE) break;
        slot = slot == job.lag ? 0 : slot + 1;
        if (isnan(label)) continue;
        const real* h = job.taught + i * job.columns;
        if (job.lag || count > before) {
            if (is_paired(job, before) && count > 2) mirror(job, weights, velocity);
            score_outputs(job, weights, count, h, scores);
            if (classify) activate(job, scores, count);
        }
        if (classify) record(sums, pending + slot * job.outputs, 0, count, label);
        largest = fmax(largest, fabs(label));
        const double size = job.normalised ? job.rate / dot(h, h, job.columns) : job.rate;
        for (int k = is_paired(job, count); k < count; k++) {
            const double slope = classify && job.squared ? scores[k] * (1 - scores[k]) : 1;
            const double step = size * slope * (goal(job, label, k) - scores[k]);
            descend(job, weights + k * job.columns, velocity + k * job.columns, h, step);
        }
    }
    if (is_paired(job, job.seen[job.rows])) mirror(job, weights, velocity);
    __syncwarp();
    if (LANE == 0) *state[job.largest_target] = largest;
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) poster(const Job* jobs) {
    const Job job = own_job(jobs);
    const State state(job);
    if (state.are_hot(job.scores, job.weights, job.velocity, job.calibration, job.largest_target, job.pending))
        replay(job, Hot());
    else replay(job, state);
    state.save();
}
