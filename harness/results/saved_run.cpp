#include "harness/results/saved_run.h"

#include <nlohmann/json.hpp>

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
      if (!id.empty()) add_once(ids, "  " + nlohmann::json(id).dump() + ",\n");
    }
  }
  return fmt::format("version = 1\ndescription = \"What a search with the seed {} found\"\ncases = [\n{}]\n",
                     manifest.seed, join(ids, ""));
}

}  // namespace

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
  const std::string given = listing_of(impl).given_as;
  std::vector<std::string> flags;
  if (!given.empty()) flags.push_back("--impl " + shell_quoted(given));
  if (given.empty() || impl != backend_of(impl)) flags.push_back("--impl " + shell_quoted(std::string(impl)));
  if (!manifest.replay_flags.empty()) flags.push_back(manifest.replay_flags);
  return join(flags, " ");
}

std::string SavedRun::replay_command(std::string_view impl, std::string_view id) const {
  return fmt::format("normcheck replay {} {}", shell_quoted(std::string(id)), flags_for(impl));
}

std::string SavedRun::bench_command(std::string_view impl, std::string_view id) const {
  return fmt::format("normcheck bench {} {}", shell_quoted(std::string(id)), flags_for(impl));
}

std::string SavedRun::miscount() const {
  int64_t written = 0;
  for (const auto& entry : manifest.verdicts) written += std::clamp<int64_t>(entry.second, 0, INT32_MAX);
  if (manifest.verdicts.empty() || written == std::ssize(accuracy)) return "";
  return fmt::format("{} has {} rows in accuracy.csv, but its run wrote {}", path.string(), accuracy.size(), written);
}

SavedRun read_run(const fs::path& path) {
  if (!fs::exists(path)) reject("{}: there is no such file or folder", path.string());
  const bool is_folder = fs::is_directory(path);
  SavedRun run{.path = path, .texts = {std::make_shared<Texts>()}};
  if (const fs::path file = path / "run.json"; is_folder && fs::exists(file))
    run.manifest = at(file.string(), [&] { return Manifest::parse(read_text(file)); });
  for (const auto& [name, text] : run.manifest.formulas)
    at((path / "run.json").string(),
       [&, &name = name, &text = text] { add_formulas({{without_hash(name) + ".toml", text}}); });
  run.accuracy = read_accuracy_csv(is_folder ? path / "accuracy.csv" : path, *run.texts[0]);
  // A speed.csv that run.json does not list is left over from an earlier run.
  const std::vector<std::string>& listed = run.manifest.files;
  if (is_folder && (listed.empty() ? fs::exists(path / "speed.csv") : contains(listed, "speed.csv")))
    run.speed = read_speed_csv(path / "speed.csv", *run.texts[0]);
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
  Files files = {{"accuracy.csv", accuracy_csv(run.accuracy)},
                 {"run.json", run.manifest.json(end.headline(), end.warnings)}};
  if (contains(run.manifest.files, "speed.csv")) files["speed.csv"] = speed_csv(run.speed);
  if (contains(run.manifest.files, kBenchmarkFile)) files[kBenchmarkFile] = benchmark_json(run);
  if (contains(run.manifest.files, kFoundSuite)) files[kFoundSuite] = suite_of_failures(run.manifest);
  return files;
}

}  // namespace normcheck
