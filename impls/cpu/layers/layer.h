#pragma once

#include "common/library.h"
#include "cpu/memory.h"
#include "cpu/rows/fused.h"
#include "cpu/team.h"

namespace impls::cpu {

// The base of the kernels in this folder.
class Layer : public Kernel {
 protected:
  Layer(const Call& call, int64_t elements)
      : team_(call.threads, elements),
        routines_(call.context<Routines>()),
        typed_(routines_[call.dtype]),
        fused_(routines_.fused[call.dtype]),
        type_(call.dtype) {}

  [[nodiscard]] const float* widened(const void* x, int64_t n, float* spare) const {
    return as_floats(routines_, x, type_, n, spare);
  }

  Team team_;
  const Routines& routines_;
  const TypedRoutines& typed_;
  const FusedRoutines& fused_;
  Type type_;
};

inline Activation activation_of(const Call& call) {
  constexpr std::array<std::string_view, 4> kNames = {"sigmoid", "silu", "gelu", "gelu_tanh"};
  const auto* found = std::ranges::find(kNames, call.text("activation"));
  if (found == kNames.end()) throw Unsupported("no such activation");
  return static_cast<Activation>(found - kNames.begin());
}

}  // namespace impls::cpu
