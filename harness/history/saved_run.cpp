#include "harness/history/saved_run.h"

#include "harness/files/json.h"
#include "harness/files/text_file.h"
#include "harness/report/report.h"
#include "harness/run/journal.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

namespace fs = std::filesystem;

nlohmann::ordered_json read_manifest(const fs::path& path) {
  const std::string text = read_text(path);
  const std::string version = json_text(parse_json_object(text), "format_version");
  if (version != std::to_string(kRunFormatVersion))
    reject("it has format version {}, and this normcheck reads version {}", version, kRunFormatVersion);
  return nlohmann::ordered_json::parse(text);
}

// A speed.csv that run.json does not list is left over from an earlier run.
bool has_timings(const SavedRun& run) {
  if (!run.manifest.contains("files")) return fs::exists(run.path / "speed.csv");
  return contains(run.manifest["files"], "speed.csv");
}

}  // namespace

std::string SavedRun::fact(const std::string& pointer) const {
  const nlohmann::ordered_json::json_pointer place(pointer);
  if (!manifest.contains(place)) return "";
  return manifest[place].is_string() ? manifest[place].get<std::string>() : manifest[place].dump();
}

SavedRun read_run(const fs::path& path) {
  if (!fs::exists(path)) reject("{}: there is no such file or folder", path.string());
  const bool is_folder = fs::is_directory(path);
  const auto texts = std::make_shared<Texts>();
  SavedRun run{.path = path, .texts = texts};
  if (const fs::path file = path / "run.json"; is_folder && fs::exists(file))
    run.manifest = at(file.string(), [&] { return read_manifest(file); });
  run.accuracy = read_accuracy_csv(is_folder ? path / "accuracy.csv" : path, *texts);
  if (is_folder && has_timings(run)) run.speed = read_speed_csv(path / "speed.csv", *texts);
  return run;
}

SavedRun read_latest_run(const fs::path& path) {
  const auto refuse = [&] {
    reject("{}: the last run into it has not finished; go on with --resume, or remove {} to use the files before it",
           path.string(), (path / kJournalName).string());
  };
  const bool is_unfinished = fs::is_directory(path) && fs::exists(path / kJournalName);
  if (is_unfinished && !fs::exists(path / "accuracy.csv")) refuse();
  SavedRun run = read_run(path);
  if (is_unfinished && run.is_complete()) refuse();
  return run;
}

}  // namespace normcheck
