#include "harness/commands/nightly/baseline.h"

#include "harness/results/history/merge.h"
#include "harness/results/publish/report.h"
#include "harness/results/run_folder.h"
#include "support/input_error.h"
#include "support/terminal.h"

namespace normcheck {
namespace {

namespace fs = std::filesystem;

fs::path outgoing(const fs::path& baseline) { return baseline.string() + ".outgoing"; }

void require_only_our_files(const fs::path& baseline) {
  if (!fs::exists(baseline)) return;
  if (!fs::is_directory(baseline)) reject("--baseline: {} is not a folder", baseline.string());
  for (const fs::path& file : fs::directory_iterator(baseline)) {
    const std::string name = file.filename();
    if (name != kJournalName && !contains(kRunFiles, name) && !contains(kReportFiles, name))
      reject("--accept replaces all of {}, and {} is not normcheck's", baseline.string(), file.string());
  }
}

}  // namespace

// Exchanging two names in one step would be simpler, but a cluster's file system cannot do that.
void accept_baseline(const fs::path& out, const fs::path& given) try {
  if (!fs::exists(out / "run.json")) reject("{} has no finished run to accept", out.string());
  const fs::path baseline = fs::weakly_canonical(given);
  require_only_our_files(given);
  const fs::path incoming = baseline.string() + ".incoming";
  for (const fs::path& stale : {incoming, outgoing(baseline)}) fs::remove_all(stale);
  int status = kPassed;
  try {
    const SavedRun run = merge({out});
    const Conclusion end = conclude(run);
    status = end.status;
    if (status == kBadInput) reject("{}", end.headline());
    RunFolder(incoming).save(files_of(run));
  } catch (const InputError& error) {
    fs::remove_all(incoming);
    reject("the run in {} was not accepted, and the baseline is as it was: {}", out.string(), error.what());
  }
  if (fs::exists(baseline)) fs::rename(baseline, outgoing(baseline));
  fs::rename(incoming, baseline);
  fs::remove_all(outgoing(baseline));
  say("The run in {} is now the baseline, {}.\n", out.string(), given.string());
  if (status != kPassed)
    say("It has failures, which go on failing until they are fixed or known; see normcheck known.\n");
} catch (const fs::filesystem_error& error) {
  reject("--accept: {}", error.what());
}

void undo_unfinished_accept(const fs::path& given) {
  const fs::path baseline = fs::weakly_canonical(given);
  if (!fs::exists(baseline) && fs::is_directory(outgoing(baseline))) fs::rename(outgoing(baseline), baseline);
}

}  // namespace normcheck
