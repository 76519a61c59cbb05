#pragma once

#include <normcheck.h>

#include "harness/run/device/device.h"

namespace normcheck {

// The GPU of this worker. It must be chosen before the first is opened.
void choose_gpu(int index);

// Opens it once; null for the CPU. Throws InputError if there is no such device.
Device* device_for(nc_device kind);

// Memory on a device. Throws InputError if there is no room.
class DeviceMemory {
 public:
  DeviceMemory(Device& device, size_t size);
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory() { device_.release(data_); }

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  Device& device_;
  std::byte* data_;
};

}  // namespace normcheck
