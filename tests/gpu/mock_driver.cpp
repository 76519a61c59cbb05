// CUDA's driver for GPUs that are the host. Work is done at once, but takes its time on an asynchronous clock: each
// stream has a queue of durations, and only waiting for a stream lets that time pass. A test's kernel adds to a queue
// with mock_launch. MOCK_GPUS says how many there are, and with MOCK_HOT a GPU is throttled while it is busy.
#include <cuda.h>
#include <sys/mman.h>
#undef cuEventElapsedTime  // drivers before CUDA 12.8 have only the plain name

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <future>
#include <list>
#include <string>
#include <utility>

using Clock = std::chrono::steady_clock;

struct CUevent_st {
  CUstream stream = nullptr;
  Clock::time_point time;
};

struct Work {
  std::function<void()> effect;
  double microseconds = 0;
  CUevent event = nullptr;
  std::shared_future<Clock::time_point> on_host;  // when it returned
  Clock::time_point queued;
};

struct CUgraph_st {
  std::vector<Work> nodes;
};

struct CUstream_st {
  // Works out the times of what is queued. Returns false if a function on the host is in the way.
  bool settle(bool waits) {
    for (; !queue.empty(); queue.pop_front()) {
      const Work& work = queue.front();
      if (work.on_host.valid() && !waits && work.on_host.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
        return false;
      idle_from = std::max({idle_from, work.queued, work.on_host.valid() ? work.on_host.get() : work.queued}) +
                  std::chrono::nanoseconds(static_cast<int64_t>(1000 * work.microseconds));
      if (work.event != nullptr) work.event->time = idle_from;
    }
    return true;
  }

  std::deque<Work> queue;
  Clock::time_point idle_from;
  CUgraph capture = nullptr;
};

namespace {

constexpr size_t kPage = 1 << 16;
std::list<CUstream_st> streams(1);    // the first is the default one
CUresult error_state = CUDA_SUCCESS;  // like a real one, it lasts as long as the process

CUstream_st& stream_for(CUstream stream) { return stream == nullptr ? streams.front() : *stream; }

template <class T, class Value>
CUresult give(T* place, Value value) {
  *place = value;
  return error_state;
}

CUresult enqueue(CUstream given, Work work) {
  CUstream_st& stream = stream_for(given);
  if (stream.capture != nullptr) {
    stream.capture->nodes.push_back(std::move(work));
    return error_state;
  }
  if (work.effect) work.effect();
  work.queued = Clock::now();
  stream.queue.push_back(std::move(work));
  return error_state;
}

void* pointer(CUdeviceptr address) { return std::bit_cast<void*>(address); }
CUresult outcome(int status) { return status == 0 ? error_state : CUDA_ERROR_INVALID_VALUE; }
bool is_first_gpu(CUmemLocation place) { return place.type == CU_MEM_LOCATION_TYPE_DEVICE && place.id == 0; }

}  // namespace

extern "C" {

CUresult mock_launch(CUstream stream, double microseconds) { return enqueue(stream, {.microseconds = microseconds}); }
void mock_fail() { error_state = CUDA_ERROR_ILLEGAL_ADDRESS; }

CUresult cuInit(unsigned /*flags*/) { return error_state; }
CUresult cuDeviceGetCount(int* count) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const char* all = std::getenv("MOCK_GPUS");
  if (visible != nullptr) return give(count, 1 + static_cast<int>(std::ranges::count(std::string(visible), ',')));
  return give(count, all == nullptr ? 1 : std::stoi(all));
}
CUresult cuDeviceGetName(char* name, int len, CUdevice /*dev*/) {
  return outcome(std::snprintf(name, len, "mock") < 0 ? 1 : 0);
}
CUresult cuDeviceGetPCIBusId(char* /*pciBusId*/, int /*len*/, CUdevice /*dev*/) { return error_state; }
CUresult cuDeviceGetAttribute(int* pi, CUdevice_attribute attrib, CUdevice /*dev*/) {
  if (attrib == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE) return give(pi, 4096);
  return attrib == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED ? give(pi, 1) : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* pctx, CUdevice /*dev*/) { return give(pctx, nullptr); }
CUresult cuCtxSetCurrent(CUcontext /*ctx*/) { return error_state; }
CUresult cuGetErrorString(CUresult error, const char** pStr) {
  *pStr = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "illegal address" : "other";
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  for (CUstream_st& stream : streams) {
    if (stream.capture != nullptr) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    stream.settle(true);
    while (Clock::now() < stream.idle_from) continue;
  }
  return error_state;
}

CUresult cuMemAlloc_v2(CUdeviceptr* dptr, size_t bytesize) {
  return give(dptr, std::bit_cast<CUdeviceptr>(std::aligned_alloc(256, bytesize / 256 * 256 + 256)));
}
CUresult cuMemFree_v2(CUdeviceptr dptr) {
  std::free(pointer(dptr));
  return error_state;
}
CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream) {
  return enqueue(hStream, {[=] { std::memcpy(pointer(dst), pointer(src), ByteCount); }, 2});
}
CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
  return enqueue(hStream, {[=] { std::memset(pointer(dstDevice), uc, N); }, 2});
}
CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp* /*prop*/,
                                       CUmemAllocationGranularity_flags /*option*/) {
  return give(granularity, kPage);
}
CUresult cuMemAddressReserve(CUdeviceptr* ptr, size_t size, size_t /*alignment*/, CUdeviceptr /*addr*/,
                             unsigned long long /*flags*/) {
  return give(ptr, std::bit_cast<CUdeviceptr>(mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
}
CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size) { return outcome(munmap(pointer(ptr), size)); }
CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size, const CUmemAllocationProp* prop,
                     unsigned long long /*flags*/) {
  const bool is_valid =
      prop->type == CU_MEM_ALLOCATION_TYPE_PINNED && is_first_gpu(prop->location) && size % kPage == 0;
  return is_valid ? give(handle, size) : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuMemRelease(CUmemGenericAllocationHandle /*handle*/) { return error_state; }
CUresult cuMemMap(CUdeviceptr /*ptr*/, size_t size, size_t /*offset*/, CUmemGenericAllocationHandle handle,
                  unsigned long long /*flags*/) {
  return outcome(size == handle ? 0 : 1);
}
CUresult cuMemUnmap(CUdeviceptr ptr, size_t size) { return outcome(mprotect(pointer(ptr), size, PROT_NONE)); }
CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc* desc, size_t /*count*/) {
  const bool is_open = is_first_gpu(desc->location) && desc->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  return outcome(mprotect(pointer(ptr), size, is_open ? PROT_READ | PROT_WRITE : PROT_NONE));
}

