#include <set>

#include "harness/files/text_file.h"
#include "harness/report/layout.h"
#include "harness/run/catalog.h"
#include "harness/run/machine.h"
#include "harness/run/plan.h"
#include "harness/session/session.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

std::string field_name(const Order& order, std::string_view name) {
  return (order.by_flags ? "--" : "") + std::string(name);
}

// Each name in a filter must be a valid one, and select something.
void filter(Suite& suite, const Order& order) {
  const auto keep = [&](const std::string& field, const std::vector<std::string>& names, auto name_in) {
    for (const std::string& name : names) {
      const auto has_it = [&](const Case& subject) { return name_in(subject) == name; };
      if (std::none_of(suite.cases.begin(), suite.cases.end(), has_it))
        reject("{} {} selects no case of {}", field, name, suite.name);
    }
    if (!names.empty())
      std::erase_if(suite.cases, [&](const Case& subject) { return !contains(names, name_in(subject)); });
  };
  const std::string op = field_name(order, "op");
  const std::string dtype = field_name(order, "dtype");
  for (const std::string& name : order.ops) at(op, [&] { find_operator(name); });
  for (const std::string& name : order.dtypes) at(dtype, [&] { format(name); });
  keep(op, order.ops, [](const Case& subject) -> std::string_view { return subject.problem().op().name; });
  keep(dtype, order.dtypes, [](const Case& subject) { return subject.problem().dtype().name; });
}

std::vector<KnownFailure> known_failures(const Order& order) {
  std::set<std::filesystem::path> stock;
  std::error_code none_there;
  for (const auto& file : std::filesystem::directory_iterator(program_folder() / "suites" / "known", none_there)) {
    if (file.path().extension() == ".toml") stock.insert(file);
  }
  std::vector<KnownFailure> records;
  for (const auto& file : stock) records = records + read_known_failures(file);
  for (KnownFailure& record : records) record.is_stock = true;
  for (const auto& file : order.known) records = records + read_known_failures(file);
  return records;
}

std::vector<Backend> backends_of(const Order& order, bool every_kernel) {
  if (!order.library.empty()) return {local_backend(order.library)};
  const bool names_op = order.ops.empty() && is_case_id(order.subject);
  const std::vector<std::string> ops = names_op ? std::vector{split(order.subject, '/').front()} : order.ops;
  std::vector<Backend> backends = select_backends({order.impls, ops, order.python, order.timeout, every_kernel});
  for (const Backend& backend : backends) {
    if (backend.broken) reject("{}: {}", backend.path, backend.unavailable);
  }
  return backends;
}

void declare(const Order& order, std::vector<Backend>& backends) {
  std::vector<const Operator*> ops;
  for (const Backend& backend : backends) {
    for (const KernelInfo& kernel : backend.kernels) ops.push_back(&find_operator(kernel.op));
  }
  for (Backend& backend : backends) {
    for (KernelInfo& kernel : backend.kernels) {
      kernel.declared = kernel.declared.with(declaration_for(order, find_operator(kernel.op), ops));
    }
  }
}

// What a replay needs beside the case and the kernel.
std::string replay_flags(const Order& order) {
  std::string flags;
  for (const DeclarationField& field : kDeclarationFields) {
    const std::string& text = order.declared.*field.text;
    if (!text.empty()) flags += fmt::format(" --{} {}", field.name, shell_quoted(text));
  }
  if (order.threads != 1) flags += fmt::format(" --threads {}", order.threads);
  if (order.timeout != Order().timeout) flags += " --timeout " + spell(order.timeout);
  return flags;
}

std::string how_to_repeat(const Order& order, const Backend& backend, const Result& result) {
  const Case& subject = *result.subject;
  if (!order.by_flags) return subject.saved() ? "" : fmt::format("to run it alone: suite=\"{}\"", subject.id());
  std::string flags = backend.given_as.empty() ? "" : " --impl " + shell_quoted(backend.given_as);
  if (backend.given_as.empty() || result.impl != backend.name) flags += " --impl " + shell_quoted(result.impl);
  const std::string& source = is_case_id(order.subject) ? order.from : order.subject;
  if (subject.saved() && backend.kernels.front().weights.empty()) flags += " --from " + shell_quoted(source);
  return "normcheck replay " + subject.id() + flags + replay_flags(order);
}

