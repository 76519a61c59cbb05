#pragma once

#include "reference/operators/codes/bounded.h"
#include "reference/operators/codes/scale_rule.h"

namespace normcheck {

// Carries the bounds of rows of values over to the amax and the scales that are taken from them.
class Quantizer {
 public:
  Quantizer(const Problem& problem, Inputs& inputs);

  // Gives the scales of this row, if it has its own.
  void add(Bounded y, int64_t row, const Sink& sink);
  // Gives the outputs that span rows.
  void finish(const Sink& sink);

 private:
  struct Range {
    double low = 0;
    double high = 0;
  };

  // The exact amax, and the range of those that a sound kernel can see. NaNs never reach it.
  struct Amax {
    void include(const Amax& other);
    [[nodiscard]] BoundedScalar bounded() const;
    // For a function that only rises, or only falls.
    template <class Function>
    [[nodiscard]] Amax through(Function function) const;

    double value = 0;
    Range allowed;  // by the allowances alone
    Range sound;    // with the errors too
    BoundStatus status = BoundStatus::decided;
  };

  static Amax amax_of(const Bounded& y, Eigen::Index start, Eigen::Index count);
  [[nodiscard]] BoundedScalar scale(const Amax& amax) const;
  [[nodiscard]] BoundedScalar rounded_scale(const Amax& amax) const;
  [[nodiscard]] BoundedScalar scale_code(const Amax& amax) const;
  void give_scales(const Sink& sink);
  void step_history(const Sink& sink);

  ScaleRule rule_;
  Inputs& inputs_;
  Amax amax_;
  std::vector<Amax> groups_;  // those of one row, or all blocks
};

}  // namespace normcheck
