// Events time only what lies between them on their own stream, and also the waits for a slow host. So the stream is
// held while calls are queued, and a kernel whose work that would miss is timed by the host.
#pragma once

#include <optional>

#include "harness/run/device/cuda/driver.h"
#include "harness/run/device/cuda/throttle.h"
#include "harness/run/device/device.h"

namespace normcheck::cuda {

class Timer {
 public:
  explicit Timer(Handle stream);

  DeviceTime time(const std::function<bool()>& launch, bool cold);

 private:
  using Launch = std::function<void()>;
  using Graph = std::shared_ptr<void>;

  // All times are in nanoseconds, for one call.
  struct OnHost {
    double queueing;
    double whole;  // until the device is idle
  };

  DeviceTime measure(const Launch& launch, bool cold);
  // The time between the events. None if the calls could not be queued behind the hold, since they wait for the device.
  std::optional<double> held(const Launch& launch, int calls, double patience, bool reads_sensor);
  bool uses_default_stream(const Launch& launch, double patience);
  static OnHost by_host(const Launch& launch, int calls);
  // How long the device goes on after the calls have returned, on any of its streams.
  static double least_wait(const Launch& launch, int calls);
  // Null if they cannot be captured.
  Graph capture(const Launch& launch, int calls);
  void displace_cache();

  Handle stream_;
  Handle bystander_ = nullptr;  // a stream that no kernel is given
  Handle start_ = nullptr;
  Handle stop_ = nullptr;
  Address displacer_ = 0;
  ThrottleSensor sensor_;
  bool was_throttled_ = false;
};

}  // namespace normcheck::cuda
