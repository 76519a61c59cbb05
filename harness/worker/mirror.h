#pragma once

#include "harness/device/devices.h"
#include "harness/worker/buffer.h"

namespace normcheck {

// A buffer's copy on a device, with its poison, its fences and its offset from a cache line.
class Mirror {
 public:
  Mirror(Device& device, const Buffer& buffer)
      : device_(device),
        host_(buffer.fenced()),
        offset_(reinterpret_cast<uintptr_t>(host_.data()) % 64),
        memory_(device, offset_ + host_.size()),
        data_(memory_.data() + offset_ + (buffer.data() - host_.data())) {
    device.copy(memory_.data() + offset_, host_.data(), host_.size());
  }

  [[nodiscard]] std::byte* data() const { return data_; }
  // Whatever the kernel did, to an input or a fence too, then shows in the buffer.
  void copy_back() const { device_.copy(host_.data(), memory_.data() + offset_, host_.size()); }

 private:
  Device& device_;
  std::span<std::byte> host_;
  size_t offset_;
  DeviceMemory memory_;
  std::byte* data_;
};

}  // namespace normcheck
