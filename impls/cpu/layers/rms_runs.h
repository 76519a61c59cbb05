#pragma once

#include "cpu/memory.h"
#include "cpu/rows/fused.h"

namespace impls::cpu {

// RMSNorm over runs of `size` elements within a row: groups, or heads.
class RmsRuns {
 public:
  RmsRuns(const Routines& routines, int64_t size, double eps)
      : size(size),
        height(std::clamp<int64_t>(kBlockElements / size, 1, RmsBlock::kTallest)),
        routines_(routines),
        share_(1 / static_cast<double>(size)),
        eps_(eps) {}

  [[nodiscard]] float rstd_of(double squares) const {
    return static_cast<float>(1 / std::sqrt(squares * share_ + eps_));
  }
  [[nodiscard]] float rstd_of(const float* x) const { return rstd_of(routines_.fused[Type::f32].dot(x, x, size)); }

  // Calls use(block, first) for a few rows of `runs` at a time, from the row `first` on. `out` has as many.
  template <class Use>
  void for_blocks(const View& runs, const float* gain, const View& out, bool stream, Use use) const {
    std::array<float, RmsBlock::kTallest> rstds;
    const size_t lead = stream ? height * size * bytes_of(runs.type) + kLoadLead : 0;
    for (int64_t first = 0; first < runs.rows; first += height) {
      const int64_t count = std::min(height, runs.rows - first);
      const RmsBlock block{part_of(runs, first, count), rstds.data(), gain, part_of(out, first, count), stream, lead};
      routines_.fused[runs.type].rstds(block.x, eps_, rstds.data());
      use(block, first);
    }
  }

  // Adds to dgamma, and writes dx, which may be dy.
  void gradient(const float* x, const float* dy, float rstd, const float* gain, float* dgamma, float* dx) const {
    GradientRow row{.x = x, .dy = dy, .how = {{0, 0, rstd}, gain, nullptr, x}, .dx = {dx}};
    row.c2 = static_cast<float>(routines_[Type::f32].gradient_sums(row, size, {dgamma}, nullptr).second * share_);
    routines_[Type::f32].gradient(row, size);
  }

  int64_t size;
  int64_t height;  // of a block

 private:
  static constexpr int64_t kBlockElements = 1024;

  const Routines& routines_;
  double share_;
  double eps_;
};

}  // namespace impls::cpu
