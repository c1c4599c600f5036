// The asynchronous copies and tensor-core instructions of compute capability 8.0.
#pragma once
#include "frame.cuh"

INLINE u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Starts to copy 16 bytes to shared memory or, unless the source `exists`, to zero them without reading it.
INLINE void copy_async(void* to, const void* from, bool exists) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(__cvta_generic_to_global(from)), "r"(exists ? 16 : 0));
}

INLINE void commit_copies() { asm volatile("cp.async.commit_group;"); }

// Waits for all but the block's newest PENDING groups of copies.
template <int PENDING> INLINE void await_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
    __syncthreads();
}

// Four matrices of 8 rows by 16 bytes. Lane `8 * m + r` gives the address of row `r` of matrix `m`.
template <bool TRANSPOSED> INLINE void load_matrices(u32 (&to)[4], const void* row) {
    if constexpr (TRANSPOSED)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(shared_address(row)));
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(shared_address(row)));
}

// Tensor cores would cut the low bits off instead, which biases every sum towards zero.
INLINE void round_to_tf32(u32& bits) { asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits))); }

// Adds the product of 16 rows and 8 columns, 32 bytes deep, to `sums`.
INLINE void multiply_add(float (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    asm volatile(
#if ELEMENT_BYTES == 2
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
#else
        "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
#endif
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
