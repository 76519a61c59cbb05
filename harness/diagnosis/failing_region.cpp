#include "harness/diagnosis/failing_region.h"

#include <ranges>
#include <set>

#include "harness/cases/generator.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {

struct RegionFinder::Condition {
  std::string text;
  std::function<bool(const Case&)> holds;
};

const RegionFinder::Values& RegionFinder::values_of(const Case& test_case) {
  const auto [place, is_new] = values_.try_emplace(test_case.id(), Values{0, 0});
  if (!is_new || test_case.problem().rows() == 0) return place->second;
  const Tensors tensors = test_case.tensors();
  const auto is_main = [](const Tensor& tensor) { return tensor.is_main && !tensor.is_output; };
  Generator generator(test_case);
  const std::string& name = std::find_if(tensors.begin(), tensors.end(), is_main)->name;
  Values& values = place->second;
  constexpr int64_t kSampled = 1 << 20;  // elements
  for (int64_t row = 0; row < test_case.problem().rows() && row * test_case.problem().cols() < kSampled; ++row) {
    double count = 0, sum = 0, squares = 0;
    for (const double value : generator.read(name, row)) {
      values.largest = std::max(values.largest, std::isnan(value) ? kInfinity : std::abs(value));
      if (!std::isfinite(value)) continue;
      std::tie(count, sum, squares) = std::tuple(count + 1, sum + value, squares + value * value);
    }
    if (sum != 0)
      values.offset = std::max(values.offset, std::abs(sum) / std::sqrt(std::max(count * squares - sum * sum, 0.0)));
  }
  return values;
}

std::vector<RegionFinder::Condition> RegionFinder::common_to(const Cases& failed) {
  using Measure = std::function<double(const Case&)>;
  std::vector<Condition> conditions;
  const auto range_of = [&](const Measure& measure) {
    std::set<double> all;
    for (const Case* test_case : failed) all.insert(measure(*test_case));
    return std::pair(*all.begin(), *all.rbegin());
  };
  const Problem& first = failed.front()->problem();
  for (const Option& option : first.op().options) {
    if (!first.sets(option.name)) continue;
    const std::string value(first.text(option.name));
    conditions.push_back({option.name + "=" + value,
                          [&option, value](const Case& one) { return one.problem().text(option.name) == value; }});
    conditions.push_back({fmt::format("{} other than {}", option.name, option.fallback),
                          [&option](const Case& one) { return one.problem().sets(option.name); }});
  }
  for (const Dimension& dimension : first.op().dimensions | std::views::reverse) {
    const std::string name = dimension.name == "cols" ? "width" : dimension.name;
    const auto measure = [&dimension](const Case& one) { return one.problem().size(dimension.name).value(); };
    const auto [least, most] = range_of(measure);
    // Kernels take rows one at a time, and the other dimensions in vectors and tiles.
    if (&dimension != first.op().dimensions.data()) {
      for (int64_t step = 2; step <= 4096; step *= 2)
        conditions.push_back({fmt::format("{} not a multiple of {}", name, step),
                              [=](const Case& one) { return measure(one) % step != 0; }});
      for (int64_t step = 16; step <= static_cast<int64_t>(most - least); step *= 2) {
        const int64_t rest = measure(*failed.front()) % step;
        conditions.push_back({fmt::format("{} {} more than a multiple of {}", name, rest, step),
                              [=](const Case& one) { return rest != 0 && measure(one) % step == rest; }});
      }
      conditions.push_back({name + " not a power of two", [=](const Case& one) {
                              return !std::has_single_bit(static_cast<uint64_t>(measure(one)));
                            }});
    }
    if (least > 1)
      conditions.push_back({fmt::format("{} at least {}", name, to_text(least)),
                            [least = least, measure](const Case& one) { return measure(one) >= least; }});
    conditions.push_back({fmt::format("{} at most {}", name, to_text(most)),
                          [most = most, measure](const Case& one) { return measure(one) <= most; }});
    conditions.push_back({fmt::format("{} exactly {}", name, to_text(most)),
                          [most = most, measure](const Case& one) { return measure(one) == most; }});
  }
  const Measure largest = [this](const Case& one) { return values_of(one).largest; };
  const Measure offset = [this](const Case& one) { return values_of(one).offset; };
  const double above = binade(range_of(largest).first);
  const double below = 2 * binade(range_of(largest).second);
  const double far = std::min(binade(range_of(offset).first), 0x1p20);
  const bool one_dtype = std::all_of(failed.begin(), failed.end(),
                                     [&](const Case* one) { return &one->problem().dtype() == &first.dtype(); });
  const std::string values = one_dtype ? fmt::format("{} values", first.dtype().name) : "values";
  // What ordinary rows meet too would say little.
  if (above >= 8 && std::isfinite(above))
    conditions.push_back(
        {fmt::format("{} above {:g}", values, above), [=](const Case& one) { return largest(one) >= above; }});
  if (below <= 0.5)
    conditions.push_back(
        {fmt::format("{} below {:g}", values, below), [=](const Case& one) { return largest(one) <= below; }});
  if (far >= 2)
    conditions.push_back({fmt::format("|mean| above {:g} standard deviations", far),
                          [=](const Case& one) { return offset(one) >= far; }});
  const std::string_view family = failed.front()->inputs().family->name;
  conditions.push_back(
      {fmt::format("the inputs {}", family), [=](const Case& one) { return one.inputs().family->name == family; }});
  std::erase_if(conditions, [&](const Condition& condition) {
    return !std::all_of(failed.begin(), failed.end(), [&](const Case* one) { return condition.holds(*one); });
  });
  return conditions;
}

FailingRegion RegionFinder::find(const Cases& failed, Cases passed) {
  constexpr size_t kMostConditions = 2;
  constexpr double kChance = 1e-3;
  const std::vector<Condition> conditions = passed.empty() ? std::vector<Condition>() : common_to(failed);
  std::vector<std::string> texts;
  while (texts.size() < kMostConditions) {
    const Condition* best = nullptr;
    size_t fewest = passed.size();
    for (const Condition& condition : conditions) {
      const size_t inside =
          std::count_if(passed.begin(), passed.end(), [&](const Case* one) { return condition.holds(*one); });
      if (inside < fewest) std::tie(best, fewest) = std::pair(&condition, inside);
    }
    const double share =
        static_cast<double>(failed.size() + fewest) / static_cast<double>(failed.size() + passed.size());
    if (best == nullptr || std::pow(share, failed.size() - 1) > kChance || 3 * fewest > 2 * passed.size()) break;
    texts.push_back(best->text);
    std::erase_if(passed, [&](const Case* one) { return !best->holds(*one); });
  }
  return {join(texts, ", and "), std::move(passed)};
}

}  // namespace normcheck
