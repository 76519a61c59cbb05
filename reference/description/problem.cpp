#include "reference/description/problem.h"

#include <numeric>

#include "reference/description/operator.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {

Dimension Dimension::under(const Options& options, const Settings& settings) const {
  if (divisor.empty()) return *this;
  const Option& option = require_named(options, "option", divisor);
  const std::string value = at(divisor, [&] { return option.canonical(option.value_in(settings)); });
  return {name, least, std::lcm(step, parse_integer(value, 1, 1 << 20)), most};
}

Problem::Problem(const Operator& op, std::string_view dtype, Shape shape, const Settings& settings)
    : op_(&op), dtype_(&format(dtype)), shape_(std::move(shape)) {
  if (!contains(op.dtypes, dtype)) reject("{} has no dtype {}; it takes {}", op.name, dtype, join(op.dtypes, ", "));
  for (const auto& setting : settings) {
    const Option& option = require_named(op.options, "option", setting.first);
    const std::string value = at(option.name, [&] { return option.canonical(setting.second); });
    const bool follows_dtype = option.fallback == kSameType && value == dtype;
    if (value != option.fallback && !follows_dtype) settings_[option.name] = value;
  }
  flatten();  // first, since whether an option applies may depend on the tensors
  for (const Option& option : op.options) {
    if (option.applies != nullptr && sets(option.name) && !option.applies(*this)) settings_.erase(option.name);
  }
  for (const Dimension& one : op.dimensions) {
    if (!one.divisor.empty() && size(one.name).value() % integer(one.divisor) != 0)
      reject("{} is {}, but must be a multiple of {}={}", one.name, size(one.name).value(), one.divisor,
             text(one.divisor));
  }
  if (op.check != nullptr) op.check(*this);
}

Problem Problem::example(const Operator& op, std::string_view dtype, const Settings& settings) {
  Shape sizes;
  for (const Dimension& dimension : op.dimensions) sizes.push_back(dimension.under(op.options, settings).next_from(1));
  return {op, dtype, op.fitted ? op.fitted(sizes) : sizes, settings};
}

Problem Problem::with(Settings changes) const {
  changes.insert(settings_.begin(), settings_.end());
  return {*op_, dtype_->name, shape_, changes};
}

Problem Problem::resized(Shape sizes, Settings changes) const {
  changes.insert(settings_.begin(), settings_.end());
  if (op_->takes_any_rank) changes.erase(std::string(kRowDims));
  for (size_t i = 0; i < sizes.size(); ++i)
    sizes[i] = op_->dimensions[i].under(op_->options, changes).next_from(sizes[i]);
  return {*op_, dtype_->name, op_->fitted ? op_->fitted(sizes) : sizes, changes};
}

Problem Problem::with_batch(int64_t size) const {
  const auto rest = shape_.begin() + static_cast<ptrdiff_t>(op_->takes_any_rank ? row_rank_ : 1);
  return {*op_, dtype_->name, Shape{size} + Shape(rest, shape_.end()), settings_};
}

Shape Problem::sizes() const { return op_->takes_any_rank ? Shape{rows_, cols_} : shape_; }

std::optional<int64_t> Problem::size(std::string_view dimension) const {
  const Dimension* own = op_->takes_any_rank ? nullptr : find_named(op_->dimensions, dimension);
  if (own != nullptr) return shape_[own - op_->dimensions.data()];
  if (dimension == "rows") return rows_;
  return dimension == "cols" ? std::optional(cols_) : std::nullopt;
}

void Problem::check_dimensions() const {
  const std::vector<Dimension>& dimensions = op_->dimensions;
  if (shape_.size() != dimensions.size()) reject("the shape of {} is {}", op_->name, join(names_of(dimensions), " x "));
  for (size_t i = 0; i < shape_.size(); ++i) {
    if (dimensions[i].next_from(shape_[i]) == shape_[i]) continue;
    if (shape_[i] > dimensions[i].most)
      reject("{} is {}, but must be at most {}", dimensions[i].name, shape_[i], dimensions[i].most);
    reject("{} is {}, but must be at least {} and a multiple of {}", dimensions[i].name, shape_[i], dimensions[i].least,
           dimensions[i].step);
  }
}

void Problem::flatten() {
  constexpr size_t kMostDimensions = 8;
  constexpr double kMostElements = 0x1p44;  // so that no count of bytes overflows
  if (!op_->takes_any_rank) check_dimensions();
  const size_t dims = !op_->takes_any_rank ? shape_.size() - op_->row_dimensions
                      : has(kRowDims)      ? integer(kRowDims)
                                           : 1;
  if (shape_.size() > kMostDimensions) reject("a shape has at most {} dimensions", kMostDimensions);
  if (shape_.size() < dims) reject("dims={} is more than the shape has", dims);
  row_rank_ = shape_.size() - dims;
  double elements = 1;
  for (size_t i = 0; i < shape_.size(); ++i) {
    elements *= static_cast<double>(std::max<int64_t>(shape_[i], 1));
    if (elements > kMostElements) reject("the shape has more than 2^44 elements");
    (i < row_rank_ ? rows_ : cols_) *= shape_[i];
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
