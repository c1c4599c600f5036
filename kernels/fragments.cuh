// A warp's quarter of a tile: its operands in registers for one step through a stage's depth, and their product.
#pragma once
#include "panel.cuh"

#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

constexpr u32 WARP_ROWS = TILE_ROWS / 2, WARP_COLUMNS = TILE_COLUMNS / 2;
static_assert(THREADS == 4 * 32 && DEPTH_BYTES == 128);

// Blocks of 16 by 8, laid out as tensor cores hold them: see `Lane`.
using Sums = float[WARP_ROWS / 16][WARP_COLUMNS / 8][4];

struct Lane {
    u32 index = threadIdx.x % 32;
    u32 warp_row = threadIdx.x / 64 * WARP_ROWS, warp_column = threadIdx.x / 32 % 2 * WARP_COLUMNS;

    // Where `sums[m][n][2 * half + pair]` lies in the tile.
    INLINE u32 row(int m, int half) const { return warp_row + index / 4 + 16 * m + 8 * half; }
    INLINE u32 column(int n, int pair) const { return warp_column + index % 4 * 2 + 8 * n + pair; }
};

#if TENSOR_CORES

constexpr int STEPS = DEPTH_BYTES / 32;

// Sixteen rows or columns at a time, as four matrices: two halves of the extent by two halves of the step's depth.
// The left operand wants the extent's halves side by side, and the right operand the depth's.
template <class Panel, bool IS_LEFT, int COUNT>
INLINE void load_operand(u32 (&to)[COUNT][4], const char* panel, u32 origin, u32 lane, int step) {
    const auto extent_half = [](u32 matrix) { return IS_LEFT ? matrix % 2 : matrix / 2; };
    const auto depth_half = [](u32 matrix) { return IS_LEFT ? matrix / 2 : matrix % 2; };
    if constexpr (Panel::ALONG_DEPTH) {
        const u32 start = Panel::offset(origin + 8 * extent_half(lane / 8) + lane % 8, depth_half(lane / 8));
        UNROLLED(i, COUNT) load_matrices<false>(to[i], Panel::moved(panel, start, 16 * i, 2 * step));
    } else if constexpr (ELEMENT == 2) {
        const u32 start = Panel::offset(8 * depth_half(lane / 8) + lane % 8, origin / 8 + extent_half(lane / 8));
        UNROLLED(i, COUNT) load_matrices<true>(to[i], Panel::moved(panel, start, 16 * step, 2 * i));
    } else {
        // ldmatrix transposes only 16-bit elements.
        const u32 start = Panel::offset(lane % 4, origin / 4 + lane / 16) + lane / 4 % 4 * 4;
        UNROLLED(i, COUNT) UNROLLED(matrix, 4) {
            const u32 lines = 8 * step + 4 * depth_half(matrix), chunks = 4 * i + 2 * extent_half(matrix);
            to[i][matrix] = *reinterpret_cast<const u32*>(Panel::moved(panel, start, lines, chunks));
        }
    }
}

template <class Left, class Right> struct Fragments {
    u32 a[WARP_ROWS / 16][4], b[WARP_COLUMNS / 16][4];

    INLINE void load(const char* stage, const Lane& lane, int step) {
        load_operand<Left, true>(a, stage, lane.warp_row, lane.index, step);
        load_operand<Right, false>(b, stage + Left::BYTES, lane.warp_column, lane.index, step);
    }

    INLINE void multiply(Sums& sums) {
        if (ELEMENT == 4) {
            UNROLLED(m, WARP_ROWS / 16) UNROLLED(i, 4) round_to_tf32(a[m][i]);
            UNROLLED(n, WARP_COLUMNS / 16) UNROLLED(i, 4) round_to_tf32(b[n][i]);
        }
        UNROLLED(m, WARP_ROWS / 16) UNROLLED(turn, WARP_COLUMNS / 8) {
            // Back and forth, so that each product shares an operand with the one before.
            const int n = m % 2 ? WARP_COLUMNS / 8 - 1 - turn : turn;
            multiply_add(sums[m][n], a[m], b[n / 2][n % 2 * 2], b[n / 2][n % 2 * 2 + 1]);
        }
    }
};

#else

constexpr int STEPS = DEPTH / 4;

// Four depths of the row or column `first + further`, where `further` is a constant multiple of 8.
template <class Panel> INLINE void load_operand(float (&to)[4], const char* panel, u32 first, u32 further, int step) {
    if constexpr (Panel::ALONG_DEPTH) {
        const u32 start = Panel::offset(first, 0);
        const float4 x = *reinterpret_cast<const float4*>(Panel::moved(panel, start, further, step));
        to[0] = x.x, to[1] = x.y, to[2] = x.z, to[3] = x.w;
    } else {
        UNROLLED(depth, 4) {
            const u32 start = Panel::offset(depth, first / 4) + first % 4 * 4;
            to[depth] = *reinterpret_cast<const float*>(Panel::moved(panel, start, 4 * step, further / 4));
        }
    }
}

template <class Left, class Right> struct Fragments {
    float a[WARP_ROWS / 16][2][4], b[WARP_COLUMNS / 8][2][4];

    INLINE void load(const char* stage, const Lane& lane, int step) {
        UNROLLED(m, WARP_ROWS / 16) UNROLLED(half, 2)
            load_operand<Left>(a[m][half], stage, lane.row(0, 0), 16 * m + 8 * half, step);
        UNROLLED(n, WARP_COLUMNS / 8) UNROLLED(pair, 2)
            load_operand<Right>(b[n][pair], stage + Left::BYTES, lane.column(0, pair), 8 * n, step);
    }

    INLINE void multiply(Sums& sums) {
        UNROLLED(depth, 4) UNROLLED(m, WARP_ROWS / 16) UNROLLED(n, WARP_COLUMNS / 8) UNROLLED(i, 4)
            sums[m][n][i] = fmaf(a[m][i / 2][depth], b[n][i % 2][depth], sums[m][n][i]);
    }
};

#endif
