#pragma once

#include "harness/run/call/buffer.h"
#include "harness/run/device/devices.h"

namespace normcheck {

// A buffer's copy on a device, with its poison, its fences, its unmapped pages and its offset from a cache line.
class Mirror {
 public:
  Mirror(Device& device, const Buffer& buffer)
      : device_(device),
        parts_(buffer.fenced()),
        start_(parts_.front().data()),
        memory_(allocate(buffer)),
        data_(place_of(buffer.data())) {
    copy_there();
  }

  void copy_there() const {
    for (const std::span<std::byte> part : parts_) device_.copy(place_of(part.data()), part.data(), part.size());
  }

  [[nodiscard]] std::byte* data() const { return data_; }
  // Whatever the kernel did, to an input or a fence too, then shows in the buffer.
  void copy_back() const {
    for (const std::span<std::byte> part : parts_) device_.copy(part.data(), place_of(part.data()), part.size());
  }

 private:
  // Launchers ask the driver about each pointer, so even that of a tensor with no elements must point at memory.
  [[nodiscard]] DeviceMemory allocate(const Buffer& buffer) const {
    const size_t size = parts_.back().data() + parts_.back().size() - start_;
    return buffer.span() > 0 ? device_.allocate(size, buffer.flush()) : device_.allocate(size + 64, Flush::none);
  }

  [[nodiscard]] std::byte* place_of(const std::byte* host) const { return memory_.get() + (host - start_); }

  Device& device_;
  std::vector<std::span<std::byte>> parts_;
  const std::byte* start_;  // at a cache line
  DeviceMemory memory_;
  std::byte* data_;
};

}  // namespace normcheck
