// How much a wrong output matters. A verdict cannot say that: one ulp too many fails as a NaN does.
#pragma once

#include <cstdint>
#include <string>

namespace normcheck {

struct Harm {
  // To sort by. A doubling of the error counts 1, and a tenth of the elements lost about 10.
  [[nodiscard]] double weight() const;
  // "3.5 times the error of correct rounding, and 44% of the elements zeroed"
  [[nodiscard]] std::string text() const;

  // "96 of 4096 elements are wrong (2.3%), all in the last 3 columns"; empty if none is.
  [[nodiscard]] std::string extent() const;

  int64_t elements = 0;
  int64_t wrong = 0;
  bool is_estimate = false;  // that count is
  std::string pattern;       // of the wrong ones, if they have any
  // The root mean square of the errors of the finite elements, over that of a correctly rounded answer.
  double error_ratio = 0;
  double good_bits = 0;  // the same over that of the exact values, as a power of 1/2
  // Shares of the elements.
  double zeroed = 0;
  double not_finite = 0;
  double hidden = 0;  // finite, where the answer is not
};

}  // namespace normcheck
