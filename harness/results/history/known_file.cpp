#include "harness/results/history/known_file.h"

#include <cmath>
#include <map>

#include "harness/judge/element.h"
#include "harness/judge/known.h"
#include "support/files/json.h"
#include "support/files/text_file.h"
#include "support/files/toml.h"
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
           std::ranges::count(record.outputs, row.output) > 0 &&
           record.excuses(row.verdict, row.cause, row.score, row.bounds_version());
  });
}

using Rows = std::vector<const AccuracyRow*>;

std::string record_head(const AccuracyRow& row, double max_score) {
  std::string text =
      fmt::format("\n[[known]]\nimpl = {}\nversions = [\"*\"]\nreason = {}\nops = [{}]\noutputs = [{}]\n{}\n",
                  toml_string(literal_pattern(row.impl)), toml_string(std::string(row.cause)),
                  toml_string(std::string(row.op)), toml_string(std::string(row.output)),
                  row.verdict == Verdict::fail ? fmt::format("max_score = {}", max_score)
                                               : fmt::format("verdict = \"{}\"", name_of(row.verdict)));
  if (row.verdict == Verdict::fail && row.bounds_version() > 1 && max_score < kInfinity)
    text += fmt::format("bounds = {}\n", row.bounds_version());
  if (row.verdict == Verdict::fail && !contains(cause::kOfValues, row.cause))
    text += fmt::format("causes = [{}]\n", toml_string(std::string(row.cause)));
  return text;
}

std::string record_text(const Rows& rows) {
  std::string text = record_head(*rows.front(), ceiling_for(*rows.front())) + "cases = [\n";
  for (const AccuracyRow* row : rows) text += fmt::format("  {},\n", toml_string(std::string(row->id)));
  return text + "]\n";
}

// Conditions on the sizes that all the failures meet; `passed` keeps the passes that meet them too. Where a fault is
// explained, passes on large cases may only be due to the blunter bound there, and a few others to luck.
std::string region_of(const Rows& failed, Rows& passed, bool is_explained) {
  std::vector<std::string> conditions;
  const auto narrow = [&](const std::string& text, auto holds) {
    if (!std::ranges::all_of(failed, holds) ||
        std::ranges::count_if(passed, std::not_fn(holds)) < (is_explained ? 8 : 1))
      return;
    std::erase_if(passed, std::not_fn(holds));
    conditions.push_back(text);
  };
  for (const auto& [name, size] : {std::pair("cols", &RowKey::cols), {"rows", &RowKey::rows}}) {
    const auto of = [size = size](const AccuracyRow* row) { return row->*size; };
    for (int64_t step = 2; step <= 1024; step *= 2) {
      if (std::ranges::none_of(conditions, [name = name](const std::string& one) { return one.starts_with(name); }))
        narrow(fmt::format("{}%{}!=0", name, step), [&](const AccuracyRow* row) { return of(row) % step != 0; });
    }
    // As far as the nearest size that passes, since another suite has sizes in between.
    const auto [least, most] = std::ranges::minmax(failed, {}, of);
    int64_t below = -1;
    int64_t above = INT64_MAX;
    for (const AccuracyRow* row : passed) {
      if (of(row) < of(least)) below = std::max(below, of(row));
      if (of(row) > of(most)) above = std::min(above, of(row));
    }
    narrow(fmt::format("{}>{}", name, below), [&](const AccuracyRow* row) { return of(row) > below; });
    if (!is_explained)
      narrow(fmt::format("{}<{}", name, above), [&](const AccuracyRow* row) { return of(row) < above; });
  }
  if (!is_explained) conditions.push_back(fmt::format("dtype=={}", failed.front()->dtype));
  return join(conditions, ",");
}

// For the like of these failures in other suites. They share their kernel, operator, dtype, output and symptom.
std::vector<std::string> wider_records(const Rows& failed, const SavedRun& run) {
  constexpr size_t kFewest = 5;
  const AccuracyRow& first = *failed.front();
  std::vector<std::string> causes;
  for (const ListedFailure& failure : run.manifest.failures) {
    if (failure.impl == first.impl && failure.op == first.op && contains(failure.dtypes, first.dtype) &&
        contains(failure.outputs, first.output) && contains(cause::kOfValues, failure.cause))
      add_once(causes, failure.likely_cause);
  }
  const bool is_explained = contains(cause::kOfValues, first.cause) && !causes.empty() && !contains(causes, "");
  Rows passed;
  for (const AccuracyRow& row : std::ranges::equal_range(run.accuracy, first.impl, {}, &AccuracyRow::impl)) {
    if (row.verdict == Verdict::pass && row.is_evidence() &&
        std::tie(row.op, row.dtype, row.output) == std::tie(first.op, first.dtype, first.output))
      passed.push_back(&row);
  }
  const std::string region = region_of(failed, passed, is_explained);
  const std::string text = record_head(first, kInfinity) + "unlisted = true\n" +
                           (region.empty() ? "" : "where = " + toml_string(region) + "\n");
  if (!is_explained) return std::vector(failed.size() >= kFewest && 2 * passed.size() <= failed.size() ? 1 : 0, text);
  for (std::string& one : causes) one = fmt::format("{}explained_by = {}\n", text, toml_string(one));
  return causes;
}

struct Ceiling {
  double max_score = 0;
  int bounds = 0;
};

