#include "harness/publish/failure_list.h"

#include <map>
#include <set>

#include "harness/explanations/story.h"
#include "harness/publish/manifest.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

std::vector<std::string> diagnosis_of(const Json& entry) {
  std::vector<std::string> lines;
  const auto add = [&](const char* label, std::string_view text) {
    if (!text.empty()) lines.push_back(fmt::format("{}: {}", label, text));
  };
  const std::string likely = text_of(entry, "likely_cause");
  const auto& all = explanations();
  const auto* explanation = find_named(all, likely);
  add("only with", text_of(entry, "region"));
  add("likely cause", explanation != nullptr ? std::string_view(explanation->text) : likely);
  add("if that is meant, declare", text_of(entry, "advice"));
  return lines;
}

ListedFailure from_manifest(const SavedRun& run, const Json& entry) {
  const Json& cases = field_of(entry, "cases");
  ListedFailure failure{.impl = text_of(entry, "impl"),
                        .op = text_of(entry, "op"),
                        .verdict = text_of(entry, "verdict"),
                        .cause = text_of(entry, "cause"),
                        .dtypes = texts_of(entry, "dtypes"),
                        .outputs = texts_of(entry, "outputs"),
                        .cases = cases.is_number_integer() ? cases.get<int64_t>() : 1,
                        .diagnosis = diagnosis_of(entry),
                        .replay = text_of(entry, "replay")};
  if (!failure.replay.starts_with("normcheck "))
    failure.replay = replay_command(run, failure.impl, text_of(entry, "smallest"));
  return failure;
}

// They are in the order of their cases.
ListedFailure from_rows(const SavedRun& run, const std::vector<const AccuracyRow*>& rows) {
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
          .verdict = std::string(name_of(smallest.verdict)),
          .cause = std::string(smallest.cause),
          .dtypes = {dtypes.begin(), dtypes.end()},
          .outputs = {outputs.begin(), outputs.end()},
          .cases = cases,
          .replay = replay_command(run, smallest.impl, smallest.id)};
}

}  // namespace

std::string ListedFailure::subject() const {
  return fmt::format("{} {}: {}", op, join(dtypes, ", "), join(outputs, ", "));
}

std::string ListedFailure::extent() const {
  return fmt::format("{}, in {}", cause.empty() ? verdict : cause, counted(cases, "case"));
}

std::vector<ListedFailure> failures_of(const SavedRun& run) {
  using Kernel = std::pair<std::string_view, std::string_view>;  // and operator
  std::map<Kernel, std::map<std::pair<Verdict, std::string_view>, std::vector<const AccuracyRow*>>> failing;
  for (const AccuracyRow& row : run.accuracy) {
    if (is_failure(row.verdict)) failing[{row.impl, row.op}][{row.verdict, row.cause}].push_back(&row);
  }
  std::map<std::pair<std::string, std::string>, std::vector<const Json*>> explained;
  for (const Json& entry : field_of(run.manifest, "failures"))
    explained[{text_of(entry, "impl"), text_of(entry, "op")}].push_back(&entry);

  std::vector<ListedFailure> failures;
  for (const auto& [kernel, causes] : failing) {
    if (const auto found = explained.find(std::pair<std::string, std::string>(kernel)); found != explained.end()) {
      for (const Json* entry : found->second) failures.push_back(from_manifest(run, *entry));
    } else {
      for (const auto& cause : causes) failures.push_back(from_rows(run, cause.second));
    }
  }
  // Each kernel's widest failure comes before any second one, so that a list cut short still names every kernel.
  std::map<std::string, int64_t> seen;
  std::vector<std::pair<int64_t, size_t>> order;
  std::ranges::stable_sort(failures, std::greater(), &ListedFailure::cases);
  order.reserve(failures.size());
  for (const ListedFailure& failure : failures) order.emplace_back(seen[failure.impl]++, order.size());
  std::ranges::sort(order);
  std::vector<ListedFailure> ordered;
  ordered.reserve(order.size());
  for (const auto& place : order) ordered.push_back(std::move(failures[place.second]));
  return ordered;
}

}  // namespace normcheck
