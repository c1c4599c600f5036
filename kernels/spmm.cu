// Sparse times dense. A group of lanes covers one slab of a row's columns, an octet to each lane.
//
// An ordinary row is summed by one group, in entry order. A longer one is cut into pieces, each of which a whole block
// sums, and the pieces are added in order. A hub's pieces are queued for a second kernel that spreads them over the
// card. Where the queue is full or absent, the row's own block takes them all, with the same result.
#include "epilogue.cuh"
#include "sparse.cuh"

// Source rows in flight for each lane: 128 bytes. No group has fewer lanes.
constexpr int BATCH = 16 / ELEMENT;

struct Arguments {
    Sink sink;
    Matrix source;
    Sparse sparse;
    u32 lanes, queue_capacity;
};

// Piece `slot - first_slot` of a hub. A slot of a row that did not fit has no `pieces`.
struct alignas(16) Queued {
    u32 row, slab, first_slot, pieces;
};

struct Queue {
    static constexpr u32 SLAB_VALUES = 32 * 8;
    static_assert(SLOT_VALUES * sizeof(float) == SLAB_VALUES * sizeof(float) + sizeof(Queued));
    const Scratch& scratch;

    INLINE float* sums(u32 slot) const { return scratch.values + slot * SLOT_VALUES; }
    INLINE Queued& piece(u32 slot) const { return *reinterpret_cast<Queued*>(sums(slot) + SLAB_VALUES); }
    INLINE u32* len() const { return scratch.counters; }
    INLINE u32* finished_blocks() const { return scratch.counters + 1; }
    INLINE u32* finished_pieces(u32 first_slot) const { return scratch.counters + 2 + first_slot; }
};

struct Slab {
    const Frame& frame;
    const Arguments& args;
    const Group& group;
    u32 index;

    INLINE u32 column() const { return (index * group.lanes + group.lane) * 8; }
    INLINE bool has_column() const { return column() < args.sink.out.columns; }

    // Entries `first` to `first + count` of each group's row. The warp's groups keep step, so that they can shuffle.
    INLINE Octet sum(const Row& row, u32 first, u32 count) const {
        const u32 longest = __reduce_max_sync(WHOLE_WARP, count);
        // Shuffling these with the lane itself hides their origin. Otherwise the compiler saves three registers by
        // working them out again before every load.
        const u32 row_bytes = group.from_lane(args.source.stride * ELEMENT, group.lane);
        const u64 source = group.from_lane(u64(args.source.at(0, column(), ELEMENT)), group.lane);
        const u32 source_limit = has_column() ? NONE : 0;
        Octet total = {};
#pragma unroll 1
        for (u32 done = 0; done < longest; done += group.lanes) {
            const Entry own = row.entry(group, first + done + group.lane, done + group.lane < count);
#pragma unroll 1
            for (u32 lane = 0; lane < min(group.lanes, longest - done); lane += BATCH) {
                Stored<ELEMENT> stored[BATCH] = {};
#pragma unroll
                for (int n = 0; n < BATCH; n++) {
                    const u32 source_row = group.from_lane(own.source, lane + n);
                    const void* address = reinterpret_cast<const void*>(source + u64(source_row) * row_bytes);
                    if (source_row < source_limit) stored[n].read(address, ReadOnly());
                }
#pragma unroll
                for (int n = 0; n < BATCH; n++) {
                    const float weight = group.from_lane(own.weight, lane + n);
                    const Octet values = stored[n].unpack();
                    FOR_OCTET(i) total[i] = fmaf(weight, values[i], total[i]);
                }
            }
        }
        return total;
    }

    // The whole block calls this, and its first group has the result.
    INLINE Octet sum_piece(const Row& row, u32 piece) const {
        const u32 first = piece * PIECE_ENTRIES, count = min(row.count - first, PIECE_ENTRIES);
        const u32 share = ceil_div(count, group.per_block * BATCH) * BATCH, skipped = min(group.index * share, count);
        return group.sum_over_block(sum(row, first + skipped, min(share, count - skipped)));
    }

    INLINE void finish(u32 row, const Octet& total) const {
        if (has_column()) args.sink.finish(frame, row, column(), total);
    }

