#include "reference/operator/problem.h"

#include "reference/operator/operator.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {

Problem::Problem(const Operator& op, std::string_view dtype, Shape shape, const Settings& settings)
    : op_(&op), dtype_(&format(dtype)), shape_(std::move(shape)) {
  if (!contains(op.dtypes, dtype)) reject("{} has no dtype {}; it takes {}", op.name, dtype, join(op.dtypes, ", "));
  for (const auto& setting : settings) {
    const Option& option = require_named(op.options, "option", setting.first);
    const std::string value = at(option.name, [&] { return option.canonical(setting.second); });
    const bool follows_dtype = option.fallback == kSameType && value == dtype;
    if (value != option.fallback && !follows_dtype) settings_[option.name] = value;
  }
  for (const Option& option : op.options) {
    if (option.applies != nullptr && !option.applies(*this)) settings_.erase(option.name);
  }
  flatten();
  if (op.check != nullptr) op.check(*this);
}

void Problem::flatten() {
  constexpr size_t kMostDimensions = 8;
  constexpr double kMostElements = 0x1p44;  // so that no count of bytes overflows
  const size_t dims = has("dims") ? integer("dims") : 1;
  if (shape_.size() > kMostDimensions) reject("a shape has at most {} dimensions", kMostDimensions);
  if (shape_.size() < dims) reject("dims={} is more than the shape has", dims);
  double elements = 1;
  for (size_t i = 0; i < shape_.size(); ++i) {
    elements *= static_cast<double>(std::max<int64_t>(shape_[i], 1));
    if (elements > kMostElements) reject("the shape has more than 2^44 elements");
    (i + dims < shape_.size() ? rows_ : cols_) *= shape_[i];
  }
  if (cols_ == 0) reject("a row needs at least one element");
}

bool Problem::has(std::string_view option) const { return find_named(op_->options, option) != nullptr; }

std::string_view Problem::text(std::string_view option) const {
  const auto setting = settings_.find(option);
  return setting != settings_.end() ? setting->second : require_named(op_->options, "option", option).fallback;
}

double Problem::number(std::string_view option) const { return parse_number(text(option)); }

const Format& Problem::type(std::string_view option) const {
  return !has(option) || text(option) == kSameType ? *dtype_ : format(text(option));
}

}  // namespace normcheck
