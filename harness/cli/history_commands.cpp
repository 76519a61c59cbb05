#include <future>

#include "harness/cli/commands.h"
#include "harness/files/text_file.h"
#include "harness/history/compare.h"
#include "harness/history/known_file.h"
#include "harness/history/merge.h"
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
