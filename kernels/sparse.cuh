// The rows of a sparse matrix, whether the batch lists them or they come from the whole graph.
// `Row::entry` is called by a whole warp at once.
#pragma once
#include "random.cuh"
#include "reduce.cuh"

// The values of SPARSE.
#define LISTED 0
#define WHOLE_ROWS 1
#define DRAWN_ROWS 2

// `source` is NONE where there is nothing to add.
struct Entry {
    u32 source;
    float weight;
};

struct Listed {
    u32 offsets_field, columns_field, weights_field;
    Dropout dropout;
    u32 transposed;
};

struct Graph {
    const u64* offsets;
    const u32* neighbours;
    const float *weights, *row_scale, *column_scale;
    Indices targets;
    u32 positions_field, self_loops, fanout, padding;
};

struct Sparse {
    Listed listed;
    Graph graph;
};

#if SPARSE == LISTED

struct Row {
    const Frame& frame;
    const Listed& block;
    const u32* columns;
    const float* weights;
    u32 index, count = 0;

    INLINE Row(const Frame& frame, const Sparse& sparse, const Group&, u32 index, bool exists)
        : frame(frame), block(sparse.listed), columns(frame.array(block.columns_field)),
          weights(frame.array<float>(block.weights_field)), index(index) {
        const u32* offsets = frame.array(block.offsets_field) + index;
        if (!exists) return;
        const u32 first = __ldg(offsets);
        count = __ldg(offsets + 1) - first, columns += first, weights += first;
    }

    INLINE Entry entry(const Group&, u32 place, bool exists) const {
        if (!exists) return {NONE, 0};
        const u32 column = __ldg(columns + place);
        const float weight = __ldg(weights + place);
        const Dropout& dropout = block.dropout;
        if (!dropout.is_present()) return {column, weight};
        const u32 mask_row = block.transposed ? column : index, mask_column = block.transposed ? index : column;
        if (!dropout.keeps(dropout.row_key(frame, mask_row), mask_column)) return {NONE, 0};
        return {column, weight * dropout.scale};
    }
};

#else

struct Row {
    const Frame& frame;
    const Graph& graph;
    const u32* neighbours = nullptr;
    u32 target = 0, count = 0;
    float own_scale = 0, scale = 0;
    // In drawn rows, lane `p` holds the place among the neighbours of pick `p`.
    u32 chosen;

    INLINE Row(const Frame& frame, const Sparse& sparse, const Group& group, u32 index, bool exists)
        : frame(frame), graph(sparse.graph), chosen(group.lane) {
        u32 degree = 0;
        if (exists) {
            target = graph.targets.at(frame, index);
            const u64 first = __ldg(graph.offsets + target);
            neighbours = graph.neighbours + first, degree = __ldg(graph.offsets + target + 1) - first;
            scale = own_scale = __ldg(graph.row_scale + target);
            count = graph.self_loops + (SPARSE == DRAWN_ROWS ? min(degree, graph.fanout) : degree);
        }
        if (SPARSE == DRAWN_ROWS) draw(group, degree);
    }

    // Floyd's algorithm. Every lane draws its number at once; only clashes are settled in turn.
    INLINE void draw(const Group& group, u32 degree) {
        const bool thinned = degree > graph.fanout;
        const u32 last = degree - graph.fanout + group.lane;
        if (thinned) {
            chosen = Key{frame.header.key}.with(target).with(group.lane).below(last + 1);
            scale *= float(degree) / float(graph.fanout);
        }
#pragma unroll 1
        for (u32 pick = 1; pick < graph.fanout; pick++) {
            const u32 candidate = group.from_lane(chosen, pick);
            if (group.any(group.lane < pick && chosen == candidate) && group.lane == pick) chosen = last;
        }
    }

    INLINE Entry entry(const Group& group, u32 place, bool exists) const {
        const bool is_self = place < graph.self_loops;
        place -= graph.self_loops;
        if (SPARSE == DRAWN_ROWS) place = group.from_lane(chosen, place);
        if (!exists) return {NONE, 0};
        const u32 node = is_self ? target : __ldg(neighbours + place);
        const float factor = graph.column_scale ? __ldg(graph.column_scale + node) : 1;
        const float weight = graph.weights && !is_self ? __ldg(graph.weights + (neighbours - graph.neighbours) + place) : 1;
        return {Indices{graph.positions_field, 0}.at(frame, node), (is_self ? own_scale : scale) * factor * weight};
    }
};

#endif
