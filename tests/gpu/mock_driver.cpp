// CUDA's driver for GPUs that are the host. Work is done only when someone waits for it, and takes its time on an
// asynchronous clock. Where streams leave the order open, what was queued last goes first, so that a race shows. A
// test's kernel adds work with mock_launch and mock_run. MOCK_GPUS says how many GPUs there are, and with MOCK_HOT one
// is throttled while it is busy.
#include <cuda.h>
#include <sys/mman.h>
#undef cuEventElapsedTime  // drivers before CUDA 12.8 have only the plain name

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <future>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <utility>

using Clock = std::chrono::steady_clock;

struct Work {
  // Does it, and all that it waits for. Returns false if a function on the host is in the way.
  bool settle(bool waits) {
    if (end) return true;
    Clock::time_point start = queued;
    for (const std::shared_ptr<Work>& earlier : after) {
      if (!earlier->settle(waits)) return false;
      start = std::max(start, earlier->end.value_or(start));
    }
    if (on_host.valid() && !waits && on_host.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
      return false;
    if (effect) effect();
    after.clear();
    end = std::max(start, on_host.valid() ? on_host.get() : start) +
          std::chrono::nanoseconds(static_cast<int64_t>(1000 * microseconds));
    return true;
  }

  bool is_over() { return settle(false) && Clock::now() >= end; }

  std::function<void()> effect;
  double microseconds = 0;
  std::shared_future<Clock::time_point> on_host;  // when it returned
  std::vector<std::shared_ptr<Work>> after;
  Clock::time_point queued;
  std::optional<Clock::time_point> end;
};

struct CUevent_st {
  std::shared_ptr<Work> mark;
};

struct CUgraph_st {
  std::vector<Work> nodes;
};

struct CUstream_st {
  bool is_blocking = true;
  std::shared_ptr<Work> last = std::make_shared<Work>();
  CUgraph capture = nullptr;
};

namespace {

constexpr size_t kPage = 1 << 16;
std::list<CUstream_st> streams(1);     // the first is the default one
CUresult error_state = CUDA_SUCCESS;   // like a real one, it lasts as long as the process
std::map<CUdeviceptr, size_t> mapped;  // the sizes of what a kernel may touch, by their starts
thread_local CUcontext current = nullptr;

CUcontext primary() { return reinterpret_cast<CUcontext>(&streams); }
CUstream_st& stream_for(CUstream stream) { return stream == nullptr ? streams.front() : *stream; }
CUresult state() { return current == primary() ? error_state : CUDA_ERROR_INVALID_CONTEXT; }

template <class T, class Value>
CUresult give(T* place, Value value) {
  *place = value;
  return error_state;
}

// The default stream and the blocking ones wait for each other.
CUresult enqueue(CUstream given, Work work) {
  CUstream_st& stream = stream_for(given);
  if (stream.capture != nullptr) {
    stream.capture->nodes.push_back(std::move(work));
    return state();
  }
  for (const CUstream_st& other : streams) {
    const bool takes_turns =
        stream.is_blocking && other.is_blocking && (given == nullptr || &other == &streams.front());
    if (takes_turns && other.capture != nullptr) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    if (takes_turns || &other == &stream) work.after.push_back(other.last);
  }
  work.queued = Clock::now();
  stream.last = std::make_shared<Work>(std::move(work));
  return state();
}

void* pointer(CUdeviceptr address) { return std::bit_cast<void*>(address); }
CUresult outcome(int status) { return status == 0 ? error_state : CUDA_ERROR_INVALID_VALUE; }
bool is_first_gpu(CUmemLocation place) { return place.type == CU_MEM_LOCATION_TYPE_DEVICE && place.id == 0; }

}  // namespace

extern "C" {

CUresult mock_launch(CUstream stream, double microseconds) { return enqueue(stream, {.microseconds = microseconds}); }
CUresult mock_run(CUstream stream, void (*kernel)(const void*), const void* argument) {
  return enqueue(stream, {[=] { kernel(argument); }, 2});
}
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
CUresult cuDevicePrimaryCtxRetain(CUcontext* pctx, CUdevice /*dev*/) { return give(pctx, primary()); }
CUresult cuCtxSetCurrent(CUcontext ctx) {
  current = ctx;
  return CUDA_SUCCESS;
}
CUresult cuCtxGetCurrent(CUcontext* pctx) {
  *pctx = current;
  return CUDA_SUCCESS;
}
CUresult cuGetErrorString(CUresult error, const char** pStr) {
  *pStr = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "illegal address" : "other";
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  std::multimap<Clock::time_point, Work*, std::greater<>> lasts;
  for (const CUstream_st& stream : streams) {
    if (stream.capture != nullptr) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    lasts.emplace(stream.last->queued, stream.last.get());
  }
  for (const auto& [queued, work] : lasts) {
    work->settle(true);
    while (!work->is_over()) continue;
  }
  return state();
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute /*attribute*/, CUdeviceptr ptr) {
  const auto next = mapped.upper_bound(ptr);
  const bool is_mapped = next != mapped.begin() && ptr < std::prev(next)->first + std::prev(next)->second;
  return is_mapped ? give(static_cast<CUdeviceptr*>(data), ptr) : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuMemAlloc_v2(CUdeviceptr* dptr, size_t bytesize) {
  *dptr = std::bit_cast<CUdeviceptr>(std::aligned_alloc(256, bytesize / 256 * 256 + 256));
  mapped[*dptr] = bytesize;
  return state();
}
CUresult cuMemFree_v2(CUdeviceptr dptr) {
  const CUresult status = cuCtxSynchronize();
  mapped.erase(dptr);
  std::free(pointer(dptr));
  return status;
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
CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t /*offset*/, CUmemGenericAllocationHandle handle,
                  unsigned long long /*flags*/) {
  mapped[ptr] = size;
  return outcome(size == handle ? 0 : 1);
}
CUresult cuMemUnmap(CUdeviceptr ptr, size_t size) {
  mapped.erase(ptr);
  return outcome(mprotect(pointer(ptr), size, PROT_NONE));
}
CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc* desc, size_t /*count*/) {
  const bool is_open = is_first_gpu(desc->location) && desc->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  return outcome(mprotect(pointer(ptr), size, is_open ? PROT_READ | PROT_WRITE : PROT_NONE));
}

CUresult cuStreamCreate(CUstream* phStream, unsigned Flags) {
  *phStream = &streams.emplace_back(CUstream_st{.is_blocking = Flags != CU_STREAM_NON_BLOCKING});
  return state();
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
  const CUresult status = enqueue(hStream, {});
  hEvent->mark = stream_for(hStream).last;
  return status;
}
CUresult cuEventQuery(CUevent hEvent) { return hEvent->mark->is_over() ? error_state : CUDA_ERROR_NOT_READY; }
CUresult cuEventElapsedTime(float* pMilliseconds, CUevent hStart, CUevent hEnd) {
  const std::optional<Clock::time_point> start = hStart->mark->end;
  const std::optional<Clock::time_point> end = hEnd->mark->end;
  if (!start || !end) return CUDA_ERROR_NOT_READY;
  return give(pMilliseconds, std::chrono::duration<float, std::milli>(*end - *start).count());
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
  const auto is_busy = [](CUstream_st& stream) { return !stream.last->is_over(); };
  *reasons = std::getenv("MOCK_HOT") != nullptr && std::ranges::any_of(streams, is_busy) ? kPowerCap : 0;
  return 0;
}
}
