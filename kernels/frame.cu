// Sets the frame from a parameter. Unlike a copy, that needs no pinned buffer to outlive the call.
#include "frame.cuh"

struct Table {
    FrameHeader header;
    Span spans[FIELDS];
};

extern "C" __global__ void set_frame(u64* frame, const __grid_constant__ Table table) {
    for (u32 i = threadIdx.x; i < sizeof(Table) / sizeof(u64); i += blockDim.x)
        frame[i] = reinterpret_cast<const u64*>(&table)[i];
}
