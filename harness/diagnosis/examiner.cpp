#include "harness/diagnosis/examiner.h"

#include <bit>

#include "harness/diagnosis/causes/table.h"
#include "harness/diagnosis/probes.h"
#include "harness/diagnosis/shrink.h"
#include "harness/judge/element.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

constexpr int64_t kMostProbed = 1 << 21;  // elements
constexpr size_t kSample = 24;            // cases

bool are_most(const std::vector<uint8_t>& covered) { return 2 * std::ranges::count(covered, 1) > std::ssize(covered); }

// A row of one element is a case of its own for many kernels, and many faults look alike beside a NaN.
Cases telling_among(const Cases& failed, RegionFinder& regions) {
  Cases telling = failed;
  prefer(telling, [](const Case* one) { return one->problem().cols() > 1; });
  prefer(telling, [&](const Case* one) { return regions.has_finite_values(*one); });
  return telling;
}

// Any small error fits a loose cause, so the largest must fit too, and so must that of the most rows.
Cases hardest_among(Results failed) {
  std::erase_if(failed, [](const Result* one) {
    return one->test_case->elements() > kMostProbed || one->test_case->problem().cols() == 1;
  });
  if (failed.empty()) return {};
  const auto finite_score = [](const Result* one) { return std::isfinite(one->score) ? one->score : 0; };
  const auto rows = [](const Result* one) { return one->test_case->problem().rows(); };
  return {std::ranges::max(failed, {}, finite_score)->test_case, std::ranges::max(failed, {}, rows)->test_case};
}

template <class Belongs>
std::pair<Results, Results> parted(const Results& results, Belongs belongs) {
  std::pair<Results, Results> parts;
  for (const Result* result : results) (belongs(result) ? parts.first : parts.second).push_back(result);
  return parts;
}

}  // namespace

Cases cases_of(const Results& results) {
  Cases cases(results.size());
  std::ranges::transform(results, cases.begin(), &Result::test_case);
  return cases;
}

// Each with another seed, and with ordinary inputs. A cause that only happens to give NaN where the kernel does
// is wrong about the second.
std::vector<Case> Examiner::fresh_like(const Cases& probes) const {
  constexpr uint64_t kFreshSeed = 7919;
  std::vector<Case> cases;
  for (const Case* probe : probes) {
    if (kernel_.runs_once || (probe->saved() && kernel_.weights.empty())) continue;
    for (const InputKind& inputs : {probe->inputs(), InputKind()}) {
      Case fresh(probe->problem(), inputs, probe->seed() + kFreshSeed, probe->saved());
      if (kernel_.declared.domain.holds(fresh) && (cases.empty() || cases.back().id() != fresh.id()))
        cases.push_back(std::move(fresh));
    }
  }
  return cases;
}

// At one width, some padding or some lost tail has the errors of any small gain. At a power of two, none has any.
std::optional<Case> Examiner::failing_at_round_width(const Cases& failed) try {
  const Case& model = *failed.front();
  const auto has_its_width = [&](const Case* one) { return one->problem().cols() == model.problem().cols(); };
  Shape sizes = model.problem().sizes();
  if (kernel_.runs_once || model.saved() || sizes.empty() || !std::ranges::all_of(failed, has_its_width))
    return std::nullopt;
  sizes.back() = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(sizes.back())));
  Case round(model.problem().resized(sizes), model.inputs(), model.seed());
  const auto is_wrong = [&](const Result& one) { return one.output == output_ && one.cause == cause::kWrongValue; };
  if (has_its_width(&round) || std::ranges::none_of(prober_.judge(kernel_, round), is_wrong)) return std::nullopt;
  return round;
} catch (const InputError&) {
  return std::nullopt;  // a formula cannot have these sizes together
}

Fault Examiner::examine(const Results& failed) {
  const std::optional<Case> round = failing_at_round_width(cases_of(failed));
  return examine_part(failed, round ? Cases{&*round} : Cases());
}

