// run, bench and replay.
#include <chrono>
#include <set>

#include "harness/cases/suite.h"
#include "harness/cli/commands.h"
#include "harness/files/text_file.h"
#include "harness/report/layout.h"
#include "harness/report/progress.h"
#include "harness/run/catalog.h"
#include "harness/run/interrupt.h"
#include "harness/run/machine.h"
#include "harness/worker/library.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

namespace fs = std::filesystem;

// Each name in a filter must be a valid one, and select something.
void filter(Suite& suite, const Arguments& arguments) {
  const auto keep = [&](std::string_view flag, const std::vector<std::string>& names, auto name_in) {
    for (const std::string& name : names) {
      const auto has_it = [&](const Case& subject) { return name_in(subject) == name; };
      if (std::none_of(suite.cases.begin(), suite.cases.end(), has_it))
        reject("{} {} selects no case of {}", flag, name, suite.name);
    }
    if (!names.empty())
      std::erase_if(suite.cases, [&](const Case& subject) { return !contains(names, name_in(subject)); });
  };
  for (const std::string& name : arguments.ops) at("--op", [&] { find_operator(name); });
  for (const std::string& name : arguments.dtypes) at("--dtype", [&] { format(name); });
  keep("--op", arguments.ops, [](const Case& subject) -> std::string_view { return subject.problem().op().name; });
  keep("--dtype", arguments.dtypes, [](const Case& subject) { return subject.problem().dtype().name; });
}

// A contract on the command line takes the place of the kernels' own; features add to theirs.
void declare(const Arguments& arguments, Report& report) {
  const std::string contract =
      at("--contract", [&] { return Contract::parse(arguments.contract.value_or("")).text(); });
  const std::vector<std::string> supports =
      at("--supports", [&] { return parse_supports(arguments.supports.value_or("")); });
  for (Backend& backend : report.backends) {
    for (KernelInfo& kernel : backend.kernels) {
      if (arguments.contract) kernel.contract = contract;
      kernel.supports = kernel.supports + supports;
    }
  }
  if (arguments.contract) report.replay_flags += " --contract " + contract;
  if (!supports.empty()) report.replay_flags += " --supports " + join(supports, ",");
  if (arguments.threads != 1) report.replay_flags += fmt::format(" --threads {}", arguments.threads);
  if (arguments.timeout != Arguments().timeout) report.replay_flags += " --timeout " + spell(arguments.timeout);
}

std::vector<KnownFailure> known_failures(const Arguments& arguments) {
  std::vector<fs::path> files;
  std::error_code none_there;
  for (const auto& file : fs::directory_iterator(program_folder() / "suites" / "known", none_there)) {
    if (file.path().extension() == ".toml") files.push_back(file);
  }
  std::sort(files.begin(), files.end());
  files.insert(files.end(), arguments.known.begin(), arguments.known.end());
  std::vector<KnownFailure> records;
  for (const fs::path& file : files) records = records + read_known_failures(file);
  return records;
}

// An emulator runs only when it is named, and is not missed when it is not there.
bool is_stand_in(const Backend& backend) {
  return backend.kernels.empty() ? backend.name.ends_with("-emulated") : backend.kernels[0].device == NC_EMULATED;
}

// Reads and checks all that the user gave, before anything runs.
Report prepare(Suite suite, const Arguments& arguments) {
  constexpr double kUsableMemory = 0.8;  // the rest is for the kernels' own needs
  filter(suite, arguments);
  Report report{.suite = suite.name, .cases = std::move(suite.cases), .known = known_failures(arguments)};
  report.backends = select_backends(arguments.impls, suite.every_kernel, arguments.timeout);
  if (arguments.impls.empty()) std::erase_if(report.backends, is_stand_in);
  for (const Backend& backend : report.backends) {
    if (backend.broken) reject("{}: {}", backend.path, backend.unavailable);
  }
  declare(arguments, report);
  report.limits = {arguments.jobs > 0 ? arguments.jobs : std::max(available_cores() / arguments.threads, 1),
                   arguments.threads, arguments.timeout, kUsableMemory * available_memory()};
  for (const Backend& backend : report.backends) report.limits.gpus = std::max(report.limits.gpus, backend.gpus);
  for (const Backend& backend : arguments.impls.empty() ? std::vector<Backend>() : report.backends) {
    if (plan_jobs(report.cases, {backend}).empty())
      reject("--impl: {} has no kernel for the chosen cases", backend.name);
  }
  return report;
}

