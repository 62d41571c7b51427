// cuSOLVER's QR factorisation, with which torch makes orthogonal starting weights.
#include "null.h"

#include <cusolverDn.h>

using namespace null_gpu;

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) {
    *handle = new_handle<cusolverDnHandle_t>();
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXgeqrf_bufferSize(cusolverDnHandle_t, cusolverDnParams_t, int64_t, int64_t, cudaDataType,
                                             const void*, int64_t, cudaDataType, const void*, cudaDataType,
                                             size_t* device_bytes, size_t* host_bytes) {
    *device_bytes = *host_bytes = 0;
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSorgqr_bufferSize(cusolverDnHandle_t, int, int, int, const float*, int, const float*,
                                             int* floats) {
    *floats = 0;
    return CUSOLVER_STATUS_SUCCESS;
}
