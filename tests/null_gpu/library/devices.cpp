// Which cards there are, and what they say of themselves. cards.py sets the variables that are read here.
#include "null.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <vector>

namespace null_gpu {
namespace {

thread_local cudaError_t last_error = cudaSuccess;
thread_local int device_in_use = 0;

const char* setting(const char* name) {
    const char* value = getenv(name);
    if (!value) {
        fprintf(stderr, "null GPU: %s is not set\n", name);
        abort();
    }
    return value;
}

std::vector<std::string> split_at_commas(const char* text) {
    std::vector<std::string> words;
    std::istringstream stream(text);
    for (std::string word; getline(stream, word, ',');) words.push_back(word);
    return words;
}

struct Card {
    std::string uuid;  // as NVML writes it
    int pci_bus;
};

// The cards that CUDA_VISIBLE_DEVICES leaves, by number or UUID. As in CUDA, an unknown one ends the list.
std::vector<Card> find_cards() {
    auto uuids = split_at_commas(setting("NULL_GPU_UUIDS")), buses = split_at_commas(setting("NULL_GPU_BUSES"));
    std::vector<Card> all, visible;
    for (size_t i = 0; i < uuids.size(); i++) all.push_back({uuids[i], stoi(buses.at(i))});
    const char* wanted = getenv("CUDA_VISIBLE_DEVICES");
    if (!wanted) return all;
    for (const auto& word : split_at_commas(wanted)) {
        size_t i = 0;
        while (i < all.size() && word != all[i].uuid && word != std::to_string(i)) i++;
        if (i == all.size()) break;
        visible.push_back(all[i]);
    }
    return visible;
}

// Read once, as CUDA does. A fork server that touched the GPU would therefore give its workers the wrong cards.
const std::vector<Card>& cards() {
    static const auto* found = new std::vector<Card>(find_cards());
    return *found;
}

bool exists(int device) { return device >= 0 && device < static_cast<int>(cards().size()); }

int capability() {
    static const int value = atoi(setting("NULL_GPU_CAPABILITY"));
    return value;
}

// These two follow the table of compute capabilities in the CUDA programming guide.
int shared_bytes_per_block() {
    switch (capability()) {
        case 75: return 64 << 10;
        case 80: return 163 << 10;
        case 90:
        case 100: return 227 << 10;
        default: return 99 << 10;
    }
}

int threads_per_multiprocessor() {
    switch (capability()) {
        case 75: return 1024;
        case 80:
        case 90:
        case 100: return 2048;
        default: return 1536;
    }
}

cudaUUID_t uuid_bytes(const std::string& text) {
    std::string digits;
    for (char letter : text.substr(strlen("GPU-")))
        if (letter != '-') digits += letter;
    cudaUUID_t uuid;
    for (size_t i = 0; i < sizeof uuid.bytes; i++) uuid.bytes[i] = stoi(digits.substr(2 * i, 2), nullptr, 16);
    return uuid;
}

}  // namespace

std::recursive_mutex& mutex() { return the<std::recursive_mutex>(); }
cudaError_t fail(cudaError_t error) { return last_error = error; }
int current_device() { return device_in_use; }
size_t memory_bytes() { return strtoull(setting("NULL_GPU_MIB"), nullptr, 10) << 20; }

// The runtime and the driver number their attributes alike. Clocks, bus and cache are an H100's on every card.
int attribute(int which) {
    switch (which) {
        case cudaDevAttrComputeCapabilityMajor: return capability() / 10;
        case cudaDevAttrComputeCapabilityMinor: return capability() % 10;
        case cudaDevAttrMultiProcessorCount: return atoi(setting("NULL_GPU_MULTIPROCESSORS"));
        case cudaDevAttrMaxThreadsPerMultiProcessor: return threads_per_multiprocessor();
        case cudaDevAttrMaxSharedMemoryPerBlockOptin: return shared_bytes_per_block();
        case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return shared_bytes_per_block() + (capability() < 80 ? 0 : 1024);
        case cudaDevAttrMaxSharedMemoryPerBlock: return 48 << 10;
        case cudaDevAttrMaxThreadsPerBlock:
        case cudaDevAttrMaxBlockDimX:
        case cudaDevAttrMaxBlockDimY: return 1024;
        case cudaDevAttrMaxBlockDimZ: return 64;
        case cudaDevAttrMaxGridDimX: return 2147483647;
        case cudaDevAttrMaxGridDimY:
        case cudaDevAttrMaxGridDimZ: return 65535;
        case cudaDevAttrWarpSize: return 32;
        case cudaDevAttrMaxBlocksPerMultiprocessor: return 16;
        case cudaDevAttrMaxRegistersPerBlock:
        case cudaDevAttrMaxRegistersPerMultiprocessor: return 65536;
        case cudaDevAttrClockRate: return 1980000;
        case cudaDevAttrMemoryClockRate: return 2619000;
        case cudaDevAttrGlobalMemoryBusWidth: return 5120;
        case cudaDevAttrL2CacheSize: return 50 << 20;
        case cudaDevAttrUnifiedAddressing:
        case cudaDevAttrCooperativeLaunch: return 1;
        default: return 0;
    }
}

}  // namespace null_gpu

