#include <set>

#include "harness/commands/dispatcher.h"
#include "harness/commands/sweep/sweep.h"
#include "harness/diagnosis/causes/table.h"
#include "harness/run/catalog.h"
#include "harness/run/plan.h"
#include "harness/run/stale.h"
#include "support/files/text_file.h"
#include "support/input_error.h"
#include "support/machine.h"
#include "support/text.h"

namespace normcheck {
namespace {

std::string field_name(const RunOptions& options, std::string_view name) {
  return (options.by_flags ? "--" : "") + std::string(name);
}

// Each name in a filter must be a valid one, and select something.
void filter(Suite& suite, const RunOptions& options) {
  const auto keep = [&](const std::string& field, const std::vector<std::string>& names, auto name_in) {
    for (const std::string& name : names) {
      const auto has_it = [&](const Case& test_case) { return name_in(test_case) == name; };
      if (std::none_of(suite.cases.begin(), suite.cases.end(), has_it))
        reject("{} {} selects no case of {}", field, name, suite.name);
    }
    if (!names.empty())
      std::erase_if(suite.cases, [&](const Case& test_case) { return !contains(names, name_in(test_case)); });
  };
  const std::string op = field_name(options, "op");
  const std::string dtype = field_name(options, "dtype");
  for (const std::string& name : options.ops) at(op, [&] { find_operator(name); });
  for (const std::string& name : options.dtypes) at(dtype, [&] { format(name); });
  keep(op, options.ops, [](const Case& test_case) -> std::string_view { return test_case.problem().op().name; });
  keep(dtype, options.dtypes, [](const Case& test_case) { return test_case.problem().dtype().name; });
}

std::vector<KnownFailure> known_failures(const RunOptions& options) {
  std::set<std::filesystem::path> stock;
  std::error_code none_there;
  for (const auto& file : std::filesystem::directory_iterator(program_folder() / "suites" / "known", none_there)) {
    if (file.path().extension() == ".toml") stock.insert(file);
  }
  std::vector<KnownFailure> records;
  for (const auto& file : stock) records = records + read_known_failures(file);
  for (KnownFailure& record : records) record.is_stock = true;
  for (const auto& file : options.known) records = records + read_known_failures(file);
  for (const KnownFailure& record : records) {
    for (const auto& [op, region] : record.regions) {
      if (!record.explained_by.empty())
        at(record.place, [&, &op = op] { cause_named(find_operator(op), record.explained_by); });
    }
  }
  return records;
}

std::vector<Backend> backends_of(const RunOptions& options, bool every_kernel) {
  if (!options.library.empty()) return {local_backend(options.library, options.ops)};
  const bool names_op = options.ops.empty() && is_case_id(options.suite);
  const std::vector<std::string> ops = names_op ? std::vector{split(options.suite, '/').front()} : options.ops;
  std::vector<Backend> backends = select_backends({options.impls, ops, options.python, options.timeout, every_kernel});
  for (const Backend& backend : backends) {
    if (backend.broken && (options.fail_on.empty() || contains(options.fail_on, backend.name)))
      reject("{}: {}", backend.path, backend.unavailable);
  }
  return backends;
}

void declare(const RunOptions& options, std::vector<Backend>& backends) {
  std::vector<const Operator*> ops;
  for (const Backend& backend : backends) {
    for (const KernelInfo& kernel : backend.kernels) add_once(ops, &find_operator(kernel.op));
  }
  for (Backend& backend : backends) {
    for (KernelInfo& kernel : backend.kernels) {
      kernel.declare(options.declared, ops, field_name(options, ""));
      kernel.may_be_on_gpu = options.may_be_on_gpu || kernel.device == NC_CUDA;
    }
  }
}

// A case of a forward pass stands for its gradient too, where that operator is asked for.
void add_backward_case(Suite& suite, const RunOptions& options) {
  const Case test_case = suite.cases.front();
  const Problem& problem = test_case.problem();
  const Operator* backward = backward_pass(problem.op());
  if (backward == nullptr || !contains(options.ops, backward->name)) return;
  Settings settings = problem.settings();
  std::erase_if(settings, [&](const auto& setting) { return find_named(backward->options, setting.first) == nullptr; });
  at(fmt::format("case '{}' has no gradient", test_case.id()), [&] {
    suite.cases.emplace_back(Problem(*backward, problem.dtype().name, problem.shape(), settings), test_case.inputs(),
                             test_case.seed(), test_case.saved());
  });
}

// A formula that is given as a file stands for its gradient too, where a kernel has that.
std::vector<std::string> formulas_to_sweep(RunOptions& options, const std::vector<Backend>& backends) {
  std::vector<std::string> of_kernels;
  for (const Backend& backend : backends) {
    for (const KernelInfo& kernel : backend.kernels) add_once(of_kernels, kernel.op);
  }
  for (const auto& [file, name] : options.formula_files) {
    const Operator* backward = backward_pass(find_operator(name));
    if (backward != nullptr && contains(of_kernels, backward->name) && contains(stock_suites(), options.suite))
      add_once(options.ops, backward->name);
  }
  return options.ops.empty() ? of_kernels : options.ops;
}

std::vector<SharedInputs> weights_of(const std::vector<Backend>& backends) {
  std::vector<SharedInputs> weights;
  for (const Backend& backend : backends) {
    for (const KernelInfo& kernel : backend.kernels) weights.push_back(share_inputs(kernel.weights));
  }
  return weights;
}

// Those that this run can have. A formula that has been edited since takes the cases of its name.
std::vector<Case> found_cases(const RunOptions& options, const std::vector<SharedInputs>& weights) {
  std::vector<Case> cases;
  for (const std::string& id : options.found) {
    for (const std::string& spelling : {id, id_without_hash(id)}) {
      try {
        cases.push_back(Case::parse(spelling, weights));
        break;
      } catch (const InputError&) {
        continue;  // its operator, or its weights, are those of another run
      }
    }
  }
  return cases;
}

void warn_of_idle_records(Sweep& sweep) {
  for (const KnownFailure& record : sweep.known) {
    const auto has_its_kernel = [&](const Backend& backend) {
      return std::ranges::any_of(
          backend.kernels, [&](const KernelInfo& one) { return record.concerns(one.name, find_operator(one.op)); });
    };
    // Other operators than those of this run may well have their records in the file.
    const auto is_swept = [&](const Job& job) { return record.regions.contains(job.test_case->problem().op().name); };
    const bool is_set_aside = !sweep.options.ops.empty() && std::ranges::none_of(sweep.jobs, is_swept);
    if (record.is_stock || is_set_aside || std::ranges::any_of(sweep.backends, has_its_kernel)) continue;
    sweep.warnings.push_back(
        fmt::format("the known failure at {} matches no kernel: none is named {} and has its operators and outputs",
                    record.place, record.impl));
  }
}

// One that has been given a name, such as `old`, may well be meant to be older.
void warn_of_stale_libraries(Sweep& sweep) {
  for (const Backend& backend : sweep.backends) {
    const bool is_library = !backend.given_as.empty() && !backend.kernels.empty() && backend.kernels[0].host.empty();
    if (!is_library || !backend.kernels[0].alias.empty()) continue;
    if (const std::string source = source_newer_than(backend.path); !source.empty()) {
      sweep.warnings.push_back(
          fmt::format("{} is older than {}, so it may not be a build of this commit", backend.given_as, source));
    }
  }
}

Sweep assemble(const RunOptions& options, Suite suite, std::vector<Backend> backends, size_t timed, bool edges) {
  constexpr double kUsableMemory = 0.8;  // the rest is for the kernels' own needs
  Sweep sweep{options,        suite.name,   std::move(suite.cases), std::move(backends), known_failures(options),
              suite.warnings, suite.domains};
  for (const std::string& name : options.fail_on)
    at("--fail-on", [&] { require_named(sweep.backends, "back end", name); });
  declare(options, sweep.backends);
  sweep.jobs = plan_jobs(sweep.cases, sweep.backends, timed, edges);
  warn_of_idle_records(sweep);
  warn_of_stale_libraries(sweep);
  sweep.limits = {.jobs = options.jobs > 0 ? options.jobs : std::max(available_cores() / options.threads, 1),
                  .threads = options.threads,
                  .timeout = options.timeout,
                  .memory = kUsableMemory * available_memory(),
                  .dispatcher = answer_here,
                  .cores = options.jobs > 0 ? options.jobs : available_cores()};
  if (!options.library.empty()) sweep.limits.jobs = 1;
  std::set<std::string_view> planned;
  for (const Job& job : sweep.jobs) {
    for (const KernelInfo* kernel : job.kernels) planned.insert(kernel->path);
    if (job.timed) require_room(job, job.bytes() + timing_bytes(job), sweep.limits.memory);
  }
  for (const Backend& backend : sweep.backends) {
    sweep.limits.gpus = std::max(sweep.limits.gpus, backend.gpus);
    if ((!options.impls.empty() || !options.library.empty()) && !planned.contains(backend.path)) {
      reject("{}{} has no kernel for the chosen cases", options.by_flags ? "--impl: " : "", backend.name);
    }
  }
  if (options.by_flags) sweep.fingerprint = fingerprint_of(sweep.jobs, sweep.backends, sweep.known, sweep.limits);
  if (options.by_flags && options.search > 0) sweep.fingerprint["seed"] = std::to_string(options.seed);
  // Each shard of a search draws cases of its own.
  if (options.shard && !options.only_searches) sweep.jobs = options.shard->share_of(std::move(sweep.jobs));
  return sweep;
}

}  // namespace

Suite suite_of(const RunOptions& options, std::vector<SharedInputs> at_hand) {
  for (const Case& test_case : options.from.empty() ? std::vector<Case>() : load_suite(options.from).cases)
    at_hand.push_back(test_case.saved());
  Suite suite = is_case_id(options.suite) ? Suite{.name = "the case", .cases = {Case::parse(options.suite, at_hand)}}
                                          : load_suite(options.suite);
  if (is_case_id(options.suite)) add_backward_case(suite, options);
  add_formula_cases(suite, options.suite, options.ops);
  filter(suite, options);
  return suite;
}

Declaration declaration_for(const RunOptions& options, const Operator& op, const std::vector<const Operator*>& ops) {
  return Declaration::parse(options.declared, op, ops, field_name(options, ""));
}

Sweep prepare(const RunOptions& given) {
  RunOptions options = given;
  // A case id may name the weights of a kernel, and a suite may ask for every kernel.
  const bool is_case = is_case_id(options.suite);
  std::vector<Backend> backends = is_case ? backends_of(options, false) : std::vector<Backend>();
  const std::vector<SharedInputs> weights = weights_of(backends);
  Suite suite = is_case ? suite_of(options, weights) : load_suite(options.suite);
  for (const std::string& name : options.ops) at(field_name(options, "op"), [&] { find_operator(name); });
  std::vector<Suite> further;
  for (const std::string& name : options.also_judged) {
    further.push_back(is_case_id(name) ? Suite{.name = name, .cases = {Case::parse(name, weights)}} : load_suite(name));
    suite.every_kernel = suite.every_kernel || further.back().every_kernel;
  }
  RunOptions for_kernels = options;  // which may name the suite's formulas without their hashes
  if (options.ops.empty()) {
    // A stock suite sweeps many operators, and so says nothing of what a kernel computes.
    for (const Case& test_case : suite.cases) {
      if (!is_in_a_stock_suite(test_case.problem().op())) add_once(for_kernels.ops, test_case.problem().op().name);
    }
  }
  if (!is_case) backends = backends_of(for_kernels, suite.every_kernel);
  const std::vector<std::string> formulas = is_case ? options.ops : formulas_to_sweep(options, backends);
  add_formula_cases(suite, options.suite, formulas);
  std::set<std::string> timed;
  for (size_t i = 0; options.times && i < suite.cases.size(); ++i) timed.insert(suite.cases[i].id());
  for (Suite& more : further) {
    add_formula_cases(more, options.also_judged[&more - further.data()], formulas);
    suite.name += " and " + more.name;
    for (const std::string& warning : more.warnings) add_once(suite.warnings, warning);
    suite.domains.merge(more.domains);
    add_new_cases(suite.cases, std::move(more.cases));
  }
  const std::vector<Case> found = found_cases(options, weights_of(backends));
  add_new_cases(suite.cases, found);
  filter(suite, options);
  const size_t count =
      std::count_if(suite.cases.begin(), suite.cases.end(), [&](const Case& one) { return timed.contains(one.id()); });
  options.found.clear();
  for (const Case& test_case : found) options.found.push_back(test_case.id());
  return assemble(options, std::move(suite), std::move(backends), count, !is_case || !options.also_judged.empty());
}

Sweep prepare(const RunOptions& options, Suite suite) {
  return assemble(options, std::move(suite), backends_of(options, false), 0, false);
}

}  // namespace normcheck
