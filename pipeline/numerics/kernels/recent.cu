// The heads that answer from recent labels, as in stream/heads/recent.py. One warp runs them.

// A lane measures, and later searches, the same places of the ring.
__device__ void measure(const Job& job, const real* ring, const real* row, real* distances) {
    real sums[ROWS / 32] = {};
    for (Int j = 0; j < job.inputs; j++) {
#pragma unroll
        for (int i = 0; i < ROWS / 32; i++) {
            const real gap = ring[j * ROWS + LANE + 32 * i] - row[j];
            sums[i] += gap * gap;
        }
    }
#pragma unroll
    for (int i = 0; i < ROWS / 32; i++) distances[LANE + 32 * i] = sums[i];
}

struct Neighbour {
    real distance;
    int age;

    __device__ void keep_nearer(Neighbour other) {
        if (other.distance < distance || (other.distance == distance && other.age < age))
            *this = other;
    }
};

// The nearest row that is left, which is then struck out. Of two as near, the newer.
__device__ Neighbour take_nearest(real* distances, Int count) {
    Neighbour best = {real(INFINITE), 0};
    for (int place = LANE; place < ROWS && place < count; place += 32)
        best.keep_nearer({distances[place], int((count - 1 - place) & (ROWS - 1))});
    for (int gap = 16; gap; gap /= 2) {
        const real distance = __shfl_xor_sync(ALL_LANES, best.distance, gap);
        best.keep_nearer({distance, __shfl_xor_sync(ALL_LANES, best.age, gap)});
    }
    const int place = (count - 1 - best.age) & (ROWS - 1);
    if (place % 32 == LANE) distances[place] = INFINITE;
    return best;
}

// Weighted by the inverse squared distance, or by its fourth power.
__device__ void vote(
    const Job& job, const double* closeness, const double* labels, bool sharp, double* opinion
) {
    double weights[NEIGHBOURS], total = 0;
    for (int rank = 0; rank < NEIGHBOURS; rank++) {
        const double square = closeness[rank] * closeness[rank];
        total += weights[rank] = sharp ? square * square : closeness[rank];
    }
    for (int rank = 0; rank < NEIGHBOURS; rank++) {
        if (job.outputs > 1) opinion[int(labels[rank])] += weights[rank] / total;
        else opinion[0] += weights[rank] / total * labels[rank];
    }
}

__device__ double fade(double value, double towards, double fading) {
    value = fading * value + (1 - fading) * towards;
    return fabs(value) > TINY ? value : 0;
}

__device__ void recall(const Job& job, const State& state, Int start, Int stop) {
    real *ring = state[job.ring], *distances = state[job.distances];
    double *ring_labels = state[job.ring_labels], *faded = state[job.faded];
    const Int outputs = job.outputs;
    const bool classify = outputs > 1;
    Int count = *state[job.ring_count];
    for (Int i = start; i < stop; i++) {
        const double last = ring_labels[(count - 1) & (ROWS - 1)], label = job.labels[i];
        const double before = ring_labels[(count > 2 ? count - 2 : 0) % ROWS];
        double* successors = state[job.successors] + (classify ? Int(last) * outputs : 0);
        double* given = state[job.opinions] + ((i - start) * job.heads + job.plain_heads) * outputs;
        if (count) {
            measure(job, ring, job.asked_inputs + i * job.input_stride, distances);
            double closeness[NEIGHBOURS], labels[NEIGHBOURS], least = 0;
            for (int rank = 0; rank < NEIGHBOURS; rank++) {
                const Neighbour near = take_nearest(distances, count);
                if (rank == 0) least = near.distance;
                closeness[rank] = (least + TOUCHING) / (near.distance + TOUCHING);
                labels[rank] = ring_labels[(count - 1 - near.age) % ROWS];
            }
            if (LANE < 2) vote(job, closeness, labels, LANE, given + LANE * outputs);
            for (int k = LANE; k < job.seen[i]; k += 32) {
                given[2 * outputs + k] = goal(job, last, k);
                given[3 * outputs + k] = faded[k];
                given[4 * outputs + k] = classify ? successors[k] : before;
            }
        }
        if (isnan(label)) continue;
        __syncwarp();
        for (int k = LANE; k < job.seen[i + 1]; k += 32) {
            const double wanted = goal(job, label, k);
            faded[k] = fade(faded[k], wanted, LABEL_FADING);
            if (classify && count) successors[k] = fade(successors[k], wanted, SUCCESSOR_FADING);
        }
        for (Int j = LANE; j < job.inputs; j += 32)
            ring[j * ROWS + count % ROWS] = job.taught_inputs[i * job.input_stride + j];
        if (LANE == 0) ring_labels[count % ROWS] = label;
        count++;
        __syncwarp();
    }
    __syncwarp();
    if (LANE == 0) *state[job.ring_count] = count;
}
