#pragma once

#include <cstddef>
#include <functional>
#include <stdexcept>
#include <string>

namespace normcheck {

// The device is in a state that only a new process gets it out of.
class __attribute__((visibility("default"))) DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Where kernels run that do not run on the CPU. Whatever fails throws DeviceError.
class Device {
 public:
  virtual ~Device() = default;

  // How many there are like it, and what one is called.
  [[nodiscard]] virtual int count() const = 0;
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual void* stream() const = 0;

  // Aligned to 256 bytes; null if there is no room.
  virtual std::byte* allocate(size_t size) = 0;
  virtual void release(std::byte* memory) noexcept = 0;
  // Between any two places, in the order of the stream.
  virtual void copy(std::byte* to, const std::byte* from, size_t size) = 0;
  // Waits for all that has been started.
  virtual void finish() = 0;

  // The nanoseconds that the device spends on what one call of `launch` starts. NaN if that returns false.
  virtual double time(const std::function<bool()>& launch, bool cold) = 0;
  // Whether its clocks were held down for power or heat during the last timing.
  [[nodiscard]] virtual bool was_throttled() const = 0;
};

// What devices/cuda.so exports. It is a library of its own, so that the program runs with no CUDA.
extern "C" __attribute__((visibility("default"))) Device* normcheck_open_device(int index);

}  // namespace normcheck
