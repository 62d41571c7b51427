// The driver's calls, through which Triton and torch load and launch the kernels that they compile.
#include "null.h"

#include <cuda.h>
#include <dlfcn.h>

#include <cstring>

using namespace null_gpu;

namespace {

CUresult not_supported() { return CUDA_ERROR_NOT_SUPPORTED; }

// The runtime and the driver number their errors alike.
CUresult as_result(cudaError_t error) { return static_cast<CUresult>(error); }

}  // namespace

// torch looks up many calls at once, and uses few of them.
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned, unsigned long long,
                                             cudaDriverEntryPointQueryResult* status) {
    void* found = dlsym(RTLD_DEFAULT, name);
    *function = found ? found : reinterpret_cast<void*>(not_supported);
    if (status) *status = cudaDriverEntryPointSuccess;
    return cudaSuccess;
}

CUresult cuGetExportTable(const void**, const CUuuid*) { return not_supported(); }  // NVRTC does without
CUresult cuDriverGetVersion(int* version) { return as_result(cudaDriverGetVersion(version)); }
CUresult cuDeviceGetCount(int* count) { return as_result(cudaGetDeviceCount(count)); }
CUresult cuCtxGetDevice(CUdevice* device) { return as_result(cudaGetDevice(device)); }

CUresult cuGetErrorString(CUresult error, const char** text) {
    *text = cudaGetErrorString(static_cast<cudaError_t>(error));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
    *value = attribute(which);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
    static const auto only = new_handle<CUcontext>();
    *context = only;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned* flags, int* active) {
    *flags = 0;
    *active = 1;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void*) {
    *module = new_handle<CUmodule>();
    return CUDA_SUCCESS;
}

CUresult cuModuleLoad(CUmodule* module, const char*) { return cuModuleLoadData(module, nullptr); }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
    *function = new_handle<CUfunction>();
    name_kernel(*function, strdup(name));
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute which, CUfunction) {
    *value = 0;
    if (which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) *value = attribute(cudaDevAttrMaxThreadsPerBlock);
    if (which == CU_FUNC_ATTRIBUTE_NUM_REGS) *value = 32;
    return CUDA_SUCCESS;
}

// Triton asks for each argument's device pointer, and so finds a tensor that was left on the CPU.
CUresult cuPointerGetAttribute(void* answer, CUpointer_attribute which, CUdeviceptr pointer) {
    if (which != CU_POINTER_ATTRIBUTE_DEVICE_POINTER) return not_supported();
    if (!is_addressable(reinterpret_cast<void*>(pointer))) return CUDA_ERROR_INVALID_VALUE;
    *static_cast<CUdeviceptr*>(answer) = pointer;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void**, void**) {
    return as_result(launch(function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void**, void**) {
    return cuLaunchKernel(function, config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX,
                          config->blockDimY, config->blockDimZ, config->sharedMemBytes, config->hStream, nullptr, nullptr);
}
