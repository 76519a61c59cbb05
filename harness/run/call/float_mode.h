#pragma once

#include <cfenv>
#include <cstdint>

namespace normcheck {

// Puts the floating-point mode back when it ends, so that foreign code cannot change the reference.
class FloatMode {
 public:
  FloatMode() { std::fegetenv(&saved_); }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode() { std::fesetenv(&saved_); }

  // The rounding, the flushing of subnormals or the traps; not the flags that arithmetic raises.
  [[nodiscard]] bool has_changed() const {
    std::fenv_t now;
    std::fegetenv(&now);
    return control_of(now) != control_of(saved_);
  }

 private:
  static uint64_t control_of([[maybe_unused]] const std::fenv_t& environment) {
#if defined(__x86_64__)
    return uint64_t{environment.__control_word} << 32 | (environment.__mxcsr & ~0x3FU);
#elif defined(__aarch64__)
    return environment.__fpcr;
#else
    return 0;
#endif
  }

  std::fenv_t saved_{};
};

}  // namespace normcheck
