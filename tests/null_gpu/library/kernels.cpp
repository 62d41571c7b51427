// Kernels are known by name, and a launch is refused if it passes one of the card's limits.
#include "null.h"

#include <cstdio>
#include <unordered_map>

namespace null_gpu {
namespace {

struct Kernels {
    std::unordered_map<const void*, const char*> names;
};

// What `kernel<<<...>>>` sets aside between two calls.
thread_local cudaLaunchConfig_t pending;

bool is_within_limits(dim3 grid, dim3 block, size_t shared_bytes) {
    auto within = [](size_t value, int limit) { return value > 0 && value <= static_cast<size_t>(attribute(limit)); };
    return within(grid.x, cudaDevAttrMaxGridDimX) && within(grid.y, cudaDevAttrMaxGridDimY) &&
           within(grid.z, cudaDevAttrMaxGridDimZ) && within(block.x * block.y * block.z, cudaDevAttrMaxThreadsPerBlock) &&
           (!shared_bytes || within(shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin));
}

}  // namespace

void name_kernel(const void* function, const char* name) {
    Lock lock(mutex());
    the<Kernels>().names[function] = name;
}

cudaError_t launch(const void* function, dim3 grid, dim3 block, size_t shared_bytes, void* stream) {
    Lock lock(mutex());
    const char* name = the<Kernels>().names[function];
    if (!name) return fail(cudaErrorInvalidDeviceFunction);
    if (!is_within_limits(grid, block, shared_bytes)) {
        fprintf(stderr, "null GPU: the launch of %s passes the card's limits\n", name);
        return fail(cudaErrorInvalidConfiguration);
    }
    return run_kernel(name, stream);
}

}  // namespace null_gpu

using namespace null_gpu;

// The calls that nvcc writes into a program.
extern "C" {

void** __cudaRegisterFatBinary(void*) {
    static void* handle;
    return &handle;
}

void __cudaRegisterFunction(void**, const char* function, char*, const char* name) { name_kernel(function, name); }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
    pending = {grid, block, shared_bytes, stream, nullptr, 0};
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, cudaStream_t* stream) {
    *grid = pending.gridDim;
    *block = pending.blockDim;
    *shared_bytes = pending.dynamicSmemBytes;
    *stream = pending.stream;
    return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** kernel, const void* function) {
    *kernel = function;
    return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void**, size_t shared, cudaStream_t stream) {
    return launch(kernel, grid, block, shared, stream);
}
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void**, size_t shared, cudaStream_t stream) {
    return launch(function, grid, block, shared, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function, void**) {
    return launch(function, config->gridDim, config->blockDim, config->dynamicSmemBytes, config->stream);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* found, const void*) {
    int capability = 10 * attribute(cudaDevAttrComputeCapabilityMajor) + attribute(cudaDevAttrComputeCapabilityMinor);
    *found = {};
    found->ptxVersion = found->binaryVersion = capability == 89 ? 86 : capability;  // torch ships no sm_89
    found->numRegs = 32;
    found->maxThreadsPerBlock = attribute(cudaDevAttrMaxThreadsPerBlock);
    found->maxDynamicSharedSizeBytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int, size_t, unsigned) {
    *blocks = 2;
    return cudaSuccess;
}
