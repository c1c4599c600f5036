// One operand's share of a stage of the matrix product: EXTENT rows or columns of the output, DEPTH deep.
//
// In shared memory a panel keeps the orientation that it has in global memory, as lines of 16-byte chunks.
// A line's chunks are permuted by an XOR with bits of its number, so that neither copies nor reads share a bank.
#pragma once
#include "matrix.cuh"
#include "ptx.cuh"

constexpr u32 DEPTH = DEPTH_BYTES / ELEMENT;
constexpr u32 PER_CHUNK = 16 / ELEMENT;

// With ALONG_DEPTH, a line is one row or column of the output at every depth. Otherwise it is one depth.
template <u32 EXTENT_, bool ALONG_DEPTH_> struct Panel {
    static constexpr u32 EXTENT = EXTENT_, BYTES = EXTENT * DEPTH_BYTES;
    static constexpr bool ALONG_DEPTH = ALONG_DEPTH_;
    static constexpr u32 LINES = ALONG_DEPTH ? EXTENT : DEPTH, LINE_BYTES = BYTES / LINES, CHUNKS = LINE_BYTES / 16;
    // How many lines the block copies at once.
    static constexpr u32 SWEEP = THREADS / CHUNKS;

    static INLINE u32 offset(u32 line, u32 chunk) {
        // Lines of f32 across the depth are read four at a time, two chunks of each. Others go eight at a time, and
        // two lines of four chunks lie side by side in the banks.
        const u32 twist = !ALONG_DEPTH && ELEMENT == 4 ? line % 4 * 2 : CHUNKS == 4 ? line / 2 % 4 : line % 8;
        return line * LINE_BYTES + (chunk ^ twist) * 16;
    }

    // The address a constant number of lines and chunks past the offset `start`, mostly as an immediate operand.
    // `lines` leaves the twist as it is, and `chunks` shares no bit with the chunk at `start`.
    template <class Byte> static INLINE Byte* moved(Byte* panel, u32 start, u32 lines, u32 chunks) {
        return panel + (start ^ chunks % 8 * 16) + (chunks / 8 * 128 + lines * LINE_BYTES);
    }

    // The thread's next chunk in global memory, and how much of the matrix lies from there on.
    const char* source;
    u32 stride_bytes, target;
    int lines_left, elements_left;

    // Covers the output's rows or columns from `origin` of `extent`, and the depths `first` to `end`.
    INLINE Panel(const Matrix& matrix, u32 origin, u32 extent, u32 first, u32 end) {
        const u32 line = threadIdx.x / CHUNKS, chunk = threadIdx.x % CHUNKS;
        const u32 row = (ALONG_DEPTH ? origin : first) + line;
        const u32 column = (ALONG_DEPTH ? first : origin) + chunk * PER_CHUNK;
        source = matrix.at(row, column, ELEMENT);
        stride_bytes = matrix.stride * ELEMENT, target = offset(line, chunk);
        lines_left = (ALONG_DEPTH ? extent : end) - row, elements_left = (ALONG_DEPTH ? end : extent) - column;
    }

    // Starts to copy the next depths, with zeros outside the matrix.
    INLINE void copy_next(char* panel) {
        const int lines = elements_left > 0 ? lines_left : 0;
#pragma unroll
        for (int line = 0; line < LINES; line += SWEEP)
            copy_async(moved(panel, target, line, 0), source + u64(stride_bytes) * line, line < lines);
        if (ALONG_DEPTH) source += DEPTH_BYTES, elements_left -= DEPTH;
        else source += u64(stride_bytes) * DEPTH, lines_left -= DEPTH;
    }
};
