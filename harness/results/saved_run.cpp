#include "harness/results/saved_run.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "harness/cases/formula_file.h"
#include "harness/results/conclusion.h"
#include "harness/results/run_folder.h"
#include "support/files/text_file.h"
#include "support/input_error.h"
#include "support/terminal.h"

namespace normcheck {

namespace fs = std::filesystem;

namespace {

// The smallest case of each, and the one that shows its harm.
std::string suite_of_failures(const Manifest& manifest) {
  std::vector<std::string> ids;
  for (const ListedFailure& failure : manifest.failures) {
    for (const std::string& id : {failure.smallest, failure.severity.worst.id}) {
      if (!id.empty()) add_once(ids, id);
    }
  }
  return suite_of_cases(fmt::format("What a search with the seed {} found", manifest.seed), ids);
}

// A table that has lost rows would hide all that they said. In accuracy.csv, each row has one of the verdicts.
void require_all_rows(const Manifest& manifest, const fs::path& table, size_t rows) {
  const std::string name = table.filename();
  std::optional<int64_t> written;
  for (const auto& entry : name == "accuracy.csv" ? manifest.verdicts : decltype(manifest.verdicts)())
    written = written.value_or(0) + std::clamp<int64_t>(entry.second, 0, INT32_MAX);
  if (manifest.rows.contains(name)) written = manifest.rows.at(name);
  if (written && std::cmp_not_equal(*written, rows)) {
    reject("{} has {}, but its run wrote {}; to use a part of a table on purpose, copy it to a folder with no run.json",
           table.string(), counted(static_cast<int64_t>(rows), "row"), *written);
  }
}

}  // namespace

std::string suite_of_cases(const std::string& description, const std::vector<std::string>& ids) {
  std::string text = fmt::format("version = 1\ndescription = {}\ncases = [\n", nlohmann::json(description).dump());
  for (const std::string& id : ids) text += "  " + nlohmann::json(id).dump() + ",\n";
  return text + "]\n";
}

std::string SavedRun::backend_of(std::string_view impl) const {
  return std::string(manifest.backends.contains(std::string(impl)) ? impl : impl.substr(0, impl.find('/')));
}

ListedBackend SavedRun::listing_of(std::string_view impl) const {
  const auto found = manifest.backends.find(backend_of(impl));
  return found == manifest.backends.end() ? ListedBackend() : found->second;
}

bool SavedRun::only_finds_in(std::string_view impl) const {
  return !manifest.fail_on.empty() && !contains(manifest.fail_on, backend_of(impl));
}

std::string SavedRun::flags_for(std::string_view impl) const {
  if (manifest.has_calls()) return manifest.made_by == kPytest ? "--pytest " + shell_quoted(std::string(impl)) : "";
  const std::string given = listing_of(impl).given_as;
  std::vector<std::string> flags;
  if (!given.empty()) flags.push_back("--impl " + shell_quoted(given));
  if (given.empty() || impl != backend_of(impl)) flags.push_back("--impl " + shell_quoted(std::string(impl)));
  if (!manifest.replay_flags.empty()) flags.push_back(manifest.replay_flags);
  return join(flags, " ");
}

std::string SavedRun::replay_command(std::string_view impl, std::string_view id) const {
  if (manifest.has_calls()) return manifest.made_by == kPytest ? "pytest " + shell_quoted(std::string(impl)) : "";
  return fmt::format("normcheck replay {} {}", shell_quoted(std::string(id)), flags_for(impl));
}

std::string SavedRun::bench_command(std::string_view impl, std::string_view id) const {
  return fmt::format("normcheck bench {} {}", shell_quoted(std::string(id)), flags_for(impl));
}

Manifest read_manifest(const fs::path& file) {
  constexpr uintmax_t kLargest = 512 << 20;  // it may hold the recordings of failing cases
  return at(file.string(), [&] { return Manifest::parse(read_text(file, kLargest)); });
}

SavedRun read_run(const fs::path& path) {
  if (!fs::exists(path)) reject("{}: there is no such file or folder", path.string());
  const bool is_folder = fs::is_directory(path);
  SavedRun run{.path = path, .texts = {std::make_shared<Texts>()}};
  if (const fs::path file = path / "run.json"; is_folder && fs::exists(file)) run.manifest = read_manifest(file);
  for (const auto& [name, text] : run.manifest.formulas)
    at((path / "run.json").string(),
       [&, &name = name, &text = text] { add_formulas({{without_hash(name) + ".toml", text}}); });
  run.accuracy = read_accuracy_csv(is_folder ? path / "accuracy.csv" : path, *run.texts[0]);
  if (is_folder) require_all_rows(run.manifest, path / "accuracy.csv", run.accuracy.size());
  if (const fs::path beside = path.parent_path() / "run.json"; path.filename() == "accuracy.csv" && fs::exists(beside))
    require_all_rows(read_manifest(beside), path, run.accuracy.size());
  // A speed.csv that run.json does not list is left over from an earlier run.
  const std::vector<std::string>& listed = run.manifest.files;
  if (is_folder && (listed.empty() ? fs::exists(path / "speed.csv") : contains(listed, "speed.csv"))) {
    run.speed = read_speed_csv(path / "speed.csv", *run.texts[0]);
    require_all_rows(run.manifest, path / "speed.csv", run.speed.size());
  }
  return run;
}

SavedRun read_latest_run(const fs::path& path) {
  const bool is_folder = fs::is_directory(path);
  const fs::path mark = (is_folder ? path : path.parent_path()) / kJournalName;
  const auto refuse = [&] {
    reject(
        "{}: the last run into it has not finished: it was refused, was killed or is still going. Run it again, go "
        "on with --resume, or remove {} to use the files before it",
        path.string(), mark.string());
  };
  const bool is_unfinished = (is_folder || path.filename() == "accuracy.csv") && fs::exists(mark);
  if (is_unfinished && !fs::exists(mark.parent_path() / "accuracy.csv")) refuse();
  SavedRun run = read_run(path);
  if (is_unfinished && run.manifest.complete) refuse();
  return run;
}

Files files_of(const SavedRun& run) {
  const Conclusion end = conclude(run);
  Manifest manifest = run.manifest;
  manifest.rows = {{"accuracy.csv", std::ssize(run.accuracy)}};
  Files files = {{"accuracy.csv", accuracy_csv(run.accuracy)}};
  if (contains(manifest.files, "speed.csv")) {
    manifest.rows["speed.csv"] = std::ssize(run.speed);
    files["speed.csv"] = speed_csv(run.speed);
  }
  files["run.json"] = manifest.json(end.headline(), end.warnings);
  if (contains(run.manifest.files, kBenchmarkFile)) files[kBenchmarkFile] = benchmark_json(run);
  if (contains(run.manifest.files, kFoundSuite)) files[kFoundSuite] = suite_of_failures(run.manifest);
  return files;
}

}  // namespace normcheck
