#include "harness/run/device/cuda/throttle.h"

#include <dlfcn.h>

#include <array>

#include "harness/run/device/cuda/driver.h"

namespace normcheck::cuda {

ThrottleSensor::ThrottleSensor() {
  std::array<char, 32> bus{};
  void* nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  if (nvml == nullptr || device_bus.attempt(bus.data(), bus.size(), 0) != 0) return;
  auto* start = reinterpret_cast<int (*)()>(dlsym(nvml, "nvmlInit_v2"));
  auto* find = reinterpret_cast<int (*)(const char*, void**)>(dlsym(nvml, "nvmlDeviceGetHandleByPciBusId_v2"));
  if (start == nullptr || find == nullptr || start() != 0 || find(bus.data(), &gpu_) != 0) return;
  ask_ = reinterpret_cast<decltype(ask_)>(dlsym(nvml, "nvmlDeviceGetCurrentClocksThrottleReasons"));
}

bool ThrottleSensor::read() const {
  constexpr uint64_t kPowerOrHeat = 0x4 | 0x8 | 0x20 | 0x40 | 0x80;
  uint64_t reasons = 0;
  return ask_ != nullptr && ask_(gpu_, &reasons) == 0 && (reasons & kPowerOrHeat) != 0;
}

}  // namespace normcheck::cuda
