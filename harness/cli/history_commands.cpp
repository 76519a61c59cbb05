#include <future>

#include "harness/cli/commands.h"
#include "harness/files/text_file.h"
#include "harness/history/compare.h"
#include "harness/history/known_file.h"
#include "harness/history/merge.h"
#include "harness/publish/escape.h"
#include "harness/publish/publication.h"
#include "harness/report/layout.h"
#include "harness/run/interrupt.h"
#include "support/input_error.h"

namespace normcheck {

int compare_command(Arguments& arguments) {
  std::future<SavedRun> before = std::async(std::launch::async, read_run, arguments.folders[0]);
  const SavedRun after = read_latest_run(arguments.folders[1]);
  const Comparison comparison = compare(before.get(), after);
  fmt::print("{}\n{}\n", describe(comparison), comparison.conclusion());
  return comparison.is_worse() ? kFailed : kPassed;
}

// It judges nothing, so its status is 0 once the files are written.
int report_command(Arguments& arguments) {
  namespace fs = std::filesystem;
  const ReportOrder& order = arguments.report;
  const fs::path path = order.folder;
  std::error_code error;
  const bool is_file = fs::is_regular_file(path, error);
  const bool left_nothing = !order.problems.empty() && !is_file && !fs::exists(path / "accuracy.csv", error);
  const SavedRun run = left_nothing ? SavedRun{.path = path} : read_latest_run(path);
  const std::optional baseline = order.baseline.empty() ? std::nullopt : std::optional(read_run(order.baseline));
  const Publication publication = publish(run, baseline ? &*baseline : nullptr, order.versus, order.problems);

  const fs::path own_folder = is_file ? fs::absolute(path).parent_path() : path;
  const fs::path out = order.out.empty() ? own_folder : fs::path(order.out);
  require_writable_folder(out);
  write_files(out, files_of(publication));
  fmt::print("{}. Wrote report.html, summary.md, junit.xml, performance.md and performance.csv to {}\n",
             legible(publication.conclusion()), out.string());
  return kPassed;
}

int merge_command(Arguments& arguments) {
  const Merged merged = merge(arguments.folders);
  require_writable_folder(arguments.out);
  write_files(arguments.out, merged.files);
  std::filesystem::remove(std::filesystem::path(arguments.out) / kJournalName);
  fmt::print("{}\n{}. Wrote the whole run to {}\n", merged.summary, printable(merged.conclusion.line), arguments.out);
  return merged.conclusion.status;
}

int bisect_command(Arguments& arguments) {
  Order& order = arguments.order;
  const Search& search = arguments.search;
  order.times = search.symptom == Symptom::speed;
  if (order.subject.empty()) order.subject = order.times ? "speed" : "quick";
  // Cached bytecode goes by a file's size and second, which two commits may share.
  setenv("PYTHONDONTWRITEBYTECODE", "1", 1);
  defer_interrupts();
  try {
    return (search.is_step ? bisect_step : bisect)(order, search);
  } catch (const Interrupted&) {
    end_if_interrupted();
    return kGiveUp;
  }
}

int known_command(Arguments& arguments) {
  const SavedRun run = read_latest_run(arguments.folders[0]);
  const Recorded recorded = record_failures(run, arguments.known_file);
  if (!run.is_complete()) fmt::print("Note: the run was interrupted, so there may be more failures.\n");
  fmt::print("Added {} failures to {}; {} were there already. Use it with --known {}\n", recorded.added,
             arguments.known_file, recorded.present, shell_quoted(arguments.known_file));
  return kPassed;
}

}  // namespace normcheck
