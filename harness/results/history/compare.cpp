#include "harness/results/history/compare.h"

#include <cmath>
#include <map>
#include <memory_resource>
#include <set>
#include <unordered_set>

#include "harness/results/groups.h"
#include "harness/results/history/circumstances.h"
#include "harness/results/history/statistics.h"
#include "harness/run/timing/estimate.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

using Results = std::vector<Pair<AccuracyRow>>;
using Timings = std::vector<Pair<SpeedRow>>;
using Kernel = std::tuple<std::string_view, std::string_view, std::string_view>;  // with its operator and dtype

template <class Row>
const Row& either(const Pair<Row>& pair) {
  return pair.after != nullptr ? *pair.after : *pair.before;
}

Kernel kernel_of(const RowKey& row) { return {row.impl, row.op, row.dtype}; }

Verdict verdict_of(const AccuracyRow* row) { return row != nullptr ? row->verdict : Verdict::unsupported; }

bool has_grown_much(const AccuracyRow& before, const AccuracyRow& after) {
  if (before.scores_like(after)) return after.score > 4 * before.score;
  return before.contract == after.contract && has_other_bits({&before, &after}) &&
         (after.max_abs > 4 * before.max_abs || (std::isinf(after.score) && std::isfinite(before.score)));
}

// Of one result alone. Whether other bits are worse ones is for all cases together.
std::optional<Change> change_in(const Pair<AccuracyRow>& pair) {
  const Verdict before = verdict_of(pair.before);
  const Verdict after = verdict_of(pair.after);
  // The same bits under the same contract have only met a stricter normcheck.
  if (after == Verdict::undecided && before == Verdict::pass && !pair.after->digest.empty() &&
      pair.before->digest == pair.after->digest && pair.before->contract == pair.after->contract)
    return std::nullopt;
  if (!is_decided(after)) return is_decided(before) ? std::optional(Change::no_longer_checked) : std::nullopt;
  if (is_failure(after) && !is_failure(before)) return Change::newly_failing;
  if (!is_decided(before)) return Change::newly_checked;
  if (after == Verdict::pass && before != Verdict::pass) return Change::fixed;
  if (after == Verdict::known && before == Verdict::pass) return Change::newly_failing;
  if (is_failure(after)) {
    const bool has_stopped = before == Verdict::fail && after != Verdict::fail;
    if (has_stopped || has_grown_much(*pair.before, *pair.after)) return Change::failing_worse;
  }
  return has_other_bits(pair) ? std::optional(Change::bits_changed) : std::nullopt;
}

std::string state_of(const AccuracyRow* row) {
  if (row == nullptr) return "not run";
  std::string text(name_of(row->verdict));
  if (!row->cause.empty()) text += fmt::format(" ({})", row->cause);
  return std::isfinite(row->score) ? fmt::format("{} with score {:.3g}", text, row->score) : text;
}

std::string drift_figures(const Results& pairs) {
  std::array<std::vector<double>, 2> scores;
  std::array<double, 2> worst{};
  int64_t up = 0;
  int64_t down = 0;
  const bool by_score = std::ranges::all_of(pairs, [](const auto& one) { return one.before->scores_like(*one.after); });
  for (const Pair<AccuracyRow>& pair : pairs) {
    if (pair.before->verdict != Verdict::pass || pair.after->verdict != Verdict::pass) continue;
    for (const int side : {0, 1}) {
      scores[side].push_back(
          (side == 0 ? pair.before : pair.after)->*(by_score ? &AccuracyRow::score : &AccuracyRow::max_abs));
      worst[side] = std::max(worst[side], scores[side].back());
    }
    up += error_growth(pair) > 0 ? 1 : 0;
    down += error_growth(pair) < 0 ? 1 : 0;
  }
  if (scores[0].empty()) return "it still fails on these";
  return fmt::format(
      "the error rose in {} results and fell in {}; median {} {:.3g}, was {:.3g}; worst {:.3g}, was {:.3g}", up, down,
      by_score ? "score" : "max_abs", median(scores[1]), median(scores[0]), worst[1], worst[0]);
}

class Comparer {
 public:
  Comparer(Comparison& comparison, bool is_strict) : comparison_(comparison), is_strict_(is_strict) {}

