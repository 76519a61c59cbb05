#pragma once

#include "harness/judge/judge.h"
#include "reference/description/operator.h"

namespace normcheck {

// A kernel's tensors after a call, and the one output that is to be explained.
struct CallTensors {
  // Empty if there is no such tensor.
  [[nodiscard]] std::vector<double> stored(std::string_view tensor, int64_t row = 0) const;
  // gamma as it multiplies xhat, and beta as it is added.
  [[nodiscard]] std::vector<double> gain() const;
  [[nodiscard]] std::vector<double> beta() const;
  // The value of one step of the tensor's codes; 1 if it has none.
  [[nodiscard]] double scale(const Stored& tensor, int64_t row, int64_t col) const;
  [[nodiscard]] double scale(int64_t row, int64_t col) const { return scale(output, row, col); }

  const Problem& problem;
  const std::vector<Stored>& tensors;
  const Stored& output;
};

}  // namespace normcheck
