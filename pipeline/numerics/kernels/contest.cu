// Blends, and the choice of who answers, as in stream/heads/contest.py. One warp runs them.

__device__ double mean_opinion(const Job& job, const double* given, int output) {
    double total = 0;
    for (int head = 0; head < job.plain_heads; head++) total += given[head * job.outputs + output];
    return total / job.plain_heads;
}

__device__ double faded(double sum) { return fabs(sum) > TINY * TINY ? FADING * sum : 0; }

// One Gauss-Seidel sweep, which keeps up with equations that change by one row.
__device__ void relax(
    const double* gram, int stride, const double* cross, double penalty, double* weights, int size
) {
    for (int head = 0; head < size; head++) {
        double residual = cross[head] - penalty * weights[head];
        for (int other = 0; other < size; other++)
            residual -= gram[head * stride + other] * weights[other];
        weights[head] += residual / (gram[head * stride + head] + penalty);
    }
}

__device__ void compete(const Job& job, const State& state, Int start, Int stop) {
    double *gram = state[job.blend_gram], *cross = state[job.blend_cross];
    double *weights = state[job.blend_weights], *losses = state[job.losses];
    double *bases = state[job.scores], *sums = state[job.calibration];
    double rows = *state[job.faded_rows];
    const int heads = job.heads, outputs = job.outputs;
    const int blends = heads > job.plain_heads ? 2 : 1, rivals = heads + blends;
    Int slot = (job.first + start) % (job.lag + 1);
    for (Int i = start; i < stop; i++) {
        const int before = job.seen[i], count = job.seen[i + 1];
        const double* opinions = state[job.opinions] + (i - start) * heads * outputs;
        double* given = state[job.pending] + slot * rivals * outputs;
        for (int k = LANE; k < before; k += 32) {
            const double base = mean_opinion(job, opinions, k);
            for (int head = 0; head < heads; head++)
                given[head * outputs + k] = opinions[head * outputs + k];
            for (int blend = 0; blend < blends; blend++) {
                double total = base;
                for (int head = 0; head < (blend ? heads : job.plain_heads); head++)
                    total += weights[blend * heads + head] * (opinions[head * outputs + k] - base);
                given[(heads + blend) * outputs + k] = total;
            }
        }
        __syncwarp();
        double guess = NOT_A_NUMBER;
        int leader = 0;
        for (int rival = 0; rival < rivals; rival++)
            if (losses[rival] <= losses[leader]) leader = rival;
        if (before) {
            if (LANE == 0) state[job.led][leader]++;
            const double* leading = given + leader * outputs;
            const int best = best_output(leading, before);
            guess = best < 0 ? INFINITE : outputs > 1 ? best : leading[0];
            if (outputs > 1 && best >= 0)
                Doubted(leading, DOUBT / before, before, best).calibrate(sums, job.shares + i * outputs);
        }
        if (LANE == 0) job.guesses[i] = guess;
        slot = slot == job.lag ? 0 : slot + 1;
        given = state[job.pending] + slot * rivals * outputs;
        const double label = job.labels[i];
        for (int k = LANE; k < count; k += 32) bases[k] = mean_opinion(job, given, k);
        __syncwarp();
        if (isnan(label)) continue;
        if (outputs > 1) record(sums, given + leader * outputs, DOUBT / count, count, label);
        rows = FADING * rows + 1;
        const double* own = given + LANE * outputs;
        if (LANE < rivals) {
            double loss = faded(losses[LANE]);
            for (int k = 0; k < count; k++)
                loss += (own[k] - goal(job, label, k)) * (own[k] - goal(job, label, k));
            losses[LANE] = loss;
        }
        if (LANE < heads) {
            double sum = faded(cross[LANE]);
            for (int k = 0; k < count; k++)
                sum += (own[k] - bases[k]) * (goal(job, label, k) - bases[k]);
            cross[LANE] = sum;
            for (int other = 0; other < heads; other++) {
                sum = faded(gram[LANE * heads + other]);
                for (int k = 0; k < count; k++)
                    sum += (own[k] - bases[k]) * (given[other * outputs + k] - bases[k]);
                gram[LANE * heads + other] = sum;
            }
        }
        __syncwarp();
        if (LANE < blends) {
            const double penalty = BLEND_PENALTY * losses[heads + LANE] / rows + TINY;
            relax(gram, heads, cross, penalty, weights + LANE * heads, LANE ? heads : job.plain_heads);
        }
        __syncwarp();
    }
    if (LANE == 0) *state[job.faded_rows] = rows;
}
