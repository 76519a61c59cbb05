#include <future>

#include "harness/frontends/cli/commands.h"
#include "harness/results/history/compare.h"
#include "harness/results/history/known_file.h"
#include "harness/results/history/merge.h"
#include "harness/results/history/night_files.h"
#include "harness/results/publish/report.h"
#include "support/files/text_file.h"
#include "support/input_error.h"
#include "support/interrupt.h"
#include "support/terminal.h"

namespace normcheck {

namespace {

std::pair<SavedRun, SavedRun> runs_to_compare(const std::vector<std::string>& folders) {
  if (folders.size() == 1) {
    auto parts = old_and_new(read_latest_run(folders[0]));
    if (!parts) reject("{}: name a second run, or make this one with --impl old=FILE --impl new=FILE", folders[0]);
    return std::move(*parts);
  }
  std::future<SavedRun> before = std::async(std::launch::async, read_run, folders[0]);
  SavedRun after = read_latest_run(folders[1]);
  return {before.get(), std::move(after)};
}

std::optional<SavedRun> run_if_named(const std::string& folder) {
  return folder.empty() ? std::nullopt : std::optional(read_run(folder));
}

}  // namespace

int compare_command(Arguments& arguments) {
  const auto [before, after] = runs_to_compare(arguments.folders);
  const Comparison comparison = compare(before, after);
  say("{}", arguments.as_markdown ? comparison_markdown(before, after, comparison)
                                  : describe(comparison) + "\n" + comparison.conclusion() + "\n");
  return comparison.is_worse() ? kFailed : kPassed;
}

int trend_command(Arguments& arguments) {
  const std::optional<SavedRun> baseline = run_if_named(arguments.report.baseline);
  if (!arguments.added.empty()) {
    if (arguments.folders.size() > 1) reject("--add takes one folder to add to");
    const SavedRun run = read_latest_run(arguments.added);
    if (!run.manifest.complete) reject("--add: {} is incomplete, since its run was interrupted", arguments.added);
    Night night = night_of(run);
    night.build = arguments.search.build;
    if (!keep_night(night, arguments.folders[0])) say("{} has this run already.\n", arguments.folders[0]);
  }
  History history = read_history(arguments.folders, baseline ? &*baseline : nullptr);
  for (Night& night : history.nights) {
    if (!arguments.search.build.empty()) night.build = arguments.search.build;
  }
  say("{}", history.text());
  return history.is_worse() ? kFailed : history.can_tell() || !arguments.added.empty() ? kPassed : kBadInput;
}

int nightly_command(Arguments& arguments) {
  arguments.nightly.run = arguments.options;
  arguments.nightly.out = arguments.out;
  arguments.nightly.resumes = arguments.resumes;
  return nightly(arguments.nightly);
}

// It judges nothing, so its status is 0 once the files are written.
int report_command(Arguments& arguments) {
  namespace fs = std::filesystem;
  const ReportOptions& options = arguments.report;
  const fs::path path = options.folder;
  std::error_code error;
  const bool is_file = fs::is_regular_file(path, error);
  const bool left_nothing = !options.problems.empty() && !is_file &&
                            (!fs::exists(path / "accuracy.csv", error) ||
                             (fs::exists(path / kJournalName, error) && read_run(path).manifest.complete));
  const SavedRun run = left_nothing ? SavedRun{.path = path} : read_latest_run(path);
  const std::optional<SavedRun> baseline = run_if_named(options.baseline);
  Report report = publish(run, baseline ? &*baseline : nullptr, options.versus, options.problems);
  const std::optional<SavedRun> search = run_if_named(options.search);
  if (search) add_search(report, *search);
  if (!options.history.empty()) report.history = read_history({options.history}, report.baseline_run);

  const fs::path own_folder = is_file ? fs::absolute(path).parent_path() : path;
  const fs::path out = options.out.empty() ? own_folder : fs::path(options.out);
  say("{}", write_reports(report, out));
  return kPassed;
}

int merge_command(Arguments& arguments) {
  const SavedRun whole = merge(arguments.folders);
  RunFolder folder(arguments.out);
  return save_and_print(whole, folder, arguments.out);
}

int bisect_command(Arguments& arguments) {
  RunOptions& options = arguments.options;
  const Search& search = arguments.search;
  options.times = search.symptom == Symptom::speed;
  if (options.suite.empty()) options.suite = options.times ? "speed" : "quick";
  // Cached bytecode goes by a file's size and second, which two commits may share.
  setenv("PYTHONDONTWRITEBYTECODE", "1", 1);
  defer_interrupts();
  try {
    return (search.is_step ? bisect_step : bisect)(options, search);
  } catch (const Interrupted&) {
    end_if_interrupted();
    return kGiveUp;
  }
}

int known_command(Arguments& arguments) {
  const SavedRun run = read_latest_run(arguments.folders[0]);
  const Recorded recorded = record_failures(run, arguments.known_file);
  if (!run.manifest.complete) say("Note: the run was interrupted, so there may be more failures.\n");
  say("Added {} failures to {}; {} were there already. Use it with --known {}\n", recorded.added, arguments.known_file,
      recorded.present, shell_quoted(arguments.known_file));
  if (recorded.renewed > 0)
    say("Renewed the max_score of {} for today's bounds.\n", counted(recorded.renewed, "record"));
  if (recorded.by_id_alone > 0) {
    say("Note: {} of them have no known cause and no plain region, so another suite may fail on like cases.\n",
        recorded.by_id_alone);
  }
  return kPassed;
}

}  // namespace normcheck
