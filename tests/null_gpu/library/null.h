// The null GPU: a library that takes the place of CUDA and computes nothing. docs/rehearsal.md describes it.
// This header holds what its files share.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <mutex>
#include <string>

// NVIDIA's headers for small floats need a package that torch does not bring. Only their names are used.
#define __CUDA_FP16_H__
#define __CUDA_BF16_H__
#define __CUDA_FP8_H__
struct __half;
struct __nv_bfloat16;

namespace null_gpu {

// One lock guards all state. torch calls in from autograd's and NCCL's threads too.
using Lock = std::lock_guard<std::recursive_mutex>;
std::recursive_mutex& mutex();

// State that is never destroyed, because other libraries call in while the process starts and exits.
template <typename State>
State& the() {
    static State* state = new State;
    return *state;
}

// A handle that points at nothing, and differs from every other.
template <typename Handle>
Handle new_handle() {
    return reinterpret_cast<Handle>(new char);
}

// devices.cpp
cudaError_t fail(cudaError_t error);  // also keeps it for cudaGetLastError
int attribute(int which);
int current_device();
size_t memory_bytes();

// memory.cpp
bool is_addressable(const void* pointer);  // by a kernel: device memory, or pinned host memory
void copy_values(void* to, const void* from, size_t bytes);
void forget_values();

// streams.cpp
cudaError_t enqueue(const std::string& name, void* stream);  // work that leaves the known values alone
cudaError_t run_kernel(const std::string& name, void* stream);
cudaError_t wait_for_device();

// kernels.cpp
void name_kernel(const void* function, const char* name);
cudaError_t launch(const void* function, dim3 grid, dim3 block, size_t shared_bytes, void* stream);

}  // namespace null_gpu
