// Cross-entropy losses, each with its gradient. A group has a row, and the last block adds up the blocks' losses.
#include "reduce.cuh"

struct Arguments {
    Matrix logits, gradient, history;
    u32 labels_field, weights_field, classes, lanes;
};

struct Row {
    const Arguments& args;
    const Group& group;
    u32 index;
    // False in a group past the last row, which still takes part in its warp's reductions.
    bool exists;

    template <class Visit> INLINE void for_logits(Visit visit) const {
#pragma unroll 1
        for (u32 column = group.lane * 8; exists && column < args.classes; column += group.lanes * 8) {
            const Octet logits = args.logits.load<4>(index, column);
            FOR_OCTET(i) if (column + i < args.classes) visit(logits[i]);
        }
    }

    template <class Slope> INLINE void store_gradient(Slope slope) const {
#pragma unroll 1
        for (u32 column = group.lane * 8; exists && column < args.gradient.columns; column += group.lanes * 8) {
            Octet octet = {};
            if (column < args.classes) octet = args.logits.load<4>(index, column);
            FOR_OCTET(i) octet[i] = column + i < args.classes ? slope(column + i, octet[i]) : 0;
            args.gradient.store(index, column, octet);
        }
    }

    // Each of these returns the lane's share of the row's weighted loss.

    INLINE float softmax(const u32* labels, float weight) const {
        const u32 label = exists ? __ldg(labels + index) : NONE;
        float largest = __uint_as_float(0xff800000), total = 0, loss = 0;
        for_logits([&](float logit) { largest = fmaxf(largest, logit); });
        largest = group.largest(largest);
        for_logits([&](float logit) { total += expf(logit - largest); });
        total = group.sum(total);
        const float scale = weight / total, log_total = logf(total);
        store_gradient([&](u32 column, float logit) {
            if (column == label) loss = weight * (log_total + (largest - logit));
            return expf(logit - largest) * scale - (column == label ? weight : 0);
        });
        return loss;
    }

    INLINE float sigmoid(const u32* labels, float weight) const {
        const u32* bits = labels + u64(index) * ceil_div(args.classes, 32);
        const float scale = weight / args.classes;
        float total = 0;
        store_gradient([&](u32 column, float logit) {
            const float label = __ldg(bits + column / 32) >> column % 32 & 1, tail = expf(-fabsf(logit));
            total += fmaxf(logit, 0) - logit * label + log1pf(tail);
            return scale * ((logit >= 0 ? 1 : tail) / (1 + tail) - label);
        });
        return scale * total;
    }
};

// The result is in the first thread.
INLINE float block_sum(float value) {
    const Group warp(32);
    return warp.sum_over_block(Octet{{warp.sum(value)}})[0];
}

KERNEL(loss, 4) {
    const Group group(args.lanes);
    const u32 rows = args.logits.rows(frame);
    // The grid's size binds only at the card's own limit, so the capacity never changes the partition.
    const u32 blocks = min(max(ceil_div(rows, group.per_block), 1), gridDim.x);
    if (blockIdx.x >= blocks) return;

    const u32* labels = frame.array(args.labels_field);
    float sum = 0;
    for (u32 first = blockIdx.x * group.per_block; first < rows; first += blocks * group.per_block) {
        const Row row = {args, group, first + group.index, first + group.index < rows};
        const float weight = row.exists ? __ldg(frame.array<float>(args.weights_field) + row.index) : 0;
        sum += SIGMOID ? row.sigmoid(labels, weight) : row.softmax(labels, weight);
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) scratch.values[blockIdx.x] = sum;
    if (!is_last_block(scratch.counters, blocks)) return;

    sum = 0;
    for (u32 block = threadIdx.x; block < blocks; block += THREADS) sum += __ldcg(scratch.values + block);
    sum = block_sum(sum);
    if (threadIdx.x == 0) reinterpret_cast<float*>(args.history.data)[frame.header.step % args.history.columns] = sum;
}
