// NCCL. A collective is one kernel, and no rank hears from another.
//
// Each rank gets what it would get if all ranks held what it holds. That satisfies DDP's checks of its peers.
#include "null.h"

#include <nccl.h>

using namespace null_gpu;

struct ncclComm {
    int rank, ranks;
};

namespace {

size_t size_of(ncclDataType_t type) {
    switch (type) {
        case ncclInt64:
        case ncclUint64:
        case ncclFloat64: return 8;
        case ncclInt32:
        case ncclUint32:
        case ncclFloat32: return 4;
        case ncclFloat16:
        case ncclBfloat16: return 2;
        default: return 1;
    }
}

ncclResult_t as_result(cudaError_t error) { return error ? ncclUnhandledCudaError : ncclSuccess; }

}  // namespace

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
    *id = {};
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* group, int ranks, ncclUniqueId, int rank) {
    *group = new ncclComm{rank, ranks};
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* group, int ranks, ncclUniqueId id, int rank, ncclConfig_t*) {
    return ncclCommInitRank(group, ranks, id, rank);
}

// Every group that bench makes has all of the job's ranks.
ncclResult_t ncclCommSplit(ncclComm_t whole, int, int, ncclComm_t* part, ncclConfig_t*) {
    *part = new ncclComm{*whole};
    return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t group, int* ranks) {
    *ranks = group->ranks;
    return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t group, int* rank) {
    *rank = group->rank;
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t* error) { return *error = ncclSuccess; }

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int, ncclComm_t,
                           cudaStream_t stream) {
    copy_values(to, from, count * size_of(type));
    return as_result(enqueue("nccl broadcast", stream));
}

ncclResult_t ncclBcast(void* buffer, size_t count, ncclDataType_t type, int root, ncclComm_t group, cudaStream_t stream) {
    return ncclBroadcast(buffer, buffer, count, type, root, group, stream);
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type, ncclComm_t group,
                           cudaStream_t stream) {
    size_t bytes = count * size_of(type);
    for (int rank = 0; rank < group->ranks; rank++) copy_values(static_cast<char*>(to) + rank * bytes, from, bytes);
    return as_result(enqueue("nccl all-gather", stream));
}

ncclResult_t ncclAllReduce(const void*, void*, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t, cudaStream_t stream) {
    return as_result(run_kernel("nccl all-reduce", stream));
}

ncclResult_t ncclReduceScatter(const void*, void*, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t, cudaStream_t stream) {
    return as_result(run_kernel("nccl reduce-scatter", stream));
}

ncclResult_t ncclAlltoAll(const void*, void*, size_t, ncclDataType_t, ncclComm_t, cudaStream_t stream) {
    return as_result(run_kernel("nccl all-to-all", stream));
}

ncclResult_t ncclSend(const void*, size_t, ncclDataType_t, int peer, ncclComm_t group, cudaStream_t stream) {
    return peer < group->ranks ? as_result(run_kernel("nccl send", stream)) : ncclInvalidArgument;
}

ncclResult_t ncclRecv(void*, size_t, ncclDataType_t, int peer, ncclComm_t group, cudaStream_t stream) {
    return peer < group->ranks ? as_result(run_kernel("nccl receive", stream)) : ncclInvalidArgument;
}
