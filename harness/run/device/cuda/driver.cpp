#include "harness/run/device/cuda/driver.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include "harness/run/device/device.h"

namespace normcheck::cuda {

void* look_up(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (driver == nullptr) throw DeviceError("NVIDIA's driver, libcuda.so.1, is not installed");
  void* function = dlsym(driver, name);
  if (function == nullptr) throw DeviceError(fmt::format("NVIDIA's driver is too old: it has no {}", name));
  return function;
}

void check(Status status) {
  if (status == 0) return;
  const char* text = nullptr;
  if (Function<Status, const char**>("cuGetErrorString").attempt(status, &text) != 0) text = "unknown";
  throw DeviceError(fmt::format("CUDA error: {}", text));
}

}  // namespace normcheck::cuda