CUresult cuStreamCreate(CUstream* phStream, unsigned Flags) {
  return Flags == CU_STREAM_NON_BLOCKING ? give(phStream, &streams.emplace_back()) : CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuLaunchHostFunc(CUstream hStream, CUhostFn fn, void* userData) {
  const auto run = [=] {
    fn(userData);
    return Clock::now();
  };
  return enqueue(hStream, {.on_host = std::async(std::launch::async, run)});
}
CUresult cuEventCreate(CUevent* phEvent, unsigned /*Flags*/) { return give(phEvent, new CUevent_st); }
CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
  hEvent->stream = hStream;
  return enqueue(hStream, {.event = hEvent});
}
CUresult cuEventQuery(CUevent hEvent) {
  return stream_for(hEvent->stream).settle(false) && Clock::now() >= hEvent->time ? error_state : CUDA_ERROR_NOT_READY;
}
CUresult cuEventElapsedTime(float* pMilliseconds, CUevent hStart, CUevent hEnd) {
  return give(pMilliseconds, std::chrono::duration<float, std::milli>(hEnd->time - hStart->time).count());
}

CUresult cuStreamBeginCapture_v2(CUstream hStream, CUstreamCaptureMode mode) {
  return mode == CU_STREAM_CAPTURE_MODE_RELAXED ? give(&hStream->capture, new CUgraph_st) : CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuStreamEndCapture(CUstream hStream, CUgraph* phGraph) {
  return give(phGraph, std::exchange(hStream->capture, nullptr));
}
CUresult cuGraphGetNodes(CUgraph hGraph, CUgraphNode* /*nodes*/, size_t* numNodes) {
  return give(numNodes, hGraph->nodes.size());
}
CUresult cuGraphDestroy(CUgraph hGraph) {
  delete hGraph;
  return error_state;
}
CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) { return cuGraphDestroy(reinterpret_cast<CUgraph>(hGraphExec)); }
CUresult cuGraphInstantiateWithFlags(CUgraphExec* phGraphExec, CUgraph hGraph, unsigned long long /*flags*/) {
  return give(phGraphExec, reinterpret_cast<CUgraphExec>(new CUgraph_st(*hGraph)));
}
CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
  for (const Work& node : reinterpret_cast<CUgraph>(hGraphExec)->nodes) enqueue(hStream, node);
  return error_state;
}

int nvmlInit_v2() { return 0; }
int nvmlDeviceGetHandleByPciBusId_v2(const char* /*bus*/, void** /*gpu*/) { return 0; }
int nvmlDeviceGetCurrentClocksThrottleReasons(void* /*gpu*/, uint64_t* reasons) {
  constexpr uint64_t kPowerCap = 4;
  const auto is_busy = [](CUstream_st& stream) { return !stream.settle(false) || Clock::now() < stream.idle_from; };
  *reasons = std::getenv("MOCK_HOT") != nullptr && std::ranges::any_of(streams, is_busy) ? kPowerCap : 0;
  return 0;
}
}
