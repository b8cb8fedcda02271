// Products with the 0/1 matrix H of rows x cells, which is never stored. A thread takes one row.
//
// `cuts` and the next four arguments are the arrays of Cells in terms/grids/algebra/grid.py.

struct Cells {
    const Cut* cuts;
    const Int *first_cut, *shifts;
    const unsigned short* slots;
    const Int* first_cell;

    // The row's cell in one grid, or -1 if its slot has no neuron.
    __device__ Int find(Int grid, const Bins& bins, Int row) const {
        const Int count = first_cut[grid + 1] - first_cut[grid];
        const unsigned wanted = slot_of(cuts + first_cut[grid], count, shifts[grid], bins, row);
        Int low = first_cell[grid], high = first_cell[grid + 1];
        while (low < high) {
            const Int middle = (low + high) / 2;
            if (slots[middle] == wanted) return middle;
            if (slots[middle] < wanted) low = middle + 1;
            else high = middle;
        }
        return -1;
    }
};

// out = H beta, as rows x columns. The grids are added in order, which gives the CPU's bits.
extern "C" __global__ void __launch_bounds__(THREADS) cell_outputs(
    const void* numbers, Int stride, Int wide, Int rows,
    const Cut* cuts, const Int* first_cut, const Int* shifts, const unsigned short* slots,
    const Int* first_cell, Int grids,
    Int columns, const float* __restrict__ beta, float* __restrict__ out
) {
    const Bins bins{numbers, stride, wide};
    const Cells cells{cuts, first_cut, shifts, slots, first_cell};
    const Int row = Int(blockIdx.x) * THREADS + threadIdx.x, edge = Int(blockIdx.y) * OWN_COLUMNS;
    if (row >= rows) return;
    float totals[OWN_COLUMNS] = {};
    for (Int grid = 0; grid < grids; grid++) {
        const Int cell = cells.find(grid, bins, row);
        if (cell < 0) continue;
#pragma unroll
        for (int k = 0; k < OWN_COLUMNS; k++)
            if (edge + k < columns) totals[k] += beta[cell * columns + edge + k];
    }
#pragma unroll
    for (int k = 0; k < OWN_COLUMNS; k++)
        if (edge + k < columns) out[row * columns + edge + k] = totals[k];
}

// out += H' values, as cells x columns. Sums of integers do not depend on the threads' order.
// Both tables are signed, but CUDA adds only unsigned 64-bit words atomically, to the same effect.
extern "C" __global__ void __launch_bounds__(THREADS) cell_sums(
    const void* numbers, Int stride, Int wide, Int rows,
    const Cut* cuts, const Int* first_cut, const Int* shifts, const unsigned short* slots,
    const Int* first_cell, Int grids,
    Int columns, const unsigned long long* __restrict__ values, unsigned long long* out
) {
    const Bins bins{numbers, stride, wide};
    const Cells cells{cuts, first_cut, shifts, slots, first_cell};
    const Int row = Int(blockIdx.x) * THREADS + threadIdx.x;
    if (row >= rows) return;
    // Each warp starts at another grid, so that they do not all queue for the same few cells.
    Int grid = row / 32 % grids;
    for (Int done = 0; done < grids; done++, grid = grid + 1 < grids ? grid + 1 : 0) {
        const Int cell = cells.find(grid, bins, row);
        if (cell < 0) continue;
        for (Int k = 0; k < columns; k++)
            atomicAdd(out + cell * columns + k, values[row * columns + k]);
    }
}
