#include "harness/cases/region.h"

#include <array>
#include <numeric>
#include <set>

#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

std::string field_of(const Case& subject, const std::string& field) {
  const Problem& problem = subject.problem();
  if (field == "rows") return std::to_string(problem.rows());
  if (field == "cols") return std::to_string(problem.cols());
  if (field == "dtype") return std::string(problem.dtype().name);
  if (field == "inputs") return std::string(subject.inputs().family->name);
  return std::string(problem.text(field));
}

}  // namespace

Region::Region(std::string_view conditions, const Operator& op) {
  for (const std::string& text : split(conditions, ',')) {
    conditions_.push_back(at(fmt::format("'{}'", text), [&] { return parse(text, op); }));
  }
}

Region::Condition Region::parse(const std::string& text, const Operator& op) {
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

  const Options fields =
      op.options + Options{Option::integer("rows", 0, 0, 0x1p44), Option::integer("cols", 0, 0, 0x1p44),
                           Option::choice("dtype", op.dtypes), Option::choice("inputs", names_of(families()))};
  const Option& field = require_named(fields, "field", condition.field);
  const bool numeric = field.kind == Option::Kind::integer || field.kind == Option::Kind::number;
  if (!numeric && (by_order || condition.modulus != 0)) reject("{} is not a number", field.name);
  for (std::string& value : condition.values) value = numeric ? spell(parse_number(value)) : field.canonical(value);
  return condition;
}

bool Region::holds(const Condition& condition, std::string actual) {
  if (condition.modulus != 0) actual = spell(std::fmod(parse_number(actual), condition.modulus));
  const std::string& relation = condition.relation;
  if (relation == "==" || relation == "!=") return contains(condition.values, actual) == (relation == "==");
  const double excess = parse_number(actual) - parse_number(condition.values[0]);
  return excess == 0 ? relation.ends_with('=') : (excess > 0) == relation.starts_with('>');
}

bool Region::holds(const Case& subject) const {
  return std::all_of(conditions_.begin(), conditions_.end(),
                     [&](const Condition& one) { return holds(one, field_of(subject, one.field)); });
}

bool Region::admits(std::string_view field, int64_t size) const {
  return size >= (field == "cols" ? 1 : 0) &&
         std::all_of(conditions_.begin(), conditions_.end(), [&](const Condition& one) {
           return one.field != field || holds(one, spell(static_cast<double>(size)));
         });
}

std::optional<int64_t> Region::nearest(std::string_view field, int64_t size) const {
  if (admits(field, size)) return size;
  // A size that meets the conditions lies within a period of the moduli from here, or from a size that they name.
  constexpr int64_t kLongestPeriod = 1 << 16;
  int64_t period = 1;
  std::vector<int64_t> starts = {size};
  for (const Condition& condition : conditions_) {
    if (condition.field != field) continue;
    period = std::min(std::lcm(period, std::clamp<int64_t>(condition.modulus, 1, kLongestPeriod)), kLongestPeriod);
    for (const std::string& value : condition.values)
      starts.push_back(std::llround(std::clamp(parse_number(value), 0.0, 0x1p44)));
  }
  std::set<int64_t> found;
  for (const int64_t start : starts) {
    for (const int64_t step : {1, -1}) {
      int64_t next = start;
      while (std::abs(next - start) <= period && !admits(field, next)) next += step;
      if (admits(field, next)) found.insert(next);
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
