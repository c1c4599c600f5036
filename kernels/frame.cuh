// What changes between replays of a graph, and the form that every operation's kernel takes.
// The structures here and in the other files mirror those of the host, field for field.
#pragma once

typedef unsigned int u32;
typedef unsigned long long u64;

#define INLINE __device__ __forceinline__

constexpr u32 NONE = ~0u;
constexpr u32 WHOLE_WARP = ~0u;

INLINE u32 ceil_div(u32 a, u32 b) { return a / b + (a % b != 0); }

struct Span {
    u32 start, len;
};

struct FrameHeader {
    const u32* words;
    u64 key, step;
    float mean_correction, deviation_correction;
};

struct Frame {
    FrameHeader header;
    Span spans[MAX_FIELDS];

    INLINE u32 len(u32 field) const { return __ldg(&spans[field].len); }

    template <class T = u32> INLINE const T* array(u32 field) const {
        return reinterpret_cast<const T*>(header.words + __ldg(&spans[field].start));
    }
};

// A field's values from `skip` on, or no list at all when `field` is NONE.
struct Indices {
    u32 field, skip;

    INLINE u32 at(const Frame& frame, u32 index) const {
        return field == NONE ? index : __ldg(frame.array(field) + skip + index);
    }
};

// Memory that a kernel has to itself while it runs. Counters are zero before and after every operation.
struct Scratch {
    float* values;
    u32* counters;
};

#define KERNEL(name, blocks_per_multiprocessor)                                                   \
    static_assert(sizeof(Arguments) == ARGUMENT_BYTES, "the host's arguments have another size"); \
    extern "C" __global__ void __launch_bounds__(THREADS, blocks_per_multiprocessor)              \
        name(const Frame& __restrict__ frame, const Scratch scratch, const Arguments args)
