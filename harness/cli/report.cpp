#include "harness/cli/report.h"

#include "harness/cli/commands.h"
#include "harness/files/text_file.h"
#include "harness/publish/escape.h"
#include "harness/publish/publication.h"
#include "support/input_error.h"

namespace normcheck {

void add_report_flags(CLI::App& command, ReportOrder& order) {
  // An unset variable in a script must not pass for a flag that was left out.
  const auto filled = [](const std::string& text) { return std::string(text.empty() ? "it is empty" : ""); };
  command.add_option("folder", order.folder, "What run, bench, judge or merge has written")->required();
  command.add_option("--baseline", order.baseline, "An earlier run to compare it with")->type_name("DIR");
  command.add_option("--versus", order.versus, "The kernel that speed-ups are taken over")->type_name("IMPL");
  command.add_option("--out", order.out, "The folder to write to (the run's own)")->type_name("DIR");
  command.add_option("--problem", order.problems, "Report this as a failure too, even with no run there; may repeat")
      ->allow_extra_args(false)
      ->type_name("TEXT");
  for (const char* name : {"folder", "--baseline", "--versus", "--out"}) command.get_option(name)->check(filled);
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

}  // namespace normcheck
