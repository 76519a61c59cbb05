#include <future>

#include "harness/frontends/cli/commands.h"
#include "harness/results/history/compare.h"
#include "harness/results/history/known_file.h"
#include "harness/results/history/merge.h"
#include "harness/results/publish/escape.h"
#include "harness/results/publish/report.h"
#include "support/files/text_file.h"
#include "support/input_error.h"
#include "support/interrupt.h"
#include "support/terminal.h"

namespace normcheck {

int compare_command(Arguments& arguments) {
  std::future<SavedRun> before = std::async(std::launch::async, read_run, arguments.folders[0]);
  const SavedRun after = read_latest_run(arguments.folders[1]);
  const Comparison comparison = compare(before.get(), after);
  say("{}\n{}\n", describe(comparison), comparison.conclusion());
  return comparison.is_worse() ? kFailed : kPassed;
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
  const std::optional baseline = options.baseline.empty() ? std::nullopt : std::optional(read_run(options.baseline));
  const Report report = publish(run, baseline ? &*baseline : nullptr, options.versus, options.problems);

  const fs::path own_folder = is_file ? fs::absolute(path).parent_path() : path;
  const fs::path out = options.out.empty() ? own_folder : fs::path(options.out);
  require_writable_folder(out);
  write_files(out, files_of(report));
  say("{}. Wrote report.html, summary.md, junit.xml, performance.md and performance.csv to {}\n",
      legible(report.conclusion()), out.string());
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
  if (options.subject.empty()) options.subject = options.times ? "speed" : "quick";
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
  return kPassed;
}

}  // namespace normcheck
