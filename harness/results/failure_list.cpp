#include <set>

#include "harness/results/overview.h"

namespace normcheck {
namespace {

// They are in the order of their cases.
ListedFailure from_rows(const std::vector<const AccuracyRow*>& rows) {
  const auto size_of = [](const AccuracyRow* row) {
    return std::pair(static_cast<double>(row->rows) * static_cast<double>(row->cols), row->id.size());
  };
  const AccuracyRow& smallest = **std::ranges::min_element(rows, {}, size_of);
  std::set<std::string_view> dtypes;
  std::set<std::string_view> outputs;
  int64_t cases = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    dtypes.insert(rows[i]->dtype);
    outputs.insert(rows[i]->output);
    if (i == 0 || rows[i]->id != rows[i - 1]->id) ++cases;
  }
  return {.impl = std::string(smallest.impl),
          .op = std::string(smallest.op),
          .dtypes = {dtypes.begin(), dtypes.end()},
          .outputs = {outputs.begin(), outputs.end()},
          .verdict = std::string(name_of(smallest.verdict)),
          .cause = std::string(smallest.cause),
          .cases = cases,
          .smallest = std::string(smallest.id)};
}

}  // namespace

std::vector<ListedFailure> failures_of(const SavedRun& run) {
  using Kernel = std::pair<std::string_view, std::string_view>;  // and operator
  std::map<Kernel, std::map<std::pair<Verdict, std::string_view>, std::vector<const AccuracyRow*>>> failing;
  for (const AccuracyRow& row : run.accuracy) {
    if (is_failure(row.verdict)) failing[{row.impl, row.op}][{row.verdict, row.cause}].push_back(&row);
  }
  std::vector<ListedFailure> failures;
  std::set<Kernel> explained;
  for (const ListedFailure& failure : run.manifest.failures) {
    if (!failing.contains({failure.impl, failure.op})) continue;
    explained.emplace(failure.impl, failure.op);
    failures.push_back(failure);
  }
  for (const auto& [kernel, causes] : failing) {
    for (const auto& cause : causes) {
      if (!explained.contains(kernel)) failures.push_back(from_rows(cause.second));
    }
  }
  for (ListedFailure& failure : failures) {
    if (failure.replay.empty() && failure.hint.empty())
      failure.replay = run.replay_command(failure.impl, failure.smallest);
  }
  if (run.manifest.has_calls()) return failures;  // in the order in which they came
  // Each kernel's gravest failure comes before any second one, so that a list cut short still names every kernel.
  std::map<std::string, int64_t> seen;
  std::vector<std::pair<int64_t, size_t>> order;
  std::ranges::stable_sort(failures, std::greater(),
                           [](const ListedFailure& one) { return std::pair(one.weight(), one.cases); });
  order.reserve(failures.size());
  for (const ListedFailure& failure : failures) order.emplace_back(seen[failure.impl]++, order.size());
  std::ranges::sort(order);
  std::vector<ListedFailure> ordered;
  ordered.reserve(order.size());
  for (const auto& place : order) ordered.push_back(std::move(failures[place.second]));
  return ordered;
}

}  // namespace normcheck
