// The sum of a matrix's rows. The grid is slabs of columns by parts of the rows; a slab's last block adds up the parts.
#include "reduce.cuh"

struct Arguments {
    Matrix out, source;
};

// The sum of the rows `first`, `first + step` and so on below `end`.
template <u32 BYTES, class Read> INLINE Octet sum_rows(const Matrix& matrix, u32 first, u32 step, u32 end, u32 column) {
    constexpr int BATCH = 4;
    Octet sum = {};
    if (column >= matrix.columns) return sum;
    for (u32 row = first; row < end; row += BATCH * step) {
        Stored<BYTES> stored[BATCH] = {};
#pragma unroll
        for (int n = 0; n < BATCH; n++)
            if (row + n * step < end) stored[n].read(matrix.at(row + n * step, column, BYTES), Read());
#pragma unroll
        for (int n = 0; n < BATCH; n++) sum += stored[n].unpack();
    }
    return sum;
}

KERNEL(column_sums, 4) {
    const Group group(SLAB_COLUMNS / 8);
    const u32 rows = args.source.rows(frame), columns = args.out.columns;
    // The grid's height binds only at the card's own limit, so the capacity never changes the partition.
    const u32 parts = min(max(ceil_div(rows, PART_ROWS), 1), gridDim.y), part = blockIdx.y;
    if (part >= parts) return;
    const u32 column = blockIdx.x * SLAB_COLUMNS + group.lane * 8;
    const bool stores = group.index == 0 && column < columns;

    const u32 first = part * group.per_block + group.index;
    const u32 step = parts * group.per_block;
    Octet sum = group.sum_over_block(sum_rows<ELEMENT, ReadOnly>(args.source, first, step, rows, column));
    if (parts > 1) {
        const Matrix partials = {reinterpret_cast<char*>(scratch.values), parts, NONE, columns, columns, 4};
        if (stores) partials.store<4>(part, column, sum);
        if (!is_last_block(scratch.counters + blockIdx.x, parts)) return;
        sum = group.sum_over_block(sum_rows<4, PastL1>(partials, group.index, group.per_block, parts, column));
    }
    if (stores) args.out.store<4>(0, column, sum);
}
