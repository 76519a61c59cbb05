#include "harness/run/call/check_case.h"

#include <cstring>

#include "harness/cases/region.h"
#include "harness/judge/element.h"
#include "support/text.h"

namespace normcheck {
namespace {

// The sign and payload of a NaN follow the order of operands, and mean nothing.
bool is_same_row(const Stored& one, int64_t row, const Stored& other, int64_t other_row) {
  if (std::memcmp(one.at(row), other.at(other_row), one.row_bytes()) == 0) return true;
  std::vector<double> ours(one.tensor->width());
  std::vector<double> theirs(ours.size());
  one.load(row, 0, ours);
  other.load(other_row, 0, theirs);
  return std::ranges::equal(ours, theirs, [](double a, double b) {
    return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
  });
}

// The outputs of `whole` whose rows from `first_row` on differ from `part`'s. Shared ones count only in a repeat.
std::vector<std::string_view> differing(const CallRecord& whole, const CallRecord& part, int64_t first_row,
                                        bool is_repeat) {
  std::vector<std::string_view> names;
  for (size_t i = 0; i < whole.call.outputs().size() && part.status == NC_OK; ++i) {
    const Stored& ours = whole.call.outputs()[i].stored();
    const Stored& theirs = part.call.outputs()[i].stored();
    if (!is_repeat && (ours.tensor->extent == Tensor::Extent::shared || ours.accumulated)) continue;
    bool same = true;
    for (int64_t row = 0; row < theirs.tensor->rows && same; ++row)
      same = is_same_row(ours, first_row + row, theirs, row);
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
  RepeatedCalls(const Case& test_case, const CallOptions& calling)
      : loaded(test_case, calling), problem_(test_case.problem()), calling_(calling) {}

  Stability run(const KernelInfo& kernel, size_t index) {
    constexpr int64_t kMostRepeated = 1 << 21;  // elements, with a row counted as 32 more
    const CallRecord& first = loaded.run(kernel, index);
    if (first.status != NC_OK || kernel.runs_once || kernel.device == NC_EMULATED) return {};
    Stability stability;
    if (loaded.test_case.elements() + 32 * problem_.rows() <= kMostRepeated) {
      const CallRecord& second = loaded.run_with(kernel, index, first.call.config(), false);
      stability.repeated = outcome_of(second);
      stability.unsteady = differing(first, second, 0, true);
      stability.has_second = !stability.unsteady.empty() || second.status >= NC_ERROR;
      if (stability.has_second) return stability;
      loaded.forget_last();
    }
    for (const auto& [start, size] : parts_for(kernel)) {
      const Case part(problem_.with_batch(size), loaded.test_case.inputs(), loaded.test_case.seed());
      const int64_t first_row = start * (problem_.rows() / problem_.sizes().front());
      LoadedCase inputs(part, calling_, &loaded, first_row);
      const CallRecord& alone = inputs.run_with(kernel, index, first.call.config());
      stability.run_alone = std::max(stability.run_alone, outcome_of(alone));
      for (const std::string_view name : differing(first, alone, first_row, false))
        add_once(stability.batch_dependent, name);
    }
    return stability;
  }

  LoadedCase loaded;

 private:
  // Where they start in the first dimension, and their sizes. The last rows come alone, as few as the kernel takes.
  // Under a promise all rows come again, in batches of a middling size, since kernels split their sums by the batch.
  [[nodiscard]] std::vector<std::pair<int64_t, int64_t>> parts_for(const KernelInfo& kernel) const {
    const Operator& op = problem_.op();
    const int64_t whole = problem_.sizes().front();
    const auto taken = [&](int64_t size) {
      return kernel.declared.domain.nearest(op.dimensions.front().name, size).value_or(0);
    };
    const int64_t least = taken(1);
    if (least == 0 || least >= whole || op.row_dimensions == 0 || op.couples_rows(problem_)) return {};
    std::vector<std::pair<int64_t, int64_t>> parts = {{whole - least, least}};
    const int64_t size = taken(std::llround(std::sqrt(whole)));
    for (int64_t start = 0; kernel.declared.contract.batch_invariant && size < whole && start < whole; start += size)
      parts.emplace_back(std::min(start, whole - size), size);
    return parts;
  }

  const Problem& problem_;
  const CallOptions& calling_;
};

// Of two runs with other bits the worse stands. If only one fails, that is the cause.
void join_runs(Result& first, Result second, bool in_place) {
  const bool only_first = first.verdict == Verdict::fail && !is_failure(second.verdict);
  const bool only_second = second.verdict == Verdict::fail && !is_failure(first.verdict);
  second.configs = first.configs;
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

std::vector<Result> check_case(const Case& test_case, const std::vector<KernelInfo>& kernels,
                               const CallOptions& calling) {
  RepeatedCalls calls(test_case, calling);
  std::vector<Stability> stabilities;
  stabilities.reserve(kernels.size());
  for (const KernelInfo& kernel : kernels) stabilities.push_back(calls.run(kernel, stabilities.size()));

  std::vector<std::vector<Result>> judged = calls.loaded.results();
  const bool in_place = test_case.problem().sets("in_place");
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
