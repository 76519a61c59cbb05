#include "harness/cases/region.h"

#include <array>
#include <numeric>
#include <set>

#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

using Condition = Region::Condition;

Condition parse_condition(const std::string& text, const Operator& op) {
  const size_t start = std::min(text.find_first_of("=!<>"), text.size());
  const size_t end = std::min(text.find_first_not_of("=!<>", start), text.size());
  const std::vector<std::string> left = split(text.substr(0, start), '%');
  Condition condition{.relation = text.substr(start, end - start), .values = split(text.substr(end), '|')};
  const bool by_equality = condition.relation == "==" || condition.relation == "!=";
  const bool by_order = contains(std::array{"<", "<=", ">", ">="}, condition.relation) && condition.values.size() == 1;
  if (left.empty() || left.size() > 2 || condition.values.empty() || !(by_equality || by_order)) {
    reject("a condition looks like cols<=4096, cols%8==0 or dtype!=f16|bf16");
  }
  condition.field = left[0];
  if (left.size() == 2) condition.modulus = parse_integer(left[1], 1, int64_t{1} << 44);

  Options fields =
      op.options + Options{Option::choice("dtype", op.dtypes), Option::choice("inputs", names_of(families()))};
  for (const std::string& name : names_of(op.dimensions) + std::vector<std::string>{"rows", "cols"}) {
    if (find_named(fields, name) == nullptr) fields.push_back(Option::integer(name, 0, 0, 0x1p44));
  }
  const Option& field = require_named(fields, "field", condition.field);
  const bool numeric = field.kind == Option::Kind::integer || field.kind == Option::Kind::number;
  if (!numeric && (by_order || condition.modulus != 0)) reject("{} is not a number", field.name);
  for (std::string& value : condition.values) value = numeric ? to_text(parse_number(value)) : field.canonical(value);
  return condition;
}

bool is_met(const Condition& condition, std::string actual) {
  if (condition.modulus != 0) actual = to_text(std::fmod(parse_number(actual), condition.modulus));
  const std::string& relation = condition.relation;
  if (relation == "==" || relation == "!=") return contains(condition.values, actual) == (relation == "==");
  const double excess = parse_number(actual) - parse_number(condition.values[0]);
  return excess == 0 ? relation.ends_with('=') : (excess > 0) == relation.starts_with('>');
}

bool is_met(const Condition& condition, const Case& test_case) {
  const Problem& problem = test_case.problem();
  const std::string& field = condition.field;
  if (const std::optional<int64_t> size = problem.size(field)) return is_met(condition, std::to_string(*size));
  if (field == "dtype") return is_met(condition, std::string(problem.dtype().name));
  if (field == "inputs") return is_met(condition, std::string(test_case.inputs().family->name));
  if (problem.text(field) != kSameType) return is_met(condition, std::string(problem.text(field)));
  // A type that follows the dtype goes by both names.
  const bool is_named = contains(condition.values, kSameType) || contains(condition.values, problem.dtype().name);
  return is_named == (condition.relation == "==");
}

bool admits(const Region& region, std::string_view field, int64_t size) {
  return size >= 0 && std::ranges::all_of(region.conditions, [&](const Condition& one) {
           return one.field != field || is_met(one, to_text(static_cast<double>(size)));
         });
}

}  // namespace

Region Region::of_sizes(const Operator& op) {
  Region region;
  for (const Dimension& one : op.dimensions) {
    if (one.least > 0) region.conditions.push_back({one.name, 0, ">=", {std::to_string(one.least)}});
    if (one.most < Contract::kUnlimited) region.conditions.push_back({one.name, 0, "<=", {std::to_string(one.most)}});
    if (one.step > 1) region.conditions.push_back({one.name, one.step, "==", {"0"}});
  }
  return region;
}

Region& Region::add(std::string_view more, const Operator& op) {
  for (const std::string& text : split(more, ','))
    conditions.push_back(at(fmt::format("'{}'", text), [&] { return parse_condition(text, op); }));
  return *this;
}

bool Region::holds(const Case& test_case) const {
  return std::ranges::all_of(conditions, [&](const Condition& one) { return is_met(one, test_case); });
}

std::optional<int64_t> Region::nearest(std::string_view field, int64_t size) const {
  if (admits(*this, field, size)) return size;
  // A size that meets the conditions lies within a period of the moduli from here, or from a size that they name.
  constexpr int64_t kLongestPeriod = 1 << 16;
  int64_t period = 1;
  std::vector<int64_t> starts = {size};
  for (const Condition& condition : conditions) {
    if (condition.field != field) continue;
    period = std::min(std::lcm(period, std::clamp<int64_t>(condition.modulus, 1, kLongestPeriod)), kLongestPeriod);
    for (const std::string& value : condition.values)
      starts.push_back(std::llround(std::clamp(parse_number(value), 0.0, 0x1p44)));
  }
  std::set<int64_t> found;
  for (const int64_t start : starts) {
    for (const int64_t step : {1, -1}) {
      int64_t next = start;
      while (std::abs(next - start) <= period && !admits(*this, field, next)) next += step;
      if (admits(*this, field, next)) found.insert(next);
    }
  }
  if (found.empty()) return std::nullopt;
  return *found.rbegin() < size ? *found.rbegin() : *found.lower_bound(size);
}

std::optional<int64_t> Region::most(std::string_view field) const {
  constexpr int64_t kBeyond = int64_t{1} << 44;
  const std::optional<int64_t> largest = nearest(field, kBeyond);
  return largest < kBeyond ? largest : std::nullopt;
}

}  // namespace normcheck