  void compare_accuracy(const SavedRun& before, const SavedRun& after) {
    std::map<std::pair<Kernel, Change>, Results> groups;
    std::map<std::pair<Kernel, std::string_view>, Results> drifting;  // by output
    for_each_pair(before.accuracy, after.accuracy, [&](const Pair<AccuracyRow>& pair) {
      const bool both_decide = is_decided(verdict_of(pair.before)) && is_decided(verdict_of(pair.after));
      comparison_.results += both_decide && pair.before->is_evidence() && pair.after->is_evidence() ? 1 : 0;
      if (both_decide && pair.before->contract != pair.after->contract) recontracted.insert(pair.after->impl);
      spans_bounds |= both_decide && pair.before->bounds_version() != pair.after->bounds_version();
      const std::optional<Change> change = change_in(pair);
      if (!change) return;
      const AccuracyRow& row = either(pair);
      const bool passes = change == Change::bits_changed && row.verdict == Verdict::pass;
      (passes ? drifting[{kernel_of(row), row.output}] : groups[{kernel_of(row), *change}]).push_back(pair);
    });
    for (const auto& [key, pairs] : drifting) {
      constexpr std::array kChanges = {Change::more_accurate, Change::bits_changed, Change::less_accurate};
      Results& group = groups[{key.first, kChanges[static_cast<size_t>(error_trend(pairs))]}];
      group.insert(group.end(), pairs.begin(), pairs.end());
    }
    for (auto& [key, pairs] : groups) add_results(key.second, pairs);
  }

  void compare_speed(const SavedRun& before, const SavedRun& after) {
    const auto is_timed = [](const SpeedRow* row) { return row != nullptr && !std::isnan(row->ns.median); };
    Timings both;
    std::map<Kernel, Timings> groups;
    std::map<Kernel, Timings> lost;
    for_each_pair(before.speed, after.speed, [&](const Pair<SpeedRow>& pair) {
      comparison_.new_timings += !is_timed(pair.before) && is_timed(pair.after) ? 1 : 0;
      if (!is_timed(pair.before)) return;
      if (is_timed(pair.after)) both.push_back(pair);
      (is_timed(pair.after) ? groups : lost)[kernel_of(*pair.before)].push_back(pair);
    });
    comparison_.timings = std::ssize(both);
    for (const auto& entry : lost) {
      Finding& finding = add(Change::no_longer_checked, entry.second);
      finding.figures = "not timed, as it was before";
      finding.is_in_both = false;
    }
    const SpeedJudge judge(both);
    for (const auto& entry : groups) {
      const Timings slower = judge.moved(entry.second, Trend::up);
      add_timings(Change::slower, slower, judge);
      if (comparison_.judges_speed) add_undecided(entry.second, !slower.empty(), judge);
      add_timings(Change::faster, judge.moved(entry.second, Trend::down), judge);
    }
  }

  std::set<std::string_view> recontracted;
  bool spans_bounds = false;

 private:
  template <class Row>
  Finding& add(Change change, const std::vector<Pair<Row>>& pairs) {
    const Row& first = either(pairs.front());
    Finding& finding = comparison_.findings.emplace_back(
        Finding{change, std::string(first.impl), std::string(first.op), std::string(first.dtype)});
    finding.is_worse = change < Change::fixed && (change != Change::slower || comparison_.judges_speed);
    std::pmr::monotonic_buffer_resource memory;
    std::pmr::unordered_set<std::string_view> seen(pairs.size(), &memory);
    for (const Pair<Row>& pair : pairs) {
      if (seen.insert(either(pair).id).second) finding.cases.emplace_back(either(pair).id);
    }
    return finding;
  }

  void add_results(Change change, Results& pairs) {
    const bool has_drifted = change == Change::less_accurate || change == Change::more_accurate;
    const double sign = change == Change::less_accurate ? -1 : 1;
    std::vector<std::pair<double, Pair<AccuracyRow>>> ranked;
    std::set<std::string_view> outputs;
    for (const Pair<AccuracyRow>& pair : pairs) {
      const AccuracyRow& row = either(pair);
      const auto size = static_cast<double>(row.rows) * static_cast<double>(row.cols);
      ranked.emplace_back(has_drifted ? sign * error_growth(pair) : size, pair);
      outputs.insert(row.output);
    }
    std::ranges::stable_sort(ranked, {}, [](const auto& entry) { return entry.first; });
    std::ranges::transform(ranked, pairs.begin(), [](const auto& entry) { return entry.second; });
    Finding& finding = add(change, pairs);
    finding.is_in_both = pairs[0].before != nullptr && pairs[0].after != nullptr;
    finding.outputs.assign(outputs.begin(), outputs.end());
    finding.figures = has_drifted || change == Change::bits_changed
                          ? drift_figures(pairs)
                          : state_of(pairs[0].after) + ", was " + state_of(pairs[0].before);
  }

