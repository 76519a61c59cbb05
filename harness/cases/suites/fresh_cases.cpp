#include "harness/cases/suites/fresh_cases.h"

#include <set>

#include "support/input_error.h"

namespace normcheck {
namespace {

constexpr double kMostCost = 0x1.2p26;
constexpr double kCheapCost = 0x1p17;

double in_three_digits(double value) { return parse_number(fmt::format("{:.3g}", value)); }

}  // namespace

double cost_of(const Problem& problem) { return problem.op().work(problem) / 4; }

FreshCases::FreshCases(const Cases& examples, uint64_t seed)
    : op_(examples.front()->problem().op()), engine_(seed), sizes_(op_.dimensions.size()) {
  std::set<std::string> kinds;
  for (const Case* example : examples) {
    const Shape sizes = example->problem().sizes();
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (sizes[i] > 130 || sizes[i] % 32 == 0) add_once(sizes_[i], sizes[i]);
    }
    if (kinds.insert(example->inputs().text()).second) inputs_.push_back(example->inputs());
  }
  for (const Option& option : op_.options) {
    std::vector<std::string> seen = {option.fallback};
    for (const Case* example : examples) add_once(seen, example->problem().text(option.name));
    // A domain that every example has is the only one on which the formula is defined.
    const auto sets_it = [&](const Case* example) { return example->problem().sets(option.name); };
    if (!option.told_to_kernels && seen.size() == 2 && std::ranges::all_of(examples, sets_it)) continue;
    if (seen.size() > 1 && option.name != kRowDims) options_.emplace_back(&option, std::move(seen));
  }
}

double FreshCases::between(double low, double high) { return low * std::pow(high / low, uniform()); }

// Any size; or one of models; or a round one, as tiles and batches have, or one beside that.
int64_t FreshCases::size(size_t dimension) {
  const bool is_pair = sizes_.size() <= 2;
  const auto any = static_cast<int64_t>(between(1, !is_pair ? 0x1p13 : dimension == 0 ? 0x1p17 : 0x1.2p18));
  if (chance(0.3)) return any;
  if (chance(dimension == 0 ? 0.15 : 0.6) && !sizes_[dimension].empty())
    return std::max<int64_t>(pick(sizes_[dimension]), 1);
  const int64_t step = std::max<int64_t>(
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(any))) >> pick(std::array{0, 0, 1, 3}), 1);
  return std::max<int64_t>(any / step * step + pick(std::array{0, 0, 0, 0, 1, -1}), 1);
}

Shape FreshCases::sizes() {
  while (true) {
    Shape shape;
    double elements = 1;
    for (size_t i = 0; i < sizes_.size(); ++i) elements *= static_cast<double>(shape.emplace_back(size(i)));
    if (elements <= kMostCost) return shape;
  }
}

InputKind FreshCases::rescaled(InputKind kind, double reach) {
  if (!kind.family->level || kind.family->gives_codes) return kind;
  const double most = kind.family->most_level;
  const double sign = most > 1 && chance(0.2) ? -1 : 1;
  kind.level = in_three_digits(std::clamp(sign * kind.level * between(1 / reach, reach), -most, most));
  return kind;
}

// Models' rows are mostly bell-shaped, at any scale.
InputKind FreshCases::inputs() {
  if (chance(0.15)) return {};
  if (chance(0.2)) return rescaled(InputKind::parse("spread=1"), 1e4);
  return rescaled(pick(inputs_), pick(std::array{1.0, 4.0, 100.0}));
}

// A number lies among those that were seen, or a little beyond them.
std::string FreshCases::value_for(const Option& option, const std::vector<std::string>& seen) {
  const std::string& value = pick(seen);
  if (!option.values().empty() || chance(0.6)) return value;
  const double one = parse_number(value);
  const double other = parse_number(pick(seen));
  const double number = (one * other > 0 ? between(one, other) : one) * between(0.5, 2);
  return to_text(std::clamp(option.kind == Option::Kind::integer ? std::round(number) : in_three_digits(number),
                            option.least, option.most));
}

// About so many of them.
Settings FreshCases::changed_options(double count) {
  Settings changes;
  for (const auto& [option, seen] : options_) {
    if (chance(std::min(count / static_cast<double>(options_.size()), 0.6)))
      changes[option->name] = value_for(*option, seen);
  }
  return changes;
}

Case FreshCases::far_from(const Case& start) {
  const Shape shape = sizes();
  const Settings changes = changed_options(pick(std::array{0.0, 2.0, 4.0}));
  const InputKind kind = inputs();
  return {start.problem().resized(shape, changes), kind, seed(), start.saved()};
}

Case FreshCases::near(const Case& start) {
  Shape shape = start.problem().sizes();
  InputKind kind = start.inputs();
  Settings changes;
  const size_t what = below(4);
  if (int64_t& size = shape[below(shape.size())]; what == 0)
    size = std::llround(static_cast<double>(size) * between(0.25, 4)) + 1;
  if (what == 1) kind = rescaled(kind, 4);
  if (what == 2) changes = changed_options(1);
  return {start.problem().resized(shape, changes), kind, seed(), start.saved()};
}

bool FreshCases::affords(const Problem& problem) {
  constexpr double kThinning = 0.7;
  const double luck = uniform();
  const auto is_within = [&](double cost) {
    return cost <= kMostCost && luck < std::pow(kCheapCost / cost, kThinning);
  };
  // The first is a lower bound that is quick to tell.
  return is_within(static_cast<double>(problem.rows() * problem.cols())) && is_within(cost_of(problem));
}

}  // namespace normcheck
