// Sums across threads and blocks, each in a fixed order.
#pragma once
#include "matrix.cuh"

// A power of two of neighbouring threads, at most a warp, that share a row. A whole warp calls its reductions at once.
struct Group {
    u32 lanes, lane, index, per_block;

    INLINE explicit Group(u32 lanes) : lanes(lanes), lane(threadIdx.x & (lanes - 1)) {
        const u32 shift = __ffs(lanes) - 1;
        index = threadIdx.x >> shift, per_block = THREADS >> shift;
    }

    template <class T> INLINE T from_lane(T value, u32 source) const {
        return __shfl_sync(WHOLE_WARP, value, source, lanes);
    }

    INLINE bool any(bool condition) const {
        return __ballot_sync(WHOLE_WARP, condition) >> (threadIdx.x % 32 - lane) & WHOLE_WARP >> (32 - lanes);
    }

    template <class Join> INLINE float reduce(float value, Join join) const {
#pragma unroll 1
        for (u32 distance = lanes / 2; distance; distance /= 2)
            value = join(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
        return value;
    }

    INLINE float sum(float value) const { return reduce(value, [](float a, float b) { return a + b; }); }
    INLINE float largest(float value) const { return reduce(value, [](float a, float b) { return fmaxf(a, b); }); }

    // Gives each lane of the block's first group the sum of that lane's octets over all groups.
    INLINE Octet sum_over_block(const Octet& octet) const {
        __shared__ float4 halves[2][THREADS];
        __syncthreads();
        halves[0][threadIdx.x] = make_float4(octet[0], octet[1], octet[2], octet[3]);
        halves[1][threadIdx.x] = make_float4(octet[4], octet[5], octet[6], octet[7]);
        __syncthreads();
        Octet total = {};
        if (index == 0) {
#pragma unroll 4
            for (u32 thread = lane; thread < THREADS; thread += lanes) {
                const float4 low = halves[0][thread], high = halves[1][thread];
                total += Octet{{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
            }
        }
        return total;
    }
};

// True in the last of `blocks` to get here, which may then read what the others wrote, past its L1 cache.
// The counter is left at zero.
INLINE bool is_last_block(u32* counter, u32 blocks) {
    __threadfence();
    __syncthreads();
    const bool last = __syncthreads_or(threadIdx.x == 0 && atomicInc(counter, blocks - 1) == blocks - 1);
    __threadfence();
    return last;
}