// Judges all cases, and times those that `is_timed` picks, if it is given.
void sweep(Report& report, const OnProgress& on_judged, const std::function<bool(const Case&)>& is_timed = {}) {
  const auto start = std::chrono::steady_clock::now();
  const std::vector<Job> jobs = plan_jobs(report.cases, report.backends);
  std::vector<Job> timed;
  for (const Job& job : jobs) {
    if (!is_timed || !is_timed(*job.subject)) continue;
    require_room(job, job.bytes() + timing_bytes(job), report.limits.memory);
    timed.push_back(job);
  }
  defer_interrupts();
  report.judged = judge_jobs(jobs, report.limits, on_judged);
  if (is_timed) {
    Progress progress("timing");
    report.timings = time_jobs(was_interrupted() ? std::vector<Job>() : timed, report.limits, report.judged.results,
                               std::ref(progress));
  }
  for (Result& result : report.judged.results) {
    apply_known_failures(report.known, backend_of(report, result.impl).version, result);
  }
  if (report.timings) copy_verdicts(report.judged.results, *report.timings);
  report.complete = !was_interrupted();
  report.sort();
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Prints the last line, and gives the exit status. A back end that was asked for must have had something judged.
int conclude(const Report& report, const Arguments& arguments, const std::string& more) {
  const auto judged = [&](const Backend& backend) {
    return std::any_of(report.judged.results.begin(), report.judged.results.end(), [&](const Result& result) {
      return is_decided(result.verdict) && &backend_of(report, result.impl) == &backend;
    });
  };
  const auto idle = std::find_if_not(report.backends.begin(), report.backends.end(), judged);
  std::pair<std::string, int> end = {"PASSED", kPassed};
  if (!arguments.impls.empty() && idle != report.backends.end())
    end = {"NOTHING WAS JUDGED of " + idle->name, kBadInput};
  if (std::none_of(report.backends.begin(), report.backends.end(), judged)) end = {"NOTHING WAS JUDGED", kBadInput};
  if (report.failed()) end = {"FAILED", kFailed};
  if (!report.complete) end.first = "INCOMPLETE: the run was interrupted";
  fmt::print("\n{}{}\n", printable(end.first), more);
  end_if_interrupted();
  return end.second;
}

int sweep_and_save(Suite suite, const Arguments& arguments, const std::function<bool(const Case&)>& is_timed = {}) {
  Report report = prepare(std::move(suite), arguments);
  const fs::path folder = arguments.out;
  require_writable_folder(folder);
  {
    Progress progress("judging");
    sweep(report, std::ref(progress), is_timed);
  }
  std::vector<std::pair<fs::path, std::string>> files = {{folder / "accuracy.csv", accuracy_csv(report)}};
  if (report.timings) files.emplace_back(folder / "speed.csv", speed_csv(report));
  files.emplace_back(folder / "run.json", run_json(report));
  write_files(files);
  fmt::print("{}", summary(report));
  return conclude(
      report, arguments,
      fmt::format(". Wrote accuracy.csv{} and run.json to {}", report.timings ? ", speed.csv" : "", arguments.out));
}

}  // namespace

int run_command(const Arguments& arguments) { return sweep_and_save(load_suite(arguments.subject), arguments); }

int bench_command(const Arguments& arguments) {
  Suite suite = load_suite(arguments.subject);
  std::set<std::string> timed;
  for (const Case& subject : suite.cases) timed.insert(subject.id());
  for (const std::string& name : arguments.also_judged) {
    Suite more = load_suite(name);
    suite.name += " and " + more.name;
    suite.every_kernel = suite.every_kernel || more.every_kernel;
    add_new_cases(suite.cases, std::move(more.cases));
  }
  return sweep_and_save(std::move(suite), arguments, [&](const Case& subject) { return timed.contains(subject.id()); });
}

int replay_command(const Arguments& arguments) {
  Report report = prepare({.name = "the case", .cases = {Case::parse(arguments.subject)}}, arguments);
  sweep(report, [](size_t, size_t) {});
  fmt::print("{}", explanation(report));
  return conclude(report, arguments, "");
}

}  // namespace normcheck
