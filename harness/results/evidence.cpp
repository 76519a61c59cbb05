#include "harness/results/evidence.h"

#include <map>

#include "reference/description/operator.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

using RowsOfOutput = std::vector<const AccuracyRow*>;

// A pole leaves a few elements of any large case without a bound, and all the others were judged.
bool shows_its_size(const AccuracyRow& row) {
  return row.is_evidence() || (row.verdict == Verdict::undecided && row.decided >= kNearlyAll);
}

std::vector<std::pair<std::string_view, int64_t>> sizes_of(const AccuracyRow& row, const Operator* op) {
  const std::vector<std::string> parts = split(row.id, '/');
  const std::vector<std::string> shape = split(parts.size() > 2 ? parts[2] : "", 'x');
  if (op == nullptr || op->takes_any_rank || shape.size() != op->dimensions.size())
    return {{"rows", row.rows}, {"cols", row.cols}};
  std::vector<std::pair<std::string_view, int64_t>> sizes;
  sizes.reserve(shape.size());
  for (const std::string& size : shape)
    sizes.emplace_back(op->dimensions[sizes.size()].name, std::strtoll(size.c_str(), nullptr, 10));
  return sizes;
}

struct Span {
  void add(int64_t size) {
    least = std::min(least, size);
    most = std::max(most, size);
  }

  int64_t least = INT64_MAX;
  int64_t most = 0;
};

// Empty if the decided cases come close enough to both ends of each dimension.
std::string shortfall(const RowsOfOutput& ordinary) {
  constexpr int64_t kClose = 8;  // a factor
  constexpr int64_t kSmall = 64;
  constexpr int64_t kLarge = 1024;  // far beyond it, a sound sum may have no useful bound
  if (std::ranges::none_of(ordinary, [](const AccuracyRow* row) { return shows_its_size(*row); }))
    return "no case with ordinary inputs was decided";
  const Operator* op = find_named(operators(), ordinary.front()->op);
  std::map<std::string_view, std::pair<Span, Span>> spans;  // tried, and decided
  for (const AccuracyRow* row : ordinary) {
    for (const auto& [name, size] : sizes_of(*row, op)) {
      spans[name].first.add(size);
      if (shows_its_size(*row)) spans[name].second.add(size);
    }
  }
  for (const auto& [name, both] : spans) {
    const auto& [tried, decided] = both;
    if (decided.most < std::min(tried.most / kClose, kLarge))
      return fmt::format("ordinary inputs were decided only up to {}={}, and tried up to {}", name, decided.most,
                         tried.most);
    if (decided.least > kSmall && decided.least / kClose > tried.least)
      return fmt::format("ordinary inputs were decided only from {}={} on, and tried from {}", name, decided.least,
                         tried.least);
  }
  return "";
}

}  // namespace

bool is_ordinary(std::string_view id, std::string_view inputs) {
  if (!contains(std::array{"normal", "offset=3", "saved"}, inputs)) return false;
  const std::vector<std::string> parts = split(id, '/');
  return std::ranges::none_of(kHardDy, [&](const char* dy) { return contains(parts, fmt::format("dy={}", dy)); });
}

Doubt doubt_in(std::span<const AccuracyRow> rows) {
  std::map<std::string_view, bool> is_open;
  for (const AccuracyRow& row : rows) is_open[row.id] |= !is_decided(row.verdict);
  return {std::ssize(is_open), std::ranges::count_if(is_open, [](const auto& call) { return call.second; })};
}

std::vector<Gap> gaps_in(std::span<const AccuracyRow* const> rows) {
  std::map<std::string_view, RowsOfOutput> by_output;
  for (const AccuracyRow* row : rows) {
    // The suite says what must be decided. If a drawn case did, a pass would hang on the seed and the time.
    if (row->is_drawn && !row->is_evidence()) continue;
    if (row->verdict != Verdict::unsupported) by_output[row->output].push_back(row);
  }
  std::vector<Gap> gaps;
  for (auto& [output, given] : by_output) {
    const bool has_evidence = std::ranges::any_of(given, &AccuracyRow::is_evidence);
    const AccuracyRow* example = given.front();
    std::erase_if(given, [](const AccuracyRow* row) { return row->rows == 0 || !is_ordinary(row->id, row->inputs); });
    const auto open = std::ranges::find_if_not(given, [](const AccuracyRow* row) { return shows_its_size(*row); });
    if (open != given.end()) example = *open;
    std::string reason = !has_evidence         ? "no case had a finite element and a useful bound throughout"
                         : open != given.end() ? shortfall(given)
                                               : "";
    if (!reason.empty()) gaps.push_back({output, !has_evidence, std::move(reason), example});
  }
  return gaps;
}

}  // namespace normcheck
