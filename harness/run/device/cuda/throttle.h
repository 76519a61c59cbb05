#pragma once

#include <cstdint>

namespace normcheck::cuda {

// Asks the driver's management library, if it is there, why the first GPU's clocks are low.
class ThrottleSensor {
 public:
  ThrottleSensor();
  // Whether power or heat hold them down just now.
  [[nodiscard]] bool read() const;

 private:
  void* gpu_ = nullptr;
  int (*ask_)(void*, uint64_t*) = nullptr;
};

}  // namespace normcheck::cuda
