// What a search tries: cases that no suite lists.
#pragma once

#include <random>

#include "harness/cases/case.h"

namespace normcheck {

// About the time that judging it takes, in elements of a plain norm.
double cost_of(const Problem& problem);

// Draws cases of one operator and dtype. It learns from `examples` which options, families and sizes make sense.
class FreshCases {
 public:
  FreshCases(const Cases& examples, uint64_t seed);

  // These throw InputError where the parts that they draw do not go together.
  // With the options of `start`, but for a few, and with other sizes and inputs.
  Case far_from(const Case& start);
  // With one thing changed, and not by much.
  Case near(const Case& start);

  // Whether to go on with a case. Costly ones are mostly passed over, so that each order of size gets a like share of
  // time.
  bool affords(const Problem& problem);
  size_t below(size_t count) { return engine_() % count; }
  bool chance(double share) { return uniform() < share; }

 private:
  double uniform() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }
  double between(double low, double high);
  template <class List>
  const auto& pick(const List& list) {
    return list[below(list.size())];
  }

  int64_t size(size_t dimension);
  Shape sizes();
  InputKind inputs();
  InputKind rescaled(InputKind kind, double reach);
  Settings changed_options(double count);
  std::string value_for(const Option& option, const std::vector<std::string>& seen);
  uint64_t seed() { return engine_() >> 32; }

  const Operator& op_;
  std::mt19937_64 engine_;    // whose numbers the standard fixes, as it does not those of its distributions
  std::vector<Shape> sizes_;  // for each dimension, the larger ones that were seen
  std::vector<InputKind> inputs_;
  std::vector<std::pair<const Option*, std::vector<std::string>>> options_;  // with the values that were seen
};

}  // namespace normcheck
