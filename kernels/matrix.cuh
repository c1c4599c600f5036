// Views of matrices. They are read and written eight columns at a time, in 16-byte accesses.
#pragma once
#include "frame.cuh"

// How many bytes the working element has: 2 for bf16, 4 for f32.
constexpr u32 ELEMENT = ELEMENT_BYTES;

#define FOR_OCTET(i) _Pragma("unroll") for (int i = 0; i < 8; i++)

struct Octet {
    float v[8];

    INLINE float& operator[](int i) { return v[i]; }
    INLINE float operator[](int i) const { return v[i]; }
    INLINE void operator+=(const Octet& other) { FOR_OCTET(i) v[i] += other[i]; }
};

// An octet as memory holds it. Keeping loads apart from their first use lets several be in flight.
template <u32 BYTES> struct Stored {
    uint4 parts[BYTES / 2];

    template <class Read> INLINE void read(const void* address, Read how) {
#pragma unroll
        for (int i = 0; i < BYTES / 2; i++) parts[i] = how(static_cast<const uint4*>(address) + i);
    }

    INLINE Octet unpack() const {
        Octet octet;
        FOR_OCTET(i) {
            const int index = i * BYTES / 4;
            const uint4 part = parts[index / 4];
            const u32 word = index % 4 == 0 ? part.x : index % 4 == 1 ? part.y : index % 4 == 2 ? part.z : part.w;
            octet[i] = __uint_as_float(BYTES == 4 ? word : i % 2 ? word & 0xffff0000 : word << 16);
        }
        return octet;
    }
};

// Three ways to read: any memory, memory that the kernel never writes, and what another block has just written.
struct Ordinary {
    INLINE uint4 operator()(const uint4* address) const { return *address; }
};
struct ReadOnly {
    INLINE uint4 operator()(const uint4* address) const { return __ldg(address); }
};
struct PastL1 {
    INLINE uint4 operator()(const uint4* address) const { return __ldcg(address); }
};

template <u32 BYTES, class Read = Ordinary> INLINE Octet load_octet(const void* address) {
    Stored<BYTES> stored;
    stored.read(address, Read());
    return stored.unpack();
}

INLINE u32 to_bf16_pair(float low, float high) {
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

template <u32 BYTES> INLINE void store_octet(void* address, const Octet& x) {
    if constexpr (BYTES == 4) {
        static_cast<float4*>(address)[0] = make_float4(x[0], x[1], x[2], x[3]);
        static_cast<float4*>(address)[1] = make_float4(x[4], x[5], x[6], x[7]);
    } else {
        *static_cast<uint4*>(address) = make_uint4(to_bf16_pair(x[0], x[1]), to_bf16_pair(x[2], x[3]),
                                                   to_bf16_pair(x[4], x[5]), to_bf16_pair(x[6], x[7]));
    }
}

// An absent matrix has no data.
struct Matrix {
    char* data;
    u32 fixed_rows, rows_field, columns, stride, element_bytes, padding;

    INLINE u32 rows(const Frame& frame) const { return rows_field == NONE ? fixed_rows : frame.len(rows_field); }
    INLINE bool is_f32() const { return ELEMENT == 4 || element_bytes == 4; }

    INLINE char* at(u32 row, u32 column, u32 bytes) const { return data + (u64(row) * stride + column) * bytes; }

    template <u32 BYTES = ELEMENT> INLINE Octet load(u32 row, u32 column) const {
        return load_octet<BYTES>(at(row, column, BYTES));
    }

    template <u32 BYTES = ELEMENT> INLINE void store(u32 row, u32 column, const Octet& octet) const {
        store_octet<BYTES>(at(row, column, BYTES), octet);
    }
};
