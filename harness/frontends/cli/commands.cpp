#include "harness/frontends/cli/commands.h"

#include <utility>

#include "harness/commands/audit/audit.h"
#include "harness/commands/infer/infer.h"
#include "harness/commands/saved/dump.h"
#include "harness/commands/saved/judge_saved.h"
#include "support/files/text_file.h"
#include "support/input_error.h"
#include "support/interrupt.h"
#include "support/terminal.h"

namespace normcheck {

int run_command(Arguments& arguments) {
  RunFolder folder(arguments.out);
  return save_and_print(sweep_into(folder, prepare(arguments.options), arguments.resumes), folder, arguments.out);
}

int bench_command(Arguments& arguments) {
  arguments.options.times = true;
  return run_command(arguments);
}

int search_command(Arguments& arguments) {
  arguments.options.only_searches = true;
  return run_command(arguments);
}

int replay_command(Arguments& arguments) {
  if (!is_case_id(arguments.options.suite)) Case::parse(arguments.options.suite);  // which says what is wrong with it
  Sweep sweep = prepare(arguments.options);
  defer_interrupts();
  run_sweep(sweep, false);
  settle(sweep);
  end_if_interrupted();
  const SavedRun run = save(sweep);
  const Conclusion end = conclude(run);
  say("{}\n{}\n", describe_replay(sweep, run), end.line());
  end_if_interrupted();
  return end.status;
}

int dump_command(Arguments& arguments) {
  const Dumped dumped =
      dump(arguments.options, arguments.out, arguments.format == "raw" ? ".json" : "." + arguments.format);
  say("Wrote {} to {}; {} lists their options, inputs and outputs.\n",
      counted(static_cast<int64_t>(dumped.cases), "case"), arguments.out, kDumpIndex);
  if (dumped.left_out > 0) say("Left out {} that need strides or more than is declared.\n", dumped.left_out);
  for (const std::string& warning : dumped.warnings) say("WARN  {}\n", printable(warning));
  say("Add the outputs, then: normcheck judge {}\n", shell_quoted(arguments.out));
  return kPassed;
}

int judge_command(Arguments& arguments) {
  RunFolder folder(arguments.out);
  defer_interrupts();
  return save_and_print(judge_files(arguments.options.suite, arguments.names, arguments.options), folder,
                        arguments.out);
}

int infer_command(Arguments& arguments) {
  int status = kPassed;
  const char* gap = "";
  for (const Inference& inference : infer(arguments.options)) {
    say("{}{}", std::exchange(gap, "\n"), describe(inference));
    if (!inference.declaration) status = kFailed;
  }
  return status;
}

int audit_command(Arguments& arguments) {
  require_writable_folder(arguments.out);
  const Audit result = audit(arguments.options, arguments.audit);
  write_files(arguments.out, {{"audit.csv", audit_csv(result)}});
  say("{}\n{}. Wrote audit.csv to {}\n", audit_summary(result), result.is_clean() ? "PASSED" : "FAILED", arguments.out);
  return result.is_clean() ? kPassed : kFailed;
}

}  // namespace normcheck
