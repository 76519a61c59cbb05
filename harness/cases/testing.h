// For tests: cases drawn at random from all operators, dtypes, options and input families.
#pragma once

#include <rapidcheck.h>

#include "harness/cases/case.h"
#include "reference/language/formula.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {

template <class T>
T one_of(const std::vector<T>& values) {
  return *rc::gen::elementOf(values);
}

inline std::string any_value(const Option& option) {
  if (option.kind == Option::Kind::flag) return one_of<std::string>({"true", "false"});
  if (!option.choices.empty()) return one_of(option.choices);
  const std::vector<double> numbers = {1e-6, 0.001, 0.03, 0.3, 1, 2.5};
  const double value = option.kind == Option::Kind::integer ? one_of<double>({0, 1, 2, 3, 17}) : one_of(numbers);
  return to_text(std::clamp(value, option.least, option.most));
}

inline Case any_case(const Operator& op, std::string_view left_out) {
  while (true) {
    Settings settings;
    for (const Option& option : op.options) {
      // Our kernels take no other strides, and have the default rule for scales.
      if (option.feature == kAnyStrides || option.feature == "scale_rule" || option.name == left_out) continue;
      if (one_of<int>({0, 1, 2}) == 0) settings[option.name] = any_value(option);
    }
    const auto cols = one_of<int64_t>({1, 2, 3, 4, 7, 8, 31, 32, 33, 64, 100, 255, 1003});
    InputKind inputs = InputKind::parse(one_of(names_of(families())));
    if (inputs.family->level && !inputs.family->gives_codes) inputs.level *= one_of<double>({1, 1, -1, 0.1, 10});
    try {
      Shape sizes;
      for (size_t i = 0; i < op.dimensions.size(); ++i) sizes.push_back(one_of<int64_t>({1, 2, 3, 8}));
      // With more dimensions, any one but the first is the long one.
      sizes[sizes.size() == 2 ? 1 : one_of<size_t>({1, 2})] = sizes.size() == 2 ? cols : std::min<int64_t>(cols, 65);
      const std::string dtype = one_of(op.dtypes);
      const Problem problem = !op.lines->quotes_lines ? Problem(op, dtype, sizes, settings)
                                                      : Problem::example(op, dtype, settings).resized(sizes);
      return {problem, inputs, *rc::gen::resize(100, rc::gen::inRange<uint64_t>(0, 1000000))};
    } catch (const InputError&) {
      continue;  // options that do not go together
    }
  }
}

// Checks `property` on random cases of each operator in turn. The option `left_out` keeps its default.
template <class Property>
bool holds_for_any_case(Property property, std::string_view left_out = "") {
  return rc::check([&] {
    for (const Operator& op : operators()) {
      if (op.lines->quotes_lines && one_of<int>({0, 1, 2, 3}) != 0) continue;  // it has fewer options
      const Case test_case = any_case(op, left_out);
      RC_LOG() << test_case.id() << "\n";
      property(test_case);
    }
  });
}

}  // namespace normcheck
