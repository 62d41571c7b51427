// Device memory is address space that nothing may touch, so a card of any size costs the host nothing.
//
// A small copy to the device can be read back until the next kernel runs, which might have overwritten it.
// Every other read gives zeros.
#include "null.h"

#include <sys/mman.h>

#include <cstring>
#include <map>

namespace null_gpu {
namespace {

constexpr size_t CONTEXT_BYTES = 512 << 20;  // what CUDA keeps for itself
constexpr size_t MAX_KEPT_BYTES = 64 << 10;
constexpr int ON_THE_HOST = -1;  // pinned

struct Block {
    size_t bytes;
    int device;
};

struct Memory {
    std::map<const char*, Block> blocks;
    std::map<int, size_t> used_bytes;  // by device
    std::map<const char*, char> values;
};

const Block* block_at(const void* pointer) {
    auto& blocks = the<Memory>().blocks;
    auto after = blocks.upper_bound(static_cast<const char*>(pointer));
    if (after == blocks.begin()) return nullptr;
    const auto& [start, block] = *std::prev(after);
    return pointer < start + block.bytes ? &block : nullptr;
}

bool is_on_device(const void* pointer) {
    const Block* block = block_at(pointer);
    return block && block->device != ON_THE_HOST;
}

size_t free_bytes() { return memory_bytes() - CONTEXT_BYTES - the<Memory>().used_bytes[current_device()]; }

cudaError_t allocate(void** pointer, size_t bytes, int device) {
    *pointer = nullptr;
    if (!bytes) return cudaSuccess;
    int access = device == ON_THE_HOST ? PROT_READ | PROT_WRITE : PROT_NONE;
    void* start = mmap(nullptr, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return fail(cudaErrorMemoryAllocation);
    *pointer = start;
    the<Memory>().blocks[static_cast<char*>(start)] = {bytes, device};
    the<Memory>().used_bytes[device] += bytes;
    return cudaSuccess;
}

cudaError_t release(void* pointer) {
    Lock lock(mutex());
    if (!pointer) return cudaSuccess;
    auto block = the<Memory>().blocks.extract(static_cast<char*>(pointer));
    if (!block) return fail(cudaErrorInvalidValue);
    the<Memory>().used_bytes[block.mapped().device] -= block.mapped().bytes;
    munmap(pointer, block.mapped().bytes);
    return cudaSuccess;
}

}  // namespace

bool is_addressable(const void* pointer) {
    Lock lock(mutex());
    return block_at(pointer);
}

void forget_values() { the<Memory>().values.clear(); }

void copy_values(void* to, const void* from, size_t bytes) {
    Lock lock(mutex());
    auto& values = the<Memory>().values;
    bool reads_device = is_on_device(from), writes_device = is_on_device(to);
    auto target = static_cast<char*>(to);
    auto source = static_cast<const char*>(from);
    if (!reads_device && !writes_device) {
        memmove(to, from, bytes);
        return;
    }
    if (to == from) return;
    if (writes_device) {
        values.erase(values.lower_bound(target), values.lower_bound(target + bytes));
    } else {
        memset(to, 0, bytes);
    }
    if (bytes > MAX_KEPT_BYTES) return;
    auto put = [&](size_t offset, char value) { (writes_device ? values[target + offset] : target[offset]) = value; };
    if (reads_device) {
        for (auto known = values.lower_bound(source); known != values.end() && known->first < source + bytes; ++known)
            put(known->first - source, known->second);
    } else {
        for (size_t offset = 0; offset < bytes; offset++)
            if (source[offset]) put(offset, source[offset]);
    }
}

}  // namespace null_gpu

using namespace null_gpu;

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
    Lock lock(mutex());
    return bytes > free_bytes() ? fail(cudaErrorMemoryAllocation) : allocate(pointer, bytes, current_device());
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) {
    Lock lock(mutex());
    return allocate(pointer, bytes, ON_THE_HOST);
}

cudaError_t cudaFree(void* pointer) { return release(pointer); }
cudaError_t cudaFreeHost(void* pointer) { return release(pointer); }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
    Lock lock(mutex());
    *free = free_bytes();
    *total = memory_bytes();
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* found, const void* pointer) {
    Lock lock(mutex());
    *found = {};
    if (const Block* block = block_at(pointer)) {
        bool pinned = block->device == ON_THE_HOST;
        found->type = pinned ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
        found->device = pinned ? current_device() : block->device;
        found->devicePointer = const_cast<void*>(pointer);
    }
    return cudaSuccess;
}

// A copy into pageable memory makes the host wait, whatever its name says.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t stream) {
    copy_values(to, from, bytes);
    if (cudaError_t error = enqueue("copy", stream)) return error;
    return is_addressable(to) ? cudaSuccess : wait_for_device();
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind) {
    copy_values(to, from, bytes);
    if (cudaError_t error = enqueue("copy", nullptr)) return error;
    return wait_for_device();
}

cudaError_t cudaMemcpy2DAsync(void*, size_t, const void*, size_t, size_t, size_t, cudaMemcpyKind, cudaStream_t stream) {
    return run_kernel("copy", stream);
}

cudaError_t cudaMemsetAsync(void*, int, size_t, cudaStream_t stream) { return run_kernel("memset", stream); }
