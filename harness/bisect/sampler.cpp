#include "harness/bisect/sampler.h"

#include "harness/bisect/process.h"
#include "harness/files/text_file.h"
#include "harness/run/interrupt.h"
#include "harness/session/session.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

std::string last_lines(const std::string& text) {
  std::vector<std::string> lines = split(text, '\n');
  lines.erase(lines.begin(), lines.end() - std::min<std::ptrdiff_t>(std::ssize(lines), 8));
  return lines.empty() ? "" : "\n    " + join(lines, "\n    ");
}

// A Python function may import only when it is called.
bool fails_to_import(const Result& result) {
  return result.verdict == Verdict::crash &&
         std::ranges::any_of(std::array{"ImportError", "ModuleNotFoundError", "SyntaxError", "IndentationError"},
                             [&](const char* name) { return result.cause.find(name) != std::string::npos; });
}

void narrow(std::vector<Job>& jobs, const Witness& witness) {
  for (Job& job : jobs) {
    const auto kernel = std::ranges::find(job.kernels, witness.impl, &KernelInfo::name);
    const bool stays = kernel != job.kernels.end() && contains(witness.cases, job.subject->id());
    job = stays ? Job{job.subject, {*kernel}, {job.objections[kernel - job.kernels.begin()]}, job.timed} : Job{};
  }
  std::erase_if(jobs, [](const Job& job) { return job.kernels.empty(); });
}

}  // namespace

void Sampler::check_order() const {
  if (!is_case_id(order.subject)) suite_of(order);
  if (is_case_id(order.subject) && order.subject.find("/saved=") == std::string::npos) Case::parse(order.subject);
  for (const std::string& file : order.known) read_known_failures(file);
  std::vector<const Operator*> ops;
  ops.reserve(order.ops.size());
  for (const std::string& name : order.ops) ops.push_back(&find_operator(name));
  for (const Operator* op : ops) declaration_for(order, *op, ops);
}

void Sampler::build(const std::filesystem::path& folder) const {
  if (build_command.empty()) return;
  const Ended ended = run_program({"/bin/sh", "-c", build_command}, folder);
  if (!ended.is_ok) throw Untestable{"it does not build" + last_lines(ended.output)};
}

SavedRun Sampler::run(const Witness* witness) const {
  Report report;
  try {
    report = prepare(order);
    if (witness != nullptr) narrow(report.jobs, *witness);
    sweep(report, false);
  } catch (const InputError& error) {
    throw Untestable{fmt::format("it does not load: {}", error.what())};
  }
  if (!report.complete) throw Interrupted();
  const auto broken = std::ranges::find_if(report.judged.results, fails_to_import);
  if (broken != report.judged.results.end()) throw Untestable{"it does not import: " + broken->cause};
  apply_known_failures(report);
  write_files(scratch, files_of(report));
  return read_run(scratch);
}

}  // namespace normcheck