// That of the results which the record excuses, if the run has them under later bounds. A case that it lists and the
// run lacks might not fit under it.
std::optional<Ceiling> renewed(const KnownFailure& record, const SavedRun& run) {
  Ceiling ceiling;
  std::set<std::string_view> seen;
  for (const AccuracyRow& row : run.accuracy) {
    if (!record.regions.contains(std::string(row.op)) || !contains(record.outputs, row.output)) continue;
    const bool is_listed =
        record.cases.contains(row.id) && record.concerns(std::string(row.impl), find_operator(row.op));
    if (is_listed) seen.insert(row.id);
    const bool is_its = row.verdict == Verdict::known
                            ? row.cause == record.reason
                            : record.excuses(row.verdict, row.cause, row.score, row.bounds_version());
    // An id with saved inputs cannot be read without them.
    const bool is_in_region = is_its && record.cases.empty() && row.id.find("/saved=") == std::string::npos &&
                              record.covers(Case::parse(row.id), row.output, row.impl);
    if (is_its && (is_listed || is_in_region) && std::isfinite(row.score))
      ceiling = {std::max(ceiling.max_score, ceiling_for(row)), std::max(ceiling.bounds, row.bounds_version())};
  }
  return record.is_outdated_by(ceiling.bounds) && seen.size() == record.cases.size() ? std::optional(ceiling)
                                                                                     : std::nullopt;
}

// Only the two numbers change, so that comments stay. Gives how many records have new ones.
int64_t renew_ceilings(std::string& text, const std::vector<KnownFailure>& records, const SavedRun& run) {
  const std::vector<TomlNode> entries = TomlNode::parse(text, "").items_of("known");
  std::vector<size_t> lines = {0};
  for (size_t at = 0; (at = text.find('\n', at)) != std::string::npos;) lines.push_back(++at);
  // By their start, from the end on, so that each leaves the others their place. Each has the length that it replaces.
  std::map<size_t, std::pair<size_t, std::string>, std::greater<>> changes;
  const auto replace = [&](const TomlNode& field, const std::string& value) {
    const size_t start = text.find_last_not_of("\"'", lines[field.text_line - 1] + field.text_column - 2) + 1;
    changes[start] = {text.find_first_of(" \t\r\n,}#", start) - start, value};
  };
  int64_t count = 0;
  for (size_t i = 0; i < records.size(); ++i) {
    const std::optional<Ceiling> ceiling =
        records[i].verdict == Verdict::fail ? renewed(records[i], run) : std::nullopt;
    if (!ceiling) continue;
    const TomlNode& score = entries[i].require("max_score");
    const size_t line = lines[score.text_line - 1];
    std::string value = fmt::format("{}", ceiling->max_score);
    if (const TomlNode* bounds = entries[i].find("bounds")) {
      replace(*bounds, std::to_string(ceiling->bounds));
    } else if (trim(std::string_view(text).substr(line)).starts_with("max_score")) {
      changes[text.find_first_of("\r\n", line)] = {0, fmt::format("\nbounds = {}", ceiling->bounds)};
    } else {
      value += fmt::format(", bounds = {}", ceiling->bounds);
    }
    replace(score, value);
    ++count;
  }
  for (const auto& [start, change] : changes) text.replace(start, change.first, change.second);
  return count;
}

}  // namespace

Recorded record_failures(const SavedRun& run, const std::filesystem::path& file) {
  if (run.manifest.has_calls())
    reject("{}: it comes from {}, and only a sweep has known failures", run.path.string(), run.manifest.made_by);
  const bool exists = std::filesystem::exists(file);
  const std::vector<KnownFailure> records = exists ? read_known_failures(file) : std::vector<KnownFailure>();
  using Key = std::tuple<std::string_view, std::string_view, std::string_view, Verdict, std::string_view, double, int>;
  std::map<Key, Rows> groups;
  std::map<std::pair<Key, std::string_view>, Rows> faults;
  Recorded recorded;
  for (const AccuracyRow& row : run.accuracy) {
    if (!is_failure(row.verdict)) continue;
    if (is_listed(records, row)) {
      ++recorded.present;
      continue;
    }

    ++recorded.added;
    const std::string_view symptom = contains(cause::kOfValues, row.cause) ? "" : row.cause;
    faults[{{row.impl, row.op, row.output, row.verdict, symptom, 0, 0}, row.dtype}].push_back(&row);
    groups[{row.impl, row.op, row.output, row.verdict, row.cause, ceiling_for(row), row.bounds_version()}].push_back(
        &row);
  }
  std::string text = exists ? read_text_file(file) : "version = 1\n";
  if (!text.ends_with('\n')) text += '\n';
  recorded.renewed = renew_ceilings(text, records, run);
  if (exists && groups.empty() && recorded.renewed == 0) return recorded;
  for (const auto& group : groups) text += record_text(group.second);
  for (const auto& [key, rows] : faults) {
    const std::vector<std::string> wider = wider_records(rows, run);
    recorded.by_id_alone += wider.empty() ? std::ssize(rows) : 0;
    for (const std::string& record : wider) text += text.find(record) == std::string::npos ? record : "";
  }
  if (text.size() > kLargestText)
    reject("{}: it would be larger than {} MiB; give a record a region with `where` instead", file.string(),
           kLargestText >> 20);
  write_files({{file, text}});
  return recorded;
}

}  // namespace normcheck
