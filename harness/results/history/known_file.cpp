#include "harness/results/history/known_file.h"

#include <cmath>
#include <map>

#include "harness/judge/element.h"
#include "harness/judge/known.h"
#include "support/files/json.h"
#include "support/files/text_file.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

// JSON's strings are TOML's, but for DEL.
std::string toml_string(std::string text) {
  std::ranges::replace(text, '\x7F', '?');
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string literal_pattern(std::string_view name) {
  std::string pattern;
  for (const char letter : name) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

// A power of two, so that cases share records: between 1.25 and 2.5 times the score.
double ceiling_for(const AccuracyRow& row) {
  if (std::isnan(row.score)) return kInfinity;
  return std::exp2(std::ceil(std::log2(1.25 * std::max(row.score, 1.0))));
}

bool is_listed(const std::vector<KnownFailure>& records, const AccuracyRow& row) {
  return std::ranges::any_of(records, [&](const KnownFailure& record) {
    return record.cases.contains(row.id) && record.impl == literal_pattern(row.impl) &&
           std::ranges::count(record.outputs, row.output) > 0 && record.excuses(row.verdict, row.cause, row.score);
  });
}

std::string record_text(const std::vector<const AccuracyRow*>& rows) {
  const AccuracyRow& first = *rows.front();
  std::string text =
      fmt::format("\n[[known]]\nimpl = {}\nversions = [\"*\"]\nreason = {}\nops = [{}]\noutputs = [{}]\n{}\n",
                  toml_string(literal_pattern(first.impl)), toml_string(std::string(first.cause)),
                  toml_string(std::string(first.op)), toml_string(std::string(first.output)),
                  first.verdict == Verdict::fail ? fmt::format("max_score = {}", ceiling_for(first))
                                                 : fmt::format("verdict = \"{}\"", name_of(first.verdict)));
  if (first.verdict == Verdict::fail && !contains(cause::kOfValues, first.cause))
    text += fmt::format("causes = [{}]\n", toml_string(std::string(first.cause)));
  text += "cases = [\n";
  for (const AccuracyRow* row : rows) text += fmt::format("  {},\n", toml_string(std::string(row->id)));
  return text + "]\n";
}

}  // namespace

Recorded record_failures(const SavedRun& run, const std::filesystem::path& file) {
  const bool exists = std::filesystem::exists(file);
  const std::vector<KnownFailure> records = exists ? read_known_failures(file) : std::vector<KnownFailure>();
  using Key = std::tuple<std::string_view, std::string_view, std::string_view, Verdict, std::string_view, double>;
  std::map<Key, std::vector<const AccuracyRow*>> groups;
  Recorded recorded;
  for (const AccuracyRow& row : run.accuracy) {
    if (!is_failure(row.verdict)) continue;
    if (is_listed(records, row)) {
      ++recorded.present;
      continue;
    }

    ++recorded.added;
    groups[{row.impl, row.op, row.output, row.verdict, row.cause, ceiling_for(row)}].push_back(&row);
  }
  if (exists && groups.empty()) return recorded;
  std::string text = exists ? read_text_file(file) : "version = 1\n";
  if (!text.ends_with('\n')) text += '\n';
  for (const auto& group : groups) text += record_text(group.second);
  if (text.size() > kLargestText)
    reject("{}: it would be larger than {} MiB; give a record a region with `where` instead", file.string(),
           kLargestText >> 20);
  write_files({{file, text}});
  return recorded;
}

}  // namespace normcheck
