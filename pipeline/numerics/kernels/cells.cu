// out = H beta, where H is the 0/1 matrix of rows x cells, and is never stored. A thread takes one row.

// The cell with this slot, among those from `low` to before `high`, or -1 if it has no neuron.
__device__ Int find_cell(const unsigned short* slots, Int low, Int high, unsigned wanted) {
    while (low < high) {
        const Int middle = (low + high) / 2;
        if (slots[middle] == wanted) return middle;
        if (slots[middle] < wanted) low = middle + 1;
        else high = middle;
    }
    return -1;
}

// `cuts` and the next four are the arrays of Cells. Adding the grids in order gives the CPU's bits.
extern "C" __global__ void __launch_bounds__(THREADS) cell_outputs(
    const void* numbers, Int stride, Int wide, Int rows,
    const Cut* cuts, const Int* first_cut, const Int* shifts, const unsigned short* slots,
    const Int* first_cell, Int grids,
    Int columns, const float* __restrict__ beta, float* __restrict__ out
) {
    const Bins bins{numbers, stride, wide};
    const Int row = Int(blockIdx.x) * THREADS + threadIdx.x, edge = Int(blockIdx.y) * OWN_COLUMNS;
    if (row >= rows) return;
    float totals[OWN_COLUMNS] = {};
    for (Int g = 0; g < grids; g++) {
        const Int count = first_cut[g + 1] - first_cut[g];
        const unsigned slot = slot_of(cuts + first_cut[g], count, shifts[g], bins, row);
        const Int cell = find_cell(slots, first_cell[g], first_cell[g + 1], slot);
        if (cell < 0) continue;
#pragma unroll
        for (int k = 0; k < OWN_COLUMNS; k++)
            if (edge + k < columns) totals[k] += beta[cell * columns + edge + k];
    }
#pragma unroll
    for (int k = 0; k < OWN_COLUMNS; k++)
        if (edge + k < columns) out[row * columns + edge + k] = totals[k];
}
