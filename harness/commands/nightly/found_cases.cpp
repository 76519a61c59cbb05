#include "harness/commands/nightly/found_cases.h"

#include <set>

#include "harness/cases/case.h"
#include "support/files/text_file.h"
#include "support/files/toml.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

// The worst verdict of each case that was run, by its id without a formula's hash.
std::map<std::string, Verdict> worst_verdicts(const SavedRun& search) {
  std::map<std::string, Verdict> worst;
  for (const AccuracyRow& row : search.accuracy) {
    if (row.verdict == Verdict::unsupported || search.only_finds_in(row.impl)) continue;
    Verdict& verdict = worst[id_without_hash(std::string(row.id))];
    verdict = std::max(verdict, row.verdict);
  }
  return worst;
}

// A fault may show in hundreds of cases, and two faults may look like one. So the smallest case of each way to fail is
// kept, and one for each further width while there is room.
void add_failing(const SavedRun& search, std::vector<std::string>& ids) {
  constexpr int64_t kRoom = 100;  // for each operator
  std::vector<const AccuracyRow*> failing;
  for (const AccuracyRow& row : search.accuracy) {
    if (is_failure(row.verdict) && !search.only_finds_in(row.impl)) failing.push_back(&row);
  }
  std::ranges::stable_sort(
      failing, {}, [&](const AccuracyRow* row) { return std::pair(!contains(ids, row->id), row->rows * row->cols); });
  std::set<std::tuple<std::string_view, std::string_view, std::string_view, std::string_view, Verdict>> ways;
  std::set<std::pair<std::string_view, int64_t>> widths;
  for (const AccuracyRow* row : failing) {
    const auto is_of_op = [&](const std::string& id) { return id.starts_with(fmt::format("{}/", row->op)); };
    const bool is_new_way = ways.emplace(row->impl, row->op, row->dtype, row->output, row->verdict).second;
    const bool is_new_width = widths.emplace(row->op, row->cols).second;
    if (is_new_way || (is_new_width && std::ranges::count_if(ids, is_of_op) < kRoom)) add_once(ids, row->id);
  }
}

}  // namespace

std::vector<std::string> read_found_cases(const std::filesystem::path& history) {
  const std::filesystem::path file = history / kFoundSuite;
  if (!std::filesystem::exists(file)) return {};
  const TomlNode root = TomlNode::read(file);
  root.allow_only({"version", "description", "cases"});
  std::vector<std::string> ids;
  for (const TomlNode& id : root.require("cases").items()) ids.push_back(id.text());
  return ids;
}

void keep_found_cases(const SavedRun& search, const std::filesystem::path& history) {
  const std::vector<std::string> before = read_found_cases(history);
  const std::map<std::string, Verdict> worst = worst_verdicts(search);
  std::vector<std::string> ids = before;
  // One that was not run tonight has shown nothing. An interrupted run may lack the kernel that fails on it.
  std::erase_if(ids, [&](const std::string& id) {
    const auto found = worst.find(id_without_hash(id));
    return search.manifest.complete && found != worst.end() && !is_failure(found->second);
  });
  add_failing(search, ids);
  if (ids == before) return;
  require_writable_folder(history);
  write_files(history, {{kFoundSuite, suite_of_cases("What the nightly's searches found, and still fails", ids)}});
}

}  // namespace normcheck