    // The whole block calls this. It says whether the pieces fitted.
    INLINE bool enqueue(const Queue& queue, u32 row, u32 pieces) const {
        __shared__ u32 reserved;
        __syncthreads();
        if (threadIdx.x == 0) reserved = atomicAdd(queue.len(), pieces);
        __syncthreads();
        const u32 first = reserved, end = min(first + pieces, args.queue_capacity);
        const bool fits = end == first + pieces;
        for (u32 slot = first + threadIdx.x; slot < end; slot += THREADS)
            queue.piece(slot) = {row, index, first, fits ? pieces : 0};
        return fits;
    }

    INLINE void finish_long_row(const Queue& queue, u32 row_index) const {
        const Row row(frame, args.sparse, group, row_index, true);
        const u32 pieces = ceil_div(row.count, PIECE_ENTRIES);
        if (row.count > HUB_ENTRIES && args.queue_capacity && enqueue(queue, row_index, pieces)) return;
        // In shared memory, as registers would limit how many blocks run at once.
        __shared__ Octet totals[32];
        if (group.index == 0) totals[group.lane] = {};
#pragma unroll 1
        for (u32 piece = 0; piece < pieces; piece++) {
            const Octet part = sum_piece(row, piece);
            if (group.index == 0) totals[group.lane] += part;
        }
        if (group.index == 0) finish(row_index, totals[group.lane]);
    }
};

#if SPARSE == DRAWN_ROWS

// Drawn rows are short. Where the grid is one block high, a row is drawn once for all its slabs.
KERNEL(spmm, RESIDENT_BLOCKS) {
    const Group group(args.lanes);
    const u32 rows = args.sink.out.rows(frame), index = blockIdx.x * group.per_block + group.index;
    if (blockIdx.x * group.per_block >= rows) return;
    const Row row(frame, args.sparse, group, index, index < rows);
#pragma unroll 1
    for (Slab slab = {frame, args, group, blockIdx.y}; slab.index * group.lanes * 8 < args.sink.out.columns;
         slab.index += gridDim.y) {
        const Octet total = slab.sum(row, 0, row.count);
        if (index < rows) slab.finish(index, total);
    }
}

#else

constexpr u32 ORDINARY_ENTRIES = 128;

KERNEL(spmm, RESIDENT_BLOCKS) {
    const Group group(args.lanes);
    const Slab slab = {frame, args, group, blockIdx.y};
    const u32 rows = args.sink.out.rows(frame), first = blockIdx.x * group.per_block, index = first + group.index;
    if (first >= rows) return;
    const Row row(frame, args.sparse, group, index, index < rows);
    const bool is_long = row.count > ORDINARY_ENTRIES;
    const Octet total = slab.sum(row, 0, is_long ? 0 : row.count);
    if (index < rows && !is_long) slab.finish(index, total);

    __shared__ bool long_rows[THREADS / BATCH];
    if (group.lane == 0) long_rows[group.index] = is_long;
    if (!__syncthreads_or(is_long)) return;
#pragma unroll 1
    for (u32 other = 0; other < group.per_block; other++)
        if (long_rows[other]) slab.finish_long_row({scratch}, first + other);
}

KERNEL(spmm_hubs, HUB_BLOCKS) {
    const Group group(args.lanes);
    const Queue queue = {scratch};
    const u32 reserved = __ldcg(queue.len());
    if (reserved == 0) return;
#pragma unroll 1
    for (u32 slot = blockIdx.x; slot < min(reserved, args.queue_capacity); slot += gridDim.x) {
        const Queued hub = queue.piece(slot);
        if (!hub.pieces) continue;
        const Slab slab = {frame, args, group, hub.slab};
        const Octet part = slab.sum_piece(Row(frame, args.sparse, group, hub.row, true), slot - hub.first_slot);
        if (group.index == 0) store_octet<4>(queue.sums(slot) + group.lane * 8, part);
        if (is_last_block(queue.finished_pieces(hub.first_slot), hub.pieces) && group.index == 0) {
            Octet total = {};
#pragma unroll 4
            for (u32 piece = 0; piece < hub.pieces; piece++)
                total += load_octet<4, PastL1>(queue.sums(hub.first_slot + piece) + group.lane * 8);
            slab.finish(hub.row, total);
        }
    }
    if (is_last_block(queue.finished_blocks(), gridDim.x) && threadIdx.x == 0) *queue.len() = 0;
}

#endif
