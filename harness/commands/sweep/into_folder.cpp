#include "harness/commands/sweep/into_folder.h"

#include "harness/results/terminal.h"
#include "support/interrupt.h"
#include "support/terminal.h"

namespace normcheck {

int save_and_print(const SavedRun& run, RunFolder& folder, const std::string& out) {
  const Conclusion end = conclude(run);
  folder.save(files_of(run), run.manifest.complete);
  const bool has_both = run.manifest.backends.contains("old") && run.manifest.backends.contains("new");
  const std::string hint =
      has_both ? fmt::format("To set new against old: normcheck compare {}\n", shell_quoted(out)) : "";
  say("{}{}{}. Wrote {} and run.json to {}\n", terminal_summary(run), hint, end.line(), join(run.manifest.files, ", "),
      out);
  end_if_interrupted();
  return end.status;
}

SavedRun sweep_into(RunFolder& folder, Sweep sweep, bool resumes) {
  Fingerprint of_shard = sweep.fingerprint;
  of_shard["shard"] = sweep.options.shard.value_or(Shard()).text();
  Journal journal(folder.journal(), of_shard, resumes);
  defer_interrupts();
  run_sweep(sweep, true, &journal);
  settle(sweep);
  return save(sweep);
}

}  // namespace normcheck
