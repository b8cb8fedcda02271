// How a grid's cuts place a binned row, by the formula of Cells in terms/grids/algebra/grid.py.

// A table of inputs x rows, whose bins take four bytes if it is `wide`, and else two.
struct Bins {
    const void* numbers;
    Int stride, wide;

    __device__ unsigned at(unsigned input, Int row) const {
        const Int place = input * stride + row;
        return wide ? ((const unsigned*)numbers)[place] : ((const unsigned short*)numbers)[place];
    }
};

// Unsigned arithmetic wraps at 2^32, as the formula asks.
struct Cut {
    unsigned input, slope, offset, parts, stride;

    __device__ unsigned part(const Bins& bins, Int row) const {
        const unsigned bin = bins.at(input, row), angle = slope * bin + offset;
        return bin ? (unsigned long long)angle * parts >> 32 : parts;
    }
};

__device__ unsigned slot_of(const Cut* cuts, Int count, Int shift, const Bins& bins, Int row) {
    unsigned total = 0;
    for (Int c = 0; c < count; c++) total += cuts[c].part(bins, row) * cuts[c].stride;
    return total >> shift;
}
