// The last touches to a kernel's sums, and their store.
#pragma once
#include "matrix.cuh"
#include "random.cuh"

#define FOR_ROWS(n) _Pragma("unroll") for (int n = 0; n < N; n++)

INLINE void drop(Octet& octet, const Dropout& dropout, const Frame& frame, u32 row, u32 column) {
    const u32 key = dropout.row_key(frame, row);
    FOR_OCTET(i) octet[i] = dropout.keeps(key, column + i) ? octet[i] * dropout.scale : 0;
}

// One octet from each of several rows: `first`, `first + step` and so on.
struct Place {
    u32 first, step, column;

    INLINE u32 row(int n) const { return first + n * step; }

    // Rows from `rows` on count as zero. All the loads start before the first is used.
    template <u32 BYTES, int N, class Use> INLINE void read_as(const Matrix& matrix, u32 rows, Use use) const {
        Stored<BYTES> stored[N] = {};
        FOR_ROWS(n) if (row(n) < rows) stored[n].read(matrix.at(row(n), column, BYTES), Ordinary());
        FOR_ROWS(n) use(n, stored[n].unpack());
    }

    template <int N, class Use> INLINE void read(const Matrix& matrix, u32 rows, Use use) const {
        if (matrix.is_f32()) read_as<4, N>(matrix, rows, use);
        else read_as<2, N>(matrix, rows, use);
    }
};

// An output, with what happens to each value on its way there.
struct Sink {
    Matrix out, bias, addends[2], gate;
    Dropout dropout;
    float gate_scale;
    u32 relu;

    // `rows` is the output's count. An addend or the gate may be the output, as a thread reads only what it stores.
    template <int N> INLINE void finish(const Frame& frame, u32 rows, Place place, Octet (&values)[N]) const {
        if (bias.data) {
            const Octet shift = bias.load<4>(0, place.column);
            FOR_ROWS(n) values[n] += shift;
        }
#pragma unroll
        for (const Matrix& addend : addends) {
            if (!addend.data) continue;
            place.read<N>(addend, min(rows, addend.rows(frame)), [&](int n, const Octet& x) { values[n] += x; });
        }
        if (relu) {
            FOR_ROWS(n) FOR_OCTET(i) values[n][i] = values[n][i] < 0 ? 0 : values[n][i];
        }
        if (dropout.is_present()) {
            FOR_ROWS(n) drop(values[n], dropout, frame, place.row(n), place.column);
        }
        if (gate.data) {
            place.read<N>(gate, rows, [&](int n, const Octet& activations) {
                FOR_OCTET(i) values[n][i] = activations[i] > 0 ? values[n][i] * gate_scale : 0;
            });
        }
        FOR_ROWS(n) {
            if (place.row(n) >= rows) break;
            if (out.is_f32()) out.store<4>(place.row(n), place.column, values[n]);
            else out.store<2>(place.row(n), place.column, values[n]);
        }
    }

    INLINE void finish(const Frame& frame, u32 row, u32 column, const Octet& octet) const {
        Octet values[1] = {octet};
        finish(frame, row + 1, {row, 1, column}, values);
    }

    // Brings what `finish` will read of these columns of `row` as far as the L2 cache.
    INLINE void prefetch(const Frame& frame, u32 row, u32 first_column, u32 end_column) const {
        const auto fetch = [&](const Matrix& matrix) {
            if (!matrix.data || row >= matrix.rows(frame)) return;
            const char* end = matrix.at(row, end_column, matrix.element_bytes);
#pragma unroll 1
            for (const char* line = matrix.at(row, first_column, matrix.element_bytes); line < end; line += 128)
                asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(line)));
        };
        fetch(addends[0]), fetch(addends[1]), fetch(gate);
    }
};
