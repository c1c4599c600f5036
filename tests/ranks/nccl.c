// Stands in for NCCL, on the CUDA driver and MPI. Any call that the real one would refuse ends the process.
#include <assert.h>
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DRIVER(name, ...) assert(((int (*)())dlsym(dlopen("libcuda.so.1", RTLD_NOW), name))(__VA_ARGS__) == 0)

enum { FLOAT32 = 7, SUM = 0 };

typedef struct {
    char bytes[128];
} Id;

int ncclGetUniqueId(Id* id) {
    memset(id, 'x', sizeof *id);
    return 0;
}

// The communicator is a count of the sums.
int ncclCommInitRank(int** sums, int ranks, Id id, int rank) {
    int own_rank, own_ranks, device;
    MPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &own_ranks);
    DRIVER("cuCtxGetDevice", &device);
    assert(rank == own_rank && ranks == own_ranks && device == rank && id.bytes[0] == 'x' && id.bytes[127] == 'x');
    *sums = calloc(1, sizeof **sums);
    return 0;
}

int ncclAllReduce(const void* from, void* to, size_t count, int type, int operation, int* sums, void* stream) {
    assert(type == FLOAT32 && operation == SUM);
    float* values = malloc(count * sizeof *values);
    DRIVER("cuMemcpyDtoHAsync_v2", values, from, count * sizeof *values, stream);
    DRIVER("cuStreamSynchronize", stream);
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    DRIVER("cuMemcpyHtoDAsync_v2", to, values, count * sizeof *values, stream);
    DRIVER("cuStreamSynchronize", stream);
    free(values);
    ++*sums;
    return 0;
}

int ncclCommAbort(int* sums) {
    fprintf(stderr, "NCCL summed %d times\n", *sums);
    free(sums);
    return 0;
}
