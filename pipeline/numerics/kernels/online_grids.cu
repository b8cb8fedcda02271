// The grid head, as in stream/heads/online_grids.py. One warp runs it. A lane always has the same
// grids, and no two grids share a cell, so the cells and the gains need no synchronisation.

constexpr int OWN_GRIDS = GRIDS / 32;

// Points to this lane's cells for a row. A cell holds 1 - pace, and then a weight for each output.
__device__ void locate(const Job& job, const State& state, const real* z, real** cells) {
    const real *slopes = state[job.grid_slopes], *offsets = state[job.grid_offsets];
    const Int* sources = state[job.grid_sources];
#pragma unroll
    for (int own = 0; own < OWN_GRIDS; own++) {
        const Int grid = LANE + 32 * own;
        unsigned hash = 0;
        for (Int cut = grid * MOST_CUT; cut < (grid + 1) * MOST_CUT && slopes[cut] != 0; cut++)
            hash = (hash + int(slopes[cut] * z[sources[cut]] + offsets[cut])) * unsigned(MIXER);
        const Int slot = (grid << SLOT_BITS) + (hash >> (32 - SLOT_BITS));
        cells[own] = state[job.grid_cells] + slot * (1 + job.outputs);
    }
}

// Every lane gets the same sum.
__device__ double over_lanes(double total) {
    for (int gap = 16; gap; gap /= 2) total += __shfl_xor_sync(ALL_LANES, total, gap);
    return total;
}

__device__ void add_cells(
    const Job& job, real* const* cells, const double* gains, int count, double* scores
) {
    __syncwarp();
    for (int k = 0; k < count; k++) {
        double total = 0;
#pragma unroll
        for (int own = 0; own < OWN_GRIDS; own++) total += gains[32 * own] * cells[own][1 + k];
        total = over_lanes(total);
        if (LANE == 0) scores[k] = total;
    }
    __syncwarp();
    if (job.outputs > 1) softmax(scores, count);
}

__device__ void look_up(const Job& job, const State& state, Int start, Int stop) {
    double *gains = state[job.grid_gains] + LANE, *powers = state[job.grid_powers] + LANE;
    double* scores = state[job.scores] + WARP * job.outputs;
    const bool classify = job.outputs > 1;
    real* cells[OWN_GRIDS];
    for (Int i = start; i < stop; i++) {
        const int before = job.seen[i], count = job.seen[i + 1];
        locate(job, state, job.asked_inputs + i * job.input_stride, cells);
        add_cells(job, cells, gains, before, scores);
        const Int head = (i - start) * job.heads + job.plain_heads - 1;
        for (int k = LANE; k < before; k += 32) state[job.opinions][head * job.outputs + k] = scores[k];
        const double label = job.labels[i];
        if (isnan(label)) continue;
        if (job.lag) locate(job, state, job.taught_inputs + i * job.input_stride, cells);
        if (job.lag || count > before) add_cells(job, cells, gains, count, scores);
        double squared_error = 0, own_gains = 0;
        for (int k = 0; k < count; k++)
            squared_error += (goal(job, label, k) - scores[k]) * (goal(job, label, k) - scores[k]);
        if (classify && squared_error < SETTLED_ROW) continue;
        for (int own = 0; own < OWN_GRIDS; own++) own_gains += gains[32 * own];
        const double rate = classify ? CLASS_RATE / GRIDS : 1 / over_lanes(own_gains);
        const double slowing = SLOWING * (classify ? squared_error : 1);
#pragma unroll
        for (int own = 0; own < OWN_GRIDS; own++) {
            real* cell = cells[own];
            const double pace = 1.0 - cell[0];
            cell[0] = 1 - fmax(pace * (1 - slowing * pace * pace), LEAST_PACE);
            double gradient = 0, &gain = gains[32 * own], &power = powers[32 * own];
            for (int k = 0; k < count; k++) {
                const double error = goal(job, label, k) - scores[k];
                gradient += error * cell[1 + k];
                cell[1 + k] += error * (rate * pace);
            }
            power = GAIN_FADING * power + gradient * gradient + LEAST_POWER;
            gain = fmin(fmax(gain * (1 + GAIN_RATE * gradient / sqrt(power)), LEAST_GAIN), MOST_GAIN);
        }
    }
}
