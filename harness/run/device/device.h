#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>

#include "harness/run/call/buffer.h"

namespace normcheck {

// The device is in a state that only a new process gets it out of.
class DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using DeviceMemory = std::shared_ptr<std::byte>;

struct DeviceTime {
  double nanoseconds;  // NaN if the call did not work
  std::string note;    // what else the figure holds, or why it may be off
};

// Where kernels run that do not run on the CPU. Whatever fails throws DeviceError.
class Device {
 public:
  virtual ~Device() = default;

  // How many there are like it, and what one is called.
  [[nodiscard]] virtual int count() const = 0;
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual void* stream() const = 0;

  // All that follows comes between these two, on one thread, which then has again what it had before.
  virtual void enter() {}
  virtual void leave() {}

  // At a cache line. Beyond the end that is flush, nothing is mapped. Throws InputError if there is no room.
  virtual DeviceMemory allocate(size_t size, Flush flush) = 0;
  // Between any two places, in the order of the stream.
  virtual void copy(std::byte* to, const std::byte* from, size_t size) = 0;
  // Waits for all that has been started.
  virtual void finish() = 0;

  // What the device spends on all that one call of `launch` starts.
  virtual DeviceTime time(const std::function<bool()>& launch, bool cold) = 0;
};

}  // namespace normcheck
