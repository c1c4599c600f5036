// Copies of rows. A thread moves one octet.
#include "epilogue.cuh"

struct Arguments {
    Matrix out, source;
    Indices rows;
    Dropout dropout;
    u32 values_field, padding;
};

template <class Copy> INLINE void for_own_octet(const Frame& frame, const Matrix& out, Copy copy) {
    const u64 index = u64(blockIdx.x) * THREADS + threadIdx.x;
    const u32 octets = out.columns / 8;
    const u64 row = index / octets;
    if (row < out.rows(frame)) copy(u32(row), u32(index - row * octets) * 8);
}

KERNEL(gather, 6) {
    for_own_octet(frame, args.out, [&](u32 row, u32 column) {
        Octet octet = args.source.load(args.rows.at(frame, row), column);
        if (args.dropout.is_present()) drop(octet, args.dropout, frame, row, column);
        args.out.store(row, column, octet);
    });
}

KERNEL(copy, 6) {
    for_own_octet(frame, args.source, [&](u32 row, u32 column) {
        const u32 to = args.rows.at(frame, row);
        if (args.source.is_f32()) {
            args.out.store<4>(to, column, args.source.load<4>(row, column));
        } else {
            args.out.store(to, column, args.source.load(row, column));
        }
    });
}

// The values are in the working element already, so a thread moves an octet's words as they are.
KERNEL(load, 6) {
    constexpr int WORDS = 2 * ELEMENT;
    for_own_octet(frame, args.out, [&](u32 row, u32 column) {
        const u32* from = frame.array(args.values_field) + (u64(row) * args.out.columns + column) / 8 * WORDS;
        uint4* to = reinterpret_cast<uint4*>(args.out.at(row, column, ELEMENT));
#pragma unroll
        for (int i = 0; i < WORDS / 4; i++, from += 4) {
            if (u64(from) % 16 == 0) to[i] = __ldg(reinterpret_cast<const uint4*>(from));
            else to[i] = make_uint4(__ldg(from), __ldg(from + 1), __ldg(from + 2), __ldg(from + 3));
        }
    });
}
