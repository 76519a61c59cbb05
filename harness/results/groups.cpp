#include "harness/results/groups.h"

#include <cmath>

#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {

Tally& Tally::operator+=(const Tally& other) {
  for (const Verdict verdict : kShownVerdicts) (*this)[verdict] += other[verdict];
  return *this;
}

int64_t Tally::count(bool (*is)(Verdict)) const {
  int64_t sum = 0;
  for (const Verdict verdict : kShownVerdicts) sum += is(verdict) ? (*this)[verdict] : 0;
  return sum;
}

std::string Tally::text() const {
  std::vector<std::string> parts;
  for (const Verdict verdict : kShownVerdicts) {
    if ((*this)[verdict] > 0) parts.push_back(fmt::format("{} {}", (*this)[verdict], name_of(verdict)));
  }
  return join(parts, ", ");
}

std::vector<Group> groups_of(const SavedRun& run) {
  std::map<std::array<std::string_view, 3>, Group> named;
  const AccuracyRow* last_given = nullptr;
  for (const AccuracyRow& row : run.accuracy) {
    Group& group = named.try_emplace({row.impl, row.op, row.dtype}, Group{row.impl, row.op, row.dtype}).first->second;
    group.rows.push_back(&row);
    if (row.verdict != Verdict::unsupported) {
      if (last_given == nullptr || last_given->id != row.id || last_given->impl != row.impl) ++group.cases;
      last_given = &row;
      group.has_evidence |= row.is_evidence();
    }
    ++group.tally[row.verdict];
    if (row.verdict == Verdict::pass) group.worst_pass = std::fmax(group.worst_pass, row.score);
  }
  std::vector<Group> groups;
  groups.reserve(named.size());
  for (auto& entry : named) {
    if (!run.manifest.has_calls()) entry.second.gaps = gaps_in(entry.second.rows);
    groups.push_back(std::move(entry.second));
  }
  return groups;
}

std::string frequent_causes(const std::vector<const Group*>& groups, Verdict verdict) {
  std::map<std::string_view, int64_t> counts;
  for (const Group* group : groups) {
    for (const AccuracyRow* row : group->rows) {
      if (row->verdict == verdict) ++counts[row->cause.empty() ? "no cause given" : row->cause];
    }
  }
  return most_frequent({counts.begin(), counts.end()});
}

std::string most_frequent(const std::map<std::string, int64_t>& counts) {
  std::vector<std::pair<std::string, int64_t>> most(std::min<size_t>(counts.size(), 4));
  std::partial_sort_copy(counts.begin(), counts.end(), most.begin(), most.end(), [](const auto& a, const auto& b) {
    return a.second != b.second ? a.second > b.second : a.first < b.first;
  });
  std::vector<std::string> parts;
  parts.reserve(most.size() + 1);
  for (const auto& [cause, count] : most) parts.push_back(fmt::format("{} ({})", cause, count));
  if (counts.size() > most.size()) parts.push_back(fmt::format("{} more", counts.size() - most.size()));
  return join(parts, "; ");
}

}  // namespace normcheck
