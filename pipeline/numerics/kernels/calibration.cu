// Correct the doubt in the best class, as in stream/heads/calibration.py. A warp calls these.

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
        ratio = fmin(ratio, fmax(1.0, (1 - LEAST_LEAD) / (doubt + second + TINY)));
        for (int k = LANE; k < count; k += 32)
            shares[k] = k == best ? 1 - ratio * doubt : ratio * raised(k) / total;
    }

    // Four lanes take the two sums of the two knots.
    __device__ void record(double* sums, double label) const {
        __syncwarp();
        if (LANE < 4) {
            double* own = sums + 2 * (best * KNOTS + knot) + LANE;
            const double weight = LANE < 2 ? 1 - beyond : beyond;
            const double added = LANE % 2 ? doubt : double(label != best);
            const double sum = (1 - weight / KNOT_MEMORY) * *own + weight * added;
            *own = sum > TINY ? sum : 0;
        }
        __syncwarp();
    }
};