Fault Examiner::examine_part(Results failed, const Cases& further) {
  const Cases cases = cases_of(failed);
  const Cases telling = telling_among(cases, regions_);
  // It must also fit where the kernel passes on like cases.
  const Cases alike = of_like_size(regions_.find(cases, passed_).passing_inside, cases);
  Cases probes = probes_among(telling, 6) + probes_among(alike, 3);
  const std::vector<Case> fresh = fresh_like(probes_among(telling, 3));
  for (const Case& test_case : fresh) probes.push_back(&test_case);
  for (const Case* test_case : hardest_among(failed)) add_once(probes, test_case);
  return {std::move(failed), prober_.explain(kernel_, output_, probes + further, controls_among(passed_))};
}

// It has a cause of its own, or a region that leaves out most of the other.
bool Examiner::stands_apart(const Fault& one, const Fault& other) {
  return !one.explained.favoured.empty() || !regions_.find(cases_of(one.results), cases_of(other.results)).text.empty();
}

// One fault often gives NaN on some rows, so that alone does not make another.
bool Examiner::belongs_to(const Fault& fault, const Fault& not_finite) {
  if (!not_finite.explained.favoured.empty()) return not_finite.explained.favoured == fault.explained.favoured;
  if (fault.explained.favoured.empty()) return false;
  const Cases sample = probes_among(cases_of(not_finite.results), kSample);
  const std::vector<uint8_t> covered = prober_.covered_by(fault.explained.favoured.front(), kernel_, output_, sample);
  return are_most(covered);
}

std::vector<Fault> Examiner::split(const Fault& whole) {
  auto [finite, others] = parted(whole.results, [](const Result* one) { return one->cause == cause::kWrongValue; });
  if (finite.empty() || others.empty()) return split_by_cause(whole);
  const Fault first = examine_part(std::move(finite));
  const Fault second = examine_part(std::move(others));
  std::vector<Fault> faults = first.explained.favoured.empty() ? split_by_cause(first) : std::vector{first};
  auto owner = std::ranges::find_if(faults, [&](const Fault& one) { return belongs_to(one, second); });
  if (owner == faults.end() && stands_apart(second, first)) return faults + std::vector{second};
  if (owner == faults.end()) owner = faults.begin();
  owner->results = owner->results + second.results;
  std::ranges::sort(owner->results, is_smaller, &Result::test_case);
  return faults;
}

// An exact cause of one failure may account for a part of them.
std::vector<Fault> Examiner::split_by_cause(const Fault& whole) {
  constexpr size_t kFewest = 3;
  Results probed = whole.results;
  std::erase_if(probed, [](const Result* one) { return one->test_case->elements() > kMostProbed; });
  if (probed.size() < 2 * kFewest) return {whole};
  const Causes& table = causes_for(find_operator(kernel_.op));
  std::vector<std::string> tried;
  for (const Case* seed : probes_among(telling_among(cases_of(probed), regions_), 4)) {
    const std::vector<std::string> names =
        examine_part({*std::ranges::find(probed, seed, &Result::test_case)}).explained.favoured;
    if (names.empty() || find_named(table, names.front())->loose || contains(tried, names.front())) continue;
    // It may fit only by chance, as where the answer is zero. A sample tells that for a small part of the cost.
    const Cases sample = probes_among(cases_of(probed), kSample);
    const size_t in_sample =
        std::ranges::count(prober_.covered_by(tried.emplace_back(names.front()), kernel_, output_, sample), 1);
    if (8 * in_sample < sample.size()) continue;
    const std::vector<uint8_t> covered = prober_.covered_by(names.front(), kernel_, output_, cases_of(probed));
    const bool covers_most = are_most(covered);
    auto [explained, rest] = parted(whole.results, [&](const Result* one) {
      const auto place = std::ranges::find(probed, one);
      return place == probed.end() ? covers_most : covered[place - probed.begin()] != 0;
    });
    if (explained.size() < kFewest || rest.size() < kFewest) continue;
    const Fault first = examine_part(std::move(explained));
    const Fault second = examine_part(std::move(rest));
    if (contains(first.explained.favoured, names.front()) && !contains(second.explained.favoured, names.front()) &&
        stands_apart(second, first))
      return {first, second};
  }
  return {whole};
}

}  // namespace normcheck
