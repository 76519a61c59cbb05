#pragma once

#include <utility>

#include "cpu/rows/fused.h"

namespace impls::cpu {

// RMSNorm over runs of `size` elements within a row: groups, or heads.
class RmsRuns {
 public:
  RmsRuns(const Routines& routines, int64_t size, double eps)
      : size(size), routines_(routines), share_(1 / static_cast<double>(size)), eps_(eps) {}

  [[nodiscard]] float rstd_of(double squares) const {
    return static_cast<float>(1 / std::sqrt(squares * share_ + eps_));
  }
  [[nodiscard]] float rstd_of(const void* x, Type type) const {
    return rstd_of(routines_.fused[type].squares(x, size));
  }

  // Calls use(row, col, rstd) for each run in these rows of x. The next run's root is under way meanwhile.
  template <class Use>
  void for_each(const View& x, int64_t begin, int64_t end, Use use) const {
    float rstd = begin < end ? rstd_of(x.row(begin), x.type) : 0;
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t col = 0; col < x.cols; col += size) {
        const float next = col + size < x.cols ? rstd_of(x.at(row, col + size), x.type)
                           : row + 1 < end     ? rstd_of(x.row(row + 1), x.type)
                                               : 0;
        use(row, col, std::exchange(rstd, next));
      }
    }
  }

  // Adds to dgamma, and writes dx, which may be dy.
  void gradient(const float* x, const float* dy, float rstd, const float* gain, float* dgamma, float* dx) const {
    GradientRow row{.x = x, .dy = dy, .how = {{0, 0, rstd}, gain, nullptr, x}, .dx = {dx}};
    row.c2 = static_cast<float>(routines_[Type::f32].gradient_sums(row, size, {dgamma}, nullptr).second * share_);
    routines_[Type::f32].gradient(row, size);
  }

  int64_t size;

 private:
  const Routines& routines_;
  double share_;
  double eps_;
};

}  // namespace impls::cpu
