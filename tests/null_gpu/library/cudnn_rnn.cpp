// cuDNN's LSTM of one layer. torch asks it where each weight lies in one flat buffer, and how large it is.
#include "null.h"

#include <cudnn.h>

#include <algorithm>
#include <vector>

struct cudnnTensorStruct {
    std::vector<int> sizes;
};

struct cudnnRNNStruct {
    int inputs, hidden;
};

namespace {

constexpr int GATES = 4;

// The buffer has a matrix for each gate's input, then one for each gate's state, then a bias for each of those.
size_t floats_before_matrix(cudnnRNNDescriptor_t rnn, int matrix) {
    return (std::min(matrix, GATES) * rnn->inputs + std::max(matrix - GATES, 0) * rnn->hidden) * rnn->hidden;
}

size_t floats_before_bias(cudnnRNNDescriptor_t rnn, int bias) {
    return floats_before_matrix(rnn, 2 * GATES) + bias * rnn->hidden;
}

}  // namespace

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensor) {
    *tensor = new cudnnTensorStruct;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, int, cudnnDataType_t* type, int* dimensions,
                                         int* sizes, int*) {
    *type = CUDNN_DATA_FLOAT;
    *dimensions = tensor->sizes.size();
    std::copy(tensor->sizes.begin(), tensor->sizes.end(), sizes);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnCreateRNNDescriptor(cudnnRNNDescriptor_t* rnn) {
    *rnn = new cudnnRNNStruct;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetRNNDescriptor_v8(cudnnRNNDescriptor_t rnn, cudnnRNNAlgo_t, cudnnRNNMode_t cell, cudnnRNNBiasMode_t,
                                       cudnnDirectionMode_t directions, cudnnRNNInputMode_t, cudnnDataType_t type,
                                       cudnnDataType_t, cudnnMathType_t, int32_t inputs, int32_t hidden, int32_t,
                                       int32_t layers, cudnnDropoutDescriptor_t, uint32_t) {
    *rnn = {inputs, hidden};
    bool is_known = cell == CUDNN_LSTM && directions == CUDNN_UNIDIRECTIONAL && type == CUDNN_DATA_FLOAT && layers == 1;
    return is_known ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t, cudnnRNNDescriptor_t rnn, size_t* bytes) {
    *bytes = sizeof(float) * floats_before_bias(rnn, 2 * GATES);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t, cudnnRNNDescriptor_t rnn, int32_t, size_t, const void* buffer,
                                      int32_t number, cudnnTensorDescriptor_t matrix, void** matrix_start,
                                      cudnnTensorDescriptor_t bias, void** bias_start) {
    float* floats = static_cast<float*>(const_cast<void*>(buffer));
    if (matrix) matrix->sizes = {1, rnn->hidden, number < GATES ? rnn->inputs : rnn->hidden};
    if (matrix_start) *matrix_start = floats + floats_before_matrix(rnn, number);
    if (bias) bias->sizes = {1, rnn->hidden, 1};
    if (bias_start) *bias_start = floats + floats_before_bias(rnn, number);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t, cudnnRNNDescriptor_t, cudnnForwardMode_t, cudnnRNNDataDescriptor_t,
                                        size_t* workspace_bytes, size_t* reserve_bytes) {
    *workspace_bytes = 0;
    if (reserve_bytes) *reserve_bytes = 0;
    return CUDNN_STATUS_SUCCESS;
}
