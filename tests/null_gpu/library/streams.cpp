// Queued work is counted by name and dropped. Streams, events and graphs keep to CUDA's rules for capture.
//
// The device's clock moves on by the same time for every kernel, so a rehearsal takes the same path each time.
#include "null.h"

#include <map>
#include <set>
#include <thread>

namespace null_gpu {
namespace {

constexpr long KERNEL_US = 1000;
constexpr long EVENT_US = 10;  // so that a step with no kernel ends too

using Counts = std::map<std::string, long>;

struct Capture {
    Counts* graph = nullptr;  // null while nothing is being captured
    unsigned long long id = 0;
    std::set<void*> streams;  // the first, and those that have waited for one of its events
    std::thread::id thread;
    bool spoilt = false;
};

struct Event {
    long time_us = 0;
    unsigned long long capture_id = 0;
    bool known_to_have_passed = false;
};

struct Queue {
    long launches = 0;  // calls by the host. A whole graph is one.
    long clock_us = 0;
    Counts ran;
    Capture capture;
    void (*on_wait)() = nullptr;
};

Capture& capture() { return the<Queue>().capture; }
bool is_captured(void* stream) { return capture().graph && capture().streams.count(stream); }
bool this_thread_captures() { return capture().graph && capture().thread == std::this_thread::get_id(); }

cudaError_t spoil_capture(cudaError_t error) {
    capture().spoilt = true;
    return fail(error);
}

void count(const std::string& name, long times) {
    the<Queue>().ran[name] += times;
    the<Queue>().clock_us += times * KERNEL_US;
}

}  // namespace

cudaError_t enqueue(const std::string& name, void* stream) {
    Lock lock(mutex());
    if (is_captured(stream)) {
        ++(*capture().graph)[name];
        return cudaSuccess;
    }
    // CUDA would run this work once, now, and silently leave it out of the graph.
    if (this_thread_captures()) return spoil_capture(cudaErrorStreamCaptureIsolation);
    the<Queue>().launches++;
    count(name, 1);
    return cudaSuccess;
}

cudaError_t run_kernel(const std::string& name, void* stream) {
    Lock lock(mutex());
    forget_values();
    return enqueue(name, stream);
}

cudaError_t wait_for_device() {
    {
        Lock lock(mutex());
        if (this_thread_captures()) return spoil_capture(cudaErrorStreamCaptureUnsupported);
    }
    if (auto on_wait = the<Queue>().on_wait) on_wait();  // it takes Python's lock, so ours must be free
    return cudaSuccess;
}

}  // namespace null_gpu

using namespace null_gpu;

// What device.py calls.
extern "C" {

long null_gpu_launches() { return the<Queue>().launches; }
void null_gpu_on_wait(void (*callback)()) { the<Queue>().on_wait = callback; }

// Calls `visit` for each kernel that has run since the last call, graphs' kernels included.
void null_gpu_take_kernels(void (*visit)(const char* name, long times)) {
    Counts ran;
    {
        Lock lock(mutex());
        ran.swap(the<Queue>().ran);
    }
    for (const auto& [name, times] : ran) visit(name.c_str(), times);
}
}

cudaError_t cudaDeviceSynchronize() { return wait_for_device(); }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return wait_for_device(); }

cudaError_t cudaEventQuery(cudaEvent_t event) {
    reinterpret_cast<Event*>(event)->known_to_have_passed = true;
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return reinterpret_cast<Event*>(event)->known_to_have_passed ? cudaSuccess : wait_for_device();
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
    *least = 0;
    *greatest = -5;
    return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
    *stream = new_handle<cudaStream_t>();
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return cudaStreamCreate(stream); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) { return cudaStreamCreate(stream); }

cudaError_t cudaEventCreate(cudaEvent_t* event) {
    *event = reinterpret_cast<cudaEvent_t>(new Event);
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return cudaEventCreate(event); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    delete reinterpret_cast<Event*>(event);
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    Lock lock(mutex());
    *reinterpret_cast<Event*>(event) = {the<Queue>().clock_us += EVENT_US, is_captured(stream) ? capture().id : 0};
    return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) {
    return cudaEventRecord(event, stream);
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
    *ms = (reinterpret_cast<Event*>(end)->time_us - reinterpret_cast<Event*>(start)->time_us) / 1000.0;
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
    Lock lock(mutex());
    if (capture().graph && reinterpret_cast<Event*>(event)->capture_id == capture().id) capture().streams.insert(stream);
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
    Lock lock(mutex());
    if (!stream || capture().graph) return fail(cudaErrorStreamCaptureUnsupported);
    capture() = {new Counts, capture().id + 1, {stream}, std::this_thread::get_id(), false};
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t* graph) {
    Lock lock(mutex());
    *graph = capture().spoilt ? nullptr : reinterpret_cast<cudaGraph_t>(capture().graph);
    capture().graph = nullptr;
    return *graph ? cudaSuccess : fail(cudaErrorStreamCaptureInvalidated);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
    Lock lock(mutex());
    *status = is_captured(stream) ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                                     cudaGraph_t* graph, const cudaGraphNode_t**, const cudaGraphEdgeData**,
                                     size_t* dependencies) {
    Lock lock(mutex());
    if (id) *id = capture().id;
    if (graph) *graph = reinterpret_cast<cudaGraph_t>(capture().graph);
    if (dependencies) *dependencies = 0;
    return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t*, size_t* nodes) {
    *nodes = 0;
    for (const auto& [name, times] : *reinterpret_cast<Counts*>(graph)) *nodes += times;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
    *executable = reinterpret_cast<cudaGraphExec_t>(graph);
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    Lock lock(mutex());
    for (const auto& [name, times] : *reinterpret_cast<Counts*>(executable)) count(name, times);
    return run_kernel("graph", stream);
}
