// Correct the doubt in the best class, as in stream/heads/calibration.py. A warp calls these.

// The greatest output, or -1 after divergence.
__device__ int best_output(const double* opinion, int count) {
    int best = 0;
    for (int k = 0; k < count; k++) {
        if (!isfinite(opinion[k])) return -1;
        if (opinion[k] > opinion[best]) best = k;
    }
    return best;
}

// An opinion, with each of its first `count` values raised to `least`.
struct Doubted {
    const double* opinion;
    double least, total, doubt, second, beyond;
    int count, best, knot;

    __device__ Doubted(const double* opinion, double least, int count, int best)
        : opinion(opinion), least(least), doubt(0), second(0), count(count), best(best) {
        for (int k = 0; k < count; k++)
            if (k != best) doubt += raised(k), second = fmax(second, raised(k));
        total = doubt + raised(best);
        doubt /= total, second /= total;
        const double last = KNOTS - 1;
        const double place = doubt > 0 ? fmin(sqrt(-log(doubt)) / KNOT_SPACING, last) : last;
        knot = place < KNOTS - 2 ? int(place) : KNOTS - 2;
        beyond = place - knot;
    }

    __device__ double raised(int k) const { return fmax(opinion[k], least); }

    __device__ void calibrate(const double* sums, double* shares) const {
        const double* own = sums + 2 * (best * KNOTS + knot);
        double ratio = (1 - beyond) * (own[0] + PRIOR_ERRORS) / (own[1] + PRIOR_ERRORS);
        ratio += beyond * (own[2] + PRIOR_ERRORS) / (own[3] + PRIOR_ERRORS);
        ratio = fmin(ratio, (1 - KEPT_LEAD * (1 - doubt - second)) / (doubt + second + TINY));
        for (int k = LANE; k < count; k += 32)
            shares[k] = k == best ? 1 - ratio * doubt : ratio * raised(k) / total;
    }
};

// Four lanes take the two sums of the two knots. An opinion of zeros came before any label.
__device__ void record(double* sums, const double* opinion, double least, int count, double label) {
    __syncwarp();
    const int best = best_output(opinion, count);
    if (LANE < 4 && best >= 0 && opinion[best] > 0) {
        const Doubted given(opinion, least, count, best);
        double* own = sums + 2 * (best * KNOTS + given.knot) + LANE;
        const double weight = LANE < 2 ? 1 - given.beyond : given.beyond;
        const double added = LANE % 2 ? given.doubt : double(label != best);
        const double sum = (1 - weight / KNOT_MEMORY) * *own + weight * added;
        *own = sum > TINY ? sum : 0;
    }
    __syncwarp();
}
