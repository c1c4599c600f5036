// Dense products. A block of four warps has one tile of the output, and streams its operands through STAGES buffers
// of shared memory. Each value is summed in order of depth, so the size of the tile never changes a result.
//
// A weight gradient is deep and its output small, so its depth is split over the grid's height, and a second kernel
// adds the splits in order.
#include "epilogue.cuh"
#include "fragments.cuh"

struct Arguments {
    Sink sink;
    Matrix a, b;
    u32 most_splits, padding;
};

using Left = Panel<TILE_ROWS, !LEFT_TRANSPOSED>;
using Right = Panel<TILE_COLUMNS, RIGHT_TRANSPOSED>;
constexpr u32 STAGE_BYTES = Left::BYTES + Right::BYTES;

INLINE u32 depth_of(const Frame& frame, const Arguments& args) {
    return LEFT_TRANSPOSED ? args.a.rows(frame) : args.a.columns;
}

// `most_splits` binds only at the card's own limit, so the capacity never changes the partition.
INLINE u32 splits_of(u32 depth, const Arguments& args) {
    return LEFT_TRANSPOSED ? min(max(ceil_div(depth, SPLIT_DEPTH), 1), args.most_splits) : 1;
}

INLINE Matrix split_sums(const Scratch& scratch, const Matrix& out, u32 rows, u32 split) {
    float* values = scratch.values + u64(split) * rows * out.columns;
    return {reinterpret_cast<char*>(values), rows, NONE, out.columns, out.columns, 4};
}

// While one step is multiplied, the next is read into registers and later stages are copied to shared memory.
INLINE void accumulate(Sums& sums, char* shared, Left left, Right right, u32 stages) {
    const Lane lane;
#pragma unroll 1
    for (u32 stage = 0; stage < STAGES - 1; stage++) {
        left.copy_next(shared + stage * STAGE_BYTES);
        right.copy_next(shared + stage * STAGE_BYTES + Left::BYTES);
        commit_copies();
    }
    await_copies<STAGES - 2>();
    u32 reading = 0, writing = (STAGES - 1) * STAGE_BYTES;
    Fragments<Left, Right> fragments[2];
    fragments[0].load(shared, lane, 0);
#pragma unroll 1
    for (u32 stage = 0; stage < stages; stage++) {
        UNROLLED(step, STEPS) {
            if (step == STEPS - 1) {
                // Past this barrier every warp has read all of the stage, whose buffer is the next to be written.
                await_copies<STAGES - 2>();
                writing = reading;
                reading = reading == (STAGES - 1) * STAGE_BYTES ? 0 : reading + STAGE_BYTES;
            }
            fragments[(step + 1) % 2].load(shared + reading, lane, (step + 1) % STEPS);
            if (step == 0) left.copy_next(shared + writing);
            if (step == 1) right.copy_next(shared + writing + Left::BYTES), commit_copies();
            fragments[step % 2].multiply(sums);
        }
    }
    await_copies<0>();
}

// The tile on its way out, so that threads can store whole octets side by side. A row holds the low halves of its
// octets and then the high halves, and the gaps keep both the writes and the reads clear of bank conflicts.
struct Staging {
    static constexpr u32 OCTETS = TILE_COLUMNS / 8, HALF = OCTETS + 1;
    float4 quads[TILE_ROWS][2 * HALF];

    INLINE void write(const Sums& sums) {
        const Lane lane;
        const u32 column = lane.column(0, 0);
        float4* first = &quads[lane.row(0, 0)][column / 8 + column / 4 % 2 * HALF];
        UNROLLED(m, WARP_ROWS / 16) UNROLLED(n, WARP_COLUMNS / 8) UNROLLED(half, 2) {
            float2* pairs = reinterpret_cast<float2*>(first + (16 * m + 8 * half) * 2 * HALF + n);
            pairs[column / 2 % 2] = make_float2(sums[m][n][2 * half], sums[m][n][2 * half + 1]);
        }
        __syncthreads();
    }

    INLINE Octet read(u32 row, u32 octet) const {
        const float4 low = quads[row][octet], high = quads[row][octet + HALF];
        return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
    }
};
static_assert(sizeof(Staging) <= STAGES * STAGE_BYTES);

KERNEL(gemm, RESIDENT_BLOCKS) {
    extern __shared__ __align__(128) char shared[];
    const Matrix& out = args.sink.out;
    // Neighbouring blocks share their rows of `a`, which then cross from memory to the L2 cache only once.
    const u32 across = ceil_div(out.columns, TILE_COLUMNS);
    const u32 top = blockIdx.x / across * TILE_ROWS, side = blockIdx.x % across * TILE_COLUMNS;
    const u32 rows = out.rows(frame), depth = depth_of(frame, args), splits = splits_of(depth, args);
    if (top >= rows || blockIdx.y >= splits) return;
    const u32 share = ceil_div(depth, splits * DEPTH) * DEPTH;
    const u32 first = min(blockIdx.y * share, depth), end = min(first + share, depth);
    if (!LEFT_TRANSPOSED && threadIdx.x < TILE_ROWS)
        args.sink.prefetch(frame, top + threadIdx.x, side, min(side + TILE_COLUMNS, out.columns));

    Sums sums = {};
    accumulate(sums, shared, {args.a, top, rows, first, end}, {args.b, side, out.columns, first, end},
               ceil_div(end - first, DEPTH));
    Staging& staging = *reinterpret_cast<Staging*>(shared);
    staging.write(sums);

    constexpr int SWEEP = THREADS / Staging::OCTETS, N = TILE_ROWS / SWEEP < 4 ? TILE_ROWS / SWEEP : 4;
    const u32 octet = threadIdx.x % Staging::OCTETS, column = side + octet * 8;
    if (column >= out.columns) return;
#pragma unroll 1
    for (u32 row = threadIdx.x / Staging::OCTETS; row < min(TILE_ROWS, rows - top); row += N * SWEEP) {
        const Place place = {top + row, SWEEP, column};
        Octet values[N];
        FOR_ROWS(n) values[n] = staging.read(row + n * SWEEP, octet);
        if constexpr (LEFT_TRANSPOSED) {
            const Matrix target = splits == 1 ? out : split_sums(scratch, out, rows, blockIdx.y);
            FOR_ROWS(n) if (place.row(n) < rows) target.store<4>(place.row(n), column, values[n]);
        } else {
            args.sink.finish(frame, rows, place, values);
        }
    }
}

#if LEFT_TRANSPOSED

// A thread has one octet.
KERNEL(add_splits, 4) {
    const Matrix& out = args.sink.out;
    const u32 rows = out.rows(frame), splits = splits_of(depth_of(frame, args), args);
    const u32 index = blockIdx.x * THREADS + threadIdx.x, row = index / (out.columns / 8);
    if (splits == 1 || row >= rows) return;
    const u32 column = index % (out.columns / 8) * 8;
    Octet total = {};
#pragma unroll 8
    for (u32 split = 0; split < splits; split++) total += split_sums(scratch, out, rows, split).load<4>(row, column);
    out.store<4>(row, column, total);
}

#endif
