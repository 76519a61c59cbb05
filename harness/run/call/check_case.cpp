#include "harness/run/call/check_case.h"

#include <cstring>

#include "harness/cases/region.h"
#include "harness/judge/element.h"
#include "support/text.h"

namespace normcheck {
namespace {

// The outputs of `whole` whose last rows differ from all of `part`'s. Shared ones count only if it has as many rows.
std::vector<std::string_view> differing(const CallRecord& whole, const CallRecord& part, int64_t first_row) {
  std::vector<std::string_view> names;
  for (size_t i = 0; i < whole.call.outputs().size() && part.status == NC_OK; ++i) {
    const Stored& ours = whole.call.outputs()[i].stored();
    const Stored& theirs = part.call.outputs()[i].stored();
    if (first_row > 0 && (ours.tensor->extent == Tensor::Extent::shared || ours.accumulated)) continue;
    bool same = true;
    for (int64_t row = 0; row < theirs.tensor->rows && same; ++row)
      same = std::memcmp(ours.at(first_row + row), theirs.at(row), ours.row_bytes()) == 0;
    if (!same) names.push_back(ours.name);
  }
  return names;
}

Recheck outcome_of(const CallRecord& record) { return record.status == NC_OK ? Recheck::done : Recheck::refused; }

struct Stability {
  bool has_second = false;  // call, which gave other bits and so is judged too
  std::vector<std::string_view> unsteady;
  std::vector<std::string_view> batch_dependent;
  Recheck repeated = Recheck::not_due;
  Recheck run_alone = Recheck::not_due;
};

class RepeatedCalls {
 public:
  RepeatedCalls(const Case& subject, const CallOptions& calling)
      : loaded(subject, calling), problem_(subject.problem()), calling_(calling) {}

  Stability run(const KernelInfo& kernel, size_t index) {
    constexpr int64_t kMostRepeated = 1 << 21;  // elements, with a row counted as 32 more
    const CallRecord& first = loaded.run(kernel, index);
    if (first.status != NC_OK || kernel.runs_once || kernel.device == NC_EMULATED) return {};
    Stability stability;
    if (loaded.subject.elements() + 32 * problem_.rows() <= kMostRepeated) {
      const CallRecord& second = loaded.run(kernel, index, false);
      stability.repeated = outcome_of(second);
      stability.unsteady = differing(first, second, 0);
      stability.has_second = !stability.unsteady.empty() || second.status >= NC_ERROR;
      if (stability.has_second) return stability;
      loaded.forget_last();
    }
    if (Part* part = part_for(kernel)) {
      const CallRecord& alone = part->loaded.run(kernel, index);
      stability.run_alone = outcome_of(alone);
      stability.batch_dependent = differing(first, alone, problem_.rows() - part->subject.problem().rows());
      part->loaded.forget_last();
    }
    return stability;
  }

  LoadedCase loaded;

 private:
  struct Part {
    Part(const Problem& problem, const CallOptions& calling, const LoadedCase& whole)
        : subject(problem, whole.subject.inputs(), whole.subject.seed()), loaded(subject, calling, &whole) {}

    Case subject;
    LoadedCase loaded;
  };

  // The fewest rows that the kernel takes; null if those are all of them.
  Part* part_for(const KernelInfo& kernel) {
    const Operator& op = problem_.op();
    const int64_t batch = kernel.declared.domain.nearest(op.dimensions.front().name, 1).value_or(0);
    if (batch == 0 || batch >= problem_.sizes().front() || op.row_dimensions == 0) return nullptr;
    if (op.couples_rows && op.couples_rows(problem_)) return nullptr;
    return &parts_.try_emplace(batch, problem_.with_batch(batch), calling_, loaded).first->second;
  }

  const Problem& problem_;
  const CallOptions& calling_;
  std::map<int64_t, Part> parts_;
};

// Of two runs with other bits the worse stands. If only one fails, that is the cause.
void join_runs(Result& first, Result second, bool in_place) {
  const bool only_first = first.verdict == Verdict::fail && !is_failure(second.verdict);
  const bool only_second = second.verdict == Verdict::fail && !is_failure(first.verdict);
  if (std::tie(second.verdict, second.score) > std::tie(first.verdict, first.score)) first = std::move(second);
  if (only_first || only_second) first.cause = in_place && only_first ? cause::kWrongInPlace : cause::kWrongAtTimes;
}

void add_note(Result& result, std::string_view note, bool breaks_promise) {
  result.note = note;
  if (!breaks_promise || is_failure(result.verdict)) return;
  result.verdict = Verdict::fail;
  result.cause = note;
  result.score = kInfinity;
  result.worst = {};
}

}  // namespace

std::vector<Result> check_case(const Case& subject, const std::vector<KernelInfo>& kernels, CallOptions calling) {
  // A device gets a copy of the fences, and no guard.
  if (std::any_of(kernels.begin(), kernels.end(), [](const KernelInfo& one) { return one.device != NC_CPU; }))
    calling.guards_inputs = false;
  RepeatedCalls calls(subject, calling);
  std::vector<Stability> stabilities;
  stabilities.reserve(kernels.size());
  for (const KernelInfo& kernel : kernels) stabilities.push_back(calls.run(kernel, stabilities.size()));

  std::vector<std::vector<Result>> judged = calls.loaded.results();
  const bool in_place = subject.problem().sets("in_place");
  std::vector<Result> results;
  auto next = judged.begin();
  for (const Stability& stability : stabilities) {
    const Contract& contract = kernels[&stability - stabilities.data()].declared.contract;
    std::vector<Result>& own = *next++;
    for (Result& second : stability.has_second ? std::move(*next++) : std::vector<Result>()) {
      Result& first =
          *std::find_if(own.begin(), own.end(), [&](const Result& one) { return one.output == second.output; });
      join_runs(first, std::move(second), in_place);
    }
    for (Result& result : own) {
      std::tie(result.repeated, result.run_alone) = std::tie(stability.repeated, stability.run_alone);
      if (!in_place && contains(stability.unsteady, result.output))
        add_note(result, cause::kBitsDiffer, contract.repeatable || contract.batch_invariant);
      if (contains(stability.batch_dependent, result.output))
        add_note(result, cause::kBatchMatters, contract.batch_invariant);
      results.push_back(std::move(result));
    }
  }
  return results;
}

}  // namespace normcheck
