// From a sweep to the saved run.
#include <fmt/chrono.h>

#include "harness/cases/recording.h"
#include "harness/cases/suites/domains.h"
#include "harness/commands/sweep/sweep.h"
#include "harness/run/timing/copy.h"
#include "support/input_error.h"
#include "support/interrupt.h"
#include "support/machine.h"
#include "support/terminal.h"

namespace normcheck {
namespace {

RowKey row_key(const std::string& impl, const Case& test_case, Texts& texts) {
  const Problem& problem = test_case.problem();
  return {texts.share(impl),    problem.op().name, texts.share(test_case.id()),
          problem.dtype().name, problem.rows(),    problem.cols()};
}

SpeedRow row_of(const Timing& timing, int threads, Texts& texts) {
  const Figures& figures = timing.figures;
  return {row_key(timing.impl, *timing.test_case, texts),
          threads,
          timing.cold,
          figures.nanoseconds,
          figures.vs_copy,
          static_cast<double>(bytes_moved(*timing.test_case)) / figures.nanoseconds.median,
          figures.copy_nanoseconds,
          timing.verdict,
          texts.share(figures.note),
          figures.cpu_nanoseconds,
          figures.gauge};
}

// What a replay needs beside the case and the kernel.
std::string replay_flags(const RunOptions& options) {
  std::vector<std::string> flags;
  for (const DeclarationField& field : kDeclarationFields) {
    const std::string& text = options.declared.*field.text;
    if (!text.empty()) flags.push_back(fmt::format("--{} {}", field.name, shell_quoted(text)));
  }
  for (const auto& [file, name] : options.formula_files) flags.push_back("--op " + shell_quoted(file));
  if (options.threads != 1) flags.push_back(fmt::format("--threads {}", options.threads));
  if (options.timeout != RunOptions().timeout) flags.push_back("--timeout " + to_text(options.timeout));
  return join(flags, " ");
}

ListedFailure listed(const Failure& failure, const Sweep& sweep, const SavedRun& run) {
  const Result& smallest = failure.smallest;
  const Case& test_case = *smallest.test_case;
  const RunOptions& options = sweep.options;
  ListedFailure entry{.impl = smallest.impl,
                      .op = test_case.problem().op().name,
                      .dtypes = failure.dtypes,
                      .outputs = failure.outputs,
                      .verdict = std::string(name_of(smallest.verdict)),
                      .cause = smallest.cause,
                      .cases = failure.count,
                      .smallest = test_case.id(),
                      .region = failure.region,
                      .likely_cause = failure.likely_cause,
                      .advice = failure.advice.sure.as_keywords(),
                      .was_examined = failure.was_examined,
                      .worst = smallest.worst.row >= 0          ? describe_worst(smallest)
                               : smallest.cause == cause::kGain ? smallest.note
                                                                : "",
                      .configs = smallest.configs,
                      .traceback = smallest.traceback,
                      .severity = failure.severity};
  if (sweep.sources.contains(test_case.id())) {
    entry.hint = "in " + sweep.sources.at(test_case.id());
  } else if (options.by_flags) {
    entry.replay = run.replay_command(smallest.impl, test_case.id());
    if (test_case.saved() && sweep.backend_of(smallest.impl).kernels.front().weights.empty())
      entry.replay += " --from " + shell_quoted(is_case_id(options.suite) ? options.from : options.suite);
  } else if (!test_case.saved()) {
    entry.hint = fmt::format("to run it alone: suite=\"{}\"", test_case.id());
  }
  return entry;
}

// A dtype that it takes in one pass it must take in the other.
void require_both_passes(std::map<std::string, bool>& judged, const Group& group, const std::string& backend,
                         const std::vector<std::string>& ops) {
  for (const std::string& op : ops) {
    if (&forward_pass(find_operator(op)) == &forward_pass(find_operator(group.op)))
      judged[fmt::format("{} for {} in {}", backend, op, group.dtype)] |= op == group.op && group.has_evidence;
  }
}

std::string as_asked_for(const Group& group, const RunOptions& options) {
  return (options.ops.empty() ? "" : fmt::format(" for {}", group.op)) +
         (options.dtypes.empty() ? "" : fmt::format(" in {}", group.dtype));
}

// Each thing that was asked for, and whether the run has evidence of it.
std::map<std::string, bool> coverage_of(const Sweep& sweep, const SavedRun& run, const std::vector<Group>& groups) {
  const RunOptions& options = sweep.options;
  const bool names_kernels = !options.impls.empty() || !options.library.empty();
  const std::string deciding = options.fail_on.empty() ? "anything" : join(options.fail_on, " or ");
  std::map<std::string, bool> judged = {{deciding, false}};
  if (options.only_searches && options.search == 0) return {{deciding, true}};  // it asks only for what was found
  for (const std::string& name : options.ops + options.dtypes) judged[name] = false;
  for (const Backend& backend : sweep.backends) {
    if (names_kernels && !run.only_finds_in(backend.name)) judged[backend.name] = false;
  }
  for (const Group& group : groups) {
    if (run.only_finds_in(group.impl)) continue;
    const std::string backend = sweep.backend_of(std::string(group.impl)).name;
    const std::string named = backend + as_asked_for(group, options);
    if (names_kernels) judged.try_emplace(named, false);
    for (const std::string& name : {deciding, std::string(group.op), std::string(group.dtype), backend, named}) {
      if (judged.contains(name)) judged[name] |= group.has_evidence;
    }
    if (options.needs_both_passes && group.cases > 0) require_both_passes(judged, group, backend, options.ops);
  }
  return judged;
}

// A formula that is undefined on its inputs is the usual reason for them.
void explain_gaps(const Sweep& sweep, const std::vector<Group>& groups, Manifest& manifest) try {
  for (const Group& group : groups) {
    const std::string op(group.op);
    if (group.gaps.empty() || manifest.domains.contains(op)) continue;
    const auto test_case = std::ranges::find(sweep.cases, group.gaps.front().example->id, &Case::id);
    if (const auto step = test_case == sweep.cases.end() ? std::nullopt : undefined_in(*test_case))
      manifest.domains[op] = step->text();
  }
} catch (const Interrupted&) {
  return;  // the run is to be saved all the same
}

// These two count what the user's own kernels left unchecked, which they can do something about.
void count_undeclared(const Sweep& sweep, Manifest& manifest) {
  for (const Job& job : sweep.jobs) {
    for (const KernelInfo* kernel : job.kernels) {
      if (sweep.backend_of(kernel->name).is_stock()) continue;
      const auto missing = kernel->declared.missing_features(job.test_case->problem());
      if (missing.size() == 1 && missing[0] != kViews && kernel->declared.domain.holds(*job.test_case))
        ++manifest.undeclared[kernel->name][missing[0]];
    }
  }
}

void count_refusals(const Sweep& sweep, Manifest& manifest) {
  const Result* last = nullptr;
  for (const Result& result : sweep.judged.results) {
    const bool was_called = result.verdict != Verdict::unsupported || result.absence == Absence::refused;
    if (!was_called || (last != nullptr && last->test_case == result.test_case && last->impl == result.impl)) continue;
    last = &result;
    const Backend& backend = sweep.backend_of(result.impl);
    if (backend.is_stock()) continue;
    // To refuse a view is the right thing to do.
    if (result.absence == Absence::refused && !result.test_case->problem().sets("view"))
      ++manifest.refused[result.impl][result.cause];
    if (result.digest.empty()) continue;
    const auto count = [&](const char* promise, Recheck outcome) {
      manifest.promises_checked[result.impl][promise] += outcome == Recheck::done ? 1 : 0;
      if (outcome == Recheck::refused) ++manifest.promises_refused[result.impl][promise];
    };
    const Contract& contract = kernel_of(result, sweep.backends).declared.contract;
    if (contract.repeatable) count("repeatable", result.repeated);
    if (contract.batch_invariant) count("batch_invariant", result.run_alone);
  }
}

// Each line is one. They name the library, so that its several kernels do not repeat them.
void add_warnings_of_calls(const Sweep& sweep, Manifest& manifest) {
  std::set<std::string> warnings;
  for (const Result& result : sweep.judged.results) {
    if (result.warning.empty()) continue;
    for (const std::string& line : split(result.warning, '\n'))
      warnings.insert(sweep.backend_of(result.impl).name + " " + line);
  }
  manifest.notices.insert(manifest.notices.end(), warnings.begin(), warnings.end());
}

// With what a replay of each failure needs.
std::string formula_to_keep(const Sweep& sweep, const Operator& op) {
  if (op.recordings == nullptr || was_interrupted()) return op.formula;
  const auto is_its = [&](const Case* test_case) { return test_case->problem().op().recordings == op.recordings; };
  Cases cases;
  for (const Failure& failure : sweep.failures) cases.push_back(failure.smallest.test_case);
  Cases others;
  for (const Result& result : sweep.judged.results) {
    if (is_failure(result.verdict) || result.verdict == Verdict::known) others.push_back(result.test_case);
  }
  std::ranges::sort(others, {},
                    [](const Case* one) { return std::pair(one->problem().op().work(one->problem()), one->id()); });
  std::deque<Case> worst;
  for (const Failure& failure : sweep.failures) {
    const std::string& id = failure.severity.worst.id;
    if (!id.empty()) cases.push_back(&worst.emplace_back(Case::parse(id, {failure.smallest.test_case->saved()})));
  }
  for (Cases* some : {&cases, &others}) std::erase_if(*some, std::not_fn(is_its));
  return formula_with_recordings(op, cases + others, cases.size());
}

void warn_of_unrecorded(const Sweep& sweep, Manifest& manifest) {
  std::map<std::string, int64_t> reasons;
  std::set<const Case*> cases;
  for (const Result& result : sweep.judged.results) {
    if (result.cause.starts_with(Unrecorded::kStart) && cases.insert(result.test_case).second)
      ++reasons[result.cause.substr(Unrecorded::kStart.size())];
  }
  if (!cases.empty())
    manifest.notices.push_back(fmt::format("the formula was not recorded for {} of {}: {}", cases.size(),
                                           counted(manifest.cases, "case"), most_frequent(reasons)));
}

std::string title_of(const Sweep& sweep) {
  const RunOptions& options = sweep.options;
  if (options.search == 0) return options.only_searches ? "what earlier searches found" : sweep.suite;
  return fmt::format("{} search with the seed {}", options.only_searches ? "a" : sweep.suite + " and a", options.seed);
}

Manifest manifest_of(const Sweep& sweep) {
  const RunOptions& options = sweep.options;
  timespec now{};
  timespec_get(&now, TIME_UTC);
  Manifest manifest{.exists = true,
                    .normcheck = NORMCHECK_VERSION,
                    .suite = title_of(sweep),
                    .cases = (options.only_searches ? 0 : std::ssize(sweep.cases)) + sweep.searched,
                    .complete = sweep.complete,
                    .files = split(options.times ? "accuracy.csv,speed.csv,benchmark.json" : "accuracy.csv", ','),
                    .finished = fmt::format("{:%FT%TZ}", fmt::gmtime(now.tv_sec)),
                    .nanosecond = now.tv_nsec,
                    .seconds = std::round(10 * sweep.seconds) / 10,
                    .commit = options.names_commit ? current_commit() : "",
                    .cpu = cpu_name(),
                    .cores = available_cores(),
                    .system = system_name(),
                    .threads = options.threads,
                    .certified_rows = sweep.judged.certified_rows,
                    .reference_share = sweep.judged.reference_share,
                    .fingerprint = sweep.fingerprint,
                    .replay_flags = replay_flags(options),
                    .shard = options.shard ? options.shard->text() : "",
                    .searched = sweep.searched,
                    .seed = static_cast<int64_t>(options.seed),
                    .strict = options.strict,
                    .fail_on = options.fail_on,
                    .notices = sweep.warnings};
  if (sweep.sources.empty() && options.by_flags) manifest.suites = std::vector{options.suite} + options.also_judged;
  manifest.domains = sweep.domains;
  if (options.search > 0) manifest.files.emplace_back(kFoundSuite);
  for (const Case& test_case : sweep.cases) add_once(manifest.ops, test_case.problem().op().name);
  for (const std::string& name : manifest.ops) {
    const Operator& forward = forward_pass(find_operator(name));
    if (!formulas_of({name}).empty()) manifest.formulas[forward.name] = formula_to_keep(sweep, forward);
  }
  for (const Backend& one : sweep.backends) {
    manifest.backends[one.name] = {one.version, valid_utf8(one.unavailable), one.given_as, one.device,
                                   !one.kernels.empty() && one.kernels[0].device == NC_EMULATED};
  }
  for (const std::string_view name : kVerdictNames) manifest.verdicts[std::string(name)] = 0;
  for (const Result& result : sweep.judged.results) ++manifest.verdicts[std::string(name_of(result.verdict))];
  for (const KnownFailure& one : sweep.known) {
    if (one.judged > 0)
      manifest.known.push_back(
          {one.impl, one.reason, one.place, one.judged, one.matched, one.worse, one.has_older_ceiling});
  }
  for (const std::string& impl : sweep.judged.leaking) {
    const Backend& backend = sweep.backend_of(impl);
    if (backend.is_stock() && backend.name == "torch") continue;  // we give it an allocator that keeps what is freed
    manifest.notices.push_back(impl +
                               " leaks or hoards memory: its calls kept so much that workers had to be replaced");
  }
  add_warnings_of_calls(sweep, manifest);
  warn_of_unrecorded(sweep, manifest);
  if (!options.only_searches && !was_interrupted()) count_undeclared(sweep, manifest);
  count_refusals(sweep, manifest);
  return manifest;
}

}  // namespace

AccuracyRow row_of(const Result& result, Texts& texts) {
  const bool measured = !result.digest.empty() && (result.verdict != Verdict::undecided || result.worst.row >= 0);
  const auto shown = [&](double value) { return measured ? value : kNoFigure; };
  const bool shows_nothing =
      result.verdict == Verdict::pass && !result.has_compared && result.test_case->problem().rows() > 0;
  return {row_key(result.impl, *result.test_case, texts),
          texts.share(result.output),
          texts.share(result.test_case->inputs_text()),
          result.verdict,
          shown(result.score),
          shown(result.max_ulp),
          shown(result.max_abs),
          texts.share(result.cause),
          texts.share(result.contract),
          texts.keep(result.digest),
          shows_nothing ? kNothingFinite : texts.share(result.note.empty() ? result.configs : result.note),
          result.digest.empty() ? kNoFigure : result.decided,
          false,
          kBoundsVersion};
}

SavedRun save(const Sweep& sweep) {
  SavedRun run{.manifest = manifest_of(sweep), .texts = {std::make_shared<Texts>()}};
  run.accuracy.reserve(sweep.judged.results.size());
  std::set<std::string_view> drawn(sweep.options.found.begin(), sweep.options.found.end());
  for (const Case& test_case : sweep.drawn) drawn.insert(run.texts[0]->share(test_case.id()));
  for (const Result& result : sweep.judged.results) {
    AccuracyRow& row = run.accuracy.emplace_back(row_of(result, *run.texts[0]));
    row.is_drawn = drawn.contains(row.id);
  }
  for (const Timing& timing : sweep.timings) run.speed.push_back(row_of(timing, sweep.limits.threads, *run.texts[0]));
  sort_by_key(run.accuracy);
  sort_by_key(run.speed);
  for (const Failure& failure : sweep.failures) run.manifest.failures.push_back(listed(failure, sweep, run));
  std::ranges::stable_sort(run.manifest.failures, std::greater(), &ListedFailure::weight);
  const std::vector<Group> groups = groups_of(run);
  run.manifest.judged = coverage_of(sweep, run, groups);
  explain_gaps(sweep, groups, run.manifest);
  return run;
}

}  // namespace normcheck