  void add_timings(Change change, Timings pairs, const SpeedJudge& judge) {
    if (pairs.empty()) return;
    std::ranges::stable_sort(pairs, {}, [&](const Pair<SpeedRow>& pair) { return -std::abs(judge.growth(pair)); });
    const auto [before, after] = pairs.front();
    add(change, pairs).figures =
        fmt::format("{:.3g} times the copy ({:.0f} ns, {}), was {:.3g} ({:.0f} ns)", after->vs_copy.median,
                    after->ns.median, after->cold ? "cold" : "warm", before->vs_copy.median, before->ns.median);
  }

  // One cold call is too noisy a thing to ask this of.
  void add_undecided(Timings pairs, bool is_slower, const SpeedJudge& judge) {
    constexpr double kMostHidden = 1.25;
    std::erase_if(pairs, [](const Pair<SpeedRow>& pair) { return pair.after->cold; });
    for (const Pair<SpeedRow>& pair : pairs) comparison_.visible.push_back(judge.least_visible(pair));
    std::erase_if(pairs, [&](const Pair<SpeedRow>& pair) { return judge.most_possible(pair) < kMostHidden; });
    if (is_slower || pairs.empty()) return;
    std::ranges::stable_sort(pairs, {}, [&](const Pair<SpeedRow>& pair) { return -judge.most_possible(pair); });
    for (const Pair<SpeedRow>& pair : pairs) comparison_.hidden.push_back(judge.most_possible(pair));
    const auto [before, after] = pairs.front();
    Finding& finding = add(Change::speed_not_decided, pairs);
    finding.is_worse = is_strict_;
    finding.figures =
        fmt::format("{:.0f} to {:.0f} ns, was {:.0f} to {:.0f}; it may be up to {:.0f}% slower", after->ns.low,
                    after->ns.high, before->ns.low, before->ns.high, 100 * judge.most_possible(pairs.front()) - 100);
  }

  Comparison& comparison_;
  bool is_strict_;
};

// The rows of one back end, under the name `new`.
template <class Row>
std::vector<Row> rows_of(const std::vector<Row>& all, const std::string& backend, Texts& texts) {
  std::vector<Row> rows;
  for (const Row& row : all) {
    if (row.impl.substr(0, row.impl.find('/')) != backend) continue;
    rows.emplace_back(row).impl = texts.share(fmt::format("new{}", row.impl.substr(backend.size())));
  }
  return rows;
}

}  // namespace

std::optional<std::pair<SavedRun, SavedRun>> old_and_new(const SavedRun& run) {
  if (!run.manifest.backends.contains("old") || !run.manifest.backends.contains("new")) return std::nullopt;
  const auto part = [&](const std::string& name) {
    SavedRun one{.path = run.path, .manifest = run.manifest, .texts = run.texts};
    Texts& texts = *one.texts.emplace_back(std::make_shared<Texts>());
    one.accuracy = rows_of(run.accuracy, name, texts);
    one.speed = rows_of(run.speed, name, texts);
    one.manifest.backends = {{"new", run.manifest.backends.at(name)}};
    return one;
  };
  return std::pair(part("old"), part("new"));
}

Comparison compare(const SavedRun& before, const SavedRun& after) {
  if (std::ranges::none_of(groups_of(before), &Group::has_evidence))
    reject("{}: nothing was judged in it, so there is nothing to compare with", before.path.string());
  if (!before.manifest.complete)
    reject("{}: its run was interrupted, so what it lacks could get worse unseen", before.path.string());
  if (before.manifest.shard != after.manifest.shard && before.manifest.is_part())
    reject("{}: it is only shard {}, so what it lacks could get worse unseen", before.path.string(),
           before.manifest.shard);
  Comparison comparison{.notes = differing_circumstances(before, after),
                        .judges_speed = is_same_machine(before, after),
                        .is_whole = after.manifest.complete};
  Comparer comparer(comparison, after.manifest.strict);
  comparer.compare_accuracy(before, after);
  comparer.compare_speed(before, after);
  for (const std::string_view impl : comparer.recontracted)
    comparison.notes.push_back(
        fmt::format("{} has another contract, so its errors are compared, not its scores", impl));
  if (comparer.spans_bounds)
    comparison.notes.emplace_back("the bounds of formulas have another version, so errors are compared, not scores");
  std::ranges::stable_sort(comparison.findings, {}, &Finding::change);
  return comparison;
}

}  // namespace normcheck
