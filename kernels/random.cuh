// Counter-based randomness, bit for bit as the host computes it.
#pragma once
#include "frame.cuh"

struct Key {
    u64 bits;

    INLINE Key with(u64 counter) const {
        u64 x = bits + (counter + 1) * 0x9e3779b97f4a7c15;
        x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
        x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
        return {x ^ (x >> 31)};
    }

    INLINE u32 below(u32 bound) const { return __umul64hi(bits, bound); }
};

// Absent when `scale` is zero.
struct Dropout {
    u32 threshold, salt, first_row;
    float scale;

    INLINE bool is_present() const { return scale != 0; }

    INLINE u32 row_key(const Frame& frame, u32 row) const {
        return Key{frame.header.key}.with(salt).with(u64(first_row) + row).bits;
    }

    INLINE bool keeps(u32 row_key, u32 column) const {
        u32 x = row_key + column * 0x9e3779b9;
        x = (x ^ (x >> 16)) * 0x85ebca6b;
        return (x ^ (x >> 13)) * 0xc2b2ae35 >= threshold;
    }
};
