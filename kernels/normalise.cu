// Layer normalisation and its backward pass. A group has a row, whose later passes come from the L1 cache.
#include "epilogue.cuh"
#include "reduce.cuh"

struct Arguments {
    // In the backward pass, its output is the gradient.
    Sink sink;
    Matrix source, scale;
    u32 width, lanes;
};

struct Row {
    const Arguments& args;
    const Group group;
    const u32 index;
    // Zero in a group past the last row, which still takes part in its warp's reductions.
    const u32 columns;
    float mean, inverse_deviation;

    INLINE Row(const Frame& frame, const Arguments& args)
        : args(args), group(args.lanes), index(blockIdx.x * group.per_block + group.index),
          columns(index < args.sink.out.rows(frame) ? args.sink.out.columns : 0) {
        mean = mean_of([](float x) { return x; });
        const float variance = mean_of([&](float x) { return (x - mean) * (x - mean); });
        inverse_deviation = 1 / sqrtf(variance + 1e-5f);
    }

    template <class Visit> INLINE void for_octets(Visit visit) const {
#pragma unroll 1
        for (u32 column = group.lane * 8; column < columns; column += group.lanes * 8) visit(column);
    }

    template <class Term> INLINE float mean_of(Term term) const {
        float sum = 0;
        for_octets([&](u32 column) {
            const Octet x = args.source.load(index, column);
            FOR_OCTET(i) sum += column + i < args.width ? term(x[i]) : 0;
        });
        return group.sum(sum) / args.width;
    }

    // `term(i)` within the width, and zero past it.
    template <class Term> INLINE Octet masked(u32 column, Term term) const {
        Octet octet;
        FOR_OCTET(i) octet[i] = column + i < args.width ? term(i) : 0;
        return octet;
    }

    INLINE Octet standardised(u32 column) const {
        const Octet x = args.source.load(index, column);
        return masked(column, [&](int i) { return (x[i] - mean) * inverse_deviation; });
    }

    INLINE Octet scaled(u32 column, const Octet& octet) const {
        const Octet scale = args.scale.load<4>(0, column);
        return masked(column, [&](int i) { return octet[i] * scale[i]; });
    }
};

KERNEL(normalise, 4) {
    const Row row(frame, args);
    row.for_octets([&](u32 column) {
        args.sink.finish(frame, row.index, column, row.scaled(column, row.standardised(column)));
    });
}

KERNEL(normalise_backward, 4) {
    const Row row(frame, args);
    const Matrix& gradient = args.sink.out;
    float sum = 0, weighted_sum = 0;
    row.for_octets([&](u32 column) {
        const Octet x = row.standardised(column), inner = row.scaled(column, gradient.load(row.index, column));
        FOR_OCTET(i) sum += inner[i], weighted_sum += inner[i] * x[i];
    });
    const float mean = row.group.sum(sum) / args.width, weighted_mean = row.group.sum(weighted_sum) / args.width;
    row.for_octets([&](u32 column) {
        const Octet x = row.standardised(column), outer = gradient.load(row.index, column);
        const Octet inner = row.scaled(column, outer);
        args.source.store(row.index, column, row.masked(column, [&](int i) { return outer[i] * x[i]; }));
        gradient.store(row.index, column, row.masked(column, [&](int i) {
            return (inner[i] - mean - x[i] * weighted_mean) * row.inverse_deviation;
        }));
    });
}
