// For tests: a CUDA runtime with one device that is the host, so that cuda_device.cpp runs without a GPU. The stream
// points to the device's error state, which a test's kernel may set. Like a real one, that lasts as long as the
// process.
#include <cuda_runtime_api.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

struct CUevent_st {
  std::chrono::steady_clock::time_point time;
};

struct CUgraph_st {
  std::vector<std::function<void()>> nodes;
};

namespace {

cudaError_t error_state = cudaSuccess;
CUgraph_st* capturing = nullptr;

template <class T, class Value>
cudaError_t give(T* place, Value value) {
  *place = value;
  return error_state;
}

cudaError_t enqueue(const std::function<void()>& work) {
  capturing == nullptr ? work() : capturing->nodes.push_back(work);
  return error_state;
}

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) { return give(count, 1); }
cudaError_t cudaSetDevice(int device) { return device == 0 ? cudaSuccess : cudaErrorInvalidDevice; }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int) {
  return give(prop, cudaDeviceProp{.name = "mock", .l2CacheSize = 4096});
}
cudaError_t cudaDeviceGetPCIBusId(char*, int, int) { return cudaErrorNotSupported; }
cudaError_t cudaDeviceSynchronize() { return error_state; }
cudaError_t cudaGetLastError() { return error_state; }
const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorIllegalAddress ? "illegal address" : "other";
}

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return give(devPtr, std::aligned_alloc(256, size / 256 * 256 + 256));
}
cudaError_t cudaFree(void* devPtr) {
  return enqueue([=] { std::free(devPtr); });
}
cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t) {
  return enqueue([=] { std::memset(devPtr, value, count); });
}
cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind, cudaStream_t) {
  return enqueue([=] { std::memcpy(dst, src, count); });
}

cudaError_t cudaStreamCreate(cudaStream_t* pStream) {
  return give(pStream, reinterpret_cast<cudaStream_t>(&error_state));
}
cudaError_t cudaEventCreate(cudaEvent_t* event) { return give(event, new CUevent_st); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
  return give(&event->time, std::chrono::steady_clock::now());
}
cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  return give(ms, std::chrono::duration<float, std::milli>(end->time - start->time).count());
}

cudaError_t cudaStreamBeginCapture(cudaStream_t, cudaStreamCaptureMode) { return give(&capturing, new CUgraph_st); }
cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t* pGraph) {
  return give(pGraph, std::exchange(capturing, nullptr));
}
cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t*, size_t* numNodes) {
  return give(numNodes, graph->nodes.size());
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return enqueue([=] { delete graph; });
}
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  return cudaGraphDestroy(reinterpret_cast<cudaGraph_t>(graphExec));
}
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t graph, unsigned long long) {
  return give(pGraphExec, reinterpret_cast<cudaGraphExec_t>(new CUgraph_st(*graph)));
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t) {
  for (const auto& node : reinterpret_cast<cudaGraph_t>(graphExec)->nodes) node();
  return error_state;
}