using namespace null_gpu;

cudaError_t cudaGetDeviceCount(int* count) {
    *count = cards().size();
    return *count ? cudaSuccess : fail(cudaErrorNoDevice);
}

cudaError_t cudaGetDevice(int* device) {
    *device = device_in_use;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    if (!exists(device)) return fail(cudaErrorInvalidDevice);
    device_in_use = device;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int) {
    *value = attribute(which);
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* card, int device) {
    if (!exists(device)) return fail(cudaErrorInvalidDevice);
    *card = {};
    snprintf(card->name, sizeof card->name, "%s", setting("NULL_GPU_NAME"));
    card->uuid = uuid_bytes(cards()[device].uuid);
    card->pciBusID = cards()[device].pci_bus;
    card->totalGlobalMem = memory_bytes();
    card->major = attribute(cudaDevAttrComputeCapabilityMajor);
    card->minor = attribute(cudaDevAttrComputeCapabilityMinor);
    card->multiProcessorCount = attribute(cudaDevAttrMultiProcessorCount);
    card->warpSize = attribute(cudaDevAttrWarpSize);
    card->maxThreadsPerBlock = attribute(cudaDevAttrMaxThreadsPerBlock);
    card->maxThreadsPerMultiProcessor = attribute(cudaDevAttrMaxThreadsPerMultiProcessor);
    card->maxBlocksPerMultiProcessor = attribute(cudaDevAttrMaxBlocksPerMultiprocessor);
    card->regsPerBlock = attribute(cudaDevAttrMaxRegistersPerBlock);
    card->regsPerMultiprocessor = attribute(cudaDevAttrMaxRegistersPerMultiprocessor);
    card->sharedMemPerBlock = attribute(cudaDevAttrMaxSharedMemoryPerBlock);
    card->sharedMemPerBlockOptin = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    card->sharedMemPerMultiprocessor = attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
    card->l2CacheSize = attribute(cudaDevAttrL2CacheSize);
    card->memoryBusWidth = attribute(cudaDevAttrGlobalMemoryBusWidth);
    card->unifiedAddressing = attribute(cudaDevAttrUnifiedAddressing);
    for (int axis = 0; axis < 3; axis++) {
        card->maxThreadsDim[axis] = attribute(cudaDevAttrMaxBlockDimX + axis);
        card->maxGridSize[axis] = attribute(cudaDevAttrMaxGridDimX + axis);
    }
    return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int device) {
    if (!exists(device)) return fail(cudaErrorInvalidDevice);
    snprintf(text, size, "0000:%02X:00.0", cards()[device].pci_bus);
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) { return cudaDriverGetVersion(version); }
cudaError_t cudaPeekAtLastError() { return last_error; }

cudaError_t cudaGetLastError() {
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char* cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }

const char* cudaGetErrorString(cudaError_t error) {
    switch (error) {
        case cudaErrorMemoryAllocation: return "out of memory";
        case cudaErrorNoDevice: return "no CUDA-capable device is detected";
        case cudaErrorInvalidDevice: return "invalid device ordinal";
        case cudaErrorInvalidConfiguration: return "invalid configuration argument";
        case cudaErrorStreamCaptureUnsupported: return "operation not permitted when stream is capturing";
        case cudaErrorStreamCaptureInvalidated: return "operation failed due to a previous error during capture";
        case cudaErrorStreamCaptureIsolation: return "work went to a stream that is not being captured";
        default: return "an error that the null GPU has no words for";
    }
}
