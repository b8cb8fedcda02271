// One learner's work on a run of rows, and where its state lies. A thread block takes one Job.

// The place of an array in a learner's state, in bytes.
template <class T> struct At { Int offset; };

// Python reads the fields' names from here: one on a line, each of 8 bytes.
// Row i of `asked` is predicted. Then labels[i], unless NaN, arrives for row i of `taught`.
// Those two also reach back to the start of the tile in which the run starts.
struct Job {
    const real* asked;  // rows of [H | 1 | 0]
    const real* taught;
    const real* asked_inputs;
    const real* taught_inputs;
    const double* labels;
    const Int* seen;  // how many outputs take part before each label, and after the last
    double* guesses;
    double* shares;  // rows x outputs
    char* state;
    Int hot_bytes;  // the start of the state, which fits in shared memory
    Int first;  // the row of the stream at which the run starts
    Int rows;
    Int lag;
    Int inputs;
    Int input_stride;
    Int neurons;
    Int width;
    Int columns;
    Int outputs;
    At<double> scores;  // scratch: `outputs` for each warp
    At<real> weights;
    At<double> calibration;
    At<double> pending;
    // The poster's learner
    At<real> velocity;
    At<double> largest_target;
    double rate;
    Int normalised;
    double kept_weight;
    double kept_velocity;
    Int squared;
    // The bank
    Int tile_rows;
    Int plain_heads;
    Int heads;
    Int has_ridge;
    Int has_grids;
    At<double> rates;
    At<double> opinions;  // scratch: tile_rows x heads x outputs
    At<double> blend_gram;
    At<double> blend_cross;
    At<double> blend_weights;
    At<double> losses;
    At<Int> led;
    At<double> faded_rows;
    At<real> ring;
    At<double> ring_labels;
    At<double> faded;
    At<double> successors;
    At<Int> ring_count;
    At<real> distances;  // scratch
    At<Int> grid_sources;
    At<real> grid_slopes;
    At<real> grid_offsets;
    At<real> grid_cells;
    At<double> grid_gains;
    At<double> grid_powers;
    At<double> gram;
    At<double> cross;
    At<real> ridge_weights;
    At<Int> solved_outputs;
    At<double> squared_error;
    At<double> squared_goal;
    At<Int> new_rows;
    At<double> sums;  // scratch: two for each warp
    At<double> system;  // scratch: gram above cross
    At<double> pivots;  // scratch: a column of that
};

// A pointer that is read from memory could point anywhere, so the compiler is told where these do.
__device__ Job own_job(const Job* jobs) {
    const Job job = jobs[blockIdx.x];
#ifdef __CUDA_ARCH__
    __builtin_assume(__isGlobal(job.asked));
    __builtin_assume(__isGlobal(job.taught));
    __builtin_assume(__isGlobal(job.labels));
    __builtin_assume(__isGlobal(job.seen));
    __builtin_assume(__isGlobal(job.guesses));
    __builtin_assume(__isGlobal(job.shares));
#endif
    return job;
}

extern __shared__ Int shared_words[];

// Finds arrays that are known to be in shared memory, and so get its own loads and stores.
struct Hot {
    template <class T> __device__ T* operator[](At<T> at) const {
        return (T*)((char*)shared_words + at.offset);
    }
};

// Every thread of the block makes one, and saves it.
struct State {
    char* cold;
    Int hot_bytes;

    __device__ State(const Job& job) : cold(job.state), hot_bytes(job.hot_bytes) {
        copy(shared_words, (Int*)cold);
    }

    __device__ void save() const { copy((Int*)cold, shared_words); }

    template <class... T> __device__ bool are_hot(At<T>... at) const {
        return ((at.offset < hot_bytes) && ...);
    }

    template <class T> __device__ T* operator[](At<T> at) const {
        return (T*)((at.offset < hot_bytes ? (char*)shared_words : cold) + at.offset);
    }

    __device__ void copy(Int* to, const Int* from) const {
        __syncthreads();
        for (Int i = threadIdx.x; i < hot_bytes / 8; i += blockDim.x) to[i] = from[i];
        __syncthreads();
    }
};
