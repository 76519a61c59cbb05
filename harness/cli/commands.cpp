#include "harness/cli/commands.h"

#include <utility>

#include "harness/audit/audit.h"
#include "harness/files/text_file.h"
#include "harness/infer/infer.h"
#include "harness/report/layout.h"
#include "harness/run/interrupt.h"
#include "harness/session/dump.h"
#include "harness/session/judge_saved.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

int print_conclusion(const Conclusion& end, const std::string& more) {
  fmt::print("\n{}{}\n", printable(end.line), more);
  end_if_interrupted();
  return end.status;
}

int save_and_print(Report report, const Arguments& arguments, Journal* journal = nullptr) {
  const Conclusion end = conclude(report, arguments.order);
  write_files(arguments.out, files_of(report));
  if (journal != nullptr && report.complete) journal->discard();
  fmt::print("{}", summary(report));
  return print_conclusion(end, fmt::format(". Wrote accuracy.csv{} and run.json to {}",
                                           report.timings ? ", speed.csv" : "", arguments.out));
}

}  // namespace

int run_command(Arguments& arguments) {
  Report report = prepare(arguments.order);
  require_writable_folder(arguments.out);
  Fingerprint of_shard = report.fingerprint;
  of_shard["shard"] = report.shard.value_or(Shard()).text();
  Journal journal(arguments.out, of_shard, arguments.resumes);
  defer_interrupts();
  sweep(report, true, &journal);
  settle(report);
  return save_and_print(std::move(report), arguments, &journal);
}

int bench_command(Arguments& arguments) {
  arguments.order.times = true;
  return run_command(arguments);
}

int replay_command(Arguments& arguments) {
  if (!is_case_id(arguments.order.subject)) Case::parse(arguments.order.subject);  // which says what is wrong with it
  Report report = prepare(arguments.order);
  defer_interrupts();
  sweep(report, false);
  settle(report);
  fmt::print("{}", explanation(report));
  return print_conclusion(conclude(report, arguments.order), "");
}

int dump_command(Arguments& arguments) {
  const Dumped dumped =
      dump(arguments.order, arguments.out, arguments.format == "raw" ? ".json" : "." + arguments.format);
  fmt::print("Wrote {} cases to {}; {} lists their options, inputs and outputs.\n", dumped.cases, arguments.out,
             kDumpIndex);
  if (dumped.left_out > 0) fmt::print("Left out {} that need strides or more than is declared.\n", dumped.left_out);
  fmt::print("Add the outputs, then: normcheck judge {}\n", shell_quoted(arguments.out));
  return kPassed;
}

int judge_command(Arguments& arguments) {
  require_writable_folder(arguments.out);
  return save_and_print(judge_files(arguments.order.subject, arguments.names, arguments.order), arguments);
}

int infer_command(Arguments& arguments) {
  int status = kPassed;
  const char* gap = "";
  for (const Inference& inference : infer(arguments.order)) {
    fmt::print("{}{}", std::exchange(gap, "\n"), describe(inference));
    if (!inference.declaration) status = kFailed;
  }
  return status;
}

int audit_command(Arguments& arguments) {
  require_writable_folder(arguments.out);
  const Audit result = audit(arguments.order, arguments.seeds);
  write_files(arguments.out, {{"audit.csv", audit_csv(result)}});
  fmt::print("{}\n{}. Wrote audit.csv to {}\n", audit_summary(result), result.is_clean() ? "PASSED" : "FAILED",
             arguments.out);
  return result.is_clean() ? kPassed : kFailed;
}

}  // namespace normcheck
