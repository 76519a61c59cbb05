#include "harness/judge/known.h"

#include <fnmatch.h>

#include "harness/judge/element.h"
#include "support/files/toml.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

bool matches(const std::string& pattern, std::string_view text) {
  return fnmatch(pattern.c_str(), std::string(text).c_str(), 0) == 0;
}

// Reads a field with `read`, which may throw InputError.
template <class Read>
decltype(auto) read_field(const TomlNode& field, Read read) {
  return at(field.place, [&, &text = field.text()]() -> decltype(auto) { return read(text); });
}

Verdict read_verdict(const std::string& name) {
  for (const Verdict verdict : {Verdict::fail, Verdict::crash, Verdict::timeout}) {
    if (name == name_of(verdict)) return verdict;
  }
  reject_name("verdict", name, {"fail", "crash", "timeout"});
}

double read_score(const std::string& text) { return text == "inf" ? kInfinity : parse_number(text); }

int read_version(const std::string& text) { return static_cast<int>(parse_integer(text, 1, 1000)); }

std::map<std::string, Region> read_regions(const TomlNode& entry) {
  std::map<std::string, Region> regions;
  const TomlNode* where = entry.find("where");
  for (const TomlNode& name : entry.items_of(entry.require("ops").name)) {
    const Operator& op = read_field(name, find_operator);
    regions.emplace(op.name, where == nullptr ? Region() : read_field(*where, [&](const auto& text) {
                      return Region().add(text, op);
                    }));
  }
  return regions;
}

std::set<std::string, std::less<>> read_cases(const TomlNode& entry) {
  std::set<std::string, std::less<>> ids;
  for (const TomlNode& id : entry.items_of("cases")) {
    // An id with saved inputs cannot be read without them.
    const bool is_saved = id.text().find("/saved=") != std::string::npos;
    ids.insert(is_saved ? id.text() : read_field(id, [](const std::string& text) { return Case::parse(text).id(); }));
  }
  if (ids.empty() && entry.find("cases") != nullptr) reject("{}: cases is empty", entry.place);
  return ids;
}

KnownFailure read_entry(const std::filesystem::path& file, const TomlNode& entry) {
  entry.allow_only({"impl", "versions", "isa", "reason", "ops", "outputs", "where", "cases", "verdict", "causes",
                    "max_score", "bounds", "unlisted", "explained_by"});
  const TomlNode* unlisted = entry.find("unlisted");
  const TomlNode* bounds = entry.find("bounds");
  const TomlNode* cause = entry.find("explained_by");
  const TomlNode* named_verdict = entry.find("verdict");
  const Verdict verdict = named_verdict != nullptr ? read_field(*named_verdict, read_verdict) : Verdict::fail;
  return {.file = file,
          .place = entry.place,
          .impl = entry.require("impl").text(),
          .versions = entry.texts_of(entry.require("versions").name),
          .isa = entry.texts_of("isa"),
          .reason = entry.require("reason").text(),
          .outputs = entry.texts_of(entry.require("outputs").name),
          .regions = read_regions(entry),
          .cases = read_cases(entry),
          .verdict = verdict,
          .causes = entry.texts_of("causes"),
          .max_score = verdict == Verdict::fail ? read_field(entry.require("max_score"), read_score) : kInfinity,
          .bounds = bounds == nullptr ? 1 : read_field(*bounds, read_version),
          .unlisted = unlisted != nullptr && read_field(*unlisted, parse_flag),
          .explained_by = cause != nullptr ? cause->text() : ""};
}

bool matches_any(const std::vector<std::string>& patterns, std::string_view text) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) { return matches(pattern, text); });
}

bool covers(const KnownFailure& record, const Origin& origin, const Result& result) {
  return record.covers(*result.test_case, result.output, result.impl) && matches_any(record.versions, origin.version) &&
         (record.isa.empty() || std::ranges::any_of(origin.isa, std::bind_front(matches_any, record.isa)));
}

}  // namespace

bool KnownFailure::covers(const Case& test_case, std::string_view output, std::string_view kernel) const {
  const auto region = regions.find(test_case.problem().op().name);
  return region != regions.end() && (cases.empty() || cases.contains(test_case.id())) && contains(outputs, output) &&
         matches(impl, kernel) && region->second.holds(test_case);
}

bool KnownFailure::excuses(Verdict found, std::string_view cause, double score, int its_bounds) const {
  if (found != verdict || (is_outdated_by(its_bounds) ? score == kInfinity : score > max_score)) return false;
  return found != Verdict::fail || (causes.empty() ? contains(cause::kOfValues, cause) : contains(causes, cause));
}

bool KnownFailure::concerns(const std::string& kernel, const Operator& op) const {
  const auto is_named = [&](const Tensor& tensor) { return tensor.is_output && contains(outputs, tensor.name); };
  return matches(impl, kernel) && regions.contains(op.name) && std::ranges::any_of(possible_tensors(op), is_named);
}

std::vector<KnownFailure> read_known_failures(const std::filesystem::path& path) {
  const TomlNode root = TomlNode::read(path);
  root.allow_only({"version", "known"});
  std::vector<KnownFailure> records;
  for (const TomlNode& entry : root.items_of("known")) records.push_back(read_entry(path, entry));
  return records;
}

void apply_known_failures(std::vector<KnownFailure>& records, const Origin& origin, Result& result,
                          const std::function<bool(const std::string&)>& predicts) {
  if (!is_decided(result.verdict)) return;
  KnownFailure* exceeded = nullptr;
  const auto lists_it = [&](const KnownFailure& record) {
    return !record.cases.empty() && covers(record, origin, result);
  };
  for (KnownFailure& record : records) {
    if ((record.is_stock && !origin.is_stock) || !covers(record, origin, result)) continue;
    // These only widen other records, so they tell nothing of a fault that is fixed or worse.
    if (record.unlisted && (!record.excuses(result.verdict, result.cause, result.score, kBoundsVersion) ||
                            std::ranges::any_of(records, lists_it)))
      continue;
    if (!record.explained_by.empty() && is_failure(result.verdict) && !predicts(record.explained_by)) continue;
    ++record.judged;
    if (!is_failure(result.verdict)) continue;
    if (record.excuses(result.verdict, result.cause, result.score, kBoundsVersion)) {
      ++record.matched;
      record.has_older_ceiling |= record.is_outdated_by(kBoundsVersion);
      result.verdict = Verdict::known;
      result.cause = record.reason;
      return;
    }
    exceeded = &record;
  }
  if (exceeded != nullptr) ++exceeded->worse;
}

}  // namespace normcheck
