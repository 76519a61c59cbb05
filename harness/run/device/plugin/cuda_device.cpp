// devices/cuda.so
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <memory>

#include "harness/run/device/device.h"

namespace normcheck {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw DeviceError(std::string("CUDA error: ") + cudaGetErrorString(status));
}

// Asks the driver's management library, if it is there, why the clocks are low.
class ThrottleSensor {
 public:
  explicit ThrottleSensor(int index) {
    std::array<char, 32> bus{};
    void* nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (nvml == nullptr || cudaDeviceGetPCIBusId(bus.data(), bus.size(), index) != cudaSuccess) return;
    auto* start = reinterpret_cast<int (*)()>(dlsym(nvml, "nvmlInit_v2"));
    auto* find = reinterpret_cast<int (*)(const char*, void**)>(dlsym(nvml, "nvmlDeviceGetHandleByPciBusId_v2"));
    if (start == nullptr || find == nullptr || start() != 0 || find(bus.data(), &gpu_) != 0) return;
    ask_ = reinterpret_cast<decltype(ask_)>(dlsym(nvml, "nvmlDeviceGetCurrentClocksThrottleReasons"));
  }

  [[nodiscard]] bool read() const {
    constexpr uint64_t kPowerOrHeat = 0x4 | 0x8 | 0x20 | 0x40 | 0x80;
    uint64_t reasons = 0;
    return ask_ != nullptr && ask_(gpu_, &reasons) == 0 && (reasons & kPowerOrHeat) != 0;
  }

 private:
  void* gpu_ = nullptr;
  int (*ask_)(void*, uint64_t*) = nullptr;
};

class CudaDevice : public Device {
 public:
  explicit CudaDevice(int index) : index_(index) {
    check(cudaGetDeviceCount(&count_));
    check(cudaSetDevice(index));
    check(cudaGetDeviceProperties(&properties_, index));
    check(cudaStreamCreate(&stream_));
    check(cudaEventCreate(&start_));
    check(cudaEventCreate(&stop_));
  }

  [[nodiscard]] int count() const override { return count_; }
  [[nodiscard]] std::string name() const override { return properties_.name; }
  [[nodiscard]] void* stream() const override { return stream_; }

  std::byte* allocate(size_t size) override {
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, size);
    if (status != cudaErrorMemoryAllocation) check(status);
    return static_cast<std::byte*>(memory);
  }

  void release(std::byte* memory) noexcept override { cudaFree(memory); }

  void copy(std::byte* to, const std::byte* from, size_t size) override {
    check(cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream_));
  }

  void finish() override { check(cudaDeviceSynchronize()); }

  double time(const std::function<bool()>& launch, bool cold) override {
    if (!sensor_) sensor_ = std::make_unique<ThrottleSensor>(index_);
    const double first = elapsed(launch);  // also loads the code
    const double nanoseconds = std::isnan(first) ? first : cold ? time_cold(launch) : time_warm(launch);
    throttled_ = sensor_->read();
    return nanoseconds;
  }

  [[nodiscard]] bool was_throttled() const override { return throttled_; }

 private:
  double elapsed(const std::function<bool()>& launch, int calls = 1) {
    bool worked = true;
    check(cudaEventRecord(start_, stream_));
    for (int call = 0; call < calls; ++call) worked = launch() && worked;
    check(cudaEventRecord(stop_, stream_));
    finish();
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_, stop_));
    return worked ? 1e6 * milliseconds / calls : std::nan("");
  }

  // Writing twice the size of L2 displaces all that it held, and takes long enough to hide the launch.
  double time_cold(const std::function<bool()>& launch) {
    const size_t size = 2 * static_cast<size_t>(properties_.l2CacheSize);
    if (displacer_ == nullptr) check(cudaMalloc(&displacer_, size));
    check(cudaMemsetAsync(displacer_, 0, size, stream_));
    return elapsed(launch);
  }

  // A kernel that is shorter than its launch would time the host, so its calls are replayed from a graph.
  double time_warm(const std::function<bool()>& launch) {
    constexpr double kBatch = 2e6;
    constexpr double kShort = 5e4;
    const double once = elapsed(launch);
    if (std::isnan(once)) return once;
    const auto calls = static_cast<int>(std::clamp(kBatch / once, 2.0, 200.0));
    cudaGraphExec_t graph = once < kShort ? capture(launch, calls) : nullptr;
    if (graph == nullptr) return elapsed(launch, calls);
    const auto replay = [&] { return cudaGraphLaunch(graph, stream_) == cudaSuccess; };
    elapsed(replay);
    const double nanoseconds = elapsed(replay) / calls;
    cudaGraphExecDestroy(graph);
    return nanoseconds;
  }

  // Null for a kernel that cannot be captured, as when it waits for the device or uses another stream.
  cudaGraphExec_t capture(const std::function<bool()>& launch, int calls) {
    check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeRelaxed));
    bool worked = true;
    try {
      for (int call = 0; call < calls && worked; ++call) worked = launch();
    } catch (const DeviceError&) {
      worked = false;
    }
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    size_t nodes = 0;
    if (cudaStreamEndCapture(stream_, &graph) == cudaSuccess && worked &&
        cudaGraphGetNodes(graph, nullptr, &nodes) == cudaSuccess && nodes > 0) {
      cudaGraphInstantiate(&executable, graph, 0);
    }
    if (graph != nullptr) cudaGraphDestroy(graph);
    cudaGetLastError();
    return executable;
  }

  int index_;
  int count_ = 0;
  cudaDeviceProp properties_{};
  cudaStream_t stream_ = nullptr;
  cudaEvent_t start_ = nullptr;
  cudaEvent_t stop_ = nullptr;
  void* displacer_ = nullptr;
  std::unique_ptr<ThrottleSensor> sensor_;
  bool throttled_ = false;
};

}  // namespace

// It lives as long as the worker does.
Device* normcheck_open_device(int index) { return new CudaDevice(index); }

}  // namespace normcheck
