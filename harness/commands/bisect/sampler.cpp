#include "harness/commands/bisect/sampler.h"

#include "harness/commands/bisect/worktree.h"
#include "harness/commands/sweep/sweep.h"
#include "harness/run/catalog.h"
#include "support/input_error.h"
#include "support/interrupt.h"
#include "support/process.h"
#include "support/text.h"

namespace normcheck {
namespace {

std::string last_lines(const std::string& text) {
  std::vector<std::string> lines = split(text, '\n');
  lines.erase(lines.begin(), lines.end() - std::min<std::ptrdiff_t>(std::ssize(lines), 8));
  return lines.empty() ? "" : "\n    " + join(lines, "\n    ");
}

void narrow(std::vector<Job>& jobs, const Reproducer& reproducer) {
  for (Job& job : jobs) {
    const auto kernel = std::ranges::find(job.kernels, reproducer.impl, &KernelInfo::name);
    const bool stays = kernel != job.kernels.end() && contains(reproducer.cases, job.test_case->id());
    job = stays ? Job{job.test_case, {*kernel}, {job.skip_reasons[kernel - job.kernels.begin()]}, job.timed} : Job{};
  }
  std::erase_if(jobs, [](const Job& job) { return job.kernels.empty(); });
}

// All of them, at each commit: a test's random inputs may hang on the tests before it.
SavedRun run_tests(const std::vector<std::string>& tests, const RunOptions& options) {
  const ScratchFolder out;
  const std::vector<std::string> start = {
      interpreter({}, false), "-m", "pytest", "-q", "--tb=line", "--normcheck-out=" + out.path.string()};
  const Ended ended = run_program(start + tests);
  const std::string told = last_lines(ended.output + ended.errors);
  if (!std::filesystem::exists(out.path / "run.json")) throw Untestable{"pytest has saved no run" + told};
  SavedRun run = read_run(out.path);
  const auto is_among = [](const std::vector<std::string>& names, std::string_view name) {
    return names.empty() || std::ranges::any_of(names, [&](const std::string& one) { return lowercase(one) == name; });
  };
  std::erase_if(run.accuracy, [&](const AccuracyRow& row) {
    return !is_among(options.ops, row.op) || !is_among(options.dtypes, row.dtype);
  });
  if (!run.manifest.complete || run.accuracy.empty())
    throw Untestable{"its tests do not all run, or judge nothing" + told};
  return run;
}

}  // namespace

void Sampler::check_options() const {
  if (tests.empty() && options.impls.empty()) reject("--impl is required, or else --pytest");
  if (!tests.empty() && options.times) reject("--pytest has no timings");
  if (!tests.empty()) return;
  // With several suites, a filter need not select from each.
  if (!is_case_id(options.suite)) options.also_judged.empty() ? suite_of(options) : load_suite(options.suite);
  for (const std::string& suite : options.also_judged) {
    if (!is_case_id(suite)) load_suite(suite);
  }
  if (is_case_id(options.suite) && options.suite.find("/saved=") == std::string::npos) Case::parse(options.suite);
  for (const std::string& file : options.known) read_known_failures(file);
  std::vector<const Operator*> ops;
  ops.reserve(options.ops.size());
  for (const std::string& name : options.ops) ops.push_back(&find_operator(name));
  for (const Operator* op : ops) declaration_for(options, *op, ops);
}

void Sampler::build(const std::filesystem::path& folder) const {
  if (build_command.empty()) return;
  const Ended ended = run_program({"/bin/sh", "-c", "exec 2>&1\n" + build_command}, folder);
  if (!ended.is_ok) throw Untestable{"it does not build" + last_lines(ended.output + ended.errors)};
}

SavedRun Sampler::run(const Reproducer* reproducer, bool explains) const {
  if (!tests.empty()) return run_tests(tests, options);
  Sweep sweep;
  try {
    sweep = prepare(options);
    if (reproducer != nullptr) narrow(sweep.jobs, *reproducer);
    run_sweep(sweep, false);
  } catch (const InputError& error) {
    throw Untestable{fmt::format("it does not load: {}", error.what())};
  }
  if (!sweep.complete) throw Interrupted();
  // A Python function may import only when it is called.
  const auto broken = std::ranges::find(sweep.judged.results, Absence::import_failed, &Result::absence);
  if (broken != sweep.judged.results.end()) throw Untestable{"it does not import: " + broken->cause};
  settle(sweep, explains ? 8 : 0);
  return save(sweep);
}

}  // namespace normcheck
