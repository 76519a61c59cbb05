// How a kernel gets its scales in f32, where value = code x scale.
#pragma once

#include <cfloat>

#include "common/call.h"

namespace impls {

enum class Scaling { given, delayed, current, per_row, per_group, per_block, nvfp4, nvfp4_given, mx, mx_floor };

// How many neighbours share an MX scale.
inline constexpr int kMxBlock = 32;

inline Scaling scaling_of(const Call& call) {
  constexpr std::array<std::string_view, 10> kNames = {"given",     "delayed", "current",     "per_row", "per_group",
                                                       "per_block", "nvfp4",   "nvfp4_given", "mx",      "mx_floor"};
  const std::string_view name = call.text("scaling").empty() ? "given" : call.text("scaling");
  const auto* found = std::find(kNames.begin(), kNames.end(), name);
  if (found == kNames.end()) throw Unsupported("no kernel for scaling=" + std::string(name));
  return static_cast<Scaling>(found - kNames.begin());
}

constexpr bool is_nvfp4(Scaling scaling) { return scaling == Scaling::nvfp4 || scaling == Scaling::nvfp4_given; }

// How many neighbours in a row share a scale.
inline int64_t group_size_of(const Call& call) {
  const Scaling scaling = scaling_of(call);
  if (scaling <= Scaling::per_row) return call.cols;
  return scaling >= Scaling::mx ? kMxBlock : is_nvfp4(scaling) ? 16 : static_cast<int64_t>(call.number("group_size"));
}

// NVFP4's, under which the largest of the groups' scales is the largest e4m3.
inline float global_scale(float amax, Type codes) {
  if (amax == 0 || std::isinf(amax)) return 1;
  return std::max(amax / (highest_code(codes) * highest_code(Type::e4m3)), FLT_MIN);
}

IMPLS_ANYWHERE float tensor_scale(float amax, Type codes, float fallback, int margin = 0) {
  if (amax == 0 || std::isinf(amax)) return fallback;
  return std::max(std::ldexp(amax / highest_code(codes), margin), FLT_MIN);
}

// Also that of a group or a block.
IMPLS_ANYWHERE float row_scale(float amax, Type codes) {
  return std::max(amax / highest_code(codes), is_integer(codes) ? 0x1p-23F : 1 / (512 * highest_code(codes)));
}

// The E8M0 code of a block's scale, which is 2^(code - 127).
IMPLS_ANYWHERE uint8_t block_scale_code(float amax, Type codes, Scaling scaling) {
  const auto exponent = [](float value) { return std::bit_cast<int32_t>(value) >> 23; };
  if (std::isinf(amax)) return 254;
  if (scaling == Scaling::mx_floor) return std::max(exponent(amax) - exponent(highest_code(codes)) + 127, 0);
  const float least = amax / highest_code(codes);
  return least <= 0x1p-127F ? 0 : (std::bit_cast<int32_t>(least) + 0x7F'FFFF) >> 23;
}

// 2^(code - 127)
IMPLS_ANYWHERE float block_scale(uint8_t code) {
  return code == 0 ? 0x1p-127F : std::bit_cast<float>(uint32_t{code} << 23);
}

// One step of delayed scaling: `amax` joins the history, and the next step's scale follows.
class History {
 public:
  explicit History(const Call& call)
      : past_(call["history"]),
        next_(call["history_out"]),
        scale_(call["scale"]),
        next_scale_(call["scale_out"]),
        codes_(call["y"].type),
        margin_(static_cast<int>(call.number("margin"))),
        from_newest_(call.text("amax_from") == "newest") {}

  void step(float amax) const {
    auto* next = next_.row<float>(0);
    std::copy_n(past_.row<float>(0), past_.cols - 1, next + 1);
    next[0] = amax;
    const float chosen = from_newest_ ? amax : *std::max_element(next, next + next_.cols);
    next_scale_.set(0, 0, tensor_scale(chosen, codes_, scale_.get(), margin_));
  }

 private:
  View past_;
  View next_;
  View scale_;
  View next_scale_;
  Type codes_;
  int margin_;
  bool from_newest_;
};

}  // namespace impls