Report assemble(const Order& order, Suite suite, std::vector<Backend> backends, size_t timed, bool edges) {
  constexpr double kUsableMemory = 0.8;  // the rest is for the kernels' own needs
  Report report{.suite = suite.name,
                .cases = std::move(suite.cases),
                .backends = std::move(backends),
                .known = known_failures(order)};
  declare(order, report.backends);
  report.jobs = plan_jobs(report.cases, report.backends, timed, edges);
  report.limits = {order.jobs > 0 ? order.jobs : std::max(available_cores() / order.threads, 1), order.threads,
                   order.timeout, kUsableMemory * available_memory()};
  if (!order.library.empty()) report.limits.jobs = 1;
  if (order.times) report.timings.emplace();
  report.replay_flags = replay_flags(order);
  report.how_to_repeat = std::bind_front(how_to_repeat, order);
  std::set<std::string_view> planned;
  for (const Job& job : report.jobs) {
    for (const KernelInfo* kernel : job.kernels) planned.insert(kernel->path);
    if (job.timed) require_room(job, job.bytes() + timing_bytes(job), report.limits.memory);
  }
  for (const Backend& backend : report.backends) {
    report.limits.gpus = std::max(report.limits.gpus, backend.gpus);
    if ((!order.impls.empty() || !order.library.empty()) && !planned.contains(backend.path)) {
      reject("{}{} has no kernel for the chosen cases", order.by_flags ? "--impl: " : "", backend.name);
    }
  }
  if (order.by_flags) report.fingerprint = fingerprint_of(report.jobs, report.backends, report.known, report.limits);
  report.shard = order.shard;
  if (order.shard) report.jobs = order.shard->share_of(std::move(report.jobs));
  return report;
}

}  // namespace

Suite suite_of(const Order& order, std::vector<SharedInputs> at_hand) {
  for (const Case& subject : order.from.empty() ? std::vector<Case>() : load_suite(order.from).cases)
    at_hand.push_back(subject.saved());
  Suite suite = is_case_id(order.subject) ? Suite{.name = "the case", .cases = {Case::parse(order.subject, at_hand)}}
                                          : load_suite(order.subject);
  filter(suite, order);
  return suite;
}

Declaration declaration_for(const Order& order, const Operator& op, const std::vector<const Operator*>& ops) {
  return order.declared.checked(op, ops, field_name(order, ""));
}

Report prepare(const Order& order) {
  if (is_case_id(order.subject)) {
    std::vector<Backend> backends = backends_of(order, false);
    std::vector<SharedInputs> weights;
    for (const Backend& backend : backends) {
      for (const KernelInfo& kernel : backend.kernels) weights.push_back(share_inputs(kernel.weights));
    }
    return assemble(order, suite_of(order, weights), std::move(backends), order.times ? 1 : 0, false);
  }
  Suite suite = load_suite(order.subject);
  std::set<std::string> timed;
  for (size_t i = 0; order.times && i < suite.cases.size(); ++i) timed.insert(suite.cases[i].id());
  for (const std::string& name : order.also_judged) {
    Suite more = load_suite(name);
    suite.name += " and " + more.name;
    suite.every_kernel = suite.every_kernel || more.every_kernel;
    add_new_cases(suite.cases, std::move(more.cases));
  }
  filter(suite, order);
  const size_t count =
      std::count_if(suite.cases.begin(), suite.cases.end(), [&](const Case& one) { return timed.contains(one.id()); });
  std::vector<Backend> backends = backends_of(order, suite.every_kernel);
  return assemble(order, std::move(suite), std::move(backends), count, true);
}

Report prepare(const Order& order, Suite suite) {
  return assemble(order, std::move(suite), backends_of(order, false), 0, false);
}

}  // namespace normcheck
